"""The `mtrl memory` commands."""

import json

import pytest
from factories import make_record
from typer.testing import CliRunner

from mtrl_ros.cli.app import app
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.floor import FloorPart, FloorState
from mtrl_ros.memory.store import Store, get_default_path


@pytest.fixture(autouse=True)
def memory_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    with Store(get_default_path(simulated=True)) as store:
        for session in (
            make_record(1),
            make_record(2, place="spa", reason="late"),
            make_record(3, "[b]214"),
        ):
            store.commit(session)
    return store.path


def run_memory_command(*arguments, stdin=None):
    return CliRunner().invoke(app, ["memory", *map(str, arguments)], stdin, catch_exceptions=False)


def get_session_counts(*arguments):
    listed = json.loads(run_memory_command("list", "--json", *arguments).stdout)
    return {room["room"]: room["sessions"] for room in listed}


def test_list_and_show_print_rooms_and_sessions():
    assert get_session_counts() == {"212": 2, "[b]214": 1}
    assert "[b]214" in run_memory_command("list").stdout
    assert "go to spa (late)" in run_memory_command("show", "212").stdout
    shown = json.loads(run_memory_command("show", "--room", "212", "--json").stdout)
    assert [session["id"] for session in shown["history"]] == ["1", "2"]
    assert shown["layers"][0]["known_m2"] == 0.03
    with pytest.raises(MtrlError, match=r"choose a room with --room; .* has '212', "):
        run_memory_command("show")


def test_listing_missing_file_does_not_create_it(tmp_path):
    with pytest.raises(MtrlError, match="no such file"):
        run_memory_command("list", "--memory", "typo/memory")
    assert not (tmp_path / "typo").exists()


def test_export_and_import_round_trip_without_overwriting(memory_path):
    run_memory_command("export", "all")
    run_memory_command("export", "one", "--room", "212")
    assert get_session_counts("--memory", "one") == {"212": 2}
    with pytest.raises(MtrlError, match="exists already"):
        run_memory_command("export", memory_path)
    run_memory_command("import", "one", "--memory", "other", "--as", "[b]214")
    with pytest.raises(MtrlError, match="already"):
        run_memory_command("import", "all", "--memory", "other")
    assert get_session_counts("--memory", "other") == {"[b]214": 2}
    run_memory_command("import", "all", "--memory", "other", "--room", "212")
    copy = run_memory_command("show", "212", "--json", "--memory", "other").stdout
    assert copy == run_memory_command("show", "212", "--json").stdout


def test_forget_requires_confirmation_and_writes_backup(memory_path):
    before = run_memory_command("show", "212", "--json").stdout
    for stdin in ("n\n", "\n", ""):
        assert run_memory_command("forget", "212", stdin=stdin).exit_code != 0
    assert "212" in get_session_counts()
    output = run_memory_command("forget", "212", stdin="y\n").stdout
    (backup,) = memory_path.parent.glob("*.bak")
    assert str(backup) in output
    assert get_session_counts() == {"[b]214": 1}
    run_memory_command("import", backup)
    assert run_memory_command("show", "212", "--json").stdout == before


@pytest.mark.parametrize("room_arguments", [[""], ["--room", ""], [" "], ["", "--room", "212"]])
@pytest.mark.parametrize("command", [["forget", "--yes"], ["show"]])
def test_empty_room_name_is_rejected(command, room_arguments):
    run_memory_command("forget", "[b]214", "--yes")
    with pytest.raises(MtrlError, match="must be one line of text"):
        run_memory_command(*command, *room_arguments)
    assert get_session_counts() == {"212": 2}


def test_show_lists_uncleaned_floor(memory_path):
    with Store(memory_path) as store:
        store.commit(
            make_record(4, unreachable_m2=2.0, parts=(FloorPart(FloorState.SHUT_OFF, 1, 2, 3),))
        )
    assert "3.00     1.00     2.00  shut_off" in run_memory_command("show", "212").stdout
    last = json.loads(run_memory_command("show", "212", "--json").stdout)["history"][-1]
    assert last["parts"] == [{"state": "shut_off", "x": 1, "y": 2, "area_m2": 3}]
    assert last["unreachable_m2"] == 2


def test_repair_reports_and_removes_damage_and_keeps_original(memory_path):
    assert "intact" in run_memory_command("repair").stdout
    memory_path.write_bytes(damaged := memory_path.read_bytes().replace(b"late", b"lame"))
    assert json.loads(run_memory_command("show", "212", "--json").stdout)["damage"] == [
        "session 2 of room '212'"
    ]
    assert "session 2 of room '212'" in run_memory_command("repair").stdout
    assert [path.read_bytes() for path in memory_path.parent.glob("*.damaged")] == [damaged]
    assert "intact" in run_memory_command("repair").stdout
    assert get_session_counts() == {"212": 1, "[b]214": 1}


def test_repair_does_not_modify_non_memory_file(memory_path):
    memory_path.write_text("notes\n" * 2000)
    with pytest.raises(MtrlError, match="not a memory file"):
        run_memory_command("repair")
    assert [path.read_text() for path in memory_path.parent.iterdir()] == ["notes\n" * 2000]


def test_forget_keeps_room_if_backup_fails(memory_path):
    with Store(memory_path) as store, pytest.raises(MtrlError, match="cannot write"):
        store.forget_room("212", memory_path / "backup")
    assert get_session_counts()["212"] == 2
