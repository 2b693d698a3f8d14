"""Groups sessions by job type, so that a chart compares only similar jobs."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import median

from mtrl_ros.common.records.area import AreaOutcome
from mtrl_ros.memory.records import Summary
from mtrl_ros.report.formatting import format_area_names

NumberedSessions = list[tuple[int, Summary]]

WHOLE_FLOOR = "the whole floor"
_AREA_SCOPES = "areas", "due"
_MIN_SIZE_RATIO = 0.85  # Below 1, since furniture covers a varying amount of floor.


def group_errands(history: Mapping[int, Summary]) -> list[tuple[str, NumberedSessions]]:
    """Group the errands in `history` by goal. Returns (title, sessions), largest group first."""
    groups = defaultdict[str, NumberedSessions](list)
    for number, summary in history.items():
        if summary.place:
            groups[f"to {summary.place}"].append((number, summary))
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def group_cleans(history: Mapping[int, Summary]) -> list[tuple[str, NumberedSessions]]:
    """Group the cleans in `history` by what they cleaned. A zone is identified by its size.

    Returns (title, sessions) pairs: the whole floor first, then the largest groups.
    """
    cleans = {number: summary for number, summary in history.items() if not summary.place}
    whole_sizes_m2 = [
        size
        for summary in cleans.values()
        if summary.scope == "floor" and (size := _get_floor_m2(summary))
    ]
    whole_m2 = (
        median(whole_sizes_m2)
        if whole_sizes_m2
        else max(map(_get_floor_m2, cleans.values()), default=0.0)
    )
    groups, zones_m2 = defaultdict[tuple[str, object], NumberedSessions](list), list[float]()
    for number, summary in cleans.items():
        size_m2, names = _get_floor_m2(summary), sorted(area.name for area in summary.areas)
        # Older formats do not store the scope.
        is_whole = not summary.scope and (size_m2 >= _MIN_SIZE_RATIO * whole_m2 or not size_m2)
        if summary.scope == "floor" or is_whole:
            title, names = WHOLE_FLOOR, []
        elif summary.scope in _AREA_SCOPES:
            title = format_area_names(names)
        else:
            similar = (
                known_m2
                for known_m2 in zones_m2
                if min(known_m2, size_m2) >= _MIN_SIZE_RATIO * max(known_m2, size_m2)
            )
            if (zone_m2 := next(similar, None)) is None:
                zones_m2.append(zone_m2 := size_m2)
            title = f"a zone of about {zone_m2:.1f} m²"
        repeats = sorted((area.name, area.passes) for area in summary.areas if area.passes > 1)
        title += ", with more passes" * bool(repeats)
        groups[title, (*names, *repeats)].append((number, summary))
    titled = [(title, sessions) for (title, _), sessions in groups.items()]
    return sorted(titled, key=lambda group: (not group[0].startswith(WHOLE_FLOOR), -len(group[1])))


def compute_time_ratios(history: Mapping[int, Summary]) -> dict[int, float]:
    """Return a relative cleaning time by session number, for the area jobs in `history`.

    It is the time in the areas that were done, divided by the time of their first cleans. This
    makes jobs over different areas comparable.
    """
    first_s, ratios = dict[tuple[str, int], float](), {}
    for number, summary in history.items():
        if summary.scope in _AREA_SCOPES:
            done = [
                area for area in summary.areas if area.outcome is AreaOutcome.DONE and area.time_s
            ]
            if baseline_s := sum(
                first_s.setdefault((area.name, area.passes), area.time_s) for area in done
            ):
                ratios[number] = sum(area.time_s for area in done) / baseline_s
    return ratios


def _get_floor_m2(summary: Summary) -> float:
    return summary.cleaned_m2 + summary.left_m2
