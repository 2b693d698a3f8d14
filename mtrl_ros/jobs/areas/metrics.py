"""Per-area metrics that accumulate during a job."""

from dataclasses import replace

import shapely

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import UNASSIGNED_AREA, Area, AreaOutcome, AreaResult, AreaTask
from mtrl_ros.common.records.job import Job, Progress
from mtrl_ros.common.records.reasons import FLOOR_LEFT, TIME_BUDGET_SPENT, Cause, Reason

_ACCUMULATED_FIELDS = "started_at", "ended_at", "time_s", "bumps", "dirt_g"
# Fraction of an area that a zone must contain. The remainder may lie inside its walls.
_MIN_ZONE_FRACTION = 0.9
_MAX_LISTED_NAMES = 10


class AreaMetrics:
    """Adds each area's time, bumps and dirt to the planner's results, across all stages.

    An area that is done at the end of a stage is final, since later stages do not observe its
    furniture.
    """

    def __init__(self, job: Job, checkpoint_results: tuple[AreaResult, ...]) -> None:
        """Start the metrics of `job` from `checkpoint_results`, the last checkpoint's results."""
        self._job, self._tasks = job, {task.name: task for task in job.tasks}
        self._results = {name: AreaResult(name) for name in self._tasks} | {
            result.name: result for result in checkpoint_results
        }
        self._finalised = {
            result.name for result in checkpoint_results if result.outcome is AreaOutcome.DONE
        }
        self._last_reported: tuple[AreaResult, ...] = ()
        self._active_area = self._robot_area = ""
        self.set_areas(job.areas, {})

    def set_areas(self, areas: tuple[Area, ...], renames: dict[str, str]) -> None:
        """Replace the `areas` between two stages. `renames` maps old names to new ones."""
        self._tasks = _apply_renames(self._tasks, renames)
        self._results = _apply_renames(self._results, renames)
        self._finalised = {renames.get(name, name) for name in self._finalised}
        known = {*self._tasks, *(area.name for area in areas if area.rules.is_cleaned)}
        self._results = {
            name: result for name, result in self._results.items() if name in known or result.time_s
        }
        self._stage_snapshot = dict(self._results), dict(self._tasks)
        self._areas = [area for area in areas if area.name != UNASSIGNED_AREA]
        # An area that the zone only partly contains gets no result in the proof.
        outside_zone = (
            area.name
            for area in areas
            if self._job.compute_zone_fraction(area) < _MIN_ZONE_FRACTION
        )
        self._unreported = {UNASSIGNED_AREA, *outside_zone}
        self._required_passes = {area.name: max(area.rules.passes, 1) for area in areas}
        self._tree = shapely.STRtree([area.shape for area in self._areas])

    def on_progress(self, progress: Progress, trail_length: int) -> None:
        """Merge the planner's `progress`. `trail_length` is the current length of `Job.cleaned`."""
        self._active_area = progress.area
        if progress.areas == self._last_reported:
            return
        self._last_reported = progress.areas
        for result in progress.areas:
            if result.name not in self._results and result.outcome is AreaOutcome.DONE:
                # An earlier session cleaned it and holds its result.
                self._finalised.add(result.name)
            if result.name in self._finalised:
                continue
            accumulated = vars(self._results.get(result.name, result))
            self._results[result.name] = replace(
                result, **{name: accumulated[name] for name in _ACCUMULATED_FIELDS}
            )
            if task := self._tasks.get(result.name):
                # The last pass stays open until all of the area is done.
                max_passes = self._required_passes[result.name] - (
                    result.outcome is not AreaOutcome.DONE
                )
                if (passes_done := min(result.passes, max_passes)) != task.passes_done:
                    has_next_pass = (
                        task.passes_done < passes_done < self._required_passes[result.name]
                    )
                    pass_from = trail_length if has_next_pass else task.pass_from
                    self._tasks[result.name] = replace(
                        task, passes_done=passes_done, pass_from=pass_from
                    )

    def update_robot_area(self, pose: Pose) -> None:
        """Find the area that contains `pose`. Among overlapping areas the active one wins."""
        if self._areas:
            indices = self._tree.query(shapely.Point(pose[:2]), "intersects").tolist()
            names = [self._areas[index].name for index in indices]
            self._robot_area = (
                self._active_area if self._active_area in names else next(iter(names), "")
            )

    def accumulate_metrics(
        self, now: float = 0.0, time_s: float = 0.0, bumps: int = 0, dirt_g: float = 0.0
    ) -> None:
        """Add `time_s`, `bumps` and `dirt_g` to the area that the robot is in at Unix time `now`.

        Time in transit through an area is not counted.
        """
        if (result := self._results.get(self._robot_area)) is None:
            return
        result = replace(result, bumps=result.bumps + bumps, dirt_g=result.dirt_g + dirt_g)
        is_working = self._robot_area == self._active_area or not self._tasks
        if time_s and is_working and self._robot_area not in self._finalised:
            started_at, time_s = result.started_at or now, result.time_s + time_s
            result = replace(result, started_at=started_at, ended_at=now, time_s=time_s)
        self._results[self._robot_area] = result

    def end_stage(self) -> None:
        self._finalised |= {
            result.name for result in self._results.values() if result.outcome is AreaOutcome.DONE
        }
        self._stage_snapshot, self._active_area = (dict(self._results), dict(self._tasks)), ""

    def discard_stage(self) -> None:
        self._results, self._tasks = dict(self._stage_snapshot[0]), dict(self._stage_snapshot[1])

    def get_tasks(self) -> tuple[AreaTask, ...]:
        return tuple(self._tasks.values())

    def has_unfinished_area(self) -> bool:
        """Return whether any requested area is not done."""
        requested = (self._results[task.name] for task in self._tasks.values() if not task.spare)
        return any(map(self._job.is_incomplete, requested))

    def compute_totals_m2(self) -> tuple[float, float] | None:
        """Return the cleaned and the remaining requested floor, or None if the job has no tasks."""
        if not self._tasks:
            return None
        results = [result for result in self._results.values() if result.name in self._tasks]
        counted = [
            result
            for result in results
            if result.outcome is AreaOutcome.DONE or self._job.is_incomplete(result)
        ]
        left_m2 = sum(result.left_m2 for result in counted if self._is_requested(result))
        return sum(result.cleaned_m2 for result in results), left_m2

    def set_end_times(self, now: float) -> None:
        """Set `now`, the Unix time of the job's end, as the end time of areas never worked in."""
        self._results = {
            name: replace(result, ended_at=result.ended_at or now)
            for name, result in self._results.items()
        }

    def get_results(self, end_reason: Reason | None = None) -> tuple[AreaResult, ...]:
        """Return the results to report. `end_reason` fills in each cause that is unknown."""
        results = [
            result
            for result in self._results.values()
            if result.time_s or self._is_requested(result)
        ]
        return tuple(
            result if end_reason is None else self._fill_cause(result, end_reason)
            for result in results
            if result.name not in self._unreported
        )

    def _fill_cause(self, result: AreaResult, end_reason: Reason) -> AreaResult:
        if result.cause or result.outcome is AreaOutcome.DONE:
            return result
        if not end_reason or end_reason.cause is Cause.BLOCKED:
            end_reason = FLOOR_LEFT if self._is_requested(result) else TIME_BUDGET_SPENT
        return replace(result, cause=end_reason.cause, reason=end_reason.text)

    def _is_requested(self, result: AreaResult) -> bool:
        return not (result.name in self._tasks and self._tasks[result.name].spare)


def _apply_renames[Named: (AreaTask, AreaResult)](
    by_name: dict[str, Named], renames: dict[str, str]
) -> dict[str, Named]:
    records = (replace(record, name=renames.get(name, name)) for name, record in by_name.items())
    return {record.name: record for record in records}


def describe_unfinished_areas(results: tuple[AreaResult, ...]) -> list[str]:
    """Return one phrase per reason, which names the areas of `results` that are not done."""
    by_reason: dict[str, list[str]] = {}
    for result in results:
        if result.outcome is not AreaOutcome.DONE:
            by_reason.setdefault(result.reason, []).append(result.name)
    return [
        ", ".join(names[:_MAX_LISTED_NAMES])
        + f" and {len(names) - _MAX_LISTED_NAMES} more" * (len(names) > _MAX_LISTED_NAMES)
        + f": {reason}"
        for reason, names in by_reason.items()
    ]
