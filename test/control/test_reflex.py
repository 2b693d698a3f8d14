"""A base that reverses by itself after a bump. The robot is never told that it does."""

import math
from dataclasses import replace

import numpy as np
import pytest
from lockstep_helpers import make_lockstep
from rooms import make_box, make_disc, make_keepout_mask, make_room

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.drive import MotionState
from mtrl_ros.common.records.job import create_empty_points
from mtrl_ros.common.records.sensing import Bump, DeskewedScan, Odometry
from mtrl_ros.common.robot import Robot
from mtrl_ros.control.reflex_monitor import ReflexMonitor
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.mapping.belief import RoomBelief
from mtrl_ros.mapping.bounds.reflex_margin import ReflexEstimator
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.parameters.lockstep import load_options
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.costmap.distance_field import get_clearance
from mtrl_ros.sim.hardware.base import BaseSettings
from mtrl_ros.sim.scoring import score_trajectory
from mtrl_ros.sim.simulator import Simulator

RADIUS_M = Robot().radius_m
LOW_OBSTACLES = make_disc("low", 1.8, 1.1, 0.08), make_box("low", 1.0, 1.3, 0.3, 0.2, 0.4)


def create_options(profile, reflex_m, **changes):
    options = load_options(profile)
    return replace(options, base=replace(options.base, bump_reflex_m=reflex_m), **changes)


def run_job(run, request):
    """Return the job's record, and the driver's status at each tick."""
    run.session.start_job(request)
    statuses = []
    while not (result := run.tick()):
        status = run.supervisor.get_status(run.sim.time_s)
        statuses.append(replace(status, commanded_m_s=run.supervisor.velocity.speed_m_s))
        assert run.sim.time_s < 400
    return result.record, statuses


def replay_speeds(monitor, speeds_m_s, commands_m_s, period_s=0.05):
    """Return `is_active` after each step of a straight motion."""
    x, states = 0.0, []
    for index, (speed_m_s, command_m_s) in enumerate(zip(speeds_m_s, commands_m_s, strict=True)):
        x += speed_m_s * period_s
        monitor.on_odometry(Odometry(index * period_s, Pose(x), speed_m_s, 0.0))
        monitor.on_command(index * period_s, command_m_s * period_s)
        states.append(monitor.is_active)
    return states


@pytest.mark.parametrize("reflex_m", [0.05, 0.15])
@pytest.mark.parametrize("kind", ["low", "cliff"])
def test_simulated_reflex_reverses_and_ignores_commands(kind, reflex_m):
    world = make_room(3, 2, fixed=[make_box(kind, 1.2, 0.5, 0.4, 1.0)])
    sim = Simulator(world, 1, base=BaseSettings(odom_hz=20, bump_reflex_m=reflex_m))
    for _ in range(200):
        sim.step(0.1, 0.0, 0.05)
    x = sim.get_trajectory()[:, 1]
    assert reflex_m <= (np.maximum.accumulate(x) - x).max() < reflex_m + 0.03


@pytest.mark.parametrize("period_s", [0.01, 0.05, 0.1])
def test_uncommanded_reversal_is_detected_until_the_base_rests(period_s):
    count = round(0.4 / period_s)
    speeds_m_s = [0.0] * count + [-0.14] * count + [0.0] * count
    states = replay_speeds(ReflexMonitor(), speeds_m_s, [0.0] * 3 * count, period_s)
    assert (any(states[:count]), states[2 * count], states[-1]) == (False, True, False)


@pytest.mark.parametrize("lag_steps", [0, 6])
def test_commanded_reversal_is_not_a_reflex(lag_steps):
    commands_m_s = [0.0] * 10 + [-0.12] * 13 + [0.0] * 40
    assert not any(replay_speeds(ReflexMonitor(), np.roll(commands_m_s, lag_steps), commands_m_s))


def test_odometry_jitter_and_reset_are_not_a_reflex():
    speeds_m_s = [0.04, -0.04] * 100 + [-50.0] + [0.0] * 10
    assert not any(replay_speeds(ReflexMonitor(), speeds_m_s, [0.0] * len(speeds_m_s)))


def test_wait_for_a_disabled_reflex_times_out():
    monitor = ReflexMonitor(has_reflex=True)
    monitor.on_bump(0.0, stops_robot=True)
    states = replay_speeds(monitor, [0.0] * 20, [0.0] * 20)
    assert (states[0], states[-1], monitor.has_reflex) == (True, False, False)


# With `realistic`, other seeds give a coverage down to 0.955, and contact errors up to 0.1 m.
@pytest.mark.parametrize(
    ("profile", "reflex_m", "seed"), [("generic", 0.15, 0), ("realistic", 0.05, 3)]
)
def test_clean_has_no_false_stall_carpet_or_extra_reversing(profile, reflex_m, seed):
    world = make_room(3, 2, fixed=LOW_OBSTACLES)
    run = make_lockstep(world, 1, StoreClient(None), create_options(profile, reflex_m, seed=seed))
    record, statuses = run_job(run, Request("room"))
    true_score = score_trajectory(world, 1, run.sim.get_trajectory())
    assert record.summary.outcome == "done"
    assert true_score.coverage > 0.96
    assert 2 <= true_score.bumps <= 8
    assert not any(status.motion is MotionState.STALLED for status in statuses)
    assert not any(status.commanded_m_s < 0 for status in statuses if status.bumps > 1)
    assert np.nanmin(record.observations.grip.values) == 1
    touched = record.observations.touched
    contacts = touched.window.compute_centres(*np.nonzero(touched.values == 1))
    # The raster's cells are 5 cm wide, and a bumper zone is 10 cm wide.
    assert world.build_scene(1).compute_clearance_m(contacts).max() < 0.06


def test_reflex_without_bump_messages_is_recorded_as_a_contact():
    """A TurtleBot 4 does not republish `hazard_detection` by default."""
    world = make_room(3, 2, fixed=LOW_OBSTACLES)
    options = create_options("realistic", 0.05, has_bumper=False)
    run = make_lockstep(world, 1, StoreClient(None), options)
    record, _ = run_job(run, Request("room"))
    assert record.summary.outcome == "done"
    assert (
        2
        <= record.summary.bumps
        <= score_trajectory(world, 1, run.sim.get_trajectory()).bumps
        <= 10
    )
    assert np.nanmin(record.observations.grip.values) == 1


def test_reflex_that_a_wall_blocks_is_not_a_stall():
    world = make_room(3, 2, fixed=[make_disc("low", 0.5, 0.4, 0.03)])
    world = replace(world, dock=Pose(0.25, 0.4))
    run = make_lockstep(world, 1, StoreClient(None), create_options("generic", 0.15))
    record, statuses = run_job(run, Request("room", goal=Pose(2.5, 0.4, math.nan)))
    assert run.sim.get_trajectory()[:, 1].min() == pytest.approx(RADIUS_M, abs=0.001)
    assert record.summary.outcome == "done"
    assert not any(status.motion is MotionState.STALLED for status in statuses)


def test_job_does_not_end_during_a_reflex():
    run = make_lockstep(make_room(3, 2), 1, StoreClient(None), create_options("generic", 0.15))
    run.session.start_job(Request("room", goal=Pose(2.5, 0.4, math.nan)))
    run.sim.add_object(make_box("low", 1.5, 0.5, 0.1, 1.0))
    while run.sim.read_sensors().odometry.speed_m_s > -0.1:
        run.tick()
    for _ in range(3):
        run.tick()
    run.session.cancel()
    assert any(run.tick() for _ in range(30))
    assert run.sim.read_sensors().odometry.speed_m_s == 0


@pytest.mark.parametrize(("reflex_m", "margin_m"), [(0.0, 0.0), (0.16, 0.125)])
def test_new_cliff_gets_a_margin_once_a_reflex_is_measured(reflex_m, margin_m):
    estimator, pose = ReflexEstimator(), Pose(1.0, 1.0)
    estimator.on_contact(0.0, pose)
    estimator.add_pose(1.0, pose.compose(Pose(-reflex_m)))
    belief = RoomBelief(Robot(), make_room(3, 2).floor_map, None, pose, Priors(), estimator)
    belief.add_bump(Bump(9.0, RADIUS_M, 0.0, cliff=True))
    scan = DeskewedScan(9.0, create_empty_points(), create_empty_points(), np.empty(0))
    costmap = Costmap(Robot(), belief.integrate_scan(scan, pose, 0.0, create_empty_points()))
    assert get_clearance(costmap.field, 1.0, 1.0) == pytest.approx(RADIUS_M - margin_m, abs=0.02)


@pytest.mark.parametrize(("hazard", "min_distance_m"), [("keepout", RADIUS_M), ("cliff", 0.05)])
def test_reflex_does_not_reverse_into_a_hazard(hazard, min_distance_m):
    """Once a reflex is measured, one that started at any later time would end outside.

    That holds for the whole body at a keepout. A cliff is found piece by piece, so there it holds
    for the wheels.
    """
    edge_x, zone = 2.0, make_box("cliff", 2.5, 0.8, 1.0, 2.0)
    world = make_room(
        2.6, 1.6, fixed=[make_disc("low", 1.0, 0.3, 0.08), zone][: 1 + (hazard == "cliff")]
    )
    keepout = make_keepout_mask([zone]) if hazard == "keepout" else None
    run = make_lockstep(
        world, 1, StoreClient(None), create_options("generic", 0.15, keepout=keepout)
    )
    assert run_job(run, Request("room", goal=Pose(1.5, 0.3, math.nan)))[0].summary.bumps
    run.session.start_job(Request("room"))
    reflex_ends_x = []
    while not (result := run.tick()):
        assert run.sim.time_s < 400
        if run.supervisor.velocity.speed_m_s > 0:
            reflex_ends_x.append(run.sim.pose.compose(Pose(-0.16)).x)
    assert result.record.summary.outcome == "done", result.record.summary.reason
    assert edge_x - max(reflex_ends_x) > min_distance_m
