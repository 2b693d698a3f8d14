"""The room's time of day: the system time, unless a simulator publishes its world's time."""

import time
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import TimeReference

from mtrl_ros.ros.base_node import LATCHED_QOS

ROOM_TIME_TOPIC = "room_time"


class RoomClock:
    """A callable that returns the Unix time, or None in a simulated world that has no clock."""

    def __init__(self, node: Node) -> None:
        self._received_s: int | None = None
        node.create_subscription(TimeReference, ROOM_TIME_TOPIC, self._on_time, LATCHED_QOS)

    def __call__(self) -> float | None:
        return time.time() if self._received_s is None else float(self._received_s) or None

    def _on_time(self, message: Any) -> None:
        self._received_s = message.time_ref.sec


def to_room_time(unix_s: float | None) -> Any:
    """Convert `unix_s` to a TimeReference message. None, for no clock, is encoded as 0."""
    message = TimeReference(source="world")
    message.time_ref.sec = int(unix_s or 0)
    return message
