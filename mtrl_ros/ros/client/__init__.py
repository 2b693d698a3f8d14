"""A Python client for a running robot. See docs/reference/python-api.md."""

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.memory.records import Outcome
from mtrl_ros.ros.client.robot import PlannedPath, RobotClient
from mtrl_ros.ros.client.session import Task

__all__ = ["MtrlError", "Outcome", "PlannedPath", "RobotClient", "Task"]
