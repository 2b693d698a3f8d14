"""The console's `RobotClient`: the robot's actions and services, for code on an asyncio loop."""

import asyncio
from collections.abc import Sequence
from typing import Any

from mtrl_interfaces import msg
from mtrl_interfaces.srv import SetAreas, SyncPlaces
from rclpy.exceptions import NameValidationException

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import Area
from mtrl_ros.console.client import GoalResult, Service
from mtrl_ros.jobs.request import Request
from mtrl_ros.memory.places import Place, RoomPlaces
from mtrl_ros.ros.adapters.messages import from_message, to_message
from mtrl_ros.ros.base_node import BaseNode
from mtrl_ros.ros.client.calls import CallScheduler, format_timeout_message
from mtrl_ros.ros.client.session import SERVER_NAME, SessionClient, Task

_RESPONSE_TIMEOUT_S = 10.0


class RosRobotClient:
    """A ROS client for an interactive page, so its timeouts are shorter than a script's."""

    def __init__(self, node: BaseNode, store: str, map_frame: str) -> None:
        self._scheduler = CallScheduler(node, response_timeout_s=_RESPONSE_TIMEOUT_S)
        self._session = SessionClient(node, self._scheduler, map_frame)
        try:
            self._sync_places_client = node.create_client(SyncPlaces, f"{store}/sync_places")
            self._set_areas_client = node.create_client(SetAreas, f"{store}/set_areas")
        except NameValidationException as error:
            raise MtrlError(f"store must be a node's name, not {store!r}") from error

    async def send_goal(self, request: Request) -> "asyncio.Future[GoalResult]":
        """Send `request` as a goal, and once it is accepted return a future for its result."""
        task = self._session.send_request(request)
        try:
            await asyncio.wait_for(asyncio.wrap_future(task.accepted), _RESPONSE_TIMEOUT_S)
        except TimeoutError:
            raise MtrlError(format_timeout_message(SERVER_NAME)) from None
        return asyncio.create_task(_wait_for_result(task))

    async def call_service(self, service: Service) -> None:
        """Call `service`. The API and MQTT may be unattended, so `resume` clears no stop here."""
        called: Service = "resume_if_clear" if service == "resume" else service
        await asyncio.wrap_future(self._session.call_service(called))

    async def save_place(self, room: str, name: str, pose: Pose | None) -> None:
        """Save the place `name` of `room` at `pose`, or at the robot's pose if that is None."""
        await asyncio.wrap_future(self._session.save_place(room, name, pose))

    async def sync_places(self, room: str, places: Sequence[Place] = ()) -> RoomPlaces:
        """Store `places`, and return the places and areas of `room`."""
        request = SyncPlaces.Request(
            room=room, places=[to_message(place, msg.Place) for place in places]
        )
        return from_message(await self._call_store(self._sync_places_client, request), RoomPlaces)

    async def set_areas(self, room: str, areas: Sequence[Area]) -> None:
        """Replace the areas of `room` with `areas`."""
        request = SetAreas.Request(room=room, areas=[to_message(area, msg.Area) for area in areas])
        await self._call_store(self._set_areas_client, request)

    async def _call_store(self, client: Any, request: Any) -> Any:
        return await asyncio.wrap_future(self._scheduler.call_service(client, request, "the store"))


async def _wait_for_result(task: Task) -> GoalResult:
    outcome = await asyncio.wrap_future(task.ended)
    return GoalResult(not task.was_refused, outcome, task.reason)
