"""mtrl simulate: run days in a simulated room, without ROS."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Optional

import typer

from mtrl_ros.cli.options import NO_START, ProfileOption, StartOption, parse_dock_pose


def register_commands(app: typer.Typer) -> None:
    """Add the command `simulate` to `app`."""
    app.command("simulate")(simulate_days)


def simulate_days(
    world: Annotated[
        str, typer.Argument(help="A world file, a bundled world's name, or a bare Nav2 map.")
    ],
    days: Annotated[
        Optional[int], typer.Option(help="The number of days to simulate.", show_default="1")
    ] = None,
    memory: Annotated[
        Optional[Path], typer.Option(help="The memory file. Default: the simulator's own.")
    ] = None,
    out: Annotated[
        Optional[Path],
        typer.Option(help="The directory for paths, pictures and days.json.", show_default="out"),
    ] = None,
    no_memory: Annotated[
        bool, typer.Option("--no-memory", help="Neither read nor write the memory file.")
    ] = False,
    seed: Annotated[
        Optional[int],
        typer.Option(help="Seeds the sensors' noise and the furniture.", show_default="0"),
    ] = None,
    start: StartOption = NO_START,
    furnish: Annotated[
        Optional[bool], typer.Option(help="Add furniture that moves from day to day.")
    ] = None,
    pose_noise: Annotated[
        Optional[float],
        typer.Option(metavar="M", help="The size of the localiser's drifting error, in metres."),
    ] = None,
    dirt_first: Annotated[
        Optional[bool], typer.Option(help="Clean the usually dirty floor first.")
    ] = None,
    time_budget: Annotated[
        Optional[float],
        typer.Option(metavar="S", help="Be back at the dock within S seconds; 0: no limit."),
    ] = None,
    keepout: Annotated[
        Optional[Path],
        typer.Option(help="A Nav2 keepout mask, of floor that the robot must not enter."),
    ] = None,
    speed_mask: Annotated[
        Optional[Path],
        typer.Option(help="A Nav2 speed mask, which limits the speed in parts of the map."),
    ] = None,
    areas: Annotated[
        Optional[Path],
        typer.Option(help="An areas file, to replace those in the memory and the world's own."),
    ] = None,
    clean: Annotated[
        Optional[list[str]],
        typer.Option(
            metavar="NAME", help="An area to clean, or a range: 201-206. May be repeated."
        ),
    ] = None,
    in_order: Annotated[
        Optional[bool], typer.Option(help="Clean the areas as listed, not in the quickest order.")
    ] = None,
    due: Annotated[
        Optional[bool], typer.Option(help="Clean the areas that need it most within --time-budget.")
    ] = None,
    passes: Annotated[
        Optional[int], typer.Option(help="The number of passes, overriding each area's rule.")
    ] = None,
    lanes: Annotated[
        Optional[str],
        typer.Option(
            metavar="straight|quickest", help="The lane pattern, overriding each area's rule."
        ),
    ] = None,
    speed: Annotated[
        Optional[float],
        typer.Option(metavar="M/S", help="A speed limit, overriding each area's rule."),
    ] = None,
    camera: Annotated[
        Optional[bool], typer.Option(help="Add a depth camera, which detects low obstacles.")
    ] = None,
    profile: ProfileOption = "generic",
    params_file: Annotated[
        Optional[Path],
        typer.Option(help="A parameter file. It overrides the profile; options override both."),
    ] = None,
) -> None:
    """Simulate days in a room, without ROS, continuing from the memory."""
    from mtrl_ros.common.errors import MtrlError
    from mtrl_ros.common.files import parse_number, quote_value
    from mtrl_ros.common.records.area import MAX_PASSES, MIN_SPEED_M_S, LanePattern, Rules
    from mtrl_ros.mapping.areas.files import read_areas
    from mtrl_ros.parameters.lockstep import load_options
    from mtrl_ros.parameters.options import MemoryOptions, RunSettings
    from mtrl_ros.parameters.schema import build_settings, read_parameters
    from mtrl_ros.sim.world import MAX_DAYS, load_world

    parameters = read_parameters(profile, params_file or "")
    days = parameters["sim"].get("days", 1) if days is None else days
    parse_number(days, "--days", 1, MAX_DAYS)
    parse_number(seed or 0, "--seed", 0, 2**63)
    parse_number(pose_noise or 0, "--pose-noise", 0, 1)
    parse_number(time_budget or 0, "--time-budget", 0)
    if lanes not in (None, LanePattern.STRAIGHT, LanePattern.QUICKEST):
        raise MtrlError(f"--lanes must be straight or quickest, not {quote_value(lanes)}")
    rules = Rules(
        passes=0 if passes is None else int(parse_number(passes, "--passes", 1, MAX_PASSES)),
        speed_m_s=0.0 if speed is None else parse_number(speed, "--speed", MIN_SPEED_M_S),
        lanes=LanePattern(lanes or ""),
    )
    options = replace(
        load_options(
            profile, params_file or "", keepout=keepout or "", speed_mask=speed_mask or ""
        ),
        rules=rules,
        **_drop_unset(areas=areas and read_areas(areas), clean=tuple(clean or ()) or None),
        **_drop_unset(in_order=in_order, due=due),
        **_drop_unset(
            seed=seed, pose_noise_m=pose_noise, dirt_first=dirt_first, time_budget_s=time_budget
        ),
    )
    if camera is not None:
        topics = (options.cameras.cloud_topics or "camera/points") if camera else ""
        options = replace(options, cameras=replace(options.cameras, cloud_topics=topics))
    settings = build_settings(RunSettings, parameters["sim"] | _drop_unset(furnish=furnish))
    dock = parse_dock_pose(start) or settings.dock
    loaded_world = load_world(world, start=dock, furnish=settings.furnish, seed=options.seed)
    out = out or Path(settings.out)
    memory = memory or build_settings(MemoryOptions, parameters["store"] | {"simulated": True}).path

    from rich.console import Console

    from mtrl_ros.memory.store import Store
    from mtrl_ros.sim.lockstep import Lockstep
    from mtrl_ros.sim.results import ResultWriter
    from mtrl_ros.sim.run import play

    # Rejects a dock without clearance before anything is written.
    options.build_simulator(loaded_world, 1)
    result_writer, console = ResultWriter(out), Console(highlight=False, markup=False)
    with (
        nullcontext() if no_memory else Store(memory) as store,
        console.status("starting; the first run compiles for a minute or two") as status,
    ):

        def show_progress(day: int, run: Lockstep) -> None:
            metrics = run.session.metrics
            if round(run.sim.time_s * 10) % 100 == 1:
                remaining_s = metrics.progress.remaining_s
                status.update(
                    f"day {day}: {metrics.elapsed_s:.0f} s, about {remaining_s:.0f} s to go"
                )

        for played in play(loaded_world, days, store, options, show_progress):
            result_writer.write_day(played)
            console.print(played.line(), soft_wrap=True)
    memory_note = f"; the memory is {store.path}" if store else ""
    console.print(f"Paths and pictures are in {out}{memory_note}", soft_wrap=True)
    raise typer.Exit(int(result_writer.any_failed))


def _drop_unset(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
