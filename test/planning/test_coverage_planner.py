"""Tests `CoveragePlanner` and `TimeBudget` directly, on synthetic rooms."""

import math
from dataclasses import replace

import numpy as np
import pytest
from synthetic_rooms import (
    DOCK,
    ROBOT,
    make_area,
    make_area_job,
    make_router,
    make_two_room_update,
    make_update,
)

from mtrl_ros.common.live_limits import LiveLimits
from mtrl_ros.common.records.area import AreaOutcome
from mtrl_ros.common.records.job import Job
from mtrl_ros.common.records.reasons import FLOOR_LEFT, NO_REASON, TIME_BUDGET_SPENT, Cause
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.planning.coverage.budget import TimeBudget
from mtrl_ros.planning.coverage.coverage_planner import CoveragePlanner
from mtrl_ros.planning.polyline import make_stationary_path, subdivide_path
from mtrl_ros.planning.settings import PlannerSettings

CLEAN = Job(DOCK)
AREA_CLEAN = make_area_job(make_area("near", -0.1, 1.65), make_area("far", 1.65, 3.4))


def make_planner(room, job=CLEAN):
    return CoveragePlanner(*make_router(room), PlannerSettings(), job, Priors(), started_s=0.0)


def plan_from_dock(planner, room):
    head = make_stationary_path(DOCK)
    return planner.replan_path(room, head, head[-1:])


def cover_floor(planner, room):
    """Record each path of `planner` as driven until there is none, and finish the clean."""
    head = make_stationary_path(DOCK)
    for _ in range(20):
        if (path := planner.replan_path(room, head, head[-1:])) is None:
            return planner.finish_coverage()
        planner.tracker.record_trail(subdivide_path(path, np.full(len(path) - 1, 0.05)))
        head, room = path[-2:], replace(room, pose=DOCK._replace(x=path[-1, 0], y=path[-1, 1]))
    pytest.fail("the planner did not run out of paths")


def test_first_path_covers_floor_and_clears_obstacle():
    room = make_update(2.0, 1.6, obstacles=[((0.9, 0.7, 1.1, 0.9), np.inf)])
    planner = make_planner(room)
    path = plan_from_dock(planner, room)
    points = subdivide_path(path, np.full(len(path) - 1, 0.02))
    assert np.hypot(*(np.abs(points - (1.0, 0.8)) - 0.1).clip(0).T).min() > ROBOT.radius_m
    planner.tracker.record_trail(path)
    cleaned_m2, left_m2 = planner.tracker.measure_coverage_m2()
    assert cleaned_m2 > 2.3 and left_m2 < 0.03 * cleaned_m2
    assert not planner.is_over


@pytest.mark.parametrize(
    ("door_cost", "expected_cause"), [(0.0, Cause.NONE), (np.inf, Cause.BLOCKED)]
)
@pytest.mark.parametrize("job", [CLEAN, AREA_CLEAN])
def test_finished_clean_reports_closed_door(job, door_cost, expected_cause):
    room = make_two_room_update(door_cost)
    planner = make_planner(room, job)
    cover_floor(planner, room)
    assert (planner.is_over, planner.reason.cause) == (True, expected_cause)


def test_area_without_door_on_map_is_unreachable_and_not_blocked():
    room = make_update(3.3, 1.4, walls=[(1.6, 0, 1.7, 1.4)])
    planner = make_planner(room, AREA_CLEAN)
    cover_floor(planner, room)
    near, far = planner.update_area_results()
    assert (near.outcome, far.outcome) == (AreaOutcome.DONE, AreaOutcome.MISSED)
    assert (far.cause, planner.reason) == (Cause.UNREACHABLE, NO_REASON)


def test_clean_finished_before_its_path_was_driven_has_floor_left():
    room = make_update(1.6, 1.2)
    planner = make_planner(room)
    plan_from_dock(planner, room)
    planner.finish_coverage()
    assert planner.reason == FLOOR_LEFT
    assert not len(planner.optimise_next_tour())


def test_spent_time_budget_ends_clean():
    room = make_update(1.6, 1.2)
    planner = make_planner(room, replace(CLEAN, time_budget_s=30.0))
    assert plan_from_dock(planner, replace(room, time_s=20.0)) is not None
    assert plan_from_dock(planner, replace(room, time_s=25.0)) is None
    assert (planner.is_over, planner.reason) == (True, TIME_BUDGET_SPENT)


def test_time_budget_reserves_turn_time_at_current_limit():
    limits = LiveLimits(ROBOT)
    budget = TimeBudget(ROBOT, limits, total_s=60.0, started_s=0.0)
    budget.update_remaining(10.0, np.zeros(2), return_s=5.0)
    initial_s = budget.spare_s
    limits.set_robot(replace(ROBOT, max_turn_rad_s=ROBOT.max_turn_rad_s / 2))
    budget.update_remaining(10.0, np.zeros(2), return_s=5.0)
    assert initial_s - budget.spare_s == pytest.approx(math.tau / ROBOT.max_turn_rad_s)
