"""Decides whether the robot halts, brakes or drives, and whether its tool runs.

The robot stops on any missing or invalid input. Sensor timeouts are measured from arrival, on the
clock of `now_s`, so clock skew on the base has no effect.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.live_limits import LiveLimits
from mtrl_ros.common.records.drive import DriveStatus, Plan
from mtrl_ros.common.records.obstacle_observation import ObstacleObservation
from mtrl_ros.common.records.reasons import NO_REASON, TAKEN_OVER, Cause, Reason
from mtrl_ros.common.records.sensing import Bump, CorrectedPose, Odometry, Scan, TrackingState
from mtrl_ros.common.records.session import JobState, SessionState
from mtrl_ros.common.robot import Robot
from mtrl_ros.control.driver import Driver
from mtrl_ros.control.pure_pursuit import VelocityCommand
from mtrl_ros.control.settings import ControlSettings
from mtrl_ros.control.watchdog import Health, TopicMonitor, Watchdog

EMERGENCY_STOP = Reason(Cause.EMERGENCY_STOP, "the emergency stop was pressed")
BASE_STOP = Reason(Cause.EMERGENCY_STOP, "the base's emergency stop was pressed")
WHEEL_DROP = Reason(Cause.WHEEL_DROP, "the wheels dropped")

_POSE_SLACK_S = 0.6  # a pose takes time to compute, and its inputs are watched more closely
_MAX_SCAN_AGE_S = 0.7  # from the middle of a sweep to its arrival; a slow lidar needs half of it
_MAX_EXTRAPOLATION_S = 1.0  # Limit on extrapolating the base's clock from its last odometry.


class SafetySupervisor:
    """Gates the driver by the health of its inputs, the emergency stops and the session's state.

    Pass it all inputs, and call `check_inputs` and `update_command` in each control cycle. A fault
    that sets `alarm` halts the robot for the rest of the stage. A missing input stops it only
    until the input returns.
    """

    def __init__(
        self, robot: Robot, settings: ControlSettings, *, limits: LiveLimits | None = None
    ) -> None:
        """Each stage's `Driver` is created with `robot`, `settings` and `limits`."""
        self.velocity, self.tool_on = VelocityCommand(), False
        self.alarm = NO_REASON
        self.watchdog = Watchdog()
        self.session: SessionState | None = None
        self.odometry: Odometry | None = None
        self._robot, self._settings, self._limits = robot, settings, limits
        self._driver: Driver | None = None  # None outside a stage.
        self._corrected: CorrectedPose | None = None
        self._scan: Scan | None = None
        self._is_scan_stale = False
        self._scan_monitor = TopicMonitor(settings.sensor_timeout_s)
        self.odometry_monitor = TopicMonitor(settings.sensor_timeout_s)
        self._pose_monitor = TopicMonitor(slack_s=_POSE_SLACK_S)
        self._pressed_stops: set[Reason] = set()  # The stops that are currently pressed.
        self._unacknowledged_stop = NO_REASON  # a stop that the session has yet to act on
        self._taken_over = NO_REASON
        self._is_slowed = False
        self._has_reflex = False  # as the drivers of earlier stages have detected

    def on_scan(self, scan: Scan, now_s: float) -> None:
        """Record the arrival of `scan` at `now_s` and forward it, unless its stamp is stale."""
        if self._corrected and self.odometry:
            mid_sweep_s = scan.time_s + self._corrected.timing.offset_s
            self._is_scan_stale = self.odometry.time_s - mid_sweep_s > _MAX_SCAN_AGE_S
        if not self._is_scan_stale:
            self._scan = scan
            self._scan_monitor.on_message(now_s, scan.time_s)
            if self._driver:
                self._driver.on_scan(scan)

    def on_odometry(self, odometry: Odometry, now_s: float) -> None:
        """Record the arrival of `odometry` at `now_s`, and forward it to the driver."""
        self.odometry = odometry
        self.odometry_monitor.on_message(now_s, odometry.time_s)
        if self._driver:
            self._driver.on_odometry(odometry)
            self._has_reflex = self._driver.reflex.has_reflex

    def on_pose(self, corrected: CorrectedPose, now_s: float) -> None:
        """Record the arrival of the `corrected` pose at `now_s`, and forward it to the driver."""
        self._corrected = corrected
        self._pose_monitor.on_message(now_s)
        if self._driver:
            self._driver.on_pose(corrected, is_slowed=self._is_slowed)

    def on_observation(self, observation: ObstacleObservation) -> None:
        """Forward `observation` to the driver. A camera failure does not stop the robot."""
        if self._driver:
            self._driver.on_observation(observation)

    def on_bump(self, bump: Bump) -> None:
        if self._driver:
            self._driver.on_bump(bump)

    def on_plan(self, stage: str, plan: Plan) -> None:
        """Forward `plan` to the driver if `stage` is the session's current stage."""
        if self._driver and self.session and stage == self.session.stage:
            self._driver.set_plan(plan)

    def on_session(self, session: SessionState) -> None:
        """Store the `session` state, and replace the driver when the stage changes."""
        previous, self.session = self.session, session
        if _has_acknowledged_stop(session):
            self._unacknowledged_stop = NO_REASON
        if previous is None and session.stage:
            self.alarm = _create_restart_reason("driver")
        elif previous and session.stage != previous.stage:
            self._driver, self.alarm = self._create_driver() if session.stage else None, NO_REASON

    def on_restart(self, node: str) -> None:
        """Set the alarm during a stage, as the required `node` restarted and lost its state."""
        if self._driver:
            self.alarm = _create_restart_reason(node)

    def on_stop(self, stop: Reason, pressed: bool) -> bool:
        """Record whether `stop` is `pressed`, and return whether a command is due immediately.

        A release alone does not resume motion.
        """
        (self._pressed_stops.add if pressed else self._pressed_stops.discard)(stop)
        # Latch the press: between jobs, the session ignores stops for longer than a press may last.
        if pressed and not (self.session and _has_acknowledged_stop(self.session)):
            self._unacknowledged_stop = stop
        if is_new_alarm := bool(pressed and self._driver and not self.alarm):
            self.alarm = stop
        return is_new_alarm

    def on_external_control(self, is_taken_over: bool) -> None:
        """Record whether another controller drives the base. Its release does not resume motion."""
        self._taken_over = TAKEN_OVER if is_taken_over else NO_REASON

    def on_slowed(self, is_slowed: bool) -> None:
        """Record whether another node scales down the commands, so it is not mistaken for slip."""
        self._is_slowed = is_slowed

    def to_base_time(self, now_s: float) -> float:
        """Convert `now_s` to the clock of the odometry's stamps."""
        if self.odometry is None:
            return now_s
        age_s = now_s - self.odometry_monitor.last_message_s
        return self.odometry.time_s + min(max(age_s, 0.0), _MAX_EXTRAPOLATION_S)

    def check_inputs(
        self, now_s: float, other_inputs: Mapping[str, Health], scan_fault: str = ""
    ) -> Health:
        """Update and return the combined health of all inputs at `now_s`.

        `other_inputs` has the health, by name, of the inputs that the caller monitors. `scan_fault`
        names what is missing if scans arrive but are unusable.
        """
        scan_name = scan_fault or (
            "a `scan` with a fresh stamp" if self._is_scan_stale else "`scan`"
        )
        inputs = {
            scan_name: self._scan_monitor.get_health(now_s),
            "`odom`": self.odometry_monitor.get_health(now_s),
        }
        inputs |= other_inputs
        if self._corrected and self._corrected.lacks:
            inputs[self._corrected.lacks] = Health.LOST
        if self.session is None:
            inputs["the session node"] = Health.LOST
        # Otherwise the lost input already explains a missing pose.
        if Health.LOST not in inputs.values():
            inputs["a pose from the grid node"] = self._pose_monitor.get_health(now_s)
            if (corrected := self._corrected) and corrected.tracking is not TrackingState.GOOD:
                searching = corrected.tracking is TrackingState.SEARCHING
                inputs[f"a pose, as {corrected.reason}"] = Health.LATE if searching else Health.LOST
        return self.watchdog.update_health(inputs)

    def update_command(self, time_s: float) -> DriveStatus:
        """Set `velocity` and `tool_on` from the last input check, and return the status.

        `time_s` is on the odometry's clock.
        """
        driver, session, health = self._driver, self.session, self.watchdog.health
        if not (driver and session):
            self.velocity, self.tool_on = VelocityCommand(), False
            return self.get_status(time_s)
        self.alarm = self.alarm or self._get_active_stop()
        working = session.state is JobState.WORKING and not self.alarm
        if self.alarm or health is Health.LOST:
            self.velocity = driver.halt_motion(time_s)
        elif working and health is Health.FINE:
            self.velocity = driver.follow_plan(time_s)
        else:
            self.velocity = driver.brake_to_rest(time_s)
        if not math.isfinite(sum(self.velocity)):
            self.alarm, working = Reason(Cause.BAD_COMMAND, "a command was not a number"), False
            self.velocity = driver.halt_motion(time_s)
        self.tool_on = working and driver.is_tool_requested and health is not Health.LOST
        # A path that is planned during a reflex would start at a pose that the base is leaving.
        following = working and health is Health.FINE and not driver.reflex.is_active
        return self.get_status(time_s, following=following)

    def get_status(self, time_s: float, *, following: bool = False) -> DriveStatus:
        """Return the driver's status at `time_s`, with the supervisor's fields filled in."""
        corrected, odometry = self._corrected, self.odometry
        reflex = self._driver.reflex if self._driver else None
        is_recoiling = bool(reflex and reflex.is_active and reflex.follows_bump)
        is_overridden = self._is_slowed or bool(reflex and reflex.may_ignore_commands)
        return replace(
            self._driver.status if self._driver else DriveStatus(),
            time_s=time_s,
            stage=self.session.stage if self.session else "",
            pose=corrected.odom_in_map.compose(odometry.pose) if corrected and odometry else Pose(),
            commanded_m_s=math.nan if is_overridden else self.velocity.speed_m_s,
            following=following,
            at_rest=not (any(self.velocity) or is_recoiling),
            waiting_for=self.watchdog.missing_inputs,
            alarm=self.alarm or self._get_active_stop(),
        )

    def _get_active_stop(self) -> Reason:
        return next(iter(self._pressed_stops), self._unacknowledged_stop or self._taken_over)

    def _create_driver(self) -> Driver:
        driver = Driver(
            self._robot, self._settings, limits=self._limits, has_reflex=self._has_reflex
        )
        if self.odometry and self._corrected and self._scan:
            driver.on_odometry(self.odometry)
            driver.on_pose(self._corrected)
            driver.on_scan(self._scan)
        return driver


def _has_acknowledged_stop(session: SessionState) -> bool:
    """Return whether `session` has latched the stop, and will not drive until it is asked to."""
    if session.state is JobState.IDLE:
        return session.was_stopped and bool(session.cause or not session.queued)
    is_waiting = session.state is JobState.PAUSED and session.cause is not Cause.AREAS_CHANGED
    return session.was_stopped and is_waiting


def _create_restart_reason(node: str) -> Reason:
    return Reason(Cause.NODE_RESTARTED, f"the {node} node was restarted")
