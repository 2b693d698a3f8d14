"""Motion compensation for lidar scans, whose beams are measured sequentially."""

import cmath
from functools import lru_cache

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.records.sensing import DeskewedScan, Scan, ScanTiming
from mtrl_ros.localisation.pose_buffer import PoseBuffer


def deskew_scan(
    scan: Scan, timing: ScanTiming, odometry: PoseBuffer, self_filter_radius_m: float
) -> DeskewedScan:
    """Transform each beam of `scan` into the body frame at the middle of the sweep.

    `timing` gives each beam's time, and `odometry` the pose at that time. Returns within
    `self_filter_radius_m` of the body's centre become NaN.
    """
    middle_s, beam_count = scan.time_s + timing.offset_s, len(scan.ranges_m)
    endpoints, ranges_m, origin = (
        scan.endpoints.view(complex)[:, 0],
        scan.filtered_ranges_m,
        complex(*scan.origin),
    )
    if (is_own_part := np.abs(endpoints) < self_filter_radius_m).any():
        endpoints, ranges_m = (
            np.where(is_own_part, np.nan, endpoints),
            np.where(is_own_part, np.nan, ranges_m),
        )
    time_s = min(middle_s, odometry.latest_s) if odometry else middle_s  # never in the future
    if timing.sweep_s:
        x, y, yaw = odometry.interpolate_poses(
            middle_s + timing.sweep_s * _get_sweep_fractions(beam_count)
        )
        reference = odometry.get_pose(time_s)
        translations, rotations = np.empty((2, beam_count), complex)
        translations.real, translations.imag = x - reference.x, y - reference.y
        translations *= cmath.rect(1, -reference.yaw)
        angles = (yaw - reference.yaw).astype(np.float32)  # NumPy vectorises only these sines
        rotations.real, rotations.imag = np.cos(angles), np.sin(angles)
        endpoints, origins = translations + rotations * endpoints, translations + rotations * origin
    else:
        origins = np.full(beam_count, origin)
    return DeskewedScan(
        time_s, origins.view(float).reshape(-1, 2), endpoints.view(float).reshape(-1, 2), ranges_m
    )


@lru_cache(maxsize=64)
def _get_sweep_fractions(beam_count: int) -> Floats:
    """Return each beam's time from the middle of the sweep, as a fraction of its duration."""
    return (np.arange(beam_count) + 0.5) / beam_count - 0.5
