"""Tests errands in closed loop: doors, carpets, exploration and unreachable goals."""

import math
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.robot import Robot
from mtrl_ros.experiments.floors import rasterise_map
from mtrl_ros.exploration.explorer import ExplorerSettings
from mtrl_ros.mapping.doors import compute_door_centres
from mtrl_ros.mapping.statistics.door_log import DoorLog
from mtrl_ros.memory.records import Outcome
from mtrl_ros.report.page import write_report
from mtrl_ros.sim.objects import Box, Day, Disc, WorldObject
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.run import play, play_day
from mtrl_ros.sim.world import World


def make_tall_box(*box):
    return WorldObject("tall", Box(*box))


# A corridor 1 m wide around a block. The left route to the goal is 6 m, the right one 13 m.
WALLS = (
    *(make_tall_box(4, y, 8.2, 0.1) for y in (-0.05, 4.05)),
    *(make_tall_box(x, 2, 0.1, 4.2) for x in (-0.05, 8.05)),
    make_tall_box(4, 2, 6, 2),
)
DOCK, GOAL = Pose(3.0, 0.5, math.pi / 2), (2.0, 3.5)
LEFT_DOOR, RIGHT_DOOR = make_tall_box(0.5, 2.4, 1, 0.06), make_tall_box(7.5, 2.4, 1, 0.06)
CARPET = WorldObject("slow", Box(0.7, 2, 1.4, 4), 0.25)


def make_ring_world(*days, mapped=(), goal=GOAL):
    """Return the ring corridor, with an errand to `goal` for each list of objects in `days`."""
    floor_map = rasterise_map(WALLS, GridWindow(0.05, -10, -10, 100, 180), DOCK)
    for obj in mapped:
        x, y, width, height, _ = obj.shape
        centres = floor_map.compute_centres(*np.indices(floor_map.cells.shape))
        depths_m = ((width / 2, height / 2) - np.abs(centres - (x, y))).min(axis=-1)
        floor_map.cells[depths_m >= 0] = 100
        floor_map.cells[depths_m > 0.1] = -1  # a lidar maps only the outline
    days = tuple(Day(tuple(objects), errand="goal") for objects in days)
    return World("ring", floor_map, DOCK, {"goal": goal}, None, WALLS, days)


def classify_route(played):
    """Return "left", "right", or "look" for the right route after inspecting the left door."""
    xs = played.trajectory[:, 1]
    assert played.summary.outcome is Outcome.DONE, played.summary.reason
    assert played.score.end_error_m < 0.1 and played.score.bumps == 0
    return "left" if xs.max() < 7 else "look" if xs.min() < 1.5 else "right"


@pytest.mark.long
def test_closed_door_is_rechecked_occasionally_and_used_once_it_stays_open(store):
    world = make_ring_world(*[[LEFT_DOOR]] * 4, *[[]] * 8)
    assert [classify_route(played) for played in play(world, 4, store)] == ["look", *["right"] * 3]
    # The stored values exclude the exploration bonus: they equal the detour's time on every day.
    values = store.recall("ring").values["goal"]
    dock = values.window.compute_indices(np.array(DOCK[:2]))
    assert values.mean[dock].min() == pytest.approx(11.6 / Robot().max_speed_m_s, rel=0.05)
    assert values.deviation[dock].max() < 1
    routes = [classify_route(played) for played in play(world, 7, store)]
    assert set(routes[routes.index("left") :]) == {"left"} and routes.count("left") >= 2


def test_door_stored_as_closed_is_tried_when_no_other_route_exists(store):
    world = make_ring_world([LEFT_DOOR], [LEFT_DOOR], [RIGHT_DOOR])
    options = Options(explorer=ExplorerSettings(exploration="none"))
    *_, last = play(world, 3, store, options)
    assert last.summary.outcome is Outcome.DONE
    assert last.trajectory[:, 1].max() > 6  # The robot tried the usual route first.


def test_slow_carpet_is_stored_and_trolley_is_not_classified_as_door(store):
    trolley = WorldObject("tall", Disc(4.5, 0.2, 0.15))
    world = make_ring_world([CARPET, trolley])
    first, second = play(world, 2, store, Options(pose_noise_m=0.03))
    assert first.trajectory[:, 1].min() < 1 and classify_route(second) == "right"
    assert second.score.time_s < 0.85 * first.score.time_s
    assert np.nanmax(store.recall("ring").shut.mean) == 0


def test_corners_are_passed_with_clearance():
    played = play_day(make_ring_world([]), 1)
    gap_m = (
        make_ring_world([]).build_scene(1).compute_clearance_m(played.trajectory[:, 1:3]).min()
        - Robot().radius_m
    )
    assert classify_route(played) == "left" and gap_m > 0.08
    assert played.score.time_s < 1.15 * played.score.length_m / Robot().max_speed_m_s


def test_door_closed_in_map_is_treated_as_wall():
    assert classify_route(play_day(make_ring_world([], mapped=[LEFT_DOOR]), 1)) == "right"


def test_goal_under_removed_furniture_is_reached():
    assert (
        classify_route(play_day(make_ring_world([], mapped=[make_tall_box(*GOAL, 0.6, 0.6)]), 1))
        == "left"
    )


@pytest.mark.parametrize(
    "world",
    [
        make_ring_world([LEFT_DOOR, RIGHT_DOOR]),
        make_ring_world([LEFT_DOOR, RIGHT_DOOR], mapped=[LEFT_DOOR, RIGHT_DOOR]),
        make_ring_world([make_tall_box(*GOAL, 0.4, 0.4)]),
        make_ring_world([make_tall_box(*GOAL, 0.4, 0.4)], mapped=[make_tall_box(*GOAL, 0.4, 0.4)]),
        make_ring_world([], goal=(4.0, 2.0)),
        make_ring_world([], goal=(5.0, 0.08)),
        make_ring_world([], goal=(40.0, -9.0)),
    ],
    ids=["shut", "mapped", "new box", "mapped box", "in a block", "at a wall", "off the map"],
)
def test_unreachable_goal_is_reported(world):
    played = play_day(world, 1)
    assert played.summary.outcome is Outcome.FAILED
    assert "goal is unreachable" in played.summary.reason
    assert played.score.bumps == 0 and played.score.time_s < 120


def test_robot_waits_for_person_blocking_only_route():
    person, arrival_times_s = WorldObject("tall", Disc(0.5, 2.2, 0.25)), []

    def move_person(day, run):
        if not arrival_times_s and run.sim.pose.y > 1.2:
            run.sim.add_object(person)
            arrival_times_s.append(run.sim.time_s)
        if arrival_times_s and run.sim.time_s > arrival_times_s[0] + 10:
            run.sim.remove_object(person)

    world = make_ring_world([RIGHT_DOOR], mapped=[RIGHT_DOOR])
    played = play_day(world, 1, watch=move_person)
    assert classify_route(played) == "left" and played.score.length_m < 7
    assert played.score.time_s > play_day(world, 1).score.time_s + 5


@pytest.mark.long
def test_route_depends_on_time_of_day_and_report_explains_it(store, tmp_path):
    world = make_ring_world([], [LEFT_DOOR])
    times = (datetime(2027, 3, 1 + day // 2, 22 if day % 2 else 10) for day in range(14))
    days = (replace(world.get_day(day), starts=time) for day, time in enumerate(times, 1))
    played_days = list(play(replace(world, days=tuple(days)), 14, store))
    assert [classify_route(played) for played in played_days[-2:]] == ["left", "right"]
    write_report(store, ["ring"], tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    for text in (
        "met between 22:00 and 23:00",
        "Door 1 by weekday",
        "It chose the way with no unseen door",
    ):
        assert text in page


def test_clean_records_door_visible_from_dock(store):
    door = make_tall_box(1.6, 0.5, 0.06, 1)
    world = replace(make_ring_world([]), days=(Day((door,)),))
    play_day(world, 1, store, Options(time_budget_s=10))
    log = DoorLog.from_layers(store.recall("ring").layers.get)
    assert compute_door_centres(log.cells) == pytest.approx(np.array([[1.6, 0.5]]), abs=0.15)
    assert log.observations.tolist() == [[1]]
