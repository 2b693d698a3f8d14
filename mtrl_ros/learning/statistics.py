"""Value statistics: the mean and deviation over past tasks (Tanaka and Yamamura, eq. 6 and 7)."""

import numpy as np

from mtrl_ros.common.arrays import Floats


def update_moments(
    weight: Floats, mean: Floats, deviation: Floats, observed: Floats, decay: float = 1.0
) -> tuple[Floats, Floats, Floats]:
    """Add one sample per cell to (`weight`, `mean`, `deviation`), and return the new arrays.

    NaN in `observed` leaves that cell unchanged; other samples must be finite. A cell of weight 0
    has no samples yet. Each new sample multiplies the weight of a cell's earlier samples by
    `decay`; with 1 this is exactly eq. 6 and 7.
    """
    is_observed = ~np.isnan(observed)
    has_samples = weight > 0
    decayed_weight = weight * decay
    new_weight = decayed_weight + 1
    old_mean = np.where(has_samples, mean, observed)
    residual = observed - old_mean
    # Welford's update. The sum of squares is recovered from the deviation, so it is not stored.
    squares = (
        np.where(has_samples, deviation, 0) ** 2
        * _compute_degrees_of_freedom(weight, decay)
        * decay
    )
    squares = squares + residual**2 * decayed_weight / new_weight
    variance = squares / np.maximum(_compute_degrees_of_freedom(new_weight, decay), 1e-6)
    return (
        np.where(is_observed, new_weight, weight),
        np.where(is_observed, old_mean + residual / new_weight, mean),
        np.where(is_observed, np.sqrt(variance), deviation),
    )


def _compute_degrees_of_freedom(weight: Floats, decay: float) -> Floats:
    """Return eq. 7's n - 1 for geometric weights w: sum(w) - sum(w²) / sum(w), in closed form."""
    return np.maximum(weight - 1, 0) * (2 / (1 + decay))
