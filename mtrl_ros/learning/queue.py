"""The priority queue of prioritized sweeping (Moore and Atkeson), and Tanaka and Yamamura's eq. 9.

The queue is an indexed binary min-heap, whose entries can be updated and removed. It is three
plain arrays, which Numba passes fastest: `keys` and `items` hold the heap from index 1, `items[0]`
is its length, and `slots[item]` is an item's heap index, or 0 if it is not queued.
"""

from typing import Any

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.kernels import lean_kernel

Queue = tuple[Floats, Ints, Ints]
# Unsigned indices avoid Numba's check for negative indices at every access.
_unsigned: Any = np.uint64
_ONE = _unsigned(1)


def create_queue(capacity: int) -> Queue:
    """Return an empty (keys, items, slots) for the items 0 to `capacity` - 1."""
    items = np.empty(capacity + 1, np.uint32)
    items[0] = 0
    return np.empty(capacity + 1), items, np.zeros(capacity, np.uint32)


@lean_kernel
def compute_priority(error: float, target_deviation: float, current_deviation: float) -> float:
    """Return eq. 9, the expected squared error of a backup whose Bellman error is `error`.

    With both deviations 0, it gives the same order as eq. 3.
    """
    return error**2 + target_deviation**2 + current_deviation**2


@lean_kernel
def push_item(keys: Floats, items: Ints, slots: Ints, item: int, key: float) -> None:
    """Insert `item` with `key`, or update its key if it is already queued."""
    index, length = _unsigned(slots[item]), _unsigned(items[0])
    if index == 0:
        index = items[0] = length + _ONE
    _sift_entry(keys, items, slots, index, item, key)


@lean_kernel
def remove_item(keys: Floats, items: Ints, slots: Ints, item: int) -> None:
    """Remove `item` if it is queued."""
    index, last = _unsigned(slots[item]), _unsigned(items[0])
    if index == 0:
        return
    # Sift the hole to the bottom without a data-dependent branch, then sift up the last entry.
    slots[item], items[0] = 0, last - _ONE
    while index + index < last:
        child = index + index + _unsigned(keys[index + index + _ONE] < keys[index + index])
        _move_entry(keys, items, slots, child, index)
        index = child
    if index < last:
        _sift_entry(keys, items, slots, index, items[last], keys[last])


@lean_kernel
def _sift_entry(keys: Floats, items: Ints, slots: Ints, index: int, item: int, key: float) -> None:
    while index > _ONE and keys[index >> _ONE] > key:
        _move_entry(keys, items, slots, index >> _ONE, index)
        index >>= _ONE
    length = _unsigned(items[0])
    while index + index <= length:
        child = (
            index + index + _unsigned(keys[min(index + index + _ONE, length)] < keys[index + index])
        )
        if keys[child] >= key:
            break
        _move_entry(keys, items, slots, child, index)
        index = child
    keys[index], items[index], slots[item] = key, item, index


@lean_kernel
def _move_entry(keys: Floats, items: Ints, slots: Ints, source: int, destination: int) -> None:
    item = items[source]
    keys[destination], items[destination], slots[item] = keys[source], item, destination
