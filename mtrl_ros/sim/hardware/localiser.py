"""The simulated localiser: the true pose plus configurable errors."""

import math
from dataclasses import dataclass

import numpy as np

from mtrl_ros.common.geometry import Pose, wrap_angle
from mtrl_ros.common.settings import Settings, setting

_NOISE_TIME_CONSTANT_S = 10.0  # Correlation time of the Gauss-Markov pose noise.
_NOISE_RAD_PER_M = math.radians(1) / 0.03

_UPDATE_M, _UPDATE_RAD = 0.25, 0.2  # AMCL's update_min_d and update_min_a
# Fitted to the errors of Nav2's AMCL, with its default parameters, while cleaning hotel_room.
# Sigmas and sizes are multiples of the mean error; the other constants apply per correction.
_SIGMAS = np.array([0.75, 0.75, 0.5])  # x, y and yaw
_AUTOCORRELATION = 0.97
# Occasionally the filter prefers a wrong position for a while.
_OUTLIER_PROBABILITY, _OUTLIER_SIZE_RANGE, _OUTLIER_DECAY = 0.003, (2.0, 5.5), 0.9
_MAX_ERROR_RATIO = 6.0


@dataclass(frozen=True)
class AmclSettings(Settings):
    """The magnitude of the simulated localiser's AMCL-like errors."""

    amcl_error_m: float = setting(
        0.0,
        "Mean error of a localiser that corrects the odometry in jumps, as AMCL does; "
        "0 for one that follows the true pose",
        within=(0.0, 0.5),
    )


class SimulatedLocaliser:
    """A localiser that has converged on the start pose, which is the odometry's origin."""

    def __init__(
        self, start: Pose, amcl: AmclSettings, noise_m: float, rng: np.random.Generator
    ) -> None:
        self._mean_error_m, self._noise_m, self._rng = amcl.amcl_error_m, noise_m, rng
        self._noise = rng.standard_normal(3)
        self._offset = Pose()
        self._kidnap_transform: Pose | None = None  # The true map frame in the estimated one.
        self._odom_in_map = start
        self._last_correction_pose: Pose | None = Pose()  # in the odom frame
        self._error, self._outlier = np.zeros(3), np.zeros(2)

    def estimate_pose(self, true_pose: Pose, odom: Pose) -> Pose:
        """Return the estimated map pose, given `true_pose` and the odometry pose `odom`."""
        base = (
            self._odom_in_map.compose(odom) if self._mean_error_m else self._apply_kidnap(true_pose)
        )
        if not (self._noise_m or any(self._offset)):
            return base
        dx, dy, dyaw = (self._noise * self._noise_m).tolist()
        return Pose(
            base.x + self._offset.x + dx,
            base.y + self._offset.y + dy,
            wrap_angle(base.yaw + self._offset.yaw + dyaw * _NOISE_RAD_PER_M),
        )

    def advance_noise(self, dt_s: float) -> None:
        """Advance the Gauss-Markov pose noise by `dt_s`."""
        if self._noise_m:
            decay = math.exp(-dt_s / _NOISE_TIME_CONSTANT_S)
            innovations = self._rng.standard_normal(3)
            self._noise = decay * self._noise + math.sqrt(1 - decay**2) * innovations

    def on_scan(self, true_pose: Pose, odom: Pose) -> None:
        """Correct map → odom from `true_pose`, if `odom` moved enough since the last correction."""
        if not self._mean_error_m:
            return
        last = self._last_correction_pose
        if (
            last
            and odom.distance_to(last) < _UPDATE_M
            and _compute_turn_rad(last, odom) < _UPDATE_RAD
        ):
            return
        x, y, yaw = self._apply_kidnap(true_pose)
        dx, dy, dyaw = self._sample_error()
        self._odom_in_map = Pose(x + dx, y + dy, yaw + dyaw).compose(odom.inverse())
        self._last_correction_pose = odom

    def set_offset(self, error: Pose) -> None:
        """Add the constant `error` to the estimate from now on, and end any kidnapping."""
        if self._kidnap_transform:
            self._kidnap_transform = self._last_correction_pose = None
        self._offset = error

    def on_kidnapped(self, old: Pose, new: Pose) -> None:
        """Keep the estimate unchanged while the true pose jumps from `old` to `new`."""
        self._kidnap_transform = self._apply_kidnap(old).compose(new.inverse())

    def _apply_kidnap(self, true_pose: Pose) -> Pose:
        return self._kidnap_transform.compose(true_pose) if self._kidnap_transform else true_pose

    def _sample_error(self) -> Pose:
        rng = self._rng
        innovations = math.sqrt(1 - _AUTOCORRELATION**2) * _SIGMAS * rng.standard_normal(3)
        self._error = _AUTOCORRELATION * self._error + innovations
        self._outlier *= _OUTLIER_DECAY
        if rng.random() < _OUTLIER_PROBABILITY:
            bearing = rng.uniform(0, math.tau)
            self._outlier = rng.uniform(*_OUTLIER_SIZE_RANGE) * np.array(
                [math.cos(bearing), math.sin(bearing)]
            )
        shift = self._error[:2] + self._outlier
        shift /= max(1.0, math.hypot(*shift) / _MAX_ERROR_RATIO)
        return Pose(*(self._mean_error_m * np.append(shift, self._error[2])).tolist())


def _compute_turn_rad(before: Pose, after: Pose) -> float:
    return abs(wrap_angle(after.yaw - before.yaw))
