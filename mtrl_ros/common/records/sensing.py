"""Vendor-independent sensor readings and pose estimates."""

import math
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose

# The standard deviation of a range is RANGE_NOISE_M + RANGE_NOISE_PER_M * range, which is typical
# of low-cost triangulation lidars.
RANGE_NOISE_M, RANGE_NOISE_PER_M = 0.007, 0.01

_SMOOTHING_RADIUS_M = 0.012  # half a cell of the grid
_SURFACE_TOLERANCE_M = 0.04  # Four standard deviations of a short range.
# Index offsets of the beams on each side that a short range is averaged with.
_NEIGHBOUR_OFFSETS = np.arange(1, 4)[:, None]


@dataclass(frozen=True)
class Scan:
    """One lidar sweep in the body's frame. A beam with no return has the range NaN."""

    time_s: float  # the stamp, on the lidar's clock
    origin: tuple[float, float]
    bearings_rad: Floats
    ranges_m: Floats
    duration_s: float = 0.0  # Sweep duration reported by the message.
    range_max_m: float = math.inf
    range_min_m: float = 0.0

    @classmethod
    def from_lidar(
        cls,
        time_s: float,
        ranges_m: Floats,
        *,
        angle_min_rad: float,
        angle_step_rad: float,
        range_min_m: float,
        range_max_m: float,
        mount: Pose,
        upside_down: bool = False,
        duration_s: float = 0.0,
    ) -> "Scan":
        """Build a body-frame scan from raw lidar ranges.

        Args:
            time_s: The message stamp.
            ranges_m: One range per beam. 0, NaN, inf and values outside
                [`range_min_m`, `range_max_m`) all mean no return.
            angle_min_rad: Angle of the first beam in the lidar's frame.
            angle_step_rad: Angle increment between beams.
            mount: Pose of the lidar in the body frame.
            upside_down: Whether the lidar is inverted, which negates its angles.
            duration_s: Sweep duration reported by the message.
        """
        ranges = np.asarray(ranges_m, np.float64)
        has_return = (ranges > 0) & (ranges >= range_min_m) & (ranges < range_max_m)
        angles = angle_min_rad + angle_step_rad * np.arange(len(ranges))
        bearings = mount.yaw + (-angles if upside_down else angles)
        ranges = np.where(has_return, ranges, np.nan)
        origin = mount.x, mount.y
        return cls(time_s, origin, bearings, ranges, duration_s, range_max_m, range_min_m)

    @property
    def step_rad(self) -> float:
        """The angle increment between beams; negative if they are listed clockwise."""
        bearings = self.bearings_rad
        return float(bearings[-1] - bearings[0]) / max(len(bearings) - 1, 1)

    @cached_property
    def filtered_ranges_m(self) -> Floats:
        """The ranges with mixed returns removed and short ranges smoothed."""
        return _smooth_ranges(_remove_mixed_returns(self.ranges_m), abs(self.step_rad))

    @cached_property
    def endpoints(self) -> Floats:
        """The beam endpoints (n, 2), each in the body frame at that beam's own time."""
        directions = _compute_directions(np.asarray(self.bearings_rad, float).tobytes())
        endpoints = self.filtered_ranges_m * directions + complex(*self.origin)
        return endpoints.astype(complex, copy=False).view(float).reshape(-1, 2)


@lru_cache(maxsize=32)  # a lidar has a few beam counts, and repeats their bearings
def _compute_directions(bearing_bytes: bytes) -> NDArray[np.complex128]:
    """Return the unit vectors of the float64 bearings in `bearing_bytes`."""
    return np.exp(1j * np.frombuffer(bearing_bytes))


def _remove_mixed_returns(ranges_m: Floats) -> Floats:
    """Return `ranges_m` with NaN for beams that fall between an edge and its background.

    A wall at a glancing angle also puts each range between its neighbours', but in even steps.
    """
    beams = (ranges_m > 0).nonzero()[0]
    returns_m = ranges_m[beams]
    steps = returns_m[1:] - returns_m[:-1]
    first, second, third, fourth = steps[:-3], steps[1:-2], steps[2:-1], steps[3:]
    is_rising = second > 0
    near_step = np.where(is_rising, second, -third)
    previous_step = np.where(is_rising, first, -fourth)
    is_mixed = (second * third > 0) & (near_step > 3 * previous_step)
    is_mixed &= near_step > 3 * (RANGE_NOISE_M + RANGE_NOISE_PER_M * returns_m[2:-2])
    ranges_m = ranges_m.copy()
    ranges_m[beams[2:-2][is_mixed]] = np.nan
    return ranges_m


def _smooth_ranges(ranges_m: Floats, step_rad: float) -> Floats:
    """Average each short range with neighbouring beams that hit within about a centimetre of it.

    Neighbours are included in symmetric pairs and only on the same surface, to preserve thin legs.
    """
    near_beams = (ranges_m * step_rad < _SMOOTHING_RADIUS_M).nonzero()[0]
    if not len(near_beams):
        return ranges_m
    centre = ranges_m[near_beams]
    before = ranges_m.take(near_beams - _NEIGHBOUR_OFFSETS, mode="wrap")
    after = ranges_m.take(near_beams + _NEIGHBOUR_OFFSETS, mode="wrap")
    is_included = np.abs(before - centre) + np.abs(after - centre) < 2 * _SURFACE_TOLERANCE_M
    is_included &= centre * step_rad * _NEIGHBOUR_OFFSETS < _SMOOTHING_RADIUS_M
    neighbours_m = np.add.reduce(np.where(is_included, before + after, 0.0))
    smoothed = ranges_m.copy()
    smoothed[near_beams] = (centre + neighbours_m) / (1 + 2 * np.add.reduce(is_included))
    return smoothed


@dataclass(frozen=True)
class ScanTiming:
    """When a scan's beams were taken, on the odometry's clock."""

    offset_s: float = 0.0  # from the stamp to the middle of the sweep
    sweep_s: float = 0.0  # from the first listed beam to the last; negative in reverse time order


@dataclass(frozen=True)
class DeskewedScan:
    """A motion-compensated scan in the body frame at `time_s`. A beam with no return is NaN."""

    time_s: float  # the middle of the sweep, on the odometry's clock
    origins: Floats  # (n, 2): where the lidar was for each beam
    endpoints: Floats  # (n, 2)
    ranges_m: Floats


@dataclass(frozen=True)
class Odometry:
    """The base's continuous but drifting motion estimate, in the `odom` frame."""

    time_s: float
    pose: Pose
    speed_m_s: float
    turn_rad_s: float


@dataclass(frozen=True)
class Bump:
    """A contact at a bumper zone's centre, or a cliff at a sensor's position, in the body frame."""

    time_s: float
    x: float
    y: float
    cliff: bool = False
    stall: bool = False  # Inferred from a stall, with no bumper zone pressed.


class TrackingState(StrEnum):
    """The localisation state. The robot drives and learns only while it is GOOD."""

    GOOD = "good"
    SEARCHING = "searching"  # Scan matching has failed, and relocalisation is in progress.
    BLIND = "blind"  # the lidar returns nothing where the map has walls
    LOST = "lost"  # No pose matches; the earlier poses were correct.
    MISPLACED = "misplaced"  # No pose matches, and the earlier poses were wrong too.


@dataclass(frozen=True)
class CorrectedPose:
    """The pose at the time of one scan, corrected by scan matching."""

    time_s: float
    pose: Pose
    odom_in_map: Pose
    timing: ScanTiming = ScanTiming()
    tracking: TrackingState = TrackingState.GOOD
    reason: str = ""  # Human-readable explanation when `tracking` is not GOOD.
    lacks: str = ""  # Other inputs that the grid needs before the robot may move.
