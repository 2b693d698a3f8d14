"""Tests areas in the store and the robot's cache, and their history across renames."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from area_factories import (
    make_blocked_result,
    make_cleaned_result,
    make_job_record,
    make_square_area,
)

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import Access, Area
from mtrl_ros.common.records.job import Job
from mtrl_ros.jobs.backend import NoResponseError
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.memory.repair import find_damage, repair_file
from mtrl_ros.memory.robot_state import get_state_root
from mtrl_ros.memory.store import Store

AREAS = (
    make_square_area("201", 0),
    make_square_area("202", 1),
    make_square_area("spa", 2, access=Access.KEEP_OUT),
)
SWAPPED = make_square_area("202", 0), make_square_area("201", 1), AREAS[2]


class UnavailableStore:
    """A store that does not answer."""

    def sync_places(self, *_):
        raise NoResponseError("the store is down")


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "memory") as store:
        store.set_areas("212", AREAS)
        store.commit(make_job_record(1, make_cleaned_result("201", 1), make_blocked_result("202")))
        yield store


def serialise_areas(areas):
    return [area.to_json() for area in areas]


def get_area_outcomes(store, session=1, room="212"):
    return {area.name: area.outcome for area in store.load_history(room)[session].areas}


def execute_sql(store, *statements):
    with closing(sqlite3.connect(store.path)) as connection:
        connection.executescript(";".join(statements))


def test_areas_and_results_move_with_room_on_forget_and_import(store, tmp_path):
    store.forget_room("212", tmp_path / "backup")
    assert (store.list_rooms(), store.load_areas("212"), store.find_results("212")) == ({}, (), [])
    with Store(tmp_path / "backup") as backup:
        store.import_rooms(backup, {"212": "wing"})
    assert serialise_areas(store.load_areas("wing")) == serialise_areas(AREAS)
    assert store.load_summaries("wing")[0].areas == (
        make_cleaned_result("201", 1),
        make_blocked_result("202"),
    )
    assert store.load_traces("wing")[1].get_polygon(1).tolist() == AREAS[1].polygon.tolist()


def test_rejected_edit_changes_nothing(store):
    with pytest.raises(MtrlError, match="two areas are named 'SPA'"):
        store.set_areas("212", [*SWAPPED, make_square_area("SPA", 5)])
    with pytest.raises(MtrlError, match="two areas are named"):
        store.rename_area("212", "201", "202")
    with pytest.raises(MtrlError, match="has no area '203'"):
        store.rename_area("212", "203", "204")
    assert serialise_areas(store.load_areas("212")) == serialise_areas(AREAS)
    assert get_area_outcomes(store) == {"201": "done", "202": "missed"}


@pytest.mark.parametrize(
    ("edited", "names"),
    [
        ([make_square_area("suite", 0.002), AREAS[1]], ("suite", "202")),  # as a file may round it
        (SWAPPED, ("202", "201")),
        ([make_square_area("202", 0)], ("202", "202 (former)")),
        # Only redrawn.
        ([make_square_area("201", 7), make_square_area("other", 0.5)], ("201", "202")),
        ([*AREAS, make_square_area("slow", 0)], ("201", "202")),
    ],
)
def test_history_follows_polygon_when_names_change(store, edited, names):
    store.set_areas("212", edited)
    assert get_area_outcomes(store) == dict(zip(names, ("done", "missed"), strict=True))


def test_reused_name_starts_with_empty_history(store):
    store.rename_area("212", "201", "suite")
    store.set_areas("212", [*store.load_areas("212"), make_square_area("201", 9)])
    assert (store.find_last_done("212", "suite").session, store.find_results("212", "201")) == (
        1,
        [],
    )


@pytest.mark.parametrize("is_store_down", [False, True])
def test_results_of_job_started_before_name_swap_use_new_names(store, tmp_path, is_store_down):
    directory, record = (
        get_state_root(store.path),
        make_job_record(2, make_cleaned_result("201", 2), make_blocked_result("202")),
    )
    client = StoreClient(UnavailableStore() if is_store_down else store, directory)
    client.save_checkpoint(Job(Pose(0, 0), areas=AREAS), record)
    store.set_areas("212", SWAPPED)
    assert client.commit(record) == (0 if is_store_down else 2)
    store.export_rooms(["212"], tmp_path / "copy")
    StoreClient(store, directory).flush()
    with Store(tmp_path / "copy") as copy:
        assert (
            get_area_outcomes(store, 2)
            == get_area_outcomes(copy, 2)
            == {"202": "done", "201": "missed"}
        )


def test_cached_areas_are_current_after_reboot_with_store_down(store, tmp_path):
    angles = np.linspace(0, 6, 2000)
    ring = Area("pool", np.column_stack((np.cos(angles), np.sin(angles))), AREAS[2].rules)
    dented = replace(ring, polygon=np.where(np.arange(2000)[:, None] == 999, 0.0, ring.polygon))
    client = StoreClient(store, tmp_path / "robot")
    for area in (ring, dented):
        store.set_areas("212", [area])
        client.refresh_room("212")
    rebooted = StoreClient(UnavailableStore(), tmp_path / "robot")
    rebooted.load_memory("212", [])
    assert serialise_areas(rebooted.get_areas("212")) == serialise_areas([dented])


@pytest.mark.parametrize("table", ["areas", "spare_areas"])
def test_one_corrupt_copy_of_areas_is_reported_without_data_loss(store, tmp_path, table):
    execute_sql(store, f"UPDATE {table} SET list = replace(list, 'keep_out', 'clean')")
    assert serialise_areas(store.load_areas("212")) == serialise_areas(AREAS)
    assert "areas of room '212'" in find_damage(store.path)[0]
    repair_file(store.path, tmp_path / "original")
    execute_sql(store, f"DELETE FROM {'spare_areas' if table == 'areas' else 'areas'}")
    assert serialise_areas(store.load_areas("212")) == serialise_areas(AREAS)


def test_lost_areas_raise_error_instead_of_reading_as_empty(store, tmp_path):
    (cached_client := StoreClient(store, tmp_path / "known")).refresh_room("212")
    execute_sql(store, "UPDATE areas SET list = '[]'", "UPDATE spare_areas SET list = '[]'")
    new_client = StoreClient(store, tmp_path / "new")
    for step in (lambda: None, lambda: repair_file(store.path, tmp_path / "original")):
        step()
        assert (
            cached_client.load_memory("212", []).sessions
            == new_client.load_memory("212", []).sessions
            == 1
        )
        assert serialise_areas(cached_client.get_areas("212")) == serialise_areas(AREAS)
        for read_areas in (store.load_areas, new_client.get_areas):
            with pytest.raises(MtrlError, match="lost to damage, with any keep-out"):
                read_areas("212")
    store.set_areas("212", AREAS)
    assert new_client.refresh_room("212")
    assert serialise_areas(new_client.get_areas("212")) == serialise_areas(AREAS)


def test_areas_in_truncated_file_are_reported_lost(store, tmp_path):
    content = store.path.read_bytes()
    store.set_areas("212", [make_square_area(f"room {number}", number) for number in range(200)])
    (truncated_path := tmp_path / "cut").write_bytes(store.path.read_bytes()[: len(content)])
    repair_file(truncated_path, tmp_path / "original")
    with Store(truncated_path) as repaired, pytest.raises(MtrlError, match="lost to damage"):
        repaired.load_areas("212")


def test_removed_keepout_area_is_logged(store, caplog):
    (client := StoreClient(store)).refresh_room("212")
    store.set_areas("212", AREAS[:2])
    client.refresh_room("212")
    assert "no longer a keep-out area of 212: spa" in caplog.text


def test_area_results_survive_corrupt_session_row(store, tmp_path):
    execute_sql(store, "UPDATE sessions SET bumps = 99")
    repair_file(store.path, tmp_path / "original")
    assert store.commit(make_job_record(2, make_blocked_result("201"))) == 2
    assert [entry.result.outcome for entry in store.find_results("212", "201")] == [
        "missed",
        "done",
    ]
