"""A simulated depth camera. The defaults are near a TurtleBot 4's OAK-D, at a low resolution."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import spatial

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.settings import Settings, setting
from mtrl_ros.sim.scene import Scene

# Z ahead, x to the right and y down.
_OPTICAL_TO_BODY = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
_TIME_EPSILON_S = 1e-6


@dataclass(frozen=True)
class DepthCameraSettings(Settings):
    """The simulated camera's mount, optics and errors. It exists if `cloud_topics` is set."""

    camera_x_m: float = setting(-0.06, "Camera's offset ahead of the centre", within=(-0.6, 0.6))
    camera_z_m: float = setting(0.24, "Camera's height above the floor", within=(0.03, 2.0))
    camera_pitch_rad: float = setting(0.0, "Camera's downward pitch in TF", within=(-0.5, 1.2))
    camera_pitch_error_rad: float = setting(
        0.0, "Camera's true downward pitch minus the pitch in TF", within=(-0.5, 0.5)
    )
    camera_rocking_rad: float = setting(
        0.0, "Standard deviation of the camera's pitch between images", within=(0.0, 0.1)
    )
    camera_fov_rad: float = setting(1.25, "Camera's horizontal field of view", within=(0.3, 2.4))
    camera_columns: int = setting(80, "Width of the 4:3 depth image in pixels", within=(16, 1280))
    camera_hz: float = setting(10.0, "Camera's frame rate, up to odom_hz", within=(1.0, 30.0))
    camera_range_min_m: float = setting(0.35, "Camera's minimum depth", within=(0.0, 1.0))
    camera_range_max_m: float = setting(4.0, "Camera's maximum depth", within=(1.0, 20.0))
    camera_noise_m: float = setting(
        0.01, "Standard deviation of depth at 1 m; grows with depth squared", within=(0.0, 0.1)
    )
    camera_dropouts: float = setting(0.0, "Fraction of pixels with no depth", within=(0.0, 1.0))
    camera_speckle: float = setting(0.0, "Fraction of pixels with random depth", within=(0.0, 1.0))
    camera_skew_s: float = setting(0.0, "Offset of the camera's timestamps", within=(-60.0, 60.0))
    camera_fails_from_s: float = setting(
        0.0, "Time into each day at which the camera fails; 0 for never", within=(0.0, 1e6)
    )
    camera_failure: str = setting(
        "silent",
        "What a failed camera sends: nothing, its last image again, or no depths",
        choices=("silent", "frozen", "blind"),
    )
    low_height_m: float = setting(
        0.07, "Height of low objects in depth images", within=(0.005, 1.0)
    )

    @cached_property
    def mount(self) -> Floats:
        """The transform (4, 4) from the optical frame to the body frame, as published in TF."""
        mount = np.eye(4)
        mount[:3, :3] = _compute_rotation(0.0, self.camera_pitch_rad)
        mount[:3, 3] = self.camera_x_m, 0.0, self.camera_z_m
        return mount


class DepthImage(NamedTuple):
    """Points (rows, columns, 3) in the optical frame; NaN where there is no depth."""

    time_s: float
    points: Floats


class SimulatedCamera:
    """Renders depth images at the camera's rate. A separate RNG leaves lidar noise unchanged."""

    def __init__(
        self, settings: DepthCameraSettings, start_s: float, rng: np.random.Generator
    ) -> None:
        self._settings, self._rng = settings, rng
        self._failure_s = start_s + (settings.camera_fails_from_s or math.inf) - _TIME_EPSILON_S
        self._frame_index = -1
        columns = settings.camera_columns
        rows, pixel_size = columns * 3 // 4, 2 * math.tan(settings.camera_fov_rad / 2) / columns
        right, down = np.meshgrid(
            *((np.arange(n) - (n - 1) / 2) * pixel_size for n in (columns, rows))
        )
        # Scaled to a depth of 1.
        self._rays = np.stack((right, down, np.ones_like(right)), axis=-1)
        self._last_points = self._rays * np.nan

    def capture_image(self, scene: Scene, now_s: float, body_pose: Pose) -> DepthImage | None:
        """Return the image of `scene` from `body_pose`, or None if none is due at `now_s`."""
        settings = self._settings
        frame_index = math.floor((now_s + _TIME_EPSILON_S) * settings.camera_hz)
        if frame_index == self._frame_index:
            return None
        self._frame_index = frame_index
        if now_s < self._failure_s:
            self._last_points = self._rays * self._render_depths_m(scene, body_pose)[..., None]
        elif settings.camera_failure == "silent":
            return None
        elif settings.camera_failure == "blind":
            self._last_points = self._rays * np.nan
        return DepthImage(now_s + settings.camera_skew_s, self._last_points)

    def _render_depths_m(self, scene: Scene, body_pose: Pose) -> Floats:
        settings, rng = self._settings, self._rng
        near_m, far_m = settings.camera_range_min_m, settings.camera_range_max_m
        pitch = settings.camera_pitch_rad + rng.normal(
            settings.camera_pitch_error_rad, settings.camera_rocking_rad
        )
        rays = self._rays.reshape(-1, 3) @ _compute_rotation(body_pose.yaw, pitch).T
        sensor_pose = body_pose.compose(Pose(settings.camera_x_m))
        depths_m = scene.cast_camera_rays(
            sensor_pose, settings.camera_z_m, rays, far_m, settings.low_height_m
        )
        depths_m[depths_m > far_m] = np.nan
        depths_m += settings.camera_noise_m * depths_m**2 * rng.standard_normal(len(rays))
        draws = rng.random(len(rays))
        speckled = draws < settings.camera_speckle
        depths_m[speckled] = rng.uniform(near_m, far_m, np.count_nonzero(speckled))
        depths_m[(depths_m < near_m) | (1 - draws <= settings.camera_dropouts)] = np.nan
        return depths_m.reshape(self._rays.shape[:2])


def _compute_rotation(yaw: float, pitch: float) -> Floats:
    rotation = spatial.transform.Rotation.from_euler("ZY", (yaw, pitch))
    return np.asarray(rotation.as_matrix() @ _OPTICAL_TO_BODY)
