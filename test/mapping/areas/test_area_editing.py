"""Renaming, merging, splitting and drawing areas."""

import numpy as np
import pytest
import shapely

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.area import Access, Area, Rules
from mtrl_ros.mapping.areas import editing


def make_rectangle(left, bottom, right, top):
    return np.array([(left, bottom), (right, bottom), (right, top), (left, top)], float)


def compute_area_sizes(areas):
    assert all(shapely.Polygon(area.polygon).is_valid for area in areas)
    return {area.name: round(area.shape.area, 1) for area in areas}


FLAT = (
    Area("Hall", make_rectangle(0, 0, 6, 4), Rules(passes=2)),
    Area("203", make_rectangle(6, 0, 9, 4)),
    Area("store", make_rectangle(9.2, 0, 11, 4)),
)


def test_names_are_case_insensitive_and_stay_unique():
    assert [area.name for area in editing.rename(FLAT, "hall", "007")] == ["007", "203", "store"]
    assert [area.name for area in editing.remove(FLAT, "203")] == ["Hall", "store"]
    with pytest.raises(MtrlError, match="two areas are named"):
        editing.rename(FLAT, "203", "HALL")
    with pytest.raises(MtrlError, match="no area '204'; the nearest names are 203"):
        editing.remove(FLAT, "204")


def test_setting_or_clearing_option_preserves_others():
    areas = editing.set_options(FLAT, "Hall", {"access": "cross", "speed_m_s": "0.1"})
    assert areas[0].rules == Rules(2, Access.CROSS, 0.1)
    assert editing.set_options(areas, "Hall", {"access": ""})[0].rules == Rules(2, speed_m_s=0.1)


def test_adjacent_areas_merge_even_across_wall():
    merged = editing.merge(FLAT, ["Hall", "203"])
    assert compute_area_sizes(merged) == {"Hall": 36, "store": 7.2}
    assert (len(merged[0].polygon), merged[0].rules.passes) == (4, 2)
    assert compute_area_sizes(editing.merge(FLAT, ["203", "store"], "suite")) == {
        "Hall": 24,
        "suite": 20,
    }
    with pytest.raises(MtrlError, match="do not touch"):
        editing.merge(FLAT, ["Hall", "store"])


def test_edits_do_not_implicitly_remove_keepout():
    areas = editing.set_options(FLAT, "203", {"access": "keep_out"})
    with pytest.raises(MtrlError, match="differ in `access`"):
        editing.merge(areas, ["Hall", "203"])
    assert (
        editing.draw(areas, "bed", make_rectangle(7, 1, 8, 2))[-1].rules.access is Access.KEEP_OUT
    )


@pytest.mark.parametrize("line", [[(2, 1), (2, 2)], [(2, -5), (2, 9)], [(2, 0), (2, 4)]])
def test_short_or_long_line_splits_area_from_edge_to_edge(line):
    areas = editing.split(FLAT, "Hall", np.array(line), "porch")
    assert compute_area_sizes(areas) == {"Hall": 16, "porch": 8, "203": 12, "store": 7.2}
    assert areas[1].rules.passes == 2


@pytest.mark.parametrize("line", [[(7, 0), (7, 4)], [(1, 1), (1, 1)], [(1, 1), (np.nan, 2)]])
def test_line_that_splits_nothing_is_rejected(line):
    with pytest.raises(MtrlError):
        editing.split(FLAT, "Hall", np.array(line))


def test_drawn_area_is_subtracted_from_others():
    areas = editing.draw(FLAT, "rug", make_rectangle(5, 1, 7, 2))
    assert compute_area_sizes(areas) == {"Hall": 23, "203": 11, "store": 7.2, "rug": 2}
    areas = editing.draw(FLAT, "runner", make_rectangle(1, -1, 2, 5))
    assert compute_area_sizes(areas) == {
        "Hall": 16,
        "Hall_2": 4,
        "203": 12,
        "store": 7.2,
        "runner": 6,
    }
    assert compute_area_sizes(editing.draw(FLAT, "hall", make_rectangle(0, 0, 9, 4))) == {
        "Hall": 36,
        "store": 7.2,
    }


def test_area_enclosing_others_is_single_editable_ring():
    areas = editing.draw(
        editing.draw(FLAT[:1], "a", make_rectangle(1, 1, 2, 2)), "b", make_rectangle(1, 2.5, 4, 3.5)
    )
    assert compute_area_sizes(areas) == {"Hall": 20, "a": 1, "b": 3}
    with pytest.raises(MtrlError, match="crossed twice"):
        editing.split(areas, "Hall", np.array([(0.2, 1.5), (0.8, 1.5)]))
    halves = editing.split(areas, "Hall", np.array([(-1, 1.5), (7, 1.5)]))
    assert compute_area_sizes(halves) == {"Hall": 11.5, "Hall_2": 8.5, "a": 1, "b": 3}
    (hall,) = editing.merge(areas, ["Hall", "a", "b"])
    assert sorted(hall.polygon.tolist()) == sorted(make_rectangle(0, 0, 6, 4).tolist())


def test_concave_area_inside_another_preserves_total_area():
    hook = [(1, 0.5), (5, 0.5), (5, 2.2), (4.5, 2.2), (4.5, 1), (2, 1), (2, 3), (5.5, 3)]
    areas = editing.draw(FLAT[:1], "hook", np.array([*hook, (5.5, 3.5), (1, 3.5)]))
    assert sum(area.shape.area for area in areas) == pytest.approx(24, abs=0.01)
