"""Time-to-goal values on a graph: prioritized sweeping with value statistics and lookahead.

A state is queued while its value differs from its one-step target. The papers back up the largest
error first, which gives no criterion for when a route is final. Here the lowest time goes first,
as in Koenig and Likhachev's LPA*, so a route is proven optimal once the queue's minimum exceeds
the start's value, whatever the initial values. On that basis:

- Values are initialised from Q-bar (eq. 8). A value that is still correct costs no backup.
- Eq. 9 with s_Q discards initial values that are too uncertain, since a value that is too low
  costs two backups. It also breaks ties between equal times.
- A value that must rise looks up to N greedy moves ahead for a proven value, and takes that
  n-step return. Only if there is none is it reset to infinity and rebuilt by a second backup.
"""

from typing import Any, NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.kernels import kernel, lean_kernel
from mtrl_ros.learning.defaults import DEFAULT_LEVELS
from mtrl_ros.learning.lookahead import n_step_return
from mtrl_ros.learning.queue import compute_priority, create_queue, push_item, remove_item
from mtrl_ros.learning.wavefront import propagate_wavefront, unravel_move

_TOLERANCE_S = 5e-5  # The rounding error of a stored float32 does not justify a backup.
# Maximum eq. 9 priority at which a stored value is used as an initial value.
_MAX_INITIAL_ERROR_S2 = 1e-4
_NO_ESTIMATE = np.empty(0, np.float32)


class Graph:
    """A directed graph: `successors[state, action]` is the next state, or -1. One per lattice."""

    def __init__(self, successors: Ints) -> None:
        self.successors = np.ascontiguousarray(successors, np.int32)
        if self.successors.ndim != 2 or self.successors.max(initial=-1) >= len(self.successors):
            raise MtrlError("successors must be a [states, actions] table of state indices or -1")
        # arrivals[arrival_offsets[s] : arrival_offsets[s + 1]] are the flat indices of the moves
        # into s.
        self.arrival_offsets, self.arrivals = _build_reverse_index(self.successors)


class _Tables(NamedTuple):
    successors: Ints
    actions: tuple[int, ...]  # One entry per action, so that Numba knows the count at compile time.
    first: Ints
    arrivals: Ints
    seconds: Floats
    values: Floats
    targets: Floats  # the best one-step return; 0 only in a goal
    greedy: Ints  # the action that gives it, or -1
    deviations: Floats  # s_Q of the remembered best action; empty without statistics
    fresh: Mask  # backed up since the seconds last changed


class RouteValues:
    """Optimal routes to the nearest of `goals`, computed lazily and repaired as `seconds` change.

    `seconds[state, action]` is at least 0.001, or inf for a blocked move. It is not copied: pass
    every changed row to `update`. `mean` and `deviation` are Q-bar and s_Q in seconds, NaN where
    unknown. They and `levels` (N) affect the number of `backups`, never the route's time.
    """

    def __init__(
        self,
        graph: Graph,
        seconds: Floats,
        goals: Ints,
        *,
        mean: Floats | None = None,
        deviation: Floats | None = None,
        levels: int = DEFAULT_LEVELS,
    ) -> None:
        shape = graph.successors.shape
        if any(table is not None and table.shape != shape for table in (seconds, mean, deviation)):
            raise MtrlError(f"seconds, mean and deviation must have the graph's shape, {shape}")
        if levels < 1:
            raise MtrlError(f"levels must be 1 or more, not {levels}")
        state_count = shape[0]
        self.backups = 0
        self._levels = levels
        self._queue = create_queue(state_count)
        self._tables = _Tables(
            graph.successors,
            (0,) * shape[1],
            graph.arrival_offsets,
            graph.arrivals,
            np.ascontiguousarray(seconds, np.float32),
            values=np.full(state_count, np.inf),
            targets=np.full(state_count, np.inf),
            greedy=np.full(state_count, -1, np.int16),
            deviations=np.zeros(
                0 if mean is None or deviation is None else state_count, np.float32
            ),
            fresh=np.zeros(state_count, np.bool_),
        )
        self._goals = np.unique(self._validate_states(goals))
        self._tables.targets[self._goals] = 0
        self._is_uninitialised = mean is None  # No value has been backed up or initialised.
        self._lacks_greedy_actions = False  # values were set without their greedy moves
        if mean is not None:
            self._load_statistics(mean, deviation)

    def update(self, states: Ints, seconds: Floats) -> None:
        """Set the move times of the rows `states` to `seconds`, which may be higher or lower."""
        states = self._validate_states(states)
        self._tables.seconds[states] = seconds
        if len(states) and not self._is_uninitialised:
            if self._lacks_greedy_actions:
                self._lacks_greedy_actions = False
                states = np.r_[states, np.flatnonzero(self._tables.targets < np.inf)]
            self._tables.fresh[:] = False
            self._refresh_targets(states)

    def route(self, start: int, estimate: Floats | None = None) -> Ints:
        """Return the states of a quickest route from `start` to a goal; empty if there is none.

        `estimate` is a consistent heuristic that focuses the sweep: a lower bound on the seconds
        from `start` to each state, such as the straight-line distance at top speed.
        """
        start = int(self._validate_states(np.asarray(start))[0])
        if estimate is not None and estimate.shape != self._tables.values.shape:
            raise MtrlError("the estimate must have one number for each state")
        self._run_sweep(start, _NO_ESTIMATE if estimate is None else estimate)
        return _extract_route(self._tables, start)

    def solve(self) -> None:
        """Sweep until every value is optimal."""
        self._run_sweep(-1, _NO_ESTIMATE)

    def get_value(self, state: int) -> float:
        """Return the seconds from `state` to a goal; exact if it is on the last route."""
        return float(self._tables.targets[state])

    def get_values(self) -> Floats:
        """Return each state's value: exact along the last route, and everywhere after `solve`."""
        return self._tables.values.copy()

    def action_values(self) -> Floats:
        """Return Q in seconds, inf for a move that leads to no goal. It is Q* after `solve`."""
        tables = self._tables
        successor_values = np.where(tables.successors < 0, np.inf, tables.values[tables.successors])
        return (tables.seconds + successor_values).astype(np.float32)

    def _validate_states(self, states: Ints) -> Ints:
        states = np.array(states, np.int64).ravel()
        state_count = len(self._tables.values)
        if len(states) and not 0 <= states.min() <= states.max() < state_count:
            raise MtrlError(f"states must be from 0 to {state_count - 1}")
        return states

    def _load_statistics(self, mean: Floats, deviation: Floats | None) -> None:
        tables = self._tables
        mean = np.ascontiguousarray(mean, np.float32)
        deviation = mean[:0] if deviation is None else np.ascontiguousarray(deviation, np.float32)
        _initialise_values(tables, mean, deviation)
        self._refresh_targets(np.arange(len(mean)))

    def _refresh_targets(self, states: Ints) -> None:
        _recompute_targets(self._tables, *self._queue, states)

    def _run_wavefront(self, start: int) -> Ints:
        """Sweep outwards from the goals as far as `start`, and return the frontier states."""
        pending, band = np.empty((2, len(self._tables.values) + 1), np.uint32)
        pending[: len(self._goals)], self._lacks_greedy_actions = self._goals, True
        tables = (*self._tables[1:4], self._tables.seconds.ravel(), *self._tables[5:7])
        self.backups, pending_count = propagate_wavefront(
            tables, pending, len(self._goals), band, start
        )
        return pending[:pending_count].astype(np.int64)

    def _run_sweep(self, start: int, estimate: Floats) -> None:
        if self._is_uninitialised:
            self._is_uninitialised = False
            frontier = self._goals if len(estimate) else self._run_wavefront(start)
            if not len(frontier):
                return
            self._refresh_targets(frontier)
        estimate = np.ascontiguousarray(estimate, np.float32)
        self.backups += _sweep_queue(self._tables, *self._queue, estimate, start, self._levels)


@kernel
def _build_reverse_index(successors: Ints) -> tuple[Ints, Ints]:
    state_count, action_count = successors.shape
    offsets = np.zeros(state_count + 2, np.uint32)
    for state in range(state_count):
        for action in range(action_count):
            if successors[state, action] >= 0:
                offsets[successors[state, action] + 2] += 1
    for state in range(state_count):
        offsets[state + 2] += offsets[state + 1]
    arrivals = np.empty(offsets[-1], np.uint32)
    for state in range(state_count):
        for action in range(action_count):
            successor = successors[state, action]
            if successor >= 0:
                arrivals[offsets[successor + 1]] = state * action_count + action
                offsets[successor + 1] += 1
    return offsets[:-1], arrivals


@lean_kernel
def _find_best_move(
    successors: Ints, seconds: Floats, values: Floats, state: int
) -> tuple[float, int]:
    best, best_action = np.inf, -1
    for action in range(successors.shape[1]):
        successor = successors[state, action]
        if successor >= 0 and seconds[state, action] + values[successor] < best:
            best, best_action = seconds[state, action] + values[successor], action
    return best, best_action


@kernel
def _initialise_values(tables: _Tables, mean: Floats, deviation: Floats) -> None:
    """Initialise values from `mean` (eq. 8), except those that eq. 9 predicts to be wrong."""
    successors, _, _, _, seconds, values, targets, _, deviations, _ = tables
    for state in range(len(values)):
        if targets[state] == 0:
            continue
        for action in range(mean.shape[1]):
            if 0 < mean[state, action] < values[state]:
                values[state] = mean[state, action]
                if len(deviation):
                    deviations[state] = deviation[state, action] * (deviation[state, action] > 0)
    prior_values = values.copy()
    for state in range(len(values)):
        if targets[state] == 0:
            prior_values[state] = 0
    for state in range(len(deviation)):
        target, action = _find_best_move(successors, seconds, prior_values, state)
        successor_sigma = deviations[successors[state, action]] if action >= 0 else 0.0
        if (
            not compute_priority(target - prior_values[state], successor_sigma, deviations[state])
            <= _MAX_INITIAL_ERROR_S2
        ):
            values[state] = np.inf
        if not deviations[state] < np.inf:
            deviations[state] = 0


@lean_kernel
def _compute_key(
    value: float, target: float, successor_sigma_s: float, state_sigma_s: float, estimate_s: float
) -> float:
    """Return the heap key: the lowest time first, with ties broken by the highest eq. 9."""
    tie_break = _TOLERANCE_S / (
        1 + compute_priority(target - value, successor_sigma_s, state_sigma_s)
    )
    # The heuristic is scaled down so that rounding cannot make it inconsistent.
    return min(value, target) + 0.999 * estimate_s + tie_break


@lean_kernel
def _recompute_targets(
    tables: _Tables, keys: Floats, items: Ints, slots: Ints, states: Ints
) -> None:
    """Recompute the targets of `states` and queue the inconsistent ones, with provisional keys."""
    successors, _, _, _, seconds, values, targets, greedy, _, _ = tables
    for state in states:
        if targets[state] != 0:
            targets[state], greedy[state] = _find_best_move(successors, seconds, values, state)
        if abs(targets[state] - values[state]) > _TOLERANCE_S:
            push_item(keys, items, slots, state, min(targets[state], values[state]))
        else:
            remove_item(keys, items, slots, state)


@lean_kernel
def _sweep_queue(
    tables: _Tables,
    keys: Floats,
    items: Ints,
    slots: Ints,
    estimate: Floats,
    start: int,
    levels: int,
) -> int:
    """Back up until the route from `start` is proven, or fully if it is -1. Return the count."""
    successors, actions, first, arrivals, seconds, values, targets, greedy = tables[:8]
    deviations, fresh = tables.deviations, tables.fresh

    def get_heuristic_s(state: int) -> float:
        return estimate[state] if len(estimate) else np.float32(0)  # type: ignore[return-value]

    def requeue_state(state: int) -> None:
        if abs(targets[state] - values[state]) > _TOLERANCE_S:
            successor_sigma_s = state_sigma_s = 0.0
            if len(deviations) and greedy[state] >= 0:
                successor_sigma_s, state_sigma_s = (
                    deviations[successors[state, greedy[state]]],
                    deviations[state],
                )
            key = _compute_key(
                values[state],
                targets[state],
                successor_sigma_s,
                state_sigma_s,
                get_heuristic_s(state),
            )
            push_item(keys, items, slots, state, key)
        elif slots[state]:
            remove_item(keys, items, slots, state)

    def find_proven_return(state: int, proven_below: float) -> float:
        best = np.inf
        signed: Any = np.int64(state)
        for action in range(successors.shape[1]):
            if successors[state, action] >= 0 and seconds[state, action] < np.inf:
                total, end = n_step_return(
                    successors, seconds, values, greedy, fresh, signed, action, levels, 1.0
                )
                proven = not slots[end] and values[end] + get_heuristic_s(end) < proven_below
                if total < best and (fresh[end] or proven):
                    best = total
        return best

    # The keys depend on the estimate, so the heap is rebuilt, in place.
    length, items[0] = items[0], 0
    for index in range(1, length + 1):
        slots[items[index]] = 0
        requeue_state(items[index])
    backups = 0
    while items[0] and (start < 0 or keys[1] <= targets[start] + get_heuristic_s(start) + 0.01):
        state = items[1]
        rising = targets[state] > values[state]
        if not rising:
            values[state] = targets[state]
        elif fresh[state]:
            values[state] = np.inf  # No second lookahead, which prevents counting to infinity.
        else:
            # A lookahead that loops back finds infinity.
            values[state], fresh[state] = np.inf, True
            values[state] = max(find_proven_return(state, keys[1]), targets[state])
        fresh[state] = True
        backups += 1
        requeue_state(state)
        for arrival in range(first[state], first[state + 1]):
            predecessor, action = unravel_move(arrivals[arrival], actions)
            if rising:
                if greedy[predecessor] != action:
                    continue
                targets[predecessor], greedy[predecessor] = _find_best_move(
                    successors, seconds, values, predecessor
                )
            elif seconds[predecessor, action] + values[state] < targets[predecessor]:
                targets[predecessor], greedy[predecessor] = (
                    seconds[predecessor, action] + values[state],
                    action,
                )
            else:
                continue
            requeue_state(predecessor)
    return backups


@kernel
def _extract_route(tables: _Tables, state: int) -> Ints:
    route = np.empty(len(tables.values), np.int64)
    for length in range(len(route)):
        route[length] = state
        action = _find_best_move(tables.successors, tables.seconds, tables.values, state)[1]
        if tables.targets[state] == 0 or action < 0:
            return route[: length + 1 if tables.targets[state] == 0 else 0].copy()
        state = tables.successors[state, action]
    raise ValueError("the greedy moves form a loop: a move must take 0.001 s or more")
