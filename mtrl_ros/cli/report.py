"""mtrl report: render a memory file as one HTML page."""

from pathlib import Path
from typing import Annotated

import typer

from mtrl_ros.cli.memory import open_memory, select_rooms
from mtrl_ros.cli.options import MemoryOption, RoomFilterOption
from mtrl_ros.cli.proof import show_proof
from mtrl_ros.common.errors import MtrlError


def register_commands(app: typer.Typer) -> None:
    """Add the commands `report` and `proof` to `app`."""
    app.command("report")(create_report)
    app.command("proof")(show_proof)


def create_report(
    memory: MemoryOption = None,
    room: RoomFilterOption = None,
    out: Annotated[Path, typer.Option(help="The HTML file, or its directory.")] = Path(
        "report.html"
    ),
) -> None:
    """Write one self-contained HTML page on what the robot did and has learned."""
    from mtrl_ros.report.page import write_report

    page = out / "report.html" if out.is_dir() or not out.suffix else out
    # This also prevents overwriting the memory file.
    if page.suffix.lower() not in (".html", ".htm"):
        raise MtrlError(f"--out must be a directory or end in .html, got {out}")
    with open_memory(memory) as store:
        write_report(store, select_rooms(store, room), page)
    print(f"Report: {page.resolve().as_uri()}")
