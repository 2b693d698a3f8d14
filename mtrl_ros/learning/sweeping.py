"""PS, PSb and PSVS: prioritized sweeping by sampled backups (Tanaka and Yamamura, section IV)."""

import math
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.kernels import lean_kernel
from mtrl_ros.learning.exploration import argmax, select_action
from mtrl_ros.learning.model import (
    TransitionModel,
    compute_expected_return,
    record_transition,
    sample_outcome,
)
from mtrl_ros.learning.queue import compute_priority, create_queue, push_item, remove_item


class Sweeper(NamedTuple):
    """The state of PS, PSb or PSVS for one task. Field names are saved in files.

    The tables end with a row of zeros for the terminal state.
    """

    values: Floats  # Q, by pair
    best: Floats  # by state
    best_pair: Ints
    past_deviations: Floats  # s_Q, by pair
    own_deviations: Floats  # s'_Q: of the values that a pair has had in this task
    own_sums: Floats  # by pair: the count, sum and sum of squares of those values
    steps: Ints  # Scalar: the number of real steps taken.
    keys: Floats
    items: Ints
    slots: Ints
    actions: int
    discount: float
    step_size: float
    fade_steps: int  # β; 0 leaves the deviations out of the priority
    policy: int
    epsilon: float
    temperature: float


def create_sweeper(start_values: Floats, deviations: Floats, *parameters: float) -> Sweeper:
    """Return a sweeper initialised with Q `start_values` and s_Q `deviations`, [states, actions].

    `parameters` are the fields of `Sweeper` from `discount` onwards.
    """
    values = np.pad(start_values, ((0, 1), (0, 0)))
    action_count, flat = values.shape[1], values.ravel()
    return Sweeper(
        flat,
        values.max(axis=1),
        values.argmax(axis=1) + np.arange(len(values)) * action_count,
        np.pad(deviations.ravel(), (0, action_count)),
        np.zeros_like(flat),
        np.column_stack([np.ones_like(flat), flat, flat**2]),
        np.zeros(1, np.int64),
        *create_queue(len(flat)),
        action_count,
        *parameters,  # type: ignore[arg-type]
    )


@lean_kernel
def select_sweeper_action(sweeper: Sweeper, state: int, draws: Floats) -> int:
    """Select an action in `state` by the policy of `sweeper`, from two uniform `draws`."""
    low, high = state * sweeper.actions, (state + 1) * sweeper.actions
    values, deviations = sweeper.values[low:high], sweeper.past_deviations[low:high]
    return select_action(
        sweeper.policy, values, deviations, sweeper.epsilon, sweeper.temperature, draws
    )


@lean_kernel
def update_sweeper(
    sweeper: Sweeper,
    model: TransitionModel,
    state: int,
    pair: int,
    successor: int,
    reward: float,
    draws: Floats,
) -> None:
    """Learn from a real transition of `pair` to `successor`, plus a backup for each of `draws`."""
    record_transition(model, state, pair, successor, reward, 1.0)
    sweeper.steps[0] += 1
    for iteration in range(len(draws) + 1):
        _back_up_pair(sweeper, state, pair, reward + sweeper.discount * sweeper.best[successor])
        _enqueue_predecessors(sweeper, model, state)
        if iteration == len(draws) or not sweeper.items[0]:
            break
        pair = np.int64(sweeper.items[1])  # type: ignore[assignment]
        remove_item(sweeper.keys, sweeper.items, sweeper.slots, pair)
        outcome = model.outcomes[sample_outcome(model, pair, draws[iteration])]
        state, successor, reward = outcome["state"], outcome["successor"], outcome["reward"]


@lean_kernel
def _back_up_pair(sweeper: Sweeper, state: int, pair: int, target: float) -> None:
    values, sums, low = sweeper.values, sweeper.own_sums[pair], state * sweeper.actions
    values[pair] += sweeper.step_size * (target - values[pair])
    sweeper.best_pair[state] = low + argmax(values[low : low + sweeper.actions])
    sweeper.best[state] = values[sweeper.best_pair[state]]
    sums[0], sums[1], sums[2] = sums[0] + 1, sums[1] + values[pair], sums[2] + values[pair] ** 2
    variance = (sums[2] - sums[1] ** 2 / sums[0]) / (sums[0] - 1)
    sweeper.own_deviations[pair] = math.sqrt(max(variance, 0.0))


@lean_kernel
def _blend_deviation(sweeper: Sweeper, pair: int) -> float:
    """Return s_Q of `pair`, blended linearly into s'_Q over β steps."""
    if not sweeper.fade_steps:
        return 0.0
    blend = min(sweeper.steps[0] / sweeper.fade_steps, 1.0)
    return float((1 - blend) * sweeper.past_deviations[pair] + blend * sweeper.own_deviations[pair])


@lean_kernel
def _enqueue_predecessors(sweeper: Sweeper, model: TransitionModel, state: int) -> None:
    index = model.first_arrival[state]
    while index:
        if model.outcomes[index]["count"]:
            _enqueue_pair(sweeper, model, model.outcomes[index]["pair"], state)
        index = model.outcomes[index]["next_arrival"]


@lean_kernel
def _enqueue_pair(sweeper: Sweeper, model: TransitionModel, pair: int, successor: int) -> None:
    error = (
        compute_expected_return(model, sweeper.best, pair, sweeper.discount) - sweeper.values[pair]
    )
    successor_sigma = sweeper.discount * _blend_deviation(sweeper, sweeper.best_pair[successor])
    pair_priority, slot = (
        compute_priority(error, successor_sigma, _blend_deviation(sweeper, pair)),
        sweeper.slots[pair],
    )
    # A queued pair's priority only increases.
    if pair_priority > (-sweeper.keys[slot] if slot else 0.0):
        push_item(sweeper.keys, sweeper.items, sweeper.slots, pair, -pair_priority)
