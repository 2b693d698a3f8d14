"""The simulated base's `undock` and `dock` actions, as in create3_sim's `docking_behavior.cpp`."""

import math
from collections.abc import Callable, Iterator

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose, wrap_angle
from mtrl_ros.common.irobot_dock import UNDOCK_DISTANCE_M

_SPEED_M_S, _TURN_RAD_S = 0.15, math.pi / 4
_GAIN_PER_S = 3.0  # no overshoot at the slowest step rate, 10 Hz
_MAX_HEADING_ERROR_RAD = 0.1  # with a larger one the base turns in place
_UNDOCK_TOLERANCE_M, _ALIGN_TOLERANCE_M, _DOCK_TOLERANCE_M = 0.05, 0.02, 0.005
_YAW_TOLERANCE_RAD = 0.02
_MAX_ALIGN_DISTANCE_M = 0.5  # from the docked position
_BEACON_RANGE_M = 1.0
_CONTACT_TOLERANCE_M, _CONTACT_TOLERANCE_RAD = 0.03, 0.3  # within which the contacts touch
_TIMEOUT_S = 60.0

type _Velocity = tuple[float, float]


class SimulatedDockingClient:
    """A session's `DockingClient`. `docked_pose` faces the dock; `get_pose` is the true pose."""

    def __init__(self, docked_pose: Pose, get_pose: Callable[[], Pose]) -> None:
        self._docked_pose, self._get_pose = docked_pose, get_pose
        self._motion: Iterator[_Velocity] | None = None
        self._to_dock = self._succeeded = False
        self._elapsed_s = 0.0

    @property
    def is_docked(self) -> bool:
        """Whether the base is on the charging contacts."""
        return self._pose.is_near(self._docked_pose, _CONTACT_TOLERANCE_M, _CONTACT_TOLERANCE_RAD)

    def start(self, *, dock: bool) -> None:
        """Start the `dock` action if `dock` is true, else the `undock` action."""
        self._to_dock, self._succeeded, self._elapsed_s = dock, False, 0.0
        self._motion = None
        offset = self._docked_pose.inverse().compose(self._pose)
        if (
            dock
            and not self.is_docked
            and offset.x < 0
            and math.hypot(*offset[:2]) < _BEACON_RANGE_M
        ):
            self._motion = self._generate_dock_motion()
        elif not dock and self.is_docked:
            self._motion = self._generate_undock_motion()

    def is_finished(self) -> bool:
        """Return whether the action has succeeded. Raises MtrlError if it has failed."""
        if self._motion is None and not self._succeeded:
            raise MtrlError(f"the base failed to {'dock' if self._to_dock else 'undock'}")
        return self._succeeded

    def cancel(self) -> None:
        """Abort the running action."""
        self._motion = None

    def compute_velocity(self, step_s: float) -> _Velocity | None:
        """Return the action's speed (m/s) and turn rate (rad/s) for `step_s` seconds, or None."""
        self._elapsed_s += step_s
        if self._motion is None or self._elapsed_s > _TIMEOUT_S:
            self._motion = None
            return None
        if (velocity := next(self._motion, None)) is None:
            self._motion, self._succeeded = None, self.is_docked == self._to_dock
        return velocity

    @property
    def _pose(self) -> Pose:
        return self._get_pose()

    def _generate_undock_motion(self) -> Iterator[_Velocity]:
        goal = self._pose.compose(Pose(-UNDOCK_DISTANCE_M, 0.0, math.pi))
        yield from self._drive_to(goal, _UNDOCK_TOLERANCE_M, reverse=True)
        yield from self._turn_to(goal.yaw)

    def _generate_dock_motion(self) -> Iterator[_Velocity]:
        distance_m = min(self._pose.distance_to(self._docked_pose), _MAX_ALIGN_DISTANCE_M)
        yield from self._drive_to(self._docked_pose.compose(Pose(-distance_m)), _ALIGN_TOLERANCE_M)
        yield from self._drive_to(self._docked_pose, _DOCK_TOLERANCE_M)

    def _drive_to(
        self, goal: Pose, tolerance_m: float, *, reverse: bool = False
    ) -> Iterator[_Velocity]:
        while (distance_m := self._pose.distance_to(goal)) > tolerance_m:
            bearing_rad = math.atan2(goal.y - self._pose.y, goal.x - self._pose.x)
            error_rad = wrap_angle(bearing_rad + math.pi * reverse - self._pose.yaw)
            speed_m_s = min(_SPEED_M_S, _GAIN_PER_S * distance_m) * (-1 if reverse else 1)
            is_aligned = abs(error_rad) < _MAX_HEADING_ERROR_RAD
            yield speed_m_s if is_aligned else 0.0, _compute_turn_rate(error_rad)

    def _turn_to(self, yaw: float) -> Iterator[_Velocity]:
        while abs(error_rad := wrap_angle(yaw - self._pose.yaw)) > _YAW_TOLERANCE_RAD:
            yield 0.0, _compute_turn_rate(error_rad)


def _compute_turn_rate(error_rad: float) -> float:
    return math.copysign(min(_GAIN_PER_S * abs(error_rad), _TURN_RAD_S), error_rad)
