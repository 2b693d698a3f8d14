"""Extracts surfaces, which are short line segments with normals, from a scan."""

import math

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.kernels import kernel
from mtrl_ros.common.records.sensing import RANGE_NOISE_M, RANGE_NOISE_PER_M, DeskewedScan

# The columns of a table of surfaces.
X, Y, NORMAL_X, NORMAL_Y, NOISE, NORMAL_NOISE = range(6)

_MAX_SURFACES = 180  # More add time but no accuracy, since neighbouring surfaces share beams.
# Fitting window on each side of a beam, in metres (several times the noise) and in beams.
_HALF_LENGTH_M, _MIN_SPAN = 0.07, 4
_MIN_BEAMS = 4
_MAX_NORMAL_SIGMA_RAD = 0.22


def find_surfaces(scan: DeskewedScan, step_rad: float) -> Floats:
    """Fit local lines to `scan`, whose angle increment is `step_rad`.

    Returns (n, 6): a point, the unit normal towards the lidar, and the standard deviation of each.
    """
    return _fit_lines(scan.origins, scan.endpoints, scan.ranges_m, max(abs(step_rad), 1e-4))


@kernel
def _fit_lines(origins: Floats, endpoints: Floats, ranges_m: Floats, step_rad: float) -> Floats:
    beam_count = len(ranges_m)
    surfaces, count = np.empty((beam_count, 6)), 0
    for beam in range(0, beam_count, max(round(beam_count / _MAX_SURFACES), 1)):
        range_m = ranges_m[beam]
        if not range_m > 0:
            continue
        noise_m = RANGE_NOISE_M + RANGE_NOISE_PER_M * range_m
        span = max(int(_HALF_LENGTH_M / (range_m * step_rad)), _MIN_SPAN)
        point_count, sum_x, sum_y, xx, xy, yy = 1, 0.0, 0.0, 0.0, 0.0, 0.0
        for side in (-1, 1):
            last = beam
            for other in range(
                beam + side, min(max(beam + side * (span + 1), -1), beam_count), side
            ):
                if not ranges_m[other] > 0:
                    continue
                max_jump_m = 4 * noise_m + 3 * range_m * step_rad * abs(other - last)
                if abs(ranges_m[other] - ranges_m[last]) > max_jump_m:
                    break
                x, y = (
                    endpoints[other, 0] - endpoints[beam, 0],
                    endpoints[other, 1] - endpoints[beam, 1],
                )
                point_count, sum_x, sum_y, last = point_count + 1, sum_x + x, sum_y + y, other
                xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
        if point_count < _MIN_BEAMS:
            continue
        x, y = sum_x / point_count, sum_y / point_count
        xx, xy, yy = xx / point_count - x * x, xy / point_count - x * y, yy / point_count - y * y
        spread = math.sqrt((xx - yy) ** 2 / 4 + xy * xy)
        along, across = (xx + yy) / 2 + spread, (xx + yy) / 2 - spread
        normal_noise = noise_m / math.sqrt(point_count * max(along - noise_m**2, 1e-12))
        if across > (1.2 * noise_m) ** 2 or normal_noise > _MAX_NORMAL_SIGMA_RAD:
            continue
        angle = math.atan2(2 * xy, xx - yy) / 2
        nx, ny = -math.sin(angle), math.cos(angle)
        if (
            nx * (origins[beam, 0] - endpoints[beam, 0])
            + ny * (origins[beam, 1] - endpoints[beam, 1])
            < 0
        ):
            nx, ny = -nx, -ny
        surfaces[count, X], surfaces[count, Y] = endpoints[beam, 0] + x, endpoints[beam, 1] + y
        surfaces[count, NORMAL_X], surfaces[count, NORMAL_Y] = nx, ny
        surfaces[count, NOISE], surfaces[count, NORMAL_NOISE] = noise_m, normal_noise
        count += 1
    return surfaces[:count]
