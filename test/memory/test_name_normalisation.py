"""A name denotes the same thing in every normal form, including one that was stored in NFD."""

import json
import unicodedata
from contextlib import closing

import pytest
from area_factories import make_cleaned_result, make_job_record, make_square_area
from factories import write_map

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import Access
from mtrl_ros.jobs.areas.scope import resolve_area_names
from mtrl_ros.jobs.places import PlaceRegistry
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.mapping.areas.editing import get_area
from mtrl_ros.mapping.areas.files import apply_options, validate_areas
from mtrl_ros.mapping.map_files import load_map
from mtrl_ros.memory.database import Database
from mtrl_ros.memory.places import Place
from mtrl_ros.memory.repair import repair_file
from mtrl_ros.memory.schema import AREA_TABLES, get_schema
from mtrl_ros.memory.store import Store

NFC = "Küche"
NFD = unicodedata.normalize("NFD", NFC)


def write_nfd_room(path, scratch_path):
    """Add a room to `path` as a version without normalisation stored it: every name is in NFD."""
    with Store(scratch_path) as store:
        store.set_areas(
            NFC, [make_square_area(NFC, 0), make_square_area("stairs", 1, access=Access.KEEP_OUT)]
        )
        store.sync_places(NFC, [Place(NFC, "", Pose(1, 2, 0), saved_at=1.0)])
        store.commit(make_job_record("nfd", make_cleaned_result(NFC, 1), room=NFC))

    def convert_value(value):
        if not isinstance(value, str):
            return value
        return value.replace(NFC, NFD).replace(json.dumps(NFC), json.dumps(NFD))

    with (
        closing(Database(scratch_path, create=False)) as source,
        closing(Database(path, create=True)) as target,
        source.transaction(),
        target.transaction(write=True),
    ):
        for table in get_schema():
            for row in source.select_rows(table):
                target.put_verbatim(table, list(map(convert_value, row)))


@pytest.mark.parametrize(
    ("stored_name", "query"),
    [(NFC, NFD), (NFD, NFC), (NFC, NFD.upper()), ("Işık odası", "IŞIK ODASI"), ("2", "\uff12")],
)
def test_area_is_found_by_an_equivalent_name(stored_name, query):
    areas = make_square_area("other", 0), make_square_area(stored_name, 1)
    assert get_area(areas, query) is areas[1]
    assert resolve_area_names(Request("room", areas=(query,)), areas) == (areas[1].name,)


def test_distinct_names_stay_distinct_and_equivalent_names_collide():
    areas = validate_areas([make_square_area("k\u0131r", 0), make_square_area("kir", 1)])
    assert [get_area(areas, area.name.title()) for area in areas] == list(areas)
    with pytest.raises(MtrlError, match="two areas are named"):
        validate_areas([make_square_area(NFC, 0), make_square_area(NFD, 1)])


def test_layout_place_and_request_names_are_normalised():
    assert apply_options(make_square_area("a", 0), {"layout": NFD}).layout == NFC
    request = Request(NFD, NFD)
    assert (request.room, request.place) == (NFC, NFC)
    places = PlaceRegistry({NFD: Pose(1, 2, 0)}, StoreClient(None))
    assert places.find_pose(NFC, NFC) == Pose(1, 2, 0)
    places.save_place(NFD, NFD, Pose(3, 4, 0))
    assert places.get_poses(NFC) == {NFC: Pose(3, 4, 0)}


def test_image_path_is_not_normalised(tmp_path):
    assert load_map(write_map(tmp_path, image=f"{NFD}.pgm")).free_m2 == pytest.approx(6)


@pytest.mark.parametrize("room", [NFC, NFD], ids=["NFC", "NFD"])
def test_room_stored_in_nfd_opens_and_is_updated(tmp_path, room):
    write_nfd_room(path := tmp_path / "memory", tmp_path / "scratch")
    original_content = path.read_bytes()
    with Store(path) as store:
        assert store.list_rooms() == {NFC: 1}
        assert [area.name for area in store.load_areas(room)] == [NFC, "stairs"]
        assert list(store.compute_area_hashes()) == store.list_reported_areas(room) == [NFC]
        assert store.find_last_done(room, NFC).session == 1
        assert path.read_bytes() == original_content
        assert store.commit(make_job_record("nfc", make_cleaned_result(NFC, 2), room=room)) == 2
        store.sync_places(room, [Place(NFC, "", Pose(3, 4, 0), saved_at=2.0)])
        repair_file(path, tmp_path / "original")
        assert [(place.name, place.pose.x) for place in store.load_places(room)] == [(NFC, 3)]
        store.rename_area(room, NFC, "kitchen")
        assert len(store.find_results(room, "kitchen")) == 2
        store.forget_room(room, tmp_path / "backup")
        assert store.list_rooms() == {}


def test_rooms_stored_in_both_forms_keep_their_rows_and_keep_outs(tmp_path):
    write_nfd_room(path := tmp_path / "memory", tmp_path / "scratch")
    ramp = make_square_area("ramp", 5, access=Access.KEEP_OUT).to_json()
    with closing(Database(path, create=False)) as file, file.transaction(write=True):
        file.put_verbatim(AREA_TABLES[0], [NFC, json.dumps([ramp])])
    with Store(path) as store:
        assert store.list_rooms() == {NFC: 1, f"{NFC} (2)": 0}
        assert [area.name for area in store.load_areas(NFC)] == [NFC, "stairs", "ramp"]
        store.forget_room(f"{NFC} (2)", tmp_path / "backup")
        assert store.list_rooms() == {NFC: 1}


def test_areas_stored_in_both_forms_get_distinct_names(tmp_path):
    entries = [
        make_square_area("a", x).to_json() | {"name": name} for x, name in enumerate((NFC, NFD))
    ]
    with closing(Database(tmp_path / "memory", create=True)) as file, file.transaction(write=True):
        file.put_row(AREA_TABLES[0], "room", json.dumps(entries))
    with Store(tmp_path / "memory") as store:
        assert [area.name for area in store.load_areas("room")] == [NFC, f"{NFC} (2)"]
