"""Exports, imports and forgets whole rooms, with the unsent data of this computer's robots."""

import os
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import quote_value, write_atomically
from mtrl_ros.memory.areas import find_renames, rename_results
from mtrl_ros.memory.database import Database
from mtrl_ros.memory.local_robots import LocalRobots
from mtrl_ros.memory.lost_cliffs import are_cliffs_lost, save_loss_marker
from mtrl_ros.memory.tables.room import RoomTables

_VERBATIM_TABLES = "sessions", "layers", "traces", "results"  # copied row by row


class RoomTransfer:
    """Operates on the rooms of `database`. Each method is one transaction."""

    def __init__(self, database: Database) -> None:
        self._database, self._robots = database, LocalRobots(database.path)

    def export_rooms(self, rooms: Iterable[str], path: Path) -> None:
        """Write `rooms` to a new memory file at `path`."""
        with self._database.transaction():
            self._write_file(rooms, path)

    def import_rooms(self, source: Database, names: dict[str, str]) -> None:
        """Copy rooms from `source`. `names` maps their names there to unused names here."""
        if source.path.samefile(self._database.path):
            raise MtrlError(
                f"{self._database.path} cannot be imported into itself; export the room first"
            )
        with self._database.transaction(write=True):
            for name in names.values():
                tables = RoomTables.from_name(self._database, name)
                if tables.has_rows() or tables.read_all_places(self._robots):
                    raise MtrlError(
                        f"it has a room {quote_value(name)} already; forget that, or "
                        "choose another name"
                    )
            with source.transaction():
                RoomTransfer(source)._copy_rooms(names, self._database)

    def forget_room(self, room: str, backup_path: Path) -> None:
        """Delete `room`, after exporting it to the new file `backup_path`.

        Only the deletion time remains, so that remote robots can invalidate their caches.
        """
        with self._database.transaction(write=True):
            self._write_file([room], backup_path)
            RoomTables(self._database, room).delete_all(time.time())
            self._robots.forget_room(room)

    def _write_file(self, rooms: Iterable[str], path: Path) -> None:
        if os.path.lexists(path):
            raise MtrlError(f"{path} exists already, and is not overwritten")
        with (
            write_atomically(path) as temporary_path,
            closing(Database(temporary_path, create=True)) as target,
            target.transaction(write=True),
        ):
            self._copy_rooms({room: room for room in rooms}, target)

    def _copy_rooms(self, names: dict[str, str], target: Database) -> None:
        """Copy the rooms that are keys of `names` to `target`, and commit their outboxes there."""
        for room, target_name in names.items():
            self._copy_rows(room, target, target_name)
        for record, job_areas in self._robots.iter_pending_sessions():
            if (room := record.summary.room) in names:
                areas = RoomTables(self._database, room).read_areas()
                renamed = rename_results(record, find_renames(job_areas, areas))
                RoomTables.from_name(target, names[room]).add_session(
                    replace(renamed, summary=replace(renamed.summary, room=names[room]))
                )

    def _copy_rows(self, room: str, target: Database, target_name: str) -> None:
        tables, target_tables = RoomTables(self._database, room), RoomTables(target, target_name)
        if not (tables.has_rows() or room in self._robots.find_unsynced_rooms()):
            raise MtrlError(f"there is no room {quote_value(room)}")
        for table in _VERBATIM_TABLES:
            for row in self._database.select_rows(table, "room = ?", room):
                target.put_row(table, target_name, *row[1:])
        if are_cliffs_lost(self._database, room):
            save_loss_marker(target, target_name)
        target_tables.places.put_places(tables.read_all_places(self._robots))
        target_tables.write_areas(tables.read_areas(), renames={})
