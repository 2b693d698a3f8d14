"""mtrl memory: inspect and repair a memory file, and copy or delete its rooms."""

import json
import logging
import os
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Optional

import typer

from mtrl_ros.cli.options import JsonOption, MemoryOption, RoomFilterOption
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import validate_name

if TYPE_CHECKING:
    from mtrl_ros.memory.store import Store

RoomOption = Annotated[
    Optional[str], typer.Option("--room", help="The room's name. Not needed if there is only one.")
]
RoomArgument = Annotated[
    Optional[str], typer.Argument(metavar="[ROOM]", help="The room, as an alternative to --room.")
]

_MAX_LISTED_SESSIONS = 20
_MAX_AREA_RESULTS = 4_000  # enough for the listed sessions, and fast to read


def register_commands(app: typer.Typer) -> None:
    """Add the command group `memory` to `app`."""
    group = typer.Typer(
        help="List, show, export, import or forget rooms; accept floor; repair the file.",
        no_args_is_help=True,
    )
    group.command("list")(list_rooms)
    group.command("show")(show_room)
    group.command("export")(export_rooms)
    group.command("import")(import_rooms)
    group.command("forget")(forget_room)
    group.command("accept")(accept_floor)
    group.command("repair")(repair_file)
    group.command("accept-loss")(accept_lost_data)
    app.add_typer(group, name="memory")


def resolve_memory_path(path: Path | None) -> Path:
    """Return `path`, or by default the robot's memory file if it exists, else the simulator's."""
    from mtrl_ros.memory.store import get_default_path

    return path or get_default_path(simulated=not get_default_path(simulated=False).exists())


def open_memory(path: Path | None) -> "Store":
    """Open the existing memory file at `path`, or the default one if `path` is None."""
    from mtrl_ros.memory.store import Store

    return Store(resolve_memory_path(path), create=False)


def select_room(store: "Store", *requested: str | None) -> str:
    """Return the `requested` room of `store`, or its only room if all of `requested` are None.

    Raises MtrlError if the room is unknown or ambiguous.
    """
    distinct = {validate_name(name, "the room's name") for name in requested if name is not None}
    if len(distinct) > 1:
        raise MtrlError("the argument and --room name different rooms")
    room, rooms = next(iter(distinct), None), list(store.list_rooms())
    if room in rooms or (room is None and len(rooms) == 1):
        return room or rooms[0]
    if not rooms:
        raise MtrlError(f"{store.path} holds no sessions yet")
    names = ", ".join(map(repr, rooms[:10])) + (", ..." if len(rooms) > 10 else "")
    problem = "choose a room with --room" if room is None else f"there is no room {room!r}"
    raise MtrlError(f"{problem}; {store.path} has {names}")


def select_rooms(store: "Store", room: str | None) -> list[str]:
    """Return `room` as a list, or all rooms of `store` if it is None."""
    rooms = list(store.list_rooms())
    return rooms if rooms and room is None else [select_room(store, room)]


def list_rooms(memory: MemoryOption = None, as_json: JsonOption = False) -> None:
    """List the rooms, each with its number of sessions."""
    rooms: dict[str, int] = {}
    path = resolve_memory_path(memory)
    if memory or path.exists():
        with open_memory(path) as store:
            rooms = store.list_rooms()
    if as_json:
        print(json.dumps([{"room": room, "sessions": count} for room, count in rooms.items()]))
        return
    print(f"{path}\nsessions  room" if rooms else f"{path} holds no sessions yet")
    for room, count in rooms.items():
        print(f"{count:8}  {room}")


def show_room(
    name: RoomArgument = None,
    room: RoomOption = None,
    memory: MemoryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a room's latest sessions, places, areas and layers. JSON has every session."""
    from mtrl_ros.mapping.areas.files import get_options
    from mtrl_ros.memory.areas import are_areas_lost, format_lost_areas_error
    from mtrl_ros.memory.layers import LOST_CLIFFS
    from mtrl_ros.memory.matching import LOST_CLIFFS_MESSAGE
    from mtrl_ros.memory.places import filter_removed, pose_to_list
    from mtrl_ros.report.formatting import format_date, format_job
    from mtrl_ros.report.layer_analysis import summarise_layers

    with open_memory(memory) as store:
        room = select_room(store, name, room)
        summaries = (
            store.load_history(room) if as_json else store.load_history(room, _MAX_AREA_RESULTS)
        )
        layers, stored = summarise_layers(store.recall(room)), store.sync_places(room, ())
        places, areas, damage = filter_removed(stored.places), stored.areas, store.damage
    if are_areas_lost(areas):
        areas, damage = (), [*damage, format_lost_areas_error(room)]
        print(damage[-1], file=sys.stderr)
    if any(layer["name"] == LOST_CLIFFS for layer in layers):
        damage = [*damage, LOST_CLIFFS_MESSAGE]
        print(damage[-1], file=sys.stderr)
    history = [{"number": number} | summary.to_json() for number, summary in summaries.items()]
    if as_json:
        document = {"room": room, "sessions": len(history), "layers": layers, "history": history}
        place_entries = [vars(place) | {"pose": pose_to_list(place.pose)} for place in places]
        document |= {"places": place_entries, "areas": [area.to_json() for area in areas]}
        print(json.dumps(document | {"damage": damage}))
        return
    print(f"{room}, in {store.path}\n")
    print("session  started           outcome    time_s  coverage  bumps  job")
    for number, summary in list(summaries.items())[-_MAX_LISTED_SESSIONS:]:
        coverage = "" if summary.place else f"{summary.coverage:.1%}"
        job = format_job(summary)
        remark = " ".join(f"{job} ({summary.reason})".split()) if summary.reason else job
        print(
            f"{number:7}  {format_date(summary.dated_at)}  "
            f"{summary.outcome.value:9}  {summary.time_s:6.0f}  {coverage:>8}  "
            f"{summary.bumps:5}  {remark}"
        )
    if cleans := [entry for entry in history if entry["cleaned_m2"] or entry["parts"]]:
        _print_uncleaned_floor(cleans[-1])
    if places:
        print("\nsource   pose                       place")
    for place in places:
        owner = f" (by {place.robot})" if place.robot else ""
        print(f"{place.source.value:7}  {pose_to_list(place.pose)!s:25}  {place.name}{owner}")
    if areas:
        print("\narea_m2  area")
    for area in areas:
        options = ", ".join(f"{key}: {value}" for key, value in get_options(area).items())
        print(f"{area.shape.area:7.1f}  {area.name}{f' ({options})' if options else ''}")
    print("\ncell_m  known_m2       mean  deviation  layer")
    for layer in layers:
        print(
            "{cell_m:6g}  {known_m2:8.1f}  {mean:9.3f}  {deviation:9.3f}  {name}".format_map(layer)
        )


def _print_uncleaned_floor(summary: dict[str, Any]) -> None:
    if summary["parts"] or summary["unreachable_m2"]:
        unreachable = f"{summary['unreachable_m2']:.1f} m² can never be reached"
        print(f"\nNot cleaned in session {summary['number']} ({unreachable}):")
        print("area_m2        x        y  state")
    for part in summary["parts"]:
        print("{area_m2:7.2f}  {x:7.2f}  {y:7.2f}  {state}".format_map(part))


def export_rooms(
    file: Annotated[Path, typer.Argument(help="The memory file to write. It must be new.")],
    room: RoomFilterOption = None,
    memory: MemoryOption = None,
) -> None:
    """Copy rooms into a new memory file, also while robots are using this one."""
    with open_memory(memory) as store:
        rooms = list(store.list_rooms()) if room is None else [select_room(store, room)]
        store.export_rooms(rooms, file)
    print(f"Exported {_format_rooms(rooms)} to {file}")


def import_rooms(
    file: Annotated[Path, typer.Argument(help="An export, a backup or any other memory file.")],
    room: RoomFilterOption = None,
    rename: Annotated[Optional[str], typer.Option("--as", help="The room's new name.")] = None,
    memory: MemoryOption = None,
) -> None:
    """Copy rooms in from another memory file. No room is ever replaced."""
    from mtrl_ros.memory.store import Store

    with open_memory(file) as source:
        names = {name: name for name in source.list_rooms()}
        if room is not None or rename is not None:
            room = select_room(source, room)
            names = {room: room if rename is None else validate_name(rename, "--as")}
        with Store(resolve_memory_path(memory)) as store:
            store.import_rooms(source, names)
    print(f"Imported {_format_rooms(list(names.values()))} into {store.path}")


def forget_room(
    name: RoomArgument = None,
    room: RoomOption = None,
    memory: MemoryOption = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
) -> None:
    """Delete all data of a room. Asks first, and leaves a backup beside the file."""
    with open_memory(memory) as store:
        room = select_room(store, name, room)
        question = f"Forget {room!r} (sessions: {store.count_sessions(room)}) in {store.path}?"
        if not yes and not typer.confirm(question):
            sys.exit("Nothing was forgotten.")
        backup = _build_timestamped_path(store.path, "bak")
        store.forget_room(room, backup)
    print(f"Forgot {room!r}. `mtrl memory import` brings it back from {backup}")


def accept_floor(
    at: Annotated[
        tuple[float, float], typer.Option(metavar="X Y", help="A map point in the floor to accept.")
    ],
    undo: Annotated[bool, typer.Option("--undo", help="Revoke an earlier acceptance.")] = False,
    room: RoomOption = None,
    memory: MemoryOption = None,
) -> None:
    """Allow floor that the map lacks, or that was mistaken for a cliff. Beware of stairs."""
    from mtrl_ros.memory.floor_overrides import accept_floor, withdraw_floor

    with open_memory(memory) as store:
        room = select_room(store, room)
        area_m2 = (withdraw_floor if undo else accept_floor)(store, room, *at)
    status = "is out of bounds again" if undo else "counts as floor"
    print(f"From the next job in {room!r}, {area_m2:.1f} m² at ({at[0]:g}, {at[1]:g}) {status}.")


def repair_file(memory: MemoryOption = None) -> None:
    """Check the whole file. If it is damaged, rebuild it from all that is intact."""
    from mtrl_ros.memory.areas import are_areas_lost, format_lost_areas_error
    from mtrl_ros.memory.layers import LOST_CLIFFS
    from mtrl_ros.memory.matching import LOST_CLIFFS_MESSAGE
    from mtrl_ros.memory.repair import find_damage, repair_file

    path = Path(os.path.expanduser(resolve_memory_path(memory)))  # noqa: PTH111 - as in Store
    log = logging.getLogger("mtrl_ros.memory.database")
    log.disabled = True  # this command prints the damage itself
    try:
        if not (damage := find_damage(path)):
            print(f"{path} is intact.")
            return
        print("Damaged:", *damage, sep="\n  ")
        repair_file(path, original := _build_timestamped_path(path, "damaged"))
    finally:
        log.disabled = False
    with open_memory(path) as store:
        sessions = [len(store.load_history(room)) for room in store.list_rooms()]
        for room in store.list_rooms():
            if are_areas_lost(store.sync_places(room, ()).areas):
                print(f"Warning: {format_lost_areas_error(room)}")
            if LOST_CLIFFS in store.load_packed_memory(room, ()).layers:
                print(f"Warning: in room {room!r}, {LOST_CLIFFS_MESSAGE}")
    print(f"Repaired {path} (rooms: {len(sessions)}, sessions: {sum(sessions)}).")
    print(f"The original is kept as {original}")


def accept_lost_data(room: RoomOption = None, memory: MemoryOption = None) -> None:
    """Let robots work without the keep-outs and cliffs that a repair could not recover."""
    from mtrl_ros.memory.repair import accept_loss

    with open_memory(memory) as store:
        room = select_room(store, room)
    if not (lost := accept_loss(store.path, room)):
        raise MtrlError(f"neither the areas nor the cliffs of room {room!r} are lost")
    print(f"Jobs in {room!r} now start without the lost {' and '.join(lost)}. Mind any stairs.")


def _build_timestamped_path(path: Path, suffix: str) -> Path:
    return path.with_name(f"{path.name}.{datetime.now():%Y%m%d-%H%M%S-%f}.{suffix}")


def _format_rooms(rooms: list[str]) -> str:
    return repr(rooms[0]) if len(rooms) == 1 else f"{len(rooms)} rooms"
