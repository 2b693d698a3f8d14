"""Converts a profile and a parameter file into the options of a simulation without ROS.

>>> played = play_day(load_world("hotel_room"), 1, options=load_options("realistic"))
"""

import logging
from dataclasses import fields
from pathlib import Path

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.robot import Robot
from mtrl_ros.control.settings import ControlSettings
from mtrl_ros.exploration.explorer import ExplorerSettings
from mtrl_ros.jobs.battery import ChargingSettings
from mtrl_ros.jobs.queue import QueueSettings
from mtrl_ros.localisation.localiser import LocaliserSettings
from mtrl_ros.localisation.timing import ScanHints
from mtrl_ros.mapping.bounds.speed_mask import SpeedScale
from mtrl_ros.mapping.map_files import load_keepout
from mtrl_ros.parameters.files import Parameters
from mtrl_ros.parameters.options import GridOptions, RunSettings, SimRealismOptions
from mtrl_ros.parameters.profile import Profile
from mtrl_ros.parameters.schema import build_settings, check_settings, read_parameters
from mtrl_ros.planning.settings import PlannerSettings
from mtrl_ros.sensors.camera import CameraSettings
from mtrl_ros.sim.hardware.base import BaseSettings
from mtrl_ros.sim.hardware.camera import DepthCameraSettings
from mtrl_ros.sim.hardware.lidar import Lidar
from mtrl_ros.sim.hardware.localiser import AmclSettings
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.simulator import BatterySettings

_log = logging.getLogger(__name__)


def load_options(
    profile: str = "generic",
    params_file: str | Path = "",
    *,
    keepout: str | Path = "",
    speed_mask: str | Path = "",
) -> Options:
    """Load `profile` and `params_file` as a launch does, and return the simulation's options.

    `params_file` overrides the profile, and the masks `keepout` and `speed_mask` override both.
    """
    parameters = read_parameters(profile, params_file)
    check_settings(parameters)
    sim = parameters["sim"]
    run = build_settings(RunSettings, sim)
    files = build_settings(GridOptions, parameters["grid"])
    keepout, speed_mask = keepout or files.keepout, speed_mask or files.speed_mask
    shared = _resolve_shared_parameters(read_parameters(profile), parameters)
    robot, scale = build_settings(Robot, shared), build_settings(SpeedScale, parameters["grid"])
    if warning := robot.get_speed_cap_warning():
        _log.warning("%s", warning)
    return Options(
        robot=robot,
        planner=build_settings(PlannerSettings, parameters["planner"]),
        explorer=build_settings(ExplorerSettings, parameters["explorer"]),
        charging=build_settings(ChargingSettings, parameters["session"]),
        queue=build_settings(QueueSettings, parameters["session"]),
        control=build_settings(ControlSettings, parameters["driver"]),
        hints=build_settings(ScanHints, parameters["grid"]),
        localiser=build_settings(LocaliserSettings, parameters["grid"]),
        cameras=build_settings(CameraSettings, shared),
        camera=build_settings(DepthCameraSettings, sim),
        lidar=build_settings(Lidar, sim),
        base=build_settings(BaseSettings, sim),
        amcl=build_settings(AmclSettings, sim),
        battery=build_settings(BatterySettings, sim),
        has_bumper=build_settings(Profile, shared).bumper != "none",
        has_irobot_dock=build_settings(Profile, parameters["session"]).docking == "irobot",
        slows_near_obstacles=build_settings(Profile, parameters["grid"]).is_irobot,
        keepout=load_keepout(keepout) if keepout else None,
        speed_limits=scale.load_limits(speed_mask, robot) if speed_mask else None,
        areas=run.load_areas(),
        seed=run.seed,
        pose_noise_m=build_settings(SimRealismOptions, sim).pose_noise_m,
        dirt_first=run.dirt_first,
        time_budget_s=run.time_budget_s,
        clean=run.area_names,
        in_order=run.in_order,
        due=run.due,
    )


def _resolve_shared_parameters(
    profile: dict[str, Parameters], final: dict[str, Parameters]
) -> Parameters:
    """Return one value for each robot parameter; a value set for any node applies to all."""
    shared = {}
    for name in (*(spec.name for spec in fields(Robot) + fields(CameraSettings)), "bumper"):
        node_values = {node: values[name] for node, values in final.items() if name in values}
        changed = {value for node, value in node_values.items() if value != profile[node].get(name)}
        candidates = sorted(changed or set(node_values.values()))
        if len(candidates) > 1:
            raise MtrlError(
                f"{name} is {candidates[0]} for one node and {candidates[1]} for another; "
                "a run without ROS needs one value"
            )
        if candidates:
            shared[name] = candidates[0]
    return shared
