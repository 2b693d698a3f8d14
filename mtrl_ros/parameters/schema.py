"""Which settings each node declares as parameters, and their values from a profile and a file."""

import os
from dataclasses import dataclass, fields
from pathlib import Path

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import quote_value
from mtrl_ros.common.resources import find_config_directory
from mtrl_ros.common.robot import Robot
from mtrl_ros.common.settings import Settings, setting
from mtrl_ros.console.settings import ConsoleOptions, MqttOptions
from mtrl_ros.control.settings import ControlSettings
from mtrl_ros.exploration.explorer import ExplorerSettings
from mtrl_ros.jobs.battery import ChargingSettings
from mtrl_ros.jobs.queue import QueueSettings
from mtrl_ros.localisation.localiser import LocaliserSettings
from mtrl_ros.localisation.timing import ScanHints
from mtrl_ros.mapping.bounds.speed_mask import SpeedScale
from mtrl_ros.parameters.files import Parameters, load_parameter_file
from mtrl_ros.parameters.options import (
    SIM_NAMESPACE,
    ExternalControlOptions,
    GridOptions,
    MemoryOptions,
    RunSettings,
    SessionOptions,
    SimRealismOptions,
)
from mtrl_ros.parameters.profile import Profile
from mtrl_ros.planning.settings import PlannerSettings
from mtrl_ros.sensors.camera import CameraSettings
from mtrl_ros.sim.gazebo.server import GazeboOptions
from mtrl_ros.sim.hardware.base import BaseSettings
from mtrl_ros.sim.hardware.camera import DepthCameraSettings
from mtrl_ros.sim.hardware.lidar import Lidar
from mtrl_ros.sim.hardware.localiser import AmclSettings
from mtrl_ros.sim.simulator import BatterySettings


@dataclass(frozen=True)
class ClockOptions(Settings):
    """The one parameter that every ROS node has."""

    use_sim_time: bool = setting(False, "Take the time from /clock")


NODE_SETTINGS: dict[str, tuple[type[Settings], ...]] = {
    "grid": (Robot, Profile, GridOptions, MemoryOptions, ScanHints, LocaliserSettings, SpeedScale),
    "cameras": (Robot, Profile, CameraSettings),
    "planner": (Robot, Profile, PlannerSettings),
    "explorer": (Robot, ExplorerSettings),
    "path_server": (Robot, Profile, GridOptions, SessionOptions, PlannerSettings),
    "store": (MemoryOptions,),
    "session": (Profile, MemoryOptions, SessionOptions, ChargingSettings, QueueSettings),
    "driver": (Robot, Profile, ControlSettings, ExternalControlOptions),
    "console": (
        Robot,
        Profile,
        GridOptions,
        MemoryOptions,
        SessionOptions,
        ConsoleOptions,
        MqttOptions,
    ),
    "sim": (
        Robot,
        Profile,
        MemoryOptions,
        SessionOptions,
        RunSettings,
        SimRealismOptions,
        Lidar,
        CameraSettings,
        DepthCameraSettings,
        BaseSettings,
        AmclSettings,
        BatterySettings,
    ),
}
SCHEMA = {node: (*settings_types, ClockOptions) for node, settings_types in NODE_SETTINGS.items()}
SCHEMA["sim"] += (GazeboOptions,)


def read_parameters(
    profile: str, params_file: str | Path = "", namespace: str = SIM_NAMESPACE
) -> dict[str, Parameters]:
    """Return the parameters of each node in `namespace`.

    `profile` is a bundled profile's name or a file path. `params_file` overrides it.
    """
    bundled = {
        path.stem: path for path in sorted((find_config_directory() / "profiles").glob("*.yaml"))
    }
    path = bundled.get(profile, Path(_expand_user(profile)))
    if not path.is_file():
        raise MtrlError(
            f"profile {quote_value(profile)} is no file, nor one of {', '.join(bundled)}"
        )
    parameters: dict[str, Parameters] = {node: {} for node in SCHEMA}
    load_parameter_file(path, namespace, SCHEMA, parameters)
    if params_file:
        load_parameter_file(Path(_expand_user(str(params_file))), namespace, SCHEMA, parameters)
    expand_paths(parameters)
    return parameters


def expand_paths(parameters: dict[str, Parameters]) -> None:
    """Expand a leading ~ in the path-valued entries of `parameters`, in place."""
    for values in parameters.values():
        for key in values.keys() & {
            "world",
            "map",
            "keepout",
            "speed_mask",
            "areas",
            "memory",
            "out",
        }:
            values[key] = _expand_user(values[key])


def build_settings[Kind: Settings](settings_type: type[Kind], values: Parameters) -> Kind:
    """Construct `settings_type` from those entries of `values` that are its fields."""
    return settings_type(
        **{spec.name: values[spec.name] for spec in fields(settings_type) if spec.name in values}
    )


def check_settings(parameters: dict[str, Parameters]) -> None:
    """Raise MtrlError if any node's `parameters` are invalid or inconsistent."""
    for node, values in parameters.items():
        for settings_type in SCHEMA[node]:
            build_settings(settings_type, values)
        build_settings(CameraSettings, values).check_consistency()


def _expand_user(path: str) -> str:
    """Expand a leading ~, which shells leave unexpanded in `map:=~/map.yaml`."""
    return os.path.expanduser(path)  # noqa: PTH111 - Path's raises on "~name"
