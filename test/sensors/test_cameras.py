"""Conversion of point clouds and extra scans to obstacle observations, and camera faults."""

import math
from dataclasses import replace
from functools import partial
from itertools import starmap
from types import SimpleNamespace as Message

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.obstacle_observation import ObstacleObservation
from mtrl_ros.common.records.sensing import DeskewedScan, Odometry
from mtrl_ros.common.robot import Robot
from mtrl_ros.control.collision_monitor import CollisionMonitor
from mtrl_ros.mapping.obstacle_points import ObstaclePointMap
from mtrl_ros.sensors.camera import CameraProcessor, CameraSettings
from mtrl_ros.sensors.clouds import MAX_POINTS, from_laser_scan, from_point_cloud, from_points
from mtrl_ros.sensors.transforms import TransformBuffer
from mtrl_ros.sim.hardware.camera import DepthCameraSettings, SimulatedCamera
from mtrl_ros.sim.objects import Box, Disc, WorldObject
from mtrl_ros.sim.scene import Scene, WallField

HEADER = Message(stamp=Message(sec=1, nanosec=0), frame_id="eye")
SHOE = WorldObject("low", Disc(1.0, 0.0, 0.08))
NOISY_CAMERA = DepthCameraSettings(
    camera_rocking_rad=0.005, camera_dropouts=0.05, camera_speckle=0.002
)


def make_cloud_message(points, layout, padding=0):
    """Pack `points`, shape (rows, columns, 3), with the per-point dtype `layout`."""
    rows, columns, _ = points.shape
    packed = np.zeros((rows, columns), layout)
    for axis, name in enumerate("xyz"):
        packed[name] = points[..., axis]
    data = np.pad(packed.view(np.uint8).reshape(rows, -1), ((0, 0), (0, padding)))
    fields = [
        Message(name=name, offset=offset, datatype={4: 7, 8: 8}.get(dtype.itemsize, 2))
        for name, (dtype, offset) in packed.dtype.fields.items()
    ]
    return Message(
        header=HEADER,
        height=rows,
        width=columns,
        fields=fields,
        is_bigendian=packed.dtype["x"].byteorder == ">",
        point_step=packed.itemsize,
        row_step=data.shape[1],
        data=data.tobytes(),
    )


class CameraRig:
    """A simulated camera on a robot that is moved through a sequence of poses."""

    def __init__(self, model=NOISY_CAMERA, **settings):
        self.model, self.time_s, self.obstacle_map = model, 0.0, ObstaclePointMap()
        self.camera = CameraProcessor("points", Robot(), CameraSettings(**settings))
        self._imager = SimulatedCamera(model, 0.0, np.random.default_rng(0))

    def observe_scene(self, objects, xs, yaws=0.0):
        """Observe `objects` from each of `xs` and `yaws`, and return the obstacle positions."""
        scene = Scene(objects, WallField.from_map(None))
        for pose in starmap(Pose, np.broadcast(xs, 0.0, yaws)):
            self.time_s += 0.1
            self.camera.on_odometry(Odometry(self.time_s, pose, 0.0, 0.0))
            if image := self._imager.capture_image(scene, self.time_s, pose):
                points = image.points.reshape(-1, 3)
                read_cloud = partial(from_points, image.time_s, points, self.model.mount)
                self.process_cloud(image.time_s, read_cloud, pose)
            self.camera.update_fault()
        return self.obstacle_map.positions[self.obstacle_map.is_solid]

    def process_cloud(self, stamp_s, read_cloud, pose):
        if observation := self.camera.process_cloud(stamp_s, read_cloud):
            self.lag_s = self.time_s - observation.time_s
            self.obstacle_map.add_observation(
                observation, pose, np.ones(len(observation.obstacles), bool)
            )


@pytest.mark.parametrize(
    ("layout", "padding"),
    [
        ("x<f4 y<f4 z<f4", 0),
        ("ring|u1 z<f4 rgb<f4 y<f4 x<f4", 7),
        ("x>f8 y>f8 z>f8", 0),
    ],
)
def test_any_field_layout_is_parsed_and_invalid_points_dropped(layout, padding):
    points = np.random.default_rng(0).uniform(0.5, 2, (3, 4, 3))
    points[0, :3] = [[np.nan], [np.inf], [0.0]]
    fields = [(field[:-3], field[-3:]) for field in layout.split()]
    cloud = from_point_cloud(make_cloud_message(points, fields, padding), np.eye(4))
    assert cloud.points == pytest.approx(points.reshape(-1, 3)[3:])


def test_large_cloud_is_sampled_in_all_rows_and_columns():
    points = np.ones((400, 640, 3))
    points[..., 0], points[..., 1] = np.indices((400, 640)) / 100
    message = make_cloud_message(points, [(name, "<f4") for name in "xyz"])
    sampled = from_point_cloud(message, np.eye(4)).points
    assert len(sampled) == MAX_POINTS
    assert (len(set(sampled[:, 0])), len(set(sampled[:, 1]))) == (400, 640)


@pytest.mark.parametrize(
    ("overrides", "expected_error"),
    [
        ({"width": 2**31}, "too short"),
        ({"fields": []}, "no number called x"),
        ({"point_step": 0}, "outside a point"),
    ],
)
def test_malformed_cloud_is_rejected_with_reason(overrides, expected_error):
    message = make_cloud_message(np.ones((2, 2, 3)), [(name, "<f4") for name in "xyz"])
    with pytest.raises(MtrlError, match=expected_error):
        from_point_cloud(Message(**vars(message) | overrides), np.eye(4))


def test_tf_resolves_tilted_optical_frame_under_any_root():
    def make_transform(parent, child, position, angles):
        rotation = dict(zip("xyzw", Rotation.from_euler("xyz", angles).as_quat(), strict=True))
        translation = Message(**dict(zip("xyz", position, strict=True)))
        return Message(
            header=Message(stamp=HEADER.stamp, frame_id=parent),
            child_frame_id=child,
            transform=Message(translation=translation, rotation=Message(**rotation)),
        )

    links = [
        make_transform("chassis", "base", (0, 0, -0.1), (0, 0, math.pi / 2)),
        make_transform("chassis", "bracket", (0, 0.1, 0.2), (0, math.pi / 6, math.pi / 2)),
        make_transform("bracket", "eye", (0, 0, 0), (-math.pi / 2, 0, -math.pi / 2)),
    ]
    transforms = TransformBuffer()
    transforms.on_message(Message(transforms=links), static=True)
    ahead_and_right = transforms.lookup_matrix("base", "eye") @ (0.2, 0, 0.6, 1)
    assert ahead_and_right == pytest.approx((0.1 + 0.6 * math.cos(math.pi / 6), -0.2, 0, 1))
    assert transforms.lookup_matrix("base", "elsewhere") is None


@pytest.mark.parametrize("error_deg", [-4, 0, 4])
def test_shoe_is_detected_and_floor_ignored_despite_pitch_error(error_deg):
    rig = CameraRig(replace(NOISY_CAMERA, camera_pitch_error_rad=math.radians(error_deg)))
    positions = rig.observe_scene([SHOE], np.linspace(-0.3, 0.2, 15))
    assert len(positions) > 10
    assert np.hypot(*(positions - (1, 0)).T).max() < 0.08 + 0.04


def test_only_points_in_height_band_are_obstacles():
    rug, poses = WorldObject("low", Box(1.0, 0.0, 0.6, 0.6)), np.linspace(-0.3, 0.2, 8)
    assert not len(CameraRig(replace(NOISY_CAMERA, low_height_m=0.015)).observe_scene([rug], poses))
    assert not len(CameraRig(min_obstacle_height_m=0.1).observe_scene([rug], poses))
    assert len(CameraRig().observe_scene([rug], poses)) > 100


def test_obstacle_persists_in_blind_zone_until_observed_empty():
    rig = CameraRig()
    seen = rig.observe_scene([SHOE], np.linspace(0, 0.3, 10))
    kept = rig.observe_scene([SHOE], [*np.linspace(0.3, 0.74, 15), *[0.74] * 25])
    assert len(kept) > 0.8 * len(seen) > 10
    assert kept[:, 0].min() < 0.95
    # Too close for the camera to clear.
    assert rig.observe_scene([], [0.74] * 8)[:, 0].min() < 0.95
    assert not len(rig.observe_scene([], [0.2] * 8))


@pytest.mark.parametrize(("height_m", "allows_motion"), [(0.05, True), (0.3, False)])
def test_monitor_ignores_old_low_point_but_not_overhang(height_m, allows_motion):
    monitor, no_points, near_pose = CollisionMonitor(Robot(), 0.012), np.empty((0, 2)), Pose(0.42)
    edge = np.array([[0.6, 0.0, height_m]])
    for time_s in (0.0, 0.1):
        monitor.add_observation(
            ObstacleObservation(time_s, np.array([0, 0, 0.24]), edge, edge), Pose()
        )
    monitor.add_scan(DeskewedScan(3.0, no_points, no_points, no_points), near_pose)
    assert monitor.compute_speed_limit(near_pose, 0.0) == 0
    monitor.add_scan(DeskewedScan(11.0, no_points, no_points, no_points), near_pose)
    assert (monitor.compute_speed_limit(near_pose, 0.0) > 0) == allows_motion


def test_timestamp_skew_is_estimated_from_rotation():
    rig = CameraRig(replace(NOISY_CAMERA, camera_skew_s=0.3))
    corner = [WorldObject("tall", Box(1.2, 0, 0.1, 4)), WorldObject("tall", Box(0, 1, 4, 0.1))]
    rig.observe_scene(corner, 0.0, 0.15 * np.cumsum(np.repeat([0, 1, 0, -1, 0], 7)))
    assert rig.lag_s == pytest.approx(0, abs=0.03)


def test_low_scan_adds_obstacles_and_only_infinite_ranges_clear():
    rig, mount = CameraRig(), np.eye(4)
    mount[2, 3] = 0.05

    def feed_scans(range_m):
        ranges = np.full(61, np.inf, np.float32)
        ranges[28:33] = range_m
        message = Message(header=HEADER, angle_min=-0.51, angle_increment=0.017, ranges=ranges)
        message.range_min, message.range_max = 0.1, 4.0
        for _ in range(8):
            rig.time_s += 0.1
            rig.camera.on_odometry(Odometry(rig.time_s, Pose(), 0.0, 0.0))
            rig.process_cloud(rig.time_s, partial(from_laser_scan, message, mount), Pose())
        return rig.obstacle_map.positions[rig.obstacle_map.is_solid]

    assert feed_scans(0.81)[:, 0].mean() == pytest.approx(0.81, abs=0.01)
    assert len(feed_scans(np.nan))
    assert not len(feed_scans(np.inf))


def test_extra_lidar_with_no_returns_is_faulty():
    ranges = np.full(360, np.inf, np.float32)
    message = Message(header=HEADER, angle_min=0.0, angle_increment=math.tau / 360, ranges=ranges)
    message.range_min, message.range_max = 0.1, 12.0
    with pytest.raises(MtrlError, match="no beam returns"):
        from_laser_scan(message, np.eye(4))
    ranges[7] = 5.0
    assert len(from_laser_scan(message, np.eye(4)).free_endpoints) == 359


@pytest.mark.parametrize(
    ("fault", "expected_error"),
    [
        ({"camera_fails_from_s": 0.3}, "silent"),
        ({"camera_fails_from_s": 0.3, "camera_failure": "frozen"}, "frozen"),
        ({"camera_fails_from_s": 0.3, "camera_failure": "blind"}, "no points"),
        ({"camera_skew_s": 20.0}, "20.0 s ahead"),
        ({"camera_pitch_error_rad": 0.21}, "slopes by 12°"),
        ({"camera_pitch_error_rad": 0.5}, "slopes by 2"),
    ],
)
def test_camera_fault_is_logged_once_and_adds_no_obstacles(fault, expected_error, caplog):
    rig = CameraRig(replace(NOISY_CAMERA, **fault))
    assert not len(rig.observe_scene([], np.linspace(0, 1, 40)))
    assert expected_error in rig.camera.fault
    assert [expected_error in line for line in caplog.messages] == [True]


@pytest.mark.parametrize(
    "settings",
    [
        {"cloud_topics": "my camera"},
        {"cloud_topics": "a", "extra_scan_topics": "b, a"},
        {"min_obstacle_height_m": 0.5},
    ],
)
def test_invalid_settings_are_rejected(settings):
    with pytest.raises(MtrlError):
        CameraSettings(**settings).check_consistency()
