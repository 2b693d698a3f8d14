"""Benchmarks cleaning with and without memory, against the baselines, and with ablations."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from mtrl_ros.experiments.output import ExperimentOutput, run_parallel
from mtrl_ros.experiments.time_use import TimeUse
from mtrl_ros.experiments.variants import (
    BASELINES,
    DEFAULT,
    DIRT_FIRST,
    LEARNING_VARIANTS,
    NO_MEMORY,
    DayMetrics,
    compute_mean,
    format_day_range,
    format_unfinished,
    run_days,
    split_days,
)
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.world import World

_DIRT_DAYS, _ABLATION_DAYS = 3, 2
_HEADER = (
    *("Variant", "On", "Coverage", "Least", "Seconds", "Over bound", "Over no memory"),
    *("Bumps", "Over no memory", "Tall bumps", "70% of dirt"),
)


def bench_cleaning(
    output: ExperimentOutput, worlds: Sequence[World], seed: int, quick: bool, options: Options
) -> None:
    """Run the cleaning variants on `worlds`, and add their results and tables to `output`.

    Variants that use a memory start from the one that the default variant has learned.
    """
    # Start the longest runs first.
    worlds = sorted(worlds, key=lambda world: -world.floor_map.free_m2)
    plans = [(world, *split_days(world, quick)) for world in worlds]
    jobs = [(world, DEFAULT, training, seed, b"") for world, training, _ in plans]
    jobs += [(world, NO_MEMORY, evaluation, seed, b"") for world, _, evaluation in plans]
    run_variant = partial(run_days, options=options)
    runs = run_parallel("cleaning: learning, and no memory", run_variant, jobs)
    day_counts = {DEFAULT: None, DIRT_FIRST: _DIRT_DAYS}
    memory_jobs = [
        (world, name, evaluation[: day_counts.get(name, _ABLATION_DAYS)], seed, run.memory)
        for (world, _, evaluation), run in zip(plans, runs, strict=False)
        for name in (DEFAULT, DIRT_FIRST, *list(LEARNING_VARIANTS)[1:-1])
        if name == DEFAULT
        or (any(day.dirt for day in world.days) if name == DIRT_FIRST else world is worlds[-1])
    ]
    runs += run_parallel("cleaning: with memory", run_variant, memory_jobs)
    for world, training, _ in plans:
        days_by_variant: dict[str, list[DayMetrics]] = {}
        for job, run in zip(jobs + memory_jobs, runs, strict=True):
            if job[0] is world:
                days_by_variant.setdefault(job[1], []).extend(run.days)
        output.results.setdefault("cleaning", {})[world.name] = days_by_variant
        evaluated = days_by_variant | {DEFAULT: days_by_variant[DEFAULT][len(training) :]}
        headline = {
            name: evaluated[name] for name in (DEFAULT, NO_MEMORY, DIRT_FIRST) if name in evaluated
        }
        _add_tables(output, f"Cleaning {world.name}", headline)
        if world is worlds[-1]:
            _add_ablation_table(
                output,
                world,
                {name: evaluated[name][:_ABLATION_DAYS] for name in LEARNING_VARIANTS},
            )


def bench_baselines(
    output: ExperimentOutput, worlds: Sequence[World], seed: int, quick: bool, options: Options
) -> None:
    """Compare the baselines with the memoryless robot on `worlds`, adding tables to `output`.

    Each runs for one day, since none has a memory and bump-and-turn is slow.
    """
    names = (*BASELINES, NO_MEMORY)
    jobs = [
        (world, name, split_days(world, quick)[1][:1], seed) for world in worlds for name in names
    ]
    runs = iter(run_parallel("baselines", partial(run_days, options=options), jobs))
    for world in worlds:
        days_by_variant = {name: next(runs).days for name in names}
        output.results.setdefault("baselines", {})[world.name] = days_by_variant
        _add_tables(output, f"Baselines in {world.name}", days_by_variant)


def _add_tables(
    output: ExperimentOutput, title: str, days_by_variant: dict[str, list[DayMetrics]]
) -> None:
    rows = (
        _format_row(name, days, days_by_variant[NO_MEMORY][: len(days)])
        for name, days in days_by_variant.items()
    )
    output.add_table(title, _HEADER, rows)
    output.add_table(
        f"{title}: where the time goes, over the bound",
        ("Variant", *(category.capitalize() for category in TimeUse._fields)),
        (
            (
                name,
                *(
                    _format_bound_ratio(days, [day["time_use_s"][category] for day in days])
                    for category in TimeUse._fields
                ),
            )
            for name, days in days_by_variant.items()
        ),
    )


def _format_row(
    name: str, days: list[DayMetrics], no_memory_days: list[DayMetrics]
) -> tuple[str, ...]:
    def format_ratio(metric: str) -> str:
        reference = compute_mean(no_memory_days, metric)
        return f"{compute_mean(days, metric) / reference:.3f}" if reference else "-"

    return (
        name + format_unfinished(days),
        format_day_range(days),
        f"{compute_mean(days, 'coverage'):.1%}",
        f"{min(day['coverage'] for day in days):.1%}",
        f"{compute_mean(days, 'time_s'):.0f}",
        _format_bound_ratio(days, [day["time_s"] for day in days]),
        format_ratio("time_s"),
        f"{compute_mean(days, 'bumps'):.1f}",
        format_ratio("bumps"),
        f"{compute_mean(days, 'bumps_tall'):.1f}",
        _format_bound_ratio(days, [day["dirt70_s"] for day in days]),
    )


def _format_bound_ratio(days: list[DayMetrics], seconds: list[float | None]) -> str:
    ratio = np.mean(np.array(seconds, float) / [day["bound_s"] for day in days])
    return "-" if np.isnan(ratio) else f"{ratio:.2f}"


def _add_ablation_table(
    output: ExperimentOutput, world: World, days_by_variant: dict[str, list[DayMetrics]]
) -> None:
    output.add_table(
        f"What each part earns in cleaning {world.name}: means on "
        f"{format_day_range(days_by_variant[DEFAULT])}",
        ("Variant", "Seconds", "Coverage", "Bumps", "Backups"),
        (
            (
                name + format_unfinished(days),
                f"{compute_mean(days, 'time_s'):.1f}",
                f"{compute_mean(days, 'coverage'):.1%}",
                f"{compute_mean(days, 'bumps'):.1f}",
                f"{compute_mean(days, 'backups'):,.0f}",
            )
            for name, days in days_by_variant.items()
        ),
    )
