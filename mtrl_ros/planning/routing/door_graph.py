"""An abstract graph of the unobserved doors over the lattice, and the viewpoint of each door."""

import math
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.kernels import kernel
from mtrl_ros.learning.routing import RouteValues
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.costmap.distance_field import DistanceField, evaluate_segment

# A door is visible within this range, along a line with this clearance.
_VIEW_RANGE_M, _VIEW_CLEARANCE_M = 6.0, 0.1
MOVES_PER_VIEW = 3  # The grid is not updated more often than this.


class Viewpoint(NamedTuple):
    """The first state on the route to a door from which that door is visible."""

    state: int
    visible: Mask  # By door: visible from `state`, or on the route to it.


class DoorGraph:
    """A graph whose nodes are the doors, then the goal. An edge is a route through no other door.

    `door_by_state` has each lattice state's door, or -1. `states` has one lattice state for each
    node, and `edge_times_s` is (nodes, nodes).
    """

    def __init__(
        self, costmap: Costmap, moves_s: Floats, door_by_state: Ints, doors: Ints, goal: int
    ) -> None:
        self._costmap, self._moves_s, self._door_by_state = costmap, moves_s, door_by_state
        self.states, self.backups = np.r_[doors, goal], 0
        lattice = costmap.lattice
        sources, moves, entered = find_door_entries(costmap, door_by_state)
        closed_s = moves_s.copy()
        closed_s[sources, moves] = np.inf
        self._to_go_s = np.empty((len(self.states), len(door_by_state)), np.float32)
        for node, state in enumerate(self.states):
            own_entries = tuple(
                index[entered == door_by_state[state]] for index in (sources, moves)
            )
            closed_s[own_entries] = moves_s[own_entries]
            values = RouteValues(lattice.graph, closed_s, np.array([state]))
            values.solve()
            self._to_go_s[node] = values.get_values()
            self.backups += values.backups
            closed_s[own_entries] = np.inf
        self.edge_times_s = self._to_go_s[:, self.states].T.copy()
        np.fill_diagonal(self.edge_times_s, np.inf)

    def get_times_from(self, state: int) -> Floats:
        """Return the time from the lattice `state` to each node, through no other door."""
        return self._to_go_s[:, state]

    def find_shortest_times(self, state: int, is_open: Mask) -> tuple[Floats, Ints]:
        """Return the time from `state` to each node, and the state where its last leg starts.

        Routes may pass through the doors of the mask `is_open`.
        """
        times_s, leg_starts = self.get_times_from(state).copy(), np.full(len(self.states), state)
        pending = np.flatnonzero(is_open).tolist()
        while pending:
            pending.remove(door := min(pending, key=times_s.__getitem__))
            through_s = times_s[door] + self.edge_times_s[door]
            is_faster = through_s < times_s
            times_s[is_faster], leg_starts[is_faster] = through_s[is_faster], self.states[door]
        return times_s, leg_starts

    def find_viewpoint(self, state: int, door: int) -> Viewpoint:
        """Return the viewpoint of `door` on the route from the lattice `state`."""
        lattice = self._costmap.lattice
        arrays = lattice.graph.successors, self._moves_s, self._to_go_s[door], lattice.positions
        doors = lattice.positions[self.states[:-1]]
        return Viewpoint(*_advance_until_visible(self._costmap.field, *arrays, doors, state, door))


def find_door_entries(costmap: Costmap, door_by_state: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the source state, move index and door of each lattice move that enters a door.

    `door_by_state` has the door of each state of the lattice of `costmap`, or -1.
    """
    successors = costmap.lattice.graph.successors
    near = np.unique(successors[door_by_state >= 0])
    near = near[near >= 0]
    entered = np.where(successors[near] < 0, -1, door_by_state[successors[near]])
    rows, moves = np.nonzero((entered >= 0) & (entered != door_by_state[near, None]))
    return near[rows], moves, entered[rows, moves]


@kernel
def mark_visible_doors(field: DistanceField, point: Floats, doors: Floats, seen: Mask) -> None:
    """Set `seen` for the `doors` (n, 2) that are visible from `point` in `field`."""
    for door in range(len(doors)):
        line = point[0], point[1], doors[door, 0], doors[door, 1]
        if not seen[door] and math.hypot(line[2] - line[0], line[3] - line[1]) <= _VIEW_RANGE_M:
            seen[door] = evaluate_segment(field, *line)[1] >= _VIEW_CLEARANCE_M


@kernel
def _advance_until_visible(
    field: DistanceField,
    successors: Ints,
    moves_s: Floats,
    to_go_s: Floats,
    positions: Floats,
    doors: Floats,
    state: int,
    door: int,
) -> tuple[int, Mask]:
    seen = np.zeros(len(doors), np.bool_)
    for _ in range(len(positions)):
        mark_visible_doors(field, positions[state], doors, seen)
        if seen[door] or to_go_s[state] == 0:
            break
        for _ in range(MOVES_PER_VIEW):
            current, best_s = state, np.inf
            for move in range(successors.shape[1]):
                successor = successors[current, move]
                if successor >= 0 and to_go_s[successor] < to_go_s[current]:
                    total_s = moves_s[current, move] + to_go_s[successor]
                    if total_s < best_s:
                        state, best_s = int(np.int64(successor)), total_s
    seen[door] = True
    return state, seen
