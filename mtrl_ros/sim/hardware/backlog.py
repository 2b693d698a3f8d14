"""A subscriber's queue on an overloaded computer, which delivers the odometry late."""

from collections import deque
from collections.abc import Callable

from mtrl_ros.common.records.sensing import Odometry


class OdometryBacklog:
    """Delays each message by `delay_s` until `end_s`, and then delivers the queue at once."""

    def __init__(
        self, deliver: Callable[[Odometry], None], delay_s: float = 0.0, end_s: float = 0.0
    ) -> None:
        """`deliver` is the subscriber's callback. `end_s` is on the odometry's clock."""
        self.delay_s, self.end_s = delay_s, end_s
        self._deliver = deliver
        self._queue: deque[Odometry] = deque()

    def on_odometry(self, odometry: Odometry) -> None:
        """Queue `odometry`, and deliver the messages that are due at its time."""
        self._queue.append(odometry)
        due_s = odometry.time_s - (self.delay_s if odometry.time_s < self.end_s else 0.0)
        while self._queue and self._queue[0].time_s <= due_s:
            self._deliver(self._queue.popleft())
