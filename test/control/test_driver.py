"""Tests the driver alone, with fixed plans, against the simulator."""

import math
from collections import deque

import numpy as np
import pytest
from rooms import make_box, make_disc, make_room

from mtrl_ros.common.records.drive import MotionState, Plan
from mtrl_ros.common.records.sensing import CorrectedPose
from mtrl_ros.common.robot import Robot
from mtrl_ros.control.driver import Driver
from mtrl_ros.control.pure_pursuit import VelocityCommand
from mtrl_ros.control.settings import ControlSettings
from mtrl_ros.sim.simulator import Simulator

ROBOT = Robot()
LANES = [(0.4, 0.4), (2.5, 0.4), (2.5, 0.7), (0.6, 0.7), (1.5, 0.75), (1.5, 1.5)]


def follow_path(points, objects=(), *, period_s=0.1, delay_s=0.0, duration_s=40):
    """Follow `points` among `objects`; return the final status, trajectory and commands."""
    sim, driver = Simulator(make_room(3.0, 2.0, fixed=objects), 1), Driver(ROBOT, ControlSettings())
    driver.set_plan(Plan(1, 0.0, np.array(points, float), math.nan))
    commands, queue = [], deque([VelocityCommand()] * round(delay_s / period_s))
    for _ in range(round(duration_s / period_s)):
        readings = sim.read_sensors()
        driver.on_odometry(readings.odometry)
        driver.on_pose(
            CorrectedPose(
                readings.time_s,
                readings.localised,
                readings.localised.compose(readings.odometry.pose.inverse()),
            )
        )
        if readings.scan:
            driver.on_scan(readings.scan)
        for bump in readings.bumps:
            driver.on_bump(bump)
        commands.append(driver.follow_plan(readings.time_s))
        queue.append(commands[-1])
        sim.step(*queue.popleft(), period_s)
    return driver.status, sim.get_trajectory(), np.array(commands)


@pytest.mark.parametrize(
    ("period_s", "delay_s"), [(0.1, 0.0), (0.05, 0.0), (0.1, 0.2), (0.05, 0.15)]
)
def test_path_is_followed_within_limits_despite_command_delay(period_s, delay_s):
    status, trajectory, commands = follow_path(LANES, period_s=period_s, delay_s=delay_s)
    assert status.motion is MotionState.ARRIVED
    assert math.dist(trajectory[-1, 1:3], LANES[-1]) < 0.03
    speed, turn = commands.T
    assert (np.abs(speed) + ROBOT.half_track_m * np.abs(turn)).max() <= ROBOT.max_speed_m_s + 1e-9
    assert np.abs(turn).max() <= ROBOT.max_turn_rad_s
    assert np.abs(np.diff(speed)).max() <= ROBOT.max_accel_m_s2 * period_s + 1e-9
    assert np.abs(np.diff(turn)).max() <= ROBOT.max_turn_accel_rad_s2 * period_s + 1e-9
    _, x, y, _ = trajectory.T
    assert np.abs(y[(x > 1.7) & (x < 2.0) & (y > 0.55)] - 0.7).max() < 0.01


@pytest.mark.parametrize(
    "obj", [make_disc("tall", 1.5, 0.4, 0.01), make_disc("tall", 1.5, 0.57, 0.02)]
)
def test_collision_monitor_stops_before_thin_obstacle_on_path(obj):
    status, trajectory, _ = follow_path(LANES[:2], [obj], duration_s=10)
    x, y, radius = obj.shape
    assert status.motion is MotionState.BLOCKED
    assert (
        np.hypot(trajectory[:, 1] - x, trajectory[:, 2] - y).min() > ROBOT.radius_m + radius + 0.012
    )


def test_bump_triggers_reversal_along_driven_path():
    status, trajectory, _ = follow_path(
        LANES[:2], [make_box("low", 1.5, 0.4, 0.2, 0.4)], duration_s=10
    )
    assert (status.motion, status.bumps) == (MotionState.BUMPED, 1)
    assert 0.02 < trajectory[:, 1].max() - trajectory[-1, 1] < 0.05
    assert np.ptp(trajectory[:, 2]) < 0.002


def test_plan_with_nan_causes_no_motion():
    status, _, commands = follow_path([(0.4, 0.4), (math.nan, 1.0)], duration_s=1)
    assert status.motion is MotionState.IDLE
    assert not commands.any()


@pytest.mark.parametrize(("target", "arrives"), [((1.5, 0.6), True), ((1.5, 0.2), False)])
def test_side_contact_allows_moving_away_but_not_into_obstacle(target, arrives):
    rail = make_box("low", 0.4, 0.4 - ROBOT.radius_m - 0.021, 0.5, 0.04)
    status, trajectory, commands = follow_path([(0.4, 0.4), target], [rail], duration_s=8)
    assert (status.motion is MotionState.ARRIVED) == arrives
    assert arrives or (commands[:, 0].max() <= 0.05 and np.ptp(trajectory[:, 1]) < 0.06)
