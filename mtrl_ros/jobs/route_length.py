"""Route lengths for the battery's range: on the map, and over the floor that was driven."""

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import shapely
from skimage.graph import MCP_Geometric

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import FREE, OccupancyMap
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.records.area import Access, Area

type Cell = tuple[int, int]

_MAP_CELL_M = 0.1  # the planner's lattice step
_DETOUR_FACTOR = 1.5  # on the straight line, if the map has no route: its furniture may be gone
_NODE_CELL_M = 0.15  # half the default tool width, so that adjacent lanes have adjacent nodes
# Above the default lane spacing, and below the distance between two poses of the smallest
# supported robot on opposite sides of a wall.
_MAX_EDGE_M = 0.33
_EDGE_OFFSETS = tuple(product(range(-2, 3), repeat=2))  # in cells; they cover `_MAX_EDGE_M`
_MIN_GAIN_M = 0.2  # a smaller improvement is not propagated, which bounds the work per pose


def compute_map_route_m(
    floor_map: OccupancyMap, areas: Sequence[Area], start: Pose, end: Pose
) -> float:
    """Return the shortest route's length from `start` to `end`, round the keep-out `areas`."""
    if (straight_m := start.distance_to(end)) <= _MAX_EDGE_M:
        return straight_m
    window = GridWindow.from_points(floor_map.compute_floor_bounds(), _MAP_CELL_M)
    blocked = (floor_map.sample_window(window) != FREE) | floor_map.compute_occupied_mask(window)
    for area in areas:
        if area.rules.access is Access.KEEP_OUT:
            x, y = window.compute_axes()
            blocked |= shapely.intersects_xy(area.shape.buffer(_MAP_CELL_M), x, y[:, None])
    blocked[1:] |= blocked[:-1].copy()  # so that no diagonal move crosses a diagonal wall
    free_cells = np.argwhere(~blocked)
    if not len(free_cells):
        return _DETOUR_FACTOR * straight_m
    centres = window.compute_centres(*free_cells.T)
    start_cell, end_cell = (
        tuple(free_cells[np.hypot(*(centres - pose[:2]).T).argmin()]) for pose in (start, end)
    )
    search = MCP_Geometric(np.where(blocked, -1.0, _MAP_CELL_M))
    route_m = float(search.find_costs([start_cell], [end_cell])[0][end_cell])
    return max(route_m, straight_m) if math.isfinite(route_m) else _DETOUR_FACTOR * straight_m


class ReturnRoute:
    """The shortest route to `dock` through the positions driven since `start`.

    It needs no knowledge of closed doors, keepout masks or furniture, as all of it has been driven.
    `start_route_m` is the length of the route from `start` to `dock`.
    """

    def __init__(self, dock: Pose, start: Pose, start_route_m: float) -> None:
        self.dock, self.pose = dock, start
        self.start_route_m = self.length_m = start_route_m
        self.driven_m = 0.0  # between nodes, so that pose noise at rest adds nothing
        self._cell = _get_cell(start)
        self._positions = {self._cell: start[:2]}
        self._lengths_m = {self._cell: start_route_m}

    def add_pose(self, pose: Pose) -> None:
        """Extend the driven path to `pose`, and update `length_m` and `driven_m`."""
        if (step_m := pose.distance_to(self.pose)) < _NODE_CELL_M / 2:
            return
        self.pose, self.driven_m = pose, self.driven_m + step_m
        if (cell := _get_cell(pose)) == self._cell:
            return
        position = self._positions.setdefault(cell, pose[:2])
        # The edge from the previous node holds at any length, in case poses were skipped.
        edges = [(self._cell, math.dist(position, self._positions[self._cell]))]
        edges += self._find_edges(cell)
        length_m = min(self._lengths_m.get(other, math.inf) + edge_m for other, edge_m in edges)
        if (dock_distance_m := math.dist(position, self.dock[:2])) <= _MAX_EDGE_M:
            length_m = min(length_m, dock_distance_m)
        self._cell, self.length_m = cell, length_m
        self._propagate_length(cell, length_m)

    def _propagate_length(self, first_cell: Cell, first_length_m: float) -> None:
        """Run Dijkstra's algorithm from a node, as far as it shortens the other nodes' routes."""
        self._lengths_m[first_cell] = first_length_m
        heap = [(first_length_m, first_cell)]
        while heap:
            length_m, cell = heapq.heappop(heap)
            for other, edge_m in self._find_edges(cell):
                if length_m + edge_m < self._lengths_m[other] - _MIN_GAIN_M:
                    self._lengths_m[other] = length_m + edge_m
                    heapq.heappush(heap, (length_m + edge_m, other))

    def _find_edges(self, cell: Cell) -> Iterator[tuple[Cell, float]]:
        for column_offset, row_offset in _EDGE_OFFSETS:
            other = cell[0] + column_offset, cell[1] + row_offset
            if other in self._positions:
                edge_m = math.dist(self._positions[cell], self._positions[other])
                if edge_m <= _MAX_EDGE_M:
                    yield other, edge_m


def _get_cell(pose: Pose) -> Cell:
    return math.floor(pose.x / _NODE_CELL_M), math.floor(pose.y / _NODE_CELL_M)
