"""Parameters that only the ROS nodes use. This module imports neither ROS nor Numba kernels."""

import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import parse_numbers, quote_value
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.settings import Settings, setting

if TYPE_CHECKING:
    from mtrl_ros.common.records.area import Area
    from mtrl_ros.sim.world import World

BAD_INPUT_EXIT_CODE = 2  # the exit code after which a node is not restarted
SIM_NAMESPACE = "/mtrl_sim"
# The prefix of the session node's named places: `places.dock: [x, y, yaw]`.
PLACES_PREFIX = "places"


@dataclass(frozen=True)
class MemoryOptions(Settings):
    """The location of the memory file."""

    memory: str = setting("", "The memory file; empty for the default one")
    simulated: bool = setting(
        False, "The robot is simulated: use that default memory, and keep no checkpoint"
    )

    @property
    def path(self) -> Path:
        from mtrl_ros.memory.store import get_default_path

        return Path(self.memory).expanduser() if self.memory else get_default_path(self.simulated)

    def get_robot_directory(self, namespace: str) -> Path:
        """Return the state directory, beside the memory file, of the robot in `namespace`."""
        from mtrl_ros.memory.robot_state import get_robot_key, get_state_root

        return get_state_root(self.path) / get_robot_key(namespace)


@dataclass(frozen=True)
class GridOptions(Settings):
    """The map and mask files of the grid node."""

    map: str = setting("", "A Nav2 map file; empty for the topic `map`")
    keepout: str = setting("", "A Nav2 keepout mask file; empty for Nav2's mask topics, if any")
    speed_mask: str = setting("", "A Nav2 speed mask file; empty for Nav2's mask topics, if any")


@dataclass(frozen=True)
class SessionOptions(Settings):
    """The session node's room, store node and autostart flag."""

    room: str = setting(
        "home", "The room whose memory is used; rooms of one layout may share a name"
    )
    autostart: bool = setting(False, "Clean once, return to the dock, and exit")
    store: str = setting("store", "The store node; a fleet names a shared one, such as /store")


@dataclass(frozen=True)
class Topics(Settings):
    """The topics that a launch can rename. They are applied as remappings, not node parameters."""

    cmd_vel: str = setting("cmd_vel", "The topic for commands: the base's, or a twist_mux's input")
    scan: str = setting("scan", "The lidar's topic")
    odom: str = setting("odom", "The odometry's topic")
    goal_pose: str = setting("goal_pose", "The topic of RViz's goal tool")

    def __post_init__(self) -> None:
        super().__post_init__()
        for spec in fields(Topics):
            validate_topic(getattr(self, spec.name), spec.name)


@dataclass(frozen=True)
class NavigatorOptions(Settings):
    """The action through which Nav2 clients request errands."""

    nav2_action: str = setting(
        "", "Serve errands as Nav2's NavigateToPose under this name, such as navigate_to_pose"
    )


def validate_topic(topic: str, label: str) -> str:
    """Return `topic` if it is a valid ROS name, or raise an MtrlError that names `label`."""
    if not re.fullmatch(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", topic, re.ASCII) or len(topic) > 200:
        raise MtrlError(
            f"{label} must be a ROS name of at most 200 letters, digits, _ and /, with no part "
            f"that is empty or begins with a digit: {quote_value(topic)}"
        )
    return topic


@dataclass(frozen=True)
class ExternalControlOptions(Settings):
    """The topics, besides `cmd_vel`, that the driver monitors for other controllers."""

    other_cmd_vel_topics: str = setting(
        "", "The other inputs of a twist_mux, comma-separated; a command there pauses a job"
    )


@dataclass(frozen=True)
class RunSettings(Settings):
    """The world, days and jobs of a simulation."""

    world: str = setting("hotel_room", "A world file, a bundled world's name, or a bare Nav2 map")
    days: int = setting(3, "Days to play; 0 for a robot that waits for goals", within=(0, 10_000))
    out: str = setting("out", "Output directory for paths, pictures and days.json")
    speed: float = setting(
        0.0, "Real-time factor; 0 for as fast as the nodes keep up", within=(0.0, 100.0)
    )
    seed: int = setting(0, "Seeds the sensors' noise and the furniture", within=(0, 2**31 - 1))
    backend: str = setting("builtin", "The simulator to run", choices=("builtin", "gazebo"))
    start: str = setting("", "The dock as x,y,yaw; empty for the world's own")
    furnish: bool = setting(False, "Add furniture that moves from day to day")
    dirt_first: bool = setting(False, "Cleans go first to where dirt usually gathers")
    time_budget_s: float = setting(0.0, "The time for each clean; 0 for no limit", within=(0, 1e6))
    areas: str = setting("", "An areas file to store; empty for those stored, or else the world's")
    clean: str = setting("", "The areas to clean, as in 201-203,corridor; empty for all the floor")
    in_order: bool = setting(False, "Clean the areas as listed, and not in the quickest order")
    due: bool = setting(False, "Clean the areas that need it most, within the time budget")

    @property
    def area_names(self) -> tuple[str, ...]:
        return tuple(filter(None, map(str.strip, self.clean.split(","))))

    def load_areas(self) -> "tuple[Area, ...] | None":
        from mtrl_ros.mapping.areas.files import read_areas

        return read_areas(Path(self.areas)) if self.areas else None

    @property
    def dock(self) -> Pose | None:
        parts = self.start.strip("[]() ").replace(",", " ").split()
        return Pose(*parse_numbers(parts, "start", "x, y, yaw")) if parts else None

    def load_world(self) -> "World":
        from mtrl_ros.sim.world import load_world

        return load_world(self.world, start=self.dock, furnish=self.furnish, seed=self.seed)


@dataclass(frozen=True)
class SimRealismOptions(Settings):
    """Imperfections of a real robot that the simulator reproduces."""

    pose_noise_m: float = setting(
        0.0, "Position error of the simulated localiser", within=(0.0, 1.0)
    )
    best_effort: bool = setting(False, "Publish the sensors best effort instead of reliably")
    clock_skew_s: float = setting(0.0, "How far all stamps are off /clock", within=(-60.0, 60.0))
    command_timeout_s: float = setting(
        0.5, "The base stops this long after the last command; 0 for never", within=(0.0, 60.0)
    )
    localiser: str = setting(
        "amcl",
        "amcl: a saved map, and map → odom dated ahead; static: that transform is sent once; "
        "slam: the map grows as the robot drives",
        choices=("amcl", "static", "slam"),
    )
