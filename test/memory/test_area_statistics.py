"""Tests the area statistics derived from results, and the retention of session images."""

import math

import pytest
from area_factories import (
    DAY,
    FIRST_DAY,
    make_blocked_result,
    make_cleaned_result,
    make_job_record,
    make_square_area,
)

from mtrl_ros.common.records.area import AreaOutcome
from mtrl_ros.memory.result_entry import ResultEntry
from mtrl_ros.memory.retention import RETENTION_DAYS, select_retained_sessions
from mtrl_ros.memory.store import Store

FIFTY_YEARS_IN_DAYS = 365 * 50


@pytest.fixture
def commit_results(tmp_path):
    def commit_results(*results, **overrides):
        """Commit a job per result or (result, robot) pair, and return the area's statistics."""
        with Store(tmp_path / "memory") as store:
            store.set_areas("212", [make_square_area("203", 0)])
            for item in results:
                result, robot = item if isinstance(item, tuple) else (item, "r1")
                store.commit(
                    make_job_record(store.count_sessions("212"), result, robot=robot, **overrides)
                )
            return store.load_packed_memory("212").upkeep[0]

    return commit_results


def make_done_result(day, dirt_g=0.0, **overrides):
    return make_cleaned_result("203", day, dirt_g=dirt_g, **overrides)


def make_partial_result(day, dirt_g):
    metrics = {"coverage": 0.5, "cleaned_m2": 5.0, "left_m2": 5.0, "passes": 0, "time_s": 100.0}
    return make_done_result(day, dirt_g, outcome=AreaOutcome.PARTIAL, **metrics)


def test_statistics_update_incrementally(commit_results):
    assert all(map(math.isnan, list(vars(commit_results()).values())[1:]))
    statistics = commit_results(make_partial_result(0, 9), make_blocked_result("203"))
    assert statistics.cleaned_at == pytest.approx(FIRST_DAY - DAY / 2, abs=300)
    assert (statistics.soiling, statistics.time_s, statistics.floor_m2) == pytest.approx(
        (1.8, 200, 10), rel=0.03
    )
    statistics = commit_results(make_done_result(1, 500, passes=2, time_s=600))
    assert (statistics.cleaned_at, statistics.time_s, statistics.floor_m2) == (
        FIRST_DAY + DAY,
        300,
        10.2,
    )
    statistics = commit_results(
        make_blocked_result("203"),
        make_partial_result(3, 5),
        make_done_result(5, 15),
        make_partial_result(6, 99),
    )
    assert (statistics.cleaned_at, statistics.soiling) == (
        FIRST_DAY + 5.5 * DAY,
        pytest.approx(0.5),
    )


def test_soiling_weights_recent_jobs_more_and_ignores_old_ones(commit_results):
    assert (
        2
        < commit_results(
            make_done_result(0), make_done_result(1, 10), make_done_result(2, 30)
        ).soiling
        < 3
    )
    assert commit_results(
        *(make_done_result(day, 30) for day in range(3, 12))
    ).soiling == pytest.approx(3)


def test_missing_dirt_sensor_gives_unknown_soiling(commit_results):
    assert math.isnan(commit_results(make_done_result(0), make_done_result(1), dirt_g=0.0).soiling)
    assert commit_results(make_done_result(2)).soiling == 0


def test_statistics_tolerate_late_commits_and_wrong_clocks(commit_results):
    statistics = commit_results(
        make_done_result(0), make_done_result(2, 10), (make_done_result(1, 10), "late")
    )
    assert (statistics.cleaned_at, statistics.soiling) == (FIRST_DAY + 2 * DAY, pytest.approx(1))
    statistics = commit_results(
        (make_done_result(FIFTY_YEARS_IN_DAYS, 10), "fast"),
        (make_done_result(-FIFTY_YEARS_IN_DAYS, 10), "slow"),
        make_done_result(30, 10),
        make_done_result(3, 10),
    )
    assert (statistics.cleaned_at, statistics.soiling) == (FIRST_DAY + 3 * DAY, pytest.approx(1))


@pytest.mark.parametrize(
    "stray_day",
    [
        lambda day: day,
        lambda day: FIFTY_YEARS_IN_DAYS + day,
        lambda _: -FIFTY_YEARS_IN_DAYS,
        lambda day: day * 7919 % FIFTY_YEARS_IN_DAYS,
    ],
)
def test_wrong_clock_does_not_expire_images_early(stray_day):
    jobs = []
    for day in range(300):
        jobs += [("r1", day)] * 3 + [("stray", stray_day(day + part / 2)) for part in (0, 1)]
    entries = [
        ResultEntry(number, 0, robot, FIRST_DAY + day * DAY, make_blocked_result("203"))
        for number, (robot, day) in enumerate(jobs)
    ]
    kept = select_retained_sessions(entries[::-1])
    assert kept >= {entry.session for entry in entries[-5 * 100 :] if entry.robot == "r1"}
    assert not kept & {entry.session for entry in entries[: -5 * 110] if entry.robot == "r1"}


def test_images_expire_by_date_and_results_are_kept(tmp_path):
    with Store(tmp_path / "memory") as store:
        for day in range(125):
            store.commit(make_job_record(day, make_cleaned_result("203", day)))
        kept = store.list_traced_sessions("212")
        assert kept >= {1, *range(125 - RETENTION_DAYS, 126)}
        assert not kept & set(range(2, 10))
        assert len(store.find_results("212", "203")) == 125
