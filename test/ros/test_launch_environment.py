"""Tests the environment of launched nodes, which keeps a simulation on this computer."""

import os
import subprocess
import sys

from mtrl_ros.ros.bringup.environment import get_node_environment

SCRIPT = """
import os, sys
from mtrl_ros.ros.bringup.environment import get_node_environment, restart_with_environment

print("start", flush=True)
restart_with_environment(get_node_environment("hotel_clean"))
print(os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"], repr(os.environ["ROS_STATIC_PEERS"]))
print(sys.flags.safe_path, *sys.argv[1:])
"""


def test_launcher_restarts_once_with_environment_of_simulation():
    environment = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "OFF", "ROS_STATIC_PEERS": "a"}
    command = [sys.executable, "-c", SCRIPT, "days:=1"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert result.stdout.split() == ["start", "start", "LOCALHOST", "''", "True", "days:=1"]


def test_real_robot_keeps_its_discovery_settings():
    assert not [name for name in get_node_environment("robot") if name.startswith("ROS_")]
