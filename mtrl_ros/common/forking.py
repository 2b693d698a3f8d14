"""Child processes that are forked without `exec`, and so inherit the parent's imported modules."""

import ctypes
import multiprocessing
import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from mtrl_ros.common.processes import set_parent_death_signal

_TERMINATION_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
_PR_SET_NAME = 15  # from linux/prctl.h
_ARGV_FIELDS = slice(45, 47)  # arg_start and arg_end in /proc/PID/stat, counted after the name


class ForkedProcess:
    """Runs a function in a child process. No other thread of the parent may hold a lock.

    As with `spawn_process`, the child has its own session, and receives SIGTERM if the parent
    exits. The methods match those of `subprocess.Popen`.

    Args:
        function: The child's main function.
        title: The command line for `ps` and `pgrep`. Words are dropped from its end until it is
            no longer than the parent's.
    """

    def __init__(self, function: Callable[[], object], title: Sequence[str]) -> None:
        self._process = multiprocessing.get_context("fork").Process(
            target=_run_child, args=(function, title, os.getpid())
        )
        # Otherwise the parent's handlers would consume a signal that the child receives early.
        previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _TERMINATION_SIGNALS)
        try:
            self._process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
        assert self._process.pid is not None
        self.pid = self._process.pid

    def poll(self) -> int | None:
        """Return the exit code, which is -N after signal N, or None if the child is running."""
        return self._process.exitcode

    def terminate(self) -> None:
        self._process.terminate()

    def wait(self, timeout: float | None = None) -> int:
        """Return the exit code. Raises `subprocess.TimeoutExpired` after `timeout` seconds."""
        self._process.join(timeout)
        if (exit_code := self.poll()) is None:
            raise subprocess.TimeoutExpired(f"process {self.pid}", timeout or 0.0)
        return exit_code


def _run_child(function: Callable[[], object], title: Sequence[str], parent_pid: int) -> None:
    os.setsid()
    set_parent_death_signal(parent_pid)
    for signal_number in _TERMINATION_SIGNALS:
        signal.signal(signal_number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _TERMINATION_SIGNALS)
    _set_process_title(title)
    function()


def _set_process_title(words: Sequence[str]) -> None:
    """Overwrite this process's `argv` with as many of `words` as fit, and name it by the first."""
    fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    start, end = map(int, fields[_ARGV_FIELDS])
    title = b""
    for word in map(os.fsencode, words):
        if len(title) + len(word) >= end - start:
            break
        title += word + b"\0"
    ctypes.memmove(start, title.ljust(end - start, b"\0"), end - start)
    ctypes.CDLL(None).prctl(_PR_SET_NAME, os.fsencode(words[0].rpartition(".")[2]))
