"""Buffers the last minutes of sensor messages, so that they can be saved after a fault."""

import shutil
import time
from collections import deque
from pathlib import Path

from mtrl_ros.common.files import add_error_context
from mtrl_ros.recording.bag import write_bag

MAX_BUFFER_S = 180.0
MAX_BUFFER_BYTES = 32_000_000  # three minutes of a TurtleBot are about 10 MB
MAX_RECORDINGS = 5
_STATIC_QUEUE_DEPTH = 100  # The queue depth of a /tf_static subscription.


class FlightRecorder:
    """A ring buffer of serialised messages, bounded in time and in bytes."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._recent: deque[tuple[str, float, bytes]] = deque()
        self._byte_count = 0
        # Latched messages are sent once and never expire.
        self._latched = {
            "tf_static": deque[bytes](maxlen=_STATIC_QUEUE_DEPTH),
            "map": deque(maxlen=1),
        }

    def add_message(self, stream: str, time_s: float, data: bytes) -> None:
        """Buffer the CDR bytes `data` of `stream`, which arrived at the monotonic time `time_s`."""
        if stream in self._latched:
            if data not in self._latched[stream]:
                self._latched[stream].append(data)
            return
        self._recent.append((stream, time_s, data))
        self._byte_count += len(data)
        while self._recent and (
            self._byte_count > MAX_BUFFER_BYTES or self._recent[0][1] < time_s - MAX_BUFFER_S
        ):
            self._byte_count -= len(self._recent.popleft()[2])

    def save_recording(self) -> Path:
        """Write a rosbag2 recording and return its path. Keep only the latest MAX_RECORDINGS."""
        first_s, last_s = (self._recent[0][1], self._recent[-1][1]) if self._recent else (0.0, 0.0)
        messages = [
            (name, first_s, data) for name, buffer in self._latched.items() for data in buffer
        ]
        shift_s = time.time() - last_s
        with add_error_context(self._directory):
            # Use a sequence number, since a robot without an RTC battery may boot with any date.
            existing = sorted(self._directory.glob("[0-9]" * 6 + "_*"))
            sequence_number = int(existing[-1].name[:6]) + 1 if existing else 1
            path = self._directory / f"{sequence_number:06}_{time.strftime('%Y-%m-%d_%H-%M-%S')}"
            write_bag(
                path,
                (
                    (stream, arrival_s + shift_s, data)
                    for stream, arrival_s, data in (*messages, *self._recent)
                ),
            )
            for old_path in existing[: max(len(existing) + 1 - MAX_RECORDINGS, 0)]:
                shutil.rmtree(old_path)
        return path
