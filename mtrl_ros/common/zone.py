"""The region that a clean must cover, and the parts of a path on which the tool is on."""

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.files import MAX_NUMBER
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.records.area import Access
from mtrl_ros.common.records.job import Job

_STEP_M = 0.02  # Sampling step along a path: the distance driven in one command period.
# The tool is on this far outside the zone, so that it is on in time and stays on along an edge.
_TOOL_ON_MARGIN_M = 0.07
_CLEANED_MARGIN_M = 0.05  # Within this distance of the zone, the tool is certain to be on.
_EXCLUSION_MARGIN_M = _TOOL_ON_MARGIN_M + 2 * _STEP_M
_BLOCK_SIZE = 16  # Cells per block side.
_UNBOUNDED_BOX = shapely.box(-MAX_NUMBER, -MAX_NUMBER, MAX_NUMBER, MAX_NUMBER)
PLAN_HORIZON_M = 5.0  # The next plan arrives long before the robot has driven this far.


def rasterise_shape(shape: BaseGeometry, window: GridWindow) -> Mask:
    """Return the mask of `window` cells whose centres are inside `shape`."""
    shapely.prepare(shape)
    xs, ys = window.compute_axes()
    # Only the blocks that the shape's edge crosses are tested cell by cell.
    block_xs, block_ys, side_m = (
        xs[None, ::_BLOCK_SIZE],
        ys[::_BLOCK_SIZE, None],
        _BLOCK_SIZE * window.cell_m,
    )
    blocks = shapely.box(block_xs, block_ys, block_xs + side_m, block_ys + side_m)
    inside = shapely.contains_properly(shape, blocks)
    on_boundary = shapely.intersects(shape, blocks) & ~inside
    block_index = np.ix_(np.arange(len(ys)) // _BLOCK_SIZE, np.arange(len(xs)) // _BLOCK_SIZE)
    mask, (rows, columns) = inside[block_index], np.nonzero(on_boundary[block_index])
    mask[rows, columns] = shapely.contains_xy(shape, xs[columns], ys[rows])
    return np.asarray(mask)


class Zone:
    """The region to clean: `shape`, or the whole floor if it is None.

    The tool is on while its centre is inside.
    """

    def __init__(self, shape: BaseGeometry | None = None) -> None:
        self.is_whole_floor = shape is None
        if shape is not None:
            self._shape = shape
            self._tool_on_shape, self._cleaned_shape = (
                shape.buffer(_TOOL_ON_MARGIN_M),
                shape.buffer(_CLEANED_MARGIN_M),
            )
            shapely.prepare([self._tool_on_shape, self._cleaned_shape])

    @classmethod
    def from_job(cls, job: Job) -> "Zone":
        """Return the region that `job` has yet to clean, or the whole floor for an errand."""
        if job.goal is not None:
            return cls()
        shapes = [shapely.make_valid(shapely.Polygon(job.zone))] if len(job.zone) else []
        if job.tasks:
            shapes.append(shapely.union_all([area.shape for _, area in job.get_unfinished_tasks()]))
        transit_shapes = [area.shape for area in job.areas if area.rules.access is Access.CROSS]
        return cls(shapely.intersection_all(shapes) if shapes else None).subtract_shapes(
            transit_shapes
        )

    def subtract_shapes(self, shapes: list[BaseGeometry]) -> "Zone":
        """Return this zone minus `shapes` and a margin, so the tool is off before entering."""
        if not shapes:
            return self
        excluded = shapely.union_all(shapes).buffer(_EXCLUSION_MARGIN_M)
        return Zone((_UNBOUNDED_BOX if self.is_whole_floor else self._shape).difference(excluded))

    def compute_mask(self, window: GridWindow) -> Mask:
        """Return the mask of `window` cells whose centres are in the zone."""
        return (
            np.ones(window.shape, bool)
            if self.is_whole_floor
            else rasterise_shape(self._shape, window)
        )

    def clip_trail(self, trail: Floats) -> Floats:
        """Return `trail` (n, 2) with NaN at the points where the tool was off."""
        if self.is_whole_floor:
            return trail
        return np.where(shapely.contains_xy(self._cleaned_shape, trail)[:, None], trail, np.nan)

    def compute_tool_intervals(self, path: Floats, horizon_m: float = PLAN_HORIZON_M) -> Floats:
        """Return the start and end distances (k, 2), in metres, of tool-on intervals on `path`.

        Only the first `horizon_m` of the path is examined.
        """
        if self.is_whole_floor:
            return np.array([[0.0, np.inf]])
        line = shapely.LineString(np.vstack((path, path[-1:])))
        along_m = np.arange(0, min(line.length, horizon_m) + _STEP_M, _STEP_M)
        inside = shapely.contains(
            self._tool_on_shape, shapely.line_interpolate_point(line, along_m)
        )
        transitions = np.flatnonzero(np.diff(np.r_[False, inside, False])).reshape(-1, 2)
        return np.asarray(along_m[transitions - (0, 1)])
