"""Factories for synthetic areas, area results and job records."""

import numpy as np
from factories import make_record

from mtrl_ros.common.records.area import Area, AreaOutcome, AreaResult, Rules
from mtrl_ros.common.records.reasons import Cause

FIRST_DAY, DAY = 1_803_902_400.0, 86_400.0  # 2027-03-01 12:00 UTC


def make_square_area(name, left, **rules):
    """Return an area of 1 m by 1 m with its lower left corner at (`left`, 0)."""
    return Area(name, np.add([(0, 0), (1, 0), (1, 1), (0, 1.0)], (left, 0)), Rules(**rules))


def make_cleaned_result(name, day, outcome=AreaOutcome.DONE, **overrides):
    """Return a result for area `name` that ended `day` days after `FIRST_DAY`."""
    ended_at = FIRST_DAY + day * DAY
    metrics = {"coverage": 0.98, "cleaned_m2": 10.0, "left_m2": 0.2, "passes": 1, "time_s": 300.0}
    times = {"started_at": ended_at - 300, "ended_at": ended_at}
    return AreaResult(name, outcome, **metrics | times | overrides)


def make_blocked_result(name):
    return AreaResult(name, cause=Cause.BLOCKED, reason="its door was shut", left_m2=10.2)


def make_job_record(session_id, *results, **overrides):
    """Return the record of a job over areas, with the given area `results`."""
    return make_record(session_id, **{"areas": results, "scope": "areas", "layers": {}} | overrides)
