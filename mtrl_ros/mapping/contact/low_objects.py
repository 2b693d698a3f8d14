"""Objects below the lidar: their shape from today's bumps, and their habits over the days."""

import math
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
from scipy import ndimage, spatial

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.learning.persistence import should_retain
from mtrl_ros.mapping.contact.layer import ContactLayer
from mtrl_ros.mapping.contact.object_habit import (
    HALF_LENGTH,
    HALF_WIDTH,
    YAW,
    Check,
    Gaussian,
    Habit,
)
from mtrl_ros.mapping.contact.shapes import sample_shapes, share_inside
from mtrl_ros.mapping.contact.trust import AreaSizes
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.mapping.update import ASSUMED_COST, CELL_M, INFERRED_COST

# Floor is avoided where this share of the fitting shapes cover it. A first guess is vague, and
# would give up much floor.
_LIKELY, _LIKELY_AT_FIRST = 0.3, 0.6
# Nor is it avoided further than this from a touch. The robot never drives into what it avoids, so
# nothing else would ever correct a guess that is too large.
_VOUCHED_M, _VOUCHED_BY_HABIT_M = 0.25, 0.35
_BEHIND_M = 0.05  # a touch is placed this deep in its object, where it outlasts a small push
_DRAWS = 100  # shapes that stand for a remembered object; more only smooth its outline
_ENOUGH_SHAPES = 8  # with fewer fitting shapes, an explanation is rejected
_SAME_FACE_RAD = math.acos(0.7)  # a little more than one zone of the bumper
_NEAR_M = 0.5  # a touch this near an object may be of that object
# Of x, y and yaw: a guess, until days have been compared.
_FIRST_WANDER = np.array([0.06, 0.06, 0.12]) ** 2
_MOST_REMEMBERED = 500  # bounds the time that a stage takes to start and to end


@dataclass(eq=False)
class _Object:
    habit: Habit | None
    shapes: Floats
    touches: Floats = field(default_factory=lambda: np.empty((0, 4)))


class LowObjects:
    """The remembered low objects and today's new ones, each as a sample of shapes that fit.

    `shapes.py` describes the rows of shapes, touches and the trail.
    """

    def __init__(
        self, radius_m: float, contacts: ContactLayer, priors: Priors, sizes: AreaSizes
    ) -> None:
        self._radius_m, self._contacts, self._sizes = radius_m, contacts, sizes
        self.touched = _touched_points(priors.touched_today)  # (n, 2), just inside the objects
        self._touched_before = _touched_points(priors.touched)
        self._objects = [_Object(habit, habit.usual.mean[None]) for habit in priors.objects]
        for each, habit in zip(self._objects, priors.objects, strict=True):
            if habit.trusted:
                random = np.random.default_rng(0)
                shape = habit.usual if habit.is_new else habit.today()  # it has not wandered yet
                each.shapes = random.multivariate_normal(*shape, _DRAWS, method="cholesky")
                self._avoid(each)

    def touch(self, touch: Floats, trail: Floats) -> None:
        """Put a touch down to the nearest object that can explain it, or to a new one."""
        behind = Pose(*touch[:3]).compose(Pose(self._radius_m + _BEHIND_M))[:2]
        self.touched = np.vstack((self.touched, behind))
        near = [each for each in self._objects if _away_m(each, touch) < _NEAR_M + self._radius_m]
        new = _Object(None, np.array([[*touch[:2], 0.1, 0.1, 0.0, 0.0]]))
        near.sort(key=lambda each: (not len(each.touches), _away_m(each, touch)))
        # An object may also have been pushed further than it ever was.
        pushed = [(each, each.habit.pushed()) for each in near[:2] if each.habit]
        for each, habit in [*((each, each.habit) for each in near[:3]), *pushed, (new, None)]:
            touches = np.vstack((each.touches, touch))
            shapes = self._fit(replace(each, habit=habit), touches, trail)
            if len(shapes) >= _ENOUGH_SHAPES:
                each.habit, each.shapes, each.touches = habit, shapes, touches
                self._objects += [new] * (each is new)
                self._avoid(each)
                return

    def learned(self, trail: Floats) -> list[Habit]:
        """The objects to remember, updated with this stage's evidence."""
        learned = []
        for each in self._objects:
            habit, touched = each.habit, len(each.touches) > 0
            shapes = self._fit(each, each.touches, trail)
            if touched and len(shapes) < _ENOUGH_SHAPES and self._entered(each, trail):
                if habit:  # it has left since, as a pet does
                    learned.append(habit.checked(there=False))
                continue
            if touched:
                shapes = shapes if len(shapes) >= _ENOUGH_SHAPES else each.shapes
            if habit is None:
                usual = Gaussian.of(_aligned(shapes))
                habit = Habit(usual, _FIRST_WANDER, found=1, gone=0, age=0, check=Check.FOUND)
            elif touched:
                habit = habit.learned(Gaussian.of(shapes)).checked(there=True)
            elif len(shapes) < _ENOUGH_SHAPES or (not habit.trusted and self._entered(each, trail)):
                habit = habit.checked(there=False)
            else:
                habit = habit.not_met(Gaussian.of(shapes))
            learned.append(habit)
        kept: list[Habit] = []
        for habit in sorted(learned, key=lambda habit: -habit.found):
            current = should_retain(habit.age, habit.found / (habit.found + habit.gone))
            if current and not any(_is_part_of(habit, other) for other in kept):
                kept.append(habit)
        # An empty list would read as "not observed", and leave the old one standing.
        return sorted(kept, key=lambda habit: habit.age)[:_MOST_REMEMBERED] or learned[:1]

    def _entered(self, each: _Object, trail: Floats) -> bool:
        return bool((np.hypot(*(trail - each.shapes[0, :2]).T) < self._radius_m).any())

    def _fit(self, each: _Object, touches: Floats, trail: Floats) -> Floats:
        x, y, *halves = each.shapes[:, :4].mean(axis=0)
        near = np.hypot(*(trail - (x, y)).T) < math.hypot(*halves) + _NEAR_M + self._radius_m
        prior = each.habit.today() if each.habit else None
        return sample_shapes(touches, trail[near], self._radius_m, prior, len(trail))

    def _avoid(self, each: _Object) -> None:
        reach_m = (
            float(
                np.quantile(np.hypot(each.shapes[:, HALF_LENGTH], each.shapes[:, HALF_WIDTH]), 0.8)
            )
            + 0.1
        )
        middle = each.shapes[:, :2].mean(axis=0)
        area = GridWindow.from_points(middle[None], CELL_M, reach_m)
        points = area.compute_all_centres()
        shares = share_inside(each.shapes, points, CELL_M / 3)
        touched, within_m = self.touched, _VOUCHED_M
        if each.habit and each.habit.found > 1:  # not just yesterday's stray shoe
            touched, within_m = np.vstack((touched, self._touched_before)), _VOUCHED_BY_HABIT_M
        within_m *= self._sizes.reach(middle)
        vouched = ndimage.binary_fill_holes(spatial.KDTree(touched).query(points)[0] <= within_m)
        likely = shares >= (_LIKELY if each.habit and not each.habit.is_new else _LIKELY_AT_FIRST)
        likely |= (shares >= _LIKELY) & _along_faces(each.touches, self._radius_m, points)
        met = len(each.touches) or (each.habit and each.habit.check is Check.FOUND)
        cost = INFERRED_COST if met else ASSUMED_COST
        self._contacts.put(each, area, likely & vouched, cost)


def _along_faces(touches: Floats, radius_m: float, points: Floats) -> Mask:
    """Thin strips that carry on each face that two touches in a row have shown.

    They spare the robot a bump at every step along it, and give up little floor if it ends.
    """
    strips = np.zeros(points.shape[:2], bool)
    for one, other in pairwise(Pose(*touch[:3]) for touch in touches):
        if one.distance_to(other) > _BEHIND_M and one.is_near(other, _NEAR_M, _SAME_FACE_RAD):
            face = Pose(one.x, one.y, math.atan2(other.y - one.y, other.x - one.x))
            side = np.sign(math.sin(one.yaw - face.yaw))
            depth_m = side * face.inverse().transform_points(points)[..., 1]
            strips |= (depth_m > radius_m) & (depth_m < radius_m + _BEHIND_M)
    return strips


def _touched_points(touched: Raster | None) -> Floats:
    return (
        touched.window.compute_centres(*np.nonzero(touched.values == 1))
        if touched
        else np.empty((0, 2))
    )


def _is_part_of(habit: Habit, other: Habit) -> bool:
    """A rare thing within a usual one is that one's end, and would take its touches from it."""
    a, b = habit.usual.mean, other.usual.mean
    apart_m = math.dist(a[:2], b[:2])
    if other.found >= habit.found + 1 and other.check is not Check.GONE:
        return apart_m < math.hypot(*b[2:4]) and bool(other.away_m(a[:2]) < 0)
    return bool(apart_m < min(*a[2:4], *b[2:4]))  # each has its middle in the other


def _away_m(each: _Object, point: Floats) -> float:
    """Roughly how far an object's edge is."""
    x, y, *halves = each.shapes[:, :4].mean(axis=0)
    return float(math.dist((x, y), point[:2]) - max(halves))


def _aligned(shapes: Floats) -> Floats:
    """The same shapes, each described with the yaw, of its four, that is nearest the mean."""
    common = np.angle(np.exp(4j * shapes[:, YAW]).sum()) / 4
    quarters = np.round((shapes[:, YAW] - common) / (math.pi / 2))
    aligned = shapes.copy()
    aligned[:, YAW] -= quarters * math.pi / 2
    aligned[quarters % 2 == 1, 2:4] = shapes[quarters % 2 == 1, 3:1:-1]
    return aligned
