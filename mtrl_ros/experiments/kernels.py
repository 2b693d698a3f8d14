"""Compares the routing kernels with plain Python and SciPy, as CPU time ratios from one run."""

import heapq
import math
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import dijkstra

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.learning.routing import Graph, RouteValues

# 0.7 m across on a 10 cm lattice: a small object inflated by the robot's radius.
_OBSTACLE_MOVES = 3
_AHEAD_MOVES = 10  # Distance along the route to the obstacle.
_REPEAT_COUNT = 3
_GOAL_COUNT = 20  # Vary the goal, since branch prediction would speed up a repeated sweep.
_IncomingEdges = list[list[tuple[int, int, float]]]  # By state: (predecessor, action, seconds).


class KernelRatios(NamedTuple):
    """How many times faster the routing kernels are than their references."""

    repair: float  # Median time of SciPy's Dijkstra from scratch, divided by that of a full repair.
    # As `repair`, but repairing only until the robot's route is proven optimal.
    route_repair: float
    backup_rate: float  # Backup rate of a first sweep, relative to Dijkstra in Python with heapq.
    # Backup rate through the repair queue, relative to the same sweep in Python.
    queued_backup_rate: float
    backups_per_s: float


def benchmark_kernels(
    graph: Graph, seconds: Floats, goal: int, *, obstacle_count: int = 41, seed: int = 0
) -> KernelRatios:
    """Time a full sweep, and repairs after an obstacle blocks the route from a random start.

    Args:
        graph: The lattice to plan on.
        seconds: Cost of each move, shape (states, actions). It is not modified.
        goal: The goal state.
        obstacle_count: Number of repairs to take the median of.
        seed: Seed for the starts and the sweep goals.
    """
    seconds = np.array(seconds, np.float32)
    values = RouteValues(graph, seconds, np.array([goal]))
    values.solve()

    rng = np.random.default_rng(seed)
    starts = np.flatnonzero(np.isfinite(values.get_values()))
    first_s, dijkstra_s, queued_s, python_s = _time_sweeps(
        graph, seconds, rng.choice(starts, _GOAL_COUNT)
    )
    ratios = []
    for start in rng.permutation(starts)[: 20 * obstacle_count]:
        route = values.route(start)
        if len(route) > _AHEAD_MOVES + _OBSTACLE_MOVES:
            ratios.append(_measure_repair_ratios(graph, seconds, values, route))
        if len(ratios) == obstacle_count:
            break
    if not ratios:
        raise MtrlError("no route to the goal is long enough to put an obstacle on")
    repair, route_repair = np.median(ratios, axis=0)
    # Every sweep settles the same states, so rate ratios follow from time ratios.
    rates = dijkstra_s / first_s, python_s / queued_s, _GOAL_COUNT * len(starts) / first_s
    return KernelRatios(float(repair), float(route_repair), *rates)


def _measure_cpu_s(function: Callable[[], object]) -> float:
    start_s = time.thread_time()
    function()
    return time.thread_time() - start_s


def _measure_repair_ratios(
    graph: Graph, seconds: Floats, values: RouteValues, route: Ints
) -> tuple[float, float]:
    covered = route[_AHEAD_MOVES : _AHEAD_MOVES + 1]
    for _ in range(_OBSTACLE_MOVES):
        neighbours = graph.successors[covered]
        covered = np.union1d(covered, neighbours[neighbours >= 0])
    free_costs, blocked_costs = seconds[covered], np.full_like(seconds[covered], np.inf)
    route_s = _measure_cpu_s(lambda: values.update(covered, blocked_costs))
    route_s += _measure_cpu_s(lambda: values.route(route[0]))
    full_s = route_s + _measure_cpu_s(values.solve)

    # Building SciPy's matrix is not timed.
    states, actions = np.nonzero((graph.successors >= 0) & np.isfinite(seconds))
    edges = (seconds[states, actions].astype(float), (graph.successors[states, actions], states))
    reverse_graph = csr_matrix(edges, (len(seconds), len(seconds)))
    scipy_s = _measure_cpu_s(lambda: dijkstra(reverse_graph, indices=route[-1]))

    values.update(covered, free_costs)
    values.solve()
    return scipy_s / full_s, scipy_s / route_s


def _time_sweeps(graph: Graph, seconds: Floats, goals: Ints) -> list[float]:
    """Return the CPU times of a first sweep, Python's Dijkstra, a queued sweep and Python's sweep.

    The four are interleaved, and set-up is not timed.
    """
    first, (sources, actions) = (
        graph.arrival_offsets.tolist(),
        np.divmod(graph.arrivals, seconds.shape[1]),
    )
    columns = sources.tolist(), actions.tolist(), seconds[sources, actions].tolist()
    moves = list(zip(*columns, strict=True))
    arrivals = [moves[first[state] : first[state + 1]] for state in range(len(seconds))]
    unknown = np.full_like(seconds, np.nan)  # Any statistics make a sweep use the queue.

    def time_kernel(mean: Floats | None) -> float:
        solvers = (RouteValues(graph, seconds, np.array([goal]), mean=mean) for goal in goals)
        return sum(_measure_cpu_s(values.solve) for values in solvers)

    def time_python(sweep: Callable[[_IncomingEdges, int], object]) -> float:
        return sum(_measure_cpu_s(partial(sweep, arrivals, goal)) for goal in goals.tolist())

    time_kernel(None)  # Warm-up run, which loads the kernel.
    rounds = [
        (
            time_kernel(None),
            time_python(_run_python_dijkstra),
            time_kernel(unknown),
            time_python(_run_python_sweep),
        )
        for _ in range(_REPEAT_COUNT)
    ]
    return [min(times) for times in zip(*rounds, strict=True)]


def _run_python_sweep(arrivals: _IncomingEdges, goal: int) -> list[float]:
    """Mirror the queued kernel in Python: values, targets, greedy moves, and eq. 9 in the key."""
    values, targets = [math.inf] * len(arrivals), [math.inf] * len(arrivals)
    greedy, deviations = [-1] * len(arrivals), [0.0] * len(arrivals)
    targets[goal], queue = 0.0, [(0.0, goal)]
    while queue:
        state = heapq.heappop(queue)[1]
        if values[state] == targets[state]:
            continue
        value = values[state] = targets[state]
        for predecessor, action, move_s in arrivals[state]:
            if (target := value + move_s) < targets[predecessor]:
                targets[predecessor], greedy[predecessor] = target, action
                error = target - values[predecessor]
                if abs(error) > 5e-5:
                    urgency = error**2 + deviations[state] ** 2 + deviations[predecessor] ** 2
                    key = min(target, values[predecessor]) + 5e-5 / (1 + urgency)
                    heapq.heappush(queue, (key, predecessor))
    return values


def _run_python_dijkstra(arrivals: _IncomingEdges, goal: int) -> list[float]:
    values = [math.inf] * len(arrivals)
    values[goal], queue = 0.0, [(0.0, goal)]
    while queue:
        value, state = heapq.heappop(queue)
        if value > values[state]:
            continue
        for predecessor, _, move_s in arrivals[state]:
            if (target := value + move_s) < values[predecessor]:
                values[predecessor] = target
                heapq.heappush(queue, (target, predecessor))
    return values
