"""The order and direction of strokes, by simulated annealing over 2-opt and Or-opt moves.

Stroke k has the ends 2k and 2k + 1. The two ends after the strokes' are the start and the finish.
A tour lists the ends as they are passed, so a link joins positions 2i and 2i + 1.
"""

import math

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.kernels import kernel, lean_kernel, unsigned

# These three are tuned: more of each finds slightly shorter tours, for more CPU time.
_NEIGHBOUR_COUNT = 10  # A move joins an end to one of this many nearest ends.
_MAX_DROP_RUN = 6  # Consecutive strokes that may be dropped together.
# The move count is quadratic in the ends, and linear for large tours.
_MOVES_PER_PAIR, _MAX_MOVES_PER_END = 4, 800
_INITIAL_TEMPERATURE_S = 0.7  # About one turn's time, so that the initial order is not lost.
_ROUNDING_S = 1e-4  # The table is float32, so a smaller gain may be a rounding error.
_EXPONENTIAL_DRAWS = -np.log((np.arange(1024) + 0.5) / 1024)  # a table is faster than a logarithm


def find_tour(link_s: Floats, ordered_count: int, seed: int) -> Ints:
    """Return a short tour for the link times `link_s`, by annealing with the random `seed`.

    The first `ordered_count` strokes are already in a good order and direction.
    """
    count = len(link_s) - 2
    tour = _insert_strokes(link_s, ordered_count)
    if count > 0:
        moves = count * min(_MOVES_PER_PAIR * count, _MAX_MOVES_PER_END)
        tour = _anneal_tour(
            link_s, _find_neighbours(link_s), tour, moves, _INITIAL_TEMPERATURE_S, seed
        )
    return tour


@kernel
def drop_unprofitable_strokes(link_s: Floats, tour: Ints, profit_s: Floats) -> Ints:
    """Remove runs of strokes from `tour` whose links cost more than their `profit_s`."""
    tour, length = tour.copy(), len(tour)
    while True:
        best_s, best_first, best_last = 0.0, 0, 0
        for first in range(0, length - 2, 2):
            cost_s = float(link_s[tour[first], tour[first + 1]])
            for last in range(first + 2, min(first + 2 * _MAX_DROP_RUN + 2, length), 2):
                cost_s += link_s[tour[last], tour[last + 1]] - profit_s[tour[last] // 2]
                saved_s = cost_s - link_s[tour[first], tour[last + 1]]
                if saved_s > best_s:
                    best_s, best_first, best_last = saved_s, first, last
        if best_s <= 0:
            return tour[:length]
        length -= best_last - best_first
        for position in range(best_first + 1, length):
            tour[position] = tour[position + best_last - best_first]


@kernel
def _find_neighbours(link_s: Floats) -> Ints:
    """Return the nearest ends of each end, in order, by a partial insertion sort."""
    width = min(_NEIGHBOUR_COUNT, len(link_s))
    neighbours = np.empty((len(link_s), width), np.int64)
    for end in range(len(link_s)):
        for other in range(len(link_s)):
            rank = min(other, width)
            while rank > 0 and link_s[end, other] < link_s[end, neighbours[end, rank - 1]]:
                if rank < width:
                    neighbours[end, rank] = neighbours[end, rank - 1]
                rank -= 1
            if rank < width:
                neighbours[end, rank] = other
    return neighbours


@kernel
def _insert_strokes(link_s: Floats, ordered_count: int) -> Ints:
    """Build a tour by cheapest insertion of the strokes after the first `ordered_count`."""
    end_count = len(link_s) - 2
    tour = np.empty(end_count + 2, np.int64)
    for i in range(2 * ordered_count):
        tour[i + 1] = i
    tour[0], tour[2 * ordered_count + 1] = end_count, end_count + 1
    for first in range(2 * ordered_count, end_count, 2):
        best_cost, best_index, entry = math.inf, 0, first
        for i in range(0, first + 1, 2):
            for end in (first, first + 1):
                cost = link_s[tour[i], end] + link_s[end ^ 1, tour[i + 1]]
                if cost - link_s[tour[i], tour[i + 1]] < best_cost:
                    best_cost, best_index, entry = cost - link_s[tour[i], tour[i + 1]], i, end
        for i in range(first + 1, best_index, -1):
            tour[i + 2] = tour[i]
        tour[best_index + 1], tour[best_index + 2] = entry, entry ^ 1
    return tour


@lean_kernel
def _reverse_span(tour: Ints, position: Ints, first_link: int, second_link: int) -> None:
    """Reverse `tour` between two links, each given by the position at which it begins."""
    low, high = min(first_link, second_link) + 1, max(first_link, second_link)
    while low < high:
        tour[low], tour[high] = tour[high], tour[low]
        position[tour[low]], position[tour[high]] = low, high
        low, high = low + 1, high - 1


@kernel
def _anneal_tour(
    link_s: Floats, neighbours: Ints, tour: Ints, move_count: int, temperature_s: float, seed: int
) -> Ints:
    """Return the best tour found by annealing `tour` for `move_count` moves.

    Each move joins an end to one of its `neighbours`, and reconnects with two or three new links.
    """

    def get_link_s(end: int, other_end: int) -> np.float32:
        return np.float32(link_s[unsigned(end), unsigned(other_end)])

    position = np.empty(len(tour), np.int64)
    for index in range(len(tour)):
        position[tour[index]] = index
    best, excess = tour.copy(), 0.0
    # The multiplier is 2^64 over the golden ratio, which spreads a small seed over all the bits.
    bits = np.uint64(seed + 1) * np.uint64(0x9E3779B97F4A7C15)
    for move in range(move_count):
        bits ^= bits << np.uint64(13)  # xorshift: one draw serves the whole move
        bits ^= bits >> np.uint64(7)
        bits ^= bits << np.uint64(17)
        draw = int(np.int64(bits >> np.uint64(1)))
        first = (draw & 0xFFFF) * len(tour) >> 16
        second = position[neighbours[tour[first], (draw >> 16 & 0xFF) * neighbours.shape[1] >> 8]]
        i, j = min(first, second) & -2, max(first, second) & -2
        if i == j:
            continue
        threshold = (
            temperature_s * (1 - move * (1 / move_count)) * _EXPONENTIAL_DRAWS[draw >> 24 & 0x3FF]
        )
        delta = get_link_s(tour[i], tour[j]) + get_link_s(tour[i + 1], tour[j + 1])
        delta -= get_link_s(tour[i], tour[i + 1]) + get_link_s(tour[j], tour[j + 1])
        if (first ^ second) & 1 == 0 and delta < threshold:
            _reverse_span(tour, position, i, j)
        else:
            third = (
                position[
                    neighbours[tour[second ^ 1], (draw >> 40 & 0xFF) * neighbours.shape[1] >> 8]
                ]
                & -2
            )
            if third in (i, j):
                continue
            i, j, k = min(i, third), i + j + third - min(i, third) - max(j, third), max(j, third)
            a, b, c, d, e, f = tour[i], tour[i + 1], tour[j], tour[j + 1], tour[k], tour[k + 1]
            options = (
                get_link_s(a, c)
                + get_link_s(b, e)
                + get_link_s(d, f),  # both parts reversed in place
                get_link_s(a, d) + get_link_s(e, b) + get_link_s(c, f),  # swapped
                get_link_s(a, e)
                + get_link_s(d, b)
                + get_link_s(c, f),  # swapped, the second reversed
                get_link_s(a, d)
                + get_link_s(e, c)
                + get_link_s(b, f),  # swapped, the first reversed
            )
            min_cost = min(options)
            delta = min_cost - get_link_s(a, b) - get_link_s(c, d) - get_link_s(e, f)
            if delta >= threshold:
                continue
            variant = (
                0
                if min_cost == options[0]
                else 1
                if min_cost == options[1]
                else 2 + (min_cost < options[2])
            )
            if variant != 3:
                _reverse_span(tour, position, i, j)
            if variant != 2:
                _reverse_span(tour, position, j, k)
            if variant != 0:
                _reverse_span(tour, position, i, k)
        excess += float(delta)
        if excess < -_ROUNDING_S:
            excess = 0.0
            for index in range(len(tour)):
                best[index] = tour[index]
    return best
