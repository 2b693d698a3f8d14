"""A job's request and its result."""

from dataclasses import dataclass, field

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import parse_number, validate_name
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.names import normalise_fields, normalise_name
from mtrl_ros.common.polygons import check_polygon
from mtrl_ros.common.records.area import MAX_AREAS, Rules
from mtrl_ros.common.records.job import create_empty_points
from mtrl_ros.memory.records import SessionRecord, Summary

MAX_ZONE_CORNERS = 10_000


@dataclass(frozen=True)
class Request:
    """A job request: an errand if it has a `place` or a `goal`, and otherwise a clean."""

    room: str
    place: str = ""
    goal: Pose | None = None
    zone: Floats = field(default_factory=create_empty_points)
    dirt_first: bool = False
    time_budget_s: float = 0.0
    areas: tuple[str, ...] = ()  # Area names. If empty, the zone or the whole floor is cleaned.
    in_order: bool = False  # Clean `areas` in the listed order instead of the quickest.
    # Select, from `areas` or from all, the highest-priority areas that fit the time budget.
    due: bool = False
    # Overrides the rules of the areas that are cleaned.
    rules: Rules = field(default_factory=Rules)

    def __post_init__(self) -> None:
        validate_name(self.room, "the room's name")
        if self.place:
            validate_name(self.place, "the name of a place")
        parse_number(self.time_budget_s, "the time budget", low=0)
        if self.goal:
            parse_number(self.goal.x, "the goal's x")
            parse_number(self.goal.y, "the goal's y")
        if len(self.areas) > MAX_AREAS:
            raise MtrlError(f"a job may name {MAX_AREAS:,} areas, not {len(self.areas):,}")
        for name in self.areas:
            validate_name(name, "an area's name")
        if len(self.zone) and (self.areas or self.due):
            raise MtrlError("a clean takes a zone or areas, not both")
        if self.due and (self.in_order or not self.rules.is_cleaned):
            raise MtrlError("`due` chooses the order itself, and only among areas to clean")
        if self.rules.access and not self.areas:
            raise MtrlError("the rule `access` needs the names of the areas that it is for")
        if len(self.zone):
            if not 3 <= len(self.zone) <= MAX_ZONE_CORNERS:
                raise MtrlError(
                    f"a zone needs 3 to {MAX_ZONE_CORNERS:,} corners, not {len(self.zone)}"
                )
            parse_number(np.abs(self.zone).max(), "each coordinate of the zone")
            check_polygon(self.zone, "the zone")
        normalise_fields(self, "room", "place")
        object.__setattr__(self, "areas", tuple(map(normalise_name, self.areas)))

    @property
    def is_errand(self) -> bool:
        return bool(self.place or self.goal)


@dataclass(frozen=True)
class Result:
    """The result of a finished job."""

    record: SessionRecord
    number: int  # The session's number in its room; 0 if it is not stored.


def describe_session(summary: Summary) -> str:
    """Return a one-line description of `summary`."""
    job = f"errand to {summary.place}" if summary.place else "job"
    text = f"{job} {summary.outcome.value} after {summary.time_s:.0f} s"
    if summary.cleaned_m2:
        text += f", {summary.cleaned_m2:.1f} m² cleaned"
    return f"{text}: {summary.reason}" if summary.reason else text
