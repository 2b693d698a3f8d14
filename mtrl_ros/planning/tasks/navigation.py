"""The task of driving to a pose: an errand's goal, or the dock."""

from dataclasses import replace

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.records.job import Job
from mtrl_ros.common.records.reasons import Cause, Reason
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.mapping.update import RoomUpdate
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.recovery.hypotheses import find_barriers
from mtrl_ros.planning.recovery.sequence import is_boxed_in
from mtrl_ros.planning.routing.router import Router
from mtrl_ros.planning.routing.transit import plan_transit
from mtrl_ros.planning.settings import PlannerSettings
from mtrl_ros.planning.tasks.task import Blockage, Task


class NavigationTask(Task):
    """Drives to a goal by the fastest route."""

    def __init__(
        self, costmap: Costmap, settings: PlannerSettings, job: Job, priors: Priors
    ) -> None:
        """Navigate on `costmap` to the goal of `job`, or to its dock if it has no goal.

        The route values in `priors` must be those of that destination.
        """
        goal, is_errand = job.goal or job.dock, job.goal is not None
        router = Router(
            costmap, np.array(goal[:2]), priors, settings.lookahead_levels, is_errand=is_errand
        )
        super().__init__(costmap, router, goal)
        self._settings, self._job, self._priors = settings, job, priors

    def plan_path(self, update: RoomUpdate, head: Floats, tail: Floats) -> Floats | None:
        return plan_transit(self.costmap, self.router, head, tail)

    def find_blockage(self, position: Floats) -> Blockage:
        lattice, field = self.costmap.lattice, self.costmap.field
        reachable_mask = lattice.find_reachable_cells(field, position)
        goal_mask = lattice.find_reachable_cells(field, self.router.goal)
        barriers = list(find_barriers(self.costmap, reachable_mask, goal_mask))
        return Blockage(barriers, is_enclosed=True)

    def give_up(self, position: Floats, blockage: Blockage) -> Reason:
        if is_boxed_in(self.costmap, position):
            x, y = position
            return Reason(Cause.STUCK, f"stuck at ({x:.2f}, {y:.2f}): it is boxed in")
        name = "the dock" if self.goal == self._job.dock else self._job.place or "the goal"
        return Reason(Cause.UNREACHABLE, f"{name} is unreachable: there is no way to it")

    def get_return_task(self) -> "NavigationTask":
        if self.goal == self._job.dock:
            return self
        priors = replace(self._priors, value_mean=None, value_deviation=None)
        return NavigationTask(self.costmap, self._settings, replace(self._job, goal=None), priors)

    def has_route_changes(self) -> bool:
        return self.router.has_door_changes()

    def get_observations(self) -> Observations:
        """Return the doors, the route choices and, for a named place, the route values."""
        return self.router.get_observations(self._job.place)
