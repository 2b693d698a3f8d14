"""A map whose frame has moved is rejected, however little of the room shows the move."""

from dataclasses import replace

import numpy as np
import pytest
from area_factories import make_square_area
from factories import make_raster, make_record, write_map
from lockstep_helpers import make_idle_robot
from PIL import Image
from rooms import make_box, make_room
from typer.testing import CliRunner

from mtrl_ros.cli.app import app
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import FREE, OCCUPIED, UNKNOWN
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.area import Access
from mtrl_ros.jobs.request import Request
from mtrl_ros.mapping.areas.files import read_areas
from mtrl_ros.mapping.areas.storage import save_areas
from mtrl_ros.mapping.layers import CLIFF, MAP
from mtrl_ros.mapping.registration import register_maps
from mtrl_ros.memory.matching import UnrelatedMapError, check_map_matches, rasterise_map
from mtrl_ros.memory.store import Store

CORRIDOR = make_room(20, 0.9).floor_map
MAPS = {
    "corridor": CORRIDOR,
    "corridor with open ends": replace(CORRIDOR, cells=CORRIDOR.cells[:, 20:160]),
    "oblique corridor": make_room(6, 1.2, frame=Pose(300, -100, 0.5)).floor_map,
    "small room": make_room(1.2, 0.8).floor_map,
    "square room": make_room(3, 3).floor_map,
}


def move_map(floor_map, motion):
    """Return `floor_map` after `motion`, which rotates about the centre of the floor."""
    centre = Pose(*floor_map.compute_floor_bounds().mean(axis=0))
    origin = centre.compose(motion).compose(centre.inverse()).compose(floor_map.origin)
    return replace(floor_map, origin=origin)


def is_accepted(reference, floor_map):
    registration = register_maps(reference, rasterise_map(floor_map))
    return registration.is_same_place and not registration.frame_change


@pytest.mark.parametrize("name", MAPS)
def test_shift_or_rotation_is_rejected(name):
    floor_map = MAPS[name]
    motions = [Pose(0.1, 0), Pose(0, -0.15), Pose(-0.8, 0), Pose(3, 0), Pose(yaw=0.5)]
    reference = rasterise_map(floor_map)
    assert [m for m in motions if is_accepted(reference, move_map(floor_map, m))] == []


@pytest.mark.parametrize("name", MAPS)
def test_noisy_copy_in_the_same_frame_is_accepted(name):
    floor_map, rng = MAPS[name], np.random.default_rng(0)
    cells = floor_map.cells.copy()
    cells[(cells == OCCUPIED) & (rng.random(cells.shape) < 0.1)] = UNKNOWN
    cells[(cells == FREE) & (rng.random(cells.shape) < 0.002)] = OCCUPIED
    noisy_map = move_map(replace(floor_map, cells=cells), Pose(0.03, -0.02))
    assert is_accepted(rasterise_map(floor_map), noisy_map)


def test_shift_is_distinguished_from_moved_furniture():
    first, second = (
        make_room(8, 1.4, mapped=[make_box("tall", x, 0.3, 0.8, 0.4)]).floor_map for x in (2, 3)
    )
    assert is_accepted(rasterise_map(first), second)
    assert not is_accepted(rasterise_map(first), move_map(second, Pose(0.3, 0)))


def test_half_turn_is_detected_by_a_single_cabinet():
    floor_map = make_room(4, 3, mapped=[make_box("tall", 0.25, 0.5, 0.5, 0.5)]).floor_map
    assert not is_accepted(rasterise_map(floor_map), move_map(floor_map, Pose(yaw=np.pi)))


def test_reference_stored_at_10_cm_accepts_the_same_map_and_rejects_a_shift():
    fine = rasterise_map(CORRIDOR)
    window = fine.window.resample(0.1)
    blocks = fine.sample_window(window.subdivide(2)).reshape(window.rows, 2, window.columns, 2)
    reference = Raster(window, blocks.max(axis=(1, 3)))
    assert is_accepted(reference, CORRIDOR)
    assert not is_accepted(reference, move_map(CORRIDOR, Pose(0.2, 0)))


def test_job_on_a_shifted_map_is_refused_with_the_shift(tmp_path):
    with Store(tmp_path / "memory") as store:
        layers = {MAP: rasterise_map(make_room(3, 2).floor_map), CLIFF: make_raster([[1]], 10, 25)}
        store.commit(make_record(1, "room", layers=layers))
        world = make_room(3, 2, frame=Pose(-0.8, 0))
        floor_map = move_map(make_room(3, 2).floor_map, Pose(-0.8, 0))
        run = make_idle_robot(replace(world, floor_map=floor_map), store=store)
        with pytest.raises(MtrlError, match=r"shifted by \(-0.8\d, 0.00\) m") as error:
            run.session.start_job(Request("room"))
        assert not isinstance(error.value, UnrelatedMapError)
        with pytest.raises(UnrelatedMapError):
            check_map_matches(store.recall("room"), make_room(0.6, 9, frame=Pose(20, 0)).floor_map)


def test_loaded_areas_are_checked_against_the_first_map(tmp_path):
    save_areas(
        tmp_path / "areas.yaml", [make_square_area("stairs", 2, access=Access.KEEP_OUT)], CORRIDOR
    )
    line = f"area load {tmp_path / 'areas.yaml'} --room room --memory {tmp_path / 'memory'}"
    CliRunner().invoke(app, line, catch_exceptions=False)
    with Store(tmp_path / "memory") as store, pytest.raises(MtrlError, match="shifted"):
        check_map_matches(store.recall("room"), move_map(CORRIDOR, Pose(0.5, 0)))


def test_areas_follow_a_shift_along_a_corridor(tmp_path):
    stairs, areas_path = (
        make_square_area("stairs", 2, access=Access.KEEP_OUT),
        tmp_path / "areas.yaml",
    )
    corridor = make_room(60, 0.9).floor_map
    save_areas(areas_path, [stairs], corridor)
    image = Image.fromarray(np.where(corridor.cells[::-1] == FREE, 254, 0).astype(np.uint8))
    origin = [float(value) for value in move_map(corridor, Pose(0.3, 0)).origin]
    map_path = write_map(tmp_path, image, origin=origin)
    CliRunner().invoke(app, f"areas {map_path} --out {areas_path}", catch_exceptions=False)
    expected = np.add(stairs.polygon, (0.3, 0))
    assert read_areas(areas_path)[0].polygon == pytest.approx(expected, abs=0.03)
