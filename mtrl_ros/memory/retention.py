"""The retention policy for session traces: paths and floor rasters."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median_low

from mtrl_ros.memory.result_entry import DAY_S, ResultEntry

RETAINED_TRACES = 30  # The latest sessions of any type, in addition to the first.
RETENTION_DAYS = 100  # Applies to jobs that have area results.
MAX_TRACES = 10_000  # Bounds the file size if the clock stops.


def select_retained_sessions(jobs: Sequence[ResultEntry]) -> set[int]:
    """Return the numbers of the sessions whose traces must be retained as proof.

    `jobs` has one entry per session, the last stored first. No single clock is trusted. A trace
    expires only when one robot has since worked on more than `RETENTION_DAYS` distinct dates,
    which a wrong or jumping clock cannot accelerate, and the median time of the latest jobs also
    makes it that old.
    """
    retained, dates = set[int](), defaultdict[str, set[float]](set)
    now = median_low([job.job_at for job in jobs[:RETAINED_TRACES]] or [0.0])
    max_date_count = 0
    for job in jobs[:MAX_TRACES]:
        if max_date_count <= RETENTION_DAYS or now - job.job_at <= RETENTION_DAYS * DAY_S:
            retained.add(job.session)
        dates[job.robot].add(job.job_at // DAY_S)
        max_date_count = max(max_date_count, len(dates[job.robot]))
    return retained
