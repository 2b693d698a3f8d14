"""mtrl doctor: diagnose what prevents a robot from running."""

from pathlib import Path
from typing import Annotated, Optional

import typer

from mtrl_ros.ros.distro import require_ros

_TOPIC_HELP = "The {} topic, if it is remapped and the nodes are not running."


def register_commands(app: typer.Typer) -> None:
    """Add the command `doctor` to `app`."""
    app.command("doctor")(run_doctor)


def run_doctor(
    profile: Annotated[
        str,
        typer.Option(help="The robot's profile or parameter file, if the nodes do not run yet."),
    ] = "generic",
    namespace: Annotated[str, typer.Option(help="The robot's namespace.")] = "",
    scan: Annotated[str, typer.Option(help=_TOPIC_HELP.format("lidar"))] = "scan",
    odom: Annotated[str, typer.Option(help=_TOPIC_HELP.format("odometry"))] = "odom",
    cmd_vel: Annotated[str, typer.Option(help=_TOPIC_HELP.format("velocity"))] = "cmd_vel",
    goal_pose: Annotated[str, typer.Option(help=_TOPIC_HELP.format("goal"))] = "goal_pose",
    map_file: Annotated[
        Optional[Path], typer.Option("--map", help="The map file, if no `map` is published.")
    ] = None,
    seconds: Annotated[float, typer.Option(help="How long to observe the topics.")] = 8.0,
) -> None:
    """Check the live ROS graph, and list each problem with its fix. Sends no commands."""
    from mtrl_ros.common.files import parse_number
    from mtrl_ros.parameters.options import Topics

    parse_number(seconds, "--seconds", 1, 600)
    topics = Topics(cmd_vel=cmd_vel, scan=scan, odom=odom, goal_pose=goal_pose)
    require_ros("the doctor")

    from mtrl_ros.ros.doctor.checks import diagnose_graph
    from mtrl_ros.ros.middleware import shutdown_ros
    from mtrl_ros.sensors.diagnostics import format_diagnostics

    diagnostics = diagnose_graph(profile, namespace, topics, map_file, seconds)
    typer.echo(format_diagnostics(diagnostics))
    shutdown_ros(code := int(any(diagnostic.level == "PROBLEM" for diagnostic in diagnostics)))
    raise typer.Exit(code)
