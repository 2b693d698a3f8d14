"""Bayesian filtering of each door's closure rate, its probability of being closed.

A door has either one rate for all days, or one rate per cluster of days.
"""

from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.learning.persistence import CHANGE_RATE, decay_to_prior

CLOSURE_RATES = np.array([0.02, 0.15, 0.35, 0.55, 0.75, 0.9, 0.99])
# Probabilities of observing a door open (row 0) and closed (row 1).
LIKELIHOODS = np.stack((1 - CLOSURE_RATES, CLOSURE_RATES))
# A priori, most doors are almost always open or almost always closed; more so within a cluster.
PRIOR = np.array([0.35, 0.2, 0.1, 0.08, 0.06, 0.08, 0.13])
CLUSTER_PRIOR = np.array([0.5, 0.04, 0.02, 0.02, 0.02, 0.1, 0.3])
# Candidate rates, since the building's rate of change is also learned.
CHANGE_RATES = CHANGE_RATE * np.array([0.25, 1.0, 4.0])
_PRIOR_PSEUDO_COUNT = 4.0  # Weight of PRIOR, in doors.
_EM_ITERATIONS = 8  # More iterations change the prior by less than 1%.


class DoorPosterior(NamedTuple):
    """The filter's result for each of CHANGE_RATES and each assignment of days to clusters."""

    # (change rates, samples, days, clusters): each day's log likelihood given the earlier days.
    log_likelihoods: Floats
    # (change rates, samples, clusters, doors): the probability of being closed now.
    closed_probabilities: Floats
    variances: Floats  # Variances of those probabilities.


def compute_posterior(prior: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Return the posterior over CLOSURE_RATES and the log evidence.

    `prior` is a distribution over CLOSURE_RATES. `counts` (…, 2) has the open and closed counts.
    """
    log_joint = counts @ np.log(LIKELIHOODS) + np.log(prior)
    log_max = log_joint.max(axis=-1, keepdims=True)
    odds = np.exp(log_joint - log_max)
    total = odds.sum(axis=-1, keepdims=True)
    return odds / total, (np.log(total) + log_max)[..., 0]


def fit_building_prior(counts: Floats) -> Floats:
    """Fit the prior over CLOSURE_RATES to all doors' `counts` (doors, 2), by empirical Bayes.

    If the doors behave alike, this makes each estimate less sensitive to a chance run.
    """
    prior, never_closed = PRIOR, LIKELIHOODS[0] ** np.maximum(counts.sum(axis=1, keepdims=True), 1)
    for _ in range(_EM_ITERATIONS):
        # Correct for selection bias: a door is detected only once it has been observed closed.
        undetected = prior * never_closed / (1 - never_closed @ prior)[:, None]
        door_counts = _PRIOR_PSEUDO_COUNT * PRIOR + (
            compute_posterior(prior, counts)[0] + undetected
        ).sum(axis=0)
        prior = door_counts / door_counts.sum()
    return prior


def filter_closure_rates(
    observations: Floats,
    sessions: Floats,
    now: int,
    assignments: Ints,
    cluster_count: int,
    prior: Floats,
) -> DoorPosterior:
    """Filter the closure rates through the days, allowing them to persist or change.

    Args:
        observations: (days, doors), with 1 for closed, 0 for open and NaN for unobserved.
        sessions: The session index of each day.
        now: The index of the session to predict.
        assignments: (samples, days), the cluster of each day.
        cluster_count: The maximum number of clusters.
        prior: The prior for a door that is independent of the clusters.
    """
    samples, door_count = np.arange(len(assignments)), observations.shape[1]
    # The last component is the rate of a door that is independent of the clusters.
    priors = np.vstack([CLUSTER_PRIOR] * cluster_count + [prior])[:, None]
    belief = np.broadcast_to(
        priors,
        (len(CHANGE_RATES), len(assignments), cluster_count + 1, door_count, len(CLOSURE_RATES)),
    ).copy()
    per_cluster = (
        np.full((len(CHANGE_RATES), len(assignments), 1, door_count), 0.5)
        * assignments.any(axis=1)[:, None, None]
    )
    last_seen, change_rates = np.zeros(door_count), CHANGE_RATES.reshape(-1, 1, 1, 1, 1)
    log_likelihoods = np.empty((len(CHANGE_RATES), *assignments.shape, cluster_count))
    for day, session in enumerate(sessions):
        seen, cluster = np.flatnonzero(~np.isnan(observations[day])), assignments[:, day]
        predicted = decay_to_prior(
            belief[:, :, :, seen], priors, (session - last_seen[seen])[:, None], change_rates
        )
        updated = predicted * LIKELIHOODS[observations[day, seen].astype(int)]
        likelihood, weight = updated @ np.ones(len(CLOSURE_RATES)), per_cluster[..., seen]
        mixed = weight * likelihood[:, :, :-1] + (1 - weight) * likelihood[:, :, -1:]
        log_likelihoods[:, :, day] = np.log(mixed).sum(axis=-1)
        per_cluster[..., seen] *= (likelihood[:, samples, cluster] / mixed[:, samples, cluster])[
            :, :, None
        ]
        for component in (cluster, np.full_like(cluster, cluster_count)):
            predicted[:, samples, component] = (
                updated[:, samples, component] / likelihood[:, samples, component, :, None]
            )
        belief[:, :, :, seen], last_seen[seen] = predicted, session
    belief = decay_to_prior(belief, priors, (now - last_seen)[:, None], change_rates)
    weight = per_cluster.clip(0, 1)[..., None]
    belief = weight * belief[:, :, :-1] + (1 - weight) * belief[:, :, -1:]
    means = belief @ CLOSURE_RATES
    return DoorPosterior(log_likelihoods, means, belief @ CLOSURE_RATES**2 - means**2)
