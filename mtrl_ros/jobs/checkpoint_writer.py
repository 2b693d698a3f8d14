"""Decides when a clean is checkpointed, and what the checkpoint holds."""

from collections.abc import Callable
from dataclasses import replace

from mtrl_ros.common.records.reasons import Cause, Reason
from mtrl_ros.jobs.metrics import JobMetrics
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.memory.records import Outcome, SessionRecord

_INTERRUPTED = Reason(Cause.INTERRUPTED, "it was interrupted")
_MIN_INTERVAL_S = 5.0
_INTERVAL_FRACTION = 0.005  # Of the elapsed time, since a long job's checkpoint is large.


class CheckpointWriter:
    """Saves a clean through `store_client`, so that it can resume after a crash or a power cut.

    An errand has no checkpoint; it is requested again.
    """

    def __init__(self, store_client: StoreClient) -> None:
        self._store_client = store_client
        self._saved_s = 0.0  # The job's elapsed time at the last checkpoint.
        self._has_saved_observations = False

    def save_checkpoint(
        self, metrics: JobMetrics, observations: Observations | None = None
    ) -> None:
        """Save the job of `metrics`, with the running stage's `observations` if given."""
        self._saved_s = metrics.elapsed_s
        if not metrics.is_cleaning:
            return
        record = metrics.build_record(Outcome.FAILED, _INTERRUPTED)
        if observations:
            record = replace(record, observations=record.observations.merge_with(observations))
        self._store_client.save_checkpoint(metrics.get_remaining_job(), record)

    def save_if_due(self, metrics: JobMetrics) -> None:
        """Save the job of `metrics` if the checkpoint interval has elapsed."""
        interval_s = max(_MIN_INTERVAL_S, _INTERVAL_FRACTION * self._saved_s)
        if metrics.elapsed_s >= self._saved_s + interval_s:
            self.save_checkpoint(metrics)

    def save_at_pause(self, metrics: JobMetrics) -> None:
        """Save the job of `metrics` as a pause begins, while the robot may still be braking."""
        self._has_saved_observations = False
        self.save_checkpoint(metrics)

    def save_at_rest(self, metrics: JobMetrics, collect: Callable[[], Observations]) -> None:
        """Save the job of `metrics` with the observations from `collect`, once in each pause.

        The robot may be switched off while it is paused. `collect` may be slow.
        """
        if metrics.is_cleaning and not self._has_saved_observations:
            self._has_saved_observations = True
            self.save_checkpoint(metrics, collect())

    def save_remainder(self, metrics: JobMetrics, record: SessionRecord) -> None:
        """Save what remains of the job of `metrics`, which has ended with `record`.

        If nothing remains, the checkpoint is cleared. An errand leaves it unchanged.
        """
        if not metrics.is_cleaning:
            return
        if record.summary.outcome is not Outcome.DONE and (job := metrics.get_resumable_job()):
            self._store_client.save_remaining_job(job, record)
        else:
            self._store_client.clear_checkpoint()
