"""Tests pose estimation and lidar timing calibration with realistic sensor errors."""

import math
from collections import deque
from dataclasses import replace

import numpy as np
import pytest
from lockstep_helpers import (
    intercept_readings,
    make_idle_robot,
    run_for,
    simulate_day,
    simulate_days,
    start_cleaning,
)
from rooms import make_box, make_disc, make_room

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.sensing import Scan, ScanTiming
from mtrl_ros.jobs.request import Request
from mtrl_ros.localisation.calibration_file import load_calibration, save_calibration
from mtrl_ros.localisation.pose_buffer import PoseBuffer
from mtrl_ros.localisation.timing import ScanHints, TimingCalibration, TimingEstimator
from mtrl_ros.memory.store import Store
from mtrl_ros.parameters.lockstep import load_options
from mtrl_ros.sim.objects import Day
from mtrl_ros.sim.simulator import Simulator
from mtrl_ros.sim.world import load_world

REALISTIC = load_options("realistic")
LIDARS = {
    "as defined": ({}, 1 / 15, 1 / 7.5),
    "RPLIDAR": ({"lidar_sweep": "reverse"}, 1 / 15, -1 / 7.5),
    "LDS-01": ({"lidar_sweep": "reverse", "scan_hz": 5.0, "scan_stamp": "end"}, -0.1, -0.2),
    "a clock behind": ({"scan_skew_s": -0.3}, 0.3 + 1 / 15, 1 / 7.5),
    "a clock far ahead": ({"scan_skew_s": 40.0}, -40 + 1 / 15, 1 / 7.5),
    "simulated": ({"lidar_sweep": "instant"}, 0.0, 0.0),
}
FRAME = Pose(0.2, -0.1, 0.3)  # Grid-aligned walls would be mapped up to half a cell off.
FURNITURE = [make_box("tall", 3.5, 2.2, 1.0, 0.8), make_box("tall", 1.5, 1.4, 0.5, 0.3)]
FURNISHED = make_room(4.0, 2.6, mapped=FURNITURE, frame=FRAME)


def make_lidar_options(**lidar):
    return replace(REALISTIC, lidar=replace(REALISTIC.lidar, **lidar))


def compute_position_error_m(run):
    return run.pose.distance_to(run.sim.pose)


@pytest.mark.parametrize("lidar", LIDARS)
def test_scan_timing_is_estimated_without_hints_and_floor_is_cleaned(lidar):
    lidar_options, offset_s, sweep_s = LIDARS[lidar]
    timings, errors_m = [], []

    def on_tick(_, run):
        timings.append(run.backend.perception.timing.timing)
        errors_m.append(compute_position_error_m(run))

    played = simulate_day(FURNISHED, 1, options=make_lidar_options(**lidar_options), watch=on_tick)
    for timing in timings[400::100]:
        assert timing.offset_s == pytest.approx(offset_s, abs=0.015)
        assert timing.sweep_s == pytest.approx(sweep_s, abs=0.01)
    assert np.mean(errors_m) < 0.015
    assert (played.summary.outcome, played.summary.reason) == ("done", "")
    assert played.score.coverage > 0.975
    assert played.score.bumps == 0
    assert played.score.end_error_m < 0.03


def test_clock_drift_is_tracked():
    run = start_cleaning(FURNISHED, make_lidar_options(scan_drift_ppm=1000.0))
    assert run_for(run, 100) is None
    # 1000 ppm is ten times the drift of a poor crystal. The estimate lags by about a minute.
    assert -0.1 < run.backend.perception.timing.timing.offset_s - 1 / 15 < -0.025
    assert compute_position_error_m(run) < 0.03


def test_saved_calibration_is_adjusted_after_clock_change(tmp_path):
    path = tmp_path / "lidar.yaml"
    assert load_calibration(path) is None
    save_calibration(path, TimingCalibration(ScanTiming(-0.1, -0.2), lead_s=-0.02))
    estimator, odometry = TimingEstimator(ScanHints(), load_calibration(path)), PoseBuffer()
    odometry.add_pose(100.0, Pose())
    estimator.add_scan(Scan(102.98, (0, 0), np.arange(3.0), np.ones(3)), odometry, in_job=False)
    assert vars(estimator.timing) == pytest.approx({"offset_s": -3.1, "sweep_s": -0.2})
    path.write_text("offset_s: [")
    assert load_calibration(path) is None


def test_filter_drops_mixed_return_but_keeps_grazing_wall_and_thin_leg():
    bearings = np.radians(np.arange(5.0, 65.0))
    ranges_m = 0.2 / np.sin(bearings)
    ranges_m[40:] = 2.0
    ranges_m[[40, 50]] = 1.1, 0.5
    filtered_m = Scan(0.0, (0, 0), bearings, ranges_m).filtered_ranges_m
    assert np.flatnonzero(np.isnan(filtered_m)).tolist() == [40]


def test_lidar_returns_from_robot_body_are_ignored():
    def add_mast_returns(readings):
        if readings.scan:
            # 0.14 m off the centre.
            readings.scan.ranges_m[np.cos(readings.scan.bearings_rad) > 0.995] = 0.18
        return readings

    run = make_idle_robot(FURNISHED, REALISTIC)
    run.session.start_job(Request("room", goal=FRAME.compose(Pose(3.5, 0.5))))
    with intercept_readings(run, add_mast_returns):
        assert run_for(run, 16).outcome == "done"


@pytest.mark.parametrize("seed", range(2))
def test_pose_stays_accurate_along_featureless_corridor(seed):
    frame, errors_m = Pose(1, 2, 0.3 + seed), []
    world = make_room(30.0, 1.8, frame=frame)
    world = replace(world, places={"end": frame.compose(Pose(29.4, 0.9))[:2]})
    played = simulate_day(
        replace(world, days=(Day(errand="end"),)),
        1,
        options=replace(REALISTIC, seed=seed),
        watch=lambda _, run: errors_m.append(compute_position_error_m(run)),
    )
    assert max(errors_m) < 0.15  # Odometry alone would be 0.3 m off.
    assert played.score.end_error_m < 0.03


@pytest.mark.long
def test_stored_obstacle_edges_stay_sharp_across_sessions(tmp_path):
    world = make_room(3.0, 2.0, frame=Pose(0.3, 0.1, 0.4))
    with Store(tmp_path / "memory.sqlite") as store:
        list(simulate_days(world, 5, store, REALISTIC))
        tall = store.recall("room").tall
    edges = tall.window.compute_all_centres()[tall.mean > 0.3]
    assert len(edges) > 300
    assert np.percentile(np.abs(world.build_scene(1).compute_clearance_m(edges)), 90) < 0.03


def test_jump_of_external_localiser_is_ignored():
    run = start_cleaning(FURNISHED, REALISTIC)
    run_for(run, 5)
    run.sim.jump(Pose(0.5, -0.3, 0.5))
    assert run_for(run, 20) is None
    assert compute_position_error_m(run) < 0.02


@pytest.mark.parametrize("error", [Pose(0.3, 0.2, 0.1), Pose(0, 0, 0.25), Pose(0.5)])
def test_small_localiser_error_is_corrected_before_start(error):
    run = make_mislocalised_robot(FURNISHED, error)
    assert compute_position_error_m(run) < 0.03


def make_mislocalised_robot(world, error, options=REALISTIC):
    """Return an idle robot whose external localiser is off by the pose `error`."""

    class MislocalisedOptions(type(REALISTIC)):
        def build_simulator(self, *arguments, **keywords):
            simulator = options.build_simulator(*arguments, **keywords)
            simulator.jump(error)
            return simulator

    return make_idle_robot(world, MislocalisedOptions(base=REALISTIC.base))


@pytest.mark.parametrize("error", [Pose(0, 0, math.pi), Pose(0, 0, 0.5), Pose(-1.2, 0.1)])
def test_lost_robot_does_not_start_until_pose_is_corrected(error):
    world = load_world("hotel_room")
    run = make_mislocalised_robot(world, error)
    with pytest.raises(MtrlError, match=r"lost.*fit"):
        run.session.start_job(Request(world.name))
    run_for(run, 3)
    assert run.sim.pose.is_near(world.dock, 1e-6, 1e-6)
    run.sim.jump(Pose())
    run_for(run, 2)
    run.session.start_job(Request(world.name))
    assert compute_position_error_m(run) < 0.03


def test_kidnapped_robot_stops_stores_no_observations_and_can_resume(tmp_path):
    with Store(tmp_path / "memory.sqlite") as store:
        run = start_cleaning(FURNISHED, REALISTIC, store)
        run_for(run, 20)
        run.sim.carry(new_pose := FRAME.compose(Pose(2.4, 1.0, run.sim.pose.yaw + 2)))
        summary = run_for(run, 6)
        assert (summary.outcome, "lost" in summary.reason) == ("failed", True)
        assert run.sim.pose.distance_to(new_pose) < 0.25
        assert store.recall("room").layers == {}
        with pytest.raises(MtrlError, match="lost"):
            run.session.resume()
        run.sim.jump(Pose())
        run_for(run, 2)
        run.session.resume()
        resumed_summary = run_for(run, 300)
    assert resumed_summary.outcome == "done"
    assert resumed_summary.cleaned_m2 > summary.cleaned_m2 + 5
    assert run.sim.pose.distance_to(FURNISHED.dock) < 0.03


def test_coverage_from_wrong_but_plausible_start_is_discarded():
    """The start is 1.5 m off along a corridor, detectable only once its end is in lidar range."""
    world = replace(make_room(12.0, 1.0), dock=Pose(5.0, 0.5))
    run = make_mislocalised_robot(world, Pose(1.5), make_lidar_options(lidar_range_max_m=3.0))
    run.session.start_job(Request("room"))
    summary = run_for(run, 100)
    assert (summary.outcome, summary.cleaned_m2) == ("failed", 0)
    assert "lost" in summary.reason


def test_scan_rotated_by_180_degrees_in_symmetric_room_is_detected_in_motion():
    world = replace(make_room(3.0, 3.0), dock=Pose(1.5, 1.5))

    def rotate_scan(readings):
        scan = readings.scan and replace(
            readings.scan, bearings_rad=readings.scan.bearings_rad + math.pi
        )
        return replace(readings, scan=scan)

    with intercept_readings(run := start_cleaning(world, REALISTIC), rotate_scan):
        summary = run_for(run, 10)
    assert (summary.outcome, "lost" in summary.reason) == ("failed", True)
    assert run.sim.pose.distance_to(world.dock) < 0.6


def test_crowd_and_removed_furniture_do_not_cause_localisation_loss():
    removed_furniture = [make_box("tall", 2.0, 2.1, 2.0, 1.0), make_box("tall", 3.5, 0.5, 1.0, 1.0)]
    run = start_cleaning(make_room(4.0, 2.6, mapped=removed_furniture, fixed=()), REALISTIC)
    run_for(run, 15)
    run.session.pause()
    run_for(run, 1)
    crowd = [
        make_disc("tall", *run.sim.pose.compose(Pose(yaw=k)).compose(Pose(0.45))[:2], 0.2)
        for k in range(5)
    ]
    for change in (run.sim.add_object, run.sim.remove_object):
        for person in crowd:
            change(person)
        assert run_for(run, 5) is None
    run.session.resume()
    assert run_for(run, 300).outcome == "done"


def test_hall_without_walls_in_lidar_range_is_crossed():
    world = replace(make_room(12.0, 8.0), dock=Pose(0.5, 4.0), places={"far": (11.4, 4.0)})
    world = replace(world, days=(Day(errand="far"),))
    played = simulate_day(world, 1, options=make_lidar_options(lidar_range_max_m=2.0))
    assert played.summary.outcome == "done"
    assert played.score.end_error_m < 0.15


def test_wheel_spin_against_low_obstacle_counts_as_bump():
    world = make_room(3.0, 1.6, fixed=[make_box("low", 1.5, 0.4, 0.3, 0.3)], frame=FRAME)
    goal = FRAME.compose(Pose(2.6, 0.4))[:2]
    world = replace(world, places={"far": goal}, days=(Day(errand="far"),))
    played = simulate_day(world, 1, options=replace(REALISTIC, has_bumper=False))
    assert played.summary.outcome == "done"
    assert played.summary.bumps == pytest.approx(played.score.bumps, abs=1)
    assert played.summary.bumps > 0
    assert played.score.end_error_m < 0.03


def test_odometry_backlog_does_not_bias_scan_timing():
    sim, estimator, pose_buffer = (
        Simulator(FURNISHED, 1),
        TimingEstimator(ScanHints()),
        PoseBuffer(),
    )
    backlog = deque()
    for tick in range(200):
        is_turning = tick < 150
        sim.step(0.0, 1.5 * math.sin(tick / 4) * is_turning)
        readings = sim.read_sensors()
        backlog.append(readings.odometry)
        while len(backlog) > 10 * is_turning:  # A loaded computer receives odometry 1 s late.
            odometry = backlog.popleft()
            pose_buffer.add_pose(odometry.time_s, odometry.pose)
        if pose_buffer:
            estimator.add_scan(readings.scan, pose_buffer, in_job=True)
    assert estimator.timing.offset_s == pytest.approx(0, abs=0.05)


def test_unmapped_furniture_is_not_matched_to_wall_behind_it():
    cupboards = [make_box("tall", 0.25, 10.0, 0.5, 14.0), make_box("tall", 5.5, 10.0, 0.4, 14.0)]
    world = replace(make_room(20.0, 20.0, days=[cupboards]), dock=Pose(3.0, 10.0))
    run = make_idle_robot(world)
    assert run.pose.distance_to(run.sim.pose) < 0.03
