"""Tests the store, the outbox and checkpoints."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from factories import make_raster, make_record
from hypothesis import given, settings
from hypothesis import strategies as st

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.common.records.floor import FloorPart, FloorState
from mtrl_ros.common.records.job import Job
from mtrl_ros.learning.persistence import DECAY
from mtrl_ros.memory.checkpoint import clear_checkpoint, load_checkpoint, save_checkpoint
from mtrl_ros.memory.outbox import Outbox
from mtrl_ros.memory.records import Outcome
from mtrl_ros.memory.retention import RETAINED_TRACES
from mtrl_ros.memory.room_memory import RoomMemory
from mtrl_ros.memory.store import Store, get_default_path
from mtrl_ros.memory.tables.layers import MAX_GOALS

NAN = np.nan


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "new directory" / "memory ?#%.sqlite") as store:
        yield store


def test_commit_is_idempotent_and_persistent(store):
    assert store.recall("212") == RoomMemory()
    assert [store.commit(make_record(session_id)) for session_id in "abab"] == [1, 2, 1, 2]
    with Store(store.path) as reopened:
        assert reopened.list_rooms() == {"212": 2}
        assert reopened.load_summaries("212") == [
            make_record("a").summary,
            make_record("b").summary,
        ]
        assert reopened.recall("212").layers["tall"].weight[0, 0] == pytest.approx(1 + DECAY)
        np.testing.assert_equal(reopened.load_traces("212")[2].path, make_record("b").path)
        np.testing.assert_equal(
            reopened.load_traces("212")[2].floor.values, make_record("b").floor.values
        )


def test_statistics_are_weighted_means_across_differing_windows(store):
    rng, full_window, days = np.random.default_rng(0), GridWindow(0.1, -6, -6, 20, 20), []
    for day in range(12):
        values = np.where(rng.random((6, 7, 2)) < 0.3, NAN, rng.normal(size=(6, 7, 2)))
        seen = make_raster(values, *rng.integers(-5, 5, 2))
        store.commit(make_record(day, layers={"values:dock": seen}))
        days.append(seen.sample_window(full_window))
    layer = store.recall("212").layers["values:dock"]
    actual = [
        Raster(layer.window, plane).sample_window(full_window)
        for plane in (layer.mean, layer.last, layer.age)
    ]
    for cell in np.ndindex(20, 20, 2):
        seen = [
            (day, day_values[cell])
            for day, day_values in enumerate(days)
            if not np.isnan(day_values[cell])
        ]
        expected = [NAN] * 3
        if seen:
            mean = np.average([v for _, v in seen], weights=DECAY ** -np.arange(len(seen)))
            expected = [mean, seen[-1][1], 11 - seen[-1][0]]
        np.testing.assert_allclose([plane[cell] for plane in actual], expected, atol=1e-5)


@pytest.mark.parametrize("outcome", [Outcome.CANCELLED, Outcome.FAILED])
def test_aborted_session_is_listed_but_changes_no_statistics(store, outcome):
    store.commit(make_record(1))
    before = vars(store.recall("212").layers["tall"])
    store.commit(make_record(2, outcome=outcome, layers={"tall": make_raster([[1, 0], [0, 1]])}))
    assert store.recall("212").sessions == 2
    np.testing.assert_equal(vars(store.recall("212").layers["tall"]), before)


def test_layers_are_cropped_to_finite_values_and_survive_cell_size_change(store):
    first = {"dirt": make_raster([[NAN, np.inf], [NAN, 4]]), "low": make_raster([[NAN]])}
    store.commit(make_record(1, layers=first))
    assert store.recall("212").layers.keys() == {"dirt"}
    assert store.recall("212").layers["dirt"].window == GridWindow(0.1, 1, 1, 1, 1)
    store.commit(make_record(2, layers={"dirt": make_raster([[2]], 2, 2, cell_m=0.05)}))
    layer = store.recall("212").layers["dirt"]
    mean = Raster(layer.window, layer.mean).sample_window(GridWindow(0.05, 2, 2, 1, 2))
    assert mean[0] == pytest.approx([(4 * DECAY + 2) / (DECAY + 1), 4])


def test_invalid_record_is_rolled_back(store):
    malformed = replace(make_raster([[1]]), values=np.ones((3, 3)))
    with pytest.raises(MtrlError, match="do not fit"):
        store.commit(make_record(1, layers={"tall": make_raster([[1]]), "low": malformed}))
    for room in ("", "x" * 201, "two\nlines"):
        with pytest.raises(MtrlError, match="the room's name"):
            store.commit(make_record(1, room))
    assert store.list_rooms() == {}


def test_only_summaries_grow_without_bound(store):
    for day in range(1, 51):
        goals = {"values:dock": make_raster([[1]]), f"values:{day}": make_raster([[1]])}
        store.commit(make_record(day, layers=goals | {"tall": make_raster([[1]])}))
    assert list(store.load_traces("212")) == [1, *range(51 - RETAINED_TRACES, 51)]
    kept = {f"values:{day}" for day in range(52 - MAX_GOALS, 51)} | {"values:dock", "tall"}
    assert store.recall("212").layers.keys() == kept
    assert store.recall("212", goals=["dock"]).layers.keys() == {"values:dock", "tall"}
    assert len(store.load_summaries("212")) == 50


def test_special_text_and_numbers_round_trip(store):
    unusual_record = make_record(
        "'; --",
        "'); DROP TABLE layers; --/../ü\xa0👨\u200d🔧",
        reason="a\0\n😀",
        time_s=3,
        dirt_g=-0.0,
    )
    store.commit(unusual_record)
    store.commit(
        make_record("007", "007", coverage=NAN, bumps=np.int64(2), left_m2=np.float32(0.1))
    )
    with Store(store.path) as reopened:
        assert reopened.load_summaries(unusual_record.summary.room) == [unusual_record.summary]
        assert reopened.load_summaries("007")[0].coverage == 0


def test_simulation_and_real_robot_use_different_default_paths(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert get_default_path(True) != get_default_path(False)
    assert get_default_path(True).is_relative_to(tmp_path)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("PRAGMA user_version = 4", "format 4, from a newer version"),
        ("PRAGMA application_id = 0", "header is damaged"),
        ("DROP TABLE layers; PRAGMA application_id = 0", "another program's database"),
        ("DROP TABLE traces", "damaged.*mtrl memory repair"),
    ],
)
def test_incompatible_file_is_rejected_and_left_unchanged(store, statement, cause):
    store.commit(make_record(1))
    with closing(sqlite3.connect(store.path, isolation_level=None)) as connection:
        connection.executescript(statement)
    before = store.path.read_bytes()
    with pytest.raises(MtrlError, match=cause):
        Store(store.path)
    assert store.path.read_bytes() == before


def test_uncleaned_parts_round_trip_through_outbox_and_store(store, tmp_path):
    parts = (
        FloorPart(FloorState.SHUT_OFF, 1.0, np.float32(2), 3.5),
        FloorPart(FloorState.ASSUMED, 0, 0, 1),
    )
    sent = make_record(1, unreachable_m2=1.25, parts=parts)
    Outbox(tmp_path).put(sent)
    store.commit(*Outbox(tmp_path).load_pending())
    assert store.load_summaries("212") == [sent.summary]


def test_set_layer_replaces_whole_layer_without_adding_session(store):
    store.set_layer("212", "accepted", make_raster([[1, 1]]))
    assert store.list_rooms() == {"212": 0}
    store.commit(make_record(1))
    store.set_layer("212", "accepted", make_raster([[NAN, 5]], 3, 3))
    layer = store.recall("212").layers["accepted"]
    assert (layer.window, layer.mean.item(), layer.age.item()) == (
        GridWindow(0.1, 3, 4, 1, 1),
        5,
        0,
    )
    store.set_layer("212", "accepted", make_raster([[NAN]]))
    assert (store.recall("212").layers.keys(), store.list_rooms()) == ({"tall"}, {"212": 1})


def test_outbox_keeps_order_and_skips_corrupt_record(tmp_path, caplog):
    outbox = Outbox(tmp_path / "outbox")
    assert outbox.load_pending() == []
    outbox.put(make_record("lost"))
    (broken,) = (tmp_path / "outbox").iterdir()
    broken.write_bytes(broken.read_bytes()[:-30])
    for name, started_at in [("../late", 2.0), ("early", 1.0), ("early", 1.0)]:
        outbox.put(make_record(name, started_at=started_at))
    early, late = Outbox(tmp_path / "outbox").load_pending()
    assert late.summary == make_record("../late", started_at=2.0).summary
    np.testing.assert_equal(vars(early.observations.tall), vars(make_record(1).observations.tall))
    outbox.remove("early")
    assert [pending_record.summary.id for pending_record in outbox.load_pending()] == ["../late"]
    assert broken.exists()
    assert "damaged" in caplog.text


@pytest.mark.parametrize("goal", [None, Pose(1, 2, NAN)])
def test_checkpoint_round_trips_job(tmp_path, goal):
    path, cleaned = tmp_path / "job", np.array([[0, 0], [NAN, NAN], [1, 1]])
    job = Job(Pose(1, 2, 3), goal, "spa", dirt_first=True, time_budget_s=60.0, cleaned=cleaned)
    save_checkpoint(path, job, make_record(1))
    loaded_job, loaded_record = load_checkpoint(path)
    np.testing.assert_equal(vars(loaded_job), vars(job))
    assert (loaded_job.dock.yaw, loaded_record.summary) == (3, make_record(1).summary)
    clear_checkpoint(path)
    assert load_checkpoint(path) is None


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.randoms())
def test_corrupt_checkpoint_is_rejected_or_loads_unchanged(tmp_path_factory, rng):
    path = tmp_path_factory.getbasetemp() / "job"
    save_checkpoint(path, Job(Pose()), make_record(1))
    content = bytearray(path.read_bytes())
    content[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
    path.write_bytes(content)
    try:
        _, loaded_record = load_checkpoint(path)
    except MtrlError as error:
        assert str(path) in str(error)
    else:
        assert loaded_record.summary == make_record(1).summary
        np.testing.assert_equal(loaded_record.floor.values, make_record(1).floor.values)


def test_file_grows_by_only_a_summary_row_per_session(store):
    rng, sizes = np.random.default_rng(0), []
    for day in range(1000):
        store.commit(make_record(day, layers={"dirt": make_raster(rng.random((30, 30)))}))
        sizes.append(store.path.stat().st_size)
    assert (sizes[-1] - sizes[99]) / 900 < 250
    assert store.recall("212").layers["dirt"].weight.max() == pytest.approx(1 / (1 - DECAY))
