"""Finds Nav2's costmap filters in the ROS graph, and subscribes to their infos and masks."""

import importlib
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from nav_msgs.msg import OccupancyGrid
from rclpy.exceptions import NameValidationException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from mtrl_ros.common.files import quote_value
from mtrl_ros.mapping.bounds.speed_mask import SpeedScale
from mtrl_ros.parameters.options import GridOptions
from mtrl_ros.ros.base_node import LATCHED_QOS
from mtrl_ros.sensors.costmap_filters import (
    KEEPOUT_TYPES,
    SPEED_TYPES,
    CostmapFilters,
    FilterGraph,
    FilterInfo,
)

POLL_PERIOD_S = 0.5  # rclpy has no callback for graph changes
GRID_TYPE = "nav_msgs/msg/OccupancyGrid"
_INFO_TYPE = "nav2_msgs/msg/CostmapFilterInfo"
_DEFAULT_INFO_TOPICS = (
    "costmap_filter_info",
    "keepout_costmap_filter_info",
    "speed_costmap_filter_info",
)
_COSTMAP_NAMESPACES = "global_costmap", "local_costmap"
# Several servers may share an info topic, each with one latched message.
_INFO_QOS = QoSProfile(depth=32, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class FilterSubscriptions:
    """Keeps `filters` up to date. `revision` increases whenever their content may have changed."""

    def __init__(self, node: Node, files: GridOptions, default_scale: SpeedScale) -> None:
        """Subscribe on `node`, except to the types of mask for which `files` has a path.

        `default_scale` applies to `speed_filter_mask` unless a filter info names that topic.
        """
        paths = {KEEPOUT_TYPES: files.keepout, SPEED_TYPES: files.speed_mask}
        file_types = [types for types, path in paths.items() if path]
        self.filters = CostmapFilters(node.resolve_topic_name, default_scale, file_types)
        self.revision = 0
        self._node, self._namespace = node, PurePosixPath(node.get_namespace())
        self._remapped_info_topics = set(map(node.resolve_topic_name, _DEFAULT_INFO_TOPICS))
        self._info_class = _import_info_class()
        self._info_topics: set[str] = set()
        self._mask_topics: set[str] = set()
        self.poll_graph()

    def poll_graph(self) -> None:
        """Subscribe to the filters that have appeared. Call it every `POLL_PERIOD_S`."""
        publisher_counts, grid_topics = {}, set()
        for topic, types in self._node.get_topic_names_and_types():
            if _INFO_TYPE in types and self._is_own_info_topic(topic):
                if publisher_count := self._node.count_publishers(topic):
                    publisher_counts[topic] = publisher_count
            elif GRID_TYPE in types:
                is_relevant = topic in self._mask_topics or self.is_own_topic(topic)
                if is_relevant and self._node.count_publishers(topic):
                    grid_topics.add(topic)
        if self._info_class:
            graph = FilterGraph(info_publisher_counts=publisher_counts, grid_topics=grid_topics)
        else:  # a filter that was announced stays in force after its publisher has gone
            undecodable = {*publisher_counts, *self.filters.graph.undecodable_info_topics}
            graph = FilterGraph(undecodable_info_topics=undecodable, grid_topics=grid_topics)
        if graph != self.filters.graph:
            self.filters.graph = graph
            self.revision += 1
        for topic in graph.info_publisher_counts.keys() - self._info_topics:
            self._info_topics.add(topic)
            self._subscribe(self._info_class, topic, partial(self._on_info, topic), _INFO_QOS)
        for topic in {info.mask_topic for info in self.filters.get_filters()} - self._mask_topics:
            self._mask_topics.add(topic)
            self._subscribe(OccupancyGrid, topic, partial(self._on_mask, topic), LATCHED_QOS)

    def is_own_topic(self, topic: str) -> bool:
        """Return whether `topic` is in the node's namespace. Other robots' are below the root."""
        parents = PurePosixPath(topic).parents
        return self._namespace in (parents if self._namespace.name else parents[:1])

    def _is_own_info_topic(self, topic: str) -> bool:
        """A topic in another namespace counts if this robot's Nav2 costmaps subscribe to it."""
        if self.is_own_topic(topic) or topic in self._remapped_info_topics | self._info_topics:
            return True
        costmaps = {str(self._namespace / name) for name in _COSTMAP_NAMESPACES}
        subscribers = self._node.get_subscriptions_info_by_topic(topic)
        return any(subscriber.node_namespace in costmaps for subscriber in subscribers)

    def _subscribe(self, message_class: Any, topic: str, callback: Any, qos: Any) -> None:
        """After a failure the message stays missing, which `filters` reports."""
        try:
            self._node.create_subscription(message_class, topic, callback, qos)
        except (NameValidationException, RuntimeError) as error:
            self._node.get_logger().error(f"cannot subscribe to {topic}: {error}")

    def _on_info(self, topic: str, message: Any) -> None:
        try:
            mask_topic = self._node.resolve_topic_name(message.filter_mask_topic)
        except (NameValidationException, RuntimeError):
            mask_topic = f"the invalid topic {quote_value(message.filter_mask_topic)}"
            self._mask_topics.add(mask_topic)  # never subscribed to, so its mask stays missing
        self.poll_graph()  # `add_info` needs the current publisher count
        info = FilterInfo(message.type, mask_topic, message.base, message.multiplier)
        self.filters.add_info(topic, info)
        self.revision += 1
        self.poll_graph()

    def _on_mask(self, topic: str, message: Any) -> None:
        self.poll_graph()  # an info that has not arrived yet may give this mask another type
        self.filters.add_mask(topic, message)
        self.revision += 1


def _import_info_class() -> Any:
    try:
        return importlib.import_module("nav2_msgs.msg").CostmapFilterInfo
    except ImportError:
        return None
