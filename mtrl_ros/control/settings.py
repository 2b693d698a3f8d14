"""The driver's parameters."""

from dataclasses import dataclass

from mtrl_ros.common.settings import Settings, setting
from mtrl_ros.control.watchdog import LOST_AFTER_S


@dataclass(frozen=True)
class ControlSettings(Settings):
    """The driver's margins and timeouts."""

    collision_margin_m: float = setting(
        0.012,
        "The robot stops this far short of what the lidar shows; keep it under edge_gap_m",
        within=(0.005, 0.2),
    )
    back_off_m: float = setting(0.03, "How far the robot reverses after a bump", within=(0.0, 0.08))
    sensor_timeout_s: float = setting(
        LOST_AFTER_S,
        "The command drops to zero when `scan`, `odom` or a transform is this old",
        within=(0.3, 2.0),
    )
