"""Stores a room's list of areas, and detects which areas an edit has renamed."""

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import quote_value
from mtrl_ros.common.names import create_unique_name, fold_case
from mtrl_ros.common.records.area import UNASSIGNED_AREA, Access, Area
from mtrl_ros.mapping.areas.files import validate_areas
from mtrl_ros.memory.database import Database
from mtrl_ros.memory.records import SessionRecord
from mtrl_ros.memory.schema import AREA_TABLES, Row

MAX_TOTAL_CORNERS = 200_000  # Every robot receives all areas before each job.
_MIN_SAME_AREA_IOU = 0.9  # Below 1, since files round the corners and users adjust them.


# Sentinel for a list whose two copies are both corrupt. An empty list would remove keepouts.
LOST_AREAS = (Area(UNASSIGNED_AREA, np.array([(0.0, 0.0), (1.0, 0.0), (0.0, 1.0)])),)


def are_areas_lost(areas: Sequence[Area]) -> bool:
    """Return whether `areas` is the `LOST_AREAS` sentinel."""
    return any(area.name == UNASSIGNED_AREA for area in areas)


def format_lost_areas_error(room: str) -> str:
    """Return the message that the areas of `room` are lost, with the commands that resolve it."""
    return (
        f"the areas of room {quote_value(room)} are lost to damage, with any keep-out among them; "
        "store them again with `mtrl area load`, or run `mtrl memory accept-loss`"
    )


def require_intact_areas(room: str, areas: tuple[Area, ...]) -> tuple[Area, ...]:
    """Return the `areas` of `room`. Raises MtrlError if they are `LOST_AREAS`."""
    if are_areas_lost(areas):
        raise MtrlError(format_lost_areas_error(room))
    return areas


def load_areas(database: Database, room: str) -> tuple[Area, ...]:
    """Return the areas of `room` from either copy in `database`, or else `LOST_AREAS`.

    Earlier versions took the normal forms of one name for different names. Such areas get a
    number, and the keep-outs of such a duplicate room are included, as either may be the one meant.
    """
    areas = list(_read_areas(database, room))
    for duplicate in database.room_keys.list_duplicates(room):
        polygons = [area.polygon.tolist() for area in areas if _is_keep_out(area)]
        keep_outs = filter(_is_keep_out, _read_areas(database, duplicate))
        areas += [area for area in keep_outs if area.polygon.tolist() not in polygons]
    keys = set[str]()
    for index, area in enumerate(areas):
        if fold_case(area.name) in keys:
            name = create_unique_name(area.name, (other.name for other in areas))
            areas[index] = replace(area, name=name)
        keys.add(fold_case(area.name))
    return tuple(areas)


def _read_areas(database: Database, room: str) -> tuple[Area, ...]:
    for table in AREA_TABLES:
        for row in database.select_rows(table, "room = ?", room):
            return tuple(map(Area.from_json, json.loads(row[1])))
    has_rows = [database.has_row(table, "room = ?", room) for table in AREA_TABLES]
    return () if False in has_rows and True not in has_rows else LOST_AREAS


def _is_keep_out(area: Area) -> bool:
    return area.rules.access is Access.KEEP_OUT


def save_areas(database: Database, room: str, areas: Sequence[Area]) -> None:
    """Replace both copies of the areas of `room` in `database` with `areas`."""
    text = json.dumps([area.to_json() for area in areas])
    for table in AREA_TABLES:
        database.delete_rows(table, "room = ?", room)
        if areas:
            database.put_row(table, room, text)


def is_area_row(record: Row) -> bool:
    """Return whether `record` starts like a row from `save_areas`, even if it is truncated."""
    return len(record) == 3 and isinstance(record[0], str) and str(record[1]).startswith('[{"name"')


def validate_for_storage(areas: Sequence[Area]) -> tuple[Area, ...]:
    """Return `areas` as a validated tuple. Raises MtrlError if they are invalid or too large."""
    if sum(len(area.polygon) for area in areas) > MAX_TOTAL_CORNERS:
        raise MtrlError(
            f"the areas have more than the limit of {MAX_TOTAL_CORNERS:,} corners in all"
        )
    return validate_areas(areas)


def find_renames(before: Sequence[Area], after: Sequence[Area]) -> dict[str, str]:
    """Map the old name of each area of `before` to its name in `after`, where that differs.

    Areas are matched by polygon. A removed area whose name was reused becomes "NAME (former)".
    """
    if are_areas_lost([*before, *after]):
        return {}
    after_by_name = {area.name: area for area in after}
    unchanged = {
        area.name
        for area in before
        if area.name in after_by_name and _is_same_polygon(area, after_by_name[area.name])
    }
    old, new = ([area for area in areas if area.name not in unchanged] for areas in (before, after))
    tree, names = shapely.STRtree([area.shape for area in new]), dict[str, str]()
    for area in old:
        for other in (new[index] for index in sorted(tree.query(area.shape))):
            if other.name not in names.values() and _is_same_polygon(area, other):
                names[area.name] = other.name
                break
    displaced = {area.name for area in old} & set(names.values()) - set(names)
    return names | {name: f"{name} (former)" for name in displaced}


def rename_results(record: SessionRecord, names: dict[str, str]) -> SessionRecord:
    """Return `record` with its area results renamed by `names`, a map from old to new names."""
    results = (
        replace(result, name=names.get(result.name, result.name)) for result in record.summary.areas
    )
    return replace(record, summary=replace(record.summary, areas=tuple(results)))


def _is_same_polygon(area: Area, other: Area) -> bool:
    overlap = shapely.intersection(area.shape, other.shape)
    overlap_m2, area_m2, other_m2 = shapely.area([overlap, area.shape, other.shape])
    return bool(overlap_m2 >= _MIN_SAME_AREA_IOU * (area_m2 + other_m2 - overlap_m2))
