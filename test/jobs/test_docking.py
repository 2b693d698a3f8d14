"""Tests docking and charging in lockstep, with a base whose docking actions can fail."""

from dataclasses import replace

import pytest
from lockstep_helpers import make_lockstep, run_for
from small_worlds import DOCK, write_world

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.session import JobState
from mtrl_ros.control.supervisor import EMERGENCY_STOP
from mtrl_ros.jobs.battery import BatteryGauge, ChargingSettings
from mtrl_ros.jobs.docking.charging_locator import ChargingPoseTracker
from mtrl_ros.jobs.docking.operation import MAX_ATTEMPTS
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.simulator import BatterySettings
from mtrl_ros.sim.world import load_world

SHORT_CLEAN = Request("cell", time_budget_s=12)
OFF_DOCK_POSE = Pose(1.3, 1.2, 1.0)


class FakeDockingClient:
    """Fails a set number of times. With `moves_on_failure`, a failure displaces the robot."""

    def __init__(self, dock_failures=0, undock_failures=0, moves_on_failure=False):
        self.is_docked, self.attempts = True, []  # Each attempt is (is_docking, start_pose).
        self._poll_count = 0
        self.sim, self._moves_on_failure = None, moves_on_failure
        self._failures = {True: dock_failures, False: undock_failures}

    def start(self, *, dock):
        self.attempts.append((dock, self.sim.pose))

    def is_finished(self):
        self._poll_count += 1
        if self._poll_count % 3:  # Each action takes three polls.
            return False
        dock = self.attempts[-1][0]
        if self._failures[dock]:
            self._failures[dock] -= 1
            if self._moves_on_failure:
                self.sim.pose = OFF_DOCK_POSE
            raise MtrlError("the base failed")
        self.is_docked = dock
        return True

    def cancel(self):
        pass


@pytest.fixture
def world(tmp_path):
    return load_world(write_world(tmp_path))


def make_docking_robot(world, **faults):
    docking_client = FakeDockingClient(**faults)
    run = make_lockstep(world, 1, StoreClient(None), Options(), docking_client)
    docking_client.sim = run.sim
    run.tick()
    return run, docking_client


def run_to_completion(run):
    return next(filter(None, (run.tick() for _ in range(5000)))).record.summary


def run_until_state(run, state):
    assert any(run.tick() or run.session.state is state for _ in range(2000))
    assert run.session.state is state


def test_undocking_and_docking_are_retried(world):
    run, docking_client = make_docking_robot(
        world, dock_failures=MAX_ATTEMPTS - 1, undock_failures=MAX_ATTEMPTS - 1
    )
    run.session.start_job(SHORT_CLEAN)
    assert run_to_completion(run).outcome == "partial"
    expected_actions = [False] * MAX_ATTEMPTS + [True] * MAX_ATTEMPTS
    assert [dock for dock, _ in docking_client.attempts] == expected_actions
    assert docking_client.is_docked


@pytest.mark.parametrize("fault", ["dock_failures", "undock_failures"])
def test_job_fails_resumably_after_last_attempt(world, fault):
    run, docking_client = make_docking_robot(world, **{fault: MAX_ATTEMPTS})
    run.session.start_job(SHORT_CLEAN)
    summary = run_to_completion(run)
    assert summary.outcome == "failed"
    assert f"{MAX_ATTEMPTS} attempts" in summary.reason
    assert run.session.can_resume
    assert docking_client.is_docked == (fault == "undock_failures")


@pytest.mark.parametrize("interrupted", [False, True])
def test_docking_retry_returns_to_dock_and_keeps_job_progress(world, interrupted):
    run, docking_client = make_docking_robot(world, dock_failures=1, moves_on_failure=True)
    run.session.start_job(SHORT_CLEAN)
    run_until_state(run, JobState.DOCKING)
    progress = run.session.metrics.progress
    if interrupted:
        run_until_state(run, JobState.WORKING)
        run.session.interrupt(EMERGENCY_STOP)
        run.session.resume()
    summary = run_to_completion(run)
    assert (summary.outcome, summary.cleaned_m2) == ("partial", progress.cleaned_m2)
    assert progress.reason.text in summary.reason
    is_at_dock = [pose.distance_to(Pose(*DOCK)) < 0.1 for _, pose in docking_client.attempts]
    assert is_at_dock == [True] * 3


def test_base_docked_during_pause_is_not_undocked_again(world):
    run, docking_client = make_docking_robot(world)
    run.session.start_job(SHORT_CLEAN)
    run_until_state(run, JobState.DOCKING)
    run.session.pause()
    docking_client.is_docked = True
    run.session.resume()
    assert run_to_completion(run).outcome == "partial"
    assert len(docking_client.attempts) == 2


@pytest.mark.parametrize("has_dock_actions", [False, True])
def test_low_battery_defers_clean_and_rejects_errand(world, has_dock_actions):
    run = (
        make_docking_robot(world)[0]
        if has_dock_actions
        else make_lockstep(world, 1, StoreClient(None), Options())
    )
    run.sim.battery = 0.1
    for _ in range(5):
        run.tick()
    with pytest.raises(MtrlError, match="battery is low: 10%"):
        run.session.start_job(Request("cell", "window"))
    run.session.start_job(SHORT_CLEAN)
    assert {run.tick() or (run.session.state, run.sim.pose) for _ in range(50)} == {
        (JobState.CHARGING, Pose(*DOCK))
    }
    with pytest.raises(MtrlError, match="battery is low"):
        run.session.resume()
    run.sim.battery = 0.9
    assert run_to_completion(run).cleaned_m2 > 0.2


def boot_robot(world, store, directory, pose=None, reports_charging=None, **options):
    """Return a robot just booted at `pose`, with no configured dock.

    `reports_charging` is True to pass on the true charging state, or False or None to force that.
    """
    # The simulated robot charges at its start pose.
    world = replace(world, dock=pose or world.dock)
    run = make_lockstep(world, 1, StoreClient(store, directory), Options(**options), places={})
    dispatch = run.dispatch_readings
    run.dispatch_readings = lambda readings: dispatch(
        replace(readings, charging=readings.charging if reports_charging else reports_charging)
    )
    run.session.on_battery(run.sim.battery)
    run_for(run, 1)
    return run


@pytest.mark.parametrize("reboots", [False, True])
def test_dock_pose_persists_across_cancel_new_clean_and_reboot(world, store, tmp_path, reboots):
    run = boot_robot(world, store, tmp_path / "robot")
    with pytest.raises(MtrlError, match="dock is not known"):
        run.session.start_job(Request("cell", "dock"))
    run.session.start_job(Request("cell"))
    run_for(run, 8)
    run.session.cancel()
    run_to_completion(run)
    assert run.sim.pose.distance_to(Pose(*DOCK)) > 0.5
    if reboots:  # With an empty state directory, only the store has the dock pose.
        run = boot_robot(world, store, tmp_path / "new", run.sim.pose)
    run.session.start_job(Request("cell"))
    run.sim.battery = 0.1
    run_until_state(run, JobState.CHARGING)
    assert run.sim.pose.distance_to(Pose(*DOCK)) < 0.1


@pytest.mark.parametrize("idle_s", [0, 6])
def test_moved_dock_is_learned_from_charging_pose(world, store, tmp_path, idle_s):
    run = boot_robot(world, store, tmp_path)
    run.session.save_place("cell", "dock", Pose(*DOCK))
    run.session.start_job(SHORT_CLEAN)
    run_to_completion(run)
    run = boot_robot(world, store, tmp_path, OFF_DOCK_POSE, reports_charging=True)
    run_for(run, idle_s)
    if idle_s:  # The robot is then moved off the dock before any job.
        run = boot_robot(world, store, tmp_path, Pose(2.4, 0.6), reports_charging=False)
    run.session.resume()
    run.session.return_to_dock()
    run_to_completion(run)
    assert run.sim.pose.distance_to(OFF_DOCK_POSE) < 0.1


def test_clean_ends_at_dock_saved_during_job(world, store, tmp_path):
    run = boot_robot(world, store, tmp_path)
    run.session.start_job(SHORT_CLEAN)
    run_for(run, 3)
    run.session.save_place("cell", "dock", OFF_DOCK_POSE)
    run_to_completion(run)
    assert run.sim.pose.distance_to(OFF_DOCK_POSE) < 0.1
    assert [place.pose for place in store.load_places("cell")] == [OFF_DOCK_POSE]


def test_delayed_charging_status_does_not_move_dock():
    tracker = ChargingPoseTracker(0.15)
    for time_s, x in enumerate((0, 0, 0, 0.3, 0.6, 0.6, 0.6)):
        tracker.add_reading(time_s, Pose(x, 0), charging=True)
    assert not tracker.is_charging_at(Pose(0.6, 0))


@pytest.mark.parametrize(
    ("charging", "state", "timeout_s"), [(None, "charging", 21), (False, "docking", 5)]
)
def test_dock_that_does_not_charge_fails_job_resumably(world, charging, state, timeout_s):
    charging_settings, dead_battery = (
        ChargingSettings(charge_within_s=20.0),
        BatterySettings(battery_charge_s=1e9),
    )
    run = boot_robot(
        world,
        None,
        None,
        reports_charging=charging,
        charging=charging_settings,
        battery=dead_battery,
    )
    run.session.start_job(Request("cell"))
    run_for(run, 5)
    run.sim.battery = 0.1
    run_until_state(run, JobState.CHARGING)
    assert run.queue.get_state().state == state
    summary = run_for(run, timeout_s)
    assert (summary.outcome, "does not charge" in summary.reason) == ("failed", True)
    run.sim.battery = 0.9
    run_for(run, 6)
    run.queue.resume()
    run_until_state(run, JobState.WORKING)


def test_job_continues_when_worn_battery_plateaus_below_battery_resume(world):
    charging_settings, dead_battery = (
        ChargingSettings(charge_within_s=10.0),
        BatterySettings(0.1, battery_charge_s=1e9),
    )
    run = make_lockstep(
        world, 1, StoreClient(None), Options(charging=charging_settings, battery=dead_battery)
    )
    run.session.start_job(Request("cell"))
    assert run.session.state is JobState.CHARGING
    run.sim.battery = 0.7
    run_until_state(run, JobState.WORKING)


def test_percent_scale_is_detected_from_profile_capacity_or_earlier_run(tmp_path):
    def measure_charge(gauge, *readings, fraction=0.0):
        for reading in readings:
            gauge.add_reading(0.0, reading, charge_fraction=fraction)
        return pytest.approx(gauge.charge)

    assert measure_charge(BatteryGauge("percent"), 0.9) == 0.009
    assert measure_charge(BatteryGauge(), 0.9, fraction=0.01) == 0.009
    assert measure_charge(BatteryGauge(), 0.9, fraction=0.85) == 0.9
    assert measure_charge(BatteryGauge("auto", tmp_path / "marker"), 40, 40, 40) == 0.4
    assert measure_charge(BatteryGauge("auto", tmp_path / "marker"), 0.9) == 0.009
    assert measure_charge(BatteryGauge("fraction", tmp_path / "marker"), 0.9) == 0.9


def test_only_sustained_low_battery_triggers_return_and_docking_is_retried(world):
    run, docking_client = make_docking_robot(world, dock_failures=1, moves_on_failure=True)
    run.session.start_job(Request("cell"))
    for _ in range(60):
        run.tick()
    run.session.on_battery(0.01)
    assert not run.session.home_reason
    run.sim.battery = 0.1
    run_until_state(run, JobState.CHARGING)
    assert docking_client.is_docked


@pytest.mark.parametrize("period_s", [0.05, 1.0, 10.0])
@pytest.mark.parametrize(
    ("readings", "charge"),
    [
        ([0.6, 0.6, 0.0], 0.6),
        ([0.6, 0.0], 0.6),
        ([0.6, 0.1, 0.1], 0.1),
        ([1.02], 1.0),
        ([1.1], 0.011),
        ([111.0], 1.0),
        ([40.0] * 3 + [0.9] * 4, 0.009),
        ([0.6, 55.0, 0.6, 0.6], 0.6),
    ],
)
def test_gauge_rejects_single_outlier_and_detects_percent_scale(period_s, readings, charge):
    gauge = BatteryGauge()
    for index, reading in enumerate(readings):
        gauge.add_reading(index * period_s, reading)
    assert gauge.charge == pytest.approx(charge)
