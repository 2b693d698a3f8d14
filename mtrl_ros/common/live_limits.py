"""The speed limits that an operator can lower while the robot runs."""

from mtrl_ros.common.robot import Robot


class LiveLimits:
    """The single owner of the current speed limits in a process.

    Components share one instance and read `robot` when they need a limit; they keep no copy.

    Attributes:
        robot: The robot's settings with the current limits.
        revision: Incremented by each `set_robot`, so that derived data can be invalidated.
    """

    def __init__(self, robot: Robot) -> None:
        self.robot, self.revision = robot, 0

    def set_robot(self, robot: Robot) -> None:
        """Make the speed limits of `robot` the current ones."""
        self.robot = robot
        self.revision += 1
