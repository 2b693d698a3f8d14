"""The coverage state of the floor after a clean."""

from dataclasses import dataclass
from enum import IntEnum


class FloorState(IntEnum):
    """The coverage state of a cell. The values are persisted; non-floor cells hold NaN."""

    CLEANED = 0
    SKIPPED = 1  # A sliver skipped because it was not worth the time.
    NOT_REACHED = 2  # the job ended first
    SHUT_OFF = 3  # Reachable on the map, but blocked today.
    COVERED = 4  # Occupied by an obstacle.
    ASSUMED = 5  # A remembered low obstacle was assumed present, without revalidation.
    UNMAPPED = 6  # Free according to the lidar, but not floor on the map.
    UNREACHABLE = 7  # Unreachable for the body even on the static map.


@dataclass(frozen=True)
class FloorPart:
    """A connected region of uncleaned floor. (`x`, `y`) is a point inside it."""

    state: FloorState
    x: float
    y: float
    area_m2: float
