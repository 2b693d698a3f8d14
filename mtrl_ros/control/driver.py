"""Converts a plan into velocity commands, within the collision monitor's and the drive's limits."""

import math
from collections import deque

import numpy as np

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.live_limits import LiveLimits
from mtrl_ros.common.records.drive import DriveStatus, MotionState, Plan
from mtrl_ros.common.records.obstacle_observation import ObstacleObservation
from mtrl_ros.common.records.sensing import (
    Bump,
    CorrectedPose,
    Odometry,
    Scan,
    ScanTiming,
    TrackingState,
)
from mtrl_ros.common.robot import Robot
from mtrl_ros.control.collision_monitor import CollisionMonitor
from mtrl_ros.control.prediction import PosePredictor
from mtrl_ros.control.pure_pursuit import PurePursuit, VelocityCommand
from mtrl_ros.control.reflex_monitor import ReflexMonitor
from mtrl_ros.control.settings import ControlSettings
from mtrl_ros.control.stall import StallDetector
from mtrl_ros.localisation.deskew import deskew_scan
from mtrl_ros.localisation.pose_buffer import PoseBuffer
from mtrl_ros.mapping.obstacle_points import pop_ready_observations

_CLIFF_BACK_OFF_M = 0.08  # enough to turn on the spot with no sensor over the edge
_BACK_OFF_M_S = 0.12  # slow, since there is no bumper behind
_MIN_MOVING_M_S = 0.02  # A slower robot counts as stationary.
_BLOCKED_TIMEOUT_S = 0.35  # Two scans at 5 Hz, so that one noisy scan does not block the robot.
_BUMPER_HOLD_S = 0.15  # a bumper counts as pressed this long after its last message
_SIDE_CONTACT_COTANGENT = 0.5  # Cotangent of the bearing beyond which a contact is at the side.
_SIDE_CONTACT_M_S, _SIDE_CONTACT_TIMEOUT_S = 0.05, 1.0
_MAX_PENDING_OBSERVATIONS = 8  # Observations are queued until the odometry for their stamp arrives.
_MAX_PERIOD_S = 0.1  # a longer gap between commands allows no larger step of speed


class Driver:
    """Follows one stage's plans, stops for obstacles, and backs off after a bump."""

    def __init__(
        self,
        robot: Robot,
        settings: ControlSettings,
        *,
        limits: LiveLimits | None = None,
        has_reflex: bool = False,
    ) -> None:
        """Create the driver of a stage.

        Args:
            robot: The robot, with the speed limits that it was started with.
            settings: Gives the collision margin and the back-off distance.
            limits: The current speed limits; None if those of `robot` never change. The driver
                decelerates to a lowered limit at the normal rate.
            has_reflex: Whether the base reversed by itself after bumps in an earlier stage.
        """
        self.reflex = ReflexMonitor(has_reflex=has_reflex)
        self._robot, self._bump_back_off_m = robot, settings.back_off_m
        self._limits = limits or LiveLimits(robot)
        self._collision_monitor = CollisionMonitor(robot, settings.collision_margin_m)
        self._controller: PurePursuit | None = None
        self._predictor = PosePredictor()
        self._odom_buffer = PoseBuffer()
        self._corrected: CorrectedPose | None = None
        # The readings that have not been passed to the collision monitor yet.
        self._pending_scan: Scan | None = None
        self._pending_observations: deque[ObstacleObservation] = deque(
            maxlen=_MAX_PENDING_OBSERVATIONS
        )
        self._command = VelocityCommand()
        self._time_s = -math.inf
        self._motion, self._since_s = MotionState.IDLE, 0.0
        self._bump_count = 0
        self._pressed_s = [-math.inf, -math.inf]  # Times of the last front and side contacts.
        self._side_contact_s = 0.0  # Time spent creeping forward with a side contact.
        self._free_behind_m = 0.0  # Length of just-traversed floor directly behind the robot.
        self._back_off_m = 0.0
        self._blocked_s = 0.0
        self._stall = StallDetector(robot.half_track_m)

    @property
    def status(self) -> DriveStatus:
        if self._controller is None:
            return DriveStatus(max(self._time_s, 0.0), bumps=self._bump_count)
        leg, progress_m = self._controller.plan.leg, self._controller.progress_m
        time_s = max(self._time_s, 0.0)
        return DriveStatus(time_s, leg, progress_m, self._motion, self._since_s, self._bump_count)

    @property
    def is_tool_requested(self) -> bool:
        """Whether the plan has the tool on at the current progress."""
        return bool(
            self._controller and self._controller.plan.is_tool_on(self._controller.progress_m)
        )

    def set_plan(self, plan: Plan) -> None:
        """Follow `plan`, keeping the progress within a leg. An invalid plan stops the robot."""
        if not len(plan.points) or not np.isfinite(plan.points).all():
            self._controller = None
            return
        previous = self._controller
        is_same_leg = previous is not None and previous.plan.leg == plan.leg
        self._controller = PurePursuit(
            self._limits, plan, previous.progress_m if previous and is_same_leg else 0.0
        )
        if not is_same_leg or self._motion is MotionState.ARRIVED:
            self._blocked_s = self._side_contact_s = 0.0
            self._set_motion(MotionState.DRIVING)

    def on_odometry(self, odometry: Odometry) -> None:
        """Record `odometry`, unless it has non-finite values."""
        if math.isfinite(sum(odometry.pose) + odometry.speed_m_s + odometry.turn_rad_s):
            self._predictor.on_odometry(odometry)
            self.reflex.on_odometry(odometry)
            self._odom_buffer.add_pose(odometry.time_s, odometry.pose)

    def on_pose(self, corrected: CorrectedPose, *, is_slowed: bool = False) -> None:
        """Store the `corrected` pose, and check for a stall.

        `is_slowed` means that another node scales down the commands, so a stall implies no contact.
        """
        timing = corrected.timing
        if not math.isfinite(sum(corrected.odom_in_map) + timing.offset_s + timing.sweep_s):
            return
        last, self._corrected = self._corrected, corrected
        if (
            last is None
            or self._motion is not MotionState.DRIVING
            or corrected.tracking is not TrackingState.GOOD
            or self.reflex.may_ignore_commands
        ):
            self._stall.reset()
        elif self._stall.detect_stall(
            corrected.pose, *self._predictor.integrate_commands(last.time_s, corrected.time_s)
        ):
            self._bump_count += not is_slowed
            self._start_back_off(
                MotionState.BLOCKED if is_slowed else MotionState.STALLED, self._bump_back_off_m
            )

    def on_scan(self, scan: Scan) -> None:
        """Keep `scan` for the collision monitor, replacing any pending one."""
        self._pending_scan = scan

    def on_observation(self, observation: ObstacleObservation) -> None:
        """Queue `observation` for the collision monitor."""
        self._pending_observations.append(observation)

    def on_bump(self, bump: Bump) -> None:
        """Record `bump`, and stop and back off if the robot is driving forward."""
        is_side_contact = not bump.cliff and bump.x < _SIDE_CONTACT_COTANGENT * abs(bump.y)
        if bump.x > 0:
            self._pressed_s[bool(is_side_contact)] = bump.time_s
        stops_robot = self._command.speed_m_s > 0 and not (is_side_contact and self._side_contact_s)
        self.reflex.on_bump(bump.time_s, stops_robot=stops_robot)
        if stops_robot:
            self._bump_count += not bump.cliff
            self._start_back_off(
                MotionState.BUMPED, _CLIFF_BACK_OFF_M if bump.cliff else self._bump_back_off_m
            )

    def follow_plan(self, time_s: float) -> VelocityCommand:
        """Return the command that follows the plan at `time_s`."""
        period_s = self._advance_time(time_s)
        odometry, corrected = self._predictor.latest_odometry, self._corrected
        if not (self._controller and odometry and corrected):
            return self._apply_drive_limits(VelocityCommand(), period_s)
        self._update_collision_monitor(corrected.timing)
        odom = self._predictor.predict_pose(time_s + self._predictor.delay_s, odometry)
        if self.reflex.is_active:
            return self._wait_for_reflex()
        if self._back_off_m > 0:
            return self._step_back_off(
                odom, period_s, self._controller.compute_speed_limit(period_s)
            )
        if self._motion is not MotionState.DRIVING:
            return self._apply_drive_limits(VelocityCommand(), period_s)
        pose = corrected.odom_in_map.compose(odom)
        measured_m_s = max(odometry.speed_m_s, 0.0)
        speed, turn = self._controller.compute_command(pose, measured_m_s, period_s)
        limit_m_s = (
            self._collision_monitor.compute_speed_limit(odom, turn / speed)
            if speed > 0
            else math.inf
        )
        limit_m_s = min(
            limit_m_s, self._update_bumper_limit(time_s, period_s if speed > 0 else 0.0)
        )
        self._blocked_s = (
            self._blocked_s + period_s if limit_m_s < min(speed, _MIN_MOVING_M_S) else 0.0
        )
        if self._controller.has_arrived:
            self._set_motion(MotionState.ARRIVED)
        elif self._controller.is_off_path or self._blocked_s > _BLOCKED_TIMEOUT_S:
            self._set_motion(MotionState.BLOCKED)
        else:
            return self._apply_drive_limits(VelocityCommand(min(speed, limit_m_s), turn), period_s)
        return self._apply_drive_limits(VelocityCommand(), period_s)

    def brake_to_rest(self, time_s: float) -> VelocityCommand:
        """Return the command at `time_s` that ramps to rest within the acceleration limits."""
        return self._apply_drive_limits(VelocityCommand(), self._advance_time(time_s))

    def halt_motion(self, time_s: float) -> VelocityCommand:
        """Return a zero command at `time_s`, without a ramp."""
        self._advance_time(time_s)
        return self._record_command(VelocityCommand())

    def _update_bumper_limit(self, time_s: float, driving_s: float) -> float:
        """Return the speed limit in m/s for the bumper's state.

        In a gap of the robot's own width a side stays pressed, so it may creep forward briefly.
        """
        front_pressed, side_pressed = (
            time_s - pressed_s < _BUMPER_HOLD_S for pressed_s in self._pressed_s
        )
        self._side_contact_s = self._side_contact_s + driving_s if side_pressed else 0.0
        if front_pressed or self._side_contact_s > _SIDE_CONTACT_TIMEOUT_S:
            return 0.0
        return _SIDE_CONTACT_M_S if side_pressed else math.inf

    def _advance_time(self, time_s: float) -> float:
        period_s = min(max(time_s - self._time_s, 0.0), _MAX_PERIOD_S)
        self._time_s = time_s
        return period_s

    def _set_motion(self, motion: MotionState) -> None:
        self._motion, self._since_s = motion, max(self._time_s, 0.0)

    def _record_command(self, command: VelocityCommand) -> VelocityCommand:
        self._command = command
        self._predictor.record_command(max(self._time_s, 0.0), *command)
        return command

    def _start_back_off(self, motion: MotionState, back_off_m: float) -> None:
        """Stop without a ramp, since the body has already been stopped, and start backing off."""
        self._record_command(VelocityCommand())
        self._back_off_m = min(back_off_m, self._free_behind_m)
        self._set_motion(motion)

    def _wait_for_reflex(self) -> VelocityCommand:
        """Command zero and end the leg. The reflex replaces the back-off."""
        if self.reflex.is_reversing:
            self._back_off_m = self._free_behind_m = 0.0
        if self._motion is MotionState.DRIVING and self.reflex.follows_bump:
            self._set_motion(MotionState.BUMPED)
        elif self._motion is MotionState.DRIVING:
            # The base has reacted to a contact that no bump message reports.
            self._bump_count += 1
            self._motion, self._since_s = MotionState.STALLED, self.reflex.reversal_start_s
        return self._record_command(VelocityCommand())

    def _step_back_off(self, odom: Pose, period_s: float, allowed_m_s: float) -> VelocityCommand:
        speed = min(
            allowed_m_s,
            _BACK_OFF_M_S,
            math.sqrt(self._robot.max_accel_m_s2 * self._back_off_m),
            self._collision_monitor.compute_speed_limit(odom, 0.0, backwards=True),
        )
        command = self._apply_drive_limits(VelocityCommand(-speed, 0.0), period_s)
        self._back_off_m += command.speed_m_s * period_s
        if speed < 0.01 or self._back_off_m < 0.004:
            self._back_off_m = 0.0
        return command

    def _update_collision_monitor(self, timing: ScanTiming) -> None:
        """Pass pending readings to the collision monitor, now that their odometry has arrived."""
        for observation in pop_ready_observations(self._pending_observations, self._odom_buffer):
            self._collision_monitor.add_observation(
                observation, self._odom_buffer.get_pose(observation.time_s)
            )
        if self._pending_scan:
            scan = deskew_scan(
                self._pending_scan, timing, self._odom_buffer, self._robot.self_filter_radius_m
            )
            self._collision_monitor.add_scan(scan, self._odom_buffer.get_pose(scan.time_s))
            self._pending_scan = None

    def _apply_drive_limits(self, requested: VelocityCommand, period_s: float) -> VelocityCommand:
        """Record and return the command nearest to `requested` within the drive's limits."""
        robot, last = self._robot, self._command
        turn = _move_towards(
            last.turn_rad_s, requested.turn_rad_s, robot.max_turn_accel_rad_s2 * period_s
        )
        available_m_s = robot.max_speed_m_s - robot.half_track_m * abs(turn)
        speed = _move_towards(0.0, requested.speed_m_s, max(available_m_s, 0.0))
        speed = _move_towards(last.speed_m_s, speed, robot.max_accel_m_s2 * period_s)
        turn = _move_towards(0.0, turn, (robot.max_speed_m_s - abs(speed)) / robot.half_track_m)
        behind_m = min(self._free_behind_m + speed * period_s, _CLIFF_BACK_OFF_M)
        self._free_behind_m = max(behind_m * (1 - abs(turn) * period_s), 0.0)
        self.reflex.on_command(self._time_s, speed * period_s)
        return self._record_command(VelocityCommand(speed, turn))


def _move_towards(value: float, target: float, max_step: float) -> float:
    return min(max(target, value - max_step), value + max_step)
