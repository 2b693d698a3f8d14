"""Collects the data on a live ROS graph that the doctor's checks read."""

import math
import time
from collections import defaultdict
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import OccupancyGrid, Odometry
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan

from mtrl_ros.mapping.bounds.speed_mask import SpeedScale
from mtrl_ros.parameters.options import GridOptions, Topics
from mtrl_ros.ros.adapters.masks import POLL_PERIOD_S, FilterSubscriptions
from mtrl_ros.ros.adapters.transforms import subscribe_to_transforms
from mtrl_ros.ros.base_node import LATCHED_QOS, create_best_effort_qos
from mtrl_ros.sensors.conversions import stamp_to_seconds
from mtrl_ros.sensors.transforms import TransformBuffer, TransformLink

_SENSOR_TYPES = {"scan": LaserScan, "odom": Odometry}


class GraphProbe(Node):
    """A hidden node that only subscribes."""

    def __init__(self, namespace: str, topics: Topics) -> None:
        super().__init__("_doctor", namespace=namespace, start_parameter_services=False)
        self.latest_messages: dict[str, Any] = {}
        self.stamps_s: dict[str, list[float]] = defaultdict(list)
        # Stamp minus clock, by topic.
        self.clock_skews_s: dict[str, list[float]] = defaultdict(list)
        self.link_received_s: dict[str, float] = {}  # monotonic time, by child frame
        self.statuses: dict[str, Any] = {}  # the diagnostics of this robot's nodes, by name
        self.clock_s: float | None = None
        self.transforms = TransformBuffer(self._on_link)
        self.return_counts: list[int] = []  # valid ranges in each scan
        self.scan_offsets_s: list[float] = []  # scan stamp minus the latest odometry stamp
        subscribe_to_transforms(self, self.transforms.on_message)
        self.subscribed_s = -math.inf  # when the current sensor subscriptions were created
        self._remappings: dict[str, str] = {}
        self._sensor_subscriptions: list[Any] = []
        self._apply_remappings(topics)
        self.masks = FilterSubscriptions(self, GridOptions(), SpeedScale())
        self.create_timer(POLL_PERIOD_S, self.masks.poll_graph)
        for topic in ("map", "grid/map"):
            self.create_subscription(
                OccupancyGrid, topic, partial(self._store_message, topic), LATCHED_QOS
            )
        for prefix in {"/", f"{namespace.rstrip('/')}/"}:
            self.create_subscription(
                Clock, f"{prefix}clock", self._on_clock, create_best_effort_qos(1)
            )
            self.create_subscription(
                DiagnosticArray, f"{prefix}diagnostics", self._on_diagnostics, 50
            )

    def resolve_topic(self, topic: str) -> str:
        """Return the fully qualified name of `topic`, after the launch's remappings."""
        return self._remappings.get(topic) or str(self.resolve_topic_name(topic))

    def find_publishers(self, topic: str) -> list[Any]:
        """Return the endpoint information of the publishers of `topic`."""
        return list(self.get_publishers_info_by_topic(self.resolve_topic(topic)))

    def find_subscribers(self, topic: str) -> list[Any]:
        """Return the endpoint information of the subscribers of `topic`, except this node."""
        endpoints = self.get_subscriptions_info_by_topic(self.resolve_topic(topic))
        return [endpoint for endpoint in endpoints if endpoint.node_name != self.get_name()]

    def get_status_value(self, node: str, key: str) -> str:
        """Return the value of `key` in the diagnostics of `node`; empty if there is none."""
        values = self.statuses[node].values if node in self.statuses else []
        return next((entry.value for entry in values if entry.key == key), "")

    def get_mask_topics(self) -> set[str]:
        """Return the topics that the grid node takes masks from, or would if it ran."""
        if "grid" in self.statuses:
            return set(filter(None, self.get_status_value("grid", "mask_topics").split(",")))
        return {info.mask_topic for info in self.masks.filters.get_filters()}

    def _apply_remappings(self, topics: Topics) -> None:
        remappings = {
            default: self.resolve_topic_name(name) for default, name in vars(topics).items()
        }
        previous, self._remappings = self._remappings, remappings
        if all(previous.get(topic) == remappings[topic] for topic in _SENSOR_TYPES):
            return
        for subscription in self._sensor_subscriptions:
            self.destroy_subscription(subscription)
        for samples in (self.stamps_s, self.clock_skews_s, self.return_counts, self.scan_offsets_s):
            samples.clear()
        self.latest_messages = {
            topic: message
            for topic, message in self.latest_messages.items()
            if topic not in _SENSOR_TYPES
        }
        self._sensor_subscriptions = [
            self.create_subscription(
                message_type,
                remappings[topic],
                partial(self._on_sensor, topic),
                create_best_effort_qos(20),
            )
            for topic, message_type in _SENSOR_TYPES.items()
        ]
        self.subscribed_s = time.monotonic()

    def _store_message(self, topic: str, message: Any) -> None:
        self.latest_messages[topic] = message

    def _on_sensor(self, topic: str, message: Any) -> None:
        self._store_message(topic, message)
        stamp_s = stamp_to_seconds(message.header.stamp)
        self.stamps_s[topic].append(stamp_s)
        if topic == "scan":
            self.return_counts.append(sum(0 < range_m < math.inf for range_m in message.ranges))
            self.scan_offsets_s += [stamp_s - latest_s for latest_s in self.stamps_s["odom"][-1:]]
        self.clock_skews_s[topic].append(
            stamp_s - (time.time() if self.clock_s is None else self.clock_s)
        )

    def _on_clock(self, message: Any) -> None:
        if self.clock_s is None:
            self.clock_skews_s.clear()
        self.clock_s = stamp_to_seconds(message.clock)

    def _on_link(self, link: TransformLink) -> None:
        self.link_received_s[link.child] = time.monotonic()

    def _on_diagnostics(self, message: Any) -> None:
        for status in message.status:
            namespace, _, name = status.name.rpartition("/")
            if status.hardware_id == "mtrl_ros" and (namespace or "/") == self.get_namespace():
                is_new, self.statuses[name] = name not in self.statuses, status
                # The running driver's remappings override the given ones.
                if is_new and name == "driver":
                    defaults = vars(Topics())
                    self._apply_remappings(
                        Topics(**{key: self.get_status_value(name, key) or key for key in defaults})
                    )
