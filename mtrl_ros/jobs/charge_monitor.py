"""Decides when a job returns to charge, and when it continues."""

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.job import Job
from mtrl_ros.common.records.reasons import LOW_BATTERY, Cause, Reason
from mtrl_ros.jobs.battery import BatteryGauge, ChargingSettings
from mtrl_ros.jobs.places import SAVE_DOCK_HINT
from mtrl_ros.jobs.range_estimator import RangeEstimator

_MIN_RISE = 0.005  # below one step of a gauge in whole percent, and 5 minutes of a slow dock
_CONTACT_FRACTION = 0.2  # of `charge_within_s`, for a battery that reports that it is not charging
_FULL_CHARGE = 0.98  # the last percents of a charge are very slow
_MIN_PROGRESS_M2 = 0.1  # less is only the error of the coverage estimate
# A trip whose path is at most this multiple of its return route was only a transit. A repeated pass
# adds no cleaned area, but has a longer path.
_MAX_TRANSIT_RATIO = 3.0


class ChargeMonitor:
    """Compares the charge in `gauge` with `limits` and with the routes' needs from `estimator`."""

    def __init__(
        self, gauge: BatteryGauge, limits: ChargingSettings, estimator: RangeEstimator
    ) -> None:
        self._gauge, self._limits, self._estimator = gauge, limits, estimator
        self.begin_job()
        self.begin_charging(0.0)

    @property
    def is_low(self) -> bool:
        """Whether the charge is below `battery_low`."""
        return self._gauge.charge < self._limits.battery_low

    @property
    def is_charged(self) -> bool:
        """Whether the charge is sufficient to leave the dock."""
        return self._gauge.charge >= self._target_charge

    def needs_charge(self, *, is_docked: bool) -> bool:
        """Return whether a clean must charge before its next stage.

        One low reading suffices if the robot `is_docked`, but not to send it to the dock.
        """
        return self.is_low and (is_docked or self._gauge.is_confirmed)

    def begin_job(self) -> None:
        """Reset the state that is kept between the charges of one job."""
        self._target_charge = self._limits.battery_resume
        self._cleaned_at_dock_m2: float | None = None
        self._was_transit_only = False

    def begin_stage(self, job: Job, pose: Pose) -> None:
        """Start tracking the route to the dock of `job`, for a stage that begins at `pose`."""
        self._estimator.begin_stage(job, pose)

    def end_job(self) -> None:
        """Save the discharge rates that the job has measured."""
        self._estimator.end_job()

    def add_pose(self, pose: Pose) -> None:
        """Extend the driven route to `pose`."""
        self._estimator.route.add_pose(pose)

    def on_reading(self, time_s: float, *, is_working: bool) -> None:
        """Sample the gauge at `time_s` for the discharge rates, if the job `is_working`."""
        if is_working and not self._gauge.charging:
            self._estimator.add_charge(time_s, self._gauge.charge)
        else:
            self._estimator.discard_sample()

    def check_return_due(self, remaining_s: float) -> bool:
        """Return whether the robot must turn now, to reach the dock with `battery_low` left.

        `remaining_s` is the planned time to the job's goal.
        """
        if not (self._limits.battery_low and self._gauge.is_confirmed):
            return False
        route = self._estimator.route
        return_charge = self._estimator.estimate_return_charge(remaining_s)
        is_transit = route.driven_m <= _MAX_TRANSIT_RATIO * route.length_m
        self._was_transit_only = is_transit and not self.is_low
        return self._gauge.charge < self._limits.battery_low + return_charge

    def check_remainder_in_range(self, cleaned_m2: float) -> bool:
        """Return whether another charge can advance the clean, which has covered `cleaned_m2`.

        Call it on each return to charge. After a trip with no progress, it charges to full once.
        """
        previous_m2, self._cleaned_at_dock_m2 = self._cleaned_at_dock_m2, cleaned_m2
        has_progress = previous_m2 is None or cleaned_m2 >= previous_m2 + _MIN_PROGRESS_M2
        if has_progress or not self._was_transit_only:
            return True
        was_full = self._target_charge >= _FULL_CHARGE
        self._target_charge = max(self._target_charge, _FULL_CHARGE)
        return not was_full

    def require_charge(self) -> None:
        """Raise MtrlError if the charge is below `battery_low`."""
        if self.is_low:
            raise MtrlError(self._format_shortage(""))

    def require_errand_charge(self, job: Job, pose: Pose) -> None:
        """Raise MtrlError if the charge does not cover the errand `job` from `pose`, and back."""
        self.require_charge()
        if self._limits.battery_low:
            errand_charge = self._estimator.estimate_errand_charge(job, pose)
            if self._gauge.charge < self._limits.battery_low + errand_charge:
                need = f", the route to the goal and on to the dock takes {errand_charge:.0%}"
                raise MtrlError(self._format_shortage(need))

    def begin_charging(self, time_s: float) -> None:
        """Restart the timeouts of `check_stalled` at `time_s`."""
        self._start_charge, self._rise_s, self._contact_s = self._gauge.charge, time_s, time_s

    def check_stalled(self, time_s: float) -> bool:
        """Return whether, at `time_s`, the charge has stopped rising or the dock has no contact."""
        timeout_s = self._limits.charge_within_s
        if self._gauge.charge >= self._start_charge + _MIN_RISE or time_s < self._rise_s:
            self.begin_charging(time_s)
        if self._gauge.charging is not False:
            self._contact_s = time_s
        has_no_contact = time_s - self._contact_s > _CONTACT_FRACTION * timeout_s
        return has_no_contact or time_s - self._rise_s > timeout_s

    def get_dock_fault(self, dock: Pose) -> Reason | None:
        """Return why the job cannot continue after charging at `dock` has stalled, if it cannot.

        A worn battery may never reach `battery_resume`, so half of the way there is sufficient.
        """
        if self._gauge.charge >= (self._limits.battery_low + self._limits.battery_resume) / 2:
            return None
        return Reason(
            Cause.NOT_CHARGING,
            f"the dock at ({dock.x:.2f}, {dock.y:.2f}) does not charge the battery, which is at "
            f"{self._gauge.format_charge()}; check its power and contacts or, if it is elsewhere, "
            f"{SAVE_DOCK_HINT}",
        )

    def _format_shortage(self, need: str) -> str:
        charge, limit = self._gauge.format_charge(), self._limits.battery_low
        return f"{LOW_BATTERY.text}: {charge}{need}, and battery_low is {limit:.0%}"
