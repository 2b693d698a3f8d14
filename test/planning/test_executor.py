"""Tests `PathExecutor` directly: its legs, revisions, retracing and failures."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic_rooms import DOCK, ROBOT, make_two_room_update, make_update

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.drive import DriveStatus, MotionState
from mtrl_ros.common.records.job import Job, Phase
from mtrl_ros.common.records.reasons import Cause
from mtrl_ros.common.trail import Trail
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.executor import PathExecutor
from mtrl_ros.planning.polyline import split_path
from mtrl_ros.planning.recovery.sequence import RecoverySequence
from mtrl_ros.planning.settings import PlannerSettings
from mtrl_ros.planning.tasks.navigation import NavigationTask

GOAL = Pose(2.8, 0.4, 1.0)
ROOM = make_update(3.2, 1.6)
IDLE = DriveStatus()
DRIVING = DriveStatus(leg=1, motion=MotionState.DRIVING)


def make_executor(room=ROOM, goal=GOAL, trail_start=None):
    """Return an executor of an errand to `goal`. Its trail is a line from `trail_start`."""
    task = NavigationTask(Costmap(ROBOT, room), PlannerSettings(), Job(DOCK, goal), Priors())
    trail = Trail(0.01, 0.3)
    for x, y in np.linspace(trail_start or room.pose[:2], room.pose[:2], 100).tolist():
        trail.add_pose(Pose(x, y))
    return PathExecutor(task, RecoverySequence(timeout_s=30.0), trail, room)


def step_executor(executor, time_s, status=IDLE, room=ROOM, **changes):
    """Apply `room` with `changes` at `time_s`, and return the new plan for `status`."""
    update = replace(room, time_s=time_s, **changes)
    executor.active_task.costmap.apply_update(update)
    executor.on_update(update)
    return executor.update_plan(status)


def test_first_plan_follows_initial_scan_and_continues_drivers_leg_numbers():
    executor = make_executor()
    assert step_executor(executor, 0.2, DriveStatus(leg=7)) is None
    plan = step_executor(executor, 0.4, DriveStatus(leg=7))
    assert (plan.leg, plan.start_m, plan.final_yaw) == (8, 0.0, GOAL.yaw)
    assert plan.points[[0, -1]] == pytest.approx(np.array([DOCK[:2], GOAL[:2]]))


def test_periodic_revision_keeps_leg_and_committed_path():
    executor, status = make_executor(), replace(DRIVING, progress_m=0.4)
    first = step_executor(executor, 1.0)
    assert step_executor(executor, 2.0, status) is None
    revised = step_executor(executor, 2.5, status)
    assert (revised.leg, revised.start_m) == (1, 0.4)
    committed_end = split_path(revised.points, 0.3)[0][-1]
    assert committed_end == pytest.approx(split_path(first.points, 0.7)[0][-1])


def test_obstacle_within_next_metre_triggers_early_but_rate_limited_revision():
    executor = make_executor()
    step_executor(executor, 1.0)
    blocked_room = make_update(3.2, 1.6, obstacles=[((1.3, 0, 1.5, 0.8), np.inf)])
    assert step_executor(executor, 1.1, DRIVING, blocked_room) is None
    revised = step_executor(executor, 1.3, DRIVING, blocked_room)
    assert revised.leg == 1 and revised.points[:, 1].max() > 0.8 + ROBOT.radius_m


def test_unacknowledged_plan_is_replaced_only_when_revision_is_due():
    executor = make_executor()
    step_executor(executor, 1.0)
    assert step_executor(executor, 2.0) is None
    assert step_executor(executor, 2.5).leg == 2


def test_bump_starts_new_leg_at_robot_position_after_settling():
    executor, pose = make_executor(), Pose(0.8, 0.45)
    step_executor(executor, 1.0)
    bumped = DriveStatus(leg=1, progress_m=0.4, motion=MotionState.BUMPED, since_s=2.0)
    assert step_executor(executor, 2.1, bumped, pose=pose) is None
    plan = step_executor(executor, 2.2, bumped, pose=pose)
    assert (plan.leg, plan.start_m, *plan.points[0]) == (2, 0.0, 0.8, 0.45)


def test_goal_yaw_is_attempted_once_before_stage_is_done():
    executor, misaligned = make_executor(), GOAL._replace(yaw=0.0)
    step_executor(executor, 1.0)
    plan = step_executor(
        executor, 9.0, DriveStatus(leg=1, motion=MotionState.ARRIVED), pose=misaligned
    )
    assert (len(plan.points), plan.final_yaw) == (1, GOAL.yaw)
    assert executor.progress.phase is Phase.WORKING
    step_executor(executor, 11.0, DriveStatus(leg=2, motion=MotionState.ARRIVED), pose=misaligned)
    assert executor.progress.phase is Phase.DONE
    assert step_executor(executor, 20.0) is None


def test_repeated_stops_at_one_position_fail_as_stuck():
    executor = make_executor()
    for leg in range(15):
        assert executor.progress.phase is Phase.WORKING
        plan = step_executor(executor, 1.0 + leg, DriveStatus(leg=leg, motion=MotionState.BUMPED))
    assert (executor.progress.phase, executor.progress.reason.cause) == (Phase.FAILED, Cause.STUCK)
    assert len(plan.points) == 1


def test_robot_retraces_trail_through_gap_that_now_appears_too_narrow():
    posts = [((1.6, 0, 1.7, 0.525), np.inf), ((1.6, 0.875, 1.7, 1.4), np.inf)]
    room = make_update(3.3, 1.4, obstacles=posts, pose=Pose(2.4, 0.7))
    executor = make_executor(room, goal=DOCK, trail_start=(0.8, 0.7))
    plan = step_executor(executor, 1.0, room=room)
    assert executor.is_retracing and plan.points[-1, 0] < 1.5
    assert step_executor(executor, 5.0, DRIVING, room) is None
    arrived = DriveStatus(leg=1, progress_m=9.0, motion=MotionState.ARRIVED)
    plan = step_executor(executor, 6.0, arrived, room, pose=Pose(*plan.points[-1]))
    assert not executor.is_retracing
    assert plan.points[-1] == pytest.approx(DOCK[:2])


def test_robot_does_not_retrace_through_closed_door():
    room = make_two_room_update(np.inf, pose=Pose(2.4, 0.7))
    executor = make_executor(room, goal=DOCK, trail_start=(0.8, 0.7))
    assert len(step_executor(executor, 1.0, room=room).points) == 1
    assert not executor.is_retracing


def test_entering_keepout_stops_robot_and_fails_stage():
    executor = make_executor()
    step_executor(executor, 1.0)
    plan = step_executor(executor, 1.1, DRIVING, keepout="the stairs")
    assert (plan.leg, len(plan.points)) == (2, 1)
    assert (executor.progress.phase, executor.progress.reason.cause) == (
        Phase.FAILED,
        Cause.IN_KEEPOUT,
    )


@pytest.mark.parametrize("has_trail", [True, False])
def test_stage_that_begins_in_keepout_leaves_only_along_trail(has_trail):
    room = make_update(3.2, 1.6, walls=[(2.0, 0, 3.2, 1.6)], pose=Pose(2.2, 0.8))
    room = replace(room, keepout="the stairs")
    executor = make_executor(room, goal=DOCK, trail_start=(1.0, 0.8) if has_trail else None)
    plan = step_executor(executor, 1.0, room=room)
    assert plan.points[-1] == pytest.approx((1.8 if has_trail else 2.2, 0.8), abs=0.03)
    assert (executor.progress.phase is Phase.FAILED) != has_trail
