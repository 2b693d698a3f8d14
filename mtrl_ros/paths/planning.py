"""The Python API for planning a coverage path. It does not require ROS.

>>> path = plan_coverage("map.yaml", (0.4, -0.5, 0.0), robot=Robot(tool_width_m=0.25))
"""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import shapely

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import parse_numbers
from mtrl_ros.common.geometry import Pose, wrap_angle
from mtrl_ros.common.occupancy import FREE, OccupancyMap
from mtrl_ros.common.records.area import Area
from mtrl_ros.common.records.job import Job
from mtrl_ros.common.robot import Robot
from mtrl_ros.jobs.areas.scope import build_job
from mtrl_ros.jobs.request import Request
from mtrl_ros.mapping.bounds.keepouts import KeepoutZones
from mtrl_ros.mapping.map_files import load_keepout, load_map
from mtrl_ros.memory.areas import validate_for_storage
from mtrl_ros.memory.room_memory import RoomMemory
from mtrl_ros.paths.offline_planner import OfflineCoveragePlanner
from mtrl_ros.paths.path import CoveragePath
from mtrl_ros.paths.static_room import build_offline_priors, build_static_room
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.costmap.distance_field import evaluate_path
from mtrl_ros.planning.polyline import compute_arc_lengths, join_paths
from mtrl_ros.planning.poses import sample_poses
from mtrl_ros.planning.settings import PlannerSettings

_MIN_WALL_THICKNESS_M = 0.1  # A light partition wall.


def plan_coverage(
    floor_map: OccupancyMap | str | Path,
    start: Sequence[float],
    *,
    robot: Robot = Robot(),
    zone: Sequence[Sequence[float]] | Floats = (),
    areas: Sequence[Area] = (),
    clean: Sequence[str] = (),
    in_order: bool = False,
    keepout: OccupancyMap | str | Path | None = None,
    memory: RoomMemory | None = None,
    thoroughness: float = PlannerSettings.thoroughness,
    longest_m: float = math.inf,
    is_cancelled: Callable[[], bool] = lambda: False,
) -> CoveragePath:
    """Plan a path that covers the floor and returns to `start`.

    Args:
        floor_map: A map, or the path of a Nav2 map YAML file. Only free pixels are floor.
        start: x, y and yaw in the map frame.
        robot: The body radius, tool width, edge gap and speed limits.
        zone: The vertices of a polygon to cover instead of the whole floor.
        areas: The map's areas. Their rules apply whichever floor is covered.
        clean: The names of the areas to cover instead of the whole floor.
        in_order: Cover `clean` in the listed order rather than the quickest order.
        keepout: A Nav2 keepout mask, or the path of its file.
        memory: The room's memory, from `Store.recall`. Obstacles usually present are avoided.
        thoroughness: A higher value covers more slivers, with a longer path.
        longest_m: Maximum estimated path length, checked before planning.
        is_cancelled: Polled during planning; return True to cancel.

    Raises:
        MtrlError: If the input is invalid, no path exists or planning is cancelled.
    """
    settings = PlannerSettings(thoroughness)
    _check_tool_width(robot)
    if isinstance(floor_map, str | Path):
        floor_map = load_map(floor_map)
    if isinstance(keepout, str | Path):
        keepout = load_keepout(keepout)
    floor_map.check_floor()
    floor_map = floor_map.crop()
    x, y, yaw = parse_numbers(list(start), "the start", "x, y, yaw")
    corners = np.reshape(
        [parse_numbers(list(corner), "a zone's corner", "x, y") for corner in zone], (-1, 2)
    )
    names = (clean,) if isinstance(clean, str) else tuple(clean)
    request = Request("path", zone=corners, areas=names, in_order=in_order)
    job = build_job(
        request,
        Pose(x, y, wrap_angle(yaw)),
        None,
        validate_for_storage(areas),
        floor_map.compute_floor_bounds(),
    )
    _check_start(job, floor_map, keepout)
    if (estimate_m := _estimate_requested_m2(job, floor_map) / robot.tool.width_m) > longest_m:
        raise MtrlError(
            f"the path would be about {estimate_m:,.0f} m long, and the limit is "
            f"{longest_m:,.0f} m; "
            "ask for a zone or some areas at a time"
        )
    priors = build_offline_priors(robot, floor_map, job, memory)
    costmap = Costmap(robot, build_static_room(robot, floor_map, keepout, job, priors))
    planner = OfflineCoveragePlanner(costmap, settings, job, priors.tour)

    paths, tool_intervals, length_m = [np.array([(x, y)])], [], 0.0
    for path, tool_m in planner.plan_legs():
        if is_cancelled():
            raise MtrlError("it was cancelled")
        leg_m = compute_arc_lengths(path)[-1]
        paths.append(path)
        tool_intervals.append(length_m + tool_m.clip(0, leg_m))
        length_m += leg_m
    covered_m2, uncovered_m2, reason = planner.summarise_coverage()
    if not (covered_m2 and length_m):
        detail = f": {reason}" if job.tasks and reason else ""
        raise MtrlError(f"the robot has no room to cover any of that floor{detail}")
    points = join_paths(*paths)
    pose_path, tool_on = sample_poses(points, np.concatenate(tool_intervals), job.dock.yaw)
    pose_path.poses[0] = job.dock
    time_s = _estimate_duration_s(costmap, points)
    coverage = covered_m2 / (covered_m2 + uncovered_m2)
    floor = planner.tracker.get_floor_states()
    return CoveragePath(pose_path.poses, tool_on, time_s, coverage, covered_m2, reason, floor)


def _check_tool_width(robot: Robot) -> None:
    """Reject a tool so wide that the planner would count floor behind a wall as covered."""
    radius_m = robot.body.inscribed_radius_m
    max_width_m = 2 * (radius_m + robot.edge_gap_m + _MIN_WALL_THICKNESS_M)
    if robot.tool.width_m > max_width_m:
        raise MtrlError(
            f"a tool {robot.tool.width_m:g} m wide would reach through walls; "
            f"with a radius of {radius_m:g} m it may be {max_width_m:.2f} m wide"
        )


def _check_start(job: Job, floor_map: OccupancyMap, keepout: OccupancyMap | None) -> None:
    start = f"the start ({job.dock.x:.2f}, {job.dock.y:.2f})"
    if floor_map.sample_points(np.array([job.dock[:2]]))[0] != FREE:
        (left, bottom), (right, top) = floor_map.compute_floor_bounds()
        raise MtrlError(
            f"{start} is not on the map's free floor, which lies within "
            f"x {left:.2f} to {right:.2f} m and y {bottom:.2f} to {top:.2f} m"
        )
    if zone := KeepoutZones(keepout, job.areas).describe_zone_at(job.dock):
        raise MtrlError(f"{start} is in {zone}")


def _estimate_requested_m2(job: Job, floor_map: OccupancyMap) -> float:
    """Return an upper bound on the floor area that one pass of `job` covers."""
    shapes = [area.shape for _, area in job.get_unfinished_tasks()]
    if len(job.zone):
        shapes = [shapely.make_valid(shapely.Polygon(job.zone))]
    return min(floor_map.free_m2, sum(shape.area for shape in shapes) if shapes else math.inf)


def _estimate_duration_s(costmap: Costmap, points: Floats) -> float:
    """Return the driving and turning time along `points`, without the clearance penalties."""
    field = costmap.field._replace(edge_clearance_m=0.0, min_clearance_m=-1.0)
    return float(evaluate_path(field, points)[0].sum())
