"""mtrl replay: run a robot's recording through the localiser and the grid."""

import json
from pathlib import Path
from typing import Annotated, Optional

import typer

from mtrl_ros.cli.options import JsonOption, ProfileOption


def register_commands(app: typer.Typer) -> None:
    """Add the command `replay` to `app`."""
    app.command("replay")(replay_bag)


def replay_bag(
    bag: Annotated[Path, typer.Argument(help="A rosbag2 directory, or one .db3 or .mcap file.")],
    out: Annotated[Path, typer.Option(help="The image file to write.")] = Path("out/replay.png"),
    profile: ProfileOption = "generic",
    map_file: Annotated[
        Optional[Path], typer.Option("--map", help="A map file, if the recording has no `map`.")
    ] = None,
    scan: Annotated[str, typer.Option(help="The lidar's topic, if there are several.")] = "",
    odom: Annotated[str, typer.Option(help="The odometry's topic, if there are several.")] = "",
    as_json: JsonOption = False,
) -> None:
    """Draw the room from a recording, and run the doctor's checks on it. Needs no ROS."""
    from mtrl_ros.mapping.map_files import load_map
    from mtrl_ros.recording.bag import BagReader

    recording, floor_map = BagReader(bag, scan, odom), load_map(map_file) if map_file else None

    from mtrl_ros.parameters.lockstep import load_options
    from mtrl_ros.recording.picture import draw_replay
    from mtrl_ros.recording.replay import replay_bag as play
    from mtrl_ros.sensors.diagnostics import format_diagnostics

    result = play(recording, load_options(profile).perception, floor_map)
    draw_replay(result, out)
    if not as_json:
        typer.echo(f"{format_diagnostics(result.diagnostics)}\nThe room is drawn in {out}")
        return
    timing, path = result.timing, result.path
    summary = {
        "scan_offset_s": timing and round(timing.offset_s, 4),
        "scan_sweep_s": timing and round(timing.sweep_s, 4),
        "scan_mirrored": result.mount_error.mirrored,
        "scan_turn_rad": round(result.mount_error.turn_rad, 4),
        "scans": len(result.poses),
        "scans_localised": len(path),
        "final_pose": path[-1, 1:].round(4).tolist() if len(path) else None,
        "findings": [diagnostic._asdict() for diagnostic in result.diagnostics],
        "picture": str(out),
    }
    typer.echo(json.dumps(summary, indent=1))
