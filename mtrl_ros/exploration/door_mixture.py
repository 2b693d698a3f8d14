"""A mixture model of days: which door states occur together, and at what times.

The number of clusters is unknown, and each day is only partly observed. Gibbs sampling draws
several assignments of days to clusters. Each combination of assignment, time kernel and change
rate is then weighted by how well it predicts every day from the earlier days. One assignment has a
single cluster, and wins if the doors are independent.
"""

import numpy as np
from scipy import special

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.exploration.door_posterior import (
    CLUSTER_PRIOR,
    LIKELIHOODS,
    compute_posterior,
    filter_closure_rates,
    fit_building_prior,
)
from mtrl_ros.exploration.time_similarity import compute_similarity, to_week_hours
from mtrl_ros.mapping.doors import DoorForecast

MAX_CLUSTERS = 7
_CHAIN_COUNT, _GIBBS_SWEEPS = 7, 12  # More sweeps barely improved predictions on synthetic data.
# For the initialisation. The pseudo-count is added to both the open and the closed count.
_EM_ITERATIONS, _EM_PSEUDO_COUNT = 20, 0.2
# Fraction of the days resampled per sweep. With all at once, two clusters could swap forever.
_RESAMPLED_FRACTION = 0.6
_CONCENTRATION = 0.5  # the concentration of the Dirichlet process
_TIME_PSEUDO_COUNT = 0.5  # Prior weight, in days, for a cluster occurring at any time.
# Log odds against several clusters, which are fitted to the same days that score them.
_OVERFIT_PENALTY = 4.0
_MIN_WEIGHT = 1e-4  # Forecast components with less weight are dropped.


class DoorMixtureModel:
    """A mixture model fitted to door observations.

    `doors` (sessions, doors) has 1 for closed, 0 for open and NaN for unobserved, oldest first.
    `unix_s` has the sessions' times, or NaN.

    Attributes:
        hours: The hour of the week of each session that observed a door.
        clusters: The cluster of each of those sessions, in the best assignment.
        closed_probabilities: (clusters, doors), for that assignment.
    """

    def __init__(self, doors: Floats, unix_s: Floats) -> None:
        self._now, sessions = len(doors), np.flatnonzero(~np.isnan(doors).all(axis=1))
        doors, self._sessions = doors[sessions], sessions.astype(float)
        self.hours = to_week_hours(unix_s[sessions])
        similarity = compute_similarity(self.hours, self._sessions, self.hours, self._sessions)
        observations = np.stack((doors == 0, doors == 1), axis=-1).astype(float)
        prior = fit_building_prior(observations.sum(axis=0))
        assignments = _sample_assignments(
            observations, similarity * (1 - np.eye(len(doors), dtype=np.float32)), prior
        )
        self._assignments = np.vstack((np.zeros_like(assignments[:1]), assignments))
        self._posterior = filter_closure_rates(
            doors, self._sessions, self._now, self._assignments, MAX_CLUSTERS, prior
        )
        log_prior = np.log(_compute_cluster_priors(np.tril(similarity, -1), self._assignments))
        scores = special.logsumexp(
            log_prior[:, None] + self._posterior.log_likelihoods, axis=-1
        ).sum(axis=-1)
        scores[:, :, self._assignments.any(axis=1)] -= _OVERFIT_PENALTY
        self._weights = special.softmax(scores)  # (kernels, change rates, samples)
        _, change, best = np.unravel_index(scores.argmax(), scores.shape)
        self.clusters = self._assignments[best]
        self.closed_probabilities = self._posterior.closed_probabilities[change, best]

    def forecast_doors(self, hour: float) -> DoorForecast:
        """Return the forecast for the next session at `hour` of the week (NaN if unknown)."""
        similarity = compute_similarity(
            np.array([hour]), np.array([self._now]), self.hours, self._sessions
        )
        probabilities = _compute_cluster_priors(similarity, self._assignments)[:, :, 0]
        weights = np.einsum("rcs,rsk->csk", self._weights, probabilities)
        kept = weights > _MIN_WEIGHT
        weights = weights[kept] / weights[kept].sum()
        return DoorForecast(
            weights, self._posterior.closed_probabilities[kept], self._posterior.variances[kept]
        )


def _compute_cluster_priors(similarity: Floats, assignments: Ints) -> Floats:
    """Return cluster probabilities from similar days, as (kernels, samples, days, clusters)."""
    members = np.eye(MAX_CLUSTERS, dtype=np.float32)[assignments.T].reshape(
        assignments.shape[1], -1
    )
    neighbours = (
        (similarity @ members).reshape(*similarity.shape[:2], len(assignments), -1).swapaxes(1, 2)
    )
    sizes, days = neighbours[0], neighbours[0].sum(axis=-1, keepdims=True)
    neighbours = neighbours + _TIME_PSEUDO_COUNT * (sizes + 1e-6) / (days + 1e-6)
    is_empty = (sizes == 0) + 1e-6
    probabilities = days * neighbours / neighbours.sum(axis=-1, keepdims=True)
    probabilities += _CONCENTRATION * is_empty / is_empty.sum(axis=-1, keepdims=True)
    return np.asarray(probabilities / (days + _CONCENTRATION))


def _sample_assignments(observations: Floats, similarity: Floats, prior: Floats) -> Ints:
    """Return (chains, days) cluster assignments by Gibbs sampling, marginalising closure rates."""
    rng, chains = np.random.default_rng(0), np.arange(_CHAIN_COUNT)
    assignments = _initialise_assignments(observations, rng)
    pooled_evidence = compute_posterior(prior, observations.sum(axis=0))[1]
    for _ in range(_GIBBS_SWEEPS):
        log_ratios = _compute_log_ratios(observations, assignments, pooled_evidence)
        odds = _compute_cluster_priors(similarity, assignments) * np.exp(
            log_ratios - log_ratios.max(axis=-1, keepdims=True)
        )
        scores = np.log(odds.sum(axis=-1)).sum(axis=-1)
        kernels = (scores + rng.gumbel(size=scores.shape)).argmax(axis=0)
        drawn = _sample_categorical(odds[kernels, chains], rng)
        assignments = np.where(
            rng.random(assignments.shape) < _RESAMPLED_FRACTION, drawn, assignments
        )
    # Relabel so that the first day, and hence a single cluster, has index 0.
    return np.asarray((assignments - assignments[:, :1]) % MAX_CLUSTERS)


def _initialise_assignments(observations: Floats, rng: np.random.Generator) -> Ints:
    """Fit finite mixtures of 2 to 6 clusters by expectation-maximisation.

    From a random assignment, Gibbs sampling is slow to separate clusters that few observations
    distinguish.
    """
    flat = observations.reshape(len(observations), -1)
    used = np.arange(MAX_CLUSTERS) < 2 + np.arange(_CHAIN_COUNT)[:, None, None] % (MAX_CLUSTERS - 2)
    weights = rng.random((_CHAIN_COUNT, len(flat), MAX_CLUSTERS)) ** 4 * used
    for _ in range(_EM_ITERATIONS):
        weights /= weights.sum(axis=-1, keepdims=True)
        counts = (weights.swapaxes(1, 2) @ flat).reshape(
            _CHAIN_COUNT, MAX_CLUSTERS, -1, 2
        ) + _EM_PSEUDO_COUNT
        probabilities = (counts / counts.sum(axis=-1, keepdims=True)).reshape(
            _CHAIN_COUNT, MAX_CLUSTERS, -1
        )
        weights = np.exp(flat @ np.log(probabilities).swapaxes(1, 2)) * weights.sum(
            axis=1, keepdims=True
        )
    return _sample_categorical(weights, rng)


def _sample_categorical(odds: Floats, rng: np.random.Generator) -> Ints:
    totals = odds.cumsum(axis=-1)
    return np.asarray((totals < rng.random(totals[..., -1:].shape) * totals[..., -1:]).sum(axis=-1))


def _compute_log_ratios(observations: Floats, assignments: Ints, pooled_evidence: Floats) -> Floats:
    """Return each day's leave-one-out log likelihood in each cluster, relative to its own cluster.

    `pooled_evidence` is each door's log evidence for a single closure rate on all days.
    """
    flat = observations.reshape(len(observations), -1)
    membership = np.eye(MAX_CLUSTERS)[assignments]
    counts = (membership.swapaxes(1, 2) @ flat).reshape(len(assignments), MAX_CLUSTERS, -1, 2)
    belief, evidence = compute_posterior(CLUSTER_PRIOR, counts)
    per_cluster = special.expit(evidence.sum(axis=1) - pooled_evidence)[:, None, None, :, None]
    # The mean inverse likelihood removes a day's own observation from its cluster.
    ratios = (belief @ (1 / LIKELIHOODS.T))[:, :, None] * (belief @ LIKELIHOODS.T)[:, None]
    gains = np.log(per_cluster * ratios + 1 - per_cluster).reshape(
        *counts.shape[:2], MAX_CLUSTERS, -1
    )
    log_ratios = (gains @ flat.T)[
        np.arange(len(assignments))[:, None], assignments, :, np.arange(len(flat))
    ]
    return np.asarray(log_ratios * (1 - membership))
