"""Decides which remembered low obstacles are assumed present today, and which are revalidated.

The assumption expires, so the floor under a removed obstacle is never skipped permanently. An
errand gains no coverage from a bump, so it avoids all obstacles that are usually present.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import FREE, OccupancyMap
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.area import Area
from mtrl_ros.common.robot import Robot
from mtrl_ros.learning.persistence import DECAY, should_retain
from mtrl_ros.mapping.contact.object_habit import HALF_LENGTH, HALF_WIDTH, YAW, Habit
from mtrl_ros.mapping.contact.outline import (
    AGE,
    FOUND,
    NEAR_M,
    PROVEN,
    TRUSTED,
    VOUCHED_M,
    Outline,
    contacts,
    cover,
    placed,
)
from mtrl_ros.mapping.contact.trust import UNSWEPT_M, AreaSizes, hidden_by, most_trusted_m2
from mtrl_ros.mapping.statistics.layer_statistics import LayerStatistics
from mtrl_ros.mapping.update import CELL_M

_MISS_WEIGHT = 8  # Hits that one miss cancels; tuned to trade bumps against skipped floor.
# Sample points over a box, in units of its half sides.
_BOX_SAMPLES = np.mgrid[-0.9:1:0.2, -0.9:1:0.2].reshape(2, -1).T


class RevalidationPolicy:
    """Marks obstacles as assumed present, for up to `max_sessions` without revalidation."""

    def __init__(
        self,
        robot: Robot,
        floor_map: OccupancyMap,
        max_sessions: int,
        *,
        is_errand: bool,
        areas: Sequence[Area] = (),
    ) -> None:
        self._robot, self._map = robot, floor_map
        self._max_sessions, self._is_errand = max_sessions, is_errand
        self._floor_m2, self._sizes = floor_map.free_m2, AreaSizes(areas, floor_map)

    def evaluate_track(self, track: Habit) -> Habit:
        """Return `track` with `trusted` set to whether it is assumed present today."""
        # The revalidation interval grows with each hit, and a miss cancels several hits.
        sessions = min(2 * (track.found - _MISS_WEIGHT * track.gone - 2), self._max_sessions)
        x, y, yaw = track.usual.mean[[0, 1, YAW]]
        half_sides_m = track.usual.mean[[HALF_LENGTH, HALF_WIDTH]] + UNSWEPT_M
        on_floor = self._is_floor(Pose(x, y, yaw).transform_points(_BOX_SAMPLES * half_sides_m))
        hidden_m2 = 4 * half_sides_m.prod() * on_floor.mean()
        assumed_present = track.age < sessions and hidden_m2 <= self._compute_max_hidden_m2(
            track.usual.mean[:2]
        )
        usually_present = track.found > max(track.gone, 1)
        return replace(
            track, trusted=bool(assumed_present or (self._is_errand and usually_present))
        )

    def select_pole_bases(self, base: LayerStatistics) -> Raster:
        """Return the radii in `base` of the pole bases assumed present today, and NaN elsewhere."""
        assumed_present = (
            base.age < np.minimum(2 * base.weight, self._max_sessions)
        ) | self._is_errand
        return Raster(base.window, np.where(assumed_present, base.last, np.nan))

    def evaluate_outline(self, outline: Outline, tracks: Sequence[Habit]) -> Outline:
        """Return `outline` aged by one session, with its contacts' TRUSTED flags set for today.

        `tracks` identifies the obstacles that move or are sometimes absent.
        """
        kept = np.array([should_retain(age) for age in outline.touches[:, AGE]], bool)
        outline = replace(outline, touches=outline.touches[kept])
        contact_rows, radius_m = outline.touches, self._robot.radius_m
        if not outline.has_post:
            # For a mobile obstacle, contacts that agree across days do so by chance.
            points = contacts(contact_rows, radius_m)
            for mobile_track in (track for track in tracks if track.wanders):
                near = mobile_track.away_m(points) < VOUCHED_M
                contact_rows[near, FOUND] = contact_rows[near, FOUND].clip(max=PROVEN - 1)
        # An outline's poles are observed today, which counts as one more session.
        sessions = np.minimum(
            2 * (contact_rows[:, FOUND] - PROVEN + outline.has_post), self._max_sessions
        )
        intermittent_positions = [
            track.usual.mean[:2]
            for track in tracks
            if _MISS_WEIGHT * track.gone * DECAY**track.age > 1
        ]
        for group, position in zip(
            outline.groups(radius_m), outline.usual_places(radius_m), strict=True
        ):
            is_intermittent = not outline.has_post and any(
                np.hypot(*(other - position)) < NEAR_M / 2 for other in intermittent_positions
            )
            if is_intermittent or self._compute_hidden_m2(
                outline, contact_rows[group]
            ) > self._compute_max_hidden_m2(position):
                sessions[group] = 0
        contact_rows[:, TRUSTED] = (contact_rows[:, AGE] < sessions) | self._is_errand
        contact_rows[:, AGE] += 1
        return outline

    def _compute_max_hidden_m2(self, position: Floats) -> float:
        """Return the hidden area above which an obstacle at `position` is always revalidated."""
        return most_trusted_m2(min(self._floor_m2, self._sizes.floor_m2(position)))

    def _compute_hidden_m2(self, outline: Outline, contact_rows: Floats) -> float:
        trail = outline.pose.transform_points(outline.trail)
        window, covered = cover(self._robot, placed(outline.pose, contact_rows), trail, self._sizes)
        return float(
            self._is_floor(window.compute_all_centres()[hidden_by(covered)]).sum() * CELL_M**2
        )

    def _is_floor(self, points: Floats) -> np.ndarray:
        return np.asarray(self._map.sample_points(points) == FREE)
