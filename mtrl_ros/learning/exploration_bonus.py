"""Directed exploration for the `default` learner: prefer visits that remove the most error.

One more visit reduces the variance of a state-action pair's target by a known amount. This gain
is weighted by the pair's reach, the number of values that depend on it. The gains are then backed
up like rewards, so that the agent also travels to distant pairs with a high gain.
"""

import math
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.kernels import lean_kernel
from mtrl_ros.learning.model import TransitionModel, compute_probability, count_effective_visits

_STATES_PER_STEP = 2
_GAIN_DISCOUNT = 0.9  # Discount factor for future gains.
_MAX_COST_DIVISOR = 1000  # Finite, since an action may appear costly only by chance.


class ExplorationBonus(NamedTuple):
    """The immediate and future information gain of each pair. Field names are saved in files."""

    lessons: Floats  # Bonus per pair: its gain plus the discounted future gains.
    best_lesson: Floats  # Maximum bonus per state.
    reach: Floats  # Per pair: the number of values that depend on it.
    past_visits: Floats  # Per pair: visits from past tasks that still count.
    scale: Floats  # Scalar: the largest |value| so far, the assumed size of an unseen outcome.
    turn: Ints  # Scalar: the state last updated in round-robin order.


def create_exploration_bonus(state_count: int, past_visits: Floats) -> ExplorationBonus:
    """Return zero bonuses for `state_count` states, with `past_visits` per pair."""
    return ExplorationBonus(
        np.zeros_like(past_visits),
        np.zeros(state_count + 1),
        np.ones_like(past_visits),
        past_visits.copy(),
        np.full(1, 1e-9),
        np.zeros(1, np.int64),
    )


@lean_kernel
def update_bonuses(
    bonus: ExplorationBonus,
    model: TransitionModel,
    values: Floats,
    state_values: Floats,
    discount: float,
    current_state: int,
) -> None:
    """Update `bonus` for a few states in round-robin order, then for `current_state`.

    `values` is Q per pair and `state_values` its maximum per state. Updating only a few states
    bounds the cost of a step.
    """
    state_count = len(state_values) - 1
    action_count = len(values) // state_count
    for iteration in range(_STATES_PER_STEP + 1):
        state = current_state
        if iteration < _STATES_PER_STEP:
            state = bonus.turn[0] = (bonus.turn[0] + 1) % state_count
        bonus.scale[0] = max(bonus.scale[0], abs(state_values[state]))
        pairs = range(state * action_count, (state + 1) * action_count)

        # Divide the state's reach among its actions by their likelihood of being optimal.
        inflow, total = discount**2 * _sum_incoming_reach(bonus, model, state), 0.0
        for pair in pairs:
            variance = _compute_target_variance(bonus, model, state_values, discount, pair)
            likelihood = math.exp(-((state_values[state] - values[pair]) ** 2) / (4 * variance))
            bonus.reach[pair], bonus.lessons[pair] = likelihood, variance
            total += likelihood
        max_bonus = 0.0
        for pair in pairs:
            bonus.reach[pair] = 1 + inflow * bonus.reach[pair] / total
            gain = (
                bonus.reach[pair] * bonus.lessons[pair] / (count_effective_visits(model, pair) + 1)
            )
            pair_bonus = gain + _GAIN_DISCOUNT * _compute_successor_bonus(bonus, model, pair)
            # Attenuate the bonus of an action whose regret exceeds the largest value.
            cost = (state_values[state] - values[pair]) / bonus.scale[0]
            bonus.lessons[pair] = pair_bonus / min(1 + cost**4, _MAX_COST_DIVISOR)
            max_bonus = max(max_bonus, bonus.lessons[pair])
        bonus.best_lesson[state] = max_bonus


@lean_kernel
def _sum_incoming_reach(bonus: ExplorationBonus, model: TransitionModel, state: int) -> float:
    total, index = 0.0, model.first_arrival[state]
    while index:
        total += compute_probability(model, index) * bonus.reach[model.outcomes[index]["pair"]]
        index = model.outcomes[index]["next_arrival"]
    return total


@lean_kernel
def _compute_successor_bonus(bonus: ExplorationBonus, model: TransitionModel, pair: int) -> float:
    total, index = 0.0, model.first_of_pair[pair]
    while index:
        total += (
            compute_probability(model, index)
            * bonus.best_lesson[model.outcomes[index]["successor"]]
        )
        index = model.outcomes[index]["next_of_pair"]
    return total


@lean_kernel
def _compute_target_variance(
    bonus: ExplorationBonus,
    model: TransitionModel,
    state_values: Floats,
    discount: float,
    pair: int,
) -> float:
    """Return the variance of the mean return of `pair`, from observed and unseen outcomes."""
    mean, mean_square, index = 0.0, 0.0, model.first_of_pair[pair]
    while index:
        outcome = model.outcomes[index]
        one_step = outcome["reward"] + discount * state_values[outcome["successor"]]
        mean += compute_probability(model, index) * one_step
        mean_square += compute_probability(model, index) * one_step**2
        index = outcome["next_of_pair"]
    unseen_variance = (bonus.scale[0] / (bonus.past_visits[pair] + model.visits[pair] + 1)) ** 2
    return float(
        (max(mean_square - mean**2, 0.0) + unseen_variance)
        / (count_effective_visits(model, pair) + 1)
    )
