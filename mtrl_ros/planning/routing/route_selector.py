"""Selects which of the unobserved doors a route should rely on."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.learning import exploration
from mtrl_ros.learning.routing import RouteValues
from mtrl_ros.mapping.cells import COARSE
from mtrl_ros.mapping.doors import POLICIES, DoorForecast, DoorPriors, RouteChoice
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.costmap.lattice import STEP_M
from mtrl_ros.planning.routing.door_graph import DoorGraph, find_door_entries
from mtrl_ros.planning.routing.door_observations import DoorObservations
from mtrl_ros.planning.routing.lookahead import InformationValue, Lookahead, RouteCandidate
from mtrl_ros.planning.routing.scenarios import sample_scenarios, solve_scenarios

_DOOR_DILATION_CELLS = 5  # Doors are dilated along the walls, so that no route bypasses one there.
# A route within this time of a scenario's best is optimal up to lattice rounding.
_TIE_TOLERANCE_S = 1.0

ValuePriors = tuple[Floats | None, Floats | None]  # Q-bar and s_Q over past days, by state and move


class RouteDecision(NamedTuple):
    """A lattice route, the mask of doors that it must avoid, and the evaluated candidates."""

    route: Ints
    excluded: Mask
    choices: list[RouteChoice]


class RouteSelector:
    """Evaluates routes over door scenarios from the forecast, given today's observations."""

    def __init__(self, costmap: Costmap, priors: DoorPriors, levels: int) -> None:
        self._costmap, self._priors, self._levels = costmap, priors, levels
        self.observations = DoorObservations(costmap, priors.cells)
        self.backups = 0
        self.branches = 0
        lattice, labels = costmap.lattice, self.observations.labels
        if len(priors.cells):
            clearance_m = costmap.field.clearance_m[COARSE // 2 :: COARSE, COARSE // 2 :: COARSE]
            by_wall = (labels < 0) & (clearance_m < costmap.field.min_clearance_m + STEP_M)
            labels = np.where(by_wall, ndimage.maximum_filter(labels, _DOOR_DILATION_CELLS), labels)
        self._door_by_state = labels[lattice.rows, lattice.columns]
        self._undilated_doors = self.observations.labels[lattice.rows, lattice.columns]
        self._entries = find_door_entries(costmap, self._door_by_state)
        self._unavoidable: dict[int, bool] = {}
        self.is_diverted = False  # True once an obstacle unknown to the memory has forced a detour.

    @property
    def unobserved(self) -> Mask:
        return np.isnan(self.observations.door_states)

    def find_likely_closed(self) -> Mask:
        """Return a mask of the unobserved doors that are more likely closed than open."""
        return self.unobserved & (
            self._priors.forecast.condition_on(self.observations.door_states).compute_marginals()
            > 0.5
        )

    def find_entry_states(self, doors: Mask) -> Ints:
        """Return the states that have a move into a door of the mask `doors`."""
        return np.unique(self._entries[0][doors[self._entries[2]]])

    def block_doors(self, moves_s: Floats, excluded: Mask, states: Ints | None = None) -> Floats:
        """Return a copy of `moves_s` in which the moves into `excluded` doors take infinite time.

        `moves_s` has one row for each of `states`, or by default for every state.
        """
        moves_s = moves_s.copy()
        if excluded.any():
            sources, moves, doors = self._entries
            entering = np.zeros(self._costmap.lattice.move_times_s.shape, bool)
            entering[sources, moves] = excluded[doors]
            moves_s[entering if states is None else entering[states]] = np.inf
        return moves_s

    def count_crossed_doors(self, states: Ints, doors: Mask) -> int:
        """Return how many doors of the mask `doors` contain any of `states`."""
        return int(np.count_nonzero(np.isin(np.flatnonzero(doors), self._undilated_doors[states])))

    def select_route(
        self, moves_s: Floats, start: int, goal: int, value_priors: ValuePriors = (None, None)
    ) -> RouteDecision:
        """Return the route from the state `start` to the state `goal`, chosen by the policy.

        `moves_s` are the lattice's move times, with unobserved doors open. `value_priors` are the
        stored Q-bar and s_Q, from which the value iteration starts.
        """
        no_doors = np.zeros_like(self.unobserved)
        optimistic = RouteDecision(self._find_route(moves_s, no_doors, start, goal), no_doors, [])
        if not self.unobserved.any():
            return optimistic
        on_route = np.intersect1d(
            self._door_by_state[optimistic.route], np.flatnonzero(self.unobserved)
        )
        # Such a route is optimal in every scenario that has a route, so its s_Q is 0.
        if all(self._is_unavoidable(door, optimistic.route) for door in on_route.tolist()):
            return optimistic
        doors, graph = self._build_door_graph(moves_s, goal)
        forecast = self._priors.forecast.condition_on(self.observations.door_states)
        closed, policy = sample_scenarios(forecast)[:, doors], self._priors.policy
        mean_s, deviation_s = (
            None if values is None else np.fmin.reduce(values[graph.states], axis=1)
            for values in value_priors
        )
        to_go_s, backups = solve_scenarios(graph.edge_times_s, closed, mean_s, deviation_s)
        # Assume that the goal is reachable: drop the scenarios in which it is not.
        scenarios = np.flatnonzero((graph.get_times_from(start) + to_go_s).min(axis=1) < np.inf)
        leaf_values_s = to_go_s
        if not policy.use_mean:  # Beyond the lookahead, every door is assumed open.
            leaf_values_s = solve_scenarios(
                graph.edge_times_s, np.zeros_like(closed[:1]), None, None
            )[0]
            leaf_values_s = np.where(to_go_s < np.inf, leaf_values_s, np.inf)
        lookahead = Lookahead(
            graph, closed, leaf_values_s, self._compute_information_value(forecast, doors), policy
        )
        candidates = (
            lookahead.rank_candidates(start, scenarios, self._levels) if len(scenarios) else []
        )
        self.backups += graph.backups + backups
        self.branches += lookahead.branches
        for candidate in self._order_candidates(candidates):
            excluded = self.unobserved
            excluded[doors[_find_route_doors(candidate, graph, to_go_s[scenarios])]] = False
            route = self._find_route(moves_s, excluded, start, goal)
            # Reject a candidate whose best route does not pass through its door.
            if len(route) and (
                candidate.node == len(doors) or doors[candidate.node] in self._door_by_state[route]
            ):
                choices = [
                    self._record_choice(other, candidate, graph, start) for other in candidates
                ]
                return RouteDecision(route, excluded, choices if len(candidates) > 1 else [])
            candidates = [other for other in candidates if other is not candidate]
        return optimistic

    def _compute_information_value(self, forecast: DoorForecast, doors: Ints) -> InformationValue:
        probability = forecast.compute_marginals()
        persistence = (
            forecast.weights
            @ forecast.variances
            / np.maximum(probability * (1 - probability), 1e-6)
        )
        # This situation recurs no more often than today's least likely door observation.
        likelihoods = np.abs(
            1 - self.observations.door_states - self._priors.forecast.compute_marginals()
        )
        recurrence = 0.0 if self.is_diverted else np.fmin.reduce(likelihoods, initial=1)
        return InformationValue(
            persistence[doors], self._priors.payback_sessions[doors] * recurrence
        )

    def _find_route(self, moves_s: Floats, excluded: Mask, start: int, goal: int) -> Ints:
        graph = self._costmap.lattice.graph
        values = RouteValues(
            graph,
            self.block_doors(moves_s, excluded) if excluded.any() else moves_s,
            np.array([goal]),
        )
        route = values.route(start)
        self.backups += values.backups
        return route

    def _is_unavoidable(self, door: int, route: Ints) -> bool:
        """Return whether `route` has no alternative to `door`. Cached, since a clean asks often."""
        if door not in self._unavoidable:
            excluded = np.arange(len(self.unobserved)) == door
            detour = self._find_route(
                self._costmap.lattice.move_times_s, excluded, route[0], route[-1]
            )
            if door in self._door_by_state[route[[0, -1]]]:
                return False  # This cannot be decided from inside the door.
            self._unavoidable[door] = not len(detour)
        return self._unavoidable[door]

    def _build_door_graph(self, moves_s: Floats, goal: int) -> tuple[Ints, DoorGraph]:
        """Return the unobserved doors that are passable on the lattice, and their graph."""
        positions, doors, states = self._costmap.lattice.positions, [], []
        usable = np.flatnonzero(self._undilated_doors >= 0)
        usable = usable[np.isfinite(moves_s[usable]).any(axis=1)]
        for door in np.flatnonzero(self.unobserved):
            if len(inside := usable[self._undilated_doors[usable] == door]):
                doors.append(door)
                states.append(
                    inside[
                        np.hypot(*(positions[inside] - positions[inside].mean(axis=0)).T).argmin()
                    ]
                )
        node_by_door = np.full(len(self.unobserved) + 1, -1)
        node_by_door[doors] = np.arange(len(doors))
        graph = DoorGraph(
            self._costmap, moves_s, node_by_door[self._door_by_state], np.array(states, int), goal
        )
        return np.array(doors, int), graph

    def _order_candidates(self, candidates: list[RouteCandidate]) -> list[RouteCandidate]:
        """Move to the front the candidate that a DEVS policy draws, if such a policy is set."""
        policy = self._priors.policy
        if (
            not candidates
            or (devs := exploration.DEVS_POLICIES.get(POLICIES[policy.exploration])) is None
        ):
            return candidates
        values = np.array([-candidate.expected_s for candidate in candidates])
        deviations = np.array(
            [candidate.deviation_s * policy.use_deviation for candidate in candidates]
        )
        draws = np.random.default_rng((policy.seed, int(self.unobserved.sum()))).random(2)
        first = exploration.select_action(
            devs, values, deviations, policy.epsilon, policy.temperature_s, draws
        )
        return [candidates[first], *candidates[:first], *candidates[first + 1 :]]

    def _record_choice(
        self, candidate: RouteCandidate, selected: RouteCandidate, graph: DoorGraph, start: int
    ) -> RouteChoice:
        positions = self._costmap.lattice.positions
        has_door = candidate.node < len(graph.states) - 1
        statistics = (
            candidate.closed_probability,
            candidate.mean_s,
            candidate.deviation_s,
            candidate.expected_s,
            candidate.information_s,
        )
        (x, y), (door_x, door_y) = positions[start], positions[graph.states[candidate.node]]
        return RouteChoice(0, x, y, door_x, door_y, has_door, *statistics, candidate is selected)


def _find_route_doors(candidate: RouteCandidate, graph: DoorGraph, to_go_s: Floats) -> list[int]:
    """Return the doors of the most common route on from `candidate`, in its best scenarios."""
    goal = len(graph.states) - 1
    if candidate.node == goal:
        return []
    regret_s = to_go_s[:, candidate.node] - (
        graph.get_times_from(candidate.leg_start) + to_go_s
    ).min(axis=1)
    best_values_s = to_go_s[regret_s <= regret_s.min() + _TIE_TOLERANCE_S]
    nodes = [np.full(len(best_values_s), candidate.node)]
    for _ in range(goal):
        if (nodes[-1] == goal).all():
            break
        next_nodes = (graph.edge_times_s[nodes[-1]] + best_values_s).argmin(axis=1)
        nodes.append(np.where(nodes[-1] == goal, goal, next_nodes))
    route = Counter(zip(*(step.tolist() for step in nodes), strict=True)).most_common(1)[0][0]
    return [node for node in route if node != goal]
