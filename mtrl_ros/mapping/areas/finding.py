"""Finds the rooms and corridors of a map."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely
from PIL import Image
from shapely import Polygon

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.occupancy import FREE, OccupancyMap
from mtrl_ros.common.records.area import Area
from mtrl_ros.mapping.areas.basins import CELL_M, GAP_M
from mtrl_ros.mapping.areas.editing import make_unique_name
from mtrl_ros.mapping.areas.files import get_options, validate_areas
from mtrl_ros.mapping.areas.labels import find_free_cells
from mtrl_ros.mapping.areas.outlines import WALL_OVERLAP_M, trace_outlines
from mtrl_ros.mapping.areas.segmentation import segment_rooms
from mtrl_ros.mapping.areas.shapes import (
    close_gaps,
    close_slits,
    find_label_point,
    split_parts,
    to_single_ring,
    transform_shape,
)

_MARGIN_CELLS = round(WALL_OVERLAP_M / CELL_M) + 2
_MIN_CORRIDOR_ASPECT = 3.5  # Length over width.
_ROW_TOLERANCE_M = 2.0  # Rooms whose top edges are this close are numbered from left to right.
_MIN_GROWTH_M2 = 0.5  # Less new floor is only the difference between two maps of one wall.


def find_areas(
    floor_map: OccupancyMap, earlier: Sequence[Area] = (), old_map: OccupancyMap | None = None
) -> tuple[Area, ...]:
    """Return areas that tile the floor of `floor_map`, named room_1, corridor_1 and so on.

    Args:
        floor_map: The map to segment.
        earlier: Existing areas. They are kept, and only rooms that they lack are added.
        old_map: The map that `earlier` was made on, in the same frame. If it is given, floor that
            was in no area stays unassigned, and an area grows over new floor in its room.
    """
    areas = list(earlier)
    covered = close_gaps(shapely.union_all([close_slits(area) for area in earlier]), GAP_M)
    shapely.prepare(covered)
    for room in _find_room_polygons(floor_map):
        floor_points = (
            floor_map.compute_centres(*find_free_cells(room, floor_map))
            if earlier
            else np.empty((0, 2))
        )
        is_new = ~np.asarray(shapely.contains_xy(covered, *floor_points.T))
        if old_map:
            is_new &= old_map.sample_points(floor_points) != FREE
        parts = split_parts(room.difference(covered))
        if parts and is_new.sum() >= len(floor_points) / 2:
            name = make_unique_name(_classify_room(parts[0]), [area.name for area in areas])
            areas.append(Area(name, to_single_ring(parts[0])))
        elif old_map and is_new.sum() * floor_map.resolution_m**2 >= _MIN_GROWTH_M2:
            index = int(np.argmax([area.shape.intersection(room).area for area in areas]))
            areas[index] = _grow_area(areas[index], parts, floor_points, is_new)
    return validate_areas(areas)


def is_unedited(area: Area) -> bool:
    """Return whether `area` still has its generated name and no options."""
    return bool(re.fullmatch(r"(room|corridor)_\d+", area.name)) and not get_options(area)


def _find_room_polygons(floor_map: OccupancyMap) -> list[Polygon]:
    """Return the rooms' polygons in the map frame, in reading order."""
    cropped_map = floor_map.crop(floor_map.cells == FREE)
    size_m = np.array(cropped_map.cells.shape[::-1]) * cropped_map.resolution_m
    size = np.rint(size_m / CELL_M).clip(1).astype(int)
    image = Image.fromarray((cropped_map.cells == FREE).astype(np.uint8) * 255)
    # Only completely free cells count, so that resampling loses no thin wall.
    free = np.asarray(image.resize(tuple(size), Image.Resampling.BOX)) == 255
    room_labels = segment_rooms(np.pad(free, _MARGIN_CELLS))
    if not room_labels.any():
        raise MtrlError(f"the map has no floor that is wider than {GAP_M} m")

    def to_map_frame(corners: Floats) -> Floats:
        return cropped_map.origin.transform_points((corners - _MARGIN_CELLS) * size_m / size).round(
            2
        )

    shapes = (
        split_parts(transform_shape(outline, to_map_frame))
        for outline in trace_outlines(room_labels).values()
    )
    remaining = sorted((parts[0] for parts in shapes if parts), key=lambda room: -room.bounds[3])
    ordered: list[Polygon] = []
    while remaining:
        count = sum(
            room.bounds[3] > remaining[0].bounds[3] - _ROW_TOLERANCE_M for room in remaining
        )
        ordered += sorted(remaining[:count], key=lambda room: room.bounds[0])
        remaining = remaining[count:]
    return ordered


def _classify_room(room: Polygon) -> str:
    width_m = 2 * find_label_point(room).distance(room.boundary)
    return "corridor" if room.area >= _MIN_CORRIDOR_ASPECT * width_m**2 else "room"


def _grow_area(area: Area, parts: Sequence[Polygon], floor_points: Floats, is_new: Mask) -> Area:
    """Return `area` joined with those `parts` whose floor is mostly new."""
    masks = [shapely.contains_xy(part, *floor_points.T) for part in parts]
    new_parts = [
        part for part, mask in zip(parts, masks, strict=True) if 2 * is_new[mask].sum() > mask.sum()
    ]
    joined = split_parts(close_gaps(shapely.union_all([close_slits(area), *new_parts]), CELL_M))
    if new_parts and len(joined) == 1:
        return replace(area, polygon=to_single_ring(joined[0]))
    return area
