"""Returns over multiple lookahead levels (Al-Dayaa and Megherbi)."""

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.kernels import lean_kernel


@lean_kernel
def printed_return(one_step_returns: Floats, weight: float) -> float:
    """Return the target of eq. 1 as printed in the paper, with λ = `weight`.

    `one_step_returns` holds eq. 4 for the next N moves. Later levels are not discounted, so values
    overshoot. It is used only to reproduce the paper.
    """
    total, factor = 0.0, 1.0
    for one_step_return in one_step_returns:
        total += (1 - weight) * factor * one_step_return
        factor *= weight
    return total + factor * one_step_returns[-1]


@lean_kernel
def n_step_return(
    successors: Ints,
    payoffs: Floats,
    values: Floats,
    greedy: Ints,
    stop: Mask,
    state: int,
    action: int,
    levels: int,
    discount: float,
) -> tuple[float, int]:
    """Return the n-step return of `action` in `state` followed by greedy moves, and the last state.

    The rollout ends after `levels` moves, in a `stop` state, or where `greedy` is -1, and is
    completed by that state's entry in `values`. Q* is thus its fixed point for any `levels`.
    """
    total, factor = 0.0, 1.0
    for _ in range(levels):
        total += factor * payoffs[state, action]
        factor *= discount
        state = successors[state, action]
        action = greedy[state]
        if action < 0 or stop[state]:
            break
    return total + factor * values[state], state
