"""Label images, which give the area that each cell of a map lies in."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely
from PIL import Image
from shapely.geometry.base import BaseGeometry

from mtrl_ros.common.arrays import Ints
from mtrl_ros.common.files import write_atomically
from mtrl_ros.common.occupancy import FREE, OccupancyMap
from mtrl_ros.common.records.area import Area


def find_free_cells(shape: BaseGeometry, floor_map: OccupancyMap) -> tuple[Ints, Ints]:
    """Return the rows and columns of the free cells of `floor_map` that lie in `shape`."""
    corners = floor_map.compute_indices(shapely.get_coordinates(shape))
    box = tuple(slice(max(indices.min(), 0), max(indices.max() + 1, 0)) for indices in corners)
    rows, columns = np.nonzero(floor_map.cells[box] == FREE)
    rows, columns = rows + box[0].start, columns + box[1].start
    shapely.prepare(shape)
    inside = shapely.intersects_xy(shape, *floor_map.compute_centres(rows, columns).T)
    return rows[inside], columns[inside]


def label_floor(floor_map: OccupancyMap, areas: Sequence[Area]) -> Ints:
    """Return, for each free cell of `floor_map`, its 1-based index in `areas`; 0 elsewhere."""
    labels = np.zeros(floor_map.cells.shape, np.uint8 if len(areas) < 256 else np.uint16)
    for label, area in enumerate(areas, 1):
        labels[find_free_cells(area.shape, floor_map)] = label
    return labels


def write_labels(path: Path, labels: Ints) -> None:
    """Write `labels` to `path` as a PNG image with the orientation of the map's image."""
    with write_atomically(path) as temporary_path:
        Image.fromarray(labels[::-1]).save(temporary_path, "PNG")
