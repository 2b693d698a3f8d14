"""Defines the launch graphs `hotel_clean` and `robot`, for `ros2 launch` and `mtrl launch`.

This module does not import ROS. All input is validated before a process starts.
"""

import os
import re
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import quote_value, validate_name
from mtrl_ros.common.resources import find_config_directory
from mtrl_ros.common.robot import Robot
from mtrl_ros.common.settings import setting
from mtrl_ros.console.settings import SCHEDULE_FILE, ConsoleOptions, MqttOptions
from mtrl_ros.mapping.bounds.speed_mask import SpeedScale
from mtrl_ros.mapping.map_files import load_keepout, load_map
from mtrl_ros.memory.database import CorruptMemoryError
from mtrl_ros.memory.store import Store, get_default_path
from mtrl_ros.parameters.files import Parameters, assign_parameter, format_suggestion, parse_setting
from mtrl_ros.parameters.options import (
    SIM_NAMESPACE,
    GridOptions,
    MemoryOptions,
    NavigatorOptions,
    RunSettings,
    SessionOptions,
    Topics,
    validate_topic,
)
from mtrl_ros.parameters.profile import Profile
from mtrl_ros.parameters.schema import (
    SCHEMA,
    ClockOptions,
    build_settings,
    check_settings,
    expand_paths,
    read_parameters,
)
from mtrl_ros.ros.bringup.description import NODE_COMMAND, LaunchArgument, LaunchGraph, ProcessSpec
from mtrl_ros.ros.bringup.environment import get_node_environment
from mtrl_ros.ros.distro import require_nav2_msgs, require_ros
from mtrl_ros.ros.node_loader import NODE_PACKAGE
from mtrl_ros.sensors.camera import CameraSettings
from mtrl_ros.sim.gazebo.install import find_gazebo
from mtrl_ros.sim.simulator import Simulator


@dataclass(frozen=True)
class LaunchOptions(NavigatorOptions, Topics):
    """The launch arguments that are not parameters of any node."""

    profile: str = setting("generic", "The robot: a bundled profile's name, or a parameter file")
    params_file: str = setting("", "A parameter file that is read after the profile")
    namespace: str = setting("", "The robot's namespace")
    sim: str = setting("builtin", "The simulator to run", choices=("builtin", "gazebo"))
    rviz: bool = setting(False, "Open RViz")


_GRAPH_ARGUMENTS = {
    "hotel_clean": "world days memory out speed sim rviz window seed start furnish dirt_first "
    "time_budget_s areas clean in_order due pose_noise_m keepout speed_mask profile params_file "
    "cloud_topics console_port console_host mqtt_broker",
    "robot": "profile map keepout speed_mask room memory namespace params_file use_sim_time "
    "cloud_topics extra_scan_topics other_cmd_vel_topics "
    "autostart store rviz console_port console_host mqtt_broker mqtt_password_file",
}
_TOPIC_ARGUMENTS = "cmd_vel scan odom goal_pose nav2_action"  # accepted by both graphs
_IROBOT_SUBSTITUTES = {
    "bumper": ("point", "reports bumps on the topic `bumper`"),
    "docking": ("none", "drives to its dock without the `dock` action"),
}


def get_arguments(name: str) -> list[LaunchArgument]:
    """Return the launch arguments of the graph `name`. Raises MtrlError for an unknown graph."""
    if name not in _GRAPH_ARGUMENTS:
        raise MtrlError(
            f"there is no graph {quote_value(name)}; launch {' or '.join(_GRAPH_ARGUMENTS)}"
        )
    settings_types = (
        LaunchOptions,
        *(settings_type for node_types in SCHEMA.values() for settings_type in node_types),
    )
    fields_by_name = {
        field.name: field for settings_type in settings_types for field in fields(settings_type)
    }
    listed_fields = (
        fields_by_name[argument]
        for argument in f"{_GRAPH_ARGUMENTS[name]} {_TOPIC_ARGUMENTS}".split()
    )
    return [
        LaunchArgument(field.name, str(field.default), field.metadata["description"])
        for field in listed_fields
    ]


def build_graph(
    name: str, arguments: Mapping[str, str], sim_namespace: str = SIM_NAMESPACE
) -> LaunchGraph:
    """Validate the launch `arguments`, and return the processes of the graph `name`.

    Arguments override the parameter file, which overrides the profile. A simulation runs in
    `sim_namespace`. Raises MtrlError for invalid input.
    """
    valid_keys = [argument.name for argument in get_arguments(name)]
    for key in arguments:
        if key not in valid_keys:
            hint = (
                format_suggestion(key, valid_keys) or f"; the arguments are {', '.join(valid_keys)}"
            )
            raise MtrlError(f"{name} has no argument {quote_value(key)}{hint}")
    launch_values = {
        key: parse_setting(LaunchOptions, key, arguments[key])
        for key in arguments
        if hasattr(LaunchOptions, key)
    }
    # Make the names relative, so that they stay in the simulation's namespace.
    if is_simulated := name == "hotel_clean":
        launch_values |= {
            key: launch_values[key].lstrip("/")
            for key in _TOPIC_ARGUMENTS.split()
            if key in launch_values
        }
    options = LaunchOptions(**launch_values)
    namespace = sim_namespace if is_simulated else _parse_robot_namespace(options.namespace)

    parameters = read_parameters(options.profile, options.params_file, namespace)
    for key in arguments.keys() - launch_values.keys():
        assign_parameter(key, arguments[key], SCHEMA, parameters)
    expand_paths(parameters)
    inherited = parameters["planner"] | parameters["grid"] | parameters["session"]
    # The path server inherits these, since a parameter file may address only those nodes.
    parameters["path_server"] = inherited | parameters["path_server"]

    graph = (_build_simulation_graph if is_simulated else _build_robot_graph)(
        options, namespace, parameters
    )
    _check_inputs(parameters)
    _check_ros()
    warning = build_settings(Robot, parameters["driver"]).get_speed_cap_warning()
    notice = "\n".join(filter(None, (graph.notice, warning)))
    return replace(graph, environment=get_node_environment(name), notice=notice)


def load_driver_settings(profile: str, namespace: str) -> tuple[Robot, Profile]:
    """Return the driver's settings from `profile`, for a robot in `namespace`."""
    values = read_parameters(profile, namespace=namespace.rstrip("/"))["driver"]
    return build_settings(Robot, values), build_settings(Profile, values)


def _build_simulation_graph(
    options: LaunchOptions, namespace: str, parameters: dict[str, Parameters]
) -> LaunchGraph:
    """Build `hotel_clean`. For any input, its topics stay in `namespace` and on localhost."""
    for key, text in {"use_sim_time": "true", "simulated": "true", "store": "store"}.items():
        assign_parameter(key, text, SCHEMA, parameters)
    parameters["session"]["autostart"] = False  # the sim node sends the goals
    for node, key in (("session", "room"), ("store", "memory"), ("cameras", "cloud_topics")):
        if key in parameters[node]:  # a parameter file may address only that node
            parameters["sim"][key] = parameters[node][key]
    for values in parameters.values():
        for key in values.keys() & {"cloud_topics", "extra_scan_topics"}:
            values[key] = ",".join(topic.strip(" /") for topic in values[key].split(","))
    _configure_cameras(parameters)
    _configure_console(namespace, parameters)
    if (run_settings := build_settings(RunSettings, parameters["sim"])).days:
        room = run_settings.load_world().name  # the room that the daily goals use
        for node in parameters.keys() & {"console", "path_server"}:
            parameters[node]["room"] = room
    modules = {node: node for node in parameters}
    if options.sim == "gazebo":
        find_gazebo()
        modules["sim"], parameters["sim"]["backend"] = "gazebo", "gazebo"
    substitution_notice = _substitute_irobot_features(parameters, gazebo=options.sim == "gazebo")
    ros_arguments = _build_remap_arguments(
        options, namespace, "tf", "tf_static", "clock", "diagnostics"
    )
    processes = [
        _create_node_process(node, modules[node], parameters[node], ros_arguments)
        for node in parameters
    ]
    processes += _create_navigator_processes(options, parameters, ros_arguments)
    notice = f"The simulation's topics are under {namespace}, on this computer only."
    return LaunchGraph(
        processes + _create_rviz_processes(options, ros_arguments, True),
        "sim",
        notice=notice + substitution_notice,
    )


def _substitute_irobot_features(parameters: dict[str, Parameters], *, gazebo: bool) -> str:
    """Replace the iRobot features that cannot be simulated, and return a notice if any were."""
    if find_spec("irobot_create_msgs") is None:
        cause, substitutes = "irobot_create_msgs is not installed", _IROBOT_SUBSTITUTES
    elif gazebo:
        cause, substitutes = (
            "Gazebo has no iRobot dock",
            {"docking": _IROBOT_SUBSTITUTES["docking"]},
        )
    else:
        return ""
    effects = []
    for name, (value, effect) in substitutes.items():
        if affected := [values for values in parameters.values() if values.get(name) == "irobot"]:
            effects.append(effect)
            for values in affected:
                values[name] = value
    return f"\n{cause}, so the simulated robot {' and '.join(effects)}." if effects else ""


def _build_robot_graph(
    options: LaunchOptions, namespace: str, parameters: dict[str, Parameters]
) -> LaunchGraph:
    session = build_settings(SessionOptions, parameters["session"])
    use_sim_time = build_settings(ClockOptions, parameters["driver"]).use_sim_time
    for node in ("store", "session", "grid"):
        # A simulation must never write to the real robot's memory.
        if use_sim_time and not parameters[node].get("memory"):
            parameters[node]["memory"] = str(get_default_path(simulated=True))
    _configure_cameras(parameters)
    _configure_console(namespace, parameters)
    del parameters["sim"]
    if session.store != SessionOptions.store:
        del parameters["store"]
    ros_arguments = _build_remap_arguments(options, namespace)
    processes = [
        _create_node_process(node, node, parameters[node], ros_arguments) for node in parameters
    ]
    processes += _create_navigator_processes(options, parameters, ros_arguments)
    main_process = "session" if session.autostart else None
    return LaunchGraph(
        processes + _create_rviz_processes(options, ros_arguments, use_sim_time), main_process
    )


def _configure_cameras(parameters: dict[str, Parameters]) -> None:
    """Complete the cameras node's parameters, or remove the node if it has no input topic."""
    # The cameras node inherits the grid's parameters, since a file may address only the grid.
    parameters["cameras"] = parameters["grid"] | parameters["cameras"]
    cameras = build_settings(CameraSettings, parameters["cameras"])
    if not cameras.cloud_topic_names + cameras.scan_topic_names:
        del parameters["cameras"]


def _configure_console(namespace: str, parameters: dict[str, Parameters]) -> None:
    """Give the console the other nodes' parameters.

    Remove the node if it has no web page, MQTT broker or schedule.
    """
    console = parameters["console"]
    for node in ("driver", "grid", "store", "session"):  # a parameter file may address only these
        console |= parameters[node]
    directory = build_settings(MemoryOptions, console).get_robot_directory(namespace)
    if not (
        build_settings(ConsoleOptions, console).console_port
        or build_settings(MqttOptions, console).mqtt_broker
        or os.path.lexists(directory / SCHEDULE_FILE)
    ):
        del parameters["console"]


def _create_node_process(
    name: str, module: str, parameters: Parameters, ros_arguments: tuple[str, ...]
) -> ProcessSpec:
    command = (*NODE_COMMAND, f"{NODE_PACKAGE}.{module}", *ros_arguments)
    return ProcessSpec(name, command, parameters)


def _create_navigator_processes(
    options: LaunchOptions, parameters: dict[str, Parameters], ros_arguments: tuple[str, ...]
) -> list[ProcessSpec]:
    if not options.nav2_action:
        return []
    values = {
        "nav2_action": validate_topic(options.nav2_action, "nav2_action"),
        "map_frame": build_settings(Profile, parameters["session"]).map_frame,
    }
    require_nav2_msgs("nav2_action")
    return [_create_node_process("navigator", "navigator", values, ros_arguments)]


def _create_rviz_processes(
    options: LaunchOptions, ros_arguments: tuple[str, ...], use_sim_time: bool
) -> list[ProcessSpec]:
    if not options.rviz:
        return []
    if not shutil.which("rviz2"):
        raise MtrlError("rviz:=true needs rviz2 on the PATH, and it is not there")
    config = str(find_config_directory() / "mtrl.rviz")
    return [
        ProcessSpec("rviz", ("rviz2", "-d", config, *ros_arguments), {"use_sim_time": use_sim_time})
    ]


def _build_remap_arguments(
    options: LaunchOptions, namespace: str, *global_topics: str
) -> tuple[str, ...]:
    """Return ROS arguments that remap topics, and put a node and `global_topics` in `namespace`."""
    remappings = {field.name: getattr(options, field.name) for field in fields(Topics)}
    resolved = [PurePosixPath("/", namespace, topic) for topic in remappings.values()]
    if duplicates := [topic for topic in resolved if resolved.count(topic) > 1]:
        raise MtrlError(
            f"{', '.join(remappings)} must be different topics, but two are {duplicates[0]}"
        )
    rules = [f"__ns:={namespace}"] * bool(namespace) + [
        f"/{topic}:={topic}" for topic in global_topics
    ]
    rules += [f"{default}:={topic}" for default, topic in remappings.items() if topic != default]
    return ("--ros-args", *(token for rule in rules for token in ("-r", rule)))


def _parse_robot_namespace(text: str) -> str:
    namespace = f"/{text.strip('/')}".rstrip("/")
    if not re.fullmatch(r"(/[A-Za-z_]\w*)*", namespace, re.ASCII) or len(namespace) > 150:
        raise MtrlError(
            "namespace must be letters, digits and _, and not begin with a digit: "
            f"{quote_value(text)}"
        )
    if re.fullmatch(rf"{SIM_NAMESPACE}(_\d+)?", namespace):
        raise MtrlError(f"the namespace {namespace} is kept for simulations")
    return namespace


def _check_inputs(parameters: dict[str, Parameters]) -> None:
    """Validate the settings, and open every file that the nodes will, without modifying any."""
    check_settings(parameters)
    validate_name(build_settings(SessionOptions, parameters["session"]).room, "room")
    grid = build_settings(GridOptions, parameters["grid"])
    if grid.map:
        load_map(grid.map)
    if grid.keepout:
        load_keepout(grid.keepout)
    if grid.speed_mask:
        robot = build_settings(Robot, parameters["grid"])
        build_settings(SpeedScale, parameters["grid"]).load_limits(grid.speed_mask, robot)
    if "console" in parameters:
        build_settings(MqttOptions, parameters["console"]).read_password()
    if "sim" in parameters:
        run_settings = build_settings(RunSettings, parameters["sim"])
        Simulator(run_settings.load_world(), 1, build_settings(Robot, parameters["sim"]))
        run_settings.load_areas()
        if run_settings.days and Path(run_settings.out).is_file():
            raise MtrlError(f"out must be a folder, and {run_settings.out} is a file")
    if "store" in parameters:
        memory = build_settings(MemoryOptions, parameters["store"])
        # A real robot runs with a corrupt memory, but a simulation counts its days from it.
        with suppress(*() if memory.simulated else (CorruptMemoryError,)):
            if memory.path.exists() and memory.path.stat().st_size:
                Store(memory.path, create=False).close()


def _check_ros() -> None:
    require_ros("launching")
    rclpy_spec = find_spec("rclpy")
    uses_ros_wheels = "ros_wheels_bootstrapper" in sys.modules
    if (
        uses_ros_wheels
        and rclpy_spec
        and not Path(rclpy_spec.origin or "").is_relative_to(sys.prefix)
    ):
        raise MtrlError(
            f"this mtrl uses the ROS wheels, but the shell has sourced {rclpy_spec.origin}: "
            "use a shell without that ROS, or build with colcon"
        )
