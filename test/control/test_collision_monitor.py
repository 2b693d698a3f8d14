"""Tests the collision monitor's speed limit for lidar returns."""

import math

import numpy as np
import pytest

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.sensing import DeskewedScan
from mtrl_ros.common.robot import Robot
from mtrl_ros.control.collision_monitor import CollisionMonitor

ROBOT, MARGIN_M, ODOM = Robot(), 0.012, Pose(2.0, -1.0, 0.7)
STOP_RADIUS_M = ROBOT.radius_m + MARGIN_M


def create_monitor(x, y):
    """Return a monitor that has one return, at `x` and `y` in the base frame at `ODOM`."""
    monitor, endpoints = CollisionMonitor(ROBOT, MARGIN_M), np.array([(x, y)])
    scan = DeskewedScan(0.0, np.zeros((1, 2)), endpoints, np.hypot(*endpoints.T))
    monitor.add_scan(scan, ODOM)
    return monitor


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("gap_m", [0.001, 0.021, 0.051, 0.079])
def test_limit_is_highest_speed_that_stops_within_gap(gap_m, backwards):
    monitor = create_monitor((-1 if backwards else 1) * (STOP_RADIUS_M + gap_m), 0.0)
    limit_m_s = monitor.compute_speed_limit(ODOM, 0.0, backwards)
    stopping_m = 0.1 * limit_m_s + limit_m_s**2 / (2 * ROBOT.max_accel_m_s2)
    assert gap_m - 0.005 < stopping_m <= gap_m
    assert monitor.compute_speed_limit(ODOM, 0.0, not backwards) == math.inf


def test_return_on_left_limits_only_left_turn():
    monitor = create_monitor(0.07, STOP_RADIUS_M + 0.005)
    assert monitor.compute_speed_limit(ODOM, 8.0) < ROBOT.cruise_m_s
    assert monitor.compute_speed_limit(ODOM, 0.0) == math.inf
    assert monitor.compute_speed_limit(ODOM, -8.0) == math.inf
