"""Tests the auxiliary nodes, and the emergency stop of an iRobot base."""

import time

import pytest

pytest.importorskip("ros_rig")

from geometry_msgs.msg import PoseWithCovarianceStamped, TransformStamped, Twist
from ros_rig import Clean, Rig, create_best_effort_qos, wait_until
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from mtrl_ros.ros.middleware import _has_custom_settings
from mtrl_ros.sensors.conversions import from_pose_message


def test_cmd_vel_timeout_sends_zero_only_after_commands_stop(tmp_path):
    with Rig(tmp_path, nodes=["cmd_vel_timeout"], cmd_vel_type="Twist") as rig:
        commands, forward = rig.node.create_publisher(Twist, "cmd_vel", 10), Twist()
        forward.linear.x = 0.2
        wait_until(lambda: rig.commands and commands.get_subscription_count() == 2, "the node")
        for _ in range(30):
            commands.publish(forward)
            time.sleep(0.05)
        assert all(speed for _, speed, _ in rig.commands[-15:])
        wait_until(rig.is_stopped, "a zero command")


def test_initial_pose_is_published_until_localiser_responds(tmp_path):
    with Rig(tmp_path, nodes=["initial_pose"], x_m=1, y_m=-2.0, yaw_rad=0.5) as rig:
        poses, tf = [], rig.node.create_publisher(TFMessage, "tf", 1)
        rig.node.create_subscription(PoseWithCovarianceStamped, "initialpose", poses.append, 1)
        wait_until(lambda: poses, "an initial pose")
        assert poses[0].header.frame_id == "map"
        assert from_pose_message(poses[0].pose.pose) == pytest.approx((1, -2, 0.5))
        link = TransformStamped(header=Header(frame_id="map"), child_frame_id="odom")
        node, message = rig.processes["initial_pose"], TFMessage(transforms=[link])
        wait_until(lambda: tf.publish(message) or node.poll() is not None, "its end")
        assert node.returncode == 0


def test_clean_command_times_out_when_robot_is_down(tmp_path):
    with Rig(tmp_path, nodes=["clean"], ready_within_s=1) as rig:
        assert rig.processes["clean"].wait(60) == 1
        assert "still waiting for the session node" in rig.read_log()


@pytest.mark.parametrize(("content", "expected"), [("", False), ("<name>mine</name>", True)])
def test_only_non_empty_fast_dds_profile_overrides_bundled_profile(tmp_path, content, expected):
    file = tmp_path / "profile.xml"
    participant = f'<participant profile_name="a"><rtps>{content}</rtps></participant>'
    file.write_text(f'<dds><profiles xmlns="urn:a">{participant}</profiles></dds>')
    assert _has_custom_settings(str(file)) == expected


def test_irobot_emergency_stop_holds_after_release_until_resume(tmp_path):
    types = pytest.importorskip("irobot_create_msgs.msg", reason="it is not installed")
    with Rig(tmp_path, bumper="irobot", speed=1.0) as rig:
        wheels = rig.node.create_publisher(
            types.WheelStatus, "wheel_status", create_best_effort_qos(1)
        )
        rig.wait_until_ready().send_goal(Clean)
        rig.wait_until_moving()
        pressed = types.WheelStatus(wheels_enabled=False)
        wait_until(lambda: wheels.publish(pressed) or rig.state.state == "paused", "the pause")
        assert "base's emergency stop" in rig.state.reason
        for _ in range(20):
            wheels.publish(types.WheelStatus(wheels_enabled=True))
            time.sleep(0.05)
        assert not any(speed or turn for _, speed, turn in rig.commands[-10:])
        assert (rig.state.state, rig.tool) == ("paused", False)
        assert rig.call_service("resume").success
        rig.wait_until_moving()
