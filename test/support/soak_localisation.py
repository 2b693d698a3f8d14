"""The soak test's checks of a shifted map and of a carried robot, each on a new robot."""

import math
from dataclasses import replace

import numpy as np
import pytest
from lockstep_helpers import make_lockstep, run_for

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import FREE
from mtrl_ros.common.records.sensing import TrackingState
from mtrl_ros.jobs.queue import PendingGoal
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.store_client import StoreClient

# Two reviews of the localiser, 0.5 s apart, must each have a view that distinguishes the poses.
MAX_WRONG_POSE_S = 2.0
DRIVE_S = 15.0  # enough to reach the partition
BEARINGS_RAD = np.linspace(0, math.tau, 360, endpoint=False)
MAX_RANGE_M, MAP_ERROR_M = 4.0, 0.15
MIN_DIFFERENCE_M = 0.35  # furniture is often shifted by less
MIN_EVIDENCE_M = 0.3  # of surface across the beams


def check_shifted_map_is_refused(floor, store, options, rng):
    """A job must not start on the map of `floor` with its origin moved by 0.15 to 3 m."""
    if store.recall("room").map is None:
        return
    world, yaw = floor.world, rng.uniform(0, math.tau)
    shift = Pose(*Pose(yaw=yaw).compose(Pose(rng.uniform(0.15, 3.0)))[:2])
    floor_map = replace(world.floor_map, origin=shift.compose(world.floor_map.origin))
    run = make_lockstep(world, 1, StoreClient(store), options)
    run.backend.get_floor_map = lambda: floor_map
    with pytest.raises(MtrlError, match="map"):
        run.session.start_job(Request("room"))


def check_carry_is_detected(floor, options):
    """Carry the robot to the dock's pose turned by 180° about the centre, and let it drive.

    The wrong pose must not be tracked as good once the view distinguishes it from the true one.
    Returns whether the carry was detected.
    """
    width, height = floor.size
    target = floor.frame.compose(Pose(width - 0.4, height - 0.4, math.pi))
    run = make_lockstep(floor.world, 1, StoreClient(None), options)
    scene = run.sim.scene
    if scene.compute_clearance_m(np.array([target[:2]]))[0] < 0.2:
        return False
    run_for(run, 1 + options.odometry_backlog_end_s)
    run.sim.carry(target)
    run_for(run, 1)
    run.queue.submit_goal(PendingGoal(Request("room")))
    wrong_s, period_s = 0.0, 0.25
    for _ in range(round(DRIVE_S / period_s)):
        is_good = run.backend.perception.corrected_pose.tracking is TrackingState.GOOD
        if not is_good or run.pose.is_near(run.sim.pose, 0.3, 0.3):
            return True
        is_distinguishable = _is_distinguishable(
            floor.world.floor_map, scene, run.pose, run.sim.pose
        )
        is_stopped = bool(run.supervisor.watchdog.missing_inputs)
        wrong_s = wrong_s + period_s if is_distinguishable and not is_stopped else 0.0
        assert wrong_s < MAX_WRONG_POSE_S, "tracked a wrong pose as good"
        run_for(run, period_s)
    return False


def _is_distinguishable(floor_map, scene, held_pose, true_pose):
    """Return whether an ideal scan of `scene` contradicts `held_pose` and supports `true_pose`.

    New furniture alone shortens beams and removed furniture alone lengthens them, so both kinds are
    required. Where the map is out of date, beams may support `held_pose` as well.
    """
    step_rad = math.tau / len(BEARINGS_RAD)
    measured_m = scene.cast_lidar_rays(true_pose, step_rad, len(BEARINGS_RAD), MAX_RANGE_M)
    held_error_m = measured_m - _cast_map_rays(floor_map, held_pose)
    true_error_m = measured_m - _cast_map_rays(floor_map, true_pose)
    fits_held, fits_true = np.abs(held_error_m) < MAP_ERROR_M, np.abs(true_error_m) < MAP_ERROR_M
    widths_m = measured_m * step_rad
    short_m = widths_m[fits_true & (held_error_m < -MIN_DIFFERENCE_M)].sum()
    long_m = widths_m[fits_true & (held_error_m > MIN_DIFFERENCE_M)].sum()
    return min(short_m, long_m) - widths_m[fits_held & ~fits_true].sum() > MIN_EVIDENCE_M


def _cast_map_rays(floor_map, pose):
    """Return the range from `pose` to the end of the free floor at each of `BEARINGS_RAD`."""
    ranges_m = np.arange(0.04, MAX_RANGE_M, 0.04)
    directions = np.column_stack((np.cos(BEARINGS_RAD), np.sin(BEARINGS_RAD)))
    points = pose.transform_points(directions[:, None] * ranges_m[:, None])
    return ranges_m[(floor_map.sample_points(points) != FREE).argmax(axis=1)]
