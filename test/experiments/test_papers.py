"""The papers' equations and claims, and `mtrl reproduce`."""

import json
import subprocess
import sys

import numpy as np
import pytest

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.experiments import lookahead, mazes
from mtrl_ros.experiments.gridworld import build_grid_successors
from mtrl_ros.experiments.kernels import benchmark_kernels
from mtrl_ros.experiments.value_trials import BLOCK_STEPS, measure_paired_errors, run_lifetime
from mtrl_ros.learning.learner import METHODS, LearnerSettings
from mtrl_ros.learning.levels import Pilot, choose_levels
from mtrl_ros.learning.lookahead import printed_return
from mtrl_ros.learning.paths import Maze, PathSettings, learn_maze
from mtrl_ros.learning.routing import Graph


def test_statistics_reduce_error_and_default_learner_halves_it():
    errors = measure_paired_errors(
        [11], [LearnerSettings(method=method) for method in METHODS], 40, 10_000
    )
    early_errors = dict(
        zip(METHODS, errors[..., : 1000 // BLOCK_STEPS].sum(2).mean(0), strict=True)
    )
    *paper_errors, default_error = errors.sum(axis=2).mean(axis=0)
    assert early_errors["psb"] < early_errors["ps"] / 50
    assert default_error < min(min(paper_errors) / 2, 3.1)


def test_deviations_reduce_early_error():
    learners = [LearnerSettings(method=method, backups=50) for method in ("psb", "psvs")]
    psb, psvs = measure_paired_errors([12], learners, 10, 1000).sum(axis=(0, 2))
    assert psvs < 0.9 * psb


def test_error_falls_over_lifetime_with_own_statistics():
    errors, _ = run_lifetime([13], [LearnerSettings(method="psb"), LearnerSettings()], 6, 10_000)
    assert (errors[:, -1] < errors[:, 0] / 2).all()


def test_printed_return_matches_equations_2_8_and_9():
    r, weight = np.array([0.3, 0.5, 0.9]), 0.4
    assert printed_return(r[:1], weight) == pytest.approx(r[0])
    eq_8 = (1 - weight) * (r[0] + weight * r[1]) + weight**2 * r[1]
    eq_9 = (1 - weight) * (r[0] + weight * r[1] + weight**2 * r[2]) + weight**3 * r[2]
    assert printed_return(r[:2], weight) == pytest.approx(eq_8)
    assert printed_return(r, weight) == pytest.approx(eq_9)


@pytest.mark.parametrize("levels", [1, 2, 4, 8])
def test_n_step_return_converges_and_printed_return_overshoots(levels):
    maze = Maze(build_grid_successors(np.ones((4, 4), bool)), 0, 15)

    def learn_start_value(returns):
        settings = PathSettings(levels=levels, returns=returns, temperature=1, physical_paths=20)
        return learn_maze(maze, settings, 0).values[0].max()

    assert learn_start_value("n_step") == pytest.approx(0.9**5, abs=1e-4)
    if levels > 1:
        settings = PathSettings(levels=levels)
        assert learn_maze(maze, settings, 0).values[0].max() > 1.05 * 0.9**5


def test_first_path_is_independent_of_levels():
    runs = [learn_maze(mazes.maze("open"), PathSettings(levels=levels), 3) for levels in (1, 4)]
    assert runs[0].physical_steps[0] == runs[1].physical_steps[0]


def test_unsolvable_maze_is_rejected():
    with pytest.raises(MtrlError, match="no path"):
        Maze(build_grid_successors(np.array([[True, False, True]])), 0, 2)


def test_exponential_fit_and_area_match_closed_form():
    scale, rate = lookahead.fit_exponential(300 * np.exp(-0.02 * np.arange(200)))
    assert (scale, rate) == pytest.approx((300, -0.02))
    assert lookahead.compute_area(scale, rate, 200) == pytest.approx(300 / -0.02 * (np.exp(-4) - 1))
    assert lookahead.compute_area(300, 0, 200) == 60_000


def test_level_choice_depends_on_planning_time():
    pilots = {
        1: Pilot(np.array([100, 80, 60, 40, 20, 20.0]), step_s=1.0),
        2: Pilot(np.array([100, 20, 20, 20, 20, 20.0]), step_s=2.0),
    }
    assert [choose_levels(pilots, planning_s) for planning_s in (190, 240, 400)] == [1, 2, 1]


def test_kernel_benchmark_does_not_modify_costs():
    successors = build_grid_successors(np.ones((20, 20), bool))
    seconds = np.ones(successors.shape, np.float32)
    ratios = benchmark_kernels(Graph(successors), seconds, 0, obstacle_count=3)
    assert np.isfinite(ratios).all() and (seconds == 1).all()


def run_reproduce(*arguments):
    command = [sys.executable, "-m", "mtrl_ros", "reproduce", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.long
def test_reproduce_value_statistics_writes_every_figure(tmp_path):
    result = run_reproduce("value-statistics", "--quick", "--jobs", 1, "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    results = json.loads((tmp_path / "results.json").read_text())
    for method in METHODS:
        assert 0 < results["integral_mse_1000"][method] < results["integral_mse_10000"][method]
    figures = {path.stem for path in tmp_path.glob("*.png")}
    assert figures == {"lifetime", *(f"figure_{number}" for number in range(3, 8))}


@pytest.mark.long
def test_reproduce_lookahead_is_independent_of_process_count(tmp_path):
    result = run_reproduce("lookahead", "--quick", "--seed", 4, "--jobs", 2, "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    results = json.loads((tmp_path / "results.json").read_text())
    assert results == lookahead.reproduce(4, quick=True).results
    for name in mazes.LAYOUTS:
        assert results["area"][name]["2"] < 0.9 * results["area"][name]["1"]


def test_reproduce_rejects_unwritable_output_directory(tmp_path):
    (tmp_path / "file").touch()
    result = run_reproduce("lookahead", "--out", tmp_path / "file")
    assert result.returncode == 1
    assert result.stderr.startswith("error: cannot write to") and result.stderr.count("\n") == 1
