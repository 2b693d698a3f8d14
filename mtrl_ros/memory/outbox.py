"""Buffers finished sessions on the robot's disk until the store has committed them."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import add_error_context
from mtrl_ros.common.records.area import Area
from mtrl_ros.memory.archive import read_record, write_record
from mtrl_ros.memory.records import SessionRecord


class Outbox:
    """A directory with one file for each session that is not stored yet."""

    def __init__(self, directory: str | Path) -> None:
        self._directory = Path(directory)
        self._logged_errors: set[str] = set()

    def put(self, record: SessionRecord, areas: Sequence[Area] = ()) -> None:
        """Save `record` with its job's `areas`, by which later renames are detected."""
        write_record(
            self._get_path(record.summary.id), record, areas=[area.to_json() for area in areas]
        )

    def load_areas(self, record: SessionRecord) -> tuple[Area, ...]:
        """Return the areas that were saved with `record`; none if its file is gone."""
        with suppress(MtrlError):  # It may have been committed meanwhile.
            _, extra = read_record(self._get_path(record.summary.id))
            return tuple(map(Area.from_json, extra.get("areas", ())))
        return ()

    def load_pending(self) -> list[SessionRecord]:
        """Return the pending records, oldest first. An unreadable file is kept and skipped."""
        records = []
        for path in self._directory.glob("*.session"):
            try:
                records.append(read_record(path)[0])
            except MtrlError as error:
                if path.exists() and str(error) not in self._logged_errors:
                    self._logged_errors.add(str(error))
                    logging.getLogger(__name__).warning("cannot send %s", error)
        return sorted(records, key=lambda record: record.summary.started_at)

    def remove(self, session_id: str) -> None:
        """Delete the file of the session `session_id`, if there is one."""
        with add_error_context(self._get_path(session_id)):
            self._get_path(session_id).unlink(missing_ok=True)

    def _get_path(self, session_id: str) -> Path:
        # An ID is arbitrary text, so it is not a safe file name.
        return self._directory / f"{hashlib.sha256(session_id.encode()).hexdigest()[:32]}.session"
