"""mtrl plan: plan a coverage path for a map, without a simulation or ROS."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Optional

import typer

from mtrl_ros.cli.areas import check_image_path
from mtrl_ros.cli.memory import open_memory, select_room
from mtrl_ros.cli.options import ProfileOption
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import add_error_context, parse_number, quote_value

if TYPE_CHECKING:
    from mtrl_ros.common.records.area import Area
    from mtrl_ros.memory.room_memory import RoomMemory


def register_commands(app: typer.Typer) -> None:
    """Add the command `plan` to `app`."""
    app.command("plan")(plan_path)


def plan_path(
    map_file: Annotated[Path, typer.Argument(metavar="MAP", help="A Nav2 map's YAML file.")],
    start: Annotated[
        tuple[float, float, float],
        typer.Option(metavar="X Y YAW", help="The start and end pose, in metres and radians."),
    ],
    out: Annotated[Path, typer.Option(help="The CSV file, with the columns x,y,yaw.")],
    sections: Annotated[
        bool, typer.Option("--sections", help="Add the columns section and tool (1 for on).")
    ] = False,
    picture: Annotated[
        Optional[Path], typer.Option(help="Also draw the path in this PNG file.")
    ] = None,
    zone: Annotated[
        Optional[str],
        typer.Option(metavar="'X,Y X,Y X,Y…'", help="Cover only the polygon with these corners."),
    ] = None,
    areas: Annotated[
        Optional[Path], typer.Option(help="An areas file whose areas and rules replace the room's.")
    ] = None,
    clean: Annotated[
        Optional[list[str]],
        typer.Option(metavar="NAME", help="Cover only this area, or range. May be repeated."),
    ] = None,
    in_order: Annotated[
        bool, typer.Option("--in-order", help="Cover the areas as they are listed.")
    ] = False,
    keepout: Annotated[Optional[Path], typer.Option(help="A Nav2 keepout mask.")] = None,
    radius: Annotated[
        Optional[float],
        typer.Option(metavar="M", help="The body's radius. Default: the profile's."),
    ] = None,
    tool_width: Annotated[
        Optional[float], typer.Option(metavar="M", help="The tool's width. Default: the profile's.")
    ] = None,
    gap: Annotated[
        Optional[float],
        typer.Option(
            metavar="M", help="The gap between body and obstacles. Default: the profile's."
        ),
    ] = None,
    thoroughness: Annotated[
        Optional[float],
        typer.Option(help="From 2 to 100; higher covers more slivers. Default: the profile's."),
    ] = None,
    profile: ProfileOption = "generic",
    room: Annotated[
        Optional[str], typer.Option(help="Use this room's memory and areas. Default: none.")
    ] = None,
    memory: Annotated[
        Optional[Path], typer.Option(help="The memory file, if it is not the default one.")
    ] = None,
) -> None:
    """Plan a coverage path from a start and back, for any controller to follow."""
    from mtrl_ros.common.robot import Robot
    from mtrl_ros.mapping.areas.files import read_areas
    from mtrl_ros.mapping.map_files import load_keepout, load_map
    from mtrl_ros.parameters.options import GridOptions
    from mtrl_ros.parameters.schema import build_settings, read_parameters
    from mtrl_ros.planning.settings import PlannerSettings

    floor_map, parameters = load_map(map_file), read_parameters(profile)
    overrides = {
        "radius_m": radius,
        "tool_width_m": tool_width,
        "edge_gap_m": gap,
        "thoroughness": thoroughness,
    }
    values = parameters["planner"] | {
        name: value for name, value in overrides.items() if value is not None
    }
    robot, settings = build_settings(Robot, values), build_settings(PlannerSettings, values)
    if warning := robot.get_speed_cap_warning():
        typer.echo(warning, err=True)
    mask_file = keepout or build_settings(GridOptions, parameters["grid"]).keepout
    mask = load_keepout(mask_file) if mask_file else None
    if out.suffix.lower() != ".csv":
        raise MtrlError(f"{out}: the path's name must end in .csv")
    if picture:
        for input_file in filter(None, (map_file, mask_file)):
            check_image_path(picture, Path(input_file))
    for file in filter(None, (out, picture)):
        _check_writable(file)
    room_memory, room_areas = _load_room(memory, room) if memory or room else (None, ())
    room_areas = read_areas(areas) if areas else room_areas

    from rich.console import Console

    from mtrl_ros.paths.planning import plan_coverage

    with Console(stderr=True).status("planning; the first run compiles for a minute or two"):
        path = plan_coverage(
            floor_map,
            start,
            robot=robot,
            zone=[] if zone is None else _parse_zone(zone),
            areas=room_areas,
            clean=clean or (),
            in_order=in_order,
            keepout=mask,
            memory=room_memory,
            thoroughness=settings.thoroughness,
        )
    path.write_csv(out, sections=sections)
    print(f"{out}: {path.summary}")
    if path.reason:
        print(f"Left out: {path.reason}")
    if not (sections or path.tool_on.all()):
        print("The tool is off for some of the way; --sections adds where.")
    if picture:
        from mtrl_ros.paths.picture import draw_path

        draw_path(picture, path, floor_map, room_areas)


def _check_writable(file: Path) -> None:
    """Raise MtrlError if `file` cannot be written, so that this fails before planning."""
    with add_error_context(f"cannot write {file}"):
        if file.is_dir():
            raise MtrlError("it is a directory")
        tempfile.TemporaryFile(
            dir=next(parent for parent in file.resolve().parents if parent.exists())
        ).close()


def _parse_zone(zone: str) -> list[tuple[float, float]]:
    values = [
        parse_number(token, "each coordinate of --zone") for token in zone.replace(",", " ").split()
    ]
    if len(values) % 2 or len(values) < 6:
        raise MtrlError(
            f"--zone needs three corners or more, as in '0,0 2,0 2,1', not {quote_value(zone)}"
        )
    return list(zip(values[::2], values[1::2], strict=True))


def _load_room(file: Path | None, room: str | None) -> tuple["RoomMemory", tuple["Area", ...]]:
    with open_memory(file) as store:
        room = select_room(store, room)
        return store.recall(room, goals=()), store.load_areas(room)
