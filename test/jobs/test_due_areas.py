"""Tests which areas are selected for a job that requests the due areas."""

import numpy as np
import pytest
from wing import make_rectangle

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import Area, AreaStatistics, AreaTask
from mtrl_ros.common.records.job import Job
from mtrl_ros.jobs.areas.due import prioritise_tasks

DAY_S, ROOM_S = 86_400.0, 200.0


def make_job(area_count, budget_s):
    rooms = tuple(
        Area(str(index), make_rectangle(4 * index, 0, 4 * index + 4, 3))
        for index in range(area_count)
    )
    tasks = tuple(AreaTask(area.name) for area in rooms)
    return Job(Pose(), time_budget_s=budget_s, areas=rooms, tasks=tasks)


def select_due_areas(rates, cleaned_at, now_s, budget_s):
    """Return the indices of the areas selected at `now_s`, given their soiling `rates`."""
    statistics = [
        AreaStatistics(str(index), *values, ROOM_S, 10.0)
        for index, values in enumerate(zip(cleaned_at, rates, strict=True))
    ]
    tasks = prioritise_tasks(make_job(len(rates), budget_s), tuple(statistics), now_s)
    assert len(tasks) == len(rates)
    return [int(task.name) for task in tasks if not task.spare]


@pytest.mark.parametrize("seed", range(5))
def test_selection_leaves_less_dirt_than_round_robin_and_starves_no_area(seed):
    rates = np.random.default_rng(seed).lognormal(0, 1.2, 12)
    cleaned_at, dirt, max_age_s = np.zeros(12), [], 0.0
    for now_s in DAY_S * np.arange(1, 61):
        selected = select_due_areas(rates, cleaned_at, now_s, 4.5 * ROOM_S)
        assert len(selected) == 4
        cleaned_at[selected] = now_s
        dirt.append(rates @ (now_s - cleaned_at) / DAY_S)
        max_age_s = max(max_age_s, now_s - cleaned_at.min())
    # With round robin, an area's mean age is one day.
    assert np.mean(dirt[10:]) < 0.95 * rates.sum()
    assert max_age_s < 30 * DAY_S


def test_never_cleaned_area_goes_first_and_oldest_without_dirt_sensor():
    assert select_due_areas([9.0, np.nan, 9.0], [0, np.nan, 0], 3 * DAY_S, 300) == [1]
    assert select_due_areas([np.nan] * 3, [DAY_S, 0, 2 * DAY_S], 3 * DAY_S, 300) == [1]
    assert select_due_areas([0.0] * 3, [DAY_S, 0, 2 * DAY_S], 3 * DAY_S, 10) == [1]
