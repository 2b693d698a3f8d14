"""Subscribes to a robot's sensor topics, and forwards ROS-free readings."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from geometry_msgs.msg import PointStamped
from nav_msgs.msg import Odometry as OdometryMessage
from sensor_msgs.msg import LaserScan

from mtrl_ros.common.records.sensing import Bump, Odometry, Scan
from mtrl_ros.common.robot import Robot
from mtrl_ros.parameters.profile import Profile
from mtrl_ros.ros.adapters import irobot
from mtrl_ros.ros.adapters.transforms import subscribe_to_transforms
from mtrl_ros.ros.base_node import BaseNode, create_best_effort_qos
from mtrl_ros.sensors.adapter import SensorAdapter
from mtrl_ros.sensors.conversions import stamp_to_seconds
from mtrl_ros.sensors.transforms import TransformBuffer, TransformLink

MAX_LATENCY_S = 0.6  # stamps that differ by more are taken to be from different clocks
_MAX_CONTACT_DISTANCE_M = 5.0  # from the robot's centre; far outside any body


class SensorListener(Protocol):
    """The receiver of the readings."""

    def on_scan(self, scan: Scan) -> None:
        """Handle `scan`, which is in the base frame."""

    def on_odometry(self, odometry: Odometry) -> None:
        """Handle one `odometry` reading."""

    def on_bump(self, bump: Bump) -> None:
        """Handle `bump`, a contact or a cliff detection."""


class SensorSubscriptions(SensorAdapter):
    """A `SensorAdapter` that is fed by a node's subscriptions."""

    def __init__(
        self,
        node: BaseNode,
        listener: SensorListener,
        *,
        on_link: Callable[[TransformLink], None] = lambda _: None,
        on_lifted: Callable[[bool], None] = lambda _: None,
        on_near: Callable[[bool], None] = lambda _: None,
        on_message: Callable[[str, Any], None] = lambda *_: None,
        odom_depth: int = 1,
    ) -> None:
        """Subscribe `node` to the sensor topics of its profile.

        Args:
            listener: Receives the scans, odometry and bumps.
            on_link: Receives the TF links as they arrive.
            on_lifted: Receives whether a wheel has dropped (iRobot only).
            on_near: Receives whether the proximity sensors detect an object (iRobot only).
            on_message: Receives (topic, raw message) for `scan`, `odom`, `tf` and `tf_static`.
            odom_depth: The queue depth of the `odom` subscription.
        """
        robot, profile = node.declare_settings(Robot), node.declare_settings(Profile)
        super().__init__(TransformBuffer(on_link), profile.map_frame, profile.base_frame)
        self._listener, self._on_message = listener, on_message
        self._odometry_s: float | None = None
        subscribe_to_transforms(node, self._on_transforms)
        node.create_subscription(LaserScan, "scan", self._on_scan, create_best_effort_qos(1))
        node.create_subscription(
            OdometryMessage, "odom", self._on_odometry, create_best_effort_qos(odom_depth)
        )
        subscribe_to_bumps(
            node, robot.body.circumscribed_radius_m, self._on_bump, on_lifted, on_near
        )

    def _on_transforms(self, message: Any, *, static: bool, is_namespaced: bool) -> None:
        if self.transforms.on_message(message, static=static, is_namespaced=is_namespaced):
            self._on_message("tf_static" if static else "tf", message)

    def _on_odometry(self, message: Any) -> None:
        self._on_message("odom", message)
        if odometry := self.convert_odometry(message):
            self._odometry_s = odometry.time_s
            self._listener.on_odometry(odometry)

    def _on_scan(self, message: Any) -> None:
        self._on_message("scan", message)
        if scan := self.convert_scan(message, self.lookup_mount(message)):
            self._listener.on_scan(scan)

    def _on_bump(self, bump: Bump) -> None:
        if self._odometry_s is not None:
            if abs(bump.time_s - self._odometry_s) > MAX_LATENCY_S:
                bump = replace(bump, time_s=self._odometry_s)
            self._listener.on_bump(bump)


def subscribe_to_bumps(
    node: BaseNode,
    radius_m: float,
    on_bump: Callable[[Bump], None],
    on_lifted: Callable[[bool], None] = lambda _: None,
    on_near: Callable[[bool], None] = lambda _: None,
) -> None:
    """Pass the bumper's and cliff sensors' messages to `on_bump`, by the profile of `node`.

    On an iRobot base, the sensors are `radius_m` from the centre, and `on_lifted` and `on_near` get
    the wheel drop and proximity states.
    """

    def on_contact(time_s: float, x: float, y: float, is_cliff: bool) -> None:
        if math.hypot(x, y) < _MAX_CONTACT_DISTANCE_M:
            on_bump(Bump(time_s, x, y, is_cliff))

    def on_point(is_cliff: bool, message: Any) -> None:
        on_contact(
            stamp_to_seconds(message.header.stamp), message.point.x, message.point.y, is_cliff
        )

    profile = node.declare_settings(Profile)
    if profile.bumper == "point":
        for topic in ("bumper", "cliff"):
            callback = partial(on_point, topic == "cliff")
            node.create_subscription(PointStamped, topic, callback, create_best_effort_qos(10))
    elif profile.bumper == "irobot":
        irobot.subscribe_to_hazards(node, radius_m, on_contact, on_lifted, on_near)
