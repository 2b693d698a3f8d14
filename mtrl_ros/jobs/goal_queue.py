"""The queue of pending cleans, which is persisted across reboots."""

import json
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import write_atomically
from mtrl_ros.common.records.area import Rules
from mtrl_ros.common.records.reasons import NO_REASON, Cause, Reason
from mtrl_ros.jobs.request import Request, Result
from mtrl_ros.jobs.store_client import StoreClient

_log = logging.getLogger(__name__)

MAX_QUEUED_GOALS = 50
_MAX_LISTED_AREAS = 5
_REBOOTED = Reason(Cause.INTERRUPTED, "the robot was restarted")
_ROOM_FORGOTTEN = Reason(Cause.REFUSED, "its room was forgotten while it waited")
_LOAD_ERRORS = MtrlError, OSError, ValueError, LookupError, TypeError, RecursionError


@dataclass(eq=False)
class PendingGoal:
    """A request in the queue. `on_end` receives its result, or the reason for its rejection."""

    request: Request | None  # None resumes the unfinished clean.
    on_end: Callable[[Result | Reason], None] = lambda _: None
    is_cancelled: Callable[[], bool] = lambda: False
    waits_for_boot: bool = False  # Wait for inputs with no timeout, unless the robot is lost.
    pause_reason: Reason = NO_REASON  # If set, the job starts paused.
    submitted_s: float = 0.0
    # Unix times: when it was queued, and when its room had last been forgotten at that point.
    queued_at: float = 0.0
    forgotten_at: float = 0.0

    @property
    def is_errand(self) -> bool:
        return self.request is not None and self.request.is_errand

    def reject(self, reason: Reason) -> None:
        """Log that the goal will not start, and pass `reason` to `on_end`."""
        _log.warning("the job cannot start: %s", reason.text)
        self.on_end(reason)


class GoalQueue:
    """A persistent FIFO queue of goals, in the directory of `store_client`.

    No goal may start while `hold_reason` is set.
    """

    def __init__(self, store_client: StoreClient) -> None:
        self._client = store_client
        self._path = store_client.directory / "queue.json" if store_client.directory else None
        self._goals = _load_goals(self._path) if self._path else []
        self.hold_reason = NO_REASON
        self.set_hold(_REBOOTED)

    def __len__(self) -> int:
        return len(self._goals)

    @property
    def head(self) -> PendingGoal | None:
        """The next goal to start; None if the queue is empty or on hold."""
        return self._goals[0] if self._goals and not self.hold_reason else None

    def describe_goals(self, home_room: str) -> tuple[str, ...]:
        """Return a description of each goal. The room is omitted if it is `home_room`."""
        return tuple(_describe_request(goal.request, home_room) for goal in self._goals)

    def add_goal(self, goal: PendingGoal, room: str) -> None:
        """Append `goal`, a clean of `room`. Raises MtrlError if the queue is full."""
        if len(self._goals) >= MAX_QUEUED_GOALS:
            raise MtrlError(f"{MAX_QUEUED_GOALS} jobs are waiting already, which is the limit")
        goal.queued_at, goal.forgotten_at = time.time(), self._client.get_forgotten_at(room)
        self._set_goals([*self._goals, goal])

    def remove_goal(self, goal: PendingGoal) -> None:
        self._set_goals([queued for queued in self._goals if queued is not goal])

    def reject_goals(
        self, reason: Reason, predicate: Callable[[PendingGoal], bool] = lambda _: True
    ) -> None:
        """Remove the goals that satisfy `predicate`, and reject them with `reason`."""
        if dropped := list(filter(predicate, self._goals)):
            self._set_goals([goal for goal in self._goals if goal not in dropped])
            for goal in dropped:
                goal.reject(reason)

    def reject_invalidated_goals(self) -> None:
        """Reject goals whose room was forgotten, since it may return with another map and areas."""
        self.reject_goals(_ROOM_FORGOTTEN, self._is_invalidated)

    def set_hold(self, reason: Reason) -> None:
        """Put the queue on hold for `reason`, unless it is empty or already on hold."""
        if self._goals and not self.hold_reason:
            self._goals = [goal for goal in self._goals if goal.request]
        if self._goals and not self.hold_reason:
            self.hold_reason = Reason(
                reason.cause, f"the queue holds until `resume`: {reason.text}"
            )
            _log.info("%s", self.hold_reason.text)

    def release_hold(self, *, resume_unfinished: bool) -> None:
        """End the hold. With `resume_unfinished`, the unfinished clean runs first."""
        if self.hold_reason and resume_unfinished:
            self._goals.insert(0, PendingGoal(None))
        self.hold_reason = NO_REASON

    def _is_invalidated(self, goal: PendingGoal) -> bool:
        forgotten_at = self._client.get_forgotten_at(goal.request.room) if goal.request else 0.0
        # Both are needed: the robot's clock may be behind, or its cache may be stale.
        return forgotten_at > max(goal.forgotten_at, goal.queued_at)

    def _set_goals(self, goals: list[PendingGoal]) -> None:
        self._goals, self.hold_reason = goals, self.hold_reason if goals else NO_REASON
        if self._path is None:
            return
        try:
            with write_atomically(self._path) as temporary_path:
                entries = [_goal_to_json(goal, goal.request) for goal in goals if goal.request]
                temporary_path.write_text(json.dumps(entries), "utf-8")
        except MtrlError as error:  # A full disk must not stop the clean.
            _log.warning("cannot save the queue, so it will be stale after a reboot: %s", error)


def _describe_request(request: Request | None, home_room: str) -> str:
    if request is None:
        return "the rest of the unfinished clean"
    names = ", ".join(request.areas[:_MAX_LISTED_AREAS])
    omitted_count = len(request.areas) - _MAX_LISTED_AREAS
    target = names + f" and {omitted_count} more" * (omitted_count > 0)
    if request.due:
        target = f"what is due of {target}" if target else "what is due"
    target = target or ("a zone" if len(request.zone) else "the whole floor")
    budget = f", within {request.time_budget_s:g} s" if request.time_budget_s else ""
    location = "" if request.room == home_room else f" in {request.room}"
    return f"clean {target}{location}{budget}"


def _goal_to_json(goal: PendingGoal, request: Request) -> dict[str, Any]:
    times = {"queued_at": goal.queued_at, "forgotten_at": goal.forgotten_at}
    return times | {"request": asdict(request) | {"zone": request.zone.tolist()}}


def _goal_from_json(entry: dict[str, Any]) -> PendingGoal:
    values = entry["request"]
    typed = {
        "zone": np.array(values["zone"], float).reshape(-1, 2),
        "areas": tuple(values["areas"]),
        "rules": Rules.from_json(values["rules"]),
    }
    queued_at, forgotten_at = float(entry["queued_at"]), float(entry["forgotten_at"])
    return PendingGoal(Request(**values | typed), queued_at=queued_at, forgotten_at=forgotten_at)


def _load_goals(path: Path) -> list[PendingGoal]:
    """Load the queue from `path`. A corrupt file is renamed, and gives an empty queue."""
    try:
        return [_goal_from_json(entry) for entry in json.loads(path.read_bytes())]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except _LOAD_ERRORS as error:
        _log.warning("%s is damaged, so its jobs must be sent again: %r", path, error)
        with suppress(OSError):
            path.replace(path.with_name(f"{path.name}.damaged"))
        return []
