"""Tests the decisions of `ChargeMonitor` from battery readings."""

import pytest
from job_fakes import DOCK_POSE, make_floor_map

from mtrl_ros.common.records.reasons import Cause
from mtrl_ros.jobs.battery import BatteryGauge, ChargingSettings
from mtrl_ros.jobs.charge_monitor import ChargeMonitor
from mtrl_ros.jobs.range_estimator import RangeEstimator


def make_monitor(readings, charging=None):
    gauge = BatteryGauge()
    for time_s, reading in enumerate(readings):
        gauge.add_reading(time_s, reading, charging)
    settings = ChargingSettings(charge_within_s=100.0)
    return ChargeMonitor(gauge, settings, RangeEstimator(make_floor_map, None))


def test_single_low_reading_keeps_robot_docked_but_does_not_recall_it():
    monitor = make_monitor([0.1])
    assert monitor.needs_charge(is_docked=True)
    assert not (monitor.needs_charge(is_docked=False) or monitor.check_return_due(0.0))
    monitor = make_monitor([0.1, 0.1])
    assert monitor.needs_charge(is_docked=False) and monitor.check_return_due(0.0)


@pytest.mark.parametrize(("charging", "timeout_s"), [(None, 100), (False, 20)])
def test_charging_stalls_sooner_without_contact(charging, timeout_s):
    monitor = make_monitor([0.1], charging)
    assert [monitor.check_stalled(timeout_s + offset_s) for offset_s in (-1, 1)] == [False, True]


def test_stalled_charge_is_a_fault_only_below_half_of_target():
    assert make_monitor([0.3]).get_dock_fault(DOCK_POSE).cause is Cause.NOT_CHARGING
    assert make_monitor([0.6]).get_dock_fault(DOCK_POSE) is None


def test_trip_without_progress_is_retried_once_on_full_charge():
    monitor = make_monitor([0.9, 0.9])
    monitor.check_return_due(0.0)
    assert monitor.check_remainder_in_range(5.0) and monitor.is_charged
    assert monitor.check_remainder_in_range(5.0) and not monitor.is_charged
    assert not monitor.check_remainder_in_range(5.0)
