"""Benchmarks coverage paths for bare maps, scored by the simulator and by exact geometry."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.experiments.output import ExperimentOutput
from mtrl_ros.paths.planning import plan_coverage
from mtrl_ros.paths.static_room import find_border_pixels
from mtrl_ros.sim.objects import Day
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.scoring import score_trajectory
from mtrl_ros.sim.world import World


def bench_paths(
    output: ExperimentOutput, worlds: Sequence[World], seed: int, quick: bool, options: Options
) -> None:
    """Plan one path from the dock for the map of each of `worlds`, and add a table to `output`."""
    robot, rows = options.robot, []
    plan_coverage(worlds[0].floor_map, worlds[0].dock, robot=robot)  # Warm-up run.
    for world in worlds:
        start_s = time.process_time()
        poses = plan_coverage(
            world.floor_map, world.dock, robot=robot, thoroughness=options.planner.thoroughness
        ).poses
        cpu_s = time.process_time() - start_s
        bare_world = replace(world, walls=world.floor_map, fixed=(), days=(Day(),))
        scored = score_trajectory(
            bare_world, 1, np.column_stack((np.arange(len(poses)), poses)), robot
        )
        metrics = {
            "floor_m2": scored.floor_m2,
            "coverage": scored.coverage,
            "over_the_least": scored.length_m * robot.tool.width_m / max(scored.floor_m2, 1e-9),
            "gap_m": compute_path_clearance_m(world.floor_map, poses)
            - robot.body.circumscribed_radius_m,
            "cpu_s": cpu_s,
        }
        output.results.setdefault("paths", {})[world.name] = metrics
        formats = ".0f", ".1%", ".2f", ".3f", ".1f"
        rows.append((world.name, *map(format, metrics.values(), formats)))
    header = "Map", "m²", "Coverage", "Length over the least", "Least gap, m", "CPU s"
    output.add_table("Paths on their own", header, rows)


def compute_path_clearance_m(floor_map: OccupancyMap, poses: Floats) -> float:
    """Return the minimum distance from the path `poses` to a non-free pixel of `floor_map`.

    The path must start on free floor.
    """
    rows, columns = find_border_pixels(floor_map)
    pixels = shapely.multipolygons(shapely.box(columns, rows, columns + 1, rows + 1))
    shapely.prepare(pixels)
    points = floor_map.origin.inverse().transform_points(poses[:, :2]) / floor_map.resolution_m
    gap = shapely.shortest_line(pixels, shapely.LineString(points))
    return float(shapely.length(gap) * floor_map.resolution_m)
