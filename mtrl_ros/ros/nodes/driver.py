"""The driver node: the only publisher of `cmd_vel` and `tool`. `SafetySupervisor` decides both.

Odometry triggers the commands. Sensor timeouts use the ROS clock, and node timeouts the wall clock.
"""

import math
import time
from collections import defaultdict
from functools import partial
from typing import Any

from geometry_msgs.msg import Twist, TwistStamped
from mtrl_interfaces import msg
from std_msgs.msg import Bool

from mtrl_ros.common.live_limits import LiveLimits
from mtrl_ros.common.records.drive import MIN_COMMAND_PERIOD_S, Plan
from mtrl_ros.common.records.reasons import Reason
from mtrl_ros.common.records.sensing import Bump, CorrectedPose, Odometry, Scan
from mtrl_ros.common.records.session import JobState, SessionState
from mtrl_ros.common.robot import Robot
from mtrl_ros.control.settings import ControlSettings
from mtrl_ros.control.supervisor import BASE_STOP, EMERGENCY_STOP, WHEEL_DROP, SafetySupervisor
from mtrl_ros.control.watchdog import LOST_AFTER_S, Health, NodeMonitor, TopicMonitor
from mtrl_ros.localisation.pose_buffer import CLOCK_RESET_S
from mtrl_ros.parameters.options import Topics
from mtrl_ros.parameters.profile import Profile
from mtrl_ros.ros.adapters.emergency_stop import EmergencyStopSubscriber
from mtrl_ros.ros.adapters.irobot import subscribe_to_base_stop
from mtrl_ros.ros.adapters.messages import from_message, to_message, to_stamp
from mtrl_ros.ros.adapters.nav2 import ExternalControlSubscriber, subscribe_to_collision_monitor
from mtrl_ros.ros.adapters.obstacle_observations import subscribe_to_observations
from mtrl_ros.ros.adapters.sensors import SensorSubscriptions
from mtrl_ros.ros.base_node import LATCHED_QOS, BaseNode, create_best_effort_qos, spin_node
from mtrl_ros.sensors.transforms import TransformLink

_CHECK_PERIOD_S = 0.025
_ZERO_DURATION_S = 2.0  # afterwards an idle robot leaves `cmd_vel` to teleoperation
_MAX_LOCALISER_PERIOD_S = 2.5  # some localisers publish their transform at only 1 Hz
_CLOCK_SLACK_S = 0.6  # a simulator may send /clock less often than its odometry


class DriverNode(BaseNode):
    """Monitors TF, /clock and the other nodes, and forwards all inputs to the supervisor."""

    def __init__(self) -> None:
        super().__init__("driver", uses_ros_clock=True)
        self._robot, self._profile = self.declare_settings(Robot), self.declare_settings(Profile)
        control = self.declare_settings(ControlSettings)
        limits = LiveLimits(self._robot)
        self._supervisor = SafetySupervisor(self._robot, control, limits=limits)
        self._speed_cap_warning = ""
        self._warn_of_speed_cap(self._robot)
        self.add_settings_callback(Robot, limits.set_robot)
        self.add_settings_callback(Robot, self._warn_of_speed_cap)
        self._is_stamped = self._profile.cmd_vel_type == "TwistStamped"
        message_type = TwistStamped if self._is_stamped else Twist
        self._cmd_vel_publisher = self.create_publisher(message_type, "cmd_vel", 10)
        self._external_control = ExternalControlSubscriber(
            self, message_type, self._on_external_control
        )
        subscribe_to_collision_monitor(self, self._supervisor.on_slowed)
        self._tool_publisher = self.create_publisher(Bool, "tool", LATCHED_QOS)
        self._status_publisher = self.create_publisher(msg.DriveStatus, "~/status", 1)

        self._link_monitors: dict[str, TopicMonitor] = defaultdict(
            partial(TopicMonitor, control.sensor_timeout_s, max_timeout_s=_MAX_LOCALISER_PERIOD_S)
        )
        self._node_monitor = NodeMonitor(
            ("grid", "planner", "session"), optional=("explorer", "store")
        )
        self._clock_monitor = TopicMonitor(slack_s=_CLOCK_SLACK_S)
        self._command_s = -math.inf  # on the odometry's clock
        self._sent_s = self._zeros_until_s = 0.0  # on the wall clock
        self._subscriber_count, self._tool_on = 0, True
        self._set_tool(False)

        on_lifted = partial(self._on_stop, WHEEL_DROP)
        self._sensors = SensorSubscriptions(self, self, on_link=self._on_link, on_lifted=on_lifted)
        subscribe_to_observations(self, self._supervisor.on_observation)
        self.create_subscription(msg.Fix, "grid/fix", self._on_pose, 1)
        self.create_subscription(msg.Plan, "planner/plan", self._on_plan, 10)
        self.create_subscription(msg.SessionState, "session/state", self._on_state, LATCHED_QOS)
        self.create_subscription(
            msg.Heartbeat, "heartbeat", self._on_heartbeat, create_best_effort_qos(10)
        )
        self._emergency_stop = EmergencyStopSubscriber(
            self, "emergency_stop", partial(self._on_stop, EMERGENCY_STOP)
        )
        if self._profile.is_irobot:
            subscribe_to_base_stop(self, partial(self._on_stop, BASE_STOP))
        self.create_wall_timer(_CHECK_PERIOD_S, self._on_timer)

    def get_missing_inputs(self) -> str:
        return self._supervisor.watchdog.missing_inputs

    def get_diagnostics(self) -> dict[str, object]:
        return {
            "alarm": self._supervisor.alarm.text,
            "emergency_stop_held_by": self._emergency_stop.held_by,
            "other_controller": self._external_control.active_controller,
            "tool": self._tool_on,
            "use_sim_time": self.get_parameter("use_sim_time").value,
            "radius_m": self._robot.radius_m,
            "speed_cap_warning": self._speed_cap_warning,
            **vars(self._profile),
            **{topic: self.resolve_topic_name(topic) for topic in vars(Topics())},
        }

    def on_fault(self) -> None:
        self._supervisor.on_restart("driver")
        self._set_tool(False)
        self._publish_velocity(0.0, 0.0)

    def close(self) -> None:
        self._set_tool(False)
        for _ in range(3):  # the base's subscription may be best effort
            self._publish_velocity(0.0, 0.0)
            time.sleep(0.02)
        self._emergency_stop.close()

    def on_scan(self, scan: Scan) -> None:
        self._supervisor.on_scan(scan, self._get_ros_time_s())

    def on_odometry(self, odometry: Odometry) -> None:
        """Forward `odometry`, and run a control step if the command period has elapsed."""
        now_s = self._get_ros_time_s()
        self._supervisor.on_odometry(odometry, now_s)
        self._clock_monitor.on_message(odometry.time_s, now_s)
        if not -CLOCK_RESET_S < odometry.time_s - self._command_s < MIN_COMMAND_PERIOD_S:
            self._evaluate_health(now_s)
            self._run_control_step(odometry.time_s)

    def on_bump(self, bump: Bump) -> None:
        self._supervisor.on_bump(bump)

    def _warn_of_speed_cap(self, robot: Robot) -> None:
        previous, self._speed_cap_warning = self._speed_cap_warning, robot.get_speed_cap_warning()
        if self._speed_cap_warning not in ("", previous):
            self.get_logger().warning(self._speed_cap_warning)

    def _on_link(self, link: TransformLink) -> None:
        self._link_monitors[link.child].on_message(self._get_ros_time_s())

    def _on_pose(self, message: Any) -> None:
        self._supervisor.on_pose(from_message(message, CorrectedPose), self._get_ros_time_s())

    def _on_plan(self, message: Any) -> None:
        self._supervisor.on_plan(message.stage, from_message(message, Plan))

    def _on_state(self, message: Any) -> None:
        message.areas = []  # unused here, and slow to convert if there are many
        self._supervisor.on_session(from_message(message, SessionState))

    def _on_heartbeat(self, message: Any) -> None:
        if self._node_monitor.on_heartbeat(message.node, message.instance, time.monotonic()):
            self._supervisor.on_restart(message.node)

    def _on_stop(self, stop: Reason, pressed: bool) -> None:
        if self._supervisor.on_stop(stop, pressed):
            self._run_control_step(self._command_s)

    def _on_external_control(self, is_active: bool) -> None:
        self._supervisor.on_external_control(is_active)
        if is_active and any(self._supervisor.velocity):
            self._run_control_step(self._command_s)

    def _get_ros_time_s(self) -> float:
        return float(self.get_clock().now().nanoseconds / 1e9)

    def _evaluate_health(self, now_s: float) -> Health:
        links = self._sensors.get_localiser_links()
        link_healths = (self._link_monitors[link.child].get_health(now_s) for link in links or ())
        transform_health = Health.LOST if links is None else max(link_healths, default=Health.FINE)
        healths = {self._sensors.pose_input_name: transform_health}
        # Without /clock the ROS time stands still, so no other timeout would expire.
        if odometry := self._supervisor.odometry:
            healths["/clock"] = self._clock_monitor.get_health(odometry.time_s)
        healths |= self._node_monitor.get_health(time.monotonic())
        return self._supervisor.check_inputs(now_s, healths, self._sensors.scan_fault)

    def _on_timer(self) -> None:
        """Publish the commands that cannot wait for the next odometry message."""
        self.mark_alive()  # so that a signal stops the robot at once
        supervisor, now_s, wall_s = self._supervisor, self._get_ros_time_s(), time.monotonic()
        previous_count, self._subscriber_count = (
            self._subscriber_count,
            self._cmd_vel_publisher.get_subscription_count(),
        )
        # A base that has just started may still be moving.
        if self._subscriber_count > previous_count:
            self._zeros_until_s = wall_s + _ZERO_DURATION_S
            if not any(supervisor.velocity):
                self._publish_velocity(0.0, 0.0)
        time_s = supervisor.to_base_time(now_s)
        if supervisor.watchdog.is_deadline_near and self._evaluate_health(now_s) is Health.LOST:
            self._run_control_step(time_s)
        is_late = supervisor.odometry_monitor.get_health(now_s) is not Health.FINE
        if supervisor.odometry and is_late and time_s - self._command_s >= MIN_COMMAND_PERIOD_S:
            self._evaluate_health(now_s)
            self._run_control_step(time_s)
        if wall_s - self._sent_s > LOST_AFTER_S - _CHECK_PERIOD_S:
            # No odometry has arrived yet, or a simulator's clock is paused. The controller's state
            # is kept, since the clock may resume.
            self._evaluate_health(now_s)
            self._publish_velocity(0.0, 0.0)
            status = supervisor.get_status(self._command_s if supervisor.odometry else 0.0)
            self._status_publisher.publish(to_message(status, msg.DriveStatus))

    def _run_control_step(self, time_s: float) -> None:
        status, self._command_s = self._supervisor.update_command(time_s), time_s
        self._publish_velocity(*self._supervisor.velocity)
        self._set_tool(self._supervisor.tool_on)
        self._status_publisher.publish(to_message(status, msg.DriveStatus))

    def _publish_velocity(self, speed_m_s: float, turn_rad_s: float) -> None:
        self._sent_s, session = time.monotonic(), self._supervisor.session
        is_in_job = session is None or session.stage or session.state is JobState.PAUSED
        if is_in_job or self.exit_code is not None:
            self._zeros_until_s = self._sent_s + _ZERO_DURATION_S
        if self._sent_s > self._zeros_until_s:
            return
        message = TwistStamped() if self._is_stamped else Twist()
        twist = message.twist if self._is_stamped else message
        twist.linear.x, twist.angular.z = float(speed_m_s), float(turn_rad_s)
        if not self._external_control.register_command(twist):
            return
        if self._is_stamped:
            # Base controllers drop commands that are stale by the base's own clock.
            message.header.stamp = to_stamp(self._supervisor.to_base_time(self._get_ros_time_s()))
            message.header.frame_id = self._sensors.base_frame
        self._cmd_vel_publisher.publish(message)

    def _set_tool(self, is_on: bool) -> None:
        if is_on != self._tool_on:
            self._tool_on = is_on
            self._tool_publisher.publish(Bool(data=is_on))


def main() -> None:
    spin_node(DriverNode)


if __name__ == "__main__":
    main()
