"""All tables of one room, and the operations that span several of them."""

from collections.abc import Collection

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import validate_name
from mtrl_ros.common.records.area import Area
from mtrl_ros.mapping.layers import MAP
from mtrl_ros.mapping.statistics.update_policy import LayerUpdate, select_update
from mtrl_ros.memory.areas import load_areas, save_areas
from mtrl_ros.memory.database import Database
from mtrl_ros.memory.layers import PackedMemory
from mtrl_ros.memory.local_robots import LocalRobots
from mtrl_ros.memory.places import Place, merge_places
from mtrl_ros.memory.records import SessionRecord
from mtrl_ros.memory.schema import ROOM_TABLES
from mtrl_ros.memory.tables.layers import LayerTable
from mtrl_ros.memory.tables.places import PlaceTable
from mtrl_ros.memory.tables.results import ResultTable
from mtrl_ros.memory.tables.sessions import SessionTable
from mtrl_ros.memory.tables.traces import TraceTable


def list_room_names(database: Database) -> set[str]:
    """Return the room names in the tables of `database`, without verifying checksums."""
    return {room for table in ROOM_TABLES for room in database.select_distinct(table, "room")}


class RoomTables:
    """The rows of `room` in `database`. The room need not exist yet."""

    def __init__(self, database: Database, room: str) -> None:
        self._database, self._room = database, room
        self.sessions = SessionTable(database, room)
        self.results = ResultTable(database, room)
        self.traces = TraceTable(database, room)
        self.layers = LayerTable(database, room)
        self.places = PlaceTable(database, room)

    @classmethod
    def from_name(cls, database: Database, room: str) -> "RoomTables":
        """Return the tables of `room`, a name from a user. Raises MtrlError if it is invalid."""
        return cls(database, validate_name(room, "the room's name"))

    def has_rows(self) -> bool:
        """Return whether any table has an intact row of the room."""
        return any(
            any(self._database.select_rows(table, "room = ?", self._room)) for table in ROOM_TABLES
        )

    def read_areas(self) -> tuple[Area, ...]:
        """Return the room's areas, or `LOST_AREAS` if both copies are corrupt."""
        return load_areas(self._database, self._room)

    def write_areas(self, areas: tuple[Area, ...], renames: dict[str, str]) -> None:
        """Replace the room's `areas`, and rename their results by `renames`, old name to new."""
        save_areas(self._database, self._room, areas)
        self.results.rename_areas(renames)

    def read_all_places(self, robots: LocalRobots) -> tuple[Place, ...]:
        """Return the stored places, merged with those that `robots` have not sent yet."""
        stored = self.places.read_places()
        return merge_places(
            [*stored, *robots.find_unsent_places(self._room, self.read_forgotten_at())]
        )

    def read_packed_memory(self, goals: Collection[str] | None) -> PackedMemory:
        """Return the room's compressed memory, with the value layers of `goals`, or all if None."""
        counts = self.sessions.read_counts()
        layers, layer_update_index = self.layers.read_packed_layers(goals)
        # The row of the session that last updated a layer may be corrupt.
        update_index = max(counts.update_index, layer_update_index)
        statistics = self.results.compute_statistics(area.name for area in self.read_areas())
        return PackedMemory(counts.sessions, update_index, layers, statistics)

    def add_session(self, record: SessionRecord) -> int:
        """Insert `record` unless its ID is stored already, and return its session number."""
        if record.path.shape[1:] != (3,):
            raise MtrlError(f"path must have shape (n, 3) for t, x, y, got {record.path.shape}")
        if (number := self.sessions.find_number(record.summary)) is not None:
            return number
        counts = self.sessions.read_counts()
        update = select_update(
            record.observations.to_layers(),
            self.layers.read_layer(MAP),
            counts.update_index,
            is_completed=record.summary.outcome.is_completed,
        )
        self.apply_update(update)
        number = counts.sessions + 1
        self.sessions.add_session(number, update.index, record.summary)
        self.traces.add_trace(number, record)
        return number

    def apply_update(self, update: LayerUpdate) -> None:
        """Store the layers that `update` changes."""
        if update.observations:
            self.layers.write_layers(update.compute_layers(self.layers.read_layer), update.index)

    def read_forgotten_at(self) -> float:
        """Return the Unix time of the latest `delete_all`; 0 if there was none."""
        rows = self._database.select_rows("forgotten", "room = ?", self._room)
        return max((timestamp for _, timestamp in rows), default=0.0)

    def delete_all(self, forgotten_at: float) -> None:
        """Delete the room's rows, and record the Unix time `forgotten_at` of the deletion."""
        for table in ROOM_TABLES:
            self._database.delete_rows(table, "room = ?", self._room)
        self._database.put_row("forgotten", self._room, forgotten_at)
