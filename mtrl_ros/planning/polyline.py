"""Operations on polylines, which are arrays of points (n, 2)."""

import math
from typing import Any

import numpy as np

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.kernels import kernel, lean_kernel


@kernel
def compute_arc_lengths(path: Floats) -> Floats:
    """Return the cumulative distance in metres at each point of `path`, (n, 2)."""
    along_m = np.zeros(max(len(path), 1))
    for i in range(1, len(path)):
        dx, dy = path[i, 0] - path[i - 1, 0], path[i, 1] - path[i - 1, 1]
        along_m[i] = along_m[i - 1] + math.sqrt(dx * dx + dy * dy)
    return along_m


def make_stationary_path(pose: Pose) -> Floats:
    """Return a 1 mm path that ends at `pose` and has its heading."""
    return np.array([pose.compose(Pose(-0.001))[:2], pose[:2]])


def split_path(path: Floats, at_m: float) -> tuple[Floats, Floats]:
    """Split `path` at the arc length `at_m`. Both parts contain the point where they meet."""
    along_m = compute_arc_lengths(path)
    if at_m >= along_m[-1]:
        return path, path[-1:]
    if at_m <= 0:
        return path[:1], path
    after = int(np.searchsorted(along_m, at_m, side="right"))
    fraction = (at_m - along_m[after - 1]) / (along_m[after] - along_m[after - 1])
    point = path[after - 1] + fraction * (path[after] - path[after - 1])
    return join_paths(path[:after], point[None]), join_paths(point[None], path[after:])


def join_paths(*parts: Floats) -> Floats:
    """Concatenate the paths in `parts`, and drop each point that repeats its predecessor."""
    return _drop_repeated_points(np.concatenate(parts, dtype=float))


@kernel
def _drop_repeated_points(path: Floats) -> Floats:
    kept, count = np.empty(path.shape), 0
    for i in range(len(path)):
        if i == 0 or abs(path[i, 0] - path[i - 1, 0]) + abs(path[i, 1] - path[i - 1, 1]) > 1e-6:
            kept[count, 0], kept[count, 1] = path[i, 0], path[i, 1]
            count += 1
    return kept[:count]


@kernel
def subdivide_path(path: Floats, max_lengths_m: Floats) -> Floats:
    """Cut each segment of `path` into equal parts no longer than its entry in `max_lengths_m`."""
    part_counts, count = np.empty(len(path) - 1, np.int64), 0
    for i in range(len(path) - 1):
        dx, dy = path[i + 1, 0] - path[i, 0], path[i + 1, 1] - path[i, 1]
        part_counts[i] = math.ceil(math.sqrt(dx * dx + dy * dy) / max_lengths_m[i])
        count += part_counts[i]
    points, count = np.empty((count + 1, 2)), 0
    for i in range(len(path) - 1):
        for part in range(part_counts[i]):
            for axis in range(2):
                step = path[i + 1, axis] - path[i, axis]
                points[count, axis] = path[i, axis] + part / part_counts[i] * step
            count += 1
    points[count, 0], points[count, 1] = path[-1, 0], path[-1, 1]
    return points


def remove_collinear_points(path: Floats) -> Floats:
    """Return `path` without the points at which its direction does not change."""
    steps = (path[1:] - path[:-1]) @ (1, 1j)
    is_corner = np.ones(len(path), bool)
    is_corner[1:-1] = np.abs(np.angle(steps[1:] * steps[:-1].conj())) > 1e-6
    return path[is_corner]


def find_runs(mask: Mask) -> list[list[int]]:
    """Return the start and the exclusive end of each run of True in `mask`."""
    padded = np.concatenate(([False], mask, [False]))
    return list((padded[1:] != padded[:-1]).nonzero()[0].reshape(-1, 2).tolist())


@kernel
def is_near_any(points: Floats, others: Floats, within_m: float) -> Mask:
    """Return, for each of `points`, whether any of `others` is closer than `within_m`."""
    near = np.zeros(len(points), np.bool_)
    for i in range(len(points)):
        for other in range(len(others)):
            dx, dy = points[i, 0] - others[other, 0], points[i, 1] - others[other, 1]
            near[i] |= dx * dx + dy * dy < within_m**2
    return near


@lean_kernel
def compute_distance_sq(x: Any, y: Any, dx: Any, dy: Any) -> Any:
    """Return the squared distance from (`x`, `y`) to the segment from (0, 0) to (`dx`, `dy`).

    Works in float32 and in float64.
    """
    zero, one = np.float32(0), np.float32(1)
    fraction = (x * dx + y * dy) * (one / (dx * dx + dy * dy + np.float32(1e-12)))
    fraction = fraction if fraction > zero else zero
    fraction = fraction if fraction < one else one
    x, y = x - fraction * dx, y - fraction * dy
    return x * x + y * y


@kernel
def simplify_path(path: Floats, tolerance_m: float) -> Floats:
    """Simplify `path` by Douglas-Peucker, staying within `tolerance_m` of all its points."""
    keep = np.zeros(len(path), np.bool_)
    keep[0] = keep[-1] = True
    start = 0
    while start < len(path) - 1:
        end = start + 1
        while not keep[end]:
            end += 1
        x, y = path[start, 0], path[start, 1]
        worst, worst_m = -1, tolerance_m
        for i in range(start + 1, end):
            distance_sq = compute_distance_sq(
                path[i, 0] - x, path[i, 1] - y, path[end, 0] - x, path[end, 1] - y
            )
            if math.sqrt(distance_sq) > worst_m:
                worst, worst_m = i, math.sqrt(distance_sq)
        if worst < 0:
            start = end
        else:
            keep[worst] = True
    return np.asarray(path[keep])
