"""Decides when the path of a moving robot is revised, and which part of it stays fixed."""

from mtrl_ros.common.arrays import Floats
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.polyline import split_path

# Driving time that a revision leaves unchanged, since the robot moves meanwhile.
_COMMITTED_S = 1.0
_BLOCKED_COMMITTED_FRACTION = 0.25  # Of that time, if the path is blocked within it.
_CHECK_DISTANCE_M = 1.0  # Length of the path ahead that is collision-checked at every grid change.
_REVISION_PERIOD_S = 1.45  # Tuned; trades CPU time against a stale path.
_MIN_PLAN_INTERVAL_S = 0.25  # Lets the driver act on each plan.


class RevisionTimer:
    """Limits the rate of plans, and makes a revision due periodically."""

    def __init__(self) -> None:
        self._planned_s: float | None = None  # None if a revision is due at once.

    def restart(self, now_s: float) -> None:
        """Record that a path was planned at `now_s`."""
        self._planned_s = now_s

    def expire(self) -> None:
        """Make a revision due at once."""
        self._planned_s = None

    def is_throttled(self, now_s: float) -> bool:
        """Return whether `now_s` is too soon after the last plan for another."""
        return self._has_planned_within(_MIN_PLAN_INTERVAL_S, now_s)

    def is_due(self, now_s: float) -> bool:
        """Return whether the periodic revision is due at `now_s`."""
        return not self._has_planned_within(_REVISION_PERIOD_S, now_s)

    def _has_planned_within(self, period_s: float, now_s: float) -> bool:
        return self._planned_s is not None and abs(now_s - self._planned_s) < period_s


def split_for_revision(
    costmap: Costmap, remaining: Floats, *, is_due: bool
) -> tuple[Floats, Floats] | None:
    """Split the path `remaining` (n, 2) into the committed head and the tail to replan.

    Returns None if no revision is needed: the path has no length, or `is_due` is false and the
    path ahead is collision-free in `costmap`.
    """
    ahead = split_path(remaining, _CHECK_DISTANCE_M)[0]
    if len(ahead) < 2 or (not is_due and _is_collision_free(costmap, ahead)):
        return None
    committed_m = _COMMITTED_S * costmap.robot.cruise_m_s
    head, tail = split_path(remaining, committed_m)
    if not _is_collision_free(costmap, head):
        head, tail = split_path(remaining, committed_m * _BLOCKED_COMMITTED_FRACTION)
    return (head, tail) if len(head) > 1 else None


def _is_collision_free(costmap: Costmap, path: Floats) -> bool:
    return bool(costmap.collision_checker.check_path(costmap.field, path).all())
