"""Tests that every released format loads completely. Add a file per new format; edit none."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from area_factories import make_cleaned_result, make_job_record, make_square_area
from lockstep_helpers import run_for
from small_worlds import SHOE, write_world
from typer.testing import CliRunner

from mtrl_ros.cli.app import app
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.mapping.contact.object_habit import Check
from mtrl_ros.mapping.layers import SEEN_OPEN, SIGHTINGS
from mtrl_ros.memory.checkpoint import load_checkpoint
from mtrl_ros.memory.outbox import Outbox
from mtrl_ros.memory.repair import find_damage
from mtrl_ros.memory.store import Store
from mtrl_ros.sim.lockstep import Lockstep
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.run import play
from mtrl_ros.sim.world import load_world

# The sum of each layer's means, after two cleans and an errand in the small world.
FORMAT_1 = {
    "dirt": 196.3,
    "grip": 442.0,
    "list:objects": 7.5,
    "list:tour": 102.2,
    "low": 26.7,
    "map": 104.0,
    "shut": 0.0,
    "tall": 798.8,
    "values:dock": 14133.3,
    "values:window": 14325.1,
}


@pytest.fixture
def store(tmp_path):
    with Store(
        Path(shutil.copy(Path(__file__).parents[1] / "data/format_1.sqlite", tmp_path))
    ) as store:
        yield store


def test_format_1_loads_completely(store):
    rows = [
        (summary.place, summary.time_s, summary.bumps) for summary in store.load_summaries("cell")
    ]
    assert rows == [("", 81.7, 1), ("", 82.0, 1), ("window", 8.5, 0)]
    assert [len(trace.path) for trace in store.load_traces("cell").values()] == [655, 641, 75]
    layers = store.recall("cell").layers
    sums = {name: np.nansum(layer.mean, dtype=float) for name, layer in layers.items()}
    assert sums == pytest.approx(FORMAT_1, abs=0.06)


def test_robot_continues_from_format_1_memory(store, tmp_path):
    (played,) = play(load_world(write_world(tmp_path, days=[{"objects": [SHOE]}])), 1, store)
    assert (played.day, played.summary.outcome.value) == (4, "done")
    assert played.score.coverage > 0.96


@pytest.fixture
def state_directory(store):
    """A format 1 state directory: two robots' places, an errand in the outbox, and a checkpoint."""
    name = "format_1.sqlite.robot"
    return shutil.copytree(Path(__file__).parents[1] / "data" / name, store.path.with_name(name))


def run_memory_command(*arguments):
    return CliRunner().invoke(app, ["memory", *map(str, arguments)], catch_exceptions=False).stdout


def test_commands_read_all_format_1_data_before_migration(store, state_directory, tmp_path):
    before = store.path.read_bytes()
    run_memory_command("export", tmp_path / "copy", "--memory", store.path)
    for path, sessions in ((store.path, 3), (tmp_path / "copy", 4)):
        output = json.loads(run_memory_command("show", "cell", "--json", "--memory", path))
        assert output["sessions"] == sessions
        assert [(place["name"], place["robot"], place["pose"]) for place in output["places"]] == [
            ("desk", "", [2.0, 1.5]),
            ("desk", "anna", [1.0, 1.5, 1.0]),
            ("dock", "", [0.5, 0.5, 0.0]),
            ("dock", "anna", [2.5, 0.5, 3.0]),
        ]
        assert "Zoë's: bed" in run_memory_command("show", "010", "--memory", path)
    assert store.path.read_bytes() == before
    run_memory_command("forget", "cell", "--yes", "--memory", store.path)
    assert store.list_rooms() == {"010": 0}
    assert not [
        file
        for file in state_directory.rglob("*")
        if file.is_file() and b"cell" in file.read_bytes()
    ]
    assert StoreClient(store, state_directory).unfinished is None
    run_memory_command("import", *tmp_path.glob("*.bak"), "--memory", store.path)
    assert (store.count_sessions("cell"), len(store.load_places("cell"))) == (4, 4)


def test_robot_migrates_format_1_state_directory_completely(store, state_directory, tmp_path):
    world = load_world(write_world(tmp_path, days=[{"objects": [SHOE]}]))
    run = Lockstep(world, 1, StoreClient(store, state_directory), Options(), places={})
    run.queue.resume()
    summary = run_for(run, 200)
    assert summary.outcome == "done"
    assert summary.time_s > run.sim.time_s + 50
    assert run.session.places.find_pose("cell", "desk")[:2] == (2.0, 1.5)
    StoreClient(store, state_directory / "anna", "anna").flush()
    shutil.rmtree(state_directory)
    assert [summary.place for summary in store.load_summaries("cell")] == [
        "",
        "",
        "window",
        "door",
        "",
    ]
    assert (len(store.load_places("cell")), len(store.load_places("010")), store.damage) == (
        4,
        1,
        [],
    )
    with closing(sqlite3.connect(store.path)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (3,)


def test_format_2_loads_completely():
    with Store(Path(__file__).parents[1] / "data/format_2.sqlite", create=False) as store:
        (summary,) = store.load_summaries("212")
        assert (summary.unreachable_m2, summary.parts[0].state.name) == (1.5, "SHUT_OFF")
        assert [(place.name, place.source.value) for place in store.load_places("212")] == [
            ("dock", "sensed")
        ]
        assert store.sync_places("214", ()).forgotten_at > 1.7e9
        assert (store.recall("212").layers.keys(), store.damage) == ({"tall"}, [])


def test_format_2_migrates_to_support_areas_without_data_loss(tmp_path):
    with Store(shutil.copy(Path(__file__).parents[1] / "data/format_2.sqlite", tmp_path)) as store:
        before = store.load_history("212")
        assert (store.load_areas("212"), store.find_results("212"), store.damage) == ((), [], [])
        store.set_areas("212", [make_square_area("203", 0)])
        assert store.commit(make_job_record("new", make_cleaned_result("203", 1))) == 2
        assert (store.load_history("212")[1], list(store.load_traces("212"))) == (before[1], [1, 2])
    assert find_damage(store.path) == []


def test_format_3_loads_completely():
    with Store(Path(__file__).parents[1] / "data/format_3.sqlite", create=False) as store:
        assert [(area.name, area.rules.access) for area in store.load_areas("212")] == [
            ("203", ""),
            ("spa", "keep_out"),
        ]
        (summary,) = store.load_summaries("212")
        assert (summary.scope, summary.areas) == ("areas", (make_cleaned_result("203", 1),))
        assert (
            store.load_traces("212")[1].get_polygon(0).tolist()
            == make_square_area("203", 0).polygon.tolist()
        )
        assert (store.load_packed_memory("212").upkeep[0].time_s, store.damage) == (300, [])


def test_format_1_checkpoint_and_outbox_load_completely(tmp_path):
    """Both hold the latest observations of format_1.sqlite."""
    data = Path(__file__).parents[1] / "data"
    job, record = load_checkpoint(data / "format_1.checkpoint")
    assert job.cleaned.shape == (2, 2)
    assert [track.check for track in record.observations.objects] == [Check.GONE]
    shutil.copy(data / "format_1.session", tmp_path)
    with Store(tmp_path / "memory.sqlite") as store:
        store.commit(*Outbox(tmp_path).load_pending())
        assert store.recall("cell").layers.keys() == {*FORMAT_1, SIGHTINGS, SEEN_OPEN}
