"""The multi-task learning agent (Tanaka and Yamamura, figure 1)."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.settings import Settings, setting
from mtrl_ros.learning import archive, exploration, posterior, practice, sweeping
from mtrl_ros.learning.integrity import has_valid_indices
from mtrl_ros.learning.model import create_model, reserve_outcomes
from mtrl_ros.learning.model_statistics import create_model_statistics
from mtrl_ros.learning.statistics import update_moments
from mtrl_ros.learning.tasks import Task

METHODS = ("ps", "psb", "psvs", "devs_e1", "devs_e2", "devs_s", "default")
MAX_PAIRS = 1_000_000
_POLICIES = {
    "devs_e1": exploration.DEVS_E1,
    "devs_e2": exploration.DEVS_E2,
    "devs_s": exploration.DEVS_SOFTMAX,
}
_CHUNK_STEPS = 1000


@dataclass(frozen=True)
class LearnerSettings(Settings):
    """Hyperparameters of a `Learner`. The defaults are the paper's, where it gives one."""

    method: str = setting("default", "The learning algorithm", choices=METHODS)
    discount: float = setting(0.95, "Discount factor γ", within=(0, 0.9999))
    backups: int = setting(10, "Simulated backups after each real step", within=(0, 10_000))
    epsilon: float = setting(0.5, "ε, the fraction of steps that explore", within=(0, 1))
    step_size: float = setting(0.01, "Learning rate α; unused by `default`", within=(1e-9, 1))
    fade_steps: int = setting(3000, "β, the steps over which s_Q fades", within=(1, 10**9))
    temperature: float = setting(0.01, "Softmax temperature T of `devs_s`", within=(1e-9, 1e9))


class PracticeResult(NamedTuple):
    """The result of `Learner.practise`."""

    reward: float  # eq. 5, the sum over the steps
    errors: Floats  # the mean squared error of Q after each step; empty if Q* was not given


class Learner:
    """Learns one task at a time, and carries value statistics from each task to the next.

    Either call `act` and `observe` alternately, or pass a whole `Task` to `practise`.
    `finish_task` adds the task to the statistics and initialises the next task from them.
    """

    def __init__(
        self, states: int, actions: int, settings: LearnerSettings | None = None, *, seed: int = 0
    ) -> None:
        if min(states, actions) < 1 or states * actions > MAX_PAIRS:
            raise MtrlError(
                f"states times actions must be from 1 to {MAX_PAIRS:,}, "
                f"not {states:,} × {actions:,}"
            )
        self.states, self.actions = int(states), int(actions)
        self.settings = settings or LearnerSettings()
        self.total_reward = 0.0  # eq. 4, over the lifetime
        # Component sizes of the Gymnasium observation and action spaces; empty until known.
        self.space_sizes: tuple[tuple[int, ...], ...] = ()
        self._moments: Floats = np.zeros((3, states, actions))  # weight, Q-bar and s_Q
        self._model = create_model(self.states, self.actions)
        self._model_statistics = create_model_statistics(states * actions)
        self.restart_task(seed=seed)

    @property
    def values(self) -> Floats:
        """A copy of the current Q, [states, actions]."""
        return self._task.values.reshape(-1, self.actions)[: self.states].copy()

    @property
    def mean(self) -> Floats:
        """Q-bar over the finished tasks (eq. 6); 0 before the first."""
        return np.array(self._moments[1])

    @property
    def deviation(self) -> Floats:
        """s_Q over the finished tasks (eq. 7); 0 before the second."""
        return np.array(self._moments[2])

    def act(self, state: int, *, explore: bool = True) -> int:
        """Return the action for `state`: by the exploration policy if `explore`, else greedy."""
        state = _validate_index("state", state, self.states)
        draws, task = self._rng.random(2), self._task
        if not explore:
            return exploration.select_greedy(task.values.reshape(-1, self.actions)[state], draws[0])
        if isinstance(task, sweeping.Sweeper):
            return sweeping.select_sweeper_action(task, state, draws)
        return posterior.select_estimator_action(task, self._model, state, draws)

    def observe(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool = False
    ) -> None:
        """Learn from one step: `action` in `state` gave `reward` and led to `next_state`.

        `terminated` marks the end of an episode, and must be false for a truncated one.
        """
        state = _validate_index("state", state, self.states)
        pair = state * self.actions + _validate_index("action", action, self.actions)
        successor = (
            self.states if terminated else _validate_index("next_state", next_state, self.states)
        )
        if not np.isfinite(reward):
            raise MtrlError(f"reward must be finite, not {reward}")
        self._model = reserve_outcomes(self._model, 1)
        transition = (self._model, state, pair, successor, float(reward))
        if isinstance(self._task, sweeping.Sweeper):
            sweeping.update_sweeper(
                self._task, *transition, self._rng.random(self.settings.backups)
            )
        else:
            posterior.update_estimator(self._task, *transition, self.settings.backups)
        self.total_reward += float(reward)

    def practise(self, task: Task, steps: int, optimal: Floats | None = None) -> PracticeResult:
        """Act and observe for `steps` steps from the start of `task`, in compiled code.

        If `optimal`, the task's Q*, is given, the result includes the error after each step.
        """
        self._check_task_shape(task, optimal)
        if steps < 0:
            raise MtrlError(f"steps must be 0 or more, not {steps}")
        self._model = reserve_outcomes(self._model, task.successors.size)
        tables = practice.flatten_task(task, optimal)
        errors, rewards, state = np.zeros(steps), np.zeros(steps), tables.start
        is_sweeper = isinstance(self._task, sweeping.Sweeper)
        run_steps: Callable[..., int] = (
            practice.run_sweeper if is_sweeper else practice.run_estimator
        )
        for offset in range(0, steps, _CHUNK_STEPS):
            chunk = slice(offset, offset + _CHUNK_STEPS)
            draws = self._rng.random((len(errors[chunk]), 3 + self.settings.backups))
            state = run_steps(
                self._task, self._model, tables, state, draws, rewards[chunk], errors[chunk]
            )
        self.total_reward += float(rewards.sum())
        return PracticeResult(float(rewards.sum()), errors[: 0 if optimal is None else steps])

    def finish_task(self) -> None:
        """Add the current task to the statistics, and start the next task."""
        self._update_statistics(self.values)

    def add_solved_task(self, task: Task, optimal: Floats | None = None) -> None:
        """Add `task` to the statistics as if learned to convergence, and start the next task.

        `optimal` is its Q*, which is computed if omitted.
        """
        self._check_task_shape(task, optimal)
        self._clear_counts()
        self._model = reserve_outcomes(self._model, task.successors.size)
        practice.record_exact_model(self._model, practice.flatten_task(task, None), self.actions)
        self._update_statistics(
            task.optimal_values(self.settings.discount) if optimal is None else optimal
        )

    def restart_task(self, *, seed: int | None = None) -> None:
        """Discard the current task's learning and restart from the statistics; reseed by `seed`."""
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._clear_counts()
        settings, method = self.settings, self.settings.method
        self._task: sweeping.Sweeper | posterior.Estimator
        if method == "default":
            self._model_statistics.write_prior(self._model)
            self._task = posterior.create_estimator(
                self.mean, self.deviation, self._model, settings.discount, settings.epsilon
            )
        else:
            self._task = sweeping.create_sweeper(
                self.mean * (method != "ps"),  # eq. 8
                self.deviation,
                settings.discount,
                settings.step_size,
                0 if method in ("ps", "psb") else settings.fade_steps,
                _POLICIES.get(method, exploration.EPSILON_GREEDY),
                settings.epsilon,
                settings.temperature,
            )

    def save(self, path: str | Path) -> None:
        """Write the complete state, including any task in progress, to the file `path`."""
        header = {
            "states": self.states,
            "actions": self.actions,
            "settings": asdict(self.settings),
            "space_sizes": self.space_sizes,
            "total_reward": self.total_reward,
            "random": self._rng.bit_generator.state,
        }
        archive.write_archive(
            Path(path),
            header,
            moments=self._moments,
            model=self._model,
            statistics=self._model_statistics,
            task=self._task,
        )

    @classmethod
    def load(cls, path: str | Path) -> "Learner":
        """Return the learner saved at `path`, which continues exactly as the original would."""
        with archive.open_archive(Path(path)) as saved:
            header = saved.header
            self = cls(header["states"], header["actions"], LearnerSettings(**header["settings"]))
            self.space_sizes = tuple(tuple(map(int, sizes)) for sizes in header["space_sizes"])
            self.total_reward = float(header["total_reward"])
            self._rng.bit_generator.state = header["random"]
            self._moments = saved.read_state("moments", self._moments)
            self.restart_task()  # A task's constants are derived from the settings and the moments.
            self._task = saved.read_state("task", self._task)
            self._model = saved.read_state("model", self._model)
            self._model_statistics = saved.read_state("statistics", self._model_statistics)
            if not has_valid_indices(self._model, self._model_statistics, self._task):
                raise MtrlError("it is damaged: its tables do not fit together")
        return self

    def _update_statistics(self, values: Floats) -> None:
        self._moments = np.array(
            update_moments(self._moments[0], self.mean, self.deviation, values)
        )
        self._model_statistics = self._model_statistics.include_task(self._model)
        self.restart_task()

    def _clear_counts(self) -> None:
        self._model.outcomes["count"] = self._model.visits[:] = 0

    def _check_task_shape(self, task: Task, optimal: Floats | None) -> None:
        shape = (self.states, self.actions)
        if task.successors.shape[:2] != shape or (optimal is not None and optimal.shape != shape):
            raise MtrlError(f"this learner takes tasks of {shape[0]} states and {shape[1]} actions")


def _validate_index(name: str, index: int, count: int) -> int:
    if not isinstance(index, int | np.integer) or not 0 <= index < count:
        raise MtrlError(f"{name} must be an integer from 0 to {count - 1}, not {index!r}")
    return int(index)
