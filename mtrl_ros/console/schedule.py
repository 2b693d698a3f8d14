"""Weekly cleaning schedule in local time, with a log of missed starts."""

import json
import logging
import math
import re
import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import (
    add_error_context,
    parse_number,
    quote_value,
    validate_mapping,
    validate_name,
    write_atomically,
)
from mtrl_ros.console import payloads

_log = logging.getLogger(__name__)

WEEKDAYS = "mon", "tue", "wed", "thu", "fri", "sat", "sun"
MAX_ENTRIES = 100
_MAX_MISSED_STARTS = 20
_MAX_DELAY_S = 60.0  # A start may be delayed by this much on a busy computer.
_DAY_S = 86_400.0
_LOOKBACK_S = 28 * _DAY_S  # How far back missed starts are reported.
_MAX_UNIX_TIME_S = 1e11


@dataclass(frozen=True)
class ScheduleEntry:
    """A recurring clean. The field names are the JSON keys."""

    id: str
    days: tuple[str, ...]
    time: str  # HH:MM
    clean: dict[str, Any]  # The payload for `parse_clean_request`.
    enabled: bool

    @classmethod
    def from_json(cls, payload: object) -> "ScheduleEntry":
        """Parse and validate the JSON `payload`, generating an id if it has none."""
        values = validate_mapping(payload, ("days", "time"), ("id", "clean", "enabled"))
        days, time_text = values["days"], values["time"]
        if not (isinstance(days, list) and days and all(day in WEEKDAYS for day in days)):
            raise MtrlError(
                f"days must be one or more of {', '.join(WEEKDAYS)}, not {quote_value(days)}"
            )
        if not re.fullmatch(r"([01]?[0-9]|2[0-3]):[0-5][0-9]", str(time_text)):
            raise MtrlError(f"time must be from 00:00 to 23:59, not {quote_value(time_text)}")
        clean = values.get("clean", {})
        if areas := payloads.parse_clean_request("any", clean).areas:
            clean = clean | {"areas": list(areas)}
        return cls(
            validate_name(values.get("id", uuid.uuid4().hex), "id"),
            tuple(day for day in WEEKDAYS if day in days),
            time_text.zfill(5),
            clean,
            payloads.parse_flag(values, "enabled", default=True),
        )

    def iter_start_times(self, after: float, until: float) -> Iterator[float]:
        """Yield the Unix start times in the interval (`after`, `until`].

        At a DST change, a repeated local time starts once and a skipped one starts late.
        """
        day, time_of_day = date.fromtimestamp(after) - timedelta(1), time.fromisoformat(self.time)
        while (start := datetime.combine(day, time_of_day).timestamp()) <= until:
            if start > after and WEEKDAYS[day.weekday()] in self.days:
                yield start
            day += timedelta(1)


@dataclass(frozen=True)
class MissedStart:
    """A scheduled start that did not happen. `at` is its Unix time."""

    at: float
    reason: str


class Schedule:
    """The schedule entries, persisted in a JSON file. Call `poll_due` about once a second."""

    def __init__(self, path: Path) -> None:
        self.entries: dict[str, ScheduleEntry] = {}
        self.missed: list[MissedStart] = []
        self.load_error = ""
        self._path = path
        # By entry id, the Unix time up to which starts have been handled.
        self._handled_until: dict[str, float] = {}
        self._polled_at = math.inf
        try:
            self._load()
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (MtrlError, OSError, ValueError, TypeError, RecursionError) as error:
            self.entries, self.missed = {}, []
            self.load_error = f"{path} cannot be read, so nothing is scheduled: {error}"
            _log.warning("%s", self.load_error)

    def put_entry(self, entry: ScheduleEntry, now: float) -> None:
        """Add `entry`, or replace the one with its id, effective from the Unix time `now`."""
        if entry.id not in self.entries and len(self.entries) >= MAX_ENTRIES:
            raise MtrlError(f"the schedule is at its limit of {MAX_ENTRIES} entries")
        self._handled_until[entry.id] = now
        self._save(self.entries | {entry.id: entry}, self.missed)

    def remove_entry(self, entry_id: str) -> None:
        """Remove the entry with `entry_id`, or raise MtrlError if there is none."""
        if entry_id not in self.entries:
            raise MtrlError(f"the schedule has no entry {quote_value(entry_id)}")
        self._save(
            {key: entry for key, entry in self.entries.items() if key != entry_id}, self.missed
        )

    def dismiss_missed(self) -> None:
        self._save(self.entries, [])

    def rename_areas(self, new_names: dict[str, str]) -> None:
        """Update the area names in all entries. `new_names` maps old names to new ones."""
        for entry in list(self.entries.values()):
            if new_names.keys() & (areas := entry.clean.get("areas", [])):
                clean = entry.clean | {"areas": [new_names.get(name, name) for name in areas]}
                self.entries[entry.id] = replace(entry, clean=clean)
                self._save_if_possible()

    def poll_due(self, now: float) -> list[tuple[ScheduleEntry, float]]:
        """Return (entry, start time) for each start that is due at the Unix time `now`.

        Each start is returned once. One that elapsed while nothing polled is recorded as missed.
        """
        previous_poll, self._polled_at = self._polled_at, now
        elapsed_starts = [
            (entry, start_time)
            for entry in self.entries.values()
            for start_time in self._consume_elapsed_starts(entry, now, previous_poll)
        ]
        due = []
        for entry, start_time in sorted(elapsed_starts, key=lambda pair: pair[1]):
            if previous_poll == math.inf:
                self._append_missed(start_time, "the robot was off")
            elif self._is_clock_behind(entry, now):
                self._append_missed(
                    start_time, "the robot's clock has gone back; if it is right, save the entry"
                )
            elif start_time <= previous_poll or now - start_time > _MAX_DELAY_S:
                self._append_missed(start_time, "the robot was off, or its clock was set")
            else:
                due.append((entry, start_time))
        if elapsed_starts:
            self._save_if_possible()
        return due

    def record_missed_start(self, start_time: float, reason: str) -> None:
        """Record and save that the start at the Unix time `start_time` was missed for `reason`."""
        self._append_missed(start_time, reason)
        self._save_if_possible()

    def to_json(self, now: float) -> dict[str, Any]:
        """Return the entries, each with its next start after `now`, and the missed starts."""
        return {
            "entries": [
                asdict(entry) | {"next": self._format_next_start(entry, now)}
                for entry in self.entries.values()
            ],
            "missed": [
                asdict(miss) | {"when": _format_local_time(miss.at)} for miss in self.missed
            ],
            "clock": f"{datetime.fromtimestamp(now).astimezone():%a %H:%M %Z}",
            "fault": self.load_error,
        }

    def _consume_elapsed_starts(
        self, entry: ScheduleEntry, now: float, previous_poll: float
    ) -> list[float]:
        """Return the starts of `entry` since the last poll, even if that preceded a restart."""
        handled_until = self._handled_until.setdefault(entry.id, now)
        if self._is_clock_behind(entry, now):
            handled_until = min(previous_poll, now)
        else:
            self._handled_until[entry.id] = max(handled_until, now)
        return (
            list(entry.iter_start_times(max(handled_until, now - _LOOKBACK_S), now))
            if entry.enabled
            else []
        )

    def _is_clock_behind(self, entry: ScheduleEntry, now: float) -> bool:
        """Return whether the clock is over a day behind, as after a boot before time sync."""
        return now < self._handled_until[entry.id] - _DAY_S

    def _format_next_start(self, entry: ScheduleEntry, now: float) -> str:
        return (
            _format_local_time(next(entry.iter_start_times(now, math.inf))) if entry.enabled else ""
        )

    def _append_missed(self, start_time: float, reason: str) -> None:
        _log.warning("the clean of %s was missed: %s", _format_local_time(start_time), reason)
        self.missed = [*self.missed, MissedStart(start_time, reason)][-_MAX_MISSED_STARTS:]

    def _load(self) -> None:
        document = json.loads(self._path.read_bytes())
        for values in validate_mapping(document, ("entries",), ("missed",))["entries"]:
            handled_until = validate_mapping(values, (), None).pop("settled", None)
            entry = ScheduleEntry.from_json(values)
            self.entries[entry.id] = entry
            if handled_until is not None:
                self._handled_until[entry.id] = parse_number(
                    handled_until, "settled", 0, _MAX_UNIX_TIME_S
                )
        for values in document.get("missed", []):
            start_time = parse_number(
                validate_mapping(values, ("at", "reason"), ())["at"], "at", 0, _MAX_UNIX_TIME_S
            )
            self.missed.append(MissedStart(start_time, str(values["reason"])))

    def _save(self, entries: dict[str, ScheduleEntry], missed: list[MissedStart]) -> None:
        """Write `entries` and `missed`, and only then adopt them. An unreadable file is kept."""
        document = {
            "entries": [
                asdict(entry) | {"settled": self._handled_until.get(entry.id)}
                for entry in entries.values()
            ],
            "missed": [asdict(miss) for miss in missed],
        }
        if self.load_error and self._path.exists():
            with add_error_context(self._path):
                self._path.replace(self._path.with_name(f"{self._path.name}.damaged"))
        with write_atomically(self._path) as temporary_path:
            temporary_path.write_text(json.dumps(document, indent=1), "utf-8")
        self.entries, self.missed, self.load_error = entries, missed, ""

    def _save_if_possible(self) -> None:
        try:
            self._save(self.entries, self.missed)
        except MtrlError as error:  # A full disk must not prevent cleaning.
            _log.warning("%s", error)


def _format_local_time(unix_s: float) -> str:
    return f"{datetime.fromtimestamp(unix_s):%a %d %b %H:%M}"
