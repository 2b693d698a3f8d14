"""Generates seeded errand worlds, each with its own layout, map frame and door statistics."""

import math
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice, pairwise, product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Mask
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap
from mtrl_ros.common.raster import EIGHT_CONNECTIVITY, GridWindow
from mtrl_ros.sim.objects import Box, Day, Disc, WorldObject
from mtrl_ros.sim.scene import Scene, WallField
from mtrl_ros.sim.world import World

_DEFAULT_DAY_COUNT, _WALL_THICKNESS_M, _MAP_CELL_M = 20, 0.1, 0.05
_MONDAY = datetime(2027, 3, 1)
# A third of the doors are closed, with a few exceptions each day.
_PATTERN_CHANCES = (0.03, 0.03, 0.97)


class FloorSpec(NamedTuple):
    """The door and carpet statistics of one type of floor."""

    # The probabilities of being closed that a corridor's door can have.
    closed_probabilities: tuple[float, ...]
    carpet_fraction: float = 0.0  # Fraction of the corridors that have a carpet.
    # Returns the index of the active door pattern from the day's index, its start time and a
    # uniform sample in [0, 1).
    select_pattern: Callable[[int, datetime, float], int] | None = None
    day_count: int = _DEFAULT_DAY_COUNT


FLOOR_TYPES = {
    "habits": FloorSpec((0.0, 0.0, 0.05, 0.1, 0.5, 0.9, 0.9), 0.3),
    # Identical, independent doors: one day does not predict the next.
    "chance": FloorSpec((0.15,)),
    "clutter": FloorSpec((0.0,)),  # No closed doors, only trolleys.
    "together": FloorSpec(_PATTERN_CHANCES, 0.0, lambda _, __, draw: int(3 * draw), 30),
    "shifts": FloorSpec(_PATTERN_CHANCES, 0.0, lambda _, time, __: time.hour // 8, 30),
    "weekends": FloorSpec(_PATTERN_CHANCES, 0.0, lambda _, time, __: time.weekday() // 5, 30),
    # A new pattern every 12 days.
    "rebuilt": FloorSpec(_PATTERN_CHANCES, 0.0, lambda day, _, __: day // 12, 30),
}
_Corner = tuple[int, int]


def generate_floor(floor_type: str, seed: int) -> World:
    """Return a grid of corridors with doors, carpets and trolleys. Every errand is feasible.

    `floor_type` is a key of `FLOOR_TYPES`. An odd `seed` also rotates the map frame.
    """
    rng = np.random.default_rng(seed)
    probabilities, carpet_fraction, select_pattern, day_count = FLOOR_TYPES[floor_type]
    width_m = rng.uniform(1.1, 2.4)
    xs, ys = (np.r_[0, rng.uniform(4.5, 8, count).cumsum()] for count in (3, rng.integers(2, 4)))
    corners = list(product(range(len(xs)), range(len(ys))))
    corridors = [(a, b) for a, b in product(corners, corners) if a < b and math.dist(a, b) == 1]
    goals = {"far": corners[-1], "side": (len(xs) - 1, 1)}

    def get_position(corner: _Corner) -> tuple[float, float]:
        return float(xs[corner[0]]), float(ys[corner[1]])

    def interpolate_pose(
        corridor: tuple[_Corner, _Corner], fraction: float, lateral_m: float = 0.0
    ) -> Pose:
        (x0, y0), (x1, y1) = map(get_position, corridor)
        start = Pose(x0, y0, math.atan2(y1 - y0, x1 - x0))
        return start.compose(Pose(fraction * math.hypot(x1 - x0, y1 - y0), lateral_m))

    def find_reachable(closed: Mask) -> set[_Corner]:
        return _find_connected_corners([corridors[index] for index in np.flatnonzero(~closed)])

    fixed, doors = _build_walls(xs.tolist(), ys.tolist(), width_m), []
    for corridor in corridors:
        x, y, yaw = interpolate_pose(corridor, rng.uniform(0.3, 0.7))
        doors.append(WorldObject("tall", Box(x, y, 0.06, width_m, yaw)))
        if rng.random() < carpet_fraction:
            x, y, yaw = interpolate_pose(corridor, 0.5)
            length_m = 0.8 * (math.dist(*map(get_position, corridor)) - width_m)
            fixed.append(
                WorldObject("slow", Box(x, y, length_m, width_m, yaw), rng.uniform(0.3, 0.6))
            )
    patterns, days = [rng.choice(probabilities, len(corridors))], list[Day]()
    if select_pattern:  # Sample three door patterns that leave both goals reachable.
        candidates = (rng.choice(probabilities, len(corridors)) for _ in range(1000))
        patterns = list(
            islice(
                (
                    candidate
                    for candidate in candidates
                    if find_reachable(candidate > 0.5) >= {*goals.values()}
                ),
                3,
            )
        )
    for attempt in range(1000 * day_count):
        start_time, pattern = None, patterns[0]
        if select_pattern:
            start_time = _MONDAY + timedelta(len(days), minutes=int(rng.integers(24 * 60)))
            pattern = patterns[select_pattern(len(days), start_time, rng.random())]
        closed = rng.random(len(corridors)) < pattern * 0.9999**attempt
        errand = "far" if rng.random() < 0.7 else "side"
        if goals[errand] not in find_reachable(closed):
            continue
        objects = [door for door, is_closed in zip(doors, closed, strict=True) if is_closed]
        for index in rng.permutation(len(corridors))[:6]:
            lateral_m = rng.choice([-1, 1]) * (width_m / 2 - 0.25)
            x, y, _ = interpolate_pose(corridors[index], rng.uniform(0.3, 0.7), lateral_m)
            objects.append(WorldObject("tall", Disc(x, y, 0.2)))
        days.append(Day(tuple(objects), (), errand, start_time))
        if len(days) == day_count:
            break

    frame = Pose(
        rng.uniform(-20, 20), rng.uniform(-20, 20), rng.uniform(-math.pi, math.pi) * (seed % 2)
    )
    walls = _transform_objects(tuple(fixed), frame)
    outline = frame.transform_points(np.array([get_position(corner) for corner in corners]))
    return World(
        f"{floor_type}_{seed}",
        rasterise_map(walls, GridWindow.from_points(outline, _MAP_CELL_M, width_m + 1), frame),
        frame,
        {name: frame.compose(Pose(*get_position(corner)))[:2] for name, corner in goals.items()},
        None,
        walls,
        tuple(replace(day, objects=_transform_objects(day.objects, frame)) for day in days),
    )


def _build_walls(xs: list[float], ys: list[float], width_m: float) -> list[WorldObject]:
    boxes = [
        Box((x0 + x1) / 2, (y0 + y1) / 2, x1 - x0 - width_m, y1 - y0 - width_m)
        for (x0, x1), (y0, y1) in product(pairwise(xs), pairwise(ys))
    ]
    offset_m = (width_m + _WALL_THICKNESS_M) / 2
    length_x_m, length_y_m = (side[-1] + width_m + 2 * _WALL_THICKNESS_M for side in (xs, ys))
    boxes += [
        Box(xs[-1] / 2, y, length_x_m, _WALL_THICKNESS_M) for y in (-offset_m, ys[-1] + offset_m)
    ]
    boxes += [
        Box(x, ys[-1] / 2, _WALL_THICKNESS_M, length_y_m) for x in (-offset_m, xs[-1] + offset_m)
    ]
    return [WorldObject("tall", box) for box in boxes]


def _find_connected_corners(corridors: list[tuple[_Corner, _Corner]]) -> set[_Corner]:
    """Return the corners that `corridors` connect to the dock's corner."""
    connected = {(0, 0)}
    for _ in corridors:
        connected |= {end for ends in corridors if connected.intersection(ends) for end in ends}
    return connected


def _transform_objects(objects: tuple[WorldObject, ...], frame: Pose) -> tuple[WorldObject, ...]:
    transformed = []
    for item in objects:
        x, y, _ = frame.compose(Pose(*item.shape[:2]))
        shape = item.shape._replace(x=x, y=y)
        if isinstance(shape, Box):
            shape = shape._replace(yaw=shape.yaw + frame.yaw)
        transformed.append(replace(item, shape=shape))
    return tuple(transformed)


def rasterise_map(
    objects: tuple[WorldObject, ...], window: GridWindow, start: Pose
) -> OccupancyMap:
    """Return the map on `window` that a lidar would make of the floor connected to `start`.

    Only the tall `objects` appear in it.
    """
    tall = Scene((item for item in objects if item.kind == "tall"), WallField.from_map(None))
    labels = ndimage.label(tall.compute_clearance_grid(window, 1.0) > window.cell_m / 2)[0]
    free = labels == labels[window.compute_indices(np.array(start[:2]))]
    boundary = ndimage.binary_dilation(free, EIGHT_CONNECTIVITY)
    cells = np.select([free, boundary], [FREE, OCCUPIED], UNKNOWN).astype(np.int8)
    return OccupancyMap(cells, window.cell_m, Pose(*window.corner))
