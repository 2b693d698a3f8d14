"""The learning API on Gymnasium's environments."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.learning.environments import learn_tasks, learner_for
from mtrl_ros.learning.learner import Learner, LearnerSettings
from mtrl_ros.learning.spaces import Numbering

gymnasium = pytest.importorskip("gymnasium")
spaces = gymnasium.spaces
SPACES = [
    spaces.Discrete(3, start=-7),
    spaces.MultiDiscrete([[2, 3], [1, 2]], start=[[-1, 5], [9, 0]]),
    spaces.MultiDiscrete([100, 3], np.int8, start=[-100, 125]),
    spaces.Tuple(
        [
            spaces.Discrete(2, start=1),
            spaces.Tuple([spaces.MultiDiscrete([2, 2], start=[3, -3]), spaces.Discrete(3)]),
        ]
    ),
]


class EchoEnv(gymnasium.Env):
    """Rewards the action that equals the observation."""

    def __init__(self, space):
        self.observation_space = self.action_space = space

    def reset(self, *, seed=None):
        if seed is not None:
            self.observation_space.seed(seed)
        self.observation = self.observation_space.sample()
        return self.observation, {}

    def step(self, action):
        assert action in self.action_space
        flat = [
            spaces.flatten(self.action_space, element) for element in (action, self.observation)
        ]
        return None, float(np.array_equal(*flat)), True, False, {}


@pytest.mark.parametrize("method", ["psvs", "default"])
def test_deterministic_lake_is_crossed_by_shortest_path(method):
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False)
    learner = learner_for(lake, LearnerSettings(method=method, step_size=0.5, epsilon=0.9))
    results = list(learn_tasks(learner, [lake], 4000))
    assert learner.total_reward == results[0].reward > 0
    assert learner.mean[0].max() == pytest.approx(0.95**5, abs=1e-3)
    state, _ = lake.reset()
    for _ in range(6):
        state, reward, *_ = lake.step(learner.act(state, explore=False))
    assert reward == 1


def test_example_shows_higher_reward_with_memory(capsys):
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "gymnasium_tasks.py")
    for name, steps, tasks in (("lake", 1000, 8), ("taxi", 3000, 5)):
        example["compare"](example[name], steps, tasks)
        rows = [map(float, line.split()) for line in capsys.readouterr().out.splitlines()[2:]]
        _, with_memory, from_scratch = zip(*rows, strict=True)
        assert sum(with_memory[2:]) > sum(from_scratch[2:])


def test_unsupported_or_mismatched_spaces_are_rejected():
    with pytest.raises(MtrlError, match=r"must be Discrete, .* not Box"):
        learner_for(gymnasium.make("CartPole-v1"))
    learner = learner_for(gymnasium.make("FrozenLake-v1"))
    with pytest.raises(MtrlError, match="64 states"):
        list(learn_tasks(learner, [gymnasium.make("FrozenLake-v1", map_name="8x8")], 10))


@pytest.mark.parametrize("space", SPACES)
def test_space_indexing_is_bijective(space):
    numbering = Numbering(space)
    elements = [numbering.element(index) for index in range(numbering.size)]
    assert all(element in space for element in elements)
    assert [numbering.number(element) for element in elements] == list(range(numbering.size))
    space.seed(0)
    for sample in (space.sample() for _ in range(30)):
        np.testing.assert_equal(elements[numbering.number(sample)], sample)


@pytest.mark.parametrize("space", [SPACES[0], SPACES[1], SPACES[3]])
def test_nested_observations_and_actions_are_learned(space):
    learner = learner_for(EchoEnv(space))
    list(learn_tasks(learner, [EchoEnv(space)], 2 * learner.states**2 + 500))
    assert learner.values.argmax(axis=1).tolist() == list(range(learner.states))


def test_loaded_learner_continues_blackjack_identically(tmp_path):
    game = gymnasium.make("Blackjack-v1")
    learner = learner_for(game)
    list(learn_tasks(learner, [game], 1500))
    learner.save(tmp_path / "learner.npz")
    loaded = Learner.load(tmp_path / "learner.npz")
    assert list(learn_tasks(loaded, [game], 500)) == list(learn_tasks(learner, [game], 500))
    assert loaded.act(Numbering(game.observation_space).number((20, 10, 0)), explore=False) == 0


def test_loaded_learner_rejects_space_of_different_shape(tmp_path):
    learner_for(EchoEnv(spaces.MultiDiscrete([3, 4]))).save(tmp_path / "learner.npz")
    learner = Learner.load(tmp_path / "learner.npz")
    with pytest.raises(MtrlError, match=r"task 0: .*\(4, 3\).* learner's have .*\(3, 4\)"):
        list(learn_tasks(learner, [EchoEnv(spaces.MultiDiscrete([4, 3]))], 10))


@pytest.mark.parametrize(
    ("space", "expected_error"),
    [
        (spaces.MultiDiscrete([2**32, 2**32]), "limit of 1,000,000"),
        (spaces.MultiDiscrete(np.full((210, 160), 256)), "limit of 1,000,000"),
        (spaces.Discrete(1001), "1,000,000, not 1,001 × 1,001"),
        (spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1)]), "not Box"),
        (spaces.OneOf([spaces.Discrete(2)]), "not OneOf"),
        (spaces.Dict(a=spaces.Discrete(2)), "not Dict"),
    ],
)
def test_oversized_or_unsupported_spaces_are_rejected(space, expected_error):
    with pytest.raises(MtrlError, match=expected_error):
        learner_for(EchoEnv(space))


@pytest.mark.parametrize(
    "element", [(0, ([3, -3], 0)), (1, ([3, -3], 0.5)), (1, ([3], 0)), (1, ([3, -3],)), 1, None]
)
def test_observation_outside_space_is_rejected(element):
    with pytest.raises(MtrlError, match="is not in Tuple"):
        Numbering(SPACES[3]).number(element)
