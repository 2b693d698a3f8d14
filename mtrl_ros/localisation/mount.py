"""Detects a rotated or mirrored lidar mount from the consistency of scans with odometry."""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.geometry import wrap_angle
from mtrl_ros.common.records.sensing import Scan
from mtrl_ros.localisation.pose_buffer import PoseBuffer
from mtrl_ros.localisation.scan_pairs import compute_pair_costs

# Candidate offsets from a scan's arrival to the middle of its sweep.
_OFFSETS_S = np.arange(-0.6, 0.11, 0.05)
_PAIR_GAP_S = 0.5
# Minimum motion between the scans of an informative pair.
_MIN_TRANSLATION_M, _MIN_ROTATION_RAD = 0.04, 0.08
_MAX_PAIRS = 200
# Another mount is accepted below this fraction of the declared mount's cost.
_MAX_COST_RATIO = 0.93


class MountError(NamedTuple):
    """The correction that a scan's body-frame bearings need: a mirroring, then a rotation."""

    mirrored: bool = False
    turn_rad: float = 0.0

    def correct_scan(self, scan: Scan) -> Scan:
        """Return `scan` with corrected bearings."""
        bearings = -scan.bearings_rad if self.mirrored else scan.bearings_rad
        return replace(scan, bearings_rad=bearings + self.turn_rad)


_CANDIDATE_ERRORS = [
    MountError(mirrored, k * math.pi / 2) for mirrored in (False, True) for k in range(4)
]


class MountErrorEstimator:
    """Estimates the mount `error`. Pass every scan to `add_scan` as it arrives."""

    def __init__(self) -> None:
        # Each with the offset from its stamp to its arrival.
        self._scans: deque[tuple[Scan, float]] = deque(maxlen=3)
        self._costs, self._pair_count = np.zeros((len(_CANDIDATE_ERRORS), len(_OFFSETS_S))), 0

    @property
    def error(self) -> MountError:
        min_costs = self._costs.min(axis=1)
        return _CANDIDATE_ERRORS[
            min_costs.argmin() if min_costs.min() < _MAX_COST_RATIO * min_costs[0] else 0
        ]

    def add_scan(self, scan: Scan, odometry: PoseBuffer) -> None:
        """Buffer `scan`, and score each candidate error against `odometry` once a pair is ready."""
        scans = self._scans
        if self._pair_count >= _MAX_PAIRS or (
            scans and 0 <= scan.time_s - scans[-1][0].time_s < _PAIR_GAP_S
        ):
            return
        scans.append((scan, odometry.latest_s - scan.time_s))
        if len(scans) < 3:  # The odometry must extend beyond the pair.
            return
        (first, latency_s), (second, _), _ = scans
        motion = (
            odometry.get_pose(first.time_s + latency_s)
            .inverse()
            .compose(odometry.get_pose(second.time_s + latency_s))
        )
        is_informative = (
            math.hypot(motion.x, motion.y) > _MIN_TRANSLATION_M
            or abs(wrap_angle(motion.yaw)) > _MIN_ROTATION_RAD
        )
        if is_informative and 0 < second.time_s - first.time_s < 3 * _PAIR_GAP_S:
            self._pair_count += 1
            for costs, error in zip(self._costs, _CANDIDATE_ERRORS, strict=True):
                pair = error.correct_scan(first), error.correct_scan(second)
                costs += compute_pair_costs(*pair, odometry, latency_s + _OFFSETS_S, np.zeros(1))[0]
