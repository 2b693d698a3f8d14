"""Ranks areas by their need for cleaning per second of cleaning time.

Dirt accumulates linearly, so deferring an area by a day costs in proportion to its soiling rate
and its age. Its Whittle index therefore grows with the square of the age. Ranking by dirt alone
would starve areas that soil slowly, and would leave as much dirt as a round-robin schedule.
"""

import math

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.records.area import AreaStatistics, AreaTask
from mtrl_ros.common.records.job import Job

_DAY_S = 86_400.0
_NEVER_CLEANED_AGE_DAYS = 1_000.0
_DEFAULT_S_PER_M2 = 14.0  # Cleaning time per m² of polygon, used until an area has been timed.
_TRANSIT_S = 15.0  # Travel time between two areas.
# Fraction of the mean soiling rate. A sensor that reads zero may have missed fine dust.
_MIN_RATE_FRACTION = 0.02


def prioritise_tasks(
    job: Job, area_statistics: tuple[AreaStatistics, ...], now: float
) -> tuple[AreaTask, ...]:
    """Return the open tasks of `job` that fit its time budget, then the others as spare tasks.

    Both groups are in descending priority, and the first task is always included.
    `area_statistics` holds each area's history, and `now` is the Unix time.
    """
    by_name = {stats.name: stats for stats in area_statistics}
    areas = [area for _, area in job.get_unfinished_tasks()]
    history = [by_name.get(area.name, AreaStatistics(area.name)) for area in areas]
    polygon_m2 = np.array([area.shape.area for area in areas])
    floor_m2 = polygon_m2 * _fill_missing(
        np.array([stats.floor_m2 for stats in history]) / polygon_m2, 1.0
    )
    s_per_m2 = _fill_missing(
        np.array([stats.time_s for stats in history]) / polygon_m2, _DEFAULT_S_PER_M2
    )
    times_s = s_per_m2 * polygon_m2 * [max(area.rules.passes, 1) for area in areas] + _TRANSIT_S
    soiling = [area.soiling or stats.soiling for area, stats in zip(areas, history, strict=True)]
    rates = _fill_missing(np.array(soiling), 1)
    rates = np.maximum(rates, _MIN_RATE_FRACTION * rates.mean() or 1.0)
    ages = np.array([(now - stats.cleaned_at) / _DAY_S for stats in history])
    ages = np.nan_to_num(ages, nan=_NEVER_CLEANED_AGE_DAYS).clip(0)
    priorities = rates * floor_m2 * ages * (ages + 1) / times_s
    tasks: list[AreaTask] = []
    spare_tasks: list[AreaTask] = []
    remaining_s = job.time_budget_s or math.inf
    for index in np.argsort(-priorities, kind="stable").tolist():
        if times_s[index] <= remaining_s or not tasks:
            tasks.append(AreaTask(areas[index].name))
            remaining_s -= times_s[index]
        else:
            spare_tasks.append(AreaTask(areas[index].name, 1 + len(spare_tasks), spare=True))
    return (*tasks, *spare_tasks)


def _fill_missing(values: Floats, default: float) -> Floats:
    """Replace each non-finite value with the median of the finite ones, or else with `default`."""
    known = values[np.isfinite(values)]
    return np.where(np.isfinite(values), values, np.median(known) if len(known) else default)
