"""Tests reading and writing the areas file."""

import pytest

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.area import Access, LanePattern, Rules
from mtrl_ros.mapping.areas.files import read_areas, write_areas

POLYGON = "polygon: [[0, 0], [1, 0], [1, 1.5]]"


@pytest.fixture
def read_entries(tmp_path):
    def read_entries(*entries):
        lines = ["\ufeffareas:", *(f"  - {{{entry}}}" for entry in entries)]
        (tmp_path / "typed.yaml").write_bytes("\r\n".join(lines).encode())
        return read_areas(tmp_path / "typed.yaml")

    return read_entries


def test_typed_values_round_trip(read_entries, tmp_path):
    names = ["203", "007", "1.10", "no", "12:30", "Küche", "'a: #b'", "'null'"]
    options = "passes: 2, access: cross, speed_m_s: 5e-2, lanes: straight, soiling: 1, layout: 01"
    write_areas(
        tmp_path / "new.yaml", read_entries(*(f"name: {n}, {options}, {POLYGON}" for n in names))
    )
    areas = read_areas(tmp_path / "new.yaml")
    assert [area.name for area in areas] == [name.strip("'") for name in names]
    assert areas[0].rules == Rules(2, Access.CROSS, 0.05, LanePattern.STRAIGHT)
    assert (areas[0].soiling, areas[0].layout, areas[0].polygon[2, 1]) == (1, "01", 1.5)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (POLYGON, "entry 2: name is missing"),
        (f"name: A, {POLYGON}", "two areas are named 'A'"),
        (f"name: b, pases: 2, {POLYGON}", "unknown key 'pases'"),
        (f"name: b, passes: 1.5, {POLYGON}", "'b': passes must be a whole number"),
        (f"name: b, access: never, {POLYGON}", "access must be one of clean, cross, keep_out"),
        ("name: b, polygon: [[0, 0], [1, 1]]", "'b': its polygon needs 3"),
        ("name: b, polygon: [[0, 0], [1,5, 1], [2, 0]]", r"'b': a corner must be \[x, y\]"),
    ],
)
def test_invalid_entry_error_names_field(read_entries, entry, message):
    with pytest.raises(MtrlError, match=message):
        read_entries(f"name: a, {POLYGON}", entry)
