"""The table of per-area job results."""

import math
from collections.abc import Iterable
from functools import cached_property

from mtrl_ros.common.names import normalise_name
from mtrl_ros.common.records.area import AreaStatistics
from mtrl_ros.memory.area_statistics import MAX_FULL_CLEANS, compute_area_statistics
from mtrl_ros.memory.database import Database
from mtrl_ros.memory.records import Summary
from mtrl_ros.memory.result_entry import ResultEntry
from mtrl_ros.memory.tables.rows import entry_from_row, entry_to_row

_MAX_PARTIAL_CLEANS = 100  # Used for statistics, in addition to the full cleans.


class ResultTable:
    """One room's area results. Each query reads only the rows that it returns, newest first."""

    def __init__(self, database: Database, room: str) -> None:
        self._database, self._room = database, room

    def add_session(self, session: int, summary: Summary) -> None:
        """Insert the area results of `summary` under the session number `session`."""
        job = summary.robot, summary.dated_at
        for position, result in enumerate(summary.areas):
            self._database.put_row(
                "results", self._room, *entry_to_row(ResultEntry(session, position, *job, result))
            )

    def rename_areas(self, names: dict[str, str]) -> None:
        """Rename the results' areas by `names`, a map from old to new names."""
        renamed = [  # Read all before writing any, since two areas may swap names.
            entry.with_name(new) for old, new in names.items() for entry in self.find_entries(old)
        ]
        for entry in renamed:
            self._database.put_row("results", self._room, *entry_to_row(entry))

    def list_area_names(self) -> list[str]:
        """Return the names of all areas that have results."""
        return list(dict.fromkeys(map(normalise_name, self._stored_names)))

    def find_entries(
        self, area: str | None, since: float = 0.0, limit: int | None = None
    ) -> list[ResultEntry]:
        """Return up to `limit` entries of `area`, or of all if None, from the Unix time `since`."""
        where = "(? = 0 OR coalesce(nullif(ended_at, 0), job_at) >= ?)"
        if area is None:
            return self._select_entries(where, since, since, limit=limit)
        return self._select_area(area, where, since, since, limit=limit)

    def find_by_session(self, session: int) -> list[ResultEntry]:
        """Return the entries of the session number `session`."""
        return self._select_entries("number = ?", session)

    def find_one_per_session(self, first_session: int) -> list[ResultEntry]:
        """Return one entry of each session from `first_session` on."""
        return self._select_entries("number >= ? AND position = 0", first_session)

    def find_full_cleans(self, area: str) -> list[ResultEntry]:
        """Return the latest entries in which `area` was done."""
        return self._select_area(area, "outcome = 'done'", limit=MAX_FULL_CLEANS)

    def compute_statistics(self, areas: Iterable[str]) -> tuple[AreaStatistics, ...]:
        """Return the cleaning statistics for each name in `areas`."""
        where = "room = ? AND dirt_g = 0"
        sessions_without_dirt = set(
            self._database.select_session_numbers("sessions", where, self._room)
        )
        first = next(
            self._database.select_rows("results", "room = ?", self._room, order="number"), None
        )
        first_job_at = entry_from_row(first).job_at if first else math.nan
        return tuple(
            compute_area_statistics(
                area, self._find_recent(area), sessions_without_dirt, first_job_at
            )
            for area in areas
        )

    def _find_recent(self, area: str) -> list[ResultEntry]:
        """Return the latest full cleans of `area`, and the partial cleans since the oldest one."""
        if not (done := self.find_full_cleans(area)):
            return self.find_entries(area, limit=MAX_FULL_CLEANS)
        where = "number > ? AND outcome != 'done' AND cleaned_m2 + dirt_g"
        others = self._select_area(area, where, done[-1].session, limit=_MAX_PARTIAL_CLEANS)
        return sorted(done + others, key=lambda entry: -entry.session)

    @cached_property
    def _stored_names(self) -> list[str]:
        """The names as they are stored. Earlier versions did not normalise them."""
        return self._database.select_distinct("results", "name", "room = ?", self._room)

    def _select_area(
        self, area: str, where: str, *values: object, limit: int | None = None
    ) -> list[ResultEntry]:
        """As `_select_entries`, for the rows whose name is `area` in any normal form."""
        names = {area := normalise_name(area)}
        if not area.isascii():
            names.update(name for name in self._stored_names if normalise_name(name) == area)
        placeholders = ", ".join("?" * len(names))
        return self._select_entries(
            f"name IN ({placeholders}) AND {where}", *names, *values, limit=limit
        )

    def _select_entries(
        self, where: str, *values: object, limit: int | None = None
    ) -> list[ResultEntry]:
        order = f"number DESC, position DESC LIMIT {-1 if limit is None else limit:d}"
        rows = self._database.select_rows(
            "results", f"room = ? AND {where}", self._room, *values, order=order
        )
        return sorted(map(entry_from_row, rows), key=lambda entry: (-entry.session, entry.position))
