"""A failed job names the faulty part, and Home Assistant shows the failure."""

import math
from dataclasses import replace

import pytest
from console_helpers import make_idle_console
from lockstep_helpers import intercept_readings, make_idle_robot, run_for
from rooms import make_box, make_room

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.reasons import Cause, Reason
from mtrl_ros.common.records.sensing import Bump
from mtrl_ros.console.home_assistant import get_vacuum_activity
from mtrl_ros.jobs.battery import BatteryGauge, ChargingSettings
from mtrl_ros.jobs.hardware_faults import HardwareFaultDetector
from mtrl_ros.jobs.queue import PendingGoal
from mtrl_ros.jobs.request import Request
from mtrl_ros.planning.settings import PlannerSettings
from mtrl_ros.sim.options import Options

WORLD = make_room(2.2, 1.0)
OPTIONS = Options(
    planner=PlannerSettings(patience_s=4.0), charging=ChargingSettings(battery_low=0.45)
)
CLEAN, ERRAND = Request("room"), Request("room", goal=Pose(1.9, 0.6))


def start_job(request, duration_s, world=WORLD):
    run = make_idle_robot(world, OPTIONS)
    run.queue.submit_goal(PendingGoal(request))
    run_for(run, duration_s)
    return run


@pytest.mark.parametrize(
    ("request_", "start_s", "bearing_deg", "side"),
    [(CLEAN, 0, 0, "front"), (ERRAND, 3, 36, "left"), (CLEAN, 3, -72, "right")],
)
def test_pressed_bumper_is_named(request_, start_s, bearing_deg, side):
    run = start_job(request_, start_s)
    x, y, _ = Pose(yaw=math.radians(bearing_deg)).compose(Pose(0.17))
    with intercept_readings(run, lambda now: replace(now, bumps=[Bump(now.time_s, x, y)])):
        summary = run_for(run, 90)
    assert (summary.outcome, run.queue.get_state().cause) == ("failed", Cause.BUMPER_PRESSED)
    assert f"bumper has stayed pressed at the {side}" in summary.reason


@pytest.mark.parametrize(("request_", "cutoff_charge"), [(CLEAN, 0.0), (ERRAND, 0.28)])
def test_empty_battery_is_named(request_, cutoff_charge):
    run = start_job(request_, 3)
    run.sim.battery = 0.0
    with intercept_readings(run, lambda now: replace(now, battery=cutoff_charge)):
        summary = run_for(run, 90)
    assert (summary.outcome, run.queue.get_state().cause) == ("failed", Cause.BATTERY_EMPTY)
    assert f"the battery is empty, at {cutoff_charge:.0%}" in summary.reason


@pytest.mark.parametrize(("charge", "cause"), [(0.0, Cause.BATTERY_EMPTY), (0.3, Cause.NONE)])
def test_empty_battery_is_still_named_in_a_stage_that_commands_no_motion(charge, cause):
    gauge = BatteryGauge()
    gauge.add_reading(0.0, charge)
    detector = HardwareFaultDetector(gauge)
    for _ in range(4):
        detector.on_motion(0.5, Pose(), is_commanded=True)
    detector.begin_stage()
    assert detector.find_fault(Pose(), is_battery_low=True).cause is cause


def test_closed_door_is_not_attributed_to_low_battery():
    run = start_job(ERRAND, 5)
    run.sim.add_object(make_box("tall", 0.8, 0.5, 0.05, 1.0))
    run.sim.battery = 0.3
    run.queue.return_to_dock("room")
    assert run_for(run, 5).outcome == "cancelled"
    assert run_for(run, 90).outcome == "failed"
    assert run.queue.get_state().cause is Cause.UNREACHABLE


@pytest.mark.parametrize("dismissal", ["next job", "cancel"])
def test_home_assistant_shows_error_after_failed_job(store, dismissal):
    run = start_job(ERRAND, 1)
    run.session.abort_job(Reason(Cause.DOCKING_FAILED, "the base did not dock"))
    run_for(run, 1)
    console, _ = make_idle_console(store)  # it has seen nothing of the job
    console.on_session(run.queue.get_state())
    assert get_vacuum_activity(console) == "error"
    assert console.get_state()["news"] == "The last job failed: the base did not dock."
    if dismissal == "cancel":
        run.queue.cancel()
    else:
        run.queue.submit_goal(PendingGoal(ERRAND))
        assert run_for(run, 20).outcome == "done"
    console.on_session(run.queue.get_state())
    assert get_vacuum_activity(console) == "idle"
