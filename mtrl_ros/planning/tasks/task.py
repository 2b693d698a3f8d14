"""The interface between a `PathExecutor` and the task that it runs."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.job import Progress
from mtrl_ros.common.records.reasons import Reason
from mtrl_ros.mapping.update import RoomUpdate
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.recovery.hypotheses import Barrier
from mtrl_ros.planning.routing.router import Router


class Blockage(NamedTuple):
    """Why a task has no path."""

    barriers: list[Barrier]  # The obstacle hypotheses that recovery may override or wait for.
    is_enclosed: bool  # There is no route to the goal of the task's router.


class Task(ABC):
    """Decides where the robot drives on one costmap. Positions and paths are in the map frame.

    Attributes:
        goal: The pose at which the task is done; None if the task ends by `end_reason` instead.
    """

    def __init__(self, costmap: Costmap, router: Router, goal: Pose | None) -> None:
        self.costmap, self.router, self.goal = costmap, router, goal

    @abstractmethod
    def plan_path(self, update: RoomUpdate, head: Floats, tail: Floats) -> Floats | None:
        """Return the path (n, 2) from the end of `head`, or None if there is none.

        `head` is the committed part of the current path, and `tail` is the rest, which may be
        reused. `update` gives the time and the pose.
        """

    @abstractmethod
    def find_blockage(self, position: Floats) -> Blockage:
        """Return why `plan_path` found no path from `position`."""

    @abstractmethod
    def give_up(self, position: Floats, blockage: Blockage) -> Reason:
        """End the task at `position`, since recovery did not clear `blockage`, and return why.

        The stage fails if the cause is a failure. Otherwise the robot returns to the dock.
        """

    @abstractmethod
    def get_return_task(self) -> "Task":
        """Return the task that takes the robot to the dock when this one ends early or is over."""

    @property
    def end_reason(self) -> Reason | None:
        """Why the last `plan_path` ended the task, or None if the task continues."""
        return None

    def can_resume(self, reason: Reason, position: Floats) -> bool:
        """Return whether the task, which ended for `reason`, can continue from `position`."""
        return False

    def has_route_changes(self) -> bool:
        """Return whether an observation calls for replanning before the next periodic revision."""
        return False

    def find_tool_intervals(self, path: Floats) -> Floats:
        """Return the start and end distances (k, 2), in metres, of tool-on intervals on `path`."""
        return np.empty((0, 2))

    def measure_progress(self, progress: Progress, position: Floats) -> Progress:
        """Return `progress` with the task's own measurements, for a robot at `position`."""
        return progress
