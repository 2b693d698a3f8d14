"""The task of cleaning the floor that a job requests."""

from dataclasses import replace

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.job import DOCK, Phase, Progress, create_empty_points
from mtrl_ros.common.records.reasons import Cause, Reason
from mtrl_ros.common.trail import Trail
from mtrl_ros.mapping.observations import Observations, merge_rasters
from mtrl_ros.mapping.update import RoomUpdate
from mtrl_ros.planning.coverage.coverage_planner import CoveragePlanner
from mtrl_ros.planning.recovery.hypotheses import find_barriers
from mtrl_ros.planning.tasks.navigation import NavigationTask
from mtrl_ros.planning.tasks.task import Blockage, Task

_ENCLOSED = Reason(Cause.SHUT_IN, "the robot is shut in")


class CoverageTask(Task):
    """Follows a `CoveragePlanner` until no reachable floor or no time is left."""

    def __init__(self, planner: CoveragePlanner, return_task: NavigationTask, trail: Trail) -> None:
        """Create the task.

        Args:
            planner: Plans the coverage path, with the costmap and the router of `return_task`.
            return_task: Navigates to the dock.
            trail: The path driven with the tool on. The caller extends it.
        """
        super().__init__(return_task.costmap, return_task.router, goal=None)
        self._planner, self._return_task = planner, return_task
        self._trail, self._recorded_count = trail, 0

    def plan_path(self, update: RoomUpdate, head: Floats, tail: Floats) -> Floats | None:
        self._record_trail()
        return self._planner.replan_path(update, head, tail)

    def find_blockage(self, position: Floats) -> Blockage:
        """Return what blocks the dock from `position` or, if nothing does, the remaining floor."""
        if self.router.plan_to_goal(position) is None:
            return self._return_task.find_blockage(position)
        costmap, planner = self.costmap, self._planner
        reachable_mask = costmap.lattice.find_reachable_cells(costmap.field, position)
        barriers = find_barriers(costmap, reachable_mask, planner.tracker.find_blocked_cells())
        return Blockage([*barriers, *planner.take_barriers_to_retry()], is_enclosed=False)

    def give_up(self, position: Floats, blockage: Blockage) -> Reason:
        if blockage.is_enclosed:
            return _ENCLOSED
        self._planner.finish_coverage()
        return self._planner.reason

    def get_return_task(self) -> NavigationTask:
        return self._return_task

    @property
    def end_reason(self) -> Reason | None:
        return self._planner.reason if self._planner.is_over else None

    def can_resume(self, reason: Reason, position: Floats) -> bool:
        """Return whether `reason` has ceased to hold at `position`.

        That is so if the robot is no longer enclosed, or the door of an unfinished area has opened.
        """
        if reason == _ENCLOSED:
            return self.router.plan_to_goal(position) is not None
        return reason == self._planner.reason and self._planner.has_new_work(position)

    def find_tool_intervals(self, path: Floats) -> Floats:
        return self._planner.find_tool_intervals(path)

    def measure_progress(self, progress: Progress, position: Floats) -> Progress:
        planner, robot = self._planner, self.costmap.robot
        self._record_trail()
        cleaned_m2, left_m2 = planner.tracker.measure_coverage_m2()
        areas = planner.update_area_results(None if progress.phase.is_terminal else position)
        progress = replace(progress, cleaned_m2=cleaned_m2, left_m2=left_m2, area="", areas=areas)
        if progress.phase is not Phase.WORKING:
            return progress
        sweep_s = planner.compute_remaining_m2(progress) / (robot.cruise_m_s * robot.tool.width_m)
        remaining_s = max(progress.remaining_s, sweep_s * planner.tracker.compute_mean_slowdown())
        return replace(progress, area=planner.area_name, remaining_s=remaining_s)

    def set_thoroughness(self, thoroughness: float) -> None:
        """Use `thoroughness` for all planning from now on."""
        self._planner.set_thoroughness(thoroughness)

    def get_observations(self, *, optimise_tour: bool) -> Observations:
        """Return the doors and the dock's route values; with `optimise_tour`, the next tour too."""
        tour = self._planner.optimise_next_tour() if optimise_tour else create_empty_points()
        observations = self.router.get_observations(DOCK)
        # A door that delayed the job counts as closed at this time of day, even if it opened later.
        closed_doors = merge_rasters(observations.shut, self._planner.closed_doors, np.fmax)
        return replace(observations, tour=tour, shut=closed_doors)

    def get_floor_states(self) -> Raster:
        """Return the `FloorState` of each requested cell."""
        self._record_trail()
        return self._planner.tracker.get_floor_states()

    def _record_trail(self) -> None:
        """Pass the trail's new points to the tracker, with the last old one to connect them."""
        self._planner.tracker.record_trail(self._trail.get_points(max(self._recorded_count - 1, 0)))
        self._recorded_count = len(self._trail)
