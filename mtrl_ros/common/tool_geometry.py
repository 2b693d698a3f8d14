"""The shape of the cleaning tool."""

from dataclasses import dataclass

import numpy as np

from mtrl_ros.common.arrays import Mask
from mtrl_ros.common.raster import GridWindow


@dataclass(frozen=True)
class ToolGeometry:
    """The tool's shape in the base frame: a disc around the centre of rotation."""

    width_m: float  # The width of the strip that is cleaned on a straight line.

    @property
    def reach_m(self) -> float:
        """The maximum distance from the robot's centre at which the tool cleans."""
        return self.width_m / 2

    def rasterise_sweep(self, window: GridWindow, centres: Mask) -> Mask:
        """Return the cells that the tool covers while the robot's centre visits `centres`.

        Both are masks on `window`. Pad the window, since `centres` in its outermost cells are
        ignored. A cell counts as covered if its sample point is; see `disc_sweep`.
        """
        # Imported on first use, so that nodes which never call this do not load Numba.
        from mtrl_ros.common.disc_sweep import sweep_disc

        swept = np.zeros(window.shape, bool)
        sweep_disc(centres, window.row, window.column, window.cell_m, self.reach_m, swept)
        return swept
