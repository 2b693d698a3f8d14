"""Tests exporting, importing and forgetting whole rooms."""

from contextlib import closing

import pytest
from area_factories import make_cleaned_result, make_job_record, make_square_area

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.memory.database import Database
from mtrl_ros.memory.robot_state import RobotStateDirectory, get_state_root
from mtrl_ros.memory.room_transfer import RoomTransfer
from mtrl_ros.memory.store import Store


@pytest.fixture
def database(store):
    """Room 212 with one stored session, and one in the outbox from before an area's rename."""
    store.set_areas("212", [make_square_area("suite", 0)])
    store.commit(make_job_record("stored", make_cleaned_result("suite", 1)))
    pending = make_job_record("pending", make_cleaned_result("203", 2))
    outbox = RobotStateDirectory(get_state_root(store.path)).outbox
    outbox.put(pending, [make_square_area("203", 0)])
    with closing(Database(store.path, create=False)) as database:
        yield database


def list_results(path, room):
    with Store(path, create=False) as store:
        return [(entry.session, entry.result.name) for entry in store.find_results(room)]


def test_export_includes_pending_session_under_current_area_name(database, tmp_path):
    RoomTransfer(database).export_rooms(["212"], tmp_path / "copy")
    assert list_results(tmp_path / "copy", "212") == [(2, "suite"), (1, "suite")]
    assert list_results(database.path, "212") == [(1, "suite")]


def test_export_of_unknown_room_writes_no_file(database, tmp_path):
    with pytest.raises(MtrlError, match="there is no room"):
        RoomTransfer(database).export_rooms(["212", "214"], tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


def test_import_renames_room_and_never_replaces_one(database, tmp_path):
    with closing(Database(tmp_path / "target", create=True)) as target:
        RoomTransfer(target).import_rooms(database, {"212": "312"})
        with pytest.raises(MtrlError, match="already"):
            RoomTransfer(target).import_rooms(database, {"212": "312"})
    assert list_results(target.path, "312") == [(2, "suite"), (1, "suite")]


def test_forgotten_room_remains_only_in_backup(database, store, tmp_path):
    RoomTransfer(database).forget_room("212", tmp_path / "backup")
    assert store.list_rooms() == {}
    assert len(list_results(tmp_path / "backup", "212")) == 2


def test_room_is_kept_if_backup_cannot_be_written(database, store, tmp_path):
    (tmp_path / "backup").touch()
    with pytest.raises(MtrlError, match="exists already"):
        RoomTransfer(database).forget_room("212", tmp_path / "backup")
    assert store.list_rooms() == {"212": 1}
    assert len(RobotStateDirectory(get_state_root(store.path)).outbox.load_pending()) == 1
