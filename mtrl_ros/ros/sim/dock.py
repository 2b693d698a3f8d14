"""The simulated base's `undock` and `dock` actions and `dock_status`, as ROS interfaces."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.action import ActionServer, CancelResponse
from rclpy.task import Future

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.ros.adapters import irobot
from mtrl_ros.ros.base_node import BaseNode, create_best_effort_qos
from mtrl_ros.sim.hardware.docking import SimulatedDockingClient


class SimDock:
    """Serves the docking client from `get_client`, which changes with each simulated day."""

    def __init__(self, node: BaseNode, get_client: Callable[[], SimulatedDockingClient]) -> None:
        self._node, self._get_client = node, get_client
        self._goal: tuple[Any, Any] | None = None  # its handle, and the future of its success
        actions, self._status_type = (
            irobot.import_interfaces("action"),
            irobot.import_interfaces("msg").DockStatus,
        )
        self._servers = [
            ActionServer(
                node,
                action_type,
                name,
                partial(self._execute_goal, action_type, name == "dock"),
                cancel_callback=lambda _: CancelResponse.ACCEPT,
            )
            for action_type, name in ((actions.Dock, "dock"), (actions.Undock, "undock"))
        ]
        self._status_publisher = node.create_publisher(
            self._status_type, "dock_status", create_best_effort_qos(1)
        )

    def publish_status(self) -> None:
        """Publish `dock_status`, and complete the goal if its action has ended."""
        client = self._get_client()
        self._status_publisher.publish(self._status_type(is_docked=client.is_docked))
        if self._goal is None:
            return
        if self._goal[0].is_cancel_requested:
            client.cancel()
        try:
            if client.is_finished():
                self._complete_goal(succeeded=True)
        except MtrlError:
            self._complete_goal(succeeded=False)

    def _complete_goal(self, *, succeeded: bool) -> None:
        if self._goal is not None:
            (_, future), self._goal = self._goal, None
            future.set_result(succeeded)

    async def _execute_goal(self, action_type: Any, to_dock: bool, goal_handle: Any) -> Any:
        self._complete_goal(succeeded=False)
        future = Future(executor=self._node.executor)
        self._goal = goal_handle, future
        self._get_client().start(dock=to_dock)
        if await future:
            goal_handle.succeed()
        elif goal_handle.is_cancel_requested:
            goal_handle.canceled()
        else:
            goal_handle.abort()
        return action_type.Result(is_docked=self._get_client().is_docked)
