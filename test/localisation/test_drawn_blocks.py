"""Obstacles that are on the map only, whose edges would fit the real wall from a shifted pose."""

from dataclasses import replace

import pytest
from lockstep_helpers import make_idle_robot, run_for, start_cleaning
from rooms import make_box, make_room

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.sensing import TrackingState

FRAME = Pose(0.2, -0.1, 0.3)


def create_room(length_m, distance_m, thickness_m):
    """Return a room with an obstacle drawn across it, `distance_m` before its far wall."""
    x = length_m - distance_m + thickness_m / 2
    return make_room(length_m, 1.6, drawn=[make_box("tall", x, 0.8, thickness_m, 1.6)], frame=FRAME)


@pytest.mark.parametrize("length_m", [2.2, 6.0, 20.0])
@pytest.mark.parametrize("depth_m", [0.3, 0.45, 0.7, 1.0])
def test_initial_pose_ignores_a_drawn_block(length_m, depth_m):
    dock = FRAME.compose(Pose(length_m - depth_m - 0.6, 0.4))
    run = make_idle_robot(replace(create_room(length_m, depth_m, depth_m), dock=dock))
    run_for(run, 1)
    assert run.backend.perception.corrected_pose.tracking is TrackingState.GOOD
    assert run.pose.is_near(dock, 0.05, 0.05)


@pytest.mark.parametrize("thickness_m", [0.05, 0.7], ids=["line", "block"])
def test_job_stays_before_a_drawn_obstacle_and_ends_at_the_dock(thickness_m):
    run = start_cleaning(create_room(2.2, 0.7, thickness_m))
    while not (summary := run_for(run, 0.2)):
        assert run.pose.is_near(run.sim.pose, 0.05, 0.05)
        assert FRAME.inverse().compose(run.sim.pose).x < 1.5 - 0.17
        assert run.sim.time_s < 60
    assert summary.outcome == "done"
    assert run.sim.pose.distance_to(run.world.dock) < 0.05
