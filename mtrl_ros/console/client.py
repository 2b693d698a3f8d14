"""The console's interface to the robot: the same actions and services that any client uses."""

import asyncio
from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import Area
from mtrl_ros.jobs.request import Request
from mtrl_ros.memory.places import Place, RoomPlaces
from mtrl_ros.memory.records import Outcome

type Service = Literal[
    "pause", "resume", "resume_if_clear", "cancel", "return_to_dock", "clear_stop"
]


class GoalResult(NamedTuple):
    """The final result of a goal."""

    has_started: bool
    outcome: Outcome
    reason: str


class RobotClient(Protocol):
    """An asynchronous robot client. Each call raises MtrlError if it is rejected or times out."""

    async def send_goal(self, request: Request) -> "asyncio.Future[GoalResult]":
        """Send `request`, wait until the robot accepts it, and return a future for its result."""

    async def call_service(self, service: Service) -> None:
        """Call `service` on the session node."""

    async def save_place(self, room: str, name: str, pose: Pose | None) -> None:
        """Save the place `name` in `room` at `pose`, or at the robot's pose if that is None."""

    async def sync_places(self, room: str, places: Sequence[Place] = ()) -> RoomPlaces:
        """Store `places` in `room`, and return all of the room's places and areas."""

    async def set_areas(self, room: str, areas: Sequence[Area]) -> None:
        """Replace the areas of `room` with `areas`."""
