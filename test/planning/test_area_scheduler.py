"""Tests `AreaScheduler` directly, on synthetic rooms."""

import math

import numpy as np
import pytest
from synthetic_rooms import (
    DOCK,
    make_area,
    make_area_job,
    make_router,
    make_two_room_update,
    make_update,
)

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.zone import Zone
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.planning.coverage.areas.area_scheduler import AreaScheduler
from mtrl_ros.planning.coverage.areas.floor import build_area_floors
from mtrl_ros.planning.coverage.tracker import CoverageTracker

START = np.array(DOCK[:2])
HALL = make_update(4.8, 1.4)
WEST, MIDDLE, EAST = (
    make_area("west", -0.1, 1.6),
    make_area("middle", 1.6, 3.2),
    make_area("east", 3.2, 4.9),
)


class Rig:
    """A scheduler for `job` in `room`, with the robot at `START`."""

    def __init__(self, room, job):
        self.costmap, self.router = make_router(room, job.dock)
        self.tracker = CoverageTracker(self.costmap, Zone.from_job(job))
        self.tracker.update_reachability(START)
        floors = build_area_floors(self.costmap, job, self.tracker.requested_cells)
        self.scheduler = AreaScheduler(
            self.costmap, self.router, self.tracker, job, floors, Priors()
        )
        self.scheduler.head = START[None]

    def clean_regions(self):
        """Record all cells of each region as driven. Return the areas' names and the regions."""
        names, regions = [], []
        for region in self.scheduler.iter_regions():
            points = region.window.compute_centres(*np.nonzero(region.cells))
            self.tracker.record_trail(points)
            self.scheduler.head = points.mean(axis=0, keepdims=True)
            names.append(self.scheduler.current.area.name)
            regions.append(region)
        return names, regions


def test_areas_are_ordered_from_robot_to_dock():
    rig = Rig(HALL, make_area_job(MIDDLE, EAST, WEST, dock=Pose(4.4, 0.4)))
    assert rig.clean_regions()[0] == ["west", "middle", "east"]
    assert rig.scheduler.current is None


def test_rank_overrides_fastest_order():
    rig = Rig(HALL, make_area_job(EAST, WEST, MIDDLE, in_order=True))
    assert rig.clean_regions()[0] == ["east", "west", "middle"]


def test_second_pass_follows_first_at_right_angle():
    rig = Rig(HALL, make_area_job(make_area("west", -0.1, 2.0, passes=2), EAST, in_order=True))
    names, (first, second, _) = rig.clean_regions()
    assert names == ["west", "west", "east"]
    assert first.is_parallel and second.is_parallel
    assert second.direction - first.direction == pytest.approx(math.pi / 2)


def test_area_behind_closed_door_is_deferred_until_door_opens():
    rig = Rig(make_two_room_update(np.inf), make_area_job(make_area("far", 1.65, 3.4), WEST))
    assert rig.clean_regions()[0] == ["west"]
    assert rig.scheduler.inspection.find_next_viewpoint(START) == pytest.approx(
        (1.4, 0.7), abs=0.15
    )
    assert not rig.scheduler.has_new_work()
    rig.costmap.apply_update(make_two_room_update())
    rig.router.update_values()
    rig.tracker.update_reachability(START)
    assert rig.scheduler.has_new_work()
    assert rig.clean_regions()[0][0] == "far"
    assert rig.scheduler.inspection.find_next_viewpoint(START) is None


def test_area_without_door_on_map_is_neither_scheduled_nor_inspected():
    rig = Rig(
        make_update(3.3, 1.4, walls=[(1.6, 0, 1.7, 1.4)]),
        make_area_job(make_area("far", 1.65, 3.4)),
    )
    assert rig.clean_regions()[0] == []
    assert rig.scheduler.inspection.find_next_viewpoint(START) is None
