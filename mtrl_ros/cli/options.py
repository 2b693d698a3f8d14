"""Options that several commands share."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Optional

import typer

if TYPE_CHECKING:
    from mtrl_ros.common.geometry import Pose

NO_START = (math.inf,) * 3  # Typer 0.9 fails on a tuple that is None

StartOption = Annotated[
    tuple[float, float, float],
    typer.Option(
        metavar="X Y YAW", help="The dock's pose, in metres and radians.", show_default=False
    ),
]
SeedOption = Annotated[
    int, typer.Option(help="The random seed. The same seed gives the same results.")
]
ProfileOption = Annotated[
    str, typer.Option("--profile", help="The robot: a bundled profile's name, or a parameter file.")
]
JobsOption = Annotated[int, typer.Option(help="Processes to use; 0 is one for each core.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
MemoryOption = Annotated[
    Optional[Path],
    typer.Option(
        "--memory", help="The memory file. Default: the robot's if it exists, else the simulator's."
    ),
]
RoomFilterOption = Annotated[
    Optional[str], typer.Option("--room", help="Include only this room. Default: all.")
]


def parse_dock_pose(start: tuple[float, float, float]) -> "Pose | None":
    """Convert the value `start` of --start to a pose; None if the option was not given."""
    from mtrl_ros.common.geometry import Pose

    return None if start == NO_START else Pose(*start)
