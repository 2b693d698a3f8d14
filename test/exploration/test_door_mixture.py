"""The door mixture model, on synthetic records with half of the observations missing."""

import math
from datetime import datetime, timedelta

import numpy as np
import pytest

from mtrl_ros.exploration.door_mixture import DoorMixtureModel

NAN, MONDAY = math.nan, datetime(2027, 3, 1)
DOOR_PATTERNS = np.array([[1, 1, 0, 0, 1, 0], [0, 0, 1, 1, 1, 0], [1, 0, 1, 0, 0, 1]])


def fit_model(get_probabilities, seed, day_count=60):
    """Fit to sampled days; `get_probabilities(day, time, rng)` gives each door's P(closed)."""
    rng = np.random.default_rng(seed)
    times = [MONDAY + timedelta(day, hours=rng.uniform(0, 24)) for day in range(day_count)]
    probabilities = np.array([get_probabilities(day, time, rng) for day, time in enumerate(times)])
    closed = rng.random(probabilities.shape) < probabilities.clip(0.02, 0.98)
    doors = np.where(rng.random(closed.shape) < 0.5, closed, NAN)
    return DoorMixtureModel(doors, np.array([time.timestamp() for time in times]))


@pytest.mark.parametrize("seed", range(3))
def test_time_of_day_and_weekday_predict_doors(seed):
    nights = fit_model(lambda _, time, __: DOOR_PATTERNS[int(time.hour >= 16)], seed)
    assert nights.forecast_doors(8).compute_marginals() == pytest.approx(DOOR_PATTERNS[0], abs=0.25)
    assert nights.forecast_doors(24 + 20).compute_marginals() == pytest.approx(
        DOOR_PATTERNS[1], abs=0.25
    )
    assert nights.forecast_doors(NAN).compute_marginals()[0] == pytest.approx(2 / 3, abs=0.2)
    weekends = fit_model(lambda _, time, __: DOOR_PATTERNS[time.weekday() // 5], seed)
    assert weekends.forecast_doors(2 * 24 + 12).compute_marginals() == pytest.approx(
        DOOR_PATTERNS[0], abs=0.25
    )
    assert weekends.forecast_doors(6 * 24 + 12).compute_marginals() == pytest.approx(
        DOOR_PATTERNS[1], abs=0.25
    )


@pytest.mark.parametrize("seed", range(3))
def test_observed_doors_predict_correlated_doors(seed):
    forecast = fit_model(
        lambda _, __, rng: DOOR_PATTERNS[rng.integers(3)], seed, 90
    ).forecast_doors(12)
    for doors in DOOR_PATTERNS:
        observations = np.r_[doors[:2], [NAN] * 4]
        assert (
            forecast.condition_on(observations).compute_marginals() > 0.5
        ).tolist() == doors.astype(bool).tolist()


@pytest.mark.parametrize("seed", range(3))
def test_no_pattern_is_inferred_from_independent_doors(seed):
    model = fit_model(lambda *_: np.full(12, 0.15), seed)
    for hour in (3, 60, 140):
        posterior = (
            model.forecast_doors(hour).condition_on(np.r_[1, 1, [NAN] * 10]).compute_marginals()[2:]
        )
        assert posterior.mean() == pytest.approx(0.15, abs=0.06) and posterior.max() < 0.4


def test_forecast_follows_recent_change_and_decays_without_observations():
    def forecast_probability(*observations):
        doors = np.array(observations, float)[:, None]
        return (
            DoorMixtureModel(doors, np.full(len(doors), NAN))
            .forecast_doors(NAN)
            .compute_marginals()[0]
        )

    assert forecast_probability(*[1] * 30) > 0.95
    assert forecast_probability(*[1] * 30, 0, 0, 0) < 0.4
    assert forecast_probability(*[1] * 30, *[NAN] * 60) < 0.85
