"""The persistent memory of all rooms: observation statistics and a record of each session."""

import math
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import quote_value, validate_name
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.area import Area
from mtrl_ros.mapping.statistics.layer_statistics import crop_to_finite
from mtrl_ros.mapping.statistics.update_policy import LayerUpdate
from mtrl_ros.memory.areas import find_renames, require_intact_areas, validate_for_storage
from mtrl_ros.memory.database import Database
from mtrl_ros.memory.layers import PackedMemory
from mtrl_ros.memory.local_robots import LocalRobots
from mtrl_ros.memory.places import Place, RoomPlaces
from mtrl_ros.memory.records import SessionRecord, Summary
from mtrl_ros.memory.result_entry import ResultEntry, find_most_recent
from mtrl_ros.memory.room_memory import RoomMemory
from mtrl_ros.memory.room_transfer import RoomTransfer
from mtrl_ros.memory.schema import AREA_TABLES
from mtrl_ros.memory.tables.room import RoomTables, list_room_names
from mtrl_ros.memory.trace import Trace


def get_default_path(simulated: bool) -> Path:
    """Return the default memory file. `simulated` runs have their own, apart from real data."""
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    return data / "mtrl_ros" / ("simulated.sqlite" if simulated else "robot.sqlite")


class Store:
    """One memory file. Threads may share a store, and processes may share its file.

    Unsent data in the robots' state directories next to the file counts as part of the store.
    """

    def __init__(self, path: str | Path, *, create: bool = True) -> None:
        """Open the file `path`. If it is missing, `create` it or else raise MtrlError."""
        self.path = Path(os.path.expanduser(path))  # noqa: PTH111 - Path's raises on "~name"
        self._database = Database(self.path, create)
        self._robots = LocalRobots(self.path)

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    @property
    def damage(self) -> list[str]:
        """The corrupt items that were skipped since the file was opened or repaired."""
        return list(self._database.damage)

    def list_rooms(self) -> dict[str, int]:
        """Return each room's session count by name, including rooms that have no session yet."""
        with self._database.transaction():
            names = {
                room
                for room in list_room_names(self._database)
                if RoomTables(self._database, room).has_rows()
            }
            return {
                room: RoomTables(self._database, room).sessions.read_counts().sessions
                for room in sorted(names | self._robots.find_unsynced_rooms())
            }

    def count_sessions(self, room: str) -> int:
        """Return the number of sessions of `room`, including corrupt ones."""
        with self._open_room(room) as tables:
            return tables.sessions.read_counts().sessions

    def load_history(self, room: str, max_results: float = math.inf) -> dict[int, Summary]:
        """Return the summaries of `room` by session number, oldest first.

        It reads back from the latest, and stops after exceeding `max_results` area results.
        """
        with self._open_room(room) as tables:
            return tables.sessions.read_history(max_results)

    def load_summaries(self, room: str) -> list[Summary]:
        """Return all summaries of `room` in commit order."""
        return list(self.load_history(room).values())

    def find_results(
        self, room: str, area: str | None = None, since: float = 0.0, limit: int | None = None
    ) -> list[ResultEntry]:
        """Return the area results of `room`, the last stored first.

        Args:
            room: The room's name.
            area: The area's name; None for all areas.
            since: The earliest Unix time to include.
            limit: The maximum number of entries; None for no limit.
        """
        with self._open_room(room) as tables:
            return tables.results.find_entries(area, since, limit)

    def find_last_done(self, room: str, area: str) -> ResultEntry | None:
        """Return the most recent entry in which `area` of `room` was done, if any."""
        with self._open_room(room) as tables:
            return find_most_recent(tables.results.find_full_cleans(area))

    def list_reported_areas(self, room: str) -> list[str]:
        """Return the area names that have results in `room`, including removed areas."""
        with self._open_room(room) as tables:
            return tables.results.list_area_names()

    def list_traced_sessions(self, room: str) -> set[int]:
        """Return the numbers of the sessions of `room` whose traces are retained."""
        with self._open_room(room) as tables:
            return tables.traces.list_numbers()

    def load_traces(self, room: str, numbers: Iterable[int] | None = None) -> dict[int, Trace]:
        """Return the retained traces of `room` by session number, for `numbers` or else for all."""
        traces = {}
        for number in sorted(self.list_traced_sessions(room) if numbers is None else numbers):
            with self._open_room(room) as tables:  # one transaction each, so that commits go on
                if trace := tables.traces.read_trace(number):
                    traces[number] = trace
        return traces

    def load_places(self, room: str) -> tuple[Place, ...]:
        """Return the places of `room`, including local robots' unsent ones."""
        with self._open_room(room) as tables:
            return tables.read_all_places(self._robots)

    def sync_places(self, room: str, places: Collection[Place]) -> RoomPlaces:
        """Store those of `places` that are newer, and return all places and areas of `room`."""
        with self._open_room(room, write=bool(places)) as tables:
            tables.places.put_places(places)
            return RoomPlaces(
                tables.read_all_places(self._robots),
                tables.read_forgotten_at(),
                tables.read_areas(),
            )

    def load_areas(self, room: str) -> tuple[Area, ...]:
        """Return the areas of `room`. Raises MtrlError if both copies are corrupt."""
        with self._open_room(room) as tables:
            return require_intact_areas(room, tables.read_areas())

    def compute_area_hashes(self) -> dict[str, object]:
        """Return a hash of the areas of each room that has any, for change detection."""
        with self._database.transaction():
            rows = [row for table in AREA_TABLES for row in self._database.select_rows(table)]
            return {room: hash(text) for room, text in rows}

    def set_areas(self, room: str, areas: Sequence[Area]) -> dict[str, str]:
        """Replace all `areas` of `room`, and return the detected renames, old name to new.

        A renamed area keeps its history.
        """
        areas = validate_for_storage(areas)
        with self._open_room(room, write=True) as tables:
            renames = find_renames(tables.read_areas(), areas)
            tables.write_areas(areas, renames)
            return renames

    def rename_area(self, room: str, old: str, new: str) -> None:
        """Rename the area `old` of `room`, and its results, to `new`."""
        with self._open_room(room, write=True) as tables:
            areas = require_intact_areas(room, tables.read_areas())
            if all(area.name != old for area in areas):
                raise MtrlError(f"the room {quote_value(room)} has no area {quote_value(old)}")
            renamed = [replace(area, name=new) if area.name == old else area for area in areas]
            tables.write_areas(validate_for_storage(renamed), {old: new})

    def recall(self, room: str, goals: Collection[str] | None = None) -> RoomMemory:
        """Return the memory of `room`, which is empty if the room is unknown.

        Value layers are by far the largest, so `goals` can restrict which of them are loaded.
        """
        return self.load_packed_memory(room, goals).unpack_all()

    def load_packed_memory(self, room: str, goals: Collection[str] | None = None) -> PackedMemory:
        """Return what `recall` does for `room` and `goals`, but still compressed."""
        with self._open_room(room) as tables:
            return tables.read_packed_memory(goals)

    def set_layer(self, room: str, name: str, raster: Raster) -> None:
        """Replace the layer `name` of `room` outside a session. An all-NaN `raster` deletes it."""
        cropped, name = crop_to_finite(raster), validate_name(name, "the layer's name")
        with self._open_room(room, write=True) as tables:
            tables.layers.delete_layer(name)
            if cropped:
                update_index = tables.sessions.read_counts().update_index
                tables.apply_update(LayerUpdate({name: cropped}, update_index))

    def commit(self, record: SessionRecord) -> int:
        """Add the session `record` atomically and idempotently, and return its number."""
        with self._open_room(record.summary.room, write=True) as tables:
            return tables.add_session(record)

    def export_rooms(self, rooms: Iterable[str], path: Path) -> None:
        """Write `rooms` to a new memory file at `path`."""
        RoomTransfer(self._database).export_rooms(rooms, path)

    def import_rooms(self, source: "Store", names: dict[str, str]) -> None:
        """Copy rooms from `source` atomically. `names` maps their names there to names here."""
        RoomTransfer(self._database).import_rooms(source._database, names)

    def forget_room(self, room: str, backup_path: Path) -> None:
        """Delete `room`, after exporting it to the new file `backup_path`."""
        RoomTransfer(self._database).forget_room(room, backup_path)

    @contextmanager
    def _open_room(self, room: str, *, write: bool = False) -> Iterator[RoomTables]:
        """Yield the tables of `room` within a transaction, which commits if `write` is set."""
        with self._database.transaction(write):
            yield RoomTables.from_name(self._database, room)
