"""The learners against exact dynamic programming from pymdptoolbox, and their bookkeeping."""

import numpy as np
import pytest
from mdptoolbox.mdp import PolicyIteration

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.learning.exploration import (
    DEVS_E1,
    DEVS_E2,
    DEVS_SOFTMAX,
    EPSILON_GREEDY,
    select_action,
)
from mtrl_ros.learning.learner import METHODS, Learner, LearnerSettings
from mtrl_ros.learning.queue import create_queue, push_item, remove_item
from mtrl_ros.learning.routing import Graph, RouteValues
from mtrl_ros.learning.statistics import update_moments
from mtrl_ros.learning.tasks import Task

STATE_COUNT, ACTION_COUNT, DISCOUNT = 8, 3, 0.8


def generate_task(rng):
    successors = np.tile(np.arange(STATE_COUNT + 1), (STATE_COUNT, ACTION_COUNT, 1))
    probabilities = rng.dirichlet(np.full(STATE_COUNT + 1, 0.5), (STATE_COUNT, ACTION_COUNT))
    return Task(successors, probabilities, rng.uniform(-1, 1, successors.shape))


def solve_with_toolbox(task, discount):
    state_count, action_count, _ = task.successors.shape
    transitions = np.zeros((action_count, state_count + 1, state_count + 1))
    transitions[:, state_count, state_count] = 1
    state, action, _ = np.indices(task.successors.shape)
    np.add.at(transitions, (action, state, task.successors), task.probabilities)
    rewards = np.vstack([(task.probabilities * task.rewards).sum(axis=2), np.zeros(action_count)])
    solver = PolicyIteration(transitions, rewards, discount, max_iter=100)
    solver.run()
    return (rewards + discount * (transitions @ solver.V).T)[:state_count]


@pytest.mark.parametrize("seed", range(5))
def test_optimal_values_match_toolbox(seed):
    task = generate_task(np.random.default_rng(seed))
    np.testing.assert_allclose(task.optimal_values(0.95), solve_with_toolbox(task, 0.95), atol=1e-7)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", METHODS)
def test_learners_reach_the_optimum_from_statistics_of_unrelated_tasks(method, seed):
    rng = np.random.default_rng(seed)
    settings = LearnerSettings(method=method, discount=DISCOUNT, step_size=0.002, temperature=1)
    learner = Learner(STATE_COUNT, ACTION_COUNT, settings, seed=seed)
    for _ in range(4):
        learner.add_solved_task(generate_task(rng))
    task = generate_task(rng)
    optimal = solve_with_toolbox(task, DISCOUNT)
    errors = learner.practise(task, 40_000, optimal).errors
    assert errors[-1] == pytest.approx(np.mean((learner.values - optimal) ** 2))
    if method == "devs_e1":
        # devs_e1 never acts at random, so untried actions keep their initial values, as the paper
        # warns. The greedy actions must still satisfy the Bellman equation.
        best = np.append(learner.values.max(axis=1), 0)
        targets = (task.probabilities * (task.rewards + DISCOUNT * best)).sum(axis=2)
        residuals = (targets - learner.values)[range(STATE_COUNT), learner.values.argmax(axis=1)]
        assert np.abs(residuals).mean() < 0.05
    else:
        # Sampled backups with a constant step size keep some noise.
        assert (
            np.sqrt(errors[-1]) < (0.03 if method == "default" else 0.08) < np.sqrt(errors[0]) / 4
        )


@pytest.mark.parametrize("levels", [1, 2, 3, 4, 8])
def test_route_values_match_toolbox_for_all_levels(levels):
    rng = np.random.default_rng(levels)
    successors = rng.integers(31, size=(31, 3))
    successors[:, 0] = np.minimum(np.arange(31) + 1, 30)
    seconds = rng.uniform(0.1, 2, successors.shape).astype(np.float32)
    values = RouteValues(Graph(successors), seconds, [30], mean=seconds / 2, levels=levels)
    values.solve()
    task = Task(successors[:30, :, None], np.ones((30, 3, 1)), -1.0 * seconds[:30, :, None])
    optimal = -solve_with_toolbox(task, 1 - 1e-8)
    np.testing.assert_allclose(values.action_values()[:30], optimal, atol=1e-3)


@pytest.mark.parametrize("decay", [1.0, 0.8])
def test_running_moments_match_batch_statistics(decay):
    rng = np.random.default_rng(0)
    samples = np.where(rng.random((20, 5)) < 0.3, np.nan, rng.normal(100, 2, (20, 5)))
    samples[:, 0] = samples[1:, 1] = np.nan
    samples[0, 1] = 7
    moments = np.zeros(5), np.full(5, np.nan), np.full(5, np.nan)
    for sample in samples:
        moments = update_moments(*moments, sample, decay)
    weight, mean, deviation = moments
    assert weight[0] == 0 and np.isnan(mean[0])
    assert (weight[1], mean[1], deviation[1]) == (1, 7, 0)
    for cell in range(2, 5):
        observed = samples[~np.isnan(samples[:, cell]), cell]
        weights = decay ** np.arange(len(observed))[::-1]
        assert mean[cell] == pytest.approx(np.average(observed, weights=weights))
        assert deviation[cell] ** 2 == pytest.approx(np.cov(observed, aweights=weights))


def test_queue_top_has_smallest_key():
    rng = np.random.default_rng(0)
    keys, items, slots = create_queue(40)
    queued = {}
    for item in rng.integers(40, size=3000).tolist():
        if rng.random() < 0.6:
            queued[item] = float(rng.integers(30))
            push_item(keys, items, slots, item, queued[item])
        else:
            item = int(items[1]) if queued and rng.random() < 0.5 else item
            queued.pop(item, None)
            remove_item(keys, items, slots, item)
        assert items[0] == len(queued)
        assert not queued or keys[1] == queued[items[1]] == min(queued.values())


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (EPSILON_GREEDY, [0.8, 0.1, 0.1]),
        (DEVS_E1, [0.7, 0, 0.3]),
        (DEVS_E2, [0.1, 0.1, 0.8]),
        (DEVS_SOFTMAX, [1 / 7, 2 / 7, 4 / 7]),
    ],
)
def test_action_frequencies_match_paper(policy, expected):
    values, deviations = np.array([1.0, 0, 0]), 0.01 * np.log([1, 2, 4])
    draws = np.random.default_rng(0).random((4000, 2))
    chosen = [select_action(policy, values, deviations, 0.3, 0.01, draw) for draw in draws]
    np.testing.assert_allclose(np.bincount(chosen, minlength=3) / 4000, expected, atol=0.025)


@pytest.mark.parametrize("method", ["ps", "psvs", "default"])
def test_task_starts_from_mean_and_restart_resets_values(method):
    rng = np.random.default_rng(0)
    tasks = [generate_task(rng) for _ in range(4)]
    past = np.array([task.optimal_values(0.95) for task in tasks[:3]])
    learner = Learner(STATE_COUNT, ACTION_COUNT, LearnerSettings(method=method))
    for task in tasks[:3]:
        learner.add_solved_task(task)
    np.testing.assert_allclose(learner.deviation, past.std(axis=0, ddof=1))
    runs = []
    for _ in range(2):
        learner.restart_task(seed=5)
        np.testing.assert_allclose(learner.values, past.mean(axis=0) * (method != "ps"))
        runs.append((learner.practise(tasks[3], 300).reward, learner.values))
    np.testing.assert_allclose(runs[0][1], runs[1][1])
    assert learner.total_reward == pytest.approx(2 * runs[0][0])


def test_default_learner_adapts_quickly_to_novel_outcome():
    def make_single_state_task(successor, reward):
        return Task(np.full((1, 1, 1), successor), np.ones((1, 1, 1)), np.full((1, 1, 1), reward))

    learner = Learner(1, 1)
    for _ in range(50):
        learner.add_solved_task(make_single_state_task(0, 0.0))
    learner.practise(make_single_state_task(1, 1.0), 5)
    assert learner.values[0, 0] > 0.95


@pytest.mark.parametrize(
    "invalid_call",
    [
        lambda learner: learner.act(STATE_COUNT),
        lambda learner: learner.act(0.5),
        lambda learner: learner.observe(0, -1, 0.0, 0),
        lambda learner: learner.observe(0, 0, np.nan, 0),
        lambda learner: learner.practise(generate_task(np.random.default_rng(0)), -1),
        lambda learner: learner.practise(Task(*np.ones((3, 1, 1, 1), int)), 1),
        lambda _: Task(np.zeros((1, 1, 2), int), np.ones((1, 1, 2)), np.ones((1, 1, 2))),
        lambda _: Task(*np.ones((3, 1, 1, 1))),
        lambda _: Learner(10**6, 10**6),
    ],
)
def test_invalid_input_is_rejected(invalid_call):
    with pytest.raises(MtrlError):
        invalid_call(Learner(STATE_COUNT, ACTION_COUNT))
