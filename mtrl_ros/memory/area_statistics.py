"""Estimates an area's soiling rate, cleaning time and last clean from its past results."""

import math
from collections.abc import Container, Sequence

from mtrl_ros.common.records.area import AreaOutcome, AreaStatistics
from mtrl_ros.learning.persistence import DECAY
from mtrl_ros.memory.result_entry import DAY_S, MAX_JOB_GAP_S, ResultEntry, find_most_recent

# History length. An older clean would have a fifth of the latest one's weight.
MAX_FULL_CLEANS = 10
_MIN_SAMPLE_COVERAGE = 0.5  # A clean with less coverage is a poor sample of the whole area.


def compute_area_statistics(
    name: str,
    entries: Sequence[ResultEntry],
    sessions_without_dirt: Container[int],
    first_job_at: float,
) -> AreaStatistics:
    """Return the cleaning statistics of one area. Unknown values are NaN.

    Args:
        name: The area's name.
        entries: Its results, the last stored first.
        sessions_without_dirt: The numbers of the sessions that had no dirt sensor.
        first_job_at: The Unix time of the room's first job with areas. All floor counts as
            one day old then.
    """
    done = [entry for entry in entries if entry.result.outcome is AreaOutcome.DONE]
    last = find_most_recent(done)
    results = [entry.result for entry in done or entries]
    time_samples = [
        (result.time_s, result.passes or result.coverage)
        for result in results
        if result.time_s and result.coverage >= _MIN_SAMPLE_COVERAGE
    ]
    floors_m2 = (result.cleaned_m2 + result.left_m2 for result in results)
    since = last.timestamp if last else first_job_at - DAY_S
    later = [entry for entry in entries if not last or entry.session > last.session]
    soiling = (
        _estimate_soiling(
            [entry for entry in entries if entry.timestamp <= last.timestamp], sessions_without_dirt
        )
        if last
        else math.nan
    )
    return AreaStatistics(
        name,
        _estimate_cleaned_at(since, later) if last or time_samples else math.nan,
        _estimate_initial_soiling(entries, sessions_without_dirt, first_job_at - DAY_S)
        if math.isnan(soiling)
        else soiling,
        _compute_decayed_ratio(time_samples),
        next(filter(None, floors_m2), math.nan),
    )


def _estimate_cleaned_at(since: float, partial: Sequence[ResultEntry]) -> float:
    """Return the mean time of the last clean, if each of `partial` covered random floor."""
    for entry in reversed(partial):
        if 0 < entry.timestamp - since <= MAX_JOB_GAP_S:
            since += entry.result.coverage * (entry.timestamp - since)
    return since


def _estimate_initial_soiling(
    entries: Sequence[ResultEntry], sessions_without_dirt: Container[int], since: float
) -> float:
    """Estimate g/m² per day from the first visit, until the area has been done twice."""
    for entry in reversed(entries):
        is_sample = entry.result.coverage >= _MIN_SAMPLE_COVERAGE and entry.result.cleaned_m2 > 0
        if (
            is_sample
            and entry.session not in sessions_without_dirt
            and 0 < entry.timestamp - since <= MAX_JOB_GAP_S
        ):
            return (
                entry.result.dirt_g / entry.result.cleaned_m2 / ((entry.timestamp - since) / DAY_S)
            )
    return math.nan


def _estimate_soiling(
    entries: Sequence[ResultEntry], sessions_without_dirt: Container[int]
) -> float:
    """Estimate g/m² per day from all dirt collected after one full clean, up to the next."""
    intervals: list[tuple[float, float]] = []
    since, grams = math.nan, 0.0
    for entry in sorted(entries, key=lambda entry: entry.timestamp):
        grams += math.nan if entry.session in sessions_without_dirt else entry.result.dirt_g
        if entry.result.outcome is AreaOutcome.DONE:
            if 0 < entry.timestamp - since <= MAX_JOB_GAP_S and not math.isnan(grams):
                intervals.append(
                    (grams, entry.result.cleaned_m2 * (entry.timestamp - since) / DAY_S)
                )
            since, grams = entry.timestamp, 0.0
    return _compute_decayed_ratio(intervals[::-1])


def _compute_decayed_ratio(pairs: Sequence[tuple[float, float]]) -> float:
    """Return the ratio of the sums of `pairs`, newest first, with decaying weights."""
    numerator, denominator = (
        sum(DECAY**age * pair[index] for age, pair in enumerate(pairs)) for index in (0, 1)
    )
    return numerator / denominator if denominator else math.nan
