"""The robot state and commands shared by the web UI, the schedule and Home Assistant."""

import asyncio
import logging
import math
import time
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import FREE, OccupancyMap
from mtrl_ros.common.records.drive import DriveStatus
from mtrl_ros.common.records.job import DOCK, create_empty_points
from mtrl_ros.common.records.reasons import Cause
from mtrl_ros.common.records.session import JobState, SessionState
from mtrl_ros.common.robot import Robot
from mtrl_ros.common.wall_clock import is_system_clock_settled
from mtrl_ros.console import payloads
from mtrl_ros.console.client import GoalResult, RobotClient, Service
from mtrl_ros.console.layers import MapLayer
from mtrl_ros.console.room import RoomEditor
from mtrl_ros.console.schedule import Schedule, ScheduleEntry
from mtrl_ros.console.settings import SCHEDULE_FILE
from mtrl_ros.console.status import RobotStatus, format_sentence
from mtrl_ros.console.trail import CleanedTrail
from mtrl_ros.jobs.places import DOCK_TOLERANCE_M
from mtrl_ros.jobs.request import Request
from mtrl_ros.memory.records import Outcome

_log = logging.getLogger(__name__)

_POLL_PERIOD_S = 0.5
_REJECTION_TIMEOUT_S = 0.7  # A goal that cannot start is accepted, then aborted within this time.
_ONLINE_TIMEOUT_S = 5.0
# The store announces new areas but not new places, so places are polled. Its responses reach all of
# its clients, so polling is slow unless a viewer is connected or the last poll failed.
_FAST_REFRESH_S, _SLOW_REFRESH_S = 5.0, 120.0
_MAX_PLAN_POINTS = 500
_NO_REPORT_TEXT = "No word from it", ""
_MOTION_SERVICES: tuple[Service, ...] = "resume", "return_to_dock"


@dataclass(frozen=True)
class RobotIdentity:
    """Identifies and describes the robot that a console controls."""

    name: str  # Display name.
    key: str  # The robot's key in the store.
    room: str
    state_directory: Path
    memory_path: Path | None  # None if the memory file is on another computer.
    body: Robot = Robot()
    battery_scale: str = "auto"
    places: dict[str, Pose] = field(default_factory=dict)


class Console:
    """Tracks the robot's state and forwards commands to it.

    All methods run on one asyncio loop. A command that cannot be executed raises MtrlError.
    """

    def __init__(self, client: RobotClient, identity: RobotIdentity) -> None:
        self.identity, self._client = identity, client
        self.status, self.trail = RobotStatus(identity.battery_scale), CleanedTrail()
        self.schedule = Schedule(identity.state_directory / SCHEDULE_FILE)
        self.room = RoomEditor(
            client, identity.room, identity.key, identity.places, self.schedule.rename_areas
        )
        self.layers: dict[str, MapLayer] = {}
        self.fleet: dict[str, RobotStatus] = {}
        self.plan: list[list[float]] = []
        self._last_job_notice = ""  # Describes the last job if it failed or was partial.
        self._was_recalled_to_dock = self._is_stop_pressed = False
        self.state_changed = asyncio.Event()  # Pulsed when the session's control state changes.
        self.has_viewers = False  # Whether the web UI has a viewer.
        self._refreshed_s = -math.inf
        self._tasks: set[asyncio.Task[None]] = set()

    # Callbacks for the robot's messages.

    def on_session(self, session: SessionState) -> None:
        """Update the status, trail, plan and last-job notice from a new `session` state."""
        previous, control_state, was_online = (
            self.status.session,
            self.status.control_state,
            self.status.is_online,
        )
        self.status.on_session(session)
        is_busy, was_busy = (report.state is not JobState.IDLE for report in (session, previous))
        is_new_job = is_busy and (not was_busy or session.elapsed_s < previous.elapsed_s)
        if is_new_job:
            self._last_job_notice, self._was_recalled_to_dock = "", False
        self._was_recalled_to_dock |= session.cause is Cause.CALLED_HOME
        is_queue_held = not is_busy and session.queued  # `reason` is then that of the queue
        if session.cause.is_failure and session.cause != previous.cause and not is_queue_held:
            # Also for jobs that other clients requested.
            self._record_result(GoalResult(True, Outcome.FAILED, session.reason))
        # Otherwise an earlier clean is being resumed.
        if is_new_job and session.cleaning and not session.cleaned_m2:
            self.trail.clear()
        if session.stage != previous.stage:
            self.plan = []
        if is_busy != was_busy or not was_online:
            self._refreshed_s = -math.inf  # Refresh now, since a job may have located the dock.
        if self.status.control_state != control_state:
            self.state_changed.set()
            self.state_changed.clear()

    def on_drive(self, status: DriveStatus) -> None:
        """Record the pose and the emergency stop state from the driver's `status`."""
        self._is_stop_pressed = status.alarm.is_emergency_stop
        if not status.waiting_for:
            self.status.pose = status.pose
            self.trail.add_pose(status.pose)

    def on_tool(self, is_on: bool) -> None:
        """Record `is_on`, the tool's state, which decides whether poses extend the trail."""
        self.trail.tool_on = is_on

    def on_plan(self, points: Floats) -> None:
        """Store the planned `points`, shape (n, 2), downsampled for display."""
        points = points if np.isfinite(points).all() else create_empty_points()
        self.plan = points[:: len(points) // _MAX_PLAN_POINTS + 1].round(2).tolist()

    def on_layer(self, name: str, grid: OccupancyMap) -> None:
        """Replace the map layer `name` with `grid`."""
        self.layers[name] = MapLayer(name, grid)

    def on_fleet_session(self, name: str, session: SessionState) -> None:
        """Record the `session` state of the fleet robot `name`."""
        self.register_robot(name).on_session(session)

    def register_robot(self, name: str) -> RobotStatus:
        """Return the status of the fleet robot `name`, adding it to `fleet` if it is new."""
        return self.fleet.setdefault(name, RobotStatus())

    def on_areas_changed(self, room: str) -> None:
        """Reload the areas from the store if `room` is this console's room."""
        if room == self.room.name:
            self.spawn_task(self.room.refresh())

    # Operator commands.

    async def clean(self, payload: object) -> None:
        """Start the clean that the JSON `payload` describes."""
        await self._start_job(payloads.parse_clean_request(self.room.name, payload))

    async def go_to(self, payload: object) -> None:
        """Start an errand to the place or pose in the JSON `payload`."""
        request, map_layer = (
            payloads.parse_errand_request(self.room.name, payload),
            self.layers.get("map"),
        )
        # A tap easily misses the floor, and the robot would wait a long time for a route.
        if (
            request.goal
            and map_layer
            and map_layer.grid.sample_points(np.array([request.goal[:2]]))[0] != FREE
        ):
            raise MtrlError("that spot is not on the floor")
        await self._start_job(request)

    async def call_service(self, service: Service) -> None:
        """Call `service`. If it moves the robot, the robot must be online and the stop cleared."""
        if service in _MOTION_SERVICES:
            await self._wait_until_online()
        await self._client.call_service(service)

    # State for display.

    @property
    def is_docked(self) -> bool | None:
        """Whether the robot is at its dock, or None if either pose is unknown."""
        pose, dock = self.status.pose, self.room.places.get(DOCK)
        if self.status.is_charging:
            return True
        return pose.distance_to(dock) < DOCK_TOLERANCE_M if pose and dock else None

    @property
    def is_stop_latched(self) -> bool:
        """Whether an emergency stop is uncleared. The driver reports a press before the session."""
        return self._is_stop_pressed or self.status.session.was_stopped

    def get_state(self) -> dict[str, Any]:
        """Return the robot's state as served at /api/state."""
        state = self.status.to_json()
        if self.is_stop_latched and self.status.is_online:
            instruction = "Release it" if self._is_stop_pressed else "Check the robot"
            state |= {"words": "Emergency stop", "detail": f"{instruction}, then clear the stop."}
        return state | {
            "robot": self.identity.name,
            "docked": self.is_docked,
            "emergency_stop": self.is_stop_latched,
            "news": self._last_job_notice,
            "missed_starts": len(self.schedule.missed),
            "areas": {area.name: area.outcome.value for area in self.status.session.areas},
        }

    def get_fleet_summary(self) -> list[dict[str, Any]]:
        """Return the name and status of each robot that shares this robot's store."""
        return [
            {
                "name": name,
                "online": not status.is_stale,
                "words": _NO_REPORT_TEXT if status.is_stale else status.format_description(),
            }
            for name, status in sorted(self.fleet.items())
        ]

    # Background tasks.

    async def run(self) -> None:
        """Run the schedule and poll the store until cancelled."""
        await asyncio.gather(self._run_schedule(), self._poll_room())

    async def _run_schedule(self) -> None:
        while True:
            time.tzset()  # The system time zone may have changed.
            for entry, start_time in self.schedule.poll_due(time.time()):
                self.spawn_task(self._start_scheduled_clean(entry, start_time))
            await asyncio.sleep(_POLL_PERIOD_S)

    async def _poll_room(self) -> None:
        while True:
            is_urgent = self.has_viewers or self.room.view["fault"]
            if time.monotonic() > self._refreshed_s + (
                _FAST_REFRESH_S if is_urgent else _SLOW_REFRESH_S
            ):
                self._refreshed_s = time.monotonic()
                await self.room.refresh()
            await asyncio.sleep(_POLL_PERIOD_S)

    def spawn_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Run `coroutine` in the background, holding a reference because the loop does not."""
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _start_scheduled_clean(self, entry: ScheduleEntry, start_time: float) -> None:
        try:
            if not is_system_clock_settled():
                raise MtrlError("the computer had just booted, and its clock was not synchronised")
            await self._wait_until_online()
            # The clean would queue behind the held job indefinitely, then start unexpectedly.
            if self.status.is_held:
                raise MtrlError("another job was waiting to be resumed")
            result = await (
                await self._send_goal(payloads.parse_clean_request(self.room.name, entry.clean))
            )
            if not result.has_started:
                raise MtrlError(result.reason)
        except MtrlError as error:
            self.schedule.record_missed_start(start_time, str(error))

    async def _start_job(self, request: Request) -> None:
        result_future = await self._send_goal(request)
        with suppress(TimeoutError):
            result = await asyncio.wait_for(asyncio.shield(result_future), _REJECTION_TIMEOUT_S)
            if not result.has_started and result.outcome is Outcome.FAILED:
                raise MtrlError(result.reason)

    async def _wait_until_online(self) -> None:
        """An order for a robot that does not answer could start it at any later time."""
        deadline_s = time.monotonic() + _ONLINE_TIMEOUT_S
        while not self.status.is_online:
            if time.monotonic() > deadline_s:
                raise MtrlError("the robot does not answer")
            await asyncio.sleep(0.1)

    async def _send_goal(self, request: Request) -> "asyncio.Future[GoalResult]":
        await self._wait_until_online()
        result_future = await self._client.send_goal(request)
        result_future.add_done_callback(lambda _: self._record_result(result_future.result()))
        return result_future

    def _record_result(self, result: GoalResult) -> None:
        is_incomplete = result.outcome is Outcome.PARTIAL and not self._was_recalled_to_dock
        if is_incomplete or result.outcome is Outcome.FAILED:
            summary = "failed" if result.outcome is Outcome.FAILED else "left some floor"
            self._last_job_notice = format_sentence(
                f"the last job {summary if result.has_started else 'could not start'}: "
                f"{result.reason}"
            )
