"""Tests complete cleans through the nodes, with simulated models of real robots."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
from ros_rig import Clean, GoTo, Rig, wait_until
from sensor_msgs.msg import LaserScan
from small_worlds import DOCK, SHOE, write_world

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.robot import Robot
from mtrl_ros.localisation.calibration_file import load_calibration
from mtrl_ros.mapping.perception import PerceptionSettings
from mtrl_ros.memory.store import Store
from mtrl_ros.parameters.schema import read_parameters
from mtrl_ros.recording.bag import BagReader
from mtrl_ros.recording.replay import replay_bag
from mtrl_ros.sensors.conversions import stamp_to_seconds
from mtrl_ros.sim.dock_placement import install_dock
from mtrl_ros.sim.run import play
from mtrl_ros.sim.scene import Scene, WallField
from mtrl_ros.sim.scoring import BUMP_GAP_M, score_trajectory
from mtrl_ros.sim.world import load_world


def score_rig_trajectory(rig, robot=None):
    rows = np.column_stack((np.arange(len(rig.trajectory)), rig.trajectory))
    return score_trajectory(load_world(rig.parameters["world"]), 1, rows, robot or Robot())


def test_days_match_lockstep_duration_and_continue_from_memory(tmp_path):
    world = write_world(tmp_path, days=[{}, {"errand": "window"}], fixed=[SHOE])
    with Store(tmp_path / "local.sqlite") as store:
        local = [played.score for played in play(load_world(world), 3, store)]
    with Store(tmp_path / "memory.sqlite") as store:
        list(play(load_world(world), 1, store))
    with Rig(tmp_path, world=world, days=2, simulated=True) as rig:
        assert rig.processes["sim"].wait(300) == 0
    errand, clean = json.loads((tmp_path / "out/days.json").read_text())
    assert (errand["day"], errand["errand"], errand["outcome"]) == (2, "window", "done")
    assert (clean["day"], clean["world_day"], clean["outcome"]) == (3, 1, "done")
    assert clean["coverage"] > 0.96
    assert clean["time_s"] == pytest.approx(local[2].time_s, rel=0.15)  # one short day is noisy
    assert [process.returncode for process in rig.processes.values()] == [0] * 7


@pytest.mark.long
def test_small_robot_cleans_without_bumper_on_free_running_clock(tmp_path):
    """Much like a TurtleBot 3 that takes Twist, in a namespace, started with autostart."""
    parameters = {
        "speed": 3.0,
        "cmd_vel_type": "Twist",
        "best_effort": True,
        "bumper": "none",
        "odom_hz": 30,
        "scan_hz": 5,
        "lidar_x_m": -0.06,
        "lidar_no_return": "zero",
        "lidar_range_max_m": 2.5,
        "lidar_beam_variation": 8,
        "localiser": "static",
        "clock_skew_s": -4.0,
        "scan_skew_s": 3.0,
    }
    with Rig(tmp_path, namespace="/floor2/tb3", autostart=True, **parameters) as rig:
        assert rig.processes["session"].wait(300) == 0
    result = score_rig_trajectory(rig)
    assert result.coverage > 0.95
    assert result.bumps_tall == 0
    assert result.end_error_m < 0.15


@pytest.mark.long
def test_clean_tolerates_inverted_lidar_growing_map_and_localiser_jump(tmp_path):
    parameters = {
        "lidar_yaw_rad": 1.57,
        "lidar_upside_down": True,
        "lidar_x_m": 0.04,
        "lidar_y_m": 0.03,
        "lidar_no_return": "nan",
        "lidar_range_max_m": 2.5,
        "localiser": "slam",
    }
    with Rig(tmp_path, **parameters) as rig:
        handle = rig.wait_until_ready().send_goal(Clean)
        wait_until(lambda: rig.state.elapsed_s > 5, "some cleaning")
        rig.inject_event("jump", x=0.06, y=-0.05, value=0.02)
        assert rig.wait_for_result(handle).summary.outcome == "done"
    result = score_rig_trajectory(rig)
    assert result.coverage > 0.93
    assert result.bumps_tall == 0
    assert result.end_error_m < 0.15


@pytest.mark.parametrize(("odom_hz", "scan_skew_s"), [(20, 0.0), (50, 0.2)])
def test_delayed_scans_are_delivered_in_lockstep(tmp_path, odom_hz, scan_skew_s):
    lidar = {"scan_hz": 7.5, "lidar_sweep": "reverse", "scan_latency_s": 0.06}
    with Rig(tmp_path, odom_hz=odom_hz, scan_skew_s=scan_skew_s, **lidar) as rig:
        scans = []
        rig.node.create_subscription(LaserScan, "scan", scans.append, 1000)
        assert rig.wait_until_ready().run_action(GoTo, place="door").outcome == "done"
    assert scans[-1].time_increment * len(scans[-1].ranges) == pytest.approx(1 / 7.5)
    stamps_s = [stamp_to_seconds(scan.header.stamp) for scan in scans]
    assert np.median(np.diff(stamps_s)) == pytest.approx(1 / 7.5, abs=1e-5)


def test_kidnapped_robot_reports_lost_saves_recording_and_resumes(tmp_path):
    parameters = read_parameters("realistic")["sim"] | {"lidar_sweep": "reverse"}
    with Rig(tmp_path, **parameters) as rig:
        handle = rig.wait_until_ready().send_goal(Clean)
        wait_until(lambda: rig.state.elapsed_s > 15, "some cleaning")
        # The robot would relocalise near its pose, or near the mirrored pose in this symmetric
        # room.
        wait_until(
            lambda: math.hypot(rig.state.pose.x - 1.5, rig.state.pose.y - 1) > 1.2, "an end wall"
        )
        rig.inject_event("carry", x=1.5, y=1.0, value=rig.state.pose.yaw + 0.9)
        lost = rig.wait_for_result(handle).summary
        assert (lost.outcome, "the robot is lost" in lost.reason) == ("failed", True)
        wait_until(lambda: "lost" in rig.state.waiting_for, "the missing input to be reported")
        rig.inject_event("jump")
        rig.wait_until_ready().call_service("resume")
        rig.wait_for_state("working")
        rig.wait_for_state("idle")
    with Store(tmp_path / "memory.sqlite") as store:
        assert [summary.outcome for summary in store.load_summaries("cell")] == ["failed", "done"]
    directory = tmp_path / "memory.sqlite.robot"
    assert load_calibration(directory / "lidar.yaml").timing.sweep_s == pytest.approx(
        -1 / 7.5, 0.05
    )
    (recording,) = (directory / "recordings").iterdir()
    replayed = replay_bag(BagReader(recording), PerceptionSettings())
    assert replayed.floor_map is not None
    assert any("the robot is lost" in diagnostic.text for diagnostic in replayed.diagnostics)


def test_irobot_base_undocks_reports_only_real_bumps_and_docks(tmp_path):
    pytest.importorskip("irobot_create_msgs", reason="irobot_create_msgs is not installed")
    world = write_world(tmp_path, fixed=[SHOE])
    with Rig(tmp_path, world=world, bumper="irobot", docking="irobot", bump_reflex_m=0.05) as rig:
        states = []
        handle = rig.wait_until_ready().send_goal(
            Clean, lambda message: states.append(message.feedback.state.state)
        )
        summary = rig.wait_for_result(handle).summary
    assert summary.outcome == "done"
    assert [state for state in dict.fromkeys(states) if state != "idle"] == [
        "undocking",
        "working",
        "docking",
    ]
    docked_world = install_dock(load_world(world), Robot())
    correction = docked_world.dock.compose(Pose(*DOCK).inverse())  # it starts facing the dock
    rows = np.array(
        [(index, *correction.compose(pose)) for index, pose in enumerate(rig.trajectory)]
    )
    result = score_trajectory(docked_world, 1, rows)
    dock_scene = Scene(docked_world.fixed[-1:], WallField.from_map(None))
    assert dock_scene.compute_clearance_m(rows[:, 1:3]).min() > Robot().radius_m + BUMP_GAP_M
    assert 0 < summary.bumps <= result.bumps + 2
    assert result.coverage > 0.95
    assert result.end_error_m < 0.03


@pytest.mark.parametrize(
    ("node", "parameter", "cause"),
    [
        ("driver", "max_speed_m_s:=9", "max_speed_m_s must be from"),
        ("session", "places.bed:=[1.0]", "the place 'bed' must be"),
        ("store", "memory:=/proc/none/memory.sqlite", "/proc/none"),
        ("store", "memory:=[", "bad ROS arguments"),
    ],
)
def test_invalid_parameter_prints_one_line_and_exits_with_code_2(tmp_path, node, parameter, cause):
    command = [sys.executable, "-m", f"mtrl_ros.ros.nodes.{node}", "--ros-args"]
    command += ["-p", f"memory:={tmp_path}/memory.sqlite", "-p", parameter]
    with Rig(tmp_path, nodes=()) as rig:
        result = subprocess.run(command, env=rig.environment, capture_output=True, text=True)
    assert result.returncode == 2
    assert cause in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
