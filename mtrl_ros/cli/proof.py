"""mtrl proof: when each area was last cleaned and its coverage, as text, CSV or a picture."""

import difflib
import json
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Optional

import typer

from mtrl_ros.cli.memory import open_memory, select_rooms
from mtrl_ros.cli.options import JsonOption, MemoryOption, RoomFilterOption
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import quote_value, write_atomically
from mtrl_ros.common.names import find_name

if TYPE_CHECKING:
    from mtrl_ros.memory.store import Store

_MAX_LISTED_JOBS = 20


def show_proof(
    area: Annotated[Optional[str], typer.Option(help="Only this area. Default: all.")] = None,
    since: Annotated[
        Optional[str], typer.Option(metavar="DATE", help="List the jobs from YYYY-MM-DD on.")
    ] = None,
    csv: Annotated[
        Optional[Path], typer.Option(help="Write a row for each area of each job; - prints them.")
    ] = None,
    picture: Annotated[
        Optional[Path], typer.Option(help="Draw the area's floor and path in this PNG file.")
    ] = None,
    session: Annotated[
        Optional[int], typer.Option(help="The job to draw. Default: the area's last clean.")
    ] = None,
    room: RoomFilterOption = None,
    memory: MemoryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show when each area was last cleaned, and how well."""
    since_s = _parse_date(since) if since is not None else 0.0
    if picture and area is None:
        raise MtrlError("--picture needs --area")
    if session is not None and not picture:
        raise MtrlError("--session chooses the job for --picture")
    for option, path, suffix in (("--csv", csv, ".csv"), ("--picture", picture, ".png")):
        # This also prevents overwriting the memory file.
        if path and path.suffix.lower() != suffix and (option, str(path)) != ("--csv", "-"):
            raise MtrlError(f"{option} must end in {suffix}, got {path}")
    with open_memory(memory) as store:
        rooms = select_rooms(store, room)
        if area is not None:
            area, rooms = _resolve_area(store, rooms, area)
        if picture and area:
            from mtrl_ros.report.area_image import render_area_png

            if len(rooms) > 1:
                raise MtrlError(f"{len(rooms)} rooms have an area {quote_value(area)}; add --room")
            _write_output(picture, render_area_png(store, rooms[0], area, session))
        if csv:
            from mtrl_ros.report.proof_csv import export_proof_csv

            _write_output(csv, export_proof_csv(store, rooms, area, since_s))
        if not (csv or picture):
            (_print_json if as_json else _print_text)(store, rooms, area, since_s)


def _parse_date(date: str) -> float:
    try:
        return datetime.fromisoformat(date.strip()).timestamp()
    except (ValueError, OverflowError) as error:
        examples = "2027-03-01 or '2027-03-01 22:30'"
        raise MtrlError(
            f"--since must be a date such as {examples}, not {quote_value(date)}"
        ) from error


def _resolve_area(store: "Store", rooms: list[str], area: str) -> tuple[str, list[str]]:
    """Return the stored name that matches `area`, ignoring case, and the `rooms` that have it."""
    from mtrl_ros.report.proof import load_known_areas

    areas_by_room = {room: load_known_areas(store, room) for room in rooms}
    names = sorted({name for room_names in areas_by_room.values() for name in room_names})
    if not (name := find_name(area, names)):
        similar = ", ".join(difflib.get_close_matches(area, names, 5, cutoff=0))
        hint = f"; the nearest names are {similar}" if similar else ", nor any other"
        raise MtrlError(f"there is no area {quote_value(area)}{hint}")
    return name, [room for room in rooms if name in areas_by_room[room]]


def _write_output(path: Path, content: bytes) -> None:
    if str(path) == "-":
        sys.stdout.write(content.decode("utf-8-sig"))
        return
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
    print(f"Wrote {path}", file=sys.stderr)


def _print_json(store: "Store", rooms: list[str], area: str | None, since_s: float) -> None:
    from mtrl_ros.report.proof import load_area_statuses

    entries = []
    for room in rooms:
        for status in load_area_statuses(store, room, area):
            jobs = store.find_results(room, status.name, since_s) if area or since_s else None
            job_fields = {} if jobs is None else {"jobs": [job.to_json() for job in reversed(jobs)]}
            entries.append({"room": room} | status.to_json() | job_fields)
    print(json.dumps(entries))


def _print_text(store: "Store", rooms: list[str], area: str | None, since_s: float) -> None:
    from mtrl_ros.report.formatting import format_area_name, format_date, format_result
    from mtrl_ros.report.proof import load_area_statuses

    if not (
        by_room := {
            room: statuses for room in rooms if (statuses := load_area_statuses(store, room, area))
        }
    ):
        raise MtrlError(f"{store.path} has no areas for that; `mtrl areas` finds them on a map")
    for index, (room, statuses) in enumerate(by_room.items()):
        print("\n" * bool(index) + f"{room}, in {store.path}\n")
        rows = [("area", "last cleaned", "coverage", "robot", "since then")]
        for status in statuses:
            done, later_failure = status.last_done, status.latest_failure
            last = (status.uncleaned_label, "", "")
            if done:
                last = format_date(done.timestamp), f"{done.result.coverage:.1%}", done.robot
            later = (
                f"{format_date(later_failure.timestamp)} {format_result(later_failure.result)}"
                if later_failure
                else ""
            )
            rows.append((status.label, *last, later))
        _print_table(rows)
        if area or since_s:
            jobs = store.find_results(room, area, since_s, None if since_s else _MAX_LISTED_JOBS)
            rows = [("session", "date", "area", "robot", "outcome")]
            for job in sorted(jobs, key=lambda job: job.session):
                name, outcome = format_area_name(job.result.name), format_result(job.result)
                rows.append(
                    (str(job.session), format_date(job.timestamp), name, job.robot, outcome)
                )
            print()
            _print_table(rows)


def _print_table(rows: list[tuple[str, str, str, str, str]]) -> None:
    """Print `rows`, whose first is the header, omitting empty columns."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:]) or len(rows) == 1]
    widths = [max(map(len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        print("  ".join(map(str.ljust, row, widths)).rstrip())
