"""Tests the generated SDF by parsing it, without Gazebo."""

from xml.etree import ElementTree

import numpy as np
import pytest
from factories import write_map
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap
from mtrl_ros.common.robot import Robot
from mtrl_ros.sim.gazebo.world import build_model_sdf, build_wall_boxes, build_world_sdf
from mtrl_ros.sim.hardware.lidar import Lidar
from mtrl_ros.sim.world import find_bundled_worlds, load_world


def parse_numbers(element, path):
    return [float(word) for word in element.findtext(path).split()]


@pytest.mark.parametrize("name", find_bundled_worlds())
def test_every_solid_object_has_its_world_position(name):
    world = load_world(name)
    room = ElementTree.fromstring(build_world_sdf(world, Robot(), Lidar(), 1.0))
    today = ElementTree.fromstring(build_model_sdf("<today> & 'more'", world.get_day(1).objects))
    robot = room.find(".//model[@name='robot']")
    assert parse_numbers(robot, "pose")[:2] == list(world.dock[:2])
    lidar_m = (
        parse_numbers(robot, "link/pose")[2]
        + parse_numbers(robot, ".//sensor[@name='lidar']/pose")[2]
    )
    bodies = room.findall(".//model[@name='fixed']//collision") + today.findall(".//collision")
    solid = [obj for obj in world.build_scene(1).objects if obj.kind != "slow"]
    for body, obj in zip(bodies, solid, strict=True):
        x, y, half_height_m, *_ = parse_numbers(body, "pose")
        assert (x, y) == obj.shape[:2]
        assert (2 * half_height_m > lidar_m) == (obj.kind == "tall")


def test_bare_map_gets_walls(tmp_path):
    room = ElementTree.fromstring(
        build_world_sdf(load_world(write_map(tmp_path)), Robot(), Lidar(), 1.0)
    )
    assert len(room.findall(".//model[@name='fixed']//collision")) == 4


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.integers(0, 10**6), st.floats(-3, 3))
def test_wall_boxes_enclose_free_floor_exactly(seed, yaw):
    cells = np.random.default_rng(seed).choice([FREE, OCCUPIED, UNKNOWN], (9, 12)).astype(np.int8)
    walls = OccupancyMap(cells, 0.05, Pose(3.0, -2.0, yaw))
    free = np.pad(cells == FREE, 1)
    centres = walls.compute_centres(*(np.indices(free.shape) - 1))
    box_counts = np.zeros(free.shape, int)
    for box in build_wall_boxes(walls):
        local = Pose(box.x, box.y, box.yaw).inverse().transform_points(centres)
        box_counts += (abs(local) < (box.width / 2, box.height / 2)).all(axis=-1)
    assert (box_counts == (ndimage.maximum_filter(free, 3, mode="constant") & ~free)).all()
