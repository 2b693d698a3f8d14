"""Tests jobs over named areas in the lockstep simulation."""

from dataclasses import replace

import numpy as np
import pytest
from lockstep_helpers import make_lockstep, run_for, simulate_day
from rooms import make_box, make_room
from wing import (
    HALL_M,
    ROOM_WIDTH_M,
    make_door,
    make_rectangle,
    make_wing,
    make_wing_areas,
    submit_clean,
)

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.area import Access, Area, LanePattern, Rules
from mtrl_ros.common.records.session import JobState
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.mapping.update import INFERRED_COST
from mtrl_ros.planning.settings import PlannerSettings
from mtrl_ros.sim.options import Options


def run_and_record(run, until=lambda: False):
    """Tick until the job ends or `until()` is true.

    Return the summary or None, rows of (x, y, yaw, tool_on), and the areas in the order visited.
    """
    rows, area_order, result = [], [], None
    while not (result or until()):
        assert run.sim.time_s < 600
        result = run.tick()
        rows.append((*run.sim.pose, run.sim.tool_on))
        if (name := run.queue.get_state().area) and name not in area_order[-1:]:
            area_order.append(name)
    return result and result.record.summary, np.array(rows), area_order


def get_area_outcomes(summary):
    return {area.name: (area.outcome, area.cause) for area in summary.areas}


def test_closed_room_is_deferred_retried_reported_and_cleaned_on_resume(store):
    world = make_wing(3, days=[(make_door(201), make_door(203))])
    door_201, door_203 = world.get_day(1).objects
    store.set_areas("room", make_wing_areas(3))
    run, _ = submit_clean(world, store, areas=("201-203",), in_order=True)
    first_order = run_and_record(run, lambda: run.sim.pose.y > HALL_M + 0.5)[2]
    run.sim.remove_object(door_201)
    _, early_rows, area_order = run_and_record(run, lambda: run.sim.pose.x < ROOM_WIDTH_M - 0.3)
    run.sim.add_object(make_door(202))  # Room 202 is already done and must remain so.
    summary, rows, last_order = run_and_record(run)
    assert list(dict.fromkeys([*first_order[-1:], *area_order, *last_order])) == ["202", "201"]
    rows = np.vstack((early_rows, rows))
    assert summary.outcome == "partial"
    assert "203: the way in is shut" in summary.reason
    assert get_area_outcomes(summary) == {
        "201": ("done", ""),
        "202": ("done", ""),
        "203": ("missed", "blocked"),
    }
    assert not rows[rows[:, 1] < HALL_M - 0.15, 3].any()
    assert rows[:, 0].max() > 2.2 * ROOM_WIDTH_M  # The robot inspected the door of 203.
    assert store.load_summaries("room")[0].areas == summary.areas

    run.sim.remove_object(door_203)
    run.queue.resume()
    summary, rows, _ = run_and_record(run)
    assert (summary.outcome, get_area_outcomes(summary)) == ("done", {"203": ("done", "")})
    assert rows[rows[:, 3] > 0, 0].min() > 2 * ROOM_WIDTH_M


def test_room_whose_door_opens_during_return_is_cleaned(store):
    store.set_areas("room", make_wing_areas(2))
    run, _ = submit_clean(make_wing(2, days=[(make_door(202),)]), store, areas=("202",))
    run_and_record(run, lambda: run.session.metrics.progress.phase == "returning")
    run.sim.remove_object(make_door(202))
    assert get_area_outcomes(run_and_record(run)[0]) == {"202": ("done", "")}


def test_robot_released_from_closed_room_continues_with_other_areas(store):
    store.set_areas("room", make_wing_areas(2))
    options = Options(planner=PlannerSettings(patience_s=4.0))
    run, _ = submit_clean(make_wing(2), store, options, areas=("201", "202"), in_order=True)
    run_and_record(run, lambda: run.sim.pose.y > HALL_M + 0.6)
    run.sim.add_object(make_door(201))
    run_and_record(run, lambda: run.session.metrics.progress.reason.cause == "shut_in")
    run.sim.remove_object(make_door(201))
    summary = run_and_record(run)[0]
    assert (summary.outcome, set(get_area_outcomes(summary).values())) == ("done", {("done", "")})


def test_room_whose_door_tends_to_close_is_scheduled_first(store):
    world = make_wing(2)
    store.set_areas("room", make_wing_areas(2))
    first_areas = []
    for _ in range(2):
        run, _ = submit_clean(world, store, areas=("201", "202"))
        first_areas.append(run_and_record(run, lambda run=run: run.sim.time_s > 2)[2][0])
        if len(first_areas) == 1:
            other = {"201": 202, "202": 201}[first_areas[0]]
            run.sim.add_object(make_door(other))
            run_and_record(run)
    assert first_areas[1] == str(other)


def test_second_pass_is_perpendicular_to_first_and_resumes_after_reboot(store, tmp_path):
    world, directory = make_room(2.4, 1.9), tmp_path / "robot"
    store.set_areas(
        "room", [Area("lobby", make_rectangle(-1, -1, 4, 4), Rules(lanes=LanePattern.STRAIGHT))]
    )
    run, _ = submit_clean(
        world, store, directory=directory, areas=("Lobby",), rules=Rules(passes=2)
    )
    first = run_and_record(run, lambda: any(area.passes for area in run.queue.get_state().areas))[1]
    pass_s = run.sim.time_s
    second = run_and_record(run, lambda: run.sim.time_s > 1.6 * pass_s)[1]
    run.session.pause()
    run_for(run, 1)

    rebooted = make_lockstep(
        replace(world, dock=run.sim.pose), 1, StoreClient(store, directory), Options(), places={}
    )
    rebooted.queue.resume()
    summary, rest, _ = run_and_record(rebooted)
    assert [(area.outcome, area.passes) for area in summary.areas] == [("done", 2)]
    assert rebooted.sim.time_s < 0.8 * pass_s

    def compute_heading_fractions(rows):
        inner = rows[
            (np.abs(rows[:, :2] - (1.2, 0.95)) < (0.6, 0.35)).all(axis=1) & (rows[:, 3] > 0)
        ]
        return (np.abs(np.sin(inner[:, 2])) < 0.05).mean(), (
            np.abs(np.cos(inner[:, 2])) < 0.05
        ).mean()

    along, across = compute_heading_fractions(first)
    assert along > 0.5 > 0.15 > across
    along, across = compute_heading_fractions(np.vstack((second, rest)))
    assert across > 0.5 > 0.15 > along


def test_area_rules_apply_to_whole_floor_clean_and_update_immediately(store):
    store.set_areas("room", make_wing_areas(2, hall=Rules(access=Access.CROSS)))
    run, _ = submit_clean(make_wing(2), store)
    before = run_and_record(run, lambda: run.sim.pose.y > HALL_M + 0.5)[1]
    other = "r202" if run.sim.pose.x < ROOM_WIDTH_M else "r201"
    rules = {"hall": Rules(access=Access.CROSS), other: Rules(access=Access.KEEP_OUT)}
    store.set_areas("room", make_wing_areas(2, **rules))
    run.session.on_areas_changed("room")
    summary, rows, _ = run_and_record(run)
    rows = np.vstack((before, rows))
    assert summary.outcome == "done"
    assert np.ptp(rows[rows[:, 1] > HALL_M, 0]) < ROOM_WIDTH_M
    assert not rows[rows[:, 1] < HALL_M, 3].any()
    assert [area.outcome for area in summary.areas] == ["done"]


@pytest.mark.parametrize("rules", [Rules(), Rules(lanes=LanePattern.STRAIGHT)])
def test_zone_clean_reports_only_fully_contained_areas(store, rules):
    store.set_areas("room", make_wing_areas(2, hall=rules))
    run, _ = submit_clean(
        make_wing(2), store, zone=make_rectangle(0, HALL_M - 0.3, ROOM_WIDTH_M, 3)
    )
    summary = run_and_record(run)[0]
    assert (summary.outcome, get_area_outcomes(summary)) == ("done", {"201": ("done", "")})


@pytest.mark.parametrize(
    ("request_", "error"),
    [
        ({"areas": ("230",)}, "no area '230'; there are 201, 202, hall"),
        ({"areas": ("300-310",)}, "no area '300-310'"),
        ({"areas": ("202",)}, "has the rule `access: keep_out`"),
        ({"room": "Hall"}, r"leave `room` empty and give `areas: \['Hall'\]`"),
        ({"areas": ("201",), "zone": make_rectangle(0, 0, 1, 1)}, "a zone or areas, not both"),
        ({"rules": Rules(access=Access.CLEAN)}, "needs the names"),
        ({"room": "elsewhere", "due": True}, "needs areas to choose from"),
    ],
)
def test_invalid_request_is_rejected_with_suggested_fix(store, request_, error):
    store.set_areas("room", make_wing_areas(2, r202=Rules(access=Access.KEEP_OUT)))
    run = make_lockstep(make_wing(2), 1, StoreClient(store), Options())
    with pytest.raises(MtrlError, match=error):
        run.session.start_job(Request(**{"room": "room"} | request_))
    assert run.session.state is JobState.IDLE
    assert list(store.list_rooms()) == ["room"]


@pytest.mark.parametrize("gap_m", [0.47, 0.33])
def test_bay_blocked_only_by_inferred_obstacles_gets_limited_attempts(gap_m):
    runners = [
        make_box("low", 1.4 + side * (gap_m + 0.04) / 2, 1.35, 0.04, 0.5) for side in (-1, 1)
    ]
    options = Options(areas=(Area("all", make_rectangle(-0.1, -0.1, 2.3, 1.7)),))
    played = simulate_day(make_room(2.2, 1.6, days=[runners]), 1, None, options)
    assert get_area_outcomes(played.summary) == {"all": ("done", "")}
    assert played.truth.compute_area_scores()["all"].coverage >= 0.97
    assert played.score.bumps < 10


def test_enclosed_region_behind_false_obstacle_hypothesis_is_cleaned(store):
    store.set_areas("room", (Area("all", make_rectangle(-0.1, -0.1, 3.1, 2.1)),))
    run, _ = submit_clean(
        make_room(3.0, 2.0, mapped=[make_box("tall", 2.35, 1.65, 0.1, 0.7)]), store
    )
    run_and_record(run, lambda: run.backend.perception.belief)
    contacts = run.backend.perception.belief._contacts
    contacts.put_disc("gone", np.array([2.7, 1.3]), 0.1, INFERRED_COST)
    summary, rows, _ = run_and_record(run)
    assert get_area_outcomes(summary) == {"all": ("done", "")}
    assert np.hypot(*(rows[:, :2] - (2.7, 1.75)).T).min() < 0.15
