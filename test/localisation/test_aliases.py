"""Poses that a nearly symmetric room makes hard to distinguish."""

import math
from dataclasses import replace

import pytest
from lockstep_helpers import make_idle_robot, run_for, start_cleaning
from rooms import make_box, make_disc, make_room
from soak import SoakScenario
from soak_localisation import check_carry_is_detected

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.sensing import TrackingState
from mtrl_ros.jobs.request import Request
from mtrl_ros.parameters.lockstep import load_options

REALISTIC = load_options("realistic")
FRAME = Pose(0.2, -0.1, 0.3)
WIDTH_M, HEIGHT_M = 4.0, 3.0
CABINETS = {
    "corner": make_box("tall", 3.65, 2.75, 0.7, 0.5),
    "wall": make_box("tall", 3.0, 0.2, 0.8, 0.4),
    "free_standing": make_box("tall", 3.1, 2.2, 0.6, 0.4),
}


def create_room(mapped=(), fixed=None):
    """The dock is 0.5 m from the centre, and so 1 m from its alias."""
    world = make_room(WIDTH_M, HEIGHT_M, mapped=mapped, fixed=fixed, frame=FRAME)
    return replace(world, dock=FRAME.compose(Pose(1.5, 1.5)))


def rotate_about_centre(pose):
    half_turn = FRAME.compose(Pose(WIDTH_M, HEIGHT_M, math.pi)).compose(FRAME.inverse())
    return half_turn.compose(pose)


def get_tracking(run):
    return run.backend.perception.corrected_pose.tracking


def measure_wrong_pose_s(run, duration_s):
    """For how much of `duration_s` the tracking is good while the pose is wrong."""
    wrong_s, end_s = 0.0, run.sim.time_s + duration_s
    while (start_s := run.sim.time_s) < end_s:
        run.tick()
        if get_tracking(run) is TrackingState.GOOD and not run.pose.is_near(run.sim.pose, 0.3, 0.3):
            wrong_s += run.sim.time_s - start_s
    return wrong_s


@pytest.mark.parametrize("cabinet", CABINETS)
@pytest.mark.parametrize("offset", [Pose(), Pose(0.15, 0.1), Pose(-0.4, 0.3, 0.15)])
def test_pose_is_rejected_after_a_carry_to_its_alias(cabinet, offset):
    run = start_cleaning(create_room([CABINETS[cabinet]]), REALISTIC)
    run_for(run, 1)
    run.sim.carry(rotate_about_centre(run.sim.pose).compose(offset))
    assert measure_wrong_pose_s(run, 7) < 1.5
    with pytest.raises(MtrlError, match=r"lost.*turned by -?1[78]\d°"):
        run.session.resume()
    run.sim.jump(Pose())
    run_for(run, 2)
    run.session.resume()
    assert run.pose.is_near(run.sim.pose, 0.05, 0.05)


def test_pose_is_rejected_after_a_carry_along_walls_that_still_fit():
    world = replace(
        make_room(5.4, 3.0, mapped=[make_box("tall", 5.1, 2.75, 0.6, 0.5)]), dock=Pose(2.2, 1.5)
    )
    run = make_idle_robot(world, REALISTIC)
    run_for(run, 1)
    run.sim.carry(Pose(3.2, 1.5))
    assert measure_wrong_pose_s(run, 5) < 1.5


@pytest.mark.parametrize("offset", [Pose(-0.45, 0.45), Pose(0.55, 0.0), Pose(0.4, 0.3)])
def test_ambiguous_pose_after_a_carry_is_not_good_until_the_localiser_confirms_it(offset):
    run = make_idle_robot(
        create_room(), replace(REALISTIC, amcl=replace(REALISTIC.amcl, amcl_error_m=0.0))
    )
    run_for(run, 1)
    run.sim.carry(rotate_about_centre(run.sim.pose.compose(offset)))
    assert measure_wrong_pose_s(run, 7) < 0.3
    assert "more than one pose" in run.backend.perception.corrected_pose.reason
    run.sim.jump(Pose())
    run_for(run, 2)
    assert get_tracking(run) is TrackingState.GOOD
    assert run.pose.is_near(run.sim.pose, 0.05, 0.05)


def create_two_rooms():
    """The partition halves the floor, so only its door distinguishes a pose from its alias."""
    walls = [make_box("tall", 1.5, 0.1, 0.1, 0.2), make_box("tall", 1.5, 1.45, 0.1, 1.1)]
    return make_room(3.0, 2.0, mapped=walls, frame=FRAME)


def test_door_in_a_thin_partition_contradicts_the_alias():
    run = make_idle_robot(create_two_rooms())
    run_for(run, 1)
    run.sim.carry(FRAME.compose(Pose(2.6, 1.6, math.pi)))
    assert measure_wrong_pose_s(run, 3) < 1.5


@pytest.mark.parametrize(
    "seed", [4, 74, 160], ids=["wall_missing", "carried_into_a_drawn_block", "scan_in_mid_carry"]
)
def test_carry_is_detected_on_floors_of_the_soak_test(seed, store):
    scenario = SoakScenario(seed, store)
    assert check_carry_is_detected(scenario.floor, scenario.options)


def test_door_that_shuts_and_opens_does_not_contradict_the_pose():
    run = start_cleaning(create_two_rooms(), REALISTIC)
    door = make_box("tall", *FRAME.compose(Pose(1.5, 0.55))[:2], 0.05, 0.7, FRAME.yaw)
    for change_door in [run.sim.add_object, run.sim.remove_object] * 2:
        change_door(door)
        for _ in range(20):
            assert run.tick() is None
            assert get_tracking(run) is TrackingState.GOOD


def test_short_push_in_a_symmetric_room_does_not_end_the_job():
    run = start_cleaning(create_room(), REALISTIC)
    run_for(run, 1)
    run.sim.carry(run.sim.pose.compose(Pose(0.1, 0.2, 0.2)))
    assert run_for(run, 5) is None
    assert run.pose.is_near(run.sim.pose, 0.05, 0.05)


def test_alias_is_not_accepted_from_the_outside_localiser():
    run = make_idle_robot(create_room([CABINETS["corner"]]), REALISTIC)
    alias = rotate_about_centre(run.sim.pose)
    run.sim.jump(Pose(alias.x - run.sim.pose.x, alias.y - run.sim.pose.y, math.pi))
    assert measure_wrong_pose_s(run, 4) == 0
    run.sim.carry(alias)
    run.sim.jump(Pose(run.pose.x - alias.x, run.pose.y - alias.y, math.pi))
    run_for(run, 4)
    with pytest.raises(MtrlError, match="lost"):
        run.session.start_job(Request("room"))


@pytest.mark.parametrize(
    "fixed",
    [
        [],
        [make_box("tall", 1.6, 2.75, 0.7, 0.5)],
        [CABINETS["corner"], make_box("tall", 0.35, 0.25, 0.7, 0.5)],
    ],
    ids=["removed", "moved", "duplicated_at_the_alias"],
)
def test_changed_furniture_and_a_person_do_not_contradict_the_pose(fixed):
    run = start_cleaning(create_room([CABINETS["corner"]], fixed), REALISTIC)
    run_for(run, 1)
    run.sim.add_object(make_disc("tall", *FRAME.compose(Pose(0.5, 0.7))[:2], 0.2))
    for _ in range(200):
        assert run.tick() is None
        assert get_tracking(run) is TrackingState.GOOD
