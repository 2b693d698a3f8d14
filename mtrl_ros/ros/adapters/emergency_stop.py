"""Subscribes to stop buttons, which may publish a press only once and before we subscribe."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Any

from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Bool

from mtrl_ros.control.emergency_stop import EmergencyStopArbiter
from mtrl_ros.ros.adapters.message_info import take_bool
from mtrl_ros.ros.base_node import BaseNode

_DISCOVERY_PERIOD_S = 0.1
_QUEUE_DEPTH = 10
_QOS_COMBINATIONS = 4  # reliable or best effort, and latched or volatile


class EmergencyStopSubscriber:
    """Calls `on_pressed` on the node's own thread whenever the combined button state changes.

    No single QoS profile matches every publisher without losing messages, so each combination of
    reliability and durability has its own subscription. They belong to a hidden node with its own
    thread, since an executor discards the identity of a message's publisher.
    """

    def __init__(self, node: BaseNode, topic: str, on_pressed: Callable[[bool], None]) -> None:
        self.held_by = ""
        self._owner, self._on_pressed = node, on_pressed
        self._topic, self._node = node.resolve_topic_name(topic), node.create_hidden_node("buttons")
        self._arbiter, self._is_pressed = EmergencyStopArbiter(), False
        self._subscriptions: dict[tuple[bool, bool], Any] = {}
        self._publisher_names: dict[Hashable, str] = {}
        self._is_closed = False
        self._ensure_subscription(reliable=True, latched=False)
        self._thread = threading.Thread(target=self._run_thread, daemon=True)
        # Fires once the node has an executor.
        self._start_timer = node.create_wall_timer(0.001, self._start_thread)

    def close(self) -> None:
        self._is_closed = True
        if self._thread.is_alive():
            self._thread.join()
        self._node.destroy_node()

    def _start_thread(self) -> None:
        self._start_timer.cancel()
        if self._thread.ident is None:  # the timer may fire twice
            self._thread.start()

    def _run_thread(self) -> None:
        try:
            self._receive_until_closed()
        finally:
            # A robot that can no longer receive its stop buttons must not drive.
            if not self._is_closed:
                self.held_by = "a fault in the subscriber thread; restart the driver node"
                self._owner.executor.create_task(self._on_pressed, True)

    def _receive_until_closed(self) -> None:
        wait_set = rclpy_implementation.WaitSet(
            _QOS_COMBINATIONS, 0, 0, 0, 0, 0, self._node.context.handle
        )
        while not self._is_closed:
            self._discover_publishers()
            wait_set.clear_entities()
            for subscription in self._subscriptions.values():
                wait_set.add_subscription(subscription.handle)
            wait_set.wait(round(_DISCOVERY_PERIOD_S * 1e9))
            for subscription in list(self._subscriptions.values()):
                self._take_messages(subscription)

    def _ensure_subscription(self, *, reliable: bool, latched: bool) -> None:
        if (reliable, latched) in self._subscriptions:
            return
        qos = QoSProfile(
            depth=_QUEUE_DEPTH,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        # The default callback would warn of QoS mismatches that another subscription handles.
        no_callbacks = SubscriptionEventCallbacks(use_default_callbacks=False)
        self._subscriptions[reliable, latched] = self._node.create_subscription(
            Bool, self._topic, lambda _: None, qos, event_callbacks=no_callbacks
        )

    def _discover_publishers(self) -> None:
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        self._publisher_names = {
            bytes(publisher.endpoint_gid): publisher.node_name for publisher in publishers
        }
        self._arbiter.on_publishers(self._publisher_names, time.monotonic())
        self._notify_if_changed()
        for publisher in publishers:
            self._ensure_subscription(
                reliable=publisher.qos_profile.reliability == ReliabilityPolicy.RELIABLE,
                latched=publisher.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL,
            )

    def _take_messages(self, subscription: Any) -> None:
        # Bounded, so that a flood on one subscription cannot starve the others.
        for _ in range(_QUEUE_DEPTH):
            if (message := take_bool(subscription)) is None:
                return
            if message.publisher_gid not in self._publisher_names:
                self._discover_publishers()
            self._arbiter.on_message(*message, time.monotonic())
            self._notify_if_changed()

    def _notify_if_changed(self) -> None:
        pressed_gids = self._arbiter.pressed_publishers
        names = (
            self._publisher_names.get(gid, "a publisher that has gone") for gid in pressed_gids
        )
        self.held_by = ", ".join(names)
        if bool(pressed_gids) != self._is_pressed:
            self._is_pressed = bool(pressed_gids)
            self._owner.executor.create_task(self._on_pressed, self._is_pressed)
