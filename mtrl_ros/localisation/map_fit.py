"""Scores how well a scan fits the map and the memory at a given pose.

A beam that ends at a known edge supports the pose, and one that passes through a wall contradicts
it. A beam that ends short is ignored, since furniture and people move.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.geometry import Pose, wrap_angle
from mtrl_ros.common.kernels import kernel, lean_kernel
from mtrl_ros.common.occupancy import FREE, OccupancyMap
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.common.records.sensing import DeskewedScan, Scan
from mtrl_ros.localisation.edges import CELL_M

# The bits of a cell. An interior cell is further from the floor than the map's error.
_FLOOR, _WALL, _AT_EDGE, _INTERIOR = 1, 2, 4, 8
_EDGE_TOLERANCE_CELLS = 2  # Allows for map error and the noise of long ranges.
# A beam must end this far behind a wall, since furniture is often shifted.
_MIN_PENETRATION_M = 0.3
_MIN_WALL_FREQUENCY = 0.9  # A cell occupied on a smaller fraction of days is not a wall.
_MAX_BEAMS = 90
_MAX_CLASSIFIED_BEAMS = 180  # One cabinet must take several.
# A lidar maps a surface up to 0.2 m thick, so an occupied square of this side may have been drawn.
_FILLED_SIDE_CELLS = 5
# Shorter beams weigh less, so that one moved object near the robot cannot dominate.
_FULL_WEIGHT_M = 2.0
_SEARCH_STEP_M, _SEARCH_STEP_RAD = 0.1, 0.04
# Any lidar detects a wall that is within both this fraction of its range and this distance.
_RELIABLE_RANGE_FRACTION, _RELIABLE_RANGE_M = 0.7, 4.0


class BeamClass(IntEnum):
    """What the map says of a beam that has a return."""

    SHORT = 0  # it ends before anything that is mapped
    ON_EDGE = 1
    THROUGH = 2  # it passes through a mapped obstacle


class ScanFit(NamedTuple):
    """The weighted fractions of a scan's returns that end on edges and that pass through walls."""

    on_edges: float
    through_walls: float

    @property
    def evidence(self) -> float:
        return self.on_edges + self.through_walls

    @property
    def agreement(self) -> float:
        return self.on_edges / self.evidence if self.evidence else 1.0

    @property
    def score(self) -> float:
        """The score by which poses are compared."""
        return self.on_edges - self.through_walls


class ScanScorer:
    """A raster of floor, wall and edge flags, for ray casting and scoring scans."""

    def __init__(
        self, floor_map: OccupancyMap, window: GridWindow, hit_frequency: Raster | None
    ) -> None:
        """Rasterise `floor_map` on `window`.

        `hit_frequency` is the fraction of past days on which the lidar hit something in each cell.
        """
        floor, wall = (
            floor_map.sample_window(window) == FREE,
            floor_map.compute_occupied_mask(window),
        )
        edges = wall & ndimage.maximum_filter(floor, 2 * _EDGE_TOLERANCE_CELLS + 1)
        if hit_frequency is not None:
            frequency = hit_frequency.sample_window(window)
            edges |= frequency > 0.5
            # Beams also cross the cells beside an edge, so the whole neighbourhood must be free.
            transient = ndimage.minimum_filter(frequency < _MIN_WALL_FREQUENCY, 3)
            floor, wall = floor | transient, wall & ~transient
        near_edge = ndimage.maximum_filter(edges, 2 * _EDGE_TOLERANCE_CELLS + 1)
        interior = ~ndimage.maximum_filter(floor, 2 * _EDGE_TOLERANCE_CELLS + 1)
        bits = _FLOOR * floor + _WALL * wall + _AT_EDGE * near_edge + _INTERIOR * interior
        self._cells = bits.astype(np.uint8)
        filled = ndimage.minimum_filter(wall, _FILLED_SIDE_CELLS)
        self._filled_cells = (_FLOOR * floor + _WALL * filled).astype(np.uint8)
        self._corner = np.array(window.corner)

    def score_scan(self, scan: DeskewedScan, pose: Pose) -> ScanFit:
        """Return the fit of `scan` at `pose`."""
        beams = _subsample_beams(scan)
        origins, endpoints = (
            self._to_cell_coordinates(pose, points[beams])
            for points in (scan.origins, scan.endpoints)
        )
        return ScanFit(*_score_beams(self._cells, origins, endpoints))

    def classify_beams(self, scan: DeskewedScan, pose: Pose) -> tuple[Ints, Floats]:
        """Return the `BeamClass` at `pose` of a sample of the returns of `scan`, and their weights.

        The weights sum to 1. Unlike in `score_scan`, a beam through furniture or a partition is
        THROUGH even if it ends on an edge.
        """
        beams = _subsample_beams(scan, _MAX_CLASSIFIED_BEAMS)
        origins, endpoints = (
            self._to_cell_coordinates(pose, points[beams])
            for points in (scan.origins, scan.endpoints)
        )
        weights = np.minimum(scan.ranges_m[beams], _FULL_WEIGHT_M)
        return _classify_beams(self._cells, origins, endpoints), weights / (weights.sum() or 1.0)

    def find_beams_into_blocks(self, scan: DeskewedScan, pose: Pose) -> Mask:
        """Return which beams of `classify_beams` enter a filled block of the map from `pose`."""
        endpoints = scan.endpoints[_subsample_beams(scan, _MAX_CLASSIFIED_BEAMS)]
        origin = self._to_cell_coordinates(pose, np.zeros(2))
        endpoints = self._to_cell_coordinates(pose, endpoints)
        return np.asarray(np.isfinite(_cast_rays(self._filled_cells, origin, endpoints)))

    def search_pose(
        self, scan: DeskewedScan, initial_pose: Pose, window_m: float, window_rad: float
    ) -> Pose:
        """Return the coarse pose that puts the most endpoints of `scan` on edges.

        The grid search covers ±`window_m` and ±`window_rad` around `initial_pose`.
        """
        shifts = _generate_offsets(window_m, _SEARCH_STEP_M) / CELL_M
        yaws = initial_pose.yaw + _generate_offsets(window_rad, _SEARCH_STEP_RAD)
        centre = (np.array(initial_pose[:2]) - self._corner) / CELL_M
        endpoints = scan.endpoints[_subsample_beams(scan)] / CELL_M
        dx, dy, yaw = _search_grid(self._cells, endpoints, centre, shifts, yaws)
        return Pose(initial_pose.x + dx * CELL_M, initial_pose.y + dy * CELL_M, wrap_angle(yaw))

    def measure_visible_walls_m(self, scan: Scan, pose: Pose, bearings_rad: Floats) -> Floats:
        """Return `compute_wall_ranges`, limited to the range at which `scan` detects any wall."""
        max_range_m = min(_RELIABLE_RANGE_FRACTION * scan.range_max_m, _RELIABLE_RANGE_M)
        return self.compute_wall_ranges(scan, pose, bearings_rad, max_range_m)

    def compute_wall_ranges(
        self, scan: Scan, pose: Pose, bearings_rad: Floats, max_range_m: float
    ) -> Floats:
        """Return the range in metres to the first wall at each of `bearings_rad`, from `pose`.

        `scan` gives the lidar's position on the body. The range is inf beyond `max_range_m`.
        """
        endpoints = scan.origin + max_range_m * np.column_stack(
            (np.cos(bearings_rad), np.sin(bearings_rad))
        )
        origin = self._to_cell_coordinates(pose, np.array(scan.origin))
        return _cast_rays(self._cells, origin, self._to_cell_coordinates(pose, endpoints)) * CELL_M

    def _to_cell_coordinates(self, pose: Pose, points: Floats) -> Floats:
        return np.asarray((pose.transform_points(points) - self._corner) / CELL_M)


def _subsample_beams(scan: DeskewedScan, max_count: int = _MAX_BEAMS) -> Ints:
    returned = np.flatnonzero(scan.ranges_m > 0)
    return returned[:: len(returned) // max_count + 1]


def _generate_offsets(limit: float, step: float) -> Floats:
    """Return multiples of `step` within ±`limit`, smallest magnitude first so that it wins ties."""
    offsets = np.arange(-round(limit / step), round(limit / step) + 1) * step
    return offsets[np.abs(offsets).argsort(kind="stable")]


@lean_kernel
def _get_flags(cells: Ints, x: float, y: float) -> int:
    if 0 <= x < cells.shape[1] and 0 <= y < cells.shape[0]:
        return int(cells[int(y), int(x)])
    return 0


@kernel
def _cast_ray(cells: Ints, x: float, y: float, end_x: float, end_y: float) -> float:
    """Return the distance in cells to the first wall that follows floor, or inf if none."""
    length = math.sqrt((end_x - x) ** 2 + (end_y - y) ** 2)
    dx, dy, on_floor = (end_x - x) / length, (end_y - y) / length, False
    for along in range(int(min(length, cells.shape[0] + cells.shape[1]))):
        flags = _get_flags(cells, x + dx * along, y + dy * along)
        if flags & _WALL and on_floor:
            return float(along)
        on_floor |= flags & _FLOOR > 0
    return math.inf


@kernel
def _cast_rays(cells: Ints, origin: Floats, endpoints: Floats) -> Floats:
    distances = np.empty(len(endpoints))
    for beam in range(len(endpoints)):
        distances[beam] = _cast_ray(
            cells, origin[0], origin[1], endpoints[beam, 0], endpoints[beam, 1]
        )
    return distances


@kernel
def _score_beams(cells: Ints, origins: Floats, endpoints: Floats) -> tuple[float, float]:
    on_edges, through, total = 0.0, 0.0, 1e-9
    for beam in range(len(endpoints)):
        x, y, end_x, end_y = (
            origins[beam, 0],
            origins[beam, 1],
            endpoints[beam, 0],
            endpoints[beam, 1],
        )
        length = math.sqrt((end_x - x) ** 2 + (end_y - y) ** 2)
        weight = min(length * CELL_M, _FULL_WEIGHT_M)
        if _get_flags(cells, end_x, end_y) & _AT_EDGE:
            on_edges += weight
        else:
            behind_m = _cast_ray(cells, x, y, end_x, end_y) * CELL_M + _MIN_PENETRATION_M
            if behind_m < length * CELL_M:
                weight = min(behind_m, _FULL_WEIGHT_M)
                through += weight
        total += weight
    return on_edges / total, through / total


@kernel
def _classify_beams(cells: Ints, origins: Floats, endpoints: Floats) -> Ints:
    classes = np.full(len(endpoints), BeamClass.SHORT.value, np.int64)
    for beam in range(len(endpoints)):
        x, y, end_x, end_y = (
            origins[beam, 0],
            origins[beam, 1],
            endpoints[beam, 0],
            endpoints[beam, 1],
        )
        length = math.sqrt((end_x - x) ** 2 + (end_y - y) ** 2)
        wall_distance = _cast_ray(cells, x, y, end_x, end_y)
        dx, dy = (end_x - x) / length, (end_y - y) / length
        max_wall_distance = length - _MIN_PENETRATION_M / CELL_M
        is_through = wall_distance < max_wall_distance
        if _get_flags(cells, end_x, end_y) & _AT_EDGE:
            classes[beam] = BeamClass.ON_EDGE.value
            # A beam that only grazes a wall has a free parallel within the map's error.
            for offset in (-_EDGE_TOLERANCE_CELLS, _EDGE_TOLERANCE_CELLS):
                shift_x, shift_y = -dy * offset, dx * offset
                is_through = is_through and max_wall_distance > _cast_ray(
                    cells, x + shift_x, y + shift_y, end_x + shift_x, end_y + shift_y
                )
        if is_through:
            classes[beam] = BeamClass.THROUGH.value
            continue
        for step in range(int(min(wall_distance, length)), int(length) - _EDGE_TOLERANCE_CELLS):
            if _get_flags(cells, x + dx * step, y + dy * step) & _INTERIOR:
                classes[beam] = BeamClass.THROUGH.value
                break
    return classes


@kernel
def _search_grid(
    cells: Ints, endpoints: Floats, centre: Floats, shifts: Floats, yaws: Floats
) -> tuple[float, float, float]:
    best, best_total = (0.0, 0.0, float(yaws[0])), 0.0
    weights = np.minimum(
        np.sqrt(endpoints[:, 0] ** 2 + endpoints[:, 1] ** 2) * CELL_M, _FULL_WEIGHT_M
    )
    for yaw in yaws:
        xs = centre[0] + math.cos(yaw) * endpoints[:, 0] - math.sin(yaw) * endpoints[:, 1]
        ys = centre[1] + math.sin(yaw) * endpoints[:, 0] + math.cos(yaw) * endpoints[:, 1]
        for dx in shifts:
            for dy in shifts:
                total = 0.0
                for beam in range(len(xs)):
                    if _get_flags(cells, xs[beam] + dx, ys[beam] + dy) & _AT_EDGE:
                        total += weights[beam]
                if total > best_total:
                    best, best_total = (dx, dy, yaw), total
    return best
