"""Tests how `StageRunner` begins, ends and invalidates stages."""

import numpy as np
import pytest
from area_factories import make_square_area
from factories import make_raster
from job_fakes import DOCK_POSE, FAR_POSE, ROOM, FakeBackend, make_metrics

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.area import AreaTask
from mtrl_ros.common.records.job import create_empty_points
from mtrl_ros.common.records.sensing import Bump
from mtrl_ros.jobs.stage_runner import StageRunner
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.mapping.observations import Observations

ZONE = np.array([(0.0, 0.0), (1.0, 0.0), (1.0, 1.0)])


@pytest.fixture
def backend():
    backend = FakeBackend()
    backend.observations = Observations(touched=make_raster([[1]]))
    return backend


@pytest.fixture
def runner(backend):
    return StageRunner(backend, StoreClient(None))


def begin_stage(runner, metrics):
    job = runner.build_stage_job(metrics, is_return_only=False)
    runner.begin_stage(job, metrics, DOCK_POSE, create_empty_points())


def test_next_stage_has_new_id_and_priors_from_earlier_stage(runner, backend):
    begin_stage(runner, metrics := make_metrics())
    runner.add_cliff(ROOM, FAR_POSE, Bump(0.0, 0.15, 0.0, cliff=True))
    for _ in range(2):
        runner.end_stage(metrics)
    begin_stage(runner, metrics)
    (first_stage, _, first_priors), (second_stage, _, second_priors) = backend.begun
    assert backend.collected == [(first_stage, False)]
    assert runner.stage == second_stage != first_stage
    assert (first_priors.touched_today, first_priors.cliff) == (None, None)
    assert second_priors.touched_today.values.tolist() == [[1]]
    assert np.nanmax(second_priors.cliff.values) == 1


def test_rejected_stage_does_not_run(runner, backend):
    backend.begin_error = "the zone is off the map"
    with pytest.raises(MtrlError, match="off the map"):
        begin_stage(runner, make_metrics())
    assert (runner.stage, runner.can_continue) == ("", False)


def test_stage_continues_after_collection_but_not_after_invalidation(runner, backend):
    begin_stage(runner, make_metrics())
    assert runner.collect_observations(ROOM) is backend.observations
    assert (backend.collected, runner.can_continue) == ([(runner.stage, True)], True)
    runner.invalidate_stage()
    assert not runner.can_continue


def test_discarded_stage_adds_no_observations_or_trail(runner):
    begin_stage(runner, metrics := make_metrics())
    metrics.add_motion(1.0, DOCK_POSE, 0.0)
    runner.discard_stage(metrics)
    assert (runner.stage, metrics.observations.touched) == ("", None)
    assert np.isnan(metrics.get_remaining_job().cleaned).all()


@pytest.mark.parametrize(
    ("passes_done", "is_return_only", "expected_goal"),
    [(0, False, None), (0, True, DOCK_POSE), (1, False, DOCK_POSE)],
)
def test_stage_is_errand_to_dock_when_only_return_remains(
    runner, passes_done, is_return_only, expected_goal
):
    tasks = (AreaTask("a", passes_done=passes_done),)
    metrics = make_metrics(areas=(make_square_area("a", 1.0),), tasks=tasks)
    assert runner.build_stage_job(metrics, is_return_only=is_return_only).goal == expected_goal


def test_areas_are_fetched_only_after_invalidation(backend, store):
    runner, metrics = StageRunner(backend, StoreClient(store)), make_metrics()
    store.set_areas(ROOM, (make_square_area("a", 1.0),))
    assert not runner.build_stage_job(metrics, is_return_only=False).areas
    runner.invalidate_areas()
    job = runner.build_stage_job(metrics, is_return_only=False)
    assert [area.name for area in job.areas] == ["a"]


def test_validation_runs_and_ends_a_trial_stage_only_for_part_of_the_floor(runner, backend):
    runner.validate_job(make_metrics(), DOCK_POSE)
    assert not backend.begun
    runner.validate_job(make_metrics(zone=ZONE), DOCK_POSE)
    assert (backend.collected, runner.stage) == ([(backend.begun[0][0], False)], "")
