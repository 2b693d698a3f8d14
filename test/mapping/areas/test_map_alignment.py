"""Aligning an old map with a new one."""

import math

import numpy as np
import pytest
import shapely
from floor_plans import make_flat, make_floor_plan, resample_map

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import Area
from mtrl_ros.mapping.areas.editing import draw
from mtrl_ros.mapping.areas.map_alignment import AmbiguousMapError, align_maps, transform_areas

REFURNISHED = make_flat([(10, 0, 14, 1.4)], [(3, 4.5, 4.5, 5.3)])


def test_cropping_resolution_and_furniture_changes_give_identity_transform():
    assert align_maps(make_flat(), resample_map(REFURNISHED, resolution_m=0.03)) == Pose()


@pytest.mark.parametrize("frame", [Pose(0.3, 0, 0), Pose(-20, 7, 2.5)])
def test_moved_frame_is_recovered(frame):
    assert align_maps(make_flat(), resample_map(REFURNISHED, frame)).is_near(frame, 0.07, 0.01)


def test_different_building_is_rejected():
    with pytest.raises(MtrlError, match="no shift or turn"):
        align_maps(make_flat(), make_floor_plan([(0, 0, 7, 3), (2, 3, 4, 9)]))


def test_symmetric_map_requires_yaw_hint():
    hall, frame = make_floor_plan([(0, 0, 6, 3)]), Pose(4, 4, math.radians(80))
    with pytest.raises(AmbiguousMapError):
        align_maps(hall, resample_map(hall, frame))
    assert align_maps(hall, resample_map(hall, frame), math.radians(90)).is_near(frame, 0.07, 0.01)


def test_ring_stays_valid_polygon_after_rotation():
    square = np.array([(0, 0), (9, 0), (9, 9), (0, 9)], float)
    areas = draw([Area("ring", square)], "core", square / 3 + 3)
    for yaw in np.arange(0, 6, 0.4):
        ring, core = (
            shapely.Polygon(area.polygon) for area in transform_areas(areas, Pose(1, 2, yaw))
        )
        assert ring.is_valid
        assert (ring.area, ring.intersection(core).area) == pytest.approx((72, 0), abs=0.02)
