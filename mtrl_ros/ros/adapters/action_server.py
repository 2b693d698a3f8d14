"""An action server whose goals are completed later, from any callback of its node."""

from collections.abc import Callable
from typing import Any

from rclpy.action import ActionServer, CancelResponse
from rclpy.node import Node
from rclpy.task import Future


def create_action_server(
    node: Node, action_type: Any, name: str, on_goal: Callable[[Any, Any], None]
) -> Any:
    """Create a server for `action_type` under `name` on `node`.

    `on_goal` receives each goal's handle and a future, which it must resolve with the tuple
    (has_succeeded, result). A rejection carries no reason, so every goal is accepted, and may then
    be aborted.
    """

    def on_accepted(goal_handle: Any) -> None:
        result_future = Future(executor=node.executor)

        async def execute_goal(goal_handle: Any) -> Any:
            has_succeeded, result = await result_future
            if has_succeeded:
                goal_handle.succeed()
            elif goal_handle.is_cancel_requested:
                goal_handle.canceled()
            else:
                goal_handle.abort()
            return result

        goal_handle.execute(execute_goal)
        on_goal(goal_handle, result_future)

    return ActionServer(
        node,
        action_type,
        name,
        execute_callback=lambda _: None,  # on_accepted sets one for each goal
        handle_accepted_callback=on_accepted,
        cancel_callback=lambda _: CancelResponse.ACCEPT,
    )
