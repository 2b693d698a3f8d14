"""Compiles or loads the planner's kernels, so that no job has to wait for them."""

from dataclasses import replace

import numpy as np

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.common.records.drive import DriveStatus, MotionState
from mtrl_ros.common.records.job import Job
from mtrl_ros.common.robot import Robot
from mtrl_ros.mapping.doors import POLICIES, DoorForecast, DoorPriors, RoutePolicy
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.mapping.update import CELL_M, TILE, RoomUpdate, TileSelection
from mtrl_ros.planning.planner import Planner
from mtrl_ros.planning.settings import PlannerSettings


def warm_up() -> None:
    """Plan a clean and an errand in a small round room, and replan each once."""
    window = GridWindow(CELL_M * TILE, -3, -3, 6, 6).subdivide(TILE)
    tiles = np.arange(36)
    clearance_m = TileSelection(window, tiles).read(
        (1 - np.linalg.norm(window.compute_all_centres(), axis=-1)).clip(0)
    )
    traction = np.ones_like(clearance_m)
    cost, floor = np.where(clearance_m > 0, 0, np.inf), clearance_m > 0
    update = RoomUpdate(
        1, 0.0, Pose(), window, True, tiles, clearance_m, cost, traction, floor, floor
    )
    values = Raster(window, np.ones((*window.shape, 8), np.float32))
    tour = np.array([(0.0, 0.0), (0.5, 0.0), (0.0, 0.5)])
    unseen = replace(update, seen=traction < 0)
    cells = np.array([(0, 0.25, y) for y in (-0.05, 0.05)])
    doors = DoorPriors(
        cells,
        DoorForecast(np.ones(1), *np.full((2, 1, 1), 0.2)),
        np.ones(1),
        RoutePolicy(POLICIES.index("e1")),
    )
    for job, priors in (
        (Job(Pose()), Priors(value_mean=values, value_deviation=values, tour=tour)),
        (Job(Pose(), Pose(0.7), "there"), Priors(doors=doors)),
    ):
        planner = Planner(Robot(), PlannerSettings(), job, priors)
        for time_s, leg in ((0.0, 0), (1.0, 0), (30.0, 1)):
            planner.apply_update(replace(unseen if job.goal else update, time_s=time_s))
            planner.update_plan(DriveStatus(time_s, leg, 0.0, MotionState.DRIVING))
        planner.get_observations()
        planner.get_floor_states()
