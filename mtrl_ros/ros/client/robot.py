"""A blocking client for scripts, modelled on Nav2's Simple Commander."""

import math
import threading
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import rclpy
from action_msgs.msg import GoalStatus
from geometry_msgs.msg import PoseStamped
from mtrl_interfaces.action import PlanCoverage
from rclpy.action import ActionClient
from rclpy.exceptions import InvalidNamespaceException
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Header

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import parse_number, parse_numbers, validate_name
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import Rules
from mtrl_ros.common.records.session import SessionState
from mtrl_ros.jobs.request import Request
from mtrl_ros.ros.adapters.messages import from_message, to_pose
from mtrl_ros.ros.client.calls import ActionGoal, CallScheduler, Operation, wait_until
from mtrl_ros.ros.client.session import DEFAULT_ROOM, SessionClient, Task, to_polygon

type Corners = Sequence[Sequence[float]]

_SPIN_TIMEOUT_S = 0.1
_CANCEL_TIMEOUT_S = 3.0
_NO_RULES = Rules()


class PlannedPath(NamedTuple):
    """A coverage path, for another controller to follow."""

    path: Any  # a nav_msgs/Path, from the start and back
    sections: list[Any]  # the path in sections, each with a `path` and `tool_on`
    length_m: float
    time_s: float
    coverage: float  # the fraction of the requested floor, from 0 to 1
    reason: str  # describes the floor that the path omits


class RobotClient:
    """Sends commands to one robot. A refusal or a timeout raises MtrlError.

    It has its own ROS context and thread, so it needs no `rclpy.init` and no spinning.
    If an exception leaves its `with` block, its tasks are cancelled. Otherwise they continue.

    Args:
        namespace: The robot's namespace; a simulation's is `/mtrl_sim`.
        room: The room whose memory to use; empty for the robot's `room` parameter.
        map_frame: The robot's `map_frame`, for the start of a plan.
        timeout_s: The timeout for discovering the robot, and for a service's response.
        domain_id: The ROS domain; None for ROS_DOMAIN_ID.
    """

    def __init__(
        self,
        namespace: str = "",
        *,
        room: str = "",
        map_frame: str = "map",
        timeout_s: float = 30.0,
        domain_id: int | None = None,
    ) -> None:
        self._room = room and validate_name(room, "room")
        self._map_frame = map_frame
        timeout_s = parse_number(timeout_s, "timeout_s", low=0)
        self._context = context = rclpy.Context()
        no_handlers = SignalHandlerOptions.NO
        rclpy.init(
            args=[], context=context, domain_id=domain_id, signal_handler_options=no_handlers
        )
        try:
            self._node = rclpy.create_node(
                f"_mtrl_client_{uuid.uuid4().hex[:8]}",
                namespace=f"/{namespace.strip('/')}",
                context=context,
                enable_rosout=False,
                start_parameter_services=False,
            )
        except InvalidNamespaceException as error:
            context.shutdown()
            raise MtrlError(f"{namespace!r} is not a valid namespace") from error
        self._scheduler = CallScheduler(self._node, timeout_s, timeout_s)
        self._session = SessionClient(self._node, self._scheduler)
        self._plan_client = ActionClient(self._node, PlanCoverage, "plan_coverage")
        self._tasks: list[Task] = []
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self._node)
        self._is_closing = False
        self._thread = threading.Thread(target=self._spin_until_closed, daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        if exception_type:
            for task in self._tasks:
                task.cancel()
            for task in self._tasks:
                task.wait(_CANCEL_TIMEOUT_S)
        self.close()

    def close(self) -> None:
        """Leave the ROS graph. The robot continues its jobs."""
        if self._is_closing:
            return
        self._is_closing = True
        self._thread.join()
        self._scheduler.close()
        self._executor.shutdown()
        for action in list(self._node.waitables):
            action.destroy()
        self._node.destroy_node()
        self._context.shutdown()

    @property
    def state(self) -> SessionState | None:
        """The robot's latest state; None until one has been received."""
        return from_message(latest, SessionState) if (latest := self._session.state) else None

    def wait_until_ready(self, timeout_s: float = 300.0) -> None:
        """Block until the robot can start a job, or raise MtrlError after `timeout_s`.

        A first start takes minutes, since the kernels are compiled.
        """

        def poll_readiness() -> Operation[None]:
            get_missing = self._session.get_missing_inputs
            if not (yield from wait_until(lambda: not get_missing(), timeout_s)):
                raise MtrlError(f"the robot is still waiting for {get_missing()}")

        parse_number(timeout_s, "timeout_s", low=0)
        self._scheduler.submit_operation(poll_readiness()).result()

    def clean(
        self,
        areas: str | Sequence[str] | None = None,
        *,
        zone: Corners | None = None,
        in_order: bool = False,
        due: bool = False,
        dirt_first: bool = False,
        time_budget_s: float = 0.0,
        rules: Rules = _NO_RULES,
    ) -> Task:
        """Clean the named `areas`, or a `zone` of (x, y) corners in the map frame, or the floor.

        The other arguments are those of the `clean` action. Returns once the goal is accepted.
        """
        return self._send_request(
            Request(
                self._room or DEFAULT_ROOM,
                zone=_parse_corners(zone),
                dirt_first=bool(dirt_first),
                time_budget_s=time_budget_s,
                areas=_parse_area_names(areas),
                in_order=bool(in_order),
                due=bool(due),
                rules=rules,
            )
        )

    def go_to(self, goal: str | Sequence[float]) -> Task:
        """Drive to `goal`: a named place, or (x, y) or (x, y, yaw) in the map frame."""
        room = self._room or DEFAULT_ROOM
        if isinstance(goal, str):
            return self._send_request(Request(room, validate_name(goal, "the name of a place")))
        return self._send_request(Request(room, goal=_parse_pose(goal, "the goal")))

    def pause(self) -> None:
        """Brake, and turn the tool off."""
        self._session.call_service("pause").result()

    def resume(self) -> None:
        """Continue a job that is paused or unfinished."""
        self._session.call_service("resume").result()

    def cancel(self) -> None:
        """Cancel the running job and all queued jobs, including those of other clients."""
        self._session.call_service("cancel").result()

    def return_to_dock(self) -> None:
        """End the current clean at the dock, or drive there if no clean is running."""
        self._session.call_service("return_to_dock").result()

    def clear_stop(self) -> None:
        """Let the robot accept goals again after an emergency stop."""
        self._session.call_service("clear_stop").result()

    def plan(
        self,
        areas: str | Sequence[str] | None = None,
        *,
        zone: Corners | None = None,
        in_order: bool = False,
        start: Sequence[float] | None = None,
        radius_m: float = 0.0,
        tool_width_m: float = 0.0,
        timeout_s: float = 300.0,
    ) -> PlannedPath:
        """Plan a path over what `clean` would clean. The robot does not move.

        Args:
            areas, zone, in_order: As for `clean`.
            start: (x, y) or (x, y, yaw) in the map frame; None for the robot's current pose.
            radius_m: The body's radius; 0 for the robot's own.
            tool_width_m: The tool's width; 0 for the robot's own.
            timeout_s: The time after which planning is cancelled, and MtrlError is raised.
        """
        message = PlanCoverage.Goal(
            zone=to_polygon(_parse_corners(zone)),
            areas=list(_parse_area_names(areas)),
            in_order=bool(in_order),
            room=self._room,
            radius_m=parse_number(radius_m, "radius_m"),
            tool_width_m=parse_number(tool_width_m, "tool_width_m"),
        )
        if start is not None:
            pose = _parse_pose(start, "the start")
            pose_message = to_pose(pose._replace(yaw=0.0) if math.isnan(pose.yaw) else pose)
            message.start = PoseStamped(header=Header(frame_id=self._map_frame), pose=pose_message)
        goal, limit_s = ActionGoal(), parse_number(timeout_s, "timeout_s", low=0)
        self._scheduler.send_goal(
            goal, self._plan_client, message, "the path server", timeout_s=limit_s
        )
        result = (response := goal.ended.result()).result
        if response.status != GoalStatus.STATUS_SUCCEEDED:
            raise MtrlError(result.reason)
        return PlannedPath(*(getattr(result, name) for name in PlannedPath._fields))

    def _send_request(self, request: Request) -> Task:
        task = self._session.send_request(request)
        self._tasks = [*(previous for previous in self._tasks if not previous.outcome), task]
        task.accepted.result()
        return task

    def _spin_until_closed(self) -> None:
        while not self._is_closing:
            self._executor.spin_once(timeout_sec=_SPIN_TIMEOUT_S)


def _parse_area_names(areas: str | Sequence[str] | None) -> tuple[str, ...]:
    if areas is None:
        return ()
    if not areas:  # an accidentally empty list must not mean the whole floor
        raise MtrlError("no area is named; leave `areas` out for the whole floor")
    names = [areas] if isinstance(areas, str) else areas
    return tuple(validate_name(name, "an area's name") for name in names)


def _parse_corners(zone: Corners | None) -> Floats:
    if zone is not None and not len(zone):
        raise MtrlError("the zone has no corners; leave it out for the whole floor")
    corners = (
        []
        if zone is None
        else [parse_numbers(_to_list(corner), "a corner", "x, y") for corner in zone]
    )
    return np.array(corners).reshape(-1, 2)


def _parse_pose(coordinates: Sequence[float], label: str) -> Pose:
    """Parse (x, y, yaw), or (x, y) with a yaw of NaN. `label` names the value in errors."""
    values = _to_list(coordinates)
    if isinstance(values, list) and len(values) == 2:
        return Pose(*parse_numbers(values, label, "x, y"))._replace(yaw=math.nan)
    return Pose(*parse_numbers(values, label, "x, y, yaw"))


def _to_list(values: object) -> object:
    return list(values) if isinstance(values, tuple | np.ndarray) else values
