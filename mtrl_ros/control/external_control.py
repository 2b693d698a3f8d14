"""Detects another controller that drives the base, such as Nav2 or a joystick, and yields to it."""

import math
from collections import deque
from collections.abc import Iterable

type Velocity = tuple[float, ...]

_RELEASE_TIMEOUT_S = 1.5  # Time after its last command; longer than the period of `ros2 topic pub`.
_DISCOVERY_DELAY_S = 1.0  # Time for a newly discovered publisher to discover this node.
_MAX_PENDING_ECHOES = 50  # Own commands that may not have been received back yet.


class ExternalControlMonitor:
    """Another controller owns the base while it sends non-zero commands or has an active goal.

    Messages do not identify their sender, so each own command cancels one equal received message.
    """

    def __init__(self, topics: Iterable[str]) -> None:
        self._pending_echoes = {
            topic: deque[Velocity](maxlen=_MAX_PENDING_ECHOES) for topic in topics
        }
        self._is_moving = False  # Whether this node's last command was non-zero.
        self._topic, self._last_external_s = "", -math.inf
        self._active_actions: set[str] = set()
        self._publisher_count, self._discovered_s = 1, -math.inf

    def on_command(self, topic: str, velocity: Velocity, now_s: float) -> None:
        """Record `velocity` received on `topic`, unless it is zero or an echo of an own command."""
        if velocity in self._pending_echoes[topic]:
            self._pending_echoes[topic].remove(velocity)
        elif any(velocity):
            self._topic, self._last_external_s = topic, now_s

    def on_goal(self, action: str, *, is_running: bool) -> None:
        """Record whether another controller's `action` has a running goal."""
        (self._active_actions.add if is_running else self._active_actions.discard)(action)

    def on_publishers(self, count: int, now_s: float) -> None:
        """Record the publisher `count` of the command topic, including this node."""
        if count > self._publisher_count:
            self._discovered_s = now_s
        self._publisher_count = max(count, 1)

    def get_controller(self, now_s: float) -> str:
        """Return the topic or action of the controller that owns the base at `now_s`, or ""."""
        return (
            self._topic
            if now_s < self._last_external_s + _RELEASE_TIMEOUT_S
            else min(self._active_actions, default="")
        )

    def register_command(self, velocity: Velocity, now_s: float) -> bool:
        """Record the outgoing `velocity`, and return whether to publish it.

        While another controller is active, the only zero published is the one that ends own motion.
        """
        was_moving, self._is_moving = self._is_moving, any(velocity)
        if self._is_moving:
            for echoes in self._pending_echoes.values():
                echoes.append(velocity)
        should_yield = self.get_controller(now_s) or now_s < self._discovered_s + _DISCOVERY_DELAY_S
        return self._is_moving or was_moving or not should_yield
