"""Routes are optimal for any prior, lookahead depth and sequence of cost changes."""

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import dijkstra

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.learning.routing import Graph, RouteValues

MOVES = np.array([(r, c) for r in (-1, 0, 1) for c in (-1, 0, 1) if r or c])
GRID_SIZE = 14


def build_grid():
    cells = np.indices((GRID_SIZE, GRID_SIZE)).reshape(2, -1).T
    neighbours = cells[:, None] + MOVES
    inside = ((neighbours >= 0) & (neighbours < GRID_SIZE)).all(axis=2)
    return cells, np.where(inside, neighbours @ (GRID_SIZE, 1), -1)


def sample_costs(rng, state_count, blocked_fraction):
    slowdown = rng.choice([1, 1, 1, 3.3], (state_count, 1))
    seconds = (np.hypot(*MOVES.T) * slowdown).astype(np.float32)
    seconds[rng.random(seconds.shape) < blocked_fraction] = np.inf
    return seconds


def solve_with_dijkstra(successors, seconds, goals):
    states, actions = np.nonzero((successors >= 0) & np.isfinite(seconds))
    edges = (seconds[states, actions].astype(float), (successors[states, actions], states))
    return dijkstra(csr_matrix(edges, (len(seconds),) * 2), indices=goals, min_only=True)


def solve_route_values(graph, seconds, goals):
    values = RouteValues(graph, seconds, goals)
    values.solve()
    return values


@pytest.mark.parametrize("levels", [1, 2, 4, 16])
@pytest.mark.parametrize("prior", ["none", "stale", "optimistic", "nonsense", "statistics"])
def test_routes_stay_optimal_as_costs_change(levels, prior):
    cells, successors = build_grid()
    graph = Graph(successors)
    for seed in range(12):
        rng = np.random.default_rng(seed)
        blocked_fraction = rng.choice([0.0, 0.3, 0.7])
        seconds = sample_costs(rng, len(cells), blocked_fraction)
        goals = rng.choice(len(cells), rng.integers(1, 3))
        stale = solve_route_values(
            graph, sample_costs(rng, len(cells), blocked_fraction), goals
        ).action_values()
        noise = rng.choice([np.nan, np.inf, -1, 0, 0, 0.5, 40], seconds.shape)
        statistics = {
            "none": {},
            "stale": {"mean": stale},
            "optimistic": {"mean": stale / 10},
            "nonsense": {"mean": noise, "deviation": noise[::-1]},
            "statistics": {
                "mean": solve_route_values(graph, seconds, goals).action_values(),
                "deviation": noise,
            },
        }[prior]
        values = RouteValues(graph, seconds, goals, levels=levels, **statistics)
        for _ in range(6):
            start = rng.integers(len(cells))
            estimate = np.hypot(*(cells - cells[start]).T) if rng.random() < 0.5 else None
            route = values.route(start, estimate)
            best = solve_with_dijkstra(successors, seconds, goals)[start]
            if np.isinf(best):
                assert len(route) == 0
            else:
                assert route[0] == start and route[-1] in goals
                taken = successors[route[:-1]] == route[1:, None]
                assert taken.any(axis=1).all()
                assert seconds[route[:-1]][taken].sum() == pytest.approx(best, abs=1e-3)
            changed = rng.choice(len(cells), 15, replace=False)
            values.update(changed, sample_costs(rng, 15, rng.choice([0, 0.5, 1])))
        values.solve()
        expected = solve_with_dijkstra(successors, seconds, goals)
        np.testing.assert_allclose(values.get_values(), expected, atol=1e-3)
        q_star = np.where(successors < 0, np.inf, seconds + expected[successors])
        np.testing.assert_allclose(values.action_values(), q_star, atol=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_first_sweep_is_exact_for_any_graph_and_cost_scale(seed):
    rng = np.random.default_rng(seed)
    state_count, action_count = rng.integers(5, 200), rng.integers(1, 5)
    successors = np.array(
        [rng.choice(state_count + 1, action_count, replace=False) - 1 for _ in range(state_count)]
    )
    seconds = (10 ** rng.uniform(-3, 3, successors.shape)).astype(np.float32)
    goals, start = rng.choice(state_count, 3), rng.integers(state_count)
    expected = solve_with_dijkstra(successors, seconds, goals)
    values = RouteValues(Graph(successors), seconds, goals)
    assert bool(len(values.route(start))) == np.isfinite(expected[start])
    assert values.get_value(start) == pytest.approx(expected[start], abs=1e-3)
    values.solve()
    np.testing.assert_allclose(values.get_values(), expected, atol=1e-3)


def build_open_floor():
    cells, successors = build_grid()
    return Graph(successors), np.tile(np.hypot(*MOVES.T), (len(cells), 1)).astype(np.float32)


def test_enclosed_goal_costs_at_most_one_backup_per_state():
    graph, seconds = build_open_floor()
    values = solve_route_values(graph, seconds, [0])
    before = values.backups
    values.update([1, GRID_SIZE, GRID_SIZE + 1], np.full((3, 8), np.inf))
    assert len(values.route(GRID_SIZE**2 - 1)) == 0
    assert values.backups - before <= GRID_SIZE**2


def test_short_route_needs_few_backups():
    values = RouteValues(*build_open_floor(), [0])
    assert list(values.route(2)) == [2, 1, 0]
    assert values.backups < 10


def test_exact_prior_saves_backups_and_uncertain_prior_adds_none():
    graph, seconds = build_open_floor()
    optimal = solve_route_values(graph, seconds, [0]).action_values()

    def count_backups(**statistics):
        values = RouteValues(graph, seconds, [0], **statistics)
        values.solve()
        return values.backups

    assert count_backups(mean=optimal, deviation=np.zeros_like(optimal)) <= 1
    assert count_backups(mean=optimal / 2, deviation=optimal / 4) == GRID_SIZE**2


def test_out_of_range_state_is_rejected():
    values = RouteValues(*build_open_floor(), [0])
    with pytest.raises(MtrlError, match="states must be from 0 to 195"):
        values.route(-1)
