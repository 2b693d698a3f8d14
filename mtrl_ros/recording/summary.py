"""A first pass over a recording, which summarises its contents and checks the lidar's mount."""

import math

import numpy as np

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OccupancyMap, check_extent
from mtrl_ros.localisation.mount import MountErrorEstimator
from mtrl_ros.localisation.pose_buffer import PoseBuffer
from mtrl_ros.recording.bag import BagReader
from mtrl_ros.sensors.adapter import SensorAdapter
from mtrl_ros.sensors.conversions import from_grid_message, stamp_to_seconds
from mtrl_ros.sensors.transforms import PlanarTransform, TransformBuffer

_BLANK_MARGIN_M = 8.0  # Margin around the path for a recording that has no map.
_BLANK_CELL_M = 0.1


class BagSummary:
    """Stamps, scan statistics, the map and the lidar's mount, read from `bag` on construction."""

    def __init__(self, bag: BagReader) -> None:
        self.stamps_s: dict[str, list[float]] = {"scan": [], "odom": []}
        self.return_counts: list[int] = []  # Number of returns in each scan.
        self.leads_s: list[float] = []  # Each scan's stamp minus the latest odometry stamp.
        self.mount: PlanarTransform | None = None  # According to TF.
        self.floor_map: OccupancyMap | None = None  # The last recorded map.
        adapter = SensorAdapter(TransformBuffer())
        self._positions: list[tuple[float, float]] = []
        mount_estimator, odometry = MountErrorEstimator(), PoseBuffer()
        # Read first, since they may have been recorded late.
        for _, message in bag.read_messages("tf_static"):
            adapter.transforms.on_message(message, static=True)
        for stream, message in bag.read_messages("scan", "odom", "tf", "map"):
            if stream in self.stamps_s:
                self.stamps_s[stream].append(stamp_to_seconds(message.header.stamp))
            if stream == "map":
                self.floor_map = from_grid_message(message).crop()
            elif stream == "tf":
                adapter.transforms.on_message(message, static=False)
            elif stream == "odom" and (sample := adapter.convert_odometry(message)):
                odometry.add_pose(sample.time_s, sample.pose)
                self._positions.append(sample.pose[:2])
            elif stream == "scan" and odometry:
                self.mount = adapter.lookup_mount(message) or self.mount
                if scan := adapter.convert_scan(message, self.mount or PlanarTransform()):
                    self.return_counts.append(int(np.count_nonzero(scan.ranges_m > 0)))
                    self.leads_s.append(scan.time_s - odometry.latest_s)
                    mount_estimator.add_scan(scan, odometry)
        if len(self.return_counts) < 2 or len(self._positions) < 2:
            raise MtrlError(f"{bag.path} has too few usable scans and odometry messages to replay")
        self.mount_error = mount_estimator.error
        self.is_localised = adapter.lookup_map_pose() is not None

    def create_blank_map(self) -> OccupancyMap:
        """Return an entirely free map around the path, in the odometry frame."""
        low, high = (
            np.min(self._positions, axis=0) - _BLANK_MARGIN_M,
            np.max(self._positions, axis=0) + _BLANK_MARGIN_M,
        )
        check_extent(*(high - low))
        columns, rows = (math.ceil(side / _BLANK_CELL_M) for side in high - low)
        return OccupancyMap(np.zeros((rows, columns), np.int8), _BLANK_CELL_M, Pose(*low.tolist()))
