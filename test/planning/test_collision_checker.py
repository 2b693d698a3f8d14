"""Tests `CollisionChecker` on known cases, and against exact geometry on random ones."""

import math

import numpy as np
import pytest
import shapely

from mtrl_ros.common.footprint import Footprint
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.robot import Robot
from mtrl_ros.mapping.update import CELL_M, TILE, RoomUpdate, TileSelection
from mtrl_ros.planning.costmap.collision_checker import ARC_STEP_M, CollisionChecker
from mtrl_ros.planning.costmap.costmap import Costmap

WINDOW = GridWindow(CELL_M * TILE, -4, -4, 8, 8).subdivide(TILE)
CHECKER = CollisionChecker(Footprint(0.2))
TOLERANCE_M = 0.003  # The error of sampling and interpolation.


def build_costmap(obstacles, robot=Robot()):
    """Return a costmap on `WINDOW` whose only obstacles are the points `obstacles` (n, 2)."""
    offsets = WINDOW.compute_all_centres()[:, :, None] - np.array(obstacles)
    tiles = np.arange(64)
    clearance_m = TileSelection(WINDOW, tiles).read(np.linalg.norm(offsets, axis=-1).min(axis=-1))
    cost, traction, floor = np.zeros_like(clearance_m), np.ones_like(clearance_m), clearance_m > 0
    layers = clearance_m, cost, traction, floor, floor
    return Costmap(robot, RoomUpdate(1, 0.0, Pose(), WINDOW, True, tiles, *layers))


@pytest.mark.parametrize("seed", range(5))
def test_path_and_rotation_checks_match_exact_distances(seed):
    random = np.random.default_rng(seed)
    robot = Robot(radius_m=random.uniform(0.1, 0.25), edge_gap_m=random.uniform(0.03, 0.06))
    obstacles, path = random.uniform(-1, 1, (5, 2)), random.uniform(-1, 1, (100, 2))
    costmap, obstacle_shape = build_costmap(obstacles, robot), shapely.MultiPoint(obstacles)
    checker, field = costmap.collision_checker, costmap.field
    assert robot.radius_m < field.min_clearance_m < robot.radius_m + robot.edge_gap_m
    segments = shapely.linestrings(np.stack((path[:-1], path[1:]), axis=1))
    can_rotate = np.array([checker.check_rotation(field, point) for point in path])
    for is_free, shapes in (
        (checker.check_path(field, path), segments),
        (can_rotate, shapely.points(path)),
    ):
        gaps_m = shapely.distance(shapes, obstacle_shape) - field.min_clearance_m
        assert is_free.any() and not is_free.all()
        assert is_free[gaps_m > TOLERANCE_M].all() and not is_free[gaps_m < -TOLERANCE_M].any()


@pytest.mark.parametrize(("y", "expected_m"), [(0.3, 0.1), (0.15, -0.05)])
def test_gap_is_signed_distance_from_footprint(y, expected_m):
    field, path = build_costmap([(0, 0)]).field, np.array([(-0.5, y), (0.0, y)])
    expected = pytest.approx(expected_m, abs=TOLERANCE_M)
    assert CHECKER.compute_path_gaps_m(field, path).item() == expected
    assert CHECKER.compute_rotation_gap_m(field, path[1]) == expected


def test_positions_outside_field_are_blocked():
    field, path = build_costmap([(0, 0)]).field, np.array([(0.5, 0), (1, 0), (50, 0.0)])
    assert CHECKER.check_path(field, path).tolist() == [True, False]
    assert not CHECKER.check_rotation(field, path[-1])


@pytest.mark.parametrize(
    ("obstacles", "speed_m_s", "turn_rad_s", "expected_s"),
    [
        pytest.param([0.502], 0.5, 0.0, 0.6, id="ahead"),
        pytest.param([-0.502], -0.25, 0.0, 1.2, id="behind in reverse"),
        pytest.param([0.502], -0.5, 0.0, math.inf, id="ahead in reverse"),
        pytest.param([0.5 + 0.21j], 0.5, 0.0, math.inf, id="beside the path"),
        pytest.param([1.25], 0.5, 0.0, math.inf, id="beyond the horizon"),
        pytest.param([0.19], 0.5, 0.0, 0.0, id="inside and approached"),
        pytest.param([-0.19, 0.19j], 0.5, 0.0, math.inf, id="inside and not approached"),
        pytest.param([0.19], 0.0, 1.0, math.inf, id="turn on the spot"),
        pytest.param([], 0.5, 0.0, math.inf, id="no obstacles"),
    ],
)
def test_time_to_collision_in_known_cases(obstacles, speed_m_s, turn_rad_s, expected_s):
    points = np.array(obstacles, complex)
    time_s = CHECKER.compute_time_to_collision(points, Pose(), speed_m_s, turn_rad_s, 2.0)
    assert time_s == pytest.approx(expected_s)


def test_time_to_collision_matches_simulated_motion():
    random, times_s, collision_count = np.random.default_rng(0), np.linspace(0, 1, 251), 0
    for _ in range(100):
        pose, radius_m = Pose(*random.uniform(-3, 3, 3)), random.uniform(0.1, 0.3)
        speed_m_s = random.choice([-1, 1]) * random.uniform(0.1, 0.5)
        turn_rad_s = random.uniform(-1, 1)
        offsets = (radius_m + random.uniform(0.01, 0.4, 8)) * np.exp(2j * np.pi * random.random(8))
        obstacles = complex(pose.x, pose.y) + offsets
        poses = [pose.advance_along_arc(speed_m_s * t, turn_rad_s * t) for t in times_s]
        gaps_m = np.abs(np.array(poses) @ (1, 1j, 0) - obstacles[:, None]).min(axis=0) - radius_m
        checker = CollisionChecker(Footprint(radius_m))
        time_s = checker.compute_time_to_collision(obstacles, pose, speed_m_s, turn_rad_s, 1.0)
        assert gaps_m[times_s <= time_s].min() > -TOLERANCE_M  # It is never too late.
        if math.isfinite(time_s):  # It is at most one step too early.
            collision_count += 1
            assert gaps_m[times_s <= time_s].min() < ARC_STEP_M + TOLERANCE_M
    assert 20 < collision_count < 80
