"""Tests the segmentation of maps into rooms."""

import runpy

import numpy as np
import pytest
import shapely
from external_data import SHARED_DIRECTORY, load_public_map_index
from floor_plans import ROOM_POINTS, get_area_names_at, make_flat, make_floor_plan, resample_map

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import FREE
from mtrl_ros.mapping.areas import editing
from mtrl_ros.mapping.areas.finding import find_areas
from mtrl_ros.mapping.areas.labels import label_floor, write_labels
from mtrl_ros.mapping.map_files import load_map
from mtrl_ros.sim.world import load_world


def assert_tiled(floor_map, areas, min_fraction=0.999):
    """Assert that `areas` are valid, disjoint, and cover `min_fraction` of the free floor."""
    shapes = [shapely.Polygon(area.polygon) for area in areas]
    assert all(shape.is_valid for shape in shapes)
    assert sum(shape.area for shape in shapes) - shapely.union_all(shapes).area < 0.01
    assert (
        label_floor(floor_map, areas)[floor_map.cells == FREE].astype(bool).mean() >= min_fraction
    )


@pytest.mark.parametrize(
    ("frame", "resolution_m"), [(Pose(), 0.05), (Pose(3, -9, 0.5), 0.02), (Pose(0, 0, 2.3), 0.07)]
)
def test_flat_is_split_at_doors_and_not_at_furniture(frame, resolution_m):
    floor_map = resample_map(make_flat(), frame, resolution_m)
    areas = find_areas(floor_map)
    assert_tiled(floor_map, areas)
    positions = np.array([*ROOM_POINTS.values(), (7, 5.5), (7.7, 4)])
    living, bedroom, bath, corridor, behind_bed, bed = get_area_names_at(
        areas, frame.transform_points(positions)
    )
    assert sorted(living + bedroom + bath) == ["room_1", "room_2", "room_3"]
    assert (corridor, behind_bed, bed) == (["corridor_1"], bedroom, bedroom)
    assert len(areas) == 4
    assert max(len(area.polygon) for area in areas) <= 16


def test_ring_corridor_is_one_polygon_excluding_inner_rooms():
    ring = [(0, 0, 10, 1.5), (0, 5.7, 10, 7.2), (0, 0, 1.5, 7.2), (8.5, 0, 10, 7.2)]
    rooms = [(1.6, 1.6, 4.9, 5.6), (5, 1.6, 8.4, 5.6), (2, 1.5, 2.9, 1.6), (6, 5.6, 6.9, 5.7)]
    areas = find_areas(floor_map := make_floor_plan(ring + rooms))
    assert_tiled(floor_map, areas, 1)
    names = get_area_names_at(areas, [(3, 3), (7, 3), (0.5, 3), (9.5, 3)])
    assert names == [["room_1"], ["room_2"], ["corridor_1"], ["corridor_1"]]


def test_cupboard_is_merged_but_tiny_map_is_one_room():
    floor_map = make_floor_plan([(0, 0, 4, 4), (4.1, 0, 5.1, 1.2), (4, 0.2, 4.1, 0.9)])
    assert get_area_names_at(find_areas(floor_map), [(2, 2), (4.8, 1)]) == [["room_1"]] * 2
    assert len(find_areas(make_floor_plan([(0, 0, 1, 1)]))) == 1
    with pytest.raises(MtrlError, match="no floor that is wider"):
        find_areas(make_floor_plan([(0, 0, 3, 0.1)]))


def test_hotel_wing_segmentation_matches_world_areas():
    world = load_world("hotel_wing")
    floor_map = world.floor_map
    actual, expected = (
        label_floor(floor_map, areas) for areas in (find_areas(floor_map), world.areas)
    )
    assert actual.max() == expected.max()
    for room in range(1, expected.max() + 1):
        assert np.bincount(actual[expected == room]).max() > 0.95 * (expected == room).sum()


def test_resegmentation_keeps_edits_and_adds_only_new_floor():
    found = find_areas(old := make_flat())
    living, bedroom, bath, _ = (name for (name,) in get_area_names_at(found, ROOM_POINTS.values()))
    edited = editing.split(found, living, np.array([(2, 2), (2, 3)]), "study")
    edited = editing.remove(editing.rename(edited, bedroom, "203"), bath)
    edited = editing.set_options(edited, "203", {"passes": 2})
    assert find_areas(resample_map(old, resolution_m=0.03), edited, old) == edited

    alcove, new_room = [(6, 6, 8, 7.5)], [(0, -3.1, 4, -0.1), (1, -0.1, 1.9, 0)]
    resegmented = find_areas(make_flat(alcove + new_room), edited, old)
    found = get_area_names_at(resegmented, [(7, 7.2), (2, -2), (1, 3), ROOM_POINTS["bath"]])
    assert found == [["203"], [resegmented[-1].name], ["study"], []]
    assert (len(resegmented), editing.get_area(resegmented, "203").rules.passes) == (
        len(edited) + 1,
        2,
    )


@pytest.mark.parametrize("name", ["elsabot_upstairs", "nobleo_basement", "urjc_lab"])
def test_real_maps_are_tiled(name):
    floor_map = load_map(load_public_map_index()[name]["yaml"])
    assert_tiled(floor_map, find_areas(floor_map), 0.995)


@pytest.mark.long
def test_public_floor_plans_match_ground_truth_segmentation(tmp_path):
    if not (plans := sorted(SHARED_DIRECTORY.glob("floor_plans/*.yaml"))):
        pytest.skip("the floor plans are not beside this checkout")
    score = runpy.run_path(str(SHARED_DIRECTORY / "tools/score_areas.py"))["score_areas"]
    scores = []
    for path in plans:
        areas = find_areas(floor_map := load_map(path))
        assert_tiled(floor_map, areas, 0.99)
        write_labels(labels := tmp_path / "labels.png", label_floor(floor_map, areas))
        images = (path.with_name(f"{path.stem}_{k}.png") for k in ("furnitures", "gt_segmentation"))
        scores.append(score(*images, labels)["iou"])
    assert np.mean(scores) >= 0.92
