"""Self-intersecting polygons are rejected as input, and are safe when already stored."""

import itertools

import numpy as np
import pytest
import shapely

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.polygons import is_self_intersecting
from mtrl_ros.common.records.area import Access, Area, Rules
from mtrl_ros.console import area_edits
from mtrl_ros.jobs.request import Request
from mtrl_ros.mapping.areas.editing import draw
from mtrl_ros.mapping.areas.files import parse_areas

READING_ORDER = [[1.2, 0], [3, 0], [1.2, 2], [3, 2]]
L_SHAPE = [(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)]


@pytest.mark.parametrize(
    "parse",
    [
        lambda corners: parse_areas([{"name": "stairs", "polygon": corners}]),
        lambda corners: Area("stairs", np.array(corners)),
        lambda corners: draw((), "stairs", np.array(corners)),
        lambda corners: area_edits.draw_area((), {"polygon": corners, "keep_out": True}),
        lambda corners: Request("room", zone=np.array(corners)),
    ],
    ids=["file", "message", "command", "console", "zone"],
)
def test_error_names_the_intersecting_edges(parse):
    expected = r"from \(3, 0\) to \(1.2, 2\) intersects the edge from \(3, 2\) to \(1.2, 0\)"
    with pytest.raises(MtrlError, match=expected):
        parse(READING_ORDER)


@pytest.mark.parametrize(
    ("corners", "expected"),
    [
        ([(0, 0), (2, 0), (0, 0.005), (2, 0.005)], True),
        ([(0, 0), (1, 1), (2, 2), (2, 0), (1, 1), (0, 2)], True),
        ([(0, 0), (3, 0), (2, 0), (0, 2)], True),
        ([(0, 3), (2, -3), (-3, 1), (3, 1), (-2, -3)], True),
        ([*L_SHAPE, L_SHAPE[-1], L_SHAPE[0]], False),
        ([(0, 0), (4, 0), (4, 4), (0, 4), (0, 0), (1, 1), (1, 3), (3, 3), (3, 1), (1, 1)], False),
    ],
    ids=["thin", "at a corner", "retraced", "star", "repeated corners", "hole"],
)
def test_self_intersection_is_classified(corners, expected):
    assert is_self_intersecting(np.array(corners, float)) is expected


def test_stored_self_intersecting_keep_out_covers_the_intended_polygon():
    stored = Area("stairs", np.array(L_SHAPE), Rules(access=Access.KEEP_OUT)).to_json()
    orderings = ([L_SHAPE[0], *rest] for rest in itertools.permutations(L_SHAPE[1:]))
    intersecting = [corners for corners in orderings if is_self_intersecting(np.array(corners))]
    assert len(intersecting) > 50
    for corners in intersecting:
        area = Area.from_json(stored | {"polygon": corners})
        assert area.shape.covers(shapely.Polygon(L_SHAPE))
        assert area.rules.access is Access.KEEP_OUT
