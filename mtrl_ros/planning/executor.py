"""Runs a task: keeps a path ahead of the driver, and recovers when there is none."""

import math
from dataclasses import replace

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import wrap_angle
from mtrl_ros.common.records.drive import DriveStatus, MotionState, Plan
from mtrl_ros.common.records.job import Phase, Progress, create_empty_points
from mtrl_ros.common.records.reasons import NO_REASON, Cause, Reason
from mtrl_ros.common.trail import Trail
from mtrl_ros.mapping.update import RoomUpdate
from mtrl_ros.planning.polyline import join_paths, make_stationary_path, split_path
from mtrl_ros.planning.recovery.escape import plan_escape
from mtrl_ros.planning.recovery.hypotheses import open_gaps
from mtrl_ros.planning.recovery.retrace import plan_keepout_exit, plan_retrace
from mtrl_ros.planning.recovery.sequence import RecoveryAction, RecoverySequence
from mtrl_ros.planning.revision import RevisionTimer, split_for_revision
from mtrl_ros.planning.tasks.task import Task

_INITIAL_SCAN_S = 0.35  # The robot stands while a few scans clear furniture that has been removed.
_SETTLE_S = 0.15  # Delay after a stop, so that the belief can integrate its cause.
_GOAL_TOLERANCE_M, _GOAL_TOLERANCE_RAD = 0.04, 0.1  # Slightly more than the driver's error.
_KEEPOUT_HINT = "call `resume` or `return_to_dock`, and it leaves by the way it came"
_MAX_RESUMPTIONS = 3  # Times that the job's task may resume during the return to the dock.
# Per plan. The job's task may give up, and the route to the dock may then be blocked as well.
_MAX_RECOVERY_ACTIONS = 2
_STOPPED = (MotionState.BUMPED, MotionState.BLOCKED, MotionState.STALLED)


class PathExecutor:
    """Runs the job's task and, if that does not end at its goal, its return task.

    A leg is a sequence of plans that continue each other. While the robot drives, the `head` of its
    path is fixed and the `tail` is replanned. A new leg starts after any stop.

    Attributes:
        progress: The state of the stage (`phase` and `reason`), with the latest measurements.
        active_task: The job's task, or its return task from the `RETURNING` phase on.
        is_retracing: The current leg is a retrace or an escape. It is not revised, and the tool is
            off.
    """

    def __init__(
        self, task: Task, recovery: RecoverySequence, trail: Trail, first_update: RoomUpdate
    ) -> None:
        """Create the executor. Call `on_update` with every update, including `first_update`.

        Args:
            task: The job's task.
            recovery: Decides what to do when there is no path.
            trail: The path that has led to the robot's position. The executor extends it.
            first_update: Gives the time and the position at which the stage begins.
        """
        self.progress, self.is_retracing = Progress(), False
        self.active_task = self._job_task = task
        self._recovery, self._trail, self._timer = recovery, trail, RevisionTimer()
        self._update, self._started_s = first_update, first_update.time_s
        # A stage begins in a keepout zone only if an operator has asked the robot to leave it.
        self._is_leaving_keepout = bool(first_update.keepout)
        self._plan = Plan(0, 0.0, create_empty_points(), math.nan)
        self._resumption_count = 0
        self._may_escape = True  # False from the first leg that needs or finds no escape.

    def replace_task(self, task: Task) -> None:
        """Continue in the same phase with `task`, the job's task on a new costmap."""
        self._job_task = task
        is_returning = self.progress.phase is Phase.RETURNING
        self.active_task = task.get_return_task() if is_returning else task

    def on_update(self, update: RoomUpdate) -> None:
        """Record the time and the pose of `update`, which the costmap has already applied."""
        self._update = update
        self._trail.add_pose(update.pose)
        self._recovery.update_position(np.array(update.pose[:2]))

    def request_revision(self) -> None:
        """Make the next `update_plan` replan, even if the path is still collision-free."""
        self._timer.expire()

    def return_to_dock(self, reason: Reason) -> None:
        """Switch to the return task for `reason`. If it is already active, forbid a resumption."""
        if self.progress.phase is not Phase.WORKING:
            self._resumption_count = _MAX_RESUMPTIONS
            return
        self._timer.expire()
        self._recovery.reset_barriers()
        self.progress = replace(self.progress, phase=Phase.RETURNING, reason=reason)
        self.active_task = self._job_task.get_return_task()

    def update_plan(self, status: DriveStatus) -> Plan | None:
        """Return a new plan given the driver's `status`, or None if the last one still holds."""
        update, now_s, has_plan = self._update, self._update.time_s, self._plan.leg > 0
        is_scanning = not has_plan and 0 <= now_s - self._started_s < _INITIAL_SCAN_S
        if is_scanning or self.progress.phase.is_terminal:
            return None
        self._is_leaving_keepout &= bool(update.keepout)
        if update.keepout and not self._is_leaving_keepout:
            text = f"the robot is in {update.keepout}; {_KEEPOUT_HINT}"
            self._fail_stage(Reason(Cause.IN_KEEPOUT, text))
            return self._issue_plan(status.leg + 1, 0.0, self._get_stop_path())
        if self._timer.is_throttled(now_s):
            return None
        if not has_plan:  # Continue the driver's leg numbers.
            self._plan = replace(self._plan, leg=status.leg)
        has_new_tiles, is_due = len(update.tiles) > 0, self._timer.is_due(now_s)
        is_due |= has_new_tiles and self.active_task.has_route_changes()
        if not has_plan or status.leg != self._plan.leg:
            # This is the first plan, or the driver has been restarted or has not received the last.
            return self._start_leg(create_empty_points()) if is_due or not has_plan else None
        if status.motion is not MotionState.DRIVING:
            return self._plan_from_rest(status, is_due)
        if self.is_retracing or not (is_due or has_new_tiles):
            return None
        return self._revise_leg(status, is_due)

    def _get_remaining_path(self, status: DriveStatus) -> Floats:
        return split_path(self._plan.points, status.progress_m - self._plan.start_m)[1]

    def _get_stop_path(self) -> Floats:
        """Return the path that consists only of the robot's position."""
        return make_stationary_path(self._update.pose)[1:]

    def _revise_leg(self, status: DriveStatus, is_due: bool) -> Plan | None:
        task, remaining = self.active_task, self._get_remaining_path(status)
        if (parts := split_for_revision(task.costmap, remaining, is_due=is_due)) is None:
            return None
        head, tail = parts
        if task.goal is not None and len(tail) < 2:  # The head already ends at the goal.
            return None
        path = self._replan_path(head, tail)
        points = join_paths(head, head[-1:] if path is None else path)
        return self._issue_plan(self._plan.leg, status.progress_m, points)

    def _plan_from_rest(self, status: DriveStatus, is_due: bool) -> Plan | None:
        """Start a new leg if one is needed, since the driver has arrived or was stopped."""
        costmap, remaining = self.active_task.costmap, self._get_remaining_path(status)
        if status.motion not in _STOPPED:
            is_waiting = not is_due and len(self._plan.points) < 2
            return None if is_waiting else self._start_leg(remaining)
        if self._update.time_s < status.since_s + _SETTLE_S:
            return None
        if not self.is_retracing:
            self._recovery.on_stop(costmap, remaining, bumped=status.motion is MotionState.BUMPED)
            return self._start_leg(remaining)
        self._recovery.on_retrace_stop(costmap, remaining[0])
        if not self._recovery.is_stuck and (path := self._try_retrace()) is not None:
            return self._issue_plan(self._plan.leg + 1, 0.0, path)
        return self._start_leg(remaining)

    def _start_leg(self, remaining: Floats) -> Plan:
        """Issue the first plan of a leg. `remaining` is the undriven part of the previous leg."""
        if self.is_retracing:
            remaining, self.is_retracing = create_empty_points(), False
        path = self._plan_leg(remaining)
        return self._issue_plan(
            self._plan.leg + 1, 0.0, self._get_stop_path() if path is None else path
        )

    def _plan_leg(self, remaining: Floats) -> Floats | None:
        """Return the path of a new leg, or None if the robot stays at its position."""
        pose, goal = self._update.pose, self.active_task.goal
        head = make_stationary_path(pose)
        if goal is not None and pose.distance_to(goal) < _GOAL_TOLERANCE_M:
            self._timer.restart(self._update.time_s)
            # A plan of one point only turns the robot to the goal's yaw, which is tried once.
            is_misaligned = abs(wrap_angle(pose.yaw - goal.yaw)) > _GOAL_TOLERANCE_RAD
            if len(self._plan.points) == 1 or not is_misaligned:
                self.progress = replace(self.progress, phase=Phase.DONE)
                self._measure_progress(head[1:])
            return None
        if self._recovery.is_stuck:
            text = f"stuck at ({pose.x:.2f}, {pose.y:.2f}) after trying to get free"
            self._fail_stage(Reason(Cause.STUCK, text))
            return None
        if self._update.keepout:
            return self._plan_keepout_exit()
        if self._may_escape and (path := self._try_escape(head[-1])) is not None:
            return path
        path = self._replan_path(head, join_paths(head[1:], remaining[1:]))
        if path is None and self.progress.phase is not Phase.FAILED:
            return self._try_retrace()
        return path

    def _try_retrace(self) -> Floats | None:
        """Start retracing and return its path, if a retrace is due and leads to open floor."""
        task, update = self.active_task, self._update
        if update.keepout or not self._recovery.claim_retrace(update.time_s):
            return None
        path = plan_retrace(task.costmap, task.router, self._trail.get_last_segment())
        return None if path is None else self._begin_retrace(path)

    def _try_escape(self, position: Floats) -> Floats | None:
        """Start an escape and return its path, if the stage begins boxed in at `position`."""
        task = self.active_task
        task.router.update_values()
        path = plan_escape(task.costmap, position)
        if path is None or (task.goal and task.router.plan_to_goal(position) is not None):
            self._may_escape = False
            return None
        return self._begin_retrace(path)

    def _plan_keepout_exit(self) -> Floats | None:
        path = plan_keepout_exit(self.active_task.costmap, self._trail.get_last_segment())
        if path is not None:
            return self._begin_retrace(path)
        text = f"the robot is in {self._update.keepout}, and knows no way out; move it out by hand"
        self._fail_stage(Reason(Cause.IN_KEEPOUT, text))
        return None

    def _begin_retrace(self, path: Floats) -> Floats:
        self.is_retracing = True
        self._timer.restart(self._update.time_s)
        return join_paths(self._get_stop_path(), path)

    def _replan_path(self, head: Floats, tail: Floats) -> Floats | None:
        """Return the path from the end of `head`, or None if the robot must wait there."""
        self._timer.restart(self._update.time_s)
        open_gaps(self.active_task.costmap, head[-1])
        path = self._plan_task_path(head, tail)
        for _ in range(_MAX_RECOVERY_ACTIONS):
            if path is not None or self.progress.phase is Phase.FAILED:
                break
            if self._run_recovery(head[-1]) is RecoveryAction.WAIT:
                break
            path = self._plan_task_path(head, tail)
        self._measure_progress(head[-1:] if path is None else path)
        return path

    def _plan_task_path(self, head: Floats, tail: Floats) -> Floats | None:
        """Return the active task's path, and switch tasks if the job's task resumes or ends."""
        self.active_task.router.update_values()
        if (
            self.progress.phase is Phase.RETURNING
            and self._resumption_count < _MAX_RESUMPTIONS
            and self._job_task.can_resume(self.progress.reason, head[-1])
        ):
            self._resumption_count += 1
            self.progress = replace(self.progress, phase=Phase.WORKING, reason=NO_REASON)
            self.active_task, tail = self._job_task, head[-1:]
        path = self.active_task.plan_path(self._update, head, tail)
        if (reason := self.active_task.end_reason) is None:
            return path
        self.return_to_dock(reason)
        return self.active_task.plan_path(self._update, head, tail)

    def _run_recovery(self, position: Floats) -> RecoveryAction:
        """Take and return the next recovery action, since there is no path from `position`."""
        task = self.active_task
        blockage = task.find_blockage(position)
        action = self._recovery.select_action(
            task.costmap, blockage.barriers, self._update.time_s, is_enclosed=blockage.is_enclosed
        )
        if action is RecoveryAction.GIVE_UP:
            reason = task.give_up(position, blockage)
            if reason.cause.is_failure:
                self._fail_stage(reason)
            else:
                self.return_to_dock(reason)
        return action

    def _issue_plan(self, leg: int, start_m: float, points: Floats) -> Plan:
        goal, speed_limits = self.active_task.goal, self.active_task.costmap.speed_limits
        final_yaw = math.nan
        if goal is not None and math.dist(points[-1], goal[:2]) < _GOAL_TOLERANCE_M:
            final_yaw = goal.yaw
        limits = speed_limits.find_intervals(points, start_m)
        self._plan = Plan(leg, start_m, points, final_yaw, limits=limits)
        if not self.is_retracing and self.progress.phase is not Phase.FAILED:
            # A clean keeps its tool on during the return to the dock.
            tool_m = start_m + self._job_task.find_tool_intervals(points)
            self._plan = replace(self._plan, tool_m=tool_m)
        return self._plan

    def _fail_stage(self, reason: Reason) -> None:
        self.progress = replace(self.progress, phase=Phase.FAILED, reason=reason)

    def _measure_progress(self, path: Floats) -> None:
        task = self.active_task
        remaining_s = task.costmap.speed_limits.compute_duration_s(path)
        progress = replace(self.progress, remaining_s=remaining_s, backups=task.router.backups)
        self.progress = self._job_task.measure_progress(progress, path[0])
