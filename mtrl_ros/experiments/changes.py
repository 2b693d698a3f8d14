"""Compares a learner with a memoryless one on tasks that change during its lifetime."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.experiments.gridworld import build_grid_successors
from mtrl_ros.learning.learner import Learner, LearnerSettings
from mtrl_ros.learning.tasks import Task

_PAST_TASK_COUNT, _CHANGED_TASK_COUNT = 5, 3
Cell = tuple[int, int]


@dataclass(frozen=True)
class WallGridworld:
    """A gridworld with a wall down its middle. Episodes start in the top left corner."""

    gaps: tuple[int, ...] = (0,)  # The rows in which the wall is open.
    goal: Cell = (0, -1)
    step_reward: float = -1.0
    goal_reward: float = 1.0  # `goal_reward` and `mud_reward` are added to `step_reward`.
    mud_reward: float = 0.0  # Reward for entering the wall's top row.
    slip: float = 0.0  # Probability that a move has no effect.
    quarter_turns: int = 0  # Rotation applied to the actions.
    shape: Cell = (5, 7)

    def build_task(self) -> Task:
        free, wall_column = np.ones(self.shape, bool), self.shape[1] // 2
        free[:, wall_column] = False
        free[list(self.gaps), wall_column] = True
        intended = np.roll(build_grid_successors(free), self.quarter_turns, axis=1)
        successors = np.stack([intended, np.indices(intended.shape)[0]], axis=2)
        is_goal = successors == np.arange(free.size).reshape(self.shape)[self.goal]
        rewards = (
            self.step_reward
            + self.goal_reward * is_goal
            + self.mud_reward * (successors == wall_column)
        )
        probabilities = np.broadcast_to([1 - self.slip, self.slip], successors.shape)
        return Task(np.where(is_goal, free.size, successors), probabilities, rewards)


# For each change: the past tasks, which alternate, followed by the changed task.
CHANGES = {
    "Nothing": (WallGridworld(), WallGridworld()),
    "The gap moves": (WallGridworld(), WallGridworld(gaps=(-1,))),
    "The gap moves, and a detour is known": (
        WallGridworld(gaps=(0, -1)),
        WallGridworld(gaps=(1, -1)),
    ),
    "A wandering gap goes somewhere new": (
        WallGridworld(),
        WallGridworld(gaps=(2,)),
        WallGridworld(gaps=(-1,)),
    ),
    "The goal moves": (WallGridworld(), WallGridworld(goal=(-1, 1))),
    "A wandering goal goes somewhere new": (
        WallGridworld(),
        WallGridworld(goal=(-1, 0)),
        WallGridworld(goal=(-1, -1)),
    ),
    "The best way gets costly": (
        WallGridworld(gaps=(0, 2)),
        WallGridworld(gaps=(0, 2), mud_reward=-20),
    ),
    "The way shuts, and a costly one gets free": (
        WallGridworld(gaps=(0, -1), mud_reward=-100),
        WallGridworld(),
    ),
    "Steps get cheaper": (WallGridworld(gaps=(-1,), step_reward=-3), WallGridworld(gaps=(-1,))),
    "The actions are swapped": (WallGridworld(), WallGridworld(quarter_turns=1)),
    "A short cut opens, unseen": (WallGridworld(gaps=(-1,)), WallGridworld(gaps=(0, -1))),
}
# For each task variant: the offset added to every step's reward, and the slip probability.
TASK_VARIANTS = {
    "costly steps": (0, 0.0),
    "costly steps that slip": (0, 0.3),
    "free steps": (1, 0.0),
    "free steps that slip": (1, 0.3),
}


def measure_gains(
    seed: Sequence[int], change: str, variant: str, settings: LearnerSettings, step_count: int
) -> Floats:
    """Return the reward gained over standing still in `step_count` steps after a task change.

    Without mud, the gain equals the number of finished episodes. `change` is a key of `CHANGES`,
    and `variant` a key of `TASK_VARIANTS`.

    Returns:
        Shape (3,): the gain in the first changed task, the mean gain in the later ones, and the
        mean gain of a learner with no memory.
    """
    reward_offset, slip = TASK_VARIANTS[variant]
    *past, changed = (
        replace(gridworld, step_reward=gridworld.step_reward + reward_offset, slip=slip)
        for gridworld in CHANGES[change]
    )
    seeds = np.random.default_rng(seed).integers(2**63, size=1 + _CHANGED_TASK_COUNT).tolist()
    task = changed.build_task()
    state_count, action_count, _ = task.successors.shape
    learner = Learner(state_count, action_count, settings, seed=seeds[0])
    for index in range(_PAST_TASK_COUNT):
        learner.practise(past[index % len(past)].build_task(), step_count)
        learner.finish_task()
    memory_rewards, fresh_rewards = [], []
    for fresh_seed in seeds[1:]:
        memory_rewards.append(learner.practise(task, step_count).reward)
        learner.finish_task()
        fresh_rewards.append(
            Learner(state_count, action_count, settings, seed=fresh_seed)
            .practise(task, step_count)
            .reward
        )
    rewards = np.array([memory_rewards[0], np.mean(memory_rewards[1:]), np.mean(fresh_rewards)])
    return rewards - step_count * changed.step_reward
