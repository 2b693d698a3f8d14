"""Subscriptions and service clients that exist only while one goal needs them."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.task import Future

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.ros.adapters.transforms import subscribe_to_transforms
from mtrl_ros.ros.base_node import LATCHED_QOS, BaseNode
from mtrl_ros.sensors.transforms import TransformBuffer

_POLL_PERIOD_S = 0.05
_DEFAULT_TIMEOUT_S = 8.0  # discovery takes seconds on a busy computer
_RETRY_PERIOD_S = 2.0  # a server drops its response to an undiscovered client


class GoalScopedClient:
    """A context manager for use in a coroutine. Its waits raise MtrlError once `is_cancelled()`."""

    def __init__(self, node: BaseNode, is_cancelled: Callable[[], bool]) -> None:
        self._node, self._is_cancelled = node, is_cancelled
        self._subscriptions: list[Any] = []
        self._next_tick = Future(executor=node.executor)
        self._timer = node.create_wall_timer(_POLL_PERIOD_S, self._on_tick)

    def __enter__(self) -> "GoalScopedClient":
        return self

    def __exit__(self, *_: object) -> None:
        self._node.destroy_timer(self._timer)
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)

    async def wait_until(
        self,
        condition: Callable[[], object],
        timeout_message: str = "",
        timeout_s: float = _DEFAULT_TIMEOUT_S,
    ) -> None:
        """Wait until `condition()` is true.

        Raises MtrlError with `timeout_message` after `timeout_s`. If that message is empty, the
        wait has no timeout.
        """
        deadline_s = time.monotonic() + timeout_s
        while not condition():
            if self._is_cancelled():
                raise MtrlError("the goal was cancelled")
            if timeout_message and time.monotonic() > deadline_s:
                raise MtrlError(timeout_message)
            await self._next_tick

    async def retry[Result](self, operation: Callable[[], Result]) -> Result:
        """Return the result of `operation`. Its MtrlError is raised only after the timeout."""
        deadline_s = time.monotonic() + _DEFAULT_TIMEOUT_S
        while True:
            try:
                return operation()
            except MtrlError:
                if self._is_cancelled() or time.monotonic() > deadline_s:
                    raise
            await self._next_tick

    def is_published(self, topic: str) -> bool:
        """Return whether `topic` has a publisher."""
        return bool(self._node.count_publishers(self._node.resolve_topic_name(topic)))

    async def wait_for_message(
        self,
        message_type: Any,
        topic: str,
        qos: Any = LATCHED_QOS,
        timeout_s: float = _DEFAULT_TIMEOUT_S,
    ) -> Any:
        """Subscribe to `topic` until a message arrives; raise MtrlError after `timeout_s`."""
        messages: list[Any] = []
        subscription = self._node.create_subscription(message_type, topic, messages.append, qos)
        try:
            await self.wait_until(
                lambda: messages, f"no message arrived on the topic `{topic}`", timeout_s
            )
        finally:
            self._node.destroy_subscription(subscription)
        return messages[-1]

    def create_transform_buffer(self) -> TransformBuffer:
        """Return a TF buffer that is filled while the coroutine waits."""
        buffer = TransformBuffer()
        self._subscriptions += subscribe_to_transforms(self._node, buffer.on_message)
        return buffer

    async def call_service(self, service_type: Any, service: str, request: Any) -> Any:
        """Send `request` to `service` and return the response.

        The request may be retried, so it must be idempotent. Raises MtrlError on a timeout, or if
        the response has an `error`.
        """
        client, start_s = self._node.create_client(service_type, service), time.monotonic()
        futures: list[Any] = []

        def poll_response() -> bool:
            is_due = time.monotonic() >= start_s + _RETRY_PERIOD_S * len(futures)
            if is_due and client.service_is_ready():
                futures.append(client.call_async(request))
            return any(future.done() for future in futures)

        try:
            await self.wait_until(poll_response, f"the service `{service}` does not answer")
        finally:
            self._node.destroy_client(client)
        response = next(future.result() for future in futures if future.done())
        if response.error:
            raise MtrlError(response.error)
        return response

    def _on_tick(self) -> None:
        tick, self._next_tick = self._next_tick, Future(executor=self._node.executor)
        tick.set_result(None)
