"""Tests `Planner` and its tasks directly, on synthetic rooms."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic_rooms import (
    DOCK,
    ROBOT,
    IdealDriver,
    make_area,
    make_area_job,
    make_two_room_update,
    make_update,
)

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.live_limits import LiveLimits
from mtrl_ros.common.records.area import UNASSIGNED_AREA, AreaOutcome
from mtrl_ros.common.records.drive import DriveStatus
from mtrl_ros.common.records.floor import FloorState
from mtrl_ros.common.records.job import Job, Phase
from mtrl_ros.common.records.reasons import (
    CALLED_HOME,
    FLOOR_LEFT,
    TIME_BUDGET_SPENT,
    Cause,
    Reason,
)
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.mapping.update import FADED_COST, FRESH_COST
from mtrl_ros.planning.planner import Planner
from mtrl_ros.planning.settings import PlannerSettings

GOAL = Pose(2.8, 0.9, 1.0)
CLEAN, ERRAND = Job(DOCK), Job(DOCK, GOAL, "desk")
SETTINGS = PlannerSettings(patience_s=3.0, optimise_tour=False)
# A niche whose exit fits the body, but has less than the lattice's minimum clearance.
NICHE_DOCK, NICHE_WALLS = Pose(0.22, 0.22), [(0, 0.425, 0.9, 0.5), (0.45, 0, 0.9, 0.025)]
NICHE_CLEAN = make_area_job(
    make_area("west", -0.1, 1.2), make_area(UNASSIGNED_AREA, -2.0, 5.0), dock=NICHE_DOCK
)


def start_stage(job, room, limits=None):
    return IdealDriver(Planner(ROBOT, SETTINGS, job, Priors(), limits=limits), room)


def is_returning(progress):
    return progress.phase is Phase.RETURNING


def test_incremental_update_is_rejected_unless_it_follows_the_previous_one():
    planner, room = Planner(ROBOT, SETTINGS, CLEAN, Priors()), make_update(1.6, 1.2)
    assert not planner.apply_update(replace(room, complete=False))
    assert planner.update_plan(DriveStatus()) is None
    assert planner.get_floor_states() is None
    assert planner.apply_update(room)
    assert not planner.apply_update(replace(room, complete=False, revision=3))
    assert planner.apply_update(replace(room, complete=False, revision=2))


def test_errand_ends_at_goal_pose_with_tool_off_and_yields_route_values():
    driver = start_stage(ERRAND, make_two_room_update())
    assert not len(driver.step().tool_m)
    progress = driver.run_to_end()
    assert (progress.phase, progress.reason) == (Phase.DONE, Reason())
    assert driver.pose == pytest.approx(GOAL)
    assert list(driver.planner.get_observations().values) == ["desk"]


def test_errand_behind_closed_door_fails_after_timeout_and_names_place():
    driver = start_stage(ERRAND, make_two_room_update(np.inf))
    progress = driver.run_to_end()
    assert (progress.phase, progress.reason.cause) == (Phase.FAILED, Cause.UNREACHABLE)
    assert progress.reason.text.startswith("desk is unreachable")
    assert driver.time_s > SETTINGS.patience_s


def test_errand_waits_for_fresh_obstacle_to_leave():
    driver = start_stage(ERRAND, make_two_room_update(FRESH_COST))
    driver.run_until(lambda _: driver.time_s > SETTINGS.patience_s / 2)
    assert driver.pose == DOCK
    driver.room = make_two_room_update()
    assert driver.run_to_end().phase is Phase.DONE


def test_errand_drives_through_faded_obstacle_without_waiting():
    plan = start_stage(ERRAND, make_two_room_update(FADED_COST)).step()
    assert plan.points[-1] == pytest.approx(GOAL[:2])


def test_abandoned_errand_returns_to_dock_and_yields_no_observations():
    driver = start_stage(ERRAND, make_two_room_update())
    driver.run_until(lambda _: driver.pose.x > 1.2)
    driver.planner.return_to_dock(CALLED_HOME)
    progress = driver.run_to_end()
    assert (progress.phase, progress.reason) == (Phase.DONE, CALLED_HOME)
    assert driver.pose == pytest.approx(DOCK)
    assert not driver.planner.get_observations().values


@pytest.mark.parametrize("job", [CLEAN, ERRAND])
def test_return_requested_before_first_update_takes_effect(job):
    planner = Planner(ROBOT, SETTINGS, job, Priors())
    planner.return_to_dock(CALLED_HOME)
    assert (planner.progress.phase, planner.progress.reason) == (Phase.RETURNING, CALLED_HOME)
    plan = IdealDriver(planner, make_two_room_update(pose=Pose(1.2, 0.7))).step()
    assert plan.points[-1] == pytest.approx(DOCK[:2])


def test_clean_covers_floor_and_ends_at_dock():
    driver = start_stage(CLEAN, make_update(1.6, 1.2))
    assert driver.step().is_tool_on(0.0)
    progress = driver.run_to_end()
    assert (progress.phase, progress.reason) == (Phase.DONE, Reason())
    assert progress.cleaned_m2 > 1.4 and progress.left_m2 < 0.1
    assert driver.pose == pytest.approx(DOCK, abs=0.04)
    assert not (driver.planner.get_floor_states().values == FloorState.NOT_REACHED).any()


def test_clean_reports_floor_behind_closed_door_as_blocked():
    progress = start_stage(CLEAN, make_two_room_update(np.inf)).run_to_end()
    assert (progress.phase, progress.reason.cause) == (Phase.DONE, Cause.BLOCKED)
    assert progress.left_m2 > 1.5


def test_clean_is_back_at_dock_within_time_budget():
    driver = start_stage(replace(CLEAN, time_budget_s=20.0), make_two_room_update())
    progress = driver.run_to_end()
    assert (progress.phase, progress.reason) == (Phase.DONE, TIME_BUDGET_SPENT)
    assert progress.cleaned_m2 > 0.5 and driver.time_s <= 20.0


@pytest.mark.parametrize("is_called_home", [False, True])
def test_clean_resumes_when_door_opens_during_return_unless_called_home(is_called_home):
    job = make_area_job(make_area("near", -0.1, 1.65), make_area("far", 1.65, 3.4))
    driver = start_stage(job, make_two_room_update(np.inf))
    assert driver.run_until(is_returning).reason.cause is Cause.BLOCKED
    driver.room = make_two_room_update()
    if is_called_home:
        driver.planner.return_to_dock(CALLED_HOME)
    far_result = driver.run_to_end().areas[1]
    assert (far_result.coverage > 0.9) != is_called_home


def test_new_grid_window_keeps_phase_and_cleaned_floor():
    driver = start_stage(CLEAN, make_update(1.6, 1.2))
    cleaned_m2 = driver.run_until(lambda progress: progress.cleaned_m2 > 0.6).cleaned_m2
    driver.room = make_update(2.4, 1.2)
    assert driver.run_until(lambda progress: progress.left_m2 > 1.2).cleaned_m2 >= cleaned_m2
    driver.planner.return_to_dock(CALLED_HOME)
    driver.room = make_update(2.4, 1.6)
    progress = driver.run_to_end()
    assert (progress.phase, progress.reason) == (Phase.DONE, CALLED_HOME)


def test_lowered_live_limit_triggers_revision_with_longer_remaining_time():
    limits = LiveLimits(ROBOT)
    driver = start_stage(ERRAND, make_two_room_update(), limits)
    driver.step()
    initial_s = driver.planner.progress.remaining_s
    limits.set_robot(replace(ROBOT, max_speed_m_s=ROBOT.max_speed_m_s / 3))
    assert driver.step()
    assert driver.planner.progress.remaining_s > 2 * initial_s


def test_area_clean_that_reaches_no_floor_has_no_exempt_or_done_area():
    walls = [*NICHE_WALLS, (0.425, 0, 0.9, 0.5)]
    driver = start_stage(NICHE_CLEAN, make_update(2.2, 1.6, walls=walls, pose=NICHE_DOCK))
    progress = driver.run_to_end()
    assert (progress.cleaned_m2, progress.reason) == (0, FLOOR_LEFT)
    assert [NICHE_CLEAN.is_incomplete(result) for result in progress.areas] == [True, True]
    assert driver.pose == NICHE_DOCK


def test_area_clean_escapes_from_niche_cleans_and_returns():
    driver = start_stage(NICHE_CLEAN, make_update(2.2, 1.6, walls=NICHE_WALLS, pose=NICHE_DOCK))
    assert not len(driver.step().tool_m)
    progress = driver.run_to_end()
    assert (progress.phase, progress.reason) == (Phase.DONE, Reason())
    assert progress.cleaned_m2 > 2.0
    assert [result.outcome for result in progress.areas] == [AreaOutcome.DONE] * 2
    assert driver.pose == pytest.approx(NICHE_DOCK, abs=0.04)


def test_blocked_floor_is_still_reported_after_return_into_niche():
    partition = [((1.8, 0, 1.9, 1.6), np.inf)]
    room = make_update(3.2, 1.6, walls=NICHE_WALLS, obstacles=partition, pose=NICHE_DOCK)
    progress = start_stage(Job(NICHE_DOCK), room).run_to_end()
    assert (progress.phase, progress.reason.cause) == (Phase.DONE, Cause.BLOCKED)
    assert progress.cleaned_m2 > 1.0 and progress.left_m2 > 1.0


@pytest.mark.parametrize("goal", [Pose(1.8, 1.2), Pose(0.28, 0.22)])
def test_errand_escapes_from_niche_only_if_goal_is_outside(goal):
    room = make_update(2.2, 1.6, walls=NICHE_WALLS, pose=NICHE_DOCK)
    driver = start_stage(Job(NICHE_DOCK, goal), room)
    assert driver.run_to_end().phase is Phase.DONE
    assert max(x for x, _ in driver.positions) == pytest.approx(goal.x, abs=0.04)
