"""Tests errands through Nav2's NavigateToPose action, where nav2_msgs is installed."""

import math

import pytest

pytest.importorskip("ros_rig")
pytest.importorskip("nav2_msgs", reason="nav2_msgs is not installed")

import rclpy
from action_msgs.msg import GoalStatus
from geometry_msgs.msg import PoseStamped
from lifecycle_msgs.srv import GetState
from mtrl_interfaces.msg import DriveStatus
from nav2_msgs.action import NavigateToPose
from nav2_msgs.msg import CollisionMonitorState
from rclpy.action import ActionClient, ActionServer
from ros_rig import ROBOT_NODES, Rig, wait_until
from small_worlds import write_world
from std_msgs.msg import Header

from mtrl_ros.common.geometry import Pose
from mtrl_ros.parameters.options import BAD_INPUT_EXIT_CODE
from mtrl_ros.ros.adapters.messages import to_pose

WALL = {"kind": "tall", "box": [2.2, 1.0, 0.1, 2.0, 0]}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    directory = tmp_path_factory.mktemp("nav2")
    world = write_world(directory, fixed=[WALL])
    with Rig(
        directory, (*ROBOT_NODES, "sim", "navigator"), world=world, speed=2.0, patience_s=1
    ) as rig:
        rig.navigate = ActionClient(rig.node, NavigateToPose, "navigate_to_pose")
        rig.wait_until_ready()
        assert (
            rig.call_with_retry("bt_navigator/get_state", GetState).current_state.label == "active"
        )
        yield rig


def send_nav2_goal(rig, *pose, frame="map", **fields):
    """Send a goal; return its handle and the list that will receive its feedback."""
    feedback, goal_pose = [], PoseStamped(header=Header(frame_id=frame), pose=to_pose(Pose(*pose)))
    goal = NavigateToPose.Goal(pose=goal_pose, **fields)
    return rig.send_goal_to(
        rig.navigate, goal, lambda message: feedback.append(message.feedback)
    ), feedback


def wait_for_goal_status(handle):
    response = wait_until(handle.get_result_async().result, "the goal's end")
    return response.status, response.result.error_code


def test_new_goal_preempts_previous_and_reports_remaining_distance(rig):
    first, first_feedback = send_nav2_goal(rig, 1.8, 1.6)
    wait_until(lambda: first_feedback, "feedback")
    second, feedback = send_nav2_goal(rig, 1.7, 0.5, 1.0)
    assert wait_for_goal_status(first) == (GoalStatus.STATUS_ABORTED, 0)
    assert wait_for_goal_status(second) == (GoalStatus.STATUS_SUCCEEDED, 0)
    assert rig.trajectory[-1] == pytest.approx((1.7, 0.5, 1.0), abs=0.1)
    for message in feedback:
        position = message.current_pose.pose.position
        assert message.distance_remaining == pytest.approx(
            math.dist((position.x, position.y), (1.7, 0.5)), abs=0.2
        )
    assert feedback[0].distance_remaining > 0.5 > feedback[-1].distance_remaining


def test_goal_may_use_any_frame_and_can_be_cancelled(rig):
    start = rig.trajectory[-1]
    assert wait_for_goal_status(send_nav2_goal(rig, 0.3, 0.0, frame="base_link")[0]) == (
        GoalStatus.STATUS_SUCCEEDED,
        0,
    )
    assert rig.trajectory[-1].distance_to(start.compose(Pose(0.3))) < 0.08
    handle, feedback = send_nav2_goal(rig, 0.4, 1.6)
    wait_until(lambda: feedback, "feedback")
    handle.cancel_goal_async()
    assert wait_for_goal_status(handle) == (GoalStatus.STATUS_CANCELED, 0)
    assert rig.state.state == "idle"


@pytest.mark.parametrize(
    ("pose", "fields", "code"),
    [
        ((1.0, 1.0), {"behavior_tree": "mine.xml"}, 9001),
        ((1.0, 1.0), {"frame": "moon"}, 9002),
        ((0.0, 0.0), {"frame": ""}, 9002),
        ((math.nan, 1.0), {}, 9000),
        ((2.7, 1.0), {}, 208),
    ],
)
def test_failure_returns_nav2_error_code(rig, pose, fields, code):
    assert wait_for_goal_status(send_nav2_goal(rig, *pose, **fields)[0]) == (
        GoalStatus.STATUS_ABORTED,
        code,
    )


def test_driver_subscribes_to_nav2_collision_monitor(rig):
    publisher, statuses = (
        rig.node.create_publisher(CollisionMonitorState, "collision_monitor_state", 1),
        [],
    )
    rig.node.create_subscription(DriveStatus, "driver/status", statuses.append, 1)
    wait_until(lambda: statuses and publisher.get_subscription_count(), "the driver")
    for action in (CollisionMonitorState.APPROACH, CollisionMonitorState.DO_NOTHING):
        publisher.publish(CollisionMonitorState(action_type=action))
        wait_until(
            lambda slowed=bool(action): math.isnan(statuses[-1].commanded_m_s) == slowed,
            "the driver's status",
        )


def test_navigator_exits_when_nav2_serves_same_action(rig):
    nav2_node = rclpy.create_node("bt_navigator", context=rig.node.context)
    server = ActionServer(nav2_node, NavigateToPose, "navigate_to_pose", lambda _: None)
    assert rig.processes["navigator"].wait(60) == BAD_INPUT_EXIT_CODE
    assert "bt_navigator serves navigate_to_pose too" in rig.read_log()
    server.destroy()
    nav2_node.destroy_node()
