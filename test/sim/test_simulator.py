"""Tests the simulator's motion, sensors, battery and scoring."""

import math
from dataclasses import replace

import numpy as np
import pytest
from external_data import compute_reference_score, load_public_map_index
from factories import drive_randomly, write_map
from PIL import Image, ImageColor

from mtrl_ros.common import palette
from mtrl_ros.common.geometry import Pose, wrap_angle
from mtrl_ros.common.robot import Robot
from mtrl_ros.sim.day_picture import draw_day
from mtrl_ros.sim.hardware.lidar import Lidar
from mtrl_ros.sim.objects import Box, Day, DirtPile, Disc, WorldObject
from mtrl_ros.sim.scoring import TrueDay, score_trajectory
from mtrl_ros.sim.simulator import BatterySettings, Simulator
from mtrl_ros.sim.world import find_bundled_worlds, load_world


@pytest.fixture
def room(tmp_path):
    """Floor from (0, 0) to (3, 2), with the robot at (1, 1) facing along x."""
    return load_world(write_map(tmp_path), start=Pose(1, 1, 0))


def add_objects(world, *objects, dirt=()):
    """Return a copy of `world` with a single day that has `objects` and `dirt`."""
    return replace(world, days=(Day(objects, dirt),))


@pytest.mark.parametrize(
    ("name", "dt_s"),
    [("hotel_room", 0.1), ("hotel_suite", 0.02), ("hotel_floor", 0.25), ("elsabot_office", 0.1)],
)
def test_reference_scorer_accepts_random_driving_and_agrees_with_score(tmp_path, name, dt_s):
    path, start = find_bundled_worlds().get(name), None
    if path is None:
        row = load_public_map_index()[name]
        path, start = row["yaml"], Pose(float(row["start_x"]), float(row["start_y"]))
    world = load_world(path, start=start)
    trajectory = drive_randomly(Simulator(world, 3), 8000, dt_s=dt_s)
    expected, actual = (
        compute_reference_score(path, 3, trajectory, tmp_path),
        score_trajectory(world, 3, trajectory),
    )
    assert expected.pop("violations") == []
    assert actual.bumps == expected["bumps"] > 0
    for metric, value in expected.items():
        assert getattr(actual, metric) == (value and pytest.approx(value, 0.015, 0.005)), metric


def test_custom_robot_limits_are_enforced(room):
    robot = Robot(radius_m=0.25, max_speed_m_s=0.5, max_turn_rad_s=1.0, half_track_m=0.2)
    trajectory = drive_randomly(Simulator(room, 1, robot), 2000)
    speed = np.linalg.norm(np.diff(trajectory[:, 1:3], axis=0), axis=1) / 0.1
    turn = np.abs(np.diff(np.unwrap(trajectory[:, 3]))) / 0.1
    assert (speed + 0.2 * turn).max() == pytest.approx(0.5)
    assert turn.max() == pytest.approx(1.0)
    assert room.build_scene(1).compute_clearance_m(trajectory[:, 1:3]).min() == pytest.approx(
        0.25, abs=1e-6
    )


@pytest.mark.parametrize("zone_deg", [-72, -36, 0, 36, 72])
def test_contact_stops_robot_triggers_bumper_zone_and_allows_reversing(room, zone_deg):
    bearing = math.radians(zone_deg)
    post = Disc(1.5 + 0.27 * math.cos(bearing), 1 + 0.27 * math.sin(bearing), 0.1)
    simulator = Simulator(add_objects(room, WorldObject("low", post)), 1)
    simulator.step(0.3, 0, 4)
    assert simulator.pose == pytest.approx((1.5, 1, 0), abs=1e-6)
    for _ in range(2):
        (bump,) = simulator.read_sensors().bumps
        assert math.atan2(bump.y, bump.x) == pytest.approx(bearing)
    simulator.step(-0.2, 0, 0.3)
    assert simulator.pose.x < 1.48
    assert simulator.read_sensors().bumps == []


def test_robot_does_not_slide_along_wall_and_has_no_rear_bumper(room):
    simulator = Simulator(replace(room, dock=Pose(1, 1, 0.9)), 1)
    simulator.step(0.3, 0, 20)
    assert simulator.pose[:2] == pytest.approx((1 + 0.83 / math.tan(0.9), 1.83), abs=1e-5)
    assert simulator.read_sensors().bumps
    simulator.step(-0.3, 0, 20)
    assert simulator.pose.x == pytest.approx(0.34, abs=0.01)
    assert not simulator.read_sensors().bumps


def test_person_appears_in_scan_and_overlapping_robot_can_back_away(room):
    simulator = Simulator(room, 1, lidar=Lidar(lidar_noise_m=0.0))
    person = WorldObject("tall", Disc(1.35, 1, 0.2))
    simulator.add_object(person)
    simulator.add_object(WorldObject("low", Disc(1, 1.5, 0.1)))
    assert simulator.read_sensors().ranges_m[[180, 270]] == pytest.approx([0.15, 1.0], abs=1e-4)
    simulator.step(0.3, 0, 1)
    assert simulator.pose.x == pytest.approx(1)
    simulator.step(-0.3, 0, 1)
    simulator.remove_object(person)
    assert simulator.read_sensors().ranges_m[180] == pytest.approx(3 - simulator.pose.x, abs=1e-4)
    assert simulator.pose.x < 0.8


@pytest.mark.parametrize("upside_down", [False, True])
@pytest.mark.parametrize("name", ["hotel_suite", "bare"])
def test_beams_end_at_first_tall_surface_for_any_lidar_mount(tmp_path, name, upside_down):
    world = load_world(write_map(tmp_path, origin=[3, 1, 0.4]) if name == "bare" else name)
    lidar = Lidar(-0.05, 0.02, 1.57, upside_down, 250, 20, lidar_noise_m=0.0)
    simulator, counts = Simulator(world, 1, lidar=lidar), set()
    for seed in range(10):
        drive_randomly(simulator, 30, seed)
        scan = simulator.read_sensors().scan
        counts.add(len(scan.ranges_m))
        rays = (scan.endpoints - scan.origin)[np.isfinite(scan.filtered_ranges_m)]
        assert len(rays) > 200
        along = simulator.pose.transform_points(
            scan.origin + np.linspace(0, 1, 60)[:, None, None] * rays
        )
        gaps = simulator.scene.compute_clearance_m(along.reshape(-1, 2), tall_only=True).reshape(
            60, -1
        )
        assert gaps.min() > -0.013
        assert gaps[-1].max() < 0.013
    assert len(counts) > 3


@pytest.mark.parametrize(("no_return", "value"), [("inf", np.inf), ("nan", np.nan), ("zero", 0)])
def test_out_of_range_beam_has_configured_value(room, no_return, value):
    readings = Simulator(
        room, 1, lidar=Lidar(lidar_range_max_m=1.5, lidar_no_return=no_return)
    ).read_sensors()
    np.testing.assert_equal(readings.ranges_m[180], value)
    assert np.isnan(readings.scan.ranges_m[180])


def test_slow_floor_scales_speed_and_nan_command_stops_robot(room):
    simulator = Simulator(add_objects(room, WorldObject("slow", Box(1, 1, 4, 4), 0.5)), 1)
    simulator.step(0.3, 0, 1)
    assert simulator.read_sensors().odometry.speed_m_s == pytest.approx(0.15)
    simulator.step(math.nan, 0, 1)
    assert simulator.read_sensors().odometry.speed_m_s == 0


def test_dirt_is_collected_once_and_only_with_tool_on(room):
    simulator = Simulator(add_objects(room, dirt=(DirtPile(1.6, 1, 0.04, 2.0),)), 1)
    collected_g = []
    for tool_on, speed_m_s in [(False, 0.3), (True, -0.3), (True, 0.3)]:
        simulator.tool_on = tool_on
        simulator.step(speed_m_s, 0, 4)
        collected_g.append(simulator.read_sensors().dirt_g)
    assert collected_g == pytest.approx([0, 2, 0], abs=0.01)


def test_battery_charges_at_dock_drains_and_stops_robot_when_empty(room):
    simulator = Simulator(room, 1, battery=BatterySettings(0.5, 10.0, 20.0))
    simulator.step(0, 0, 2)
    assert simulator.read_sensors().battery == pytest.approx(0.6)
    simulator.step(0.1, 0, 3)
    assert simulator.read_sensors().battery == pytest.approx(0.3)
    simulator.step(0.1, 0, 3.5)
    simulator.step(0.1, 0, 1)
    assert (simulator.read_sensors().battery, simulator.read_sensors().odometry.speed_m_s) == (0, 0)


def test_cliff_is_sensed_at_edge_and_robot_falls_if_it_continues(room):
    simulator = Simulator(add_objects(room, WorldObject("cliff", Box(2.5, 1, 1, 2))), 1)
    while not simulator.read_sensors().bumps:
        simulator.step(0.3, 0)
    assert all(bump.cliff for bump in simulator.read_sensors().bumps)
    assert 1.83 <= simulator.pose.x <= 1.86
    assert not simulator.has_fallen
    simulator.step(0.3, 0, 0.7)
    simulator.step(-0.3, 0, 3)
    assert simulator.has_fallen
    assert simulator.pose.x > 2


def test_poses_are_exact_without_noise_and_jump_does_not_affect_odometry(room):
    simulator = Simulator(room, 1)
    drive_randomly(simulator, 500)
    assert simulator.read_sensors().localised == simulator.pose
    simulator.jump(Pose(0.5, 0, 0))
    assert simulator.read_sensors().localised.x == pytest.approx(simulator.pose.x + 0.5)
    assert room.dock.compose(simulator.read_sensors().odometry.pose) == pytest.approx(
        simulator.pose
    )


def test_pose_noise_is_correlated_with_configured_deviation(room):
    simulator, errors = Simulator(room, 1, pose_noise_m=0.03), []
    for _ in range(3000):
        simulator.step(0.1, 0.5, 1)
        estimated, true = simulator.read_sensors().localised, simulator.pose
        errors.append(
            (estimated.x - true.x, estimated.y - true.y, wrap_angle(estimated.yaw - true.yaw))
        )
    assert np.std(errors, axis=0) == pytest.approx([0.03, 0.03, math.radians(1)], rel=0.2)
    assert np.diff(errors, axis=0)[:, 0].std() < 0.02
    assert 0.005 < room.dock.compose(simulator.read_sensors().odometry.pose).distance_to(true) < 3


def test_same_seed_gives_same_scan(room):
    scans = [Simulator(room, 1, seed=seed).read_sensors().ranges_m.tolist() for seed in (1, 1, 2)]
    assert scans[0] == scans[1] != scans[2]


def test_score_and_image_of_single_stroke_match_swept_area(room, tmp_path):
    simulator = Simulator(room, 1)
    simulator.step(0.3, 0, 10)
    result = score_trajectory(room, 1, simulator.get_trajectory())
    assert result.floor_m2 == pytest.approx(2.86 * 1.86, abs=0.3)  # a cell or so all round
    assert result.coverage * result.floor_m2 == pytest.approx(1.83 * 0.3 + 0.06, rel=0.04)
    assert (result.bumps, result.bumps_tall, result.t90_s) == (1, 1, None)
    draw_day(TrueDay(room, 1, simulator.get_trajectory()), tmp_path / "day.png")
    pixels = np.asarray(Image.open(tmp_path / "day.png"))
    cleaned, missed = (
        (pixels == ImageColor.getrgb(colour)).all(axis=2).sum()
        for colour in (palette.CLEANED, palette.MISSED)
    )
    assert cleaned / (cleaned + missed) == pytest.approx(result.coverage, rel=0.1)
