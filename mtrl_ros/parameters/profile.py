"""How a robot's ROS interface differs from the generic one."""

from dataclasses import dataclass

from mtrl_ros.common.settings import Settings, setting


@dataclass(frozen=True)
class Profile(Settings):
    """A robot's interface options. QoS, the lidar's mount and its no-return value are detected."""

    cmd_vel_type: str = setting(
        "TwistStamped", "The message type that the base takes", choices=("TwistStamped", "Twist")
    )
    map_frame: str = setting("map", "The frame of the map, the dock and the places")
    base_frame: str = setting(
        "", "The frame at the middle of the drive axle; empty for the odometry's child frame"
    )
    bumper: str = setting(
        "point",
        "Where bumps and cliffs come from: the topics `bumper` and `cliff`, "
        "an iRobot base's `hazard_detection`, or nowhere",
        choices=("point", "irobot", "none"),
    )
    docking: str = setting(
        "none",
        "Whether the base leaves and enters its dock by iRobot's `undock` and `dock` actions",
        choices=("none", "irobot"),
    )
    battery_scale: str = setting(
        "auto",
        "Whether `battery_state` runs to 1 or to 100; auto finds that out, and remembers it",
        choices=("auto", "fraction", "percent"),
    )
    keeps_last_velocity: bool = setting(
        False, "The base has no timeout on `cmd_vel`, so the doctor asks for `cmd_vel_timeout`"
    )

    @property
    def is_irobot(self) -> bool:
        return "irobot" in (self.bumper, self.docking)
