"""The cameras node: converts point clouds and extra scans to obstacle observations.

It is a separate process, since a large cloud overflows the socket that it arrives on. In the
driver, that would drop scans and odometry.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import LaserScan, PointCloud2

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.obstacle_observation import PointCloud
from mtrl_ros.common.robot import Robot
from mtrl_ros.parameters.profile import Profile
from mtrl_ros.ros.adapters import obstacle_observations
from mtrl_ros.ros.adapters.transforms import subscribe_to_transforms
from mtrl_ros.ros.base_node import BaseNode, create_best_effort_qos, spin_node
from mtrl_ros.sensors.adapter import SensorAdapter
from mtrl_ros.sensors.camera import CameraProcessor, CameraSettings
from mtrl_ros.sensors.clouds import from_laser_scan, from_point_cloud
from mtrl_ros.sensors.conversions import stamp_to_seconds
from mtrl_ros.sensors.transforms import TransformBuffer

_CLOUD_CONVERTERS: dict[Any, Callable[..., PointCloud]] = {
    PointCloud2: from_point_cloud,
    LaserScan: from_laser_scan,
}


class CamerasNode(BaseNode):
    """Runs a `CameraProcessor` for each topic. No other node waits for it."""

    def __init__(self) -> None:
        super().__init__("cameras")
        robot, profile = self.declare_settings(Robot), self.declare_settings(Profile)
        settings = self.declare_settings(CameraSettings)
        settings.check_consistency()
        message_types = dict.fromkeys(settings.cloud_topic_names, PointCloud2) | dict.fromkeys(
            settings.scan_topic_names, LaserScan
        )
        self._cameras = {
            CameraProcessor(topic, robot, settings): message_type
            for topic, message_type in message_types.items()
        }
        self._camera_subscriptions: dict[CameraProcessor, Any] = {}
        self._sensors = SensorAdapter(TransformBuffer(), profile.map_frame, profile.base_frame)
        self._has_odometry = False
        self._observation_publisher = self.create_publisher(
            PointCloud2, obstacle_observations.OBSERVATION_TOPIC, create_best_effort_qos(5)
        )
        subscribe_to_transforms(self, self._sensors.transforms.on_message)
        self.create_subscription(Odometry, "odom", self._on_odometry, create_best_effort_qos(50))
        self.create_wall_timer(0.5, self._check_cameras)

    def get_missing_inputs(self) -> str:
        if not self._has_odometry:
            return "`odom`"
        return "; ".join(
            f"the camera {camera.name}, as {camera.fault}"
            for camera in self._cameras
            if camera.fault
        )

    def get_diagnostics(self) -> dict[str, object]:
        return {camera.name: camera.fault or "ok" for camera in self._cameras if self._has_odometry}

    def _on_odometry(self, message: Any) -> None:
        if odometry := self._sensors.convert_odometry(message):
            self._has_odometry = True
            for camera in self._cameras:
                camera.on_odometry(odometry)

    def _check_cameras(self) -> None:
        for camera in self._cameras:
            self._update_subscription(camera)
            camera.update_fault()

    def _update_subscription(self, camera: CameraProcessor) -> None:
        """Subscribe reliably if all publishers allow it, as a large cloud often loses fragments."""
        publishers = self.get_publishers_info_by_topic(self.resolve_topic_name(camera.name))
        reliabilities = {publisher.qos_profile.reliability for publisher in publishers}
        qos = (
            QoSProfile(depth=1)
            if reliabilities == {ReliabilityPolicy.RELIABLE}
            else create_best_effort_qos(1)
        )
        if existing := self._camera_subscriptions.get(camera):
            if existing.qos_profile.reliability == qos.reliability:
                return
            self.destroy_subscription(existing)
        callback, message_type = partial(self._on_message, camera), self._cameras[camera]
        self._camera_subscriptions[camera] = self.create_subscription(
            message_type, camera.name, callback, qos
        )

    def _on_message(self, camera: CameraProcessor, message: Any) -> None:
        if observation := camera.process_cloud(
            stamp_to_seconds(message.header.stamp), partial(self._convert_cloud, message)
        ):
            self._observation_publisher.publish(
                obstacle_observations.observation_to_cloud(observation, self._sensors.base_frame)
            )

    def _convert_cloud(self, message: Any) -> PointCloud:
        base_frame, frame = self._sensors.base_frame, message.header.frame_id
        if (mount := self._sensors.transforms.lookup_matrix(base_frame, frame)) is None:
            raise MtrlError(f"there is no transform {base_frame} → {frame}")
        return _CLOUD_CONVERTERS[type(message)](message, mount)


def main() -> None:
    spin_node(CamerasNode)


if __name__ == "__main__":
    main()
