"""Selects the floor to clean first from the remembered dirt. Masks are on lattice cells."""

import math

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.learning.routing import RouteValues
from mtrl_ros.mapping.components import label_components
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.costmap.lattice import STEP_M

# Tuned: a larger first pass collects more dirt early, and makes the whole clean longer.
# Fraction of the remembered dirt; today's is distributed slightly differently.
_DIRT_FIRST_FRACTION = 0.85
_MAX_FLOOR_FRACTION = 0.33
# Relative to the mean density. More uniform dirt is collected as fast by an ordinary tour.
_MIN_CONCENTRATION = 1.4
_PATCH_TIME_FACTOR = 1.7  # A patch's cleaning time over its ideal sweep time.
_PATCH_OVERHEAD_S = 3.0  # Detour time for each additional patch.
_SHRINK_FACTOR = 0.85  # Each candidate selection has this fraction of the previous one's floor.
_BLUR_CELLS = 1.0  # Gaussian sigma, which joins single dirty cells into patches.
_MIN_KNOWN_WEIGHT = 0.05  # Fades the density to zero far from any measured cell.


def smooth_dirt_density(dirt: Floats) -> Floats:
    """Return `dirt`, in grams per square metre, smoothed and with its NaN cells filled."""
    known = np.isfinite(dirt)
    total = ndimage.gaussian_filter(np.where(known, dirt, 0.0), _BLUR_CELLS)
    known_weight = ndimage.gaussian_filter(1.0 * known, _BLUR_CELLS)
    return np.asarray(total / np.maximum(known_weight, _MIN_KNOWN_WEIGHT))


def select_dirtiest_cells(density: Floats, remaining: Mask) -> Mask:
    """Return the cells of highest `density` that hold most of the dirt on `remaining` floor.

    The mask is empty if the dirt is so uniform that an ordinary tour does as well.
    """
    ranked = np.sort(density[remaining])[::-1]
    fractions = ranked.cumsum() / max(float(ranked.sum()), 1e-9)
    count = int(np.searchsorted(fractions, _DIRT_FIRST_FRACTION))
    count = min(count, int(_MAX_FLOOR_FRACTION * len(ranked)))
    if not count or fractions[count] <= _MIN_CONCENTRATION * count / len(ranked):
        return np.zeros_like(remaining)
    return np.asarray(density > ranked[count])


def select_cells_within_budget(
    costmap: Costmap, density: Floats, remaining: Mask, ends: tuple[Floats, Floats], time_s: float
) -> Mask:
    """Return the `remaining` cells with the most dirt, by `density`, that fit in `time_s`.

    The time includes the transit in `costmap` from `ends[0]` and on to `ends[1]`.
    """
    cell_s = (
        _PATCH_TIME_FACTOR * STEP_M**2 / (costmap.robot.cruise_m_s * costmap.robot.tool.width_m)
    )
    transit_s = _compute_times_from(costmap, ends[0]) + _compute_times_from(costmap, ends[1])
    ranked = np.sort(density[remaining])[::-1]
    best_mask = np.zeros_like(remaining)
    best_grams = 0.0
    count = min(time_s / cell_s, len(ranked) - 1)
    while count >= 1:
        labels, patch_count = label_components(remaining & (density >= ranked[int(count)]))
        patch_labels = np.arange(1, patch_count + 1)
        grams = ndimage.sum_labels(density, labels, patch_labels)
        # A speed-limited cell counts for more.
        cells = ndimage.sum_labels(costmap.slowdown, labels, patch_labels)
        transits_s = ndimage.minimum(transit_s, labels, patch_labels)
        chosen, sweep_s, farthest_s = np.zeros(patch_count + 1, bool), 0.0, 0.0
        for patch in np.argsort(-grams):
            extra_s = cells[patch] * cell_s + _PATCH_OVERHEAD_S * chosen.any()
            if sweep_s + extra_s + max(farthest_s, transits_s[patch]) <= time_s:
                chosen[patch + 1] = True
                sweep_s, farthest_s = sweep_s + extra_s, max(farthest_s, transits_s[patch])
        if (total := grams[chosen[1:]].sum()) > best_grams:
            best_mask, best_grams = chosen[labels], total
        count = math.floor(_SHRINK_FACTOR * count)
    return best_mask


def _compute_times_from(costmap: Costmap, point: Floats) -> Floats:
    """Return the time from `point` to each cell, or to a neighbour within the tool's reach."""
    lattice, times_s = costmap.lattice, np.full(costmap.lattice.window.shape, np.inf)
    if (state := lattice.find_nearest_states(costmap.field, point))[0] >= 0:
        values = RouteValues(lattice.graph, lattice.move_times_s, state)
        values.solve()
        times_s[lattice.rows, lattice.columns] = values.get_values()
    return np.asarray(ndimage.minimum_filter(times_s, 3))
