"""Profiles and parameter files in runs without ROS."""

from xml.etree import ElementTree

import numpy as np
import pytest
from small_worlds import write_world

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.session import JobState
from mtrl_ros.common.resources import find_config_directory
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.parameters.lockstep import load_options
from mtrl_ros.sim.gazebo.world import build_world_sdf
from mtrl_ros.sim.lockstep import Lockstep
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.world import load_world

NOISY_PROFILES = sorted(
    {path.stem for path in (find_config_directory() / "profiles").iterdir()} - {"generic"}
)


def test_generic_profile_is_default_and_realistic_has_same_body():
    assert load_options() == Options()
    assert load_options("realistic").robot == Options().robot


def test_params_file_overrides_profile_in_all_settings(tmp_path):
    (tmp_path / "p.yaml").write_text(
        "/**: {ros__parameters: {thoroughness: 3, exploration: none, battery_low: 0.3,\n"
        "  battery_start: 0.5, scan_hz: 6.5, pose_noise_m: 0.02, seed: 4}}\n"
        "driver: {ros__parameters: {max_speed_m_s: 0.1}}"
    )
    options = load_options("turtlebot3_burger", tmp_path / "p.yaml")
    assert (options.robot.radius_m, options.robot.max_speed_m_s) == (0.125, 0.1)
    assert (options.planner.thoroughness, options.explorer.exploration) == (3, "none")
    assert (options.charging.battery_low, options.battery.battery_start) == (0.3, 0.5)
    assert (options.lidar.scan_hz, options.lidar.scan_stamp, options.has_bumper) == (
        6.5,
        "end",
        False,
    )
    assert (options.pose_noise_m, options.seed) == (0.02, 4)


@pytest.mark.parametrize("profile", NOISY_PROFILES)
def test_every_profile_generates_gazebo_world(tmp_path, profile):
    options = load_options(profile)
    sdf = build_world_sdf(load_world(write_world(tmp_path)), options.robot, options.lidar, 1.0)
    assert ElementTree.fromstring(sdf).findtext(".//samples") == str(options.lidar.lidar_beams)


def test_conflicting_robot_parameters_are_rejected(tmp_path):
    (tmp_path / "p.yaml").write_text(
        "/**: {ros__parameters: {radius_m: 0.2}}\nsim: {ros__parameters: {radius_m: 0.3}}"
    )
    with pytest.raises(MtrlError, match=r"radius_m is 0\.2 for one node and 0\.3 for another"):
        load_options(params_file=tmp_path / "p.yaml")


@pytest.mark.parametrize("profile", NOISY_PROFILES)
def test_noisy_profile_moves_robot_deterministically(tmp_path, profile):
    world, trajectories = load_world(write_world(tmp_path)), []
    for _ in range(2):
        run = Lockstep(world, 1, StoreClient(None), load_options(profile))
        run.session.start_job(Request(world.name, "door"))
        undocking_s = 0.0
        while run.session.state is JobState.UNDOCKING:
            run.tick()
            undocking_s = run.sim.time_s
        for _ in range(100):
            run.tick()
        trajectories.append(run.sim.get_trajectory())
    assert run.sim.time_s - undocking_s == pytest.approx(
        5, abs=0.3
    )  # Includes the wait for the first scan.
    assert run.sim.pose.x > 1
    np.testing.assert_equal(*trajectories)
