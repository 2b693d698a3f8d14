"""The ways in which one area's walls and furniture can be laid on another's."""

import math
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.zone import rasterise_shape

ROUGH_M = 0.3  # how far a polygon's side may be from the wall that it stands for
_ON_EDGE_M = 0.08  # how far two drawings of one edge lie apart on a map
_SPECK_CELLS = 3  # fewer than this are noise on one map and a chair's leg on the next
_MOST_POINTS = 200  # of an edge, for fitting; more take longer and fit no better
# Edges further off than this hardly pull, at each step of the fit.
_PULLS_M = np.geomspace(0.5, 0.04, 10)
_DAMPING = 0.1  # two parallel walls do not tell how far to slide along them


class Congruence(NamedTuple):
    """Takes one area onto another: y is negated if it is `mirrored`, and then `pose` applies."""

    pose: Pose = Pose()
    mirrored: bool = False

    def transform(self, points: Floats) -> Floats:
        """For points (…, 2)."""
        return self.pose.transform_points(points * (1, self.sign))

    def turned(self, bearings: Floats) -> Floats:
        return self.sign * bearings + self.pose.yaw

    def inverse(self) -> "Congruence":
        x, y, yaw = self.pose.inverse()
        return Congruence(Pose(x, self.sign * y, self.sign * yaw), self.mirrored)

    @property
    def sign(self) -> int:
        return -1 if self.mirrored else 1


class Fit(NamedTuple):
    """A congruence, and the length of the edges that it leaves with no counterpart."""

    congruence: Congruence
    misfit_m: float


class FloorPlan:
    """The floor that a rough polygon stands for, and the edges round it."""

    def __init__(self, shape: shapely.Geometry, window: GridWindow, mapped: Mask) -> None:
        """`mapped` is the map's floor on a window that reaches well past the shape."""
        self.window, cell_m = window, window.cell_m
        solids = ndimage.label(~mapped)[0]
        mapped = mapped | (np.bincount(solids.ravel()) <= _SPECK_CELLS)[solids]
        # Grown from well inside, it finds walls that the polygon misses, and stops at the others.
        inside = mapped & rasterise_shape(shapely.buffer(shape, -ROUGH_M), window)
        steps = round(2.5 * ROUGH_M / cell_m)
        self.floor: Mask = ndimage.binary_dilation(inside, iterations=steps, mask=mapped)
        self.floor_m2 = float(self.floor.sum() * cell_m**2)
        depth = ndimage.distance_transform_edt(self.floor) - ndimage.distance_transform_edt(
            ~self.floor
        )
        self._depth_m = ndimage.gaussian_filter(depth - np.sign(depth) / 2, 0.7) * cell_m
        along_y, along_x = np.gradient(self._depth_m, cell_m)
        self._slope = along_x + 1j * along_y
        rim = self.floor & ndimage.binary_dilation(~mapped)
        inward = np.exp(1j * np.angle(self._slope[rim]))
        self._edges = (
            window.compute_centres(*np.nonzero(rim)) @ (1, 1j) - inward * self._depth_m[rim]
        )
        self.edges_m = len(self._edges) * cell_m
        self._direction = float(np.angle((inward**4).sum()) / 4)
        cells = window.compute_centres(*np.nonzero(self.floor)) @ (1, 1j)
        self._middle = cells.sum() / max(len(cells), 1)

    def holds(self, points: Floats) -> Mask:
        """Whether each point (…, 2) is on the floor."""
        return np.asarray(self.depth_m(points) > 0)

    def depth_m(self, points: Floats) -> Floats:
        """How far each point (…, 2) is from the floor's edge; negative off the floor."""
        return self._sample(self._depth_m, points @ (1, 1j))

    def fits(self, onto: "FloorPlan") -> list[Fit]:
        """Each way round, plain and mirrored, moved to where it fits best."""
        if not (self.edges_m and onto.edges_m):
            return []
        signs, quarters = np.repeat([1, -1], 4), np.tile(np.arange(4), 2)
        yaws = onto._direction - signs * self._direction + quarters * math.pi / 2
        edges = self._edges[:: math.ceil(len(self._edges) / _MOST_POINTS)] - self._middle
        edges = edges.real + 1j * signs[:, None] * edges.imag
        middles = np.full(len(signs), onto._middle)
        for pull_m in _PULLS_M:  # Gauss-Newton steps, reweighted as for a Cauchy loss
            arms = edges * np.exp(1j * yaws[:, None])
            points = arms + middles[:, None]
            off_m, slope = onto._sample(onto._depth_m, points), onto._sample(onto._slope, points, 0)
            rows = np.stack((slope.real, slope.imag, (slope * arms.conj()).imag), axis=1)
            weighed = rows / (1 + (off_m[:, None] / pull_m) ** 2)
            normal = weighed @ rows.swapaxes(1, 2) + _DAMPING * np.eye(3)
            x, y, yaw = np.linalg.solve(normal, weighed @ off_m[..., None])[..., 0].T
            middles, yaws = middles - (x + 1j * y), yaws - yaw
        fits: list[Fit] = []
        for sign, yaw, middle in zip(signs, yaws, middles, strict=True):
            pose = Pose(middle.real, middle.imag, yaw)
            pose = pose.compose(Pose(-self._middle.real, -sign * self._middle.imag))
            way = Congruence(pose, bool(sign < 0))
            misfit_m = (self._unmatched_m(way, onto) + onto._unmatched_m(way.inverse(), self)) / 2
            fits.append(Fit(way, misfit_m))
        return fits

    def _unmatched_m(self, way: Congruence, onto: "FloorPlan") -> float:
        points = way.transform(np.column_stack((self._edges.real, self._edges.imag))) @ (1, 1j)
        off_m = np.abs(onto._sample(onto._depth_m, points))
        return float(np.count_nonzero(off_m > _ON_EDGE_M) * self.window.cell_m)

    def _sample(self, values: Floats, points: NDArray[np.inexact], order: int = 1) -> Floats:
        """At points that are complex numbers."""
        cells = (points - complex(*self.window.corner)) / self.window.cell_m
        at = [cells.imag - 0.5, cells.real - 0.5]
        return np.asarray(ndimage.map_coordinates(values, at, order=order, mode="nearest"))
