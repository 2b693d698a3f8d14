"""Two baseline coverage strategies that use the robot's own mapping, routing, recovery and driver.

Only the choice of the next move is replaced. Neither baseline uses a memory.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from contourpy import LineType, contour_generator
from scipy import ndimage, signal

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.records.job import create_empty_points
from mtrl_ros.learning.routing import RouteValues
from mtrl_ros.mapping.update import CELL_M, RoomUpdate
from mtrl_ros.planning.coverage.coverage_planner import CoveragePlanner
from mtrl_ros.planning.coverage.tour.grid import create_grid, find_missed_cells, rasterise_path
from mtrl_ros.planning.coverage.tour.lanes import estimate_main_direction
from mtrl_ros.planning.polyline import compute_arc_lengths, find_runs, join_paths, simplify_path

# Plan the next move when this much path remains, so that the robot does not stop.
_LOOKAHEAD_M = 0.6
# The next three values are the fastest of those tried that still cover 98% of a room.
_MIN_UNCLEANED_FRACTION = 0.21  # Fraction of the tool that must be over uncleaned floor.
_MAX_STROKE_GAP_M = 0.8  # A shorter stretch of clean floor does not split a stroke.
_MAX_STROKE_ATTEMPTS = 2
_STANDSTILL_M = 0.002  # With a shorter committed path, the robot is at rest.
# `BumpAndTurn` stops at this coverage, or after this multiple of the lower-bound time.
_TARGET_COVERAGE, _MAX_TIME_FACTOR = 0.95, 8.0


class _Baseline(CoveragePlanner):
    """Keeps the path while it is collision-free, and appends a move when it gets short."""

    def __init__(self, *args: Any, seed: int) -> None:
        super().__init__(*args)
        self._robot = self._costmap.robot
        self._rng = np.random.default_rng(seed)
        self._attempt_counts = Counter[tuple[int, int]]()

    def optimise_next_tour(self) -> Floats:
        return create_empty_points()

    def _plan_next_path(self, update: RoomUpdate, head: Floats, tail: Floats) -> Floats | None:
        costmap = self._costmap
        blocked = np.flatnonzero(~costmap.collision_checker.check_path(costmap.field, tail))
        if len(blocked):
            tail = join_paths(
                tail[: blocked[0] + 1], self._clip_to_free_space(tail[blocked[0] :][:2])
            )
        while compute_arc_lengths(tail)[-1] < _LOOKAHEAD_M:
            move = self._plan_next_move(update, join_paths(head, tail))
            if move is None:
                break
            tail = join_paths(tail, move)
        return tail if len(tail) > 1 else None

    def _plan_next_move(self, update: RoomUpdate, planned: Floats) -> Floats | None:
        raise NotImplementedError

    def _clip_to_free_space(self, line: Floats) -> Floats:
        """Return the end points of `line`, cut off where it would approach an obstacle."""
        points = np.linspace(line[0], line[1], 2 + int(math.dist(*line) / 0.01))
        clearance_m = self._interpolate_clearance_m(points)
        is_too_close = clearance_m < min(
            self._costmap.field.edge_clearance_m, clearance_m[0] - 0.002
        )
        return np.asarray(points[[0, max(int(np.append(is_too_close, True).argmax()) - 1, 0)]])

    def _interpolate_clearance_m(self, points: Floats) -> Floats:
        costmap = self._costmap
        cells = (points - costmap.window.corner)[:, ::-1].T / CELL_M - 0.5
        return np.asarray(ndimage.map_coordinates(costmap.field.clearance_m, cells, order=1))


class Boustrophedon(_Baseline):
    """Follows edges and wall-parallel lanes, always moving to the nearest uncleaned stroke."""

    _lanes: tuple[Pose, float] | None = None  # A pose on the first lane, and the lane spacing.

    def _plan_next_move(self, update: RoomUpdate, planned: Floats) -> Floats | None:
        costmap, lattice, start = self._costmap, self._costmap.lattice, planned[-1]
        state = lattice.find_nearest_states(costmap.field, start)
        strokes = self._find_strokes(planned)
        if state[0] < 0 or not strokes:
            return None
        strokes += [stroke[::-1] for stroke in strokes]
        values = RouteValues(lattice.graph, lattice.move_times_s, state)
        values.solve()
        end_states = lattice.find_nearest_states(
            costmap.field, np.array([stroke[0] for stroke in strokes])
        )
        travel_s = np.where(end_states >= 0, values.get_values()[end_states], np.inf)
        for index in np.argsort(travel_s)[: np.isfinite(travel_s).sum()]:
            stroke = strokes[index]
            key = tuple(
                sorted((int(end_states[index]), int(end_states[index - len(strokes) // 2])))
            )
            if self._attempt_counts[key[0], key[1]] < _MAX_STROKE_ATTEMPTS:
                self._attempt_counts[key[0], key[1]] += 1
                if (route := self._router.plan_path(start, stroke[0])) is not None:
                    return join_paths(route, simplify_path(stroke, 0.006))
        return None

    def _find_strokes(self, planned: Floats) -> list[Floats]:
        """Return the lane and edge segments over floor that is still uncleaned after `planned`."""
        window, radius_m = self._costmap.window, self._robot.tool.reach_m
        grid = create_grid(window, self.tracker.update_reachable_cells(window), radius_m)
        rasterise_path(grid, planned, 1)
        offsets = (
            GridWindow.from_points(np.zeros((1, 2)), CELL_M, radius_m).compute_axes()[0][1:]
            - CELL_M / 2
        )
        tool_mask = np.hypot(*np.meshgrid(offsets, offsets)) < radius_m - CELL_M / 2
        uncleaned_m2 = signal.fftconvolve(
            find_missed_cells(grid) * np.float32(CELL_M**2), tool_mask, "same"
        )
        strokes = []
        for line in self._iter_lines():
            is_useful = (
                uncleaned_m2[window.compute_indices(line)]
                >= _MIN_UNCLEANED_FRACTION * math.pi * radius_m**2
            )
            for first, end in find_runs(is_useful)[:-1]:
                gap = is_useful[end:].argmax()
                is_useful[first : end + gap] |= gap * CELL_M < _MAX_STROKE_GAP_M
            strokes += [line[first:end] for first, end in find_runs(is_useful) if end - first > 1]
        return strokes

    def _iter_lines(self) -> Iterator[Floats]:
        """Yield every lane and edge contour, as points about one cell apart."""
        window, field = self._costmap.window, self._costmap.field
        edges = contour_generator(
            *window.compute_axes(), field.clearance_m, line_type=LineType.Separate
        )
        yield from map(np.asarray, edges.lines(field.edge_clearance_m))
        floor_points = self._costmap.lattice.positions[self.tracker.reachable]
        if self._lanes is None:
            self._lanes = self._fit_lanes(floor_points)
        origin, spacing_m = self._lanes
        local_points = origin.inverse().transform_points(floor_points)
        low, high = local_points.min(axis=0), local_points.max(axis=0)
        along_m = np.arange(low[0] - 0.1, high[0] + 0.1, CELL_M)
        for lane in range(math.ceil(low[1] / spacing_m), math.ceil(high[1] / spacing_m)):
            line = origin.transform_points(
                np.column_stack((along_m, 0 * along_m + lane * spacing_m))
            )
            yield from (
                line[first:end]
                for first, end in find_runs(
                    self._interpolate_clearance_m(line) >= field.edge_clearance_m
                )
            )

    def _fit_lanes(self, floor_points: Floats) -> tuple[Pose, float]:
        """Return the first pose and spacing of lanes along the longer axis of `floor_points`."""
        frame = Pose(yaw=estimate_main_direction(self._costmap.field.clearance_m))
        along_m, across_m = np.ptp(frame.inverse().transform_points(floor_points), axis=0)
        frame = frame.compose(Pose(yaw=math.pi / 2 if across_m > along_m else 0.0))
        across = frame.inverse().transform_points(floor_points)[:, 1]
        span_m = float(np.ptp(across))
        lane_count = max(math.ceil(span_m / self._robot.tool.width_m), 1)
        return frame.compose(Pose(0.0, float(across.min()))), max(span_m / lane_count, CELL_M)


class BumpAndTurn(_Baseline):
    """Drives straight to an obstacle and turns at random, until a coverage or time limit."""

    _started_s = math.inf

    def _plan_next_path(self, update: RoomUpdate, head: Floats, tail: Floats) -> Floats | None:
        self._started_s = min(self._started_s, update.time_s)
        is_stopped = compute_arc_lengths(head)[-1] < _STANDSTILL_M
        return super()._plan_next_path(update, head, tail[:1] if is_stopped else tail)

    def _plan_next_move(self, update: RoomUpdate, planned: Floats) -> Floats | None:
        self.tracker.update_reachable_cells(self._costmap.window)
        cleaned_m2, left_m2 = self.tracker.measure_coverage_m2()
        floor_m2, robot = cleaned_m2 + left_m2, self._robot
        time_limit_s = _MAX_TIME_FACTOR * floor_m2 / (robot.tool.width_m * robot.cruise_m_s)
        if (
            cleaned_m2 >= _TARGET_COVERAGE * floor_m2
            or update.time_s - self._started_s > time_limit_s
        ):
            return None
        for heading in self._rng.uniform(-math.pi, math.pi, 100):
            far_pose = Pose(planned[-1, 0], planned[-1, 1], heading).compose(Pose(20.0))
            line = self._clip_to_free_space(np.array([planned[-1], far_pose[:2]]))
            if math.dist(*line) > robot.body.circumscribed_radius_m:
                return line
        return None
