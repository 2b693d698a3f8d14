"""The interfaces that a session depends on, implemented by local objects or by ROS clients."""

import time
from collections.abc import Collection
from typing import Protocol

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.job import Job
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.memory.layers import PackedMemory
from mtrl_ros.memory.places import Place, RoomPlaces
from mtrl_ros.memory.records import SessionRecord


class NoResponseError(MtrlError):
    """A component is down or unreachable."""


class StoreBackend(Protocol):
    """The store's operations that a session uses. `Store` documents them."""

    def load_packed_memory(self, room: str, goals: list[str]) -> PackedMemory:
        """Return the compressed memory of `room`, with the value layers of `goals`."""

    def commit(self, record: SessionRecord) -> int:
        """Store `record`, and return its session number."""

    def sync_places(self, room: str, places: Collection[Place]) -> RoomPlaces:
        """Store the newer of `places`, and return all places and areas of `room`."""


class JobBackend(Protocol):
    """A session's interface to the explorer, the grid and the planner."""

    def get_missing_inputs(self) -> str:
        """Return the components that are not available yet, as text; empty if all are."""

    def is_store_available(self) -> bool: ...

    def save_recording(self) -> None:
        """Save the last minutes of sensor data, if recording is enabled."""

    def get_floor_map(self) -> OccupancyMap: ...

    def build_priors(self, job: Job, memory: PackedMemory) -> Priors:
        """Return the priors for a stage of `job`, computed from `memory`."""

    def begin_stage(self, stage: str, job: Job, priors: Priors) -> None:
        """Start `stage`: rebuild the grid and the plan for `job` from `priors`."""

    def collect_stage(
        self, stage: str, goes_on: bool = False
    ) -> tuple[Observations, Raster | None]:
        """End `stage`, and return its surviving observations and its FloorState raster.

        With `goes_on`, the stage continues and only the sensed observations are returned.
        """

    def get_unix_time(self) -> float | None:
        """Return the Unix time in the room, or None in a simulated world without a clock."""


class DockingClient(Protocol):
    """The interface to a base with dock actions, which docks and undocks autonomously."""

    @property
    def is_docked(self) -> bool: ...

    def start(self, *, dock: bool) -> None:
        """Start docking if `dock` is True, or else undocking."""

    def is_finished(self) -> bool:
        """Return whether the action has succeeded. Raises MtrlError if it failed."""

    def cancel(self) -> None: ...


def get_room_time(backend: JobBackend) -> float:
    """Return the Unix time of `backend`, or this computer's if its world has no clock."""
    return backend.get_unix_time() or time.time()


def compute_floor_bounds(backend: JobBackend) -> Floats:
    """Return the lowest and highest corner (2, 2) of the floor on `backend`'s map, in metres."""
    return backend.get_floor_map().compute_floor_bounds()
