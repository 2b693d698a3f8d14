"""The persistence model behind all forgetting.

Each feature of a room has latent parameters, such as its probability of being present. Between two
sessions, these are redrawn from the prior with a small probability.
"""

import math

from mtrl_ros.common.arrays import Floats

CHANGE_RATE = 0.0225  # Probability per session, for a half-life of a month of daily jobs.
# Factor applied to an observation's weight at each newer observation. A running mean tracks best
# when its gain is the square root of drift over noise, as in a steady-state Kalman filter.
DECAY = 1 - math.sqrt(CHANGE_RATE)
_MIN_RETAINED_PROBABILITY = 0.08  # Features less likely than this to be observed again are dropped.


def compute_survival[Number: (float, Floats)](
    sessions: Number, change_rate: Number | float = CHANGE_RATE
) -> Number:
    """Return the probability of no change in `sessions` sessions, at `change_rate` per session."""
    return (1 - change_rate) ** sessions  # type: ignore[return-value]


def decay_to_prior(belief: Floats, prior: Floats, sessions: Floats, change_rate: Floats) -> Floats:
    """Return the distribution `belief`, relaxed towards `prior` over `sessions` unobserved ones."""
    return prior + compute_survival(sessions, change_rate) * (belief - prior)


def should_retain(age: float, hit_fraction: float = 1.0) -> bool:
    """Return whether to keep a feature last observed `age` sessions ago.

    `hit_fraction` is the fraction of the observations in which it was present.
    """
    return bool(hit_fraction * compute_survival(float(age)) >= _MIN_RETAINED_PROBABILITY)
