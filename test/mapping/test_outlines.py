"""Tests the outlines of low obstacles, with synthetic contacts and trajectories."""

import math

import numpy as np
import pytest

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.common.robot import Robot
from mtrl_ros.exploration.revalidation import RevalidationPolicy
from mtrl_ros.mapping.belief import RoomBelief
from mtrl_ros.mapping.contact.object_habit import Gaussian, Habit
from mtrl_ros.mapping.contact.outline import TRUSTED, Outline, cover
from mtrl_ros.mapping.contact.post_frames import locate, moved_to, new_outline
from mtrl_ros.mapping.priors import Priors

ROBOT = Robot()
FLOOR = OccupancyMap(np.zeros((50, 60), np.int8), 0.1, Pose(-3.0, -2.5))


def make_circle_poses(x, radius_m, count):
    angles = np.arange(count) * math.tau / count
    return np.column_stack((x + radius_m * np.cos(angles), radius_m * np.sin(angles), angles))


def add_disc_contacts(outline, x=0.0, radius_m=0.15):
    """Return `outline` after a stage that contacted a disc at (`x`, 0) all round and circled it."""
    contacts = make_circle_poses(x, radius_m + ROBOT.radius_m, 8)
    contacts = np.column_stack((contacts[:, :2], contacts[:, 2] + math.pi, np.full(8, 0.3)))
    trail = make_circle_poses(x, radius_m + ROBOT.radius_m + ROBOT.edge_gap_m, 60)[:, :2]
    return outline.learned(ROBOT, contacts, trail)


def advance_session(outline, errand=False):
    return RevalidationPolicy(ROBOT, FLOOR, 5, is_errand=errand).evaluate_outline(outline, ())


def learn_outline(positions, radius_m=0.15):
    """Return the outline after one session per x in `positions`, each with a disc at that x."""
    outline = Outline()
    for x in positions:
        outline = advance_session(add_disc_contacts(outline, x, radius_m))
    return outline


@pytest.mark.parametrize(
    ("positions", "expected_count"),
    [([0], 0), ([0, 0.01], 1), ([0, 0.15, 0], 0), ([0, 0, 0.15], 0), ([0, 0, *[0.15] * 3], 1)],
)
def test_outline_is_confirmed_only_by_consistent_sessions(positions, expected_count):
    assert len(learn_outline(positions).groups(ROBOT.radius_m)) == expected_count


def test_stages_of_one_job_do_not_confirm_outline():
    assert not add_disc_contacts(add_disc_contacts(Outline()).resumed()).groups(ROBOT.radius_m)


def test_avoided_region_is_floor_not_traversed():
    outline = learn_outline([0, 0])
    window, covered = cover(ROBOT, outline.touches, outline.trail)
    assert covered[window.compute_disc_mask(np.zeros(2), 0.11)].all()
    assert not covered[~window.compute_disc_mask(np.zeros(2), 0.17)].any()


def test_assumed_presence_expires_and_traversed_outline_is_removed():
    outline, assumed_present = learn_outline([0, 0, 0]), []
    for _ in range(4):
        assumed_present.append(outline.touches[:, TRUSTED].any())
        outline = advance_session(outline)
    assert assumed_present == [True, True, False, False]
    assert advance_session(outline, errand=True).touches[:, TRUSTED].all()
    lanes = np.mgrid[-0.5:0.5:0.05, -0.5:0.5:0.25].reshape(2, -1).T
    assert not len(outline.learned(ROBOT, np.empty((0, 4)), lanes).touches)


def test_large_obstacle_is_revalidated_in_every_clean():
    assert not learn_outline([0] * 4, radius_m=0.45).touches[:, TRUSTED].any()


def make_box_track(x, half_m, hit_count, position_sigma_m=0.0):
    shape = Gaussian(np.array([x, 0, half_m, half_m, 0, 0]), np.eye(6) * 1e-4)
    return Habit(shape, np.full(3, position_sigma_m**2), found=hit_count, gone=0.0, age=0)


@pytest.mark.parametrize(
    ("x", "hit_count", "position_sigma_m", "expected_count"),
    [(0, 5, 0.1, 0), (0, 5, 0.03, 1), (0, 2, 0.1, 1), (1, 5, 0.1, 1)],
)
def test_movable_obstacle_gets_no_map_anchored_outline(
    x, hit_count, position_sigma_m, expected_count
):
    track = make_box_track(x, 0.15, hit_count, position_sigma_m)
    outline = RevalidationPolicy(ROBOT, FLOOR, 5, is_errand=False).evaluate_outline(
        learn_outline([0, 0, 0]), [track]
    )
    assert len(outline.groups(ROBOT.radius_m)) == expected_count


@pytest.mark.parametrize(("x", "expected_hit_counts"), [(0.3, [5]), (0.7, [5, 1])])
def test_rare_obstacle_inside_frequent_one_is_not_stored_separately(x, expected_hit_counts):
    priors = Priors(
        objects=(make_box_track(x, 0.1, hit_count=1), make_box_track(0, 0.5, hit_count=5))
    )
    belief = RoomBelief(ROBOT, FLOOR, None, Pose(-2, -2), priors)
    assert [track.found for track in belief.get_observations().objects] == expected_hit_counts


def test_furniture_is_located_by_poles_that_move_together():
    others = np.array([(0.5, 0.3), (-0.4, 0.1), (0.1, -0.7)])
    pair = np.array([(0.0, 0.0), (0.0, 0.55)])
    outline = new_outline(pair[0], np.vstack((pair, others)))
    for pose in (Pose(0.1, 0.05, 0.2), Pose(-0.1, 0.15, -0.4), Pose(0.1, -0.05, -0.1)):
        poles = np.vstack((others, pose.transform_points(pair)))
        located = locate([outline], poles)[outline]
        assert located.is_near(pose, 1e-6, 1e-6), (located, pose)
        outline = moved_to(outline, located, poles)
    assert not locate([outline], others)
