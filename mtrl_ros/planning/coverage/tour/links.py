"""Travel times between the ends of strokes, around obstacles and including the turns."""

import math

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.kernels import kernel, lean_kernel
from mtrl_ros.learning.queue import create_queue, push_item, remove_item
from mtrl_ros.mapping.update import CELL_M
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.costmap.distance_field import (
    DistanceField,
    compute_turn_s,
    evaluate_segment,
    get_clearance,
)

# Both are tuned: larger values find better links, for more CPU time.
_MAX_STRAIGHT_M = 1.6  # Ends within this distance are tested for a straight link.
_MARGIN_M = 0.8  # Margin around the ends within which links are sought.
# Added where no link is found, so that the tour avoids it but stays finite.
_NO_LINK_PENALTY_S = 30.0
_MAX_PACE_FACTOR = 3  # Times the minimum pace. It caps the cost of low clearance, and of a detour.
_ADJACENT_M = 0.15  # Ends within about one lattice move count as linked at any clearance.
_SAME_POINT_M = 0.02  # A shorter link has no direction, so it costs one turn instead of two.


def compute_link_times(costmap: Costmap, ends: Floats, outward: Floats) -> Floats:
    """Return the symmetric matrix (n, n) of travel times in `costmap` between `ends` (n, 2).

    `outward` (n, 2) is the direction in which each end is left, or zeros for any direction.
    """
    table = np.full((len(ends), len(ends)), np.inf, np.float32)
    _link_neighbours(costmap, ends, table)
    _complete_table(costmap.field, ends, outward, table)
    return table


def _link_neighbours(costmap: Costmap, ends: Floats, table: Floats) -> None:
    """Assign each lattice state to its nearest end, and link the ends whose states are adjacent."""
    lattice = costmap.lattice
    states = lattice.states[
        lattice.window.get_slices(lattice.window.crop_to_points(ends, _MARGIN_M))
    ]
    states = states[states >= 0]
    states = states[lattice.clearance_m[states] >= costmap.field.min_clearance_m]
    local = np.full(len(lattice.positions) + 1, -1, np.int32)
    local[states] = np.arange(len(states))
    successors, moves_s = (
        local[lattice.graph.successors.take(states, 0)],
        lattice.move_times_s.take(states, 0),
    )
    seeds = local[lattice.find_nearest_states(costmap.field, ends)]
    distances_s, owners = _find_nearest_ends(successors, moves_s, seeds, *create_queue(len(states)))
    _link_across_borders(successors, moves_s, distances_s, owners, table)


@kernel
def _find_nearest_ends(
    successors: Ints, seconds: Floats, seeds: Ints, keys: Floats, items: Ints, slots: Ints
) -> tuple[Floats, Ints]:
    """Run Dijkstra's algorithm from all `seeds`: the state of each end, or -1 if it has none.

    Returns, for each state, the time to its nearest end and that end's index (-1 if unreachable).
    """
    times_s, owners = np.full(len(successors), np.inf), np.full(len(successors), -1)
    for end, state in enumerate(seeds):
        if state >= 0:
            times_s[state], owners[state] = 0.0, end
            push_item(keys, items, slots, int(state), 0.0)
    while items[0]:
        state = int(items[1])
        remove_item(keys, items, slots, state)
        for move in range(successors.shape[1]):
            j, time_s = int(successors[state, move]), times_s[state] + seconds[state, move]
            if j >= 0 and time_s < times_s[j]:
                times_s[j], owners[j] = time_s, owners[state]
                push_item(keys, items, slots, j, time_s)
    return times_s, owners


@kernel
def _link_across_borders(
    successors: Ints, moves_s: Floats, distances_s: Floats, owners: Ints, table: Floats
) -> None:
    for state in range(len(successors)):
        for move in range(successors.shape[1]):
            neighbour = successors[state, move]
            if neighbour >= 0 and min(owners[state], owners[neighbour]) >= 0:
                total = distances_s[state] + moves_s[state, move] + distances_s[neighbour]
                table[owners[state], owners[neighbour]] = min(
                    table[owners[state], owners[neighbour]], total
                )


@lean_kernel
def _may_be_clear(field: DistanceField, x0: float, y0: float, x1: float, y1: float) -> bool:
    """Reject a line whose midpoint is plainly blocked, before its time is integrated."""
    return get_clearance(field, (x0 + x1) / 2, (y0 + y1) / 2) > field.min_clearance_m - CELL_M


@lean_kernel
def _chain_links(table: Floats, via_row: Floats) -> None:
    """Run Floyd-Warshall on `table` in place. `via_row` is a buffer of one row."""
    for via in range(len(table)):
        for j in range(len(table)):
            via_row[j] = table[via, j]
        for i in range(len(table)):
            first_s = table[i, via]
            if first_s < np.inf:
                for j in range(len(table)):
                    total_s = first_s + via_row[j]
                    table[i, j] = total_s if total_s < table[i, j] else table[i, j]


@kernel
def _complete_table(field: DistanceField, ends: Floats, outward: Floats, table: Floats) -> None:
    """Add straight links to `table`, chain links by Floyd-Warshall, and add the turn times."""
    count, pace = len(ends), field.min_pace_s_m
    straight = np.zeros((count, count), np.bool_)
    for i in range(count):
        table[i, i] = 0
        for j in range(i):
            x0, y0, x1, y1 = ends[i, 0], ends[i, 1], ends[j, 0], ends[j, 1]
            length_m = math.sqrt((x1 - x0) ** 2 + (y1 - y0) ** 2)
            time_s = max(min(table[i, j], table[j, i]), length_m * pace)
            if (length_m < _MAX_STRAIGHT_M or time_s < np.inf) and (
                length_m < _ADJACENT_M or _may_be_clear(field, x0, y0, x1, y1)
            ):
                direct_s, min_clearance_m = evaluate_segment(field, x0, y0, x1, y1)
                if min_clearance_m >= field.min_clearance_m or length_m < _ADJACENT_M:
                    time_s, straight[i, j] = (
                        min(direct_s, length_m * pace * _MAX_PACE_FACTOR),
                        True,
                    )
            table[i, j] = table[j, i] = time_s
    _chain_links(table, np.empty(count, np.float32))
    for i in range(count):
        table[i, i] = np.inf
        for j in range(i):
            dx, dy = ends[j, 0] - ends[i, 0], ends[j, 1] - ends[i, 1]
            ax, ay, bx, by = (
                outward[i, 0],
                outward[i, 1],
                -outward[j, 0],
                -outward[j, 1],
            )
            length_m = math.sqrt(dx * dx + dy * dy)
            time_s = min(table[i, j], _MAX_PACE_FACTOR * length_m * pace + _NO_LINK_PENALTY_S)
            if length_m < _SAME_POINT_M:
                time_s += compute_turn_s(field, ax, ay, bx, by)
            else:
                time_s += compute_turn_s(field, ax, ay, dx, dy) + compute_turn_s(
                    field, dx, dy, bx, by
                )
                time_s += 0 if straight[i, j] else field.turn_s_rad
            table[i, j] = table[j, i] = time_s
