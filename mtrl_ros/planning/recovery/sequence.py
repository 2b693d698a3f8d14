"""The recovery sequence for a robot that has no path.

1. Override faded obstacles: old contacts, and obstacles that were seen only on other days.
2. Retrace the trail, if that leads to where the goal is reachable.
3. Wait while a fresh obstacle may still leave or fade.
4. Give up. The timeout at each position is the `patience_s` parameter.
"""

import math
from collections.abc import Iterable
from enum import Enum, auto

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.mapping.update import FADED_COST
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.polyline import split_path
from mtrl_ros.planning.recovery.hypotheses import Barrier, override_barrier

_SAME_POSITION_M = 0.3  # About the body's width.
_SAME_BARRIER_M = 0.8  # About a door's width.
_CLEARED_RADIUS_M = 0.1  # A barrier is gone once the robot gets this close to its centre.
_STUCK_STOPS = 14  # Enough for two virtual obstacles after bumps, or four otherwise.
_STOPS_PER_VIRTUAL_OBSTACLE = 3  # One or two stops may be caused by a passer-by.
_MAX_RETRACE_ATTEMPTS = 5  # Consecutive attempts. In a tight gap, the noise of each scan decides.
_MIN_FREE_STATES = 10  # 0.1 m², about the body's own area
_RETRACE_PERIOD_S = 10.0  # Keeps a robot that really is enclosed from driving back and forth.


class RecoveryAction(Enum):
    """The next action when there is no path."""

    REPLAN = auto()  # An override was added, so plan again.
    WAIT = auto()  # Wait, or retrace once the robot has stopped.
    GIVE_UP = auto()


class RecoverySequence:
    """Counts the stops and the waiting time at each position where the robot is blocked."""

    def __init__(self, timeout_s: float) -> None:
        """`timeout_s` limits the wait at each barrier, and at each position without a route."""
        self._timeout_s = timeout_s
        self._position: Floats | None = None
        self._stop_count = 0
        # Since when there has been no route to the goal from here.
        self._blocked_since_s: float | None = None
        self._retraced_s = -math.inf
        # Each barrier's position, and when it was first encountered.
        self._barriers: list[tuple[Floats, float]] = []

    @property
    def is_stuck(self) -> bool:
        return self._stop_count >= _STUCK_STOPS

    def update_position(self, point: Floats) -> None:
        """Reset the counters if `point` is a new position, and forget the barriers at it."""
        if self._position is None or math.dist(point, self._position) > _SAME_POSITION_M:
            self._position, self._stop_count, self._blocked_since_s = point, 0, None
        self._barriers = [
            entry for entry in self._barriers if math.dist(entry[0], point) > _CLEARED_RADIUS_M
        ]

    def reset_barriers(self) -> None:
        """Restart every barrier's timeout, since the return to the dock justifies a new attempt."""
        self._barriers.clear()

    def on_stop(self, costmap: Costmap, remaining: Floats, *, bumped: bool) -> None:
        """Count a stop at the start of the path `remaining`, and end the overrides there.

        Repeated stops add a virtual obstacle to `costmap`, half as often if the robot `bumped`.
        """
        self._stop_count += 1
        costmap.end_overrides(remaining[0])
        # A bump adds an obstacle to the belief, and an override that ends restores one. So those
        # stops get twice as many attempts, or a robot that turns in a gap would block its own exit.
        has_new_obstacle = (
            bumped
            or costmap.count_failed_overrides(costmap.window.crop_to_points(remaining[:1], 0.0)) > 0
        )
        if (
            self._stop_count % (_STOPS_PER_VIRTUAL_OBSTACLE * (1 + has_new_obstacle)) == 0
            and len(remaining) > 1
        ):
            direction = split_path(remaining, 0.1)[0][-1] - remaining[0]
            offset_m = costmap.field.edge_clearance_m + 0.02
            costmap.add_virtual_obstacle(
                remaining[0] + direction * offset_m / max(math.hypot(*direction), 1e-6)
            )

    def on_retrace_stop(self, costmap: Costmap, position: Floats) -> None:
        """Count a stop at `position` while retracing, and allow another attempt at once.

        The body has fitted there before, and there is no other exit.
        """
        self._stop_count += 1
        if self._stop_count % _MAX_RETRACE_ATTEMPTS:
            self._retraced_s = -math.inf
        costmap.end_overrides(position)

    def select_action(
        self, costmap: Costmap, barriers: Iterable[Barrier], now_s: float, *, is_enclosed: bool
    ) -> RecoveryAction:
        """Override the faded `barriers` in `costmap`, or else wait or give up by the time `now_s`.

        `is_enclosed` means that there is no route to the goal, so even a closed door is waited for.
        """
        barriers = [
            barrier
            for barrier in barriers
            if self._is_within_timeout(self._register_barrier(barrier, now_s), now_s)
        ]
        if is_enclosed and self._blocked_since_s is None:
            self._blocked_since_s = now_s
        faded = [barrier for barrier in barriers if barrier.cost <= FADED_COST]
        for barrier in faded:
            override_barrier(costmap, barrier)
        if faded:
            return RecoveryAction.REPLAN
        should_wait = is_enclosed and self._is_within_timeout(self._blocked_since_s or 0.0, now_s)
        return RecoveryAction.WAIT if barriers or should_wait else RecoveryAction.GIVE_UP

    def claim_retrace(self, now_s: float) -> bool:
        """Return whether a retrace is due at `now_s`, and if so restart its period."""
        if is_due := abs(now_s - self._retraced_s) > _RETRACE_PERIOD_S:
            self._retraced_s = now_s
        return is_due

    def _is_within_timeout(self, since_s: float, now_s: float) -> bool:
        return abs(now_s - since_s) <= self._timeout_s

    def _register_barrier(self, barrier: Barrier, now_s: float) -> float:
        """Return when `barrier` was first encountered, recording `now_s` if it is new."""
        for position, first_seen_s in self._barriers:
            if math.dist(position, barrier.position) < _SAME_BARRIER_M:
                return first_seen_s
        self._barriers.append((np.array(barrier.position), now_s))
        return now_s


def is_boxed_in(costmap: Costmap, point: Floats) -> bool:
    """Return whether almost no floor of `costmap` is reachable from `point`."""
    state = int(costmap.lattice.find_nearest_states(costmap.field, point)[0])
    return state < 0 or bool(costmap.lattice.find_reachable_states(state).sum() < _MIN_FREE_STATES)
