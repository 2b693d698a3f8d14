"""The store node: the only node that opens the memory file, for one robot or a fleet."""

from contextlib import suppress
from typing import Any

from mtrl_interfaces import msg
from mtrl_interfaces.srv import Commit, Recall, SetAreas, SyncPlaces
from rclpy.exceptions import InvalidServiceNameException
from std_msgs.msg import String

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import quote_value, validate_name
from mtrl_ros.common.records.area import Area
from mtrl_ros.memory.database import CorruptMemoryError
from mtrl_ros.memory.places import Place
from mtrl_ros.memory.records import SessionRecord
from mtrl_ros.memory.store import Store
from mtrl_ros.parameters.options import MemoryOptions
from mtrl_ros.ros.adapters.messages import from_message, memory_to_message, to_message
from mtrl_ros.ros.base_node import REGISTRATION_QOS, BaseNode, spin_node

MAX_ROBOTS = 1000
# DDS allows 255 characters, including the store's name and its own affixes.
_MAX_NAMESPACE_LENGTH = 150


class StoreNode(BaseNode):
    """Serves a `Store`. While the file is too corrupt to open, each request returns that error."""

    def __init__(self) -> None:
        super().__init__("store")
        self._path = self.declare_settings(MemoryOptions).path
        self._open_store: Store | None = None
        try:
            self._open_store = Store(self._path)
        except CorruptMemoryError as error:
            self.get_logger().error(str(error))
        self.add_service(SyncPlaces, "~/sync_places", self._on_sync_places)
        self.add_service(SetAreas, "~/set_areas", self._on_set_areas)
        self.add_service(Recall, "~/recall", self._on_recall)
        self.add_service(Commit, "~/commit", self._on_commit)
        self._robots: set[str] = set()
        self.create_subscription(String, "~/robots", self._register_robot, REGISTRATION_QOS)
        self._areas_changed_publisher = self.create_publisher(String, "~/areas_changed", 10)
        self._area_versions: dict[str, object] = {}
        self._mtime_ns = 0
        self._poll_file()
        self.create_wall_timer(1.0, self._poll_file)
        self.start_heartbeat()

    @property
    def _store(self) -> Store:
        self._open_store = self._open_store or Store(self._path)
        return self._open_store

    def get_missing_inputs(self) -> str:
        is_intact = self._open_store and not self._open_store.damage
        return "" if is_intact else f"`mtrl memory repair`, as {self._path} is damaged"

    def get_diagnostics(self) -> dict[str, object]:
        damage = "; ".join(self._open_store.damage) if self._open_store else "it does not open"
        return {"memory": self._path, "robots": len(self._robots), "damage": damage}

    def close(self) -> None:
        if self._open_store:
            self._open_store.close()

    def _register_robot(self, message: Any) -> None:
        """Create a recall service for a robot, since DDS sends each response to all clients."""
        robot = message.data
        if robot in self._robots:
            return
        if len(self._robots) >= MAX_ROBOTS:
            self.get_logger().warning(
                f"{quote_value(robot)} is past the limit of {MAX_ROBOTS} robots"
            )
            return
        try:
            validate_name(robot, "a robot's namespace", _MAX_NAMESPACE_LENGTH)
            self.add_service(Recall, f"~/recall/{robot}", self._on_recall)
            self._robots.add(robot)
        except InvalidServiceNameException:
            self.get_logger().warning(f"{quote_value(robot)} is not a valid namespace")

    def _on_recall(self, request: Any, response: Any) -> None:
        if request.count_only:
            response.memory.sessions = self._store.count_sessions(request.room)
        else:
            response.memory = memory_to_message(
                self._store.load_packed_memory(request.room, request.goals or None)
            )

    def _on_commit(self, request: Any, response: Any) -> None:
        response.number = self._store.commit(from_message(request.record, SessionRecord))

    def _on_set_areas(self, request: Any, _: Any) -> None:
        self._store.set_areas(request.room, [from_message(area, Area) for area in request.areas])
        self._publish_area_changes()

    def _poll_file(self) -> None:
        """Publish area changes if the file was modified, since `mtrl` commands also write it."""
        with suppress(OSError, MtrlError):  # file errors are reported in each service response
            if (
                self._open_store
                and (mtime_ns := self._open_store.path.stat().st_mtime_ns) != self._mtime_ns
            ):
                self._publish_area_changes()
                self._mtime_ns = mtime_ns

    def _publish_area_changes(self) -> None:
        previous, self._area_versions = self._area_versions, self._store.compute_area_hashes()
        for room in sorted({room for room, _ in previous.items() ^ self._area_versions.items()}):
            self._areas_changed_publisher.publish(String(data=room))

    def _on_sync_places(self, request: Any, response: Any) -> None:
        stored = self._store.sync_places(
            request.room, [from_message(place, Place) for place in request.places]
        )
        response.places = [to_message(place, msg.Place) for place in stored.places]
        response.areas = [to_message(area, msg.Area) for area in stored.areas]
        response.forgotten_at = stored.forgotten_at


def main() -> None:
    spin_node(StoreNode)


if __name__ == "__main__":
    main()
