"""Publishes the dock's pose as the localiser's initial pose, and exits once it has localised.

AMCL publishes no transform without an initial pose, and misses one sent before it has started.
"""

import math
from dataclasses import dataclass

from geometry_msgs.msg import PoseWithCovarianceStamped

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.settings import Settings, setting
from mtrl_ros.parameters.profile import Profile
from mtrl_ros.ros.adapters.irobot import IrobotDockingClient
from mtrl_ros.ros.adapters.messages import to_pose
from mtrl_ros.ros.adapters.transforms import subscribe_to_transforms
from mtrl_ros.ros.base_node import BaseNode, spin_node
from mtrl_ros.sensors.transforms import TransformBuffer, TransformLink

_PUBLISH_PERIOD_S = 2.0  # long enough for a localiser with a pose to publish it
_SIGMA_M, _SIGMA_RAD = 0.05, 0.05  # a dock positions the robot accurately
_X, _Y, _YAW = 0, 7, 35  # flat indices of the diagonal of the 6 by 6 covariance


@dataclass(frozen=True)
class DockPose(Settings):
    """The pose of the docked robot in the map frame."""

    x_m: float = setting(0.0, "The docked robot's x in the map frame", within=(-1e6, 1e6))
    y_m: float = setting(0.0, "The docked robot's y in the map frame", within=(-1e6, 1e6))
    yaw_rad: float = setting(0.0, "The docked robot's yaw", within=(-math.tau, math.tau))


class InitialPose(BaseNode):
    """Publishes `initialpose` periodically until a transform from the map frame appears."""

    def __init__(self) -> None:
        super().__init__("initial_pose")
        self.is_one_shot = True
        dock, profile = self.declare_settings(DockPose), self.declare_settings(Profile)
        self._pose, self._map_frame = Pose(dock.x_m, dock.y_m, dock.yaw_rad), profile.map_frame
        self._docking_client = IrobotDockingClient(self) if profile.docking == "irobot" else None
        self._pose_publisher = self.create_publisher(PoseWithCovarianceStamped, "initialpose", 1)
        self._was_ready = False
        subscribe_to_transforms(self, TransformBuffer(self._on_link).on_message)
        self.create_wall_timer(_PUBLISH_PERIOD_S, self._publish_pose)

    def get_missing_inputs(self) -> str:
        if self._docking_client and not self._docking_client.is_docked:
            return "the robot to be on its dock, or a pose from RViz"
        if not self._pose_publisher.get_subscription_count():
            return "a localiser that listens to `initialpose`"
        return ""

    def _publish_pose(self) -> None:
        was_ready, self._was_ready = self._was_ready, not self.get_missing_inputs()
        if was_ready and self._was_ready and self.exit_code is None:
            message = PoseWithCovarianceStamped()
            message.header.frame_id = self._map_frame
            message.header.stamp = self.get_clock().now().to_msg()
            message.pose.pose = to_pose(self._pose)
            message.pose.covariance[[_X, _Y]] = _SIGMA_M**2
            message.pose.covariance[_YAW] = _SIGMA_RAD**2
            self._pose_publisher.publish(message)

    def _on_link(self, link: TransformLink) -> None:
        if link.parent == self._map_frame and self.exit_code is None:
            self.get_logger().info("the localiser has a pose")
            self.request_exit()


def main() -> None:
    spin_node(InitialPose)


if __name__ == "__main__":
    main()
