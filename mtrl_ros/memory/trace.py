"""A session's trace: its path, its floor raster, and its areas' polygons at that time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.area import Area
from mtrl_ros.mapping.statistics.layer_statistics import crop_to_finite
from mtrl_ros.memory.packing import pack_array, unpack_array, unpack_raster
from mtrl_ros.memory.records import SessionRecord, Summary
from mtrl_ros.memory.schema import Row

_MAX_PATH_POINTS = 20_000  # A longer path is downsampled, which bounds the file and the report.


@dataclass(frozen=True)
class Trace:
    """The stored geometry of one session."""

    summary: Summary
    path: Floats  # rows of t, x, y
    floor: Raster | None  # FloorState per cell, for a clean
    corners: Floats  # Rows of result index, x, y.

    def get_polygon(self, result_index: int) -> Floats:
        """Return the polygon (n, 2) of the result at `result_index`; empty if none was stored."""
        return self.corners[self.corners[:, 0] == result_index, 1:]


def trace_to_row(record: SessionRecord, areas: Sequence[Area]) -> Row:
    """Return the packed path, floor and polygons of `record`. `areas` gives the polygons."""
    path = record.path
    if len(path) > _MAX_PATH_POINTS:
        path = path[np.linspace(0, len(path) - 1, _MAX_PATH_POINTS).astype(int)]
    floor = record.floor and crop_to_finite(record.floor)
    polygons = {area.name: area.polygon for area in areas}
    corners = [
        np.insert(polygons[result.name].astype(float), 0, index, axis=1)
        for index, result in enumerate(record.summary.areas)
        if result.name in polygons
    ]
    return [
        _pack_points(path),
        pack_array(floor.values, floor.window) if floor else None,
        _pack_points(np.vstack(corners)) if corners else None,
    ]


def trace_from_row(summary: Summary, row: Row) -> Trace:
    """Build the trace of the session `summary` from its `row` of the traces table."""
    path, floor, corners = row[2:]
    return Trace(
        summary,
        unpack_array(path),
        unpack_raster(floor) if floor else None,
        unpack_array(corners) if corners else np.empty((0, 3)),
    )


def _pack_points(points: Floats) -> bytes:
    """Pack `points` rounded to 1/1024, about a millimetre, which compresses well."""
    return pack_array(np.round(points * 1024) / 1024)
