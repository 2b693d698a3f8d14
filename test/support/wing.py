"""A corridor with small rooms along one side, and its areas."""

from dataclasses import replace

import numpy as np
from lockstep_helpers import make_lockstep
from rooms import make_box, make_room

from mtrl_ros.common.records.area import Area
from mtrl_ros.jobs.queue import PendingGoal
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.sim.options import Options

ROOM_WIDTH_M, HALL_M, ROOM_DEPTH_M, DOOR_M = 1.5, 0.9, 1.2, 0.8


def make_rectangle(left, bottom, right, top):
    return np.array([(left, bottom), (right, bottom), (right, top), (left, top)], float)


def make_door(number):
    """Return the closed door of room `number`, which counts from 201."""
    return make_box("tall", (number - 200.5) * ROOM_WIDTH_M, HALL_M + 0.05, DOOR_M + 0.1, 0.04)


def make_wing(room_count=2, days=((),), dirt=()):
    stub_m, top_m, walls = (ROOM_WIDTH_M - DOOR_M) / 2, HALL_M + 0.1 + ROOM_DEPTH_M, []
    for x in np.arange(room_count + 1) * ROOM_WIDTH_M:
        walls.append(make_box("tall", x, HALL_M + 0.05, 2 * stub_m, 0.1))
        if 0 < x < room_count * ROOM_WIDTH_M:
            walls.append(make_box("tall", x, (HALL_M + top_m) / 2, 0.1, top_m - HALL_M))
    return make_room(room_count * ROOM_WIDTH_M, top_m, mapped=walls, days=days, dirt=dirt)


def make_wing_areas(room_count=2, **rules):
    """Return the areas of the wing. `rules` are keyed by name: `r201=Rules()` or `hall=Rules()`."""
    split_m, top_m = HALL_M + 0.05, HALL_M + 0.2 + ROOM_DEPTH_M
    areas = [Area("hall", make_rectangle(-0.1, -0.1, room_count * ROOM_WIDTH_M + 0.1, split_m))]
    areas += [
        Area(
            f"{201 + index}",
            make_rectangle(index * ROOM_WIDTH_M, split_m, (index + 1) * ROOM_WIDTH_M, top_m),
        )
        for index in range(room_count)
    ]
    by_name = {name.removeprefix("r"): area_rules for name, area_rules in rules.items()}
    return tuple(replace(area, rules=by_name.get(area.name, area.rules)) for area in areas)


def submit_clean(world, store, options=None, day=1, directory=None, **request):
    """Return a robot one tick after a clean request, and the list that will receive its result."""
    run, results = (
        make_lockstep(world, day, StoreClient(store, directory), options or Options()),
        [],
    )
    run.queue.submit_goal(PendingGoal(Request(world.name, **request), results.append))
    run.tick()
    return run, results
