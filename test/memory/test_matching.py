"""Tests the check that a map matches a room's stored memory."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from external_data import load_public_map_index
from factories import make_raster, make_record

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap
from mtrl_ros.mapping.layers import MAP
from mtrl_ros.mapping.map_files import load_map
from mtrl_ros.mapping.statistics.layer_statistics import (
    crop_to_finite,
    decode_statistics,
    update_statistics,
)
from mtrl_ros.memory.matching import check_map_matches, rasterise_map
from mtrl_ros.memory.room_memory import RoomMemory
from mtrl_ros.memory.store import Store
from mtrl_ros.sim.scene import Scene
from mtrl_ros.sim.world import load_world

HOTEL = ["hotel_room", "hotel_suite", "hotel_floor", "hotel_ring"]
PUBLIC = ["elsabot_office", "seismic_home", "linorobot_house", "ipa_kitchen", "urjc_lab"]


def load_named_world(name, **options):
    return load_world(name if name in HOTEL else load_public_map_index()[name]["yaml"], **options)


def make_memory(floor_map):
    return RoomMemory(
        1,
        {
            MAP: decode_statistics(
                update_statistics(None, crop_to_finite(rasterise_map(floor_map)), 1), 1
            )
        },
    )


def is_match(memory, floor_map):
    try:
        check_map_matches(memory, floor_map)
    except MtrlError:
        return False
    return True


def resample_map(floor_map, resolution_m):
    """Resample onto a padded, axis-aligned grid; a cell is occupied if any part of it is."""
    low, high = floor_map.compute_floor_bounds()
    shape = np.ceil((high - low + 3) / resolution_m).astype(int)[::-1]
    canvas = OccupancyMap(np.zeros(shape, np.int8), resolution_m, Pose(*(low - 1.513)))
    points = canvas.compute_centres(*np.indices(shape))
    offsets = itertools.product((-resolution_m / 3, 0, resolution_m / 3), repeat=2)
    return replace(
        canvas,
        cells=np.max([floor_map.sample_points(points + offset) for offset in offsets], axis=0),
    )


def make_map_for_day(world, day):
    """Return the map with the furniture of `day`; in a hotel it replaces the mapped furniture."""
    known = world.floor_map.crop()
    points = known.compute_centres(*np.indices(known.cells.shape))
    scene = world.build_scene(day)
    scene = Scene(world.get_day(day).objects, scene.walls) if world.walls else scene
    gap_m = scene.compute_clearance_m(points.reshape(-1, 2), tall_only=True).reshape(
        known.cells.shape
    )
    cells = np.select([gap_m > 0.02, gap_m > -0.06], [FREE, OCCUPIED], UNKNOWN).astype(np.int8)
    return replace(known, cells=cells)


def rotate_map(floor_map, degrees):
    """Rotate `floor_map` about the floor's centre, where a rotation is hardest to detect."""
    centre = Pose(*floor_map.compute_floor_bounds().mean(axis=0))
    rotation = centre.compose(Pose(yaw=math.radians(degrees))).compose(centre.inverse())
    return replace(floor_map, origin=rotation.compose(floor_map.origin))


@pytest.mark.parametrize("name", HOTEL + PUBLIC)
def test_same_room_matches_despite_resampling_or_furniture(name):
    world = load_named_world(name, furnish=True)
    floor_map = world.floor_map.crop()
    half = replace(floor_map, cells=floor_map.cells[:, : floor_map.cells.shape[1] // 2])
    variants = {
        "half": half,
        "finer": resample_map(floor_map, 0.03),
        "coarser": resample_map(floor_map, 0.1),
        "mapped again": replace(floor_map, origin=Pose(0.04, -0.03).compose(floor_map.origin)),
        "day 3": make_map_for_day(world, 3),
        "day 9": make_map_for_day(world, 9),
    }
    memory = make_memory(floor_map)
    assert [key for key, variant in variants.items() if not is_match(memory, variant)] == []
    assert is_match(make_memory(half), floor_map)
    assert is_match(make_memory(variants["day 3"]), variants["day 9"])


@pytest.mark.parametrize("name", HOTEL[:2] + PUBLIC)  # the corridors look the same when turned
def test_rotated_or_shifted_map_does_not_match(name):
    floor_map = load_named_world(name).floor_map.crop()
    variants = {degrees: rotate_map(floor_map, degrees) for degrees in (10, -18, 45, 90, 180)}
    for shift in (Pose(0.4, 0), Pose(0, 0.4), Pose(1, 1), Pose(300, 0)):
        variants[shift] = replace(floor_map, origin=shift.compose(floor_map.origin))
    memory = make_memory(floor_map)
    assert [key for key, variant in variants.items() if is_match(memory, variant)] == []


def test_no_two_public_maps_match():
    maps = {name: load_map(row["yaml"]).crop() for name, row in load_public_map_index().items()}
    memories = {name: make_memory(floor_map) for name, floor_map in maps.items()}
    assert [
        (a, b) for a, b in itertools.permutations(maps, 2) if is_match(memories[a], maps[b])
    ] == []


def test_session_with_mismatched_map_is_rejected_and_does_not_update_layers(tmp_path):
    room, suite = (load_world(name).floor_map for name in HOTEL[:2])
    with Store(tmp_path / "memory") as store:
        assert is_match(store.recall("212"), suite)
        store.commit(make_record(1, layers={MAP: rasterise_map(room), "dirt": make_raster([[1]])}))
        with pytest.raises(MtrlError, match="does not match this room's memory"):
            check_map_matches(store.recall("212"), suite)
        store.commit(make_record(2, layers={MAP: rasterise_map(suite), "dirt": make_raster([[9]])}))
        assert store.recall("212").layers["dirt"].mean == 1
        assert is_match(store.recall("212"), room)
