"""The storage format of a layer's statistics, and their update with one session.

A stored layer is a raster whose `values` has a leading axis of five planes: weight, mean,
deviation, the last observation, and its update index. The update index counts the sessions
that updated the memory; the file and the messages call it `lesson`.
"""

from dataclasses import dataclass

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.learning.persistence import DECAY
from mtrl_ros.learning.statistics import update_moments

MAX_VALUES = 100_000_000  # per layer: 400 MB of float32
_PLANE_COUNT = 5  # See the module docstring.


@dataclass(frozen=True)
class LayerStatistics:
    """Per-cell statistics of one layer. All arrays have the shape of that layer's values.

    Only the sessions that observed a cell count for it, and recent ones have more weight.
    """

    window: GridWindow
    weight: Floats  # the sum of the sessions' weights; 0 where nothing was ever observed
    mean: Floats  # NaN where nothing was ever observed, as are the arrays below
    deviation: Floats
    last: Floats  # the latest observation
    age: Floats  # sessions since then; 0 if the latest session observed the cell

    @property
    def latest(self) -> Raster:
        return Raster(self.window, self.last)


def get_latest_raster(layer: LayerStatistics | None) -> Raster | None:
    """Return the last observations of `layer`, or None if `layer` is None."""
    return layer.latest if layer else None


def decode_statistics(stored: Raster, update_count: int) -> LayerStatistics:
    """Decode the layer `stored`, reusing and modifying its arrays.

    Ages are relative to `update_count`, the room's latest update index.
    """
    weight, mean, deviation, last, update_index = stored.values
    np.fmax(weight, 0, out=weight)
    return LayerStatistics(
        stored.window, weight, mean, deviation, last, update_count - update_index
    )


def crop_to_finite(observed: Raster) -> Raster | None:
    """Return `observed` as float32, cropped to its finite values; None if it has none."""
    if observed.values.shape[:2] != observed.window.shape or not observed.window.cell_m > 0:
        raise MtrlError(f"values of shape {observed.values.shape} do not fit {observed.window}")
    finite = np.abs(observed.values) < 1e15  # Their squares must also fit in float32.
    known = np.asarray(finite.any(axis=tuple(range(2, finite.ndim))))
    rows, columns = np.flatnonzero(known.any(axis=1)), np.flatnonzero(known.any(axis=0))
    if not len(rows):
        return None
    full_window = observed.window
    row, column = int(full_window.row + rows[0]), int(full_window.column + columns[0])
    window = GridWindow(
        full_window.cell_m, row, column, int(np.ptp(rows)) + 1, int(np.ptp(columns)) + 1
    )
    slices = full_window.get_slices(window)
    values = np.where(finite[slices], observed.values[slices], np.nan)
    return Raster(window, values.astype(np.float32))


def update_statistics(stored: Raster | None, observed: Raster, update_index: int) -> Raster:
    """Return the layer `stored` updated with `observed`, a result of `crop_to_finite`.

    `stored` is None for a new layer. The observed cells are stamped with `update_index`.
    """
    channels = observed.values.shape[2:]
    if stored is not None and stored.values.shape[3:] != channels:
        stored = None  # The channel layout changed, so start again.
    if stored is not None and stored.window.cell_m != observed.window.cell_m:
        stored = _resample_planes(stored, observed.window.cell_m)
    window = observed.window if stored is None else stored.window.union(observed.window)
    shape = (_PLANE_COUNT, *window.shape, *channels)
    if np.prod(shape, dtype=float) > MAX_VALUES:
        raise MtrlError(f"a layer of {window.columns} by {window.rows} cells is too large to keep")
    planes = np.full(shape, np.nan, np.float32)
    if stored is not None:
        rows, columns = window.get_slices(stored.window)
        planes[:, rows, columns] = stored.values
    is_observed = ~np.isnan(observed.values)
    samples = observed.values[is_observed]
    weight, mean, deviation, last, last_update = (
        plane[window.get_slices(observed.window)] for plane in planes
    )
    weight[is_observed], mean[is_observed], deviation[is_observed] = update_moments(
        np.nan_to_num(weight[is_observed]),
        mean[is_observed],
        deviation[is_observed],
        samples,
        DECAY,
    )
    last[is_observed], last_update[is_observed] = samples, update_index
    return Raster(window, planes)


def _resample_planes(stored: Raster, cell_m: float) -> Raster:
    old_window, window = stored.window, stored.window.resample(cell_m)
    return Raster(
        window,
        np.stack([Raster(old_window, plane).sample_window(window) for plane in stored.values]),
    )
