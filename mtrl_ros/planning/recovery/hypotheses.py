"""Finds floor that only obstacle hypotheses (finite-cost cells) block, and paths through them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.raster import EIGHT_CONNECTIVITY, GridWindow
from mtrl_ros.learning.routing import RouteValues
from mtrl_ros.mapping.cells import COARSE, downsample_any, upsample_mask
from mtrl_ros.mapping.components import label_components
from mtrl_ros.mapping.grid_graph import MOVES, GridGraph
from mtrl_ros.mapping.update import CELL_M, FADED_COST, FRESH_COST, INFERRED_COST
from mtrl_ros.planning.costmap.costmap import Costmap

_SEARCH_RADIUS_M = 3.0  # Hypotheses further from the robot are handled later.
_MARGIN_M = 0.6  # Margin around a hypothesis in which a path is sought, so that the body can pass.
_MAX_DETOUR_M = 5.0  # Floor that is connected only beyond this distance also counts as blocked.
_MIN_GAIN_M2 = 0.1
# A shape that was fitted to one or two contacts may be this much too wide.
_SHAPE_TOLERANCE_M = 0.07
_MAX_GAP_ATTEMPTS = 2  # Bumps allowed at one gap. The first may reveal its true position.
_MAX_PET_LENGTH_M = 0.9  # A longer obstacle is furniture, and not worth another bump.
# Makes a path intrude into a hypothesis as little as possible.
_INTRUSION_PENALTY_PER_M2 = 10_000.0


class Barrier(NamedTuple):
    """A group of obstacle hypotheses that together block access to some floor."""

    window: GridWindow
    cost: float  # The highest cost that must be crossed.
    position: Floats  # A point on the hypotheses.


def open_gaps(costmap: Costmap, position: Floats, min_area_m2: float = _MIN_GAIN_M2) -> bool:
    """Add an override past each hypothesis near `position` that blocks access to floor.

    Only a contact can refute such an override. `min_area_m2` is the smallest area to open, measured
    in positions of the robot's centre. Returns whether any override was added to `costmap`.
    """
    grid_window, required_m, has_override = costmap.window, costmap.field.edge_clearance_m, False
    for window in _find_hypothesis_windows(
        costmap, grid_window.crop_to_points(position[None], _SEARCH_RADIUS_M), INFERRED_COST
    ):
        has_clearance = costmap.field.clearance_m[grid_window.get_slices(window)] >= required_m
        if label_components(has_clearance)[1] < 2:
            continue
        wider = grid_window.crop_to_points(position[None], _MAX_DETOUR_M).union(window)
        labels = label_components(
            costmap.field.clearance_m[grid_window.get_slices(wider)] >= required_m
        )[0]
        robot_labels = labels[wider.get_slices(wider.crop_to_points(position[None], required_m))]
        is_large = np.bincount(labels.ravel()) * CELL_M**2 >= min_area_m2
        labels = labels[wider.get_slices(window)]
        reachable_mask = has_clearance & (
            labels == np.bincount(robot_labels[robot_labels > 0], minlength=1).argmax()
        )
        has_override |= _open_gap(
            costmap,
            window,
            reachable_mask,
            has_clearance & ~reachable_mask & is_large[labels],
            INFERRED_COST,
        )
    return has_override


def find_cells_within_tolerance(costmap: Costmap, window: GridWindow, reachable_mask: Mask) -> Mask:
    """Return the cells of `window` that join `reachable_mask` if hypotheses there are too wide.

    The hypotheses in `costmap` are shrunk by up to `_SHAPE_TOLERANCE_M`.
    """
    slices, required_m = costmap.window.get_slices(window), costmap.field.edge_clearance_m
    hypothesised = _get_hypothesis_mask(costmap, window, FRESH_COST)
    if not hypothesised.any():
        return hypothesised
    distance_m = _compute_distance_m(hypothesised)
    tight = (distance_m > required_m - _SHAPE_TOLERANCE_M) & (distance_m < required_m + CELL_M)
    tight &= _compute_optimistic_clearance(costmap, window, FRESH_COST) >= required_m - CELL_M / 2
    labels = label_components(tight | (costmap.field.clearance_m[slices] >= required_m))[0]
    return np.asarray(np.isin(labels, labels[reachable_mask]) & ~reachable_mask)


def open_gap_to(costmap: Costmap, window: GridWindow, reachable_mask: Mask, goal: Floats) -> bool:
    """Add an override from `reachable_mask`, on `window`, to `goal`. Return whether it was added.

    `goal` is the centre of a cell from `find_cells_within_tolerance`.
    """
    target_mask = window.compute_disc_mask(goal, CELL_M / 2)
    return _open_gap(
        costmap,
        window,
        reachable_mask,
        target_mask,
        FRESH_COST,
        _SHAPE_TOLERANCE_M,
        _MAX_GAP_ATTEMPTS,
    )


def find_barriers(costmap: Costmap, reachable_mask: Mask, target_mask: Mask) -> Iterator[Barrier]:
    """Yield the finite-cost barriers between lattice masks `reachable_mask` and `target_mask`."""
    lattice = costmap.lattice.window
    for window in _find_hypothesis_windows(costmap, costmap.window, FRESH_COST):
        starts, ends = (
            upsample_mask(mask[lattice.get_slices(window.coarsen(COARSE))], COARSE)
            for mask in (reachable_mask, target_mask)
        )
        if not (starts.any() and ends.any()):
            continue
        has_clearance = (
            costmap.field.clearance_m[costmap.window.get_slices(window)]
            >= costmap.field.min_clearance_m
        )
        for cost in (FADED_COST, FRESH_COST):
            passable = (
                _compute_optimistic_clearance(costmap, window, cost)
                >= costmap.field.edge_clearance_m - CELL_M / 2
            )
            labels = label_components(passable)[0]
            shared_labels = np.intersect1d(labels[starts & passable], labels[ends & passable])
            if (crossed := np.isin(labels, shared_labels) & ~has_clearance).any():
                yield Barrier(
                    window, cost, window.compute_centres(*np.nonzero(crossed)).mean(axis=0)
                )
                break


def find_movable_barriers(costmap: Costmap, min_area_m2: float) -> Iterator[Barrier]:
    """Yield pet-sized obstacles with old contacts that cover at least `min_area_m2` of floor."""
    for window in _find_hypothesis_windows(costmap, costmap.window, FADED_COST):
        slices = costmap.window.get_slices(window)
        cost = costmap.cost[slices]
        gap_m = costmap.field.edge_clearance_m - costmap.robot.tool.width_m / 2
        hypothesised = (cost > 0) & (cost <= FADED_COST) & costmap.seen[slices]
        points = window.compute_centres(*np.nonzero(hypothesised))
        if (hypothesised & (cost == FADED_COST)).any() and np.ptp(
            points, axis=0
        ).max() < _MAX_PET_LENGTH_M:
            hidden = ndimage.distance_transform_edt(~hypothesised) * CELL_M <= gap_m
            if np.count_nonzero(hidden & costmap.mapped[slices]) * CELL_M**2 >= min_area_m2:
                yield Barrier(window, FADED_COST, points.mean(axis=0))


def override_barrier(costmap: Costmap, barrier: Barrier) -> None:
    """Plan in `costmap` as if `barrier` were gone. Driving at its centre costs one bump at most."""
    costmap.add_override(
        barrier.window, _compute_optimistic_clearance(costmap, barrier.window, barrier.cost)
    )


def _get_hypothesis_mask(costmap: Costmap, window: GridWindow, max_cost: float) -> Mask:
    cost = costmap.cost[costmap.window.get_slices(window)]
    return np.asarray((cost > 0) & (cost <= max_cost))


def _find_hypothesis_windows(
    costmap: Costmap, search_window: GridWindow, max_cost: float
) -> list[GridWindow]:
    """Return a window of whole lattice cells around each group of hypotheses up to `max_cost`."""
    lattice = costmap.lattice.window
    coarse = lattice.intersection(search_window.resample(lattice.cell_m))
    hypothesised = _get_hypothesis_mask(costmap, coarse.subdivide(COARSE), max_cost)
    if not hypothesised.any():
        return []
    margin = round(_MARGIN_M / lattice.cell_m)
    groups = label_components(
        ndimage.maximum_filter(downsample_any(hypothesised, COARSE), margin | 1)
    )[0]
    return [
        lattice.intersection(coarse.get_subwindow(*box).pad(margin // 2)).subdivide(COARSE)
        for box in ndimage.find_objects(groups)
    ]


def _compute_optimistic_clearance(costmap: Costmap, window: GridWindow, max_cost: float) -> Floats:
    """Return the clearance in `window` without its hypotheses of up to `max_cost`."""
    wider = costmap.window.intersection(
        window.pad(round(2 * costmap.field.edge_clearance_m / CELL_M))
    )
    cost = costmap.cost[costmap.window.get_slices(wider)]
    solid = cost > 0
    solid[wider.get_slices(window)] = cost[wider.get_slices(window)] > max_cost
    # Range noise makes a surface slightly thicker in the grid than it is.
    distance_m = _compute_distance_m(solid)[wider.get_slices(window)]
    return np.where(
        distance_m > 0, np.minimum(distance_m + CELL_M / 4, 2 * costmap.field.edge_clearance_m), 0.0
    )


def _open_gap(
    costmap: Costmap,
    window: GridWindow,
    reachable_mask: Mask,
    target_mask: Mask,
    max_cost: float,
    max_intrusion_m: float = np.inf,
    max_attempts: float = np.inf,
) -> bool:
    """Add an override along the path to `target_mask` that intrudes least into the hypotheses.

    Returns False if none is needed, it intrudes more than `max_intrusion_m`, or `max_attempts`
    have failed there.
    """
    if not (reachable_mask.any() and target_mask.any()):
        return False
    required_m = costmap.field.edge_clearance_m
    optimistic_m = _compute_optimistic_clearance(costmap, window, max_cost)
    hypothesised = _get_hypothesis_mask(costmap, window, max_cost)
    grid = GridGraph(
        window, reachable_mask | target_mask | (optimistic_m >= required_m - CELL_M / 2)
    )
    cells = grid.rows, grid.columns
    intrusion_m = (
        required_m - _compute_distance_m(hypothesised) + _compute_distance_m(~hypothesised)
    ).clip(0)[cells]
    move_costs = (1 + _INTRUSION_PENALTY_PER_M2 * intrusion_m[:, None] ** 2) * np.hypot(*MOVES.T)
    values = RouteValues(grid.graph, move_costs, np.flatnonzero(target_mask[cells]))
    values.solve()
    starts = np.flatnonzero(reachable_mask[cells])
    route = values.route(starts[values.get_values()[starts].argmin()])
    if not len(route) or intrusion_m[route].max() > max_intrusion_m:
        return False
    corridor = np.zeros(window.shape, bool)
    corridor[grid.rows[route], grid.columns[route]] = True
    corridor = ndimage.binary_dilation(corridor, EIGHT_CONNECTIVITY)
    clearance_m = np.minimum(optimistic_m, required_m - _compute_distance_m(corridor)).clip(0)
    planned_m = costmap.field.clearance_m[costmap.window.get_slices(window)]
    opened = corridor & (clearance_m - planned_m > CELL_M / 2)
    if not opened[cells][route].any():
        return False
    # A bump elsewhere in the window is no evidence about this path, and must not end its override.
    opened_points = window.compute_centres(*np.nonzero(opened))
    if costmap.count_failed_overrides(window.crop_to_points(opened_points, 0.0)) >= max_attempts:
        return False
    subwindow = window.crop_to_points(opened_points, required_m)
    costmap.add_override(subwindow, clearance_m[window.get_slices(subwindow)])
    return True


def _compute_distance_m(solid: Mask) -> Floats:
    if not solid.any():
        return np.full(solid.shape, np.inf)
    return np.asarray(ndimage.distance_transform_edt(~solid) * CELL_M)
