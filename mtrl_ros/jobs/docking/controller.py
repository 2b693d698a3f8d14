"""A job's interface to the dock, for a base with or without dock actions."""

from collections.abc import Callable

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.common.records.job import create_empty_points
from mtrl_ros.jobs.backend import DockingClient
from mtrl_ros.jobs.docking.charging_locator import ChargingLocator, ChargingReading
from mtrl_ros.jobs.docking.operation import DockingOperation, DockingStatus
from mtrl_ros.jobs.docking.undocking_locator import UndockingLocator
from mtrl_ros.jobs.places import PlaceRegistry, is_near_dock


class DockingController:
    """Locates the dock, and runs one docking or undocking operation at a time.

    `client` is None unless the base has dock actions. `places` stores the dock, and `get_map`
    returns the current map. A dock pose is the pose at which a plan ends.
    """

    def __init__(
        self,
        client: DockingClient | None,
        places: PlaceRegistry,
        get_map: Callable[[], OccupancyMap],
    ) -> None:
        self._client, self._places = client, places
        self._charging_locator = ChargingLocator(places)
        self._undocking_locator = UndockingLocator(places, get_map)
        self._operation: DockingOperation | None = None

    @property
    def has_dock_actions(self) -> bool:
        return self._client is not None

    @property
    def needs_undocking(self) -> bool:
        """Whether the base has dock actions and reports that it is docked."""
        return self._client is not None and self._client.is_docked

    def is_docked(self, pose: Pose, dock: Pose) -> bool:
        """Return whether the robot at `pose` is docked. `dock` is the job's dock pose."""
        if self._client:
            return self._client.is_docked
        return is_near_dock(pose, dock) or self._charging_locator.is_charging_at(pose)

    # The dock's pose.

    def find_dock(self, room: str, pose: Pose) -> Pose | None:
        """Return the dock pose in `room` for a job that starts at `pose`; None if it is unknown."""
        if self._client:
            return self._undocking_locator.find_dock(room) or self._places.get_dock(room)
        return self._charging_locator.find_dock(room, pose)

    def get_current_dock(self, room: str, job_dock: Pose) -> Pose:
        """Return the pose that replaces `job_dock` after the place `dock` of `room` has changed.

        A base with dock actions keeps `job_dock`, the pose to which it undocked.
        """
        return job_dock if self._client else self._places.get_dock(room) or job_dock

    def compute_outline(self, room: str) -> Floats:
        """Return the corners (4, 2), in metres, of the dock to avoid in `room`; or no rows."""
        if self._client and not self._client.is_docked:
            return self._undocking_locator.compute_outline(room)
        return create_empty_points()

    def on_battery(self, room: str, reading: ChargingReading, can_save: Callable[[], bool]) -> bool:
        """Update the dock of `room`, as `ChargingLocator.add_reading` with `reading`, `can_save`.

        Returns whether the place `dock` may have changed.
        """
        return not self._client and self._charging_locator.add_reading(room, reading, can_save)

    # The dock actions.

    @property
    def has_operation(self) -> bool:
        """Whether an operation is open. It stays open between attempts, and during a pause."""
        return self._operation is not None

    @property
    def is_docking(self) -> bool:
        """Whether a docking operation is open."""
        return self._operation is not None and self._operation.is_docking

    @property
    def is_achieved(self) -> bool:
        """Whether the base reports the state that the open operation aims for."""
        return self._operation is not None and self._operation.is_achieved

    def start_docking(self) -> None:
        """Start a docking attempt. It counts towards the open operation, if there is one."""
        self._operation = self._operation or self._create_operation(dock=True)
        self._operation.start_attempt()

    def start_undocking(self, room: str, pose: Pose) -> None:
        """Start an undocking attempt. The first one stores the dock of `room` from `pose`."""
        if self._operation is None:
            self._undocking_locator.on_undock_started(room, pose)
            self._operation = self._create_operation(dock=False)
        self._operation.start_attempt()

    def poll_operation(self, time_s: float) -> DockingStatus:
        """Return the status at `time_s`. Raises MtrlError when the last attempt has failed."""
        return self._operation.poll_status(time_s) if self._operation else DockingStatus.BUSY

    def cancel_attempt(self) -> None:
        """Cancel the base's action. The operation stays open, and keeps its failure count."""
        if self._client:
            self._client.cancel()

    def finish_undocking(self, room: str, pose: Pose) -> Pose:
        """Close the operation, and return the dock pose in `room`. The robot is at `pose`."""
        self.close_operation()
        return self._undocking_locator.on_undock_finished(room, pose)

    def close_operation(self) -> None:
        self._operation = None

    def _create_operation(self, *, dock: bool) -> DockingOperation:
        if self._client is None:
            raise RuntimeError("the base has no dock actions")
        return DockingOperation(self._client, dock=dock)
