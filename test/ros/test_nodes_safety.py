"""Tests the safety guarantees with real processes and a base that has no command timeout.

The clock runs in real time. The 0.5 s stop limit is the guarantee itself, not a benchmark.
"""

import itertools
import math
import signal
import time

import numpy as np
import pytest

pytest.importorskip("ros_rig")

import rclpy
from action_msgs.msg import GoalStatus, GoalStatusArray
from geometry_msgs.msg import PoseStamped, TwistStamped
from mtrl_interfaces import msg
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter
from ros_rig import LATCHED_QOS, ROBOT_NODES, Clean, Rig, create_best_effort_qos, wait_until
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.drive import Plan
from mtrl_ros.common.robot import Robot
from mtrl_ros.ros.adapters.messages import to_message


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("safety"), speed=1.0, command_timeout_s=0.0) as rig:
        yield rig.wait_until_ready()


@pytest.fixture
def rig(shared_rig):
    """The shared rig, with the robot moving during a clean."""
    if shared_rig.wait_until_ready().state.state == "paused":  # an earlier test failed
        shared_rig.call_service("cancel")
        shared_rig.wait_for_state("idle")
    if shared_rig.state.state == "idle":
        shared_rig.send_goal(Clean)
        shared_rig.wait_for_state("working")
    shared_rig.wait_until_moving()
    return shared_rig


def assert_stops(rig, inject_fault):
    """Assert that a zero command follows within 0.5 s of calling `inject_fault`."""
    start_s, start_index = time.monotonic(), len(rig.commands)
    inject_fault()
    wait_until(rig.is_stopped, "a zero command")
    stopped_s = next(
        time_s for time_s, *velocity in rig.commands[start_index:] if not any(velocity)
    )
    assert stopped_s - start_s <= 0.5


def assert_stays_stopped(rig, time_s=0.7):
    start_index = len(rig.commands)
    time.sleep(time_s)
    wait_until(lambda: len(rig.commands) > start_index, "a command", 1)
    assert not any(speed or turn for _, speed, turn in rig.commands[start_index:])


def test_robot_is_stationary_until_first_goal(shared_rig):
    assert not any(speed or turn for _, speed, turn in shared_rig.commands)
    assert shared_rig.tool is False


def test_limits_hold_through_pause_and_resume(rig):
    assert rig.tool is True
    assert rig.call_service("pause").success
    wait_until(rig.is_stopped, "the robot to stand")
    assert_stays_stopped(rig)
    assert (rig.state.state, rig.tool) == ("paused", False)
    assert rig.call_service("resume").success
    rig.wait_until_moving()
    robot, (_, speeds, turns) = Robot(), np.array(rig.commands).T
    assert (abs(speeds) + robot.half_track_m * abs(turns)).max() <= robot.max_speed_m_s + 1e-9
    assert abs(turns).max() <= robot.max_turn_rad_s + 1e-9
    assert abs(np.diff(speeds)).max() <= robot.max_accel_m_s2 * 0.1 + 1e-9


@pytest.mark.parametrize(("topic", "name"), [("scan", "scan"), ("odom", "odom"), ("tf", "map →")])
def test_stale_input_stops_robot_until_it_recovers(rig, topic, name):
    assert_stops(rig, lambda: rig.inject_event("mute", topic=topic))
    wait_until(
        lambda: name in rig.state.waiting_for and rig.tool is False,
        "the missing input to be reported",
    )
    assert rig.is_stopped()
    rig.inject_event("mute")
    rig.wait_until_moving()


def test_suspended_planner_stops_robot_until_it_continues(rig):
    assert_stops(rig, lambda: rig.processes["planner"].send_signal(signal.SIGSTOP))
    assert_stays_stopped(rig)
    rig.processes["planner"].send_signal(signal.SIGCONT)
    rig.wait_until_moving()


def test_emergency_stop_holds_after_release_until_resume(rig):
    button = rig.node.create_publisher(Bool, "emergency_stop", 1)
    wait_until(button.get_subscription_count, "the driver to listen")
    rig.wait_until_moving()
    assert_stops(rig, lambda: button.publish(Bool(data=True)))
    assert "emergency stop" in rig.wait_for_state("paused").reason
    button.publish(Bool(data=False))
    assert_stays_stopped(rig)
    assert rig.call_service("resume").success
    rig.wait_until_moving()
    rig.node.destroy_publisher(button)


def test_robot_yields_to_external_controller_without_sending_zeros(rig):
    external_publisher, command = (
        rig.node.create_publisher(TwistStamped, "cmd_vel", 10),
        TwistStamped(),
    )
    command.twist.angular.z = 0.123
    wait_until(lambda: external_publisher.get_subscription_count() == 3, "the driver to listen")
    rig.wait_until_moving()
    wait_until(
        lambda: external_publisher.publish(command) or rig.state.cause == "taken_over", "the pause"
    )
    start_index = len(rig.commands)
    for _ in range(10):
        external_publisher.publish(command)
        time.sleep(0.05)
    assert {received[1:] for received in rig.commands[start_index:]} == {(0.0, 0.123)}
    assert "another controller" in rig.call_service("resume").message
    rig.node.destroy_publisher(external_publisher)
    wait_until(rig.is_stopped, "zeros again")
    wait_until(lambda: rig.call_service("resume").success, "resume to be taken")


def test_rviz_goal_is_left_to_nav2_and_active_nav2_goal_pauses_job(rig):
    nav2 = rclpy.create_node("bt_navigator", context=rig.node.context)
    nav2.create_subscription(PoseStamped, "goal_pose", lambda _: None, 1)
    goals = nav2.create_publisher(GoalStatusArray, "follow_path/_action/status", LATCHED_QOS)
    clicks, click = nav2.create_publisher(PoseStamped, "goal_pose", 1), PoseStamped()
    wait_until(
        lambda: clicks.publish(click) or "left a goal to bt_navigator" in rig.read_log(),
        "the click",
    )
    rig.wait_until_moving()
    executing_status = GoalStatusArray(status_list=[GoalStatus(status=GoalStatus.STATUS_EXECUTING)])
    assert_stops(rig, lambda: goals.publish(executing_status))
    assert rig.wait_for_state("paused").cause == "taken_over"
    nav2.destroy_node()  # with its goal unfinished
    wait_until(lambda: rig.call_service("resume").success, "resume to be taken")


def test_speed_limit_set_on_any_node_applies_to_running_job(rig):
    def set_parameters(node, **values):
        parameters = [
            Parameter(key, value=value).to_parameter_msg() for key, value in values.items()
        ]
        results = rig.call_with_retry(
            f"{node}/set_parameters", SetParameters, parameters=parameters
        ).results
        return [result.reason for result in results if not result.successful]

    assert set_parameters("planner", max_speed_m_s=0.1, thoroughness=20) == []
    wait_until(
        lambda: 0.09 < max(command[1] for command in rig.commands[-10:]) <= 0.1, "less speed", 20
    )
    response = rig.call_with_retry("grid/get_parameters", GetParameters, names=["max_speed_m_s"])
    assert response.values[0].double_value == 0.1
    too_fast, *read_only_reasons = set_parameters(
        "driver", max_speed_m_s=0.5, radius_m=0.2, use_sim_time=False
    )
    assert "no higher than the 0.3" in too_fast
    assert ["read-only" in reason for reason in read_only_reasons] == [True, True]
    assert set_parameters("driver", max_speed_m_s=0.3) == []
    rig.wait_until_moving()


def test_stop_is_released_by_successor_publisher_but_not_by_concurrent_one(rig):
    def create_button():
        publisher = rig.node.create_publisher(Bool, "emergency_stop", 1)
        wait_until(publisher.get_subscription_count, "the driver to listen")
        return publisher

    def get_stop_holder():
        return {key_value.key: key_value.value for key_value in rig.diagnostics["driver"].values}[
            "emergency_stop_held_by"
        ]

    other = create_button()
    pressed_button = create_button()
    other.publish(Bool(data=False))
    assert_stops(rig, lambda: pressed_button.publish(Bool(data=True)))
    # Both have equal sequence numbers, so only the sender's ID identifies the next message.
    wait_until(
        lambda: other.publish(Bool(data=False)) or get_stop_holder() == "rig",
        "the press to be named",
    )
    rig.node.destroy_publisher(pressed_button)
    wait_until(
        lambda: other.publish(Bool(data=False)) or "gone" in get_stop_holder(), "its end to be seen"
    )
    rig.call_service("resume")
    assert_stays_stopped(rig)
    successor = create_button()
    successor.publish(Bool(data=False))
    wait_until(lambda: not get_stop_holder(), "the release")
    assert rig.call_service("resume").success
    rig.wait_until_moving()
    for publisher in (other, successor):
        rig.node.destroy_publisher(publisher)


def test_emergency_stop_accepts_best_effort_qos(rig):
    button = rig.node.create_publisher(Bool, "emergency_stop", create_best_effort_qos(1))
    wait_until(lambda: button.publish(Bool(data=True)) or rig.state.state == "paused", "the pause")
    assert "emergency stop" in rig.state.reason
    for _ in range(10):
        button.publish(Bool(data=False))
        assert_stays_stopped(rig, 0.05)
    assert rig.call_service("resume").success
    rig.wait_until_moving()
    rig.node.destroy_publisher(button)


def test_emergency_stop_latched_before_start_prevents_motion(tmp_path):
    with Rig(tmp_path, nodes=(), namespace="/anna") as rig:
        button = rig.node.create_publisher(Bool, "emergency_stop", LATCHED_QOS)
        button.publish(Bool(data=True))
        for node in (*ROBOT_NODES, "sim"):
            rig.start_node(node)
        wait_until(lambda: rig.wait_until_ready().state.was_stopped, "the latch")
        assert "release it first" in rig.call_service("resume").message
        button.publish(Bool(data=False))
        rig.send_goal(Clean)
        wait_until(
            lambda: "refused: the robot had an emergency stop" in rig.read_log(), "the refusal"
        )
        for service in ("return_to_dock", "resume_if_clear"):
            assert "clear_stop" in rig.call_with_retry(service, Trigger).message
        time.sleep(1.0)
        assert rig.state.state == "idle"
        assert not any(speed or turn for _, speed, turn in rig.commands)
        assert rig.call_with_retry("clear_stop", Trigger).success
        rig.send_goal(Clean)
        rig.wait_until_moving()


def test_autostart_exits_while_latch_from_earlier_run_is_set(tmp_path):
    (directory := tmp_path / "memory.sqlite.robot").mkdir()
    (directory / "emergency_stop").touch()
    with Rig(tmp_path, nodes=(), use_sim_time=False, autostart=True) as rig:
        assert rig.start_node("session").wait(60) == 1
        assert "clear_stop" in rig.read_log()


@pytest.mark.parametrize("node", ["explorer", "store"])
def test_robot_stops_briefly_when_optional_node_is_killed(rig, node):
    assert_stops(rig, lambda: rig.kill_node(node))
    rig.wait_until_moving()
    rig.diagnostics.pop(node)
    rig.start_node(node)
    wait_until(lambda: node in rig.diagnostics, "the restart")


@pytest.mark.parametrize("node", ["grid", "planner", "session"])
def test_robot_waits_for_resume_after_required_node_crashes(rig, node):
    cleaned_m2 = wait_until(lambda: rig.state.cleaned_m2, "some cleaned floor")
    assert_stops(rig, lambda: rig.kill_node(node))
    start_index = len(rig.commands)
    rig.start_node(node)
    wait_until(lambda: rig.state.can_resume and not rig.state.waiting_for, "the restart")
    time.sleep(0.5)
    assert not any(speed or turn for _, speed, turn in rig.commands[start_index:])
    assert rig.tool is False
    wait_until(lambda: rig.call_service("resume").success, "resume to be taken")
    rig.wait_until_moving()
    # A checkpoint may be five seconds old.
    wait_until(lambda: rig.state.cleaned_m2 > max(cleaned_m2 - 0.5, 0.1), "the cleaned floor", 2)


def test_driver_sends_zero_on_shutdown_and_startup(rig):
    assert_stops(rig, lambda: rig.processes["driver"].send_signal(signal.SIGINT))
    assert rig.processes["driver"].wait(10) == 0
    assert rig.is_stopped()
    assert rig.tool is False
    start_index = len(rig.commands)
    rig.start_node("driver")
    assert "driver node was restarted" in rig.wait_for_state("paused").reason
    wait_until(
        lambda: len(rig.commands) > start_index + 5 and not rig.state.waiting_for, "the restart"
    )
    assert {command[1:] for command in rig.commands[start_index:]} == {(0.0, 0.0)}
    assert rig.call_service("cancel").success
    rig.wait_for_state("idle")


def test_collision_monitor_blocks_plan_through_person_and_plan_with_nan(rig):
    plans, legs = rig.node.create_publisher(msg.Plan, "planner/plan", 10), itertools.count(1000)
    wait_until(plans.get_subscription_count, "the driver to listen")
    start = rig.trajectory[-1]
    facing_pose = Pose(start.x, start.y, 0.0 if start.x < 1.5 else math.pi)
    person, start_index = facing_pose.compose(Pose(0.7)), len(rig.trajectory)
    rig.inject_event("person", x=person.x, y=person.y, value=0.15)

    def compute_gap_m(pose):
        return pose.distance_to(person) - 0.15 - Robot().radius_m

    def publish_plan(points, time_s):
        for _ in range(round(time_s / 0.02)):
            plan = Plan(next(legs), 0.0, np.array([rig.trajectory[-1][:2], *points]), math.nan)
            plans.publish(to_message(plan, msg.Plan, stage=rig.state.stage))
            time.sleep(0.02)
        return compute_gap_m(rig.trajectory[-1]) < 0.05

    colliding_path = [facing_pose.compose(Pose(1.4))[:2]]
    wait_until(lambda: publish_plan(colliding_path, 0.2), "the robot to reach the person")
    publish_plan(colliding_path, 1.0)
    assert min(map(compute_gap_m, rig.trajectory[start_index:])) >= 0.012
    publish_plan([(math.nan, math.inf)], 0.3)
    assert np.isfinite(rig.commands).all()
