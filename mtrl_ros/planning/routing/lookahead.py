"""Selects the next door by a lookahead over door observations, with Q-bar at the leaves.

A candidate is to drive to one unobserved door, and through it if it is open. Its Q in a scenario is
the time to the goal if the scenario is known from then on. Q-bar and s_Q are the mean and deviation
of Q over the scenarios (Tanaka and Yamamura, eq. 6 and 7). The robot will not know the scenario, so
each further level partitions the scenarios by what the candidate's viewpoint shows, and selects
again in each part. Q-bar is a lower bound on the result, so it is used for pruning. Where s_Q is
near 0, Q-bar is the result.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.mapping.doors import RoutePolicy
from mtrl_ros.planning.routing.door_graph import DoorGraph, Viewpoint

TURN_BACK_S = 3.0  # Time to stop, turn around and accelerate again.
_NEGLIGIBLE_S = 0.5  # About the standard error of a mean over the scenarios.
_MIN_SCENARIOS = 6  # A search over fewer would overfit, as if the robot knew the scenario.
_MAX_BRANCHES = 150  # Per level of the search; bounds the decision time.
_NO_ROUTE_S = 1e6  # A finite stand-in for a route that does not exist.


class InformationValue(NamedTuple):
    """By door, the factors of an observation's value for later sessions."""

    # Fraction of an observation's innovation expected to persist to the next session.
    persistence: Floats
    sessions: Floats  # Number of sessions that can benefit.


@dataclass
class RouteCandidate:
    """A graph node to drive to: an unobserved door, or the goal if no such door lies between."""

    node: int
    reach_s: float
    leg_start: int  # The state where the last leg starts.
    closed_probability: float
    mean_s: float  # Q-bar
    deviation_s: float  # s_Q
    expected_s: float
    information_s: float = 0.0  # Expected saving in later sessions from observing the door.

    @property
    def cost_s(self) -> float:
        return self.expected_s - self.information_s


class Lookahead:
    """Evaluates route candidates over door scenarios.

    `closed` is (scenarios, doors), and `to_go_s` is (scenarios, nodes).
    """

    def __init__(
        self,
        graph: DoorGraph,
        closed: Mask,
        to_go_s: Floats,
        information: InformationValue,
        policy: RoutePolicy,
    ) -> None:
        self._graph, self._closed, self._to_go_s = graph, closed, to_go_s
        self._information, self._policy = information, policy
        self._approaches: dict[tuple[int, int], tuple[Viewpoint, Floats]] = {}
        self._branch_budget = 0
        self.branches = 0

    def rank_candidates(self, state: int, scenarios: Ints, levels: int) -> list[RouteCandidate]:
        """Return the candidates from `state` over `scenarios`, best first.

        The search deepens up to `levels`; the deepest one within the branch budget counts.
        """
        seen = np.zeros(self._closed.shape[1], bool)
        candidates: list[RouteCandidate] = []
        for level in range(1, levels + 1):
            self._branch_budget = _MAX_BRANCHES
            deeper = self._search_candidates(state, seen, scenarios, level)
            self.branches += _MAX_BRANCHES - self._branch_budget
            if self._branch_budget < 0:
                break
            has_converged = [candidate.expected_s for candidate in candidates] == [
                candidate.expected_s for candidate in deeper
            ]
            candidates = deeper
            if has_converged or len(candidates) < 2:
                break
        return candidates

    def _search_candidates(
        self, state: int, seen: Mask, scenarios: Ints, levels: int
    ) -> list[RouteCandidate]:
        self._branch_budget -= 1
        candidates, best_s = self._list_candidates(state, seen, scenarios), math.inf
        for candidate in candidates:
            certain = self._policy.use_deviation and candidate.deviation_s < _NEGLIGIBLE_S
            has_door = candidate.node < len(seen)
            if (
                levels > 1
                and has_door
                and not certain
                and candidate.cost_s < best_s
                and self._branch_budget >= 0
            ):
                candidate.expected_s = self._expand_candidate(
                    candidate, seen, scenarios, levels - 1
                )
            best_s = min(best_s, candidate.cost_s)
        return sorted(candidates, key=lambda candidate: candidate.cost_s)

    def _list_candidates(self, state: int, seen: Mask, scenarios: Ints) -> list[RouteCandidate]:
        closed = self._closed[scenarios]
        reach_s, leg_starts = self._graph.find_shortest_times(state, seen & ~closed[0])
        probabilities = closed.mean(axis=0)
        doors = np.flatnonzero(~seen & (probabilities < 1) & (reach_s[:-1] < reach_s[-1])).tolist()
        candidates = []
        if (direct_s := float(reach_s[-1])) < math.inf:
            candidates.append(
                RouteCandidate(
                    len(seen), direct_s, int(leg_starts[-1]), 0.0, direct_s, 0.0, direct_s
                )
            )
        if not doors:
            return candidates
        onward_s = np.array(
            [self._evaluate_approach(int(leg_starts[door]), door)[1][scenarios] for door in doors]
        )
        values_s = reach_s[doors, None] + onward_s
        means_s, deviations_s = values_s.mean(axis=1), values_s.std(axis=1)
        information_s = self._compute_knowledge_gradient(values_s, closed.T[doors], doors, direct_s)
        # Only sessions like these scenarios benefit.
        information_s *= len(scenarios) / len(self._closed)
        columns = (
            reach_s[doors],
            leg_starts[doors],
            probabilities[doors],
            means_s,
            deviations_s,
            means_s,
        )
        candidates += map(
            RouteCandidate, doors, *(column.tolist() for column in (*columns, information_s))
        )
        return sorted(candidates, key=lambda candidate: candidate.cost_s)

    def _compute_knowledge_gradient(
        self, values_s: Floats, closed: Mask, doors: list[int], direct_s: float
    ) -> Floats:
        """Return the expected saving in later sessions from observing each of `doors`, in seconds.

        An observation shifts its candidate's Q-bar by the persistent part of s_Q that is due to
        that door: down if the door is open, and up if it is closed. That has value if it changes
        the best candidate.
        """
        if not self._policy.use_deviation:
            return np.zeros(len(doors))
        means_s, probabilities = values_s.mean(axis=1), closed.mean(axis=1)
        # The covariance of Q and the door's state: the shift of Q-bar in either direction, times
        # its probability.
        shift_s = self._information.persistence[doors] * (
            (values_s * closed).mean(axis=1) - means_s * probabilities
        )
        best_s, second_s = np.sort(np.r_[means_s, direct_s])[:2]
        gaps_s = np.where(
            means_s > best_s,
            (1 - probabilities) * (means_s - best_s),
            probabilities * min(second_s - best_s, _NO_ROUTE_S),
        )
        return np.asarray(self._information.sessions[doors] * np.maximum(shift_s - gaps_s, 0))

    def _evaluate_approach(self, state: int, door: int) -> tuple[Viewpoint, Floats]:
        """Return the viewpoint of `door`, and each scenario's time beyond that of reaching it."""
        if (state, door) not in self._approaches:
            viewpoint = self._graph.find_viewpoint(state, door)
            onward_s = self._graph.get_times_from(viewpoint.state)
            back_s = (onward_s + self._to_go_s).min(axis=1) + TURN_BACK_S - onward_s[door]
            beyond_s = np.where(self._closed[:, door], back_s, self._to_go_s[:, door])
            self._approaches[state, door] = viewpoint, beyond_s
        return self._approaches[state, door]

    def _expand_candidate(
        self, candidate: RouteCandidate, seen: Mask, scenarios: Ints, levels: int
    ) -> float:
        """Return the expected time of `candidate` if the robot selects again after each outcome."""
        door, graph = candidate.node, self._graph
        viewpoint, beyond_s = self._evaluate_approach(candidate.leg_start, door)
        parts: dict[bytes, list[int]] = {}
        for scenario, outcome in zip(
            scenarios.tolist(), self._closed[scenarios] & viewpoint.visible, strict=True
        ):
            parts.setdefault(outcome.tobytes(), []).append(scenario)
        total_s, seen = 0.0, seen | viewpoint.visible
        for part in map(np.array, parts.values()):
            if len(part) < _MIN_SCENARIOS:
                total_s += beyond_s[part].sum()
                continue
            state, extra_s = int(graph.states[door]), 0.0
            if self._closed[part[0], door]:
                state = viewpoint.state
                extra_s = TURN_BACK_S - graph.get_times_from(state)[door]
            total_s += len(part) * (
                extra_s + self._search_candidates(state, seen, part, levels)[0].cost_s
            )
        return candidate.reach_s + total_s / len(scenarios)
