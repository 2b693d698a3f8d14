"""Benchmarks jobs over areas: the accuracy of the proof, their cost, and the benefit of `due`.

Each run stores its days and its memory in a directory, and resumes from what is already there.
"""

import hashlib
import json
import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, mode
from typing import Any

from mtrl_ros.common.records.area import AreaOutcome
from mtrl_ros.common.records.reasons import Cause
from mtrl_ros.experiments.output import ExperimentOutput, run_parallel
from mtrl_ros.memory.store import Store
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.results import ResultWriter
from mtrl_ros.sim.run import play_day
from mtrl_ros.sim.world import World

Entry = dict[str, Any]  # One day in days.json, or one of its areas.
_PAIRED_DAYS, _BUDGETED_DAYS, _QUICK_DAYS = 4, 14, 2
_BUDGET_FRACTION = 0.5  # Time budget as a fraction of a full clean's time.
# Coverage above which an operator would not restart an interrupted area.
_NEARLY_DONE_COVERAGE = 0.9
_MEMORY_FILE = "memory.sqlite"


def bench_areas(
    output: ExperimentOutput,
    worlds: Sequence[World],
    seed: int,
    quick: bool,
    options: Options,
    directory: Path,
) -> None:
    """Run the area benchmarks on `worlds`, and add their results and tables to `output`.

    `directory` holds the intermediate files, and is deleted when the benchmark finishes.
    """
    options = replace(options, seed=seed)
    for world in worlds:
        work_directory = directory / hashlib.sha256(world.name.encode()).hexdigest()[:16]
        day_count = 1 if quick else _PAIRED_DAYS
        runs = {"all areas": run_all_areas(world, day_count, options, work_directory)}
        plain_jobs = [(world, day + 1, options, work_directory) for day in range(day_count)]
        runs["plain"] = run_parallel("areas: plain cleans", run_plain_clean, plain_jobs)
        open_door_jobs = [
            (world, day_count, options, work_directory, by_areas) for by_areas in (True, False)
        ]
        runs["doors open"] = run_parallel(
            "areas: with the doors open", run_with_doors_open, open_door_jobs
        )
        budget_options = replace(
            options, time_budget_s=_BUDGET_FRACTION * runs["doors open"][1]["time_s"]
        )
        day_count = _QUICK_DAYS if quick else _BUDGETED_DAYS
        budget_jobs = [
            (world, day_count, budget_options, work_directory, is_due) for is_due in (True, False)
        ]
        runs["due"], runs["in turn"] = run_parallel(
            "areas: on half of the time", run_with_budget, budget_jobs
        )
        output.results.setdefault("areas", {})[world.name] = runs
        add_tables(output, world, runs, budget_options.time_budget_s)
    shutil.rmtree(directory)


def run_all_areas(
    world: World, day_count: int, options: Options, work_directory: Path
) -> list[Entry]:
    """Clean all areas of `world` for `day_count` days, saving the memory before each day."""

    def prepare_day(previous_days: list[Entry]) -> Options:
        shutil.copyfile(
            work_directory / "all" / _MEMORY_FILE,
            work_directory / f"before_{len(previous_days) + 1}.sqlite",
        )
        return replace(options, clean=_get_cleanable_names(world))

    return _run_resumable(world, range(1, day_count + 1), work_directory / "all", prepare_day)


def run_plain_clean(world: World, day: int, options: Options, work_directory: Path) -> Entry:
    """Repeat `day` of `run_all_areas` as a whole-floor clean, from the same memory."""
    return _rerun_day(world, day, options, work_directory, f"plain_{day}")


def run_with_doors_open(
    world: World, day: int, options: Options, work_directory: Path, by_areas: bool
) -> Entry:
    """Repeat `day` without timed obstacles, area by area if `by_areas`, else as a plain clean.

    Only with every door open are both job types certain to clean the same floor.
    """
    open_days = [
        replace(world_day, objects=tuple(item for item in world_day.objects if not item.during))
        for world_day in world.days
    ]
    fixed = tuple(item for item in world.fixed if not item.during)
    options = replace(options, clean=_get_cleanable_names(world) if by_areas else ())
    name = "open_areas" if by_areas else "open_plain"
    return _rerun_day(
        replace(world, fixed=fixed, days=tuple(open_days)), day, options, work_directory, name
    )


def run_with_budget(
    world: World, day_count: int, options: Options, work_directory: Path, use_due: bool
) -> list[Entry]:
    """Clean for `day_count` days, choosing areas by `due` if `use_due`, else round-robin."""

    def get_day_options(previous_days: list[Entry]) -> Options:
        if use_due:
            return replace(options, due=True)
        return replace(
            options,
            clean=order_round_robin(_get_cleanable_names(world), previous_days),
            in_order=True,
        )

    return _run_resumable(
        world,
        range(1, day_count + 1),
        work_directory / ("due" if use_due else "in_turn"),
        get_day_options,
    )


def order_round_robin(names: Sequence[str], previous_days: Sequence[Entry]) -> tuple[str, ...]:
    """Return the area `names` in round-robin order after `previous_days`.

    An area moves to the back of the queue unless a door or the time budget interrupted it.
    """
    queue = list(names)
    for area in (area for day in previous_days for area in day["areas"]):
        was_interrupted = area["cause"] in (Cause.TIME_BUDGET, Cause.BLOCKED)
        if not was_interrupted or area["own_coverage"] > _NEARLY_DONE_COVERAGE:
            queue.remove(area["name"])
            queue.append(area["name"])
    return tuple(queue)


def _get_cleanable_names(world: World) -> tuple[str, ...]:
    return tuple(area.name for area in world.areas if area.rules.is_cleaned)


def _rerun_day(world: World, day: int, options: Options, work_directory: Path, name: str) -> Entry:
    """Run `day` from the memory that `run_all_areas` had at the start of that day."""
    (work_directory / name).mkdir(exist_ok=True)
    shutil.copyfile(work_directory / f"before_{day}.sqlite", work_directory / name / _MEMORY_FILE)
    return _run_resumable(world, range(day, day + 1), work_directory / name, lambda _: options)[0]


def _run_resumable(
    world: World, days: range, directory: Path, get_options: Callable[[list[Entry]], Options]
) -> list[Entry]:
    """Run the `days` not yet in `directory`. `get_options` takes the previous days."""
    writer, index_path = ResultWriter(directory), directory / "days.json"
    entries: list[Entry] = json.loads(index_path.read_bytes()) if index_path.exists() else []
    with Store(directory / _MEMORY_FILE) as store:
        for day in days[len(entries) :]:
            writer.write_day(result := play_day(world, day, store, get_options(entries)))
            entries.append(result.to_json())
    return entries[: len(days)]


def add_tables(
    output: ExperimentOutput, world: World, runs: dict[str, list[Entry]], budget_s: float
) -> None:
    """Add the tables for the `runs` of `world` to `output`. `budget_s` is the time budget used."""
    jobs, (by_areas, plain) = runs["all areas"], runs["doors open"]
    all_days = [*jobs, by_areas, *runs["due"], *runs["in turn"]]
    done_coverages = [
        area["coverage"]
        for day in all_days
        for area in day["areas"]
        if area["outcome"] == AreaOutcome.DONE
    ]
    late_open_areas = [
        area for day in jobs for area in day["areas"] if _is_open_late(area, day["time_s"])
    ]
    rooms = _get_typical_rooms(world, jobs[0])
    due_g, round_robin_g = (
        fmean(day["dirt_left_g"] for day in runs[name]) for name in ("due", "in turn")
    )
    rows = {
        "Areas reported done that have 97% or more in truth": (
            f"{sum(coverage >= 0.97 for coverage in done_coverages)} of {len(done_coverages)}; "
            f"the least has {min(done_coverages, default=0):.1%}"
        ),
        "Areas open for the last third of a job over all, that were done": (
            f"{sum(area['outcome'] == AreaOutcome.DONE for area in late_open_areas)} of "
            f"{len(late_open_areas)}"
        ),
        "Time over a plain clean's, with every door open": (
            f"{by_areas['time_s'] / plain['time_s']:.3f} "
            f"({by_areas['time_s']:.0f} s and {plain['time_s']:.0f} s)"
        ),
        "Bumps on day 1, room after room": ", ".join(str(room["bumps"]) for room in rooms),
        f"Mean dirt left by a job of {budget_s:.0f} s: `due` over in turn": (
            f"{due_g / (round_robin_g or math.nan):.3f} ({due_g:.1f} g and {round_robin_g:.1f} g)"
        ),
    }
    output.add_table(f"Areas in {world.name}", ("Figure", "Result"), rows.items())
    output.add_table(
        f"All areas of {world.name} against a plain clean, with the same doors and memory",
        ("Day", "Seconds", "Plain", "Ratio", "m² cleaned", "Plain", "Not done"),
        map(_format_comparison_row, jobs, runs["plain"]),
    )


def _is_open_late(area: Entry, time_s: float) -> bool:
    return area["open_from_s"] is not None and bool(area["open_from_s"] <= time_s * 2 / 3)


def _get_typical_rooms(world: World, day: Entry) -> list[Entry]:
    """Return the areas of the most common size, in the order in which the robot visited them."""
    sizes = {area.name: round(area.shape.area, 1) for area in world.areas}
    modal_size = mode(sizes.values())
    return [area for area in day["areas"] if sizes[area["name"]] == modal_size and area["time_s"]]


def _format_comparison_row(job: Entry, plain: Entry) -> tuple[str, ...]:
    unfinished = [area["name"] for area in job["areas"] if area["outcome"] != AreaOutcome.DONE]
    return (
        str(job["day"]),
        *(f"{run['time_s']:.0f}" for run in (job, plain)),
        f"{job['time_s'] / plain['time_s']:.3f}",
        *(f"{run['coverage'] * run['floor_m2']:.1f}" for run in (job, plain)),
        ", ".join(unfinished),
    )
