"""Validates a loaded learner's indices, since the kernels do not check bounds."""

import numpy as np

from mtrl_ros.common.arrays import Ints
from mtrl_ros.learning.model import TransitionModel
from mtrl_ros.learning.model_statistics import ModelStatistics
from mtrl_ros.learning.posterior import Estimator, ValueTable
from mtrl_ros.learning.sweeping import Sweeper


def has_valid_indices(
    model: TransitionModel, statistics: ModelStatistics, task: Sweeper | Estimator
) -> bool:
    """Return whether `model`, `statistics` and `task` have in-bounds indices and acyclic lists."""
    pair_count, state_count, used = (
        len(model.visits),
        len(model.first_arrival) - 1,
        int(model.used[0]),
    )
    if not statistics.chances.shape[1] == statistics.rewards.shape[1] <= used < len(model.outcomes):
        return False
    outcomes, own_indices = model.outcomes[1 : used + 1], np.arange(1, used + 1)
    tables = [task] if isinstance(task, Sweeper) else [task.estimated, task.hoped]
    return (
        not any(model.outcomes[0].tolist())
        and _is_in_range(outcomes["pair"], pair_count)
        and _is_in_range(outcomes["state"], state_count)
        and _is_in_range(outcomes["successor"], state_count + 1)
        and _is_in_range(outcomes["next_of_pair"], own_indices)
        and _is_in_range(outcomes["next_arrival"], own_indices)
        and _is_in_range(model.first_of_pair, used + 1)
        and _is_in_range(model.first_arrival, used + 1)
        and (not isinstance(task, Sweeper) or _is_in_range(task.best_pair, len(task.values)))
        and all(_is_valid_queue(table, pair_count) for table in tables)
    )


def _is_valid_queue(table: Sweeper | ValueTable, pair_count: int) -> bool:
    queued = table.items[1 : int(table.items[0]) + 1]
    return (
        table.items[0] == np.count_nonzero(table.slots)
        and _is_in_range(queued, pair_count)
        and np.array_equal(table.slots[queued], np.arange(1, len(queued) + 1))
    )


def _is_in_range(indices: Ints, limit: int | Ints) -> bool:
    return bool(((indices >= 0) & (indices < limit)).all())
