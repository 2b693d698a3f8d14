"""Benchmarks the robot's CPU time, and the routing kernels on real lattices."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.sensing import DeskewedScan
from mtrl_ros.experiments.kernels import benchmark_kernels
from mtrl_ros.experiments.output import ExperimentOutput
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.mapping import warmup as room
from mtrl_ros.mapping.belief import RoomBelief
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.memory.store import Store
from mtrl_ros.planning import warmup as planning
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.sim.lockstep import Lockstep
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.world import World

_TIME_LIMIT_S, _QUICK_TIME_LIMIT_S = 1200.0, 30.0  # Limits on one job's simulated time.


class ComputeCost(NamedTuple):
    """The CPU cost of one day's job. The field names are keys in results.json."""

    day: int
    simulated_s: float
    # CPU time from the goal to the first motion, including memory recall and simulator ticks.
    first_motion_s: float
    # CPU time of the longest tick once moving: a repair and the sensing before it.
    longest_tick_s: float
    times_real_time: float


def bench_compute(
    output: ExperimentOutput, worlds: Sequence[World], seed: int, quick: bool
) -> None:
    """Measure the CPU time of jobs in `worlds`, one at a time, and add the results to `output`.

    Day 1 starts with an empty memory. Day 2 runs only if day 1 ends within the time limit.
    """
    for module in (room, planning):
        module.warm_up()
    rows, options = [], Options(seed=seed)
    _measure_cost(worlds[0], 1, None, options, 2.0)  # Also loads the simulator's kernels.
    for world in worlds:
        costs = output.results.setdefault("compute", {})[world.name] = []
        with tempfile.TemporaryDirectory() as directory, Store(Path(directory, "memory")) as store:
            for day in (1, 2):
                cost = _measure_cost(
                    world, day, store, options, _QUICK_TIME_LIMIT_S if quick else _TIME_LIMIT_S
                )
                costs.append(cost._asdict())
                columns = map(format, cost, ("d", ".0f", ".2f", ".3f", ".0f"))
                rows.append((world.name, f"{world.floor_map.free_m2:.0f}", *columns))
                if not store.list_rooms():
                    break
    header = ("Day", "Simulated s", "To first motion, s", "Longest repair, s", "Times real time")
    output.add_table("Compute, in CPU time", ("World", "m²", *header), rows)


def bench_kernels(
    output: ExperimentOutput, worlds: Sequence[World], seed: int, quick: bool
) -> None:
    """Time the routing kernels on the lattice of each of `worlds`, adding a table to `output`."""
    rows = []
    for world in worlds:
        costmap = build_map_costmap(world)
        lattice = costmap.lattice
        dock_state = int(lattice.find_nearest_states(costmap.field, np.array(world.dock[:2]))[0])
        if dock_state < 0:
            raise MtrlError(f"the robot has no room to leave the dock in {world.name}")
        ratios = benchmark_kernels(
            lattice.graph,
            lattice.move_times_s,
            dock_state,
            obstacle_count=9 if quick else 41,
            seed=seed,
        )
        output.results.setdefault("kernels", {})[world.name] = ratios._asdict()
        rows.append(
            (
                world.name,
                f"{lattice.find_reachable_states(dock_state).sum():,}",
                f"{ratios.backups_per_s / 1e6:.1f}",
                f"{ratios.backup_rate:.1f}",
                f"{ratios.queued_backup_rate:.1f}",
                f"{ratios.repair:.1f}",
                f"{ratios.route_repair:.1f}",
            )
        )
    header = (
        *("World", "States", "First sweep, million backups a second"),
        *("First sweep, over Python", "Queued sweep, over Python"),
        *("Repair of all, over SciPy", "Repair of the route, over SciPy"),
    )
    output.add_table("Routing kernels: how many times as quick", header, rows)


def build_map_costmap(world: World) -> Costmap:
    """Return the planner's costmap of `world` before the first scan."""
    robot, no_points = Options().robot, np.empty((0, 2))
    belief = RoomBelief(robot, world.floor_map, None, world.dock, Priors())
    empty_scan = DeskewedScan(0.0, no_points, no_points, np.empty(0))
    costmap = Costmap(robot, belief.integrate_scan(empty_scan, world.dock, 0.0, no_points))
    costmap.update_lattice()
    return costmap


def _measure_cost(
    world: World, day: int, store: Store | None, options: Options, limit_s: float
) -> ComputeCost:
    run = Lockstep(world, day, StoreClient(store), options)
    dock_pose, start_cpu_s = run.sim.pose, time.process_time()
    run.session.start_job(Request(world.name, world.get_day(day).errand or ""))
    first_motion_s, longest_tick_s, result = 0.0, 0.0, None
    while result is None and run.sim.time_s < limit_s:
        tick_start_s = time.process_time()
        result = run.tick()
        if first_motion_s and result is None:  # The last tick stores the session.
            longest_tick_s = max(longest_tick_s, time.process_time() - tick_start_s)
        elif not first_motion_s and (result or run.sim.pose != dock_pose):
            first_motion_s = time.process_time() - start_cpu_s
    real_time_factor = run.sim.time_s / (time.process_time() - start_cpu_s)
    return ComputeCost(day, run.sim.time_s, first_motion_s, longest_tick_s, real_time_factor)
