"""Renders a coverage path on its map."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mtrl_ros.common import palette
from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.common.records.area import Area
from mtrl_ros.common.records.floor import FloorState
from mtrl_ros.mapping.areas.picture import MapCanvas
from mtrl_ros.paths.path import CoveragePath

_PX_PER_M = 60
_START_RADIUS_PX = 7
_UNCLEANED_STATES = FloorState.SKIPPED, FloorState.NOT_REACHED, FloorState.SHUT_OFF
_LEGEND = "Blue: tool on. Red: tool off. Orange: floor that is left. Green: start."


def draw_path(
    output_path: Path, path: CoveragePath, floor_map: OccupancyMap, areas: Sequence[Area] = ()
) -> None:
    """Draw `path` and `areas` on `floor_map`, and save the PNG image to `output_path`."""
    canvas = MapCanvas(floor_map, areas, _PX_PER_M)
    states = path.floor.sample_window(canvas.window)
    canvas.fill_cells(states == FloorState.CLEANED, palette.CLEANED)
    canvas.fill_cells(states == FloorState.COVERED, palette.COVERED)
    canvas.fill_cells(np.isin(states, _UNCLEANED_STATES), palette.MISSED)
    for first, last, tool_on in path.sections:
        points = canvas.to_pixels(path.points[first : last + 1])
        canvas.draw.line(points, palette.PATH if tool_on else palette.BUMP, 2)
    x, y = canvas.to_pixels(path.points[:1])
    marker_box = (
        x - _START_RADIUS_PX,
        y - _START_RADIUS_PX,
        x + _START_RADIUS_PX,
        y + _START_RADIUS_PX,
    )
    canvas.draw.ellipse(marker_box, palette.DOCK, "white", 2)
    canvas.save_png(output_path, f"{path.summary}\n{_LEGEND}")
