"""Tracks the pose by scan matching, and detects when tracking is lost.

The external localiser, such as AMCL, has errors of about 0.1 m, which exceeds the gap kept from
walls. It provides the initial pose, and afterwards is adopted only if the scans fit it better.
"""

import math
from dataclasses import dataclass

import numpy as np

from mtrl_ros.common.geometry import Pose, wrap_angle
from mtrl_ros.common.records.sensing import TrackingState
from mtrl_ros.common.settings import Settings, setting
from mtrl_ros.localisation.aliases import AliasMonitor
from mtrl_ros.localisation.edges import EdgeMap
from mtrl_ros.localisation.pose_filter import PoseFilter
from mtrl_ros.localisation.reference_map import (
    SCORE_MARGIN,
    SEARCH_WINDOW_M,
    SEARCH_WINDOW_RAD,
    PoseCandidate,
    ReferenceMapMatcher,
    ScanFeatures,
)
from mtrl_ros.localisation.relocalisation import RelocalisationMonitor
from mtrl_ros.localisation.scan_matcher import MatchResult, match_scan

_VERIFY_PERIOD_S = 0.5  # Period of the checks against the map and the external localiser.
# Normally almost all surfaces match the edges of the previous scan.
_MIN_INLIER_FRACTION, _MIN_SURFACES = 0.6, 20
_MIN_EVIDENCE = 0.15  # Fraction of the returns. A map that is still being built gives less.
_AGREEMENT_WINDOW_M = 3.0  # Driven distance over which the agreement is averaged.
_SEARCH_TIMEOUT_S = 3.0  # Allows about six searches, and time for a carried robot to be put down.
_RETRY_PERIOD_S = 1.0  # Delay before each attempt to reacquire, so that all nodes see the loss.
# A larger initial error is left to the operator, since the lidar's mount may be wrong.
_MAX_INITIAL_ERROR_M, _MAX_INITIAL_ERROR_RAD = 1.25 * SEARCH_WINDOW_M, 1.25 * SEARCH_WINDOW_RAD
_PRIOR_INTERVAL_M = 0.5  # Correlation length of the external localiser's error.
_PRIOR_INFORMATION = np.diag([SEARCH_WINDOW_M**-2, SEARCH_WINDOW_M**-2, SEARCH_WINDOW_RAD**-2]) * 4
# Multiplies _PRIOR_INFORMATION when no wall is in range to correct odometry drift.
_FEATURELESS_PRIOR_GAIN = 16.0
# Limit on the accumulated scan-odometry mismatch, and the time constant of its decay.
_MAX_MISMATCH_M, _MISMATCH_DECAY_S = 0.4, 10.0
_SEARCH_MISMATCH_M = 0.1  # Added for each search, so that searches cannot repeat indefinitely.
_MATCH_NOISE_M = 0.01  # Smaller corrections do not count as mismatch.
# After a displacement, a pose that has an alias is accepted only this near to the odometry's or the
# outside localiser's. Slip, a push and a pose that a person sets are all within it.
_AMBIGUOUS_WITHIN_M, _AMBIGUOUS_WITHIN_RAD = 0.35, SEARCH_WINDOW_RAD
_JUMP_M = 0.1  # a larger correction in one scan is a displacement, and no slip


@dataclass(frozen=True)
class LocaliserSettings(Settings):
    """The threshold at which the robot is considered lost."""

    min_map_agreement: float = setting(
        0.4,
        "The robot is lost if a smaller fraction of the beams that reach a mapped wall end there",
        within=(0.0, 0.9),
    )


class Localiser:
    """Scan-matching localiser. Call `predict_pose` for each scan, and `correct_pose` if usable."""

    def __init__(self, settings: LocaliserSettings, reference: ReferenceMapMatcher) -> None:
        self.tracking, self.reason = TrackingState.LOST, "it has had no scan yet"
        self.in_job = False
        # The last scan showed that the earlier poses were slightly offset.
        self.pose_was_reset = False
        # Yaw difference between the last match and the odometry prediction.
        self.yaw_innovation_rad = 0.0
        self.tracked_count = self.matched_count = 0  # Numbers of scans.
        self._settings, self.reference = settings, reference
        self._live_edges = EdgeMap.create_empty(reference.window)
        self._filter = PoseFilter(Pose())
        self._odom, self._step, self._prior = Pose(), Pose(), Pose()
        self._time_s = self._last_verified_s = self._state_since_s = -math.inf
        self._agreement = self._mean_agreement = 1.0
        self._averaged_m = self._unverified_m = self._since_prior_m = self._mismatch_m = 0.0
        self._is_featureless = False
        self._relocalisation = RelocalisationMonitor(wide_search=settings.min_map_agreement > 0)
        self._aliases = AliasMonitor(enabled=settings.min_map_agreement > 0)
        self._was_displaced = False  # tracking broke, and no pose has been accepted since
        self._rejected: Pose | None = None  # `odom` in the map, by a pose contradicted since then

    @property
    def pose(self) -> Pose:
        return self._filter.pose

    def set_reference(self, reference: ReferenceMapMatcher) -> None:
        """Match against `reference` from now on, keeping the live edges within its window."""
        if reference.window != self.reference.window:
            self._live_edges = self._live_edges.copy_to_window(reference.window)
        self.reference = reference

    def clear_live_edges(self) -> None:
        self._live_edges = EdgeMap.create_empty(self.reference.window)

    def predict_pose(self, time_s: float, odom: Pose, prior: Pose) -> None:
        """Propagate the pose to the odometry `odom` at `time_s`. `prior` is the external pose."""
        self._mismatch_m *= math.exp(-abs(time_s - self._time_s) / _MISMATCH_DECAY_S)
        self._step = self._odom.inverse().compose(odom)
        self._time_s, self._odom, self._prior, self.pose_was_reset = time_s, odom, prior, False
        if self.tracking in (TrackingState.LOST, TrackingState.MISPLACED):
            self._filter.reset_pose(prior)
            return
        self._filter.predict(self._step)
        step_m = math.hypot(self._step.x, self._step.y)
        self._unverified_m += step_m
        self._since_prior_m += step_m
        # The prior dominates where scans do not constrain the pose, and is negligible elsewhere.
        if self._since_prior_m > _PRIOR_INTERVAL_M and prior.is_near(
            self.pose, SEARCH_WINDOW_M, SEARCH_WINDOW_RAD
        ):
            gain = _FEATURELESS_PRIOR_GAIN if self._is_featureless else 1.0
            self._filter.correct(prior, gain * _PRIOR_INFORMATION)
            self._since_prior_m = 0.0

    def correct_pose(self, features: ScanFeatures) -> None:
        """Correct the pose by matching the scan `features`, and update the tracking state."""
        is_due = not 0 <= self._time_s - self._last_verified_s < _VERIFY_PERIOD_S
        self._last_verified_s = self._time_s if is_due else self._last_verified_s
        self._is_featureless = len(features.surfaces) < _MIN_SURFACES
        if self.tracking in (TrackingState.LOST, TrackingState.MISPLACED):
            if abs(self._time_s - self._state_since_s) > _RETRY_PERIOD_S:
                self._state_since_s = self._time_s
                self._acquire_pose(features)
        elif not self._track_pose(features):
            self._search_pose(features, is_due)
        elif is_due:
            self._verify_pose(features)
        if self.tracking is TrackingState.GOOD and self._mismatch_m > _MAX_MISMATCH_M:
            self._set_tracking(TrackingState.LOST, "the scans do not move as the wheels do")
        if self.tracking is TrackingState.GOOD:
            self._live_edges.add_surfaces(features.surfaces, self.pose)

    def _acquire_pose(self, features: ScanFeatures) -> None:
        """Initialise from the external localiser's pose, if the scan fits near it."""
        candidate = self.reference.find_pose(features, self._prior)
        min_agreement = self._settings.min_map_agreement
        location = f"the localiser's pose ({self._prior.x:.2f}, {self._prior.y:.2f})"
        alternative = (
            self.reference.find_better_pose(features, candidate) if min_agreement else None
        )
        if alternative or not candidate.pose.is_near(
            self._prior, _MAX_INITIAL_ERROR_M, _MAX_INITIAL_ERROR_RAD
        ):
            offset_text = _format_offset((alternative or candidate).pose, self._prior)
            self.reason = (
                f"the scan does not fit the map at {location}; it fits better {offset_text}"
            )
        elif candidate.fit.evidence > _MIN_EVIDENCE and candidate.fit.agreement < min_agreement:
            self.reason = (
                f"at {location} only {candidate.fit.agreement:.0%} of the scan fits the map"
            )
        elif objection := self._check_aliases(features, candidate.pose, self._prior):
            self.reason = objection
        else:
            self._reset_pose(self.reference.refine_initial_pose(features, candidate.pose))
            self._agreement = self._mean_agreement = candidate.fit.agreement
            self._averaged_m = self._mismatch_m = 0.0
            self._set_tracking(TrackingState.GOOD)

    def _track_pose(self, features: ScanFeatures) -> bool:
        """Match from the predicted pose. Return False if the scan contradicts the map there."""
        edges = self._live_edges, self.reference.map_edges, self.reference.memory_edges
        result = match_scan(features.surfaces, edges, self.pose)
        if not _has_enough_inliers(result, features):
            result = match_scan(features.surfaces, edges, self.pose, coarse=True)
        self.yaw_innovation_rad = abs(wrap_angle(result.pose.yaw - self.pose.yaw))
        self.tracked_count += 1
        if not _has_enough_inliers(result, features):
            # A nearby obstacle occludes walls, but puts no beam through one.
            fit = self.reference.score_pose(features, self.pose).fit
            if fit.through_walls > SCORE_MARGIN / 2 and self._has_degraded(fit.agreement):
                return False
            if self._rejected and self.tracking is TrackingState.SEARCHING:
                return False
        else:
            self._was_displaced |= result.pose.distance_to(self.pose) > _JUMP_M
            if self._was_displaced and self._check_aliases(
                features, result.pose, self.pose, self._prior
            ):
                return False
            predicted, self.matched_count = self.pose, self.matched_count + 1
            self._filter.correct(result.pose, result.information, may_slip=True)
            self._mismatch_m += _compute_mismatch_m(
                predicted.inverse().compose(self.pose), self._step
            )
        self._set_tracking(TrackingState.GOOD)
        return True

    def _search_pose(self, features: ScanFeatures, is_due: bool) -> None:
        """Relocalise after the robot was moved or its wheels slipped. The live edges stay valid."""
        if self.tracking is TrackingState.GOOD:
            self._mismatch_m += _SEARCH_MISMATCH_M
            self._was_displaced = True
            self._set_tracking(TrackingState.SEARCHING, "the scans have stopped fitting the room")
        if is_due:
            candidates = [
                self.reference.find_pose(features, initial_pose)
                for initial_pose in (self.pose, self._prior)
            ]
            best = max(candidates, key=lambda candidate: candidate.fit.score)
            if not self._has_degraded(best.fit.agreement) and best.fit.on_edges > 2 * _MIN_EVIDENCE:
                if objection := self._check_aliases(features, best.pose, self.pose, self._prior):
                    self.reason = objection
                else:
                    self._filter.reset_pose(best.pose)
                    self._track_pose(features)
        if (
            self.tracking is TrackingState.SEARCHING
            and abs(self._time_s - self._state_since_s) > _SEARCH_TIMEOUT_S
        ):
            self._set_tracking(TrackingState.LOST, self.reason)

    def _verify_pose(self, features: ScanFeatures) -> None:
        """Check the pose against the map, as live edges agree with any pose that built them."""
        if contradiction := self._aliases.review(self.reference, features, self.pose):
            tracking = TrackingState.LOST if contradiction.is_recent else TrackingState.MISPLACED
            self._set_tracking(tracking, self._reject_pose(self.pose, contradiction.alias))
            return
        current = self.reference.score_pose(features, self.pose)
        self._update_agreement(current)
        alternative = self._relocalisation.check_alternatives(
            self.reference, features, current, self._prior, in_job=self.in_job
        )
        if (
            alternative
            and self.in_job
            and not alternative.pose.is_near(current.pose, SEARCH_WINDOW_M, SEARCH_WINDOW_RAD)
        ):
            self._set_tracking(TrackingState.MISPLACED, "the scans fit the map better elsewhere")
        elif alternative and not self._check_aliases(features, alternative.pose, alternative.pose):
            self._reset_pose(alternative.pose)
            self._agreement = self._mean_agreement = alternative.fit.agreement
        elif self._mean_agreement < self._settings.min_map_agreement:
            percentage = f"{self._mean_agreement:.0%}"
            self._set_tracking(
                TrackingState.MISPLACED, f"only {percentage} of the scans fit the map"
            )
        elif not self._has_degraded(current.fit.agreement):
            self.reference.calibrate_inflation(features, self.pose)

    def _check_aliases(self, features: ScanFeatures, pose: Pose, *expected_poses: Pose) -> str:
        """Why the candidate `pose` is contradicted or ambiguous in `view`; empty if it is neither.

        Nearness to one of `expected_poses` resolves an ambiguity, unless `pose` has been rejected.
        """
        if alias := self._aliases.restart(self.reference, features, pose):
            return self._reject_pose(pose, alias)
        if not self._aliases.is_ambiguous:
            return ""
        tolerances = _AMBIGUOUS_WITHIN_M, _AMBIGUOUS_WITHIN_RAD
        if self._rejected and pose.is_near(self._rejected.compose(self._odom), *tolerances):
            return self.reason
        is_expected = any(pose.is_near(expected, *tolerances) for expected in expected_poses)
        if self._was_displaced and not is_expected:
            return "it was moved, and the scan fits the map equally well at more than one pose"
        return ""

    def _reject_pose(self, pose: Pose, alias: Pose) -> str:
        """Record that `alias` fits better than `pose`, and return the reason for the user."""
        self._rejected, self._was_displaced = pose.compose(self._odom.inverse()), True
        position = f"({pose.x:.2f}, {pose.y:.2f})"
        return (
            f"the scan contradicts the map at {position}; it fits better "
            f"{_format_offset(alias, pose)}"
        )

    def _update_agreement(self, current: PoseCandidate) -> None:
        driven_m, self._unverified_m = self._unverified_m, 0.0
        if current.fit.evidence > _MIN_EVIDENCE:
            self._agreement = current.fit.agreement
            self._averaged_m = min(self._averaged_m + driven_m, _AGREEMENT_WINDOW_M)
            rate = min(driven_m / (self._averaged_m + _AGREEMENT_WINDOW_M / 3), 1.0)
            self._mean_agreement += rate * (current.fit.agreement - self._mean_agreement)

    def _has_degraded(self, agreement: float) -> bool:
        return agreement < self._agreement - SCORE_MARGIN

    def _reset_pose(self, pose: Pose) -> None:
        self._filter.reset_pose(pose)
        self.clear_live_edges()
        self._relocalisation.reset()
        self.pose_was_reset = True

    def _set_tracking(self, tracking: TrackingState, reason: str = "") -> None:
        if tracking is not self.tracking:
            self.tracking, self.reason, self._state_since_s = tracking, reason, self._time_s
        if tracking is TrackingState.GOOD:
            self._was_displaced, self._rejected = False, None


def _has_enough_inliers(result: MatchResult, features: ScanFeatures) -> bool:
    return len(
        features.surfaces
    ) < _MIN_SURFACES or result.inlier_count > _MIN_INLIER_FRACTION * len(features.surfaces)


def _format_offset(pose: Pose, origin: Pose) -> str:
    distance_m, turn_rad = pose.distance_to(origin), wrap_angle(pose.yaw - origin.yaw)
    parts = [f"{distance_m:.1f} m from there"] * (distance_m > SEARCH_WINDOW_M / 2)
    parts += [f"turned by {math.degrees(turn_rad):.0f}°"] * (abs(turn_rad) > SEARCH_WINDOW_RAD / 2)
    return " and ".join(parts) or "nearby"


def _compute_mismatch_m(correction: Pose, step: Pose) -> float:
    """Return the part of `correction` that neither noise nor wheel slip in `step` explains."""
    slip_m = min(max(correction.x, min(-step.x, 0.0)), max(-step.x, 0.0))
    residual_m = math.hypot(correction.x - slip_m, correction.y)
    return min(residual_m, 2 * abs(step.x)) if residual_m > _MATCH_NOISE_M else 0.0
