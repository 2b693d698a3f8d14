"""Summarises a room's layers, and detects recent changes in its obstacles."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import EIGHT_CONNECTIVITY
from mtrl_ros.mapping.contact.outline import FOUND, PROVEN
from mtrl_ros.mapping.contact.posts import ROAM_M
from mtrl_ros.mapping.layers import LIST, LOW, TALL
from mtrl_ros.mapping.statistics.layer_statistics import LayerStatistics
from mtrl_ros.memory.room_memory import RoomMemory

_RECENT_SESSIONS = 3
_MIN_WEIGHT = 2.5  # three observations, the latest included
_MIN_CHANGE_M2 = {TALL: 0.03, LOW: 0.005}
_MAX_CHANGES = 8


@dataclass(frozen=True)
class ObstacleChange:
    """A region whose last observation differs from its mean occupancy."""

    layer: str
    appeared: bool  # False if it disappeared.
    x: float
    y: float
    size_m: float
    age: int  # sessions since it was observed


def summarise_layers(memory: RoomMemory) -> list[dict[str, Any]]:
    """Return each raster layer's known area in `memory`, and its average mean and deviation."""
    summaries = []
    for name, layer in sorted(memory.layers.items()):
        if name.startswith(LIST):
            continue
        known = layer.weight > 0
        cell_count = np.count_nonzero(known.reshape(*layer.window.shape, -1).any(axis=2))
        summaries.append(
            {
                "name": name,
                "cell_m": layer.window.cell_m,
                "known_m2": round(float(cell_count) * layer.window.cell_m**2, 3),
                "mean": float(layer.mean[known].mean()),
                "deviation": float(layer.deviation[known].mean()),
            }
        )
    return summaries


def find_recent_changes(memory: RoomMemory) -> list[ObstacleChange]:
    """Return the obstacles in `memory` that recently appeared or disappeared, largest first.

    An obstacle that only moved is not reported.
    """
    # The low base of a pole moves with that pole.
    pole_poses = [
        outline.pose
        for outline in memory.outlines
        if outline.has_post and (outline.touches[:, FOUND] >= PROVEN).any()
    ]
    changes = [
        change
        for name, layer in ((TALL, memory.tall), (LOW, memory.low))
        if layer
        for appeared in (True, False)
        for change in _find_changes(name, layer, appeared)
        if name == TALL
        or all(pose.distance_to(Pose(change.x, change.y)) > ROAM_M for pose in pole_poses)
    ]
    return sorted(changes, key=lambda change: -change.size_m)[:_MAX_CHANGES]


def _find_changes(name: str, layer: LayerStatistics, appeared: bool) -> list[ObstacleChange]:
    cell_m = layer.window.cell_m
    known = (layer.age < _RECENT_SESSIONS) & (layer.weight > _MIN_WEIGHT)
    # Range noise flips single cells along every static edge.
    known &= ~ndimage.binary_dilation((layer.mean > 0.5) & (layer.last > 0.5), EIGHT_CONNECTIVITY)
    excess = np.where(known, (layer.last - layer.mean) * (1 if appeared else -1), 0.0)
    is_anomalous = excess > 0.5
    labels, _ = ndimage.label(ndimage.binary_dilation(is_anomalous, iterations=2))
    changes = []
    for label, slices in enumerate(ndimage.find_objects(labels), 1):
        cells = is_anomalous[slices] & (labels[slices] == label)
        if (cells.sum() + 0.5) * cell_m**2 >= _MIN_CHANGE_M2[name]:
            rows, columns = np.nonzero(cells)
            points = layer.window.compute_centres(rows + slices[0].start, columns + slices[1].start)
            if _has_moved(
                excess[layer.window.get_slices(layer.window.crop_to_points(points, ROAM_M))]
            ):
                continue
            x, y = points.mean(axis=0).tolist()
            size_m = float(np.ptp(points, axis=0).max()) + cell_m
            changes.append(
                ObstacleChange(name, appeared, x, y, size_m, int(layer.age[slices][cells].min()))
            )
    return changes


def _has_moved(excess: Floats) -> bool:
    """Return whether most of the positive `excess` is balanced by negative excess nearby.

    A chair that moves every day has a low mean in each cell, but the sum is constant.
    """
    return bool(-excess[excess < 0].sum() > excess[excess > 0].sum() / 2)
