"""Tests the states, reasons and legal transitions of `JobStateMachine`."""

import pytest

from mtrl_ros.common.records.reasons import CALLED_HOME, CANCELLED, LOW_BATTERY, Cause, Reason
from mtrl_ros.common.records.session import JobState
from mtrl_ros.jobs.state_machine import IllegalTransitionError, JobStateMachine
from mtrl_ros.memory.records import Outcome

STUCK = Reason(Cause.STUCK, "stuck")


@pytest.fixture
def machine():
    machine = JobStateMachine()
    machine.enter_state(JobState.WORKING)
    return machine


@pytest.mark.parametrize("state", [state for state in JobState if state is not JobState.IDLE])
def test_stopping_job_can_only_finish(machine, state):
    machine.stop_job(Outcome.CANCELLED, CANCELLED)
    with pytest.raises(IllegalTransitionError, match=f"from stopping to {state}"):
        machine.enter_state(state)
    assert (machine.state, machine.reason) == (JobState.STOPPING, CANCELLED)
    assert (machine.stop_outcome, machine.is_running) == (Outcome.CANCELLED, False)
    machine.finish_job(Outcome.CANCELLED, CANCELLED)
    assert machine.is_idle


def test_idle_machine_cannot_stop_or_finish():
    machine = JobStateMachine()
    for end_job in (machine.stop_job, machine.finish_job):
        with pytest.raises(IllegalTransitionError):
            end_job(Outcome.FAILED, STUCK)
    assert not machine.failure


@pytest.mark.parametrize("outcome", Outcome)
def test_finishing_clears_reasons_and_keeps_only_a_failure(machine, outcome):
    machine.request_return(CALLED_HOME)
    machine.finish_job(outcome, STUCK)
    assert not (machine.reason or machine.home_reason)
    assert (machine.failure == STUCK) == (outcome is Outcome.FAILED)


def test_failure_is_cleared_by_dismissal_or_next_job(machine):
    machine.finish_job(Outcome.FAILED, STUCK)
    machine.enter_state(JobState.WORKING)
    assert not machine.failure
    machine.finish_job(Outcome.FAILED, STUCK)
    assert [machine.dismiss_failure(), machine.dismiss_failure()] == [True, False]


def test_low_battery_never_replaces_a_requested_return(machine):
    machine.set_charge_needed(True)
    assert machine.home_reason == LOW_BATTERY
    machine.set_charge_needed(False)
    assert not machine.home_reason
    machine.request_return(CALLED_HOME)
    for is_needed in (True, False):
        machine.set_charge_needed(is_needed)
        assert machine.home_reason == CALLED_HOME
