"""Keepout zones: their cells, and a description of the zone that the robot is in."""

from collections.abc import Iterable

import numpy as np
import shapely

from mtrl_ros.common.arrays import Mask
from mtrl_ros.common.files import quote_value
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OCCUPIED, OccupancyMap
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.records.area import Access, Area
from mtrl_ros.mapping.bounds.shapes import rasterise_buffered_shape
from mtrl_ros.mapping.components import label_components


class KeepoutZones:
    """The `keep_out` areas, and a keepout mask's components, which are named by bounding box."""

    def __init__(self, mask: OccupancyMap | None, areas: Iterable[Area] = ()) -> None:
        self._mask = mask
        self._areas = [area for area in areas if area.rules.access is Access.KEEP_OUT]
        self._index = shapely.STRtree([area.shape for area in self._areas])
        self._mask_zone_name = ""

    def rasterise_zones(self, window: GridWindow) -> Mask:
        """Return the mask of the cells of `window` that lie in any zone."""
        in_keepout = (
            self._mask.compute_occupied_mask(window) if self._mask else np.zeros(window.shape, bool)
        )
        for area in self._areas:
            slices, in_area = rasterise_buffered_shape(area.shape, window)
            in_keepout[slices] |= in_area
        return in_keepout

    def describe_zone_at(self, pose: Pose) -> str:
        """Return a description of the zone that contains `pose`, or "" if there is none."""
        if self._areas and len(hits := self._index.query(shapely.Point(pose[:2]), "intersects")):
            return f"the keepout area {quote_value(self._areas[hits.min()].name)}"
        mask, position = self._mask, np.array([pose[:2]])
        if mask is None or mask.sample_points(position)[0] != OCCUPIED:
            self._mask_zone_name = ""
        elif not self._mask_zone_name:
            rows, columns = mask.compute_indices(position)
            labels = label_components(mask.cells == OCCUPIED)[0]
            zone = np.where(labels == labels[rows[0], columns[0]], np.int8(0), np.int8(OCCUPIED))
            low, high = OccupancyMap(zone, mask.resolution_m, mask.origin).compute_floor_bounds()
            corners = (f"({x:.2f}, {y:.2f})" for x, y in (low, high))
            self._mask_zone_name = "the keepout zone from {} to {}".format(*corners)
        return self._mask_zone_name
