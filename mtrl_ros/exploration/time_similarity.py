"""Similarity kernels between sessions by time. The door observations select among them."""

import math
from datetime import datetime

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.learning.persistence import DECAY

_BANDWIDTHS_H = (3.0, 0.8)  # Roughly a part of the day, and a mealtime.
_SATURDAY = 5


def to_week_hours(unix_s: Floats) -> Floats:
    """Convert `unix_s` to hours since Monday 00:00 in local time, preserving NaN."""
    hours = np.full(len(unix_s), math.nan)
    for index in np.flatnonzero(~np.isnan(unix_s)):
        local = datetime.fromtimestamp(unix_s[index])
        hours[index] = 24 * local.weekday() + local.hour + local.minute / 60
    return hours


def compute_similarity(
    hours: Floats, sessions: Floats, past_hours: Floats, past_sessions: Floats
) -> Floats:
    """Return similarities in [0, 1], with shape (kernels, sessions, past sessions).

    `hours` and `past_hours` are hours of the week; `sessions` and `past_sessions` are session
    indices. Kernel 0 is uniform. The others use the time of day, weekend, weekday or recency.
    """
    difference_h = np.abs((hours[:, None] - past_hours + 12) % 24 - 12).astype(np.float32)
    day, past_day = hours[:, None] // 24, past_hours // 24
    known, uniform = ~np.isnan(difference_h), np.ones_like(difference_h)
    by_hour = [
        uniform,
        *(np.nan_to_num(np.exp(-((difference_h / width_h) ** 2) / 2)) for width_h in _BANDWIDTHS_H),
    ]
    by_day = [uniform, known & ((day >= _SATURDAY) == (past_day >= _SATURDAY)), day == past_day]
    session_gap = np.abs(sessions[:, None] - past_sessions)
    by_age = [DECAY**session_gap, 0.5**session_gap]  # Time scales of weeks and of days.
    kernels = np.array([hour * day for hour in by_hour for day in by_day] + by_age, np.float32)
    kernels[kernels < 1e-6] = 0  # numbers near underflow are slow to multiply
    return kernels
