"""Tests the transfer of obstacle priors between areas with the same layout."""

import math
from dataclasses import replace

import numpy as np
import pytest
from guest_rooms import GuestRooms
from rooms import make_box

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import FREE, OCCUPIED
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.records.sensing import Bump
from mtrl_ros.common.robot import Robot
from mtrl_ros.exploration.revalidation import RevalidationPolicy
from mtrl_ros.mapping.bounds.static_layer import build_static_layer
from mtrl_ros.mapping.cells import HIT_WEIGHT, LOW_OBSTACLE, PASSED, SEEN
from mtrl_ros.mapping.contact.layer import ContactLayer
from mtrl_ros.mapping.contact.outline import TRUSTED
from mtrl_ros.mapping.contact.touch import Touch
from mtrl_ros.mapping.contact.trust import AreaSizes
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.mapping.sharing.congruence import FloorPlan
from mtrl_ros.mapping.update import ASSUMED_COST, INFERRED_COST

ROBOT = Robot()
ROOMS = GuestRooms(5, 3.03, 3.6, frame=Pose(1.0, 2.0, 0.4))
BED = make_box("tall", 2.58, 2.5, 0.9, 2.2)
FURNISHED = ROOMS.make_world([BED])
OBSTACLE_XY, DOORWAY = np.array([0.9, 2.4]), (0.9, 0.5)


class ScriptedRobot:
    """Feeds scripted motion and contacts to the contact layer. Points are in room coordinates."""

    def __init__(self, priors=None, world=FURNISHED, rooms=ROOMS, areas=None):
        self.rooms = rooms
        priors = replace(priors or Priors(), areas=areas or rooms.make_areas(noise_m=0.15))
        self.layer = ContactLayer(
            *build_static_layer(world.floor_map, None, world.dock, 0.17, priors)
        )
        self.touch = Touch(ROBOT, self.layer, priors, AreaSizes(priors.areas, world.floor_map))

    def drive_through(self, room_index, points):
        window = self.layer.window
        for point in self.rooms.transform_to_map(room_index, points):
            near = window.crop_to_points(point[None], ROBOT.radius_m)
            self.layer.cells.flags[window.get_slices(near)][
                near.compute_disc_mask(point, 0.16)
            ] |= PASSED
            self.touch.moved_to(Pose(*point))
        self.touch.look(Pose(*point), 0.0)
        return self

    def enter_room(self, room_index):
        return self.drive_through(room_index, [DOORWAY])

    def add_contact(self, room_index, angle, radius_m=0.1, centre=OBSTACLE_XY):
        """Contact a disc of `radius_m` at `centre`, from the direction `angle`."""
        robot_position = self.rooms.transform_to_map(
            room_index, centre + make_circle_points(radius_m + ROBOT.radius_m, [angle])[0]
        )
        x, y = self.rooms.transform_to_map(room_index, centre) - robot_position
        self.touch.bump(Pose(*robot_position, math.atan2(y, x)), Bump(0.0, ROBOT.radius_m, 0.0))
        return self

    def probe_disc(self, *room_indices, radius_m=0.1, contact_count=6):
        """In each room, contact a disc at `OBSTACLE_XY` from all sides, then circle it."""
        for room_index in room_indices:
            self.enter_room(room_index)
            for angle in np.arange(contact_count) * math.tau / contact_count:
                self.add_contact(room_index, angle, radius_m)
            self.drive_through(
                room_index,
                OBSTACLE_XY + make_circle_points(radius_m + 0.21, np.arange(0, math.tau, 0.2)),
            )
            self.drive_through(room_index, np.mgrid[0.3:2:0.3, 0.5:1.5:0.3].reshape(2, -1).T)
        return self

    def sweep_room(self, room_index):
        """Drive over all of the open floor."""
        return self.drive_through(room_index, np.mgrid[0.2:2:0.2, 0.2:3.5:0.2].reshape(2, -1).T)

    def add_lidar_hits(self, room_index, points):
        cells = self.layer.window.compute_indices(self.rooms.transform_to_map(room_index, points))
        self.layer.cells.odds[cells], self.layer.cells.hits[(*cells, HIT_WEIGHT)] = 5, 10
        self.layer.cells.flags[cells] |= SEEN
        return self

    def get_cost(self, room_index, point=OBSTACLE_XY):
        cell = self.layer.window.compute_indices(self.rooms.transform_to_map(room_index, point))
        return self.layer.cost[cell] * bool(self.layer.cells.flags[cell] & LOW_OBSTACLE)

    def export_observations(self):
        return Observations.from_layers(self.touch.observations().to_layers())


def make_circle_points(radius_m, angles):
    return radius_m * np.column_stack((np.cos(angles), np.sin(angles)))


def build_next_day_priors(stored):
    policy = RevalidationPolicy(ROBOT, FURNISHED.floor_map, 5, is_errand=False)
    outlines = tuple(policy.evaluate_outline(outline, ()) for outline in stored.outlines)
    return Priors(outlines=outlines, touched=stored.touched)


@pytest.mark.parametrize("room_index", [1, 2])
def test_rooms_are_aligned_on_noisy_rotated_map(room_index):
    cells, rng = FURNISHED.floor_map.cells.copy(), np.random.default_rng(1)
    beside_wall = (cells == FREE) & (np.roll(cells, 1, 0) + np.roll(cells, 1, 1) != 0)
    cells[rng.random(cells.shape) < np.where(beside_wall, 0.3, 0.003)] = OCCUPIED
    floor_map, plans = replace(FURNISHED.floor_map, cells=cells), []
    for area in ROOMS.make_areas(noise_m=0.25):
        window = GridWindow.from_points(area.polygon, 0.05, 1.0)
        plans.append(FloorPlan(area.shape, window, floor_map.sample_window(window) == FREE))
    best, second, *_ = sorted(plans[0].fits(plans[room_index]), key=lambda fit: fit.misfit_m)
    corners = [(0, 0), (3, 0), (0, 3.6)]
    source_corners, target_corners = (
        ROOMS.transform_to_map(0, corners),
        ROOMS.transform_to_map(room_index, corners),
    )
    assert best.congruence.transform(source_corners) == pytest.approx(target_corners, abs=0.03)
    assert best.congruence.inverse().transform(target_corners) == pytest.approx(
        source_corners, abs=0.03
    )
    assert second.misfit_m > 2 * best.misfit_m


def test_obstacle_in_three_rooms_is_avoided_in_fourth_but_not_stored_there():
    robot = ScriptedRobot().probe_disc(0, 1, 2).enter_room(3)
    assert robot.get_cost(3) == ASSUMED_COST
    stored, position = robot.export_observations(), ROOMS.transform_to_map(3, OBSTACLE_XY)
    assert stored.low.sample_point(ROOMS.transform_to_map(0, np.add(OBSTACLE_XY, (0.09, 0)))) == 1
    assert not (
        stored.low.sample_window(GridWindow.from_points(position[None], 0.05, 0.5)) == 1
    ).any()
    assert np.hypot(*(stored.outlines[0].touches[:, :2] - position).T).min() > 1


def test_obstacle_in_two_rooms_needs_one_contact_and_hypothesis_is_not_a_vote():
    robot = ScriptedRobot().probe_disc(0, 1).enter_room(2).enter_room(3)
    assert not robot.get_cost(2) and not robot.get_cost(3)
    assert robot.add_contact(3, 0.0).get_cost(3, OBSTACLE_XY - (0.05, 0)) == INFERRED_COST


def test_obstacle_seen_in_one_area_is_not_transferred():
    assert (
        not ScriptedRobot()
        .probe_disc(0)
        .enter_room(1)
        .add_contact(1, 0.0)
        .get_cost(1, OBSTACLE_XY - (0.06, 0))
    )


def test_room_without_obstacle_prevents_assuming_it_elsewhere():
    assert not ScriptedRobot().sweep_room(4).probe_disc(0, 1, 2).enter_room(3).get_cost(3)


def test_large_transferred_obstacle_needs_contact_to_confirm():
    robot, rim = (
        ScriptedRobot().probe_disc(0, 1, 2, radius_m=0.3, contact_count=12).enter_room(3),
        OBSTACLE_XY - (0.26, 0),
    )
    assert not robot.get_cost(3, rim)
    assert robot.add_contact(3, 0.0, radius_m=0.3).get_cost(3, rim) == INFERRED_COST


def test_contact_beside_transferred_obstacle_does_not_invalidate_it():
    robot = (
        ScriptedRobot()
        .probe_disc(0, 1, radius_m=0.3, contact_count=12)
        .enter_room(2)
        .add_contact(2, 0.0, radius_m=0.3)
    )
    assert (
        robot.add_contact(2, 0.0, radius_m=0.5).get_cost(2, OBSTACLE_XY - (0.26, 0))
        == INFERRED_COST
    )


def test_transfer_uses_earlier_stages_and_days_and_is_assumed_on_first_clean():
    first = ScriptedRobot().probe_disc(0, 1, 2).enter_room(3)
    first.drive_through(3, np.mgrid[0.2:2.9:0.2, 0.2:2:0.2].reshape(2, -1).T)
    first.drive_through(3, np.mgrid[1.3:2:0.2, 2:3.5:0.2].reshape(2, -1).T)
    stored = first.export_observations()
    resumed = Priors().resume_from(stored, ROOMS.transform_to_map(3, [DOORWAY]))
    assert ScriptedRobot(resumed).enter_room(0).get_cost(3) == ASSUMED_COST
    later = ScriptedRobot(build_next_day_priors(stored)).enter_room(4).enter_room(3)
    assert later.get_cost(4) == ASSUMED_COST  # Room 4 was closed until today.
    assert not later.get_cost(3)


def test_single_source_area_transfers_obstacle_seen_on_two_days():
    stored = (
        ScriptedRobot(build_next_day_priors(ScriptedRobot().probe_disc(0).export_observations()))
        .probe_disc(0)
        .export_observations()
    )
    robot = ScriptedRobot(build_next_day_priors(stored)).enter_room(1)
    assert not robot.get_cost(1)
    assert robot.add_contact(1, 0.0).get_cost(1, OBSTACLE_XY - (0.05, 0)) == INFERRED_COST


def test_single_source_area_transfers_plinth_along_mapped_furniture():
    robot, positions = (
        ScriptedRobot().enter_room(0),
        [np.array((2.06, y)) for y in np.arange(1.8, 3, 0.2)],
    )
    for position in positions:
        robot.add_contact(0, math.pi, 0.0, position)
    robot.drive_through(0, np.mgrid[0.25:1.9:0.2, 0.5:3.2:0.1].reshape(2, -1).T).enter_room(1)
    assert not robot.get_cost(1, (2.11, 2.8))
    assert (
        robot.add_contact(1, math.pi, 0.0, positions[0]).get_cost(1, (2.11, 2.8)) == INFERRED_COST
    )


def test_area_history_counts_as_agreement_with_source_area():
    robot = ScriptedRobot(
        build_next_day_priors(ScriptedRobot().probe_disc(0, 1).export_observations())
    ).enter_room(1)
    assert robot.add_contact(1, 0.0).get_cost(1, OBSTACLE_XY - (0.05, 0)) == INFERRED_COST


def test_single_contact_near_pole_does_not_infer_wide_base_in_small_area():
    robot, behind = (
        ScriptedRobot().add_lidar_hits(0, [OBSTACLE_XY]).enter_room(0),
        OBSTACLE_XY - (0.3, 0),
    )
    assert not robot.add_contact(0, 0.0, 0.38).get_cost(0, behind)
    assert robot.add_contact(0, -1.5, 0.38).get_cost(0, behind)


def test_pole_gets_smaller_base_of_two_source_areas():
    robot = ScriptedRobot()
    for room_index, radius_m in enumerate((0.28, 0.2)):
        robot.add_lidar_hits(room_index, [OBSTACLE_XY]).enter_room(room_index).add_contact(
            room_index, 0.0, radius_m
        )
        robot.drive_through(room_index, np.mgrid[0.3:2:0.3, 0.5:1.5:0.3].reshape(2, -1).T)
    pole = np.add(OBSTACLE_XY, (0.1, 0.3))
    robot.add_lidar_hits(2, [pole]).enter_room(2).enter_room(3)
    assert robot.get_cost(2, np.add(pole, (0.15, 0))) and not robot.get_cost(
        2, np.add(pole, (0.26, 0))
    )
    assert not robot.get_cost(3)  # No base is inferred without a pole.
    assert not robot.export_observations().base.sample_point(ROOMS.transform_to_map(2, pole)) > 0


@pytest.mark.parametrize(
    ("layouts", "bed", "is_transferred"),
    [
        (("", "", "", "suite"), BED, False),
        (("", "", "", ""), make_box("tall", 2.28, 2.0, 1.5, 1.0), False),
        (("twin",) * 4, make_box("tall", 2.28, 2.0, 1.5, 1.0), True),
    ],
)
def test_layout_match_comes_from_map_unless_layout_is_set(layouts, bed, is_transferred):
    rooms = replace(ROOMS, count=4)
    beds = [
        obj
        for index, room_bed in enumerate((BED, BED, BED, bed))
        for obj in rooms.transform_objects(index, [room_bed])
    ]
    areas = tuple(
        replace(area, layout=name) for area, name in zip(rooms.make_areas(), layouts, strict=True)
    )
    robot = (
        ScriptedRobot(world=rooms.make_world(extra_mapped=beds), rooms=rooms, areas=areas)
        .probe_disc(0, 1, 2)
        .enter_room(3)
    )
    assert bool(robot.get_cost(3)) == is_transferred


def test_symmetric_room_gets_no_transfer_until_lidar_resolves_orientation():
    rooms = replace(ROOMS, door_m=ROOMS.width_m / 2)
    robot = ScriptedRobot(world=rooms.make_world(), rooms=rooms).probe_disc(0, 1, 2)
    for room_index in range(3):
        robot.drive_through(room_index, np.mgrid[0.2:2:0.2, 0.2:1.9:0.2].reshape(2, -1).T)
    assert not robot.enter_room(3).get_cost(3) and not robot.get_cost(
        3, (ROOMS.width_m - OBSTACLE_XY[0], OBSTACLE_XY[1])
    )
    wardrobe = np.column_stack((np.full(60, 2.4), np.arange(60) * 0.025 + 0.3))
    assert robot.add_lidar_hits(3, wardrobe).enter_room(3).get_cost(3) == ASSUMED_COST


def test_hypothesis_covers_less_floor_in_small_area_than_on_whole_floor():
    def count_avoided_cells(areas):
        robot = ScriptedRobot(areas=areas).add_contact(0, 0.5, 0.15).add_contact(0, -0.5, 0.15)
        return np.count_nonzero(robot.layer.cost)

    assert count_avoided_cells(ROOMS.make_areas()[:1]) < 0.7 * count_avoided_cells(
        ROOMS.make_areas()[1:]
    )


def test_assumed_presence_of_stored_obstacle_depends_on_area_size():
    stored = Observations()
    for _ in range(3):
        stored = (
            ScriptedRobot(build_next_day_priors(stored))
            .probe_disc(0, radius_m=0.3, contact_count=12)
            .export_observations()
        )
    for areas, is_assumed in (((), True), (ROOMS.make_areas(), False)):
        policy = RevalidationPolicy(ROBOT, FURNISHED.floor_map, 5, is_errand=False, areas=areas)
        assert (
            policy.evaluate_outline(stored.outlines[0], ()).touches[:, TRUSTED].any() == is_assumed
        )
