"""The `default` learner: the posterior mean of the values, given past tasks and the current one.

Prioritized sweeping makes full backups in a model initialised from the model statistics. The
values of the mean model differ from the mean values, so each pair's target has an offset that
makes Q-bar the initial fixed point (eq. 8) and decays as the pair is visited.

Acting on that estimate alone would never test a remembered wall. The learner therefore acts on a
second table, in which the optimistic values of `change_detector.py` replace the offsets.
"""

from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.kernels import lean_kernel
from mtrl_ros.learning.change_detector import (
    ChangeDetector,
    compute_max_prior_visits,
    compute_optimistic_value,
    create_change_detector,
    update_change_level,
)
from mtrl_ros.learning.exploration import DEVS_E1, argmax, select_action
from mtrl_ros.learning.exploration_bonus import (
    ExplorationBonus,
    create_exploration_bonus,
    update_bonuses,
)
from mtrl_ros.learning.model import (
    TransitionModel,
    compute_expected_return,
    count_effective_visits,
    record_transition,
    validate_prior,
)
from mtrl_ros.learning.queue import compute_priority, create_queue, push_item, remove_item

# Optimism decays with this power of a pair's visit count. One visit almost removes it, but it never
# reaches 0: the action may have slipped, and should be retried if there is no better one.
_OPTIMISM_DECAY_EXPONENT = 6


class ValueTable(NamedTuple):
    """Q values and their priority queue. `best` ends with a 0 for the terminal state.

    `hopeful` marks the optimistic table. Field names are saved in files.
    """

    values: Floats  # by pair
    best: Floats  # by state
    keys: Floats
    items: Ints
    slots: Ints
    hopeful: bool


class Estimator(NamedTuple):
    """The `default` learner's state for one task. Field names are saved in files."""

    estimated: ValueTable  # Q
    hoped: ValueTable  # Optimistic Q, which the learner acts on.
    offsets: Floats  # by pair
    prior_odds: Floats  # Per pair: the log odds that its prior is too strong.
    turn: Ints  # Scalar: the state last reviewed in round-robin order.
    curiosity: ExplorationBonus
    doubt: ChangeDetector
    actions: int
    discount: float
    epsilon: float

    @property
    def values(self) -> Floats:
        return self.estimated.values


def create_estimator(
    mean: Floats, deviation: Floats, model: TransitionModel, discount: float, epsilon: float
) -> Estimator:
    """Return an estimator initialised from Q-bar `mean` and s_Q `deviation`, [states, actions].

    `model` must hold its prior and no counts.
    """
    state_count, action_count = mean.shape
    state_values = np.append(mean.max(axis=1), 0)
    outcomes = model.outcomes[1 : model.used[0] + 1]
    returns = outcomes["reward"] + discount * state_values[outcomes["successor"]]
    targets = np.bincount(outcomes["pair"], outcomes["prior_chance"] * returns, mean.size)
    return Estimator(
        ValueTable(mean.flatten(), state_values, *create_queue(mean.size), hopeful=False),
        ValueTable(mean.flatten(), state_values.copy(), *create_queue(mean.size), hopeful=True),
        mean.ravel() - targets,
        np.zeros(mean.size),
        np.zeros(1, np.int64),
        create_exploration_bonus(state_count, model.lifetime_visits),
        create_change_detector(mean, deviation, epsilon),
        action_count,
        discount,
        epsilon,
    )


@lean_kernel
def select_estimator_action(
    estimator: Estimator, model: TransitionModel, state: int, draws: Floats
) -> int:
    """Select an action in `state` by DEVS e1, from two uniform `draws`.

    The optimistic values replace Q, and the exploration bonuses replace s_Q.
    """
    bonus, estimated = estimator.curiosity, estimator.estimated
    update_bonuses(bonus, model, estimated.values, estimated.best, estimator.discount, state)
    low, high = state * estimator.actions, (state + 1) * estimator.actions
    values, bonuses = estimator.hoped.values[low:high], bonus.lessons[low:high]
    return select_action(DEVS_E1, values, bonuses, estimator.epsilon, 1.0, draws)


@lean_kernel
def update_estimator(
    estimator: Estimator,
    model: TransitionModel,
    state: int,
    pair: int,
    successor: int,
    reward: float,
    backups: int,
) -> None:
    """Learn from a real transition of `pair` to `successor`, plus `backups` backups per table."""
    validate_prior(model, estimator.prior_odds, pair, successor)
    record_transition(model, state, pair, successor, reward, 1.0)
    # The change level moves targets that no backup reaches, so states are also reviewed
    # round-robin.
    review_state = estimator.turn[0] = (estimator.turn[0] + 1) % len(estimator.doubt.promised)
    review_pairs = range(review_state * estimator.actions, (review_state + 1) * estimator.actions)
    _limit_prior_visits(estimator, model, pair)
    for review_pair in review_pairs:
        _limit_prior_visits(estimator, model, review_pair)
    for table in (estimator.estimated, estimator.hoped):
        for review_pair in review_pairs:
            _enqueue_pair(estimator, table, model, review_pair)
        _sweep_table(estimator, table, model, pair, backups)
    update_change_level(estimator.doubt, state, estimator.estimated.best[state], estimator.discount)


@lean_kernel
def _limit_prior_visits(estimator: Estimator, model: TransitionModel, pair: int) -> None:
    max_visits = compute_max_prior_visits(estimator.doubt)
    model.prior_visits[pair] = min(model.prior_visits[pair], max_visits)
    estimator.curiosity.past_visits[pair] = min(estimator.curiosity.past_visits[pair], max_visits)


@lean_kernel
def _sweep_table(
    estimator: Estimator, table: ValueTable, model: TransitionModel, pair: int, backups: int
) -> None:
    values, state_values, actions = table.values, table.best, estimator.actions
    for _ in range(backups + 1):
        remove_item(table.keys, table.items, table.slots, pair)
        values[pair] = _compute_target(estimator, table, model, pair)
        state = pair // actions
        old_value, row = state_values[state], values[state * actions : (state + 1) * actions]
        state_values[state] = row[argmax(row)]
        index = model.first_arrival[state] if state_values[state] != old_value else 0
        while index:
            _enqueue_pair(estimator, table, model, model.outcomes[index]["pair"])
            index = model.outcomes[index]["next_arrival"]
        if not table.items[0]:
            break
        pair = np.int64(table.items[1])  # type: ignore[assignment]


@lean_kernel
def _enqueue_pair(
    estimator: Estimator, table: ValueTable, model: TransitionModel, pair: int
) -> None:
    pair_priority = compute_priority(
        _compute_target(estimator, table, model, pair) - table.values[pair], 0.0, 0.0
    )
    if pair_priority > 0:
        push_item(table.keys, table.items, table.slots, pair, -pair_priority)


@lean_kernel
def _compute_target(
    estimator: Estimator, table: ValueTable, model: TransitionModel, pair: int
) -> float:
    expected, offset = float(estimator.doubt.mean[pair]), 0.0
    if count_effective_visits(model, pair):
        expected = compute_expected_return(model, table.best, pair, estimator.discount)
        offset = (
            estimator.offsets[pair] * model.prior_visits[pair] / count_effective_visits(model, pair)
        )
    if table.hopeful:
        shortfall = (
            compute_optimistic_value(estimator.doubt, pair, pair // estimator.actions) - expected
        )
        offset = max(shortfall, 0.0) / (model.visits[pair] + 1) ** _OPTIMISM_DECAY_EXPONENT
    return expected + offset
