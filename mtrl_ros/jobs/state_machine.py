"""A job's state, the reasons for it, and the legal transitions."""

import logging

from mtrl_ros.common.records.reasons import LOW_BATTERY, NO_REASON, Reason
from mtrl_ros.common.records.session import JobState
from mtrl_ros.memory.records import Outcome

_log = logging.getLogger(__name__)

# The states in which a job can begin or continue.
_ENTRY = frozenset((JobState.UNDOCKING, JobState.WORKING, JobState.CHARGING))
# The states that a command or a failure can force on a running job.
_EXIT = frozenset((JobState.PAUSED, JobState.STOPPING, JobState.IDLE))
# The states that can follow the end of a stage or of a docking attempt.
_ARRIVAL = frozenset((JobState.WORKING, JobState.DOCKING, JobState.CHARGING))
TRANSITIONS: dict[JobState, frozenset[JobState]] = {
    JobState.IDLE: _ENTRY | {JobState.PAUSED},
    JobState.UNDOCKING: _EXIT | {JobState.UNDOCKING, JobState.WORKING},
    JobState.WORKING: _EXIT | _ARRIVAL,
    JobState.DOCKING: _EXIT | _ARRIVAL,
    JobState.CHARGING: _EXIT | _ENTRY,
    JobState.PAUSED: _EXIT | _ENTRY | {JobState.DOCKING},
    JobState.STOPPING: frozenset((JobState.IDLE,)),
}


class IllegalTransitionError(RuntimeError):
    """A transition that is not in `TRANSITIONS`. It is a defect in the caller, not bad input."""


class JobStateMachine:
    """The state of the current job. Only its own methods write its attributes."""

    def __init__(self) -> None:
        self.state = JobState.IDLE
        self.reason = NO_REASON  # Why the job is in `state`.
        self.home_reason = NO_REASON  # Why the planner must return to the dock early.
        self.failure = NO_REASON  # Why the last job failed, until another begins.
        self.stop_outcome = Outcome.DONE  # The outcome of a STOPPING job, once it is at rest.

    @property
    def is_idle(self) -> bool:
        return self.state is JobState.IDLE

    @property
    def is_running(self) -> bool:
        """Whether there is a job that is not stopping. It may be paused."""
        return self.state not in (JobState.IDLE, JobState.STOPPING)

    def enter_state(self, state: JobState, reason: Reason = NO_REASON) -> None:
        """Enter `state` for `reason`. `stop_job` enters STOPPING, and `finish_job` enters IDLE."""
        self._check_transition(state)
        self.state, self.reason, self.failure = state, reason, NO_REASON
        _log.info("%s%s", state.value, f": {reason.text}" if reason else "")

    def stop_job(self, outcome: Outcome, reason: Reason) -> None:
        """Enter STOPPING. The job is to end with `outcome` and `reason` once it is at rest."""
        self.enter_state(JobState.STOPPING, reason)
        self.stop_outcome = outcome

    def finish_job(self, outcome: Outcome, reason: Reason) -> None:
        """Enter IDLE. If `outcome` is FAILED, `reason` is kept as `failure`."""
        self._check_transition(JobState.IDLE)
        self.state, self.reason, self.home_reason = JobState.IDLE, NO_REASON, NO_REASON
        self.failure = reason if outcome is Outcome.FAILED else NO_REASON

    def dismiss_failure(self) -> bool:
        """Clear `failure`. Returns whether there was one."""
        failure, self.failure = self.failure, NO_REASON
        return bool(failure)

    def request_return(self, reason: Reason) -> None:
        """Request an early return to the dock for `reason`. The state does not change."""
        self.home_reason = self.reason = reason

    def clear_return(self) -> None:
        self.home_reason = NO_REASON

    def set_charge_needed(self, is_needed: bool) -> None:
        """Set LOW_BATTERY as `home_reason` if `is_needed`, or else clear it.

        Any other `home_reason` takes precedence, and is kept.
        """
        if is_needed:
            self.home_reason = self.home_reason or LOW_BATTERY
        elif self.home_reason == LOW_BATTERY:
            self.home_reason = NO_REASON

    def _check_transition(self, state: JobState) -> None:
        if state not in TRANSITIONS[self.state]:
            raise IllegalTransitionError(f"illegal job transition from {self.state} to {state}")
