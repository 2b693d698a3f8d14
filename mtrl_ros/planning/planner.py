"""The planner of one stage: maintains the costmap, and runs the job's task on it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.live_limits import LiveLimits
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.drive import DriveStatus, Plan
from mtrl_ros.common.records.floor import FloorState
from mtrl_ros.common.records.job import Job, Phase, Progress
from mtrl_ros.common.records.reasons import Reason
from mtrl_ros.common.robot import Robot
from mtrl_ros.common.trail import Trail
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.mapping.update import RoomUpdate
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.coverage.coverage_planner import CoveragePlanner
from mtrl_ros.planning.executor import PathExecutor
from mtrl_ros.planning.recovery.sequence import RecoverySequence
from mtrl_ros.planning.settings import PlannerSettings
from mtrl_ros.planning.speed_limits import SpeedLimits
from mtrl_ros.planning.tasks.coverage import CoverageTask
from mtrl_ros.planning.tasks.navigation import NavigationTask

# Less than half a cell, so that curves are rasterised where they were driven.
_TRAIL_SPACING_M = 0.01
_POSE_JUMP_M = 0.3  # More than the robot drives between two scans.


class Planner:
    """Plans one stage of a job: `apply_update` takes grid updates, and `update_plan` gives plans.

    The costmap, the task and the `PathExecutor` are created at the first complete update.
    """

    def __init__(
        self,
        robot: Robot,
        settings: PlannerSettings,
        job: Job,
        priors: Priors,
        coverage_factory: Callable[..., CoveragePlanner] = CoveragePlanner,
        *,
        limits: LiveLimits | None = None,
    ) -> None:
        """Create the planner of a stage.

        Args:
            robot: The robot, with the speed limits that it was started with.
            settings: The planner's parameters.
            job: What remains of the job.
            priors: What the memory predicts for this stage.
            coverage_factory: Creates the coverage planner. The benchmarks pass a baseline.
            limits: The current speed limits; None if those of `robot` never change.
        """
        self._robot, self._settings, self._job, self._priors = robot, settings, job, priors
        self._coverage_factory = coverage_factory
        self._limits, self._limits_revision = limits or LiveLimits(robot), 0
        self._speed_mask: Raster | None = None
        self._tool_trail = Trail(_TRAIL_SPACING_M, _POSE_JUMP_M, job.cleaned)
        self._costmap: Costmap | None = None
        self._task: CoverageTask | NavigationTask | None = None
        self._executor: PathExecutor | None = None
        # The reason of a `return_to_dock` that came before the first update.
        self._pending_return: Reason | None = None
        self._update_revision, self._started_s = 0, 0.0

    @property
    def progress(self) -> Progress:
        """The state of the stage, with the latest measurements."""
        if self._executor:
            return self._executor.progress
        if self._pending_return is None:
            return Progress()
        return Progress(Phase.RETURNING, reason=self._pending_return)

    def apply_update(self, update: RoomUpdate) -> bool:
        """Apply `update`. Return False, without applying it, if an earlier update is missing."""
        costmap, executor = self._costmap, self._executor
        if not update.complete and not (costmap and update.revision == self._update_revision + 1):
            return False
        if not (costmap and executor):
            self._started_s = update.time_s
            self._executor = executor = self._create_executor(update)
        elif update.complete and not costmap.has_same_tiles(update):
            executor.replace_task(self._reset_task(update))
        else:
            costmap.apply_update(update)
        self._update_revision = update.revision
        if executor.is_retracing:
            self._tool_trail.end_segment()
        else:
            self._tool_trail.add_pose(update.pose)
        executor.on_update(update)
        return True

    def update_plan(self, status: DriveStatus) -> Plan | None:
        """Return a new plan given the driver's `status`, or None if the last one still holds."""
        if self._limits_revision != self._limits.revision:
            self._on_limits_changed()
        return self._executor.update_plan(status) if self._executor else None

    def set_speed_mask(self, mask: Raster | None) -> None:
        """Apply the limits in `mask` (m/s) in addition to the areas'. Allowed at any time."""
        self._speed_mask = mask
        self._on_limits_changed()

    def set_thoroughness(self, thoroughness: float) -> None:
        """Use `thoroughness` for all planning from now on."""
        self._settings = replace(self._settings, thoroughness=thoroughness)
        if isinstance(self._task, CoverageTask):
            self._task.set_thoroughness(thoroughness)

    def return_to_dock(self, reason: Reason) -> None:
        """Stop cleaning, or abandon the errand, for `reason`.

        A call while the robot is already returning only prevents cleaning from resuming.
        """
        if self._executor:
            self._executor.return_to_dock(reason)
        elif self._pending_return is None:
            self._pending_return = reason

    def get_observations(self, *, optimise_tour: bool = True) -> Observations:
        """Return the observations for the store. An abandoned errand has none.

        With `optimise_tour` they include the tour for the next clean, which takes seconds.
        """
        task, executor = self._task, self._executor
        if isinstance(task, CoverageTask):
            return task.get_observations(
                optimise_tour=optimise_tour and self._settings.optimise_tour
            )
        if task and executor and executor.active_task is task:
            return task.get_observations()
        return Observations()

    def get_floor_states(self) -> Raster | None:
        """Return the `FloorState` of each requested cell, or None if no clean has begun."""
        return self._task.get_floor_states() if isinstance(self._task, CoverageTask) else None

    def get_debug_rasters(self) -> dict[str, Raster]:
        """Return rasters for RViz, by topic name."""
        rasters = self._executor.active_task.router.get_debug_rasters() if self._executor else {}
        if (floor := self.get_floor_states()) is not None:
            is_cleaned = floor.values == FloorState.CLEANED
            rasters["cleaned"] = Raster(
                floor.window, np.where(np.isnan(floor.values), np.nan, is_cleaned)
            )
        return rasters

    def _create_executor(self, update: RoomUpdate) -> PathExecutor:
        entry_trail = Trail(_TRAIL_SPACING_M, _POSE_JUMP_M)
        for x, y in self._priors.way_in.tolist():
            entry_trail.add_pose(Pose(x, y))
        recovery = RecoverySequence(self._settings.patience_s)
        executor = PathExecutor(self._reset_task(update), recovery, entry_trail, update)
        if self._pending_return is not None:
            executor.return_to_dock(self._pending_return)
        return executor

    def _reset_task(self, update: RoomUpdate) -> CoverageTask | NavigationTask:
        """Build a new costmap from the complete `update`, and return the job's task on it."""
        settings, job, priors = self._settings, self._job, self._priors
        self._costmap = costmap = Costmap(self._robot, update)
        self._apply_speed_limits(costmap)
        self._task = navigation = NavigationTask(costmap, settings, job, priors)
        if job.goal is None:
            planner = self._coverage_factory(
                costmap, navigation.router, settings, job, priors, self._started_s, self._limits
            )
            self._task = CoverageTask(planner, navigation, self._tool_trail)
        return self._task

    def _on_limits_changed(self) -> None:
        if self._costmap and self._executor:
            self._apply_speed_limits(self._costmap)
            self._executor.request_revision()

    def _apply_speed_limits(self, costmap: Costmap) -> None:
        self._limits_revision, cruise_m_s = self._limits.revision, self._limits.robot.cruise_m_s
        costmap.set_speed_limits(
            SpeedLimits(self._robot, costmap.window, self._job.areas, self._speed_mask, cruise_m_s)
        )
