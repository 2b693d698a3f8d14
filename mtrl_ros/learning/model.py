"""The learned transition model: the outcomes of each state-action pair and their counts.

A pair is `state * actions + action`. Outcomes are numbered from 1 in order of first observation,
and keep their index across tasks. Each is on two linked lists terminated by 0, its pair's and its
successor's, so memory grows with the observed transitions rather than with states squared.
"""

import math
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.kernels import lean_kernel

_FALSE_ALARM_RATE = 0.01  # Maximum fraction of correct priors that the sequential test rejects.
OUTCOME_DTYPE = np.dtype(
    [
        ("pair", np.int64),
        ("state", np.int64),
        ("successor", np.int64),
        ("next_of_pair", np.int64),
        ("next_arrival", np.int64),
        ("count", np.float64),
        ("prior_chance", np.float64),  # its mean probability in past tasks
        ("reward", np.float64),  # the mean in this task, or in past tasks while count is 0
    ]
)


class TransitionModel(NamedTuple):
    """The outcomes and visit counts of each pair, as kernel arrays. Field names are saved."""

    outcomes: np.ndarray  # Structured array of OUTCOME_DTYPE.
    used: Ints  # Scalar: the highest outcome index in use.
    first_of_pair: Ints
    first_arrival: Ints  # List head per successor; the last entry is the terminal state.
    visits: Floats  # by pair, in this task
    prior_visits: Floats  # Per pair: the pseudo-count of `prior_chance`.
    lifetime_visits: Floats  # by pair


def create_model(state_count: int, action_count: int) -> TransitionModel:
    """Return an empty model for `state_count` states and `action_count` actions."""
    pair_count = state_count * action_count
    return TransitionModel(
        np.zeros(1, OUTCOME_DTYPE),
        np.zeros(1, np.int64),
        np.zeros(pair_count, np.int64),
        np.zeros(state_count + 1, np.int64),
        np.zeros(pair_count),
        np.zeros(pair_count),
        np.zeros(pair_count),
    )


def reserve_outcomes(model: TransitionModel, count: int) -> TransitionModel:
    """Return `model`, reallocated if necessary to have capacity for `count` new outcomes."""
    if model.used[0] + count < len(model.outcomes):
        return model
    padding = np.zeros(len(model.outcomes) + count, OUTCOME_DTYPE)
    return model._replace(outcomes=np.concatenate([model.outcomes, padding]))


@lean_kernel
def record_transition(
    model: TransitionModel, state: int, pair: int, successor: int, reward: float, count: float
) -> None:
    """Add `count` observations of `pair`, in `state`, leading to `successor` with `reward`.

    `model` must have capacity for a new outcome.
    """
    index = _find_outcome(model, pair, successor)
    if not index:
        model.used[0] += 1
        index = model.used[0]
        new_outcome = model.outcomes[index]
        new_outcome["pair"], new_outcome["state"], new_outcome["successor"] = pair, state, successor
        new_outcome["next_of_pair"] = model.first_of_pair[pair]
        new_outcome["next_arrival"] = model.first_arrival[successor]
        model.first_of_pair[pair] = model.first_arrival[successor] = index
    outcome = model.outcomes[index]
    outcome["count"] += count
    outcome["reward"] += (reward - outcome["reward"]) * count / outcome["count"]
    model.visits[pair] += count
    model.lifetime_visits[pair] += count


@lean_kernel
def validate_prior(model: TransitionModel, log_odds: Floats, pair: int, successor: int) -> None:
    """Reduce the prior of `pair` to one pseudo-count if it predicts `successor` badly.

    Call this before recording the transition. It is Wald's sequential test, accumulated in
    `log_odds`. An outcome that no past task had rejects the prior immediately.
    """
    if model.prior_visits[pair] <= 1:
        return
    index = _find_outcome(model, pair, successor)
    outcome = model.outcomes[index]
    if outcome["prior_chance"]:
        weak_probability = (outcome["count"] + outcome["prior_chance"]) / (model.visits[pair] + 1)
        log_odds[pair] += math.log(weak_probability / compute_probability(model, index))
    if not outcome["prior_chance"] or log_odds[pair] > -math.log(_FALSE_ALARM_RATE):
        model.prior_visits[pair] = 1


@lean_kernel
def _find_outcome(model: TransitionModel, pair: int, successor: int) -> int:
    """Return the outcome's index, or 0 (an all-zero sentinel) if it was never observed."""
    index: int = model.first_of_pair[pair]
    while index and model.outcomes[index]["successor"] != successor:
        index = model.outcomes[index]["next_of_pair"]
    return index


@lean_kernel
def compute_probability(model: TransitionModel, index: int) -> float:
    """Return the posterior probability of the outcome at `index`; NaN if its pair is unknown."""
    outcome = model.outcomes[index]
    count = outcome["count"] + model.prior_visits[outcome["pair"]] * outcome["prior_chance"]
    return float(count / count_effective_visits(model, outcome["pair"]))


@lean_kernel
def count_effective_visits(model: TransitionModel, pair: int) -> float:
    """Return the observed plus prior visits of `pair`; 0 means that the pair is unknown."""
    return float(model.visits[pair] + model.prior_visits[pair])


@lean_kernel
def compute_expected_return(
    model: TransitionModel, state_values: Floats, pair: int, discount: float
) -> float:
    """Return the expected one-step return of the known `pair`, given `state_values`."""
    total, index = 0.0, model.first_of_pair[pair]
    while index:
        outcome = model.outcomes[index]
        total += compute_probability(model, index) * (
            outcome["reward"] + discount * state_values[outcome["successor"]]
        )
        index = outcome["next_of_pair"]
    return total


@lean_kernel
def sample_outcome(model: TransitionModel, pair: int, draw: float) -> int:
    """Sample an outcome index of the known `pair` by a uniform `draw` from [0, 1)."""
    index: int = model.first_of_pair[pair]
    while model.outcomes[index]["next_of_pair"]:
        draw -= compute_probability(model, index)
        if draw < 0:
            break
        index = model.outcomes[index]["next_of_pair"]
    return index
