"""The plan sent from the planner to the driver, and the driver's status."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.reasons import NO_REASON, Reason

# Below 50 ms, so that every 20 Hz odometry message triggers a command despite jitter.
MIN_COMMAND_PERIOD_S = 0.045


@dataclass(frozen=True)
class Plan:
    """The next part of the path.

    Plans with the same `leg` continue each other and share an arc-length coordinate. A new leg
    starts at the robot's current position.
    """

    leg: int
    start_m: float  # the distance along the leg at the first point
    points: Floats  # (n, 2) in the map frame
    final_yaw: float  # Target yaw at the last point; NaN if unconstrained.
    # (k, 2): start and end distance along the leg of each interval with the tool on.
    tool_m: Floats = field(default_factory=lambda: np.empty((0, 2)))
    # (k, 3): start and end distance along the leg of each speed limit, and the limit in m/s.
    limits: Floats = field(default_factory=lambda: np.empty((0, 3)))

    def is_tool_on(self, along_m: float) -> bool:
        """Return whether the tool is on at the distance `along_m` along the leg."""
        return any(start_m <= along_m <= end_m for start_m, end_m in self.tool_m.tolist())


class MotionState(StrEnum):
    """The state of the driver."""

    IDLE = "idle"  # There is no plan.
    DRIVING = "driving"
    BUMPED = "bumped"  # Backs off, then waits for a new leg.
    BLOCKED = "blocked"  # Stopped by the collision monitor, or too far from the path.
    STALLED = "stalled"  # the wheels are driven but the body does not move
    ARRIVED = "arrived"


@dataclass(frozen=True)
class DriveStatus:
    """The driver's state and its progress along the plan."""

    time_s: float = 0.0
    leg: int = 0
    progress_m: float = 0.0
    motion: MotionState = MotionState.IDLE
    since_s: float = 0.0  # when `motion` began
    bumps: int = 0
    # The safety supervisor fills in the remaining fields.
    stage: str = ""
    pose: Pose = Pose()  # in the map frame
    commanded_m_s: float = 0.0
    following: bool = False  # False while braking or stopped for a reason unrelated to the plan.
    at_rest: bool = True  # The commanded velocity is zero.
    waiting_for: str = ""  # the inputs that are missing or stale
    alarm: Reason = NO_REASON  # Why the robot is halted until it is asked to resume.
