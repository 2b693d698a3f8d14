"""Door scenarios: joint door states sampled from the forecast, each with exact times to go."""

import numpy as np

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.learning.routing import Graph, RouteValues
from mtrl_ros.mapping.doors import DoorForecast
from mtrl_ros.mapping.grid_graph import MOVES

SCENARIO_COUNT = 128  # A door that is open one day in fifty is still open in some scenarios.
# The lattice's count, since the sweep is recompiled for each number of moves.
_MOVE_COUNT = len(MOVES)
_MIN_MOVE_S = 0.001


def sample_scenarios(forecast: DoorForecast) -> Mask:
    """Sample from `forecast` which doors are closed, as a mask (scenarios, doors).

    The samples are stratified and have a fixed seed, so that sampling noise cannot flip a decision.
    """
    quantiles = (np.arange(SCENARIO_COUNT) + 0.5) / SCENARIO_COUNT
    components = np.searchsorted(forecast.weights.cumsum(), quantiles * forecast.weights.sum())
    probabilities = forecast.probabilities[components]
    draws = np.random.default_rng(0).permuted(
        np.tile(quantiles, (probabilities.shape[1], 1)), axis=1
    )
    return np.asarray(probabilities > draws.T)


def solve_scenarios(
    edge_times_s: Floats, closed: Mask, mean_s: Floats | None, deviation_s: Floats | None
) -> tuple[Floats, int]:
    """Return the times to the goal (scenarios, nodes) on a `DoorGraph`, and the backup count.

    `edge_times_s` is (nodes, nodes), and `closed` is (scenarios, doors). All distinct scenarios are
    solved in one prioritized sweep. It starts from the nodes' stored Q-bar, `mean_s`, weighted by
    their s_Q, `deviation_s`, as in eq. 9.
    """
    distinct, inverse = np.unique(closed, axis=0, return_inverse=True)
    successors, moves_s, owners = _limit_out_degree(edge_times_s)
    offsets = len(successors) * np.arange(len(distinct))
    stacked = np.where(successors < 0, -1, successors + offsets[:, None, None])
    blocked = np.pad(distinct, ((0, 0), (0, 1)))[:, owners, None]
    mean, deviation = (
        None if prior is None else np.tile(prior[owners, None], (len(distinct), _MOVE_COUNT))
        for prior in (mean_s, deviation_s)
    )
    values = RouteValues(
        Graph(stacked.reshape(-1, _MOVE_COUNT)),
        np.where(blocked, np.float32(np.inf), moves_s).reshape(-1, _MOVE_COUNT),
        offsets + len(edge_times_s) - 1,
        mean=mean,
        deviation=deviation,
    )
    values.solve()
    return values.get_values().reshape(len(distinct), -1)[
        inverse.ravel(), : len(edge_times_s)
    ], values.backups


def _limit_out_degree(edge_times_s: Floats) -> tuple[np.ndarray, Floats, np.ndarray]:
    """Return the successors and move times with `_MOVE_COUNT` moves a state, and each state's node.

    A node with more edges passes the rest to an extra state, which its last move leads to.
    """
    pending = [(node, np.flatnonzero(row < np.inf)) for node, row in enumerate(edge_times_s)]
    successors, moves_s = [], []
    for node, ends in pending:  # The list grows during the iteration.
        batch = ends[: _MOVE_COUNT - (len(ends) > _MOVE_COUNT)]
        targets, times_s = np.full(_MOVE_COUNT, -1), np.full(_MOVE_COUNT, np.inf, np.float32)
        targets[: len(batch)] = batch
        times_s[: len(batch)] = np.maximum(edge_times_s[node, batch], _MIN_MOVE_S)
        if len(batch) < len(ends):
            targets[-1], times_s[-1] = len(pending), _MIN_MOVE_S
            pending.append((node, ends[len(batch) :]))
        successors.append(targets)
        moves_s.append(times_s)
    return np.array(successors), np.array(moves_s), np.array([node for node, _ in pending])
