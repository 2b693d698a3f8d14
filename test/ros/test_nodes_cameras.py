"""Tests the camera node on real topics."""

import numpy as np
import pytest

pytest.importorskip("ros_rig")

from mtrl_interfaces.action import GoTo
from mtrl_interfaces.srv import Disturb
from ros_rig import ROBOT_NODES, Rig, wait_until
from small_worlds import write_world

from mtrl_ros.ros.adapters.obstacle_observations import subscribe_to_observations

SHOE = {"kind": "low", "disc": [1.5, 0.5, 0.1]}  # a metre ahead of the dock
TOPICS = {"cloud_topics": "points", "extra_scan_topics": "low_scan"}


def get_camera_status(rig, topic):
    key_values = rig.diagnostics["cameras"].values if "cameras" in rig.diagnostics else ()
    return next((key_value.value for key_value in key_values if key_value.key == topic), "")


def test_camera_node_publishes_obstacles_and_reports_silent_camera(tmp_path):
    world, observations = write_world(tmp_path, fixed=[SHOE]), []
    with Rig(tmp_path, ("sim", "cameras"), world=world, speed=3.0, **TOPICS) as rig:
        subscribe_to_observations(rig.node, observations.append)
        observation = wait_until(lambda: observations, "a camera observation")[0]
        nearest = observation.obstacles[np.abs(observation.obstacles[:, 1]) < 0.02, 0].min()
        assert nearest == pytest.approx(0.9, abs=0.04)
        assert observation.is_observed_free(
            np.array([[0.7, 0, 0.05], [1.0, 0, 0.05]])
        ).tolist() == [1, 0]
        wait_until(
            lambda: get_camera_status(rig, "low_scan") == "it is silent",
            "the missing scan's report",
        )
        wait_until(
            lambda: get_camera_status(rig, "points") == "ok", "the simulated camera's report"
        )
        wait_until(lambda: "going on without the camera low_scan" in rig.read_log(), "the log")


@pytest.mark.long
def test_robot_avoids_low_obstacle_and_continues_after_camera_timeout(tmp_path):
    world = write_world(tmp_path, fixed=[SHOE])
    with Rig(tmp_path, (*ROBOT_NODES, "sim", "cameras"), world=world, **TOPICS) as rig:
        summary = rig.wait_until_ready().run_action(GoTo, place="door")
        assert (summary.outcome, summary.bumps) == ("done", 0)
        assert np.hypot(*(np.array(rig.trajectory)[:, :2] - (1.5, 0.5)).T).min() > 0.28
        rig.inject_event(Disturb.Request.MUTE, topic="points")
        assert rig.run_action(GoTo, place="window").outcome == "done"
        wait_until(lambda: get_camera_status(rig, "points") == "it is silent", "the report")
