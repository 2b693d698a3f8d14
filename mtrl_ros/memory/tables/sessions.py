"""The table of session summaries."""

import math
from typing import NamedTuple

from mtrl_ros.memory.database import Database
from mtrl_ros.memory.records import Summary
from mtrl_ros.memory.schema import Row
from mtrl_ros.memory.tables.results import ResultTable
from mtrl_ros.memory.tables.rows import summary_from_row, summary_to_row


class SessionCounts(NamedTuple):
    """A room's counters."""

    sessions: int  # all sessions, including corrupt ones
    update_index: int  # the completed sessions that updated the layers


class SessionTable:
    """One room's sessions, numbered from 1. A summary's area results are in the `ResultTable`."""

    def __init__(self, database: Database, room: str) -> None:
        self._database, self._room = database, room
        self._results = ResultTable(database, room)

    def read_counts(self) -> SessionCounts:
        """Return the counters as of the latest session."""
        # The results of a corrupt session may survive, and they reserve its number.
        last_with_results = max(
            (entry.session for entry in self._results.find_entries(None, limit=1)), default=0
        )
        corrupt_count = 0
        for row in self._database.select_rows_or_none(
            "sessions", "room = ?", self._room, order="number DESC"
        ):
            if row:
                return SessionCounts(max(row[1] + corrupt_count, last_with_results), row[2])
            corrupt_count += 1
        return SessionCounts(max(corrupt_count, last_with_results), 0)

    def read_history(self, max_results: float = math.inf) -> dict[int, Summary]:
        """Return the summaries by session number, oldest first.

        It reads back from the latest, and stops after exceeding `max_results` area results.
        """
        summaries = {}
        for row in self._database.select_rows(
            "sessions", "room = ?", self._room, order="number DESC"
        ):
            summaries[row[1]] = summary = self._decode_summary(row)
            if (max_results := max_results - len(summary.areas)) < 0:
                break
        return dict(reversed(summaries.items()))

    def read_summary(self, number: int) -> Summary | None:
        """Return the summary of session `number`; None if it is missing or corrupt."""
        rows = self._database.select_rows("sessions", "room = ? AND number = ?", self._room, number)
        return next(map(self._decode_summary, rows), None)

    def find_number(self, summary: Summary) -> int | None:
        """Return the number of the stored session that has the ID of `summary`, if any."""
        stored_id = summary_to_row(summary)[0]
        rows = self._database.select_rows("sessions", "room = ? AND id = ?", self._room, stored_id)
        return next((int(row[1]) for row in rows), None)

    def add_session(self, number: int, update_index: int, summary: Summary) -> None:
        """Insert `summary` as session `number`, after which the room has `update_index`."""
        row = summary_to_row(summary)
        self._database.put_row("sessions", self._room, number, update_index, *row)
        self._results.add_session(number, summary)

    def _decode_summary(self, row: Row) -> Summary:
        entries = self._results.find_by_session(row[1])
        return summary_from_row(row, tuple(entry.result for entry in entries))
