"""Monitors for an alternative pose that fits the scans better than the current one."""

import math

from mtrl_ros.common.geometry import Pose
from mtrl_ros.localisation.reference_map import (
    SCORE_MARGIN,
    SEARCH_WINDOW_M,
    SEARCH_WINDOW_RAD,
    PoseCandidate,
    ReferenceMapMatcher,
    ScanFeatures,
)

_SAME_POSE_M, _SAME_POSE_RAD = 0.1, 0.06  # The map cannot distinguish poses this close.
_MIN_WIN_COUNT = 3  # Consecutive checks that the alternative must win.
# Distance over which a pose that the external localiser does not support must keep winning, since
# different places may look the same.
_CONFIRMATION_M = 0.7
_SEARCH_PERIOD_S = 4.0  # A wide search takes tens of milliseconds.


class RelocalisationMonitor:
    """Tracks alternative poses, found near the external localiser's pose or by a wide search."""

    def __init__(self, *, wide_search: bool) -> None:
        """Without `wide_search`, only the external localiser's pose is considered."""
        self._wide_search, self._last_search_s = wide_search, -math.inf
        # The current and alternative poses at the last successful search.
        self._anchors: tuple[Pose, Pose] | None = None
        self._win_count = 0

    def reset(self) -> None:
        self._anchors, self._win_count = None, 0

    def check_alternatives(
        self,
        reference: ReferenceMapMatcher,
        features: ScanFeatures,
        current: PoseCandidate,
        prior: Pose,
        *,
        in_job: bool,
    ) -> PoseCandidate | None:
        """Return an alternative pose once it has outscored `current` for long enough, else None.

        `prior` is the external localiser's pose. The wide search runs only if `in_job`.
        """
        prior_candidate = self._match_near_prior(reference, features, current, prior, in_job)
        alternative = prior_candidate or (
            self._match_wide_search(reference, features, current) if in_job else None
        )
        if alternative is None:
            self.reset()
            return None
        self._win_count += 1
        is_confirmed = prior_candidate or (
            self._anchors and self._anchors[0].distance_to(current.pose) > _CONFIRMATION_M
        )
        return alternative if is_confirmed and self._win_count >= _MIN_WIN_COUNT else None

    def _match_near_prior(
        self,
        reference: ReferenceMapMatcher,
        features: ScanFeatures,
        current: PoseCandidate,
        prior: Pose,
        in_job: bool,
    ) -> PoseCandidate | None:
        # Between jobs, a distant prior was set by an operator, so it wins ties.
        was_set = not (in_job or prior.is_near(current.pose, SEARCH_WINDOW_M, SEARCH_WINDOW_RAD))
        min_score = current.fit.score + (-SCORE_MARGIN / 2 if was_set else SCORE_MARGIN)
        if min_score > 1 or prior.is_near(current.pose, _SAME_POSE_M, _SAME_POSE_RAD):
            return None
        return _accept_if_better(reference.refine_pose(features, prior), current, min_score)

    def _match_wide_search(
        self, reference: ReferenceMapMatcher, features: ScanFeatures, current: PoseCandidate
    ) -> PoseCandidate | None:
        if self._anchors:
            current_anchor, alternative_anchor = self._anchors
            predicted = alternative_anchor.compose(current_anchor.inverse().compose(current.pose))
            return _accept_if_better(
                reference.refine_pose(features, predicted),
                current,
                current.fit.score + SCORE_MARGIN,
            )
        if (
            not self._wide_search
            or abs(features.scan.time_s - self._last_search_s) < _SEARCH_PERIOD_S
        ):
            return None
        self._last_search_s = features.scan.time_s
        if alternative := reference.find_better_pose(features, current):
            self._anchors = current.pose, alternative.pose
        return alternative


def _accept_if_better(
    alternative: PoseCandidate, current: PoseCandidate, min_score: float
) -> PoseCandidate | None:
    is_distinct = not alternative.pose.is_near(current.pose, _SAME_POSE_M, _SAME_POSE_RAD)
    return alternative if is_distinct and alternative.fit.score > min_score else None
