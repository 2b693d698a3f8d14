"""Charts of one metric per session, with coordinates in percent of the chart's box."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mtrl_ros.memory.records import Outcome, Summary
from mtrl_ros.report.job_groups import (
    NumberedSessions,
    compute_time_ratios,
    group_cleans,
    group_errands,
)

_MAX_POINTS = 60
_TREND_SESSIONS = 5
_MAX_GROUPS = 3  # Applies to cleans and to errands separately.

_Metric = tuple[str, str, Callable[[Summary], float]]  # Title, unit and value getter.
_CLEANING_TIME: _Metric = "Cleaning time", " s", lambda summary: summary.time_s
_ERRAND_TIME: _Metric = "Errand time", " s", lambda summary: summary.time_s
_RELATIVE_TIME: _Metric = (
    "Time against each area's first",
    "%",
    lambda summary: 100 * summary.time_s,
)
_COVERAGE: _Metric = "Own coverage", "%", lambda summary: 100 * summary.coverage
_BUMPS: _Metric = "Bumps", "", lambda summary: summary.bumps


@dataclass(frozen=True)
class ChartPoint:
    """One session's point. `is_done` is whether its outcome was DONE."""

    x: float
    y: float
    label: str
    is_done: bool


@dataclass(frozen=True)
class Chart:
    """One metric over the sessions numbered from `first_session` to `last_session`."""

    title: str
    trend: str
    ticks: list[str]  # from the top down, evenly spaced
    first_session: int
    last_session: int
    polyline: str  # SVG points through the sessions that were done
    points: list[ChartPoint]


def build_charts(history: Mapping[int, Summary]) -> dict[str, list[Chart]]:
    """Return the charts for the largest job groups in `history`, by heading.

    A group of one session gets none, unless it is the first group of cleans or of errands.
    """
    charts: dict[str, list[Chart]] = {}
    for groups, verb, metrics in (
        (group_cleans(history), "Cleaning", (_CLEANING_TIME, _COVERAGE, _BUMPS)),
        (group_errands(history), "Errands", (_ERRAND_TIME, _BUMPS)),
    ):
        repeated = [group for group in groups[1:] if len(group[1]) > 1]
        for title, sessions in (groups[:1] + repeated)[:_MAX_GROUPS]:
            charts.setdefault(
                f"{verb} {title}", [_build_chart(sessions, *metric) for metric in metrics]
            )
    ratios = compute_time_ratios(history)
    area_sets = {frozenset(area.name for area in history[number].areas) for number in ratios}
    has_incomplete = any(history[number].outcome is not Outcome.DONE for number in ratios)
    if len(ratios) > 1 and (len(area_sets) > 1 or has_incomplete):
        # Only finished areas count, so every job is shown as done.
        jobs = [
            (number, replace(history[number], time_s=ratios[number], outcome=Outcome.DONE))
            for number in ratios
        ]
        charts["Cleaning, area by area"] = [_build_chart(jobs, *_RELATIVE_TIME)]
    return charts


def _build_chart(
    sessions: NumberedSessions, title: str, unit: str, get_value: Callable[[Summary], float]
) -> Chart:
    values = [get_value(summary) for _, summary in sessions]
    if title == _COVERAGE[0]:  # Values are near 100%, so an axis from 0 would hide changes.
        low, high = 100 - _round_up(100 - min(values)), 100.0
    else:
        low, high = 0.0, _round_up(max(values))
    first, last = sessions[0][0], sessions[-1][0]
    points = [
        ChartPoint(
            round(100 * (number - first) / (last - first), 2) if last > first else 50,
            round(100 * (high - value) / (high - low), 2),
            f"Day {number}: {round(value, 1):g}{unit}, {summary.outcome.value}",
            summary.outcome is Outcome.DONE,
        )
        for (number, summary), value in zip(sessions, values, strict=True)
    ]
    done_values = [value for value, point in zip(values, points, strict=True) if point.is_done]
    polyline = " ".join(f"{point.x},{point.y}" for point in points if point.is_done)
    shown = (
        points
        if len(points) <= _MAX_POINTS
        else [point for point in points if not point.is_done][-_MAX_POINTS:]
    )
    ticks = [f"{tick:g}{unit}" for tick in (high, (high + low) / 2, low)]
    return Chart(title, _format_trend(done_values, unit), ticks, first, last, polyline, shown)


def _format_trend(values: list[float], unit: str) -> str:
    if not values:
        return ""
    digits = 0 if unit == " s" else 1
    trend, latest = f"first: {round(values[0], digits):g}{unit}", values[1:][-_TREND_SESSIONS:]
    if latest:
        label = f"last {len(latest)}" if len(latest) > 1 else "latest"
        trend += f" · {label}: {round(float(np.mean(latest)), digits):g}{unit}"
    return trend


def _round_up(value: float) -> float:
    """Round `value` up to an axis limit whose half is also a round number."""
    power = 10.0 ** math.floor(math.log10(max(value, 2)))
    return next(step * power for step in (1, 2, 4, 6, 8, 10) if step * power >= max(value, 2))
