"""A client for the session node's actions and services, shared by all client programs."""

import math
import time
from concurrent.futures import Future, wait
from typing import Any, get_args

from geometry_msgs.msg import Point32, Polygon, PoseStamped
from mtrl_interfaces import msg
from mtrl_interfaces.action import Clean, GoTo
from mtrl_interfaces.srv import SavePlace
from rclpy.action import ActionClient
from rclpy.node import Node
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.reasons import Cause
from mtrl_ros.common.records.session import SessionState
from mtrl_ros.console.client import Service
from mtrl_ros.jobs.request import Request
from mtrl_ros.memory.records import Outcome, Summary
from mtrl_ros.ros.adapters.messages import from_message, to_message, to_pose
from mtrl_ros.ros.base_node import LATCHED_QOS
from mtrl_ros.ros.client.calls import ActionGoal, CallScheduler, create_running_future

SERVER_NAME = "the robot"
DEFAULT_ROOM = "(the robot's own)"  # in a `Request`, selects the robot's `room` parameter
# Exceeds any time for which the session node is silent while a plan is built.
_SILENCE_TIMEOUT_S = 300.0


class Task:
    """A clean or an errand that has been sent.

    Attributes:
        outcome: None until the task ends. A refusal and a lost connection count as FAILED.
        reason: A human-readable explanation of why it is not done.
        summary: The robot's summary of the job; None if it never began, or the connection was lost.
        was_refused: Whether the robot ended it before it began.
    """

    def __init__(self, goal: ActionGoal, scheduler: CallScheduler) -> None:
        self._goal, self._scheduler = goal, scheduler
        self.outcome: Outcome | None = None
        self.reason = ""
        self.summary: Summary | None = None
        self.was_refused = False
        self.accepted = goal.accepted
        self.ended: Future[Outcome] = create_running_future()
        self._state: Any = None
        self._cause = ""
        goal.on_feedback = self._on_feedback
        goal.ended.add_done_callback(self._on_result)

    @property
    def feedback(self) -> SessionState | None:
        """The robot's latest state. While the task is queued, it describes the preceding job."""
        return from_message(latest, SessionState) if (latest := self._state) else None

    @property
    def cause(self) -> Cause:
        """The machine-readable cause of a pause or stop; NONE if the robot has reported none."""
        return Cause(self._cause)

    def wait(self, timeout_s: float) -> Outcome | None:
        """Return the outcome, or None if the task has not ended within `timeout_s`."""
        wait([self.ended], timeout_s)
        return self.outcome

    def cancel(self) -> None:
        """Request cancellation of this task only. Use `wait` to learn when it has ended."""
        self._goal.is_cancel_requested = True
        self._scheduler.request_poll()

    def _on_feedback(self, feedback: Any) -> None:
        self._state = state = feedback.state
        if state.state != state.IDLE:
            self._cause = state.cause

    def _on_result(self, result_future: "Future[Any]") -> None:
        try:
            summary = from_message(result_future.result().result.summary, Summary)
            self.summary, self.was_refused = summary if summary.id else None, not summary.id
            self.reason, self.outcome = summary.reason, summary.outcome
        except Exception as error:
            self.reason, self.outcome = str(error), Outcome.FAILED
        self.ended.set_result(self.outcome)


class SessionClient:
    """A non-blocking client, whose futures raise MtrlError on a refusal or a timeout."""

    def __init__(self, node: Node, scheduler: CallScheduler, map_frame: str = "") -> None:
        self._scheduler, self._map_frame = scheduler, map_frame
        self.state: Any = None  # the latest SessionState message
        self._state_received_s = -math.inf
        services = dict.fromkeys(get_args(Service.__value__), Trigger) | {"save_place": SavePlace}
        self._services = {
            name: node.create_client(service_type, name) for name, service_type in services.items()
        }
        self._clean_client = ActionClient(node, Clean, "clean")
        self._go_to_client = ActionClient(node, GoTo, "go_to")
        node.create_subscription(msg.SessionState, "session/state", self._on_state, LATCHED_QOS)

    def get_missing_inputs(self) -> str:
        """Describe what the robot is waiting for; empty if ready. Call it on the node's thread."""
        if (
            self.state
            and self._clean_client.server_is_ready()
            and self._go_to_client.server_is_ready()
        ):
            return str(self.state.waiting_for)
        return "the session node"

    def send_request(self, request: Request) -> Task:
        """Send `request` as a goal. The task fails if the session node restarts or goes silent."""
        instance, sent_s = "", time.monotonic()

        def check_session() -> None:
            nonlocal instance
            current_instance = self.state.instance if self.state else ""
            instance = instance or current_instance
            if current_instance != instance:
                hint = "" if request.is_errand else "; `resume` goes on with the clean"
                raise MtrlError(f"the session node has ended{hint}")
            last_contact_s = max(self._state_received_s, sent_s) if goal.accepted.done() else sent_s
            if time.monotonic() > last_contact_s + _SILENCE_TIMEOUT_S:
                raise MtrlError("the session node does not answer")

        client = self._go_to_client if request.is_errand else self._clean_client
        task = Task(goal := ActionGoal(), self._scheduler)
        self._scheduler.send_goal(
            goal, client, to_goal(request, self._map_frame), SERVER_NAME, check_health=check_session
        )
        return task

    def call_service(self, service: Service) -> "Future[Any]":
        """Call the Trigger `service`, and return a future for the response."""
        return self._scheduler.call_service(self._services[service], Trigger.Request(), SERVER_NAME)

    def save_place(self, room: str, name: str, pose: Pose | None) -> "Future[Any]":
        """Save the place `name` of `room` at `pose`, or at the robot's pose if that is None."""
        poses = [to_message(pose, msg.PlanarPose)] if pose else []
        request = SavePlace.Request(name=name, room=room, pose=poses)
        return self._scheduler.call_service(self._services["save_place"], request, SERVER_NAME)

    def _on_state(self, state: Any) -> None:
        self.state, self._state_received_s = state, time.monotonic()


def to_goal(request: Request, map_frame: str = "") -> Any:
    """Convert `request` to a GoTo goal, with any pose in `map_frame`, or to a Clean goal."""
    room = "" if request.room == DEFAULT_ROOM else request.room
    if not request.is_errand:
        return Clean.Goal(
            room=room,
            zone=to_polygon(request.zone),
            dirt_first=request.dirt_first,
            time_budget_s=float(request.time_budget_s),
            areas=list(request.areas),
            in_order=request.in_order,
            due=request.due,
            rules=to_message(request.rules, msg.Rules),
        )
    goal = GoTo.Goal(room=room, place=request.place)
    if pose := request.goal:
        goal.any_heading = math.isnan(pose.yaw)
        pose_message = to_pose(pose._replace(yaw=0) if goal.any_heading else pose)
        goal.pose = PoseStamped(header=Header(frame_id=map_frame), pose=pose_message)
    return goal


def to_polygon(corners: Floats) -> Any:
    """Convert `corners`, of shape (n, 2), to a Polygon message."""
    return Polygon(points=[Point32(x=float(x), y=float(y)) for x, y in corners])
