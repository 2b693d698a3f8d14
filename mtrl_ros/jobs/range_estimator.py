"""Estimates the battery charge that the route back to the dock will take."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.common.records.job import Job
from mtrl_ros.jobs.discharge_model import DischargeModel, load_discharge_model, save_discharge_model
from mtrl_ros.jobs.places import is_near_dock
from mtrl_ros.jobs.route_length import ReturnRoute, compute_map_route_m

_SAMPLE_S = 5.0  # the gauge's median window, so that samples are independent
_MAX_SAMPLE_S = 120.0  # a longer interval between readings is a clock step or a dropout
_MAX_GAUGE_STEP = 0.11  # the coarsest gauges step by 10%; more is a glitch or another battery
_MIN_USED_CHARGE = 0.025  # over two steps of a gauge in whole percent; less gives no rate
_MIN_CHARGE_TO_REJECT = 0.1  # sampled charge; a rejected errand gives no sample to correct a rate
_SAFETY_FACTOR = 1.2  # for the error of the rates, and for detours
_MANOEUVRE_S = 10.0  # the gauge's lag, the about-turn and the final approach
_SAVE_PERIOD_S = 60.0
_MAX_POSE_GAP_M = 0.5  # between stages; beyond it the robot was carried


class _SampleStart(NamedTuple):
    time_s: float
    driven_m: float
    charge: float


class RangeEstimator:
    """Measures the discharge rates during jobs, and applies them to the route to the dock.

    `get_map` returns the current map, and `model_path` keeps the rates across restarts.
    A charge is a fraction of the capacity.
    """

    def __init__(self, get_map: Callable[[], OccupancyMap], model_path: Path | None) -> None:
        self.route = ReturnRoute(Pose(), Pose(), 0.0)
        self._get_map, self._model_path = get_map, model_path
        self._stored_model = load_discharge_model(model_path)
        # Fitted only since leaving the dock, so that it adapts at once to a degraded battery.
        self._trip_model = DischargeModel()
        self._goal_to_dock_m: float | None = None  # None for a clean
        self._sample_start: _SampleStart | None = None
        self._is_settled = self._has_route = False
        self._last_charge = self._unsaved_s = 0.0

    def begin_stage(self, job: Job, pose: Pose) -> None:
        """Start a stage of `job` at `pose`. The driven route is kept if it ends there."""
        is_continued = self._has_route and self.route.dock == job.dock
        is_continued &= pose.distance_to(self.route.pose) <= _MAX_POSE_GAP_M
        if not is_continued or is_near_dock(pose, job.dock):
            self.route = ReturnRoute(job.dock, pose, self._compute_route_m(job, pose, job.dock))
            self._has_route, self._trip_model = True, DischargeModel()
        self._goal_to_dock_m = job.goal and self._compute_route_m(job, job.goal, job.dock)
        self.discard_sample()

    def end_job(self) -> None:
        """Save the rates, and drop the route, as doors may change before the next job."""
        self._has_route = False
        self._save_model()

    def add_charge(self, time_s: float, charge: float) -> None:
        """Add the gauge's `charge` at `time_s`, while the robot works off the dock."""
        start, now = self._sample_start, _SampleStart(time_s, self.route.driven_m, charge)
        step, self._last_charge = abs(charge - self._last_charge), charge
        if (
            start is None
            or step > _MAX_GAUGE_STEP
            or not 0 <= time_s - start.time_s <= _MAX_SAMPLE_S
        ):
            self._sample_start, self._is_settled = now, False
        elif (duration_s := time_s - start.time_s) >= _SAMPLE_S:
            # The first interval has the gauge's lag, and the voltage sag as the motors start.
            if self._is_settled:
                sample = duration_s, now.driven_m - start.driven_m, start.charge - charge
                self._add_sample(*sample)
            self._sample_start, self._is_settled = now, True

    def discard_sample(self) -> None:
        """End the current interval without a sample: the robot has stopped working, or charges."""
        self._sample_start = None

    def estimate_return_charge(self, remaining_s: float) -> float:
        """Return the charge to reach the dock. `remaining_s` is the planned time to the goal."""
        route, charge = self.route, 0.0
        for model in (self._stored_model, self._trip_model):
            route_m = route.length_m
            # The route through an errand's goal may be shorter.
            if self._goal_to_dock_m is not None:
                remaining_m = remaining_s * model.speed_m_s
                # By the triangle inequality; it covers detours that the map does not show.
                min_return_m = route.length_m + remaining_m - 2 * route.start_route_m
                route_m = min(route_m, remaining_m + max(self._goal_to_dock_m, min_return_m))
            if model.used_charge >= _MIN_USED_CHARGE:
                charge = max(charge, _SAFETY_FACTOR * model.predict_charge(route_m, _MANOEUVRE_S))
        return charge

    def estimate_errand_charge(self, job: Job, pose: Pose) -> float:
        """Return the charge from `pose` to the goal of `job` and on to its dock; 0 if unknown."""
        if job.goal is None or self._stored_model.used_charge < _MIN_CHARGE_TO_REJECT:
            return 0.0
        outward_m = self._compute_route_m(job, pose, job.goal)
        return_m = self._compute_route_m(job, job.goal, job.dock)
        return_charge = _SAFETY_FACTOR * self._stored_model.predict_charge(return_m, _MANOEUVRE_S)
        return self._stored_model.predict_charge(outward_m, 0.0) + return_charge

    def _compute_route_m(self, job: Job, start: Pose, end: Pose) -> float:
        return compute_map_route_m(self._get_map(), job.areas, start, end)

    def _add_sample(self, duration_s: float, distance_m: float, used_charge: float) -> None:
        for model in (self._stored_model, self._trip_model):
            model.add_sample(duration_s, distance_m, used_charge)
        self._unsaved_s += duration_s
        if self._unsaved_s >= _SAVE_PERIOD_S:
            self._save_model()

    def _save_model(self) -> None:
        if self._model_path and self._unsaved_s:
            save_discharge_model(self._model_path, self._stored_model)
        self._unsaved_s = 0.0
