"""The path_server node: coverage paths for other controllers. It also runs on its own.

It has no part in a job. While no goal is open it subscribes only to masks, and it loads the
planner only for its first goal.
"""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from mtrl_interfaces.action import PlanCoverage
from mtrl_interfaces.msg import PathSection
from mtrl_interfaces.srv import Recall, SyncPlaces
from nav_msgs.msg import OccupancyGrid, Path
from rclpy.action import ActionServer, CancelResponse
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Header

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import add_error_context, quote_value
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OccupancyMap, is_same_map
from mtrl_ros.common.records.area import Area
from mtrl_ros.common.records.job import DOCK
from mtrl_ros.common.robot import Robot
from mtrl_ros.mapping.bounds.speed_mask import SpeedScale
from mtrl_ros.mapping.map_files import load_keepout, load_map
from mtrl_ros.memory.areas import require_intact_areas
from mtrl_ros.memory.layers import PackedMemory
from mtrl_ros.memory.matching import UnrelatedMapError, check_map_matches
from mtrl_ros.parameters.options import GridOptions, SessionOptions
from mtrl_ros.parameters.profile import Profile
from mtrl_ros.planning.settings import PlannerSettings
from mtrl_ros.ros.adapters.goal_scoped_client import GoalScopedClient
from mtrl_ros.ros.adapters.masks import POLL_PERIOD_S, FilterSubscriptions
from mtrl_ros.ros.adapters.messages import from_message, memory_from_message, to_path
from mtrl_ros.ros.base_node import LATCHED_QOS, BaseNode, create_best_effort_qos, spin_node
from mtrl_ros.sensors.adapter import SensorAdapter
from mtrl_ros.sensors.conversions import from_grid_message, from_pose_message
from mtrl_ros.sensors.costmap_filters import KEEPOUT_TYPES

if TYPE_CHECKING:
    from mtrl_ros.paths.path import CoveragePath

_MAX_ACTIVE_GOALS = 8
_MAX_PATH_LENGTH_M = 20_000.0  # gives a result of 40 MB, and ten times that while building it
_RESULT_TIMEOUT_S = 60
_DISCOVERY_S = 3.0  # Fast DDS's announcement period; until then a mask may be undiscovered
_CLOCK_TIMEOUT_S = 1.0  # a paused simulator does not publish /clock


class PathServer(BaseNode):
    """Serves `plan_coverage`. Goals are planned one at a time, at the lowest priority."""

    def __init__(self) -> None:
        super().__init__("path_server")
        self._robot = self.declare_settings(Robot)
        self._settings = self.declare_settings(PlannerSettings)
        self.add_settings_callback(Robot, partial(setattr, self, "_robot"))
        self.add_settings_callback(PlannerSettings, partial(setattr, self, "_settings"))
        self._profile = self.declare_settings(Profile)
        self._grid_options = self.declare_settings(GridOptions)
        self._session_options = self.declare_settings(SessionOptions)
        self._worker = ThreadPoolExecutor(1, initializer=os.nice, initargs=(19,))
        self._active_goal_count = 0
        self._discovery_end_s = time.monotonic() + _DISCOVERY_S
        self._masks = FilterSubscriptions(self, self._grid_options, SpeedScale())
        self.create_wall_timer(POLL_PERIOD_S, self._masks.poll_graph)
        self._path_publisher = self.create_publisher(Path, "~/path", LATCHED_QOS)
        # A rejection carries no reason, so every goal is accepted, and may then be aborted.
        self._server = ActionServer(
            self,
            PlanCoverage,
            "plan_coverage",
            self._execute_goal,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
            result_timeout=_RESULT_TIMEOUT_S,
        )

    async def _execute_goal(self, goal_handle: Any) -> Any:
        self._active_goal_count += 1
        try:
            with self.guard_errors():
                if self._active_goal_count > _MAX_ACTIVE_GOALS:
                    raise MtrlError(
                        f"{_MAX_ACTIVE_GOALS} goals are already active, which is the limit"
                    )
                result = await self._plan_goal(
                    goal_handle.request, lambda: goal_handle.is_cancel_requested
                )
        except MtrlError as error:
            self.get_logger().warning(f"no path: {error}")
            (goal_handle.canceled if goal_handle.is_cancel_requested else goal_handle.abort)()
            return PlanCoverage.Result(reason=str(error))
        finally:
            self._active_goal_count -= 1
        if self._path_publisher.get_subscription_count():
            self._path_publisher.publish(result.path)
        goal_handle.succeed()
        return result

    async def _plan_goal(
        self, goal: Any, is_cancelled: Callable[[], bool], *, is_retry: bool = False
    ) -> Any:
        """Return the result for `goal`. It is replanned once if the keepout changes meanwhile."""
        sizes = {
            name: size_m for name in ("radius_m", "tool_width_m") if (size_m := getattr(goal, name))
        }
        robot, frame = replace(self._robot, **sizes), self._profile.map_frame
        if warning := robot.get_speed_cap_warning():
            self.get_logger().warning(warning, once=True)
        with GoalScopedClient(self, is_cancelled) as client:
            sensors = SensorAdapter(
                client.create_transform_buffer(), frame, self._profile.base_frame
            )
            floor_map = await self._fetch_map(client, goal)
            start = await _resolve_start(client, sensors, goal.start)
            keepout = await self._wait_for_keepout(client, sensors)
            memory, areas = await self._fetch_room(client, goal, floor_map)
            header = Header(stamp=await self._fetch_stamp(client), frame_id=frame)

        def compute_result() -> Any:
            from mtrl_ros.paths.planning import plan_coverage

            path = plan_coverage(
                floor_map,
                start,
                robot=robot,
                zone=[(corner.x, corner.y) for corner in goal.zone.points],
                areas=areas,
                clean=goal.areas,
                in_order=goal.in_order,
                keepout=keepout,
                memory=memory.unpack_all(),
                thoroughness=self._settings.thoroughness,
                longest_m=_MAX_PATH_LENGTH_M,
                is_cancelled=is_cancelled,
            )
            return _build_result(path, header)

        future = self._worker.submit(compute_result)
        try:
            with GoalScopedClient(self, is_cancelled) as client:
                await client.wait_until(future.done)
                await client.wait_until(lambda: time.monotonic() > self._discovery_end_s)
        finally:
            future.cancel()
        if is_retry or self._is_keepout_current(keepout, sensors):
            return future.result()
        return await self._plan_goal(goal, is_cancelled, is_retry=True)

    async def _fetch_map(self, client: GoalScopedClient, goal: Any) -> OccupancyMap:
        grid = goal.map
        if not len(grid.data):
            if self._grid_options.map:
                return load_map(self._grid_options.map)
            with add_error_context("neither the goal nor the parameter `map` gives a map"):
                grid = await client.wait_for_message(OccupancyGrid, "map")
        with add_error_context("the map"):
            _check_frame(grid.header, self._profile.map_frame)
            return from_grid_message(grid)

    async def _wait_for_keepout(
        self, client: GoalScopedClient, sensors: SensorAdapter
    ) -> OccupancyMap | None:
        if self._grid_options.keepout:
            return load_keepout(self._grid_options.keepout)
        with add_error_context("the keepout mask"):
            return await client.retry(partial(self._build_keepout, sensors))

    def _build_keepout(self, sensors: SensorAdapter) -> OccupancyMap | None:
        """Return the merged keepout mask. Raises MtrlError while a publisher has sent no mask.

        Unlike a job, a path cannot be revised when a mask arrives late.
        """
        self._masks.poll_graph()
        if silent_topics := self._masks.filters.get_silent_topics(KEEPOUT_TYPES):
            raise MtrlError(f"{silent_topics[0]} has a publisher, but no mask has arrived")
        return self._masks.filters.build_keepout(sensors)

    def _is_keepout_current(self, keepout: OccupancyMap | None, sensors: SensorAdapter) -> bool:
        try:
            return bool(self._grid_options.keepout) or is_same_map(
                self._build_keepout(sensors), keepout
            )
        except MtrlError:
            return False

    async def _fetch_room(
        self, client: GoalScopedClient, goal: Any, floor_map: OccupancyMap
    ) -> tuple[PackedMemory, tuple[Area, ...]]:
        """Return the memory and areas of the goal's room; empty if none apply.

        If a robot or a store is running, the request must succeed, since areas may be keepouts.
        """
        room, store = goal.room or self._session_options.room, self._session_options.store
        is_requested = bool(goal.room or goal.areas)
        topics = "session/state", f"{store}/areas_changed"
        if not (is_requested or any(map(client.is_published, topics))):
            return PackedMemory(), ()
        response = await client.call_service(
            Recall, f"{store}/recall", Recall.Request(room=room, goals=[DOCK])
        )
        memory = memory_from_message(response.memory)
        response = await client.call_service(
            SyncPlaces, f"{store}/sync_places", SyncPlaces.Request(room=room)
        )
        areas = require_intact_areas(
            room, tuple(from_message(area, Area) for area in response.areas)
        )
        if room != self._session_options.room and not (memory.sessions or areas):
            raise MtrlError(f"nothing is stored of a room {quote_value(room)}")
        if len(goal.map.data) and not is_requested:
            try:
                check_map_matches(memory.unpack_map(), floor_map)
            except UnrelatedMapError:  # the goal's map is not of this room
                return PackedMemory(), ()
        return memory, areas

    async def _fetch_stamp(self, client: GoalScopedClient) -> Any:
        """Return a stamp no later than the robot's clock, so that Nav2 can transform the poses."""
        if not client.is_published("/clock"):
            return self.get_clock().now().to_msg()
        try:
            return (
                await client.wait_for_message(
                    Clock, "/clock", create_best_effort_qos(1), _CLOCK_TIMEOUT_S
                )
            ).clock
        except MtrlError:
            return Clock().clock


async def _resolve_start(client: GoalScopedClient, sensors: SensorAdapter, start: Any) -> Pose:
    if start.header.frame_id:
        with add_error_context("the start"):
            _check_frame(start.header, sensors.map_frame)
        return from_pose_message(start.pose)
    if start.pose.position.x or start.pose.position.y:
        raise MtrlError(f"the start has a position but no frame_id; give {sensors.map_frame}")
    await client.wait_until(
        sensors.lookup_map_pose, f"the goal has no start, and {sensors.pose_input_name} is missing"
    )
    return cast(Pose, sensors.lookup_map_pose())


def _check_frame(header: Any, frame: str) -> None:
    if header.frame_id.lstrip("/") not in ("", frame):
        raise MtrlError(f"it must be in the frame {frame}, not {quote_value(header.frame_id)}")


def _build_result(path: "CoveragePath", header: Any) -> Any:
    full_path = to_path(path, header)
    return PlanCoverage.Result(
        path=full_path,
        sections=[
            PathSection(
                path=Path(header=header, poses=full_path.poses[first : last + 1]), tool_on=tool_on
            )
            for first, last, tool_on in path.sections
        ],
        length_m=path.length_m,
        time_s=path.time_s,
        coverage=path.coverage,
        reason=path.reason,
    )


def main() -> None:
    spin_node(PathServer)


if __name__ == "__main__":
    main()
