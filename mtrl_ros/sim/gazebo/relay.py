"""The Gazebo side of the bridge. It runs in Gazebo's Python, so it cannot import mtrl_ros.

Its argument is the bridge's topic list as JSON. Each line on stdin and stdout is a JSON pair of
a Gazebo topic name and a message's fields, named as in the ROS type.
"""

import importlib
import json
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from gz import transport

Fields = dict[str, Any]


def convert_vector(vector: Any) -> Fields:
    return {"x": vector.x, "y": vector.y, "z": vector.z}


def convert_header(message: Any) -> Fields:
    return {"stamp": {"sec": message.header.stamp.sec, "nanosec": message.header.stamp.nsec}}


def convert_odometry(message: Any) -> Fields:
    pose, twist = message.pose, message.twist
    orientation = convert_vector(pose.orientation) | {"w": pose.orientation.w}
    return {
        "header": convert_header(message),
        "pose": {"pose": {"position": convert_vector(pose.position), "orientation": orientation}},
        "twist": {
            "twist": {
                "linear": convert_vector(twist.linear),
                "angular": convert_vector(twist.angular),
            }
        },
    }


def convert_scan(message: Any) -> Fields:
    limits = ("angle_min", "angle_max", "range_min", "range_max")
    return {name: getattr(message, name) for name in limits} | {
        "header": convert_header(message),
        "angle_increment": message.angle_step,
        "ranges": list(message.ranges),
    }


TO_ROS: dict[str, Callable[[Any], Fields]] = {
    "LaserScan": convert_scan,
    "Odometry": convert_odometry,
    "Vector3d": convert_vector,
}


def write_message(topic: str, convert: Callable[[Any], Fields], message: Any) -> None:
    """Write `message` from `topic` to stdout as a JSON line, with the fields from `convert`."""
    sys.stdout.buffer.write(json.dumps([topic, convert(message)]).encode() + b"\n")
    sys.stdout.buffer.flush()


def main() -> None:
    node, publishers = transport.Node(), {}
    for topic in json.loads(sys.argv[1]):
        name, type_name = topic["gz_topic_name"], topic["gz_type_name"].rpartition(".")[2]
        message_type = getattr(
            importlib.import_module(f"gz.msgs.{type_name.lower()}_pb2"), type_name
        )
        if topic["direction"] == "ROS_TO_GZ":
            publishers[name] = node.advertise(name, message_type), message_type
        else:
            node.subscribe(message_type, name, partial(write_message, name, TO_ROS[type_name]))
    for line in sys.stdin:
        name, fields = json.loads(line)
        publisher, message_type = publishers[name]
        publisher.publish(message_type(**fields))
    for name in node.subscribed_topics():  # A callback during interpreter shutdown would abort.
        node.unsubscribe(name)


if __name__ == "__main__":
    main()
