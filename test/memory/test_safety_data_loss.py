"""After any damage, a keep-out and a cliff are either intact or prevent jobs from starting."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from area_factories import make_square_area
from factories import make_raster, make_record
from lockstep_helpers import make_idle_robot
from rooms import make_room
from typer.testing import CliRunner

from mtrl_ros.cli.app import app
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.area import Access
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.mapping.areas.files import write_areas
from mtrl_ros.memory.database import CorruptMemoryError
from mtrl_ros.memory.matching import check_map_matches
from mtrl_ros.memory.repair import repair_file
from mtrl_ros.memory.robot_state import get_state_root
from mtrl_ros.memory.store import Store

PAGE_BYTES = 4096
WORLD = make_room(2.0, 1.2)
STAIRS = make_square_area("stairs", 1, access=Access.KEEP_OUT)
CLIFF = make_raster([[1, 1]], column=15)


@pytest.fixture
def path(tmp_path):
    """A memory file in which "room" has a keep-out and a cliff, and "plain" has neither."""
    path, rng = tmp_path / "memory", np.random.default_rng(0)
    with Store(path) as store:
        for name in ("plain", "room"):
            store.commit(make_record(1, name, layers={"dirt": make_raster(rng.random((30, 30)))}))
        store.commit(make_record(2, "room", layers={"cliff": CLIFF}))
        store.set_areas("room", [STAIRS])
        StoreClient(store, get_state_root(path)).refresh_room("room")
    return path


def execute_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def run_mtrl(line, path):
    return CliRunner().invoke(app, f"{line} --memory {path}", catch_exceptions=False).stdout


def count_refusals(path):
    """Return how many of the keep-out and the cliff are refused. The others must be intact."""
    refusal_count = 0
    with Store(path) as store:
        try:
            assert [area.to_json() for area in store.load_areas("room")] == [STAIRS.to_json()]
        except MtrlError:
            refusal_count += 1
        try:
            check_map_matches(store.load_packed_memory("room").unpack_map(), WORLD.floor_map)
            assert store.recall("room").cliff.values.tolist() == CLIFF.values.tolist()
        except MtrlError:
            refusal_count += 1
    return refusal_count


def generate_damaged_contents(content):
    for start in range(0, len(content), PAGE_BYTES):
        yield content[:start]
        for length in (PAGE_BYTES, 4 * PAGE_BYTES):
            yield (content[:start] + bytes(length) + content[start + length :])[: len(content)]
        yield bytes(PAGE_BYTES) + content[PAGE_BYTES:start].ljust(len(content) - PAGE_BYTES, b"\0")
    for key in (b"roomcliff", b"room[{"):
        for index in (content.index(key), content.rindex(key)):
            yield content[:index] + b"R" + content[index + 1 :]


def test_damage_never_drops_a_keep_out_or_a_cliff_silently(path, tmp_path):
    refusal_counts = set()
    for content in generate_damaged_contents(path.read_bytes()):
        path.write_bytes(content)
        try:
            count_refusals(path)
        except CorruptMemoryError:
            assert path.read_bytes() == content
        repair_file(path, tmp_path / "original")
        refusal_counts.add(count_refusals(path))
    assert refusal_counts == {0, 1, 2}


def test_repair_of_the_first_page_marks_nothing_as_lost(path, tmp_path):
    path.write_bytes(bytes(PAGE_BYTES) + path.read_bytes()[PAGE_BYTES:])
    repair_file(path, tmp_path / "original")
    assert count_refusals(path) == 0
    with Store(path) as store:
        assert store.load_areas("plain") == ()
        assert list(store.recall("plain").layers) == ["dirt"]


def test_lost_cliffs_prevent_jobs_until_the_operator_accepts_the_loss(path, tmp_path):
    execute_sql(path, "UPDATE layers SET planes = x'00' WHERE name = 'cliff'")
    with Store(path) as store:
        store.export_rooms(["room"], tmp_path / "export")
        assert count_refusals(tmp_path / "export") == 1
        with pytest.raises(MtrlError, match="run `mtrl memory repair` first"):
            run_mtrl("memory accept-loss --room room", path)
        assert "cliffs are lost" in run_mtrl("memory repair", path)
        with pytest.raises(MtrlError, match="cliffs are lost"):
            make_idle_robot(WORLD, store=store).session.start_job(Request("room"))
        assert "lost cliffs" in run_mtrl("memory accept-loss --room room", path)
        session = make_idle_robot(WORLD, store=store).session
        session.start_job(Request("room"))
        assert session.stage


def test_later_session_does_not_hide_the_loss_of_the_cliffs(path):
    execute_sql(path, "UPDATE layers SET planes = x'00' WHERE name = 'cliff'")
    with Store(path) as store:
        store.commit(make_record(3, "room", layers={"cliff": make_raster([[0]])}))
    assert count_refusals(path) == 1


def test_robot_does_not_start_without_a_readable_memory_file(path):
    with Store(path) as store:
        run = make_idle_robot(WORLD, store=store)
        path.write_bytes(bytes(PAGE_BYTES) + path.read_bytes()[PAGE_BYTES:])
        with pytest.raises(MtrlError, match="mtrl memory repair"):
            run.session.start_job(Request("room"))


def test_lost_areas_are_replaced_by_loading_a_file(path, tmp_path):
    execute_sql(path, "UPDATE areas SET list = ''; UPDATE spare_areas SET list = ''")
    write_areas(tmp_path / "areas.yaml", [STAIRS])
    run_mtrl(f"area load {tmp_path / 'areas.yaml'} --room room", path)
    assert count_refusals(path) == 0
