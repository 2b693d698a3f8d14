"""Latches an emergency stop until an operator clears it, also across a restart."""

import logging
import os
from pathlib import Path

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import add_error_context, write_atomically
from mtrl_ros.common.records.reasons import Reason

_log = logging.getLogger(__name__)


class StopLatch:
    """An emergency stop latch, persisted as a file in the robot's `directory` if there is one."""

    def __init__(self, directory: Path | None) -> None:
        self._path = directory / "emergency_stop" if directory else None
        self.is_set = self._path is not None and os.path.lexists(self._path)
        self._is_pressed = False

    def on_alarm(self, alarm: Reason) -> None:
        """Set the latch if the driver's `alarm` is an emergency stop, even between jobs."""
        self._is_pressed = alarm.is_emergency_stop
        if self._is_pressed and not self.is_set:
            self.is_set = True
            self._write_marker()

    def require_clear(self) -> None:
        """Raise MtrlError while the latch is set."""
        if self.is_set:
            raise MtrlError(
                "the robot had an emergency stop, and nobody has cleared it yet; "
                "release it, and call `clear_stop`"
            )

    def require_released(self) -> None:
        """Raise MtrlError while the stop is pressed."""
        if self._is_pressed:
            raise MtrlError("the emergency stop is still on; release it first")

    def clear(self) -> None:
        self.require_released()
        self.is_set = False
        try:
            if self._path and os.path.lexists(self._path):
                with add_error_context(f"cannot remove {self._path}"):
                    self._path.unlink()
        except MtrlError as error:
            _log.warning("a restart would set the emergency stop's latch again: %s", error)

    def _write_marker(self) -> None:
        try:
            if self._path:
                with write_atomically(self._path) as temporary_path:
                    temporary_path.touch()  # An empty file can be created even on a full disk.
        except MtrlError as error:
            _log.warning("a restart would forget the emergency stop: %s", error)
