"""Tests whether two occupancy rasters of a room are in the same frame.

Identity is the prior. It is rejected if another transform explains the floor's boundary clearly
better, however small a part of the boundary tells the two apart: in a corridor only the ends do.
Points and transforms are complex numbers, x + iy in metres.
"""

import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.raster import GridWindow, Raster

Points = NDArray[np.complex128]

_MIN_OVERLAP = 0.5  # of the smaller map's floor and walls, so that a map may grow or be cropped
_ALIGNED_SIGMA_M = 0.1  # for that overlap; in clutter, a wider tolerance is met by chance
_MIN_AGREEMENT = 0.6  # of the walls in cells that both maps know; the rest may be furniture
_WALL_TOLERANCE_M = 0.15  # two maps of one wall differ by less
_SHIFT_TOLERANCE_M = 0.06  # about a pixel; half a cell is added for the quantisation error
_MIN_EVIDENCE_M = 0.5  # of boundary, summed over both maps: more than a speckle or a table leg
_MIN_GAIN_RATIO = 2.0  # a transform that follows moved furniture loses about as much as it gains
# A point is evidence if its proximity is below the first under one transform (it is over 1.5 cells
# off) and above the second under the other (up to about 1 cell). Less is quantisation error.
_MISS_PROXIMITY, _HIT_PROXIMITY = 0.3, 0.5
_MARGIN_M = 0.5  # round the floor, within which the distance to the boundary is known
_SAMPLE_COUNT = 1500  # boundary points that the search uses
_SEARCH_SIDE_CELLS = 160  # bounds the size of the cross-correlation
_ROTATION_COUNT = 6  # the four symmetries of a rectangle, and two more
_MIN_STEP_M = 0.01


@dataclass(frozen=True)
class Transform:
    """An optional reflection in the x axis, then a rotation about the origin, then a shift."""

    shift_m: complex = 0j
    yaw_rad: float = 0.0
    is_mirrored: bool = False

    def apply(self, points: Points) -> Points:
        """Return the images of `points`."""
        reflected = points.conj() if self.is_mirrored else points
        return reflected * cmath.rect(1, self.yaw_rad) + self.shift_m

    def invert(self) -> "Transform":
        """Return the inverse transform."""
        linear = Transform(0j, self.yaw_rad * (1 if self.is_mirrored else -1), self.is_mirrored)
        return replace(linear, shift_m=complex(-linear.apply(np.array(self.shift_m))))


@dataclass(frozen=True)
class Registration:
    """How a new map relates to a reference map."""

    is_same_place: bool
    # From the reference frame to the new one; None if they are the same, or the places differ.
    frame_change: Transform | None = None


class _Boundary:
    """The free cells of a raster that border on occupied or unknown ones."""

    def __init__(self, raster: Raster, cell_m: float) -> None:
        self.window = raster.window.resample(cell_m).pad(math.ceil(_MARGIN_M / cell_m))
        values = raster.sample_window(self.window)
        self._is_free = values == 0
        is_boundary = self._is_free & ~ndimage.binary_erosion(self._is_free)
        self.points = self.window.compute_centres(*np.nonzero(is_boundary)) @ np.array([1, 1j])
        self.sample = np.random.default_rng(0).permutation(self.points)[:_SAMPLE_COUNT]
        # A map without occupied cells has unknown ones for its walls.
        is_obstacle = values == 1 if (values == 1).any() else ~self._is_free
        self.wall_points = self.points[ndimage.binary_dilation(is_obstacle)[is_boundary]]
        size_cells = 2 * round(_WALL_TOLERANCE_M / cell_m) + 1
        self._is_near_obstacle = ndimage.maximum_filter(is_obstacle, size_cells)
        self._distances_m = (ndimage.distance_transform_edt(~is_boundary) * cell_m).astype("f4")
        smoothed = ndimage.gaussian_filter(self._is_free.astype("f4"), 2.0)
        normals_deg = np.degrees(np.arctan2(*(g[is_boundary] for g in np.gradient(smoothed))))
        self.normal_histogram = np.bincount(np.rint(normals_deg).astype(int) % 360, minlength=360)

    def compute_proximity(self, points: Points, sigma_m: float) -> Floats:
        """Return a weight for each of `points`: 1 on the boundary, falling to 0 away from it."""
        distances_m = self._interpolate(self._distances_m, points, _MARGIN_M)
        return np.asarray(np.exp(-0.5 * (distances_m / sigma_m) ** 2))

    def compute_floor_mask(self, points: Points) -> NDArray[np.bool_]:
        return np.asarray(self._interpolate(self._is_free.view(np.uint8), points, 0) > 0)

    def compute_obstacle_mask(self, points: Points) -> NDArray[np.bool_]:
        """Return which of `points` are within `_WALL_TOLERANCE_M` of an obstacle."""
        return np.asarray(self._interpolate(self._is_near_obstacle.view(np.uint8), points, 0) > 0)

    def list_floor_points(self) -> Points:
        """Return the centres of a regular subset of the free cells, one in each 2 by 2 block."""
        rows, columns = np.nonzero(self._is_free[::2, ::2])
        return np.asarray(self.window.compute_centres(2 * rows, 2 * columns) @ np.array([1, 1j]))

    def _interpolate(self, values: NDArray[np.generic], points: Points, outside: float) -> Floats:
        indices = (points - complex(*self.window.corner)) / self.window.cell_m - (0.5 + 0.5j)
        coordinates = indices.imag, indices.real
        return np.asarray(ndimage.map_coordinates(values, coordinates, order=1, cval=outside))


def register_maps(reference: Raster, new: Raster) -> Registration:
    """Compare two rasters that hold 0 for floor, 1 for an obstacle and NaN for unknown.

    Args:
        reference: The map that stored positions refer to.
        new: The map to test. It may be cropped, extended or furnished differently.
    """
    is_known = ~np.isnan(new.values)
    if (reference.sample_window(new.window)[is_known] == new.values[is_known]).all():
        return Registration(is_same_place=True)
    min_cell_m, sigma_m = sorted((reference.window.cell_m, new.window.cell_m))
    source, target = _Boundary(reference, min_cell_m), _Boundary(new, min_cell_m)
    if not (len(source.points) and len(target.points)):
        return Registration(is_same_place=False)

    def is_identity(transform: Transform) -> bool:
        displacements_m = np.abs(transform.apply(source.sample) - source.sample)
        return bool(displacements_m.max() <= sigma_m / 2 + _SHIFT_TOLERANCE_M)

    def compute_scores(transform: Transform) -> Floats:
        forward = target.compute_proximity(transform.apply(source.points), sigma_m)
        backward = source.compute_proximity(transform.invert().apply(target.points), sigma_m)
        return np.concatenate((forward, backward))

    nearest = _refine(source, target, Transform(), _WALL_TOLERANCE_M, sigma_m)
    baseline = nearest if is_identity(nearest) else Transform()
    baseline_scores = compute_scores(baseline)
    best_transform, best_gain_m = None, 0.0
    for candidate in (nearest, *_generate_candidates(source, target, sigma_m)):
        scores = compute_scores(candidate)
        gain_m, loss_m = (
            np.count_nonzero((before < _MISS_PROXIMITY) & (after > _HIT_PROXIMITY)) * min_cell_m
            for before, after in ((baseline_scores, scores), (scores, baseline_scores))
        )
        # The margin keeps the first of equivalent transforms, which has the smallest rotation.
        if (
            gain_m >= max(_MIN_EVIDENCE_M, _MIN_GAIN_RATIO * loss_m)
            and gain_m - loss_m > 1.1 * best_gain_m
            and not is_identity(candidate)
            and _is_consistent(source, target, candidate)
        ):
            best_transform, best_gain_m = candidate, float(gain_m - loss_m)
    if best_transform:
        return Registration(is_same_place=True, frame_change=best_transform)
    return Registration(is_same_place=_is_consistent(source, target, baseline))


def _is_consistent(source: _Boundary, target: _Boundary, transform: Transform) -> bool:
    """Return whether enough of the floor and the walls coincide under `transform`."""
    shared_fractions, aligned_fractions = [], []
    for own, other, mapping in ((source, target, transform), (target, source, transform.invert())):
        points = mapping.apply(own.wall_points)
        is_hit = other.compute_obstacle_mask(points)
        is_miss = ~is_hit & other.compute_floor_mask(points)
        hit_m, miss_m = (mask.sum() * own.window.cell_m for mask in (is_hit, is_miss))
        if hit_m < max(_MIN_EVIDENCE_M, _MIN_AGREEMENT * (hit_m + miss_m)):
            return False
        is_aligned = other.compute_proximity(points, _ALIGNED_SIGMA_M) > _HIT_PROXIMITY
        aligned_fractions.append(is_aligned.mean())
        is_shared = other.compute_floor_mask(mapping.apply(own.list_floor_points()))
        shared_fractions.append(is_shared.sum() / max(is_shared.size, 1))
    return bool(min(max(shared_fractions), max(aligned_fractions)) >= _MIN_OVERLAP)


def _generate_candidates(
    source: _Boundary, target: _Boundary, sigma_m: float
) -> Iterator[Transform]:
    """Yield the best shift for each plausible rotation, found by cross-correlation and refined."""
    extent_m = max(max(side.window.shape) * side.window.cell_m for side in (source, target))
    cell_m = max(2 * sigma_m, extent_m / _SEARCH_SIDE_CELLS)
    target_xy = np.column_stack((target.points.real, target.points.imag))
    window = GridWindow.from_points(target_xy, cell_m, 2 * cell_m)
    is_empty = np.ones(window.shape, bool)
    is_empty[window.compute_indices(target_xy)] = False
    proximity = np.exp(-0.5 * ndimage.distance_transform_edt(is_empty) ** 2).astype("f4")
    for linear in _list_rotations(source, target):
        points = linear.apply(source.sample)
        corner = complex(points.real.min(), points.imag.min())
        cells = np.rint((points - corner) / cell_m)
        rows, columns = cells.imag.astype(int), cells.real.astype(int)
        spans = np.array([rows.max(), columns.max()])
        shape = [fft.next_fast_len(int(side), real=True) for side in spans + window.shape]
        counts = np.zeros(shape, "f4")
        np.add.at(counts, (rows, columns), 1)
        scores = fft.irfft2(fft.rfft2(proximity, shape) * fft.rfft2(counts).conj(), shape)
        peak = (np.add(np.unravel_index(scores.argmax(), shape), spans) % shape) - spans
        shift_m = complex(*window.compute_centres(*peak)) - corner
        yield _refine(source, target, replace(linear, shift_m=shift_m), cell_m, sigma_m)


def _list_rotations(source: _Boundary, target: _Boundary) -> list[Transform]:
    """Return no rotation, those that best align the walls' directions, and two reflections."""
    spectrum = fft.rfft(target.normal_histogram) * fft.rfft(source.normal_histogram).conj()
    scores = ndimage.gaussian_filter1d(fft.irfft(spectrum, 360), 2.0, mode="wrap")
    peaks_deg = np.flatnonzero(scores == ndimage.maximum_filter1d(scores, 15, mode="wrap"))
    best_deg = peaks_deg[np.argsort(-scores[peaks_deg])[:_ROTATION_COUNT]]
    yaws_deg = sorted({0, *((best_deg + 180) % 360 - 180).tolist()}, key=abs)
    reflections = [Transform(0j, yaw_rad, is_mirrored=True) for yaw_rad in (0.0, math.pi)]
    return [*(Transform(0j, math.radians(yaw_deg)) for yaw_deg in yaws_deg), *reflections]


def _refine(
    source: _Boundary, target: _Boundary, transform: Transform, step_m: float, sigma_m: float
) -> Transform:
    """Maximise the proximity of the boundaries by a pattern search that starts at `step_m`.

    Iterative closest points would stall in a corridor, where the side walls outvote the ends.
    """
    points = transform.apply(source.sample)
    centre = points.mean()
    radius_m = max(float(np.abs(points - centre).max()), sigma_m)
    while step_m >= _MIN_STEP_M:
        # Index 0 is no move, so it wins a tie.
        yaws_rad = np.array([0, 0, 0, 0, 0, 1, -1]) * step_m / radius_m
        rotations = np.exp(1j * yaws_rad)
        shifts_m = np.array([0, 1, -1, 1j, -1j, 0, 0]) * step_m + centre * (1 - rotations)
        moved = rotations[:, None] * points + shifts_m[:, None]
        scores = target.compute_proximity(moved, max(sigma_m, min(step_m, _MARGIN_M / 2))).sum(1)
        index = int(scores.argmax())
        if scores[index] <= scores[0] + 0.01:  # smaller gains are rounding errors
            step_m /= 2
            continue
        points, centre = moved[index], rotations[index] * centre + shifts_m[index]
        shift_m = complex(rotations[index] * transform.shift_m + shifts_m[index])
        yaw_rad = float(transform.yaw_rad + yaws_rad[index])
        transform = Transform(shift_m, yaw_rad, transform.is_mirrored)
    return transform
