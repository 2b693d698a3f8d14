"""Orders the areas of a clean, and defers those whose doors are closed."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.records.area import AreaOutcome, AreaTask, LanePattern
from mtrl_ros.common.records.job import Job
from mtrl_ros.mapping.doors import compute_door_centres
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.mapping.update import CELL_M
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.coverage.areas.door_inspection import DoorInspectionPlanner
from mtrl_ros.planning.coverage.areas.floor import AreaFloor
from mtrl_ros.planning.coverage.regions import Region, iter_area_regions
from mtrl_ros.planning.coverage.tour.links import compute_link_times
from mtrl_ros.planning.coverage.tour.ordering import find_tour
from mtrl_ros.planning.coverage.tracker import CoverageStatistics, CoverageTracker
from mtrl_ros.planning.routing.router import Router

# An area is revisited if its newly reachable floor exceeds this fraction of its cleaned floor, or
# this absolute size.
_REVISIT_FRACTION, _REVISIT_M2 = 0.01, 0.25
_MAX_RETRIES = 12  # Bounds the job if a door closes whenever the robot arrives.
_MAX_RETRIES_TO_RESET = 2
_DOOR_DISTANCE_M = 0.4  # A door within this distance of an area belongs to it.
_CLOSING_THRESHOLD = 0.5


@dataclass
class _AreaEntry:
    """The scheduling state of one area."""

    task: AreaTask
    closes_soon: bool
    abandoned_m2: float = 0.0
    retry_count: int = 0
    started_pass: int = -1


class AreaScheduler:
    """Schedules the areas of one stage. `current` is the area being cleaned or driven to."""

    def __init__(
        self,
        costmap: Costmap,
        router: Router,
        tracker: CoverageTracker,
        job: Job,
        floors: list[AreaFloor],
        priors: Priors,
    ) -> None:
        self._costmap, self._tracker, self._job = costmap, tracker, job
        self._router, self._entries = router, dict[AreaFloor, _AreaEntry]()
        door_centres = shapely.points(compute_door_centres(priors.doors.cells))
        closing = _find_closing_doors(priors)
        # All of an area's doors must tend to close. The dock's area is never behind them.
        for floor in floors:
            own_doors = shapely.dwithin(floor.area.shape, door_centres, _DOOR_DISTANCE_M)
            has_dock = shapely.contains_xy(floor.area.shape, job.dock.x, job.dock.y)
            if floor.task:
                closes_soon = bool(own_doors.any() and closing[own_doors].all() and not has_dock)
                self._entries[floor] = _AreaEntry(floor.task, closes_soon)
        self.inspection = DoorInspectionPlanner(costmap, tracker)
        self.current: AreaFloor | None = None
        self.head: Floats = np.array([job.dock[:2]])  # The committed path.

    def iter_regions(self) -> Iterator[Region]:
        """Yield the regions to clean. Each is computed only when the previous one is finished."""
        tracker = self._tracker
        revision = None
        stats_by_floor = dict[AreaFloor, CoverageStatistics]()
        while True:
            # While reachability is unchanged, an iteration updates only its own area, and not the
            # whole floor.
            if revision != tracker.revision:
                revision = tracker.revision
                tracker.update_reachable_cells(self._costmap.window)
                stats_by_floor = {
                    floor: floor.compute_statistics(tracker) for floor in self._entries
                }
            ready = [
                floor for floor, stats in stats_by_floor.items() if self._is_ready(floor, stats)
            ]
            self.inspection.set_deferred_areas(
                [
                    floor
                    for floor, stats in stats_by_floor.items()
                    if floor not in ready and self._should_defer(floor, stats)
                ]
            )
            if not ready:
                self.current = None
                return
            floor, finish = self._select_next_area(ready)
            self.current = floor
            before_m2 = floor.compute_statistics(tracker).cleaned_m2
            if not (yield from self._iter_pass_regions(floor, finish)):
                return
            stats_by_floor[floor] = floor.compute_statistics(tracker)
            if stats_by_floor[floor].cleaned_m2 > before_m2 + _REVISIT_M2:
                self.inspection.begin_round()
                self._reset_abandoned(excluded=floor)

    def has_new_work(self) -> bool:
        """Return whether an area has become ready, as a door opened or the robot got free."""
        self._reset_abandoned()
        unfinished = [
            floor
            for floor, entry in self._entries.items()
            if not (floor.is_done or entry.task.spare)
        ]
        for floor in unfinished:
            self._tracker.update_reachable_cells(floor.window)
        return any(
            self._is_ready(floor, floor.compute_statistics(self._tracker)) for floor in unfinished
        )

    def _reset_abandoned(self, excluded: AreaFloor | None = None) -> None:
        """Retry abandoned floor, which may have been left only because the robot was enclosed."""
        for floor, entry in self._entries.items():
            if (
                floor is not excluded
                and not floor.is_done
                and entry.retry_count < _MAX_RETRIES_TO_RESET
            ):
                entry.abandoned_m2 = 0.0

    def _is_ready(self, floor: AreaFloor, stats: CoverageStatistics) -> bool:
        if floor.is_closed(stats) or self._entries[floor].retry_count >= _MAX_RETRIES:
            return False
        if floor.passes_done < floor.passes:
            return True
        gained_m2 = stats.patches_m2 - self._entries[floor].abandoned_m2
        has_gained = gained_m2 > min(_REVISIT_FRACTION * stats.cleaned_m2, _REVISIT_M2)
        return has_gained and floor.update_result(self._tracker).outcome is not AreaOutcome.DONE

    def _should_defer(self, floor: AreaFloor, stats: CoverageStatistics) -> bool:
        """Return whether `floor` is blocked, and its door should be inspected later."""
        # What blocks only a part of an area is seldom a door, so it is not inspected repeatedly.
        is_partly_blocked = stats.blocked_m2 > 0 and not self._entries[floor].retry_count
        is_blocked = stats.has_map_route and (floor.is_locked_out(stats) or is_partly_blocked)
        return is_blocked and not self._entries[floor].task.spare

    def _select_next_area(self, ready: list[AreaFloor]) -> tuple[AreaFloor, Floats]:
        """Return the next area, and the position that the robot will probably drive to after it."""
        dock, groups = np.array(self._job.dock[:2]), dict[tuple[int, ...], list[AreaFloor]]()
        for floor in ready:
            # Started areas come first, then the task's rank decides, then whether the doors tend to
            # close.
            entry = self._entries[floor]
            key = not floor.passes_done, entry.task.rank, not entry.closes_soon
            groups.setdefault(key, []).append(floor)
        first, *later = (groups[key] for key in sorted(groups))
        order = self._order_areas(first, self.head[-1], dock)
        if len(order) == 1 and later:
            order += self._order_areas(later[0], order[0][1], dock)
        return order[0][0], order[1][1] if len(order) > 1 else dock

    def _order_areas(
        self, floors: list[AreaFloor], start: Floats, finish: Floats
    ) -> list[tuple[AreaFloor, Floats]]:
        """Return `floors` in the fastest order from `start` to `finish`, with entry points."""
        ends = np.vstack(
            (*(floor.estimate_endpoints(self._tracker) for floor in floors), start, finish)
        )
        tour = find_tour(compute_link_times(self._costmap, ends, np.zeros_like(ends)), 0, 0)
        return [(floors[end // 2], ends[end]) for end in tour[1:-1:2].tolist()]

    def _iter_pass_regions(self, floor: AreaFloor, finish: Floats) -> Generator[Region, None, bool]:
        """Yield the regions of one pass over `floor`.

        Returns False if the robot is enclosed, which does not count against the area.
        """
        tracker, entry = self._tracker, self._entries[floor]
        task, rules = entry.task, floor.area.rules
        pass_index = min(floor.passes_done, floor.passes - 1)
        if pass_index > max(entry.started_pass, 0):
            is_resumed = pass_index == task.passes_done  # The pass began in an earlier stage.
            trail = self._job.cleaned[task.pass_from :] if is_resumed else self._job.cleaned[:0]
            tracker.begin_pass(floor.window, floor.cells, trail)
        entry.started_pass = pass_index
        end = finish if pass_index + 1 == floor.passes else None
        options: dict[str, Any] = {"thoroughness_scale": floor.compute_thoroughness_scale(tracker)}
        if rules.needs_fixed_direction:
            direction = floor.compute_direction(self._costmap) + pass_index * np.pi / 2
            straight = rules.lanes is LanePattern.STRAIGHT
            options |= {"direction": direction, "is_parallel": True, "straight": straight}
        for region in iter_area_regions(self._costmap, tracker, floor, self.head[-1], end):
            yield replace(region, **options)
        tracker.update_reachable_cells(floor.window)
        if (
            self._router.plan_to_goal(self.head[-1]) is None
            and floor.compute_statistics(tracker).blocked_m2
        ):
            return False
        if floor.is_closed(floor.compute_statistics(tracker)) or floor.passes_done >= floor.passes:
            entry.retry_count += 1
        else:
            floor.passes_done += 1
        if end is not None and floor.needs_touch_up(tracker, self.head):
            for region in iter_area_regions(self._costmap, tracker, floor, self.head[-1], end):
                yield replace(region, **options, is_touch_up=True)
        tracker.update_reachable_cells(floor.window)
        entry.abandoned_m2 = floor.compute_statistics(tracker).patches_m2
        return True


def _find_closing_doors(priors: Priors) -> Mask:
    """Return, by door, whether it tends to close during the job or within an hour of now.

    Doors that tend to be closed for the whole job do not count.
    """
    doors, probabilities = priors.doors, priors.doors.forecast.compute_marginals()
    always_closed = np.zeros(len(probabilities))
    if edges := priors.edges:
        for door in range(len(probabilities)):
            cells = doors.cells[doors.cells[:, 0] == door, 1:]
            always_closed[door] = edges.sample_window(
                GridWindow.from_points(cells, CELL_M), 0.0
            ).max()
    return np.asarray(
        doors.compute_peak_probabilities() - np.minimum(always_closed, probabilities)
        > _CLOSING_THRESHOLD
    )
