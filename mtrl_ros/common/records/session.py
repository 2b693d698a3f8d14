"""The state that the session node publishes."""

from dataclasses import dataclass
from enum import StrEnum

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import AreaResult
from mtrl_ros.common.records.reasons import Cause


class JobState(StrEnum):
    """The states of the job state machine."""

    IDLE = "idle"
    UNDOCKING = "undocking"
    WORKING = "working"  # the only state in which the driver follows the plan
    PAUSED = "paused"
    STOPPING = "stopping"
    DOCKING = "docking"
    CHARGING = "charging"


@dataclass(frozen=True)
class SessionState:
    """The session's published state. SessionState.msg documents each field."""

    state: JobState = JobState.IDLE
    cause: Cause = Cause.NONE
    reason: str = ""
    waiting_for: str = ""
    can_resume: bool = False
    cleaning: bool = False
    going_home: bool = False
    was_stopped: bool = False
    stage: str = ""
    time_s: float = 0.0
    elapsed_s: float = 0.0
    remaining_s: float = 0.0
    cleaned_m2: float = 0.0
    left_m2: float = 0.0
    pose: Pose = Pose()
    area: str = ""
    areas: tuple[AreaResult, ...] = ()
    queued: tuple[str, ...] = ()
