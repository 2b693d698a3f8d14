"""Builds a `RoomUpdate` from rectangles, and follows plans exactly, with no simulator."""

import math
from dataclasses import replace

import numpy as np
from scipy import ndimage

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.records.area import Area, AreaTask, Rules
from mtrl_ros.common.records.drive import DriveStatus, MotionState
from mtrl_ros.common.records.job import Job
from mtrl_ros.common.robot import Robot
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.mapping.update import CELL_M, TILE, RoomUpdate, TileSelection
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.polyline import compute_arc_lengths, split_path
from mtrl_ros.planning.routing.router import Router

ROBOT = Robot()
DOCK = Pose(0.4, 0.4)
STEP_S = 0.5  # The time between two updates of an `IdealDriver`.


def make_update(width_m, height_m, *, walls=(), obstacles=(), pose=DOCK):
    """Return a complete update of a room from (0, 0) to (`width_m`, `height_m`).

    A rectangle is (left, bottom, right, top). `walls` are rectangles that the map shows, and
    `obstacles` are pairs of a rectangle that it does not show and a cost.
    """
    rows, columns = (math.ceil(size_m / (CELL_M * TILE)) + 2 for size_m in (height_m, width_m))
    window = GridWindow(CELL_M * TILE, -1, -1, rows, columns).subdivide(TILE)
    centres = window.compute_all_centres()

    def rasterise_rectangle(rectangle):
        return ((centres > rectangle[:2]) & (centres < rectangle[2:])).all(axis=-1)

    mapped = rasterise_rectangle((0, 0, width_m, height_m))
    for wall in walls:
        mapped &= ~rasterise_rectangle(wall)
    cost = np.where(mapped, 0, np.inf).astype(np.float32)
    for rectangle, obstacle_cost in obstacles:
        cost[rasterise_rectangle(rectangle) & mapped] = obstacle_cost
    clearance_m = (CELL_M * (ndimage.distance_transform_edt(cost == 0) - 0.5)).clip(0)
    tiles = np.arange(rows * columns)
    layers = clearance_m.astype(np.float32), cost, np.ones_like(cost), mapped, mapped
    return RoomUpdate(
        1, 0.0, pose, window, True, tiles, *map(TileSelection(window, tiles).read, layers)
    )


def make_two_room_update(door_cost=0.0, pose=DOCK):
    """Return two rooms, 3.3 m by 1.4 m in all, with a door of `door_cost` at x = 1.6 m."""
    door = [((1.6, 0.4, 1.7, 1.0), door_cost)] if door_cost else []
    walls = [(1.6, 0, 1.7, 0.4), (1.6, 1.0, 1.7, 1.4)]
    return make_update(3.3, 1.4, walls=walls, obstacles=door, pose=pose)


def make_router(update, goal=DOCK):
    """Return a costmap of `update`, and an up-to-date router to `goal` on it."""
    costmap = Costmap(ROBOT, update)
    router = Router(costmap, np.array(goal[:2]), Priors(), levels=1)
    router.update_values()
    return costmap, router


def make_area(name, left_m, right_m, **rules):
    """Return an area that spans a room's height between `left_m` and `right_m`."""
    corners = [(left_m, -0.1), (right_m, -0.1), (right_m, 3.0), (left_m, 3.0)]
    return Area(name, np.array(corners), Rules(**rules))


def make_area_job(*areas, dock=DOCK, in_order=False):
    """Return a job with one task for each of `areas`."""
    tasks = (AreaTask(area.name, rank * in_order) for rank, area in enumerate(areas))
    return Job(dock, areas=areas, tasks=tuple(tasks))


class IdealDriver:
    """Feeds `room` to `planner`, and moves exactly along its plans at the cruise speed.

    Assign another complete update to `room` to change the obstacles.
    """

    def __init__(self, planner, room):
        self.planner, self.room, self.pose = planner, room, room.pose
        self.status, self.plan, self.positions = DriveStatus(), None, []
        self.time_s = 0.0
        planner.apply_update(room)

    def step(self):
        """Advance by `STEP_S`, and return the planner's new plan or None."""
        self.time_s += STEP_S
        if self.status.motion is MotionState.DRIVING:
            self._follow_plan()
        self.positions.append(self.pose[:2])
        self.planner.apply_update(replace(self.room, time_s=self.time_s, pose=self.pose))
        if plan := self.planner.update_plan(self.status):
            self.plan = plan
            self.status = DriveStatus(self.time_s, plan.leg, plan.start_m, MotionState.DRIVING)
        return plan

    def stop(self, motion):
        """Report that the robot was stopped at its position, with the state `motion`."""
        self.status = replace(self.status, motion=motion, since_s=self.time_s)

    def run_until(self, condition, timeout_s=200.0):
        """Step until `condition(progress)` holds, and return that progress."""
        deadline_s = self.time_s + timeout_s
        while not condition(self.planner.progress):
            assert self.time_s < deadline_s, f"timed out with {self.planner.progress}"
            self.step()
        return self.planner.progress

    def run_to_end(self):
        """Step until the stage is done or has failed, and return the final progress."""
        return self.run_until(lambda progress: progress.phase.is_terminal)

    def _follow_plan(self):
        plan, yaw = self.plan, self.pose.yaw
        along_m = self.status.progress_m - plan.start_m + ROBOT.cruise_m_s * STEP_S
        driven, remaining = split_path(plan.points, along_m)
        if len(driven) > 1:
            yaw = math.atan2(*(driven[-1] - driven[-2])[::-1])
        progress_m = plan.start_m + compute_arc_lengths(driven)[-1]
        self.status = replace(self.status, progress_m=progress_m)
        if len(remaining) == 1:
            self.stop(MotionState.ARRIVED)
            yaw = yaw if math.isnan(plan.final_yaw) else plan.final_yaw
        self.pose = Pose(*driven[-1].tolist(), yaw)
