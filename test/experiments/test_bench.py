"""`mtrl bench`, its baselines, and its breakdown of a clean's time."""

import json
import subprocess
import sys

import numpy as np
import pytest
from scipy import ndimage
from small_worlds import SHOE, write_world

from mtrl_ros.experiments.floors import FLOOR_TYPES, generate_floor
from mtrl_ros.experiments.variants import LEARNING_VARIANTS, run_days
from mtrl_ros.sim.world import load_world


def run_bench(*arguments):
    command = [sys.executable, "-m", "mtrl_ros", "bench", "--jobs", "1", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.long
def test_all_applicable_benchmarks_run_on_custom_world(tmp_path):
    world = write_world(tmp_path, days=[{"dirt": [[2.4, 1.4, 0.2, 5]]}], fixed=[SHOE])
    result = run_bench("--world", world, "--quick", "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    results = json.loads((tmp_path / "results.json").read_text())
    assert set(results) == {"cleaning", "baselines", "compute", "kernels"}
    assert set(results["cleaning"]["cell"]) == {*LEARNING_VARIANTS, "dirt first"}
    assert "| boustrophedon |" in (tmp_path / "tables.md").read_text()

    last_days = {name: days[-1] for name, days in results["baselines"]["cell"].items()}
    for day in last_days.values():
        assert day["outcome"] == "done" and day["bumps_tall"] == 0 and day["end_error_m"] < 0.15
        time_use_s = day["time_use_s"]
        assert sum(time_use_s.values()) == pytest.approx(day["time_s"], abs=0.01)
        assert time_use_s["sweeping"] == pytest.approx(day["coverage"] * day["bound_s"], rel=0.05)
    assert (
        last_days["boustrophedon"]["coverage"] > 0.94
        and last_days["bump and turn"]["coverage"] > 0.8
    )
    transit_s = {name: day["time_use_s"]["transit"] for name, day in last_days.items()}
    assert transit_s["bump and turn"] > 2 * transit_s["boustrophedon"]


@pytest.mark.long
def test_cleaning_benchmark_uses_profile_robot(tmp_path):
    profile = tmp_path / "wide.yaml"
    profile.write_text("/**: {ros__parameters: {tool_width_m: 0.34, time_budget_s: 15}}")
    world = write_world(tmp_path)
    result = run_bench(
        "cleaning", "--world", world, "--profile", profile, "--quick", "--out", tmp_path
    )
    assert result.returncode == 0, result.stderr
    for days in json.loads((tmp_path / "results.json").read_text())["cleaning"]["cell"].values():
        assert days[0]["bound_s"] == pytest.approx(days[0]["floor_m2"] / (0.34 * 0.3), rel=0.01)


@pytest.mark.long
def test_errand_benchmark_runs_every_variant(tmp_path):
    world = write_world(tmp_path, days=[{"errand": "window"}])
    result = run_bench("errands", "--world", world, "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    days_by_variant = json.loads((tmp_path / "results.json").read_text())["errands"]["cell"]
    assert list(days_by_variant) == list(LEARNING_VARIANTS)
    assert days_by_variant["no memory"] == run_days(load_world(world), "no memory", [1, 2], 0).days
    assert all(days[-1]["end_error_m"] < 0.05 for days in days_by_variant.values())


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["errands", "--world", "hotel_room"], "does not apply"),
        (["--world", "nowhere"], "no such file"),
        (["cleaning", "--profile", "roomba"], "create3, generic"),
        (["errands", "--profile", "realistic"], "applies only to"),
        (["--start", 0, 0, 0], "exactly one --world"),
    ],
)
def test_invalid_arguments_give_one_line_error(tmp_path, arguments, expected_error):
    result = run_bench(*arguments, "--out", tmp_path)
    assert (
        result.returncode == 1
        and expected_error in result.stderr
        and result.stderr.count("\n") == 1
    )


@pytest.mark.parametrize("floor_type", FLOOR_TYPES)
def test_generated_errand_goals_are_reachable(floor_type):
    world = generate_floor(floor_type, 5)
    window = world.build_window(0.1)
    for day in range(1, 21):
        labels = ndimage.label(world.build_scene(day).compute_clearance_grid(window, 0.3) > 0.2)[0]
        ends = np.array([world.dock[:2], world.places[world.get_day(day).errand]])
        dock, goal = labels[window.compute_indices(ends)]
        assert dock == goal > 0
