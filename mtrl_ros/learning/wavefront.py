"""The initial sweep from uninitialised values, as a wavefront that needs no heap.

No value has to rise, and eq. 9 is infinite for every state. States whose targets differ by less
than the cheapest move cannot improve each other, so a whole band is backed up in any order, as in
Dial's algorithm. Greedy actions are not recorded: that would need a branch, which is mispredicted
too often.
"""

from typing import Any

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.kernels import lean_kernel

_unsigned: Any = np.uint64  # Avoids Numba's check for negative indices.
_ONE = _unsigned(1)


@lean_kernel
def unravel_move(move: int, actions: tuple[int, ...]) -> tuple[int, int]:
    """Return the state and action of the flat index `move`, given `len(actions)` per state."""
    count = _unsigned(len(actions))
    return _unsigned(move) // count, np.int64(_unsigned(move) % count)  # type: ignore[return-value]


@lean_kernel
def propagate_wavefront(
    tables: Any, pending: Ints, count: int, band: Ints, start: int
) -> tuple[int, int]:
    """Back up states outwards from `pending[:count]` until `start` is reached, or all if it is -1.

    `pending` and the scratch array `band` need a capacity of the state count plus one. Returns
    the number of backups and the number of states still pending.
    """
    actions, first, arrivals, seconds, values, targets = tables
    pending_count, backups, limit_s, min_move_s = _unsigned(count), 0, 0.0, np.inf
    while pending_count and (start < 0 or values[start] == np.inf):
        # Each state is written to both lists and counted in one: no branch to mispredict.
        kept_count = band_count = _unsigned(0)
        for index in range(pending_count):
            state = band[band_count] = pending[kept_count] = pending[index]
            in_band = _unsigned(targets[state] <= limit_s)
            band_count, kept_count = band_count + in_band, kept_count + _ONE - in_band
        pending_count = kept_count
        for index in range(band_count):
            state = band[index]
            value = values[state] = targets[state]
            for arrival in range(first[state], first[state + _ONE]):
                predecessor = unravel_move(arrivals[arrival], actions)[0]
                target, old_target = value + seconds[arrivals[arrival]], targets[predecessor]
                targets[predecessor], pending[pending_count] = min(target, old_target), predecessor
                pending_count += _unsigned(target < old_target) & _unsigned(
                    old_target == values[predecessor]
                )
        # Too wide a band only causes repeated backups, so a sample of the move costs suffices.
        for arrival in range(first[band[0]], first[band[0] + _ONE]):
            min_move_s = min(min_move_s, seconds[arrivals[arrival]])
        backups += int(np.int64(band_count))
        limit_s = (
            limit_s + min_move_s
            if band_count and min_move_s < np.inf
            else _find_min_target(targets, pending, pending_count)
        )
    return backups, np.int64(pending_count)  # type: ignore[return-value]


@lean_kernel
def _find_min_target(targets: Floats, states: Ints, count: int) -> float:
    minimum = np.inf
    for index in range(count):
        minimum = min(minimum, targets[states[index]])
    return minimum
