"""Begins and ends the stages of a job on the explorer, the grid and the planner."""

import uuid
from dataclasses import replace

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.job import DOCK, Job, create_empty_points
from mtrl_ros.common.records.sensing import Bump
from mtrl_ros.jobs.backend import JobBackend, compute_floor_bounds
from mtrl_ros.jobs.metrics import JobMetrics
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.memory.layers import PackedMemory


class StageRunner:
    """Owns the running stage on `backend`. `store_client` gives the room's areas and cliffs.

    A job begins a new stage whenever the grid and the plan are rebuilt: at its start, and after
    charging, an emergency stop, a change of areas, a crash or a failed docking attempt.
    """

    def __init__(self, backend: JobBackend, store_client: StoreClient) -> None:
        self.stage = ""  # The running stage's ID; empty if none runs.
        self.planned_dock = Pose()  # The dock pose at which the latest stage's plan ends.
        self._backend, self._store_client = backend, store_client
        self._memory = PackedMemory()
        self._is_stage_stale = self._are_areas_stale = False

    @property
    def can_continue(self) -> bool:
        """Whether a stage runs, and its grid and plan are still valid."""
        return bool(self.stage) and not self._is_stage_stale

    def set_memory(self, memory: PackedMemory) -> None:
        """Build the priors of later stages from `memory`."""
        self._memory = memory

    def invalidate_stage(self) -> None:
        """Require a new stage before the job continues."""
        self._is_stage_stale = True

    def invalidate_areas(self) -> None:
        """Require a new stage, with the room's areas fetched from the store again."""
        self._are_areas_stale = self._is_stage_stale = True

    def build_stage_job(self, metrics: JobMetrics, *, is_return_only: bool) -> Job:
        """Apply the room's current areas to `metrics`, and return the next stage's job.

        That is an errand to the dock if `is_return_only`, or if all tasks are finished.
        """
        if self._are_areas_stale:
            self._are_areas_stale = not self._store_client.refresh_room(metrics.room)
        areas = self._store_client.get_areas(metrics.room)
        metrics.update_areas(areas, compute_floor_bounds(self._backend))
        job = metrics.get_remaining_job()
        if is_return_only or (job.tasks and not job.get_unfinished_tasks()):
            return Job(job.dock, goal=job.dock, areas=job.areas)
        return replace(job, goal=job.dock) if job.place == DOCK else job

    def begin_stage(self, job: Job, metrics: JobMetrics, pose: Pose, dock_outline: Floats) -> None:
        """Begin a stage. Raises MtrlError if the backend rejects it.

        Args:
            job: The result of `build_stage_job`.
            metrics: The job's metrics, with the observations of its earlier stages.
            pose: The robot's pose.
            dock_outline: The corners (4, 2) of a dock to avoid, in metres; or no rows.
        """
        self.stage = self._start_backend_stage(job, metrics, pose, dock_outline)
        self._is_stage_stale, self.planned_dock = False, job.dock

    def validate_job(self, metrics: JobMetrics, pose: Pose) -> None:
        """Raise MtrlError if the backend rejects the zone or the tasks of `metrics`, at `pose`."""
        job = metrics.get_remaining_job()
        if len(job.zone) or job.get_unfinished_tasks():
            trial_stage = self._start_backend_stage(job, metrics, pose, create_empty_points())
            self._backend.collect_stage(trial_stage)

    def end_stage(self, metrics: JobMetrics) -> None:
        """End the running stage, if there is one, and merge its results into `metrics`."""
        if self.stage:
            stage, self.stage = self.stage, ""
            observations, floor = self._backend.collect_stage(stage)
            self._store_client.cliffs.add_observation(metrics.room, observations.cliff)
            metrics.end_stage(observations, floor)

    def discard_stage(self, metrics: JobMetrics) -> None:
        """End the running stage, whose poses were wrong, and remove its progress from `metrics`."""
        self._backend.collect_stage(self.stage)
        self.stage = ""
        metrics.discard_stage()

    def collect_observations(self, room: str) -> Observations:
        """Return the running stage's observations of `room` so far. The stage continues."""
        observations, _ = self._backend.collect_stage(self.stage, goes_on=True)
        self._store_client.cliffs.add_observation(room, observations.cliff)
        return observations

    def add_cliff(self, room: str, pose: Pose, bump: Bump) -> None:
        """Write the cliff of `bump`, detected from `pose` in `room`, to the robot's disk."""
        floor_bounds = compute_floor_bounds(self._backend)
        self._store_client.cliffs.add_detection(room, pose, bump, floor_bounds)

    def _start_backend_stage(
        self, job: Job, metrics: JobMetrics, pose: Pose, dock_outline: Floats
    ) -> str:
        """Build the priors, start a stage on the backend, and return the stage's ID."""
        priors = self._backend.build_priors(job, self._memory)
        priors = replace(
            priors,
            cliff=self._store_client.cliffs.merge_known(metrics.room, priors.cliff),
            dock_outline=dock_outline,
            way_in=metrics.get_entry_path(pose),
        )
        stage = uuid.uuid4().hex
        self._backend.begin_stage(stage, job, priors.resume_from(metrics.observations, job.cleaned))
        return stage
