"""Recovery of the battery's scale, and the status FULL as evidence of the dock."""

import pytest
from lockstep_helpers import make_lockstep, run_for
from rooms import make_room

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.job import DOCK
from mtrl_ros.jobs.battery import BatteryGauge
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.sim.options import Options

WORLD, OLD_DOCK = make_room(2.6, 1.0), Pose(2.0, 0.6)


def feed_gauge(marker_path, readings, **fields):
    """Return the charge after `readings` at 1 Hz, on a gauge that has just started."""
    gauge = BatteryGauge("auto", marker_path)
    for time_s, reading in enumerate(readings):
        gauge.add_reading(time_s, reading, **fields)
    return gauge.charge


@pytest.mark.parametrize("glitch", [2.0, 100.0, 255.0])
def test_scale_recovers_from_glitched_readings(tmp_path, glitch):
    assert feed_gauge(tmp_path / "marker", [1.0] * 10 + [glitch] * 4 + [1.0] * 4) == 1.0
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize(
    ("reading_count", "fields"), [(35, {}), (3, {"is_full": True}), (3, {"charge_fraction": 0.97})]
)
def test_scale_recovers_from_stored_marker(tmp_path, reading_count, fields):
    (path := tmp_path / "marker").write_text(
        "battery_state has given its percentage from 0 to 100.\n"
    )
    assert feed_gauge(path, [1.0] * reading_count, **fields) == 1.0
    assert not path.exists()


def test_depleted_percent_gauge_does_not_read_full_even_after_restart(tmp_path):
    discharge = [percent for percent in range(20, 0, -1) for _ in range(10)]
    assert feed_gauge(tmp_path / "marker", discharge + [1] * 300) == 0.01
    assert feed_gauge(tmp_path / "marker", [1] * 300) == 0.01


@pytest.mark.parametrize("idle_s", [0.2, 6])
@pytest.mark.parametrize("is_on_dock", [True, False])
def test_full_status_moves_dock_unless_it_persists_off_dock(store, idle_s, is_on_dock):
    client = StoreClient(store)
    run = make_lockstep(WORLD, 1, client, Options(), places={})
    run.session.save_place("room", DOCK, OLD_DOCK)
    on_battery = run.session.on_battery

    def report_status(reading, charging):
        is_full = charging or not is_on_dock
        on_battery(reading, None if is_full else False, 0.0, is_full)

    run.session.on_battery = report_status
    on_battery(1.0, False)
    run_for(run, idle_s)
    run.session.start_job(Request("room", time_budget_s=22))
    run_for(run, 60)
    expected_dock = WORLD.dock if is_on_dock else OLD_DOCK
    assert run.sim.pose.distance_to(expected_dock) < 0.1
    assert store.load_places("room")[0].pose.distance_to(expected_dock) < 0.1
