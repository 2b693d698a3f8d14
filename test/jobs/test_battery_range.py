"""The discharge rates, the length of the route to the dock, and turning home in time."""

import math
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from lockstep_helpers import make_idle_robot, make_lockstep, run_for
from rooms import make_box, make_room
from wing import make_rectangle

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import Access, Area, Rules
from mtrl_ros.common.records.job import Job
from mtrl_ros.common.records.reasons import Cause
from mtrl_ros.jobs.battery import ChargingSettings
from mtrl_ros.jobs.discharge_model import DischargeModel, load_discharge_model
from mtrl_ros.jobs.queue import PendingGoal
from mtrl_ros.jobs.range_estimator import RangeEstimator
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.route_length import ReturnRoute, compute_map_route_m
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.simulator import BatterySettings
from mtrl_ros.sim.world import load_world

CORRIDOR = make_room(14.0, 0.8)
BATTERY_LOW = ChargingSettings().battery_low


def run_to_end(run, request):
    """Return the job's summary and the minimum true charge."""
    run.queue.submit_goal(PendingGoal(request))
    min_charge = 1.0
    while not (summary := run_for(run, 0.5)):
        assert run.sim.time_s < 900
        min_charge = min(min_charge, run.sim.battery)
    return summary, min_charge


def test_first_clean_returns_above_battery_low_and_finishes():
    world = load_world(Path(__file__).parent / "battery_range/world.yaml")
    run = make_idle_robot(world, Options(battery=BatterySettings(0.33, 240.0, 30.0)))
    summary, min_charge = run_to_end(run, Request(world.name))
    assert (summary.outcome, summary.coverage > 0.97) == ("done", True)
    assert BATTERY_LOW - 0.01 < min_charge < BATTERY_LOW + 0.1


def test_floor_beyond_range_of_full_battery_ends_partial():
    run = make_idle_robot(CORRIDOR, Options(battery=BatterySettings(1.0, 60.0, 5.0)))
    zone = make_rectangle(12.0, 0.0, 14.0, 0.8)
    summary, min_charge = run_to_end(run, Request("room", zone=zone))
    assert (summary.outcome, "battery" in summary.reason) == ("partial", True)
    assert min_charge > BATTERY_LOW - 0.01
    assert run.sim.pose.distance_to(CORRIDOR.dock) < 0.1


def test_first_errand_turns_home_and_is_refused_after_restart(tmp_path):
    options, errand = (
        Options(battery=BatterySettings(0.45, 180.0)),
        Request("room", goal=Pose(13.5, 0.4)),
    )
    run = make_lockstep(CORRIDOR, 1, StoreClient(None, tmp_path), options)
    summary, min_charge = run_to_end(run, errand)
    assert (summary.outcome, run.queue.get_state().cause) == ("failed", Cause.OUT_OF_RANGE)
    assert min_charge > BATTERY_LOW - 0.01
    assert run.sim.pose.distance_to(CORRIDOR.dock) < 0.1

    run = make_lockstep(CORRIDOR, 1, StoreClient(None, tmp_path), options)
    with pytest.raises(MtrlError, match=r"on to the dock takes [56]\d%"):
        run.session.start_job(errand)
    assert run_to_end(run, replace(errand, goal=Pose(2.5, 0.4)))[0].outcome == "done"


def test_model_separates_time_and_distance():
    model = DischargeModel()
    for distance_m in (0.0, 1.5, 0.7, 1.2):
        model.add_sample(5.0, distance_m, 5.0 * 1e-4 + distance_m * 2e-3)
    assert model.compute_rates() == pytest.approx((1e-4, 2e-3))


@pytest.mark.parametrize("flaw", ["whole percent", "noise", "sag", "step"])
def test_return_charge_is_robust_to_gauge_flaws(flaw):
    estimator, random = RangeEstimator(lambda: CORRIDOR.floor_map, None), np.random.default_rng(0)
    estimator.begin_stage(Job(Pose()), Pose())
    speed_m_s, life_s, duration_s = 0.25, 3600.0, 600
    for time_s in range(duration_s):
        charge = 0.9 - time_s / life_s
        readings = {
            "whole percent": round(charge, 2),
            "noise": charge + random.normal(0, 0.003),
            "sag": charge - 0.08 * (time_s > 2),
            "step": charge - 0.4 * (time_s > 100),
        }
        estimator.route.add_pose(Pose(speed_m_s * time_s, 0.0))
        estimator.add_charge(time_s, readings[flaw])
    assert 1.0 < estimator.estimate_return_charge(0.0) / (duration_s / life_s) < 1.4


@pytest.mark.parametrize("text", ["{", "[1]", '{"time_time": NaN}', '{"other": 1}'])
def test_damaged_model_file_gives_empty_model(tmp_path, text):
    (path := tmp_path / "discharge_model.json").write_text(text)
    assert load_discharge_model(path) == DischargeModel()


@pytest.mark.parametrize(("lane_spacing_m", "expected_m"), [(0.3, 0.3), (0.6, 10.5)])
def test_return_route_joins_adjacent_lanes_only(lane_spacing_m, expected_m):
    route = ReturnRoute(Pose(), Pose(), 0.0)
    corners = np.array([(0, 0), (5, 0), (5, lane_spacing_m), (0, lane_spacing_m)])
    for start, end in pairwise(corners):
        for x, y in np.linspace(start, end, 200):
            route.add_pose(Pose(x, y))
    assert route.length_m == pytest.approx(expected_m, abs=0.4)


@pytest.mark.parametrize("barrier", ["wall", "keep-out"])
def test_map_route_goes_round_barrier(barrier):
    frame = Pose(1.0, -2.0, math.pi / 4)
    walls = [make_box("tall", 2.5, 1.0, 5.0, 0.02)] * (barrier == "wall")
    keep_out = Area(
        "a", frame.transform_points(make_rectangle(0, 0.99, 5, 1.01)), Rules(access=Access.KEEP_OUT)
    )
    floor_map = make_room(6.0, 2.0, mapped=walls, frame=frame).floor_map
    start, end = frame.compose(Pose(0.5, 0.5)), frame.compose(Pose(0.5, 1.5))
    areas = [keep_out] * (barrier == "keep-out")
    assert 9.0 < compute_map_route_m(floor_map, areas, start, end) < 10.5
