"""The console node: forwards the robot's topics to a `Console`, which runs on its own thread."""

import asyncio
import logging
import math
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from mtrl_interfaces import msg
from nav_msgs.msg import OccupancyGrid
from rclpy.exceptions import InvalidNamespaceException
from rclpy.validate_namespace import validate_namespace
from std_msgs.msg import Bool, String

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import validate_name
from mtrl_ros.common.names import normalise_name
from mtrl_ros.common.records.drive import DriveStatus, Plan
from mtrl_ros.common.records.session import SessionState
from mtrl_ros.common.robot import Robot
from mtrl_ros.console.console import Console, RobotIdentity
from mtrl_ros.console.home_assistant import HomeAssistantBridge
from mtrl_ros.console.settings import ConsoleOptions, MqttOptions
from mtrl_ros.console.web.server import start_server
from mtrl_ros.mapping.map_files import load_keepout
from mtrl_ros.memory.places import parse_place_pose
from mtrl_ros.memory.robot_state import get_robot_key
from mtrl_ros.parameters.options import PLACES_PREFIX, GridOptions, MemoryOptions, SessionOptions
from mtrl_ros.parameters.profile import Profile
from mtrl_ros.ros.adapters.battery import subscribe_to_battery
from mtrl_ros.ros.adapters.messages import from_message
from mtrl_ros.ros.adapters.robot_client import RosRobotClient
from mtrl_ros.ros.base_node import (
    LATCHED_QOS,
    REGISTRATION_QOS,
    BaseNode,
    create_best_effort_qos,
    spin_node,
)
from mtrl_ros.sensors.conversions import from_grid_message

_log = logging.getLogger("mtrl_ros.console")

_NICENESS = 5  # lower priority than the robot's other nodes
_MAX_ROBOTS, _MAX_NAMESPACE_LENGTH = 1000, 150  # the same limits as in the store node
# The obstacle grid is costly for the grid node, so its period grows with the floor's size.
_MIN_OBSTACLES_PERIOD_S, _OBSTACLE_CELLS_PER_S = 3.0, 50_000


class ConsoleNode(BaseNode):
    """An ordinary client of the other nodes. No node monitors it, so it has no heartbeat."""

    def __init__(self) -> None:
        super().__init__("console")
        self._options, mqtt = (
            self.declare_settings(ConsoleOptions),
            self.declare_settings(MqttOptions),
        )
        session, profile = self.declare_settings(SessionOptions), self.declare_settings(Profile)
        client = RosRobotClient(self, session.store, profile.map_frame)
        self._console = console = Console(client, self._build_identity(session, profile))
        self._home_assistant = (broker := mqtt.parse_broker()) and HomeAssistantBridge(
            console, broker, mqtt.read_password(), mqtt.mqtt_discovery_prefix
        )
        self._loop = asyncio.new_event_loop()
        self._robots: set[str] = set()
        self._on_demand: dict[str, Any] = {}  # subscriptions, by topic
        self._obstacles_due_s = -math.inf

        on_session = self._create_forwarder(console.on_session, _decode_session_state)
        on_drive = self._create_forwarder(
            console.on_drive, lambda message: from_message(message, DriveStatus)
        )
        on_plan = self._create_forwarder(
            console.on_plan, lambda message: from_message(message, Plan).points
        )
        on_tool = self._create_forwarder(console.on_tool, lambda message: message.data)
        on_areas = self._create_forwarder(console.on_areas_changed, lambda message: message.data)
        self.create_subscription(msg.SessionState, "session/state", on_session, LATCHED_QOS)
        self.create_subscription(
            msg.DriveStatus, "driver/status", on_drive, create_best_effort_qos(20)
        )
        self.create_subscription(msg.Plan, "planner/plan", on_plan, create_best_effort_qos(1))
        self.create_subscription(Bool, "tool", on_tool, LATCHED_QOS)
        self.create_subscription(String, f"{session.store}/areas_changed", on_areas, 10)
        subscribe_to_battery(self, self._on_battery)
        if self._options.console_port:
            self._subscribe_for_page(session.store)
        self.create_wall_timer(0.5, self._update_on_demand_subscriptions)
        # Fires once the node is spinning and its log handler is installed.
        self._start_timer = self.create_wall_timer(0.01, self._start_thread)

    def get_diagnostics(self) -> dict[str, object]:
        schedule = self._console.schedule
        return {"scheduled_cleans": len(schedule.entries), "missed_starts": len(schedule.missed)}

    def _build_identity(self, session: SessionOptions, profile: Profile) -> RobotIdentity:
        namespace, memory = self.get_namespace(), self.declare_settings(MemoryOptions)
        places = self.declare_group(
            PLACES_PREFIX, "A named place: [x, y] or [x, y, yaw] in the map frame"
        )
        is_memory_remote = session.store != SessionOptions.store and not memory.memory
        return RobotIdentity(
            name=namespace.strip("/") or socket.gethostname(),
            key=get_robot_key(namespace),
            room=validate_name(session.room, "room"),
            state_directory=memory.get_robot_directory(namespace),
            memory_path=None if is_memory_remote else memory.path,
            body=self.declare_settings(Robot),
            battery_scale=profile.battery_scale,
            places={
                normalise_name(name): parse_place_pose(name, list(coordinates))
                for name, coordinates in places.items()
            },
        )

    def _subscribe_for_page(self, store: str) -> None:
        self.create_subscription(
            OccupancyGrid, "grid/map", self._create_layer_forwarder("map"), LATCHED_QOS
        )
        if keepout := self.declare_settings(GridOptions).keepout:
            self._console.on_layer("keepout", load_keepout(keepout))
        else:
            on_mask = self._create_layer_forwarder("keepout")
            self.create_subscription(OccupancyGrid, "grid/excluded_cells", on_mask, LATCHED_QOS)
        if store.startswith("/"):
            self.create_subscription(
                String, f"{store}/robots", self._on_robot_registered, REGISTRATION_QOS
            )

    def _create_forwarder[Plain](
        self, handler: Callable[[Plain], None], convert: Callable[[Any], Plain]
    ) -> Callable[[Any], object]:
        """Return a callback that converts a message, and runs `handler` on the console thread."""
        return lambda message: self._loop.call_soon_threadsafe(handler, convert(message))

    def _create_layer_forwarder(self, name: str) -> Callable[[Any], object]:
        return self._create_forwarder(partial(self._console.on_layer, name), from_grid_message)

    def _on_robot_registered(self, message: Any) -> None:
        robot = validate_name(message.data, "a robot's namespace", _MAX_NAMESPACE_LENGTH)
        with suppress(InvalidNamespaceException):  # the store node logs this error
            validate_namespace(f"/{robot}")
            if len(self._robots) < _MAX_ROBOTS:
                self._robots.add(robot)
                self._loop.call_soon_threadsafe(self._console.register_robot, robot)

    def _update_on_demand_subscriptions(self) -> None:
        """Subscribe to costly or high-rate topics only while the console needs them."""
        console = self._console
        required: dict[str, tuple[Any, Callable[[Any], object], Any]] = {}
        if console.status.is_stale:
            required["heartbeat"] = msg.Heartbeat, self._on_heartbeat, create_best_effort_qos(10)
        if console.has_viewers and time.monotonic() > self._obstacles_due_s:
            required["grid/room"] = OccupancyGrid, self._on_obstacles, 1
        for robot in self._robots if console.has_viewers else ():
            callback = self._create_forwarder(
                partial(console.on_fleet_session, robot), _decode_session_state
            )
            required[f"/{robot}/session/state"] = (
                msg.SessionState,
                callback,
                create_best_effort_qos(1),
            )
        for topic in self._on_demand.keys() - required.keys():
            self.destroy_subscription(self._on_demand.pop(topic))
        for topic in required.keys() - self._on_demand.keys():
            message_type, callback, qos = required[topic]
            self._on_demand[topic] = self.create_subscription(message_type, topic, callback, qos)

    def _on_battery(
        self, reading: float, charging: bool | None, charge_fraction: float, is_full: bool
    ) -> None:
        on_battery = self._console.status.on_battery
        self._loop.call_soon_threadsafe(on_battery, reading, charging, charge_fraction, is_full)

    def _on_heartbeat(self, message: Any) -> None:
        if message.node == "session":
            self._loop.call_soon_threadsafe(self._console.status.on_heartbeat)

    def _on_obstacles(self, message: Any) -> None:
        period_s = max(_MIN_OBSTACLES_PERIOD_S, len(message.data) / _OBSTACLE_CELLS_PER_S)
        self._obstacles_due_s = time.monotonic() + period_s
        self._create_layer_forwarder("obstacles")(message)

    def _start_thread(self) -> None:
        self._start_timer.cancel()
        threading.Thread(
            target=self._loop.run_until_complete, args=(self._run_console(),), daemon=True
        ).start()

    async def _run_console(self) -> None:
        if self._options.console_port:
            try:
                # Printed, not logged: the URL may contain the secret, and any node can read the
                # log.
                print(
                    f"The console is at {await start_server(self._console, self._options)}",
                    flush=True,
                )
            except MtrlError as error:
                _log.warning("the web server did not start: %s", error)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._console.run())
            if self._home_assistant:
                tasks.create_task(self._home_assistant.run())


def _decode_session_state(message: Any) -> SessionState:
    return from_message(message, SessionState)


def main() -> None:
    os.nice(_NICENESS)
    spin_node(ConsoleNode)


if __name__ == "__main__":
    main()
