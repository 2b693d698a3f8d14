"""Detects timeouts of input topics and nodes.

A late message only makes the robot brake within its limits. By the time an input counts as lost
and the command drops to zero, little speed is left.
"""

import math
import statistics
from collections import deque
from collections.abc import Iterable
from enum import IntEnum

LOST_AFTER_S = 0.39  # A zero command is then published within 0.5 s, even with a 10 Hz clock.
# A 5 Hz lidar that drops a scan is silent for 0.4 s. This extension of the timeout still leaves
# 0.04 s to publish the zero command.
_DROPOUT_ALLOWANCE_S = 0.07
_DROPOUT_JITTER_S = 0.06  # Added to two message periods.
_LATE_AFTER_S = 0.18  # under two periods at 10 Hz
_JITTER_S = 0.08  # Added to a slower stream's typical gap.
_MIN_BRAKING_S = 0.11  # one command at 10 Hz, between late and lost


class Health(IntEnum):
    """The freshness of an input."""

    FINE = 0
    LATE = 1  # brake
    LOST = 2  # command zero


class TopicMonitor:
    """Monitors one stream, and adapts to its period so that a 5 Hz lidar is not always late.

    One dropped message only makes the stream late, provided that the gap is barely over
    `timeout_s`, or under `max_timeout_s`. `slack_s` is added to every limit.
    """

    def __init__(
        self, timeout_s: float = LOST_AFTER_S, *, slack_s: float = 0.0, max_timeout_s: float = 0.0
    ) -> None:
        self.last_message_s = -math.inf
        self._timeout_s, self._slack_s = timeout_s, slack_s
        self._max_timeout_s = max(max_timeout_s, timeout_s + _DROPOUT_ALLOWANCE_S)
        self._gaps_s: deque[float] = deque([0.0, 0.0], maxlen=20)
        self._stamp_s = math.nan

    def on_message(self, now_s: float, stamp_s: float = math.nan) -> None:
        """Record an arrival at `now_s`. A repeated `stamp_s` (a frozen sensor) is ignored."""
        if stamp_s != self._stamp_s:
            self._gaps_s.append(min(now_s - self.last_message_s, self._max_timeout_s))
            self.last_message_s, self._stamp_s = now_s, stamp_s

    def get_health(self, now_s: float) -> Health:
        """Return the stream's health at `now_s`."""
        age_s = abs(now_s - self.last_message_s) - self._slack_s  # a clock may be set back
        if age_s < _LATE_AFTER_S:
            return Health.FINE
        gaps_s = sorted(self._gaps_s)
        dropout_s = 2 * statistics.median(gaps_s) + _DROPOUT_JITTER_S
        lost_s = min(max(self._timeout_s, dropout_s), self._max_timeout_s)
        if age_s >= lost_s:
            return Health.LOST
        typical_gap_s = gaps_s[-2]  # the longest may have been an outage
        late = age_s >= min(typical_gap_s + _JITTER_S, lost_s - _MIN_BRAKING_S)
        return Health.LATE if late else Health.FINE


class NodeMonitor:
    """Monitors the other nodes by their heartbeats.

    The robot drives without the `optional` nodes, but stops briefly when one of them dies.
    """

    _PAUSE_S = 2.0  # Long enough for the robot to stop, and for the stop to be observed.

    def __init__(self, required: Iterable[str], optional: Iterable[str]) -> None:
        self._optional = frozenset(optional)
        self._monitors = {node: TopicMonitor() for node in (*required, *self._optional)}
        self._instances: dict[str, str] = {}

    def on_heartbeat(self, node: str, instance: str, now_s: float) -> bool:
        """Record a heartbeat of `node`, and return whether a required node has restarted.

        A restart, which loses the job's state, shows as a change of `instance`.
        """
        if node not in self._monitors:
            return False
        self._monitors[node].on_message(now_s)
        previous, self._instances[node] = self._instances.get(node, instance), instance
        return previous != instance and node not in self._optional

    def get_health(self, now_s: float) -> dict[str, Health]:
        """Return the nodes' health at `now_s`, keyed by display name."""
        return {
            f"the {node} node": monitor.get_health(now_s)
            for node, monitor in self._monitors.items()
            if node not in self._optional or now_s - monitor.last_message_s < self._PAUSE_S
        }


class Watchdog:
    """Combines the health of all input streams."""

    def __init__(self) -> None:
        self.health = Health.LOST
        self.missing_inputs = ""

    @property
    def is_deadline_near(self) -> bool:
        """Whether a stream is late, and may time out before the next regular command."""
        return self.health is Health.LATE and not self.missing_inputs

    def update_health(self, streams: dict[str, Health]) -> Health:
        """Set `health` and `missing_inputs` from `streams`, keyed by name, and return `health`."""
        worst = max(streams.values())
        # After this process stalls, all inputs appear lost while fresh messages are still queued.
        # The transition from FINE to LOST therefore passes through LATE.
        self.health = min(worst, Health.LATE) if self.health is Health.FINE else worst
        self.missing_inputs = ", ".join(
            name for name, health in streams.items() if health is Health.LOST
        )
        return self.health
