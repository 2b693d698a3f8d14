"""Tests the record that `ResultCommitter` stores, and the result that it holds."""

from factories import make_raster
from job_fakes import ROOM, FakeBackend, make_metrics

from mtrl_ros.common.records.reasons import CANCELLED, NO_REASON
from mtrl_ros.jobs.result_committer import ResultCommitter
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.memory.records import Outcome


def test_job_is_stored_and_its_result_is_taken_once(store):
    committer = ResultCommitter(FakeBackend(), StoreClient(store))
    committer.commit_job(make_metrics(), Outcome.CANCELLED, CANCELLED)
    assert committer.take_result().number == 1
    assert committer.take_result() is None
    (summary,) = store.load_summaries(ROOM)
    assert (summary.outcome, summary.reason) == (Outcome.CANCELLED, CANCELLED.text)


def test_record_includes_map_and_unsent_cliffs():
    client = StoreClient(None)
    client.cliffs.add_observation(ROOM, make_raster([[1]]))
    committer = ResultCommitter(FakeBackend(), client)
    observations = committer.commit_job(make_metrics(), Outcome.DONE, NO_REASON).observations
    assert observations.cliff.sample_point((0.05, 0.05)) == 1
    assert observations.map.sample_point((1.5, 1.0)) == 0
