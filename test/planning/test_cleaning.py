"""Tests complete cleans in closed loop against the simulator's ground truth."""

import math
from dataclasses import replace

import numpy as np
import pytest
from external_data import compute_reference_score, load_public_map_index
from lockstep_helpers import simulate_day, simulate_days
from rooms import make_box, make_disc, make_room

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import FREE, OCCUPIED, OccupancyMap
from mtrl_ros.common.robot import Robot
from mtrl_ros.memory.records import Outcome
from mtrl_ros.sim.objects import Day, DirtPile
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.world import load_world


def assert_clean(played, min_coverage=0.98):
    assert played.summary.outcome is Outcome.DONE, played.summary.reason
    assert played.score.coverage >= min_coverage
    assert played.score.bumps_tall == 0
    assert played.score.end_error_m <= 0.05  # Maps from `make_room` can be half a cell off.


def assert_all_clean(days, *, mean_coverage, min_coverage):
    for played in days:
        assert_clean(played, min_coverage)
    assert np.mean([played.score.coverage for played in days]) >= mean_coverage


def compute_min_distance_m(played, point):
    return np.hypot(*(played.trajectory[:, 1:3] - point).T).min()


@pytest.mark.long
def test_real_slam_map_is_covered_faster_than_peer_baseline(tmp_path):
    row = load_public_map_index()["linorobot_house"]
    world = load_world(row["yaml"], start=Pose(float(row["start_x"]), float(row["start_y"])))
    reference = compute_reference_score(row["yaml"], 1, simulate_day(world, 1).trajectory, tmp_path)
    assert reference["violations"] == []
    assert reference["coverage"] >= 0.98
    assert reference["time_s"] <= 0.75 * 2.32 * reference["bound_s"]


@pytest.mark.parametrize("seed", range(8))
def test_gap_of_44_cm_is_passed_at_any_angle_and_offset(seed):
    rng = np.random.default_rng(seed)
    frame = Pose(*rng.uniform(-1, 1, 2), seed * math.pi / 16)
    thick_m = (0.05, 0.6)[seed % 2]
    wall = [make_box("tall", 1.4, 0.2, thick_m, 0.4), make_box("tall", 1.4, 1.02, thick_m, 0.36)]
    played = simulate_day(
        make_room(2.6, 1.2, mapped=wall, frame=frame), 1, options=Options(seed=seed)
    )
    assert_clean(played)
    assert compute_min_distance_m(played, frame.compose(Pose(2.3, 0.6))[:2]) < 0.3


@pytest.mark.parametrize(("gap_m", "yaw"), [(0.006, 0.0), (0.02, math.pi), (0.01, 1.0)])
def test_robot_leaves_and_returns_to_dock_against_wall(gap_m, yaw):
    dock = Pose(Robot().radius_m + gap_m, 0.8, yaw)
    played = simulate_day(replace(make_room(2.0, 1.6), dock=dock), 1)
    assert played.summary.outcome is Outcome.DONE, played.summary.reason
    assert played.score.coverage > 0.975
    assert played.score.end_error_m < 0.05
    assert math.cos(played.trajectory[-1, 3] - yaw) > 0.99


def test_walls_are_followed_at_3_to_5_cm():
    frame = Pose(0.013, 0.021, 0.3)
    played = simulate_day(make_room(3.0, 2.0, frame=frame), 1)
    x, y = frame.inverse().transform_points(played.trajectory[:, 1:3]).T
    gaps_m = np.min([x, 3 - x, y, 2 - y], axis=0) - Robot().radius_m
    assert gaps_m.min() > 0.025
    assert 0.03 < np.median(gaps_m[gaps_m < 0.08]) < 0.05


def test_floor_under_removed_mapped_furniture_is_cleaned():
    removed_furniture = [make_box("tall", 2.5, 1.6, 1.0, 0.8), make_box("tall", 1.3, 1.0, 0.6, 0.6)]
    assert_clean(simulate_day(make_room(3.0, 2.0, mapped=removed_furniture, fixed=()), 1))


@pytest.mark.long
def test_low_obstacles_are_learned_and_their_floor_is_cleaned_after_removal(store):
    objects = (make_box("low", 1.9, 1.1, 0.7, 0.4, 0.3),)
    days = list(simulate_days(make_room(3.0, 2.2, days=[objects] * 4 + [()] * 2), 6, store))
    assert np.mean([day.score.bumps for day in days[2:4]]) <= 0.4 * days[0].score.bumps
    for day in days:
        assert_clean(day, 0.975)


@pytest.mark.long
def test_moved_low_table_is_tracked_as_one_object(store):
    positions = [(1.6, 1.3), (1.6, 1.3), (1.6, 1.3), (1.85, 1.15), (1.45, 1.4)]
    days = [(make_box("low", *position, 0.8, 0.5),) for position in positions]
    *_, last = simulate_days(make_room(3.4, 2.6, days=days), 5, store)
    assert len(store.recall("room").objects) == 1
    assert_clean(last)


@pytest.mark.long
def test_stored_low_obstacle_never_blocks_errand(store):
    wall = [make_box("tall", 1.6, 1.2, 0.1, 1.0)]
    world = make_room(3.0, 1.7, mapped=wall, days=[(make_box("low", 1.5, 0.35, 0.3, 0.3),)] * 3)
    world = replace(world, places={"far": (2.5, 1.0)}, days=(*world.days, Day(errand="far")))
    *_, errand = simulate_days(world, 4, store)
    assert errand.summary.outcome is Outcome.DONE


def test_errands_do_not_revalidate_usually_present_obstacle(store):
    world = make_room(3.6, 1.8, fixed=[make_box("low", 1.8, 0.4, 0.3, 0.3)])
    world = replace(world, places={"far": (3.2, 0.4)}, days=(Day(errand="far"),))
    bumps = [day.score.bumps for day in simulate_days(world, 12, store)]
    assert bumps[0] > 0
    assert sum(bumps[2:]) == 0


@pytest.mark.long
def test_chair_base_is_predicted_at_current_pole_position(store):
    positions = [(1.6, 1.2), (2.0, 1.0), (1.4, 1.4)]
    chairs = [
        (make_disc("low", *position, 0.28), make_disc("tall", *position, 0.03))
        for position in positions
    ]
    days = list(simulate_days(make_room(3.0, 2.4, days=chairs), 3, store))
    assert [day.score.bumps for day in days] == [1, 0, 0]
    for day in days:
        assert_clean(day)


@pytest.mark.long
def test_chair_base_is_reestimated_after_pole_is_seen_from_all_sides():
    chair = (make_disc("low", 1.6, 1.2, 0.28), make_disc("tall", 1.6, 1.2, 0.03))
    world = make_room(3.0, 2.4, days=[chair])
    days = [simulate_day(world, 1, options=Options(seed=seed)) for seed in range(5)]
    bumps = [played.score.bumps for played in days]
    assert np.mean(bumps) <= 1.5
    assert max(bumps) <= 2
    assert_all_clean(days, mean_coverage=0.99, min_coverage=0.98)


def test_usually_closed_door_is_passed_when_open(store):
    wall = [make_box("tall", 1.6, 1.3, 0.1, 1.0)]
    closed_door = (make_box("tall", 1.6, 0.4, 0.06, 0.8),)
    days = list(
        simulate_days(
            make_room(3.0, 1.8, mapped=wall, days=[closed_door, closed_door, closed_door, ()]),
            4,
            store,
        )
    )
    assert [day.summary.outcome for day in days[:3]] == [Outcome.PARTIAL] * 3
    assert_clean(days[3])


@pytest.mark.long
def test_pose_noise_causes_no_bumps():
    world = make_room(4.0, 2.5, mapped=[make_box("tall", 2.0, 1.3, 0.8, 0.5, 0.4)])
    days = [
        simulate_day(world, 1, options=Options(pose_noise_m=0.03, seed=seed)) for seed in range(3)
    ]
    assert_all_clean(days, mean_coverage=0.985, min_coverage=0.98)


@pytest.mark.parametrize(
    "robot",
    [
        Robot(0.11, 0.16, 0.08, 0.22, 2.8, 0.5, 3.0),
        Robot(0.3, 0.6, 0.22, 0.5, 1.2, 0.6, 2.5),
    ],
)
def test_robots_of_other_sizes_complete_clean(robot):
    world = make_room(3.0, 2.4, mapped=[make_box("tall", 2.0, 2.1, 0.8, 0.6)])
    assert_clean(simulate_day(world, 1, options=Options(robot=robot)))


@pytest.mark.long
def test_dirt_first_and_time_budget_prioritise_dirty_floor(store):
    world = make_room(5.0, 3.0, dirt=[DirtPile(4.2, 2.2, 0.3, 5.0), DirtPile(2.5, 1.5, 3.0, 1.0)])
    simulate_day(world, 1, store)
    first = simulate_day(world, 1, store, Options(dirt_first=True))
    assert_clean(first)
    assert first.score.dirt70_s < 0.4 * first.score.bound_s
    time_limited = simulate_day(world, 1, store, Options(time_budget_s=80))
    assert time_limited.score.time_s <= 80
    assert time_limited.score.end_error_m <= 0.05
    assert time_limited.score.dirt_share > 0.85 > time_limited.score.coverage


def test_keepout_zone_is_never_entered():
    keepout = OccupancyMap(np.full((16, 16), OCCUPIED, np.int8), 0.05, Pose(1.2, 0.8))
    played = simulate_day(make_room(3.0, 2.4), 1, options=Options(keepout=keepout))
    beyond = np.abs(played.trajectory[:, 1:3] - (1.6, 1.2)) - 0.4
    assert np.hypot(*beyond.clip(0).T).min() > Robot().radius_m
    assert played.summary.coverage > 0.97


@pytest.mark.long
def test_floor_with_several_sections_is_completed():
    walls = [make_box("tall", x, 3.5, 0.1, 5.0) for x in (4.0, 8.0)]
    world = make_room(12.0, 6.0, mapped=walls)
    assert (world.floor_map.cells == FREE).sum() * 0.05**2 > 60
    played = simulate_day(world, 1)
    assert_clean(played, 0.985)
    assert played.score.time_s < 1.4 * played.score.bound_s


@pytest.mark.parametrize("seed", range(4))
def test_floor_vacated_by_person_is_cleaned_later(seed):
    person = make_disc("tall", 1.9, 1.0, 0.2)

    def on_tick(_, run):
        if round(run.sim.time_s * 10) == 15:
            run.sim.add_object(person)
        if round(run.sim.time_s * 10) == 250 + 115 * seed:
            run.sim.remove_object(person)

    played = simulate_day(make_room(3.0, 2.0), 1, options=Options(seed=seed), watch=on_tick)
    assert_clean(played)
    assert compute_min_distance_m(played, person.shape[:2]) < 0.17


def test_robot_waits_for_person_in_only_doorway():
    wall = [make_box("tall", 1.2, 1.3, 0.1, 1.0)]
    person = make_disc("tall", 1.2, 0.4, 0.2)

    def on_tick(_, run):
        if round(run.sim.time_s * 10) == 10:
            run.sim.add_object(person)
        if round(run.sim.time_s * 10) == 350:
            run.sim.remove_object(person)

    assert_clean(simulate_day(make_room(3.0, 1.8, mapped=wall), 1, watch=on_tick))


def test_robot_retraces_path_through_gap_that_narrowed():
    wall = [make_box("tall", 1.4, 0.2, 0.1, 0.4), make_box("tall", 1.4, 1.32, 0.1, 0.96)]
    slivers = [make_box("tall", 1.4, y, 0.1, 0.048) for y in (0.4, 0.84)]

    def on_tick(_, run):
        while run.sim.pose.x > 2.4 and slivers:
            run.sim.add_object(slivers.pop())

    played = simulate_day(make_room(3.4, 1.8, mapped=wall), 1, watch=on_tick)
    assert not slivers
    assert_clean(played)


@pytest.mark.long
def test_bumps_beside_only_return_path_do_not_block_it():
    """The gap beside the low box is 35 to 47 cm wide, so the robot only sometimes gets through."""
    days, passages = [], 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        y, length_m = rng.uniform(1.05, 1.17), rng.uniform(0.4, 1)
        low = make_box("low", 1.5, y, length_m, 1.4, rng.normal(0, 0.07))
        frame = Pose(*rng.uniform(-9, 9, 2), rng.uniform(0, 6))
        world = make_room(2.8, 1.5, days=[[low]], frame=frame)
        days.append(simulate_day(world, 1, options=Options(seed=seed)))
        passages += frame.inverse().transform_points(days[-1].trajectory[:, 1:3])[:, 0].max() > 2.2
    assert passages > 0
    # The floor is only 1.4 m², and overestimating the box by a few centimetres hides 0.1 m².
    assert min(day.score.coverage for day in days) >= 0.92
    assert np.mean([day.score.coverage for day in days]) >= 0.97
    assert max(day.score.end_error_m for day in days) <= 0.05


@pytest.mark.long
def test_low_obstacle_hypothesis_does_not_block_only_gap():
    days = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        gap_m, y = rng.uniform(0.46, 0.6), rng.uniform(0.0, 0.5)
        objects = [
            make_box("low", 1.5, centre_y, rng.uniform(0.2, 0.8), 1.2)
            for centre_y in (y - 0.6, y + gap_m + 0.6)
        ]
        world = make_room(2.8, 1.6, days=[objects], frame=Pose(*rng.uniform(0, 6, 3)))
        days.append(simulate_day(world, 1, options=Options(seed=seed)))
    assert_all_clean(days, mean_coverage=0.98, min_coverage=0.955)


@pytest.mark.long
def test_small_obstacle_at_former_table_position_costs_little_coverage(store):
    days = [(make_box("low", 1.7, 1.2, 1.0, 0.7),), (make_disc("low", 1.25, 1.5, 0.08),)]
    *_, second = simulate_days(make_room(3.2, 2.4, days=days), 2, store)
    assert_clean(second, 0.97)


def test_enclosed_robot_fails_as_stuck():
    def on_tick(_, run):
        if round(run.sim.time_s * 10) == 60:
            for side in range(4):
                pose = run.sim.pose.compose(Pose(yaw=side * math.pi / 2)).compose(Pose(0.24))
                run.sim.add_object(make_box("low", pose.x, pose.y, 0.1, 0.6, pose.yaw))

    played = simulate_day(make_room(3.0, 2.4), 1, watch=on_tick)
    assert played.summary.outcome is Outcome.FAILED
    assert "stuck" in played.summary.reason
    assert played.score.time_s < 120
