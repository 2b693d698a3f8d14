"""Tanaka and Yamamura's experiments: figures 3 to 7, a whole lifetime, and changing tasks."""

from itertools import product
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from mtrl_ros.common.arrays import Floats
from mtrl_ros.experiments.changes import CHANGES, TASK_VARIANTS, measure_gains
from mtrl_ros.experiments.output import (
    ExperimentOutput,
    compute_confidence_interval,
    format_interval,
    plot_band,
    run_parallel,
)
from mtrl_ros.experiments.value_trials import BLOCK_STEPS, measure_paired_errors, run_lifetime
from mtrl_ros.learning.learner import METHODS, LearnerSettings

_EARLY_STEPS, _STEPS = 1000, 10_000
_LEARNERS = {method: LearnerSettings(method=method) for method in METHODS}
_COLOURS = {method: f"C{index}" for index, method in enumerate(METHODS)}
_VARIANTS = {
    "psvs, β = 1000": LearnerSettings(method="psvs", fade_steps=1000),
    "psvs, β = 5000": LearnerSettings(method="psvs", fade_steps=5000),
    "psb, 50 backups": LearnerSettings(method="psb", backups=50),
    "psvs, 50 backups": LearnerSettings(method="psvs", backups=50),
}
_EXPLORATION_METHODS = ("psvs", "devs_e1", "devs_e2", "devs_s", "default")


class _ExperimentConfig(NamedTuple):
    """The sizes of the experiments. The field names are keys in results.json."""

    paired_tasks: int = 100
    tasks: int = 10  # Tasks per repeat.
    repeats: int = 5
    stochastic_states: tuple[int, ...] = tuple(range(10, 100, 10))
    sizes: tuple[int, ...] = (5, 10, 15, 20)
    lifetime_tasks: int = 30
    changed_steps: int = 600
    epsilons: tuple[float, ...] = (0.0, 0.1, 0.5)


def reproduce(seed: int, quick: bool = False) -> ExperimentOutput:
    """Run the paper's experiments from `seed`, with fewer and smaller tasks if `quick`."""
    config = (
        _ExperimentConfig(4, 1, 2, (10, 90), (4, 6), 3, 200, (0.1,))
        if quick
        else _ExperimentConfig()
    )
    output = ExperimentOutput({"seed": seed, "effort": config._asdict()})
    experiments = (
        _run_experiment_a,
        _run_experiment_b,
        _run_size_sweep,
        _run_lifetimes,
        _run_task_changes,
    )
    for index, experiment in enumerate(experiments):
        experiment(output, (seed, index), config)
    return output


def _run_experiment_a(
    output: ExperimentOutput, seed: tuple[int, ...], config: _ExperimentConfig
) -> None:
    learners = _LEARNERS | _VARIANTS
    jobs = [(seed, [settings], config.paired_tasks, _STEPS) for settings in learners.values()]
    runs = run_parallel("Experiment A", measure_paired_errors, jobs)
    errors = {name: run[:, 0] for name, run in zip(learners, runs, strict=True)}

    columns = []
    for steps in (_EARLY_STEPS, _STEPS):
        sums = {name: run[:, : steps // BLOCK_STEPS].sum(axis=1) for name, run in errors.items()}
        output.results[f"integral_mse_{steps}"] = {name: sums[name].mean() for name in METHODS}
        output.results[f"half_interval_{steps}"] = {
            name: compute_confidence_interval(sums[name])[1] for name in METHODS
        }
        columns.append([format_interval(samples, 3) for samples in sums.values()])
        columns.append([format_interval(samples - sums["psb"], 3) for samples in sums.values()])
    output.add_table(
        f"Experiment A: summed MSE on 10×10, over {config.paired_tasks} paired tasks",
        ["Method", "1,000 steps", "minus psb", "10,000 steps", "minus psb"],
        zip(learners, *columns, strict=True),
    )

    comparison_axes, psb_axes = output.add_figure(
        "figure_3", "Figure 3: starting from the mean values", 2
    )
    _plot_curves(comparison_axes, errors, "ps", "psb")
    comparison_axes.set_yscale("log")
    _plot_curves(psb_axes, errors, "psb")
    default_axes, many_backups_axes = output.add_figure(
        "figure_4", "Figure 4: deviations in the priority", 2
    )
    _plot_curves(default_axes, errors, "psb", "psvs, β = 1000", "psvs", "psvs, β = 5000")
    _plot_curves(many_backups_axes, errors, "psb, 50 backups", "psvs, 50 backups")
    paper_axes, extension_axes = output.add_figure("figure_6", "Figure 6: directed exploration", 2)
    _plot_curves(paper_axes, errors, *_EXPLORATION_METHODS[:-1])
    _plot_curves(extension_axes, errors, "psb", "psvs", "devs_e2", "default")


def _plot_curves(axes: Axes, errors: dict[str, Floats], *names: str) -> None:
    steps = np.arange(BLOCK_STEPS / 2, _STEPS, BLOCK_STEPS)
    for index, name in enumerate(names):
        colour = _COLOURS.get(name, f"C{7 + index % 3}")
        plot_band(axes, steps, errors[name] / BLOCK_STEPS, name, color=colour)
    axes.set(xlabel="steps", ylabel="MSE")


def _run_experiment_b(
    output: ExperimentOutput, seed: tuple[int, ...], config: _ExperimentConfig
) -> None:
    names = ["psb", "psvs", "psb, 50 backups", "psvs, 50 backups"]
    learners = [(_LEARNERS | _VARIANTS)[name] for name in names]
    jobs = [
        ((*seed, count, repeat), learners, config.tasks, _EARLY_STEPS, 10, count)
        for repeat in range(2 * config.repeats)
        for count in config.stochastic_states
    ]
    sums = _group_by_repeat(
        run_parallel("Experiment B", measure_paired_errors, jobs), len(config.stochastic_states)
    )
    title = "Figure 5: summed MSE over 1,000 steps"
    _add_sweep_results(
        output, "figure_5", title, "stochastic states", config.stochastic_states, names, sums
    )


def _run_size_sweep(
    output: ExperimentOutput, seed: tuple[int, ...], config: _ExperimentConfig
) -> None:
    learners = [_LEARNERS[name] for name in _EXPLORATION_METHODS]
    jobs = [
        ((*seed, size, repeat), learners, config.tasks, _STEPS, size)
        for repeat in range(config.repeats)
        for size in config.sizes
    ]
    sums = _group_by_repeat(
        run_parallel("Size sweep", measure_paired_errors, jobs), len(config.sizes)
    )
    title = "Figure 7: summed MSE over 10,000 steps"
    _add_sweep_results(
        output, "figure_7", title, "size", config.sizes, list(_EXPLORATION_METHODS), sums
    )


def _group_by_repeat(runs: list[Floats], point_count: int) -> Floats:
    """Return the summed MSE, shape (learners, repeats, points), averaged over a repeat's tasks."""
    sums = np.array(runs).sum(axis=3).mean(axis=1)
    return sums.T.reshape(sums.shape[1], -1, point_count)


def _add_sweep_results(
    output: ExperimentOutput,
    figure: str,
    title: str,
    parameter: str,
    points: tuple[int, ...],
    names: list[str],
    sums: Floats,
) -> None:
    (axes,) = output.add_figure(figure, title)
    output.results[figure] = {}
    for index, (name, samples) in enumerate(zip(names, sums, strict=True)):
        colour = _COLOURS.get(name, f"C{7 + index % 2}")
        plot_band(axes, points, samples, name, marker=".", color=colour)
        output.results[figure][name] = dict(
            zip(map(str, points), samples.mean(axis=0), strict=True)
        )
    axes.set(xlabel=parameter, ylabel="summed MSE", xticks=points)
    rows = [
        [str(point), *(format_interval(samples[:, column], 3) for samples in sums)]
        for column, point in enumerate(points)
    ]
    output.add_table(f"{title}, over {sums.shape[1]} seeds", [parameter.capitalize(), *names], rows)


def _run_lifetimes(
    output: ExperimentOutput, seed: tuple[int, ...], config: _ExperimentConfig
) -> None:
    learners, task_count = list(_LEARNERS.values()), config.lifetime_tasks
    jobs = [((*seed, repeat), learners, task_count, _STEPS) for repeat in range(config.repeats)]
    errors, rewards = np.array(run_parallel("Lifetimes", run_lifetime, jobs)).transpose(1, 2, 0, 3)
    error_axes, reward_axes = output.add_figure(
        "lifetime", "A lifetime with the agent's own statistics", 2
    )
    task_numbers, rows = np.arange(1, task_count + 1), []
    output.results["lifetime"] = {}
    for name, error, reward in zip(METHODS, errors, rewards, strict=True):
        plot_band(error_axes, task_numbers, error, name, color=_COLOURS[name])
        plot_band(reward_axes, task_numbers, reward.cumsum(axis=1), name, color=_COLOURS[name])
        late_error, total = error[:, -(task_count // 3) :].mean(axis=1), reward.sum(axis=1)
        output.results["lifetime"][name] = {
            "late_mse": late_error.mean(),
            "total_reward": total.mean(),
        }
        rows.append(
            [
                name,
                format_interval(error[:, 0], 1),
                format_interval(late_error, 1),
                format_interval(total, 0),
            ]
        )
    error_axes.set(xlabel="task", ylabel="summed MSE over 10,000 steps", yscale="log")
    error_axes.legend().remove()
    reward_axes.set(xlabel="task", ylabel="total reward (eq. 4)")
    output.add_table(
        f"A lifetime of {task_count} tasks of 10,000 steps, over {config.repeats} seeds",
        ["Method", "Summed MSE, first task", "Summed MSE, last third", "Total reward (eq. 4)"],
        rows,
    )


def _run_task_changes(
    output: ExperimentOutput, seed: tuple[int, ...], config: _ExperimentConfig
) -> None:
    repeats = 2 * config.repeats
    jobs = [
        ((*seed, repeat), change, variant, LearnerSettings(epsilon=epsilon), config.changed_steps)
        for repeat, change, variant, epsilon in product(
            range(repeats), CHANGES, TASK_VARIANTS, config.epsilons
        )
    ]
    runs = np.reshape(
        run_parallel("Changes", measure_gains, jobs),
        (repeats, len(CHANGES), len(TASK_VARIANTS), -1, 3),
    )
    means = runs.mean(axis=0)
    output.results["changes"] = {
        change: dict(zip(TASK_VARIANTS, row.tolist(), strict=True))
        for change, row in zip(CHANGES, means, strict=True)
    }
    tables = {"all kinds": means.mean(axis=1)} | dict(
        zip(TASK_VARIANTS, means.swapaxes(0, 1), strict=True)
    )
    for variant, table in tables.items():
        output.add_table(
            f"Gain in the first changed task, later ones and with no memory: {variant}, "
            f"over {repeats} seeds",
            ["Change", *(f"ε = {epsilon:g}" for epsilon in config.epsilons)],
            [
                [change, *(", ".join(str(round(gain)) for gain in cell) for cell in row)]
                for change, row in zip(CHANGES, table, strict=True)
            ],
        )
