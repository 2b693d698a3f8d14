"""Obstacle extraction and fault detection for a depth camera or an additional lidar."""

import logging
import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import quote_value
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.obstacle_observation import ObstacleObservation, PointCloud
from mtrl_ros.common.records.sensing import Odometry
from mtrl_ros.common.robot import Robot
from mtrl_ros.common.settings import Settings, setting
from mtrl_ros.localisation.pose_buffer import PoseBuffer
from mtrl_ros.mapping.update import CELL_M
from mtrl_ros.sensors.floor import FloorPlaneEstimator
from mtrl_ros.sensors.skew import MAX_SKEW_S, SkewEstimator

_FAULT_TIMEOUT_S = 3.0  # Time without a usable cloud.
_MIN_PERIOD_S = 0.09  # Clouds that arrive faster are skipped.
_SAME_POSE_TOLERANCE = 0.02, 0.02  # metres and radians
# Slopes, with and without a fitted floor plane.
_FITTED_TILT_TOLERANCE, _UNFITTED_TILT_TOLERANCE = 0.005, 0.035
_STAMP_TOLERANCE_S, _MAX_SMEAR_M = 0.03, 0.05
# A ray that hits the floor has met no obstacle, so it is extended by this multiple of its length.
_FLOOR_RAY_EXTENSION = 10.0
_MIN_POINTS = 4  # In a cell's 3 × 3 neighbourhood; fewer points are speckle.
# A cell with a smaller fraction of its neighbourhood's points holds only noise.
_MIN_CELL_FRACTION = 0.08
_TOPIC_PATTERN = re.compile(r"/?(?=.{1,150}$)[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CameraSettings(Settings):
    """The sensor topics besides `scan`, and the limits within which their points are obstacles."""

    cloud_topics: str = setting(
        "",
        "PointCloud2 topics that show obstacles, comma-separated; a simulation then has a camera",
    )
    extra_scan_topics: str = setting(
        "", "LaserScan topics besides `scan` that show obstacles, comma-separated"
    )
    min_obstacle_height_m: float = setting(
        0.03, "Camera points below this height are driven over", within=(0.005, 1.0)
    )
    max_obstacle_height_m: float = setting(
        0.4, "Camera points above this height are driven under", within=(0.05, 3.0)
    )
    obstacle_range_m: float = setting(
        1.5, "Camera points beyond this range are not marked as obstacles", within=(0.3, 4.0)
    )

    @property
    def cloud_topic_names(self) -> tuple[str, ...]:
        return _split_topics(self.cloud_topics)

    @property
    def scan_topic_names(self) -> tuple[str, ...]:
        return _split_topics(self.extra_scan_topics)

    def check_consistency(self) -> None:
        """Raise MtrlError if the height band is empty, or a topic is invalid or in both lists."""
        if self.min_obstacle_height_m >= self.max_obstacle_height_m:
            raise MtrlError("min_obstacle_height_m must be less than max_obstacle_height_m")
        for topic in self.cloud_topic_names + self.scan_topic_names:
            if topic in ("scan", "odom", "cameras/sights") or not _TOPIC_PATTERN.fullmatch(topic):
                raise MtrlError(f"{quote_value(topic)} cannot be the name of a camera's topic")
        if duplicates := set(self.cloud_topic_names) & set(self.scan_topic_names):
            raise MtrlError(f"{min(duplicates)} is in both cloud_topics and extra_scan_topics")


class CameraProcessor:
    """Converts one topic's clouds into obstacle observations. `fault` explains a lack of them."""

    def __init__(self, name: str, robot: Robot, settings: CameraSettings) -> None:
        self.name, self.fault = name, ""
        self._robot, self._settings = robot, settings
        self._floor, self._skew, self._odometry = (
            FloorPlaneEstimator(),
            SkewEstimator(),
            PoseBuffer(),
        )
        self._stamp_s = self._last_read_s = self._last_valid_s = math.nan
        self._last_error = ""  # Why the latest cloud was unusable.
        self._last_points: Floats = np.empty((0, 3))
        self._last_change_pose = Pose()  # The robot's pose when the points last changed.

    def on_odometry(self, odometry: Odometry) -> None:
        """Buffer the pose of `odometry`. The first message starts the fault timeout."""
        if not self._odometry:
            self._last_valid_s = odometry.time_s
        self._odometry.add_pose(odometry.time_s, odometry.pose)

    def process_cloud(
        self, stamp_s: float, read_cloud: Callable[[], PointCloud]
    ) -> ObstacleObservation | None:
        """Return the observation for the cloud stamped `stamp_s`, or None if skipped or unusable.

        `read_cloud` is called only if the cloud is needed, and raises MtrlError if it is unusable.
        """
        is_repeated, self._stamp_s = stamp_s == self._stamp_s, stamp_s
        is_early = 0 < stamp_s - self._last_read_s < _MIN_PERIOD_S
        if not self._odometry or (is_early and not is_repeated):
            return None
        self._last_read_s, now_s = stamp_s, self._odometry.latest_s
        try:
            if is_repeated:
                raise MtrlError("its stamps stand still")
            if abs(lead_s := stamp_s - now_s) > MAX_SKEW_S:
                side = "ahead of" if lead_s > 0 else "behind"
                raise MtrlError(f"its stamps are {abs(lead_s):.1f} s {side} those of odom")
            cloud = read_cloud()
            self._check_points(cloud, self._odometry.get_pose(now_s))
            observation = self._extract_observation(cloud)
        except MtrlError as error:
            self._last_error = str(error)
            return None
        self._last_valid_s, self._last_error = now_s, ""
        return observation

    def update_fault(self) -> None:
        """Update `fault`, and log a failure or a recovery. Time is taken from the odometry."""
        has_failed = abs(self._odometry.latest_s - self._last_valid_s) > _FAULT_TIMEOUT_S
        previous_fault, self.fault = (
            self.fault,
            (self._last_error or "it is silent") if has_failed else "",
        )
        if has_failed and not previous_fault:
            _log.warning("going on without the camera %s: %s", self.name, self.fault)
        elif previous_fault and not has_failed:
            _log.info("the camera %s works again", self.name)

    def _check_points(self, cloud: PointCloud, pose: Pose) -> None:
        if not len(cloud.points) + len(cloud.free_endpoints):
            raise MtrlError("it has no points: it is blind, or something is right before it")
        if not (len(cloud.points) and np.array_equal(cloud.points, self._last_points)):
            self._last_points, self._last_change_pose = cloud.points, pose
        elif not pose.is_near(self._last_change_pose, *_SAME_POSE_TOLERANCE):
            raise MtrlError("it is frozen: its points stay the same while the robot moves")

    def _extract_observation(self, cloud: PointCloud) -> ObstacleObservation:
        low_m, high_m = self._settings.min_obstacle_height_m, self._settings.max_obstacle_height_m
        origin = cloud.origin.copy()
        endpoints = np.concatenate((cloud.points.T, cloud.free_endpoints.T), axis=1)
        x, y, z = endpoints[0] - origin[0], endpoints[1] - origin[1], endpoints[2]
        range_m = np.sqrt(x * x + y * y)
        plane = None if cloud.is_scan else self._floor.estimate_plane(x, y, z)
        if plane is None:  # only a ray that points down can meet the floor
            tolerance_m = np.minimum(_UNFITTED_TILT_TOLERANCE * range_m, (origin[2] - z).clip(0))
        else:
            tolerance_m = _FITTED_TILT_TOLERANCE * range_m
            z -= plane[0] + plane[1] * x + plane[2] * y
            origin[2] -= plane[0]
        if z.min() > high_m or max(z.max(), origin[2]) < low_m:
            raise MtrlError(f"by its transform it sees nothing from {low_m} to {high_m} m high")
        is_obstacle = (z > low_m + tolerance_m) & (z < high_m)
        is_obstacle &= endpoints[0] ** 2 + endpoints[1] ** 2 > self._robot.self_filter_radius_m**2
        is_obstacle[len(cloud.points) :] = False
        self._skew.add_view(cloud.time_s, origin, x[is_obstacle], y[is_obstacle], self._odometry)
        time_s = cloud.time_s + self._skew.offset_s
        is_obstacle &= range_m < self._compute_max_range_m(time_s)
        obstacles = _downsample_points(
            endpoints[:, is_obstacle], 1 if cloud.is_scan else _MIN_POINTS
        )
        endpoints += (endpoints - origin[:, None]) * (
            _FLOOR_RAY_EXTENSION * (np.abs(z) < low_m / 2)
        )
        return ObstacleObservation(time_s, origin, obstacles, endpoints.T)

    def _compute_max_range_m(self, time_s: float) -> float:
        """Limit the range while turning, when a small stamp error displaces distant points."""
        until_s = min(time_s, self._odometry.latest_s)
        turn_rad = np.ptp(
            self._odometry.interpolate_poses(until_s - np.array([_STAMP_TOLERANCE_S, 0.0]))[2]
        )
        return min(self._settings.obstacle_range_m, _MAX_SMEAR_M / max(float(turn_rad), 1e-9))


def _downsample_points(points: Floats, min_points: int) -> Floats:
    """Return the per-cell means (n, 3) of `points` (3, m), without speckle or noisy fringes."""
    if not points.size:
        return np.empty((0, 3))
    cells = np.floor(points[:2] / CELL_M).astype(np.int64)
    cells -= cells.min(axis=1, keepdims=True)
    shape = tuple(cells.max(axis=1) + 1)
    index = cells[0] * shape[1] + cells[1]
    counts = np.bincount(index, minlength=math.prod(shape))
    neighbourhood = ndimage.correlate(
        counts.reshape(shape), np.ones((3, 3)), mode="constant"
    ).ravel()
    kept = np.flatnonzero(
        (neighbourhood >= min_points) & (counts > _MIN_CELL_FRACTION * neighbourhood)
    )
    return np.column_stack(
        [np.bincount(index, coordinates)[kept] / counts[kept] for coordinates in points]
    )


def _split_topics(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
