"""The sim node for Gazebo: emulates the robot's base and localiser on a real robot's topics."""

import json
import math
import sys
from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Twist, TwistStamped
from nav_msgs.msg import Odometry as OdometryMessage
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Bool

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import write_atomically
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.sensing import Bump, Odometry
from mtrl_ros.common.resources import find_config_directory
from mtrl_ros.common.robot import Robot
from mtrl_ros.parameters.options import RunSettings, SimRealismOptions
from mtrl_ros.parameters.profile import Profile
from mtrl_ros.ros.base_node import LATCHED_QOS, BaseNode, spin_node
from mtrl_ros.ros.sim.scenario_runner import RosScenarioRunner
from mtrl_ros.ros.sim.sensors import SimSensors
from mtrl_ros.sensors.conversions import from_pose_message, stamp_to_seconds
from mtrl_ros.sim.dirt import CELL_M, SweepTracker
from mtrl_ros.sim.gazebo.install import GazeboInstallation, find_gazebo
from mtrl_ros.sim.gazebo.server import GazeboOptions, GazeboServer
from mtrl_ros.sim.gazebo.world import POSE_HZ, build_world_sdf
from mtrl_ros.sim.hardware.lidar import Lidar
from mtrl_ros.sim.history import EventHistory
from mtrl_ros.sim.simulator import SensorReadings

# Gazebo has no lockstep, so its real-time factor is capped at what the nodes sustain.
_DEFAULT_SPEED = 2.0
_SAMPLE_PERIOD_S = 0.079  # the trajectory keeps every fourth ground-truth pose


class GazeboNode(BaseNode):
    """Runs Gazebo, and emulates the base's driver and the localiser on top of it."""

    def __init__(self) -> None:
        super().__init__("sim")
        self._run_settings = self.declare_settings(RunSettings)
        self._robot = self.declare_settings(Robot)
        self._lidar = replace(self.declare_settings(Lidar), lidar_sweep="instant")
        self._timeout_s = self.declare_settings(SimRealismOptions).command_timeout_s
        self._world = self._run_settings.load_world()
        world = self._world
        if any(
            world_object.during for day in world.days for world_object in world.fixed + day.objects
        ):
            self.get_logger().warning("Gazebo omits objects with `during`: those doors stay open")
        gazebo = find_gazebo()
        sdf = build_world_sdf(
            self._world, self._robot, self._lidar, self._run_settings.speed or _DEFAULT_SPEED
        )
        self._server = GazeboServer(gazebo.prefix, sdf, self.declare_settings(GazeboOptions))
        self._server.start_bridge(_build_bridge_command(gazebo, self.get_namespace()))

        self.time_s = 0.0
        self._ground_truth: deque[Odometry] = deque(maxlen=POSE_HZ)
        self._wheel_odometry: deque[Odometry] = deque(maxlen=POSE_HZ)
        self._contact_points: set[tuple[float, float]] = set()
        self._velocity, self._published_velocity, self._commanded_s = (0.0, 0.0), (0.0, 0.0), 0.0
        self._tool_on, self._dirt_g = False, 0.0
        self._odom_in_map, self._scan_number = Pose(), -1
        self._reset_state(1)
        self._sensors = SimSensors(self)
        self._cmd_vel_publisher = self.create_publisher(Twist, "gazebo/cmd_vel", 1)
        is_stamped = self.declare_settings(Profile).cmd_vel_type == "TwistStamped"
        self.create_subscription(
            TwistStamped if is_stamped else Twist, "cmd_vel", self._on_command, 1
        )
        self.create_subscription(Bool, "tool", self._on_tool, LATCHED_QOS)
        self.create_subscription(OdometryMessage, "gazebo/truth", self._on_truth, 200)
        self.create_subscription(OdometryMessage, "gazebo/wheels", self._on_wheels, 10)
        self.create_subscription(Point, "gazebo/bumper", self._on_bumper, 10)
        self.create_subscription(LaserScan, "gazebo/scan", self._on_scan, 2)
        self.create_wall_timer(0.5, self._check_server)
        self._runner = RosScenarioRunner(self, self._world, self._run_settings, self)

    def get_missing_inputs(self) -> str:
        return "" if self._ground_truth else "Gazebo"

    def close(self) -> None:
        self._server.close()

    def reset_day(self, day: int, dust: Raster | None) -> None:
        """Arrange the objects of `day` and apply `dust`. With `days`, save an overhead image."""
        self._server.reset_scene(self._world.get_day(day).objects, self._world.dock)
        if self._run_settings.days:
            with write_atomically(
                Path(self._run_settings.out, f"day_{day:03}_gazebo.png")
            ) as temporary_path:
                self._server.capture_overhead_image().save(temporary_path, "png")
        # Discards messages still queued from the previous day.
        self.time_s = self._server.read_time_s()
        self._reset_state(day, dust)

    def begin_job(self) -> None:
        """Do nothing, since the Gazebo world has no timed objects."""

    def get_trajectory(self) -> Floats:
        return np.array(self._trajectory_rows)

    def _reset_state(self, day: int, dust: Raster | None = None) -> None:
        self._scene, self._trajectory_rows = self._world.build_scene(day), list[tuple[float, ...]]()
        dirt, self.history = self._world.get_day(day).dirt, EventHistory(dust)
        self._sweep_tracker = SweepTracker(
            self._world.build_window(CELL_M), self._robot.tool.width_m, dirt, dust
        )
        self._ground_truth.clear()
        self._wheels_in_odom: Pose | None = None

    def _check_server(self) -> None:
        try:
            self._server.check_running()
        except MtrlError as error:
            self.get_logger().error(str(error))
            self.request_exit(1)

    def _on_command(self, message: Any) -> None:
        twist = getattr(message, "twist", message)
        self._velocity, self._commanded_s = (twist.linear.x, twist.angular.z), self.time_s
        self._publish_velocity(force=True)

    def _publish_velocity(self, *, force: bool = False) -> None:
        """Publish the command if it has changed, or if `force`.

        Gazebo has no floor that slows the robot by a fixed factor, so the command is scaled.
        """
        speed_m_s, turn_rad_s = self._velocity
        if not self._ground_truth or self.time_s - self._commanded_s > (
            self._timeout_s or math.inf
        ):
            speed_m_s = turn_rad_s = 0.0
        else:
            speed_m_s *= self._scene.get_traction(*self._ground_truth[-1].pose[:2])
        if force or (speed_m_s, turn_rad_s) != self._published_velocity:
            twist = Twist()
            twist.linear.x, twist.angular.z = self._published_velocity = (
                float(speed_m_s),
                float(turn_rad_s),
            )
            self._cmd_vel_publisher.publish(twist)

    def _on_tool(self, message: Any) -> None:
        self._tool_on = message.data

    def _on_bumper(self, message: Any) -> None:
        self._contact_points.add((message.x, message.y))

    def _on_wheels(self, message: Any) -> None:
        self._wheel_odometry.append(_convert_odometry(message))

    def _on_truth(self, message: Any) -> None:
        truth = _convert_odometry(message)
        if truth.time_s <= self.time_s:
            return
        self.time_s = truth.time_s
        self._ground_truth.append(truth)
        self._publish_velocity()
        if (
            not self._trajectory_rows
            or truth.time_s > self._trajectory_rows[-1][0] + _SAMPLE_PERIOD_S
        ):
            self.history.record_tool(
                self._trajectory_rows[-1][0] if self._trajectory_rows else 0.0, self._tool_on
            )
            self._trajectory_rows.append((truth.time_s, *truth.pose))
            if self._tool_on:
                self._dirt_g += self._sweep_tracker.sweep_path(
                    np.array([row[1:3] for row in self._trajectory_rows[-2:]])
                )

    def _on_scan(self, message: Any) -> None:
        time_s = stamp_to_seconds(message.header.stamp)
        if not (
            self._wheel_odometry and self._ground_truth and time_s >= self._ground_truth[0].time_s
        ):
            return
        wheels = _find_nearest_sample(self._wheel_odometry, time_s)

        def extrapolate_pose(sample: Odometry) -> Pose:
            gap_s = time_s - sample.time_s
            return sample.pose.advance_along_arc(
                wheels.speed_m_s * gap_s, wheels.turn_rad_s * gap_s
            )

        pose = extrapolate_pose(_find_nearest_sample(self._ground_truth, time_s))
        wheel_pose = extrapolate_pose(wheels)
        if self._wheels_in_odom is None:
            # Apply the teleport to the dock to the odometry, so that map → odom does not jump.
            in_odom = self._odom_in_map.inverse().compose(pose)
            self._wheels_in_odom = in_odom.compose(wheel_pose.inverse())
        odom = self._wheels_in_odom.compose(wheel_pose)
        self._odom_in_map = pose.compose(odom.inverse())
        ranges_m = np.array(message.ranges, np.float64)
        scan_number = math.floor(time_s * self._lidar.scan_hz + 0.01)
        # Skip Gazebo's scans if the simulated lidar has a lower rate.
        is_due, self._scan_number = scan_number != self._scan_number, scan_number
        readings = SensorReadings(
            time_s=time_s,
            ranges_m=ranges_m if is_due else None,
            scan=self._lidar.build_scan(time_s, ranges_m) if is_due else None,
            odometry=replace(wheels, time_s=time_s, pose=odom),
            localised=pose,
            bumps=[Bump(time_s, x, y) for x, y in sorted(self._contact_points)],
            dirt_g=self._dirt_g,
            battery=1.0,
            charging=False,
        )
        self._contact_points.clear()  # a contact sensor publishes no release event
        self._dirt_g = 0.0
        self._sensors.publish_readings(readings)


def _convert_odometry(message: Any) -> Odometry:
    twist, pose = message.twist.twist, from_pose_message(message.pose.pose)
    return Odometry(stamp_to_seconds(message.header.stamp), pose, twist.linear.x, twist.angular.z)


def _find_nearest_sample(samples: deque[Odometry], time_s: float) -> Odometry:
    return min(samples, key=lambda sample: abs(sample.time_s - time_s))


def _build_bridge_command(gazebo: GazeboInstallation, namespace: str) -> list[str]:
    """Return the command that runs ros_gz_bridge if it is installed, or else our own bridge."""
    ros_arguments = ["--ros-args", "-r", f"__ns:={namespace}"]
    if gazebo.ros_gz_bridge:
        config_path = json.dumps(
            str(find_config_directory() / "gazebo_bridge.yaml"), ensure_ascii=False
        )
        return [str(gazebo.ros_gz_bridge), *ros_arguments, "-p", f"config_file:={config_path}"]
    return [
        sys.executable,
        "-m",
        "mtrl_ros.ros.sim.gazebo_bridge",
        str(gazebo.python),
        *ros_arguments,
    ]


def main() -> None:
    spin_node(GazeboNode)


if __name__ == "__main__":
    main()
