"""Estimates the floor plane in a camera's clouds, since mounts are inexact and the body pitches.

A plane is (floor height under the camera, slope along x, slope along y). The points' x and y are
relative to the camera.
"""

import math
from collections import deque

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError

_PATCH_M, _MAX_RANGE_M = 0.1, 2.0
_MAX_PATCH_SPAN_M = 0.025  # a patch whose heights differ by more has a wall or an edge in it
_INLIER_TOLERANCE_M = 0.01
_MIN_PATCHES, _MIN_SPREAD_M = 15, 0.08  # A narrow strip along a wall does not constrain a plane.
_SAMPLE_COUNT = 200  # Points sampled when the flat patches give no plane.
_MAX_TILT_RAD, _WALL_TILT_RAD = math.radians(6), math.radians(55)
# The base's frame may be at the axle, and not on the floor.
_MIN_HEIGHT_M, _MAX_HEIGHT_M = -0.2, 0.03
_HISTORY_LENGTH = 50  # In clouds.
_RANSAC_TRIPLES = np.random.default_rng(0).random((24, 3))


class FloorPlaneEstimator:
    """Fits the floor plane, and uses the median of recent fits when too little floor is visible."""

    def __init__(self) -> None:
        self._planes: deque[Floats] = deque(maxlen=_HISTORY_LENGTH)
        self._fault = ""  # Persists until the floor is observed where it is expected.

    def estimate_plane(self, x: Floats, y: Floats, z: Floats) -> Floats | None:
        """Return the floor plane for the points `x`, `y`, `z`, or None until floor has been seen.

        Raises MtrlError if the plane is far from where TF places the floor.
        """
        near = (np.abs(x) < _MAX_RANGE_M) & (np.abs(y) < _MAX_RANGE_M)
        x, y, z = x[near], y[near], z[near]
        if (plane := _fit_plane(_find_flat_patches(x, y, z))) is None:
            plane = _fit_steep_plane(x, y, z)
        if plane is not None:
            if (tilt_rad := _compute_tilt_rad(plane)) > _MAX_TILT_RAD:
                self._fault = f"slopes by {math.degrees(tilt_rad):.0f}°"
            elif _MIN_HEIGHT_M < plane[0] < _MAX_HEIGHT_M:
                self._fault = ""
                self._planes.append(plane)
                return plane
            elif not self._planes:  # Otherwise the plane is the top of a wide, low obstacle.
                self._fault = f"is at a height of {plane[0]:.2f} m"
        if self._fault:
            raise MtrlError(f"by its transform the floor {self._fault}")
        return np.asarray(np.median(self._planes, axis=0)) if self._planes else None


def _fit_steep_plane(x: Floats, y: Floats, z: Floats) -> Floats | None:
    """Fit a floor that TF tilts so much that none of its patches is flat."""
    plane = _fit_plane(np.column_stack((x, y, z))[:: len(x) // _SAMPLE_COUNT + 1])
    return (
        plane
        if plane is not None and _MAX_TILT_RAD < _compute_tilt_rad(plane) < _WALL_TILT_RAD
        else None
    )


def _compute_tilt_rad(plane: Floats) -> float:
    return math.atan(math.hypot(*plane[1:]))


def _find_flat_patches(x: Floats, y: Floats, z: Floats) -> Floats:
    """Return the centroids (n, 3) of the flat patches."""
    side = round(2 * _MAX_RANGE_M / _PATCH_M) + 1
    row, column = (
        ((coordinates + _MAX_RANGE_M) / _PATCH_M).astype(np.int64) for coordinates in (y, x)
    )
    patch = row * side + column
    counts = np.bincount(patch)
    populated = np.flatnonzero(counts > 1)
    *means, squares = (
        np.bincount(patch, coordinates)[populated] / counts[populated]
        for coordinates in (x, y, z, z * z)
    )
    # Evenly spread heights have a variance of a twelfth of their span squared.
    return np.column_stack(means)[squares - means[2] ** 2 < _MAX_PATCH_SPAN_M**2 / 12]


def _fit_plane(patches: Floats) -> Floats | None:
    """Fit a plane with many `patches` on it and few below it, by RANSAC and least squares."""
    if len(patches) < _MIN_PATCHES:
        return None
    design, heights = np.column_stack((np.ones(len(patches)), patches[:, :2])), patches[:, 2]
    triples = (_RANSAC_TRIPLES * len(patches)).astype(np.int64)
    triples = triples[np.abs(np.linalg.det(design[triples])) > _PATCH_M**2]
    if not len(triples):
        return None
    residuals_m = (
        heights - np.linalg.solve(design[triples], heights[triples, None])[..., 0] @ design.T
    )
    inliers = np.abs(residuals_m) < _INLIER_TOLERANCE_M
    best_inliers = inliers[
        (inliers.sum(axis=1) - (residuals_m < -_INLIER_TOLERANCE_M).sum(axis=1)).argmax()
    ]
    if best_inliers.sum() < max(_MIN_PATCHES, len(patches) / 2):
        return None
    if np.linalg.eigvalsh(np.cov(patches[best_inliers, :2].T))[0] < _MIN_SPREAD_M**2:
        return None
    return np.asarray(np.linalg.lstsq(design[best_inliers], heights[best_inliers], rcond=None)[0])
