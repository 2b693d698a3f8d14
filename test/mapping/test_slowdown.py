"""Tests that a base's own slowdown near obstacles is not recorded as low traction."""

import math

import numpy as np
import pytest
from lockstep_helpers import make_lockstep
from small_worlds import write_world

from mtrl_ros.common.records.sensing import Scan
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.mapping.slowdown import ProximitySlowdown
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.world import load_world

ROBOT = Options().robot


@pytest.mark.parametrize("has_reflex", [False, True])
def test_slowdown_near_walls_is_low_traction_only_without_reflex(tmp_path, has_reflex):
    options = Options(slows_near_obstacles=has_reflex)
    run = make_lockstep(load_world(write_world(tmp_path)), 1, StoreClient(None), options)
    dispatch, step, is_near = run.dispatch_readings, run.sim.step, [False]

    def detect_proximity(readings):
        x, y = readings.scan.endpoints.T
        is_near[0] = ((x > abs(y)) & (np.hypot(x, y) < ROBOT.radius_m + 0.25)).any()
        dispatch(readings)

    run.dispatch_readings = detect_proximity
    run.sim.step = lambda speed, *rest: step(speed / 2 if is_near[0] else speed, *rest)
    run.session.start_job(Request("cell", time_budget_s=60))
    result = next(filter(None, (run.tick() for _ in range(3000))))
    assert (np.nanmin(result.record.observations.grip.values) == 1) == has_reflex


def test_slowdown_reported_between_scans_lasts_until_base_regains_speed():
    slowdown = ProximitySlowdown(ROBOT, has_reflex=True)
    slowdown.report_proximity(True)
    slowdown.report_proximity(False)
    scans = (Scan(time_s, (0, 0), np.zeros(1), np.full(1, 2.0)) for time_s in (0, 0.2, 0.6))
    assert [math.isnan(slowdown.filter_commanded_speed(scan, 0.3)) for scan in scans] == [
        True,
        True,
        False,
    ]
