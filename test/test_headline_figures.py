"""Checks each figure under Results in README.md, with a margin, on bundled worlds.

The README gives means over ten days or more. These tests run the first few days, on which the
memory has saved less, so their limits are wider than the figures.
"""

from dataclasses import replace

import numpy as np
import pytest
from lockstep_helpers import simulate_day

from mtrl_ros.experiments.floors import generate_floor
from mtrl_ros.experiments.lattice_errands import simulate_errands
from mtrl_ros.experiments.output import ExperimentOutput
from mtrl_ros.experiments.paths import bench_paths
from mtrl_ros.experiments.variants import ABLATIONS, DEFAULT, NO_MEMORY
from mtrl_ros.jobs.request import Request
from mtrl_ros.parameters.lockstep import load_options
from mtrl_ros.sensors.camera import CameraSettings
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.run import LockstepRunner, play
from mtrl_ros.sim.world import load_world


def assert_meets_cleaning_figures(played, max_time_ratio):
    """Check the day `played`; `max_time_ratio` limits its time relative to the lower bound."""
    score = played.score
    assert score.coverage >= 0.983
    assert score.time_s <= max_time_ratio * score.bound_s
    assert score.bumps_tall == 0
    assert score.end_error_m <= 0.03


def assert_is_done(played):
    assert played.summary.outcome == "done", played.summary.reason
    assert played.summary.coverage == pytest.approx(played.score.coverage, abs=0.02)


def test_hotel_room_with_realistic_sensors(store):
    first, second = play(load_world("hotel_room"), 2, store, load_options("realistic"))
    for played, max_time_ratio in ((first, 1.7), (second, 1.65)):
        assert_is_done(played)
        assert_meets_cleaning_figures(played, max_time_ratio)
    assert second.score.bumps < first.score.bumps


def test_hotel_suite_with_realistic_sensors():
    played = simulate_day(load_world("hotel_suite"), 1, options=load_options("realistic"))
    assert_is_done(played)
    assert_meets_cleaning_figures(played, 1.65)


@pytest.mark.parametrize(
    ("world_name", "max_time_ratio"), [("hotel_room", 1.7), ("hotel_suite", 1.62)]
)
def test_memory_saves_time_and_bumps_by_third_day(store, world_name, max_time_ratio):
    world = load_world(world_name)
    days = list(play(world, 3, store))
    assert_is_done(days[0])
    for played in days:
        assert_meets_cleaning_figures(played, max_time_ratio)
    with_memory, without_memory = days[-1].score, simulate_day(world, 3).score
    assert with_memory.time_s < without_memory.time_s
    assert with_memory.bumps <= 0.5 * without_memory.bumps


def test_memory_shortens_errands_and_no_single_component_explains_it():
    floors = [generate_floor(floor_type, 1) for floor_type in ("habits", "weekends", "rebuilt")]

    def compute_mean_time_s(variant_name):
        runs = (simulate_errands(floor, variant_name) for floor in floors)
        return np.mean([np.mean([errand.time_s for errand in run]) for run in runs])

    default_s = compute_mean_time_s(DEFAULT)
    assert default_s <= 0.94 * compute_mean_time_s(NO_MEMORY)
    for variant_name in ABLATIONS:
        assert compute_mean_time_s(variant_name) == pytest.approx(default_s, abs=2), variant_name


def test_guest_rooms_are_covered_and_sixth_has_at_most_half_the_bumps_of_first(store):
    world, names = load_world("hotel_wing"), [str(number) for number in range(201, 207)]
    store.set_areas(world.name, world.areas)
    runner = LockstepRunner(world, store, load_options("realistic"), None)
    played = runner.simulate_day(1, Request(world.name, areas=tuple(names)))
    truth = played.truth.compute_area_scores()
    results = sorted(played.summary.areas, key=lambda result: result.started_at)
    assert truth[results[-1].name].bumps <= truth[results[0].name].bumps / 2
    for result in results:
        assert result.outcome == "done" and truth[result.name].coverage >= 0.97
        assert result.coverage == pytest.approx(truth[result.name].coverage, abs=0.02)


def test_standalone_paths_cover_bundled_maps_with_little_overlap():
    """The public maps of the README's figure are not bundled, so these three replace them."""
    worlds = [load_world(name) for name in ("hotel_room", "hotel_suite", "family_flat")]
    output = ExperimentOutput()
    bench_paths(output, worlds, seed=0, quick=False, options=Options())
    metrics_by_map = output.results["paths"].values()
    assert min(metrics["coverage"] for metrics in metrics_by_map) >= 0.985
    assert np.mean([metrics["over_the_least"] for metrics in metrics_by_map]) <= 1.32


@pytest.mark.parametrize("profile", ["generic", pytest.param("realistic", marks=pytest.mark.long)])
def test_camera_cuts_first_day_bumps_to_a_quarter_without_losing_coverage(profile):
    world, options = load_world("family_flat"), load_options(profile)
    camera_options = replace(options, cameras=CameraSettings(cloud_topics="camera/points"))
    without_camera = simulate_day(world, 1, options=options).score
    with_camera = simulate_day(world, 1, options=camera_options).score
    assert with_camera.bumps <= without_camera.bumps / 4
    assert with_camera.coverage >= without_camera.coverage
