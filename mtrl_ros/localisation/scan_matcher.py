"""Point-to-line scan matching against several edge maps at once.

Today's edges keep the pose stable to millimetres. The map's and the memory's are coarser and have
less weight, but are static, so the pose cannot drift. The memory is used only where the map has no
edge; otherwise each day's errors would propagate to the next.
"""

import math
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose, wrap_angle
from mtrl_ros.common.kernels import kernel, lean_kernel, unsigned
from mtrl_ros.localisation.edges import CELL_M, EdgeMap
from mtrl_ros.localisation.surfaces import NOISE, NORMAL_NOISE, NORMAL_X, NORMAL_Y, X, Y

_MAPPED, _REMEMBERED = 1, 2
# For today's, the map's and the memory's edges: their noise, and the search distance.
_EDGE_NOISE_M = (0.0, 0.03, 0.025)
_SEARCH_CELLS = (2, 4, 3)
# Standard deviation of the initial pose: wide, so that the scan overrides wheel slip.
_PRIOR_SIGMA_M, _PRIOR_SIGMA_RAD = 0.1, 0.2
_CORRELATED_SURFACES = 4.0  # neighbouring surfaces share their errors, so this many count as one
_INLIER_TOLERANCE_M = 0.03  # Added to the standard deviation of the residual.
_MIN_NORMAL_COSINE = 0.5  # Minimum cosine between two normals of the same surface.
_CONVERGENCE_M = 0.0005


class MatchResult(NamedTuple):
    """The result of matching one scan."""

    pose: Pose
    information: Floats  # (3, 3) of x, y and yaw; singular along a bare corridor
    inlier_count: int  # Number of surfaces that lie on an edge.


def match_scan(
    surfaces: Floats,
    edges: tuple[EdgeMap, EdgeMap, EdgeMap],
    initial_pose: Pose,
    *,
    coarse: bool = False,
) -> MatchResult:
    """Return the pose near `initial_pose` that aligns `surfaces` (n, 6) with `edges`.

    `edges` holds today's, the map's and the memory's edge maps. With `coarse`, the initial error
    may be decimetres, and matching takes longer.
    """
    pose, information = np.array(initial_pose, float), np.zeros((3, 3))
    inlier_count = _optimise_pose(surfaces, edges, pose, information, 0.15 if coarse else 0.0)
    x, y, yaw = pose.tolist()
    return MatchResult(Pose(x, y, wrap_angle(yaw)), information, inlier_count)


def update_inflation(surfaces: Floats, edges: EdgeMap, pose: Pose, rate: float) -> None:
    """Add `rate` times the mean residual of `surfaces` at `pose` to `edges.inflation_m`."""
    edges.inflation_m[0] += rate * _compute_mean_residual_m(surfaces, edges, *pose)


@lean_kernel
def _compute_residual_m(
    edges: EdgeMap, x: float, y: float, nx: float, ny: float, search_cells: int
) -> float:
    """Return the signed distance along the normal to the nearest like-facing edge, or NaN."""
    sums = edges.sums
    u, v = (x - edges.corner[0]) / CELL_M, (y - edges.corner[1]) / CELL_M
    for step in range(2 * search_cells + 1):
        along = (step + 1) // 2 * (1 if step % 2 else -1)
        probe_u, probe_v = u + along * nx, v + along * ny
        if not (1 <= probe_u < sums.shape[1] - 1 and 1 <= probe_v < sums.shape[0] - 1):
            continue
        if step and sums[int(probe_v), int(probe_u), 0] == 0:
            continue
        total = residual = 0.0
        for row in range(int(probe_v) - 1, int(probe_v) + 2):
            for column in range(int(probe_u) - 1, int(probe_u) + 2):
                i, j = unsigned(row), unsigned(column)
                weight = sums[i, j, 0]
                if nx * sums[i, j, 3] + ny * sums[i, j, 4] > _MIN_NORMAL_COSINE * weight:
                    total += weight
                    residual += nx * (sums[i, j, 1] + weight * (column + 0.5 - u))
                    residual += ny * (sums[i, j, 2] + weight * (row + 0.5 - v))
        if total > 0:
            return float(residual / total * CELL_M - edges.inflation_m[0])
    return math.nan


@lean_kernel
def _rotate_surface(
    surfaces: Floats, row: int, cos: float, sin: float
) -> tuple[float, float, float, float]:
    x, y = surfaces[row, X], surfaces[row, Y]
    nx, ny = surfaces[row, NORMAL_X], surfaces[row, NORMAL_Y]
    return cos * x - sin * y, sin * x + cos * y, cos * nx - sin * ny, sin * nx + cos * ny


@kernel
def _compute_mean_residual_m(
    surfaces: Floats, edges: EdgeMap, x: float, y: float, yaw: float
) -> float:
    total, total_weight = 0.0, 1.0
    for row in range(len(surfaces)):
        dx, dy, nx, ny = _rotate_surface(surfaces, row, math.cos(yaw), math.sin(yaw))
        residual_m = _compute_residual_m(edges, x + dx, y + dy, nx, ny, 1)
        if abs(residual_m) < 2 * CELL_M:
            weight = 1 / (1 + (residual_m**2 + surfaces[row, NOISE] ** 2) / CELL_M**2)
            total, total_weight = total + weight * residual_m, total_weight + weight
    return total / total_weight


@kernel
def _compute_dominant_normal(surfaces: Floats) -> float:
    """Return the dominant direction of the normals of `surfaces`, in radians modulo π."""
    cos2 = sin2 = 0.0
    for row in range(len(surfaces)):
        weight, nx, ny = (
            1 / surfaces[row, NORMAL_NOISE] ** 2,
            surfaces[row, NORMAL_X],
            surfaces[row, NORMAL_Y],
        )
        cos2 += weight * (nx**2 - ny**2)
        sin2 += weight * 2 * nx * ny
    return math.atan2(sin2, cos2) / 2


@kernel
def _optimise_pose(
    surfaces: Floats,
    edges: tuple[EdgeMap, EdgeMap, EdgeMap],
    pose: Floats,
    information: Floats,
    slack_m: float,
) -> int:
    """Run Gauss-Newton with Cauchy weights, which are initially widened by `slack_m`.

    Updates `pose` and `information` in place, and returns the inlier count.
    """
    initial_pose, dominant_rad, inlier_count = pose.copy(), _compute_dominant_normal(surfaces), 0
    prior_information = np.array([_PRIOR_SIGMA_M**-2, _PRIOR_SIGMA_M**-2, _PRIOR_SIGMA_RAD**-2])
    for _ in range(16 if slack_m else 6):
        information[:], gradient = 0.0, prior_information * (initial_pose - pose)
        inlier_count = _linearise(
            surfaces, edges, pose, dominant_rad, slack_m, information, gradient
        )
        step = np.linalg.solve(information + np.diag(prior_information), gradient)
        pose += step
        if slack_m < _CONVERGENCE_M and np.abs(step).max() < _CONVERGENCE_M:
            break
        slack_m *= 0.6
    return inlier_count


@lean_kernel
def _linearise(
    surfaces: Floats,
    edges: tuple[EdgeMap, EdgeMap, EdgeMap],
    pose: Floats,
    dominant_rad: float,
    slack_m: float,
    information: Floats,
    gradient: Floats,
) -> int:
    """Add the normal equations at `pose` to `information` and `gradient`. Count the inliers."""
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    dominant_x, dominant_y = math.cos(dominant_rad + pose[2]), math.sin(dominant_rad + pose[2])
    inlier_count = 0
    for row in range(len(surfaces)):
        dx, dy, nx, ny = _rotate_surface(surfaces, row, cos, sin)
        total = weighted_residual = 0.0
        is_inlier = on_map = False
        for source in range(3):
            if source == _REMEMBERED and on_map:
                break
            search_cells = _SEARCH_CELLS[source] + int(2 * slack_m / CELL_M)
            residual_m = _compute_residual_m(
                edges[source], pose[0] + dx, pose[1] + dy, nx, ny, search_cells
            )
            if not math.isnan(residual_m):
                variance = surfaces[row, NOISE] ** 2 + _EDGE_NOISE_M[source] ** 2 + slack_m**2
                weight = 1 / (_CORRELATED_SURFACES * (variance + residual_m**2 / 2))
                weight *= variance / (variance + residual_m**2 / 8)
                total, weighted_residual = (
                    total + weight,
                    weighted_residual + weight * residual_m,
                )
                on_edge = abs(residual_m) < _INLIER_TOLERANCE_M + math.sqrt(variance)
                is_inlier, on_map = is_inlier or on_edge, on_edge and source == _MAPPED
        inlier_count += is_inlier
        # Snap normals to the dominant direction: their noise would otherwise appear to
        # constrain the position along a corridor.
        if abs(nx * dominant_y - ny * dominant_x) < 3 * surfaces[row, NORMAL_NOISE]:
            side = math.copysign(1.0, nx * dominant_x + ny * dominant_y)
            nx, ny = side * dominant_x, side * dominant_y
        jacobian = nx, ny, ny * dx - nx * dy
        for i in range(3):
            gradient[i] += jacobian[i] * weighted_residual
            for j in range(3):
                information[i, j] += total * jacobian[i] * jacobian[j]
    return inlier_count
