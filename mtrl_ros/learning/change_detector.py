"""Change detection and optimistic values for the `default` learner.

The change level runs from 0 to 1. It rises while the values of visited states deviate from those
of past tasks, and at 1 only the current task's evidence remains in the model.

An action not yet tried in this task optimistically keeps its past value. That has no effect while
the best route is as good as remembered, and triggers exploration when it is not. The optimistic
value rises with the change level, until any untried action outranks the remembered route.
"""

from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.kernels import lean_kernel

# Residuals are measured as a fraction of the range of the remembered values.
# In units of s_Q. A full s_Q would hide a trap where past tasks differed widely.
_TOLERANCE_SIGMAS = 0.5
_ABRUPT_THRESHOLD = 2 / 3  # This residual, sustained for one discount horizon, is conclusive.
_CUSUM_SLACK = 0.05  # Smaller residuals do not accumulate.
_CUSUM_THRESHOLD = 0.25  # This excess over the slack is conclusive after one step per pair.
# Fraction of the value range by which the maximum optimistic value exceeds the expected value, to
# avoid ties.
_OPTIMISM_MARGIN = 0.1
# Cap on the ε that counts towards staleness; above it, directed exploration suffices.
_MAX_STALENESS_EPSILON = 0.1
_MIN_PRIOR_VISITS = 1e-9  # Keeps a pair's remembered outcomes until the pair is tried.


class ChangeDetector(NamedTuple):
    """Past tasks' values and the current task's deviation from them. Field names are saved."""

    mean: Floats  # Q-bar, by pair
    promised: Floats  # Per state: the expected value, its maximum Q-bar.
    excused: Floats  # Per state: the tolerance within which a residual is ignored.
    span: float  # Range of the expected values, including the terminal value 0.
    pace: float  # Increase in staleness per step.
    # Scalars, stored as arrays so that kernels can update them.
    level: Floats  # The change level, which never decreases within a task.
    recent: Floats  # Mean residual over the last discount horizon.
    lasting: Floats  # Cumulative sum (CUSUM) of the residuals.
    staleness: Floats  # Reaches 1 after as many exploration steps as there are pairs.


def create_change_detector(mean: Floats, deviation: Floats, epsilon: float) -> ChangeDetector:
    """Return a detector at level 0 for Q-bar `mean` and s_Q `deviation`, both [states, actions].

    `epsilon` is the exploration rate, which sets how fast staleness grows.
    """
    expected = mean.max(axis=1)
    tolerance = _TOLERANCE_SIGMAS * deviation[np.arange(len(mean)), mean.argmax(axis=1)]
    span = float(np.ptp(np.append(expected, 0)))
    staleness_rate = min(epsilon, _MAX_STALENESS_EPSILON) / mean.size
    return ChangeDetector(
        mean.flatten(), expected, tolerance, span, staleness_rate, *np.zeros((4, 1))
    )


@lean_kernel
def update_change_level(
    detector: ChangeDetector, state: int, value: float, discount: float
) -> None:
    """Update `detector` after a step from `state`, whose estimated value is now `value`."""
    excess = abs(value - detector.promised[state]) - detector.excused[state]
    residual = min(excess / detector.span, 1.0) if excess > 0 else 0.0
    detector.recent[0] += (1 - discount) * (residual - detector.recent[0])
    detector.lasting[0] = max(
        detector.lasting[0] + (residual - _CUSUM_SLACK) / len(detector.mean), 0.0
    )
    # Squared, so that small differences between similar tasks barely raise the level.
    confidence = (
        max(detector.recent[0] / _ABRUPT_THRESHOLD, detector.lasting[0] / _CUSUM_THRESHOLD) ** 2
    )
    detector.level[0] = min(max(detector.level[0], confidence), 1.0)
    detector.staleness[0] = min(detector.staleness[0] + detector.pace, 1.0)


@lean_kernel
def compute_max_prior_visits(detector: ChangeDetector) -> float:
    """Return the cap on a pair's prior visit count: the odds against a change in `detector`."""
    return float(max(1 / detector.level[0] - 1, _MIN_PRIOR_VISITS))


@lean_kernel
def compute_optimistic_value(detector: ChangeDetector, pair: int, state: int) -> float:
    """Return the value assumed for `pair` of `state` until the current task tries it.

    It rises with the change level to at least 0, the initial value without memory. An improvement
    in the task produces no residual, so it also rises with staleness. That rise is steep, which
    defers the search for improvements until the exploration steps would have amortised it.
    """
    max_value = max(detector.promised[state], 0.0) + _OPTIMISM_MARGIN * detector.span
    weight = max(detector.level[0], detector.staleness[0] ** 4)
    return float(detector.mean[pair] + weight * (max_value - detector.mean[pair]))
