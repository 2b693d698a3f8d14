"""Estimates a lidar's beam timing from the consistency of its scans while the robot turns.

Drivers stamp the start or the end of a sweep, list beams in either order regardless of the
message, and may run on another computer's clock. So all candidate timings are scored, and the best
is used.
"""

import math
import statistics
from collections import deque
from dataclasses import dataclass

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.records.sensing import Scan, ScanTiming
from mtrl_ros.common.settings import Settings, setting
from mtrl_ros.localisation.pose_buffer import PoseBuffer
from mtrl_ros.localisation.scan_pairs import compute_pair_costs

_STEP_S = 0.02  # Spacing of the candidate offsets.
# Candidate offsets in steps, relative to the one that puts the middle of a sweep at its arrival.
# Positive steps allow for late odometry.
_OFFSET_STEPS = np.arange(-35, 16)
# A loaded computer receives odometry up to this late, which makes the lidar's clock appear to be
# ahead. Offsets around zero are then scored too.
_MAX_BACKLOG_S, _SHARED_CLOCK_STEPS = 5.0, np.arange(-10, 11)
_DIRECTIONS = np.array([-1.0, 0.0, 1.0])  # 0 for a simulated lidar, which takes all beams at once
_PAIR_GAP_S = 0.25  # long enough for the turn rate to change, short enough for odometry to hold
_MIN_RATE_CHANGE_RAD_S = 0.15  # a smaller change of the turn rate is lost in the noise
_COST_DECAY = 0.98  # Applied to the costs at each new pair, to track clock drift.
_MIN_COST_MARGIN = 12.0  # In beams: the margin by which the best timing must beat the others.
_NEIGHBOUR_STEPS = 2  # Offsets this close to the best are excluded from that comparison.
_MAX_PAIRS = 40  # If no timing is conclusive after this many pairs, the timing has no effect here.
_TYPICAL_LATENCY_S, _MAX_LATENCY_S = 0.03, 0.25  # from the end of a sweep to its arrival
_CLOCK_STEP_S = 0.12  # more than the jitter of arrivals
_STAMP_JUMP_S = 0.25  # a smaller step of a clock is within the offsets that are scored
_SETTLING_S = 3.0  # a step must last this long, since a single stamp may be corrupt
# The age of a sweep's middle at its arrival. Odometry at 4 Hz accounts for the lower limit, and
# above the upper one the supervisor takes scans for stale and the robot could never measure again.
_MIN_AGE_S, _MAX_AGE_S = -0.2, 0.6


@dataclass(frozen=True)
class ScanHints(Settings):
    """The initial estimate of a lidar's timing."""

    scan_stamp_hint: str = setting(
        "start", "Initial estimate of which end of a sweep is stamped", choices=("start", "end")
    )
    scan_order_hint: str = setting(
        "forward",
        "Initial estimate of the time order of a scan's beams",
        choices=("forward", "reverse"),
    )


@dataclass(frozen=True)
class TimingCalibration:
    """A measured timing, with the stamp lead needed to adapt it after a clock change."""

    timing: ScanTiming
    lead_s: float  # Scan stamp minus the latest odometry stamp, at arrival.


class TimingEstimator:
    """Estimates the lidar's `timing`. Pass every scan to `add_scan` as it arrives."""

    def __init__(
        self, hints: ScanHints, calibration: TimingCalibration | None = None, recheck_s: float = 2.0
    ) -> None:
        """Start from `calibration` if it is given, or else from `hints`.

        Once measured, the timing is rechecked during turns, at most every `recheck_s`.
        """
        self.best_timing: ScanTiming | None = None  # Best timing so far, even if inconclusive.
        self._recheck_s = recheck_s
        self.timing = calibration.timing if calibration else ScanTiming()
        self.is_measured = False  # Whether the timing has been measured since this start.
        self._hints = hints
        self._lead_s = (
            _limit_lead_s(calibration.timing, calibration.lead_s) if calibration else math.nan
        )
        # The offset up to which a falling lead may be a backlog of odometry that has drained.
        self._max_offset_s = math.nan
        self._jump_s: float | None = None  # the odometry's time at an unsettled jump of the stamps
        self._scans: deque[Scan] = deque(maxlen=64)
        self._leads_s: deque[float] = deque(maxlen=15)
        self._costs = np.zeros((len(_DIRECTIONS), len(_OFFSET_STEPS)))
        self._steps: Ints = _OFFSET_STEPS  # the offset of each column
        self._centre = self._pair_count = 0
        self._last_compared_s, self._is_uncertain = -math.inf, True

    @property
    def calibration(self) -> TimingCalibration | None:
        return TimingCalibration(self.timing, self._lead_s) if self.is_measured else None

    @property
    def is_settling(self) -> bool:
        """Whether the stamps have jumped, so that `timing` does not apply to the latest scan."""
        return self._jump_s is not None

    def mark_uncertain(self) -> None:
        """Halve the accumulated costs so that new evidence dominates; call when scans fit badly."""
        self._costs /= 2
        self._is_uncertain = True

    def add_scan(self, scan: Scan, odometry: PoseBuffer, *, in_job: bool) -> None:
        """Update `timing` from `scan`, which has arrived at the latest time of `odometry`.

        While `in_job`, scans that start to arrive late with continuous stamps are taken to be late.
        """
        scan_lead_s = scan.time_s - odometry.latest_s
        if self._scans and self._is_stamp_jump(scan, odometry):
            self._jump_s = odometry.latest_s
            self._scans.clear()
            self._leads_s.clear()
        elif self._scans and scan.time_s <= self._scans[-1].time_s:
            self._scans.clear()
        if self.is_settling and abs(scan_lead_s - self._lead_s) < _STAMP_JUMP_S:
            self._jump_s = None
            self._leads_s.clear()
        self._scans.append(scan)
        self._leads_s.append(scan_lead_s)
        lead_s = statistics.median(self._leads_s)
        if self._jump_s is not None:
            if abs(odometry.latest_s - self._jump_s) < _SETTLING_S:
                return
            self._jump_s = None
            self._shift_offset(self._lead_s - lead_s)
        else:
            self._follow_lead(scan, lead_s, odometry, in_job=in_job)
        self._move_window(round(-lead_s / _STEP_S))
        if pair := self._find_informative_pair(odometry):
            self._score_pair(*pair, odometry, lead_s)

    def _is_stamp_jump(self, scan: Scan, odometry: PoseBuffer) -> bool:
        """Return whether the clock of the lidar or of `odometry` stepped before `scan`.

        A delay changes the lead too, but leaves the stamps of both continuous.
        """
        lead_change_s = scan.time_s - odometry.latest_s - self._leads_s[-1]
        stamp_change_s = scan.time_s - self._scans[-1].time_s
        previous_odometry_s = self._scans[-1].time_s - self._leads_s[-1]
        if lead_change_s < -_STAMP_JUMP_S:
            skipped_s = odometry.compute_skipped_s(previous_odometry_s)
            return stamp_change_s <= 0 or skipped_s > max(_STAMP_JUMP_S, -lead_change_s / 2)
        if odometry.latest_s < previous_odometry_s - _STEP_S:
            return True
        return lead_change_s > _STAMP_JUMP_S and stamp_change_s > _STAMP_JUMP_S + _STEP_S

    def _follow_lead(
        self, scan: Scan, lead_s: float, odometry: PoseBuffer, *, in_job: bool
    ) -> None:
        """Move the offset with `lead_s`, the median lead of the stamps over `odometry`."""
        if math.isnan(self._max_offset_s):
            hinted = self._get_hinted_timing(scan)
            if math.isnan(self._lead_s):
                self._initialise_timing(hinted, lead_s, odometry)
            self._max_offset_s = max(self.timing.offset_s, hinted.offset_s)
        shift_s = self._lead_s - lead_s
        if in_job:
            max_shift_s = self._max_offset_s - self.timing.offset_s
            shift_s = max(min(shift_s, max_shift_s), 0) if max_shift_s < _MAX_BACKLOG_S else 0
        if abs(shift_s) > _CLOCK_STEP_S:
            self._shift_offset(shift_s)

    def _get_hinted_timing(self, scan: Scan) -> ScanTiming:
        """The timing of `scan` by the hints, if the lidar and the base share one clock."""
        half_s = scan.duration_s / 2 if 0 < scan.duration_s < 1 else 0.0
        return ScanTiming(
            half_s if self._hints.scan_stamp_hint == "start" else -half_s,
            half_s * (2 if self._hints.scan_order_hint == "forward" else -2),
        )

    def _initialise_timing(self, hinted: ScanTiming, lead_s: float, odometry: PoseBuffer) -> None:
        """Take `hinted`, unless a sweep would then end after it arrived, or long before."""
        self.timing, self._lead_s = hinted, lead_s
        latency_s = -lead_s - hinted.offset_s - abs(hinted.sweep_s) / 2
        if not -odometry.period_s - _STEP_S < latency_s < _MAX_LATENCY_S:
            self.timing = ScanTiming(
                hinted.offset_s + latency_s - _TYPICAL_LATENCY_S, hinted.sweep_s
            )

    def _shift_offset(self, shift_s: float) -> None:
        """Add `shift_s` to the offset. That rests on arrivals alone, so it is measured again."""
        self.timing = ScanTiming(self.timing.offset_s + shift_s, self.timing.sweep_s)
        self._lead_s -= shift_s
        self._max_offset_s = max(self._max_offset_s, self.timing.offset_s)
        self.is_measured, self._is_uncertain, self._pair_count = False, True, 0
        self._costs[:] = 0

    def _move_window(self, centre: int) -> None:
        """Recentre the candidate offsets on `centre`, keeping the costs of those that remain."""
        if abs(centre - self._centre) * _STEP_S > _CLOCK_STEP_S:
            steps = centre + _OFFSET_STEPS
            if -_MAX_BACKLOG_S < centre * _STEP_S < 0:
                steps = np.union1d(steps, _SHARED_CLOCK_STEPS)
            self._costs = np.array([np.interp(steps, self._steps, row) for row in self._costs])
            self._steps, self._centre = steps, centre

    def _find_informative_pair(self, odometry: PoseBuffer) -> tuple[Scan, Scan] | None:
        """Return the latest pair that odometry covers at all offsets, if the turn rate changed."""
        latest_s = odometry.latest_s - self._steps[-1] * _STEP_S
        if not self._is_uncertain and abs(latest_s - self._last_compared_s) < self._recheck_s:
            return None
        second = next(
            (buffered for buffered in reversed(self._scans) if buffered.time_s <= latest_s), None
        )
        if second is None or second.time_s == self._last_compared_s:
            return None
        earlier = (
            buffered for buffered in reversed(self._scans) if buffered.time_s < second.time_s
        )
        first = next(
            (buffered for buffered in earlier if buffered.time_s <= second.time_s - _PAIR_GAP_S),
            None,
        )
        if first is None or second.time_s - first.time_s > 4 * _PAIR_GAP_S:
            return None
        middle_s = (first.time_s + second.time_s) / 2 + self.timing.offset_s
        yaws = odometry.interpolate_poses(middle_s + _PAIR_GAP_S * np.arange(-1.5, 2))[2]
        return (
            (first, second)
            if np.ptp(np.diff(yaws)) > _MIN_RATE_CHANGE_RAD_S * _PAIR_GAP_S
            else None
        )

    def _score_pair(self, first: Scan, second: Scan, odometry: PoseBuffer, lead_s: float) -> None:
        self._last_compared_s = second.time_s
        offsets_s, sweeps_s = self._steps * _STEP_S, _DIRECTIONS * self._estimate_sweep_s()
        costs = compute_pair_costs(first, second, odometry, offsets_s, sweeps_s)
        self._costs = _COST_DECAY * self._costs + costs
        self._pair_count += 1
        row, column = map(int, np.unravel_index(self._costs.argmin(), self._costs.shape))
        other_costs = self._costs.copy()
        other_costs[row, max(column - _NEIGHBOUR_STEPS, 0) : column + _NEIGHBOUR_STEPS + 1] = (
            math.inf
        )
        is_conclusive = other_costs.min() - self._costs[row, column] > _MIN_COST_MARGIN
        offset_s = offsets_s[column] + _STEP_S * _interpolate_minimum(self._costs[row], column)
        self.best_timing = ScanTiming(float(offset_s), float(sweeps_s[row]))
        if is_conclusive or self._pair_count >= _MAX_PAIRS:
            self.timing, self.is_measured = self.best_timing, True
            self._lead_s, self._is_uncertain = _limit_lead_s(self.timing, lead_s), False
            self._max_offset_s = self.timing.offset_s

    def _estimate_sweep_s(self) -> float:
        """Return the reported sweep duration, or an estimate if it contradicts the scan rate."""
        scan = self._scans[-1]
        period_s = float(np.median(np.diff([buffered.time_s for buffered in self._scans])))
        estimated_s = period_s * min(abs(scan.step_rad) * len(scan.ranges_m) / math.tau, 1.0)
        reported_s = statistics.median(buffered.duration_s for buffered in self._scans)
        return reported_s if 0.3 < reported_s / estimated_s < 1.1 else estimated_s


def _limit_lead_s(timing: ScanTiming, lead_s: float) -> float:
    """`lead_s` if it is plausible under `timing`, and else the lead at the usual latency."""
    if _MIN_AGE_S < -lead_s - timing.offset_s < _MAX_AGE_S:
        return lead_s
    return -timing.offset_s - abs(timing.sweep_s) / 2 - _TYPICAL_LATENCY_S


def _interpolate_minimum(costs: Floats, min_index: int) -> float:
    """Return the offset from `min_index` to the vertex of a parabola through three costs there."""
    if not 0 < min_index < len(costs) - 1:
        return 0.0
    before, centre, after = costs[min_index - 1 : min_index + 2]
    return float((before - after) / (2 * max(before - 2 * centre + after, 1e-9)))
