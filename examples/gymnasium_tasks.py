"""Learn a stream of FrozenLake and Taxi tasks, with statistics and without. Needs Gymnasium."""

from collections.abc import Callable

import gymnasium
import numpy as np
from gymnasium.envs.toy_text import FrozenLakeEnv, TaxiEnv

from mtrl_ros.learning.environments import Environment, learn_tasks, learner_for
from mtrl_ros.learning.learner import LearnerSettings

SETTINGS = LearnerSettings(epsilon=0.1)
rng = np.random.default_rng(0)


def lake() -> Environment:
    """A slippery lake with three holes that are always there, and one that moves."""
    ice = np.array([list(row) for row in ("SFFF", "FHFH", "FFFF", "HFFG")])
    ice[[(0, 3), (2, 3), (0, 2)][rng.integers(3)]] = "H"
    return gymnasium.wrappers.TimeLimit(FrozenLakeEnv(desc=["".join(row) for row in ice]), 100)


def taxi() -> Environment:
    """On a rainy day the taxi skids."""
    return gymnasium.wrappers.TimeLimit(TaxiEnv(is_rainy=bool(rng.random() < 0.5)), 200)


def compare(
    make_environment: Callable[[], Environment], step_count: int, task_count: int = 8
) -> None:
    environments = [make_environment() for _ in range(task_count)]
    lifelong_learner = learner_for(environments[0], SETTINGS)
    print(
        f"{make_environment.__name__}: reward in {step_count} steps\n  task  remembering  "
        "from scratch"
    )
    for index, result in enumerate(learn_tasks(lifelong_learner, environments, step_count)):
        fresh_learner = learner_for(environments[0], SETTINGS)
        (baseline,) = learn_tasks(fresh_learner, [environments[index]], step_count, seed=index)
        print(f"{index + 1:6}{result.reward:13.0f}{baseline.reward:14.0f}")


if __name__ == "__main__":
    compare(lake, 1000)
    compare(taxi, 5000)
