"""Why a job paused, returned to the dock or ended: a cause for code and a text for operators."""

from dataclasses import dataclass
from enum import StrEnum


class Cause(StrEnum):
    """Machine-readable reason codes, published as `cause` in the session's state."""

    NONE = ""
    # Requested by a user or client.
    PAUSED = "paused"
    CANCELLED = "cancelled"
    REPLACED = "replaced"  # by another goal
    CALLED_HOME = "called_home"
    SHUTDOWN = "shutdown"
    AREAS_CHANGED = "areas_changed"  # The robot stops briefly and resumes automatically.
    # The robot returns to the dock.
    LOW_BATTERY = "low_battery"
    TIME_BUDGET = "time_budget"
    BLOCKED = "blocked"  # The route to part of the floor is blocked.
    FLOOR_LEFT = "floor_left"  # Reachable floor could not be cleaned.
    SHUT_IN = "shut_in"
    # The robot halts until it is asked to resume.
    EMERGENCY_STOP = "emergency_stop"
    WHEEL_DROP = "wheel_drop"
    NODE_RESTARTED = "node_restarted"
    BAD_COMMAND = "bad_command"
    TAKEN_OVER = "taken_over"  # by another controller
    # The job fails.
    STUCK = "stuck"
    BUMPER_PRESSED = "bumper_pressed"
    BATTERY_EMPTY = "battery_empty"
    OUT_OF_RANGE = "out_of_range"  # of the battery
    UNREACHABLE = "unreachable"
    IN_KEEPOUT = "in_keepout"
    LOST = "lost"
    MISSING_INPUT = "missing_input"
    DOCKING_FAILED = "docking_failed"
    NOT_CHARGING = "not_charging"
    REFUSED = "refused"  # a stage could not start
    INTERRUPTED = "interrupted"  # by a crash or a power cut
    TIME_LIMIT = "time_limit"

    @property
    def is_failure(self) -> bool:
        """Whether a job fails with this cause. A reboot only leaves a job unfinished."""
        return self in _FAILURES


_FAILURES = frozenset(
    (
        *(Cause.STUCK, Cause.BUMPER_PRESSED, Cause.BATTERY_EMPTY, Cause.OUT_OF_RANGE),
        *(Cause.UNREACHABLE, Cause.IN_KEEPOUT, Cause.LOST, Cause.MISSING_INPUT),
        *(Cause.DOCKING_FAILED, Cause.NOT_CHARGING, Cause.REFUSED, Cause.TIME_LIMIT),
    )
)


@dataclass(frozen=True)
class Reason:
    """A cause with a human-readable text. It is falsy if the cause is NONE."""

    cause: Cause = Cause.NONE
    text: str = ""

    def __bool__(self) -> bool:
        return self.cause is not Cause.NONE

    @property
    def is_emergency_stop(self) -> bool:
        return self.cause in (Cause.EMERGENCY_STOP, Cause.WHEEL_DROP)


NO_REASON = Reason()
CANCELLED = Reason(Cause.CANCELLED, "it was cancelled")
CALLED_HOME = Reason(Cause.CALLED_HOME, "it was called back to the dock")
LOW_BATTERY = Reason(Cause.LOW_BATTERY, "the battery is low")
TIME_BUDGET_SPENT = Reason(Cause.TIME_BUDGET, "the time budget is spent")
OUT_OF_RANGE = Reason(
    Cause.OUT_OF_RANGE, "the battery's charge does not cover the route there and back to the dock"
)
TAKEN_OVER = Reason(Cause.TAKEN_OVER, "another controller took over the base")
FLOOR_LEFT = Reason(Cause.FLOOR_LEFT, "it could not get at all of the floor")
