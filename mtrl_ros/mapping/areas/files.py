"""Reads, validates and writes the user-editable areas file (YAML)."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import (
    add_error_context,
    parse_number,
    parse_numbers,
    quote_value,
    read_yaml,
    validate_mapping,
    validate_name,
    write_atomically,
)
from mtrl_ros.common.names import fold_case
from mtrl_ros.common.records.area import MAX_AREAS, UNASSIGNED_AREA, Access, Area, LanePattern

OPTIONS = ("passes", "access", "speed_m_s", "lanes", "soiling", "layout")
DECIMALS = 3  # millimetres
_CORNERS_PER_LINE = 4
_HEADER = """\
# A polygon is a list of corners [x, y], in metres in the map frame. An area may also have:
#   passes: 2          each goes across the one before
#   access: keep_out   or cross, to drive through with the tool off
#   speed_m_s: 0.15    a speed limit
#   lanes: straight    side by side, all in one direction
#   soiling: 0.5       grams for each square metre and day
#   layout: twin       a name shared by areas that are furnished alike
"""


def read_areas(path: Path) -> tuple[Area, ...]:
    """Read the areas file at `path`. Raises `MtrlError` if it is invalid."""
    with add_error_context(path):
        return parse_areas(validate_mapping(read_yaml(path), ("areas",), ())["areas"])


def parse_areas(entries: object) -> tuple[Area, ...]:
    """Parse `entries`, the list under the `areas:` key. Raises `MtrlError` if it is invalid."""
    if not isinstance(entries, list):
        raise MtrlError(f"areas must be a list of names and polygons, not {quote_value(entries)}")
    return validate_areas(
        _parse_area(entry, entry_number) for entry_number, entry in enumerate(entries, 1)
    )


def validate_areas(areas: Iterable[Area]) -> tuple[Area, ...]:
    """Return `areas` as a tuple.

    Raises `MtrlError` for more than `MAX_AREAS`, a reserved name, or names equal but for case.
    """
    by_name: dict[str, Area] = {}
    for area in areas:
        if area.name == UNASSIGNED_AREA:
            raise MtrlError(
                f"no area can be named {UNASSIGNED_AREA}, which means the floor outside all areas"
            )
        if fold_case(area.name) in by_name:
            raise MtrlError(f"two areas are named {quote_value(area.name)}")
        by_name[fold_case(area.name)] = area
        if len(by_name) > MAX_AREAS:
            raise MtrlError(f"there are more than the limit of {MAX_AREAS:,} areas")
    return tuple(by_name.values())


def write_areas(path: Path, areas: Sequence[Area]) -> None:
    """Write `areas` to `path` atomically, after a comment that lists the options."""
    entries = "\n".join(map(_format_entry, areas))
    text = f"{_HEADER}areas:\n{entries}" if areas else f"{_HEADER}areas: []\n"
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def get_options(area: Area) -> dict[str, str | float]:
    """Return the `OPTIONS` that are set on `area`, by key."""
    values: dict[str, Any] = vars(area.rules) | {"soiling": area.soiling, "layout": area.layout}
    return {
        key: value.value if isinstance(value, StrEnum) else value
        for key in OPTIONS
        if (value := values[key])
    }


def apply_options(area: Area, options: Mapping[str, object]) -> Area:
    """Return a copy of `area` with user-supplied `options` applied. 0, "" or None unsets one."""
    values = get_options(area) | validate_mapping(dict(options), (), OPTIONS)
    passes, speed_m_s, soiling = (
        parse_number(values.get(key) or 0, key, 0) for key in ("passes", "speed_m_s", "soiling")
    )
    if not passes.is_integer():
        raise MtrlError(f"passes must be a whole number, not {passes:g}")
    rules = replace(
        area.rules,
        passes=int(passes),
        access=_parse_enum(Access, values.get("access"), "access"),
        speed_m_s=speed_m_s,
        lanes=_parse_enum(LanePattern, values.get("lanes"), "lanes"),
    )
    return replace(area, rules=rules, soiling=soiling, layout=values.get("layout") or "")


def _parse_enum[Kind: StrEnum](enum_type: type[Kind], value: object, key: str) -> Kind:
    try:
        return enum_type(str(value or "").lower())
    except ValueError:
        choices = ", ".join(filter(None, enum_type))
        raise MtrlError(f"{key} must be one of {choices}, not {quote_value(value)}") from None


def _parse_area(entry: object, entry_number: int) -> Area:
    with add_error_context(f"entry {entry_number}"):
        values = validate_mapping(entry, ("name", "polygon"), OPTIONS)
        name = validate_name(values["name"], "name").strip()
    with add_error_context(f"the area {quote_value(name)}"):
        if not isinstance(values["polygon"], list):
            raise MtrlError(
                f"polygon must be a list of [x, y], not {quote_value(values['polygon'])}"
            )
        corners = [parse_numbers(corner, "a corner", "x, y") for corner in values["polygon"]]
    area = Area(name, np.array(corners))
    with add_error_context(f"the area {quote_value(name)}"):
        return apply_options(area, {key: values[key] for key in OPTIONS if key in values})


def _format_entry(area: Area) -> str:
    corners = [f"[{x}, {y}]" for x, y in (area.polygon.round(DECIMALS) + 0.0).tolist()]
    rows = range(0, len(corners), _CORNERS_PER_LINE)
    polygon = ",\n              ".join(", ".join(corners[i : i + _CORNERS_PER_LINE]) for i in rows)
    values = {"name": area.name} | get_options(area)
    lines = yaml.safe_dump(values, sort_keys=False, allow_unicode=True, width=math.inf)
    return "  - " + "\n    ".join([*lines.splitlines(), f"polygon: [{polygon}]\n"])
