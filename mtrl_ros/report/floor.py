"""Colours and legends for floor states, and the view of a job within one area."""

from dataclasses import dataclass

import numpy as np
import shapely

from mtrl_ros.common import palette
from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.floor import FloorState
from mtrl_ros.memory.trace import Trace
from mtrl_ros.report.overlays import get_window_corners

_STATES = {
    FloorState.CLEANED: ("Cleaned", palette.CLEANED),
    FloorState.SKIPPED: ("Missed: a sliver, not worth the time", palette.MISSED),
    FloorState.NOT_REACHED: ("Missed: the job ended first", palette.NOT_REACHED),
    FloorState.SHUT_OFF: ("Missed: the way there was blocked", palette.SHUT_OFF),
    FloorState.COVERED: ("Something stood on it", palette.COVERED),
    FloorState.ASSUMED: ("Left for a remembered low object", palette.ASSUMED),
    FloorState.UNMAPPED: ("Seen open, but no floor on the map", palette.UNMAPPED),
    FloorState.UNREACHABLE: ("Out of the body's reach", palette.UNREACHABLE),
}
FLOOR_COLOURS = [_STATES[state][1] for state in FloorState]
PLAN_COLOURS = palette.FLOOR, palette.TALL
_MARGIN_M = 0.3  # Includes the walls round an area.
_SIMPLIFY_TOLERANCE_M = 0.01


@dataclass(frozen=True)
class AreaView:
    """The geometry to draw for one area in one job, in the map frame."""

    box: Floats  # the lowest and the highest corner of what is shown
    outline: Floats  # Shape (n, 2). Empty if no polygon was stored; the whole job is then shown.
    floor: Raster | None
    paths: list[Floats]  # The segments (n, 2) of the job's path that are inside `box`.


def build_floor_legend(floor: Raster) -> list[tuple[str, str, str]]:
    """Return the colour, label and formatted area of each state that occurs in `floor`."""
    return [
        (colour, label, f"{cell_count * floor.window.cell_m**2:.2f} m²")
        for state, (label, colour) in _STATES.items()
        if (cell_count := np.count_nonzero(floor.values == state))
    ]


def build_area_view(trace: Trace, result_index: int) -> AreaView | None:
    """Return the view of the result at `result_index` in `trace`, or None if it is empty."""
    outline, floor = trace.get_polygon(result_index), trace.floor
    points = trace.path[np.isfinite(trace.path).all(axis=1), 1:]
    job_points = np.vstack((points, get_window_corners(floor.window))) if floor else points
    shown = outline if len(outline) else job_points
    if not len(shown):
        return None
    box = np.array((shown.min(axis=0) - _MARGIN_M, shown.max(axis=0) + _MARGIN_M))
    if floor and len(outline):
        floor = _clip_to_polygon(floor, outline)
    line = shapely.LineString(points if len(points) > 1 else None)
    segments = shapely.get_parts(shapely.clip_by_rect(line, *box.ravel()))
    paths = shapely.simplify(segments, _SIMPLIFY_TOLERANCE_M, preserve_topology=False)
    return AreaView(box, outline, floor, [*map(shapely.get_coordinates, paths)])


def _clip_to_polygon(floor: Raster, outline: Floats) -> Raster | None:
    window = floor.window.crop_to_points(outline, 0.0)
    if not all(window.shape):
        return None
    inside = shapely.contains_xy(
        shapely.Polygon(outline), *np.moveaxis(window.compute_all_centres(), -1, 0)
    )
    return Raster(window, np.where(inside, floor.sample_window(window), np.nan))
