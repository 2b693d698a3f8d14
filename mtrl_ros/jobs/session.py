"""Routes commands and robot events to the components of a job. It never sleeps or polls a clock."""

from dataclasses import replace

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import validate_name
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.drive import DriveStatus
from mtrl_ros.common.records.job import DOCK, Job, Progress
from mtrl_ros.common.records.reasons import CALLED_HOME, CANCELLED, NO_REASON, Cause, Reason
from mtrl_ros.common.records.sensing import Bump, CorrectedPose, TrackingState
from mtrl_ros.common.records.session import JobState, SessionState
from mtrl_ros.jobs.backend import DockingClient, JobBackend, get_room_time
from mtrl_ros.jobs.battery import BatteryGauge, ChargingSettings
from mtrl_ros.jobs.charge_monitor import ChargeMonitor
from mtrl_ros.jobs.checkpoint_writer import CheckpointWriter
from mtrl_ros.jobs.docking.charging_locator import ChargingReading
from mtrl_ros.jobs.docking.controller import DockingController
from mtrl_ros.jobs.hardware_faults import HardwareFaultDetector
from mtrl_ros.jobs.job_loader import JobLoader
from mtrl_ros.jobs.metrics import JobMetrics, create_empty_record
from mtrl_ros.jobs.places import PlaceRegistry
from mtrl_ros.jobs.pose_tracker import PoseTracker
from mtrl_ros.jobs.range_estimator import RangeEstimator
from mtrl_ros.jobs.request import Request, Result
from mtrl_ros.jobs.result_committer import ResultCommitter
from mtrl_ros.jobs.sequencer import JobSequencer
from mtrl_ros.jobs.stage_runner import StageRunner
from mtrl_ros.jobs.state_machine import JobStateMachine
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.memory.places import PlaceSource
from mtrl_ros.memory.records import Outcome

_PAUSE_REQUESTED = Reason(Cause.PAUSED, "it was asked to")
_AREAS_CHANGED = Reason(Cause.AREAS_CHANGED, "the areas have been changed")


def build_pause_reason(alarm: Reason) -> Reason:
    """Return the reason that a job reports while the driver's `alarm` has paused it."""
    return replace(alarm, text=f"{alarm.text}; call `resume` to go on")


class Session:
    """Runs jobs one after another. Commands that cannot be executed raise MtrlError."""

    def __init__(
        self,
        backend: JobBackend,
        store_client: StoreClient,
        places: PlaceRegistry,
        robot_name: str,
        charging: ChargingSettings = ChargingSettings(),
        docking_client: DockingClient | None = None,
        battery: BatteryGauge | None = None,
        room: str = "",
    ) -> None:
        """Create an idle session.

        Args:
            backend: The explorer, the grid and the planner.
            store_client: Access to the memory and the checkpoint.
            places: The named places, including the dock.
            robot_name: The name that is stored in each session's summary.
            charging: The battery thresholds.
            docking_client: None unless the base has dock actions.
            battery: The gauge to update; by default a new one.
            room: The room that the robot is assumed to be in until a job names another.
        """
        self.store_client, self.places, self.home_room = store_client, places, room
        self._backend, self._gauge = backend, battery or BatteryGauge()
        model_path = store_client.directory and store_client.directory / "discharge_model.json"
        estimator = RangeEstimator(backend.get_floor_map, model_path)
        self._machine, self._tracker = JobStateMachine(), PoseTracker()
        self._stages = StageRunner(backend, store_client)
        self._docking = DockingController(docking_client, places, backend.get_floor_map)
        self._charge_monitor = ChargeMonitor(self._gauge, charging, estimator)
        self._faults = HardwareFaultDetector(self._gauge)
        self._checkpoints = CheckpointWriter(store_client)
        self._committer = ResultCommitter(backend, store_client)
        self._loader = JobLoader(backend, store_client, places, self._docking, robot_name, room)
        self._sequencer = JobSequencer(
            JobMetrics(Job(Pose()), create_empty_record(room, robot_name)),
            machine=self._machine,
            tracker=self._tracker,
            stages=self._stages,
            docking=self._docking,
            charge_monitor=self._charge_monitor,
            faults=self._faults,
            checkpoints=self._checkpoints,
            committer=self._committer,
        )

    @property
    def state(self) -> JobState:
        return self._machine.state

    @property
    def reason(self) -> Reason:
        """Why the job is in its `state`."""
        return self._machine.reason

    @property
    def home_reason(self) -> Reason:
        """Why the planner must return to the dock early."""
        return self._machine.home_reason

    @property
    def stage(self) -> str:
        """The running stage's ID; empty if none runs."""
        return self._stages.stage

    @property
    def metrics(self) -> JobMetrics:
        """The metrics of the current job, or else of the last one."""
        return self._sequencer.metrics

    @property
    def room(self) -> str:
        """The room of the current or the last job, or else `home_room`."""
        return self.metrics.room

    @property
    def is_cleaning(self) -> bool:
        return self.metrics.is_cleaning and not self._machine.is_idle

    @property
    def can_resume(self) -> bool:
        if self._machine.is_idle:
            return self.store_client.unfinished is not None
        return self.state in (JobState.PAUSED, JobState.CHARGING)

    def get_state(self) -> SessionState:
        """Return the state to publish, without the fields that `JobQueue` fills in."""
        machine, metrics, progress = self._machine, self.metrics, self.metrics.progress
        reason = machine.failure if machine.is_idle else machine.reason
        has_no_contact = machine.state is JobState.CHARGING and self._gauge.charging is False
        return SessionState(
            state=JobState.DOCKING if has_no_contact else machine.state,
            cause=reason.cause,
            reason=reason.text,
            can_resume=self.can_resume,
            cleaning=self.is_cleaning,
            going_home=bool(machine.home_reason) and machine.state is JobState.WORKING,
            stage=self.stage,
            time_s=self._tracker.time_s,
            elapsed_s=metrics.elapsed_s,
            remaining_s=progress.remaining_s,
            cleaned_m2=progress.cleaned_m2,
            left_m2=progress.left_m2,
            pose=self._tracker.pose,
            area=progress.area if self.stage else "",
            areas=metrics.areas,
        )

    def take_result(self) -> Result | None:
        """Return and clear the result of the job that has just ended."""
        return self._committer.take_result()

    # Commands.

    def validate_request(self, request: Request) -> None:
        """Raise MtrlError if `request` has an invalid room or area name, by the cached areas."""
        self._loader.validate_request(request, is_idle=self._machine.is_idle)

    def start_job(self, request: Request, pause_reason: Reason = NO_REASON) -> None:
        """Begin `request`. With a `pause_reason` it begins paused, and does not undock."""
        if not self._machine.is_idle:
            raise MtrlError("another job is running; cancel it first")
        loaded = self._loader.load_request(request, self._tracker.pose)
        if request.is_errand and request.place != DOCK:
            self._charge_monitor.require_errand_charge(loaded.job, self._tracker.pose)
        unfinished = self.store_client.unfinished
        self._sequencer.open_job(loaded, pause_reason)
        if not self._docking.needs_undocking:  # Otherwise undocking gives the dock's pose.
            self.places.update_dock(request.room, loaded.job.dock, PlaceSource.ASSUMED)
        if unfinished and not request.is_errand:  # Done last, since the new clean may be rejected.
            self.store_client.abandon_job(unfinished[1])

    def pause(self, reason: Reason = _PAUSE_REQUESTED) -> None:
        """Pause the job for `reason`, and save a checkpoint. Raises MtrlError if none runs."""
        if not self._machine.is_running:
            raise MtrlError("no job is running")
        self._sequencer.pause_job(reason)

    def resume(self, pause_reason: Reason = NO_REASON) -> None:
        """Continue the paused job, or reopen the unfinished one; paused if `pause_reason`."""
        if not self.can_resume:
            raise MtrlError("no job is paused or unfinished")
        if self.state is JobState.CHARGING:
            self._charge_monitor.require_charge()
        if self._machine.is_idle and (unfinished := self.store_client.unfinished):
            loaded = self._loader.load_unfinished(*unfinished, self._tracker.pose)
            self._sequencer.open_job(loaded, pause_reason)
        else:
            self._sequencer.resume_job()

    def cancel(self, reason: Reason = CANCELLED) -> None:
        """Cancel the job for `reason`. It ends once the robot has stopped."""
        if self._machine.is_running:
            self._sequencer.stop_job(Outcome.CANCELLED, reason)

    def return_to_dock(self) -> None:
        """End the running clean at the dock."""
        if self.state is JobState.CHARGING:
            self._sequencer.finish_job(Outcome.PARTIAL, CALLED_HOME)
            return
        self._machine.request_return(CALLED_HOME)
        if self.state is JobState.PAUSED:
            self.resume()

    def interrupt(self, reason: Reason) -> None:
        """Pause for `reason`, an emergency stop or a crash. `resume` then begins a new stage."""
        self._stages.invalidate_stage()
        is_paused = self.state is JobState.PAUSED and self.reason != _AREAS_CHANGED
        if self._machine.is_running and not is_paused:
            self.pause(reason)
        if self.state is JobState.PAUSED and self.stage:  # The power may be cut next.
            self._stages.end_stage(self.metrics)
            self.save_checkpoint()

    def abort_job(self, reason: Reason) -> None:
        """Fail the job with `reason`, without waiting for the robot to report that it stopped."""
        if not self._machine.is_idle:
            self._sequencer.abort_job(reason)

    def dismiss_failure(self) -> bool:
        """Stop reporting the last job's failure. Returns whether there was one."""
        return self._machine.dismiss_failure()

    def save_checkpoint(self) -> None:
        """Save the running clean, if there is one, for `resume`."""
        if not self._machine.is_idle:
            self._checkpoints.save_checkpoint(self.metrics)

    def save_place(self, room: str, name: str, pose: Pose) -> None:
        """Save `pose` as the place `name` of `room`.

        During a job it is sent to the store only at the end, since that call may be slow.
        """
        room = validate_name(room, "the room's name")
        has_store = self._machine.is_idle and self.store_client.refresh_room(room)
        self.places.save_place(room, name, pose)
        self._update_job_dock()
        if has_store:
            self.store_client.refresh_room(room)

    # Robot events.

    def on_status(self, status: DriveStatus) -> None:
        """Advance the job by the driver's `status`: its alarm, bumps and motion."""
        is_current = status.stage == self.stage
        # An emergency stop applies in any stage, so no job that was accepted before it can move.
        if status.alarm and (is_current or status.alarm.is_emergency_stop):
            self.interrupt(build_pause_reason(status.alarm))
        if is_current and self.stage:
            self.metrics.on_bumps(status.bumps)
        period_s = self._tracker.on_status(status, is_current=is_current)
        self._faults.on_motion(period_s, status.pose, is_commanded=not status.at_rest)
        if self.stage and self.state in (JobState.WORKING, JobState.STOPPING):
            self._charge_monitor.add_pose(status.pose)
            self.metrics.add_motion(max(0.0, period_s), status.pose, get_room_time(self._backend))
            self._checkpoints.save_if_due(self.metrics)
        at_rest = is_current and status.at_rest and not status.following
        if not (at_rest and self.stage and self.state is JobState.PAUSED):
            self._sequencer.poll_step(at_rest=at_rest)
        elif self.reason == _AREAS_CHANGED:
            self.resume()
        else:
            self._checkpoints.save_at_rest(
                self.metrics, lambda: self._stages.collect_observations(self.room)
            )

    def on_pose(self, corrected: CorrectedPose) -> None:
        """Fail the job if `corrected` reports a lost robot. It can resume after relocalisation."""
        self._tracker.on_pose(corrected)
        if not (self.stage and corrected.tracking in (TrackingState.LOST, TrackingState.MISPLACED)):
            return
        if corrected.tracking is TrackingState.MISPLACED:
            self._stages.discard_stage(self.metrics)
        self._stages.invalidate_stage()
        if self.state is JobState.WORKING:
            self._sequencer.stop_job(Outcome.FAILED, Reason(Cause.LOST, corrected.reason))

    def on_progress(self, stage: str, progress: Progress) -> None:
        """Handle the planner's `progress`, if `stage` is the running stage."""
        if stage == self.stage:
            self._sequencer.on_progress(progress)

    def on_bump(self, bump: Bump) -> None:
        """Handle `bump` from the bumper or a cliff sensor. A cliff is written to disk at once."""
        pose = self._tracker.get_reliable_pose()
        if not bump.cliff:
            self._faults.on_bump(bump)
        elif self.stage and pose and self.state is not JobState.PAUSED:
            self._stages.add_cliff(self.room, pose, bump)

    def on_dirt(self, grams: float) -> None:
        """Add `grams` of collected dirt to the running stage."""
        if self.stage and grams:
            self.metrics.on_dirt(grams)

    def on_areas_changed(self, room: str) -> None:
        """Apply the new areas of `room` at once. A job pauses to fetch them, which may be slow."""
        if self._machine.is_idle:
            if room in (self.home_room, self.room):
                self.store_client.refresh_room(room)
        elif room == self.room:
            self._stages.invalidate_areas()
            if self.state is JobState.WORKING:
                self.pause(_AREAS_CHANGED)

    def on_battery(
        self,
        reading: float,
        charging: bool | None = None,
        charge_fraction: float = 0.0,
        is_full: bool = False,
    ) -> None:
        """Handle a battery message. The parameters are those of `BatteryGauge.add_reading`."""
        time_s, pose = self._tracker.time_s, self._tracker.get_reliable_pose()
        self._gauge.add_reading(time_s, reading, charging, charge_fraction, is_full)
        charging_reading = ChargingReading(
            time_s, pose, self._gauge.charge, bool(charging), is_full
        )
        if self._docking.on_battery(self.room, charging_reading, self._is_in_room):
            self._update_job_dock()
        self._charge_monitor.on_reading(time_s, is_working=self.state is JobState.WORKING)
        self._sequencer.check_charge()

    def _is_in_room(self) -> bool:
        return not self._machine.is_idle or self._loader.is_map_of_room(self.room)

    def _update_job_dock(self) -> None:
        self.metrics.dock = self._docking.get_current_dock(self.room, self.metrics.dock)
