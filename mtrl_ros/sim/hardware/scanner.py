"""Generates the simulated lidar's sweeps, with their timing, motion distortion and noise."""

import math
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.kernels import kernel
from mtrl_ros.sim.hardware.lidar import ANGLE_MIN_RAD, Lidar
from mtrl_ros.sim.hardware.trajectory import TrajectoryBuffer
from mtrl_ros.sim.scene import Scene, WallField

_TIME_EPSILON_S = _SAME_RANGE_M = 1e-6
# A smaller range step is one surface, and a larger one gives a distinguishable echo.
_MIN_MIXED_STEP_M, _MAX_MIXED_STEP_M = 0.1, 1.0


class Sweep(NamedTuple):
    """The ranges from one revolution of the simulated lidar."""

    ranges_m: Floats
    end_s: float  # the true time of its last beam
    blind: bool


class SimulatedLidar:
    """Produces sweeps that end at multiples of the period, so their phase carries across days."""

    def __init__(self, lidar: Lidar, start_s: float, rng: np.random.Generator) -> None:
        self._lidar, self._rng = lidar, rng
        # In the body frame.
        self._first_beam_pose = lidar.mount._replace(yaw=lidar.lidar_yaw_rad + ANGLE_MIN_RAD)
        self._blind_s = start_s + (lidar.lidar_blind_from_s or math.inf) - _TIME_EPSILON_S
        self._sweep_index = self._compute_sweep_index(start_s - 2 * _TIME_EPSILON_S)
        self._scene: Scene | None = None
        self._dark_scene: Scene | None = None  # the dark things of `_scene`, if it has any

    def capture_sweep(
        self, scene: Scene, trajectory: TrajectoryBuffer, now_s: float, body_pose: Pose
    ) -> Sweep | None:
        """Return the newest sweep of `scene` delivered by `now_s`, or None if there is no new one.

        `trajectory` holds the robot's past poses, and `body_pose` is its current one.
        """
        lidar, sweep_index = self._lidar, self._compute_sweep_index(now_s)
        if sweep_index == self._sweep_index:
            return None
        self._sweep_index, end_s = sweep_index, sweep_index / lidar.scan_hz
        if abs(end_s - now_s) < _TIME_EPSILON_S:
            end_s = now_s
        beam_count, variation = lidar.lidar_beams, lidar.lidar_beam_variation
        if variation:
            beam_count += int(self._rng.integers(-variation, variation + 1))
        if end_s >= self._blind_s:
            return Sweep(np.full(beam_count, np.inf), end_s, blind=True)
        if end_s == now_s and not lidar.sweep_s:
            sensor_pose, shifts = body_pose.compose(self._first_beam_pose), None
        else:
            sensor_pose, shifts = self._compute_beam_poses(trajectory, end_s, beam_count)
        step_rad = math.tau / (-beam_count if lidar.lidar_upside_down else beam_count)
        true_m = scene.cast_lidar_rays(
            sensor_pose, step_rad, beam_count, lidar.lidar_range_max_m, shifts
        )
        if dark_scene := self._get_dark_scene(scene):
            dark_m = dark_scene.cast_lidar_rays(
                sensor_pose, step_rad, beam_count, lidar.lidar_range_max_m, shifts
            )
            true_m[dark_m <= true_m + _SAME_RANGE_M] = math.inf
        if lidar.lidar_masked_deg:
            bearings_deg = np.degrees(self._first_beam_pose.yaw + step_rad * np.arange(beam_count))
            true_m[np.abs(bearings_deg % 90 - 45) < lidar.lidar_masked_deg / 2] = math.inf
        return Sweep(self._add_noise(true_m), end_s, blind=False)

    def _get_dark_scene(self, scene: Scene) -> Scene | None:
        if scene is not self._scene:
            objects = [world_object for world_object in scene.objects if world_object.dark]
            self._scene = scene
            self._dark_scene = Scene(objects, WallField.from_map(None)) if objects else None
        return self._dark_scene

    def _compute_sweep_index(self, time_s: float) -> int:
        lidar = self._lidar
        return math.floor((time_s - lidar.scan_latency_s + _TIME_EPSILON_S) * lidar.scan_hz)

    def _compute_beam_poses(
        self, trajectory: TrajectoryBuffer, end_s: float, beam_count: int
    ) -> tuple[Pose, Floats]:
        """Return the lidar's pose at mid-sweep, and each beam's offset (3, n) from it."""
        lidar = self._lidar
        times_s = end_s - lidar.sweep_s * (1 - np.arange(beam_count) / beam_count)
        poses = trajectory.interpolate_poses(
            times_s[::-1] if lidar.lidar_sweep == "reverse" else times_s
        )
        _offset_poses(poses, *map(float, self._first_beam_pose))
        middle = poses[:, beam_count // 2]
        return Pose(*middle.tolist()), poses - middle[:, None]

    def _add_noise(self, ranges_m: Floats) -> Floats:
        """Add errors in place. A disabled one draws no random numbers, preserving seeded runs."""
        lidar, rng, beam_count = self._lidar, self._rng, len(ranges_m)
        if lidar.lidar_mixed_returns:
            edges, steps_m = _find_depth_edges(ranges_m)
            mixed = edges[rng.random(len(edges)) < lidar.lidar_mixed_returns]
            ranges_m[mixed] += rng.random(len(mixed)) * steps_m[mixed]
        deviates = rng.standard_normal(beam_count)
        draws = rng.random(beam_count) if lidar.lidar_dropouts else np.ones(beam_count)
        _perturb_ranges(
            ranges_m,
            deviates,
            draws < lidar.lidar_dropouts,
            (float(lidar.lidar_noise_m), float(lidar.lidar_noise_share)),
            (float(lidar.lidar_range_min_m), float(lidar.lidar_range_max_m)),
            0.0 if lidar.lidar_no_return == "zero" else float(lidar.lidar_no_return),
        )
        return ranges_m


@kernel
def _find_depth_edges(ranges_m: Floats) -> tuple[Ints, Floats]:
    """Return the beams that can give a mixed return, and each beam's step to the previous one."""
    edges, steps_m, count = np.empty(len(ranges_m), np.int64), np.empty(len(ranges_m)), 0
    for beam in range(len(ranges_m)):
        steps_m[beam], edges[count] = ranges_m[beam - 1] - ranges_m[beam], beam
        count += _MIN_MIXED_STEP_M < abs(steps_m[beam]) < _MAX_MIXED_STEP_M
    return edges[:count], steps_m


@kernel
def _perturb_ranges(
    ranges_m: Floats,
    deviates: Floats,
    is_dropped: Mask,
    sigma: tuple[float, float],
    limits_m: tuple[float, float],
    no_return_m: float,
) -> None:
    """Add the standard normal `deviates` to `ranges_m`, scaled by `sigma` (metres, and per metre).

    A beam that `is_dropped`, or ends outside `limits_m`, is set to `no_return_m`.
    """
    for beam in range(len(ranges_m)):
        range_m = ranges_m[beam]
        range_m += deviates[beam] * (sigma[0] + sigma[1] * min(range_m, limits_m[1]))
        is_valid = limits_m[0] <= range_m < limits_m[1] and not is_dropped[beam]
        ranges_m[beam] = range_m if is_valid else no_return_m


@kernel
def _offset_poses(poses: Floats, mount_x: float, mount_y: float, mount_yaw: float) -> None:
    """Turn the body's `poses` (3, n) into those of a sensor at the given mount, in place."""
    for i in range(poses.shape[1]):
        cos, sin = math.cos(poses[2, i]), math.sin(poses[2, i])
        poses[0, i] += mount_x * cos - mount_y * sin
        poses[1, i] += mount_x * sin + mount_y * cos
        poses[2, i] += mount_yaw
