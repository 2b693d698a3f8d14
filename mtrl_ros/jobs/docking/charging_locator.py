"""Locates the dock of a base without dock actions, from the pose at which it charges."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.job import DOCK
from mtrl_ros.jobs.places import DOCK_TOLERANCE_M, PlaceRegistry, is_near_dock
from mtrl_ros.memory.places import PlaceSource

_MIN_READINGS = 3  # Rejects one outlier at any publishing rate.
_SETTLE_S = 5.0  # A battery may report charging for a moment after it leaves the dock.
_FULL_LAG_S = 10.0  # The longest that a correct status stays FULL after leaving the dock.
_MAX_FULL_DISCHARGE = 0.02  # A battery that loses more while it reports FULL is not on a dock.


class ChargingReading(NamedTuple):
    """A battery reading, with the robot's pose at its time."""

    time_s: float
    pose: Pose | None  # None if the pose is unreliable.
    charge: float  # From 0 to 1.
    is_charging: bool
    is_full: bool = False  # The battery's status is FULL.


@dataclass
class _FullInterval:
    """Consecutive readings with the status FULL. `pose` and `charge` are those of the first."""

    pose: Pose
    charge: float
    room: str
    previous_dock: tuple[Pose, PlaceSource] | None = None
    departure_s: float | None = None
    is_refuted: bool = False


class ChargingPoseTracker:
    """Tracks the pose, within `tolerance_m`, at which consecutive readings report charging."""

    def __init__(self, tolerance_m: float) -> None:
        self.is_confirmed = False
        self._tolerance_m = tolerance_m
        self._pose: Pose | None = None
        self._since_s, self._reading_count, self._has_moved = 0.0, 0, False

    def add_reading(self, time_s: float, pose: Pose, *, charging: bool) -> None:
        """Record whether the robot is `charging` at `pose` at `time_s`."""
        if not (charging and self._is_near(pose)):
            self._has_moved = charging and self._pose is not None
            self._pose, self._since_s, self._reading_count = pose if charging else None, time_s, 0
        self._reading_count += 1
        self.is_confirmed = (
            self._reading_count >= _MIN_READINGS and time_s - self._since_s >= _SETTLE_S
        )

    def is_charging_at(self, pose: Pose) -> bool:
        """Return whether the robot is charging at `pose`.

        A job cannot wait for confirmation, so it suffices that the charging began at `pose`.
        """
        began_at_pose = self._reading_count > 1 and not self._has_moved
        return self._is_near(pose) and (self.is_confirmed or began_at_pose)

    def _is_near(self, pose: Pose) -> bool:
        return self._pose is not None and pose.distance_to(self._pose) < self._tolerance_m


class ChargingLocator:
    """Saves the pose at which the robot stands and charges as the place `dock` in `places`.

    The status FULL counts as charging, but some bases keep reporting it off the dock. If it
    outlasts a departure or a discharge, the dock that was learned from it is reverted.
    """

    def __init__(self, places: PlaceRegistry) -> None:
        self._places = places
        self._tracker = ChargingPoseTracker(DOCK_TOLERANCE_M)
        self._full: _FullInterval | None = None

    def find_dock(self, room: str, pose: Pose) -> Pose | None:
        """Return the dock of `room` for a job that starts at `pose`; None if it is unknown.

        If the robot is charging at `pose`, that is first saved as a sensed dock.
        """
        if self.is_charging_at(pose):
            self._places.update_dock(room, pose, PlaceSource.SENSED)
        return self._places.get_dock(room)

    def is_charging_at(self, pose: Pose) -> bool:
        """Return whether the latest readings show that the robot is charging at `pose`."""
        return self._tracker.is_charging_at(pose)

    def add_reading(
        self, room: str, reading: ChargingReading, can_save: Callable[[], bool]
    ) -> bool:
        """Update the dock of `room` from `reading`. Returns whether the dock may have changed.

        `can_save` returns whether the robot is known to be in `room`. It may be slow, and is
        called once when charging is confirmed away from the known dock.
        """
        time_s, pose, charge, is_charging, is_full = reading
        if not is_full:
            self._full = None
        if pose is None:
            self._tracker.add_reading(time_s, Pose(), charging=False)
            return False
        if is_full:
            is_charging = self._check_full_on_dock(room, time_s, pose, charge)
        was_confirmed = self._tracker.is_confirmed
        self._tracker.add_reading(time_s, pose, charging=is_charging)
        is_newly_confirmed = self._tracker.is_confirmed and not was_confirmed
        if is_newly_confirmed and self._places.is_new_dock(room, pose) and can_save():
            self._places.update_dock(room, pose, PlaceSource.SENSED)
            return True
        return is_full  # The status FULL may have reverted the dock.

    def _check_full_on_dock(self, room: str, time_s: float, pose: Pose, charge: float) -> bool:
        """Return whether the status FULL at `time_s` shows a dock of `room` at `pose`."""
        if self._full is None:
            self._full = _FullInterval(pose, charge, room)
        full = self._full
        dock = self._places.get_dock(full.room)
        is_dock_elsewhere = dock is None or not is_near_dock(full.pose, dock)
        if dock and is_dock_elsewhere:
            full.previous_dock = dock, self._get_dock_source(full.room)
        if full.departure_s is None and not is_near_dock(pose, full.pose):
            full.departure_s = time_s
        is_stale = full.departure_s is not None and abs(time_s - full.departure_s) > _FULL_LAG_S
        if not full.is_refuted and (is_stale or charge < full.charge - _MAX_FULL_DISCHARGE):
            full.is_refuted = True
            if not is_dock_elsewhere and self._get_dock_source(full.room) is PlaceSource.SENSED:
                self._revert_dock(full)
        return full.departure_s is None and not full.is_refuted

    def _get_dock_source(self, room: str) -> PlaceSource:
        """Return SAVED or else SENSED, since an assumed dock cannot replace a sensed one."""
        dock = self._places.get_stored_dock(room)
        is_saved = dock is not None and dock.source is PlaceSource.SAVED
        return PlaceSource.SAVED if is_saved else PlaceSource.SENSED

    def _revert_dock(self, full: _FullInterval) -> None:
        if full.previous_dock:
            with suppress(MtrlError):  # On a full disk, the reverted dock is still used.
                self._places.save_place(full.room, DOCK, *full.previous_dock)
