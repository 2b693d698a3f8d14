"""Learning over a sequence of Gymnasium environments with finite spaces."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol, SupportsFloat

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import add_error_context
from mtrl_ros.learning.learner import Learner, LearnerSettings
from mtrl_ros.learning.spaces import Numbering


class Environment(Protocol):
    """The part of `gymnasium.Env` that is used, so that Gymnasium stays optional."""

    @property
    def observation_space(self) -> Any: ...
    @property
    def action_space(self) -> Any: ...
    def reset(self, *, seed: int | None = None) -> tuple[Any, Any]: ...
    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Any]: ...


class TaskResult(NamedTuple):
    """The total reward and episode count of one Gymnasium task."""

    reward: float  # eq. 5, the sum over the task's steps
    episodes: int  # Number of episodes that terminated or were truncated.


def learner_for(
    environment: Environment, settings: LearnerSettings | None = None, *, seed: int = 0
) -> Learner:
    """Return a new learner with `settings` and `seed`, sized for the spaces of `environment`."""
    states, actions = _create_numberings(environment)
    learner = Learner(states.size, actions.size, settings, seed=seed)
    learner.space_sizes = (states.sizes, actions.sizes)
    return learner


def learn_tasks(
    learner: Learner, environments: Iterable[Environment], steps: int, *, seed: int = 0
) -> Iterator[TaskResult]:
    """Train `learner` for `steps` steps on each of `environments`, and yield each result.

    Each environment is one task, and is first reset with `seed` plus its index. Raises MtrlError
    if its spaces do not match the learner's.
    """
    for index, environment in enumerate(environments):
        with add_error_context(f"task {index}"):
            states, actions = _create_numberings(environment)
            _bind_spaces(learner, states, actions)
        result = _run_task(learner, environment, states, actions, steps, seed + index)
        learner.finish_task()
        yield result


def _create_numberings(environment: Environment) -> tuple[Numbering, Numbering]:
    return Numbering(environment.observation_space), Numbering(environment.action_space)


def _bind_spaces(learner: Learner, states: Numbering, actions: Numbering) -> None:
    """Record the sizes of the spaces in `learner`, or raise MtrlError if they conflict."""
    if (states.size, actions.size) != (learner.states, learner.actions):
        raise MtrlError(
            f"it has {states.size} states and {actions.size} actions, "
            f"but the learner has {learner.states} and {learner.actions}"
        )
    # 3 × 4 and 4 × 3 have the same size, but index different elements.
    sizes = (states.sizes, actions.sizes)
    if learner.space_sizes not in ((), sizes):
        raise MtrlError(
            f"its observations and actions have parts of sizes {sizes}, "
            f"but the learner's have {learner.space_sizes}"
        )
    learner.space_sizes = sizes


def _run_task(
    learner: Learner,
    environment: Environment,
    states: Numbering,
    actions: Numbering,
    steps: int,
    seed: int,
) -> TaskResult:
    total_reward, episode_count = 0.0, 0
    state = states.number(environment.reset(seed=seed)[0])
    for _ in range(steps):
        action = learner.act(state)
        observation, reward, terminated, truncated, _ = environment.step(actions.element(action))
        # A terminal observation may be outside the space.
        next_state = state if terminated else states.number(observation)
        learner.observe(state, action, float(reward), next_state, terminated)
        total_reward += float(reward)
        if terminated or truncated:
            episode_count += 1
            next_state = states.number(environment.reset()[0])
        state = next_state
    return TaskResult(total_reward, episode_count)
