"""Splits a large floor into sections that are cleaned one after another.

The planning cost of a section is then independent of the building's size.
"""

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import EIGHT_CONNECTIVITY
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.costmap.lattice import STEP_M
from mtrl_ros.planning.coverage.tour.lanes import estimate_main_direction
from mtrl_ros.planning.coverage.tour.links import compute_link_times
from mtrl_ros.planning.coverage.tour.ordering import find_tour

# Measured in positions of the robot's centre. Larger sections give better tours, but take more CPU
# time.
_MAX_SECTION_M2 = 50.0
_MIN_SECTION_M2 = 6.0  # A smaller remnant of a cut joins a neighbouring section.
_OFF_CENTRE_COST = 0.2  # Small, so that it only breaks ties between cuts that cross similar floor.


def find_sections(
    costmap: Costmap, reachable: Mask, start: Floats, finish: Floats
) -> tuple[Ints, Floats]:
    """Partition the `reachable` lattice states, and order the sections from `start` to `finish`.

    Returns each lattice cell's section index in cleaning order, and one point (n, 2) per section.
    """
    lattice = costmap.lattice
    states = np.flatnonzero(reachable)
    if len(states) * STEP_M**2 <= _MAX_SECTION_M2:
        return np.zeros(lattice.window.shape, np.int64), start[None]
    direction = estimate_main_direction(costmap.field.clearance_m)
    rotated = Pose(0.0, 0.0, -direction).transform_points(lattice.centres)
    sections, pending = [], [states]
    while pending:
        states = pending.pop()
        if len(states) * STEP_M**2 <= _MAX_SECTION_M2:
            sections.append(states)
            continue
        side = _find_narrowest_cut(rotated[states])
        for half in (states[side], states[~side]):
            rows, columns = lattice.rows[half], lattice.columns[half]
            rows, columns = rows - rows.min(), columns - columns.min()
            floor = np.zeros((rows.max() + 1, columns.max() + 1), bool)
            floor[rows, columns] = True
            components = ndimage.label(floor, EIGHT_CONNECTIVITY)[0][rows, columns]
            sizes = np.bincount(components)
            large = np.flatnonzero(
                sizes * STEP_M**2 >= min(_MIN_SECTION_M2, sizes.max() * STEP_M**2)
            )
            pending += [half[components == component] for component in large]
    centres = np.array([_find_central_point(lattice.positions[section]) for section in sections])
    ends = np.concatenate((centres.repeat(2, axis=0), [start, finish]))
    order = find_tour(compute_link_times(costmap, ends, np.zeros_like(ends)), 0, 0)[1:-1:2] // 2
    labels = np.full(len(lattice.positions), -1)
    for index, section in enumerate(order):
        labels[sections[section]] = index
    return _propagate_labels(costmap, labels), centres[order]


def _find_narrowest_cut(points: Floats) -> Mask:
    """Return a mask of the `points` on one side of the cut across least floor, usually at a door.

    The cut is parallel to either axis, within the interquartile range of the points.
    """
    options = []
    for along in points.T:
        low, high = np.quantile(along, (0.25, 0.75))
        crossed, edges = np.histogram(along, max(int((high - low) / (2 * STEP_M)), 1), (low, high))
        width = edges[1] - edges[0]
        off_centre = np.linspace(-1, 1, len(crossed)) ** 2
        cost = crossed / width * (1 + _OFF_CENTRE_COST * off_centre)
        options.append((cost.min(), along < edges[cost.argmin()] + width / 2))
    return min(options, key=lambda option: option[0])[1]


def _find_central_point(points: Floats) -> Floats:
    """Return the one of `points` nearest to their mean, which itself may not be on the floor."""
    return np.asarray(points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()])


def _propagate_labels(costmap: Costmap, labels: Ints) -> Ints:
    """Extend `labels` to connected states, then give every other cell the nearest label."""
    lattice = costmap.lattice
    successors, open_moves = lattice.graph.successors, np.isfinite(lattice.move_times_s)
    frontier = np.flatnonzero(labels >= 0)
    while len(frontier):
        rows, moves = np.nonzero(open_moves[frontier] & (labels[successors[frontier]] < 0))
        reached = successors[frontier[rows], moves]
        labels[reached] = labels[frontier[rows]]
        frontier = np.unique(reached)
    grid = np.full(lattice.window.shape, -1)
    grid[lattice.rows, lattice.columns] = labels
    nearest = ndimage.distance_transform_edt(grid < 0, return_distances=False, return_indices=True)
    return np.asarray(grid[tuple(nearest)])
