"""Which of Nav2's masks apply, when the robot must wait for one, and how several are merged."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OCCUPIED, OccupancyMap
from mtrl_ros.common.robot import Robot
from mtrl_ros.mapping.bounds.mask_merging import merge_keepouts
from mtrl_ros.mapping.bounds.speed_mask import ABSOLUTE, PER_CENT, SpeedScale
from mtrl_ros.sensors.adapter import SensorAdapter
from mtrl_ros.sensors.costmap_filters import (
    KEEPOUT,
    KEEPOUT_TYPES,
    CostmapFilters,
    FilterGraph,
    FilterInfo,
)
from mtrl_ros.sensors.transforms import TransformBuffer

SENSORS = SensorAdapter(TransformBuffer())
BINARY_FILTER = 3


def create_filters(*file_types):
    return CostmapFilters("/{}".format, SpeedScale(), file_types)


def create_message(x_m, value=OCCUPIED, frame="map"):
    """Return an OccupancyGrid of 1 m by 1 m, with its corner at (`x_m`, 0)."""
    origin = SimpleNamespace(
        position=SimpleNamespace(x=x_m, y=0.0), orientation=SimpleNamespace(x=0, y=0, z=0, w=1)
    )
    return SimpleNamespace(
        header=SimpleNamespace(frame_id=frame),
        info=SimpleNamespace(width=10, height=10, resolution=0.1, origin=origin),
        data=bytes([value] * 100),
    )


def find_keepout_positions(filters):
    """Return each `x_m` from 0 to 4 at which the mask of `create_message` is a keepout."""
    keepout = filters.build_keepout(SENSORS)
    return [
        x
        for x in range(5)
        if keepout and keepout.sample_points(np.array([[x + 0.5, 0.5]])) == OCCUPIED
    ]


def test_keepout_is_unavailable_until_info_and_mask_have_arrived():
    filters = create_filters()
    assert filters.build_keepout(SENSORS) is None
    filters.graph = FilterGraph({"/info": 1})
    with pytest.raises(MtrlError, match="/info has a publisher, but its filter info has not"):
        filters.build_keepout(SENSORS)
    filters.add_info("/info", FilterInfo(KEEPOUT, "/stairs"))
    filters.graph = FilterGraph()  # the publisher has crashed
    with pytest.raises(MtrlError, match="/info names /stairs, but no mask has arrived"):
        filters.build_keepout(SENSORS)
    assert filters.build_speed_limits(SENSORS, Robot()) is None
    filters.add_mask("/stairs", create_message(1))
    assert find_keepout_positions(filters) == [1]


def test_all_keepout_filters_apply_together():
    filters = create_filters()
    filters.graph = FilterGraph({"/shared_info": 2, "/info": 1})
    filters.add_mask("/keepout_filter_mask", create_message(0))
    for x_m, info_topic in ((1, "/info"), (2, "/shared_info"), (4, "/shared_info")):
        with pytest.raises(MtrlError, match="has not arrived"):
            filters.build_keepout(SENSORS)
        filters.add_info(info_topic, FilterInfo(KEEPOUT, f"/mask_{x_m}"))
        filters.add_mask(f"/mask_{x_m}", create_message(x_m))
    assert find_keepout_positions(filters) == [0, 1, 2, 4]
    filters.graph = FilterGraph()  # Nav2 has shut down
    assert find_keepout_positions(filters) == [0, 1, 2, 4]


@pytest.mark.parametrize("publisher_count", [1, 2])  # a killed one stays in the graph for a while
def test_corrected_info_ends_the_wait_for_a_misnamed_topic(publisher_count):
    filters = create_filters()
    filters.graph = FilterGraph({"/info": publisher_count})
    filters.add_info("/info", FilterInfo(KEEPOUT, "/misspelt"))
    filters.add_info("/info", FilterInfo(KEEPOUT, "/stairs"))
    filters.add_mask("/stairs", create_message(1))
    filters.graph = FilterGraph({"/info": 1})
    assert find_keepout_positions(filters) == [1]


@pytest.mark.parametrize("filter_type", [PER_CENT, BINARY_FILTER])
def test_filter_mask_is_a_keepout_unless_an_info_gives_another_type(filter_type):
    filters = create_filters()
    filters.add_mask("/filter_mask", create_message(1, 80))
    assert find_keepout_positions(filters) == [1]
    filters.add_info("/info", FilterInfo(filter_type, "/filter_mask", 100.0, -1.0))
    assert find_keepout_positions(filters) == []


def test_lowest_limit_of_all_speed_masks_applies():
    filters = create_filters()
    filters.add_mask("/speed_filter_mask", create_message(0, 50))
    filters.add_info("/info", FilterInfo(ABSOLUTE, "/slow", 0.0, 0.01))
    filters.add_mask("/slow", create_message(0.5, 20))
    limits = filters.build_speed_limits(SENSORS, Robot())
    limits_m_s = [limits.sample_point(np.array([x_m, 0.5])) for x_m in (0.25, 0.75, 1.25)]
    assert limits_m_s == pytest.approx([0.15, 0.15, 0.2])


def test_one_unusable_mask_is_an_error_that_names_its_topic():
    filters = create_filters()
    filters.add_mask("/keepout_filter_mask", create_message(0))
    filters.add_mask("/filter_mask", create_message(1, frame="moon"))
    with pytest.raises(MtrlError, match=r"^/filter_mask: no transform"):
        filters.build_keepout(SENSORS)


@pytest.mark.parametrize(
    ("info_count", "mask_topics", "file_types", "is_usable"),
    [
        (1, [], (), False),
        (1, ["/filter_mask"], (), False),  # it may be of either type
        (1, ["/keepout_filter_mask"], (), True),
        (1, ["/keepout_filter_mask", "/stairs_mask"], (), False),
        (2, ["/speed_filter_mask"], (), False),
        (2, ["/keepout_filter_mask", "/speed_filter_mask"], (), True),
        (1, ["/filter_mask"], (KEEPOUT_TYPES,), True),
        (2, ["/keepout_filter_mask"], (KEEPOUT_TYPES,), False),
    ],
)
def test_each_undecodable_info_needs_a_mask_of_known_type(
    info_count, mask_topics, file_types, is_usable
):
    filters = create_filters(*file_types)
    filters.graph = FilterGraph({}, [f"/info_{i}" for i in range(info_count)], mask_topics)
    for topic in mask_topics:
        filters.add_mask(topic, create_message(1, 80))
    if is_usable:
        limits = filters.build_speed_limits(SENSORS, Robot())
        assert (limits is not None) == ("/speed_filter_mask" in mask_topics)
        assert find_keepout_positions(filters) == ([] if file_types else [1])
    else:
        with pytest.raises(MtrlError, match="cannot be decoded without nav2_msgs"):
            filters.build_speed_limits(SENSORS, Robot())


@pytest.mark.parametrize("resolution_m", [0.01, 0.05, 0.13])
@pytest.mark.parametrize("yaw", [0.0, 0.6, math.pi / 2])
def test_union_keeps_thin_lines_at_any_resolution_and_yaw(resolution_m, yaw):
    diagonal = np.eye(40, dtype=np.int8) * OCCUPIED
    masks = [
        OccupancyMap(diagonal, 0.05, Pose(-1.02, 0.3, 0.2)),
        OccupancyMap(diagonal, resolution_m, Pose(2.013, -0.77, yaw)),
    ]
    union = merge_keepouts(masks)
    sources = np.concatenate([mask.compute_centres(*np.nonzero(mask.cells)) for mask in masks])
    assert (union.sample_points(sources) == OCCUPIED).all()
    marked = union.compute_centres(*np.nonzero(union.cells))
    distances_m = np.linalg.norm(marked[:, None] - sources, axis=2).min(axis=1)
    assert distances_m.max() <= (max(resolution_m, 0.05) + union.resolution_m) / math.sqrt(2)


def test_union_of_aligned_masks_does_not_grow():
    block = np.full((4, 6), OCCUPIED, np.int8)
    union = merge_keepouts([OccupancyMap(block, 0.05, Pose(x_m, -0.35)) for x_m in (-3.15, 2.0)])
    assert np.count_nonzero(union.cells) == 2 * block.size
