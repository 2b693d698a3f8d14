"""The hazard, stop and dock interfaces of iRobot's Create 3, the base of the TurtleBot 4."""

import importlib
import time
from collections.abc import Callable
from typing import Any

from action_msgs.msg import GoalStatus
from rclpy.action import ActionClient

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.ros.base_node import BaseNode, create_best_effort_qos
from mtrl_ros.sensors.irobot import decode_hazards, is_base_stop_pressed

_ACCEPT_TIMEOUT_S = 15.0
_RESULT_TIMEOUT_S = 120.0


def import_interfaces(submodule: str) -> Any:
    """Import `submodule` ("msg" or "action") of irobot_create_msgs, or raise MtrlError.

    The import is deferred, since only the iRobot profiles need the package.
    """
    try:
        return importlib.import_module(f"irobot_create_msgs.{submodule}")
    except ImportError as error:
        raise MtrlError(
            "this profile needs the ROS package irobot_create_msgs; install it, "
            "or set the parameters `bumper` and `docking` to none"
        ) from error


def subscribe_to_hazards(
    node: BaseNode,
    radius_m: float,
    on_contact: Callable[[float, float, float, bool], None],
    on_lifted: Callable[[bool], None],
    on_near: Callable[[bool], None],
) -> None:
    """Subscribe `node` to `hazard_detection`.

    Args:
        radius_m: The body's radius, at which contacts are placed.
        on_contact: Receives (time_s, x, y, is_cliff) for each bump or cliff, in the base frame.
        on_lifted: Receives, for each message, whether a wheel has dropped.
        on_near: Receives, for each message, whether the proximity sensors detect an object.
    """
    messages = import_interfaces("msg")

    def on_message(message: Any) -> None:
        hazards = decode_hazards(message, messages.HazardDetection, radius_m)
        on_lifted(hazards.has_wheel_drop)
        on_near(hazards.has_object_nearby)
        for contact in hazards.contacts:
            on_contact(contact.time_s, contact.x, contact.y, contact.cliff)

    node.create_subscription(
        messages.HazardDetectionVector, "hazard_detection", on_message, create_best_effort_qos(10)
    )


def subscribe_to_base_stop(node: BaseNode, on_pressed: Callable[[bool], None]) -> None:
    """Call `on_pressed` with the state of the base's own emergency stop, from `wheel_status`."""

    def on_status(status: Any) -> None:
        on_pressed(is_base_stop_pressed(status))

    node.create_subscription(
        import_interfaces("msg").WheelStatus, "wheel_status", on_status, create_best_effort_qos(10)
    )


class IrobotDockingClient:
    """Implements `DockingClient` with the base's `dock` and `undock` actions."""

    def __init__(self, node: BaseNode) -> None:
        self._actions = import_interfaces("action")
        self._clients = {
            True: ActionClient(node, self._actions.Dock, "dock"),
            False: ActionClient(node, self._actions.Undock, "undock"),
        }
        self.has_status = self.is_docked = self._is_docking = False
        self._started_s = 0.0
        self._goal_future: Any = None
        self._result_future: Any = None
        status_type = import_interfaces("msg").DockStatus
        node.create_subscription(
            status_type, "dock_status", self._on_status, create_best_effort_qos(1)
        )

    def start(self, *, dock: bool) -> None:
        """Start docking if `dock` is true, or else undocking. Polling sends the goal."""
        self._is_docking, self._started_s = dock, time.monotonic()
        self._goal_future = self._result_future = None

    def is_finished(self) -> bool:
        name, elapsed_s = (
            "dock" if self._is_docking else "undock",
            time.monotonic() - self._started_s,
        )
        client = self._clients[self._is_docking]
        if self._goal_future is None and client.server_is_ready():
            action = self._actions.Dock if self._is_docking else self._actions.Undock
            self._goal_future = client.send_goal_async(action.Goal())
        if (
            self._result_future is None
            and self._goal_future is not None
            and self._goal_future.done()
        ):
            if not self._goal_future.result().accepted:
                raise MtrlError(f"the base refused to {name}")
            self._result_future = self._goal_future.result().get_result_async()
        if self._result_future is not None and self._result_future.done():
            response = self._result_future.result()
            self.is_docked = response.result.is_docked
            if response.status != GoalStatus.STATUS_SUCCEEDED or self.is_docked != self._is_docking:
                raise MtrlError(f"the base failed to {name}")
            return True
        if elapsed_s > (_ACCEPT_TIMEOUT_S if self._result_future is None else _RESULT_TIMEOUT_S):
            self.cancel()
            raise MtrlError(f"the base's `{name}` action did not answer within {elapsed_s:.0f} s")
        return False

    def cancel(self) -> None:
        if self._goal_future is not None:
            self._goal_future.add_done_callback(_cancel_goal)
        self._goal_future = self._result_future = None

    def _on_status(self, message: Any) -> None:
        self.has_status, self.is_docked = True, message.is_docked


def _cancel_goal(goal_future: Any) -> None:
    if goal_future.result().accepted:
        goal_future.result().cancel_goal_async()
