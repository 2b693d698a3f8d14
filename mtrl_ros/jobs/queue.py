"""Schedules goals on a session: which one starts, which is preempted, and which waits."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.drive import DriveStatus
from mtrl_ros.common.records.job import DOCK, Progress
from mtrl_ros.common.records.reasons import CALLED_HOME, CANCELLED, NO_REASON, Cause, Reason
from mtrl_ros.common.records.sensing import CorrectedPose
from mtrl_ros.common.records.session import JobState, SessionState
from mtrl_ros.common.settings import Settings, setting
from mtrl_ros.jobs.backend import JobBackend
from mtrl_ros.jobs.goal_queue import GoalQueue, PendingGoal
from mtrl_ros.jobs.readiness import ReadinessMonitor
from mtrl_ros.jobs.request import Request, Result, describe_session
from mtrl_ros.jobs.session import Session, build_pause_reason
from mtrl_ros.jobs.stop_latch import StopLatch
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.memory.records import Outcome

__all__ = ["JobQueue", "PendingGoal", "QueueSettings"]

_log = logging.getLogger(__name__)

_REPLACED = Reason(Cause.REPLACED, "another goal took its place")
_PAUSED = Reason(Cause.PAUSED, "the robot was paused")
_PREVIOUS_FAILED = Reason(Cause.PAUSED, "the job before has failed")
_UNFINISHED = Reason(Cause.INTERRUPTED, "an interrupted clean is unfinished")
_FLUSH_INTERVAL_S = 5.0  # Between attempts to send pending sessions to the store.


@dataclass(frozen=True)
class QueueSettings(Settings):
    """The job queue's timeout."""

    give_up_after_s: float = setting(
        30.0, "A job fails when an input or a node is missing for this long", within=(1.0, 3600.0)
    )


class JobQueue:
    """One goal runs, one may be about to preempt it, and further cleans are queued.

    After a failure, a stop or a pause, queued goals start only once `resume` has been called.
    After an emergency stop, every command that would move the robot is rejected until it is
    cleared. A command that cannot be executed raises MtrlError.
    Forward the robot's events to it, and call `update` several times a second.
    """

    def __init__(
        self,
        session: Session,
        backend: JobBackend,
        store_client: StoreClient,
        settings: QueueSettings,
        clock: Callable[[], float],
    ) -> None:
        """Create a queue, with the goals that were queued before a restart on hold.

        Args:
            session: Runs the jobs.
            backend: Reports which nodes are available, and saves recordings.
            store_client: The session's client. Its directory holds the queue and the stop latch.
            settings: The timeout for missing inputs.
            clock: Returns a monotonic time in seconds.
        """
        self._session, self._backend, self._store_client = session, backend, store_client
        self._clock = clock
        self._readiness = ReadinessMonitor(
            backend, settings.give_up_after_s, clock, lambda: session.state
        )
        self._running: PendingGoal | None = None
        self._next: PendingGoal | None = None
        self._queued = GoalQueue(store_client)
        self._stop_latch = StopLatch(store_client.directory)
        self._alarm = NO_REASON  # From the driver's latest status.
        self._eligible_since_s = clock()  # When the first queued goal became eligible to start.
        self._flushed_s = -math.inf

    def get_missing_inputs(self) -> str:
        """Return what the robot is waiting for, as text; empty if it is ready to work."""
        return self._readiness.get_missing_inputs()

    def require_pose(self) -> None:
        """Raise MtrlError if an input is missing. Control by another controller is allowed."""
        self._readiness.require_pose()

    def get_state(self) -> SessionState:
        """Return the session's state, with the queue's hold, goals and stop latch."""
        state, hold_reason = self._session.get_state(), self._queued.hold_reason
        idle_hold_reason = hold_reason if state.state is JobState.IDLE else NO_REASON
        return replace(
            state,
            cause=state.cause or idle_hold_reason.cause,
            reason=idle_hold_reason.text or state.reason,
            waiting_for=self.get_missing_inputs(),
            can_resume=state.can_resume or bool(hold_reason),
            was_stopped=self._stop_latch.is_set,
            queued=self._queued.describe_goals(self._session.home_room),
        )

    # User commands.

    def submit_goal(self, goal: PendingGoal) -> None:
        """Start or queue `goal`. An errand is never queued, but may preempt another errand."""
        self._stop_latch.require_clear()
        self._enqueue_goal(goal)

    def _enqueue_goal(self, goal: PendingGoal) -> None:
        is_running = self._session.state is not JobState.IDLE
        upcoming = self._next or (None if is_running else self._queued.head)
        if not (is_running or upcoming):
            self._preempt_with(goal, _REPLACED)
        elif goal.request and not goal.is_errand:
            self._session.validate_request(goal.request)
            self._queued.add_goal(goal, goal.request.room)
            self._hold_if_stopped()
        elif (
            not goal.is_errand or self._session.is_cleaning or (upcoming and not upcoming.is_errand)
        ):
            raise MtrlError("another job is running; cancel it first")
        else:
            self._preempt_with(goal, _REPLACED)

    def pause(self) -> None:
        """Pause the running or the next job, and put the queued goals on hold."""
        if self._next:
            self._next.pause_reason = self._next.pause_reason or _PAUSED
        elif not self._queued or self._session.state not in (JobState.IDLE, JobState.STOPPING):
            self._session.pause()
        self._queued.set_hold(_PAUSED)

    def resume(self) -> None:
        """Continue the paused or unfinished job, and then the queued goals.

        It is an operator's command, so it also clears an emergency stop that has been released.
        """
        self._stop_latch.require_released()
        session, upcoming = self._session, self._next
        if upcoming and upcoming.pause_reason:
            upcoming.pause_reason = NO_REASON
        elif session.can_resume and session.state is not JobState.IDLE:
            self._readiness.require_readiness()
            session.resume()
        elif self._queued.hold_reason:
            pass
        elif session.can_resume:
            self._enqueue_goal(PendingGoal(None))
        else:
            self._readiness.require_readiness()
            session.resume()
        has_active_clean = self._session.is_cleaning or bool(upcoming and not upcoming.is_errand)
        has_unfinished = self._store_client.unfinished is not None
        self._queued.release_hold(resume_unfinished=has_unfinished and not has_active_clean)
        session.dismiss_failure()
        self.clear_stop()

    def resume_if_clear(self) -> None:
        """As `resume`, but rejected after an emergency stop. It is for unattended clients."""
        self._stop_latch.require_clear()
        self.resume()

    def clear_stop(self) -> None:
        """Accept commands again after an emergency stop. It starts no job."""
        self._stop_latch.clear()

    def cancel(self) -> None:
        """Cancel the running job and all queued goals, and dismiss the last job's failure."""
        had_failure = self._session.dismiss_failure()
        if not (self._next or self._queued or had_failure) and self._session.state is JobState.IDLE:
            raise MtrlError("no job is running")
        self._queued.reject_goals(CANCELLED)
        self._reject_next_goal(CANCELLED)
        self._session.cancel()

    def return_to_dock(self, default_room: str) -> None:
        """End the running clean at the dock, or else start an errand to it. Drops queued goals.

        The errand uses `default_room` if the session has no room yet.
        """
        self._stop_latch.require_clear()
        session = self._session
        self._queued.reject_goals(CALLED_HOME)
        if session.state is JobState.STOPPING or not self._session.is_cleaning:
            errand = Request(session.room or default_room, DOCK)
            self._preempt_with(PendingGoal(errand), CALLED_HOME)
        else:
            if session.state is JobState.PAUSED:
                self._readiness.require_readiness()
            session.return_to_dock()

    # Robot events.

    def on_status(self, status: DriveStatus) -> None:
        """Hold the goals if the driver's `status` has an alarm, and forward it to the session."""
        self._alarm = status.alarm
        self._readiness.on_status(status)
        self._stop_latch.on_alarm(status.alarm)
        self._hold_if_stopped()
        if self._next and status.alarm.is_emergency_stop:  # It may be released before the start.
            self._next.pause_reason = build_pause_reason(status.alarm)
        self._session.on_status(status)

    def on_pose(self, corrected: CorrectedPose) -> None:
        """Forward the grid's `corrected` pose to the readiness monitor and the session."""
        self._readiness.on_pose(corrected)
        self._session.on_pose(corrected)

    def on_progress(self, stage: str, progress: Progress) -> None:
        """Forward the planner's `progress` in `stage` to the session."""
        self._session.on_progress(stage, progress)

    def update(self) -> Result | None:
        """Apply timeouts, and finish or start jobs. Returns the result if a job just ended."""
        session = self._session
        if timeout_reason := self._readiness.check_job_timeout(session.stage):
            session.abort_job(timeout_reason)
        if self._running and self._running.is_cancelled():
            session.cancel()
        self._queued.reject_goals(CANCELLED, lambda goal: goal.is_cancelled())
        self._queued.reject_invalidated_goals()
        if session.state is not JobState.IDLE or self._next or not self._queued.head:
            self._eligible_since_s = self._clock()
        if result := self.finish_job():
            return result
        if session.state is JobState.IDLE and self._next:
            self._start_next_goal(self._next)
        elif session.state is JobState.IDLE and self._queued.head:
            self._start_queued_goal(self._queued.head)
        elif session.state is JobState.IDLE and self._clock() > self._flushed_s + _FLUSH_INTERVAL_S:
            self._store_client.flush()
            self._flushed_s = self._clock()
        return None

    def finish_job(self) -> Result | None:
        """If a job has ended, pass its result to the goal's callback and return it."""
        if result := self._session.take_result():
            goal, self._running = self._running, None
            _log.info("%s", describe_session(result.record.summary))
            if result.record.summary.outcome is Outcome.FAILED:
                self._queued.set_hold(_PREVIOUS_FAILED)
                self._backend.save_recording()
            if goal:
                goal.on_end(result)
        return result

    def _preempt_with(self, goal: PendingGoal, reason: Reason) -> None:
        self._reject_next_goal(reason)
        self._session.cancel(reason)
        self._next, goal.submitted_s = goal, self._clock()

    def _hold_if_stopped(self) -> None:
        session = self._session
        if self._alarm:
            self._queued.set_hold(self._alarm)
        elif session.state is JobState.PAUSED and session.reason.cause is not Cause.AREAS_CHANGED:
            self._queued.set_hold(session.reason)
        elif self._next and self._next.pause_reason:
            self._queued.set_hold(self._next.pause_reason)

    def _start_next_goal(self, goal: PendingGoal) -> None:
        if goal.is_cancelled():
            self._reject_next_goal(CANCELLED)
        elif timeout_reason := self._readiness.get_goal_timeout(
            goal.submitted_s, waits_for_boot=goal.waits_for_boot
        ):
            self._backend.save_recording()
            self._reject_next_goal(timeout_reason)
            self._queued.set_hold(timeout_reason)
        elif self._readiness.can_start_goal(goal.submitted_s):
            self._next = None
            self._start_goal(goal)

    def _start_queued_goal(self, goal: PendingGoal) -> None:
        """Start `goal`. It stays queued until then, so that a stop or a reboot cannot lose it."""
        client, queued = self._store_client, self._queued
        if goal.request and client.unfinished and client.unfinished[1].summary.time_s:
            queued.set_hold(
                _UNFINISHED
            )  # A crash interrupted a clean, and it has not been abandoned.
        elif timeout_reason := self._readiness.get_goal_timeout(self._eligible_since_s):
            queued.set_hold(timeout_reason)
        elif self._readiness.can_start_goal(self._eligible_since_s):
            if goal.request:
                client.refresh_room(goal.request.room)
                queued.reject_invalidated_goals()
            if goal is queued.head:
                # Beginning a stage saves a checkpoint itself.
                if self._start_goal(goal) and not self._session.stage:
                    self._session.save_checkpoint()
                queued.remove_goal(goal)

    def _start_goal(self, goal: PendingGoal) -> bool:
        try:
            if goal.request:
                self._session.start_job(goal.request, goal.pause_reason)
            else:
                self._session.resume(goal.pause_reason)
        except MtrlError as error:
            goal.reject(Reason(Cause.REFUSED, str(error)))
            self._queued.set_hold(Reason(Cause.REFUSED, f"a job could not start: {error}"))
            return False
        self._running = goal
        return True

    def _reject_next_goal(self, reason: Reason) -> None:
        goal, self._next = self._next, None
        if goal:
            goal.reject(reason)
