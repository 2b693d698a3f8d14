"""The stored result of one area in one job."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mtrl_ros.common.records.area import AreaResult

DAY_S = 86_400.0
MAX_JOB_GAP_S = 366 * DAY_S  # A longer gap between two jobs indicates a wrong clock.


@dataclass(frozen=True)
class ResultEntry:
    """An area's result with its session's metadata, so that it survives a corrupt session row."""

    session: int
    position: int  # Index in the session's results.
    robot: str
    job_at: float  # Unix time
    result: AreaResult

    @property
    def timestamp(self) -> float:
        """The Unix time at which work in the area ended, or else at which the job started."""
        return self.result.ended_at or self.job_at

    def with_name(self, name: str) -> "ResultEntry":
        """Return a copy in which the area is called `name`."""
        return replace(self, result=replace(self.result, name=name))

    def to_json(self) -> dict[str, Any]:
        return {
            "session": self.session,
            "robot": self.robot,
            "at": self.timestamp,
        } | self.result.to_json()


def find_most_recent(entries: Sequence[ResultEntry]) -> ResultEntry | None:
    """Return the most recent of `entries`, which are ordered with the last stored first.

    Each robot commits its jobs in order, whatever its clock says. Between robots the timestamp
    decides, since a job may have waited in an outbox.
    """
    by_robot = {entry.robot: entry for entry in reversed(entries)}
    plausible = (
        entry
        for entry in by_robot.values()
        if entry.timestamp <= entries[0].timestamp + MAX_JOB_GAP_S
    )
    return max(plausible, key=lambda entry: (entry.timestamp, entry.session), default=None)
