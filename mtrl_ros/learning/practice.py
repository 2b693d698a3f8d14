"""Compiled loops that run a learner on a `Task`. The learner observes only its own transitions."""

from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.kernels import lean_kernel
from mtrl_ros.learning import posterior, sweeping
from mtrl_ros.learning.model import TransitionModel, record_transition
from mtrl_ros.learning.tasks import Task

_CONVERGED_VISITS = 1e9


class TaskTables(NamedTuple):
    """A task's tables as [pairs, outcomes], and its flat Q* (or an empty array) for errors."""

    successors: Ints
    probabilities: Floats
    rewards: Floats
    optimal: Floats
    start: int
    terminal: int


def flatten_task(task: Task, optimal: Floats | None) -> TaskTables:
    """Return `task` and its optional Q*, `optimal`, as contiguous arrays indexed by pair."""
    state_count, _, outcome_count = task.successors.shape
    return TaskTables(
        np.array(task.successors, np.int64, order="C").reshape(-1, outcome_count),
        np.array(task.probabilities, float, order="C").reshape(-1, outcome_count),
        np.array(task.rewards, float, order="C").reshape(-1, outcome_count),
        np.empty(0) if optimal is None else np.array(optimal, float).ravel(),
        int(task.start),
        state_count,
    )


@lean_kernel
def record_exact_model(model: TransitionModel, tables: TaskTables, action_count: int) -> None:
    """Record in `model` the counts that unlimited sampling of `tables` would converge to."""
    for pair in range(len(tables.successors)):
        for outcome, successor in enumerate(tables.successors[pair]):
            count = tables.probabilities[pair, outcome] * _CONVERGED_VISITS
            if count > 0:
                record_transition(
                    model,
                    pair // action_count,
                    pair,
                    successor,
                    tables.rewards[pair, outcome],
                    count,
                )


@lean_kernel
def run_sweeper(
    sweeper: sweeping.Sweeper,
    model: TransitionModel,
    tables: TaskTables,
    state: int,
    draws: Floats,
    rewards: Floats,
    errors: Floats,
) -> int:
    """Take one step from `state` per row of `draws`, and return the final state.

    Each step's reward and mean squared error are written to `rewards` and `errors`.
    """
    for step, row in enumerate(draws):
        pair = state * sweeper.actions + sweeping.select_sweeper_action(sweeper, state, row[1:3])
        successor, rewards[step] = _sample_transition(tables, pair, row[0])
        sweeping.update_sweeper(sweeper, model, state, pair, successor, rewards[step], row[3:])
        errors[step] = _compute_mean_squared_error(sweeper.values, tables.optimal)
        state = tables.start if successor == tables.terminal else successor
    return state


@lean_kernel
def run_estimator(
    estimator: posterior.Estimator,
    model: TransitionModel,
    tables: TaskTables,
    state: int,
    draws: Floats,
    rewards: Floats,
    errors: Floats,
) -> int:
    """Run `estimator` as `run_sweeper` runs a sweeper.

    The loop is duplicated because Numba cannot cache a kernel that takes functions as arguments.
    """
    for step, row in enumerate(draws):
        pair = state * estimator.actions + posterior.select_estimator_action(
            estimator, model, state, row[1:3]
        )
        successor, rewards[step] = _sample_transition(tables, pair, row[0])
        posterior.update_estimator(
            estimator, model, state, pair, successor, rewards[step], len(row) - 3
        )
        errors[step] = _compute_mean_squared_error(estimator.estimated.values, tables.optimal)
        state = tables.start if successor == tables.terminal else successor
    return state


@lean_kernel
def _sample_transition(tables: TaskTables, pair: int, draw: float) -> tuple[int, float]:
    outcome, probabilities = 0, tables.probabilities[pair]
    while outcome < len(probabilities) - 1 and draw >= probabilities[outcome]:
        draw -= probabilities[outcome]
        outcome += 1
    return tables.successors[pair, outcome], tables.rewards[pair, outcome]


@lean_kernel
def _compute_mean_squared_error(values: Floats, optimal: Floats) -> float:
    total = 0.0
    for pair in range(len(optimal)):
        total += (values[pair] - optimal[pair]) ** 2
    return total / len(optimal)
