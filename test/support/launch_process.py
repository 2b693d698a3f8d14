"""Runs `mtrl launch` or `ros2 launch` in its own process session, as a terminal would."""

import itertools
import os
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest
from ros_rig import wait_until

REQUIRES_ROS2 = pytest.mark.skipif(
    not find_spec("launch_ros"), reason="launch_ros is not installed"
)
LAUNCHERS = ["mtrl", pytest.param("ros2", marks=REQUIRES_ROS2)]
_launch_counter = itertools.count()


class LaunchProcess:
    """A running launch. On exit, checks that all its processes ended without a traceback."""

    def __init__(self, directory, graph, launcher="mtrl", domain=17, **arguments):
        arguments = {"console_port": 0} | arguments
        command = [sys.executable, "-m", "mtrl_ros", "launch", graph]
        if launcher == "ros2":
            command = ["ros2", "launch", "mtrl_ros", f"{graph}.launch.py"]
        # Set in the environment, so that all descendant processes inherit it.
        self._launch_id = f"{directory}-{next(_launch_counter)}"
        self._log_path = directory / f"launch-{next(_launch_counter)}.log"
        environment = os.environ | {
            "MTRL_TEST_LAUNCH": self._launch_id,
            "ROS_DOMAIN_ID": str(domain),
            "ROS_LOG_DIR": str(directory / "ros_log"),
            "XDG_DATA_HOME": str(directory / "data"),
        }
        with self._log_path.open("wb") as log:
            self.process = subprocess.Popen(
                command + [f"{key}:={value}" for key, value in arguments.items()],
                cwd=directory,
                env=environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        try:
            if not error_type:
                self.process.wait(30)
                wait_until(lambda: not self.list_processes(), "every process to end", 20)
                assert "Traceback" not in self.read_log()
        finally:
            for pid in self.list_processes():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self.process.wait()
            print(self.read_log())

    def read_log(self):
        return self._log_path.read_text()

    def wait_for_log(self, text):
        wait_until(lambda: text in self.read_log() or self.process.poll() is not None, text, 300)
        assert text in self.read_log()

    def wait_for_exit(self):
        return self.process.wait(300)

    def send_sigint(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def list_processes(self):
        """Return the command line of each process of this launch, keyed by PID."""
        command_lines = {}
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if f"={self._launch_id}\0".encode() in (entry / "environ").read_bytes():
                    command_lines[int(entry.name)] = (entry / "cmdline").read_text()
        return command_lines

    def find_pid(self, node):
        pids = (pid for pid, line in self.list_processes().items() if f"nodes.{node}\0" in line)
        return next(pids, None)
