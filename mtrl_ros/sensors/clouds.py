"""Converts `PointCloud2` and `LaserScan` messages to clouds. Unusable ones raise MtrlError."""

from typing import Any

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.obstacle_observation import PointCloud
from mtrl_ros.sensors.conversions import is_plausible, stamp_to_seconds

MAX_POINTS = 8_000  # Points read per message: two per square degree of a camera's field of view.
_DTYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), 1))  # as in PointField
_MIN_RANGE_M, _MAX_RANGE_M = 0.01, 1000.0  # some drivers put a point with no depth at the origin
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # Gives a low-discrepancy sequence.
_FREE_RANGE_FRACTION = 0.5  # Fraction of its range within which a lidar detects even dark surfaces.
# Indoors, a scan that exceeds both limits always has a return.
_WIDE_FOV_RAD, _LONG_RANGE_M = 3.0, 3.0


def from_point_cloud(message: Any, mount: Floats) -> PointCloud:
    """Convert a PointCloud2 `message`. `mount` (4, 4) transforms its frame to the body frame."""
    width, step = message.width, message.point_step
    row_step = max(message.row_step, width * step)  # some drivers leave it 0
    data = np.frombuffer(message.data, np.uint8)
    count = width * message.height
    if count and len(data) < (message.height - 1) * row_step + width * step:
        raise MtrlError(f"its data is too short for {width} by {message.height} points")
    rows, columns = np.divmod(_subsample_indices(count), max(width, 1))
    starts, fields = (
        rows * row_step + columns * step,
        {field.name: field for field in message.fields},
    )
    points = np.empty((len(starts), 3))
    for axis, name in enumerate("xyz" if count else ""):
        if name not in fields or fields[name].datatype not in _DTYPES:
            raise MtrlError(f"its points have no number called {name}")
        dtype = np.dtype("<>"[message.is_bigendian] + _DTYPES[fields[name].datatype])
        if (offset := fields[name].offset) + dtype.itemsize > step:
            raise MtrlError(f"its field {name} lies outside a point of {step} bytes")
        # A number starts at every byte of this view, so any layout is read without a copy.
        values = np.ndarray(len(data) - dtype.itemsize + 1, dtype, data, strides=(1,))
        with np.errstate(invalid="ignore"):
            points[:, axis] = values[starts + offset]
    return from_points(stamp_to_seconds(message.header.stamp), points, mount)


def from_laser_scan(message: Any, mount: Floats) -> PointCloud:
    """Convert a LaserScan `message`. `mount` (4, 4) transforms its frame to the body frame.

    A range of +inf means free space, and NaN means unknown (REP 117).
    """
    step_rad, max_range_m = message.angle_increment, min(_MAX_RANGE_M, message.range_max or np.inf)
    if not (len(message.ranges) and step_rad and is_plausible(message.angle_min, step_rad)):
        raise MtrlError("it has no beams")
    beams = _subsample_indices(len(message.ranges))
    ranges_m, angles = np.asarray(message.ranges)[beams], message.angle_min + step_rad * beams
    rays = np.column_stack((np.cos(angles), np.sin(angles), np.zeros(len(beams))))
    has_return = (ranges_m >= max(message.range_min, _MIN_RANGE_M)) & (ranges_m < max_range_m)
    if not has_return.any() and np.ptp(angles) > _WIDE_FOV_RAD and max_range_m > _LONG_RANGE_M:
        raise MtrlError("it has no points, as no beam returns")  # a dead lidar sends +inf too
    endpoints = _transform_points(rays[has_return] * ranges_m[has_return, None], mount)
    free_endpoints = _transform_points(
        rays[ranges_m >= max_range_m] * _FREE_RANGE_FRACTION * max_range_m, mount
    )
    return PointCloud(
        stamp_to_seconds(message.header.stamp), mount[:3, 3], endpoints, True, free_endpoints
    )


def from_points(time_s: float, points: Floats, mount: Floats) -> PointCloud:
    """Return the cloud of those `points` (n, 3) that have a valid depth, transformed by `mount`."""
    points = points[_subsample_indices(len(points))] if len(points) > MAX_POINTS else points
    with np.errstate(all="ignore"):
        l1_norm_m = np.abs(points) @ np.ones(3)
    is_valid = (l1_norm_m > _MIN_RANGE_M) & (l1_norm_m < _MAX_RANGE_M)
    return PointCloud(
        time_s, mount[:3, 3], _transform_points(points.compress(is_valid, axis=0), mount)
    )


def _transform_points(points: Floats, mount: Floats) -> Floats:
    return np.asarray((mount[:3, :3] @ points.T + mount[:3, 3:]).T)


def _subsample_indices(count: int) -> Ints:
    """Return at most MAX_POINTS indices below `count`.

    The strides are uneven, since even ones could select the same few columns of an image. They
    are deterministic, so that a frozen image can be detected from its points.
    """
    if count <= MAX_POINTS:
        return np.arange(count)
    strides = np.arange(MAX_POINTS)
    return ((strides + strides * _GOLDEN_RATIO % 1) * (count / MAX_POINTS)).astype(np.int64)
