"""What is remembered of low things that keep their place, on the map or under a pair of posts.

No shape is assumed. An outline is the floor near past touches that the robot's past trails left
out, so it is a way round that has been driven before.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import ndimage, sparse, spatial

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.robot import Robot
from mtrl_ros.mapping.contact.trust import AreaSizes
from mtrl_ros.mapping.update import CELL_M

# Columns of a remembered touch, after the robot's x and y.
BEARING, HALF_ZONE = 2, 3
FOUND = 4  # sessions in a row whose touches and trails agreed round it
AGE = 5  # sessions since the last of them
TRUSTED = 6  # 1 if it is avoided today without being felt for
TOUCH_COLUMNS = 7

PROVEN = 2  # sessions; a stray shoe is found in one
VOUCHED_M = 0.25  # how far an outline reaches from a touch
NEAR_M = 0.45  # touches this near each other are taken to be of one thing
_DOUBT_M = 0.025  # in where two days' poses put the same point
_SAME_TRAIL_M = 0.05  # a nearer point adds nothing, and its noise would wear the outline away
_SAME_TOUCH_M = 0.03
_ZONE_M = 0.04  # about how far from its zone's middle a touch was
_MOST_REFUTED = 0.25  # of the touches nearby; with more, the thing has moved
_ARC_POINTS = 9  # about one a cell, even for a stall


def _rows(width: int) -> Floats:
    return np.empty((0, width))


@dataclass(frozen=True, eq=False)
class Outline:
    """Touches and trails of several sessions, in the frame of what they go with.

    With no `neighbours` that is the map. Otherwise it is a post, which last stood at `pose` and
    is turned by the neighbour that moves with it.
    """

    pose: Pose = Pose()
    # x, y, and the share of recent sessions in which it kept its distance.
    neighbours: Floats = field(default_factory=lambda: _rows(3))
    touches: Floats = field(default_factory=lambda: _rows(TOUCH_COLUMNS))
    trail: Floats = field(default_factory=lambda: _rows(2))  # where the body fitted

    @property
    def has_post(self) -> bool:
        return len(self.neighbours) > 0

    def groups(self, radius_m: float) -> list[Ints]:
        """The proven touches of each thing."""
        proven = np.flatnonzero(self.touches[:, FOUND] >= PROVEN)
        if not len(proven):
            return []
        touches = self.touches[proven]
        count, labels = sparse.csgraph.connected_components(
            _near(touches, touches, radius_m, NEAR_M)
        )
        return [proven[labels == label] for label in range(count)]

    def usual_places(self, radius_m: float) -> Floats:
        """Where the proven things last stood, (n, 2) on the map."""
        points = self.pose.transform_points(contacts(self.touches, radius_m))
        return np.reshape([points[group].mean(axis=0) for group in self.groups(radius_m)], (-1, 2))

    def resumed(self) -> "Outline":
        """For the job's next stage, which avoids what this one has confirmed."""
        touches = self.touches.copy()
        touches[touches[:, AGE] == 0, TRUSTED] = 1
        return replace(self, touches=touches)

    def learned(self, robot: Robot, felt: Floats, trail: Floats) -> "Outline":
        """With one more stage's touches (n, 4) and trail, which are in this frame."""
        radius_m, old = robot.radius_m, len(self.touches)
        touches = np.vstack((self.touches, np.pad(felt, ((0, 0), (0, TOUCH_COLUMNS - 4)))))
        if not len(touches):
            return self
        is_new = np.arange(len(touches)) >= old
        wrong = np.r_[refuted(self.touches, trail, radius_m), refuted(felt, self.trail, radius_m)]
        near = _near(touches, touches, radius_m, NEAR_M)
        moved = near @ wrong.astype(float) > _MOST_REFUTED * near.sum(axis=1)
        # A thing may have a neighbour for a day, so each part of it must first be found again.
        same_part = _near(touches, touches, radius_m, VOUCHED_M)
        vouching = np.where(touches[:, [FOUND]] >= PROVEN, near, same_part)
        confirmed = ~moved & (vouching @ (is_new & ~wrong))
        for group in self.groups(radius_m):
            confirmed[group] = confirmed[group].any() & ~moved[group]
        touches[confirmed & (touches[:, AGE] > 0), FOUND] += 1  # once in a job
        touches[confirmed, AGE] = 0
        agreeing = ~is_new & ~moved & ~wrong
        found = (same_part[is_new] * touches[:, FOUND] * agreeing).max(axis=1, initial=1)
        touches[is_new, FOUND] = np.where(moved[is_new], 0, found)
        # Where it has moved, only today's evidence stands.
        earlier = self.trail[
            _away_m(self.trail, contacts(touches[moved], radius_m)) > NEAR_M + radius_m
        ]
        repeated = _near(touches, touches[agreeing], radius_m, _SAME_TOUCH_M).any(axis=1)
        touches = touches[agreeing | (is_new & ~repeated & (moved | ~wrong))]
        trail = np.vstack((earlier, trail[_away_m(trail, earlier) > _SAME_TRAIL_M]))
        reach_m = VOUCHED_M + radius_m + robot.edge_gap_m + _SAME_TRAIL_M
        trail = trail[_away_m(trail, contacts(touches, radius_m)) < reach_m]
        return replace(self, touches=touches, trail=trail)


def cover(
    robot: Robot, touches: Floats, trail: Floats, sizes: AreaSizes | None = None
) -> tuple[GridWindow, Mask]:
    """The cells to avoid, so that the robot comes as near to them as it did on those trails."""
    radius_m, points = robot.radius_m, contacts(touches, robot.radius_m)
    area = GridWindow.from_points(points, CELL_M, VOUCHED_M + 2 * CELL_M)
    cells = area.compute_all_centres()
    to_trail_m = _away_m(cells, np.vstack((trail, touches[:, :2])))
    reach = sizes.reach(touches[0, :2]) if sizes else 1.0
    vouched_m = min(VOUCHED_M * reach + _ZONE_M, VOUCHED_M)
    vouched = ndimage.binary_fill_holes(_away_m(cells, points) <= vouched_m)
    # The outermost cells' centres lie within the rim.
    left_out = vouched & (to_trail_m > radius_m + robot.edge_gap_m - CELL_M / 3)
    touched = _away_m(cells, _arcs(touches, radius_m + CELL_M / 2).reshape(-1, 2)) < 0.7 * CELL_M
    return area, left_out | (touched & (to_trail_m > radius_m - CELL_M / 4))


def contacts(touches: Floats, radius_m: float) -> Floats:
    """The middle of each touch's bumper zone, (n, 2)."""
    return _arcs(touches, radius_m)[:, _ARC_POINTS // 2]


def nearest_m(touches: Floats, radius_m: float, point: Floats) -> Floats:
    """How near to a point each touch may have been."""
    return np.asarray(np.linalg.norm(_arcs(touches, radius_m) - point, axis=-1).min(axis=1))


def refuted(touches: Floats, trail: Floats, radius_m: float) -> Mask:
    """Whether the body has been over all of each touch's zone."""
    return np.asarray((_away_m(_arcs(touches, radius_m), trail) < radius_m - _DOUBT_M).all(axis=1))


def placed(frame: Pose, touches: Floats) -> Floats:
    """Express touches given in a frame in the parent frame."""
    moved = touches.copy()
    moved[:, :2] = frame.transform_points(touches[:, :2])
    moved[:, BEARING] += frame.yaw
    return moved


def _arcs(touches: Floats, radius_m: float) -> Floats:
    """Points along each touch's bumper zone, (n, points, 2)."""
    angles = touches[:, [BEARING]] + touches[:, [HALF_ZONE]] * np.linspace(-1, 1, _ARC_POINTS)
    return np.asarray(
        touches[:, None, :2] + radius_m * np.stack((np.cos(angles), np.sin(angles)), axis=-1)
    )


def _near(touches: Floats, others: Floats, radius_m: float, within_m: float) -> Mask:
    offsets = contacts(touches, radius_m)[:, None] - contacts(others, radius_m)
    return np.asarray(np.linalg.norm(offsets, axis=-1) < within_m)


def _away_m(points: Floats, others: Floats) -> Floats:
    """From each point (…, 2) to the nearest of the others."""
    if not (len(others) and points.size):
        return np.full(points.shape[:-1], math.inf)
    return np.asarray(spatial.KDTree(others).query(points)[0])
