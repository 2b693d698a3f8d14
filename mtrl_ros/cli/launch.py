"""mtrl launch: run the node graph without `ros2 launch`."""

import signal
import sys
from typing import Annotated, Optional

import typer

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.ros.bringup.environment import get_node_environment, restart_with_environment


def register_commands(app: typer.Typer) -> None:
    """Add the command `launch` to `app`."""
    app.command("launch")(launch_graph)


def launch_graph(
    name: Annotated[str, typer.Argument(metavar="GRAPH", help="The graph: hotel_clean or robot.")],
    assignments: Annotated[
        Optional[list[str]],
        typer.Argument(metavar="[KEY:=VALUE]...", help="Launch arguments; --show-args lists them."),
    ] = None,
    show_args: Annotated[
        bool, typer.Option("--show-args", "-s", help="List the graph's arguments.")
    ] = False,
) -> None:
    """Run the ROS nodes, on a simulated room or on a real robot."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # there is nothing to clean up yet
    if sys.platform != "linux":
        raise MtrlError("the nodes run on Linux only; `mtrl simulate` runs here")
    name = name.removesuffix(".launch.py")
    restart_with_environment(get_node_environment(name))
    from mtrl_ros.ros.bringup import launcher

    if show_args:
        for argument in launcher.call_graph_function("get_arguments", name):
            print(f"{f'{argument.name}:={argument.default}':22} {argument.description}")
        return
    arguments = {}
    for assignment in assignments or ():
        key, separator, arguments[key] = assignment.partition(":=")
        if not separator:
            raise MtrlError(f"arguments are written KEY:=VALUE, got {assignment!r}")
    raise typer.Exit(launcher.run_graph(launcher.prepare_graph(name, arguments)))
