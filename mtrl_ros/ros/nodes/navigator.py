"""Serves errands as Nav2's `NavigateToPose`, as a client of the session node.

It is a separate node because a behaviour tree gives a server only milliseconds to accept a goal,
and the session node is blocked while a plan is built.
"""

import math
from typing import Any, NamedTuple

from geometry_msgs.msg import PoseStamped
from lifecycle_msgs.msg import State as Lifecycle
from lifecycle_msgs.srv import GetState
from mtrl_interfaces import msg
from nav2_msgs.action import NavigateToPose
from rclpy.duration import Duration
from std_msgs.msg import Header

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import quote_value
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.drive import Plan
from mtrl_ros.common.records.reasons import Cause
from mtrl_ros.common.records.session import JobState, SessionState
from mtrl_ros.jobs.request import Request
from mtrl_ros.memory.records import Outcome
from mtrl_ros.parameters.options import BAD_INPUT_EXIT_CODE, NavigatorOptions, validate_topic
from mtrl_ros.parameters.profile import Profile
from mtrl_ros.planning.polyline import compute_arc_lengths
from mtrl_ros.ros.adapters.action_server import create_action_server
from mtrl_ros.ros.adapters.messages import from_message, to_pose, to_stamp
from mtrl_ros.ros.adapters.nav2 import NAVIGATOR_NODE, find_action_servers
from mtrl_ros.ros.adapters.transforms import subscribe_to_transforms
from mtrl_ros.ros.base_node import BaseNode, spin_node
from mtrl_ros.ros.client.calls import CallScheduler
from mtrl_ros.ros.client.session import DEFAULT_ROOM, SessionClient, Task
from mtrl_ros.sensors.conversions import from_pose_message
from mtrl_ros.sensors.transforms import TransformBuffer

# Nav2's navigator forwards the error codes of its planner and controller. Jazzy defines no
# constants for its own.
_UNKNOWN, _FAILED_TO_LOAD_BEHAVIOR_TREE, _TF_ERROR = 9000, 9001, 9002
_ERROR_CODES = {
    Cause.UNREACHABLE: 208,  # ComputePathToPose's NO_VALID_PATH
    Cause.IN_KEEPOUT: 205,  # ComputePathToPose's START_OCCUPIED
    Cause.STUCK: 105,  # FollowPath's FAILED_TO_MAKE_PROGRESS
    Cause.LOST: _TF_ERROR,
}
_DISCOVERY_TIMEOUT_S = 10.0


class _Errand(NamedTuple):
    """An active NavigateToPose goal."""

    goal_handle: Any
    task: Task
    result_future: Any  # resolves to (has_succeeded, result)


class NavigatorNode(BaseNode):
    """Forwards each goal to `go_to`, where a new errand pre-empts the previous one."""

    def __init__(self) -> None:
        super().__init__("navigator")
        self._map_frame = self.declare_settings(Profile).map_frame
        action = self.declare_settings(NavigatorOptions).nav2_action or "navigate_to_pose"
        self._action_name = validate_topic(action, "nav2_action")
        self._scheduler = CallScheduler(self, _DISCOVERY_TIMEOUT_S)
        self._session = SessionClient(self, self._scheduler, self._map_frame)
        self._transforms = TransformBuffer()
        self._errands: list[_Errand] = []
        self._route = "-", 0, 0.0  # (stage, leg, distance at the end of the path in m)
        self._status = msg.DriveStatus()
        self._server: Any = None
        subscribe_to_transforms(self, self._transforms.on_message)
        self.create_subscription(msg.Plan, "planner/plan", self._on_plan, 1)
        self.create_subscription(msg.DriveStatus, "driver/status", self._on_status, 1)
        self.create_wall_timer(0.1, self._poll_errands)
        self.create_wall_timer(0.5, self._update_server)

    def get_missing_inputs(self) -> str:
        return self._session.get_missing_inputs()

    def close(self) -> None:
        for errand in self._errands:
            errand.task.cancel()
        self._scheduler.poll_operations()

    def _update_server(self) -> None:
        """Exit if another node serves the action, or else start serving once the robot is ready.

        By then, discovery would also have found a server of the same name.
        """
        if other_servers := find_action_servers(self, self._action_name) - {self.get_name()}:
            self.get_logger().error(
                f"{min(other_servers)} serves {self._action_name} too; give nav2_action "
                "another name, "
                "such as mtrl/navigate_to_pose"
            )
            self.request_exit(BAD_INPUT_EXIT_CODE)
        elif self._server is None and not self.get_missing_inputs():
            self._server = create_action_server(
                self, NavigateToPose, self._action_name, self._on_goal
            )
            prefix = "".join(self._action_name.rpartition("/")[:2])
            self.create_service(GetState, f"{prefix}{NAVIGATOR_NODE}/get_state", self._on_get_state)

    def _on_get_state(self, _: Any, response: Any) -> Any:
        """Report the lifecycle state, which the Simple Commander's `waitUntilNav2Active` polls."""
        response.current_state = (
            Lifecycle(id=Lifecycle.PRIMARY_STATE_INACTIVE, label="inactive")
            if self.get_missing_inputs()
            else Lifecycle(id=Lifecycle.PRIMARY_STATE_ACTIVE, label="active")
        )
        return response

    def _on_goal(self, goal_handle: Any, result_future: Any) -> None:
        goal, frame = goal_handle.request, goal_handle.request.pose.header.frame_id
        if goal.behavior_tree:
            error_message = "this server runs no behaviour tree; leave behavior_tree empty"
            result_future.set_result(_build_failure(_FAILED_TO_LOAD_BEHAVIOR_TREE, error_message))
        elif (origin := self._transforms.lookup_transform(self._map_frame, frame)) is None:
            error_message = f"there is no transform from {quote_value(frame)} to {self._map_frame}"
            result_future.set_result(_build_failure(_TF_ERROR, error_message))
        else:
            try:
                with self.guard_errors():
                    pose = origin.pose.compose(_parse_pose(goal.pose.pose))
                    task = self._session.send_request(Request(DEFAULT_ROOM, goal=pose))
                self._errands.append(_Errand(goal_handle, task, result_future))
            except MtrlError as error:
                result_future.set_result(_build_failure(_UNKNOWN, str(error)))

    def _poll_errands(self) -> None:
        for errand in list(self._errands):
            task = errand.task
            if task.outcome:
                self._errands.remove(errand)
                errand.result_future.set_result(_build_result(task))
            elif errand.goal_handle.is_cancel_requested:
                task.cancel()
            elif (state := task.feedback) and self._has_route(state):
                errand.goal_handle.publish_feedback(self._build_feedback(state))

    def _has_route(self, state: SessionState) -> bool:
        """Return whether a route exists. Without one, feedback of 0 would indicate arrival."""
        is_current = state.stage == self._route[0] == self._status.stage
        return is_current and state.remaining_s > 0 and state.state is not JobState.STOPPING

    def _build_feedback(self, state: SessionState) -> Any:
        (_, leg, end_m), status = self._route, self._status
        driven_m = status.progress_m if status.leg == leg else 0.0
        header = Header(stamp=to_stamp(status.time_s), frame_id=self._map_frame)
        return NavigateToPose.Feedback(
            current_pose=PoseStamped(header=header, pose=to_pose(from_message(status.pose, Pose))),
            navigation_time=Duration(seconds=state.elapsed_s).to_msg(),
            estimated_time_remaining=Duration(seconds=state.remaining_s).to_msg(),
            number_of_recoveries=min(status.bumps, 2**15 - 1),
            distance_remaining=max(end_m - driven_m, 0.0),
        )

    def _on_plan(self, message: Any) -> None:
        if self._errands:
            plan = from_message(message, Plan)
            end_m = plan.start_m + float(compute_arc_lengths(plan.points)[-1])
            self._route = message.stage, plan.leg, end_m

    def _on_status(self, message: Any) -> None:
        self._status = message


def _parse_pose(message: Any) -> Pose:
    pose = from_pose_message(message)
    if math.isnan(pose.yaw):
        raise MtrlError("the goal's orientation must be a quaternion of finite numbers")
    return pose


def _build_result(task: Task) -> tuple[bool, Any]:
    """Return (has_succeeded, result). As in Nav2, a cancelled or pre-empted goal has no code."""
    if task.outcome is Outcome.FAILED:
        return _build_failure(_ERROR_CODES.get(task.cause, _UNKNOWN), task.reason)
    return task.outcome is Outcome.DONE, NavigateToPose.Result(error_msg=task.reason)


def _build_failure(code: int, error_message: str) -> tuple[bool, Any]:
    return False, NavigateToPose.Result(error_code=code, error_msg=error_message)


def main() -> None:
    spin_node(NavigatorNode)


if __name__ == "__main__":
    main()
