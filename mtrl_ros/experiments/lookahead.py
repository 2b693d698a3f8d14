"""Al-Dayaa and Megherbi's experiments: steps per learning path, exponential fits and areas."""

from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from scipy.optimize import least_squares
from scipy.special import exprel

from mtrl_ros.common.arrays import Floats
from mtrl_ros.experiments import mazes
from mtrl_ros.experiments.output import (
    ExperimentOutput,
    compute_confidence_interval,
    format_interval,
    plot_band,
    run_parallel,
)
from mtrl_ros.learning.levels import choose_levels, run_pilots
from mtrl_ros.learning.paths import MAX_PATH_STEPS, PathSettings, learn_maze

_LEVELS = (1, 2, 3, 4)
_RETURNS = {"printed": "eq. 1", "n_step": "true n-step"}
_PLANNING_MS = (0.3, 1, 3, 10)


def fit_exponential(steps: Floats) -> tuple[float, float]:
    """Return (A, B) of the least-squares fit of A exp(B x) to `steps`, with x counted from 0."""
    x = np.arange(len(steps))
    initial_estimate = [steps[: len(steps) // 10 + 1].mean(), -1 / len(steps)]
    fit = least_squares(lambda p: p[0] * np.exp(p[1] * x) - steps, initial_estimate, x_scale="jac")
    return float(fit.x[0]), float(fit.x[1])


def compute_area(scale: float, rate: float, path_count: int) -> float:
    """Return the integral of `scale` exp(`rate` x) up to `path_count` (eq. 21); `rate` may be 0."""
    return float(scale * path_count * exprel(rate * path_count))


def compute_improvement(before: Floats, after: Floats) -> Floats:
    """Return the relative reduction in area from `before` to `after` (eq. 22)."""
    return 1 - after / before


def reproduce(seed: int, quick: bool = False) -> ExperimentOutput:
    """Run the paper's maze experiments from `seed`, with fewer instances if `quick`."""
    instance_count = 6 if quick else 100
    seeds = np.random.default_rng(seed).integers(2**63, size=instance_count).tolist()
    output = ExperimentOutput({"seed": seed, "instances": instance_count})
    jobs = [(name, returns, seeds) for name in mazes.LAYOUTS for returns in _RETURNS]
    area_rows, gain_rows, value_rows = [], [], []
    for (name, returns, _), run in zip(
        jobs, run_parallel("Mazes", _run_instances, jobs), strict=True
    ):
        steps, fits, start_values = run
        areas = np.array(
            [[compute_area(scale, rate, steps.shape[2]) for scale, rate in level] for level in fits]
        )
        gains = compute_improvement(areas[:-1], areas[1:])
        prefix = "" if returns == "printed" else f"{returns}_"
        for key, values in {
            "area": areas.mean(axis=1),
            "area_half_interval": compute_confidence_interval(areas.T)[1],
            "start_value": start_values.mean(axis=1),
            "paths_cut": (steps == MAX_PATH_STEPS).sum(axis=(1, 2)),
        }.items():
            by_level = dict(zip(map(str, _LEVELS), values.tolist(), strict=True))
            output.results.setdefault(prefix + key, {})[name] = by_level
        labels = [name, _RETURNS[returns]]
        optimum = PathSettings().discount ** (mazes.maze(name).compute_shortest_length() - 1)
        area_rows.append(labels + [format_interval(samples, 0) for samples in areas])
        gain_rows.append(labels + [format_interval(100 * samples, 1) for samples in gains])
        value_rows.append(
            [*labels, *(format_interval(samples, 3) for samples in start_values), f"{optimum:.3f}"]
        )
        _plot_results(output, name, returns, steps, fits)

    labels, levels = ["Maze", "Return"], [f"N = {level}" for level in _LEVELS]
    changes = [f"{low} → {high}" for low, high in pairwise(_LEVELS)]
    output.add_table(f"Area (eq. 21), over {instance_count} instances", labels + levels, area_rows)
    output.add_table("Improvement in % (eq. 22)", labels + changes, gain_rows)
    output.add_table("The start's value at the end", [*labels, *levels, "Optimal"], value_rows)
    _add_level_table(output, instance_count)
    return output


def _run_instances(name: str, returns: str, seeds: list[int]) -> tuple[Floats, Floats, Floats]:
    """Return the steps per learning path, their fit and the start's value, by level and seed."""
    maze = mazes.maze(name)
    runs = [
        [learn_maze(maze, PathSettings(levels=level, returns=returns), seed) for seed in seeds]
        for level in _LEVELS
    ]
    steps = np.array([[run.learning_steps for run in level] for level in runs], float)
    fits = np.array([[fit_exponential(curve) for curve in level] for level in steps])
    return (
        steps,
        fits,
        np.array([[run.values[maze.start].max() for run in level] for level in runs]),
    )


def _plot_results(
    output: ExperimentOutput, name: str, returns: str, steps: Floats, fits: Floats
) -> None:
    title = f"The {name} maze, learned by the {_RETURNS[returns]} return"
    maze_axes, instance_axes, fit_axes, mean_axes = output.add_figure(f"{name}_{returns}", title, 4)
    _draw_maze(maze_axes, mazes.parse_layout(name))
    paths = np.arange(steps.shape[2])
    for level, lengths, (scale, rate) in zip(_LEVELS, steps, fits[:, 0], strict=True):
        instance_axes.plot(paths, lengths[0], linewidth=0.7)
        fit_axes.plot(paths, scale * np.exp(rate * paths))
        plot_band(mean_axes, paths, lengths, f"N = {level}")
    titles = ("first instance", "its exponential fits", f"mean of {steps.shape[1]} instances")
    for axes, panel in zip((instance_axes, fit_axes, mean_axes), titles, strict=True):
        axes.set(title=panel, xlabel="learning path", ylabel="steps", ylim=(0, None))


def _draw_maze(axes: Axes, letters: np.ndarray) -> None:
    axes.imshow(letters == "B", cmap="Greys")
    for row, column in np.argwhere(np.isin(letters, ["S", "G"])):
        axes.text(column, row, letters[row, column], ha="center", va="center")
    axes.set(xticks=[], yticks=[])


def _add_level_table(output: ExperimentOutput, run_count: int) -> None:
    """Tabulate the level chosen per planning time, which is CPU-dependent and not in `results`."""
    rows = []
    for name in mazes.LAYOUTS:
        for returns, label in _RETURNS.items():
            pilots = run_pilots(mazes.maze(name), PathSettings(returns=returns), runs=run_count)
            rows.append([name, label])
            for planning_s in np.array(_PLANNING_MS) / 1000:
                level = choose_levels(pilots, planning_s)
                rows[-1].append(f"{level} ({pilots[level].predict_path_length(planning_s):.0f})")
    header = ["Maze", "Return", *(f"{planning_ms} ms" for planning_ms in _PLANNING_MS)]
    output.add_table("N chosen for a planning time (and the steps of a path by then)", header, rows)
