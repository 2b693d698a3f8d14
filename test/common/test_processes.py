"""The deadline for a process's exit."""

import subprocess
import sys

import pytest

BLOCK_HOLDING_GIL = "import ctypes; ctypes.PyDLL(None).pause()"


@pytest.mark.skipif(sys.platform != "linux", reason="the nodes run on Linux only")
@pytest.mark.parametrize("exit_code", [0, 2])
def test_process_blocked_in_native_code_exits_with_given_code(exit_code):
    script = f"from mtrl_ros.common.processes import schedule_exit; schedule_exit(1, {exit_code})"
    command = [sys.executable, "-c", f"{script}; {BLOCK_HOLDING_GIL}"]
    assert subprocess.run(command, timeout=60).returncode == exit_code
