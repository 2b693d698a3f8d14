"""The records of a finished session."""

from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Any

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.names import normalise_fields
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.area import AreaResult
from mtrl_ros.common.records.floor import FloorPart, FloorState
from mtrl_ros.mapping.observations import Observations


class Outcome(StrEnum):
    """How a session ended."""

    DONE = "done"
    PARTIAL = "partial"  # It returned to the dock with requested floor uncleaned.
    CANCELLED = "cancelled"
    FAILED = "failed"

    @property
    def is_completed(self) -> bool:
        """Whether the job ran to its end, and was not aborted."""
        return self in (Outcome.DONE, Outcome.PARTIAL)


@dataclass(frozen=True)
class Summary:
    """A session's stored summary, as the robot measured it."""

    id: str  # Unique, which makes commits idempotent.
    room: str
    robot: str
    place: str  # an errand's goal; empty for a clean
    outcome: Outcome
    reason: str
    started_at: float  # Unix time
    time_s: float
    distance_m: float
    coverage: float  # Fraction of the requested floor; 0 for an errand.
    cleaned_m2: float
    left_m2: float
    bumps: int
    dirt_g: float
    backups: int
    unreachable_m2: float = 0.0  # floor that the body can never reach
    parts: tuple[FloorPart, ...] = ()  # the floor that was not cleaned
    areas: tuple[AreaResult, ...] = ()
    scope: str = ""  # "floor", "zone", "areas", "due" or "errand"; empty before format 3

    def __post_init__(self) -> None:
        normalise_fields(self, "room", "place")

    @property
    def dated_at(self) -> float:
        """The Unix start time by the room's clock, which a simulated world may define."""
        times = (area.started_at or area.ended_at for area in self.areas)
        return min(filter(None, times), default=self.started_at)

    def to_json(self) -> dict[str, Any]:
        """Return the JSON form, with each part's state as its name."""
        parts = [
            {"state": part.state.name.lower()}
            | {key: float(getattr(part, key)) for key in ("x", "y", "area_m2")}
            for part in self.parts
        ]
        areas = [area.to_json() for area in self.areas]
        return asdict(self) | {"outcome": self.outcome.value, "parts": parts, "areas": areas}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Summary":
        """Build a summary from the JSON `values`. Fields that format 1 lacks get their defaults."""
        parts = tuple(
            FloorPart(**part | {"state": FloorState[part["state"].upper()]})
            for part in values.get("parts", ())
        )
        areas = tuple(map(AreaResult.from_json, values.get("areas", ())))
        return replace(cls(**values), outcome=Outcome(values["outcome"]), parts=parts, areas=areas)


@dataclass(frozen=True)
class SessionRecord:
    """Everything that a session commits to the store."""

    summary: Summary
    observations: Observations = field(default_factory=Observations)
    path: Floats = field(default_factory=lambda: np.empty((0, 3)))  # rows of t, x, y
    floor: Raster | None = None  # FloorState per cell, for a clean
