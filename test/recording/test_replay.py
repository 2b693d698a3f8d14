"""Recordings: `mtrl replay` on bags of a simulated robot, and the flight recorder."""

import json
import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from rooms import make_box, make_room
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.mapping.perception import PerceptionSettings
from mtrl_ros.parameters.lockstep import load_options
from mtrl_ros.recording import recorder
from mtrl_ros.recording.bag import BagReader
from mtrl_ros.recording.recorder import FlightRecorder
from mtrl_ros.recording.replay import replay_bag

TYPESTORE = get_typestore(Stores.ROS2_HUMBLE)
WORLD = make_room(
    4.0, 3.0, mapped=[make_box("tall", 3.4, 2.4, 1.2, 1.2), make_box("tall", 0.3, 2.0, 0.6, 0.5)]
)


def make_message(message_type, *values):
    return TYPESTORE.types[message_type.replace("/", "/msg/")](*values)


def make_header(time_s, frame):
    return make_message(
        "std_msgs/Header",
        make_message("builtin_interfaces/Time", *divmod(round(time_s * 1e9), 10**9)),
        frame,
    )


def make_odometry_message(odometry):
    (x, y, yaw), covariance = odometry.pose, np.zeros(36)
    orientation = make_message(
        "geometry_msgs/Quaternion", 0, 0, math.sin(yaw / 2), math.cos(yaw / 2)
    )
    pose = make_message(
        "geometry_msgs/Pose", make_message("geometry_msgs/Point", x, y, 0), orientation
    )
    rates = (odometry.speed_m_s, 0, 0), (0, 0, odometry.turn_rad_s)
    twist = make_message(
        "geometry_msgs/Twist", *(make_message("geometry_msgs/Vector3", *vector) for vector in rates)
    )
    return make_message(
        "nav_msgs/Odometry",
        make_header(odometry.time_s, "odom"),
        "base_link",
        make_message("geometry_msgs/PoseWithCovariance", pose, covariance),
        make_message("geometry_msgs/TwistWithCovariance", twist, covariance),
    )


def make_scan_message(scan, ranges_m):
    step, beam_s = math.tau / len(ranges_m), scan.duration_s / len(ranges_m)
    layout = -math.pi, math.pi - step, step, beam_s, scan.duration_s, 0.15, 8.0
    arrays = ranges_m.astype(np.float32), np.empty(0, np.float32)
    return make_message(
        "sensor_msgs/LaserScan", make_header(scan.time_s, "laser"), *layout, *arrays
    )


def record_bag(directory, plugin=StoragePlugin.SQLITE3, prefix="", turning=True, **lidar):
    """Write a bag of 12 s of weaving motion, without a map or TF, to `directory`."""
    options = load_options("realistic")
    lidar_settings = {"lidar_x_m": 0.0, "lidar_yaw_rad": 0.0} | lidar
    sim = replace(options, lidar=replace(options.lidar, **lidar_settings)).build_simulator(
        WORLD, 1, 100.0
    )
    with Writer(directory, version=8, storage_plugin=plugin) as writer:
        scan_connection, odometry_connection = (
            writer.add_connection(prefix + topic, message_type, typestore=TYPESTORE)
            for topic, message_type in (
                ("/scan", "sensor_msgs/msg/LaserScan"),
                ("/odom", "nav_msgs/msg/Odometry"),
            )
        )
        for tick in range(240):
            sim.step(0.2, math.sin(tick / 8) * turning, 0.05)
            readings = sim.read_sensors()
            messages = [(odometry_connection, make_odometry_message(readings.odometry))]
            messages += (
                [(scan_connection, make_scan_message(readings.scan, readings.ranges_m))]
                if readings.scan
                else []
            )
            for index, (connection, message) in enumerate(messages):
                data = TYPESTORE.serialize_cdr(message, connection.msgtype)
                writer.write(connection, round(readings.time_s * 1e9) + index, data)
    return directory


def format_problems(result):
    return " ".join(
        diagnostic.text for diagnostic in result.diagnostics if diagnostic.level == "PROBLEM"
    )


def test_replay_command_reports_timing_and_draws_map_without_ros(tmp_path):
    lidar_settings = {"lidar_sweep": "reverse", "scan_hz": 5.0, "scan_stamp": "end"}
    (bag_path,) = record_bag(tmp_path / "bag", StoragePlugin.MCAP, "/anna", **lidar_settings).glob(
        "*.mcap"
    )
    script = "import sys; sys.modules['rclpy'] = None; from mtrl_ros.cli.main import main; main()"
    command = [sys.executable, "-c", script, "replay", bag_path, "--json"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    summary = json.loads(result.stdout)
    assert summary["scan_offset_s"] == pytest.approx(-0.1, abs=0.01)
    assert summary["scan_sweep_s"] == pytest.approx(-0.2, abs=0.01)
    assert Image.open(tmp_path / summary["picture"]).width > 300


@pytest.mark.parametrize(
    ("lidar", "mirrored", "turn_rad"),
    [
        ({}, False, 0),
        ({"lidar_yaw_rad": math.pi}, False, math.pi),
        ({"lidar_upside_down": True}, True, 0),
    ],
)
def test_lidar_mount_and_walls_are_estimated_without_tf(tmp_path, lidar, mirrored, turn_rad):
    replayed = replay_bag(BagReader(record_bag(tmp_path / "bag", **lidar)), PerceptionSettings())
    assert replayed.mount_error == (mirrored, turn_rad)
    assert replayed.timing.offset_s == pytest.approx(1 / 15, abs=0.01)
    assert not format_problems(replayed)
    walls = WORLD.dock.transform_points(
        replayed.room.window.compute_all_centres()[replayed.room.values == 1]
    )
    assert len(walls) > 150
    assert np.median(np.abs(WORLD.build_scene(1).compute_clearance_m(walls))) < 0.04


@pytest.mark.parametrize(
    ("lidar", "expected_text"),
    [
        ({"scan_skew_s": 0.3}, "clock skew"),
        ({"scan_skew_s": -0.3}, "clock skew"),
        ({"lidar_blind_from_s": 6.0}, "blind"),
    ],
)
def test_replay_reports_same_faults_as_doctor(tmp_path, lidar, expected_text):
    assert expected_text in format_problems(
        replay_bag(BagReader(record_bag(tmp_path / "bag", **lidar)), PerceptionSettings())
    )


def test_timing_is_not_estimated_without_rotation(tmp_path):
    assert (
        replay_bag(
            BagReader(record_bag(tmp_path / "bag", turning=False)), PerceptionSettings()
        ).timing
        is None
    )


def test_invalid_bag_is_rejected_with_one_line_error(tmp_path):
    (bag_path,) = record_bag(tmp_path / "bag", StoragePlugin.MCAP).glob("*.mcap")
    with pytest.raises(MtrlError, match="no scan on 'lidar', but on /scan"):
        BagReader(bag_path, scan="lidar")
    bag_path.write_bytes(bag_path.read_bytes()[:5000])
    (tmp_path / "text.db3").write_text("hello")
    for path in (bag_path, bag_path.parent, tmp_path / "text.db3", tmp_path, tmp_path / "nothing"):
        with pytest.raises(MtrlError, match=rf"^{path} [^\n]*$"):
            replay_bag(BagReader(path), PerceptionSettings())


def test_recorder_limits_duration_size_and_recording_count(tmp_path):
    sim = load_options().build_simulator(WORLD, 1)
    flight_recorder, readings = FlightRecorder(tmp_path), sim.read_sensors()
    scan = bytes(
        TYPESTORE.serialize_cdr(
            make_scan_message(readings.scan, readings.ranges_m), "sensor_msgs/msg/LaserScan"
        )
    )
    for second in range(1000):
        message = make_odometry_message(replace(readings.odometry, time_s=second))
        flight_recorder.add_message(
            "odom", second, bytes(TYPESTORE.serialize_cdr(message, "nav_msgs/msg/Odometry"))
        )
        flight_recorder.add_message("scan", second, scan)
    saved = [flight_recorder.save_recording() for _ in range(recorder.MAX_RECORDINGS + 2)]
    assert sorted(tmp_path.iterdir()) == saved[2:]
    seconds = [
        message.header.stamp.sec for _, message in BagReader(saved[-1]).read_messages("odom")
    ]
    assert seconds == list(range(999 - int(recorder.MAX_BUFFER_S), 1000))
    for _ in range(40):
        flight_recorder.add_message("scan", 1000, bytes(1_000_000))
    assert (
        sum(path.stat().st_size for path in flight_recorder.save_recording().iterdir())
        < recorder.MAX_BUFFER_BYTES * 1.01
    )
