"""Thread-safe calls to ROS services and actions, with timeouts."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from mtrl_ros.common.errors import MtrlError

type Operation[Value] = Generator[None, None, Value]  # a generator that yields while it waits

_POLL_PERIOD_S = 0.1
_CLOSED_MESSAGE = "the client is closed"


class ActionGoal:
    """One goal of an action. Both futures raise MtrlError if the server is absent or lost."""

    def __init__(self) -> None:
        self.accepted: Future[None] = create_running_future()
        # Resolves to the goal's `status` and `result`.
        self.ended: Future[Any] = create_running_future()
        self.on_feedback: Callable[[Any], None] = lambda _: None
        self.is_cancel_requested = False
        self.ended.add_done_callback(self._propagate_failure)

    def _propagate_failure(self, result_future: "Future[Any]") -> None:
        if not self.accepted.done():
            self.accepted.set_exception(result_future.exception())


class CallScheduler:
    """Runs calls on the thread that spins the node. Never block on their futures in that thread."""

    def __init__(
        self, node: Node, discovery_timeout_s: float = 3.0, response_timeout_s: float = 10.0
    ) -> None:
        self._node = node
        self._discovery_timeout_s, self._response_timeout_s = (
            discovery_timeout_s,
            response_timeout_s,
        )
        self._pending: deque[tuple[Operation[Any], Future[Any]]] = deque()
        self._is_closed = False
        node.create_timer(
            _POLL_PERIOD_S, self.poll_operations, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )

    def call_service(self, client: Any, request: Any, server_name: str) -> "Future[Any]":
        """Send `request` through `client`, and return a future for the response.

        The future raises MtrlError if the response reports a failure in `error` or `message`, or
        on a timeout, whose text names `server_name`.
        """
        return self.submit_operation(self._run_service_call(client, request, server_name))

    def send_goal(
        self,
        goal: ActionGoal,
        client: Any,
        message: Any,
        server_name: str,
        *,
        timeout_s: float = math.inf,
        check_health: Callable[[], None] = lambda: None,
    ) -> None:
        """Send an action goal, and track it until it ends.

        Args:
            goal: Receives the acceptance, feedback and result.
            client: The action client.
            message: The goal message.
            server_name: The server's name in error messages.
            timeout_s: The time after which the goal is cancelled and fails.
            check_health: Called on every poll; it raises MtrlError to abandon the goal.
        """
        self.submit_operation(
            self._run_goal(client, message, server_name, goal, timeout_s, check_health), goal.ended
        )

    def submit_operation[Value](
        self, operation: Operation[Value], future: "Future[Value] | None" = None
    ) -> "Future[Value]":
        """Schedule `operation`, and return `future`, or a new one, for its return value."""
        if self._is_closed:
            raise MtrlError(_CLOSED_MESSAGE)
        future = future or create_running_future()
        self._pending.append((operation, future))
        self.request_poll()
        return future

    def request_poll(self, *_: object) -> None:
        """Schedule an immediate poll on the node's thread. Usable as a future's callback."""
        if not self._is_closed and (executor := self._node.executor):
            executor.create_task(self.poll_operations)

    def poll_operations(self) -> None:
        """Advance each pending operation by one step, and resolve the futures of those that end."""
        for _ in range(len(self._pending)):
            operation, future = self._pending.popleft()
            try:
                if self._is_closed:
                    operation.throw(MtrlError(_CLOSED_MESSAGE))
                next(operation)
                self._pending.append((operation, future))
            except StopIteration as stop:
                future.set_result(stop.value)
            except Exception as error:  # forwarded to the caller, so that it cannot end the node
                future.set_exception(error)

    def close(self) -> None:
        """Fail all pending and future operations. Call it once the node is no longer spun."""
        self._is_closed = True
        self.poll_operations()

    def _wait_for_server(self, is_ready: Callable[[], bool], server_name: str) -> Operation[None]:
        if not (yield from wait_until(is_ready, self._discovery_timeout_s)):
            raise MtrlError(f"{server_name} does not answer")

    def _run_service_call(self, client: Any, request: Any, server_name: str) -> Operation[Any]:
        yield from self._wait_for_server(client.service_is_ready, server_name)
        response_future = client.call_async(request)
        response_future.add_done_callback(self.request_poll)
        if not (yield from wait_until(response_future.done, self._response_timeout_s)):
            client.remove_pending_request(response_future)
            raise MtrlError(format_timeout_message(server_name))
        response = response_future.result()
        if getattr(response, "error", ""):
            raise MtrlError(response.error)
        if not getattr(response, "success", True):
            raise MtrlError(response.message)
        return response

    def _run_goal(
        self,
        client: Any,
        message: Any,
        server_name: str,
        goal: ActionGoal,
        timeout_s: float,
        check_health: Callable[[], None],
    ) -> Operation[Any]:
        deadline_s = time.monotonic() + timeout_s

        def wait_for(
            future: Any, should_stop: Callable[[], bool] = lambda: False
        ) -> Operation[None]:
            future.add_done_callback(self.request_poll)
            while not (future.done() or should_stop()):
                check_health()
                if not client.server_is_ready():
                    raise MtrlError(f"{server_name} is no longer available")
                if time.monotonic() > deadline_s:
                    goal.is_cancel_requested = True
                    raise MtrlError(f"{server_name} has not finished within {timeout_s:g} s")
                yield

        goal_future = None
        try:
            yield from self._wait_for_server(client.server_is_ready, server_name)
            goal_future = client.send_goal_async(
                message, lambda update: goal.on_feedback(update.feedback)
            )
            yield from wait_for(goal_future)
            if not goal_future.result().accepted:
                raise MtrlError(f"{server_name} has rejected the goal")
            goal.accepted.set_result(None)
            result_future = goal_future.result().get_result_async()
            yield from wait_for(result_future, lambda: goal.is_cancel_requested)
            if not result_future.done():
                _cancel_goal(goal_future)
            yield from wait_for(result_future)
            return result_future.result()
        except MtrlError:
            if goal_future and (goal.is_cancel_requested or not goal.accepted.done()):
                # Otherwise the robot might start a goal that the caller has abandoned.
                goal_future.add_done_callback(_cancel_goal)
            raise


def wait_until(condition: Callable[[], object], timeout_s: float) -> Operation[bool]:
    """Yield until `condition()` is true, and return whether that happened within `timeout_s`."""
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline_s:
            return False
        yield
    return True


def format_timeout_message(server_name: str) -> str:
    """Return the error text for a request that `server_name` may still carry out."""
    return f"{server_name} has not answered yet, and may still do it"


def _cancel_goal(goal_future: Any) -> None:
    if goal_future.result().accepted:
        goal_future.result().cancel_goal_async()


def create_running_future() -> "Future[Any]":
    """Return a future in the running state, so that a waiter that times out cannot cancel it."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future
