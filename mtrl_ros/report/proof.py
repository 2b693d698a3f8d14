"""Proof of cleaning: when each area was last cleaned, and with what result."""

from dataclasses import dataclass
from typing import Any

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.area import UNASSIGNED_AREA, Area
from mtrl_ros.memory.result_entry import ResultEntry, find_most_recent
from mtrl_ros.memory.store import Store
from mtrl_ros.report.formatting import format_area_name

MAX_RECENT_JOBS = 10


@dataclass(frozen=True)
class AreaStatus:
    """An area's last full clean and its recent results."""

    name: str
    area: Area | None  # None if the room has no such area any more
    last_done: ResultEntry | None
    recent: list[ResultEntry]  # the last stored comes first

    @property
    def latest(self) -> ResultEntry | None:
        """The latest result, with any outcome."""
        return find_most_recent(self.recent)

    @property
    def latest_failure(self) -> ResultEntry | None:
        """The latest result, if the area was not done in it."""
        return self.latest if self.latest != self.last_done else None

    @property
    def label(self) -> str:
        is_removed = self.area is None and self.name != UNASSIGNED_AREA
        return format_area_name(self.name) + " (no longer an area)" * is_removed

    @property
    def uncleaned_label(self) -> str:
        """The text to show if the area has never been cleaned."""
        rules = self.area and self.area.rules
        return rules.access.replace("_", " ") if rules and not rules.is_cleaned else "never"

    def to_json(self) -> dict[str, Any]:
        entries = {"last_done": self.last_done, "latest": self.latest}
        return {"name": self.name} | {
            key: entry and entry.to_json() for key, entry in entries.items()
        }


def load_known_areas(store: Store, room: str) -> dict[str, Area | None]:
    """Return the areas of `room` by name, then None for each name that has only results."""
    try:
        areas: dict[str, Area | None] = {area.name: area for area in store.load_areas(room)}
    except MtrlError:  # The store reports the corruption, and the results remain valid.
        areas = {}
    return areas | dict.fromkeys(sorted(set(store.list_reported_areas(room)) - set(areas)))


def load_area_statuses(store: Store, room: str, area_name: str | None = None) -> list[AreaStatus]:
    """Return the status of every known area of `room`, or only that of `area_name`."""
    return [
        AreaStatus(
            name,
            area,
            store.find_last_done(room, name),
            store.find_results(room, name, limit=MAX_RECENT_JOBS),
        )
        for name, area in load_known_areas(store, room).items()
        if area_name in (None, name)
    ]
