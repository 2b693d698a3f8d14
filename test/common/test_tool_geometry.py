"""Tests the tool's sweep against a brute-force distance computation."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

from mtrl_ros.common.disc_sweep import compute_sample_point
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.tool_geometry import ToolGeometry
from mtrl_ros.planning.coverage.tour.grid import create_grid, rasterise_path

WINDOW = GridWindow(0.025, -13, 27, 50, 61)


@pytest.mark.parametrize("seed", range(8))
def test_sweep_equals_brute_force(seed):
    random = np.random.default_rng(seed)
    tool, window = ToolGeometry(random.uniform(0.08, 0.6)), WINDOW.coarsen(1 + seed % 2)
    centres = ndimage.binary_dilation(random.random(window.shape) < 0.004, iterations=1 + seed % 4)
    centres = np.pad(centres[2:-2, 2:-2], 2)
    samples = [
        compute_sample_point(window.row + row, window.column + column, window.cell_m)
        for row, column in np.ndindex(window.shape)
    ]
    distances_m = cdist(samples, window.compute_centres(*np.nonzero(centres))).min(axis=1)
    expected = (distances_m <= tool.width_m / 2).reshape(window.shape)
    assert centres.sum() < expected.sum() < expected.size
    assert np.array_equal(tool.rasterise_sweep(window, centres), expected)


def test_sweep_without_centres_is_empty():
    assert not ToolGeometry(0.3).rasterise_sweep(WINDOW, np.zeros(WINDOW.shape, bool)).any()


def test_path_through_centres_covers_their_sweep():
    """Otherwise floor would count as cleanable that no path can clean."""
    tool, centres = ToolGeometry(0.3), np.zeros(WINDOW.shape, bool)
    centres[20, 10:50] = True
    swept = tool.rasterise_sweep(WINDOW, centres)
    grid = create_grid(WINDOW, swept, tool.reach_m)
    rasterise_path(grid, WINDOW.compute_centres(*np.nonzero(centres)), 1)
    assert (grid.passes[swept] > 0).all()
    assert np.count_nonzero(grid.passes) == pytest.approx(swept.sum(), rel=0.02)
