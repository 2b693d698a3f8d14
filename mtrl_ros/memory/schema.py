"""The memory file's schema for each format version, and the checksum of each row.

A new format only adds tables and columns, so a migration never modifies a row.
"""

import sqlite3
import zlib
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from typing import Any

APPLICATION_ID = int.from_bytes(b"MTRL", "big")

# For each format, the statements that migrate from the previous one.
MIGRATIONS = (
    (
        """CREATE TABLE sessions (room TEXT, number INTEGER, lessons INTEGER, id TEXT, robot TEXT,
        place TEXT, outcome TEXT, reason TEXT, started_at REAL, time_s REAL, distance_m REAL,
        coverage REAL, cleaned_m2 REAL, left_m2 REAL, bumps INTEGER, dirt_g REAL, backups INTEGER,
        checksum INTEGER, PRIMARY KEY (room, number), UNIQUE (room, id))""",
        """CREATE TABLE layers (room TEXT, name TEXT, lesson INTEGER, planes BLOB,
        checksum INTEGER, PRIMARY KEY (room, name))""",
        """CREATE TABLE traces (room TEXT, number INTEGER, path BLOB, floor BLOB,
        checksum INTEGER, PRIMARY KEY (room, number))""",
    ),
    (
        "ALTER TABLE sessions ADD COLUMN unreachable_m2 REAL",
        "ALTER TABLE sessions ADD COLUMN parts TEXT",
        """CREATE TABLE places (room TEXT, name TEXT, robot TEXT, x REAL, y REAL, yaw REAL,
        source TEXT, saved_at REAL, checksum INTEGER, PRIMARY KEY (room, name, robot))""",
        "CREATE TABLE forgotten (room TEXT, at REAL, checksum INTEGER, PRIMARY KEY (room))",
    ),
    (
        "ALTER TABLE sessions ADD COLUMN scope TEXT",
        "ALTER TABLE traces ADD COLUMN outlines BLOB",
        "CREATE TABLE areas (room TEXT, list TEXT, checksum INTEGER, PRIMARY KEY (room))",
        "CREATE TABLE spare_areas (room TEXT, list TEXT, checksum INTEGER, PRIMARY KEY (room))",
        """CREATE TABLE results (room TEXT, number INTEGER, position INTEGER, robot TEXT,
        job_at REAL, name TEXT, outcome TEXT, cause TEXT, reason TEXT, coverage REAL,
        cleaned_m2 REAL, left_m2 REAL, passes INTEGER, started_at REAL, ended_at REAL, time_s REAL,
        bumps INTEGER, dirt_g REAL, checksum INTEGER, PRIMARY KEY (room, number, position))""",
        "CREATE INDEX results_by_name ON results (room, name, number, position)",
    ),
)
FORMAT_VERSION = len(MIGRATIONS)
# Areas are stored twice, on different pages, since losing them would remove keepouts.
AREA_TABLES = "areas", "spare_areas"
# The tables that hold a room's data.
ROOM_TABLES = "sessions", "layers", "traces", "places", "results", *AREA_TABLES

Row = list[Any]
Schema = dict[str, dict[str, str]]  # Maps a table and a column to the column's SQL type.


def read_schema(connection: sqlite3.Connection, tables: Sequence[str]) -> Schema:
    """Return the column types of `tables` in the database of `connection`."""
    query = "SELECT name, type FROM pragma_table_info(?)"
    return {table: dict(connection.execute(query, (table,))) for table in tables}


@cache
def get_schema(version: int = FORMAT_VERSION) -> Schema:
    """Return the expected schema of format `version`."""
    with closing(sqlite3.connect(":memory:")) as connection:
        for statements in MIGRATIONS[:version]:
            connection.executescript(";".join(statements))
        tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        return read_schema(connection, [name for (name,) in tables])


def add_checksum(table: str, row: Sequence[Any]) -> Row:
    """Return `row` with its checksum inserted at the checksum column of `table`."""
    index = _get_checksum_index(table)
    return [*row[:index], _compute_checksum(row, index), *row[index:]]


def verify_row(table: str, stored: Sequence[Any]) -> Row | None:
    """Return the row `stored` of `table` without its checksum, or None if it is corrupt.

    Columns that a later format added are padded with None.
    """
    index = _get_checksum_index(table)
    row = [*stored[:index], *stored[index + 1 :]]
    if len(stored) <= index or stored[index] != _compute_checksum(row, index):
        return None
    return row + [None] * (len(get_schema()[table]) - len(stored))


def describe_row(table: str, row: Sequence[Any]) -> str:
    """Return a description of `row` of `table` for messages, as far as it is readable."""
    room, key = (repr(value)[:60] for value in (*row, "?", "?")[:2])
    descriptions = {
        "sessions": f"session {key}",
        "layers": f"the layer {key}",
        "traces": f"the path and picture of session {key}",
        "places": f"the place {key}",
        "areas": "the areas",
        "spare_areas": "the spare copy of the areas",
        "results": f"an area's result in session {key}",
        "forgotten": "the date of forgetting",
    }
    return f"{descriptions[table]} of room {room}"


@cache
def _get_checksum_index(table: str) -> int:
    return list(get_schema()[table]).index("checksum")


def _compute_checksum(row: Sequence[Any], first_added: int) -> int:
    """Return the CRC-32 of `row`. Columns from `first_added` on count only if not NULL."""
    checksum = 0
    for column, value in enumerate(row):
        if column < first_added or value is not None:
            data = value if isinstance(value, bytes) else f"{value}\0".encode()
            checksum = zlib.crc32(data, checksum)
    return checksum
