"""Synthetic floor plans: a furnished flat, and resampling that imitates another SLAM run."""

from dataclasses import replace

import numpy as np
import shapely

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap
from mtrl_ros.common.raster import GridWindow

ROOM_POINTS = {"living": (1, 3), "bedroom": (5.6, 3), "bath": (9, 3), "corridor": (5, 0.7)}
ROOMS = [(0, 0, 10, 1.4), (0, 1.5, 5, 6), (5.1, 1.5, 8, 6), (8.1, 1.5, 10, 3.6)]
DOORS = [(1, 1.4, 1.9, 1.5), (5.2, 1.4, 6, 1.5), (8.3, 1.4, 9.1, 1.5)]
BED = (6, 3.2, 8, 4.8)
LEGS = [(x, y, x + 0.1, y + 0.1) for x in (2, 2.6, 3.2) for y in (3, 3.8)]


def make_floor_plan(floor, furniture=()):
    """Return a map from `floor` and `furniture` boxes, each (left, bottom, right, top)."""
    window = GridWindow.from_points(np.reshape(floor, (-1, 2)), 0.05, 0.5)
    xs, ys = window.compute_axes()
    cells = np.full(window.shape, UNKNOWN, np.int8)
    for boxes, margin, value in (
        (floor, 0.1, OCCUPIED),
        (floor, 0, FREE),
        (furniture, 0, OCCUPIED),
        (furniture, -0.05, UNKNOWN),
    ):
        for left, bottom, right, top in boxes:
            rows = (bottom - margin < ys) & (ys < top + margin)
            cells[np.ix_(rows, (left - margin < xs) & (xs < right + margin))] = value
    return OccupancyMap(cells, 0.05, Pose(*window.corner))


def make_flat(extra_floor=(), extra_furniture=()):
    return make_floor_plan(
        [*ROOMS, *DOORS, *extra_floor], [BED, (0, 5.4, 2, 6), *LEGS, *extra_furniture]
    )


def resample_map(floor_map, frame=Pose(), resolution_m=0.05):
    """Return `floor_map` on a new grid of `resolution_m`, with its old frame at `frame`."""
    moved = replace(floor_map, origin=frame.compose(floor_map.origin))
    window = GridWindow.from_points(moved.compute_floor_bounds(), resolution_m, 1.3)
    cells = np.where(
        moved.compute_occupied_mask(window), np.int8(OCCUPIED), moved.sample_window(window)
    )
    return OccupancyMap(cells, resolution_m, Pose(*window.corner))


def get_area_names_at(areas, points):
    """Return, for each of `points`, the names of the `areas` that contain it."""
    return [
        [area.name for area in areas if shapely.contains_xy(area.shape, *point)] for point in points
    ]
