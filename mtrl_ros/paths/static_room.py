"""Builds the static room model for offline planning, which no sensor will correct."""

import math
from dataclasses import replace

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.kernels import kernel
from mtrl_ros.common.occupancy import FREE, OccupancyMap
from mtrl_ros.common.records.job import Job
from mtrl_ros.common.robot import Robot
from mtrl_ros.common.zone import Zone
from mtrl_ros.exploration.explorer import ExplorerSettings, build_priors
from mtrl_ros.exploration.revalidation import RevalidationPolicy
from mtrl_ros.mapping.belief import RoomBelief
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.mapping.update import CELL_M, RoomUpdate, TileSelection
from mtrl_ros.memory.matching import check_map_matches
from mtrl_ros.memory.room_memory import RoomMemory


def build_offline_priors(
    robot: Robot, floor_map: OccupancyMap, job: Job, memory: RoomMemory | None
) -> Priors:
    """Return the priors for `job` on `floor_map` from `memory`, which may be None.

    Unlike in a real clean, nothing is revalidated: obstacles that are usually present are avoided.
    """
    if memory is None or not memory.layers:
        return Priors(areas=job.areas)
    check_map_matches(memory, floor_map)
    settings = ExplorerSettings()
    policy = RevalidationPolicy(
        robot, floor_map, settings.recheck_sessions, is_errand=True, areas=job.areas
    )
    return replace(
        build_priors(robot, settings, floor_map, job, memory),
        areas=job.areas,
        accepted=None,
        objects=tuple(map(policy.evaluate_track, memory.objects)),
        outlines=tuple(
            policy.evaluate_outline(outline, memory.objects) for outline in memory.outlines
        ),
    )


def build_static_room(
    robot: Robot, floor_map: OccupancyMap, keepout: OccupancyMap | None, job: Job, priors: Priors
) -> RoomUpdate:
    """Return the room for `job`, with all obstacles in `priors` and `floor_map` taken as certain.

    `RoomBelief` measures clearance to its cell centres and relies on the lidar to refine it, so
    here the clearance is reduced to the exact distance from the map's pixels.
    """
    belief = RoomBelief(robot, floor_map, keepout, job.dock, priors)
    belief.check_zone(Zone.from_job(job))
    update = belief.build_prior_update()
    window, selection = update.window, TileSelection(update.window, update.tiles)
    clearance_m = np.zeros(window.shape, np.float32)
    selection.write(clearance_m, update.clearance_m)
    clearance_m[floor_map.sample_window(window) != FREE] = 0
    centres = floor_map.compute_centres(*find_border_pixels(floor_map)) - window.corner
    _limit_clearance_to_squares(
        clearance_m, centres, floor_map.resolution_m / 2, floor_map.origin.yaw
    )
    cost = np.where(update.cost > 0, np.float32(np.inf), np.float32(0))
    return replace(update, clearance_m=selection.read(clearance_m), cost=cost)


def find_border_pixels(floor_map: OccupancyMap) -> tuple[Ints, Ints]:
    """Return the rows and columns of the non-free pixels adjacent to the floor of `floor_map`.

    The indices may be one pixel out of bounds.
    """
    free = np.pad(floor_map.cells == FREE, 1)
    rows, columns = np.nonzero(ndimage.binary_dilation(free) & ~free)
    return rows - 1, columns - 1


@kernel
def _limit_clearance_to_squares(
    clearance_m: Floats, centres: Floats, half_side_m: float, yaw: float
) -> None:
    """Lower `clearance_m` in place to the distance from squares at `centres`, rotated by `yaw`."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    radius_cells = int((clearance_m.max() + 2 * half_side_m) / CELL_M) + 1
    for index in range(len(centres)):
        x, y = centres[index, 0], centres[index, 1]
        row_0, column_0 = int(y / CELL_M), int(x / CELL_M)
        for row in range(max(row_0 - radius_cells, 0), min(row_0 + radius_cells, len(clearance_m))):
            line, dy = clearance_m[row], (row + 0.5) * CELL_M - y
            for column in range(
                max(column_0 - radius_cells, 0), min(column_0 + radius_cells, len(line))
            ):
                dx = (column + 0.5) * CELL_M - x
                u = max(abs(dx * cos + dy * sin) - half_side_m, 0.0)
                v = max(abs(dy * cos - dx * sin) - half_side_m, 0.0)
                if u * u + v * v < line[column] * line[column]:
                    line[column] = math.sqrt(u * u + v * v)
