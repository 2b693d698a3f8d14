"""Scans in bins of bearing, and the returns that are lost from one scan to a later one."""

import math
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.sensing import Scan

BIN_COUNT = 120  # 3° each, so that a single lost beam leaves no bin empty
BIN_RAD = math.tau / BIN_COUNT
BIN_BEARINGS_RAD = (np.arange(BIN_COUNT) + 0.5) * BIN_RAD - math.pi

_RANGE_NOISE_M = 0.03  # three deviations of a near range
_TURN_ERROR_FRACTION = 0.5  # of the turn between two scans, whose timing may be unmeasured
# Two scans show the same scene if this fraction of their ranges agree within the tolerance.
_SAME_SCENE_FRACTION, _RANGE_TOLERANCE_FRACTION = 0.5, 0.15


class BinnedScan(NamedTuple):
    """A scan, its pose, each beam's bin, and the bins that have a beam and a return."""

    scan: Scan
    pose: Pose
    beam_bins: Ints
    in_view: Mask
    returned: Mask

    @classmethod
    def from_scan(cls, scan: Scan, pose: Pose) -> "BinnedScan":
        """Bin `scan`, which was taken with the body at `pose`."""
        beam_bins = get_bin_indices(scan.bearings_rad)
        in_view, returned = np.zeros((2, BIN_COUNT), bool)
        in_view[beam_bins] = True
        returned[beam_bins[scan.ranges_m > 0]] = True
        return cls(scan, pose, beam_bins, in_view, returned)

    def compute_ranges_m(self) -> Floats:
        """The shortest range in each bin; NaN where there is no return."""
        return _compute_minimum_by_bin(self.beam_bins, self.scan.ranges_m)


def get_bin_indices(bearings_rad: Floats) -> Ints:
    """The bin of each of `bearings_rad`, which need not be wrapped."""
    return np.floor((bearings_rad + math.pi) / BIN_RAD).astype(np.int64) % BIN_COUNT


def find_gaps(silent: Mask, min_bin_count: int) -> list[Ints]:
    """The bins of each run of at least `min_bin_count` in `silent`. A run ends straight behind."""
    bounds = np.flatnonzero(np.concatenate(([True], ~silent, [True]))) - 1
    indices = np.flatnonzero(bounds[1:] - bounds[:-1] > min_bin_count)
    return [np.arange(bounds[index] + 1, bounds[index + 1]) for index in indices]


def find_lost_bins(earlier: BinnedScan, current: BinnedScan, bins: Ints, radius_m: float) -> Ints:
    """Those of the silent `bins` of `current` that face a point which returned in `earlier`.

    A bin is left out if a dark surface could have come to cover it by parallax. No surface is
    within `radius_m` of the body's centre. The result is empty if the robot was carried.
    """
    motion, origin = current.pose.inverse().compose(earlier.pose), current.scan.origin
    ends = earlier.scan.endpoints[earlier.scan.filtered_ranges_m > 0]
    points = (motion.transform_points(ends) - origin) @ (1, 1j)
    predicted_m = _compute_minimum_by_bin(get_bin_indices(np.angle(points)), np.abs(points))
    errors = np.abs(current.compute_ranges_m() / predicted_m - 1)
    agreeing_count = np.count_nonzero(errors < _RANGE_TOLERANCE_FRACTION)
    if agreeing_count < _SAME_SCENE_FRACTION * np.count_nonzero(np.isfinite(errors)):
        return bins[:0]
    bins = bins[predicted_m[bins] > current.scan.range_min_m + _RANGE_NOISE_M]

    silent = earlier.in_view & ~earlier.returned
    gap_bearings_rad = BIN_BEARINGS_RAD[silent & (np.roll(silent, 1) | np.roll(silent, -1))]
    bearings_rad = BIN_BEARINGS_RAD[bins]
    offsets_rad = bearings_rad[:, None] - gap_bearings_rad - motion.yaw
    to_gap_rad = np.abs((offsets_rad + math.pi) % math.tau - math.pi).min(axis=1, initial=math.inf)
    nearest_m = max(radius_m - math.hypot(*origin), radius_m / 2)
    lateral_m = math.hypot(motion.x, motion.y) * np.sin(np.abs(bearings_rad).clip(max=math.pi / 2))
    margins_rad = lateral_m / nearest_m + _TURN_ERROR_FRACTION * abs(motion.yaw) + BIN_RAD
    return np.asarray(bins[to_gap_rad > margins_rad])


def _compute_minimum_by_bin(bins: Ints, ranges_m: Floats) -> Floats:
    minima_m = np.full(BIN_COUNT, math.nan)
    np.fmin.at(minima_m, bins, ranges_m)
    return minima_m
