"""Initialises and shuts down ROS, with workarounds for faults of Fast DDS."""

import os
import re
import sys
import tempfile
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import rclpy
from rclpy.signals import SignalHandlerOptions

from mtrl_ros.common.files import add_error_context
from mtrl_ros.common.processes import schedule_exit
from mtrl_ros.common.resources import find_config_directory

_PROFILE_VARIABLES = {2: "FASTRTPS_DEFAULT_PROFILES_FILE", 3: "FASTDDS_DEFAULT_PROFILES_FILE"}
# Fast DDS also loads this file from the working directory, unless the variable is 1.
_LOCAL_PROFILES = {2: "DEFAULT_FASTRTPS_PROFILES.xml", 3: "DEFAULT_FASTDDS_PROFILES.xml"}
_SKIP_LOCAL_PROFILE = "SKIP_DEFAULT_XML_FILE"
_CLIENT_PROTOCOL = re.compile(rb"(<discoveryProtocol>\s*)CLIENT\b")
_KILTED_RCLPY_MAJOR = 9  # the first version that comes with Fast DDS 3
_SHUTDOWN_TIMEOUT_S = 2
_STRUCTURAL_TAGS = ("dds", "profiles", "participant", "rtps")  # XML tags that set nothing

_profile_copies = ExitStack()  # Fast DDS reads a profile when the first node is created


def init_ros(arguments: list[str] | None = None) -> None:
    """Start ROS with the profile in config/fastdds/, unless the user has one.

    Under a discovery server the process becomes a super client. `arguments` replace `sys.argv`.
    """
    major = 3 if int(version("rclpy").partition(".")[0]) >= _KILTED_RCLPY_MAJOR else 2
    if not any(
        _has_custom_settings(os.environ.get(name, "")) for name in _PROFILE_VARIABLES.values()
    ):
        for name in _PROFILE_VARIABLES.values():
            os.environ.pop(name, None)
        os.environ[_PROFILE_VARIABLES[major]] = str(
            find_config_directory() / f"fastdds/version_{major}.xml"
        )
        local_profile = _LOCAL_PROFILES[major]
        is_loaded = os.environ.get(_SKIP_LOCAL_PROFILE) != "1"
        if is_loaded and (copy := _copy_as_super_client(local_profile)):
            os.environ.update({_PROFILE_VARIABLES[major]: copy, _SKIP_LOCAL_PROFILE: "1"})
    # A discovery server tells a plain client only of the endpoints that match its own, and the
    # nodes query the graph for Nav2 and its masks. Without a server this has no effect.
    os.environ["ROS_SUPER_CLIENT"] = "TRUE"
    for name in _PROFILE_VARIABLES.values():
        if copy := _copy_as_super_client(os.environ.get(name, "")):
            os.environ[name] = copy
    # The profile stops a node from receiving over shared memory; this stops it from sending.
    os.environ.setdefault("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")
    # rclpy's own handlers would shut the context down before the driver can send its zero.
    rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)


def _copy_as_super_client(profile: str) -> str:
    """Return the path of a copy of `profile` with SUPER_CLIENT for CLIENT, or "" if it has none.

    Fast DDS ignores ROS_SUPER_CLIENT if a profile sets the discovery protocol.
    """
    try:
        content, count = _CLIENT_PROTOCOL.subn(rb"\1SUPER_CLIENT", Path(profile).read_bytes())
    except OSError:
        return ""  # there is no such file, or Fast DDS reports the error
    if not count:
        return ""
    with add_error_context(f"cannot write a temporary copy of {profile}"):
        directory = _profile_copies.enter_context(tempfile.TemporaryDirectory(prefix="mtrl_ros_"))
        copy = Path(directory, "super_client.xml")
        copy.write_bytes(content)
    return str(copy)


def _has_custom_settings(profile_path: str) -> bool:
    """Return whether the Fast DDS profile at `profile_path` configures anything.

    A TurtleBot 4 sets an empty profile, which need not replace ours.
    """
    if not profile_path:
        return False
    try:
        elements = list(ElementTree.parse(profile_path).iter())
    except (OSError, ElementTree.ParseError):
        return True  # Fast DDS reports the error itself
    return any(element.tag.rpartition("}")[2] not in _STRUCTURAL_TAGS for element in elements)


def shutdown_ros(exit_code: int, executor: Any = None) -> None:
    """Shut down `executor` (default: the global one) and ROS, just before the process exits.

    Some builds of Fast DDS hang in shutdown if a peer joins or leaves at the same moment
    (https://github.com/eProsima/Fast-DDS/issues/6513), so after a timeout the process is forced to
    exit with `exit_code`.
    """
    sys.stdout.flush()
    _profile_copies.close()
    schedule_exit(_SHUTDOWN_TIMEOUT_S, exit_code)
    executor = executor or rclpy.get_global_executor()
    nodes = executor.get_nodes()
    # DDS notifies peers and frees its shared memory only once nothing references a node.
    executor.shutdown()
    for node in nodes:
        for action in list(node.waitables):
            action.destroy()
        node.destroy_node()
    rclpy.shutdown()
