"""Rasterisation of shapes."""

import numpy as np
import pytest
import shapely

from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.zone import rasterise_shape


@pytest.mark.parametrize("seed", range(20))
def test_mask_contains_cells_with_centre_inside_shape(seed):
    rng = np.random.default_rng(seed)
    corners = rng.integers(-200, 200, (7, 2)) * 0.0125  # Some lie exactly on cell centres.
    shape = shapely.make_valid(shapely.Polygon(corners))
    window = GridWindow(0.025, -90, -70, *rng.integers(0, 200, 2).tolist())
    assert np.array_equal(
        rasterise_shape(shape, window),
        shapely.contains_xy(shape, *window.compute_all_centres().T).T,
    )
