"""Runs Gazebo and modifies its world. It needs only the `gz` command, in any release."""

import base64
import json
import math
import os
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from mtrl_ros.common import processes
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.settings import Settings, setting
from mtrl_ros.sim.gazebo.world import build_model_sdf
from mtrl_ros.sim.objects import WorldObject

TIMEOUT_S = 60  # the first call waits for the world to load
# `gz sim -g` forwards no signals to the GUI process, so a shell kills the process group.
_GUI_COMMAND = "trap 'kill -KILL 0' TERM; gz sim -g & wait"


@dataclass(frozen=True)
class GazeboOptions(Settings):
    """The parameters that only a Gazebo simulation has."""

    window: bool = setting(True, "Open Gazebo's window, if there is a screen")


class GazeboServer:
    """A Gazebo server in its own partition on loopback, isolated from other instances."""

    def __init__(self, prefix: Path, sdf: str, options: GazeboOptions) -> None:
        self._directory = tempfile.TemporaryDirectory(prefix="mtrl_gazebo_")
        self._log_path = Path(self._directory.name, "gazebo.log")
        self._furniture_name: str | None = None
        self._children: list[processes.ChildProcess] = []
        self._isolation = {"GZ_IP": "127.0.0.1", "GZ_PARTITION": f"mtrl_{uuid.uuid4().hex}"}
        self._environment = {**os.environ, **self._isolation, **_get_conda_environment(prefix)}
        world = self._write_file("world.sdf", sdf)
        window = options.window and os.environ.get("DISPLAY")
        headless = [] if window else ["--headless-rendering"]
        self._required_children = [
            self._spawn(["gz", "sim", "-s", "-r", *headless, world], self._environment)
        ]
        if window:
            self._spawn(["sh", "-c", _GUI_COMMAND], self._environment, orphaned=signal.SIGTERM)

    def start_bridge(self, command: Sequence[str]) -> None:
        """Run the bridge `command` in this server's partition."""
        self._required_children.append(self._spawn(command, os.environ | self._isolation))

    def check_running(self) -> None:
        """Raise MtrlError if Gazebo or the bridge has exited. The GUI may be closed."""
        for name, child in zip(("Gazebo", "the bridge"), self._required_children, strict=False):
            if child.poll() is not None:
                last_line = self._log_path.read_text(errors="replace").strip().rpartition("\n")[2]
                raise MtrlError(f"{name} ended with code {child.returncode}: {last_line}")

    def reset_scene(self, objects: Iterable[WorldObject], robot_pose: Pose) -> None:
        """Replace the movable objects with `objects`, and teleport the robot to `robot_pose`."""
        if self._furniture_name:
            self._call_service("remove", "Entity", f'name: "{self._furniture_name}" type: MODEL')
        quaternion = f"z: {math.sin(robot_pose.yaw / 2)} w: {math.cos(robot_pose.yaw / 2)}"
        pose_text = f"position {{x: {robot_pose.x} y: {robot_pose.y}}} orientation {{{quaternion}}}"
        self._call_service("set_pose", "Pose", f'name: "robot" {pose_text}')
        self._furniture_name = f"furniture_{uuid.uuid4().hex[:8]}"
        model = self._write_file("furniture.sdf", build_model_sdf(self._furniture_name, objects))
        self._call_service("create", "EntityFactory", f"sdf_filename: {json.dumps(model)}")

    def capture_overhead_image(self) -> Image.Image:
        frame = self._read_topic("/overhead", 2)  # The first frame may predate the last change.
        size = frame["width"], frame["height"]
        return Image.frombytes("RGB", size, base64.b64decode(frame["data"]))

    def read_time_s(self) -> float:
        now = self._read_topic("/world/room/clock")["sim"]
        return int(now.get("sec", 0)) + int(now.get("nsec", 0)) / 1e9

    def close(self) -> None:
        processes.stop_processes(self._children, timeout_s=2.0)
        self._directory.cleanup()

    def _write_file(self, name: str, text: str) -> str:
        path = Path(self._directory.name, name)
        path.write_text(text)
        return str(path)

    def _spawn(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        orphaned: signal.Signals = signal.SIGKILL,
    ) -> processes.ChildProcess:
        with self._log_path.open("a") as log:
            child = processes.spawn_process(
                command, environment, log_file=log, parent_death_signal=orphaned
            )
        self._children.append(child)
        return child

    def _call_service(self, service: str, request_type: str, request: str) -> None:
        reply = self._run_gz(
            *("service", "-s", f"/world/room/{service}", "--req", request),
            *("--reqtype", f"gz.msgs.{request_type}", "--reptype", "gz.msgs.Boolean"),
            *("--timeout", str(TIMEOUT_S * 1000)),
        )
        if "data: true" not in reply:
            self.check_running()
            raise MtrlError(f"Gazebo did not carry out {service}: {reply.strip() or 'no reply'}")

    def _read_topic(self, topic: str, count: int = 1) -> Any:
        """Return the last of the next `count` messages on `topic`."""
        lines = self._run_gz(
            "topic", "-e", "-n", str(count), "--json-output", "-t", topic
        ).splitlines()
        for line in reversed(lines):
            if line.startswith("{"):
                return json.loads(line)
        raise MtrlError(f"Gazebo sent nothing on {topic}: {' '.join(lines)}")

    def _run_gz(self, *arguments: str) -> str:
        with tempfile.TemporaryFile("w+") as output:
            child = processes.spawn_process(["gz", *arguments], self._environment, log_file=output)
            try:
                child.wait(TIMEOUT_S + 5)
            except subprocess.TimeoutExpired as error:
                raise MtrlError(f"Gazebo did not answer `gz {arguments[0]}`") from error
            finally:
                processes.stop_processes([child], timeout_s=0.0)
            output.seek(0)
            return output.read()


def _get_conda_environment(prefix: Path) -> dict[str, str]:
    """Return the variables that activate `prefix`, without the ROS wheels' libraries."""
    if not (prefix / "conda-meta").is_dir():
        return {}
    return {
        "PATH": f"{prefix / 'bin'}:{os.environ.get('PATH', '')}",
        "CONDA_PREFIX": str(prefix),
        "OGRE2_RESOURCE_PATH": str(prefix / "lib/OGRE-Next"),
        "LD_LIBRARY_PATH": "",
        "_ROS_WHEELS_BOOTSTRAP_COMPLETE": "1",  # Gazebo embeds a Python, which must not re-exec
    }
