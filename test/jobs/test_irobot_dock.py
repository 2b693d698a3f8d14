"""An iRobot dock, which is below the lidar, in lockstep with the simulated base's actions."""

import math
from dataclasses import replace

import numpy as np
import pytest
from lockstep_helpers import make_lockstep
from rooms import make_box, make_room

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose, wrap_angle
from mtrl_ros.common.irobot_dock import DOCK_BACK_M, DOCK_WIDTH_M, RAMP_FRONT_M
from mtrl_ros.common.records.session import JobState
from mtrl_ros.common.robot import Robot
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.parameters.lockstep import load_options
from mtrl_ros.sim.dock_placement import install_dock
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.scene import Scene, WallField
from mtrl_ros.sim.scoring import score_trajectory
from mtrl_ros.sim.world import find_bundled_worlds, load_world

OPTIONS = Options(has_irobot_dock=True)
WORLD = replace(make_room(2.4, 1.6), dock=Pose(1.2, 0.25, math.pi / 2))  # its back is at the wall
LEFT_GOAL, RIGHT_GOAL = Pose(0.4, 0.3, math.nan), Pose(2.0, 0.3, math.nan)


def finish_job(run):
    """Return the summary. Asserts that the planner's paths keep the body off the dock's ramp."""
    x, y, yaw = run.world.dock.compose(Pose((RAMP_FRONT_M + DOCK_BACK_M) / 2))
    outline = make_box("low", x, y, DOCK_BACK_M - RAMP_FRONT_M, DOCK_WIDTH_M, yaw)
    scene, clearances_m = Scene([outline], WallField.from_map(None)), []
    while not (result := run.tick()):
        assert run.sim.time_s < 400
        if run.session.state is JobState.WORKING:
            clearances_m.append(scene.compute_clearance_m(np.array([run.sim.pose[:2]]))[0])
    assert min(clearances_m) > min(clearances_m[0] - 0.01, 0.19)
    assert score_trajectory(run.world, 1, run.sim.get_trajectory()).bumps == 0
    return result.record.summary


def run_job(run, request):
    run.session.start_job(request)
    return finish_job(run)


def create_run_away_from_dock(store_client, places):
    """Return a robot that has booted at LEFT_GOAL, with the dock between it and RIGHT_GOAL."""

    class AwayOptions(Options):
        def build_simulator(self, *arguments, **keywords):
            sim = super().build_simulator(*arguments, **keywords)
            sim.pose = LEFT_GOAL._replace(yaw=0.0)
            return sim

    return make_lockstep(WORLD, 1, store_client, AwayOptions(has_irobot_dock=True), places=places)


@pytest.mark.parametrize(
    ("profile", "start"), [("create3", WORLD.dock), ("turtlebot4", Pose(0.3, 0.3, math.pi))]
)
def test_first_clean_avoids_the_dock_and_ends_docked(profile, start):
    options = load_options(profile)
    run = make_lockstep(replace(WORLD, dock=start), 1, StoreClient(None), options, places={})
    assert len(run.world.fixed) == len(WORLD.fixed) + 1
    assert options.base.bump_reflex_m == 0.05
    assert run_job(run, Request("room")).outcome == "done"
    assert run.sim.docking_client.is_docked
    assert score_trajectory(run.world, 1, run.sim.get_trajectory(), options.robot).coverage > 0.95


def test_sensed_dock_is_avoided_after_a_reboot_away_from_it(store):
    run = make_lockstep(WORLD, 1, StoreClient(store), OPTIONS, places={})
    assert run_job(run, Request("room", goal=LEFT_GOAL)).outcome == "done"
    run = create_run_away_from_dock(StoreClient(store), {})
    assert run_job(run, Request("room", goal=RIGHT_GOAL)).outcome == "done"
    assert run_job(run, Request("room", "dock")).outcome == "done"
    assert run.sim.docking_client.is_docked


@pytest.mark.parametrize("yaw", [-math.pi / 2, math.pi / 2, math.nan])
@pytest.mark.parametrize("y", [0.25, 0.6])
def test_configured_dock_is_avoided_before_the_first_undocking(y, yaw):
    run = create_run_away_from_dock(StoreClient(None), {"dock": Pose(1.2, y, yaw)})
    assert run_job(run, Request("room", goal=RIGHT_GOAL)).outcome == "done"
    assert run_job(run, Request("room", "dock")).outcome == "done"
    assert run.sim.docking_client.is_docked


@pytest.mark.parametrize("action", ["pause", "cancel"])
@pytest.mark.parametrize("state", [JobState.UNDOCKING, JobState.DOCKING])
def test_job_continues_after_a_stop_on_the_ramp(state, action):
    run = make_lockstep(WORLD, 1, StoreClient(None), OPTIONS, places={})
    request = Request("room", time_budget_s=12)
    run.session.start_job(request)
    while not (run.session.state is state and 0.04 < run.sim.pose.distance_to(WORLD.dock) < 0.07):
        assert not run.tick()
    getattr(run.session, action)()
    for _ in range(10):
        run.tick()
    assert not run.sim.docking_client.is_docked
    if action == "pause":
        run.session.resume()
    else:
        run.session.start_job(request)
    assert finish_job(run).outcome == "partial"
    assert run.sim.docking_client.is_docked


def test_dock_outline_is_sent_with_the_priors():
    outline = np.array([(0.0, 0.0), (0.25, 0.0), (0.25, 0.5), (0.0, 0.5)])
    layers = Priors(dock_outline=outline).to_layers()
    assert np.array_equal(Priors.from_layers(layers).dock_outline, outline)


@pytest.mark.parametrize("name", find_bundled_worlds())
def test_dock_is_installed_at_the_start_of_each_bundled_world(name):
    world = load_world(name)
    assert install_dock(world, Robot()).dock[:2] == world.dock[:2]


def test_installed_dock_is_behind_the_start_heading_if_there_is_room():
    assert wrap_angle(install_dock(WORLD, Robot()).dock.yaw + math.pi / 2) == pytest.approx(0)


def test_start_without_room_for_undocking_is_refused():
    with pytest.raises(MtrlError, match="free floor for undocking"):
        install_dock(make_room(0.8, 0.8), Robot())
