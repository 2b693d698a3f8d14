"""Process termination: children that exit with their parent, and exit deadlines."""

import ctypes
import os
import signal
import subprocess
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, Protocol

ChildProcess = subprocess.Popen[bytes]

_PR_SET_PDEATHSIG = 1  # from linux/prctl.h
_SIGEV_THREAD = 2  # from signal.h
_libc = ctypes.CDLL(None)


class SupervisedProcess(Protocol):
    """The part of `subprocess.Popen` that supervises a child process."""

    pid: int

    def poll(self) -> int | None: ...

    def terminate(self) -> None: ...

    def wait(self, timeout: float | None = None) -> int: ...


class _SigEvent(ctypes.Structure):
    """The C `struct sigevent`."""

    _fields_ = (
        ("argument", ctypes.c_long),
        ("signal", ctypes.c_int),
        ("notify", ctypes.c_int),
        ("function", ctypes.c_void_p),
        ("unused", ctypes.c_byte * 48),
    )


def schedule_exit(delay_s: int, exit_code: int) -> None:
    """Exit with `exit_code` after `delay_s`, from a C thread, even if the GIL is never released."""
    librt, timer = ctypes.CDLL("librt.so.1"), ctypes.c_void_p()
    event = _SigEvent(exit_code, 0, _SIGEV_THREAD, ctypes.cast(_libc._exit, ctypes.c_void_p))
    librt.timer_create(time.CLOCK_MONOTONIC, ctypes.byref(event), ctypes.byref(timer))
    librt.timer_settime(timer, 0, (ctypes.c_long * 4)(0, 0, delay_s, 0), None)


def set_parent_death_signal(parent_pid: int, death_signal: signal.Signals = signal.SIGTERM) -> None:
    """Have Linux send `death_signal` to this process when its parent exits, even by SIGKILL.

    Exits immediately if the parent is no longer `parent_pid`.
    """
    _libc.prctl(_PR_SET_PDEATHSIG, int(death_signal))
    if os.getppid() != parent_pid:
        os._exit(1)


def spawn_process(
    command: Sequence[str],
    environment: Mapping[str, str],
    *,
    log_file: IO[Any] | None = None,
    parent_death_signal: signal.Signals = signal.SIGTERM,
) -> ChildProcess:
    """Start `command` with `environment` in a new session, which terminal signals do not reach.

    The child's output goes to `log_file`. It receives `parent_death_signal` if this process exits.
    """
    parent_pid = os.getpid()
    return subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=log_file,
        stderr=log_file,
        start_new_session=True,
        preexec_fn=lambda: set_parent_death_signal(parent_pid, parent_death_signal),
    )


def stop_processes(children: Collection[SupervisedProcess], timeout_s: float) -> None:
    """Send SIGTERM to `children`, wait up to `timeout_s`, then SIGKILL their process groups."""
    for child in children:
        child.terminate()
    deadline = time.monotonic() + timeout_s
    for child in children:
        with suppress(subprocess.TimeoutExpired):
            child.wait(max(0.0, deadline - time.monotonic()))
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
