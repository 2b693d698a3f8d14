"""The geometry of iRobot's dock, from create3_sim's dock model and `docking_behavior.cpp`.

Distances are along the heading of the docked robot, which faces the dock, from its centre.
"""

import math

from mtrl_ros.common.geometry import Pose

RAMP_FRONT_M = 0.084  # the ramp has the charging contacts, and lies under the docked robot
TOWER_FRONT_M = 0.182  # the tower is 10 cm high: it presses the bumper and is below the lidar
DOCK_BACK_M = 0.23
DOCK_WIDTH_M = 0.132
UNDOCK_DISTANCE_M = 0.4  # `undock` reverses this far, and then turns by 180°


def compute_undocked_pose(docked_pose: Pose) -> Pose:
    """Return the nominal pose after `undock`, for a robot that is docked at `docked_pose`."""
    return docked_pose.compose(Pose(-UNDOCK_DISTANCE_M, 0.0, math.pi))


def compute_docked_pose(undocked_pose: Pose) -> Pose:
    """Return the docked pose that belongs to `undocked_pose`."""
    return undocked_pose.compose(Pose(-UNDOCK_DISTANCE_M, 0.0, math.pi))
