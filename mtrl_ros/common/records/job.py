"""The job sent to the planner, and the planner's progress report."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
import shapely

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.names import normalise_fields, normalise_name
from mtrl_ros.common.records.area import (
    UNASSIGNED_AREA,
    Area,
    AreaOutcome,
    AreaResult,
    AreaTask,
    Rules,
)
from mtrl_ros.common.records.reasons import (
    NO_REASON,
    Cause,
    Reason,
)

DOCK = "dock"  # the name of the place where a clean ends


def create_empty_points() -> Floats:
    return np.empty((0, 2))


@dataclass(frozen=True)
class Job:
    """A clean that ends at the dock or, if it has a goal, an errand that ends there."""

    dock: Pose
    goal: Pose | None = None  # a yaw of NaN leaves the final heading free
    place: str = ""  # the goal's name; values are remembered for named goals
    # A polygon; empty for the whole floor.
    zone: Floats = field(default_factory=create_empty_points)
    dirt_first: bool = False
    time_budget_s: float = 0.0  # 0 for no limit
    # Trail already driven with the tool on, for a resumed job. A NaN row separates segments.
    cleaned: Floats = field(default_factory=create_empty_points)
    areas: tuple[Area, ...] = ()  # All of the room's areas, with the rules in effect for this job.
    tasks: tuple[AreaTask, ...] = ()  # The areas to clean; if empty, the zone or the whole floor.
    rules: Rules = field(default_factory=Rules)  # The job's overrides of the areas' rules.
    # Names of the areas that `rules` applies to; if empty, all cleaned areas.
    named: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        normalise_fields(self, "place")
        object.__setattr__(self, "named", tuple(map(normalise_name, self.named)))

    @property
    def selects_areas(self) -> bool:
        """Whether the job requests specific areas rather than the whole floor or zone."""
        return bool(self.tasks) and all(task.name != UNASSIGNED_AREA for task in self.tasks)

    def compute_zone_fraction(self, area: Area) -> float:
        """Return the fraction of `area` that lies in the zone, or 1 if there is no zone."""
        if not len(self.zone):
            return 1.0
        zone = shapely.make_valid(shapely.Polygon(self.zone))
        return float(area.shape.intersection(zone).area / area.shape.area)

    def is_incomplete(self, result: AreaResult) -> bool:
        """Return whether `result` counts as incomplete for this job.

        An unreachable area is exempt unless the job selects specific areas.
        """
        is_exempt = result.cause is Cause.UNREACHABLE and not self.selects_areas
        return result.outcome is not AreaOutcome.DONE and not is_exempt

    def get_unfinished_tasks(self) -> list[tuple[AreaTask, Area]]:
        """Return the tasks that have passes left, each with its area."""
        areas = {area.name: area for area in self.areas}
        pairs = ((task, areas[task.name]) for task in self.tasks if task.name in areas)
        return [pair for pair in pairs if pair[0].passes_done < max(pair[1].rules.passes, 1)]


class Phase(StrEnum):
    """The planner's current phase, or the outcome of its stage."""

    WORKING = "working"
    RETURNING = "returning"
    DONE = "done"  # The robot is at the goal or the dock.
    FAILED = "failed"  # The robot cannot reach the goal or the dock.

    @property
    def is_terminal(self) -> bool:
        return self in (Phase.DONE, Phase.FAILED)


@dataclass(frozen=True)
class Progress:
    """The progress of a job, as estimated by the robot."""

    phase: Phase = Phase.WORKING
    cleaned_m2: float = 0.0
    left_m2: float = 0.0  # Requested but not cleaned, whether reachable or blocked today.
    remaining_s: float = 0.0
    backups: int = 0
    reason: Reason = NO_REASON  # Why the stage failed, or why the robot returned early.
    area: str = ""  # The area being cleaned or approached.
    areas: tuple[AreaResult, ...] = ()  # Current results, without times, bumps and dirt.
