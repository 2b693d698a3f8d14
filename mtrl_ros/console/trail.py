"""Represents the cleaned floor as the path that the robot has driven with its tool on.

Publishing the planner's raster instead would cost CPU time every second, and megabytes on a large
floor.
"""

import math
import uuid
from typing import Any

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.trail import Trail

_SPACING_M, _JUMP_M = 0.05, 1.0

type TrailCursor = tuple[str, int]  # The trail's id and the number of points already sent.


class CleanedTrail:
    """The path driven with the tool on, which is sent to each viewer incrementally."""

    def __init__(self) -> None:
        self.tool_on = False
        self.clear()

    def clear(self) -> None:
        self._id, self._trail = uuid.uuid4().hex, Trail(_SPACING_M, _JUMP_M)

    def add_pose(self, pose: Pose) -> None:
        """Append `pose` if the tool is on; otherwise end the current segment."""
        if self.tool_on:
            self._trail.add_pose(pose)
        else:
            self._trail.end_segment()

    @property
    def cursor(self) -> TrailCursor:
        return self._id, len(self._trail)

    def get_points_since(self, cursor: TrailCursor) -> dict[str, Any]:
        """Return the points added after `cursor`, as JSON.

        A null point separates segments. `afresh` tells the viewer to discard its earlier points.
        """
        start = cursor[1] if cursor[0] == self._id else 0
        rows = self._trail.get_points(start).round(2).tolist()
        return {
            "afresh": not start,
            "points": [None if math.isnan(row[0]) else row for row in rows],
        }
