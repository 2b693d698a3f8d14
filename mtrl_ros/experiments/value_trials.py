"""The trials behind the value-statistics figures. Each is a pure function of its seed."""

from collections.abc import Sequence

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.experiments.gridworld import generate_gridworld
from mtrl_ros.learning.learner import Learner, LearnerSettings
from mtrl_ros.learning.tasks import Task

PAST_TASK_COUNT = 100
BLOCK_STEPS = 50  # Errors are summed in blocks, to reduce the data that a worker returns.
_DISCOUNT = LearnerSettings().discount


def measure_paired_errors(
    seed: Sequence[int],
    learners: Sequence[LearnerSettings],
    task_count: int,
    step_count: int,
    size: int = 10,
    stochastic_states: int | None = None,
) -> Floats:
    """Return the summed MSE, shape (tasks, learners, blocks), given statistics of solved tasks.

    Every learner gets the same tasks and random draws, also across calls with the same `seed`.

    Args:
        learners: The settings of the learners to compare.
        task_count: Number of new tasks.
        step_count: Steps per task, a multiple of `BLOCK_STEPS`.
        size: Side length of the gridworld.
        stochastic_states: Number of states in which moves can fail; None for all.
    """
    rng = np.random.default_rng(seed)
    state_count = size * size - 1
    stochastic = (
        None if stochastic_states is None else rng.permutation(state_count)[:stochastic_states]
    )
    past_tasks = _generate_solved_tasks(PAST_TASK_COUNT, size, rng, stochastic)
    new_tasks = _generate_solved_tasks(task_count, size, rng, stochastic)
    seeds = rng.integers(2**63, size=task_count).tolist()
    errors = np.empty((task_count, len(learners), step_count // BLOCK_STEPS))
    for column, settings in enumerate(learners):
        learner = Learner(state_count, 4, settings)
        for task, optimal in past_tasks:
            learner.add_solved_task(task, optimal)
        for row, (task, optimal) in enumerate(new_tasks):
            learner.restart_task(seed=seeds[row])
            step_errors = learner.practise(task, step_count, optimal).errors
            errors[row, column] = step_errors.reshape(-1, BLOCK_STEPS).sum(axis=1)
    return errors


def run_lifetime(
    seed: Sequence[int], learners: Sequence[LearnerSettings], task_count: int, step_count: int
) -> Floats:
    """Run `learners`, from no statistics, through `task_count` tasks of `step_count` steps.

    Returns:
        The summed MSE and the reward (eq. 5), shape (2, learners, tasks).
    """
    rng = np.random.default_rng(seed)
    tasks = _generate_solved_tasks(task_count, 10, rng, None)
    learner_seed = int(rng.integers(2**63))
    results = np.empty((2, len(learners), task_count))
    for row, settings in enumerate(learners):
        learner = Learner(len(tasks[0][1]), 4, settings, seed=learner_seed)
        for column, (task, optimal) in enumerate(tasks):
            practice = learner.practise(task, step_count, optimal)
            results[:, row, column] = practice.errors.sum(), practice.reward
            learner.finish_task()
    return results


def _generate_solved_tasks(
    count: int, size: int, rng: np.random.Generator, stochastic: Ints | None
) -> list[tuple[Task, Floats]]:
    tasks = [generate_gridworld(size, rng, stochastic) for _ in range(count)]
    return [(task, task.optimal_values(_DISCOUNT)) for task in tasks]
