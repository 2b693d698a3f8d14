"""The square random gridworld (Tanaka and Yamamura, figure 2), and grid transition tables."""

import numpy as np

from mtrl_ros.common.arrays import Ints, Mask
from mtrl_ros.learning.tasks import Task

_MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
_SUCCESS_MEAN, _SUCCESS_VARIANCE = 0.5, 0.02


def build_grid_successors(free: Mask) -> Ints:
    """Return the successor of each cell for up, right, down and left, shape (`free`.size, 4).

    A move into a blocked cell or off the grid leaves the state unchanged.
    """
    states = np.arange(free.size).reshape(free.shape)
    cells = np.indices(free.shape).reshape(2, -1).T[:, None] + _MOVES + 1
    successors = np.pad(np.where(free, states, -1), 1, constant_values=-1)[
        cells[..., 0], cells[..., 1]
    ]
    return np.where(successors < 0, states.reshape(-1, 1), successors)


def generate_gridworld(size: int, rng: np.random.Generator, stochastic: Ints | None = None) -> Task:
    """Return a `size` × `size` task from one corner to a reward of 1 in the opposite corner.

    Moves can fail in the `stochastic` states (default: all), which leaves the state unchanged.
    """
    goal = size * size - 1  # The last cell, whose index is also the terminal state of a `Task`.
    intended = build_grid_successors(np.ones((size, size), bool))[:goal]
    success = rng.normal(_SUCCESS_MEAN, _SUCCESS_VARIANCE**0.5, intended.shape).clip(0.01, 1)
    if stochastic is not None:
        success[~np.isin(np.arange(goal), stochastic)] = 1
    successors = np.stack([intended, np.indices(intended.shape)[0]], axis=2)
    return Task(successors, np.stack([success, 1 - success], axis=2), 1.0 * (successors == goal))
