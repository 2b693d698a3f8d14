"""Obstacle observations on `cameras/sights`: small base-frame point clouds that RViz can show."""

import array
from collections.abc import Callable
from typing import Any

import numpy as np
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import MAX_NUMBER
from mtrl_ros.common.records.obstacle_observation import ObstacleObservation
from mtrl_ros.ros.adapters.messages import to_stamp
from mtrl_ros.ros.base_node import BaseNode, create_best_effort_qos
from mtrl_ros.sensors.conversions import stamp_to_seconds

OBSERVATION_TOPIC = "cameras/sights"
_FIELDS = "x", "y", "z", "kind"
_ORIGIN, _OBSTACLE, _RAY_END = range(3)  # values of the field `kind`


def to_cloud(time_s: float, frame: str, points: Floats) -> Any:
    """Convert `points` to a PointCloud2 in `frame`, stamped `time_s`.

    `points` has shape (rows, columns, 3), or (rows, columns, 4) to include the field `kind`.
    """
    rows, columns, field_count = points.shape
    return PointCloud2(
        header=Header(stamp=to_stamp(time_s), frame_id=frame),
        height=rows,
        width=columns,
        fields=[
            PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
            for index, name in enumerate(_FIELDS[:field_count])
        ],
        point_step=4 * field_count,
        row_step=4 * field_count * columns,
        data=array.array("B", points.astype("<f4").tobytes()),
    )


def observation_to_cloud(observation: ObstacleObservation, frame: str) -> Any:
    """Encode the origin, obstacles and ray ends of `observation` as one cloud in `frame`."""
    groups = observation.origin[None], observation.obstacles, observation.select_shortest_rays()
    labels = np.repeat((_ORIGIN, _OBSTACLE, _RAY_END), [len(group) for group in groups])
    return to_cloud(observation.time_s, frame, np.column_stack((np.vstack(groups), labels))[None])


def subscribe_to_observations(
    node: BaseNode, on_observation: Callable[[ObstacleObservation], None]
) -> None:
    """Call `on_observation` for each observation that `node` receives from the cameras node."""
    node.create_subscription(
        PointCloud2,
        OBSERVATION_TOPIC,
        lambda cloud: on_observation(_decode_cloud(cloud)),
        create_best_effort_qos(5),
    )


def _decode_cloud(message: Any) -> ObstacleObservation:
    point_step = 4 * len(_FIELDS)
    if not len(message.data) or len(message.data) % point_step or message.point_step != point_step:
        raise MtrlError(
            f"expected a non-empty cloud with point_step {point_step}, "
            f"got point_step {message.point_step} and {len(message.data)} bytes"
        )
    rows = np.frombuffer(message.data, "<f4").reshape(-1, len(_FIELDS))
    if not (np.abs(rows) <= MAX_NUMBER).all():
        raise MtrlError(f"the cloud has a value that is NaN or beyond ±{MAX_NUMBER:g}")
    points, labels = rows[:, :3].astype(float), rows[:, 3]
    obstacles, ray_ends = points[labels == _OBSTACLE], points[labels == _RAY_END]
    return ObstacleObservation(
        stamp_to_seconds(message.header.stamp), points[0], obstacles, ray_ends
    )
