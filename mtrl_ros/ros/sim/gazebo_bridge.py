"""Bridges the topics of config/gazebo_bridge.yaml when ros_gz_bridge is not installed.

Gazebo's modules are built for another Python, so `relay.py` runs there, connected by two pipes.
"""

import importlib
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import IO, Any

import rclpy
import yaml
from rclpy.node import Node

from mtrl_ros.common.resources import find_config_directory
from mtrl_ros.ros.middleware import init_ros, shutdown_ros
from mtrl_ros.sim import gazebo


def fill_message(message: Any, fields: dict[str, Any]) -> Any:
    """Set the nested `fields` on `message` in place, and return it."""
    for name, value in fields.items():
        if isinstance(value, dict):
            fill_message(getattr(message, name), value)
        else:
            setattr(message, name, value)
    return message


def send_twist(pipe: IO[str], topic: str, twist: Any) -> None:
    """Write `twist` for the Gazebo `topic` to the relay's `pipe`, as one line of JSON."""
    fields = {"linear": {"x": twist.linear.x}, "angular": {"z": twist.angular.z}}
    print(json.dumps([topic, fields]), file=pipe, flush=True)


def publish_lines(lines: Iterable[str], publishers: dict[str, Any]) -> None:
    """Publish each of `lines`, a JSON [topic, fields], with its topic's entry in `publishers`."""
    for line in lines:
        topic, fields = json.loads(line)
        publishers[topic].publish(fill_message(publishers[topic].msg_type(), fields))


def main() -> None:
    """Run the bridge. The first command-line argument is Gazebo's Python interpreter."""
    topics = yaml.safe_load((find_config_directory() / "gazebo_bridge.yaml").read_text())
    relay = subprocess.Popen(
        [sys.argv[1], "-I", Path(gazebo.__file__).with_name("relay.py"), json.dumps(topics)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"LD_LIBRARY_PATH": ""},  # Gazebo must not load the ROS wheels' libraries
        text=True,
    )
    assert relay.stdin and relay.stdout
    init_ros()
    node, publishers, stopping = Node("gazebo_bridge"), {}, []
    for topic in topics:
        package, _, type_name = topic["ros_type_name"].split("/")
        message_type = getattr(importlib.import_module(f"{package}.msg"), type_name)
        ros_name, gz_name = topic["ros_topic_name"], topic["gz_topic_name"]
        if topic["direction"] == "ROS_TO_GZ":
            node.create_subscription(
                message_type, ros_name, partial(send_twist, relay.stdin, gz_name), 10
            )
        else:
            depth = topic.get("publisher_queue", 10)
            publishers[gz_name] = node.create_publisher(message_type, ros_name, depth)
    reader = threading.Thread(target=publish_lines, args=(relay.stdout, publishers), daemon=True)
    reader.start()
    signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
    executor = rclpy.get_global_executor()
    executor.add_node(node)
    while reader.is_alive() and not stopping:
        executor.spin_once(timeout_sec=0.1)
    relay.stdin.close()  # end of input makes the relay exit
    reader.join(1.0)
    shutdown_ros(0 if stopping else 1)


if __name__ == "__main__":
    main()
