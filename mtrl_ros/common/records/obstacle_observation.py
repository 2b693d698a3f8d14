"""Readings from depth cameras and additional lidars. Points are (n, 3), in the body frame."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints, Mask

_BEARING_BIN_COUNT = 360  # Bins per full turn; elevation bins have the same angular size.
_NEIGHBOUR_OFFSETS = np.array([[0, 1, -1, 0, 0], [0, 0, 0, 1, -1]])
# A ray must extend this far beyond a point to clear it. Stereo depth error grows with range².
_CLEAR_MARGIN_M, _CLEAR_MARGIN_PER_M2 = 0.03, 0.02


@dataclass(frozen=True)
class PointCloud:
    """The points of one message, transformed into the body frame by TF."""

    time_s: float
    origin: Floats
    points: Floats
    is_scan: bool = False  # True for a planar laser scan.
    # Endpoints up to which the beams with no return are known to be free.
    free_endpoints: Floats = field(default_factory=lambda: np.empty((0, 3)))


@dataclass(frozen=True)
class ObstacleObservation:
    """The obstacles and free space observed in one cloud. Heights are relative to the floor."""

    time_s: float
    origin: Floats
    obstacles: Floats  # Points within the obstacle height band, a few centimetres apart.
    ends: Floats  # Ray endpoints. A ray that hit the floor is extended far below it.

    def is_observed_free(self, points: Floats) -> Mask:
        """Return the mask of `points` (n, 3) that rays pass through; false if hidden or unseen."""
        bearing, elevation, range_m = self._to_polar_bins(points)
        rays_m = self._min_range_m[
            bearing[:, None] + _NEIGHBOUR_OFFSETS[0], elevation[:, None] + _NEIGHBOUR_OFFSETS[1]
        ].T
        centre, left, right, above, below = rays_m
        for first, second in ((left, right), (above, below)):  # Rays may be sparser than the bins.
            centre = np.where(np.isnan(centre), np.minimum(first, second), centre)
        # A ray may graze the top of a low obstacle, so the ray below it must also be clear.
        required_m = range_m + _CLEAR_MARGIN_M + _CLEAR_MARGIN_PER_M2 * range_m**2
        return np.asarray((centre > required_m) & ~(below <= required_m))

    def select_shortest_rays(self) -> Floats:
        """Return the minimal subset of `ends` that gives the same `is_observed_free` results."""
        bearing, elevation, range_m = self._to_polar_bins(self.ends)
        return np.asarray(self.ends[range_m == self._min_range_m[bearing, elevation]])

    @cached_property
    def _min_range_m(self) -> Floats:
        """The shortest ray by bearing and elevation; NaN where there is none."""
        bearing, elevation, range_m = self._to_polar_bins(self.ends)
        min_range_m = np.full((_BEARING_BIN_COUNT, _BEARING_BIN_COUNT // 2 + 2), np.nan, np.float32)
        np.fmin.at(min_range_m.reshape(-1), bearing * min_range_m.shape[1] + elevation, range_m)
        return min_range_m

    def _to_polar_bins(self, points: Floats) -> tuple[Ints, Ints, Floats]:
        """Return the bearing bin, elevation bin and horizontal range of each of `points`."""
        x, y, z = (points - self.origin).T.astype(np.float32, order="C")
        range_m, bins_per_rad = np.sqrt(x * x + y * y), _BEARING_BIN_COUNT / math.tau
        bearing = np.rint(np.arctan2(y, x) * bins_per_rad).astype(np.int64)
        elevation = (
            np.rint(np.arctan2(z, range_m) * bins_per_rad).astype(np.int64)
            + _BEARING_BIN_COUNT // 4
        )
        return bearing, elevation, range_m
