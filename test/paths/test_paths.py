"""Standalone coverage paths: `plan_coverage` and `mtrl plan`."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely
from factories import write_map
from floor_plans import make_floor_plan
from PIL import Image
from typer.testing import CliRunner

from mtrl_ros.cli.app import app
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OCCUPIED, OccupancyMap
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.common.records.area import Access, Area, Rules
from mtrl_ros.common.robot import Robot
from mtrl_ros.experiments.paths import compute_path_clearance_m
from mtrl_ros.paths.planning import plan_coverage
from mtrl_ros.planning.poses import sample_poses

WEST, EAST, DOOR, CLOSET = (0, 0, 3, 2), (3.1, 0, 5, 2), (3, 0.6, 3.1, 1.4), (0, 2.1, 1, 3)
TABLE = (1.5, 0.8, 1.9, 1.2)
MAP, START = make_floor_plan([WEST, EAST, DOOR, CLOSET], [TABLE]), Pose(0.5, 0.5, 1.0)
FLOOR = shapely.union_all([shapely.box(*x) for x in (WEST, EAST, DOOR)]) - shapely.box(*TABLE)


@pytest.fixture(autouse=True)
def _fast_planning(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mtrl_ros.paths.offline_planner._MAX_ITERATIONS_PER_M2", 0.5)


def get_corners(*box):
    return shapely.get_coordinates(shapely.box(*box))[:4]


def make_area(name, box, **rules):
    return Area(name, get_corners(*box), Rules(**rules))


def get_section_lines(path, tool_on):
    parts = [
        path.poses[section.first : section.last + 1, :2]
        for section in path.sections
        if section.tool_on == tool_on
    ]
    return shapely.MultiLineString(parts)


def compute_coverage(line, region=FLOOR, robot=Robot()):
    """Return the fraction of `region` swept along `line`, of that reachable at 5 cm clearance."""
    tool_radius_m = robot.tool_width_m / 2
    floor = FLOOR.buffer(-robot.radius_m - 0.05).buffer(tool_radius_m) & region
    return (line.buffer(tool_radius_m) & floor).area / floor.area


@pytest.mark.parametrize(
    ("frame", "robot"),
    [(Pose(), Robot()), (Pose(-40.013, 7.77, 0.6), Robot(0.25, 0.44, edge_gap_m=0.03))],
)
def test_path_covers_floor_in_small_steps_without_collision(frame, robot):
    floor_map, start = replace(MAP, origin=frame.compose(MAP.origin)), frame.compose(START)
    path = plan_coverage(floor_map, start, robot=robot)
    poses, steps = path.poses, np.diff(path.poses[:, :2], axis=0) @ (1, 1j)
    assert poses[0] == pytest.approx(start) and poses[-1] == pytest.approx(start)
    assert 0 < np.abs(steps).min() <= np.abs(steps).max() <= 0.1
    assert poses[1:-1, 2] == pytest.approx(np.angle(steps[1:]))
    line = shapely.LineString(frame.inverse().transform_points(poses[:, :2]))
    assert FLOOR.contains(line) and line.distance(FLOOR.boundary) > robot.radius_m
    assert compute_path_clearance_m(floor_map, poses) == pytest.approx(
        line.distance(FLOOR.boundary)
    )
    assert compute_coverage(line, robot=robot) > 0.985 and path.coverage > 0.985
    assert path.length_m < 1.4 * path.covered_m2 / robot.tool_width_m
    assert 1 < path.time_s * robot.cruise_m_s / path.length_m < 1.5
    assert path.tool_on.all() and not path.reason

    first_indices, last_indices, _ = zip(*path.sections, strict=True)
    assert (*first_indices, len(poses) - 1) == (0, *last_indices) and len(first_indices) < 6
    # Nav2's goal checker would end a section that nears its goal early.
    for first, last, _ in path.sections:
        is_near_goal = np.hypot(*(poses[first : last + 1, :2] - poses[last, :2]).T) < 0.25
        assert np.abs(steps[first + is_near_goal.argmax() : last]).sum() <= 0.6


def test_tool_is_on_only_inside_zone():
    zone = shapely.box(2.0, 0.0, 4.0, 2.0)
    path = plan_coverage(MAP, START, zone=shapely.get_coordinates(zone))
    assert zone.buffer(0.08).contains(get_section_lines(path, True)) and zone.disjoint(
        get_section_lines(path, False)
    )
    assert compute_coverage(get_section_lines(path, True), zone) > 0.98 and path.coverage > 0.98


def test_areas_follow_order_and_rules_and_unreachable_is_reported():
    areas = [
        make_area("east", (4, 0, 5, 2), passes=2),
        make_area("west", (0, 0, 1, 2)),
        make_area("closet", CLOSET),
        make_area("cables", (2.2, 1.5, 3, 2), access=Access.KEEP_OUT),
    ]
    path = plan_coverage(MAP, START, areas=areas, clean=["east", "closet", "west"], in_order=True)
    tool_lines = get_section_lines(path, True)
    (east, west, _, cables) = (area.shape for area in areas)
    assert min(compute_coverage(tool_lines, east), compute_coverage(tool_lines, west)) > 0.98
    x = path.poses[:-1, 0][path.tool_on]
    steps_m = np.hypot(*np.diff(path.poses[:, :2], axis=0).T)[path.tool_on]
    is_later = np.arange(len(x)) > np.argmax(x > 4)
    assert steps_m[x > 3].sum() > 1.5 * steps_m[x < 2].sum()
    assert steps_m[is_later & (x < 2)].sum() > 0.7 * steps_m[x < 2].sum()
    assert shapely.LineString(path.poses[:, :2]).distance(cables) > 0.17
    assert path.reason.startswith("closet: the map shows no way in") and path.coverage < 0.95


def test_keepout_mask_and_remembered_obstacles_are_avoided(store):
    window, sofa = GridWindow(0.05, 0, 0, 40, 100), shapely.box(4.2, 0.7, 5, 1.3)
    occupied = shapely.contains(sofa, shapely.points(window.compute_all_centres())) | (
        MAP.sample_window(window) != 0
    )
    store.set_layer("flat", "tall", Raster(window, occupied.astype(np.float32)))
    mask = OccupancyMap(np.full((10, 10), OCCUPIED, np.int8), 0.05, Pose(0.0, 1.5))
    path = plan_coverage(MAP, START, keepout=mask, memory=store.recall("flat"))
    line = get_section_lines(path, True)
    assert 0.17 < line.distance(sofa) < 0.25 and line.distance(shapely.box(0, 1.5, 0.5, 2)) > 0.17


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ({"start": (3.05, 0.2, 0)}, "not on the map's free floor"),
        ({"start": (90, 0, 0)}, "not on the map's free floor"),
        ({"start": (0.05, 1, 0)}, "too tight .* 0.05 m from an obstacle"),
        ({"start": (1, 1, math.nan)}, "yaw must be a number"),
        ({"start": (1, 1)}, r"must be \[x, y, yaw\]"),
        ({"zone": get_corners(8, 8, 9, 9)}, "none of the floor"),
        ({"zone": get_corners(*CLOSET)}, "no way into the zone"),
        ({"zone": get_corners(1, 0, 2, 0.19)}, "no room to cover"),
        ({"zone": [(0, 0), (1, 0), (1, math.inf)]}, "must be a number"),
        ({"areas": [make_area("a", WEST)], "clean": ["b"]}, "no area 'b'; there are a"),
        ({"areas": [make_area("a", WEST, access=Access.KEEP_OUT)]}, "start .* keepout area 'a'"),
        ({"areas": [make_area("a", CLOSET), make_area("a", WEST)]}, "same name|twice|two areas"),
        ({"robot": Robot(tool_width_m=1.0)}, "through walls"),
        ({"longest_m": 20.0}, "the limit is 20 m"),
        ({"zone": get_corners(0, 0, 1, 1), "is_cancelled": lambda: True}, "cancelled"),
    ],
)
def test_invalid_input_is_rejected_with_reason(arguments, expected_error):
    with pytest.raises(MtrlError, match=expected_error):
        plan_coverage(MAP, **{"start": START} | arguments)


def test_pose_is_inserted_at_each_tool_switch():
    path, tool_on = sample_poses(np.array([(0, 0), (1, 0), (1, 1.0)]), np.array([(0.33, 1.52)]))
    poses = path.poses
    assert poses[np.flatnonzero(np.diff(tool_on)) + 1] == pytest.approx(
        np.array([(0.33, 0, 0), (1, 0.52, math.pi / 2)])
    )
    assert not tool_on[0] and poses[-1] == pytest.approx((1, 1, math.pi / 2))
    assert sample_poses(np.ones((1, 2)), np.empty((0, 2)), 2.0)[0].poses.tolist() == [[1, 1, 2]]


def run_plan_command(options):
    command_line = f"plan {write_map(Path())} --start 0.5 0.5 -1 {options}"
    return CliRunner().invoke(app, command_line, catch_exceptions=False).stdout


def test_command_writes_csv_and_image():
    assert "of the floor" in run_plan_command("--out a/path.csv --radius 0.3 --tool-width 0.5")
    rows = Path("a/path.csv").read_text().splitlines()
    assert rows[0] == "x,y,yaw" and rows[1] == rows[-1] == "0.5000,0.5000,-1.0000"
    points = np.loadtxt(rows[1:], delimiter=",")[:, :2]
    assert np.hypot(*np.diff(points, axis=0).T).max() <= 0.1 and points.min() > 0.3

    run_plan_command("--out b.csv --zone '2,0 3,0 3,2 2,2' --sections --picture b.png")
    table = np.genfromtxt("b.csv", delimiter=",", names=True)
    assert table.dtype.names == ("x", "y", "yaw", "section", "tool")
    assert table["x"][table["tool"] == 1].min() == pytest.approx(1.94, abs=0.02)
    assert set(np.diff(table["section"])) == {0, 1}
    assert Image.open("b.png").width > 500


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        ("--out room.yaml", "must end in .csv"),
        ("--out room.pgm/a.csv", "cannot write"),
        ("--out a.csv --zone '0,0 1,1'", "three corners"),
        ("--out a.csv --radius nan", "radius_m must be from"),
        ("--out a.csv --memory none.sqlite", "none.sqlite"),
    ],
)
def test_command_rejects_invalid_options_before_writing(options, expected_error):
    with pytest.raises(MtrlError, match=expected_error):
        run_plan_command(options)
    assert sorted(path.name for path in Path().iterdir()) == ["room.pgm", "room.yaml"]
