"""Tests a robot with a depth camera in the lockstep simulation."""

from dataclasses import replace

import numpy as np
from lockstep_helpers import run_for, simulate_day, start_cleaning
from small_worlds import SHOE, write_world

from mtrl_ros.sensors.camera import CameraSettings
from mtrl_ros.sim.hardware.camera import DepthCameraSettings
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.world import load_world

CAMERAS = CameraSettings(cloud_topics="camera/points")
CAMERA_OPTIONS = Options(
    cameras=CAMERAS, camera=DepthCameraSettings(camera_columns=48, camera_hz=5)
)
ERRAND = {"errand": "door", "objects": [{"kind": "low", "disc": [1.5, 0.5, 0.1]}]}


def test_camera_avoids_shoe_and_floor_vacated_by_pet_is_cleaned(tmp_path, store):
    pet = {"kind": "low", "disc": [1.2, 0.6, 0.15], "during": [[0, 4]]}
    world = load_world(write_world(tmp_path, [{"objects": [SHOE, pet]}]))
    # On some seeds, such as 0, the robot touches a side that the camera has not seen.
    played = simulate_day(world, 1, store, replace(CAMERA_OPTIONS, seed=2))
    assert (played.summary.outcome, played.score.bumps) == ("done", 0)
    assert played.score.coverage > 0.98
    assert np.hypot(*(played.trajectory[:, 1:3] - (1.2, 0.6)).T).min() < 0.15
    low = store.recall("cell").low.latest
    assert (
        low.sample_point(np.array(SHOE["disc"][:2])) > low.sample_point(np.array([1.2, 0.6])) == 0
    )


def test_collision_monitor_stops_for_camera_obstacle_unknown_to_planner(tmp_path):
    def on_tick(_, run):
        run.backend.perception.on_camera_observation = lambda _: None

    played = simulate_day(
        load_world(write_world(tmp_path, [ERRAND])), 1, None, CAMERA_OPTIONS, on_tick
    )
    early_rows = played.trajectory[played.trajectory[:, 0] < 6]
    assert 0.17 + 0.1 + 0.003 < np.hypot(*(early_rows[:, 1:3] - (1.5, 0.5)).T).min() < 0.32


def test_trajectory_with_failed_camera_equals_trajectory_without_camera(tmp_path):
    shoe = {"kind": "low", "disc": [2.2, 0.5, 0.05]}  # out of range until it has failed
    world = load_world(write_world(tmp_path, [{"objects": [shoe]}]))
    camera = replace(CAMERA_OPTIONS.camera, camera_fails_from_s=0.1, camera_failure="frozen")
    failed, without = (
        start_cleaning(world, replace(CAMERA_OPTIONS, camera=camera)),
        start_cleaning(world),
    )
    for run in (failed, without):
        run_for(run, 5)
    assert failed.camera.fault
    assert np.array_equal(failed.sim.get_trajectory(), without.sim.get_trajectory())
