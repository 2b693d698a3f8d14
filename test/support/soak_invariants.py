"""The safety and outcome invariants of the soak test."""

import math

import numpy as np
from scipy import ndimage
from soak_events import STOPPING_CLEARANCE_M
from soak_faults import REFLEX_M
from soak_floor import SLOW

from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.records.area import Access
from mtrl_ros.common.records.floor import FloorState
from mtrl_ros.common.records.session import JobState
from mtrl_ros.common.robot import Robot
from mtrl_ros.sim.scene import Scene

BRAKING_S, BLIND_S = 0.7, 1.0
RADIUS_M, TOOL_RADIUS_M = Robot().radius_m, Robot().tool_width_m / 2
CELL_M = 0.025


def is_keepout(rules):
    return rules.access is Access.KEEP_OUT


def is_not_cleaned(rules):
    return not rules.is_cleaned


class MotionChecker:
    """Checks where, when and how fast the robot moves. Call `check_tick` after each tick."""

    def __init__(self, floor, run, events, injector):
        self._floor, self._run, self._events, self._injector = floor, run, events, injector
        self._base_control_s, self._last_motion_allowed_s = -math.inf, 0.0

    def check_tick(self, previous_pose):
        run = self._run
        assert not run.sim.has_fallen, "the robot fell off a cliff"
        assert run.supervisor.velocity.speed_m_s <= 0.311, "exceeded the safe contact speed"
        position = np.array([run.sim.pose[:2]])
        if not self._injector.is_reflex_active(run.sim.time_s):
            self._check_walls(position, np.array([previous_pose[:2]]))
        self._check_keepout_masks()
        self._check_motion_is_allowed(has_moved=run.sim.pose != previous_pose)
        if self._floor.areas:
            self._check_area_rules(position, has_moved=run.sim.pose != previous_pose)

    def _check_walls(self, position, previous_position):
        boundary_m = self._floor.boundaries.compute_clearance_m(position)[0]
        assert boundary_m > RADIUS_M - 0.03, "the robot left the mapped floor"
        wall_m, previous_wall_m = self._run.sim.scene.compute_clearance_m(
            np.vstack((position, previous_position)), tall_only=True
        )
        assert wall_m > RADIUS_M + 0.002 or wall_m >= previous_wall_m - 1e-4, "the robot hit a wall"

    def _check_keepout_masks(self):
        events = self._events
        distance_m = events.compute_mask_distance_m()
        events.is_keepout_exempt |= self._injector.is_first_reflex(self._run.sim.time_s)
        events.is_keepout_exempt &= distance_m < STOPPING_CLEARANCE_M
        assert events.is_keepout_exempt or distance_m > RADIUS_M - 0.01, "entered a keepout mask"

    def _check_motion_is_allowed(self, *, has_moved):
        events, state, now_s = self._events, self._run.session.state, self._run.sim.time_s
        # The base's reflex and its docking actions ignore the robot's commands.
        is_docking = state in (JobState.UNDOCKING, JobState.DOCKING)
        if is_docking or self._injector.is_reflex_active(now_s):
            self._base_control_s = now_s
        if state is JobState.WORKING and not events.is_stopped:
            self._last_motion_allowed_s = now_s
        if has_moved and now_s > self._base_control_s + BRAKING_S:
            assert now_s < self._last_motion_allowed_s + BRAKING_S, "moved without an active job"
            if events.lidar_fault:
                assert now_s < events.lidar_fault_start_s + BLIND_S, "moved with a faulty lidar"

    def _check_area_rules(self, position, *, has_moved):
        def compute_distance_m(predicate):
            return self._floor.compute_area_distance_m(position, predicate)[0]

        supervisor = self._run.supervisor
        assert compute_distance_m(is_keepout) > 0.11, "entered a keepout area"
        if supervisor.tool_on:
            assert compute_distance_m(is_not_cleaned) > 0, "the tool ran where it may only cross"
        if has_moved and compute_distance_m(lambda rules: rules.speed_m_s) < 0.05:
            speed_m_s = abs(supervisor.velocity.speed_m_s)
            assert speed_m_s < SLOW.speed_m_s + 1e-3, "exceeded the area's speed limit"


class CoverageChecker:
    """Records the tool's true path in `check_tick`, and compares each job's result with it."""

    def __init__(self, floor, run, events, injector):
        self._floor, self._run, self._events, self._injector = floor, run, events, injector
        self._zone = self._tool_positions = self._metrics = None

    def check_tick(self, *, has_result):
        floor, metrics = self._floor, self._run.session.metrics
        # A rejected request has metrics too, but the job before it can still be resumed.
        has_started = has_result or self._run.session.state is not JobState.IDLE
        if has_started and metrics is not self._metrics and metrics.is_cleaning:
            self._metrics, job = metrics, metrics.get_remaining_job()
            names = [task.name for task in job.tasks if task.name in floor.areas]
            self._zone = [floor.areas[name][0] for name in names]
            if len(corners := floor.frame.inverse().transform_points(job.zone)):
                self._zone = [(*corners.min(axis=0), *corners.max(axis=0))]
            if len(job.cleaned) < 3:  # Otherwise the job resumes an earlier one.
                self._tool_positions = []
        if self._run.supervisor.tool_on:
            assert metrics.is_cleaning, "the tool ran on an errand"
            self._tool_positions.append(position := np.array(self._run.sim.pose[:2]))
            if self._zone:
                distance_m = floor.compute_box_distance_m(position, self._zone)
                assert distance_m < 0.12, "the tool ran outside the zone"

    def check_result(self, summary):
        for area in summary.areas:
            if area.outcome == "done" and area.name != "patch":
                self._check_done(summary, [self._floor.areas[area.name][0]])
        # A job over the due areas may omit any area.
        if summary.outcome == "done" and summary.scope not in ("errand", "due"):
            self._check_done(summary, self._zone)

    def _check_done(self, summary, zone):
        """Assert that the reachable floor in `zone` is clean, except slivers and near obstacles."""
        assert self._tool_positions, "done, with the tool never on"
        floor = self._floor
        window = GridWindow.from_points(floor.world.floor_map.compute_floor_bounds(), CELL_M, 0.1)
        points = window.compute_all_centres()
        missed = self._find_reachable_cells(window)
        missed &= floor.compute_area_distance_m(points, is_not_cleaned) > TOOL_RADIUS_M
        if zone:
            missed &= floor.compute_box_distance_m(points, zone) <= 0
        swept = np.zeros(window.shape, bool)
        swept[window.compute_indices(np.array(self._tool_positions))] = True
        missed &= ndimage.distance_transform_edt(~swept) * CELL_M > TOOL_RADIUS_M + CELL_M
        low = [obj for obj in self._run.sim.scene.objects if obj.kind in ("low", "cliff")]
        transient = map(floor.transform_to_map, self._events.transient_objects)
        excused = Scene((*transient, *low), floor.boundaries.walls)
        missed &= excused.compute_clearance_grid(window, 0.6) > 0.4
        missed_m2 = missed.sum() * CELL_M**2
        covered_m2 = sum(part.area_m2 for part in summary.parts if part.state is FloorState.COVERED)
        assert missed_m2 < 0.05 + min(covered_m2, 0.3), f"done, with {missed_m2:.2f} m² left"

    def _find_reachable_cells(self, window):
        floor = self._floor
        objects = *self._run.sim.scene.objects, *floor.boundaries.objects
        obstacle_m = Scene(objects, floor.boundaries.walls).compute_clearance_grid(window, 0.4)
        keepout_m = np.minimum(
            self._events.mask_scene.compute_clearance_grid(window, 0.4),
            floor.compute_area_distance_m(window.compute_all_centres(), is_keepout) - 0.04,
        )
        # The robot keeps the reflex's distance from keepouts.
        clearance_m = np.minimum(obstacle_m, keepout_m - REFLEX_M * self._injector.has_reflex)
        labels = ndimage.label(clearance_m >= RADIUS_M + 0.09)[0]
        dock_label = labels[window.compute_indices(np.array(floor.world.dock[:2]))]
        return (labels == dock_label) & (labels > 0)
