"""Tests the safety supervisor's guarantees in the lockstep simulation."""

import math
from dataclasses import replace

import numpy as np
import pytest
from lockstep_helpers import intercept_readings, run_for, start_cleaning
from rooms import make_disc, make_room

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.drive import Plan
from mtrl_ros.common.records.reasons import Cause
from mtrl_ros.common.records.session import JobState
from mtrl_ros.control.supervisor import BASE_STOP, EMERGENCY_STOP, WHEEL_DROP
from mtrl_ros.parameters.lockstep import load_options
from mtrl_ros.sim.options import Options

ROOM = make_room(4.0, 2.5)


def start_cruising(options=None):
    run = start_cleaning(ROOM, options)
    while run.supervisor.velocity.speed_m_s < 0.29:
        run.tick()
    assert run.sim.tool_on
    return run


def assert_stationary(run, time_s=2.0):
    for _ in range(round(time_s * 10)):
        run.tick()
        assert not any(run.supervisor.velocity)
        assert not run.sim.tool_on


@pytest.mark.parametrize("stop", [EMERGENCY_STOP, BASE_STOP, WHEEL_DROP])
def test_stop_halts_immediately_and_holds_until_release_and_resume(stop):
    run = start_cruising()
    run.supervisor.on_stop(stop, True)
    assert_stationary(run)
    assert (run.session.state, run.session.reason.cause) == (JobState.PAUSED, stop.cause)
    with pytest.raises(MtrlError, match="release it first"):
        run.queue.resume()
    assert_stationary(run)
    run.supervisor.on_stop(stop, False)
    assert_stationary(run)
    run.queue.resume()
    assert run_for(run, 300).outcome == "done"


def test_releasing_one_stop_does_not_clear_another():
    run = start_cruising()
    for stop, pressed in ((EMERGENCY_STOP, True), (WHEEL_DROP, True), (WHEEL_DROP, False)):
        run.supervisor.on_stop(stop, pressed)
    assert_stationary(run)
    with pytest.raises(MtrlError, match="release it first"):
        run.queue.resume()
    assert_stationary(run)


def test_node_restart_pauses_job():
    run = start_cruising()
    run.supervisor.on_restart("planner")
    assert_stationary(run)
    assert run.queue.get_state().cause is Cause.NODE_RESTARTED


def test_scan_timeout_stops_robot_within_half_a_second_until_scans_return():
    run = start_cruising()
    with intercept_readings(run, lambda readings: replace(readings, scan=None)):
        run_for(run, 0.5)
        assert_stationary(run)
        assert "scan" in run.queue.get_missing_inputs()
    assert run_for(run, 300).outcome == "done"


def test_single_dropped_scan_of_slow_lidar_only_brakes():
    options = load_options("realistic")
    run = start_cruising(replace(options, lidar=replace(options.lidar, scan_hz=5.0)))
    run_for(run, 3)
    with intercept_readings(run, lambda readings: replace(readings, scan=None)):
        run_for(run, 0.19)
    for _ in range(20):
        run.tick()
        assert run.sim.tool_on
        assert not run.queue.get_missing_inputs()


def test_stale_scan_stamps_stop_robot():
    run = start_cruising()

    def delay_scan(readings):
        return replace(readings, scan=replace(readings.scan, time_s=readings.scan.time_s - 1.5))

    with intercept_readings(run, delay_scan):
        run_for(run, 0.5)
        assert_stationary(run)
        assert "fresh stamp" in run.queue.get_missing_inputs()


@pytest.mark.parametrize("profile", ["generic", "realistic"])
@pytest.mark.parametrize("seed", range(6))
def test_robot_keeps_safety_margin_from_obstacle_on_path(profile, seed):
    rng = np.random.default_rng(seed)
    obj = make_disc("tall", 1.5, 0.4 + rng.uniform(-0.15, 0.15), rng.choice([0.015, 0.15]))
    run = start_cleaning(ROOM, replace(load_options(profile), seed=seed))
    run.sim.add_object(obj)
    run.backend.planner.update_plan = lambda _: None
    for leg in range(1, 13):  # Imitate a planner that keeps sending the colliding path.
        plan = Plan(leg, 0.0, np.array([run.pose[:2], (3.0, 0.4)]), math.nan)
        run.supervisor.on_plan(run.session.stage, plan)
        run_for(run, 1)
    x, y, radius_m = obj.shape
    gaps_m = (
        np.hypot(*(run.sim.get_trajectory()[:, 1:3] - (x, y)).T)
        - radius_m
        - Options().robot.radius_m
    )
    assert 0.012 <= gaps_m.min() < 0.05
