"""How much floor a guess may hide. A small area has little to spare, as it is judged by itself."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import shapely
from scipy import ndimage

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.occupancy import FREE, OccupancyMap
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.records.area import UNASSIGNED_AREA, Area
from mtrl_ros.common.zone import rasterise_shape
from mtrl_ros.mapping.update import CELL_M

UNSWEPT_M = 0.05  # round an obstacle
_TRUSTED_SHARE, _TRUSTED_M2 = 0.02, 1.0  # with more, `done` might be far from true
# On a floor of this size, a guess of full reach that is wrong costs about half a point of coverage.
_FULL_REACH_M2 = 30.0
_LEAST_REACH = 0.2  # of the full one: little more than the touch itself
_AREA_CELL_M = 0.2  # fine enough to measure an area's floor


class AreaSizes:
    """Measures the areas' floor on the map, each when it is first asked about."""

    def __init__(self, areas: Sequence[Area], floor_map: OccupancyMap) -> None:
        self._areas, self._map = [each for each in areas if each.name != UNASSIGNED_AREA], floor_map
        self._index = shapely.STRtree([each.shape for each in self._areas])
        self._measured_m2: dict[int, float] = {}

    def floor_m2(self, point: Floats) -> float:
        """Of the smallest area that holds a point; infinite if none does."""
        found = self._index.query(shapely.Point(point), "intersects")
        return min(map(self._measure_m2, found), default=math.inf)

    def reach(self, point: Floats) -> float:
        """How far a guess there may extend from a touch, as a share of how far it may elsewhere."""
        return min(max(self.floor_m2(point) / _FULL_REACH_M2, _LEAST_REACH), 1.0)

    @cached_property
    def _bounds(self) -> GridWindow:
        return GridWindow.from_points(self._map.compute_floor_bounds(), _AREA_CELL_M)

    def _measure_m2(self, at: int) -> float:
        if at not in self._measured_m2:
            window = self._bounds.crop_to_points(self._areas[at].polygon, 0.0)
            points = window.compute_all_centres()[rasterise_shape(self._areas[at].shape, window)]
            self._measured_m2[at] = float(
                (self._map.sample_points(points) == FREE).sum() * _AREA_CELL_M**2
            )
        return self._measured_m2[at]


def most_trusted_m2(floor_m2: float) -> float:
    """The floor that may be left for what is avoided without being felt for."""
    return min(_TRUSTED_SHARE * floor_m2, _TRUSTED_M2)


def hidden_by(avoided: Mask) -> Mask:
    """The cells that the tool then misses."""
    return np.asarray(ndimage.binary_dilation(avoided, iterations=round(UNSWEPT_M / CELL_M)))
