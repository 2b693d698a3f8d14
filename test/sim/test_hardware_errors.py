"""Tests the simulator's models of sensor, odometry and localiser errors."""

import math

import numpy as np
import pytest
from factories import drive_randomly, write_map

from mtrl_ros.common.geometry import Pose, wrap_angle
from mtrl_ros.ros.sim.pacing import LockstepPacer
from mtrl_ros.sim.hardware.backlog import OdometryBacklog
from mtrl_ros.sim.hardware.base import BaseSettings
from mtrl_ros.sim.hardware.lidar import Lidar
from mtrl_ros.sim.hardware.localiser import AmclSettings
from mtrl_ros.sim.objects import Disc, WorldObject
from mtrl_ros.sim.simulator import Simulator
from mtrl_ros.sim.world import load_world


@pytest.fixture
def room(tmp_path):
    """Floor from (0, 0) to (3, 2), with the robot at (1, 1) facing along x."""
    return load_world(write_map(tmp_path), start=Pose(1, 1, 0))


def generate_readings(simulator, steps, command=(0.0, 0.0), dt_s=0.05):
    for _ in range(steps):
        simulator.step(*command, dt_s)
        yield simulator.read_sensors()


def collect_ranges(simulator, scan_count):
    return np.array(
        [reading.ranges_m for reading in generate_readings(simulator, scan_count, dt_s=0.1)]
    )


@pytest.mark.parametrize("stamp", ["start", "end"])
@pytest.mark.parametrize("sweep", ["instant", "forward", "reverse"])
@pytest.mark.parametrize("name", ["hotel_room", "bare"])
def test_each_beam_is_cast_from_pose_at_its_own_time(room, name, sweep, stamp):
    world, timing = room if name == "bare" else load_world(name), {"scan_latency_s": 0.07}
    lidar = Lidar(
        -0.04, 0.02, 1.57, lidar_noise_m=0, lidar_sweep=sweep, scan_hz=6, scan_stamp=stamp, **timing
    )
    simulator = Simulator(world, 1, lidar=lidar)
    scan = [
        reading.scan for reading in generate_readings(simulator, 30, (0.15, 1.2)) if reading.scan
    ][-1]
    assert scan.duration_s == pytest.approx(0 if sweep == "instant" else 1 / 6)
    sweep_fractions = np.arange(360)[:: -1 if sweep == "reverse" else 1] / 360 - (stamp == "end")
    t, *path = simulator.get_trajectory().T
    path[2] = np.unwrap(path[2])
    for beam, time_s in enumerate(scan.time_s + sweep_fractions * scan.duration_s):
        body = Pose(*(float(np.interp(time_s, t, coordinate)) for coordinate in path))
        beam_pose = body.compose(Pose(*scan.origin, float(scan.bearings_rad[beam])))
        true_m = simulator.scene.cast_lidar_rays(beam_pose, math.tau, 1, 8.0)[0]
        assert scan.ranges_m[beam] == pytest.approx(true_m, abs=1e-6)


def test_scans_have_configured_rate_and_latency(room):
    simulator = Simulator(room, 1, lidar=Lidar(scan_hz=7.5, scan_latency_s=0.12))
    readings = list(generate_readings(simulator, 200))
    assert all((reading.scan is None) == (reading.ranges_m is None) for reading in readings)
    stamps_s, received_s = np.array(
        [(reading.scan.time_s, reading.time_s) for reading in readings if reading.scan]
    ).T
    assert len(stamps_s) == 75
    assert np.diff(stamps_s) == pytest.approx(1 / 7.5)
    assert 0.12 - 1e-6 < (received_s - stamps_s).min() < (received_s - stamps_s).max() < 0.17
    assert simulator.read_sensors().scan is None


def test_scan_clock_has_skew_and_drift(room):
    simulator = Simulator(room, 1, lidar=Lidar(scan_skew_s=-0.3, scan_drift_ppm=1000))
    simulator.step(0, 0, 100)
    assert simulator.read_sensors().scan.time_s == pytest.approx(99.8)


def test_scan_clock_steps_at_the_given_time(room):
    simulator = Simulator(room, 1, lidar=Lidar(scan_clock_step_s=-2, scan_clock_step_at_s=0.25))
    stamps_s = [reading.scan.time_s for reading in generate_readings(simulator, 4, dt_s=0.1)]
    assert stamps_s == pytest.approx([0.1, 0.2, -1.7, -1.6])


def test_odometry_backlog_delays_messages_and_then_drains(room):
    delivered, counts = [], []
    backlog = OdometryBacklog(delivered.append, delay_s=0.15, end_s=0.45)
    for reading in generate_readings(Simulator(room, 1), 6, dt_s=0.1):
        backlog.on_odometry(reading.odometry)
        counts.append(len(delivered))
    assert counts == [0, 0, 1, 2, 5, 6]


@pytest.mark.parametrize("upside_down", [False, True])
def test_masked_sectors_lie_on_the_diagonals_of_the_body(room, upside_down):
    lidar = Lidar(lidar_yaw_rad=0.3, lidar_upside_down=upside_down, lidar_masked_deg=22)
    scan = Simulator(room, 1, lidar=lidar).read_sensors().scan
    expected = np.abs(np.degrees(scan.bearings_rad) % 90 - 45) < 11
    assert (np.isnan(scan.ranges_m) == expected).all()


def test_dark_object_gives_no_return_and_hides_only_what_is_behind_it(room):
    simulator = Simulator(room, 1, lidar=Lidar(lidar_noise_m=0))
    simulator.add_object(WorldObject("tall", Disc(2.0, 1, 0.2), dark=True))
    simulator.add_object(WorldObject("tall", Disc(1.5, 1, 0.02)))
    ranges_m = simulator.read_sensors().ranges_m
    assert np.flatnonzero(np.isinf(ranges_m)).tolist() == [*range(169, 178), *range(183, 192)]


def test_noise_grows_with_range_and_beams_drop_out(room):
    lidar = Lidar(lidar_noise_m=0.005, lidar_noise_share=0.01, lidar_dropouts=0.1)
    ranges_m = np.ma.masked_invalid(collect_ranges(Simulator(room, 1, lidar=lidar), 1000))
    assert ranges_m.mask.mean() == pytest.approx(0.1, abs=0.005)
    assert ranges_m.std(axis=0)[[0, 180]].tolist() == pytest.approx([0.015, 0.025], rel=0.1)


def test_mixed_returns_lie_between_ranges_on_either_side_of_edge(room):
    ranges_m = []
    for fraction in (0.0, 0.5):
        simulator = Simulator(room, 1, lidar=Lidar(lidar_noise_m=0, lidar_mixed_returns=fraction))
        simulator.add_object(WorldObject("tall", Disc(2.4, 1, 0.1)))
        ranges_m.append(collect_ranges(simulator, 200))
    mixed = ranges_m[0] != ranges_m[1]
    assert mixed.mean(axis=0)[mixed.any(axis=0)] == pytest.approx([0.5, 0.5], abs=0.1)
    assert 1.3 < ranges_m[1][mixed].min() < ranges_m[1][mixed].max() < 2.01


def test_blind_lidar_keeps_publishing_inf(room):
    lidar = Lidar(lidar_blind_from_s=1, lidar_no_return="zero")
    ranges_m = collect_ranges(Simulator(room, 1, lidar=lidar, start_time_s=200), 20)
    assert np.isfinite(ranges_m[:9]).all() and np.isposinf(ranges_m[9:]).all()


def test_odometry_has_scale_turn_and_heading_errors(room):
    base = BaseSettings(odom_scale_error=0.02, odom_turn_error=-0.05, odom_veer_rad_per_m=0.01)
    simulator = Simulator(room, 1, base=base)
    simulator.step(0.2, 0, 5)
    driven_m, odometry = simulator.pose.x - 1, simulator.read_sensors().odometry
    assert odometry.pose[::2] == pytest.approx((1.02 * driven_m, 0.01 * driven_m), rel=1e-3)
    assert odometry.speed_m_s == pytest.approx(0.204)
    simulator = Simulator(room, 1, base=base)
    simulator.step(0, 1, 2)
    assert simulator.read_sensors().odometry.pose.yaw == pytest.approx(0.95 * simulator.pose.yaw)


@pytest.mark.parametrize("dt_s", [0.1, 0.02])
def test_slip_is_independent_of_step_size(room, dt_s):
    errors_m = []
    for seed in range(100):
        simulator = Simulator(room, 1, seed=seed, base=BaseSettings(odom_slip=0.01))
        for _ in range(round(3.5 / dt_s)):
            simulator.step(0.3, 0, dt_s)
        errors_m.append(simulator.read_sensors().odometry.pose.x + 1 - simulator.pose.x)
    assert np.std(errors_m) == pytest.approx(0.01, rel=0.2)


@pytest.mark.parametrize("has_bumper", [True, False])
def test_wheels_spin_against_wall_and_only_bumper_detects_it(room, has_bumper):
    simulator = Simulator(room, 1, base=BaseSettings(wheels_spin=True), has_bumper=has_bumper)
    simulator.step(0.3, 0, 10)
    reading = simulator.read_sensors()
    assert simulator.pose.x == pytest.approx(2.83, abs=1e-4)
    assert reading.odometry.pose.x > 2.9 and reading.odometry.speed_m_s == pytest.approx(0.3)
    assert bool(reading.bumps) == has_bumper


@pytest.mark.parametrize("dt_s", [0.1, 0.05])
def test_command_lag_delays_identical_trajectory(room, dt_s):
    prompt, late = (
        drive_randomly(Simulator(room, 1, base=BaseSettings(command_lag_s=lag_s)), 100, dt_s=dt_s)[
            :, 1:
        ]
        for lag_s in (0.0, 0.2)
    )
    steps = round(0.2 / dt_s)
    assert late[steps:] == pytest.approx(prompt[:-steps])


def test_amcl_starts_converged_and_follows_odometry_between_corrections(room):
    simulator = Simulator(room, 1, base=BaseSettings(odom_turn_error=0.02), amcl=AmclSettings(0.1))
    assert all(reading.localised == room.dock for reading in generate_readings(simulator, 20))
    errors, odom_in_map, corrected = [], room.dock, Pose()
    for reading in generate_readings(simulator, 20_000, (0.1, 0.9), 0.1):
        odom, true = reading.odometry.pose, simulator.pose
        errors.append(
            (reading.localised.distance_to(true), wrap_angle(reading.localised.yaw - true.yaw))
        )
        jumped = reading.localised.distance_to(odom_in_map.compose(odom)) > 1e-9
        assert jumped == (abs(wrap_angle(odom.yaw - corrected.yaw)) >= 0.2)
        if jumped:
            odom_in_map, corrected = reading.localised.compose(odom.inverse()), odom
    errors_m, errors_rad = np.array(errors).T
    assert 0.08 < errors_m.mean() < 0.11
    assert 0.4 < errors_m.max() < 0.62
    assert errors_rad.std() == pytest.approx(0.05, rel=0.2)


@pytest.mark.parametrize("amcl", [AmclSettings(), AmclSettings(0.01)])
def test_kidnapping_affects_only_scan(room, amcl):
    simulator = Simulator(room, 1, amcl=amcl)
    simulator.carry(Pose(2, 0.5, math.pi / 2))
    reading = simulator.read_sensors()
    assert reading.localised == pytest.approx(room.dock) and reading.odometry.pose == Pose()
    assert reading.ranges_m[180] == pytest.approx(1.5, abs=0.05)
    *_, reading = generate_readings(simulator, 60, (0.2, 0))
    assert reading.localised == pytest.approx((simulator.pose.y + 0.5, 1, 0), abs=0.02)
    simulator.jump(Pose())
    *_, reading = generate_readings(simulator, 2)
    assert reading.localised == pytest.approx(simulator.pose, abs=0.02)


def test_pacer_waits_for_planner_only_after_scan():
    pacer = LockstepPacer()
    pacer.on_step(9.9)
    pacer.has_driver_responded = True
    pacer.accept_late_response()
    assert not pacer.is_ready
    pacer.on_planner_response(9.97)
    assert pacer.is_ready
    pacer.on_step(None)
    assert not pacer.is_ready
    pacer.has_driver_responded = True
    assert pacer.is_ready
    pacer.leave_lockstep()
    assert not pacer.is_ready


def test_pacer_accepts_late_planner_answer_once():
    pacer = LockstepPacer()
    pacer.on_step(None)
    pacer.on_planner_response(9.8)
    for expected_ready in (True, False):
        pacer.on_step(9.9)
        pacer.has_driver_responded = True
        assert not pacer.is_ready
        pacer.accept_late_response()
        assert pacer.is_ready == expected_ready
