"""Extrapolates the traction measured along driven tracks to the surrounding floor."""

import numpy as np
from scipy import ndimage

from mtrl_ros.common.occupancy import FREE, OCCUPIED, OccupancyMap
from mtrl_ros.common.raster import Raster
from mtrl_ros.mapping.statistics.layer_statistics import LayerStatistics

_EXTRAPOLATION_M = 2.0  # Distance over which a measurement applies: about a corridor's width.
_FULL_TRACTION_THRESHOLD = 0.9  # A mean between this and 1 is due to an outlier.
# Prior area of full traction, so that one carpet does not dominate the estimate.
_PRIOR_FAST_AREA_M2 = 20.0


def extrapolate_traction(traction: LayerStatistics, floor_map: OccupancyMap) -> Raster:
    """Return a raster in which each cell has the mean `traction` of the nearest measured cell.

    A cell is NaN if there is none within 2 m, or if that cell is slow and behind a wall of
    `floor_map`.
    """
    radius_cells = round(_EXTRAPOLATION_M / traction.window.cell_m)
    window = traction.window.pad(radius_cells)
    measured = Raster(traction.window, traction.mean).sample_window(window)
    distance_cells, nearest = ndimage.distance_transform_edt(
        np.isnan(measured), return_indices=True
    )
    estimate = np.where(distance_cells <= radius_cells, measured[tuple(nearest)], np.nan)
    estimate[estimate > _FULL_TRACTION_THRESHOLD] = 1
    slow = np.nonzero((estimate < 1) & (distance_cells > 0))
    positions = window.compute_centres(*slow)
    track_positions = window.compute_centres(*(index[slow] for index in nearest))
    occluded = np.zeros(len(positions), bool)
    for fraction in np.linspace(0, 1, 2 * radius_cells + 1)[1:-1]:
        occluded |= (
            floor_map.sample_points(positions + fraction * (track_positions - positions))
            == OCCUPIED
        )
    estimate[slow[0][occluded], slow[1][occluded]] = np.nan
    return Raster(window, estimate)


def estimate_unvisited_slowdown(
    estimate: Raster, floor_map: OccupancyMap, payback_sessions: float
) -> float:
    """Return the expected relative extra time on unvisited floor, from the traction `estimate`.

    Only free cells of `floor_map` count. More `payback_sessions` lower it, to favour exploration.
    """
    known = np.nonzero(estimate.values > 0)
    traction = estimate.values[known][
        floor_map.sample_points(estimate.window.compute_centres(*known)) == FREE
    ]
    slow = traction[traction < 1]
    if not len(slow):
        return 0.0
    probability = len(slow) / (len(traction) + _PRIOR_FAST_AREA_M2 / estimate.window.cell_m**2)
    # Traction is static, so the cost of one traversal is amortised over `payback_sessions`.
    probability /= 1 + payback_sessions * (1 - probability)
    return float(probability * (1 / slow - 1).mean())
