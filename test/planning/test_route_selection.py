"""Tests route selection among doors: scenario sampling, values, lookahead and policies."""

import math
from dataclasses import replace

import numpy as np
import pytest
from rooms import make_box, make_room
from scipy.sparse.csgraph import dijkstra

from mtrl_ros.experiments.compute import build_map_costmap
from mtrl_ros.experiments.floors import generate_floor
from mtrl_ros.experiments.lattice_errands import simulate_errands
from mtrl_ros.mapping.doors import POLICIES, DoorForecast, DoorPriors, RoutePolicy
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.planning.routing.router import Router
from mtrl_ros.planning.routing.scenarios import sample_scenarios, solve_scenarios

# Three parallel corridors lead from the start on the left to the goal on the right. The lower two
# have a door at the far end, not visible from the start. The upper one has no door and is a long
# detour.
BLOCKS = [make_box("tall", 8, 1.3, 12, 0.6), make_box("tall", 8, 6.8, 12, 8.4)]
START, GOAL, DOORS = np.array([0.5, 1.3]), np.array([15.5, 1.3]), ((13.5, 0.5), (13.5, 2.1))


@pytest.fixture(scope="module")
def costmap():
    return build_map_costmap(make_room(16, 12, mapped=BLOCKS))


def make_router(costmap, closed_probabilities, levels=4, paybacks=0.0, **policy):
    """Return a router. `closed_probabilities` has one row for each equally likely day type."""
    offsets = np.array([(x, y) for x in (-0.05, 0.05) for y in np.arange(-0.25, 0.3, 0.1)])
    cells = [(door, *cell) for door, position in enumerate(DOORS) for cell in position + offsets]
    closed_probabilities = np.array(closed_probabilities, float)
    weights = np.full(len(closed_probabilities), 1 / len(closed_probabilities))
    forecast = DoorForecast(
        weights, closed_probabilities, closed_probabilities * (1 - closed_probabilities) / 2
    )
    doors = DoorPriors(np.array(cells), forecast, np.full(2, paybacks), RoutePolicy(**policy))
    priors = Priors.from_layers(Priors(doors=doors).to_layers())
    return Router(costmap, GOAL, priors, levels, is_errand=True)


def classify_route(path):
    y = np.interp(8, *path.T)
    return "lower" if y < 1 else "middle" if y < 3 else "round"


def test_route_uses_likely_open_door_or_detour(costmap):
    for closed_probabilities, expected in (
        ([0.1, 0.9], "lower"),
        ([0.9, 0.1], "middle"),
        ([0.9, 0.9], "round"),
    ):
        assert (
            classify_route(make_router(costmap, [closed_probabilities]).plan_to_goal(START))
            == expected
        )
        # Transits within a clean are selected in the same way.
        assert (
            classify_route(
                make_router(costmap, [closed_probabilities]).plan_path(START, GOAL - 0.3)
            )
            == expected
        )


def test_correlated_doors_have_higher_expected_time_than_anticorrelated(costmap):
    def compute_expected_s(closed_probabilities):
        router = make_router(costmap, closed_probabilities)
        router.plan_to_goal(START)
        return min(
            choice.expected_s for choice in router.get_observations("").choices if choice.has_door
        )

    assert (
        compute_expected_s([[0.01, 0.01], [0.99, 0.99]])
        > compute_expected_s([[0.01, 0.99], [0.99, 0.01]]) + 10
    )


def test_deeper_lookahead_corrects_hindsight_optimism(costmap):
    assert (
        classify_route(make_router(costmap, [[0.62, 0.62]], levels=1).plan_to_goal(START))
        != "round"
    )
    assert (
        classify_route(make_router(costmap, [[0.62, 0.62]], levels=2).plan_to_goal(START))
        == "round"
    )


def test_value_deviation_triggers_door_exploration_when_later_days_benefit(costmap):
    assert (
        classify_route(make_router(costmap, [[0.7, 0.99]], paybacks=10).plan_to_goal(START))
        == "lower"
    )
    without_deviation = make_router(costmap, [[0.7, 0.99]], paybacks=10, use_deviation=False)
    assert classify_route(without_deviation.plan_to_goal(START)) == "round"


def test_paper_policies_explore_door_at_expected_rates(costmap):
    def measure_rate(name, **policy):
        routers = (
            make_router(
                costmap, [[0.9, 0.999]], exploration=POLICIES.index(name), seed=seed, **policy
            )
            for seed in range(12)
        )
        return np.mean(
            [classify_route(router.plan_to_goal(START)) != "round" for router in routers]
        )

    assert measure_rate("e1", epsilon=0.25) == pytest.approx(0.25, abs=0.2)
    assert measure_rate("e2", epsilon=0.25) == pytest.approx(0.875, abs=0.12)
    assert measure_rate("softmax") == 1


@pytest.mark.parametrize("seed", range(5))
def test_scenario_values_match_dijkstra_for_any_initial_values(seed):
    rng = np.random.default_rng(seed)
    edge_times_s = np.where(
        rng.random((21, 21)) < 0.1 + seed / 5, rng.uniform(1, 50, (21, 21)), math.inf
    )
    closed_probabilities = rng.random((1, 20))
    closed = sample_scenarios(
        DoorForecast(np.ones(1), closed_probabilities, closed_probabilities * 0)
    )
    assert closed.mean(axis=0) == pytest.approx(closed_probabilities[0], abs=0.005)
    stored = rng.uniform(0, 60, 21), rng.uniform(0, 1, 21) if seed % 2 else None
    to_go_s = solve_scenarios(edge_times_s, closed, *stored)[0]
    for day in range(0, len(closed), 16):
        scenario_times_s = np.where(np.r_[closed[day], False][:, None], math.inf, edge_times_s)
        assert to_go_s[day] == pytest.approx(dijkstra(scenario_times_s.T, indices=20), abs=0.02)


def test_memory_reduces_time_when_doors_follow_schedule():
    floor = generate_floor("shifts", 2)
    floor = replace(floor, days=floor.days[:16])
    default, without_memory = (
        np.mean([day.time_s for day in simulate_errands(floor, name)[8:]])
        for name in ("default", "no memory")
    )
    assert default < 0.95 * without_memory
