"""Edits to a sequence of areas. Each returns a new tuple, or raises `MtrlError`."""

import difflib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import shapely
from shapely import Polygon
from shapely.geometry.base import BaseGeometry

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import parse_number, quote_value
from mtrl_ros.common.names import find_name, fold_case
from mtrl_ros.common.records.area import Area
from mtrl_ros.mapping.areas.files import apply_options, validate_areas
from mtrl_ros.mapping.areas.shapes import (
    PRECISION_M,
    close_gaps,
    close_slits,
    split_parts,
    to_single_ring,
)

Areas = tuple[Area, ...]

_MAX_WALL_THICKNESS_M = 0.6  # Hand-drawn areas often end at their own side of a wall.
_MIN_OVERLAP_M2 = 1e-3  # A smaller overlap is a rounding error.


def get_area(areas: Sequence[Area], name: str) -> Area:
    """Return the area called `name`, ignoring case. Raises `MtrlError` with similar names."""
    by_name = {fold_case(area.name): area for area in areas}
    if match := find_name(name, (area.name for area in areas)):
        return by_name[fold_case(match)]
    similar = difflib.get_close_matches(fold_case(name), by_name, 5, cutoff=0)
    hint = f"; the nearest names are {', '.join(by_name[area].name for area in similar)}"
    raise MtrlError(f"there is no area {quote_value(name)}{hint if similar else ', nor any other'}")


def rename(areas: Sequence[Area], name: str, new_name: str) -> Areas:
    """Rename the area `name` to `new_name`."""
    area = get_area(areas, name)
    return _replace_areas(areas, {area: [replace(area, name=new_name.strip())]})


def remove(areas: Sequence[Area], name: str) -> Areas:
    """Remove the area `name`. Its floor then belongs to no area."""
    return _replace_areas(areas, {get_area(areas, name): []})


def set_options(areas: Sequence[Area], name: str, options: Mapping[str, object]) -> Areas:
    """Set the rules, soiling or layout of the area `name`.

    `options` has the keys of an areas file. A value of 0, "" or None unsets the option.
    """
    area = get_area(areas, name)
    return _replace_areas(areas, {area: [apply_options(area, options)]})


def merge(areas: Sequence[Area], names: Sequence[str], new_name: str | None = None) -> Areas:
    """Merge the adjacent areas `names`.

    The result has the first area's rules and, unless `new_name` is given, its name.
    """
    selected = list(dict.fromkeys(get_area(areas, area_name) for area_name in names))
    if len(selected) < 2:
        raise MtrlError("name at least two different areas to merge")
    first, *others = selected
    for other in others:
        if other.rules.is_cleaned != first.rules.is_cleaned:
            raise MtrlError(
                f"{quote_value(first.name)} and {quote_value(other.name)} differ in `access`; "
                "give them the same before merging them"
            )
    joined = close_gaps(
        shapely.union_all([close_slits(area) for area in selected]), 4 * PRECISION_M
    )
    if len(split_parts(joined)) > 1:
        rest = shapely.union_all([close_slits(area) for area in areas if area not in selected])
        joined = joined.union(close_gaps(joined, _MAX_WALL_THICKNESS_M).difference(rest))
    if len(parts := split_parts(joined)) != 1:
        raise MtrlError("these areas do not touch; a job can name several areas instead")
    name = first.name if new_name is None else new_name.strip()
    merged = replace(first, name=name, polygon=to_single_ring(parts[0]))
    return _replace_areas(areas, {area: [] for area in others} | {first: [merged]})


def split(areas: Sequence[Area], name: str, line: Floats, new_name: str | None = None) -> Areas:
    """Split the area `name` along `line` (n, 2), whose ends are extended to the area's boundary.

    The largest part keeps the name, the second largest gets `new_name` if that is given, and all
    keep the rules.
    """
    area = get_area(areas, name)
    shape = close_slits(area)
    edges = shapely.union_all([shape.boundary, _extend_line(line, shape)])
    faces = shapely.get_parts(shapely.polygonize(shapely.get_parts(edges)))
    inside = [face for face in faces if shape.contains(face.representative_point())]
    parts = sorted(
        (part for face in inside for part in split_parts(face)), key=lambda part: -part.area
    )
    if len(parts) <= len(split_parts(shape)):
        hint = "; a ring must be crossed twice" if shapely.get_num_interior_rings(shape) else ""
        raise MtrlError(f"the line does not divide {quote_value(area.name)}{hint}")
    divided = _create_part_areas(area, parts, [other.name for other in areas])
    if new_name is not None:
        divided[1] = replace(divided[1], name=new_name.strip())
    return _replace_areas(areas, {area: divided})


def draw(areas: Sequence[Area], name: str, polygon: Floats) -> Areas:
    """Add the area `name` with the outline `polygon` (n, 2), or replace that area's outline.

    The polygon is subtracted from the areas that it overlaps. A new area that lies mostly within
    a `keep_out` or `cross` area inherits that access rule.
    """
    drawn = Area(name.strip(), np.asarray(polygon, float))
    used_names = [drawn.name, *(other.name for other in areas)]
    changes: dict[Area, list[Area]] = {}
    is_new = True
    for area in areas:
        if fold_case(area.name) == fold_case(drawn.name):
            changes[area], is_new = [replace(area, polygon=drawn.polygon)], False
        elif (overlap_m2 := area.shape.intersection(drawn.shape).area) > _MIN_OVERLAP_M2:
            changes[area] = _create_part_areas(
                area, split_parts(close_slits(area).difference(drawn.shape)), used_names
            )
            used_names += [other.name for other in changes[area]]
            if overlap_m2 > drawn.shape.area / 2 and not area.rules.is_cleaned:
                drawn = apply_options(drawn, {"access": area.rules.access})
    return validate_areas([*_replace_areas(areas, changes), *[drawn] * is_new])


def make_unique_name(stem: str, used_names: Iterable[str], first: int = 1) -> str:
    """Return the first name `stem`_N, counting from N = `first`, that is not in `used_names`."""
    used_keys = set(map(fold_case, used_names))
    candidates = (f"{stem}_{suffix}" for suffix in itertools.count(first))
    return next(name for name in candidates if fold_case(name) not in used_keys)


def _replace_areas(areas: Sequence[Area], changes: Mapping[Area, Sequence[Area]]) -> Areas:
    return validate_areas(new for area in areas for new in changes.get(area, [area]))


def _create_part_areas(
    area: Area, parts: Sequence[Polygon], used_names: Sequence[str]
) -> list[Area]:
    names = [area.name]
    for _ in parts[1:]:
        names.append(make_unique_name(area.name, [*used_names, *names], first=2))
    return [
        replace(area, name=name, polygon=to_single_ring(part))
        for name, part in zip(names, parts, strict=False)
    ]


def _extend_line(line: Floats, shape: BaseGeometry) -> BaseGeometry:
    points = np.asarray(line, float)
    if points.shape[1:] != (2,) or len(np.unique(points, axis=0)) < 2:
        raise MtrlError("the line needs at least two different points of x and y")
    parse_number(np.abs(points).max(), "each coordinate")
    points = shapely.get_coordinates(shapely.remove_repeated_points(shapely.LineString(points)))
    for end, neighbour in ((0, 1), (-1, -2)):
        direction = points[end] - points[neighbour]
        direction /= np.hypot(*direction)
        start = shapely.Point(points[end])
        if shape.distance(start) <= PRECISION_M:
            ray = shapely.LineString([points[end], points[end] + direction * shape.length])
            points[end] += direction * (start.distance(ray.difference(shape)) + 2 * PRECISION_M)
    return shapely.LineString(points)
