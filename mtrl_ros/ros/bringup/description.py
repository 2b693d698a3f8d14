"""The records that describe a launch."""

import sys
from dataclasses import dataclass, field
from typing import Any, NamedTuple

NODE_COMMAND = sys.executable, "-m", "mtrl_ros.ros.bringup.child"  # followed by the module


class LaunchArgument(NamedTuple):
    """A launch argument, as `--show-args` lists it."""

    name: str
    default: str
    description: str


@dataclass(frozen=True)
class ProcessSpec:
    """One node or program to start."""

    name: str
    command: tuple[str, ...]  # ends with the --ros-args section, so that more can be appended
    parameters: dict[str, Any] = field(compare=False)

    @property
    def node_arguments(self) -> tuple[str, ...]:
        """A node's module and its ROS arguments; empty for another program, such as RViz."""
        is_node = self.command[: len(NODE_COMMAND)] == NODE_COMMAND
        return self.command[len(NODE_COMMAND) :] if is_node else ()


@dataclass(frozen=True)
class LaunchGraph:
    """All the processes of a launch."""

    processes: list[ProcessSpec]
    main_process: str | None  # the launch ends when the process of this name finishes its job
    environment: dict[str, str] = field(default_factory=dict)  # added to the caller's environment
    notice: str = ""
