"""A task as tables: a finite Markov decision process (Tanaka and Yamamura, section III-A)."""

from dataclasses import dataclass

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.errors import MtrlError


@dataclass(frozen=True)
class Task:
    """Three tables of shape [states, actions, outcomes], and the state where episodes start.

    A successor equal to the number of states ends the episode.
    """

    successors: Ints
    probabilities: Floats
    rewards: Floats
    start: int = 0

    def __post_init__(self) -> None:
        shape = self.successors.shape
        if len(shape) != 3 or not shape == self.probabilities.shape == self.rewards.shape:
            raise MtrlError("a task's tables must share one shape: [states, actions, outcomes]")
        if not 0 <= self.start < shape[0]:
            raise MtrlError(f"a task's start must be from 0 to {shape[0] - 1}")
        outside = (self.successors < 0) | (self.successors > shape[0])
        if self.successors.dtype.kind not in "iu" or outside.any():
            raise MtrlError(f"a task's successors must be integers from 0 to {shape[0]}")
        if (self.probabilities < 0).any() or not np.allclose(self.probabilities.sum(axis=2), 1):
            raise MtrlError("the probabilities of each state and action must sum to 1")
        if not np.isfinite(self.rewards).all():
            raise MtrlError("a task's rewards must be finite")

    def optimal_values(self, discount: float) -> Floats:
        """Return Q* for `discount` as [states, actions], by value iteration."""
        if not 0 <= discount < 1:
            raise MtrlError(f"discount must be from 0 to under 1, not {discount}")
        # Outcomes and actions go first: NumPy reduces short last axes slowly.
        successors, probabilities = self.successors.T.copy(), self.probabilities.T.copy()
        rewards = (probabilities * self.rewards.T).sum(axis=0)
        state_values = np.zeros(len(self.successors) + 1)
        while True:
            values = rewards + discount * (probabilities * state_values[successors]).sum(axis=0)
            change = np.abs(values.max(axis=0) - state_values[:-1]).max()
            state_values[:-1] = values.max(axis=0)
            if change <= 1e-10 * np.abs(state_values).max():
                return np.ascontiguousarray(values.T)
