"""Applies the web UI's JSON edit requests to a room's areas."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import parse_numbers, quote_value, validate_mapping
from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.common.records.area import MAX_CORNERS, Access, Area
from mtrl_ros.console import payloads
from mtrl_ros.mapping.areas import editing
from mtrl_ros.mapping.areas.editing import Areas
from mtrl_ros.mapping.areas.files import OPTIONS, apply_options, validate_areas


def is_keepout(area: Area) -> bool:
    """Return whether the robot must keep out of `area`."""
    return area.rules.access is Access.KEEP_OUT


def draw_area(areas: Areas, payload: object) -> Areas:
    """Return `areas` with the polygon in `payload` added, or replacing that of the named area.

    Keepouts overlap the other areas; neither is clipped by the other.
    """
    values = validate_mapping(payload, ("polygon",), ("name", "keep_out"))
    polygon, is_keep_out = (
        _parse_points(values["polygon"], "polygon"),
        payloads.parse_flag(values, "keep_out"),
    )
    default_name = editing.make_unique_name(
        "keepout" if is_keep_out else "area", (area.name for area in areas)
    )
    name = payloads.parse_name(values.get("name", default_name), "name")
    existing = next((area for area in areas if area.name.casefold() == name.casefold()), None)
    if is_keep_out or (existing and is_keepout(existing)):
        (keepout,) = editing.draw((), name, polygon)
        keepout = apply_options(
            replace(existing or keepout, polygon=polygon), {"access": Access.KEEP_OUT}
        )
        return validate_areas([*(area for area in areas if area is not existing), keepout])
    regular_areas = editing.draw([area for area in areas if not is_keepout(area)], name, polygon)
    return validate_areas([*regular_areas, *filter(is_keepout, areas)])


def update_area(areas: Areas, payload: object) -> Areas:
    """Return `areas` with the options and `new_name` in `payload` applied to the named area."""
    values = validate_mapping(payload, ("name",), ("new_name", *OPTIONS))
    name = payloads.parse_name(values["name"], "name")
    areas = editing.set_options(areas, name, {key: values[key] for key in OPTIONS if key in values})
    if "new_name" in values:
        return editing.rename(areas, name, payloads.parse_name(values["new_name"], "the name"))
    return areas


def split_area(areas: Areas, payload: object) -> Areas:
    """Return `areas` with the area named in `payload` split along the payload's `line`."""
    values = validate_mapping(payload, ("name", "line"), ())
    return editing.split(
        areas, payloads.parse_name(values["name"], "name"), _parse_points(values["line"], "line")
    )


def merge_areas(areas: Areas, payload: object) -> Areas:
    """Return `areas` with those listed under `names` in `payload` merged into one."""
    return editing.merge(
        areas, payloads.parse_names(validate_mapping(payload, ("names",), ())["names"], "names")
    )


def remove_area(areas: Areas, payload: object) -> Areas:
    """Return `areas` without the area named in `payload`."""
    return editing.remove(
        areas, payloads.parse_name(validate_mapping(payload, ("name",), ())["name"], "name")
    )


def detect_areas(floor_map: OccupancyMap, existing_areas: Areas) -> Areas:
    """Return `existing_areas` plus the rooms of `floor_map` that no area covers yet.

    This takes seconds, so it runs in a `SubprocessWorker`.
    """
    from mtrl_ros.mapping.areas.finding import find_areas

    return find_areas(floor_map, existing_areas)


EDIT_HANDLERS: dict[str, Callable[[Areas, object], Areas]] = {
    "draw": draw_area,
    "change": update_area,
    "split": split_area,
    "merge": merge_areas,
    "remove": remove_area,
}


def _parse_points(value: object, label: str) -> Floats:
    if not isinstance(value, list) or len(value) > MAX_CORNERS:
        raise MtrlError(
            f"{label} must be up to {MAX_CORNERS:,} [x, y] points, not {quote_value(value)}"
        )
    return np.array([parse_numbers(corner, "a corner", "x, y") for corner in value])
