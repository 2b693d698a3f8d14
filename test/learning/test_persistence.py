"""Saving and loading a learner."""

import json
import pickle

import numpy as np
import pytest

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.experiments.changes import WallGridworld
from mtrl_ros.learning.learner import METHODS, Learner, LearnerSettings

CHANGED_TASK = WallGridworld(gaps=(-1,), slip=0.2).build_task()


def create_mid_task_learner(method="default"):
    learner = Learner(35, 4, LearnerSettings(method=method, epsilon=0.2, backups=3), seed=7)
    for _ in range(3):
        learner.practise(WallGridworld(slip=0.2).build_task(), 300)
        learner.finish_task()
    learner.practise(CHANGED_TASK, 80)
    return learner


def run_and_snapshot(learner):
    """Continue training `learner`, and return its actions and final state for comparison."""
    actions = []
    for state in range(20):
        actions.append(learner.act(state))
        learner.observe(state, actions[-1], 0.5, state + 1)
    for _ in range(2):
        learner.practise(CHANGED_TASK, 200)
        learner.finish_task()
    tables = (learner.values, learner.mean, learner.deviation)
    return actions, learner.total_reward, learner.settings, [table.tobytes() for table in tables]


@pytest.fixture
def saved_path(tmp_path):
    path = tmp_path / "new folder" / "learner"
    create_mid_task_learner().save(path)
    return path


def edit_archive(path, edit):
    with np.load(path) as file:
        arrays = dict(file)
    header = json.loads(str(arrays["mtrl_learner"]))
    edit(arrays, header)
    with path.open("wb") as file:
        np.savez(file, **arrays | {"mtrl_learner": json.dumps(header)})


@pytest.mark.parametrize("method", METHODS)
def test_loaded_learner_behaves_identically_to_original(method, tmp_path):
    for learner in (
        create_mid_task_learner(method),
        Learner(35, 4, LearnerSettings(method=method)),
    ):
        learner.save(str(tmp_path / "learner.npz"))
        assert run_and_snapshot(Learner.load(str(tmp_path / "learner.npz"))) == run_and_snapshot(
            learner
        )


def test_failed_save_preserves_existing_file(saved_path, monkeypatch):
    def raise_disk_full(file, **_):
        file.write(b"PK half")
        raise OSError(28, "No space left on device")

    before = saved_path.read_bytes()
    monkeypatch.setattr(np, "savez_compressed", raise_disk_full)
    with pytest.raises(MtrlError, match=r"cannot write .* No space"):
        Learner(2, 2).save(saved_path)
    assert saved_path.read_bytes() == before and list(saved_path.parent.iterdir()) == [saved_path]


def test_non_file_paths_are_rejected(tmp_path):
    for operation, target in (
        (Learner.load, tmp_path / "missing"),
        (Learner.load, tmp_path),
        (Learner(2, 2).save, tmp_path),
        (Learner(2, 2).save, "."),
    ):
        with pytest.raises(MtrlError, match=r"No such file|directory|folder"):
            operation(target)


def test_files_of_other_formats_are_rejected(tmp_path):
    np.savez(tmp_path / "arrays.npz", values=np.zeros(3))
    np.save(tmp_path / "array.npy", np.zeros(3))
    (tmp_path / "pickle").write_bytes(pickle.dumps({}))
    (tmp_path / "empty").touch()
    for path in tmp_path.iterdir():
        with pytest.raises(MtrlError, match=f"{path.name}: it is not a saved learner"):
            Learner.load(path)


def test_truncation_or_bit_flip_is_rejected_or_harmless(saved_path):
    content, expected = saved_path.read_bytes(), run_and_snapshot(Learner.load(saved_path))
    rng = np.random.default_rng(0)
    for offset in rng.integers(2, len(content), size=60):
        saved_path.write_bytes(content[:offset])
        with pytest.raises(MtrlError, match="damaged or cut short"):
            Learner.load(saved_path)
        flipped = bytearray(content)
        flipped[offset] ^= 1 << int(rng.integers(8))
        saved_path.write_bytes(flipped)
        try:
            learner = Learner.load(saved_path)
        except MtrlError:
            continue
        assert run_and_snapshot(learner) == expected  # The bit was in zip metadata, such as a date.


@pytest.mark.parametrize(
    ("edit", "expected_error"),
    [
        (lambda _, header: header.update(format=2), "format 2"),
        (lambda _, header: header.update(states=36), "wrong type or size"),
        (lambda _, header: header.update(states="many"), "damaged"),
        (lambda _, header: header.update(random={}), "damaged"),
        (lambda _, header: header["settings"].update(epsilon=2), "epsilon must be"),
        (lambda _, header: header["settings"].update(method="ps"), "task.values"),
        (lambda arrays, _: arrays.pop("model.visits"), "model.visits"),
        (lambda arrays, _: arrays.update(moments=np.array([{}])), "allow_pickle"),
        (lambda arrays, _: arrays["model.used"].fill(10**6), "do not fit"),
        (lambda arrays, _: arrays["model.outcomes"]["next_of_pair"].fill(1), "do not fit"),
        (lambda arrays, _: arrays["model.outcomes"]["successor"].fill(-1), "do not fit"),
        (lambda arrays, _: arrays["task.hoped.slots"].fill(999), "do not fit"),
    ],
)
def test_inconsistent_content_is_rejected(saved_path, edit, expected_error):
    edit_archive(saved_path, edit)
    with pytest.raises(MtrlError, match=expected_error):
        Learner.load(saved_path)
