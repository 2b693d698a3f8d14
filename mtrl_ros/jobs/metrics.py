"""The metrics of one job, accumulated across its stages."""

import math
import time
import uuid
from array import array
from dataclasses import replace

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import Raster, prefer_later
from mtrl_ros.common.records.area import Area, AreaResult
from mtrl_ros.common.records.job import Job, Progress, create_empty_points
from mtrl_ros.common.records.reasons import (
    FLOOR_LEFT,
    NO_REASON,
    Reason,
)
from mtrl_ros.common.trail import Trail
from mtrl_ros.jobs import uncleaned_floor
from mtrl_ros.jobs.areas.metrics import AreaMetrics, describe_unfinished_areas
from mtrl_ros.jobs.areas.scope import apply_areas
from mtrl_ros.mapping.observations import Observations, merge_rasters
from mtrl_ros.memory.areas import find_renames
from mtrl_ros.memory.records import Outcome, SessionRecord, Summary

_POINT_SPACING_M = 0.025  # One grid cell. Finer points would only enlarge the checkpoint.
# A longer step means that the robot was carried or the pose jumped, so it is not cleaned.
_MAX_JUMP_M = 0.5
_MAX_ENTRY_PATH_POINTS = 4000  # 100 m of path, for retracing out of a keepout zone.
_PATH_END_TOLERANCE_M = 0.15  # The last few centimetres of braking are not in the recorded path.


def create_empty_record(room: str, robot: str, place: str = "", scope: str = "") -> SessionRecord:
    """Return the record of a session of `robot` in `room` that has not started.

    `place` and `scope` are the `Summary` fields of those names.
    """
    identity = uuid.uuid4().hex, room, robot, place, Outcome.FAILED, "", time.time()
    return SessionRecord(Summary(*identity, 0.0, 0.0, 0.0, 0.0, 0.0, 0, 0.0, 0, scope=scope))


class JobMetrics:
    """Accumulates a job's time, path, bumps and observations, from its last saved record."""

    def __init__(self, job: Job, record: SessionRecord, entry_path: Floats | None = None) -> None:
        """Continue `job` from `record`. `entry_path` (n, 2) led the robot to its start pose."""
        self._entry_path = entry_path if entry_path is not None and len(entry_path) else job.cleaned
        self.dock = job.dock
        self.elapsed_s, self.dirt_g = record.summary.time_s, record.summary.dirt_g
        self.progress = Progress(
            cleaned_m2=record.summary.cleaned_m2, left_m2=record.summary.left_m2
        )
        self.stage_bumps = 0
        self.is_cleaning, self.room = job.goal is None, record.summary.room
        self._job, self._initial_summary = job, record.summary
        self._bumps, self._backups = record.summary.bumps, record.summary.backups
        self.observations, self._floor = record.observations, record.floor
        self._parts, self._unreachable_m2 = record.summary.parts, record.summary.unreachable_m2
        # Rows of t, x, y in a flat buffer, since each checkpoint copies it.
        self._path: array[float] = array("d", record.path.ravel().tolist())
        self._trail = Trail(_POINT_SPACING_M, _MAX_JUMP_M, job.cleaned)
        self._stage_snapshot = len(self._trail), self.progress
        self._area_metrics = AreaMetrics(job, record.summary.areas)

    @property
    def areas(self) -> tuple[AreaResult, ...]:
        return self._area_metrics.get_results()

    def add_motion(self, duration_s: float, pose: Pose, now: float) -> None:
        """Add `duration_s` of driving that ends at `pose`. `now` is the room's Unix time."""
        self.elapsed_s += duration_s
        if self._trail.add_pose(pose):
            self._path.extend((self.elapsed_s, pose.x, pose.y))
            self._area_metrics.update_robot_area(pose)
        self._area_metrics.accumulate_metrics(now, time_s=duration_s)

    def on_progress(self, progress: Progress) -> None:
        """Merge the planner's `progress` into the job's and the areas' metrics."""
        self._area_metrics.on_progress(progress, len(self._trail))
        cleaned_m2, left_m2 = self._area_metrics.compute_totals_m2() or (
            progress.cleaned_m2,
            progress.left_m2,
        )
        self.progress = replace(progress, cleaned_m2=cleaned_m2, left_m2=left_m2)

    def on_bumps(self, count_in_stage: int) -> None:
        """Update the bump count. `count_in_stage` is the running stage's total."""
        if count_in_stage > self.stage_bumps:
            self._area_metrics.accumulate_metrics(bumps=count_in_stage - self.stage_bumps)
            self.stage_bumps = count_in_stage

    def on_dirt(self, grams: float) -> None:
        """Add `grams` of collected dirt."""
        self.dirt_g += grams
        self._area_metrics.accumulate_metrics(dirt_g=grams)

    def update_areas(self, areas: tuple[Area, ...], floor_bounds: Floats) -> None:
        """Switch to the room's current `areas`. `floor_bounds` (2, 2) bounds the mapped floor."""
        job, new_names = self.get_remaining_job(), find_renames(self._job.areas, areas)
        tasks = tuple(replace(task, name=new_names.get(task.name, task.name)) for task in job.tasks)
        named = tuple(new_names.get(name, name) for name in job.named)
        job = apply_areas(replace(job, tasks=tasks, named=named), areas, floor_bounds)
        self._job = replace(self._job, areas=job.areas, tasks=tasks, named=named)
        self._area_metrics.set_areas(job.areas, new_names)

    def get_entry_path(self, pose: Pose) -> Floats:
        """Return the most recently driven path (n, 2) if it ends at `pose`, or else no points."""
        path = np.array(self._path[-3 * _MAX_ENTRY_PATH_POINTS :]).reshape(-1, 3)[:, 1:]
        points = np.vstack((self._entry_path, path))[-_MAX_ENTRY_PATH_POINTS:]
        points = points[~np.isnan(points[:, 0])]
        return (
            points
            if len(points) and math.dist(points[-1], pose[:2]) < _PATH_END_TOLERANCE_M
            else create_empty_points()
        )

    def break_trail(self) -> None:
        """Start a new trail segment, which is not connected to the previous one."""
        self._trail.end_segment()

    def end_stage(self, observations: Observations, floor: Raster | None) -> None:
        """Merge a finished stage's `observations` and its FloorState raster `floor`."""
        self.observations = self.observations.merge_with(observations)
        # A stage's raster lacks the areas that earlier stages finished.
        if floor and self._job.tasks:
            floor = merge_rasters(self._floor, floor, prefer_later)
        if states := uncleaned_floor.mark_unmapped_floor(floor, observations.unmapped):
            self._parts = uncleaned_floor.find_uncleaned_parts(states)
            self._unreachable_m2 = uncleaned_floor.compute_unreachable_m2(states)
            self._floor = states if floor else self._floor
        self._bumps += self.stage_bumps
        self._backups += self.progress.backups
        self.stage_bumps, self.progress = 0, replace(self.progress, backups=0)
        self._stage_snapshot = len(self._trail), self.progress
        self._area_metrics.end_stage()
        self.break_trail()

    def discard_stage(self) -> None:
        """End a stage in which the robot was mislocalised. None of it counts as cleaned."""
        trail_length, self.progress = self._stage_snapshot
        self._trail.truncate(trail_length)
        self._area_metrics.discard_stage()
        self.end_stage(Observations(), None)

    def get_remaining_job(self) -> Job:
        """Return the job with its remaining time budget, cleaned trail and task progress."""
        budget_s = self._job.time_budget_s
        if budget_s:
            budget_s = max(budget_s - (self.elapsed_s - self._initial_summary.time_s), 1e-3)
        cleaned = self._trail.get_points() if self.is_cleaning else create_empty_points()
        job = replace(self._job, dock=self.dock, cleaned=cleaned, time_budget_s=budget_s)
        return replace(job, tasks=self._area_metrics.get_tasks())

    def get_resumable_job(self) -> Job | None:
        """Return what a later session could finish, or None if all requested tasks are done."""
        job = self.get_remaining_job()
        tasks = tuple(task for task, _ in job.get_unfinished_tasks() if not task.spare)
        return replace(job, tasks=tasks) if tasks or not job.tasks else None

    def end_job(self, now: float) -> None:
        """Record that the job ends at the Unix time `now`."""
        self._area_metrics.set_end_times(now)

    def get_incomplete_reason(self) -> Reason:
        """Return why the job is incomplete on arrival at the dock, or NO_REASON.

        Call it only then, since an area's last metre may lie on the route to the dock.
        """
        if not self._job.tasks:
            return self.progress.reason
        return (
            (self.progress.reason or FLOOR_LEFT)
            if self._area_metrics.has_unfinished_area()
            else NO_REASON
        )

    def build_record(self, outcome: Outcome, reason: Reason) -> SessionRecord:
        """Return the session's record so far, as if it ended with `outcome` and `reason`."""
        cleaned_m2, left_m2 = self.progress.cleaned_m2, self.progress.left_m2
        notes = [reason.text] if reason else []
        if self.is_cleaning and outcome is not Outcome.DONE and round(left_m2, 1):
            notes.append(f"{left_m2:.1f} m² is left")
        areas = self._area_metrics.get_results(reason)
        if self._job.selects_areas:
            notes += describe_unfinished_areas(areas)
        else:
            notes += uncleaned_floor.describe_parts(self._parts)
        summary = replace(
            self._initial_summary,
            outcome=outcome,
            reason="; ".join(notes),
            time_s=round(self.elapsed_s, 3),
            distance_m=self._initial_summary.distance_m + self._trail.driven_m,
            coverage=cleaned_m2 / (cleaned_m2 + left_m2) if cleaned_m2 else 0.0,
            cleaned_m2=cleaned_m2,
            left_m2=left_m2,
            unreachable_m2=self._unreachable_m2,
            parts=self._parts,
            areas=areas,
            bumps=self._bumps + self.stage_bumps,
            dirt_g=self.dirt_g,
            backups=self._backups + self.progress.backups,
        )
        path = np.array(self._path).reshape(-1, 3)
        return SessionRecord(summary, self.observations, path, self._floor)
