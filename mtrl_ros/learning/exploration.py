"""Action selection: ε-greedy and DEVS (Tanaka and Yamamura, section V).

Randomness is passed in as uniform draws from [0, 1), so that the caller owns the generator.
"""

import math

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.kernels import lean_kernel

EPSILON_GREEDY, DEVS_E1, DEVS_E2, DEVS_SOFTMAX = range(4)
DEVS_POLICIES = {"e1": DEVS_E1, "e2": DEVS_E2, "softmax": DEVS_SOFTMAX}


@lean_kernel
def argmax(scores: Floats) -> int:
    """Return the index of the first maximum of `scores`."""
    best_index = 0
    for index in range(1, len(scores)):
        if scores[index] > scores[best_index]:
            best_index = index
    return best_index


@lean_kernel
def sample_boltzmann(scores: Floats, temperature: float, draw: float) -> int:
    """Sample an index by `draw`, with probability ∝ exp(`scores` / `temperature`) (eq. 10)."""
    best_index = argmax(scores)
    max_score, total = scores[best_index], 0.0
    for score in scores:
        total += math.exp((score - max_score) / temperature)
    draw *= total
    for index in range(len(scores)):
        draw -= math.exp((scores[index] - max_score) / temperature)
        if draw < 0:
            return index
    return best_index  # Reached only through rounding error.


@lean_kernel
def select_greedy(scores: Floats, draw: float) -> int:
    """Return the index of the maximum of `scores`, breaking ties uniformly by `draw`."""
    return sample_boltzmann(scores, 1e-300, draw)


@lean_kernel
def select_action(
    policy: int,
    values: Floats,
    deviations: Floats,
    epsilon: float,
    temperature: float,
    draws: Floats,
) -> int:
    """Return the action that `policy` selects in one state.

    Args:
        policy: EPSILON_GREEDY, DEVS_E1, DEVS_E2 or DEVS_SOFTMAX.
        values: Q of each action.
        deviations: s_Q of each action.
        epsilon: Probability of an exploration step.
        temperature: Temperature of DEVS_SOFTMAX.
        draws: Two uniform draws from [0, 1).
    """
    if policy == DEVS_SOFTMAX:
        return sample_boltzmann(deviations, temperature, draws[1])
    if draws[0] < epsilon:
        return (
            select_greedy(deviations, draws[1])
            if policy == DEVS_E1
            else int(draws[1] * len(values))
        )
    return select_greedy(deviations if policy == DEVS_E2 else values, draws[1])
