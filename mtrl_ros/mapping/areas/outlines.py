"""Converts a label image of rooms into simplified polygons that meet inside the walls."""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import shapely
from PIL import Image, ImageDraw
from scipy import ndimage
from shapely.geometry.base import BaseGeometry

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.mapping.areas.basins import CELL_M, find_nearest_labels

# Polygons extend this far into the walls, so that neighbours meet and a later map's walls may
# differ.
WALL_OVERLAP_M = 0.4
_MAX_FURNITURE_M2 = 8.0  # A double bed with its tables; a larger void is not part of a room.
_MIN_FURNITURE_CELLS = 5  # Width; thinner voids are walls.
_TOLERANCE_RANGE_M = (0.075, 0.3)  # Simplification tolerance next to the floor, and far from it.
_DOORWAY_TOLERANCE_M = 0.2


def trace_outlines(room_labels: Ints) -> dict[int, BaseGeometry]:
    """Return the shape of each room in `room_labels` by label, in (column, row) coordinates.

    The image's border must be at least `WALL_OVERLAP_M` from any floor.
    """
    distance_m, nearest = find_nearest_labels(_include_furniture(room_labels))
    grown_labels = _grow_into_walls(distance_m, nearest)
    tolerance = (
        np.where(
            distance_m > 0, (distance_m - CELL_M).clip(*_TOLERANCE_RANGE_M), _DOORWAY_TOLERANCE_M
        )
        / CELL_M
    )
    tolerance = ndimage.minimum_filter(tolerance, 2)  # Sampled at the corner of four cells.
    # Each border is simplified once for both of its sides, so that no gap opens.
    lines = [_simplify_border(border, tolerance) for border in _trace_borders(grown_labels)]
    faces = shapely.polygonize(shapely.get_parts(shapely.union_all(lines)))
    faces_by_label = defaultdict(list)
    for face in shapely.get_parts(faces):
        if label := _find_face_label(face, grown_labels):
            faces_by_label[label].append(face)
    return {label: shapely.union_all(room_faces) for label, room_faces in faces_by_label.items()}


def _include_furniture(room_labels: Ints) -> Ints:
    """Assign to each room the small voids in its bounding rectangle that no other room enters."""
    result = room_labels.copy()
    for label, room_box in enumerate(ndimage.find_objects(room_labels), 1):
        if room_box is None:
            continue
        # A rotated rectangle extends beyond the bounding box.
        margin = round(np.sqrt(_MAX_FURNITURE_M2) / CELL_M)
        box = tuple(slice(max(side.start - margin, 0), side.stop + margin) for side in room_box)
        in_room = room_labels[box] == label
        eroded = ndimage.minimum_filter(
            _rasterise_bounding_rectangle(in_room) & ~in_room, _MIN_FURNITURE_CELLS
        )
        void_labels = ndimage.label(ndimage.maximum_filter(eroded, _MIN_FURNITURE_CELLS))[0]
        is_furniture = _find_small_voids(void_labels)
        is_furniture[void_labels[room_labels[box] > 0]] = False
        result[box][is_furniture[void_labels] & (result[box] == 0)] = label
    return result


def _rasterise_bounding_rectangle(cells: Mask) -> Mask:
    edge = np.argwhere(cells & ~ndimage.binary_erosion(cells))[:, ::-1]
    corners = shapely.get_coordinates(shapely.oriented_envelope(shapely.multipoints(edge)))
    image = Image.new("1", cells.shape[::-1])
    ImageDraw.Draw(image).polygon(corners.round().ravel().tolist(), fill=1)
    return np.asarray(image)


def _find_small_voids(void_labels: Ints) -> Mask:
    is_small = np.bincount(void_labels.ravel()) * CELL_M**2 <= _MAX_FURNITURE_M2
    is_small[0] = False
    return is_small


def _grow_into_walls(distance_m: Floats, nearest: Ints) -> Ints:
    void_labels = ndimage.label(distance_m > WALL_OVERLAP_M)[0]
    is_covered = _find_small_voids(void_labels)
    is_covered[0], is_covered[void_labels[0, 0]] = True, False
    return np.pad(np.where(is_covered[void_labels], nearest, 0)[1:-1, 1:-1], 1)


def _trace_borders(labels: Ints) -> list[Ints]:
    """Return the cell corners (n, 2) along each border, between junctions of three labels."""
    sides = []
    for axis, (start, end) in enumerate((((0, 1), (1, 1)), ((1, 0), (1, 1)))):
        cells = np.argwhere(np.diff(labels, axis=axis))[:, ::-1]
        sides.append(np.stack([cells + start, cells + end], axis=1))
    merged = shapely.line_merge(shapely.multilinestrings(np.concatenate(sides)))
    return [shapely.get_coordinates(line).astype(int) for line in shapely.get_parts(merged)]


def _simplify_border(points: Ints, tolerance: Floats) -> shapely.LineString:
    """Simplify `points` by Douglas-Peucker, with the per-cell `tolerance` in cells."""
    kept = [0, len(points) - 1]
    if (points[0] == points[-1]).all():  # A closed border must start at a true corner.
        points = np.roll(points[:-1], -_find_farthest_index(points, points.mean(axis=0)), axis=0)
        points = np.vstack([points, points[:1]])
        kept.insert(1, _find_farthest_index(points, points[0]))
    tolerances = tolerance[points[:, 1], points[:, 0]]
    spans = list(pairwise(kept))
    while spans:
        first, last = spans.pop()
        chord, offsets = points[last] - points[first], points[first : last + 1] - points[first]
        fraction = (offsets @ chord / (chord @ chord)).clip(0, 1)
        deviations = np.hypot(*(offsets - fraction[:, None] * chord).T)
        if (deviations > tolerances[first : last + 1]).any():
            kept.append(corner := first + int(deviations.argmax()))
            spans += [(first, corner), (corner, last)]
    return shapely.LineString(points[sorted(kept)])


def _find_farthest_index(points: Ints, start: Floats | Ints) -> int:
    return int(np.hypot(*(points - start).T).argmax())


def _find_face_label(face: BaseGeometry, grown_labels: Ints) -> int:
    # Cells closer to the boundary may belong to a neighbour.
    core = face.buffer(-_TOLERANCE_RANGE_M[1] / CELL_M)
    point = (face if core.is_empty else core).representative_point()
    return int(grown_labels[int(point.y), int(point.x)])
