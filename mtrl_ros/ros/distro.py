"""Checks for a missing or unsupported ROS installation before any import can fail on it."""

import os
import sys
from importlib.util import find_spec

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.ros.node_loader import load_node_module

_UNSUPPORTED_DISTROS = ("foxy", "galactic", "humble", "iron")


def check_distro() -> None:
    """Raise MtrlError if ROS_DISTRO names a distribution older than Jazzy."""
    distro = os.environ.get("ROS_DISTRO", "")
    if distro in _UNSUPPORTED_DISTROS:
        raise MtrlError(
            f"mtrl_ros needs ROS 2 Jazzy or Kilted, and this shell has sourced {distro.title()}"
        )


def require_ros(feature: str) -> None:
    """Raise an MtrlError that names `feature` if rclpy or mtrl_interfaces is not installed."""
    if not (find_spec("rclpy") and find_spec("mtrl_interfaces")):
        raise MtrlError(
            f"{feature} needs ROS 2: build with colcon and source the workspace, or install with "
            "pip on Linux x86_64 and Python 3.12 to 3.14. `mtrl simulate` runs without ROS"
        )


def require_nav2_msgs(feature: str) -> None:
    """Raise an MtrlError that names `feature` if nav2_msgs is not installed."""
    if not find_spec("nav2_msgs"):
        raise MtrlError(
            f"{feature} needs the package nav2_msgs: install it, and source its workspace"
        )


def run_node(module: str) -> None:
    """Run the node in `module` of ros/nodes/. This is the entry point of `ros2 run`."""
    try:
        check_distro()
        if module == "navigator":
            require_nav2_msgs("the navigator node")
    except MtrlError as error:
        sys.exit(f"error: {error}")
    load_node_module(module).main()
