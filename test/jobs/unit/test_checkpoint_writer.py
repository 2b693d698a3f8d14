"""Tests when `CheckpointWriter` saves a job, and what it saves."""

import pytest
from factories import make_raster
from job_fakes import DOCK_POSE, FAR_POSE, make_metrics

from mtrl_ros.common.records.reasons import NO_REASON
from mtrl_ros.jobs.checkpoint_writer import CheckpointWriter
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.memory.records import Outcome


@pytest.fixture
def client():
    return StoreClient(None)


@pytest.mark.parametrize(("start_s", "interval_s"), [(0, 5), (4000, 20)])
def test_interval_grows_with_elapsed_time(client, start_s, interval_s):
    writer, metrics = CheckpointWriter(client), make_metrics()
    metrics.add_motion(start_s, DOCK_POSE, 0.0)
    writer.save_checkpoint(metrics)
    saved_times_s = set()
    for _ in range(interval_s + 1):
        metrics.add_motion(1.0, DOCK_POSE, 0.0)
        writer.save_if_due(metrics)
        saved_times_s.add(client.unfinished[1].summary.time_s)
    assert saved_times_s == {start_s, start_s + interval_s}


def test_observations_are_collected_once_in_each_pause(client):
    writer, metrics = CheckpointWriter(client), make_metrics()
    pending = [Observations(tall=make_raster([[1]]))] * 2
    for expected_count in (1, 0):
        writer.save_at_pause(metrics)
        assert client.unfinished[1].observations.tall is None
        for _ in range(3):
            writer.save_at_rest(metrics, pending.pop)
        assert len(pending) == expected_count
        assert client.unfinished[1].observations.tall.values.tolist() == [[1]]


def test_errand_leaves_checkpoint_of_clean_unchanged(client):
    writer, errand = CheckpointWriter(client), make_metrics(goal=FAR_POSE)
    writer.save_checkpoint(make_metrics())
    checkpoint = client.unfinished
    writer.save_at_pause(errand)
    writer.save_at_rest(errand, lambda: pytest.fail("an errand's observations were collected"))
    writer.save_remainder(errand, errand.build_record(Outcome.DONE, NO_REASON))
    assert client.unfinished is checkpoint


@pytest.mark.parametrize("outcome", Outcome)
def test_remainder_is_a_new_session_unless_job_is_done(client, outcome):
    writer, metrics = CheckpointWriter(client), make_metrics(time_budget_s=60.0)
    writer.save_checkpoint(metrics)
    writer.save_remainder(metrics, record := metrics.build_record(outcome, NO_REASON))
    if outcome is Outcome.DONE:
        assert client.unfinished is None
    else:
        job, next_record = client.unfinished
        assert job.time_budget_s == 0.0
        assert next_record.summary.id != record.summary.id
