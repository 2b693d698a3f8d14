"""Propagates `ros2 param set` of a live setting from one node to all nodes that declare it."""

import time
from collections.abc import Callable
from typing import Any

from rcl_interfaces.msg import ParameterEvent, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.parameters.live import LIVE_PARAMETERS, LiveSettings

_TOPIC = "live_parameters"
_PUBLISHER_QOS = QoSProfile(depth=len(LIVE_PARAMETERS), durability=DurabilityPolicy.TRANSIENT_LOCAL)
_SUBSCRIBER_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class LiveParameters:
    """Every node republishes the changes, latched, so a restarted node gets them from any peer."""

    def __init__(self, node: Node) -> None:
        self.settings = LiveSettings()
        self.listeners: list[Callable[[], None]] = []
        self._node, self._is_remote_change = node, False
        self._publisher = node.create_publisher(ParameterEvent, _TOPIC, _PUBLISHER_QOS)
        node.create_subscription(ParameterEvent, _TOPIC, self._on_event, _SUBSCRIBER_QOS)
        node.add_pre_set_parameters_callback(self._coerce_to_floats)
        node.add_on_set_parameters_callback(self._validate_parameters)
        node.add_post_set_parameters_callback(self._on_set)

    def _filter_live(self, parameters: list[Any]) -> list[Any]:
        return [
            parameter
            for parameter in parameters
            if parameter.name in self.settings.initial_settings
        ]

    def _coerce_to_floats(self, parameters: list[Any]) -> list[Any]:
        """Convert integer values of live parameters, since ROS would reject 20 in place of 20.0."""
        return [
            Parameter(parameter.name, value=float(parameter.value))
            if parameter.name in LIVE_PARAMETERS and type(parameter.value) is int
            else parameter
            for parameter in parameters
        ]

    def _validate_parameters(self, parameters: list[Any]) -> Any:
        try:
            live = self._filter_live(parameters)
            warnings = [
                self.settings.check_value(parameter.name, parameter.value) for parameter in live
            ]
        except MtrlError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True, reason="; ".join(filter(None, warnings)))

    def _on_set(self, parameters: list[Any]) -> None:
        if not (changed := self._filter_live(parameters)):
            return
        for parameter in () if self._is_remote_change else changed:
            self.settings.set_value(parameter.name, parameter.value, time.time_ns())
            self._node.get_logger().info(f"{parameter.name} is now {parameter.value:g}")
        for listener in self.listeners:
            listener()
        for name, (version, value) in self.settings.changes.items():
            change = Parameter(name, value=value).to_parameter_msg()
            stamp = Time(nanoseconds=version).to_msg()
            self._publisher.publish(ParameterEvent(stamp=stamp, changed_parameters=[change]))

    def _on_event(self, event: Any) -> None:
        version = event.stamp.sec * 10**9 + event.stamp.nanosec
        for parameter in event.changed_parameters:
            if self.settings.merge_change(parameter.name, parameter.value.double_value, version):
                self._is_remote_change = True
                try:
                    value = self.settings.get_value(parameter.name)
                    self._node.set_parameters([Parameter(parameter.name, value=value)])
                finally:
                    self._is_remote_change = False
