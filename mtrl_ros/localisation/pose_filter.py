"""An extended Kalman filter over the pose and the odometry scale.

The scale is learned where scans constrain the pose, and limits drift along featureless corridors.
"""

import math

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose, wrap_angle
from mtrl_ros.common.kernels import kernel

# Standard deviations of wheel odometry after 1 m of travel or 1 rad of rotation. They are
# deliberately low: a pose that follows scan noise makes the robot oscillate, which costs speed.
_FORWARD_SIGMA_M, _LATERAL_SIGMA_M, _DRIFT_SIGMA_RAD, _TURN_SIGMA_RAD = 0.012, 0.003, 0.007, 0.03
# Metres and radians per scan, so that the map can correct a stationary robot.
_STATIONARY_SIGMA = 0.0002
# Standard deviation of the scale: initially, and its drift per metre.
_SCALE_SIGMA, _SCALE_DRIFT = 0.02, 0.0003
_INITIAL_SIGMA_M, _INITIAL_SIGMA_RAD = 0.05, 0.05
# Squared Mahalanobis distance that 3D Gaussian noise exceeds once in 350 samples.
_SLIP_GATE = 14.0


class PoseFilter:
    """The state is x, y, yaw, and the true distance for each metre of odometry."""

    def __init__(self, pose: Pose) -> None:
        self.pose, self.scale = pose, 1.0
        self._covariance = np.diag(
            np.square([_INITIAL_SIGMA_M, _INITIAL_SIGMA_M, _INITIAL_SIGMA_RAD, _SCALE_SIGMA])
        )

    def reset_pose(self, pose: Pose) -> None:
        """Reinitialise at `pose`, keeping the scale estimate."""
        scale_variance = self._covariance[3, 3]
        self.pose = pose
        self._covariance = np.diag(
            [_INITIAL_SIGMA_M**2, _INITIAL_SIGMA_M**2, _INITIAL_SIGMA_RAD**2, scale_variance]
        )

    def predict(self, step: Pose) -> None:
        """Apply the odometry increment `step`, given in the body frame."""
        previous, scale = self.pose, self.scale
        self.pose = previous.compose(Pose(scale * step.x, scale * step.y, step.yaw))
        dx, dy = self.pose.x - previous.x, self.pose.y - previous.y
        _propagate_covariance(
            self._covariance, float(dx), float(dy), float(previous.yaw), float(step.yaw)
        )

    def correct(self, measured: Pose, information: Floats, *, may_slip: bool = False) -> None:
        """Fuse the pose `measured`, whose information matrix is `information` (3, 3).

        With `may_slip`, a large innovation is attributed to wheel slip rather than to the scale.
        """
        x, y, yaw = self.pose
        innovation = np.array([measured.x - x, measured.y - y, wrap_angle(measured.yaw - yaw)])
        correction = _apply_measurement(self._covariance, innovation, information, may_slip)
        dx, dy, turn, scale_change = correction.tolist()
        self.pose, self.scale = (
            Pose(x + dx, y + dy, wrap_angle(yaw + turn)),
            self.scale + scale_change,
        )


@kernel
def _propagate_covariance(
    covariance: Floats, dx: float, dy: float, yaw: float, turn: float
) -> None:
    """Update `covariance` (4, 4) in place for a move by `dx`, `dy` and `turn` from `yaw`."""
    jacobian = np.eye(4)
    jacobian[0, 2], jacobian[0, 3], jacobian[1, 2], jacobian[1, 3] = -dy, dx, dx, dy
    result = _multiply(_multiply(jacobian, covariance), jacobian.T.copy())
    distance_m, heading = math.sqrt(dx * dx + dy * dy), (math.cos(yaw), math.sin(yaw))
    for i in range(2):
        result[i, i] += _STATIONARY_SIGMA**2 + _LATERAL_SIGMA_M**2 * (distance_m + abs(turn))
        for j in range(2):
            result[i, j] += _FORWARD_SIGMA_M**2 * distance_m * heading[i] * heading[j]
    result[2, 2] += (
        _STATIONARY_SIGMA**2 + _DRIFT_SIGMA_RAD**2 * distance_m + _TURN_SIGMA_RAD**2 * abs(turn)
    )
    result[3, 3] += _SCALE_DRIFT**2 * distance_m
    for i, j in np.ndindex(4, 4):
        covariance[i, j] = result[i, j]


@kernel
def _apply_measurement(
    covariance: Floats, innovation: Floats, information: Floats, may_slip: bool
) -> Floats:
    """Update `covariance` (4, 4) in place, and return the correction of the state.

    `innovation` (3,) is the measured pose less the predicted one, and `information` (3, 3) is the
    measurement's inverse covariance, which may be singular.
    """
    weights = _invert_innovation_covariance(covariance, information)
    distance_squared = 0.0
    for i, j in np.ndindex(3, 3):
        distance_squared += float(innovation[i] * weights[i, j] * innovation[j])
    if may_slip and distance_squared > _SLIP_GATE:
        for i, j in np.ndindex(3, 3):
            covariance[i, j] += _SLIP_GATE * innovation[i] * innovation[j]
        weights = _invert_innovation_covariance(covariance, information)
    gain = _multiply(covariance[:, :3].copy(), weights)
    reduction = _multiply(gain, covariance[:3])
    for i, j in np.ndindex(4, 4):
        covariance[i, j] -= (reduction[i, j] + reduction[j, i]) / 2
    return _multiply(gain, innovation.reshape(3, 1)).ravel()


@kernel
def _invert_innovation_covariance(covariance: Floats, information: Floats) -> Floats:
    system = _multiply(information, covariance[:3, :3].copy())
    for i in range(3):
        system[i, i] += 1
    return np.linalg.solve(system, information).copy()


@kernel
def _multiply(left: Floats, right: Floats) -> Floats:
    """Multiply small matrices without the overhead of a BLAS call."""
    product = np.zeros((left.shape[0], right.shape[1]))
    for i, j, k in np.ndindex(left.shape[0], right.shape[1], left.shape[1]):
        product[i, j] += left[i, k] * right[k, j]
    return product
