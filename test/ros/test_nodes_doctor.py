"""Tests `mtrl doctor` against live graphs with known faults."""

import pytest

pytest.importorskip("ros_rig")

import rclpy
from factories import write_map
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, TwistStamped
from nav_msgs.msg import OccupancyGrid
from ros_rig import Rig, create_best_effort_qos, wait_until
from sensor_msgs.msg import LaserScan, Range


def run_doctor(rig, *options):
    """Run the doctor with `options`; return its exit code and the rig's log."""
    doctor = rig.spawn_process("doctor", "-m", "mtrl_ros", "doctor", "--seconds", 4, *options)
    return doctor.wait(120), rig.read_log()


def test_doctor_reports_no_problems_for_healthy_robot(tmp_path):
    with Rig(tmp_path, nodes=["sim", "cmd_vel_timeout"], namespace="/tb") as rig:
        wait_until(lambda: rig.trajectory, "the simulator")
        exit_code, report = run_doctor(rig, "--namespace", "tb")
    assert "No problems found" in report
    assert "use_sim_time:=true" in report
    assert "cmd_vel_timeout stops the base" in report
    assert "can also send" not in report
    assert exit_code == 0


@pytest.mark.long
def test_doctor_follows_remapped_topics(tmp_path):
    remap_arguments = ["--ros-args", "-r", "scan:=lidar", "-r", "cmd_vel:=mux", "-p", "days:=0"]
    with Rig(tmp_path, nodes=()) as rig:
        rig.spawn_process(
            "sim", "-m", "mtrl_ros.ros.nodes.sim", *remap_arguments, "-p", "speed:=1.0"
        )
        wait_until(lambda: rig.trajectory, "the simulator")
        assert "launch with scan:=/lidar" in run_doctor(rig)[1]
        assert run_doctor(rig, "--scan", "lidar", "--cmd-vel", "mux")[0] == 0
        rig.spawn_process("driver", "-m", "mtrl_ros.ros.nodes.driver", *remap_arguments)
        wait_until(lambda: "driver" in rig.diagnostics, "the driver")
        report = run_doctor(rig)[1]
    assert report.count("/lidar comes at") == report.count("/mux is taken as") == 2


def test_doctor_reports_faults_of_running_robot(tmp_path):
    (tmp_path / "wall").mkdir()
    walled = write_map(tmp_path / "wall", origin=[0.28, -0.25, 0.0])
    faults = {"cmd_vel_type": "Twist", "best_effort": True, "clock_skew_s": 3.0}
    with Rig(tmp_path, nodes=["sim"], **faults) as rig:
        rig.start_node("driver", cmd_vel_type="TwistStamped", use_sim_time=False)
        rig.node.create_subscription(LaserScan, "scan", lambda _: None, 1)
        wait_until(lambda: rig.trajectory and "driver" in rig.diagnostics, "the nodes")
        exit_code, report = run_doctor(rig, "--map", walled)
    assert exit_code == 1
    for text in (
        "the base takes /cmd_vel as Twist, not TwistStamped",
        "QoS mismatch on scan: rig cannot hear sim",
        "use_sim_time is false",
        "(0.50, 0.50) is inside a wall",
        "the planner node is not running",
    ):
        assert text in report
    # A message may arrive just before or after the /clock message of its step.
    assert any(f"are {skew_s} s ahead of /clock" in report for skew_s in (2.9, 3.0, 3.1))


@pytest.mark.parametrize(
    ("faults", "expected_phrases"),
    [
        ({"scan_skew_s": 0.3, "lidar_blind_from_s": 0.1}, ("ahead of those of odom", "is blind")),
        ({}, ("the robot is lost", "2D Pose Estimate")),
    ],
)
def test_doctor_reports_lidar_faults(tmp_path, faults, expected_phrases):
    with Rig(tmp_path, nodes=["sim"], **faults) as rig:
        rig.inject_event("jump", value=0.8)
        exit_code, report = run_doctor(rig)
    assert exit_code == 1
    assert all(phrase in report for phrase in expected_phrases)


def test_doctor_reports_missing_inputs_and_conflicting_nodes(tmp_path):
    with Rig(tmp_path, nodes=()) as rig:
        rig.node.create_publisher(LaserScan, "/base/lidar", create_best_effort_qos(1))
        rig.node.create_publisher(Range, "/base/odom", 1)
        rig.node.create_publisher(OccupancyGrid, "/base/map", 1)
        amcl, slam, navigator, monitor = (
            rclpy.create_node(name, namespace="/base", context=rig.node.context)
            for name in ("amcl", "slam_toolbox", "bt_navigator", "collision_monitor")
        )
        amcl.create_subscription(PoseWithCovarianceStamped, "initialpose", lambda _: None, 1)
        slam.create_publisher(OccupancyGrid, "map", 1)
        navigator.create_subscription(PoseStamped, "goal_pose", lambda _: None, 1)
        monitor.create_publisher(TwistStamped, "cmd_vel", 1)
        profile = tmp_path / "profile.yaml"
        profile.write_text("/**: {ros__parameters: {keeps_last_velocity: true}}")
        exit_code, report = run_doctor(rig, "--namespace", "/base", "--profile", profile)
        for node in (amcl, slam, navigator, monitor):
            node.destroy_node()
    assert exit_code == 1
    for text in (
        "nobody publishes /base/scan",
        "/base/lidar has that type",
        "/base/odom is sensor_msgs/msg/Range",
        "the transform map → odom is missing",
        "`map` is not latched",
        "nobody listens to /base/cmd_vel",
        "ros2 run mtrl_ros cmd_vel_timeout --ros-args -r __ns:=/base",
        "AMCL runs, but sends nothing",
        "slam_toolbox is mapping",
        "bt_navigator also takes /base/goal_pose",
        "collision_monitor can also send /base/cmd_vel",
    ):
        assert text in report
