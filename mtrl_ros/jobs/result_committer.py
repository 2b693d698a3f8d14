"""Commits a finished job to the memory."""

from dataclasses import replace

from mtrl_ros.common.records.reasons import Reason
from mtrl_ros.jobs.backend import JobBackend, get_room_time
from mtrl_ros.jobs.metrics import JobMetrics
from mtrl_ros.jobs.request import Result
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.memory.matching import rasterise_map
from mtrl_ros.memory.records import Outcome, SessionRecord


class ResultCommitter:
    """Commits a job's record through `store_client`, and holds the result until it is taken.

    `backend` gives the map and the time.
    """

    def __init__(self, backend: JobBackend, store_client: StoreClient) -> None:
        self._backend, self._store_client = backend, store_client
        self._result: Result | None = None

    def commit_job(self, metrics: JobMetrics, outcome: Outcome, reason: Reason) -> SessionRecord:
        """Commit and return the record of `metrics`, whose job ended with `outcome` and `reason`.

        The record includes the current map, and the cliffs that the store does not have yet.
        """
        metrics.end_job(get_room_time(self._backend))
        record = metrics.build_record(outcome, reason)
        observations = replace(
            record.observations,
            map=rasterise_map(self._backend.get_floor_map()),
            cliff=self._store_client.cliffs.merge_unsent(metrics.room, record.observations.cliff),
        )
        record = replace(record, observations=observations)
        self._result = Result(record, self._store_client.commit(record))
        return record

    def take_result(self) -> Result | None:
        """Return and clear the result of the job that has just ended."""
        result, self._result = self._result, None
        return result
