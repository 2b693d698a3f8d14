"""Converts scans and odometry to the body frame, and looks up the external localiser's pose."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import quote_value
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.common.records.sensing import Odometry, Scan
from mtrl_ros.sensors.conversions import from_pose_message, is_plausible, stamp_to_seconds
from mtrl_ros.sensors.transforms import PlanarTransform, TransformBuffer, TransformLink

# These limits are far beyond any real lidar's, and bound the cost of a faulty message.
_MAX_BEAMS, _MIN_STEP_RAD, _MAX_RANGE_M, _MAX_SWEEP_S = 50_000, 1e-5, 1000.0, 2.0


class SensorAdapter:
    """Converts sensor messages using the TF tree."""

    def __init__(
        self, transforms: TransformBuffer, map_frame: str = "map", base_frame: str = ""
    ) -> None:
        """If `base_frame` is empty, the odometry's child frame is used as the body frame."""
        self.transforms = transforms
        self.map_frame, self.base_frame = map_frame, base_frame or "base_link"
        self.scan_fault = ""  # The missing input, if the last scan was unusable.
        self._configured_base_frame, self._scan_stamp_s = base_frame, math.nan

    def convert_odometry(self, message: Any) -> Odometry | None:
        """Convert the Odometry `message`, or return None if it has implausible values."""
        pose, twist = from_pose_message(message.pose.pose), message.twist.twist
        if not is_plausible(*pose, twist.linear.x, twist.angular.z):
            return None
        self.base_frame = self._configured_base_frame or message.child_frame_id or "base_link"
        return Odometry(
            stamp_to_seconds(message.header.stamp), pose, twist.linear.x, twist.angular.z
        )

    def lookup_mount(self, message: Any) -> PlanarTransform | None:
        """Return the body-frame transform of the lidar that sent `message`, or None if unknown."""
        return self.transforms.lookup_transform(self.base_frame, message.header.frame_id)

    def convert_scan(self, message: Any, mount: PlanarTransform | None) -> Scan | None:
        """Convert the LaserScan `message` using `mount`, or set `scan_fault` and return None."""
        time_s, beam_count = stamp_to_seconds(message.header.stamp), len(message.ranges)
        step_rad, duration_s = message.angle_increment, abs(message.time_increment) * beam_count
        is_repeated, self._scan_stamp_s = time_s == self._scan_stamp_s, time_s
        has_beams = 2 <= beam_count <= _MAX_BEAMS and _MIN_STEP_RAD < abs(step_rad) < math.pi
        if mount is None:
            self.scan_fault = f"the transform {self.base_frame} → {message.header.frame_id}"
        elif not (has_beams and is_plausible(message.angle_min)):
            self.scan_fault = "a scan that has beams"
        elif is_repeated:
            self.scan_fault = "a `scan` with a fresh stamp"
        else:
            self.scan_fault = ""
            return Scan.from_lidar(
                time_s,
                np.asarray(message.ranges),
                angle_min_rad=message.angle_min,
                angle_step_rad=step_rad,
                range_min_m=message.range_min,
                range_max_m=min(_MAX_RANGE_M, message.range_max or math.inf),
                mount=mount.pose,
                upside_down=mount.upside_down,
                duration_s=duration_s if duration_s < _MAX_SWEEP_S else 0.0,
            )
        return None

    def lookup_map_pose(self, time_s: float = math.inf) -> Pose | None:
        """Return the external localiser's map-frame pose at `time_s` (default: latest), or None."""
        body = self.transforms.lookup_transform(self.map_frame, self.base_frame, time_s)
        return body.pose if body else None

    def transform_grid(self, grid: OccupancyMap, frame: str) -> OccupancyMap:
        """Return `grid` transformed from `frame` to the map frame, which is the default."""
        transform = self.transforms.lookup_transform(self.map_frame, frame or self.map_frame)
        if transform is None or transform.upside_down:
            raise MtrlError(f"no transform lays its frame {quote_value(frame)} on {self.map_frame}")
        return replace(grid, origin=transform.pose.compose(grid.origin))

    def get_localiser_links(self) -> list[TransformLink] | None:
        """Return the non-static links from the body to the map, or None if they are unconnected."""
        return self.transforms.find_dynamic_links(self.map_frame, self.base_frame)

    @property
    def pose_input_name(self) -> str:
        return f"the transform {self.map_frame} → {self.base_frame}"
