"""Tests `ForkedProcess`, in a new interpreter, since pytest's process may have busy threads."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the nodes run on Linux only")

PRELUDE = """
import os, signal, sys, time
from pathlib import Path

from mtrl_ros.common.forking import ForkedProcess
from mtrl_ros.common.processes import stop_processes
"""


def run_parent(code):
    """Run `code`, and return its output. This waits for every process that holds stdout open."""
    command = [sys.executable, "-u", "-c", PRELUDE + code]
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.strip()


@pytest.mark.parametrize(
    ("body", "expected"),
    [("None", 0), ("sys.exit(2)", 2), ("1 / 0", 1), ("signal.raise_signal(signal.SIGKILL)", -9)],
)
def test_exit_code_matches_popen(body, expected):
    assert run_parent(f"print(ForkedProcess(lambda: {body}, ['node']).wait())") == str(expected)


def test_immediate_sigterm_ends_child_despite_handler_of_parent():
    code = """
signal.signal(signal.SIGTERM, lambda *_: None)
child = ForkedProcess(signal.pause, ["node"])
child.terminate()
print(child.wait(30))
"""
    assert run_parent(code) == "-15"


def test_child_that_ignores_sigterm_is_killed_after_timeout():
    code = """
reader, writer = os.pipe()

def ignore_sigterm():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.write(writer, b"x")
    signal.pause()

child = ForkedProcess(ignore_sigterm, ["node"])
os.read(reader, 1)
stop_processes([child], timeout_s=0.01)
print(child.poll())
"""
    assert run_parent(code) == "-9"


def test_child_exits_when_parent_is_killed():
    code = """
reader, writer = os.pipe()
ForkedProcess(lambda: (os.write(writer, b"x"), time.sleep(30), print("orphan")), ["node"])
print(os.read(reader, 1).decode())
signal.raise_signal(signal.SIGKILL)
"""
    assert run_parent(code) == "x"


def test_child_has_own_session_and_title_and_keeps_environment():
    code = """
def read_proc(name):
    return Path("/proc/self", name).read_text()

def report():
    words = read_proc("cmdline").strip("\\0").split("\\0")
    print(*words, read_proc("comm").strip())
    print(os.getsid(0) == os.getpid(), read_proc("environ") == environment)

environment = read_proc("environ")
ForkedProcess(report, ["nodes.grid", "--ros-args", "x" * 10_000]).wait()
"""
    assert run_parent(code).split() == ["nodes.grid", "--ros-args", "grid", "True", "True"]
