"""Aligns two maps of one building by a rigid transform, and transforms areas to the new map."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely
from scipy import fft, ndimage
from scipy.spatial import KDTree

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose, wrap_angle
from mtrl_ros.common.occupancy import FREE, OCCUPIED, OccupancyMap
from mtrl_ros.common.raster import EIGHT_CONNECTIVITY, GridWindow
from mtrl_ros.common.records.area import Area
from mtrl_ros.mapping.areas.shapes import close_slits, split_parts, to_single_ring, transform_shape

_WALL_TOLERANCE_M = 0.15  # Two maps of one wall differ by up to this distance.
_SAME_FRAME_M = 0.075  # A smaller displacement is treated as the identity.
_MIN_AGREEMENT = 0.7  # Fraction of the wall points that must match; the rest may be furniture.
_MIN_OVERLAP = 0.5  # Fraction of the smaller map's walls, so that a map may grow or be cropped.
_ACCEPT_SCORE = 0.97  # If the identity scores this high, no other transform is tried.
_TIE_RATIO = 0.95  # A score of at least this fraction of the best one counts as a tie.
_SAMPLE_COUNT = 1500  # Wall points sampled from each map.
# One yaw step moves no wall by much more than one search cell.
_SEARCH_CELLS, _YAW_STEPS, _MAX_CANDIDATES = 160, 240, 12
_SAME_START_TOLERANCE = 1.0, math.radians(15)
_DISTINCT_M = 1.0
_YAW_HINT_TOLERANCE_RAD = math.radians(45)


class AmbiguousMapError(MtrlError):
    """More than one transform aligns the maps equally well."""


class _WallPoints:
    """The centres of a map's occupied cells that border on free cells."""

    def __init__(self, floor_map: OccupancyMap) -> None:
        self.map = cropped_map = floor_map.crop()
        beside_floor = ndimage.binary_dilation(cropped_map.cells == FREE, EIGHT_CONNECTIVITY)
        self.points = cropped_map.compute_centres(
            *np.nonzero((cropped_map.cells == OCCUPIED) & beside_floor)
        )
        self.tree = KDTree(self.points)
        self.sample = np.random.default_rng(0).permutation(self.points)[:_SAMPLE_COUNT]

    def compute_match_fractions(self, points: Floats) -> tuple[float, float]:
        """Return the fractions of `points` (n, 2) that lie on these walls and on free floor."""
        is_near = self.tree.query(points, distance_upper_bound=_WALL_TOLERANCE_M)[0] < math.inf
        return float(is_near.mean()), float(
            (~is_near & (self.map.sample_points(points) == FREE)).mean()
        )


def transform_areas(areas: Sequence[Area], old_frame: Pose) -> tuple[Area, ...]:
    """Return `areas` in the new map's frame. `old_frame` is the old frame's pose in the new one."""
    result = []
    for area in areas:
        corners = old_frame.transform_points(area.polygon).round(3)
        # Rounding would destroy the slits to its holes.
        if shapely.get_num_interior_rings(shape := close_slits(area)):
            corners = to_single_ring(
                split_parts(transform_shape(shape, old_frame.transform_points))[0]
            )
        result.append(replace(area, polygon=corners))
    return tuple(result)


def align_maps(old_map: OccupancyMap, new_map: OccupancyMap, turn_rad: float | None = None) -> Pose:
    """Return the pose of `old_map`'s frame in `new_map`'s; exactly `Pose()` if they share it.

    `turn_rad` is the yaw to within 45°, for a building with rotational symmetry. Raises
    `AmbiguousMapError` if several transforms fit, and `MtrlError` if none does.
    """
    old_walls, new_walls = _WallPoints(old_map), _WallPoints(new_map)
    if not len(old_walls.points) or not len(new_walls.points):
        return Pose()  # There are no walls to align.

    def is_allowed(pose: Pose) -> bool:
        return turn_rad is None or abs(wrap_angle(pose.yaw - turn_rad)) <= _YAW_HINT_TOLERANCE_RAD

    identity = _refine_pose(old_walls, new_walls, Pose(), _WALL_TOLERANCE_M)
    if _compute_displacement_m(old_walls, identity, Pose()) < _SAME_FRAME_M:
        identity = Pose()
        if (
            is_allowed(identity)
            and _score_alignment(old_walls, new_walls, identity) >= _ACCEPT_SCORE
        ):
            return identity
    yaws = [
        yaw for yaw in np.arange(_YAW_STEPS) * math.tau / _YAW_STEPS if is_allowed(Pose(yaw=yaw))
    ]
    poses = filter(is_allowed, [identity, *_find_candidates(old_walls, new_walls, yaws)])
    scores = {pose: _score_alignment(old_walls, new_walls, pose) for pose in poses}
    if not any(scores.values()):
        raise MtrlError("no shift or turn lays the old map's walls on the new one's")
    best_pose = max(scores, key=lambda pose: scores[pose])
    tied_poses = [pose for pose, score in scores.items() if score >= _TIE_RATIO * scores[best_pose]]
    if Pose() in tied_poses:
        return Pose()
    # A SLAM run that starts at the same dock has nearly the same frame, which resolves any symmetry
    # of the building.
    if near_identity := [
        pose for pose in tied_poses if pose.is_near(Pose(), *_SAME_START_TOLERANCE)
    ]:
        return max(near_identity, key=lambda pose: scores[pose])
    if alternatives := [
        pose
        for pose in tied_poses
        if _compute_displacement_m(old_walls, pose, best_pose) > _DISTINCT_M
    ]:
        yaws_deg = " and ".join(
            f"{round(math.degrees(pose.yaw))}°" for pose in (best_pose, alternatives[0])
        )
        raise AmbiguousMapError(f"the old map fits the new one in two ways, turned by {yaws_deg}")
    return best_pose


def _compute_displacement_m(walls: _WallPoints, pose: Pose, other_pose: Pose) -> float:
    return float(
        np.hypot(
            *(pose.transform_points(walls.sample) - other_pose.transform_points(walls.sample)).T
        ).max()
    )


def _score_alignment(old_walls: _WallPoints, new_walls: _WallPoints, pose: Pose) -> float:
    """Return up to 1 if `pose` matches all walls of the smaller map, and 0 for a mismatch."""
    fractions = (
        new_walls.compute_match_fractions(pose.transform_points(old_walls.sample)),
        old_walls.compute_match_fractions(pose.inverse().transform_points(new_walls.sample)),
    )
    if any(hits < _MIN_AGREEMENT * (hits + misses) for hits, misses in fractions):
        return 0.0
    overlap = max(hits for hits, _ in fractions)
    return overlap - max(misses for _, misses in fractions) if overlap >= _MIN_OVERLAP else 0.0


def _find_candidates(
    old_walls: _WallPoints, new_walls: _WallPoints, yaws: Sequence[float]
) -> list[Pose]:
    """Find the best translation for each of `yaws` by cross-correlation, and refine the best."""
    extent_m = max(
        float(np.hypot(*np.ptp(walls.points, axis=0))) for walls in (old_walls, new_walls)
    )
    cell_m = max(_WALL_TOLERANCE_M, extent_m / _SEARCH_CELLS)
    window = GridWindow.from_points(new_walls.points, cell_m, 2 * cell_m)
    is_empty = np.ones(window.shape, bool)
    is_empty[window.compute_indices(new_walls.points)] = False
    proximity = np.exp(-(ndimage.distance_transform_edt(is_empty) ** 2))
    reward = proximity - (1 - proximity) * (new_walls.map.sample_window(window) == FREE)
    span = math.ceil(np.hypot(*np.ptp(old_walls.sample, axis=0)) / cell_m) + 2
    shape = [fft.next_fast_len(side + span, real=True) for side in window.shape]
    spectrum = fft.rfft2(reward.astype(np.float32), shape)
    scored_poses = []
    for yaw in yaws:
        points = Pose(yaw=yaw).transform_points(old_walls.sample)
        low = points.min(axis=0)
        image = np.zeros(shape, np.float32)
        np.add.at(image, tuple(np.rint((points - low) / cell_m).astype(int).T[::-1]), 1)
        scores = fft.irfft2(spectrum * fft.rfft2(image).conj(), shape)
        shift = (np.add(np.unravel_index(scores.argmax(), shape), span) % shape) - span
        x, y = window.compute_centres(*shift) - low
        scored_poses.append((float(scores.max()), Pose(float(x), float(y), wrap_angle(yaw))))
    poses: list[Pose] = []
    for _, pose in sorted(scored_poses, reverse=True):
        if len(poses) < _MAX_CANDIDATES and all(
            _compute_displacement_m(old_walls, pose, other) > 4 * cell_m for other in poses
        ):
            poses.append(pose)
    return [_refine_pose(old_walls, new_walls, pose, 2 * cell_m) for pose in poses]


def _refine_pose(
    old_walls: _WallPoints, new_walls: _WallPoints, pose: Pose, max_distance_m: float
) -> Pose:
    """Refine `pose` by ICP, with a correspondence distance that shrinks from `max_distance_m`."""
    for limit_m in np.geomspace(max_distance_m, _WALL_TOLERANCE_M, 25):
        distance, index = new_walls.tree.query(
            pose.transform_points(old_walls.sample), distance_upper_bound=limit_m
        )
        if not (paired := distance < math.inf).any():
            break
        source, target = (
            old_walls.sample[paired] @ (1, 1j),
            new_walls.points[index[paired]] @ (1, 1j),
        )
        yaw = np.angle(np.vdot(source - source.mean(), target - target.mean()))
        shift = target.mean() - source.mean() * np.exp(1j * yaw)
        pose = Pose(float(shift.real), float(shift.imag), float(yaw))
    return pose
