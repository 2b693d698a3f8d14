"""Tests the systemd units, and the rejection of an unsupported ROS distribution."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mtrl_ros
from mtrl_ros.common.resources import find_config_directory

UNITS = find_config_directory() / "systemd"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_units():
    command = ["systemd-analyze", "verify", *UNITS.glob("mtrl*")]
    result = subprocess.run(command, capture_output=True, text=True)
    assert "mtrl" not in result.stderr
    assert result.returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="the units are for Linux")
@pytest.mark.parametrize(
    ("unit", "namespace", "expected_command"),
    [
        ("mtrl", "", "launch mtrl_ros robot.launch.py profile:=turtlebot4 room:=flat"),
        ("mtrl-drivers", "anna", "launch turtlebot3_bringup robot.launch.py namespace:=/anna"),
        ("mtrl-localiser", "", "localization.launch.py map:=/home/ubuntu/flat.yaml"),
        ("mtrl-initial-pose", "", "-p yaw_rad:=0.0 -p docking:=irobot"),
        ("mtrl-cmd-vel-timeout", "", "run mtrl_ros cmd_vel_timeout --ros-args -r __ns:=/"),
        ("mtrl-clean", "/anna", "run mtrl_ros clean --ros-args -r __ns:=/anna"),
    ],
)
def test_unit_runs_expected_command_in_robot_environment(
    tmp_path, unit, namespace, expected_command
):
    """Replace ros2 with `echo`, and the sourced files with ones in `tmp_path`."""
    (tmp_path / "robot").write_text(f"export ROBOT_NAMESPACE={namespace}")
    setup = (UNITS / "setup.bash").read_text()
    setup = setup.replace("/etc/turtlebot4/setup.bash", str(tmp_path / "robot"))
    (tmp_path / "setup").write_text(setup.replace("/home/ubuntu/ws/install/setup.bash", os.devnull))
    script = (UNITS / f"{unit}.service").read_text().split("'")[-2].replace("$$", "$")
    script = script.replace("/etc/mtrl/setup.bash", str(tmp_path / "setup"))
    output = subprocess.check_output(["bash", "-c", script.replace("ros2", "echo")], text=True)
    assert output.endswith(f"{expected_command}\n")


@pytest.mark.parametrize(
    "arguments",
    [
        ["-m", "mtrl_ros", "launch", "robot"],
        ["-m", "mtrl_ros", "doctor"],
        ["-c", "from mtrl_ros.ros.distro import run_node; run_node('driver')"],
    ],
)
def test_old_ros_is_rejected_in_one_line_without_importing_libraries(arguments):
    environment = os.environ | {
        "ROS_DISTRO": "humble",
        "PYTHONPATH": str(Path(mtrl_ros.__file__).parents[1]),
    }
    command = [sys.executable, "-S", *arguments]  # -S hides every installed package
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "needs ROS 2 Jazzy or Kilted" in line
