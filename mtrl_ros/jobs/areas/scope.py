"""Resolves a request into the areas to clean, their order and their rules."""

import difflib
import re
from dataclasses import replace

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import quote_value
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.names import find_name, fold_case
from mtrl_ros.common.records.area import UNASSIGNED_AREA, Access, Area, AreaTask, Rules
from mtrl_ros.common.records.job import Job
from mtrl_ros.jobs.request import Request

_RANGE_PATTERN = re.compile(r"(\d{1,9})\s*(?:-|–|\.\.|to)\s*(\d{1,9})")
_MARGIN_M = 2.0  # Padding round the map, for floor that is discovered behind mapped furniture.
_MAX_SUGGESTIONS = 12


def build_job(
    request: Request, dock: Pose, goal: Pose | None, areas: tuple[Area, ...], floor_bounds: Floats
) -> Job:
    """Build the job for `request`.

    Args:
        request: The clean or errand.
        dock: The dock's pose.
        goal: An errand's resolved goal; None for a clean.
        areas: All areas of the room.
        floor_bounds: The lowest and highest corner (2, 2) of the mapped floor, in metres.

    Raises:
        MtrlError: The request names an area that is not in `areas`.
    """
    options = request.place, request.zone, request.dirt_first, request.time_budget_s
    job = Job(dock, goal, *options, rules=request.rules, named=resolve_area_names(request, areas))
    job = apply_areas(job, areas, floor_bounds)
    return job if request.is_errand else replace(job, tasks=_build_tasks(request, job))


def check_room_is_not_area(room: str, home_room: str, areas: tuple[Area, ...]) -> None:
    """Raise MtrlError if `room` is the name of one of `areas`, the areas of `home_room`.

    A new room with an area's name would clean the whole floor with an empty memory.
    """
    if find_name(room, (area.name for area in areas)):
        raise MtrlError(
            f"{quote_value(room)} is an area of the room {quote_value(home_room)}, and "
            "`room` names a whole "
            f"map's memory; leave `room` empty and give `areas: [{quote_value(room)}]`"
        )


def resolve_area_names(request: Request, areas: tuple[Area, ...]) -> tuple[str, ...]:
    """Return the stored names of the `areas` that `request` names. "201-210" is a range.

    Raises MtrlError for an unknown name, or for an area whose rules forbid cleaning.
    """
    by_name = {fold_case(area.name): area for area in areas}
    matches = [area for name in request.areas for area in _match_areas(name.strip(), by_name)]
    for area in matches:
        if not (area.rules.is_cleaned or request.rules.access):
            raise MtrlError(
                f"the area {quote_value(area.name)} has the rule `access: {area.rules.access}`; "
                "to clean it all the same, give the job the rule `access: clean`"
            )
    if request.due and not any(area.rules.is_cleaned for area in matches or areas):
        raise MtrlError("`due` needs areas to choose from; `mtrl areas` finds them")
    return tuple(dict.fromkeys(area.name for area in matches))


def apply_areas(job: Job, areas: tuple[Area, ...], floor_bounds: Floats) -> Job:
    """Return `job` with the room's current `areas`, their rules overridden by the job's.

    Where needed, UNASSIGNED_AREA encloses `floor_bounds` (2, 2) and represents all other floor.
    """
    if job.goal is not None:
        return replace(job, areas=areas)
    named, stored = set(job.named), {area.name for area in areas}
    # An area that was removed during the job is still cleaned.
    removed = {task.name for task in job.tasks} - stored - {UNASSIGNED_AREA}
    job_areas = [area for area in job.areas if area.name in removed or area.name in named - stored]
    for area in areas:
        is_overridden = area.name in named if named else area.rules.is_cleaned
        job_areas.append(
            replace(area, rules=area.rules.apply_overrides(job.rules)) if is_overridden else area
        )
    rest_rules = Rules() if named else job.rules
    has_rest = not (named and job.rules.is_cleaned)
    if has_rest and (
        rest_rules != Rules() or any(area.rules.needs_fixed_direction for area in job_areas)
    ):
        (left, bottom), (right, top) = floor_bounds + np.array([[-_MARGIN_M], [_MARGIN_M]])
        corners = np.array([(left, bottom), (right, bottom), (right, top), (left, top)])
        job_areas.append(Area(UNASSIGNED_AREA, corners, rest_rules))
    else:
        job_areas += [area for area in job.areas if area.name == UNASSIGNED_AREA]
    return replace(job, areas=tuple(job_areas))


def get_scope(request: Request) -> str:
    """Return the value of `Summary.scope` for `request`."""
    if request.is_errand:
        return "errand"
    if request.due:
        return "due"
    if request.areas and request.rules.access in (Access.UNSET, Access.CLEAN):
        return "areas"
    return "zone" if len(request.zone) or request.areas else "floor"


def _build_tasks(request: Request, job: Job) -> tuple[AreaTask, ...]:
    """Build the tasks of `job`, after `apply_areas`. No tasks means that areas are ignored."""
    to_clean = [
        area for area in job.areas if area.rules.is_cleaned and job.compute_zone_fraction(area)
    ]
    if job.named and job.rules.is_cleaned:
        return tuple(AreaTask(name, rank * request.in_order) for rank, name in enumerate(job.named))
    if request.due:
        return tuple(AreaTask(area.name) for area in to_clean if area.name != UNASSIGNED_AREA)
    if any(area.rules.needs_fixed_direction for area in to_clean):
        # UNASSIGNED_AREA is last, since it is mostly slivers that the areas' paths also cover.
        return tuple(AreaTask(area.name, int(area.name == UNASSIGNED_AREA)) for area in to_clean)
    return ()


def _match_areas(name: str, by_name: dict[str, Area]) -> list[Area]:
    if area := by_name.get(fold_case(name)) or by_name.get(find_name(name, by_name) or ""):
        return [area]
    if match := _RANGE_PATTERN.fullmatch(name):
        first, last = int(match[1]), int(match[2])
        numbered = sorted((int(key), key) for key in by_name if key.isdecimal())
        keys = [key for number, key in numbered if min(first, last) <= number <= max(first, last)]
        if keys:
            return [by_name[key] for key in keys[:: 1 if first <= last else -1]]
    if not by_name:
        raise MtrlError(
            f"there is no area {quote_value(name)}, nor any other; `mtrl areas` finds them"
        )
    similar = difflib.get_close_matches(fold_case(name), by_name, _MAX_SUGGESTIONS, cutoff=0)
    names = ", ".join(sorted(by_name[key].name for key in similar))
    suffix = ", among others" if len(by_name) > _MAX_SUGGESTIONS else ""
    raise MtrlError(f"there is no area {quote_value(name)}; there are {names}{suffix}")
