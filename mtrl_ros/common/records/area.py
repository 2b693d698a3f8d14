"""Areas of a room's map, their cleaning rules, and their per-job results."""

import logging
import math
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from functools import cache, cached_property
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import add_error_context, parse_number, quote_value, validate_name
from mtrl_ros.common.names import normalise_fields
from mtrl_ros.common.polygons import check_polygon, compute_convex_hull, is_self_intersecting
from mtrl_ros.common.records.reasons import Cause

_log = logging.getLogger(__name__)

MAX_AREAS, MAX_CORNERS, MAX_PASSES = 2_000, 10_000, 4
UNASSIGNED_AREA = "*"  # Name, within a job, of all floor that belongs to no area.
MIN_SPEED_M_S = 0.05  # Below this speed, driving cannot be distinguished from a stall.


class Access(StrEnum):
    """What the robot may do in an area."""

    UNSET = ""  # Treated as CLEAN.
    CLEAN = "clean"
    CROSS = "cross"  # May be crossed with the tool off.
    KEEP_OUT = "keep_out"


class LanePattern(StrEnum):
    """The pattern of coverage lanes in an area."""

    UNSET = ""  # Treated as QUICKEST.
    QUICKEST = "quickest"
    STRAIGHT = "straight"  # Parallel lanes in one direction.


@dataclass(frozen=True)
class Rules:
    """Cleaning rules for an area. A field that is 0 or empty is unset."""

    passes: int = 0  # Number of passes; each runs across the previous one.
    access: Access = Access.UNSET
    speed_m_s: float = 0.0
    lanes: LanePattern = LanePattern.UNSET

    def __post_init__(self) -> None:
        parse_number(self.passes, "passes", 0, MAX_PASSES)
        if self.speed_m_s:
            parse_number(self.speed_m_s, "speed_m_s", MIN_SPEED_M_S)

    @property
    def is_cleaned(self) -> bool:
        return self.access in (Access.UNSET, Access.CLEAN)

    @property
    def needs_fixed_direction(self) -> bool:
        """Whether the lanes must run in a fixed direction."""
        return self.passes > 1 or self.lanes is LanePattern.STRAIGHT

    def apply_overrides(self, overrides: "Rules") -> "Rules":
        """Return these rules with every field that is set in `overrides` replaced."""
        return Rules(
            **{name: getattr(overrides, name) or value for name, value in vars(self).items()}
        )

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Rules":
        return replace(
            cls(**values), access=Access(values["access"]), lanes=LanePattern(values["lanes"])
        )


@dataclass(frozen=True, eq=False)
class Area:
    """A named polygon of the map, such as a kitchen or guest room 203."""

    name: str
    polygon: Floats  # (n, 2) corners in the map frame
    rules: Rules = field(default_factory=Rules)
    soiling: float = 0.0  # In g/m² per day; 0 to estimate it from the dirt collected.
    layout: str = ""  # Name shared by identically furnished areas; empty to match them by shape.

    def __post_init__(self) -> None:
        with add_error_context(
            f"the area {quote_value(validate_name(self.name, "an area's name"))}"
        ):
            if self.polygon.shape[1:] != (2,) or not 3 <= len(self.polygon) <= MAX_CORNERS:
                raise MtrlError(f"its polygon needs 3 to {MAX_CORNERS:,} corners of x and y")
            parse_number(np.abs(self.polygon).max(), "each coordinate")
            parse_number(self.soiling, "soiling", 0)
            if self.layout:
                validate_name(self.layout, "layout")
            check_polygon(self.polygon, "its polygon")
            if not self.shape.area:
                raise MtrlError("its polygon encloses no floor")
        normalise_fields(self, "name", "layout")

    @cached_property
    def shape(self) -> BaseGeometry:
        return shapely.make_valid(shapely.Polygon(self.polygon))

    def to_json(self) -> dict[str, Any]:
        values = {"name": self.name, "polygon": self.polygon.tolist(), "rules": asdict(self.rules)}
        return values | {"soiling": self.soiling, "layout": self.layout}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Area":
        """Load a stored area from `values`.

        Earlier versions stored self-intersecting polygons. Such a polygon is replaced with its
        convex hull, which contains the intended polygon whatever the order of the corners.
        """
        polygon, rules = np.array(values["polygon"], float), Rules.from_json(values["rules"])
        if is_self_intersecting(polygon):
            _warn_of_convex_hull(values["name"])
            polygon = compute_convex_hull(polygon)
        return cls(values["name"], polygon, rules, values["soiling"], values["layout"])


@cache  # once for each name, although areas are loaded several times in each job
def _warn_of_convex_hull(name: str) -> None:
    _log.warning(
        "the stored polygon of the area %s crosses itself, so its convex hull is used; redraw it",
        quote_value(name),
    )


@dataclass(frozen=True)
class AreaTask:
    """An area that a job must clean, with the progress of its passes."""

    name: str
    rank: int = 0  # Lower ranks are cleaned first; equal ranks in the quickest order.
    passes_done: int = 0
    pass_from: int = 0  # Row of `Job.cleaned` at which the current pass began.
    spare: bool = False  # Optional: cleaned only if time remains.

    def __post_init__(self) -> None:
        normalise_fields(self, "name")


class AreaOutcome(StrEnum):
    """The outcome of one area in a job."""

    DONE = "done"
    PARTIAL = "partial"
    MISSED = "missed"  # Almost none of the area was cleaned.


@dataclass(frozen=True)
class AreaResult:
    """The result for one area in one job, as estimated by the robot."""

    name: str
    outcome: AreaOutcome = AreaOutcome.MISSED
    cause: Cause = Cause.NONE  # Why the outcome is not DONE.
    reason: str = ""
    coverage: float = 0.0
    cleaned_m2: float = 0.0
    left_m2: float = 0.0
    passes: int = 0  # Number of completed passes.
    started_at: float = 0.0  # Unix time; 0 if the robot never worked there
    ended_at: float = 0.0  # Unix time; the end of the job if the robot never worked there.
    time_s: float = 0.0  # Time spent working in the area.
    bumps: int = 0
    dirt_g: float = 0.0

    def __post_init__(self) -> None:
        normalise_fields(self, "name")

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"outcome": self.outcome.value, "cause": self.cause.value}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "AreaResult":
        outcome, cause = AreaOutcome(values["outcome"]), Cause(values["cause"])
        return replace(cls(**values), outcome=outcome, cause=cause)


@dataclass(frozen=True)
class AreaStatistics:
    """Statistics from past jobs that determine when an area is due. NaN means unknown."""

    name: str
    cleaned_at: float = math.nan  # the mean Unix time at which its floor was last cleaned
    soiling: float = math.nan  # In g/m² per day.
    time_s: float = math.nan  # Duration of one pass.
    floor_m2: float = math.nan
