"""Tests that a failed lidar stops the robot, and that open space without returns does not."""

import math
from dataclasses import replace

import numpy as np
import pytest
from lockstep_helpers import (
    intercept_readings,
    make_idle_robot,
    run_for,
    simulate_day,
    start_cleaning,
)
from rooms import make_box, make_disc, make_room

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.sensing import TrackingState
from mtrl_ros.jobs.request import Request
from mtrl_ros.localisation.reference_map import ReferenceMapMatcher
from mtrl_ros.mapping.blindness import BlindnessMonitor
from mtrl_ros.parameters.lockstep import load_options

REALISTIC = load_options("realistic")
FRAME = Pose(0.2, -0.1, 0.3)
ROOM = make_room(4.0, 2.6, mapped=[make_box("tall", 1.5, 1.4, 0.5, 0.3)], frame=FRAME)
MASKED = replace(REALISTIC, lidar=replace(REALISTIC.lidar, lidar_masked_deg=22.0))
DARK_CABINET = replace(make_box("tall", 2.0, 1.0, 0.4, 1.0), dark=True)
CABINET_ROOM = replace(make_room(3.0, 2.0, mapped=[DARK_CABINET]), dock=Pose(1.3, 1.0))


def make_dead_sector_filter(first_deg, last_deg):
    """Return a readings filter that sets the beams from `first_deg` to `last_deg` to NaN."""

    def mask_sector(readings):
        if readings.scan is None:
            return readings
        bearings = np.degrees(np.angle(np.exp(1j * readings.scan.bearings_rad)))
        ranges_m = np.where(
            (first_deg <= bearings) & (bearings <= last_deg), np.nan, readings.scan.ranges_m
        )
        return replace(readings, scan=replace(readings.scan, ranges_m=ranges_m))

    return mask_sector


@pytest.mark.parametrize("sector", [(-180, 180), (-15, 15), (-60, 60), (10, 80)])
def test_dead_front_sector_stops_robot_within_a_second_until_beams_return(sector):
    run = start_cleaning(ROOM, REALISTIC)
    run_for(run, 5)
    with intercept_readings(run, make_dead_sector_filter(*sector)):
        run_for(run, 1)
        stop_pose = run.sim.pose
        run_for(run, 3)
        assert run.sim.pose == stop_pose != ROOM.dock
        assert run.backend.perception.corrected_pose.tracking is TrackingState.BLIND
        assert not run.supervisor.tool_on
    run_for(run, 3)
    assert run.sim.pose != stop_pose


def test_occluded_rear_sector_is_not_a_fault():
    run = start_cleaning(ROOM, REALISTIC)
    with intercept_readings(run, make_dead_sector_filter(120, 180)):
        for _ in range(300):
            run.tick()
            assert run.backend.perception.corrected_pose.tracking is TrackingState.GOOD


def test_person_leaving_open_hall_causes_neither_blindness_nor_stale_obstacle():
    world = replace(make_room(14.0, 12.0), dock=Pose(6.0, 6.0))
    run = make_idle_robot(
        world, replace(REALISTIC, lidar=replace(REALISTIC.lidar, lidar_range_max_m=3.5))
    )
    run.sim.add_object(person := make_disc("tall", 6.7, 6.0, 0.25))
    run.session.start_job(Request("room", goal=Pose(6.7, 6.0)))
    run_for(run, 3)
    run.sim.remove_object(person)
    assert run_for(run, 15).outcome == "done"


class MonitorRig:
    """A monitor on a simulated robot that is driven directly, with no planner."""

    def __init__(self, world, options=REALISTIC):
        self.sim = options.build_simulator(world, 1)
        self.monitor = BlindnessMonitor(options.robot.radius_m)
        self._fits = ReferenceMapMatcher(world.floor_map, None).scorer

    def collect_faults(self, duration_s, turn_rad_s=0.0, sector_deg=None):
        """Turn for `duration_s` with no returns in `sector_deg`. Returns each scan's fault."""
        faults = []
        for _ in range(round(duration_s / 0.05)):
            self.sim.step(0.0, turn_rad_s, 0.05)
            readings = self.sim.read_sensors()
            if scan := (
                make_dead_sector_filter(*sector_deg)(readings) if sector_deg else readings
            ).scan:
                self.monitor.add_scan(scan, self.sim.pose, self._fits)
                faults.append(self.monitor.fault)
        return faults


def create_window_room():
    """The map has a whole wall. Its middle is glass with nothing in range behind it."""
    world = make_room(2.6, 1.6)
    wall, *_ = (thing for thing in world.fixed if thing.shape.y < 0)
    parts = [make_box("tall", x, -0.05, 0.8, 0.1) for x in (0.3, 2.3)]
    pane = make_box("low", 1.3, -0.05, 1.2, 0.1)
    return replace(world, fixed=(*(thing for thing in world.fixed if thing != wall), *parts, pane))


@pytest.mark.parametrize(
    ("world", "options"),
    [
        (create_window_room(), load_options("turtlebot4")),
        (make_room(2.8, 1.8, mapped=[DARK_CABINET], frame=FRAME), REALISTIC),
        (make_room(2.6, 1.6, frame=FRAME), MASKED),
    ],
    ids=["glass", "dark_cabinet", "masts"],
)
def test_clean_completes_with_permanent_gaps_in_the_scans(world, options):
    states = set()

    def record_tracking(_, run):
        states.add(run.backend.perception.corrected_pose.tracking)

    played = simulate_day(world, 1, options=options, watch=record_tracking)
    assert states == {TrackingState.GOOD}
    assert (played.summary.outcome, played.score.bumps) == ("done", 0)
    assert played.score.coverage > 0.97


@pytest.mark.parametrize("options", [REALISTIC, MASKED], ids=["no_masts", "masts"])
@pytest.mark.parametrize("turn_rad_s", [0.0, 1.9])
def test_dark_surface_ahead_from_the_first_scan_is_no_fault(options, turn_rad_s):
    assert not any(MonitorRig(CABINET_ROOM, options).collect_faults(8, turn_rad_s))


def test_person_who_uncovers_a_dark_surface_causes_no_fault():
    rig = MonitorRig(replace(CABINET_ROOM, dock=Pose(0.8, 1.0)))
    rig.collect_faults(2 * math.pi, turn_rad_s=1.0)
    rig.sim.add_object(person := make_disc("tall", 1.3, 1.0, 0.25))
    rig.collect_faults(2)
    rig.sim.remove_object(person)
    assert not any(rig.collect_faults(2))


def test_carrying_the_robot_to_face_a_dark_surface_causes_no_fault():
    world = make_room(5.0, 2.0, fixed=[DARK_CABINET])
    rig = MonitorRig(replace(world, dock=Pose(3.0, 0.4)))
    rig.collect_faults(1)
    pose = rig.sim.pose
    rig.sim.carry(Pose(1.3, 1.0))
    rig.sim.step(0.0, 0.0, 0.2)
    rig.monitor.add_scan(
        rig.sim.read_sensors().scan, pose, ReferenceMapMatcher(world.floor_map, None).scorer
    )
    assert not rig.monitor.fault


@pytest.mark.parametrize("sector_deg", [(-180, 180), (-11, 11), (-40, 40)])
@pytest.mark.parametrize("turn_rad_s", [0.0, 0.8])
def test_dropout_between_masts_is_detected_within_two_scans(sector_deg, turn_rad_s):
    rig = MonitorRig(ROOM, MASKED)
    assert not any(rig.collect_faults(2, turn_rad_s))
    assert all(rig.collect_faults(1, turn_rad_s, sector_deg)[1:])
    assert not any(rig.collect_faults(1))


def test_dropout_that_begins_on_a_dark_surface_is_detected_in_a_turn():
    rig = MonitorRig(CABINET_ROOM)
    rig.collect_faults(2 * math.pi, turn_rad_s=1.0)
    assert not any(rig.collect_faults(1, sector_deg=(-15, 15)))
    assert rig.collect_faults(2.0, 1.0, (-15, 15))[-1].startswith("it has no returns ahead")


@pytest.mark.parametrize(("sector_deg", "is_fault"), [((-15, 15), False), ((-40, 40), True)])
def test_sector_that_never_returned_is_a_mast_unless_it_hides_most_of_the_front(
    sector_deg, is_fault
):
    assert any(MonitorRig(ROOM).collect_faults(3, 1.0, sector_deg)) == is_fault


def test_mast_does_not_clear_the_obstacle_behind_it():
    options = replace(MASKED, lidar=replace(MASKED.lidar, lidar_range_max_m=3.5))
    pole = make_disc("tall", 6.0, 7.0, 0.05)
    run = make_idle_robot(
        replace(make_room(14.0, 12.0, fixed=[pole]), dock=Pose(6.0, 6.0)), options
    )
    perception = run.backend.perception
    run.session.start_job(Request("room", goal=Pose(7.0, 6.0)))
    for turn_rad_s in [0.0] * 20 + [math.pi / 8] * 40 + [0.0] * 60:  # until a mast faces the pole
        run.sim.step(0.0, turn_rad_s, 0.05)
        run.dispatch_readings(run.sim.read_sensors())
    occupancy = perception.belief.get_occupancy()
    near_pole = occupancy.window.compute_disc_mask(np.array(pole.shape[:2]), 0.1)
    assert occupancy.values[near_pole].max() == 1
