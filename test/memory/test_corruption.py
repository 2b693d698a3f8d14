"""Tests that store corruption is contained, never read as data, and repairable."""

import sqlite3
from contextlib import closing, suppress

import numpy as np
import pytest
from factories import make_raster, make_record

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.memory.database import CorruptMemoryError, Database
from mtrl_ros.memory.places import Place
from mtrl_ros.memory.repair import find_damage, repair_file
from mtrl_ros.memory.schema import get_schema
from mtrl_ros.memory.store import Store

PAGE_SIZE = 4096
ROOMS = [str(number) for number in range(12)]


@pytest.fixture(scope="module")
def intact_file(tmp_path_factory):
    """The bytes and the rows of an uncorrupted memory file."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("damage") / "memory"
    with Store(path) as store:
        for room in [*ROOMS, "forgotten"]:
            store.sync_places(room, [Place("bed", "", Pose(1, 2.5, np.nan))])
            for day in range(4):
                layers = {
                    "dirt": make_raster(rng.random((22, 22))),
                    "tall": make_raster([[day % 2]]),
                }
                store.commit(make_record(day, room, layers=layers))
        store.forget_room("forgotten", path.with_name("backup"))
    return path.read_bytes(), read_rows(path)


def read_rows(path):
    with closing(Database(path, create=False)) as database, database.transaction():
        return {(table, *row) for table in get_schema() for row in database.select_rows(table)}


def execute_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(statement)


@pytest.mark.parametrize(
    ("statement", "row_description"),
    [
        ("traces SET floor = x'00' WHERE room = '3' AND number = 2", "picture of session 2"),
        ("layers SET planes = x'00' WHERE room = '3' AND name = 'dirt'", "layer 'dirt'"),
        ("sessions SET bumps = 9 WHERE room = '3' AND number = 4", "session 4"),
        ("places SET x = 9 WHERE room = '3'", "place 'bed'"),
    ],
)
def test_corrupt_row_is_reported_and_room_stays_usable(
    intact_file, tmp_path, caplog, statement, row_description
):
    (path := tmp_path / "memory").write_bytes(intact_file[0])
    execute_sql(path, f"UPDATE {statement}")
    with Store(path) as store:
        assert not store.damage  # opening reads no row
        assert store.list_rooms() == dict.fromkeys(ROOMS, 4)
        assert store.recall("3").tall.age.item() == 0
        store.export_rooms(ROOMS, tmp_path / "copy")
        assert f"{row_description} of room '3'" in caplog.text
        assert store.commit(make_record("new", "3", layers={"dirt": make_raster([[1]])})) == 5
        repair_file(path, tmp_path / "original")
        assert store.commit(make_record("while it was open", "3")) == 6
        assert store.damage == find_damage(path) == []
    # The corrupt row, and the record of the forgotten room.
    assert len(intact_file[1] - read_rows(tmp_path / "copy")) == 2


def generate_corrupt_files(content):
    """Yield corrupted copies of `content`, each with the maximum number of rows it may lose."""
    rng, page_count = np.random.default_rng(1), len(content) // PAGE_SIZE
    header_offsets = rng.integers(1, page_count, 16) * PAGE_SIZE + rng.integers(0, 12, 16)
    for offset in [*range(0, 110, 9), *header_offsets, *rng.integers(len(content), size=20)]:
        flipped = (
            content[:offset]
            + bytes([content[offset] ^ 1 << rng.integers(8)])
            + content[offset + 1 :]
        )
        yield flipped, 50 if offset in header_offsets else 1
    for page in [0, *rng.integers(page_count, size=5)]:
        for filling in (bytes(PAGE_SIZE), rng.bytes(PAGE_SIZE)):
            yield (
                content[: page * PAGE_SIZE] + filling + content[(page + 1) * PAGE_SIZE :],
                50 if page else 0,
            )
    yield content[: -3 * PAGE_SIZE - 100], 50


def test_corruption_yields_no_wrong_rows_is_contained_and_is_repaired(intact_file, tmp_path):
    content, intact = intact_file
    path, repair_count = tmp_path / "memory", 0
    for corrupt_content, max_lost_rows in generate_corrupt_files(content):
        path.write_bytes(corrupt_content)
        try:
            with Store(path) as store:
                assert read_rows(path) <= intact
                for room in store.list_rooms():
                    store.recall(room), store.load_traces(room), store.load_places(room)
                assert path.read_bytes() == corrupt_content
                with suppress(CorruptMemoryError):
                    store.commit(make_record("new", "5", layers={"dirt": make_raster([[1]])}))
        except CorruptMemoryError as error:
            assert "mtrl memory repair" in str(error)
        except MtrlError as error:
            if "newer version" in str(error):
                continue
            assert "read-only" in str(error)
        if find_damage(path):
            repair_file(path, tmp_path / "original")
            repair_count += 1
        others = {row for row in read_rows(path) if row[1] != "5"}
        assert others <= intact
        assert len({row for row in intact if row[1] != "5"} - others) <= max_lost_rows
    assert repair_count > 25
