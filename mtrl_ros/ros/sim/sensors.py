"""Publishes simulated readings on a real robot's topics, with the configured imperfections."""

import array
import math
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, PointStamped, Quaternion, TransformStamped
from nav_msgs.msg import Odometry
from rclpy.qos import QoSProfile
from rosgraph_msgs.msg import Clock
from scipy import spatial
from sensor_msgs.msg import BatteryState, LaserScan, PointCloud2
from std_msgs.msg import Float32, Header
from tf2_msgs.msg import TFMessage

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.sensing import Bump, Scan
from mtrl_ros.parameters.options import SimRealismOptions
from mtrl_ros.parameters.profile import Profile
from mtrl_ros.ros.adapters import irobot
from mtrl_ros.ros.adapters.messages import to_pose, to_quaternion, to_stamp
from mtrl_ros.ros.adapters.obstacle_observations import to_cloud
from mtrl_ros.ros.base_node import LATCHED_QOS, BaseNode, create_best_effort_qos
from mtrl_ros.sensors.camera import CameraSettings
from mtrl_ros.sensors.irobot import BEARINGS_DEG
from mtrl_ros.sim.hardware.camera import DepthCameraSettings
from mtrl_ros.sim.hardware.lidar import ANGLE_MIN_RAD, Lidar
from mtrl_ros.sim.simulator import SensorReadings

_BASE_FRAME, _LASER_FRAME, _CAMERA_FRAME = "base_link", "laser", "camera_optical_frame"
_READINGS_PER_BATTERY_STATE = 10


class SimSensors:
    """The publishers of a simulated robot."""

    def __init__(self, node: BaseNode) -> None:
        self._realism, self._lidar = (
            node.declare_settings(SimRealismOptions),
            node.declare_settings(Lidar),
        )
        profile = node.declare_settings(Profile)
        self._bumper, self._full_charge = (
            profile.bumper,
            100 if profile.battery_scale == "percent" else 1,
        )
        self.muted_topic = ""  # a topic that is suppressed, to simulate a failure
        self._reading_count = 0
        self._odom_in_map: Pose | None = None
        self._odometry = Odometry(header=Header(frame_id="odom"), child_frame_id=_BASE_FRAME)
        qos = create_best_effort_qos(10) if self._realism.best_effort else QoSProfile(depth=10)
        topics = {
            "scan": LaserScan,
            "odom": Odometry,
            "dirt": Float32,
            "battery_state": BatteryState,
        }
        if self._bumper == "point":
            topics |= {"bumper": PointStamped, "cliff": PointStamped}
        elif self._bumper == "irobot":
            self._irobot_msgs = irobot.import_interfaces("msg")
            topics["hazard_detection"] = self._irobot_msgs.HazardDetectionVector
        self._publishers = {
            name: node.create_publisher(message_type, name, qos)
            for name, message_type in topics.items()
        }
        clouds, self._camera = (
            node.declare_settings(CameraSettings).cloud_topic_names,
            node.declare_settings(DepthCameraSettings),
        )
        self._cloud_topic = clouds[0] if clouds else ""
        if clouds:
            self._publishers[clouds[0]] = node.create_publisher(PointCloud2, clouds[0], qos)
        self._publishers["tf"] = node.create_publisher(TFMessage, "tf", 10)
        self._publishers["tf_static"] = node.create_publisher(TFMessage, "tf_static", LATCHED_QOS)
        self._publishers["clock"] = node.create_publisher(Clock, "/clock", 1)

    def publish_readings(self, readings: SensorReadings) -> None:
        """Publish `readings`. The odometry is last, since it triggers the driver."""
        time_stamp = to_stamp(readings.time_s)
        self._publish_message(
            "clock", Clock(clock=to_stamp(readings.time_s - self._realism.clock_skew_s))
        )
        self._publish_transforms(readings, time_stamp)
        self._publish_contacts(readings, time_stamp)
        if readings.dirt_g:
            self._publish_message("dirt", Float32(data=float(readings.dirt_g)))
        if self._reading_count % _READINGS_PER_BATTERY_STATE == 0:
            battery = BatteryState(
                percentage=float(readings.battery * self._full_charge), present=True
            )
            battery.power_supply_status = (
                BatteryState.POWER_SUPPLY_STATUS_CHARGING
                if readings.charging
                else BatteryState.POWER_SUPPLY_STATUS_DISCHARGING
            )
            self._publish_message("battery_state", battery)
        self._reading_count += 1
        if readings.scan and readings.ranges_m is not None:
            self._publish_message("scan", self._build_scan(readings.scan, readings.ranges_m))
        if readings.image:
            self._publish_message(
                self._cloud_topic,
                to_cloud(readings.image.time_s, _CAMERA_FRAME, readings.image.points),
            )
        message, twist = self._odometry, self._odometry.twist.twist
        message.header.stamp, message.pose.pose = time_stamp, to_pose(readings.odometry.pose)
        twist.linear.x, twist.angular.z = (
            float(readings.odometry.speed_m_s),
            float(readings.odometry.turn_rad_s),
        )
        self._publish_message("odom", message)

    def _publish_message(self, topic: str, message: Any) -> None:
        if topic != self.muted_topic:
            self._publishers[topic].publish(message)

    def _build_scan(self, scan: Scan, ranges_m: Floats) -> Any:
        step_rad = math.tau / len(ranges_m)
        return LaserScan(
            header=Header(stamp=to_stamp(scan.time_s), frame_id=_LASER_FRAME),
            angle_min=ANGLE_MIN_RAD,
            angle_max=ANGLE_MIN_RAD + math.tau - step_rad,
            angle_increment=step_rad,
            time_increment=scan.duration_s / len(ranges_m),
            scan_time=1 / self._lidar.scan_hz,
            range_min=self._lidar.lidar_range_min_m,
            range_max=self._lidar.lidar_range_max_m,
            ranges=array.array("f", ranges_m.astype(np.float32).tobytes()),
        )

    def _publish_transforms(self, readings: SensorReadings, time_stamp: Any) -> None:
        is_static = self._realism.localiser == "static"
        odom_in_map = readings.localised.compose(readings.odometry.pose.inverse())
        if self._odom_in_map is None:
            self._odom_in_map = odom_in_map
            mount = _build_transform(time_stamp, _BASE_FRAME, _LASER_FRAME, self._lidar.mount)
            if self._lidar.lidar_upside_down:  # rotated by 180° about its own x axis
                upright = mount.transform.rotation
                mount.transform.rotation = Quaternion(x=upright.w, y=upright.z, z=0.0, w=0.0)
            static_links = (
                [mount, _build_transform(time_stamp, "map", "odom", odom_in_map)]
                if is_static
                else [mount]
            )
            if self._cloud_topic:
                static_links.append(_build_camera_transform(time_stamp, self._camera.mount))
            self._publish_message("tf_static", TFMessage(transforms=static_links))
        dynamic_links = [_build_transform(time_stamp, "odom", _BASE_FRAME, readings.odometry.pose)]
        if not is_static:
            ahead_s = 1.0 if self._realism.localiser == "amcl" else 0.0
            dynamic_links.append(
                _build_transform(to_stamp(readings.time_s + ahead_s), "map", "odom", odom_in_map)
            )
        self._publish_message("tf", TFMessage(transforms=dynamic_links[::-1]))

    def _publish_contacts(self, readings: SensorReadings, time_stamp: Any) -> None:
        header = (
            Header(stamp=time_stamp, frame_id=_BASE_FRAME)
            if readings.bumps or self._bumper == "irobot"
            else None
        )
        if self._bumper == "point":
            for bump in readings.bumps:
                message = PointStamped(header=header, point=Point(x=bump.x, y=bump.y))
                self._publish_message("cliff" if bump.cliff else "bumper", message)
        elif self._bumper == "irobot":
            hazard_type = self._irobot_msgs.HazardDetection
            detections = [
                hazard_type(
                    header=Header(stamp=time_stamp, frame_id=_find_nearest_sensor(bump)),
                    type=hazard_type.CLIFF if bump.cliff else hazard_type.BUMP,
                )
                for bump in readings.bumps
            ]
            # A hazard that is not a bump, which subscribers must ignore.
            if readings.odometry.speed_m_s <= 0:
                detections.append(hazard_type(header=header, type=hazard_type.BACKUP_LIMIT))
            vector = self._irobot_msgs.HazardDetectionVector(header=header, detections=detections)
            self._publish_message("hazard_detection", vector)


def _build_camera_transform(time_stamp: Any, mount: Floats) -> Any:
    message = _build_transform(time_stamp, _BASE_FRAME, _CAMERA_FRAME, Pose(*mount[:2, 3]))
    x, y, z, w = spatial.transform.Rotation.from_matrix(mount[:3, :3]).as_quat().tolist()
    message.transform.translation.z = float(mount[2, 3])
    message.transform.rotation = Quaternion(x=x, y=y, z=z, w=w)
    return message


def _find_nearest_sensor(bump: Bump) -> str:
    bearing_deg, prefix = (
        math.degrees(math.atan2(bump.y, bump.x)),
        "cliff" if bump.cliff else "bump",
    )
    names = (name for name in BEARINGS_DEG if name.startswith(prefix))
    return min(names, key=lambda name: abs(BEARINGS_DEG[name] - bearing_deg))


def _build_transform(time_stamp: Any, parent: str, child: str, pose: Pose) -> Any:
    message = TransformStamped(
        header=Header(stamp=time_stamp, frame_id=parent), child_frame_id=child
    )
    translation = message.transform.translation
    translation.x, translation.y, message.transform.rotation = (
        float(pose.x),
        float(pose.y),
        to_quaternion(pose.yaw),
    )
    return message
