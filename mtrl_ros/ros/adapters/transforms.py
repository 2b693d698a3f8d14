"""Subscribes to the TF topics."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

from mtrl_ros.ros.base_node import create_best_effort_qos


def subscribe_to_transforms(node: Node, on_message: Callable[..., object]) -> list[Any]:
    """Subscribe to the global TF topics and those in the namespace of `node`.

    `on_message` is called with a TFMessage and the keyword arguments `static` and `is_namespaced`.
    Returns the subscriptions.
    """
    static_qos = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    subscriptions = []
    for topic, qos in (("tf", create_best_effort_qos(100)), ("tf_static", static_qos)):
        is_static, names = topic == "tf_static", [f"/{topic}"]
        if node.resolve_topic_name(topic) != node.resolve_topic_name(names[0]):
            names.append(topic)
        for name in names:
            callback = partial(on_message, static=is_static, is_namespaced=name == topic)
            subscriptions.append(node.create_subscription(TFMessage, name, callback, qos))
    return subscriptions
