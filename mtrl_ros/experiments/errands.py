"""Benchmarks the contribution of each learning component to errand times."""

from collections.abc import Sequence

import numpy as np

from mtrl_ros.experiments.floors import FLOOR_TYPES, generate_floor
from mtrl_ros.experiments.lattice_errands import simulate_errands
from mtrl_ros.experiments.output import ExperimentOutput, format_interval, run_parallel
from mtrl_ros.experiments.variants import (
    ABLATIONS,
    DEFAULT,
    LEARNING_VARIANTS,
    NO_MEMORY,
    compute_mean,
    format_day_range,
    format_unfinished,
    run_days,
    split_days,
)
from mtrl_ros.sim.world import World

_FLOORS = (("habits", 1), ("habits", 2), ("chance", 1), ("clutter", 3), ("shifts", 1))
_FLOORS_PER_TYPE = 6  # Number of floors of each type in the ablation.


def bench_errands(
    output: ExperimentOutput, worlds: Sequence[World], seed: int, quick: bool
) -> None:
    """Run each variant, with its own memory, on all days of `worlds`; add tables to `output`."""
    jobs = [
        (world, name, range(1, split_days(world, quick)[1].stop), seed)
        for world in worlds
        for name in LEARNING_VARIANTS
    ]
    runs = iter(run_parallel("errands", run_days, jobs))
    for world in worlds:
        days_by_variant = {name: next(runs).days for name in LEARNING_VARIANTS}
        output.results.setdefault("errands", {})[world.name] = days_by_variant
        evaluated = {
            name: days[len(split_days(world, quick)[0]) :] for name, days in days_by_variant.items()
        }
        output.add_table(
            f"Errands in {world.name}: means on {format_day_range(evaluated[DEFAULT])}",
            ("Variant", "Seconds", "Over no memory", "Backups", "Seconds, all days"),
            (
                (
                    name + format_unfinished(days_by_variant[name]),
                    f"{compute_mean(days, 'time_s'):.1f}",
                    format(
                        compute_mean(days, "time_s") / compute_mean(evaluated[NO_MEMORY], "time_s"),
                        ".3f",
                    ),
                    f"{compute_mean(days, 'backups'):,.0f}",
                    f"{compute_mean(days_by_variant[name], 'time_s'):.1f}",
                )
                for name, days in evaluated.items()
            ),
        )


def bench_floors(output: ExperimentOutput, seed: int, quick: bool) -> None:
    """Compare errands with and without memory on generated floors, adding a table to `output`.

    Some of the floors have little structure to learn.
    """
    worlds = [generate_floor(floor_type, number + 10 * seed) for floor_type, number in _FLOORS]
    jobs = []
    for world in worlds:
        evaluation = split_days(world, quick)[1]
        jobs += [
            (world, DEFAULT, range(1, evaluation.stop), seed),
            (world, NO_MEMORY, evaluation, seed),
        ]
    runs, rows = iter(run_parallel("floors", run_days, jobs)), []
    for world in worlds:
        memory_days, no_memory_days = next(runs).days, next(runs).days
        output.results.setdefault("floors", {})[world.name] = {
            DEFAULT: memory_days,
            NO_MEMORY: no_memory_days,
        }
        memory_s, no_memory_s = (
            compute_mean(memory_days[-len(no_memory_days) :], "time_s"),
            compute_mean(no_memory_days, "time_s"),
        )
        name = world.name + format_unfinished(memory_days + no_memory_days)
        rows.append(
            (
                name,
                format_day_range(no_memory_days),
                f"{memory_s:.1f}",
                f"{no_memory_s:.1f}",
                f"{memory_s / no_memory_s:.3f}",
            )
        )
    title = "Errands on generated floors: mean seconds"
    output.add_table(title, ("Floor", "On", "Default", "No memory", "Ratio"), rows)


def bench_ablation(
    output: ExperimentOutput, worlds: Sequence[World], seed: int, quick: bool
) -> None:
    """Remove Q-bar, the lookahead and s_Q one at a time, and add the errand times to `output`.

    The errands run in the simplified simulation, on `worlds` and on generated floors.
    """
    floor_seeds = range(10 * seed + 1, 10 * seed + 1 + (1 if quick else _FLOORS_PER_TYPE))
    groups = {world.name: [world] for world in worlds}
    for floor_type in (
        floor_type for floor_type, spec in FLOOR_TYPES.items() if any(spec.closed_probabilities)
    ):
        groups[f"{floor_type} ({len(floor_seeds)} floors)"] = [
            generate_floor(floor_type, floor_seed) for floor_seed in floor_seeds
        ]
    floors = [world for group in groups.values() for world in group]
    names = (NO_MEMORY, *ABLATIONS, DEFAULT)
    runs = run_parallel(
        "ablation", simulate_errands, [(world, name) for world in floors for name in names]
    )
    means = np.array([np.mean(run, axis=0) for run in runs]).reshape(len(floors), len(names), -1)
    seconds, backups, branches = means.transpose(2, 0, 1)
    output.results["ablation"] = {
        world.name: dict(zip(names, row.tolist(), strict=True))
        for world, row in zip(floors, seconds, strict=True)
    }
    group_seconds = np.split(seconds, np.cumsum([len(group) for group in groups.values()])[:-1])
    rows = [
        (label, *(f"{value:.1f}" for value in samples.mean(axis=0)))
        for label, samples in (*zip(groups, group_seconds, strict=True), ("All floors", seconds))
    ]
    rows += [
        (
            "Over the default",
            *(format_interval(column - seconds[:, -1], 1) for column in seconds.T[:-1]),
            "",
        ),
        ("Branches of the lookahead", *(f"{value:,.0f}" for value in branches.mean(axis=0))),
        ("Backups", *(f"{value:,.0f}" for value in backups.mean(axis=0))),
    ]
    output.add_table("Sketched errands: means over all days", ("Seconds", *names), rows)
