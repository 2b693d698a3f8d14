"""Recovery of the lidar's timing from late odometry, a bad stored offset and clock steps."""

from collections import deque
from dataclasses import replace

import pytest
from lockstep_helpers import intercept_readings, make_idle_robot, run_for, start_cleaning
from rooms import make_box, make_room
from soak_faults import shift_base_clock

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.sensing import ScanTiming
from mtrl_ros.jobs.queue import PendingGoal
from mtrl_ros.jobs.request import Request
from mtrl_ros.localisation.pose_buffer import PoseBuffer
from mtrl_ros.localisation.timing import TimingCalibration, TimingEstimator
from mtrl_ros.mapping.perception import Perception
from mtrl_ros.parameters.lockstep import load_options
from mtrl_ros.sim.hardware.backlog import OdometryBacklog

REALISTIC = load_options("realistic")
ROOM = make_room(
    3.0, 2.0, mapped=[make_box("tall", 1.5, 1.2, 0.5, 0.3)], frame=Pose(0.2, -0.1, 0.3)
)
SWEEP_S = 1 / REALISTIC.lidar.scan_hz
TRUE_OFFSET_S, TRUE_LEAD_S = SWEEP_S / 2, -0.18
CALIBRATIONS = {
    "none": None,
    "correct": TimingCalibration(ScanTiming(TRUE_OFFSET_S, SWEEP_S), TRUE_LEAD_S),
    "both_shifted": TimingCalibration(ScanTiming(-0.59, SWEEP_S), TRUE_LEAD_S + 0.65),
    "offset_shifted": TimingCalibration(ScanTiming(-0.59, SWEEP_S), TRUE_LEAD_S),
    "lead_shifted": TimingCalibration(ScanTiming(TRUE_OFFSET_S, SWEEP_S), TRUE_LEAD_S + 1.0),
}


def create_options(**lidar):
    return replace(REALISTIC, lidar=replace(REALISTIC.lidar, **lidar))


def assert_recovers(run, expected_offset_s):
    """The job goes on for 16 s, and the offset is then measured as `expected_offset_s`."""
    assert run_for(run, 16) is None
    estimator = run.backend.perception.timing
    assert not run.queue.get_missing_inputs()
    assert estimator.calibration.timing.offset_s == pytest.approx(expected_offset_s, abs=0.02)
    assert run.pose.distance_to(run.sim.pose) < 0.03
    assert run.session.metrics.progress.cleaned_m2 > 0.5


@pytest.mark.parametrize("calibration", CALIBRATIONS)
@pytest.mark.parametrize("backlog_s", [0.0, 0.65])
def test_offset_recovers_from_the_stored_value_and_a_backlog_at_startup(calibration, backlog_s):
    run = make_idle_robot(ROOM, REALISTIC)
    estimator = TimingEstimator(REALISTIC.hints, CALIBRATIONS[calibration])
    perception = Perception(REALISTIC.perception, ROOM.floor_map, estimator)
    perception.on_odometry = OdometryBacklog(perception.on_odometry, backlog_s, 2.5).on_odometry
    run.backend.perception = perception
    run_for(run, 2)
    run.queue.submit_goal(PendingGoal(Request("room")))
    assert_recovers(run, TRUE_OFFSET_S)


@pytest.mark.parametrize("step_s", [-2.0, 2.0, -0.5, 0.5, -0.2, 0.2, -600.0, 600.0])
def test_job_continues_after_a_step_of_the_scan_clock(step_s):
    run = start_cleaning(ROOM, create_options(scan_clock_step_s=step_s, scan_clock_step_at_s=8.0))
    run_for(run, 8)
    assert_recovers(run, TRUE_OFFSET_S - step_s)


@pytest.mark.parametrize("step_s", [-600.0, -0.3, 0.5, 2.0])
def test_job_continues_with_an_accurate_pose_after_a_step_of_the_base_clock(step_s):
    run = start_cleaning(ROOM, REALISTIC)
    run_for(run, 8)
    with intercept_readings(run, lambda readings: shift_base_clock(readings, step_s)):
        for _ in range(25):
            run_for(run, 0.2)
            assert run.pose.is_near(run.sim.pose, 0.03, 0.1)
        assert_recovers(run, TRUE_OFFSET_S + step_s)


def test_pose_buffer_ignores_late_stamps_unless_they_persist():
    buffer = PoseBuffer()
    for time_s in (10.0, 8.0, 8.1, 10.1, 8.2, 8.3):
        buffer.add_pose(time_s, Pose(time_s))
    assert (len(buffer), buffer.latest_s) == (2, 10.1)
    buffer.add_pose(8.4, Pose(8.4))
    assert (len(buffer), buffer.latest_s) == (1, 8.4)


def test_one_corrupt_stamp_does_not_change_the_timing():
    run = start_cleaning(ROOM, REALISTIC)
    run_for(run, 10)

    def corrupt_stamp(readings):
        scan = readings.scan and replace(readings.scan, time_s=readings.scan.time_s + 100)
        return replace(readings, scan=scan)

    with intercept_readings(run, corrupt_stamp):
        run_for(run, 0.15)
    run_for(run, 0.5)
    assert not run.queue.get_missing_inputs()
    assert run.backend.perception.timing.calibration.timing.offset_s == pytest.approx(
        TRUE_OFFSET_S, abs=0.02
    )


@pytest.mark.parametrize("onset_s", [1.0, 10.0], ids=["unmeasured", "measured"])
def test_delayed_scans_are_not_taken_for_a_clock_step(onset_s):
    run = start_cleaning(ROOM, REALISTIC)
    run_for(run, onset_s)
    queue = deque([None] * 40)  # 2 s of readings

    def delay_scan(readings):
        queue.append(readings.scan)
        return replace(readings, scan=queue.popleft())

    with intercept_readings(run, delay_scan):
        run_for(run, 1)
        stop_pose = run.sim.pose
        run_for(run, 10)
        assert run.sim.pose == stop_pose
        assert "fresh stamp" in run.queue.get_missing_inputs()
    assert_recovers(run, TRUE_OFFSET_S)
