"""The SQLite memory file: transactions, migrations and corruption-tolerant reads."""

import logging
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.names import normalise_name
from mtrl_ros.memory.local_robots import LocalRobots
from mtrl_ros.memory.room_keys import RoomKeys
from mtrl_ros.memory.schema import (
    APPLICATION_ID,
    FORMAT_VERSION,
    MIGRATIONS,
    Row,
    add_checksum,
    describe_row,
    get_schema,
    read_schema,
    verify_row,
)

_log = logging.getLogger(__name__)

_LOCK_TIMEOUT_S = 30.0  # long enough for several other robots' commits
_MAX_PLAUSIBLE_VERSION = 255  # A higher version is taken as a flipped bit.
_PAGE_DAMAGE_PREFIX = "a page of the table "
_REPAIR_HINT = "`mtrl memory repair` saves all that is intact"

# Substrings of SQLite's error messages: those that mean corruption, and the causes of others.
_CORRUPTION_MARKERS = "not a database", "malformed", "no such", "decode", "unsupported", "too big"
_CAUSES = {
    "readonly": "the file or its directory is read-only, or the file was moved",
    "unable to open": "the file or its directory is not accessible",
    "full": "the disk is full",
    "I/O error": "the disk is full or failing",
    "locked": f"another program has held it for {_LOCK_TIMEOUT_S:.0f} s",
}


class CorruptMemoryError(MtrlError):
    """The file cannot be opened or written until it is repaired."""


class Database:
    """An open memory file. Each row is checked as it is read, and left out if it is damaged.

    A file of an older format is read as it is, and upgraded by the first write. The first column of
    every table is the room, which `room_keys` translates in rows and in a leading `room = ?`.
    """

    def __init__(self, path: Path, create: bool, *, quiet: bool = False) -> None:
        """Open `path`, or create it if `create` is set. With `quiet`, damage is not logged."""
        self.path, self._quiet = path, quiet
        self.room_keys = RoomKeys(self._list_non_ascii_keys)
        self.damage: list[str] = []  # Descriptions of the corruption found so far.
        self._lock = threading.Lock()
        self._version, self._has_found_damage = 0, False
        with self._translate_errors():
            if path.is_dir():
                raise MtrlError("it is a directory")
            if not create and not path.exists():
                raise MtrlError("no such file")
            # SQLite would initialise it, and the robots would then discard their keep-outs.
            is_empty = path.exists() and not path.stat().st_size
            if is_empty and LocalRobots(path).find_cached_rooms():
                raise CorruptMemoryError("it is truncated to 0 bytes")
            path.parent.mkdir(parents=True, exist_ok=True)
            self._connect()
        try:
            with self.transaction():
                self._check_schema()
                if not (self._version or create):
                    raise MtrlError("it is empty")
            if not self._version:
                with self.transaction(write=True):
                    pass
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[None]:
        """Run the block in a transaction. With `write`, migrate first and commit at the end."""
        with self._lock, self._translate_errors():
            # A repair replaced the file.
            if self.path.exists() and self.path.stat().st_ino != self._inode:
                self.close()
                self._connect()
                self.damage = []
            try:
                self._execute("BEGIN IMMEDIATE" if write else "BEGIN")
                self._read_version()  # another program may have upgraded the file since
                self._has_found_damage = False
                self.room_keys = RoomKeys(self._list_non_ascii_keys)
                if write:
                    self._migrate()
                yield
                if write:
                    # A damaged row may point at other rows' pages, which replacing it would free.
                    if self._has_found_damage and self._query_pragma("quick_check(1)") != "ok":
                        raise CorruptMemoryError("its pages do not fit together")
                    self._execute("COMMIT")
            finally:
                self._connection.rollback()

    def select_rows(
        self, table: str, where: str = "1", *values: object, order: str = "rowid"
    ) -> Iterator[Row]:
        """Yield the intact rows of `table` that match `where` with `values`, sorted by `order`."""
        return filter(None, self.select_rows_or_none(table, where, *values, order=order))

    def select_rows_or_none(
        self, table: str, where: str, *values: object, order: str
    ) -> Iterator[Row | None]:
        """Yield rows as `select_rows` does, but with None for each corrupt row."""
        values = self._translate_room(where, values)
        for rowid in self._select_column(table, "rowid", f"{where} ORDER BY {order}", values):
            yield self._read_row(table, rowid, where, values)

    def select_distinct(
        self, table: str, column: str, where: str = "1", *values: object
    ) -> list[str]:
        """Return the distinct strings in `column` of `table`, without verifying checksums."""
        results = self._select_column(
            table, f"DISTINCT {column}", where, self._translate_room(where, values)
        )
        texts = [value for value in results if isinstance(value, str)]
        return list(map(self.room_keys.get_name, texts)) if column == "room" else texts

    def select_session_numbers(self, table: str, where: str, *values: object) -> list[int]:
        """Return the `number` column of the matching rows, without verifying checksums."""
        values = self._translate_room(where, values)
        return [
            number
            for number in self._select_column(table, "number", where, values)
            if isinstance(number, int)
        ]

    def has_row(self, table: str, where: str, *values: object) -> bool | None:
        """Return whether the index or `table` itself has a row that meets `where`.

        Damaged rows count. It is None if neither has one and neither can be read to its end.
        """
        if table not in get_schema(self._version):
            return False
        has_row, values = None, self._translate_room(where, values)
        for source in (table, f"{table} NOT INDEXED"):
            with self._suppress_corruption(_PAGE_DAMAGE_PREFIX + table):
                if self._execute(f"SELECT rowid FROM {source} WHERE {where}", *values).fetchone():
                    return True
                has_row = False
        return has_row

    def put_row(self, table: str, room: str, *values: str | int | float | bytes | None) -> None:
        """Insert or replace the row of `room` and `values` in `table`."""
        self.put_verbatim(table, [self.room_keys.get_key(room), *values])

    def put_verbatim(self, table: str, row: Sequence[Any]) -> None:
        """As `put_row`, for a `row` that starts with a stored room key."""
        marks = ", ".join("?" * (len(row) + 1))
        self._execute(f"INSERT OR REPLACE INTO {table} VALUES ({marks})", *add_checksum(table, row))

    def delete_rows(self, table: str, where: str, *values: object) -> None:
        """Delete the rows of `table` that match `where` with `values`."""
        for _ in self.select_rows(table, where, *values):  # Detects corruption before it spreads.
            pass
        self._execute(f"DELETE FROM {table} WHERE {where}", *self._translate_room(where, values))

    def check_integrity(self) -> None:
        """Verify every row and page, and add the failures to `damage`."""
        for table in get_schema():
            for _ in self.select_rows(table):
                pass
        with self._suppress_corruption("the order of its pages"):
            if (result := self._query_pragma("integrity_check(1)")) != "ok":
                self._record_damage(f"its structure ({result.splitlines()[-1]})")

    def _translate_room(self, where: str, values: tuple[object, ...]) -> tuple[object, ...]:
        if "room = ?" not in where:
            return values
        return self.room_keys.get_key(str(values[0])), *values[1:]

    def _list_non_ascii_keys(self) -> list[str]:
        """Return the non-ASCII room keys. If any collide, the most recently used come first."""
        keys = {
            key
            for table in get_schema()
            for key in self._select_column(table, "DISTINCT room", "1", ())
        }

        def get_latest_rowid(key: str) -> int:
            return int(max(self._select_column("sessions", "rowid", "room = ?", (key,)), default=0))

        non_ascii_keys = sorted(key for key in keys if isinstance(key, str) and not key.isascii())
        if len(set(map(normalise_name, non_ascii_keys))) < len(non_ascii_keys):
            non_ascii_keys.sort(key=get_latest_rowid, reverse=True)
        return non_ascii_keys

    def _connect(self) -> None:
        # SQLite would treat a one-byte file as an empty database.
        if self.path.exists() and 0 < self.path.stat().st_size < 100:
            raise CorruptMemoryError("it is cut off, or not a memory file")
        self._connection = sqlite3.connect(
            self.path.absolute(),
            timeout=_LOCK_TIMEOUT_S,
            isolation_level=None,
            check_same_thread=False,
        )
        self._inode = self.path.stat().st_ino
        self._connection.text_factory = lambda text: text.decode(errors="replace")
        try:
            # A rollback journal keeps it a single, copyable file. EXTRA survives a power cut.
            self._execute("PRAGMA synchronous = EXTRA")
            self._execute("PRAGMA trusted_schema = OFF")
            self._execute("PRAGMA secure_delete = ON")  # A repair must not find deleted rows.
            self._execute("PRAGMA cell_size_check = ON")
        except BaseException:
            self.close()
            raise

    def _execute(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._connection.execute(statement, values)

    def _select_column(
        self, table: str, expression: str, clause: str, values: tuple[object, ...]
    ) -> list[Any]:
        """Select what is readable by index or, if that is corrupt, by a table scan."""
        if table not in get_schema(self._version):
            return []
        results: dict[Any, None] = {}
        for source in (table, f"{table} NOT INDEXED"):
            with self._suppress_corruption(_PAGE_DAMAGE_PREFIX + table):
                for (value,) in self._execute(
                    f"SELECT {expression} FROM {source} WHERE {clause}", *values
                ):
                    results[value] = None
                break
        return list(results)

    def _read_row(
        self, table: str, rowid: int, where: str, values: tuple[object, ...]
    ) -> Row | None:
        query = f"SELECT *, {where} FROM {table} WHERE rowid = ?"
        with self._suppress_corruption(_PAGE_DAMAGE_PREFIX + table):
            # A damaged index may lead to no row, or to another room's.
            *stored, is_match = self._execute(query, *values, rowid).fetchone() or [False]
            if (row := verify_row(table, stored)) and is_match:
                return [self.room_keys.get_name(row[0]), *row[1:]]
            self._record_damage(
                describe_row(table, stored) if stored and not row else f"the index of {table}"
            )
        return None

    def _record_damage(self, description: str) -> None:
        self._has_found_damage = True
        if description not in self.damage:
            self.damage.append(description)
            if not self._quiet:
                _log.warning(
                    "memory file %s is damaged in %s; %s", self.path, description, _REPAIR_HINT
                )

    def _query_pragma(self, name: str) -> Any:
        return self._execute(f"PRAGMA {name}").fetchone()[0]

    def _read_version(self) -> None:
        self._version = version = self._query_pragma("user_version")
        application = self._query_pragma("application_id")
        if not (version or application or self._query_pragma("schema_version")):
            return
        if application != APPLICATION_ID:
            if read_schema(self._connection, ["layers"])["layers"] == get_schema()["layers"]:
                raise CorruptMemoryError("its header is damaged")
            raise MtrlError("it is another program's database, not a memory file")
        if not 1 <= version <= _MAX_PLAUSIBLE_VERSION:
            raise CorruptMemoryError(f"it is damaged: there is no format {version}")
        if version > FORMAT_VERSION:
            raise MtrlError(
                f"it has format {version}, from a newer version of mtrl_ros; "
                f"this one reads format {FORMAT_VERSION}"
            )

    def _check_schema(self) -> None:
        expected = get_schema(self._version)
        if read_schema(self._connection, list(expected)) != expected:
            raise CorruptMemoryError("its list of tables is damaged")

    def _migrate(self) -> None:
        if self._version < FORMAT_VERSION:
            for statements in MIGRATIONS[self._version :]:
                for statement in statements:
                    self._execute(statement)
            self._execute(f"PRAGMA application_id = {APPLICATION_ID}")
            self._execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            self._version = FORMAT_VERSION

    @contextmanager
    def _suppress_corruption(self, description: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError, MemoryError) as error:
            # MemoryError comes from a corrupt length field.
            if not (isinstance(error, MemoryError) or _is_corruption_error(error)):
                raise
            self._record_damage(description)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        subject = f"memory file {self.path}"
        try:
            yield
        except CorruptMemoryError as error:
            raise CorruptMemoryError(f"{subject}: {error}; {_REPAIR_HINT}") from error
        except (sqlite3.Error, UnicodeDecodeError) as error:
            message = " ".join(str(error).split())[:100]
            if _is_corruption_error(error):
                cause = f"it is damaged, or not a memory file ({message}); {_REPAIR_HINT}"
                raise CorruptMemoryError(f"{subject}: {cause}") from error
            cause = next((_CAUSES[key] for key in _CAUSES if key in message), "it is unusable")
            raise MtrlError(f"{subject}: {cause} ({message})") from error
        except (OSError, MtrlError) as error:
            raise MtrlError(f"{subject}: {getattr(error, 'strerror', None) or error}") from error


def _is_corruption_error(error: Exception) -> bool:
    return any(marker in str(error) for marker in _CORRUPTION_MARKERS)
