"""The table of session traces."""

from mtrl_ros.memory.areas import are_areas_lost, load_areas
from mtrl_ros.memory.database import Database
from mtrl_ros.memory.records import SessionRecord
from mtrl_ros.memory.retention import RETAINED_TRACES, select_retained_sessions
from mtrl_ros.memory.tables.results import ResultTable
from mtrl_ros.memory.tables.sessions import SessionTable
from mtrl_ros.memory.trace import Trace, trace_from_row, trace_to_row

_KEY = "room = ? AND number = ?"


class TraceTable:
    """One room's traces, by session number. `memory.retention` decides which of them expire."""

    def __init__(self, database: Database, room: str) -> None:
        self._database, self._room = database, room

    def list_numbers(self) -> set[int]:
        """Return the numbers of the sessions whose traces are retained."""
        return set(self._database.select_session_numbers("traces", "room = ?", self._room))

    def read_trace(self, number: int) -> Trace | None:
        """Return the trace of session `number`; None if it or its summary is missing or corrupt."""
        if summary := SessionTable(self._database, self._room).read_summary(number):
            for row in self._database.select_rows("traces", _KEY, self._room, number):
                return trace_from_row(summary, row)
        return None

    def add_trace(self, number: int, record: SessionRecord) -> None:
        """Insert the trace of `record` as session `number`, and delete the expired traces."""
        areas = load_areas(self._database, self._room) if record.summary.areas else ()
        row = trace_to_row(record, () if are_areas_lost(areas) else areas)
        self._database.put_row("traces", self._room, number, *row)
        self._delete_expired(number)

    def _delete_expired(self, latest_number: int) -> None:
        where = "room = ? AND number BETWEEN 2 AND ?"  # the first trace never expires
        candidates = self._database.select_session_numbers(
            "traces", where, self._room, latest_number - RETAINED_TRACES
        )
        if candidates:
            jobs = ResultTable(self._database, self._room).find_one_per_session(min(candidates))
            for number in set(candidates) - select_retained_sessions(jobs):
                self._database.delete_rows("traces", _KEY, self._room, number)
