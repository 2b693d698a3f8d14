"""mtrl area: list and edit a room's areas in the memory file."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Optional

import typer

from mtrl_ros.cli.areas import check_image_path
from mtrl_ros.cli.memory import RoomOption, open_memory, resolve_memory_path, select_room
from mtrl_ros.cli.options import JsonOption, MemoryOption
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import add_error_context, validate_name

if TYPE_CHECKING:
    from mtrl_ros.common.arrays import Floats
    from mtrl_ros.common.occupancy import OccupancyMap
    from mtrl_ros.common.records.area import Area
    from mtrl_ros.memory.store import Store

NameArgument = Annotated[str, typer.Argument(help="The area's name.")]
FileArgument = Annotated[Path, typer.Argument(help="The areas file, in YAML.")]
PointsArgument = Annotated[
    list[float], typer.Argument(metavar="X Y X Y...", help="Points in metres, in the map frame.")
]


def register_commands(app: typer.Typer) -> None:
    """Add the command group `area` to `app`."""
    group = typer.Typer(help="List, load, save and edit a room's areas.", no_args_is_help=True)
    point_settings = {"ignore_unknown_options": True}  # otherwise -1.5 is parsed as an option
    group.command("list")(list_areas)
    group.command("load")(load_areas)
    group.command("save")(save_areas)
    group.command("picture")(draw_picture)
    group.command("rename")(rename_area)
    group.command("merge")(merge_areas)
    group.command("split", context_settings=point_settings)(split_area)
    group.command("draw", context_settings=point_settings)(draw_area)
    group.command("remove")(remove_area)
    group.command("set")(set_options)
    app.add_typer(group, name="area")


def list_areas(
    room: RoomOption = None, memory: MemoryOption = None, as_json: JsonOption = False
) -> None:
    """List the areas, with their sizes and rules. JSON has their polygons too."""
    from mtrl_ros.mapping.areas.files import get_options

    with open_memory(memory) as store:
        areas = store.load_areas(room := select_room(store, room))
    if as_json:
        entries = [
            {"name": area.name, "polygon": area.polygon.tolist()} | get_options(area)
            for area in areas
        ]
        print(json.dumps({"areas": entries}))
    elif areas:
        print(f"{room}, in {store.path}\n\n{'area_m2':>8} {'x':>8} {'y':>8}  name")
        for area in areas:
            interior_point = area.shape.representative_point()
            print(
                f"{area.shape.area:8.1f} {interior_point.x:8.2f} {interior_point.y:8.2f}  "
                f"{_format_area(area)}"
            )
    else:
        print(f"{room!r} has no areas; `mtrl areas` finds them, and `mtrl area load` stores them")


def load_areas(
    file: FileArgument,
    room: RoomOption = None,
    memory: MemoryOption = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
) -> None:
    """Replace a room's areas with a file's. Asks first if names or rules would be lost."""
    from mtrl_ros.mapping.areas.files import read_areas
    from mtrl_ros.mapping.areas.storage import get_map_path, load_saved_map
    from mtrl_ros.mapping.layers import MAP
    from mtrl_ros.memory.areas import are_areas_lost
    from mtrl_ros.memory.matching import check_frame, rasterise_map
    from mtrl_ros.memory.store import Store

    areas = read_areas(file)
    with Store(resolve_memory_path(memory)) as store:
        if room is None and not store.list_rooms():
            raise MtrlError(f"{store.path} has no rooms yet; name one with --room")
        room = select_room(store, None) if room is None else validate_name(room, "--room")
        is_new = room not in store.list_rooms()
        floor_map, room_memory = load_saved_map(file), store.recall(room, goals=())
        if floor_map:  # areas in another frame would put rules, and proof, on the wrong floor
            with add_error_context(get_map_path(file)):
                check_frame(room_memory, floor_map)
        stored_areas = store.sync_places(room, ()).areas
        lost = [] if yes or are_areas_lost(stored_areas) else _find_lost_areas(stored_areas, areas)
        if lost and not typer.confirm(f"The file lacks these: {'; '.join(lost)}. Load it anyway?"):
            sys.exit("Nothing was changed.")
        if floor_map and not room_memory.map and (raster := rasterise_map(floor_map)):
            store.set_layer(room, MAP, raster)  # so that the first job's frame is checked too
        for old_name, new_name in store.set_areas(room, areas).items():
            print(f"The history of {old_name!r} is now that of {new_name!r}.")
    print(f"Loaded {len(areas)} areas into the {'new ' * is_new}room {room!r} in {store.path}")


def save_areas(file: FileArgument, room: RoomOption = None, memory: MemoryOption = None) -> None:
    """Write a room's areas to a file, with a picture. An existing file is kept as a backup."""
    from mtrl_ros.mapping.areas.storage import get_picture_path, save_areas

    with open_memory(memory) as store:
        room = select_room(store, room)
        areas, floor_map = store.load_areas(room), _load_stored_map(store, room)
    if backup := save_areas(file, areas, floor_map):
        print(f"The file as it was: {backup}")
    print(f"Saved {len(areas)} areas of {room!r} to {file}")
    if floor_map:
        print(f"Picture: {get_picture_path(file)}")


def draw_picture(
    file: Annotated[Path, typer.Argument(help="The PNG image to write.")],
    map_file: Annotated[
        Optional[Path], typer.Option("--map", help="A Nav2 map. Default: the remembered one.")
    ] = None,
    room: RoomOption = None,
    memory: MemoryOption = None,
) -> None:
    """Draw the areas on the map, with their names and the map's coordinates."""
    from mtrl_ros.mapping.areas.picture import draw_areas
    from mtrl_ros.mapping.map_files import load_map

    with open_memory(memory) as store:
        areas = store.load_areas(room := select_room(store, room))
        floor_map = load_map(map_file) if map_file else _load_stored_map(store, room)
    if floor_map is None:
        raise MtrlError(f"{room!r} has had no job yet, so its map is not known; give --map")
    check_image_path(file, map_file)
    draw_areas(file, floor_map, areas)
    print(f"Picture: {file}")


def rename_area(
    name: NameArgument,
    new_name: Annotated[str, typer.Argument(help="The area's new name.")],
    room: RoomOption = None,
    memory: MemoryOption = None,
) -> None:
    """Rename an area, keeping its history."""
    from mtrl_ros.mapping.areas.editing import get_area

    with open_memory(memory) as store:
        room = select_room(store, room)
        name = get_area(store.load_areas(room), name).name
        store.rename_area(room, name, new_name.strip())
    print(f"Renamed {name!r} to {new_name.strip()!r}")


def merge_areas(
    names: Annotated[list[str], typer.Argument(help="The names of adjacent areas.")],
    new_name: Annotated[
        Optional[str], typer.Option("--as", help="The result's name. Default: the first one's.")
    ] = None,
    room: RoomOption = None,
    memory: MemoryOption = None,
) -> None:
    """Join areas into one, which has the first one's rules."""
    from mtrl_ros.mapping.areas.editing import merge

    _edit_areas(memory, room, lambda areas: merge(areas, names, new_name))


def split_area(
    name: NameArgument,
    points: PointsArgument,
    new_name: Annotated[
        Optional[str], typer.Option("--as", help="The smaller piece's name.")
    ] = None,
    room: RoomOption = None,
    memory: MemoryOption = None,
) -> None:
    """Cut an area along a line. The larger piece keeps the name."""
    from mtrl_ros.mapping.areas.editing import split

    _edit_areas(memory, room, lambda areas: split(areas, name, _parse_points(points), new_name))


def draw_area(
    name: NameArgument, points: PointsArgument, room: RoomOption = None, memory: MemoryOption = None
) -> None:
    """Add or redraw an area by its corners. Overlapping floor is removed from other areas."""
    from mtrl_ros.mapping.areas.editing import draw

    _edit_areas(memory, room, lambda areas: draw(areas, name, _parse_points(points)))


def remove_area(name: NameArgument, room: RoomOption = None, memory: MemoryOption = None) -> None:
    """Remove an area and its rules. Its history is kept."""
    from mtrl_ros.mapping.areas.editing import remove

    _edit_areas(memory, room, lambda areas: remove(areas, name))


def set_options(
    name: NameArgument,
    settings: Annotated[
        list[str],
        typer.Argument(
            metavar="KEY=VALUE...",
            help="passes, access, speed_m_s, lanes, soiling or layout. KEY= unsets one.",
        ),
    ],
    room: RoomOption = None,
    memory: MemoryOption = None,
) -> None:
    """Set an area's rules, as in: set lobby passes=2 lanes=straight"""
    from mtrl_ros.mapping.areas import editing

    if malformed := [assignment for assignment in settings if "=" not in assignment]:
        raise MtrlError(f"write KEY=VALUE, such as passes=2, and not {malformed[0]!r}")
    options = dict(assignment.split("=", 1) for assignment in settings)
    _edit_areas(memory, room, lambda areas: editing.set_options(areas, name, options))


def _edit_areas(
    path: Path | None, room: str | None, edit: Callable[[Sequence["Area"]], Sequence["Area"]]
) -> None:
    """Apply `edit` to the stored areas of `room`, and print the differences."""
    with open_memory(path) as store:
        before = store.load_areas(room := select_room(store, room))
        store.set_areas(room, after := edit(before))
    old_names, new_names = ({area.name for area in areas} for areas in (before, after))
    for area in before:
        if area.name not in new_names:
            print(f"removed  {_format_area(area)}")
    for area in after:
        if area not in before:
            status = "changed" if area.name in old_names else "added"
            print(f"{status:7}  {_format_area(area)}, {area.shape.area:.1f} m²")


def _find_lost_areas(stored: Sequence["Area"], loaded: Sequence["Area"]) -> list[str]:
    """Describe the `stored` areas with a user-given name or an option that `loaded` lacks."""
    from mtrl_ros.mapping.areas.files import get_options
    from mtrl_ros.mapping.areas.finding import is_unedited

    keys = {area.name: {"name", *get_options(area)} for area in loaded}
    return [
        _format_area(area)
        for area in stored
        if not is_unedited(area) and {"name", *get_options(area)} - keys.get(area.name, set())
    ]


def _format_area(area: "Area") -> str:
    from mtrl_ros.mapping.areas.files import get_options

    options = " ".join(f"{key}={value}" for key, value in get_options(area).items())
    return f"{area.name} ({options})" if options else area.name


def _parse_points(coordinates: list[float]) -> "Floats":
    import numpy as np

    if len(coordinates) % 2:
        raise MtrlError(f"each point needs an x and a y, but there are {len(coordinates)} numbers")
    return np.reshape(coordinates, (-1, 2))


def _load_stored_map(store: "Store", room: str) -> "OccupancyMap | None":
    import numpy as np

    from mtrl_ros.common.geometry import Pose
    from mtrl_ros.common.occupancy import OccupancyMap

    if (layer := store.recall(room, goals=()).map) is None:
        return None
    percent = np.nan_to_num(layer.last * 100, nan=-1).astype(np.int8)
    return OccupancyMap.from_occupancy(percent, layer.window.cell_m, Pose(*layer.window.corner))
