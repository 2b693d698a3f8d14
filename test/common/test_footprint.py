"""Tests the body's footprint, and how `Robot` derives it from its parameters."""

import math
from dataclasses import replace

import numpy as np
import pytest

from mtrl_ros.common.footprint import Footprint
from mtrl_ros.common.robot import Robot


@pytest.mark.parametrize(("margin_m", "expected_m"), [(0.0, 0.2), (0.05, 0.25), (-0.05, 0.15)])
def test_padding_changes_both_radii(margin_m, expected_m):
    padded = Footprint(0.2).pad(margin_m)
    assert padded.inscribed_radius_m == pytest.approx(expected_m)
    assert padded.circumscribed_radius_m == pytest.approx(expected_m)


def test_boundary_point_has_requested_bearing_and_lies_on_outline():
    for bearing_rad in np.random.default_rng(0).uniform(-math.pi, math.pi, 20):
        x, y = Footprint(0.2).compute_boundary_point(bearing_rad)
        assert (math.hypot(x, y), math.atan2(y, x)) == pytest.approx((0.2, bearing_rad))


def test_robot_shapes_follow_replaced_parameters():
    robot = Robot(radius_m=0.22, tool_width_m=0.4)
    assert (robot.body, robot.tool.width_m) == (Footprint(0.22), 0.4)
    assert robot == Robot(radius_m=0.22, tool_width_m=0.4)  # The cached shapes are not compared.
    larger = replace(robot, radius_m=0.3, tool_width_m=0.5)
    assert (larger.body, larger.tool.reach_m) == (Footprint(0.3), 0.25)
