"""The `mtrl areas` and `mtrl area` commands."""

import json
from pathlib import Path

import numpy as np
import pytest
from factories import make_record, write_map
from floor_plans import ROOM_POINTS, get_area_names_at, make_flat, make_floor_plan, resample_map
from PIL import Image
from typer.testing import CliRunner

from mtrl_ros.cli.app import app
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import FREE, OCCUPIED
from mtrl_ros.mapping.areas.files import read_areas
from mtrl_ros.mapping.layers import MAP
from mtrl_ros.memory.matching import rasterise_map
from mtrl_ros.memory.store import Store, get_default_path

AREAS_FILE, MAP_TRANSFORM = Path("areas.yaml"), Pose(5, -3, 1.0)


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))


def run_mtrl(command_line, stdin=None):
    return CliRunner().invoke(app, command_line, stdin, catch_exceptions=False).stdout


def run_areas_command(floor_map, options=""):
    cells = floor_map.cells[::-1]
    greys = np.select([cells == FREE, cells == OCCUPIED], [254, 0], 205).astype(np.uint8)
    metadata = {"resolution": floor_map.resolution_m, "origin": list(floor_map.origin)}
    path = write_map(Path(), Image.fromarray(greys), **metadata)
    return run_mtrl(f"areas {path} --out {AREAS_FILE} {options}")


def write_edited_areas():
    run_areas_command(make_flat())
    AREAS_FILE.write_text(AREAS_FILE.read_text().replace("room_2", "007  # Ann's\n    passes: 2"))


def list_stored_areas():
    return {area.pop("name"): area for area in json.loads(run_mtrl("area list --json"))["areas"]}


def test_label_image_aligns_with_map_and_never_overwrites_it():
    run_areas_command(floor_map := make_flat(), "--labels areas.png")
    labels = np.asarray(Image.open("areas.png"))[::-1]
    assert ((labels > 0) == (floor_map.cells == FREE)).all()
    areas, positions = read_areas(AREAS_FILE), np.array(list(ROOM_POINTS.values()))
    by_label = [[areas[label - 1].name] for label in labels[floor_map.compute_indices(positions)]]
    assert by_label == get_area_names_at(areas, positions)
    assert len(Image.open("areas.picture.png").getcolors(10**6)) > len(areas)
    with pytest.raises(MtrlError, match="is the map or another"):
        run_areas_command(floor_map, "--labels room.pgm")


def test_edited_areas_are_transferred_to_new_maps():
    write_edited_areas()
    edited = AREAS_FILE.read_text()
    assert "4 areas kept, 0 found" in run_areas_command(
        resample_map(make_flat(), resolution_m=0.04)
    )
    with pytest.raises(MtrlError, match="cannot be carried over"):
        run_areas_command(make_floor_plan([(0, 0, 7, 3), (2, 3, 4, 9)]))
    assert AREAS_FILE.read_text() == edited

    assert "turned by 57." in run_areas_command(resample_map(make_flat(), MAP_TRANSFORM))
    areas = read_areas(AREAS_FILE)
    assert get_area_names_at(
        areas, MAP_TRANSFORM.transform_points(np.array([ROOM_POINTS["bedroom"]]))
    ) == [["007"]]
    assert (len(areas), areas[1].rules.passes) == (4, 2)
    assert Path("areas.backup_1.yaml").read_text() == edited
    assert "0 areas kept" in run_areas_command(make_flat(), "--afresh")
    assert "007" in Path("areas.backup_2.yaml").read_text()


def test_unrelated_file_is_not_overwritten():
    AREAS_FILE.write_text("image: map.pgm\n")
    with pytest.raises(MtrlError, match="unknown key 'image'"):
        run_areas_command(make_flat(), "--afresh")
    assert AREAS_FILE.read_text() == "image: map.pgm\n"


def test_areas_are_loaded_edited_and_saved():
    write_edited_areas()
    assert "new room 'flat'" in run_mtrl(f"area load {AREAS_FILE} --room flat")
    run_mtrl("area rename room_1 living")
    run_mtrl("area merge 007 room_3 --as suite")
    run_mtrl("area split living -1 5 6 5 --as window")
    assert "added    mat" in run_mtrl("area draw mat -0.2 -0.2 1 -0.2 1 1 -0.2 1")
    run_mtrl("area set mat access=keep_out speed_m_s=0.1")
    run_mtrl("area set mat speed_m_s=")
    run_mtrl("area remove window")
    areas = list_stored_areas()
    assert list(areas) == ["living", "suite", "corridor_1", "mat"]
    assert (areas["suite"]["passes"], set(areas["mat"])) == (2, {"polygon", "access"})

    assert "mat (access=keep_out)" in run_mtrl(f"area load {AREAS_FILE}", "n\n")
    assert list_stored_areas() == areas
    run_mtrl("area save new.yaml")
    run_mtrl(f"area load {AREAS_FILE} --yes")
    assert "007" in list_stored_areas()
    run_mtrl("area load new.yaml --yes")
    assert list_stored_areas() == areas


def test_stored_areas_are_aligned_to_new_map_frame():
    write_edited_areas()
    with Store(get_default_path(simulated=True)) as store:
        store.commit(make_record(1, "flat", layers={MAP: rasterise_map(make_flat())}))
    run_mtrl(f"area load {AREAS_FILE}")
    run_mtrl("area picture stored.png")
    assert Image.open("stored.png").width > 500
    run_mtrl(f"area save {AREAS_FILE}")
    run_areas_command(resample_map(make_flat(), MAP_TRANSFORM))
    areas = read_areas(AREAS_FILE)
    assert get_area_names_at(
        areas, MAP_TRANSFORM.transform_points(np.array([ROOM_POINTS["bedroom"]]))
    ) == [["007"]]
    assert len(areas) == 4
    with pytest.raises(MtrlError, match="does not match this room's memory"):
        run_mtrl(f"area load {AREAS_FILE}")
