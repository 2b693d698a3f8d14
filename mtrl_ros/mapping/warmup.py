"""Compiles or loads the kernels of localisation and mapping, so that no job waits for them."""

import numpy as np

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OCCUPIED, OccupancyMap
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.records.drive import DriveStatus
from mtrl_ros.common.records.sensing import Bump, Odometry, Scan, ScanTiming
from mtrl_ros.localisation.deskew import deskew_scan
from mtrl_ros.localisation.map_fit import ScanScorer
from mtrl_ros.localisation.pose_buffer import PoseBuffer
from mtrl_ros.localisation.scan_pairs import compute_pair_costs
from mtrl_ros.mapping.perception import Perception, PerceptionSettings
from mtrl_ros.mapping.priors import Priors


def warm_up() -> None:
    """Simulate a drive along a passage, a bump that seems to block it, and a blind lidar."""
    cells = np.pad(np.zeros((12, 60), np.int8), 1, constant_values=OCCUPIED)
    floor_map = OccupancyMap(cells, 0.05, Pose(-1.05, -0.35))
    perception = Perception(PerceptionSettings(), floor_map)
    bearings = np.linspace(-3, 3, 180)
    ranges_m = 0.3 / np.abs(np.sin(bearings))
    ranges_m[ranges_m > 0.6] = np.nan
    for tick in range(12):
        pose, time_s = Pose(0.03 * tick), 0.1 * tick
        scan_ranges_m = ranges_m * (np.nan if tick == 11 else 1)
        scan = Scan(time_s, (0.0, 0.0), bearings, scan_ranges_m, range_max_m=0.6)
        perception.on_odometry(Odometry(time_s, pose, 0.3, 0.0))
        perception.on_scan(scan)
        perception.on_status(DriveStatus(commanded_m_s=0.3))
        perception.process_scan(lambda _, odom: odom)
        if perception.belief is None:
            perception.begin_stage(floor_map, None, Priors())
        elif tick == 7:
            perception.on_bump(Bump(time_s, 0.17, 0.0))
    ScanScorer(floor_map, GridWindow(0.05, 0, 0, 1, 1), None).search_pose(
        deskew_scan(scan, ScanTiming(), PoseBuffer(), 0.0), Pose(), 0.1, 0.1
    )
    odometry = PoseBuffer()
    odometry.add_pose(0.0, Pose())
    compute_pair_costs(scan, scan, odometry, np.zeros(1), np.zeros(1))
