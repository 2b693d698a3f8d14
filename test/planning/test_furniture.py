"""Tests furniture whose feet are below the lidar plane and move with its visible poles."""

import math

import pytest
from lockstep_helpers import simulate_days
from rooms import make_box, make_disc, make_room

from mtrl_ros.common.geometry import Pose
from mtrl_ros.report.layer_analysis import find_recent_changes


def make_low_bar(frame, x, y, length_m, yaw=0.0):
    x, y, yaw = frame.compose(Pose(x, y, yaw))
    return make_box("low", x, y, length_m, 0.04, yaw)


def make_swivel_chair(frame, spoke_count=6, length_m=0.27):
    spoke_frames = (
        frame.compose(Pose(0, 0, math.tau * n / spoke_count)) for n in range(spoke_count)
    )
    feet = [make_low_bar(spoke_frame, length_m / 2, 0, length_m) for spoke_frame in spoke_frames]
    return (make_disc("tall", *frame[:2], 0.03), *feet)


def make_sled_chair(frame, width_m=0.52, length_m=0.55):
    sides = (-width_m / 2, width_m / 2)
    poles = [make_disc("tall", *frame.compose(Pose(0, y))[:2], 0.015) for y in sides]
    runners = [make_low_bar(frame, length_m / 2, y, length_m) for y in sides]
    return (*poles, *runners, make_low_bar(frame, length_m, 0, width_m, math.pi / 2))


@pytest.mark.long
def test_chair_spokes_are_avoided_at_any_rotation(store):
    frames = [Pose(1.3, 1.1, 0.3), Pose(1.5, 1.0, 0.8), Pose(1.2, 1.2, 0.05)]
    days = list(
        simulate_days(
            make_room(2.6, 2.2, days=[make_swivel_chair(frame) for frame in frames]), 3, store
        )
    )
    assert sum(day.score.bumps for day in days[1:]) <= 1
    assert min(day.score.coverage for day in days) > 0.96


@pytest.mark.long
def test_sled_runners_move_and_rotate_with_poles(store):
    frames = [Pose(1.1, 1.2, 0), Pose(1.25, 1.1, 0.3), Pose(1, 1.3, -0.3), Pose(1.3, 1.05, 0.5)]
    days = list(
        simulate_days(
            make_room(2.8, 2.4, days=[make_sled_chair(frame) for frame in frames]), 4, store
        )
    )
    # In this small room the chair covers too much floor to be assumed present, so one bump must
    # confirm it.
    assert sum(day.score.bumps for day in days[2:]) <= 0.5 * sum(
        day.score.bumps for day in days[:2]
    )
    assert min(day.score.coverage for day in days[2:]) > 0.96
    assert find_recent_changes(store.recall("room")) == []
