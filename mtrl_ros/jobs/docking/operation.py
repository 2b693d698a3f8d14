"""Docking and undocking, with a limited number of retries."""

import logging
from enum import Enum, auto

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.jobs.backend import DockingClient

_log = logging.getLogger(__name__)

MAX_ATTEMPTS = 3  # Each may take two minutes, and the battery may be low.
_RETRY_DELAY_S = 2.0  # A base rejects a new goal while it is terminating the previous one.


class DockingStatus(Enum):
    """The status of a docking or undocking operation."""

    BUSY = auto()
    DONE = auto()
    RETRY = auto()  # The caller should call `start_attempt` again.


class DockingOperation:
    """All attempts of `docking_client` to dock if `dock` is True, or else to undock."""

    def __init__(self, docking_client: DockingClient, *, dock: bool) -> None:
        self.is_docking = dock
        self._client = docking_client
        self._failure_count = 0
        self._failed_s: float | None = None

    @property
    def is_achieved(self) -> bool:
        """Whether the base reports the target state, whatever the action's result."""
        return self._client.is_docked == self.is_docking

    def start_attempt(self) -> None:
        self._failed_s = None
        self._client.start(dock=self.is_docking)

    def poll_status(self, time_s: float) -> DockingStatus:
        """Return the status at `time_s`. Raises MtrlError when the last attempt has failed."""
        if self._failed_s is None:
            try:
                return DockingStatus.DONE if self._client.is_finished() else DockingStatus.BUSY
            except MtrlError as error:
                self._failure_count, self._failed_s = self._failure_count + 1, time_s
                if self._failure_count >= MAX_ATTEMPTS and not self.is_achieved:
                    raise MtrlError(f"{error}, in the last of {MAX_ATTEMPTS} attempts") from error
                _log.warning("%s", error)
        if self.is_achieved:  # Overrides the action's result. The base would reject a retry.
            return DockingStatus.DONE
        is_retry_due = abs(time_s - self._failed_s) >= _RETRY_DELAY_S
        return DockingStatus.RETRY if is_retry_due else DockingStatus.BUSY
