"""A planned coverage path, its division into sections, and CSV export."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import spatial

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.files import write_atomically
from mtrl_ros.common.pose_path import PosePath
from mtrl_ros.common.raster import Raster
from mtrl_ros.planning.polyline import compute_arc_lengths

_GOAL_RADIUS_M = 0.4  # Nav2's default goal tolerance of 0.25 m, plus tracking error.


class Section(NamedTuple):
    """The poses from `first` to `last`, both included. The next section begins at `last`."""

    first: int
    last: int
    tool_on: bool


@dataclass(frozen=True, eq=False)
class CoveragePath(PosePath):
    """A coverage path that returns to its start. Its `poses` are at most 0.1 m apart."""

    tool_on: Mask  # for each step from one pose to the next
    time_s: float  # Estimated driving time.
    coverage: float  # Covered fraction of the requested floor that the tool can reach.
    covered_m2: float
    reason: str  # Describes the floor that is omitted; empty if there are only slivers.
    floor: Raster  # The `FloorState` of each requested cell.

    @property
    def summary(self) -> str:
        return (
            f"{self.length_m:.1f} m that cover {self.covered_m2:.1f} m², "
            f"{self.coverage:.1%} of the floor within reach, in about {self.time_s / 60:.0f} min"
        )

    @cached_property
    def sections(self) -> tuple[Section, ...]:
        """The path split where the tool switches, and so that no section passes near its own end.

        A controller may treat a path as complete whenever the robot is near its last pose.
        """
        last_nearby, sections = _find_last_nearby_indices(self.points), []
        switches = np.flatnonzero(np.diff(self.tool_on)) + 1
        for first, end in pairwise([0, *switches.tolist(), len(self.tool_on)]):
            while first < end:
                last = int(np.flatnonzero(last_nearby[: end + 1] < first)[-1])
                sections.append(Section(first, last, bool(self.tool_on[first])))
                first = last
        return tuple(sections)

    def write_csv(self, path: str | Path, *, sections: bool = False) -> None:
        """Write the columns x, y and yaw to the CSV file `path`.

        With `sections`, add the section index and tool state of the step that starts at each pose.
        """
        rows, header, formats = self.poses, "x,y,yaw", "%.4f,%.4f,%.4f"
        if sections:
            section_indices = np.zeros(len(rows))
            for index, section in enumerate(self.sections):
                section_indices[section.first : section.last + 1] = index
            rows = np.column_stack((rows, section_indices, np.r_[self.tool_on, False]))
            header, formats = f"{header},section,tool", f"{formats},%d,%d"
        with write_atomically(Path(path)) as temporary_path:
            np.savetxt(temporary_path, rows, formats, header=header, comments="")


def _find_last_nearby_indices(points: Floats) -> Ints:
    """Return for each point the last earlier index near it, excluding its approach, or -1."""
    along_m, last_nearby = compute_arc_lengths(points), np.full(len(points), -1)
    earlier, later = spatial.KDTree(points).query_pairs(_GOAL_RADIUS_M, output_type="ndarray").T
    is_revisit = along_m[later] - along_m[earlier] > 1.5 * _GOAL_RADIUS_M
    np.maximum.at(last_nearby, later[is_revisit], earlier[is_revisit])
    return last_nearby
