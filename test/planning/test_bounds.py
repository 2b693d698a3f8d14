"""Tests that the robot and its tool stay within the permitted floor."""

from dataclasses import replace

import numpy as np
import pytest
from lockstep_helpers import make_idle_robot, run_for, simulate_day, simulate_days, start_cleaning
from rooms import make_box, make_disc, make_keepout_mask, make_room

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.floor import FloorState
from mtrl_ros.common.robot import Robot
from mtrl_ros.jobs.request import Request
from mtrl_ros.memory.floor_overrides import accept_floor, withdraw_floor
from mtrl_ros.sim.options import Options

FRAME = Pose(0.31, -0.12, 0.4)
RADIUS_M = Robot().radius_m


def compute_max_x_m(trajectory):
    """Return the maximum x of `trajectory` in the room's frame, `FRAME`."""
    return FRAME.inverse().transform_points(trajectory[:, 1:3])[:, 0].max()


def get_floor_states(summary):
    return {part.state for part in summary.parts}


def make_world_with_open_exit(depth_m):
    """Return a world whose map ends at x = 1.5, at an open door with `depth_m` of floor beyond."""
    jambs = [make_box("tall", 1.55, y, 0.1, 0.4) for y in (0.2, 1.4)]
    world = make_room(1.6 + depth_m, 1.6, mapped=jambs, frame=FRAME)
    return replace(world, floor_map=make_room(1.5, 1.6, frame=FRAME).floor_map)


@pytest.mark.parametrize("depth_m", [0.9, 4.0], ids=["a small landing", "a passage"])
def test_open_outer_door_is_reported_and_not_crossed(depth_m):
    played = simulate_day(make_world_with_open_exit(depth_m), 1)
    assert compute_max_x_m(played.trajectory) < 1.5 - RADIUS_M + 0.03
    assert played.summary.outcome == "done"
    assert "is open, but no floor on the map" in played.summary.reason


def test_unmapped_floor_can_be_accepted_and_withdrawn(store):
    world = make_world_with_open_exit(0.9)
    (part,) = (
        part
        for part in simulate_day(world, 1, store).summary.parts
        if part.state is FloorState.UNMAPPED
    )
    with pytest.raises(MtrlError, match="neither unmapped floor nor a cliff"):
        accept_floor(store, "room", part.x + 3, part.y)
    assert accept_floor(store, "room", part.x, part.y) == pytest.approx(part.area_m2, abs=0.05)
    played = simulate_day(world, 1, store)
    assert played.score.coverage > 0.97
    assert FloorState.UNMAPPED not in get_floor_states(played.summary)
    withdraw_floor(store, "room", part.x, part.y)
    assert compute_max_x_m(simulate_day(world, 1, store).trajectory) < 1.5


@pytest.mark.parametrize(
    "wall",
    [make_box("tall", 1.5, 0.7, 0.02, 1.4), make_box("tall", 1.7, 0.7, 0.5, 1.4)],
    ids=["thin", "thick"],
)
def test_virtual_wall_in_map_is_respected_across_sessions(wall, store):
    for played in simulate_days(
        make_room(2.8, 1.4, mapped=[wall], fixed=(), frame=FRAME), 2, store
    ):
        assert compute_max_x_m(played.trajectory) < 1.5 - RADIUS_M
        assert played.summary.outcome == "done"
        assert played.summary.unreachable_m2 > 1


def test_mapped_glass_screen_is_never_contacted():
    screen = make_box("tall", 1.2, 1.1, 0.02, 0.8)
    world = make_room(2.2, 1.5, mapped=[screen], fixed=[replace(screen, kind="low")], frame=FRAME)
    played = simulate_day(world, 1)
    assert (played.score.bumps, played.summary.outcome) == (0, "done")
    assert played.score.coverage > 0.95


def test_floor_under_removed_wall_length_wardrobe_is_cleaned():
    world = make_room(
        2.2, 1.4, mapped=[make_box("tall", 1.85, 0.7, 0.7, 1.4)], fixed=(), frame=FRAME
    )
    assert simulate_day(world, 1).score.coverage > 0.98


@pytest.mark.parametrize(
    "block",
    [make_box("tall", 1.3, 0.9, 0.6, 0.5, 0.3), make_box("tall", 1.85, 1.2, 0.7, 0.8)],
    ids=["free-standing", "in a corner"],
)
def test_filled_block_on_the_map_is_not_entered(block):
    world = make_room(2.2, 1.6, drawn=[block], frame=FRAME)
    played = simulate_day(world, 1)
    x, y, width, height, yaw = block.shape
    local = FRAME.compose(Pose(x, y, yaw)).inverse().transform_points(played.trajectory[:, 1:3])
    distances_m = np.hypot(*(np.abs(local) - (width / 2, height / 2)).clip(0).T)
    assert RADIUS_M - 0.03 < distances_m.min() < RADIUS_M + 0.15
    assert played.summary.outcome == "done"


def test_dock_that_is_a_filled_block_on_the_map_does_not_block_the_start():
    played = simulate_day(
        make_room(1.8, 1.2, drawn=[make_box("tall", 0.25, 0.4, 0.5, 0.3)], frame=FRAME), 1
    )
    assert played.summary.outcome == "done" and played.score.coverage > 0.9


def test_robot_leaves_and_returns_to_dock_mapped_as_obstacle():
    world = make_room(
        2.0, 1.4, mapped=[make_box("tall", 0.25, 0.4, 0.5, 0.2)], fixed=(), frame=FRAME
    )
    played = simulate_day(world, 1)
    assert played.summary.outcome == "done" and played.score.end_error_m < 0.03


@pytest.mark.parametrize("resolution_m", [0.005, 0.02, 0.05])
def test_one_pixel_keepout_line_is_not_crossed(resolution_m):
    line = make_box("tall", 1.2 + resolution_m / 2, 0.6, resolution_m / 2, 2.0)
    options = Options(keepout=make_keepout_mask([line], FRAME, resolution_m))
    played = simulate_day(make_room(2.2, 1.2, frame=FRAME), 1, options=options)
    assert 0.9 < compute_max_x_m(played.trajectory) < 1.2 - RADIUS_M


def test_keepout_mask_covering_start_applies_during_job():
    run = start_cleaning(make_room(3.0, 1.4, frame=FRAME))
    while run.sim.pose.distance_to(FRAME.compose(Pose(0.4, 0.4))) < 0.8:
        run.tick()
    zones = [make_box("tall", 0.3, 0.3, 0.4, 0.4), make_box("tall", 2.7, 0.7, 0.8, 2.0)]
    run.backend.set_keepout(make_keepout_mask(zones, FRAME))
    assert "the dock is unreachable" in run_for(run, 200).reason
    assert compute_max_x_m(run.sim.get_trajectory()) < 2.3 - RADIUS_M


@pytest.mark.parametrize("service", ["resume", "return_to_dock"])
def test_robot_inside_new_keepout_stops_and_retraces_path_on_request(service):
    run = start_cleaning(make_room(3.0, 1.4))
    while run.sim.pose.x < 2.3:
        run.tick()
    run.backend.set_keepout(make_keepout_mask([make_box("tall", 2.5, 0.7, 1.6, 2.0)]))
    summary = run_for(run, 2)
    assert summary.outcome == "failed"
    assert "in the keepout zone from (1.70, -0.30) to (3.30, 1.70)" in summary.reason
    driven_path = run.sim.get_trajectory()[:, 1:3]
    assert run_for(run, 3) is None and (run.sim.get_trajectory()[-1, 1:3] == driven_path[-1]).all()
    run.queue.resume() if service == "resume" else run.queue.return_to_dock("room")
    while run.sim.pose.x > 1.7:
        assert run.tick() is None and not run.supervisor.tool_on
        assert np.hypot(*(driven_path - run.sim.pose[:2]).T).min() < 0.06
    assert run_for(run, 100).outcome == "done"


def test_robot_starting_inside_keepout_rejects_job():
    run = make_idle_robot(
        make_room(2.0, 1.4),
        Options(keepout=make_keepout_mask([make_box("tall", 0.4, 0.4, 0.6, 0.6)])),
    )
    with pytest.raises(MtrlError, match=r"is in the keepout zone from \(0.10, 0.10\)"):
        run.session.start_job(Request("room"))


def test_fast_robot_is_limited_to_safe_contact_speed():
    world = make_room(3.0, 1.2, fixed=[make_disc("low", 2.0, 0.4, 0.1)])
    run = make_idle_robot(world, Options(robot=Robot(max_speed_m_s=0.7)))
    run.session.start_job(Request("room", goal=Pose(2.7, 0.4)))
    assert run_for(run, 60).bumps
    path = run.sim.get_trajectory()
    assert (np.hypot(*np.diff(path[:, 1:3], axis=0).T) / np.diff(path[:, 0])).max() < 0.311


def test_cliff_is_remembered_until_accepted_as_floor(store):
    cliff_world = make_room(2.2, 1.2, fixed=[make_box("cliff", 2.0, 0.6, 0.8, 1.2)], frame=FRAME)
    first = simulate_day(cliff_world, 1, store)
    assert first.summary.outcome == "done" and compute_max_x_m(first.trajectory) < 1.6
    level_world = make_room(2.2, 1.2, frame=FRAME)
    assert compute_max_x_m(simulate_day(level_world, 1, store).trajectory) < 1.6
    accept_floor(store, "room", *FRAME.compose(Pose(1.7, 0.6))[:2])
    assert simulate_day(level_world, 1, store).score.coverage > 0.97


def test_tool_runs_only_inside_zone_and_covers_it():
    run, tool_positions = make_idle_robot(make_room(3.0, 1.6, frame=FRAME)), []
    corners = np.array([(1.7, 0.3), (2.7, 0.3), (2.7, 1.2), (1.7, 1.2)])
    run.session.start_job(Request("room", zone=FRAME.transform_points(corners)))
    while not (result := run.tick()):
        tool_positions += [run.sim.pose[:2]] * run.supervisor.tool_on
    tool_positions = FRAME.inverse().transform_points(np.array(tool_positions))
    assert (tool_positions > corners[0] - 0.1).all() and (tool_positions < corners[2] + 0.1).all()
    samples = np.random.default_rng(0).uniform(corners[0], corners[2], (500, 2))
    assert (
        np.linalg.norm(samples[:, None] - tool_positions, axis=2).min(axis=1) < 0.155
    ).mean() > 0.96
    assert result.record.summary.outcome == "done"
    assert result.record.summary.cleaned_m2 == pytest.approx(0.9, abs=0.06)
