"""The grid node: estimates the pose and today's occupancy from the map and the sensors."""

import math
import time
from typing import Any

import numpy as np
from mtrl_interfaces import msg
from mtrl_interfaces.srv import Begin, Collect
from nav_msgs.msg import OccupancyGrid
from rclpy.serialization import serialize_message
from std_msgs.msg import Empty, Float32
from std_srvs.srv import Trigger

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import add_error_context
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OccupancyMap, is_same_map
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.drive import DriveStatus
from mtrl_ros.common.records.job import Job
from mtrl_ros.common.records.obstacle_observation import ObstacleObservation
from mtrl_ros.common.records.sensing import Bump, Odometry, Scan
from mtrl_ros.common.robot import Robot
from mtrl_ros.localisation.calibration_file import load_calibration, save_calibration
from mtrl_ros.localisation.localiser import LocaliserSettings
from mtrl_ros.localisation.timing import ScanHints, TimingEstimator
from mtrl_ros.mapping.bounds.speed_mask import SpeedScale
from mtrl_ros.mapping.map_files import load_keepout, load_map
from mtrl_ros.mapping.perception import Perception, PerceptionSettings
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.mapping.warmup import warm_up
from mtrl_ros.parameters.options import GridOptions, MemoryOptions
from mtrl_ros.parameters.profile import Profile
from mtrl_ros.recording.recorder import FlightRecorder
from mtrl_ros.ros.adapters.masks import POLL_PERIOD_S, FilterSubscriptions
from mtrl_ros.ros.adapters.messages import (
    from_message,
    layers_from_messages,
    layers_to_messages,
    to_display_grid,
    to_grid,
    to_message,
)
from mtrl_ros.ros.adapters.obstacle_observations import subscribe_to_observations
from mtrl_ros.ros.adapters.sensors import SensorSubscriptions
from mtrl_ros.ros.base_node import LATCHED_QOS, BaseNode, create_best_effort_qos, spin_node
from mtrl_ros.sensors.conversions import from_grid_message
from mtrl_ros.sensors.diagnostics import describe_timing

_MAP_UPDATE_PERIOD_S = 2.0
_NO_KEEPOUT = OccupancyMap(np.zeros((1, 1), np.int8), 1.0, Pose())


class GridNode(BaseNode):
    """Runs `Perception` on the robot's topics, and records their last few minutes."""

    def __init__(self) -> None:
        super().__init__("grid")
        options, memory = self.declare_settings(GridOptions), self.declare_settings(MemoryOptions)
        self._settings = PerceptionSettings(
            self.declare_settings(Robot),
            self.declare_settings(ScanHints),
            self.declare_settings(LocaliserSettings),
            slows_near_obstacles=self.declare_settings(Profile).is_irobot,
        )
        directory = memory.get_robot_directory(self.get_namespace())
        # A simulation stores no calibration: its lidar may differ, and a seed must reproduce a run.
        self._calibration_path = None if memory.simulated else directory / "lidar.yaml"
        calibration = load_calibration(self._calibration_path) if self._calibration_path else None
        self._timing = TimingEstimator(self._settings.hints, calibration)
        self._recorder = FlightRecorder(directory / "recordings")
        self._sensors = SensorSubscriptions(
            self, self, on_near=self._on_near, on_message=self._record_message, odom_depth=50
        )
        subscribe_to_observations(self, self._on_observation)
        self._map: OccupancyMap | None = None
        self._keepout: OccupancyMap | None = None
        self._map_fault = ""
        self._mask_files = options
        self._speed_limits: Raster | None = None
        self._get_mask_fault, self._mask_revision = "", -1
        self._perception: Perception | None = None
        self._stage = ""
        self._is_map_outdated, self._map_applied_s = False, -math.inf

        self._pose_publisher = self.create_publisher(msg.Fix, "~/fix", 1)
        self._update_publisher = self.create_publisher(msg.RoomUpdate, "~/updates", 100)
        self._map_publisher = self.create_publisher(OccupancyGrid, "~/map", LATCHED_QOS)
        self._display_publisher = self.create_publisher(OccupancyGrid, "~/room", LATCHED_QOS)
        self._limits_publisher = self.create_publisher(msg.Raster, "~/speed_limits", LATCHED_QOS)
        self._keepouts = self.create_publisher(OccupancyGrid, "~/excluded_cells", LATCHED_QOS)
        if options.map:
            self._set_map(load_map(options.map))
        else:
            self.create_subscription(OccupancyGrid, "map", self._on_map, LATCHED_QOS)
        self._load_mask_files()
        self._masks = FilterSubscriptions(self, options, self.declare_settings(SpeedScale))
        self.create_wall_timer(POLL_PERIOD_S, self._poll_masks)
        self.create_subscription(Float32, "dirt", self._on_dirt, create_best_effort_qos(50))
        self.create_subscription(msg.DriveStatus, "driver/status", self._on_status, 1)
        self.create_subscription(Empty, "~/resend", self._on_resend, 1)
        self.add_service(Begin, "~/begin", self._on_begin)
        self.add_service(Collect, "~/collect", self._on_collect)
        self.add_service(Trigger, "~/save_recording", self._on_save_recording)
        self.create_wall_timer(1.0, self._publish_display)
        self.start_heartbeat(warm_up)

    def get_missing_inputs(self) -> str:
        if not self.ready_event.is_set():
            return "its kernels to compile"
        if self._map is None:
            return self._map_fault or "a map: the topic `map`, or the argument map:=FILE"
        return self._map_fault or self._get_mask_fault

    def get_diagnostics(self) -> dict[str, object]:
        corrected = self._perception and self._perception.corrected_pose
        return {
            "tracking": corrected.tracking.value if corrected else "",
            "tracking_reason": corrected.reason if corrected else "",
            "scan_timing": describe_timing(self._timing.timing),
            "scan_timing_is_measured": self._timing.is_measured,
            "mask_fault": self._get_mask_fault,
            "keepout": self._mask_files.keepout,
            "speed_mask": self._mask_files.speed_mask,
            "mask_topics": ",".join(info.mask_topic for info in self._masks.filters.get_filters()),
        }

    def on_scan(self, scan: Scan) -> None:
        if self._perception:
            self._perception.on_scan(scan)
            self._update_perception(self._perception)

    def on_odometry(self, odometry: Odometry) -> None:
        """Forward `odometry` to the perception, creating that once the map and kernels exist."""
        if self._masks.revision != self._mask_revision:
            self._apply_masks()
        if self._perception is None and self._map and self.ready_event.is_set():
            self._perception = Perception(self._settings, self._map, self._timing)
        if self._perception:
            self._perception.on_odometry(odometry)
            self._apply_pending_map(self._perception, odometry.time_s)
            self._update_perception(self._perception)

    def on_bump(self, bump: Bump) -> None:
        if self._perception:
            self._perception.on_bump(bump)

    def _on_observation(self, observation: ObstacleObservation) -> None:
        if self._perception:
            self._perception.on_camera_observation(observation)

    def _update_perception(self, perception: Perception) -> None:
        sensors, perception.missing_input = self._sensors, self._get_mask_fault
        corrected, update = perception.process_scan(
            lambda time_s, _: sensors.lookup_map_pose(time_s)
        )
        if corrected:
            self._pose_publisher.publish(to_message(corrected, msg.Fix))
        if update:
            self._update_publisher.publish(to_message(update, msg.RoomUpdate, stage=self._stage))

    def _apply_pending_map(self, perception: Perception, time_s: float) -> None:
        if (
            self._is_map_outdated
            and self._map
            and abs(time_s - self._map_applied_s) >= _MAP_UPDATE_PERIOD_S
        ):
            self._is_map_outdated, self._map_applied_s = False, time_s
            try:
                perception.replace_map(self._map, self._keepout)
            except MtrlError as error:
                self.get_logger().warning(f"keeping the earlier map: {error}")

    def _set_map(self, floor_map: OccupancyMap) -> None:
        floor_map = floor_map.crop()
        if not is_same_map(floor_map, self._map):
            self._map, self._is_map_outdated = floor_map, True
            self._map_publisher.publish(message := to_grid(floor_map, self._sensors.map_frame))
            self._record_message("map", message)

    def _load_mask_files(self) -> None:
        files = self._mask_files
        if files.keepout:
            self._set_keepout(load_keepout(files.keepout))
        self._limits_publisher.publish(msg.Raster())  # replaces the limits from before a restart
        if files.speed_mask:
            scale = self.declare_settings(SpeedScale)
            self._set_speed_limits(scale.load_limits(files.speed_mask, self._settings.robot))

    def _poll_masks(self) -> None:
        self._masks.poll_graph()
        # A fault is retried, since a mask's frame may yet appear in TF.
        if self._get_mask_fault or self._masks.revision != self._mask_revision:
            self._apply_masks()

    def _apply_masks(self) -> None:
        """Apply the masks from topics. `_get_mask_fault` stops the robot while one is unusable."""
        filters, robot = self._masks.filters, self._settings.robot
        self._mask_revision = self._masks.revision
        try:
            if not self._mask_files.keepout:
                with add_error_context("a usable keepout mask"), self.guard_errors():
                    self._set_keepout(filters.build_keepout(self._sensors))
            if not self._mask_files.speed_mask:
                with add_error_context("a usable speed mask"), self.guard_errors():
                    self._set_speed_limits(filters.build_speed_limits(self._sensors, robot))
        except MtrlError as error:
            self._get_mask_fault = str(error)
        else:
            self._get_mask_fault = ""

    def _on_map(self, message: Any) -> None:
        try:
            floor_map = from_grid_message(message)
            floor_map.check_floor()
        except MtrlError as error:
            self._map_fault = f"a better `map`: {error}"
        else:
            self._map_fault = ""
            self._set_map(floor_map)

    def _set_keepout(self, keepout: OccupancyMap | None) -> None:
        if is_same_map(keepout, self._keepout):
            return
        self._keepout, self._is_map_outdated, self._map_applied_s = keepout, True, -math.inf
        self._keepouts.publish(to_grid(keepout or _NO_KEEPOUT, self._sensors.map_frame))

    def _set_speed_limits(self, limits: Raster | None) -> None:
        previous, self._speed_limits = self._speed_limits, limits
        if limits is None:
            if previous:
                self._limits_publisher.publish(msg.Raster())
        elif not (
            previous
            and previous.window == limits.window
            and np.array_equal(previous.values, limits.values)
        ):
            self._limits_publisher.publish(to_message(limits, msg.Raster, name=""))
            self.get_logger().info(
                f"the speed mask's lowest limit is {limits.values.min():.2g} m/s"
            )

    def _on_dirt(self, message: Any) -> None:
        if self._perception:
            self._perception.on_dirt(message.data)

    def _on_status(self, message: Any) -> None:
        if self._perception and message.stage == self._stage:
            self._perception.on_status(from_message(message, DriveStatus))

    def _on_near(self, is_near: bool) -> None:
        if self._perception:
            self._perception.slowdown.report_proximity(is_near)

    def _on_resend(self, _: Any) -> None:
        if self._perception:
            self._perception.request_full_update()

    def _on_begin(self, request: Any, _: Any) -> None:
        if not (self._map and self._perception):
            raise MtrlError(f"the grid node is waiting for {self.get_missing_inputs() or 'a pose'}")
        if request.stage == self._stage and self._perception.belief:
            return  # a retried request
        priors = Priors.from_layers(layers_from_messages(request.priors))
        self._perception.begin_stage(
            self._map, self._keepout, priors, from_message(request.job, Job)
        )
        self._stage, self._is_map_outdated = request.stage, False

    def _on_collect(self, request: Any, response: Any) -> None:
        if not self._perception or request.stage != self._stage:
            raise MtrlError("the grid node has no observations for this stage")
        if request.goes_on:
            response.observations = layers_to_messages(
                self._perception.get_observations().to_layers()
            )
            return
        self._publish_display()
        response.observations = layers_to_messages(self._perception.finish_stage().to_layers())
        if self._calibration_path and (calibration := self._timing.calibration):
            save_calibration(self._calibration_path, calibration)

    def _record_message(self, stream: str, message: Any) -> None:
        self._recorder.add_message(stream, time.monotonic(), serialize_message(message))

    def _on_save_recording(self, _: Any, response: Any) -> None:
        response.message = (
            f"the last minutes of the sensors are saved in {self._recorder.save_recording()}"
        )

    def _publish_display(self) -> None:
        belief = self._perception and self._perception.belief
        if belief and self._display_publisher.get_subscription_count():
            self._display_publisher.publish(
                to_display_grid(belief.get_occupancy(), self._sensors.map_frame)
            )


def main() -> None:
    spin_node(GridNode)


if __name__ == "__main__":
    main()
