"""Estimates the offset between a camera's stamps and the odometry clock.

Two views of the same obstacles agree only if the odometry between them is sampled at the correct
time. The offset is observable whenever a turn begins or ends.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.localisation.pose_buffer import PoseBuffer

MAX_SKEW_S = 0.6
_OFFSETS_S = np.linspace(-MAX_SKEW_S, MAX_SKEW_S, 61)
_VIEW_INTERVAL_S = 0.18  # Minimum time between two compared views.
_BIN_RAD = math.radians(2)
# The rotation between two views must vary this much across the candidate offsets.
_MIN_YAW_SPREAD_RAD = 0.1
_RANGE_SIGMA_M = 0.03
_AGREEMENT_DECAY = 0.99  # Applied per pair of views, to track clock drift.
_SWITCH_MARGIN = 8.0  # Additional agreeing points needed to change the offset.


class _View(NamedTuple):
    stamp_s: float
    origin: complex
    bearings_rad: Floats  # Ascending.
    ranges_m: Floats  # Mean obstacle range at each bearing.


class SkewEstimator:
    """Estimates `offset_s`, which is added to a camera stamp to get the odometry time."""

    def __init__(self) -> None:
        self._best_index = len(_OFFSETS_S) // 2
        self._agreement = np.zeros(len(_OFFSETS_S))
        self._views: deque[_View] = deque(maxlen=16)

    @property
    def offset_s(self) -> float:
        return round(float(_OFFSETS_S[self._best_index]), 3)

    def add_view(
        self, stamp_s: float, origin: Floats, x: Floats, y: Floats, odometry: PoseBuffer
    ) -> None:
        """Add the obstacle points `x`, `y` seen at `stamp_s`, relative to the camera's `origin`."""
        views = self._views
        if not views or abs(stamp_s - views[-1].stamp_s) > _VIEW_INTERVAL_S:
            views.append(_View(stamp_s, complex(*origin[:2]), *_bin_by_bearing(x, y)))
        while len(views) > 1 and abs(odometry.latest_s - views[1].stamp_s) > MAX_SKEW_S:
            self._score_pair(views.popleft(), views[0], odometry)

    def _score_pair(self, first: _View, second: _View, odometry: PoseBuffer) -> None:
        x, y, yaw = odometry.interpolate_poses(
            np.array([[first.stamp_s], [second.stamp_s]]) + _OFFSETS_S
        )
        if np.ptp(yaw[1] - yaw[0]) < _MIN_YAW_SPREAD_RAD or len(first.ranges_m) < 2:
            return
        positions, rotations = (x + 1j * y)[..., None], np.exp(1j * yaw)[..., None]
        points = second.origin + second.ranges_m * np.exp(1j * second.bearings_rad)
        points = (positions[1] - positions[0] + rotations[1] * points) / rotations[0] - first.origin
        expected_m = np.interp(np.angle(points), first.bearings_rad, first.ranges_m, -1, -1)
        agreement = np.exp(-0.5 * ((np.abs(points) - expected_m) / _RANGE_SIGMA_M) ** 2)
        self._agreement = _AGREEMENT_DECAY * self._agreement + agreement.sum(axis=1)
        if self._agreement.max() > self._agreement[self._best_index] + _SWITCH_MARGIN:
            self._best_index = int(self._agreement.argmax())


def _bin_by_bearing(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return the mean bearing and range of the points in each non-empty bearing bin."""
    bearings_rad = np.arctan2(y, x)
    bins = ((bearings_rad + math.pi) / _BIN_RAD).astype(np.int64)
    populated = np.flatnonzero(counts := np.bincount(bins))
    return (
        np.bincount(bins, bearings_rad)[populated] / counts[populated],
        np.bincount(bins, np.hypot(x, y))[populated] / counts[populated],
    )
