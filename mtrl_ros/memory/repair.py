"""Rebuilds a corrupt memory file from its intact rows."""

import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import add_error_context, write_atomically
from mtrl_ros.mapping.layers import CLIFF
from mtrl_ros.memory.areas import LOST_AREAS, are_areas_lost, is_area_row, load_areas, save_areas
from mtrl_ros.memory.database import CorruptMemoryError, Database
from mtrl_ros.memory.layers import LOST_CLIFFS
from mtrl_ros.memory.local_robots import LocalRobots
from mtrl_ros.memory.lost_cliffs import are_cliffs_lost, clear_loss_marker, save_loss_marker
from mtrl_ros.memory.salvage import scan_records
from mtrl_ros.memory.schema import AREA_TABLES, Row, get_schema, verify_row
from mtrl_ros.memory.tables.room import list_room_names

_LOCK_TIMEOUT_S = 30.0
_PAGE_BYTES = 4096  # SQLite's default
_PAGE_COUNT_FIELD = slice(28, 32)  # in the header; https://www.sqlite.org/fileformat2.html, 1.3.7


def find_damage(path: Path) -> list[str]:
    """Return descriptions of all corrupt rows and pages at `path`.

    Raises MtrlError for another program's file or a newer format.
    """
    try:
        with closing(Database(path, create=False)) as database, database.transaction():
            database.check_integrity()
            return database.damage
    except CorruptMemoryError:
        return ["its header, its list of tables or its length"]


def repair_file(path: Path, backup_path: Path) -> None:
    """Rebuild the memory file `path` from its intact rows, and keep the original at `backup_path`.

    Programs that have the file open reconnect at their next transaction.
    A room's areas and cliffs are recovered, or proven never to have existed, or marked as lost.
    """
    robot_rooms = LocalRobots(path).find_cached_rooms()
    path = path.resolve()
    with add_error_context(f"memory file {path}"), ExitStack() as stack:
        # Closing any handle of a file drops its locks, so this one is opened first and closed last.
        source = stack.enter_context(path.open("rb"))
        content: mmap | bytes = b""  # an empty file cannot be mapped
        if path.stat().st_size:
            content = stack.enter_context(mmap(source.fileno(), 0, access=ACCESS_READ))
        lock = stack.enter_context(closing(sqlite3.connect(path, timeout=_LOCK_TIMEOUT_S)))
        with suppress(sqlite3.Error):  # If the file is too corrupt to lock, nobody can write to it.
            if content:
                lock.execute("BEGIN IMMEDIATE")
        with (
            write_atomically(path) as temporary_path,
            closing(Database(temporary_path, create=True)) as repaired,
        ):
            area_rooms, cliff_rooms = _restore_rows(content, repaired)
            with _open_damaged(content) as damaged, repaired.transaction(write=True):
                rooms = list_room_names(repaired) | robot_rooms
                # A room name that occurs only once in the file may itself be corrupt.
                rooms |= {room for room, count in area_rooms.items() if count > 1}
                if damaged:
                    keys = [set(damaged.select_distinct(table, "room")) for table in AREA_TABLES]
                    rooms |= set.intersection(*keys)
                if not (rooms or repaired.select_distinct("forgotten", "room")):
                    raise MtrlError("no row is intact, or it is not a memory file; move it away")
                for room in rooms:
                    key = repaired.room_keys.get_key(room)
                    _recover_areas(damaged, repaired, room, has_remnant=key in area_rooms)
                    _recover_cliffs(damaged, repaired, room, has_remnant=key in cliff_rooms)
            shutil.copymode(path, temporary_path)
            with suppress(OSError):  # so that a repair under sudo does not lock the robot out
                shutil.chown(temporary_path, path.stat().st_uid, path.stat().st_gid)
            with write_atomically(backup_path) as backup:
                backup.write_bytes(content)


def accept_loss(path: Path, room: str) -> list[str]:
    """Let jobs start in `room` of the memory file `path` without its lost areas and cliffs.

    Returns:
        Those of "areas" and "cliffs" that were lost.
    """
    if find_damage(path):
        raise MtrlError(f"{path} is damaged; run `mtrl memory repair` first")
    lost = []
    with closing(Database(path, create=False)) as database, database.transaction(write=True):
        if are_areas_lost(load_areas(database, room)):
            save_areas(database, room, ())
            lost.append("areas")
        if are_cliffs_lost(database, room):
            clear_loss_marker(database, room)
            lost.append("cliffs")
    return lost


def _restore_rows(content: mmap | bytes, repaired: Database) -> tuple[Counter[str], set[str]]:
    """Copy each intact row of `content` to `repaired`.

    Returns:
        The number of area rows by room key, and the keys of the rooms with a cliff row. Both
        include the rows that are damaged.
    """
    area_rooms, cliff_rooms = Counter[str](), set[str]()
    with repaired.transaction(write=True):
        for record in scan_records(content):
            area_rooms.update(record[:1] if is_area_row(record) else ())
            is_layer_row = len(record) == len(get_schema()["layers"])
            cliff_rooms.update(record[:1] if is_layer_row and record[1] == CLIFF else ())
            for table, row in _match_tables(record):
                repaired.put_verbatim(table, row)
    return area_rooms, cliff_rooms


@contextmanager
def _open_damaged(content: mmap | bytes) -> Iterator[Database | None]:
    """Yield a copy of `content` within a transaction; None if SQLite cannot open it.

    Unlike the salvaged rows, its indexes and tables can prove that a row never existed. The copy's
    page count is cleared, so that a truncated file opens. If it still does not, its first page,
    which has the header and the schema, is replaced with that of a new file.
    """
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        path, database = Path(directory, "memory"), None
        Database(path, create=True).close()
        for first_page in map(bytearray, (content[:_PAGE_BYTES], path.read_bytes()[:_PAGE_BYTES])):
            first_page[_PAGE_COUNT_FIELD] = bytes(4)
            path.write_bytes(first_page + content[_PAGE_BYTES:])
            with suppress(MtrlError):
                database = stack.enter_context(closing(Database(path, create=False, quiet=True)))
                stack.enter_context(database.transaction())
                break
        yield database


def _recover_areas(
    damaged: Database | None, repaired: Database, room: str, *, has_remnant: bool
) -> None:
    """Restore both copies of the areas of `room`, or else mark them as lost."""
    areas = load_areas(repaired, room) or (load_areas(damaged, room) if damaged else LOST_AREAS)
    if not areas and has_remnant:
        areas = LOST_AREAS
    # An intact list is in both tables already, and stays byte for byte as it was stored.
    if not any(repaired.select_rows(AREA_TABLES[0], "room = ?", room)):
        save_areas(repaired, room, areas)


def _recover_cliffs(
    damaged: Database | None, repaired: Database, room: str, *, has_remnant: bool
) -> None:
    """Restore the cliff layer of `room`, or else mark it as lost."""
    key = "room = ? AND name = ?", room, CLIFF
    for row in damaged.select_rows("layers", *key) if damaged else ():
        repaired.put_row("layers", *row)
    if any(repaired.select_rows("layers", *key)):
        is_lost_now = bool(damaged and damaged.has_row("layers", key[0], room, LOST_CLIFFS))
    else:
        is_lost_now = has_remnant or not damaged or are_cliffs_lost(damaged, room)
    if is_lost_now:
        save_loss_marker(repaired, room)


def _match_tables(record: Row) -> Iterator[tuple[str, Row]]:
    """Yield `record` as a row of each table that it matches, so one area copy restores both."""
    for table, columns in get_schema().items():
        # SQLite writes a whole number in a REAL column as an integer.
        stored = [
            float(value) if sql_type == "REAL" and isinstance(value, int) else value
            for value, sql_type in zip(record, columns.values(), strict=False)
        ]
        is_match = len(record) <= len(columns) and all(map(_has_sql_type, stored, columns.values()))
        if is_match and (row := verify_row(table, stored)):
            yield table, row


def _has_sql_type(value: object, sql_type: str) -> bool:
    types = {"TEXT": str, "INTEGER": int, "REAL": float, "BLOB": bytes}
    return value is None or isinstance(value, types[sql_type])
