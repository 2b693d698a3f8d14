"""The session's backend and store, implemented with ROS service calls."""

import logging
import time
from collections.abc import Collection
from typing import Any

import rclpy
from mtrl_interfaces import msg
from mtrl_interfaces.srv import Begin, Collect, Commit, Explore, Recall, SyncPlaces
from nav_msgs.msg import OccupancyGrid
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from std_msgs.msg import String
from std_srvs.srv import Trigger

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.common.raster import Layers, Raster
from mtrl_ros.common.records.job import Job
from mtrl_ros.jobs.backend import NoResponseError
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.memory.layers import PackedMemory
from mtrl_ros.memory.places import Place, RoomPlaces
from mtrl_ros.memory.records import SessionRecord
from mtrl_ros.ros.adapters.irobot import IrobotDockingClient
from mtrl_ros.ros.adapters.messages import (
    from_message,
    layers_from_messages,
    layers_to_messages,
    memory_from_message,
    memory_to_message,
    to_message,
)
from mtrl_ros.ros.adapters.room_clock import RoomClock
from mtrl_ros.ros.base_node import LATCHED_QOS, REGISTRATION_QOS, SERVICE_QOS, BaseNode
from mtrl_ros.sensors.conversions import from_grid_message

_log = logging.getLogger(__name__)

# The services of a crashed node still appear ready for a while, so every call has a timeout.
_STORE_TIMEOUT_S = 8.0
_STAGE_TIMEOUT_S = 90.0
_SAVE_TIMEOUT_S = 2.9  # below _FIRST_RETRY_S, so that the request is never repeated
_FIRST_RETRY_S = 3.0  # each later interval is three times the previous one


def create_recall_client(node: Node, store: str, robot: str) -> Any:
    """Create a `Recall` client on `node` for the store node named `store`.

    If the namespace `robot` is not empty, register it with the store, which then creates a
    dedicated service for that robot of the fleet.
    """
    if not robot:
        return node.create_client(Recall, f"{store}/recall")
    node.create_publisher(String, f"{store}/robots", REGISTRATION_QOS).publish(String(data=robot))
    return node.create_client(Recall, f"{store}/recall/{robot}")


class RosBackend:
    """Implements a session's `JobBackend` and `StoreBackend`.

    The calls block, which keeps the session simple, and are only made while the robot is at rest.
    A hidden node receives the responses, since the session's node is then inside a callback.
    """

    def __init__(
        self, owner: BaseNode, store: str, docking_client: IrobotDockingClient | None
    ) -> None:
        self._owner, self._store_name, self._docking_client = owner, store, docking_client
        self._map_message: Any = None
        self._clock = RoomClock(owner)
        owner.create_subscription(OccupancyGrid, "grid/map", self._on_map, LATCHED_QOS)
        self._node = owner.create_hidden_node("calls")
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self._node)
        services = {
            f"{store}/commit": Commit,
            f"{store}/sync_places": SyncPlaces,
            "explorer/explore": Explore,
            "grid/save_recording": Trigger,
            **{f"{node}/begin": Begin for node in ("planner", "grid")},
            **{f"{node}/collect": Collect for node in ("planner", "grid")},
        }
        try:
            self._clients = {
                name: self._node.create_client(service_type, name, qos_profile=SERVICE_QOS)
                for name, service_type in services.items()
            }
            robot = owner.get_namespace().strip("/") if store.startswith("/") else ""
            self._clients[f"{store}/recall"] = create_recall_client(self._node, store, robot)
        except rclpy.exceptions.NameValidationException as error:
            raise MtrlError(f"store must be a node's name, not {store!r}") from error

    def get_missing_inputs(self) -> str:
        if self._docking_client and not self._docking_client.has_status:
            return "`dock_status`"
        missing_nodes = {
            f"the {name.split('/')[0]} node"
            for name, client in self._clients.items()
            if not (name.startswith(f"{self._store_name}/") or client.service_is_ready())
        }
        return ", ".join(sorted(missing_nodes)) or ("" if self._map_message else "a map")

    def is_store_available(self) -> bool:
        services = "recall", "commit", "sync_places"
        return all(
            self._clients[f"{self._store_name}/{service}"].service_is_ready()
            for service in services
        )

    def load_packed_memory(self, room: str, goals: list[str]) -> PackedMemory:
        """Request the memory of `room` from the store, with the values for `goals`."""
        request = Recall.Request(room=room, goals=goals)
        response = self._call_service(f"{self._store_name}/recall", request, _STORE_TIMEOUT_S)
        return memory_from_message(response.memory)

    def commit(self, record: SessionRecord) -> int:
        """Send `record` to the store, and return its session number."""
        request = Commit.Request(record=to_message(record, msg.SessionRecord))
        return int(
            self._call_service(f"{self._store_name}/commit", request, _STORE_TIMEOUT_S).number
        )

    def sync_places(self, room: str, places: Collection[Place]) -> RoomPlaces:
        """Send `places` to the store, and return the places and areas of `room`."""
        request = SyncPlaces.Request(
            room=room, places=[to_message(place, msg.Place) for place in places]
        )
        response = self._call_service(f"{self._store_name}/sync_places", request, _STORE_TIMEOUT_S)
        return from_message(response, RoomPlaces)

    def get_unix_time(self) -> float | None:
        return self._clock()

    def get_floor_map(self) -> OccupancyMap:
        return from_grid_message(self._map_message)

    def build_priors(self, job: Job, memory: PackedMemory) -> Priors:
        """Request the priors for `job` from the explorer node, given the room's `memory`."""
        request = Explore.Request(
            job=to_message(job, msg.Job), map=self._map_message, memory=memory_to_message(memory)
        )
        response = self._call_service("explorer/explore", request, _STAGE_TIMEOUT_S)
        return Priors.from_layers(layers_from_messages(response.priors))

    def begin_stage(self, stage: str, job: Job, priors: Priors) -> None:
        """Start `stage` of `job` with `priors` on the planner and grid nodes."""
        request = Begin.Request(
            stage=stage, job=to_message(job, msg.Job), priors=layers_to_messages(priors.to_layers())
        )
        # The planner is first, so that it receives the grid's first update.
        for node in ("planner", "grid"):
            self._call_service(f"{node}/begin", request, _STAGE_TIMEOUT_S)

    def collect_stage(
        self, stage: str, goes_on: bool = False
    ) -> tuple[Observations, Raster | None]:
        """Return the observations and floor state of `stage`, skipping nodes that fail.

        With `goes_on`, the stage continues, and only the grid node's observations are returned.
        """
        layers: Layers = {}
        floor = None
        request = Collect.Request(stage=stage, goes_on=goes_on)
        for node in ("grid",) if goes_on else ("grid", "planner"):
            try:
                response = self._call_service(f"{node}/collect", request, _STAGE_TIMEOUT_S)
            except MtrlError as error:
                _log.warning("%s", error)
            else:
                layers |= layers_from_messages(response.observations)
                floor = layers_from_messages(response.floor).get("", floor)
        return Observations.from_layers(layers), floor

    def save_recording(self) -> None:
        try:
            response = self._call_service("grid/save_recording", Trigger.Request(), _SAVE_TIMEOUT_S)
            (_log.info if response.success else _log.warning)("%s", response.message)
        except MtrlError as error:
            _log.warning("no recording is saved: %s", error)

    def close(self) -> None:
        self._executor.shutdown()
        self._node.destroy_node()

    def _on_map(self, message: Any) -> None:
        from_grid_message(message).check_floor()
        self._map_message = message

    def _call_service(self, name: str, request: Any, timeout_s: float) -> Any:
        """Call the service `name` with retries, since a node that just started may lose a response.

        Raises `NoResponseError` after `timeout_s`, and MtrlError if the response has an `error`.
        """
        client, start_s = self._clients[name], time.monotonic()
        futures: list[Any] = []
        while not any(future.done() for future in futures):
            elapsed_s = time.monotonic() - start_s
            if elapsed_s > timeout_s or self._owner.exit_code is not None:
                break
            if elapsed_s >= _FIRST_RETRY_S * (3 ** len(futures) - 1) / 2:
                if not client.service_is_ready():
                    break
                futures.append(client.call_async(request))
            self._executor.spin_once(timeout_sec=0.05)
            self._owner.mark_alive()
        response = next((future.result() for future in futures if future.done()), None)
        for future in futures:
            client.remove_pending_request(future)
        if response is None:
            raise NoResponseError(f"the {name.rpartition('/')[0]} node does not answer")
        if getattr(response, "error", ""):
            raise MtrlError(response.error)
        return response
