"""Tests message serialisation, and transforms against SciPy's rotations."""

import math

import numpy as np
import pytest

pytest.importorskip("ros_rig")

from factories import make_raster, make_record
from geometry_msgs.msg import Quaternion, TransformStamped
from mtrl_interfaces import msg
from mtrl_interfaces.srv import Commit, Recall
from rclpy.serialization import deserialize_message, serialize_message
from ros_rig import Rig, wait_until
from scipy.spatial.transform import Rotation
from tf2_msgs.msg import TFMessage

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose, wrap_angle
from mtrl_ros.common.records.floor import FloorPart, FloorState
from mtrl_ros.common.records.job import Job
from mtrl_ros.localisation.pose_buffer import PoseBuffer
from mtrl_ros.memory.records import SessionRecord
from mtrl_ros.ros.adapters.messages import from_message, memory_from_message, to_message, to_stamp
from mtrl_ros.ros.adapters.transforms import subscribe_to_transforms
from mtrl_ros.sensors.transforms import TransformBuffer


def round_trip(value, message_type):
    """Serialise `value` as `message_type` and deserialise it."""
    return from_message(
        deserialize_message(serialize_message(to_message(value, message_type)), message_type),
        type(value),
    )


@pytest.mark.parametrize("side", [1, 200])
def test_session_record_round_trips(side):
    values = np.random.default_rng(0).random((side, side), np.float32)
    values[0, 0] = np.nan
    overrides = {
        "time_s": 7,
        "dirt_g": np.float32(2),
        "parts": (FloorPart(FloorState.COVERED, 1, 2, 3),),
    }
    before = make_record("one", layers={"tall": make_raster(values, row=-3)}, **overrides)
    assert to_message(before.summary, msg.Summary).parts[0].state == "covered"
    after = round_trip(before, msg.SessionRecord)
    assert after.summary == before.summary
    assert after.observations.tall.window == before.observations.tall.window
    np.testing.assert_array_equal(after.observations.tall.values, values)
    assert after.observations.tall.values.flags.writeable


def test_store_serves_memory_larger_than_transport_buffers(tmp_path):
    values = np.random.default_rng(0).random((700, 700), np.float32)
    layers = {name: make_raster(values) for name in ("tall", "values:bed", "values:door")}
    with Rig(tmp_path, nodes=["store"]) as rig:
        committed = to_message(make_record("one", layers=layers), msg.SessionRecord)
        assert rig.call_with_retry("store/commit", Commit, record=committed).number == 1
        response = rig.call_with_retry(
            "store/recall", Recall, room=committed.summary.room, goals=["bed"]
        )
    memory = memory_from_message(response.memory).unpack_all()
    assert (memory.sessions, sorted(memory.layers)) == (1, ["tall", "values:bed"])
    np.testing.assert_array_equal(memory.layers["tall"].mean, values)
    assert "XMLPARSER" not in rig.read_log()  # This release of Fast DDS accepted the XML profile.


def test_job_round_trips_missing_goal_and_nan_heading():
    assert round_trip(Job(Pose(1, 2, 3)), msg.Job).goal is None
    assert math.isnan(round_trip(Job(Pose(), Pose(1, 2, math.nan)), msg.Job).goal.yaw)


def test_malformed_array_is_rejected():
    message = to_message(make_record("one"), msg.SessionRecord)
    message.path.shape = [7, 300]
    with pytest.raises(MtrlError, match="malformed"):
        from_message(message, SessionRecord)


def test_pose_buffer_interpolates_shortest_arc_and_survives_clock_reset():
    buffer = PoseBuffer()
    buffer.add_pose(100.0, Pose(0, 0, 3.0))
    buffer.add_pose(101.0, Pose(2, 0, -3.0))
    assert buffer.get_pose(100.25) == pytest.approx((0.5, 0, 3 + (math.tau - 6) / 4))
    assert (buffer.get_pose(0), buffer.get_pose(200)) == (Pose(0, 0, 3.0), Pose(2, 0, -3.0))
    buffer.add_pose(1.0, Pose(9, 9, 0))
    assert buffer.get_pose(100.0) == Pose(9, 9, 0)


def test_lookups_through_inverted_frames_agree_with_3d_rotations(tmp_path):
    rng, matrices, links = np.random.default_rng(1), [np.eye(4)], []
    for child in range(1, 12):
        parent, shift = int(rng.integers(child)), rng.normal(size=3)
        angles = *rng.choice([0, math.pi], 2), rng.uniform(-3, 3)
        rotation, matrix = Rotation.from_euler("xyz", angles), np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = rotation.as_matrix(), shift
        matrices.append(matrices[parent] @ matrix)
        link = TransformStamped(child_frame_id=f"f{child}")
        link.header.frame_id, link.header.stamp = f"/f{parent}", to_stamp(1.0)
        translation = link.transform.translation
        translation.x, translation.y, translation.z = shift.tolist()
        link.transform.rotation = Quaternion(
            **dict(zip("xyzw", rotation.as_quat().tolist(), strict=True))
        )
        links.append(link)
    with Rig(tmp_path, nodes=()) as rig:
        transforms, publisher = TransformBuffer(), rig.node.create_publisher(TFMessage, "/tf", 1)
        subscribe_to_transforms(rig.node, transforms.on_message)
        message = TFMessage(transforms=links)
        wait_until(
            lambda: publisher.publish(message) or transforms.lookup_transform("f0", "f11"),
            "the tree",
        )
    assert transforms.lookup_transform("f0", "elsewhere") is None
    for target, source in np.ndindex(12, 12):
        expected = np.linalg.inv(matrices[target]) @ matrices[source]
        pose, upside_down = transforms.lookup_transform(f"f{target}", f"f{source}")
        assert pose[:2] == pytest.approx(expected[:2, 3])
        assert wrap_angle(pose.yaw - math.atan2(expected[1, 0], expected[0, 0])) == pytest.approx(
            0, abs=1e-9
        )
        assert upside_down == (expected[2, 2] < 0)


def test_stamp_is_clamped_to_int32_range():
    seconds = [to_stamp(time_s).sec for time_s in (-1e12, 5.5, 2**31 + 0.1)]
    assert seconds == [-(2**31), 5, 2**31 - 1]
