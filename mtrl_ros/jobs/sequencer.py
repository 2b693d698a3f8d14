"""Orders the steps of a job: undock, run a stage, dock, charge, and finish."""

from dataclasses import replace

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.job import DOCK, Phase, Progress
from mtrl_ros.common.records.reasons import LOW_BATTERY, NO_REASON, OUT_OF_RANGE, Cause, Reason
from mtrl_ros.common.records.session import JobState
from mtrl_ros.jobs.charge_monitor import ChargeMonitor
from mtrl_ros.jobs.checkpoint_writer import CheckpointWriter
from mtrl_ros.jobs.docking.controller import DockingController
from mtrl_ros.jobs.docking.operation import DockingStatus
from mtrl_ros.jobs.hardware_faults import HardwareFaultDetector
from mtrl_ros.jobs.job_loader import LoadedJob
from mtrl_ros.jobs.metrics import JobMetrics
from mtrl_ros.jobs.places import is_near_dock
from mtrl_ros.jobs.pose_tracker import PoseTracker
from mtrl_ros.jobs.result_committer import ResultCommitter
from mtrl_ros.jobs.stage_runner import StageRunner
from mtrl_ros.jobs.state_machine import JobStateMachine
from mtrl_ros.memory.records import Outcome

# The planner's causes that a hardware fault can explain.
_NO_PATH_CAUSES = Cause.STUCK, Cause.UNREACHABLE, Cause.SHUT_IN, Cause.BLOCKED, Cause.FLOOR_LEFT
_DOCK_ACTION_STATES = JobState.UNDOCKING, JobState.DOCKING


class JobSequencer:
    """Chooses a job's next step, starts it on a component, and enters the matching state.

    It makes all transitions of `machine`. `metrics` is a placeholder until a job is opened.
    """

    def __init__(
        self,
        metrics: JobMetrics,
        *,
        machine: JobStateMachine,
        tracker: PoseTracker,
        stages: StageRunner,
        docking: DockingController,
        charge_monitor: ChargeMonitor,
        faults: HardwareFaultDetector,
        checkpoints: CheckpointWriter,
        committer: ResultCommitter,
    ) -> None:
        self.metrics = metrics  # Of the current job, or else of the last one.
        self._machine, self._tracker, self._stages = machine, tracker, stages
        self._docking, self._charge_monitor, self._faults = docking, charge_monitor, faults
        self._checkpoints, self._committer = checkpoints, committer
        self._ends_at_dock = False

    def open_job(self, loaded: LoadedJob, pause_reason: Reason) -> None:
        """Begin the `loaded` job. With a `pause_reason` it begins paused, and does not undock.

        Raises MtrlError, and stays idle, if the job is rejected.
        """
        job, record, memory = loaded
        self.metrics = JobMetrics(job, record, self.metrics.get_entry_path(self._tracker.pose))
        self._ends_at_dock = job.goal is None or job.place == DOCK
        self._stages.set_memory(memory)
        self._machine.clear_return()
        self._charge_monitor.begin_job()
        if pause_reason:
            self.pause_job(pause_reason)
        else:
            self._continue_job()

    def pause_job(self, reason: Reason) -> None:
        """Pause the job for `reason`, and save a checkpoint."""
        self._cancel_dock_action()
        self._machine.enter_state(JobState.PAUSED, reason)
        self._checkpoints.save_at_pause(self.metrics)

    def resume_job(self) -> None:
        """Continue the paused or charging job, in the same stage if that is still valid."""
        if self._stages.can_continue:
            self.metrics.break_trail()
            self._machine.enter_state(JobState.WORKING, self._machine.home_reason)
        else:
            self._stages.end_stage(self.metrics)
            self._continue_job()

    def stop_job(self, outcome: Outcome, reason: Reason) -> None:
        """End the job with `outcome` and `reason` once the robot is at rest."""
        self._cancel_dock_action()
        self._machine.stop_job(outcome, reason)

    def finish_job(self, outcome: Outcome, reason: Reason) -> None:
        """End the job now with `outcome` and `reason`, and commit it."""
        self._stages.end_stage(self.metrics)
        self._docking.close_operation()
        self._charge_monitor.end_job()
        self._machine.finish_job(outcome, reason)
        record = self._committer.commit_job(self.metrics, outcome, reason)
        self._checkpoints.save_remainder(self.metrics, record)

    def abort_job(self, reason: Reason) -> None:
        """Cancel any dock action, and fail the job now with `reason`."""
        self._cancel_dock_action()
        self.finish_job(Outcome.FAILED, reason)

    def poll_step(self, *, at_rest: bool) -> None:
        """Check whether the current step has ended. `at_rest` is whether the robot has stopped."""
        state, tracker = self._machine.state, self._tracker
        if state is JobState.STOPPING and at_rest:
            self.finish_job(self._machine.stop_outcome, self._machine.reason)
        elif state in _DOCK_ACTION_STATES:
            self._poll_dock_action()
        elif state is JobState.CHARGING and self._charge_monitor.check_stalled(tracker.time_s):
            self._on_charging_stalled()
        elif state is JobState.WORKING and (
            fault := self._faults.find_persistent_fault(tracker.pose)
        ):
            self.stop_job(Outcome.FAILED, fault)

    def on_progress(self, progress: Progress) -> None:
        """Record the planner's `progress`, and end the stage if it is done or has failed."""
        if not self._docking.has_operation:  # Driving back for a docking retry is not progress.
            self.metrics.on_progress(progress)
        has_ended = progress.phase in (Phase.DONE, Phase.FAILED)
        if not has_ended or self._machine.state is not JobState.WORKING:
            return
        fault = NO_REASON
        if progress.reason.cause in _NO_PATH_CAUSES:
            is_low = self._charge_monitor.is_low
            fault = self._faults.find_fault(self._tracker.pose, is_battery_low=is_low)
        if fault or progress.phase is Phase.FAILED:
            self.stop_job(Outcome.FAILED, fault or progress.reason)
        else:
            self._on_stage_done(progress.reason)

    def check_charge(self) -> None:
        """Leave the dock once the battery is charged, or request a return once it is low."""
        machine, progress = self._machine, self.metrics.progress
        if machine.state is JobState.CHARGING and self._charge_monitor.is_charged:
            self._continue_job()
        elif (
            machine.state is JobState.WORKING
            and progress.phase is Phase.WORKING
            and (self.metrics.is_cleaning or not self._ends_at_dock)
            and not machine.home_reason
            and self._charge_monitor.check_return_due(progress.remaining_s)
        ):
            machine.request_return(LOW_BATTERY)

    def _continue_job(self) -> None:
        """Take the next step of a job with no stage: retry docking, charge, undock or drive."""
        docking, metrics, pose = self._docking, self.metrics, self._tracker.pose
        if docking.is_docking:
            self._retry_docking()
            return
        if docking.is_achieved:  # Undocking finished just as the job was paused.
            metrics.dock = docking.finish_undocking(metrics.room, pose)
        docking.close_operation()
        is_docked = docking.is_docked(pose, metrics.dock)
        needs_charge = self._charge_monitor.needs_charge(is_docked=is_docked)
        self._machine.set_charge_needed(needs_charge and metrics.is_cleaning)
        if is_docked and self._machine.home_reason == LOW_BATTERY:
            self._start_charging()
        elif is_docked and docking.has_dock_actions:
            if self._machine.is_idle:  # Reject an invalid job before undocking.
                self._stages.validate_job(metrics, pose)
            self._start_undocking()
        else:
            self._begin_stage()

    def _begin_stage(self) -> None:
        metrics, pose, is_retry = self.metrics, self._tracker.pose, self._docking.has_operation
        job = self._stages.build_stage_job(metrics, is_return_only=is_retry)
        self._charge_monitor.begin_stage(job, pose)
        self._faults.begin_stage()
        try:
            dock_outline = self._docking.compute_outline(metrics.room)
            self._stages.begin_stage(job, metrics, pose, dock_outline)
        except MtrlError as error:
            if self._machine.is_idle:  # The job is rejected before it has a session to record.
                raise
            self.finish_job(Outcome.FAILED, Reason(Cause.REFUSED, str(error)))
            return
        if not is_retry:
            metrics.progress = replace(metrics.progress, phase=Phase.WORKING, reason=NO_REASON)
        self._machine.enter_state(JobState.WORKING, self._machine.home_reason)
        self._checkpoints.save_checkpoint(metrics)

    def _on_stage_done(self, reason: Reason) -> None:
        self._stages.end_stage(self.metrics)
        self._ends_at_dock |= reason == LOW_BATTERY  # Includes an errand that turned back.
        if self._ends_at_dock and not is_near_dock(self._stages.planned_dock, self.metrics.dock):
            self._begin_stage()  # The dock moved during the stage.
        elif self._ends_at_dock and self._docking.has_dock_actions:
            self._start_docking()
        else:
            self._on_arrival()

    def _on_arrival(self) -> None:
        """Finish the job or start charging, now that the robot is at its goal or docked."""
        self._docking.close_operation()
        reason = self.metrics.get_incomplete_reason()
        if not reason == LOW_BATTERY == self._machine.home_reason:
            self.finish_job(Outcome.PARTIAL if reason else Outcome.DONE, reason)
        elif not self.metrics.is_cleaning:
            self.finish_job(Outcome.FAILED, OUT_OF_RANGE)
        elif self._charge_monitor.check_remainder_in_range(self.metrics.progress.cleaned_m2):
            self._start_charging()
        else:
            self.finish_job(Outcome.PARTIAL, OUT_OF_RANGE)

    def _start_docking(self) -> None:
        self._docking.start_docking()
        self._machine.enter_state(JobState.DOCKING)

    def _start_undocking(self) -> None:
        self._docking.start_undocking(self.metrics.room, self._tracker.pose)
        self._machine.enter_state(JobState.UNDOCKING)

    def _poll_dock_action(self) -> None:
        docking, metrics, pose = self._docking, self.metrics, self._tracker.pose
        try:
            status = docking.poll_operation(self._tracker.time_s)
        except MtrlError as error:
            self.finish_job(Outcome.FAILED, Reason(Cause.DOCKING_FAILED, str(error)))
            return
        if status is DockingStatus.RETRY and docking.is_docking:
            self._retry_docking()
        elif status is DockingStatus.RETRY:
            self._start_undocking()
        elif status is DockingStatus.DONE and docking.is_docking:
            self._on_arrival()
        elif status is DockingStatus.DONE:
            metrics.dock = docking.finish_undocking(metrics.room, pose)
            self._begin_stage()

    def _retry_docking(self) -> None:
        if self._docking.is_achieved:
            self._on_arrival()
        elif is_near_dock(self._tracker.pose, self.metrics.dock):
            self._start_docking()
        else:
            self._begin_stage()

    def _cancel_dock_action(self) -> None:
        if self._machine.state in _DOCK_ACTION_STATES:
            self._docking.cancel_attempt()

    def _start_charging(self) -> None:
        self._charge_monitor.begin_charging(self._tracker.time_s)
        self._machine.enter_state(JobState.CHARGING, LOW_BATTERY)
        self._checkpoints.save_checkpoint(self.metrics)

    def _on_charging_stalled(self) -> None:
        if fault := self._charge_monitor.get_dock_fault(self.metrics.dock):
            self.finish_job(Outcome.FAILED, fault)
        else:
            self._continue_job()
