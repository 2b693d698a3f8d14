"""Which shapes could an unseen object have, given where it was touched and where it was not?

A shape is a box with rounded corners: x, y, half length, half width, yaw and roundness, which
makes a box at 0 or below and a disc at 1 or above. Shapes are drawn by annealed Metropolis chains.
"""

import math

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.kernels import kernel, lean_kernel
from mtrl_ros.mapping.contact.object_habit import (
    HALF_LENGTH,
    HALF_WIDTH,
    PARAMETERS,
    ROUNDNESS,
    YAW,
    Gaussian,
    X,
    Y,
)

_BEARING, _HALF_ZONE = 2, 3  # columns of a touch, after X and Y
_CHAINS, _STEPS = 48, 700  # more give a better sample, and hold up the scan after a bump for longer
_LOOSE_M, _TIGHT_M = 0.08, 0.005  # the doubt in a touch, as the chains cool
_SIGMAS_M = (_LOOSE_M * (_TIGHT_M / _LOOSE_M) ** (np.arange(_STEPS) / _STEPS / 0.7)).clip(_TIGHT_M)
_MISFIT = 10.0  # a chain that ends above this explains nothing
# A log-normal prior on the size, centred on a shoe or a bag.
_USUAL_HALF_M, _SIZE_SPREAD, _SLENDERNESS_SPREAD = 0.14, 0.6, 0.8
_SMALLEST_HALF_M, _LARGEST_HALF_M = 0.02, 1.5  # from a doorstop to a platform bed


def sample_shapes(
    touches: Floats, trail: Floats, radius_m: float, prior: Gaussian | None, seed: int
) -> Floats:
    """Shapes that fit; none if the evidence rules the prior out.

    `touches` has rows of the robot's x and y, the zone's bearing and its half width. `trail` has
    the places where the body fitted. With no prior, any object of a household size will do.
    """
    random = np.random.default_rng(seed)
    if prior is None:
        x, y, bearing, _ = touches.mean(axis=0) if len(touches) > 1 else touches[0]
        reach_m = (radius_m + 0.1) * (len(touches) == 1)
        mean = np.array(
            [x + reach_m * math.cos(bearing), y + reach_m * math.sin(bearing), 0.1, 0.1, 0, 0.3]
        )
        shapes = mean + random.normal(size=(_CHAINS, PARAMETERS)) * (0.03, 0.03, 0.02, 0.02, 1, 0.8)
        precision = np.diag([0, 0, 0, 0, 0.1, 1.5])
    else:
        mean, precision = prior.mean, np.linalg.inv(prior.covariance)
        shapes = random.multivariate_normal(*prior, _CHAINS, method="cholesky")
    shapes[:, 2:4] = shapes[:, 2:4].clip(_SMALLEST_HALF_M, _LARGEST_HALF_M)
    draws = random.random((_CHAINS, _STEPS, 3))
    fits = _anneal(shapes, touches, trail, radius_m, mean, precision, prior is None, draws)
    return np.asarray(shapes[fits < _MISFIT])


@kernel
def share_inside(shapes: Floats, points: Floats, margin_m: float) -> Floats:
    """The share of the shapes that hold each point (rows, columns, 2), or nearly so."""
    shares = np.zeros(points.shape[:2])
    for shape in shapes:
        cos, sin = math.cos(shape[YAW]), math.sin(shape[YAW])
        for row in range(points.shape[0]):
            for column in range(points.shape[1]):
                x, y = points[row, column, 0], points[row, column, 1]
                if _towards(shape, cos, sin, x, y)[0] <= margin_m:
                    shares[row, column] += 1 / len(shapes)
    return shares


@lean_kernel
def _towards(
    shape: Floats, cos: float, sin: float, x: float, y: float
) -> tuple[float, float, float]:
    """The distance from a point to a shape, and a vector along that way along the shape's axes."""
    u, v = (x - shape[X]) * cos + (y - shape[Y]) * sin, (y - shape[Y]) * cos - (x - shape[X]) * sin
    corner_m = min(max(shape[ROUNDNESS], 0.0), 1.0) * min(shape[HALF_LENGTH], shape[HALF_WIDTH])
    over_u, over_v = abs(u) - shape[HALF_LENGTH] + corner_m, abs(v) - shape[HALF_WIDTH] + corner_m
    du, dv = -math.copysign(max(over_u, 0.0), u), -math.copysign(max(over_v, 0.0), v)
    return math.sqrt(du * du + dv * dv) + min(max(over_u, over_v), 0.0) - corner_m, du, dv


@lean_kernel
def _misfit_m2(
    shape: Floats, touches: Floats, trail: Floats, radius_m: float, limit_m2: float
) -> float:
    """Return the squared error of `shape`, or any value over `limit_m2` if it exceeds that."""
    cos, sin = math.cos(shape[YAW]), math.sin(shape[YAW])
    total = 0.0
    for touch in range(len(touches)):
        away_m, du, dv = _towards(shape, cos, sin, touches[touch, X], touches[touch, Y])
        total += (away_m - radius_m) ** 2
        if total > limit_m2:
            return total
        aside = math.atan2(dv, du) + shape[YAW] - touches[touch, _BEARING]
        aside -= math.tau * math.floor(aside / math.tau + 0.5)
        total += (max(abs(aside) - touches[touch, _HALF_ZONE], 0.0) * 0.1) ** 2
    nearest_m = radius_m
    for at in range(len(trail)):
        nearest_m = min(nearest_m, _towards(shape, cos, sin, trail[at, 0], trail[at, 1])[0])
    return total + (radius_m - nearest_m) ** 2


@lean_kernel
def _surprise(shape: Floats, mean: Floats, precision: Floats, any_size: bool) -> float:
    """Minus the logarithm of the prior."""
    if (
        min(shape[HALF_LENGTH], shape[HALF_WIDTH]) < _SMALLEST_HALF_M
        or max(shape[HALF_LENGTH], shape[HALF_WIDTH]) > _LARGEST_HALF_M
    ):
        return math.inf
    total = 0.0
    for one in range(PARAMETERS):
        for other in range(PARAMETERS):
            total += (shape[one] - mean[one]) * precision[one, other] * (shape[other] - mean[other])
    if any_size:
        length, width = (
            math.log(shape[HALF_LENGTH] / _USUAL_HALF_M),
            math.log(shape[HALF_WIDTH] / _USUAL_HALF_M),
        )
        total += ((length + width) / 2 / _SIZE_SPREAD) ** 2 + 2 * (length + width)
        total += ((length - width) / _SLENDERNESS_SPREAD) ** 2
    return total / 2


@lean_kernel
def _propose(shape: Floats, touches: Floats, kind: int, step: float) -> None:
    """Moves that tend to keep touches touching: one side, a slide, or a turn about a touch."""
    if kind < 6:
        axis, both_sides = kind % 2, kind >= 4
        shape[HALF_LENGTH + axis] += 0 if both_sides else step if kind < 2 else -step
        shape[X] += step * math.cos(shape[YAW] + axis * math.pi / 2)
        shape[Y] += step * math.sin(shape[YAW] + axis * math.pi / 2)
    elif kind == 6:
        shape[ROUNDNESS] += 5 * step
    else:
        x, y = shape[X], shape[Y]
        if kind == 8 and len(touches):
            x, y = touches[-1, 0], touches[-1, 1]
        dx, dy, cos, sin = shape[X] - x, shape[Y] - y, math.cos(3 * step), math.sin(3 * step)
        shape[X], shape[Y] = x + dx * cos - dy * sin, y + dx * sin + dy * cos
        shape[YAW] += 3 * step


@kernel
def _anneal(
    shapes: Floats,
    touches: Floats,
    trail: Floats,
    radius_m: float,
    mean: Floats,
    precision: Floats,
    any_size: bool,
    draws: Floats,
) -> Floats:
    """Run a chain from each shape, in place. Returns how badly each fits in the end."""
    fits, trial = np.empty(len(shapes)), np.empty(PARAMETERS)
    for chain, shape in enumerate(shapes):
        misfit = _misfit_m2(shape, touches, trail, radius_m, math.inf)
        surprise = _surprise(shape, mean, precision, any_size)
        for step in range(_STEPS):
            doubt_m = _SIGMAS_M[step]
            kind, size, luck = draws[chain, step, 0], draws[chain, step, 1], draws[chain, step, 2]
            for at in range(PARAMETERS):
                trial[at] = shape[at]
            _propose(trial, touches, int(kind * 9), 0.15 * (2 * size - 1) ** 3)
            new_surprise = _surprise(trial, mean, precision, any_size)
            allowed = misfit + 2 * doubt_m**2 * (surprise - new_surprise - math.log(luck))
            new = _misfit_m2(trial, touches, trail, radius_m, allowed) if allowed > 0 else math.inf
            if new < allowed:
                misfit, surprise = new, new_surprise
                for at in range(PARAMETERS):
                    shape[at] = trial[at]
        fits[chain] = misfit / (2 * _TIGHT_M**2) + max(surprise - 8, 0.0)
    return fits
