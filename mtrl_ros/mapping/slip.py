"""Estimates what driving reveals about the floor: traversed cells, traction and dirt."""

import math
from collections import deque

import numpy as np
from scipy import spatial

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.kernels import kernel
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.common.robot import Robot
from mtrl_ros.mapping.cells import (
    ALL_FLAGS,
    BRUSHED,
    COARSE,
    LOW_OBSTACLE,
    NEEDS_CLEARANCE,
    NEEDS_SEND,
    PASSED,
    EvidenceGrid,
)
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.mapping.update import CELL_M, TILE

# A longer window averages out more pose noise, but blurs a carpet's edge.
_TRACTION_WINDOW_S = 0.45
# A carpet is assumed to span a corridor until a closer measurement differs.
_TRACTION_RADIUS_M = 1.4
# A ratio above the first is hard floor with noise; one below the second means an obstacle.
_FULL_TRACTION, _STALL_TRACTION = 0.85, 0.15
_EVIDENCE_RADIUS_M = 0.15  # A measurement is stored only for cells within this distance.
_TRACTION_TOLERANCE = 0.1  # A smaller change does not justify replanning.
_UNDO_COUNT = 6  # measurements; they span the time from a contact to the detection of its reflex
_POSE_TOLERANCE_M = 0.015  # Cells this close to the body's edge are not flagged PASSED.

# Channels of a cell's nearest measurement: its distance and its traction.
_DISTANCE, _MEASURED = range(2)
# Channels of a lattice cell's totals: brushed grid cells, and their dirt.
_COUNT, _GRAMS = range(2)


class SlipEstimator:
    """Flags the traversed cells, and measures traction and dirt on lattice cells."""

    def __init__(
        self,
        robot: Robot,
        window: GridWindow,
        cells: EvidenceGrid,
        priors: Priors,
        previous: "SlipEstimator | None",
    ) -> None:
        self._robot, self._window, self._cells = robot, window, cells
        self._coarse = coarse = window.coarsen(COARSE)
        prior, self._cleaned_before = priors.grip, priors.cleaned
        self.traction = np.ones(coarse.shape, np.float32)
        if prior is not None:
            self.traction[:] = prior.sample_window(coarse, fill=1.0)
        self._prior = self.traction.copy()
        self._nearest = np.full((*coarse.shape, 2), _TRACTION_RADIUS_M, np.float32)
        self._brushed = np.zeros((*coarse.shape, 2), np.float32)
        self._samples: deque[tuple[float, Pose, float]] = deque()
        # Each recent measurement's time and cells, with their `traction` and `_nearest` before it.
        self._undo_log: deque[tuple[float, GridWindow, Floats, Floats]] = deque(maxlen=_UNDO_COUNT)
        self.pending_grams = 0.0  # Collected, and not yet assigned to any cell.
        if previous is not None:
            overlap = coarse.intersection(previous._coarse)
            source, target = previous._coarse.get_slices(overlap), coarse.get_slices(overlap)
            self.traction[target] = previous.traction[source]
            self._nearest[target] = previous._nearest[source]
            self._brushed[target] = previous._brushed[source]

    def add_pose(self, time_s: float, pose: Pose, commanded_m_s: float) -> None:
        """Flag the cells under the robot at `pose`.

        Once the samples up to `time_s` span `_TRACTION_WINDOW_S`, measure the traction against
        `commanded_m_s`.
        """
        left, bottom = self._window.corner
        x, y = (pose.x - left) / CELL_M, (pose.y - bottom) / CELL_M
        body_radius = (self._robot.body.inscribed_radius_m - _POSE_TOLERANCE_M) / CELL_M
        tool_radius = self._robot.tool.reach_m / CELL_M
        if _flag_footprint(
            self._cells, self._brushed, x, y, body_radius, tool_radius, self.pending_grams
        ):
            self.pending_grams = 0.0
        self._samples.append((time_s, pose, commanded_m_s))
        if time_s - self._samples[0][0] < _TRACTION_WINDOW_S:
            return
        midpoint = np.add(self._samples[0][1][:2], pose[:2]) / 2
        coarse = self._coarse
        x, y = ((midpoint - self._window.corner) / coarse.cell_m).tolist()
        traction = self._measure_traction()
        if traction > _STALL_TRACTION:
            traction = 1.0 if traction > _FULL_TRACTION else traction
            subwindow = coarse.crop_to_points(midpoint[None], _TRACTION_RADIUS_M + coarse.cell_m)
            box = coarse.get_slices(subwindow)
            self._undo_log.append(
                (time_s, subwindow, self.traction[box].copy(), self._nearest[box].copy())
            )
            _propagate_measurement(
                self.traction, self._prior, self._nearest, self._cells, x, y, traction
            )

    def discard_measurements(self, contact_s: float) -> None:
        """Undo the traction measurements that may overlap the contact at `contact_s` (s)."""
        while self._undo_log and self._undo_log[-1][0] > contact_s - _TRACTION_WINDOW_S:
            _, subwindow, traction, nearest = self._undo_log.pop()
            box = self._coarse.get_slices(subwindow)
            rows, columns = np.nonzero(self.traction[box] != traction)
            tile_rows = (rows + box[0].start) * COARSE // TILE
            self._cells.tile_flags[tile_rows, (columns + box[1].start) * COARSE // TILE] |= (
                NEEDS_SEND
            )
            self.traction[box], self._nearest[box] = traction, nearest

    def _measure_traction(self) -> float:
        """Return the distance driven over that commanded; NaN unless the command was steady."""
        times, poses, speeds = zip(*self._samples, strict=True)
        self._samples.clear()
        if min(speeds) < max(0.9 * max(speeds), 0.4 * self._robot.cruise_m_s):
            return math.nan
        commanded_m = sum(speeds) / len(speeds) * (times[-1] - times[0])
        return float(poses[0].distance_to(poses[-1]) / commanded_m)

    def get_observations(self) -> Observations:
        """Return the measured traction and dirt density, for the store."""
        distance_m, traction = self._nearest[..., _DISTANCE], self._nearest[..., _MEASURED]
        measured = Raster(self._coarse, np.where(distance_m < _EVIDENCE_RADIUS_M, traction, np.nan))
        return Observations(grip=measured, dirt=self._compute_dirt_density())

    def _compute_dirt_density(self) -> Raster | None:
        """Return grams per m², or None if nothing was collected: there may be no dirt sensor."""
        count, grams = self._brushed[..., _COUNT], self._brushed[..., _GRAMS]
        if not grams.any():
            return None
        known = count >= COARSE
        if len(self._cleaned_before):  # A second visit says nothing about how dirty a cell gets.
            distance_m = spatial.KDTree(self._cleaned_before).query(
                self._coarse.compute_centres(*np.nonzero(known))
            )[0]
            known[np.nonzero(known)] = distance_m > self._robot.tool.reach_m
        density = grams / np.maximum(count, 1) / CELL_M**2
        return Raster(self._coarse, np.where(known, density, np.nan))


@kernel
def _flag_footprint(
    cells: EvidenceGrid,
    brushed: Floats,
    x: float,
    y: float,
    body_radius: float,
    tool_radius: float,
    grams: float,
) -> int:
    """Flag the cells under the robot, and divide `grams` among the newly brushed ones.

    `x`, `y`, `body_radius` and `tool_radius` are in cells. Returns the newly brushed cell count.
    """
    _, _, _, flags, tile_flags = cells
    reach = max(body_radius, tool_radius)
    new_cells = np.empty((int(2 * reach + 2) ** 2, 2), np.int64)
    count = 0
    for row in range(max(int(y - reach), 0), min(int(y + reach) + 1, flags.shape[0])):
        for column in range(max(int(x - reach), 0), min(int(x + reach) + 1, flags.shape[1])):
            distance_sq = (column + 0.5 - x) ** 2 + (row + 0.5 - y) ** 2
            if distance_sq <= body_radius**2:
                if flags[row, column] & LOW_OBSTACLE:
                    flags[row, column] &= ALL_FLAGS ^ LOW_OBSTACLE
                    tile_flags[row // TILE, column // TILE] |= NEEDS_CLEARANCE | NEEDS_SEND
                flags[row, column] |= PASSED
            if distance_sq <= tool_radius**2 and not flags[row, column] & BRUSHED:
                flags[row, column] |= BRUSHED
                new_cells[count, 0], new_cells[count, 1] = row // COARSE, column // COARSE
                count += 1
    for cell in range(count):
        brushed[new_cells[cell, 0], new_cells[cell, 1], _COUNT] += 1
        brushed[new_cells[cell, 0], new_cells[cell, 1], _GRAMS] += grams / count
    return count


@kernel
def _propagate_measurement(
    traction: Floats,
    prior: Floats,
    nearest: Floats,
    cells: EvidenceGrid,
    x: float,
    y: float,
    measured: float,
) -> None:
    """Assign `measured`, taken at (`x`, `y`), to the lattice cells with no closer measurement.

    A measurement that agrees with `prior` restores the prior's values, whose edges are finer.
    """
    if not (0 <= x < traction.shape[1] and 0 <= y < traction.shape[0]):
        return
    matches_prior = abs(prior[int(y), int(x)] - measured) < _TRACTION_TOLERANCE
    radius = _TRACTION_RADIUS_M / (COARSE * CELL_M)
    for row in range(max(int(y - radius), 0), min(int(y + radius) + 1, traction.shape[0])):
        for column in range(max(int(x - radius), 0), min(int(x + radius) + 1, traction.shape[1])):
            distance_m = math.sqrt((column + 0.5 - x) ** 2 + (row + 0.5 - y) ** 2) * COARSE * CELL_M
            if distance_m < nearest[row, column, _DISTANCE]:
                nearest[row, column, _DISTANCE] = distance_m
                nearest[row, column, _MEASURED] = measured
                value = prior[row, column] if matches_prior else measured
                if abs(traction[row, column] - value) >= _TRACTION_TOLERANCE:
                    traction[row, column] = value
                    cells.tile_flags[row * COARSE // TILE, column * COARSE // TILE] |= NEEDS_SEND
