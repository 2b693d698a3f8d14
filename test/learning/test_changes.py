"""The `default` learner adapts when the task no longer matches its memory."""

import numpy as np
import pytest

from mtrl_ros.experiments.changes import CHANGES, TASK_VARIANTS, WallGridworld, measure_gains
from mtrl_ros.learning.learner import Learner, LearnerSettings
from mtrl_ros.learning.tasks import Task


def compute_mean_gains(change, variant, epsilon, seed_count=2, step_count=600):
    settings = LearnerSettings(epsilon=epsilon)
    return np.mean(
        [
            measure_gains([21, seed], change, variant, settings, step_count)
            for seed in range(seed_count)
        ],
        0,
    )


def create_trained_learner(gridworld, **settings):
    learner = Learner(35, 4, LearnerSettings(**settings))
    for _ in range(5):
        learner.add_solved_task(gridworld.build_task())
    return learner


@pytest.mark.parametrize("epsilon", [0, 0.1, 0.5])
@pytest.mark.parametrize("seed", range(3))
def test_moved_gap_is_found_for_every_seed(epsilon, seed):
    settings = LearnerSettings(epsilon=epsilon)
    first_gain, later_gain, fresh_gain = measure_gains(
        [seed], "The gap moves", "costly steps", settings, 600
    )
    assert min(first_gain, later_gain) > 0.8 * fresh_gain > 5


@pytest.mark.parametrize("change", [change for change in CHANGES if "unseen" not in change])
def test_stale_memory_is_not_much_worse_than_none(change):
    first_gain, later_gain, fresh_gain = np.mean(
        [compute_mean_gains(change, variant, 0.1) for variant in TASK_VARIANTS], axis=0
    )
    assert min(first_gain, later_gain) > fresh_gain - 0.3 * abs(fresh_gain)


@pytest.mark.parametrize("variant", TASK_VARIANTS)
def test_correct_memory_outperforms_none(variant):
    first_gain, later_gain, fresh_gain = compute_mean_gains("Nothing", variant, 0.1)
    assert min(first_gain, later_gain) > 1.15 * fresh_gain


def test_unobserved_shortcut_is_eventually_found():
    learner = create_trained_learner(WallGridworld(gaps=(-1,)), epsilon=0.1)
    task = WallGridworld(gaps=(0, -1)).build_task()
    learner.practise(task, 2000)
    assert learner.values[0].max() == pytest.approx(task.optimal_values(0.95)[0].max(), abs=0.05)


@pytest.mark.parametrize(
    "changed", [WallGridworld(gaps=(-1,), slip=0.3), WallGridworld(goal=(-1, 1), slip=0.3)]
)
def test_greedy_policy_reaches_goal_after_change(changed):
    learner, task = (
        create_trained_learner(WallGridworld(slip=0.3), epsilon=0.1),
        changed.build_task(),
    )
    learner.practise(task, 1500)
    state = task.start
    for _ in range(20):
        if state < learner.states:
            state = task.successors[state, learner.act(state, explore=False), 0]
    assert state == learner.states


def test_strong_prior_is_overridden_by_repeated_rare_outcome():
    def make_bernoulli_task(probability):
        return Task(
            np.array([[[0, 1]]]), np.array([[[1 - probability, probability]]]), np.eye(2)[None, 1:]
        )

    learner = Learner(1, 1, LearnerSettings(discount=0))
    for _ in range(200):
        learner.add_solved_task(make_bernoulli_task(0.8))
    learner.practise(make_bernoulli_task(0.0), 8)
    assert learner.values[0, 0] < 0.15


def test_action_with_low_first_reward_is_retried():
    learner = Learner(1, 2)
    learner.observe(0, 1, -1.0, 0, terminated=True)
    for _ in range(200):
        action = learner.act(0)
        learner.observe(0, action, float(action), 0, terminated=True)
    assert learner.act(0, explore=False) == 1
