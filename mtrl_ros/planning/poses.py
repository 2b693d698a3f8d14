"""Converts a path to closely spaced poses, the form that other controllers accept."""

import math

import numpy as np

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.pose_path import PosePath
from mtrl_ros.planning.polyline import compute_arc_lengths, subdivide_path

_MAX_STEP_M = 0.0995  # No step exceeds 0.1 m after rounding for a file.
_MIN_STEP_M = 0.001  # A shorter step has no reliable heading.


def sample_poses(
    path: Floats, tool_m: Floats, final_yaw: float = math.nan
) -> tuple[PosePath, Mask]:
    """Return poses along `path` (n, 2), and whether the tool is on between each pair.

    `tool_m` (k, 2) has the arc length intervals in which the tool is on; a pose lies at each bound.
    `final_yaw` is as for `PosePath.from_points`.
    """
    along_m = compute_arc_lengths(path)
    kept_m = np.union1d(along_m, tool_m.clip(0, along_m[-1]))
    kept_m = kept_m[np.diff(kept_m, append=np.inf) > _MIN_STEP_M]
    corners = np.column_stack([np.interp(kept_m, along_m, axis) for axis in path.T])
    corners[0] = path[0]
    points = subdivide_path(corners, np.full(len(corners) - 1, _MAX_STEP_M))
    along_m = compute_arc_lengths(points)
    switches = np.searchsorted(tool_m.ravel(), (along_m[1:] + along_m[:-1]) / 2)
    return PosePath.from_points(points, final_yaw), switches % 2 == 1
