"""Tests that the outcome `done` is accurate and that uncleaned floor is reported."""

import numpy as np
import pytest
from lockstep_helpers import make_idle_robot, run_for, simulate_day, simulate_days, start_cleaning
from rooms import make_box, make_disc, make_keepout_mask, make_room

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.floor import FloorState
from mtrl_ros.jobs.request import Request
from mtrl_ros.sim.objects import DirtPile
from mtrl_ros.sim.options import Options

WALL = make_box("tall", 1.4, 1.1, 0.1, 0.8)
DOOR = make_box("tall", 1.4, 0.35, 0.05, 0.7)
TWO_ROOMS = make_room(2.8, 1.5, mapped=[WALL])


def make_zone_request(left, bottom, right, top):
    corners = np.array([(left, bottom), (right, bottom), (right, top), (left, top)])
    return Request("room", zone=corners)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (make_zone_request(8, 8, 9, 9), "holds none of the floor"),
        (make_zone_request(0.5, 0.5, 0.5, 1.0), "holds none of the floor"),
        (make_zone_request(0.7, 0.9, 1.1, 1.3), "lies in a keepout"),
        (make_zone_request(1.8, 0.3, 2.5, 1.0), "shows no way into the zone"),
    ],
)
def test_uncleanable_zone_is_rejected(request_, cause):
    keepout = make_keepout_mask([make_box("tall", 0.9, 1.1, 0.5, 0.5)])
    run = make_idle_robot(make_room(2.8, 1.5, mapped=[WALL, DOOR]), Options(keepout=keepout))
    with pytest.raises(MtrlError, match=cause):
        run.session.start_job(request_)


def test_closed_room_is_reported_and_cleaned_on_resume(store):
    run = make_idle_robot(TWO_ROOMS, store=store)
    run.sim.add_object(DOOR)
    run_for(run, 1)
    run.session.start_job(Request("room"))
    first = run_for(run, 200)
    (part,) = (part for part in first.parts if part.state is FloorState.SHUT_OFF)
    assert first.outcome == "partial" and "is shut off" in first.reason
    assert part.x > 1.6 and part.area_m2 == pytest.approx(1.7, abs=0.3)
    assert first.coverage == pytest.approx(0.5, abs=0.06)
    assert store.load_summaries("room")[0].parts == first.parts
    run.sim.remove_object(DOOR)
    run.queue.resume()
    second = run_for(run, 200)
    assert second.outcome == "done" and second.coverage > 0.97
    assert second.time_s < 1.5 * first.time_s


def test_zone_behind_usually_closed_door_is_inspected(store):
    baffle = make_box("tall", 0.85, 0.45, 0.06, 0.9)  # it hides the door from the dock
    wall, door = (
        make_box("tall", 1.6, *geometry) for geometry in ((1.1, 0.1, 0.8), (0.35, 0.05, 0.7))
    )
    world = make_room(2.8, 1.5, mapped=[baffle, wall], days=[(door,)])
    simulate_day(world, 1, store)
    for is_closed, outcome in ((True, "partial"), (False, "done")):
        run = make_idle_robot(
            world if is_closed else make_room(2.8, 1.5, mapped=[baffle, wall]), store=store
        )
        run.session.start_job(make_zone_request(2.0, 0.3, 2.6, 1.0))
        summary = run_for(run, 100)
        assert (summary.outcome, summary.cleaned_m2 > 0) == (outcome, not is_closed)
        assert run.sim.get_trajectory()[:, 1].max() > 0.6


def test_new_furniture_is_not_reported_as_closed_room():
    played = simulate_day(make_room(2.6, 2.2, days=[(make_box("tall", 1.85, 1.5, 1.5, 1.4),)]), 1)
    assert played.summary.outcome == "done"
    assert played.summary.coverage == pytest.approx(played.score.coverage, abs=0.02)
    assert [part.state for part in played.summary.parts] == [FloorState.COVERED]


@pytest.mark.long
def test_large_obstacle_is_always_revalidated_and_assumed_small_one_is_reported(store):
    suitcase, shoe = make_box("low", 1.9, 1.4, 0.8, 0.5), make_box("low", 0.9, 1.2, 0.16, 0.16)
    days = list(
        simulate_days(make_room(3.0, 2.0, days=[(suitcase, shoe)] * 4 + [(shoe,)]), 5, store)
    )
    for played in days:
        assert played.summary.coverage == pytest.approx(played.score.coverage, abs=0.02)
    assert days[-1].score.coverage > 0.98
    assert any(part.state is FloorState.ASSUMED for day in days for part in day.summary.parts)


@pytest.mark.parametrize("blocked_s", [1, 25, 1000])
def test_doorway_blocked_by_pet_is_retried(blocked_s):
    run, pet = start_cleaning(TWO_ROOMS), make_disc("low", 1.4, 0.35, 0.16)
    run.sim.add_object(pet)
    while not run.session.metrics.stage_bumps:
        run.tick()
    if (summary := run_for(run, blocked_s)) is None:
        run.sim.remove_object(pet)
        summary = run_for(run, 200)
    assert summary.outcome == ("done" if blocked_s < 100 else "partial")
    assert (summary.coverage > 0.96) == (summary.cleaned_m2 > 3) == (blocked_s < 100)
    assert summary.bumps < 12


def test_low_obstacle_is_retained_across_pause():
    run = start_cleaning(make_room(2.2, 1.6, fixed=[make_box("low", 1.3, 0.8, 0.4, 0.4)]))
    while run.session.metrics.stage_bumps < 2:
        run.tick()
    run.queue.pause()
    run_for(run, 1)
    avoided = run.backend.perception.belief.get_occupancy().values == np.float32(0.6)
    run_for(run, 30)
    assert avoided.any()
    assert (run.backend.perception.belief.get_occupancy().values[avoided] > 0).all()


def test_every_time_limited_clean_targets_dirt_pile(store):
    dirt_piles = [DirtPile(1.0, 1.0, 0.4, 1.0), DirtPile(3.3, 1.3, 0.25, 10.0)]
    world = make_room(3.8, 1.8, dirt=dirt_piles, frame=Pose())
    simulate_day(world, 1, store)
    for played in simulate_days(world, 3, store, Options(time_budget_s=43)):
        assert played.score.dirt_share > 0.8 and played.score.time_s <= 43
