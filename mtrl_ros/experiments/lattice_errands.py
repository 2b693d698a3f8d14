"""Simplified errand simulation, about 30 times faster, for comparisons over many floors.

The robot's real door model and route selector make the decisions. But the robot moves along the
lattice at top speed, knows the carpets, meets no trolleys, and sees any door in line of sight.
"""

import math
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.experiments.compute import build_map_costmap
from mtrl_ros.experiments.variants import VARIANTS
from mtrl_ros.exploration.explorer import build_door_priors
from mtrl_ros.mapping.doors import DoorPriors
from mtrl_ros.mapping.statistics.door_log import DoorLog
from mtrl_ros.planning.routing.door_graph import MOVES_PER_VIEW, mark_visible_doors
from mtrl_ros.planning.routing.lookahead import TURN_BACK_S
from mtrl_ros.planning.routing.route_selector import RouteSelector
from mtrl_ros.sim.objects import Box
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.world import World


class ErrandCost(NamedTuple):
    """The time and planning effort of one errand."""

    time_s: float
    backups: int
    branches: int  # Number of lookahead branches.


def simulate_errands(world: World, variant_name: str) -> list[ErrandCost]:
    """Run all days of `world` with the variant `variant_name`. Each tall box of a day is a door."""
    variant, floor = VARIANTS[variant_name], _LatticeFloor(world)
    options = variant.apply_to(Options())
    observations, times = np.empty((0, len(floor.doors))), np.empty(0)
    errands = []
    for day_number, day in enumerate(world.days, 1):
        known, start_time = (
            (observations == 1).any(axis=0) & variant.uses_memory,
            world.get_start_time(day_number),
        )
        log = DoorLog(floor.get_door_cells(known), observations[:, known], times)
        priors = build_door_priors(options.explorer, log, day_number - 1, start_time)
        closed = np.array([door in [item.shape for item in day.objects] for door in floor.doors])
        goal = floor.find_state(world.places[str(day.errand)])
        errand, seen = floor.run_errand(
            priors, options.planner.lookahead_levels, known, closed, goal
        )
        errands.append(errand)
        observations = np.vstack((observations, np.where(seen, closed, np.nan)))
        times = np.r_[times, start_time or math.nan]
    return errands


class _LatticeFloor:
    """A world's lattice, with its carpets and doors."""

    def __init__(self, world: World) -> None:
        self._costmap = costmap = build_map_costmap(world)
        self._lattice = lattice = costmap.lattice
        for item in world.fixed:
            if item.kind == "slow" and isinstance(item.shape, Box):
                lattice.move_times_s[self._find_states_in_box(item.shape, 0.0)] /= item.speed
        shapes = {item.shape for day in world.days for item in day.objects if item.kind == "tall"}
        self.doors = sorted(shape for shape in shapes if isinstance(shape, Box))
        self._door_masks = np.array(
            [self._find_states_in_box(door, costmap.field.min_clearance_m) for door in self.doors]
        )
        self._door_masks = self._door_masks.reshape(-1, len(lattice.positions))
        self._door_centres = np.array([door[:2] for door in self.doors], float).reshape(-1, 2)
        self._dock_state = self.find_state(world.dock[:2])

    def find_state(self, point: tuple[float, ...]) -> int:
        return int(self._lattice.find_nearest_states(self._costmap.field, np.array(point))[0])

    def get_door_cells(self, doors: Mask) -> Floats:
        usable = self._lattice.clearance_m >= self._costmap.field.min_clearance_m
        door_indices, states = np.nonzero(self._door_masks[doors] & usable)
        return np.column_stack((door_indices, self._lattice.centres[states]))

    def run_errand(
        self, priors: DoorPriors, levels: int, known: Mask, closed: Mask, goal: int
    ) -> tuple[ErrandCost, Mask]:
        """Drive from the dock to `goal`, and return the cost and the mask of the doors seen."""
        lattice, selector = self._lattice, RouteSelector(self._costmap, priors, levels)
        moves_s, state, time_s = lattice.move_times_s.copy(), self._dock_state, 0.0
        seen = self._find_visible_doors(state)
        while state != goal:
            moves_s[self._door_masks[seen & closed].any(axis=0)] = np.inf
            selector.observations.door_states = np.where(seen, closed, np.nan)[known]
            route = selector.select_route(moves_s, state, goal).route
            if not len(route):
                raise MtrlError(f"no route from state {state} to the errand's goal {goal}")
            for step, next_state in enumerate(route[1:].tolist()):
                time_s += float(moves_s[state][lattice.graph.successors[state] == next_state][0])
                state = next_state
                if step % MOVES_PER_VIEW == 0:
                    newly_seen = self._find_visible_doors(state) & ~seen
                    seen |= newly_seen
                    if (newly_seen & (known | closed)).any():
                        blocking = newly_seen & closed & self._door_masks[:, route].any(axis=1)
                        time_s += TURN_BACK_S * blocking.any()
                        selector.is_diverted |= bool((blocking & ~known).any())
                        break
        return ErrandCost(time_s, selector.backups, selector.branches), seen

    def _find_visible_doors(self, state: int) -> Mask:
        seen = np.zeros(len(self.doors), bool)
        mark_visible_doors(
            self._costmap.field, self._lattice.positions[state], self._door_centres, seen
        )
        return seen

    def _find_states_in_box(self, box: Box, margin_m: float) -> Mask:
        local = np.abs(
            Pose(box.x, box.y, box.yaw).inverse().transform_points(self._lattice.positions)
        )
        return np.asarray(
            (local < (box.width / 2 + margin_m, box.height / 2 + margin_m)).all(axis=1)
        )
