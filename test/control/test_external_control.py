"""Tests yielding to an external controller, and changing speed limits during a job."""

from dataclasses import replace

import numpy as np
import pytest
from lockstep_helpers import make_idle_robot, run_for, start_cleaning
from small_worlds import write_world

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.reasons import Cause
from mtrl_ros.common.records.session import JobState
from mtrl_ros.common.robot import Robot
from mtrl_ros.control.external_control import ExternalControlMonitor
from mtrl_ros.control.supervisor import EMERGENCY_STOP
from mtrl_ros.jobs.queue import PendingGoal
from mtrl_ros.jobs.request import Request
from mtrl_ros.sim.world import load_world

ZERO, AHEAD, TURN = (0.0, 0.0, 0.0), (0.3, 0.0, 0.0), (0.0, 0.0, 1.0)


@pytest.fixture
def world(tmp_path):
    return load_world(write_world(tmp_path))


def test_own_commands_and_zeros_are_not_external_control():
    monitor = ExternalControlMonitor(["cmd_vel"])
    for velocity in (AHEAD, TURN, AHEAD):
        assert monitor.register_command(velocity, 0.0)
    for velocity in (ZERO, TURN, AHEAD):  # One command was lost, and the others arrive late.
        monitor.on_command("cmd_vel", velocity, 9.0)
    assert not monitor.get_controller(9.0)


def test_external_command_equal_to_own_is_detected_and_gets_one_zero():
    monitor = ExternalControlMonitor(["cmd_vel"])
    monitor.register_command(AHEAD, 0.0)
    for _ in range(2):
        monitor.on_command("cmd_vel", AHEAD, 0.0)
    assert monitor.get_controller(1.0) == "cmd_vel"
    assert [monitor.register_command(ZERO, now_s) for now_s in (0.1, 0.2, 1.0, 2.0)] == [1, 0, 0, 1]


def test_zeros_are_withheld_briefly_after_new_publisher_appears():
    monitor = ExternalControlMonitor(["cmd_vel"])
    monitor.on_publishers(2, 0.0)
    assert [monitor.register_command(ZERO, now_s) for now_s in (0.1, 1.1)] == [False, True]


def test_external_control_delays_new_job_and_pauses_running_job(world):
    run = make_idle_robot(world)
    run.supervisor.on_external_control(True)
    run_for(run, 1)
    run.queue.submit_goal(PendingGoal(Request("cell", "window")))
    run_for(run, 2)
    assert run.session.state is JobState.IDLE
    assert "another controller" in run.queue.get_missing_inputs()
    run.queue.require_pose()

    run.supervisor.on_external_control(False)
    run_for(run, 3)
    assert any(run.supervisor.velocity)
    run.supervisor.on_external_control(True)
    run_for(run, 0.2)
    assert not any(run.supervisor.velocity)
    with pytest.raises(MtrlError, match="another controller"):
        run.queue.resume()
    run.supervisor.on_external_control(False)
    run_for(run, 2)
    state = run.queue.get_state()
    assert (state.state, state.cause, state.was_stopped) == (
        JobState.PAUSED,
        Cause.TAKEN_OVER,
        False,
    )
    run.queue.resume()
    assert run_for(run, 60).outcome == "done"


def test_external_control_does_not_mask_emergency_stop(world):
    run = make_idle_robot(world)
    run.supervisor.on_external_control(True)
    run.supervisor.on_stop(EMERGENCY_STOP, True)
    run_for(run, 1)
    assert run.queue.get_state().was_stopped


@pytest.mark.parametrize("is_reported", [False, True])
def test_reported_slowdown_is_not_recorded_as_low_traction(world, is_reported):
    run = make_idle_robot(world)
    run.queue.submit_goal(PendingGoal(Request("cell", "door")))
    step = run.sim.step
    run.sim.step = lambda speed, turn, step_s: step(0.6 * speed, 0.6 * turn, step_s)
    run.supervisor.on_slowed(is_reported)
    run_for(run, 5)
    grip = run.backend.perception.finish_stage().grip
    assert (grip is not None and (grip.values < 0.8).any()) == (not is_reported)


@pytest.mark.parametrize("is_reported", [False, True])
def test_reported_external_halt_is_not_counted_as_bump(world, is_reported):
    run = start_cleaning(world)
    run_for(run, 3)
    step = run.sim.step
    run.sim.step = lambda speed, turn, step_s: step(0.0, 0.0, step_s)
    run.supervisor.on_slowed(is_reported)
    run_for(run, 3)
    assert (run.supervisor.get_status(run.sim.time_s).bumps == 0) == is_reported


def test_lowered_limits_apply_after_ramp_and_can_be_raised(world):
    run = start_cleaning(world)
    while run.supervisor.velocity.speed_m_s < 0.29:
        run.tick()
    robot, before_s = Robot(), run.queue.get_state().remaining_s

    def run_with_limits(limits, tick_count):
        run.backend.limits.set_robot(limits)
        return np.abs([run.tick() or run.supervisor.velocity for _ in range(tick_count)])

    slow = run_with_limits(replace(robot, max_speed_m_s=0.1, max_turn_rad_s=0.5), 250)
    assert slow[0, 0] > 0.19
    assert slow[3:].max(axis=0) == pytest.approx((0.1, 0.5), abs=0.005)
    assert run.queue.get_state().remaining_s > 2 * before_s
    assert run_with_limits(robot, 50)[:, 0].max() > 0.29
