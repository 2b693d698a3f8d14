"""Perceptual aliasing: other poses from which a nearly symmetric room gives nearly the same scan.

The fit's score cannot separate them, since one cabinet takes only a few beams. So two poses are
compared on the beams that they explain differently. New furniture shortens beams and furniture
that has gone lets them through, but only a wrong pose does both where another pose does neither.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.geometry import Pose, wrap_angle
from mtrl_ros.localisation.map_fit import BeamClass
from mtrl_ros.localisation.reference_map import SCORE_MARGIN, ReferenceMapMatcher, ScanFeatures

_MIN_GAIN = 0.015  # weighted fraction of the beams: about 0.2 m of surface at 2 m
_MAX_OPPOSING_RATIO = 0.25  # of the beams for a pose, at most this many may be against it
_SEARCH_RADIUS_M = 1.5  # furniture and doorways shift a room's apparent centre by less
_MAX_SMALL_FLOOR_M = 8.0  # on a wider floor, the opposite end may be another room of one layout
_OUTLIER_PERCENT = 2  # of the beams on each side may leave the room through a doorway
_MIN_ON_EDGES = 0.5  # a pose that explains fewer of the returns is no alias
_SAME_POSE_M, _SAME_POSE_RAD = 0.3, 0.3  # the scan matcher converges from within this
_CONFIRMATION_COUNT = 2  # consecutive reviews that a tracked alias must win


class Contradiction(NamedTuple):
    """An alias that has proved right, and whether the pose was right until a moment ago."""

    alias: Pose
    is_recent: bool


class _Gain(NamedTuple):
    """Weighted fractions of the beams that end on an edge from one pose, but from another..."""

    short: float  # end short of the map
    through: float  # pass through a mapped obstacle


class _Comparison(NamedTuple):
    """The gains of an alias over the pose that is held, and the reverse."""

    alias: _Gain
    own: _Gain

    @property
    def alias_wins(self) -> bool:
        return _is_decisive(self.alias, self.own)

    @property
    def own_margin(self) -> float:
        return sum(self.own) - sum(self.alias)

    @property
    def own_wins(self) -> bool:
        return self.own_margin > SCORE_MARGIN or _is_decisive(self.own, self.alias)


class _Review(NamedTuple):
    """A reviewed scan, the pose held then, and its weighted fraction of beams through the map."""

    view: ScanFeatures
    pose: Pose
    through_fraction: float


@dataclass
class _Alias:
    transform: Pose  # from the pose that is held to the alias, in the map's frame
    has_overtaken: bool = False  # it went from behind the pose to ahead of it within a second
    win_count: int = 0


class AliasMonitor:
    """Searches for aliases when the pose is discontinuous, and then tracks them.

    A continuous pose is not searched, or any furniture that happened to mirror the map would
    overrule it. Call `restart` for each new pose, and `review` a few times a second.
    """

    def __init__(self, *, enabled: bool) -> None:
        """Unless `enabled`, no alias is ever found."""
        self.is_ambiguous = False  # at the last restart, an alias fitted as well as the pose
        self._enabled = enabled
        self._aliases: list[_Alias] = []
        self._reviews: deque[_Review] = deque(maxlen=2)

    def restart(
        self, reference: ReferenceMapMatcher, view: ScanFeatures, pose: Pose
    ) -> Pose | None:
        """Search anew for the aliases of `pose`. Returns one that `view` shows to be right."""
        aliases, is_ambiguous = [], False
        for alias in self._find_aliases(reference, view, pose, range(1, 4)):
            comparison = _compare_poses(reference, view, pose, alias)
            if comparison.alias_wins:
                return alias
            is_ambiguous |= not comparison.own_wins
            aliases.append(_Alias(alias.compose(pose.inverse())))
        self._aliases, self.is_ambiguous = aliases, is_ambiguous
        self._reviews.clear()
        return None

    def review(
        self, reference: ReferenceMapMatcher, view: ScanFeatures, pose: Pose
    ) -> Contradiction | None:
        """The alias of `pose` that `view` and the earlier views show to be right, if any."""
        if not self._enabled:
            return None
        classes, weights = reference.scorer.classify_beams(view.scan, pose)
        through_fraction = float(weights[classes == BeamClass.THROUGH].sum())
        # A scan in mid-move fits neither pose, so the baseline may be two reviews old.
        previous = min(self._reviews, key=lambda review: review.through_fraction, default=None)
        self._reviews.append(_Review(view, pose, through_fraction))
        if through_fraction < _MIN_GAIN:  # no alias can win
            for alias in self._aliases:
                alias.win_count = 0
            return None
        # Scan matching does not notice a move to a pose from which most walls still fit.
        if (
            previous
            and through_fraction > previous.through_fraction + _MIN_GAIN
            and (alias_pose := self._detect_displacement(reference, view, pose, previous))
        ):
            return Contradiction(alias_pose, is_recent=True)
        return self._update_aliases(reference, view, pose)

    def _detect_displacement(
        self, reference: ReferenceMapMatcher, view: ScanFeatures, pose: Pose, previous: _Review
    ) -> Pose | None:
        """Return an alias that lost at the `previous` review and wins in `view`, if any.

        An alias that has overtaken `pose` less decisively is tracked from now on.
        """
        for alias_pose in self._find_aliases(reference, view, pose, range(4)):
            transform = alias_pose.compose(pose.inverse())
            now = _compare_poses(reference, view, pose, alias_pose)
            if now.own_margin > -_MIN_GAIN:
                continue
            earlier_pose = transform.compose(previous.pose)
            before = _compare_poses(reference, previous.view, previous.pose, earlier_pose)
            if now.alias_wins and before.own_wins:
                return alias_pose
            if before.own_margin > _MIN_GAIN:
                self._track_alias(transform, pose)
        return None

    def _track_alias(self, transform: Pose, pose: Pose) -> None:
        """Track the alias at `transform`, which has overtaken `pose`, replacing any duplicate."""
        self._aliases = [
            alias
            for alias in self._aliases
            if _is_distinct(alias.transform.compose(pose), [transform.compose(pose)])
        ]
        self._aliases.append(_Alias(transform, has_overtaken=True))

    def _update_aliases(
        self, reference: ReferenceMapMatcher, view: ScanFeatures, pose: Pose
    ) -> Contradiction | None:
        remaining = []
        for alias in self._aliases:
            alias_pose = alias.transform.compose(pose)
            comparison = _compare_poses(reference, view, pose, alias_pose)
            alias.win_count = alias.win_count + 1 if comparison.alias_wins else 0
            if alias.win_count >= _CONFIRMATION_COUNT:
                return Contradiction(alias_pose, is_recent=False)
            # If beams pass through the map from the alias too, it is the map that is out of date.
            is_refuted = comparison.own.through >= 2 * _MIN_GAIN
            is_ahead = alias.win_count or (alias.has_overtaken and comparison.own_margin < 0)
            if is_ahead or not is_refuted:
                remaining.append(alias)
        self._aliases = remaining
        return None

    def _find_aliases(
        self, reference: ReferenceMapMatcher, view: ScanFeatures, pose: Pose, quarter_turns: range
    ) -> list[Pose]:
        """Return the poses that fit `view` about as well as `pose`.

        They are sought at `quarter_turns` about the centre of the view, and at a half turn about
        the centre of a small floor, of which a partition may hide much.
        """
        ends = view.scan.endpoints[view.scan.ranges_m > 0]
        if not (self._enabled and len(ends)):
            return []
        percents = _OUTLIER_PERCENT, 100 - _OUTLIER_PERCENT
        centre = complex(*np.percentile(pose.transform_points(ends), percents, axis=0).mean(axis=0))
        searches = [(_rotate_pose(pose, centre, n), _SEARCH_RADIUS_M) for n in quarter_turns]
        low, high = reference.floor_bounds
        if max(high - low) < _MAX_SMALL_FLOOR_M:
            searches.append((_rotate_pose(pose, complex(*(low + high) / 2), 2), _SAME_POSE_M))
        own_on_edges = reference.score_pose(view, pose).fit.on_edges
        min_on_edges = max(own_on_edges - 2 * SCORE_MARGIN, _MIN_ON_EDGES)
        aliases: list[Pose] = []
        for initial_pose, radius_m in searches:
            coarse_pose = reference.scorer.search_pose(view.scan, initial_pose, radius_m, 0.0)
            if (
                _is_distinct(coarse_pose, [pose, *aliases])
                and reference.score_pose(view, coarse_pose).fit.on_edges > min_on_edges
            ):
                alias = reference.refine_pose(view, coarse_pose).pose
                if _is_distinct(alias, [pose]):
                    aliases.append(alias)
        return aliases


def _rotate_pose(pose: Pose, centre: complex, quarter_turn_count: int) -> Pose:
    position = centre + (complex(pose.x, pose.y) - centre) * 1j**quarter_turn_count
    yaw = wrap_angle(pose.yaw + quarter_turn_count * math.pi / 2)
    return Pose(position.real, position.imag, yaw)


def _is_distinct(pose: Pose, others: list[Pose]) -> bool:
    return not any(pose.is_near(other, _SAME_POSE_M, _SAME_POSE_RAD) for other in others)


def _compare_poses(
    reference: ReferenceMapMatcher, view: ScanFeatures, pose: Pose, alias: Pose
) -> _Comparison:
    own_classes, weights = reference.scorer.classify_beams(view.scan, pose)
    alias_classes, _ = reference.scorer.classify_beams(view.scan, alias)
    count = len(BeamClass)
    table = np.bincount(own_classes * count + alias_classes, weights, count**2).reshape(count, -1)
    unexplained = [BeamClass.SHORT, BeamClass.THROUGH]
    return _Comparison(
        alias=_Gain(*table[unexplained, BeamClass.ON_EDGE].tolist()),
        own=_Gain(*table[BeamClass.ON_EDGE, unexplained].tolist()),
    )


def _is_decisive(gain: _Gain, opposing: _Gain) -> bool:
    net_gain = min(gain.short - opposing.short, gain.through - opposing.through)
    return net_gain >= _MIN_GAIN and sum(opposing) <= _MAX_OPPOSING_RATIO * sum(gain)
