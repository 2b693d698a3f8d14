"""Tests the classes that read and write one room's rows."""

import math
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from area_factories import make_cleaned_result, make_job_record
from factories import make_raster, make_record

from mtrl_ros.common.geometry import Pose
from mtrl_ros.memory.database import Database
from mtrl_ros.memory.places import Place
from mtrl_ros.memory.records import Outcome
from mtrl_ros.memory.tables.layers import MAX_GOALS, LayerTable
from mtrl_ros.memory.tables.places import PlaceTable
from mtrl_ros.memory.tables.room import RoomTables, list_room_names
from mtrl_ros.memory.tables.sessions import SessionTable

LAYER = make_raster([[1, np.nan]])


@pytest.fixture
def database(tmp_path):
    with (
        closing(Database(tmp_path / "memory", create=True)) as database,
        database.transaction(write=True),
    ):
        yield database


def test_session_is_read_back_with_its_area_results(database):
    table = SessionTable(database, "212")
    summary = make_job_record("job", make_cleaned_result("203", 1)).summary
    assert (table.read_counts(), table.find_number(summary)) == ((0, 0), None)
    table.add_session(7, 5, summary)
    assert (table.read_counts(), table.find_number(summary)) == ((7, 5), 7)
    assert (table.read_summary(7), table.read_summary(6)) == (summary, None)
    assert SessionTable(database, "214").read_history() == {}


def test_least_recently_written_value_layer_is_evicted(database):
    table = LayerTable(database, "212")
    table.write_layers([("dirt", LAYER)], 0)
    for goal in range(MAX_GOALS + 1):
        table.write_layers([(f"values:{goal}", LAYER)], goal + 1)
    layers, update_index = table.read_packed_layers(goals=["0", "1"])
    assert (layers.keys(), update_index) == ({"dirt", "values:1"}, 2)
    np.testing.assert_array_equal(table.read_layer("dirt").values, LAYER.values)


def test_older_place_does_not_replace_stored_one(database):
    table, desk = PlaceTable(database, "212"), Place("desk", "", Pose(1, 2, math.nan), saved_at=5)
    table.put_places([desk])
    table.put_places([replace(desk, pose=Pose(), saved_at=4)])
    (stored,) = table.read_places()
    np.testing.assert_array_equal(stored.pose, desk.pose)


@pytest.mark.parametrize("outcome", Outcome)
def test_every_session_is_recorded_once_and_only_completed_one_updates_layers(database, outcome):
    tables, record = RoomTables(database, "212"), make_record(1, outcome=outcome)
    assert [tables.add_session(record), tables.add_session(record)] == [1, 1]
    assert tables.traces.read_trace(1).summary == record.summary
    is_learned = outcome in ("done", "partial")
    assert tables.sessions.read_counts() == (1, int(is_learned))
    assert (tables.layers.read_layer("tall") is not None) == is_learned


def test_deleting_a_room_leaves_its_deletion_time_and_other_rooms(database):
    for room in ("212", "214"):
        RoomTables(database, room).add_session(make_record(1, room))
    tables = RoomTables(database, "212")
    tables.delete_all(forgotten_at=9.0)
    assert (tables.has_rows(), tables.read_forgotten_at()) == (False, 9.0)
    assert list_room_names(database) == {"214"}
