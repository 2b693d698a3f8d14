"""mtrl bench: run the benchmarks in the built-in simulator."""

from collections.abc import Callable
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Optional

import typer

from mtrl_ros.cli.options import (
    NO_START,
    JobsOption,
    ProfileOption,
    SeedOption,
    StartOption,
    parse_dock_pose,
)
from mtrl_ros.cli.results import run_and_write_results
from mtrl_ros.common.errors import MtrlError

if TYPE_CHECKING:
    from mtrl_ros.experiments.output import ExperimentOutput
    from mtrl_ros.sim.options import Options
    from mtrl_ros.sim.world import World


class Benchmark(StrEnum):
    """A benchmark that can be run alone."""

    ERRANDS = "errands"
    FLOORS = "floors"
    ABLATION = "ablation"
    CLEANING = "cleaning"
    BASELINES = "baselines"
    COMPUTE = "compute"
    KERNELS = "kernels"
    PATHS = "paths"  # not run by default, since it does not measure the robot
    AREAS = "areas"  # not run by default, since it takes half an hour
    FLEET = "fleet"  # not run by default, since it needs ROS


# The default worlds of each benchmark. A quick run uses only the first.
_DEFAULT_WORLDS = {
    Benchmark.ERRANDS: ("hotel_floor", "hotel_ring", "hotel_week"),
    Benchmark.FLOORS: (),
    Benchmark.ABLATION: ("hotel_floor", "hotel_ring", "hotel_week"),
    Benchmark.CLEANING: ("hotel_room", "hotel_suite"),
    Benchmark.BASELINES: ("hotel_room", "hotel_suite"),
    Benchmark.COMPUTE: ("hotel_suite", "hotel_room", "hotel_floor", "hotel_week"),
    Benchmark.KERNELS: ("hotel_suite", "hotel_floor"),
    Benchmark.PATHS: ("hotel_room", "hotel_suite", "family_flat", "hotel_wing", "hotel_floor"),
    Benchmark.AREAS: ("hotel_wing",),
    Benchmark.FLEET: ("hotel_room",),
}
_PROFILE_BENCHMARKS = [Benchmark.CLEANING, Benchmark.BASELINES, Benchmark.AREAS, Benchmark.PATHS]
_OPT_IN_BENCHMARKS = Benchmark.PATHS, Benchmark.AREAS, Benchmark.FLEET


def register_commands(app: typer.Typer) -> None:
    """Add the command `bench` to `app`."""
    app.command("bench")(run_bench)


def run_bench(
    parts: Annotated[
        Optional[list[Benchmark]],
        typer.Argument(
            help="The benchmarks to run.", show_default="all that apply but paths, areas, fleet"
        ),
    ] = None,
    *,
    world: Annotated[
        Optional[list[str]],
        typer.Option(help="A world or a bare map, in place of the bundled ones. May be repeated."),
    ] = None,
    start: StartOption = NO_START,
    furnish: Annotated[
        bool, typer.Option("--furnish", help="Add moving furniture to each --world.")
    ] = False,
    quick: Annotated[
        bool, typer.Option("--quick", help="Run only two days, for rough results.")
    ] = False,
    out: Annotated[Path, typer.Option(help="The output directory.")] = Path("out/bench"),
    profile: ProfileOption = "generic",
    seed: SeedOption = 0,
    jobs: JobsOption = 0,
) -> None:
    """Measure errands, cleaning, baselines and more; write tables.md and results.json."""
    dock = parse_dock_pose(start)
    if (dock and len(world or ()) != 1) or (furnish and not world):
        raise MtrlError("--start needs exactly one --world, and --furnish at least one")
    applicable = list(Benchmark) if profile == "generic" else _PROFILE_BENCHMARKS
    if not set(parts or ()) <= set(applicable):
        raise MtrlError("--profile applies only to the parts cleaning, baselines, areas and paths")

    from mtrl_ros.parameters.lockstep import load_options

    options = load_options(profile)
    checkpoint_directory = out / f"unfinished_{Path(profile).stem}_{seed}{'_quick' * quick}"

    def run_experiment(seed: int) -> "ExperimentOutput":
        from mtrl_ros.sim.world import load_world

        custom_worlds = [
            load_world(source, start=dock, furnish=furnish, seed=seed) for source in world or ()
        ]
        if len({loaded.name for loaded in custom_worlds}) < len(custom_worlds):
            raise MtrlError("two of the worlds have the same name")
        worlds_by_benchmark = {}
        for benchmark in parts or [
            candidate for candidate in applicable if candidate not in _OPT_IN_BENCHMARKS
        ]:
            if not custom_worlds:
                worlds_by_benchmark[benchmark] = [
                    load_world(name) for name in _DEFAULT_WORLDS[benchmark][: 1 if quick else None]
                ]
            elif matching := [
                loaded for loaded in custom_worlds if _is_applicable(benchmark, loaded)
            ]:
                worlds_by_benchmark[benchmark] = matching
            elif parts:
                raise MtrlError(f"the part {benchmark.value} does not apply to the worlds given")
        return _run_benchmarks(worlds_by_benchmark, seed, quick, options, checkpoint_directory)

    note = "A quick run: too few days to show what memory earns." if quick else f"Seed {seed}."
    if profile != "generic":
        note += f" Profile {profile}."
    run_and_write_results(run_experiment, out, seed, jobs, note)


def _is_applicable(benchmark: Benchmark, world: "World") -> bool:
    is_errand_day = [bool(day.errand) for day in world.days]
    if benchmark in (Benchmark.CLEANING, Benchmark.BASELINES, Benchmark.FLEET):
        return not any(is_errand_day)
    if benchmark is Benchmark.AREAS:
        return bool(world.areas) and not any(is_errand_day)
    if benchmark is Benchmark.ABLATION:
        return all(is_errand_day)
    return (
        any(is_errand_day) if benchmark is Benchmark.ERRANDS else benchmark is not Benchmark.FLOORS
    )


def _run_benchmarks(
    worlds_by_benchmark: dict[Benchmark, list["World"]],
    seed: int,
    quick: bool,
    options: "Options",
    checkpoint_directory: Path,
) -> "ExperimentOutput":
    from mtrl_ros.experiments import areas, cleaning, compute, errands, fleet, paths
    from mtrl_ros.experiments.output import ExperimentOutput

    runners: dict[Benchmark, Callable[..., None]] = {
        Benchmark.ERRANDS: errands.bench_errands,
        Benchmark.ABLATION: errands.bench_ablation,
        Benchmark.CLEANING: partial(cleaning.bench_cleaning, options=options),
        Benchmark.BASELINES: partial(cleaning.bench_baselines, options=options),
        Benchmark.COMPUTE: compute.bench_compute,
        Benchmark.KERNELS: compute.bench_kernels,
        Benchmark.AREAS: partial(
            areas.bench_areas, options=options, directory=checkpoint_directory
        ),
        Benchmark.PATHS: partial(paths.bench_paths, options=options),
        Benchmark.FLEET: fleet.bench_fleet,
    }
    results = ExperimentOutput()
    for benchmark, worlds in worlds_by_benchmark.items():
        if benchmark is Benchmark.FLOORS:
            errands.bench_floors(results, seed, quick)
        else:
            runners[benchmark](results, worlds, seed, quick)
    return results
