"""Detects Nav2 and other external controllers that command the same base."""

import importlib
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from action_msgs.msg import GoalStatus, GoalStatusArray
from rclpy.exceptions import NameValidationException
from rclpy.node import Node

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.control.external_control import ExternalControlMonitor, Velocity
from mtrl_ros.parameters.options import ExternalControlOptions
from mtrl_ros.ros.base_node import LATCHED_QOS, BaseNode, create_best_effort_qos

NAVIGATOR_NODE = "bt_navigator"
# The actions that move the base. `navigate_to_pose` is excluded, since its behaviour tree may be
# waiting for our errand.
_MOTION_ACTIONS = "follow_path spin backup drive_on_heading assisted_teleop dock_robot undock_robot"
_ACTIVE_STATUSES = GoalStatus.STATUS_EXECUTING, GoalStatus.STATUS_CANCELING
_POLL_PERIOD_S = 0.25
_UNKNOWN_NODE_NAME = "_NODE_NAME_UNKNOWN_"  # reported for endpoints discovered before their node


class ExternalControlSubscriber:
    """Calls `on_taken` whenever an external controller takes or releases control of the base."""

    def __init__(self, node: BaseNode, message_type: Any, on_taken: Callable[[bool], None]) -> None:
        self.active_controller = ""
        self._node, self._on_taken = node, on_taken
        extra_topics = node.declare_settings(ExternalControlOptions).other_cmd_vel_topics.replace(
            ",", " "
        )
        try:
            topics = {
                node.resolve_topic_name(name): name for name in (*extra_topics.split(), "cmd_vel")
            }
        except (NameValidationException, RuntimeError) as error:
            raise MtrlError(f"other_cmd_vel_topics must be topics, not {extra_topics!r}") from error
        self._monitor = ExternalControlMonitor(topics)
        self._own_topic = node.resolve_topic_name("cmd_vel")
        for topic, name in topics.items():
            node.create_subscription(
                message_type, name, partial(self._on_command, topic), create_best_effort_qos(10)
            )
        # Server count by action; 0 while the action has no active goal.
        self._server_counts = dict.fromkeys(_MOTION_ACTIONS.split(), 0)
        for action in self._server_counts:
            on_status = partial(self._on_status, action)
            node.create_subscription(
                GoalStatusArray, _get_status_topic(action), on_status, LATCHED_QOS
            )
        node.create_wall_timer(_POLL_PERIOD_S, self._poll_servers)

    def register_command(self, twist: Any) -> bool:
        """Register the driver's command `twist`, and return whether it should be published."""
        velocity, now_s = _to_velocity(twist), time.monotonic()
        if not any(velocity):
            self._monitor.on_publishers(self._node.count_publishers(self._own_topic), now_s)
        return self._monitor.register_command(velocity, now_s)

    def _on_command(self, topic: str, message: Any) -> None:
        velocity = _to_velocity(getattr(message, "twist", message))
        self._monitor.on_command(topic, velocity, time.monotonic())
        self._notify_if_changed()

    def _on_status(self, action: str, message: Any) -> None:
        is_running = any(goal.status in _ACTIVE_STATUSES for goal in message.status_list)
        self._server_counts[action] = max(self._count_servers(action), 1) if is_running else 0
        self._monitor.on_goal(action, is_running=is_running)
        self._notify_if_changed()

    def _poll_servers(self) -> None:
        """End the goals of servers that have disappeared, since those publish no final status."""
        for action, previous_count in self._server_counts.items():
            if previous_count and (count := self._count_servers(action)) != previous_count:
                self._server_counts[action] = count if count > previous_count else 0
                self._monitor.on_goal(action, is_running=count > previous_count)
        self._notify_if_changed()

    def _count_servers(self, action: str) -> int:
        return int(
            self._node.count_publishers(self._node.resolve_topic_name(_get_status_topic(action)))
        )

    def _notify_if_changed(self) -> None:
        previous, self.active_controller = (
            self.active_controller,
            self._monitor.get_controller(time.monotonic()),
        )
        if bool(previous) != bool(self.active_controller):
            if self.active_controller:
                self._node.get_logger().info(
                    f"another controller drives, by {self.active_controller}"
                )
            self._on_taken(bool(self.active_controller))


def subscribe_to_collision_monitor(node: Node, on_slowed: Callable[[bool], None]) -> None:
    """Call `on_slowed` with whether Nav2's collision monitor is limiting the speed.

    Does nothing if nav2_msgs is not installed.
    """
    with suppress(ImportError):
        message_type = importlib.import_module("nav2_msgs.msg").CollisionMonitorState

        def on_state(state: Any) -> None:
            on_slowed(state.action_type != message_type.DO_NOTHING)

        node.create_subscription(message_type, "collision_monitor_state", on_state, 10)


def find_action_servers(node: Node, action: str) -> set[str]:
    """Return the names of the nodes that serve `action`."""
    publishers = node.get_publishers_info_by_topic(
        node.resolve_topic_name(_get_status_topic(action))
    )
    return {endpoint.node_name for endpoint in publishers} - {_UNKNOWN_NODE_NAME}


def find_navigators(node: Node, topic: str) -> list[str]:
    """Return the Nav2 nodes that would drive to a pose on `topic`, unlike RViz or a recorder."""
    subscribers = node.get_subscriptions_info_by_topic(node.resolve_topic_name(topic))
    navigators = {NAVIGATOR_NODE, *find_action_servers(node, "navigate_to_pose")}
    return sorted(navigators.intersection(endpoint.node_name for endpoint in subscribers))


def _get_status_topic(action: str) -> str:
    return f"{action}/_action/status"


def _to_velocity(twist: Any) -> Velocity:
    return twist.linear.x, twist.linear.y, twist.angular.z
