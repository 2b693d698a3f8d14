"""Generates random furniture for any floor. Each piece varies daily round a mean position."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.sim.objects import Box, Day, DirtPile, Disc, WorldObject
from mtrl_ros.sim.scene import Scene

MIN_DAYS = 20
_M2_PER_PIECE = 6.0
_MAX_PIECES, _MAX_DIRT_PILES = 200, 12
_PASSAGE_M = 0.5  # Gap kept beside a piece, so that it never disconnects the floor.
_POSITION_SIGMA_M = 0.15
_PRESENCE_PROBABILITY = 0.9
_SCALE_RANGE = 0.8, 1.1  # Pieces of one type differ in size.


class _Piece(NamedTuple):
    """A furniture template."""

    radius_m: float  # Bounding radius.
    parts: tuple[WorldObject, ...]  # In the piece's own frame.
    yaw_sigma_rad: float = 0.2  # Standard deviation of its daily yaw.

    def build_objects(self, pose: Pose, scale: float) -> Iterator[WorldObject]:
        for part in self.parts:
            x, y, *sizes = (scale * value for value in part.shape[:4])
            x, y, yaw = pose.compose(Pose(x, y, getattr(part.shape, "yaw", 0.0)))
            shape = Box(x, y, sizes[0], sizes[1], yaw) if sizes[1:] else Disc(x, y, sizes[0])
            yield replace(part, shape=shape)


_STEM = WorldObject("tall", Disc(0, 0, 0.03))
_SPOKES = tuple(
    WorldObject("low", Box(0.15 * math.cos(yaw), 0.15 * math.sin(yaw), 0.3, 0.05, yaw))
    for yaw in (spoke * math.tau / 5 for spoke in range(5))
)
_RUNNERS = tuple(WorldObject("low", Box(0, y, 0.46, 0.03)) for y in (-0.22, 0.22))
_UPRIGHTS = tuple(WorldObject("tall", Disc(0.22, y, 0.018)) for y in (-0.22, 0.22))
_PIECES = (
    _Piece(0.3, (_STEM, *_SPOKES), math.pi),  # office chair
    _Piece(0.22, (WorldObject("low", Box(0, 0, 0.3, 0.3)),)),  # bathroom scales
    _Piece(0.33, (*_UPRIGHTS, *_RUNNERS)),  # cantilever chair
    _Piece(0.32, (WorldObject("tall", Box(0, 0, 0.45, 0.45)),)),  # suitcase
    _Piece(0.19, tuple(WorldObject("low", Box(0, y, 0.28, 0.1)) for y in (-0.07, 0.07))),  # shoes
    _Piece(0.2, (_STEM, WorldObject("low", Disc(0, 0, 0.2)))),  # lamp
    _Piece(0.14, (WorldObject("tall", Disc(0, 0, 0.14)),)),  # bin
)


def furnish_days(
    days: Sequence[Day], scenes: Sequence[Scene], window: GridWindow, keep_clear: Floats, seed: int
) -> tuple[Day, ...]:
    """Return `days` with furniture and dirt added, repeated to at least `MIN_DAYS`.

    Args:
        days: The world's days.
        scenes: The static scene of each day.
        window: The grid on which free floor is sampled.
        keep_clear: Positions (n, 2) to leave free: the dock, then the named places.
        seed: The random seed.
    """
    rng = np.random.default_rng(seed)
    clearance_m = scenes[0].compute_clearance_grid(window, 2.0)
    labels, _ = ndimage.label(clearance_m > 0.1)
    dock_label = labels[window.compute_indices(keep_clear[0])]
    floor = window.compute_centres(*np.nonzero((labels == dock_label) & (labels > 0)))
    if not len(floor):
        return tuple(days)
    count = min(_MAX_PIECES, math.ceil(len(floor) * window.cell_m**2 / _M2_PER_PIECE))
    reserved = np.column_stack((keep_clear, np.full(len(keep_clear), 0.2)))
    pieces = [_PIECES[index % len(_PIECES)] for index in range(count)]
    scales = rng.uniform(*_SCALE_RANGE, count)
    radii_m = scales * [template.radius_m for template in pieces]
    mean_positions = _place_pieces(
        [rng.choice(floor, 60) for _ in range(count)], radii_m, scenes[0], reserved
    )
    dirt_centres = rng.choice(floor, min(_MAX_DIRT_PILES, count + 1))

    furnished = []
    for number in range(len(days) * math.ceil(MIN_DAYS / len(days))):
        day, scene = days[number % len(days)], scenes[number % len(days)]
        candidates = [
            rng.normal(mean_positions[index], _POSITION_SIGMA_M, (8, 2))
            if index in mean_positions and rng.random() < _PRESENCE_PROBABILITY
            else np.empty((0, 2))
            for index in range(count)
        ]
        objects = list(day.objects)
        for index, (x, y) in _place_pieces(candidates, radii_m, scene, reserved).items():
            pose = Pose(x, y, rng.normal(index, pieces[index].yaw_sigma_rad))
            objects += pieces[index].build_objects(pose, float(scales[index]))
        dirt = day.dirt or tuple(
            DirtPile(x, y, 0.3, rng.uniform(1, 3))
            for x, y in rng.normal(dirt_centres, _POSITION_SIGMA_M).tolist()
        )
        furnished.append(replace(day, objects=tuple(objects), dirt=dirt))
    return tuple(furnished)


def _place_pieces(
    candidates: Sequence[Floats], radii_m: Floats, scene: Scene, occupied: Floats
) -> dict[int, tuple[float, float]]:
    """Put each piece at the first of its `candidates` that fits; return positions by index.

    `occupied` has rows of x, y and radius.
    """
    placed = {}
    for piece, (positions, radius_m) in enumerate(zip(candidates, radii_m, strict=True)):
        to_others_m = np.linalg.norm(positions[:, None] - occupied[:, :2], axis=2) - occupied[:, 2]
        positions = positions[to_others_m.min(axis=1) >= radius_m + _PASSAGE_M]
        gaps_m = scene.compute_clearance_m(positions) - radius_m
        # A small room has no position with a passage on all sides.
        near_wall = (
            position
            for position in positions[gaps_m >= 0]
            if _preserves_connectivity(scene, position, radius_m)
        )
        position = next(chain(positions[gaps_m >= _PASSAGE_M], near_wall), None)
        if position is not None:
            placed[piece] = float(position[0]), float(position[1])
            occupied = np.vstack((occupied, (*position, radius_m)))
    return placed


def _preserves_connectivity(scene: Scene, position: Floats, radius_m: float) -> bool:
    """Return whether a piece at `position` keeps the local count of passable components."""
    window = GridWindow.from_points(position[None], 0.05, radius_m + 2 * _PASSAGE_M)
    passable = scene.compute_clearance_grid(window, _PASSAGE_M) >= _PASSAGE_M / 2
    remaining = passable & ~window.compute_disc_mask(position, radius_m + _PASSAGE_M / 2)
    return bool(ndimage.label(remaining)[1] == ndimage.label(passable)[1])
