"""Statistics of the transition model over past tasks, and the prior that they imply."""

from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.learning.model import TransitionModel
from mtrl_ros.learning.statistics import update_moments

_POOLED_TASKS = 10  # After this many tasks, a pair's own variance weighs as much as the pooled one.
_MAX_PRIOR_VISITS = 100  # Finite, since even a pair that has never changed may change.


class ModelStatistics(NamedTuple):
    """The weight, mean and deviation over past tasks, as the three rows of each array."""

    chances: Floats  # by outcome
    rewards: Floats  # by outcome
    inverse_visits: Floats  # by pair

    def include_task(self, model: TransitionModel) -> "ModelStatistics":
        """Return the statistics updated with a finished task's `model`, except untried pairs."""
        outcomes = model.outcomes[1 : model.used[0] + 1]
        pairs, old_count = outcomes["pair"], self.chances.shape[1]
        padding = ((0, 0), (0, len(outcomes) - old_count))
        probabilities, rewards = np.pad(self.chances, padding), np.pad(self.rewards, padding)
        # A new outcome had probability 0 in every earlier task that tried its pair.
        probabilities[0, old_count:] = self.inverse_visits[0, pairs[old_count:]]
        visits = np.where(model.visits > 0, model.visits, np.nan)
        return ModelStatistics(
            _update_stacked_moments(probabilities, outcomes["count"] / visits[pairs]),
            _update_stacked_moments(
                rewards, np.where(outcomes["count"], outcomes["reward"], np.nan)
            ),
            _update_stacked_moments(self.inverse_visits, 1 / visits),
        )

    def write_prior(self, model: TransitionModel) -> None:
        """Set in `model` each pair's Dirichlet prior, matching its outcomes' mean and variance."""
        tasks, sampling, _ = self.inverse_visits
        _, probabilities, deviations = self.chances
        outcomes = model.outcomes[1 : len(probabilities) + 1]
        outcomes["prior_chance"], outcomes["reward"] = probabilities, self.rewards[1]

        # Observed frequencies have variance p (1 - p) (rho + (1 - rho) / visits), where the
        # overdispersion rho = 1 / (prior visits + 1) is the true variation between tasks.
        observed = np.bincount(outcomes["pair"], deviations**2, len(tasks))
        max_variance = np.bincount(
            outcomes["pair"], probabilities * (1 - probabilities), len(tasks)
        )
        max_variance = max_variance * tasks / np.maximum(tasks - 1, 1)
        excess, max_excess = observed - max_variance * sampling, max_variance * (1 - sampling)
        repeats = np.maximum(tasks - 1, 0)
        pooled_rho = (excess @ repeats + 0.5) / (max_excess @ repeats + 1)
        pair_rho = np.divide(
            excess, max_excess, out=np.full_like(excess, pooled_rho), where=max_excess > 1e-9
        )
        rho = np.clip(
            (repeats * pair_rho + _POOLED_TASKS * pooled_rho) / (repeats + _POOLED_TASKS), 0, 1
        )
        rho += (rho + (1 - rho) * sampling) / np.maximum(tasks, 1)  # Error of the estimated mean.
        prior_visits = np.clip(1 / np.maximum(rho, 1e-9) - 1, 0.1, _MAX_PRIOR_VISITS)
        model.prior_visits[:] = np.where(tasks > 0, prior_visits, 0)


def create_model_statistics(pair_count: int) -> ModelStatistics:
    """Return empty statistics for `pair_count` state-action pairs."""
    return ModelStatistics(np.zeros((3, 0)), np.zeros((3, 0)), np.zeros((3, pair_count)))


def _update_stacked_moments(moments: Floats, observed: Floats) -> Floats:
    return np.array(update_moments(moments[0], moments[1], moments[2], observed))
