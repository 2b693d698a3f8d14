"""Learning a maze by physical and learning paths (Al-Dayaa and Megherbi, section 4)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.kernels import kernel, lean_kernel
from mtrl_ros.common.settings import Settings, setting
from mtrl_ros.learning.exploration import argmax, sample_boltzmann
from mtrl_ros.learning.lookahead import n_step_return, printed_return
from mtrl_ros.learning.routing import Graph, RouteValues

MAX_PATH_STEPS = 20_000  # Truncates a path, other than the first, that is caught in a loop.


@dataclass(frozen=True)
class Maze:
    """A maze in which `successors[state, action]` is the next state. The goal's reward is 1."""

    successors: Ints
    start: int
    goal: int

    def __post_init__(self) -> None:
        if self.successors.min() < 0 or self.start == self.goal:
            raise MtrlError("every move must lead to a state, and the start is not the goal")
        if not self.compute_shortest_length() > 0:
            raise MtrlError("no path leads from the maze's start to its goal")

    def compute_shortest_length(self) -> int:
        """Return the number of steps on a shortest path to the goal, or -1 if there is none."""
        steps = np.ones(self.successors.shape, np.float32)
        values = RouteValues(Graph(self.successors), steps, np.array([self.goal]))
        return len(values.route(self.start)) - 1


@dataclass(frozen=True)
class PathSettings(Settings):
    """Hyperparameters of `learn_maze`. The paper gives α, γ and λ, but not T, L and P."""

    levels: int = setting(1, "Number of lookahead levels N", within=(1, 1000))
    returns: str = setting(
        "printed",
        "The target: eq. 1 as printed, or the true n-step return",
        choices=("printed", "n_step"),
    )
    step_size: float = setting(0.1, "Learning rate α", within=(1e-9, 1))
    discount: float = setting(0.9, "Discount factor γ", within=(1e-9, 0.9999))
    lookahead_weight: float = setting(0.5, "Weight λ of later levels in eq. 1", within=(0, 1))
    temperature: float = setting(0.02, "Boltzmann temperature T", within=(1e-9, 1e9))
    learning_paths: int = setting(50, "Learning paths L per physical path", within=(1, 100_000))
    physical_paths: int = setting(
        5, "Physical paths P, including the first, random one", within=(2, 1000)
    )


class PathsResult(NamedTuple):
    """The path lengths and the final values from learning one maze."""

    learning_steps: Ints  # the length of each learning path
    physical_steps: Ints
    values: Floats  # Q


class _Agent(NamedTuple):
    """The agent's world model and value tables."""

    successors: Ints  # the world model; -1 for a move that was never made
    rewards: Floats
    values: Floats
    modelled: Floats  # as `values`, with -inf for a move that was never made
    best: Floats
    greedy: Ints  # the best move of the model, or -1
    is_goal: np.ndarray
    temperature: float
    discount: float


def learn_maze(maze: Maze, settings: PathSettings, seed: int) -> PathsResult:
    """Learn `maze` by the paper's seven-step algorithm, with `settings`.

    As in the paper, one `seed` gives the same first path for every N.
    """
    rng = np.random.default_rng(seed)
    world, shape = np.ascontiguousarray(maze.successors, np.int64), maze.successors.shape
    agent = _Agent(
        np.full(shape, -1),
        np.zeros(shape),
        np.zeros(shape),
        np.full(shape, -np.inf),
        np.zeros(shape[0]),
        np.full(shape[0], -1),
        np.arange(shape[0]) == maze.goal,
        settings.temperature,
        settings.discount,
    )
    lookahead_arguments = (
        settings.levels,
        settings.returns == "printed",
        settings.lookahead_weight,
    )
    learning: list[Ints] = []
    physical = [_run_physical_path(agent, world, maze.start, True, rng)]  # steps 1 to 3
    for _ in range(settings.physical_paths - 1):  # step 7
        learning.append(np.zeros(settings.learning_paths, np.int64))
        # Step 4.
        _run_learning_paths(
            agent, maze.start, *lookahead_arguments, settings.step_size, learning[-1], rng
        )
        physical.append(_run_physical_path(agent, world, maze.start, False, rng))  # steps 5 and 6
    return PathsResult(np.concatenate(learning), np.array(physical), agent.values)


@lean_kernel
def _set_value(agent: _Agent, state: int, action: int, value: float) -> None:
    agent.values[state, action] = agent.modelled[state, action] = value
    agent.greedy[state] = argmax(agent.modelled[state])
    agent.best[state] = agent.values[state, agent.greedy[state]]


@kernel
def _run_physical_path(
    agent: _Agent, world: Ints, state: int, is_first: bool, rng: np.random.Generator
) -> int:
    """Walk the real maze, update the model, and return the step count.

    The first path is random, since all values are still 0.
    """
    last_step = np.full(world.shape, -1)
    steps = 0
    while not agent.is_goal[state] and steps < MAX_PATH_STEPS * (1000 if is_first else 1):
        action = sample_boltzmann(agent.values[state], agent.temperature, rng.random())
        next_state = world[state, action]
        agent.successors[state, action], agent.rewards[state, action] = (
            next_state,
            agent.is_goal[next_state],
        )
        _set_value(agent, state, action, agent.values[state, action])
        last_step[state, action] = steps
        state, steps = next_state, steps + 1
    if is_first:
        for state, action in np.ndindex(world.shape):
            if last_step[state, action] >= 0:
                _set_value(
                    agent, state, action, agent.discount ** (steps - last_step[state, action])
                )
    return steps


@kernel
def _run_learning_paths(
    agent: _Agent,
    start: int,
    levels: int,
    printed: bool,
    weight: float,
    step_size: float,
    lengths: Ints,
    rng: np.random.Generator,
) -> None:
    """Simulate one path from `start` to the goal per entry of `lengths`, and store its length."""
    successors, rewards, values, modelled, best, greedy, is_goal, temperature, discount = agent
    returns = np.empty(levels)
    for path in range(len(lengths)):
        state = start
        while greedy[state] >= 0 and lengths[path] < MAX_PATH_STEPS:
            action = sample_boltzmann(modelled[state], temperature, rng.random())
            if printed:
                rollout_state, rollout_action = state, action
                for level in range(levels):
                    next_state = successors[rollout_state, rollout_action]
                    # eq. 4.
                    returns[level] = (
                        rewards[rollout_state, rollout_action] + discount * best[next_state]
                    )
                    if greedy[next_state] < 0 or level == levels - 1:
                        break
                    rollout_state, rollout_action = (
                        next_state,
                        sample_boltzmann(modelled[next_state], temperature, rng.random()),
                    )
                target = printed_return(returns[: level + 1], weight)
            else:
                target, _ = n_step_return(
                    successors, rewards, best, greedy, is_goal, state, action, levels, discount
                )
            value = values[state, action]
            _set_value(agent, state, action, value + step_size * (target - value))
            state = successors[state, action]
            lengths[path] += 1
