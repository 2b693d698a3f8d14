"""Converts the actions `clean` and `go_to`, and RViz's goal tool, to goals for the job queue."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from mtrl_interfaces import msg
from mtrl_interfaces.action import Clean, GoTo

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import Rules
from mtrl_ros.common.records.reasons import Cause, Reason
from mtrl_ros.jobs.goal_queue import PendingGoal
from mtrl_ros.jobs.request import Request, Result
from mtrl_ros.memory.records import Outcome
from mtrl_ros.ros.adapters.action_server import create_action_server
from mtrl_ros.ros.adapters.messages import from_message, to_message
from mtrl_ros.ros.adapters.nav2 import find_navigators
from mtrl_ros.ros.base_node import BaseNode
from mtrl_ros.sensors.conversions import from_pose_message

# A goal that never began for any other cause is reported as cancelled.
_FAILURE_CAUSES = Cause.REFUSED, Cause.MISSING_INPUT


class ActionServers:
    """Receives goals and passes them to `submit`, which may raise MtrlError to refuse one."""

    def __init__(
        self, node: BaseNode, room: str, map_frame: str, submit: Callable[[PendingGoal], None]
    ) -> None:
        self._node, self._room, self._map_frame, self._submit = node, room, map_frame, submit
        self._active_goals: list[tuple[Any, Any]] = []  # (action type, goal handle)
        self._servers = [
            create_action_server(
                node, action_type, name, partial(self._on_goal, action_type, parse_goal)
            )
            for action_type, name, parse_goal in (
                (Clean, "clean", self._parse_clean_goal),
                (GoTo, "go_to", self._parse_go_to_goal),
            )
        ]
        node.create_subscription(PoseStamped, "goal_pose", self._on_goal_pose, 1)

    def publish_feedback(self, state: Any) -> None:
        """Publish the SessionState message `state` as feedback to every active goal."""
        for action_type, goal_handle in self._active_goals:
            goal_handle.publish_feedback(action_type.Feedback(state=state))

    def _on_goal(
        self,
        action_type: Any,
        parse_goal: Callable[[Any], Request],
        goal_handle: Any,
        result_future: Any,
    ) -> None:
        def on_end(result: Result | Reason) -> None:
            if result_future.done():
                return
            self._active_goals.remove((action_type, goal_handle))
            if isinstance(result, Result):
                summary = to_message(result.record.summary, msg.Summary)
                has_succeeded = summary.outcome in (msg.Summary.DONE, msg.Summary.PARTIAL)
                result_future.set_result(
                    (has_succeeded, action_type.Result(summary=summary, number=result.number))
                )
            else:
                outcome = Outcome.FAILED if result.cause in _FAILURE_CAUSES else Outcome.CANCELLED
                summary = msg.Summary(outcome=outcome.value, reason=result.text)
                result_future.set_result((False, action_type.Result(summary=summary)))

        self._active_goals.append((action_type, goal_handle))
        try:
            with self._node.guard_errors():
                request = parse_goal(goal_handle.request)
                self._submit(PendingGoal(request, on_end, lambda: goal_handle.is_cancel_requested))
        except MtrlError as error:
            self._node.get_logger().warning(f"refused: {error}")
            on_end(Reason(Cause.REFUSED, str(error)))

    def _on_goal_pose(self, message: Any) -> None:
        if navigators := find_navigators(self._node, "goal_pose"):
            self._node.get_logger().info(
                f"left a goal to {navigators[0]}; launch with goal_pose:=TOPIC for one of our own"
            )
            return
        try:
            self._submit(PendingGoal(self._parse_go_to_goal(GoTo.Goal(pose=message))))
        except MtrlError as error:
            self._node.get_logger().warning(f"refused: {error}")

    def _parse_clean_goal(self, goal: Any) -> Request:
        return Request(
            goal.room or self._room,
            zone=np.array([(corner.x, corner.y) for corner in goal.zone.points]).reshape(-1, 2),
            dirt_first=goal.dirt_first,
            time_budget_s=goal.time_budget_s,
            areas=tuple(goal.areas),
            in_order=goal.in_order,
            due=goal.due,
            rules=from_message(goal.rules, Rules),
        )

    def _parse_go_to_goal(self, goal: Any) -> Request:
        if goal.place:
            return Request(goal.room or self._room, goal.place)
        frame, pose = goal.pose.header.frame_id.lstrip("/"), from_pose_message(goal.pose.pose)
        if not frame and pose == Pose():
            raise MtrlError("the goal has neither a place nor a pose")
        if frame not in ("", self._map_frame):
            raise MtrlError(f"the goal must be in the frame {self._map_frame}, not {frame}")
        if math.isnan(pose.yaw) and not goal.any_heading:
            raise MtrlError("the goal's orientation must be a quaternion of finite numbers")
        return Request(
            goal.room or self._room, goal=pose._replace(yaw=math.nan) if goal.any_heading else pose
        )
