"""The objects, dirt and days of a simulated world."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

# The lidar and the bumper detect tall objects; only the bumper detects low ones. A cliff is a drop.
OBJECT_KINDS = ("tall", "low", "slow", "cliff")


class Box(NamedTuple):
    """A rectangle about its centre, in metres and radians."""

    x: float
    y: float
    width: float
    height: float
    yaw: float = 0.0


class Disc(NamedTuple):
    """A circle about its centre, in metres."""

    x: float
    y: float
    radius: float


@dataclass(frozen=True)
class WorldObject:
    """An obstacle or a patch of floor. Its `kind` is tall, low, slow or cliff."""

    kind: str
    shape: Box | Disc
    speed: float = 1.0  # The fraction of the commanded speed that slow floor delivers.
    # Intervals of job time in seconds; empty for always.
    during: tuple[tuple[float, float], ...] = ()
    dark: bool = False  # Absorbs the lidar's beams, so that a tall object gives no return.

    def is_present(self, job_s: float) -> bool:
        """Return whether the object is scheduled to be present `job_s` seconds into the job."""
        return not self.during or any(start_s <= job_s < end_s for start_s, end_s in self.during)


class DirtPile(NamedTuple):
    """A Gaussian distribution of dirt."""

    x: float
    y: float
    sigma_m: float
    grams: float


@dataclass(frozen=True)
class Day:
    """One day of a world: its movable objects, its dirt and its job."""

    objects: tuple[WorldObject, ...] = ()
    dirt: tuple[DirtPile, ...] = ()
    errand: str | None = None  # the place to drive to; None for a clean
    starts: datetime | None = None  # the local time at which its job begins
    soiling: dict[str, float] = field(default_factory=dict)  # Overrides the world's rates.
