"""Tests the yaw and the length of a `PosePath`."""

import math

import numpy as np
import pytest

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.pose_path import PosePath

CORNER = np.array([(0.0, 0.0), (3.0, 0.0), (3.0, 4.0)])


def test_driving_forward_from_each_pose_reaches_next_point():
    points = np.random.default_rng(0).uniform(-5, 5, (30, 2))
    path, lengths_m = PosePath.from_points(points), list(map(math.dist, points, points[1:]))
    assert len(path) == 30 and np.array_equal(path.points, points)
    assert path.length_m == pytest.approx(sum(lengths_m))
    for pose, length_m, expected in zip(path.poses[:-1], lengths_m, points[1:], strict=True):
        assert Pose(*pose).compose(Pose(length_m))[:2] == pytest.approx(expected)


@pytest.mark.parametrize(("final_yaw", "expected"), [(math.nan, math.pi / 2), (-1.0, -1.0)])
def test_last_pose_has_final_yaw_or_else_previous_yaw(final_yaw, expected):
    yaws = PosePath.from_points(CORNER, final_yaw).poses[:, 2]
    assert yaws == pytest.approx([0, math.pi / 2, expected])


def test_single_point_has_zero_length_and_zero_yaw():
    path = PosePath.from_points(CORNER[-1:])
    assert (path.poses.tolist(), path.length_m) == ([[3, 4, 0]], 0)
