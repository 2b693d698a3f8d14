"""Tests complete launches under both launchers."""

import json
import math
import os
import signal
import time
from datetime import datetime

import pytest
from launch_process import LAUNCHERS, REQUIRES_ROS2, LaunchProcess
from ros_rig import Rig, wait_until
from small_worlds import write_world

from mtrl_ros.mapping.statistics.door_log import DoorLog
from mtrl_ros.memory.store import Store

ERRANDS = ({"errand": "window"}, {"errand": "door", "starts": "2027-03-01 22:30"})


def read_day_outcomes(output_directory):
    return [
        (day["day"], day["outcome"])
        for day in json.loads((output_directory / "days.json").read_text())
    ]


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.long
def test_second_launch_continues_from_first(tmp_path, launcher):
    memory, world = 'it\'s "my" $(memory): #1', write_world(tmp_path, ERRANDS)
    for _ in range(2):
        arguments = {"world": world, "days": 1, "memory": memory, "out": "010"}
        with LaunchProcess(tmp_path, "hotel_clean", launcher, **arguments) as launch:
            assert launch.wait_for_exit() == 0
    assert read_day_outcomes(tmp_path / "010") == [(1, "done"), (2, "done")]
    with Store(tmp_path / memory, create=False) as store:
        assert store.list_rooms() == {"cell": 2}
        starts_at = datetime(2027, 3, 1, 22, 30).timestamp()
        unknown, known = DoorLog.from_layers(store.recall("cell").layers.get).unix_s
        assert math.isnan(unknown) and known == starts_at


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_failed_job_fails_launch(tmp_path, launcher):
    wall = {"kind": "tall", "box": [1.5, 1.0, 0.1, 2.0, 0]}
    world = write_world(tmp_path, ERRANDS, fixed=[wall])
    with LaunchProcess(tmp_path, "hotel_clean", launcher, world=world, days=1) as launch:
        assert launch.wait_for_exit() == 1
    assert read_day_outcomes(tmp_path / "out") == [(1, "failed")]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_invalid_input_prints_one_line_and_starts_nothing(tmp_path, launcher):
    with LaunchProcess(tmp_path, "robot", launcher, map="gone.yaml") as launch:
        assert launch.wait_for_exit() == 1
    (line,) = (
        line for line in launch.read_log().splitlines() if not line.startswith("[INFO] [launch]")
    )
    assert "gone.yaml: No such file" in line
    assert not (tmp_path / "data").exists()


@REQUIRES_ROS2
def test_ros2_launch_rejects_misspelt_argument(tmp_path):
    with LaunchProcess(tmp_path, "hotel_clean", "ros2", dayz=1) as launch:
        assert launch.wait_for_exit() == 1
    assert "did you mean days?" in launch.read_log()


def test_simulations_are_isolated_from_real_robot_and_each_other(tmp_path):
    arguments = {"world": write_world(tmp_path, ERRANDS), "days": 1, "speed": 4}
    with Rig(tmp_path, nodes=()) as real_robot:
        (tmp_path / "nodes.log").touch()
        arguments["domain"] = real_robot.environment["ROS_DOMAIN_ID"]
        with (
            LaunchProcess(tmp_path, "hotel_clean", out="a", memory="a.db", **arguments) as first,
            LaunchProcess(tmp_path, "hotel_clean", out="b", memory="b.db", **arguments) as second,
        ):
            published = set()
            while first.process.poll() is None or second.process.poll() is None:
                topics = dict(real_robot.node.get_topic_names_and_types())
                published |= set(filter(real_robot.node.count_publishers, topics))
                time.sleep(0.2)
            assert (first.wait_for_exit(), second.wait_for_exit()) == (0, 0)
    assert not real_robot.commands
    outside = {topic for topic in published if not topic.startswith("/mtrl_sim")}
    assert outside <= {"/rosout", "/parameter_events"}
    for topic in ("cmd_vel", "tf", "clock"):
        assert len([name for name in published if name.endswith(f"/{topic}")]) == 2
    assert read_day_outcomes(tmp_path / "a") == read_day_outcomes(tmp_path / "b") == [(1, "done")]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_killed_nodes_restart_and_robot_stays_stopped_until_resume(tmp_path, launcher):
    with Rig(tmp_path, nodes=("sim",), namespace="/r2") as rig:
        arguments = {"namespace": "r2", "room": "214", "use_sim_time": True, "autostart": True}
        domain = rig.environment["ROS_DOMAIN_ID"]
        with LaunchProcess(tmp_path, "robot", launcher, domain, **arguments) as launch:
            rig.wait_until_moving()
            instance, killed_pid = rig.state.instance, launch.find_pid("driver")
            os.kill(launch.find_pid("session"), signal.SIGKILL)
            os.kill(killed_pid, signal.SIGKILL)
            wait_until(lambda: rig.state.instance != instance, "a new session node")
            rig.wait_until_ready()
            assert launch.find_pid("driver") not in (None, killed_pid)
            rig.commands.clear()
            time.sleep(1)
            assert rig.state.state == rig.state.IDLE
            assert not any(speed or turn for _, speed, turn in rig.commands)

            assert rig.call_service("resume").success
            rig.wait_until_moving()
            launch.send_sigint()
        wait_until(rig.is_stopped, "the last command to be zero", 5)
    # Simulated sessions must not go into the real robot's store.
    assert not (tmp_path / "data/mtrl_ros/robot.sqlite").exists()


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.parametrize("method", ["ctrl-c", "kill"])
def test_ending_launcher_during_startup_leaves_no_processes(tmp_path, launcher, method):
    with LaunchProcess(tmp_path, "hotel_clean", launcher, days=0) as launch:
        wait_until(lambda: launch.find_pid("sim"), "the nodes to be started")
        time.sleep(0.5)
        if method == "kill":
            launch.process.kill()
        else:
            launch.send_sigint()
        launch.wait_for_exit()
        wait_until(lambda: not launch.list_processes(), "every process to end", 20)
