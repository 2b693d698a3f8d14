"""Builds the initial evidence grid from the map, the keepouts and the priors."""

import math

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import FREE, OccupancyMap
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.mapping.bounds.keepouts import KeepoutZones
from mtrl_ros.mapping.cells import (
    COARSE,
    FORBIDDEN,
    FREE_ODDS,
    KEEPOUT,
    NEEDS_CLEARANCE,
    OFF_MAP,
    PARTITION,
    REMEMBERED,
    SOLID_ODDS,
    VACATED,
    EvidenceGrid,
    downsample_any,
    upsample_mask,
)
from mtrl_ros.mapping.components import label_components
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.mapping.update import CELL_M, TILE

FURNITURE_DEPTH_M = 1.2  # Floor may be discovered up to this far behind the map's edges.
_MAX_BRIDGED_M = 0.5  # Floor beyond a wall or a closed door of this thickness counts as connected.
_START_TOLERANCE_M = 0.5  # The dock may be mapped as an obstacle.
# An obstacle that is at most this thick and more than this long is a wall, and not furniture.
_PARTITION_THICKNESS_M, _PARTITION_LENGTH_M = 0.3, 0.5
# A lidar maps a surface up to about 0.2 m thick. An obstacle that contains a disc of this radius
# has a filled interior, so it was drawn.
_FILLED_RADIUS_M = 0.12


def build_static_layer(
    floor_map: OccupancyMap,
    keepout: OccupancyMap | None,
    start: Pose,
    radius_m: float,
    priors: Priors,
) -> tuple[GridWindow, EvidenceGrid]:
    """Return a window around the floor that is connected to `start`, and its initial evidence.

    Args:
        floor_map: The occupancy map.
        keepout: A keepout mask, or None.
        start: The robot's pose. The cells within `radius_m` of it count as floor.
        radius_m: The body's inscribed radius.
        priors: Remembered obstacles, accepted floor and the job's areas.

    Raises:
        MtrlError: `start` is not on the map's free floor.
    """
    floor_points = _find_connected_floor(floor_map, start)
    if accepted := priors.accepted:
        floor_points = np.vstack(
            (floor_points, accepted.window.compute_centres(*np.nonzero(accepted.values == 1)))
        )
    tiles = GridWindow.from_points(floor_points, CELL_M * TILE, FURNITURE_DEPTH_M)
    window = tiles.subdivide(TILE)
    occupied = floor_map.compute_occupied_mask(window)
    mapped = (floor_map.sample_window(window) == FREE) & ~occupied
    if accepted:
        mapped |= accepted.sample_window(window) == 1
    far = np.ones(window.coarsen(COARSE).shape, bool)
    far[window.coarsen(COARSE).compute_indices(floor_points)] = False
    far = upsample_mask(
        ndimage.distance_transform_edt(far) * CELL_M * COARSE > FURNITURE_DEPTH_M, COARSE
    )

    flags = np.zeros(window.shape, np.uint16)
    flags[far] = FORBIDDEN
    flags[~mapped] |= OFF_MAP
    is_drawn = _find_filled_obstacles(occupied) & ~mapped
    if floor_map.sample_points(np.array([start[:2]]))[0] != FREE:  # the obstacle is the dock
        is_drawn &= ~window.compute_disc_mask(np.array(start[:2]), _START_TOLERANCE_M)
    flags[is_drawn | _find_partitions(mapped, occupied)] |= PARTITION
    # The dock may be mapped as an obstacle.
    footprint = window.crop_to_points(np.array([start[:2]]), radius_m)
    flags[window.get_slices(footprint)][
        footprint.compute_disc_mask(np.array(start[:2]), radius_m)
    ] |= VACATED
    if (kept_out := KeepoutZones(keepout, priors.areas).rasterise_zones(window)).any():
        # Dilate by one cell, since clearance is measured to cell centres and the pose has an error.
        flags[ndimage.maximum_filter(kept_out, 3)] |= KEEPOUT | FORBIDDEN
    if priors.edges:
        flags[priors.edges.sample_window(window) >= 0.5] |= REMEMBERED
    free = mapped & ~far
    if priors.tall:
        tall_prior = priors.tall.sample_window(window)
        free = np.where(np.isnan(tall_prior), free, tall_prior < 0.5)
    return window, EvidenceGrid(
        odds=np.where(free, np.int8(FREE_ODDS), np.int8(SOLID_ODDS)),
        hits=np.zeros((*window.shape, 3), np.float32),
        last_scan=np.zeros(window.shape, np.int32),
        flags=flags,
        tile_flags=np.full(tiles.shape, NEEDS_CLEARANCE, np.uint8),
    )


def _find_connected_floor(floor_map: OccupancyMap, start: Pose) -> Floats:
    """Return the centres of the free cells connected to `start`, across doors and thin walls."""
    floor_map = floor_map.crop()
    free = floor_map.cells == FREE
    dilated = ndimage.maximum_filter(
        free, size=2 * math.ceil(_MAX_BRIDGED_M / 2 / floor_map.resolution_m) + 1
    )
    rows, columns = np.nonzero(free)
    points = floor_map.compute_centres(rows, columns)
    distances_m = np.hypot(*(points - start[:2]).T)
    if not len(points) or distances_m.min() > _START_TOLERANCE_M:
        raise MtrlError(f"the start ({start.x:.2f}, {start.y:.2f}) is not on the map's free floor")
    labels = ndimage.label(dilated)[0][rows, columns]
    return np.asarray(points[labels == labels[distances_m.argmin()]])


def _find_filled_obstacles(occupied: Mask) -> Mask:
    """Return the cells of `occupied` that belong to a block with a filled interior."""
    radius_cells = _FILLED_RADIUS_M / CELL_M
    offsets = np.arange(-int(radius_cells), int(radius_cells) + 1)
    interior = ndimage.binary_erosion(occupied, np.hypot(offsets, offsets[:, None]) <= radius_cells)
    # A square restores the block's corners too, and takes at most a cell of an adjoining outline.
    return np.asarray(ndimage.maximum_filter(interior, 2 * math.ceil(radius_cells) + 1) & occupied)


def _find_partitions(floor: Mask, occupied: Mask) -> Mask:
    """Return the long, thin obstacles with floor on both sides, found at half the resolution."""
    cell_m, all_floor = 2 * CELL_M, ~downsample_any(~floor, 2)
    size = round(_PARTITION_THICKNESS_M / cell_m) + 1
    closed = ndimage.minimum_filter(ndimage.maximum_filter(all_floor, size), size)
    labels, _ = label_components(closed & ~all_floor & downsample_any(occupied, 2))
    sides = [max(y.stop - y.start, x.stop - x.start) for y, x in ndimage.find_objects(labels)]
    is_long = np.array([0, *sides]) * cell_m > _PARTITION_LENGTH_M
    return np.asarray(upsample_mask(is_long[labels], 2) & ~floor)
