"""Runs a world's days against the robot's nodes, for either simulator."""

import time
from pathlib import Path
from typing import Any, Protocol

from mtrl_interfaces import msg
from mtrl_interfaces.action import Clean, GoTo
from mtrl_interfaces.srv import Recall, SavePlace, SetAreas, SyncPlaces
from nav_msgs.msg import OccupancyGrid
from rclpy.action import ActionClient
from sensor_msgs.msg import TimeReference
from std_srvs.srv import Trigger

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.area import Area
from mtrl_ros.common.records.reasons import Cause
from mtrl_ros.common.robot import Robot
from mtrl_ros.jobs.areas.scope import resolve_area_names
from mtrl_ros.jobs.request import Request
from mtrl_ros.memory.records import Summary
from mtrl_ros.parameters.options import (
    BAD_INPUT_EXIT_CODE,
    MemoryOptions,
    RunSettings,
    SessionOptions,
)
from mtrl_ros.ros.adapters.messages import from_message, to_grid, to_message
from mtrl_ros.ros.adapters.room_clock import ROOM_TIME_TOPIC, to_room_time
from mtrl_ros.ros.base_node import LATCHED_QOS, BaseNode
from mtrl_ros.ros.client.session import to_goal
from mtrl_ros.sim.days import Polling, run_days, select_areas
from mtrl_ros.sim.dust import DustModel
from mtrl_ros.sim.history import EventHistory
from mtrl_ros.sim.results import PlayedDay, ResultWriter, get_world_places
from mtrl_ros.sim.world import World

_RETRY_TIMEOUT_S = 10.0
_SETTLE_S = 0.25  # time for the robot to detect that it was moved to its dock
_PROGRESS_PERIOD_S = 10.0


class SimulatorBackend(Protocol):
    """The interface of the built-in simulator's node and of Gazebo's."""

    @property
    def time_s(self) -> float:
        """The simulated time, on the clock of the sensors' stamps."""

    @property
    def history(self) -> EventHistory:
        """The events since `reset_day`."""

    def reset_day(self, day: int, dust: Raster | None) -> None:
        """Put the robot on its dock, arrange the objects of `day`, and apply `dust`."""

    def begin_job(self) -> None:
        """Start the schedule of the day's doors at the current time."""

    def get_trajectory(self) -> Floats:
        """Return the ground truth since `reset_day`, as (n, 4) rows of t, x, y and yaw."""


class RosScenarioRunner:
    """Publishes the map, runs `settings.days` days through the actions, and then ends the node."""

    def __init__(
        self, node: BaseNode, world: World, settings: RunSettings, backend: SimulatorBackend
    ) -> None:
        self._node, self._world, self._settings, self._backend = node, world, settings, backend
        self._robot = node.declare_settings(Robot)
        self.state: Any = None  # the latest SessionState message
        self._began_s: float | None = None
        self._ended_s = 0.0
        self._file_areas = settings.load_areas()
        self._room = world.name if settings.days else node.declare_settings(SessionOptions).room
        memory = node.declare_settings(MemoryOptions)
        self._dust = DustModel(world, memory.path if settings.days else None)
        self._map_publisher = node.create_publisher(OccupancyGrid, "map", LATCHED_QOS)
        # The robot is not ready without a map, so the map is withheld until the places and areas
        # are stored. A simulator that is started manually may have no robot to store them.
        self._is_map_withheld = memory.simulated or bool(world.areas or self._file_areas)
        self.publish_map(world.floor_map)
        self._time_publisher = node.create_publisher(TimeReference, ROOM_TIME_TOPIC, LATCHED_QOS)
        self._published_time: Any = None
        self._set_clock(1)
        node.create_subscription(msg.SessionState, "session/state", self._on_state, LATCHED_QOS)
        self._save_place_client = node.create_client(SavePlace, "save_place")
        self._sync_places_client = node.create_client(SyncPlaces, "store/sync_places")
        self._set_areas_client = node.create_client(SetAreas, "store/set_areas")
        if settings.days:
            node.is_one_shot = True
            self._result_writer = ResultWriter(Path(settings.out).expanduser())
            self._recall_client = node.create_client(Recall, "store/recall")
            self._resume_client = node.create_client(Trigger, "resume")
            self._clean_client = ActionClient(node, Clean, "clean")
            self._go_to_client = ActionClient(node, GoTo, "go_to")
        else:
            backend.reset_day(1, self._dust.compute_initial_dust(1))
        self._script = self._run_days() if settings.days else self._store_areas_and_places()
        node.create_wall_timer(0.05, self._on_timer)

    def publish_map(self, floor_map: OccupancyMap) -> None:
        """Publish `floor_map`, or keep it until the places and areas have been stored."""
        self._map = floor_map
        if not self._is_map_withheld:
            self._map_publisher.publish(to_grid(floor_map, "map"))

    def _on_state(self, state: Any) -> None:
        previous, self.state = self.state, state
        is_idle, was_idle = state.state == state.IDLE, not previous or previous.state == state.IDLE
        if not is_idle and self._began_s is None:
            self._began_s = state.time_s
        if is_idle and not was_idle:
            self._ended_s = state.time_s
        # A queued job follows the previous one with no idle state between them.
        is_new_job = not is_idle and (was_idle or state.elapsed_s < previous.elapsed_s)
        if is_new_job or self._began_s is None:
            self._backend.begin_job()

    def _set_clock(self, day: int) -> None:
        starts_at = self._world.get_start_time(day)
        self._clock_offset_s = starts_at and starts_at - self._backend.time_s
        self._publish_time()

    def _publish_time(self) -> None:
        offset_s = self._clock_offset_s
        message = to_room_time(offset_s and offset_s + self._backend.time_s)
        if message != self._published_time:
            self._published_time = message
            self._time_publisher.publish(message)

    def _on_timer(self) -> None:
        self._publish_time()
        try:
            next(self._script, None)
        except MtrlError as error:
            self._node.get_logger().error(str(error))
            self._node.request_exit(BAD_INPUT_EXIT_CODE)

    def _store_areas_and_places(self) -> Polling[None]:
        if self._is_map_withheld:
            stored = yield from self._fetch_areas()
            areas = select_areas(self._world, stored, self._file_areas)
            # Validate the area names before anything is stored.
            resolve_area_names(self._build_clean_request(), areas)
            if areas is not stored and (areas or stored):
                messages = [to_message(area, msg.Area) for area in areas]
                yield from _call_service(
                    self._set_areas_client, SetAreas.Request(room=self._room, areas=messages)
                )
        for name, pose in get_world_places(self._world).items():
            poses = [to_message(pose, msg.PlanarPose)]
            yield from _call_service(
                self._save_place_client, SavePlace.Request(name=name, room=self._room, pose=poses)
            )
        if self._is_map_withheld:
            self._is_map_withheld = False
            self.publish_map(self._map)

    def _fetch_areas(self) -> Polling[tuple[Area, ...]]:
        response = yield from _call_service(
            self._sync_places_client, SyncPlaces.Request(room=self._room)
        )
        return tuple(from_message(area, Area) for area in response.areas)

    def _build_clean_request(self) -> Request:
        settings = self._settings
        return Request(
            self._room,
            dirt_first=settings.dirt_first,
            time_budget_s=settings.time_budget_s,
            areas=settings.area_names,
            in_order=settings.in_order,
            due=settings.due,
        )

    def _run_days(self) -> Polling[None]:
        yield from self._store_areas_and_places()
        for played in run_days(self._world, self._settings.days, self, self._build_clean_request()):
            if played:
                self._result_writer.write_day(played)
                print(played.line(), flush=True)
            yield
        print(f"Paths and pictures are in {self._settings.out}", flush=True)
        self._node.request_exit(int(self._result_writer.any_failed))

    def run_day(self, day: int, request: Request) -> Polling[PlayedDay | None]:
        """Run `request` on `day`. Returns the result, or None if the session node restarted."""
        self._backend.reset_day(day, self._dust.compute_initial_dust(day))
        self._set_clock(day)
        settled_s = self._backend.time_s + _SETTLE_S
        areas = yield from self._fetch_areas()
        client, goal = (
            self._go_to_client if request.is_errand else self._clean_client,
            to_goal(request),
        )
        while not (self._is_robot_ready(settled_s) and client.server_is_ready()):
            yield
        self._set_clock(day)  # again, since the wait is not part of the day
        self._began_s, instance = None, self.state.instance
        goal_handle = yield from self._wait_for_session(client.send_goal_async(goal), instance, day)
        response = goal_handle and (
            yield from self._wait_for_session(goal_handle.get_result_async(), instance, day)
        )
        if response is None:
            return None
        if not response.result.summary.id:
            raise MtrlError(f"day {day} cannot start: {response.result.summary.reason}")
        while self.state.state != self.state.IDLE:
            yield
        rows = self._backend.get_trajectory()
        # Trim the idle time before and after the job.
        first, last = rows[:, 0].searchsorted([(self._began_s or 0.0) - 1e-3, self._ended_s])
        first = min(first, len(rows) - 2)
        rows = rows[first : max(last, first) + 2]
        summary = from_message(response.result.summary, Summary)
        played = PlayedDay(
            self._world, self._robot, day, rows, summary, self._backend.history, areas
        )
        self._dust.save_remaining(day, played.truth.compute_dust_left())
        return played

    def _is_robot_ready(self, since_s: float) -> bool:
        state = self.state
        if state is None or state.waiting_for:
            return False
        return bool(state.state == state.IDLE and state.time_s >= since_s)

    def _wait_for_session(self, future: Any, instance: str, day: int) -> Polling[Any]:
        """Wait for `future`, print progress, and resume the job after another node's restart.

        Returns its result, or None if the session node's id is no longer `instance`.
        """
        printed_s = resumed_s = time.monotonic()
        while not future.done():
            state, now_s = self.state, time.monotonic()
            if state.instance != instance:
                return None
            if state.cause == Cause.NODE_RESTARTED and now_s > resumed_s + 1:
                resumed_s = now_s
                self._resume_client.call_async(Trigger.Request())
            if now_s > printed_s + _PROGRESS_PERIOD_S:
                printed_s = now_s
                times = f"{state.elapsed_s:.0f} s, about {state.remaining_s:.0f} s to go"
                print(f"  day {day} is {state.state}: {times}", flush=True)
            yield
        return future.result()

    def count_sessions(self) -> Polling[int]:
        request = Recall.Request(room=self._world.name, count_only=True)
        response = yield from _call_service(self._recall_client, request)
        return int(response.memory.sessions)


def _call_service(client: Any, request: Any) -> Polling[Any]:
    """Retry `request` until there is a response, since the node may be starting or restarting."""
    while True:
        while not client.service_is_ready():
            yield
        future, deadline_s = client.call_async(request), time.monotonic() + _RETRY_TIMEOUT_S
        while not future.done() and time.monotonic() < deadline_s:
            yield
        if future.done():
            if error := getattr(future.result(), "error", ""):
                raise MtrlError(error)
            return future.result()
        client.remove_pending_request(future)
