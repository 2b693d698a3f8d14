"""The state directories of all robots on this computer that use one memory file."""

from collections.abc import Iterator
from pathlib import Path

from mtrl_ros.common.records.area import Area
from mtrl_ros.memory.places import Place
from mtrl_ros.memory.records import SessionRecord
from mtrl_ros.memory.robot_state import RobotStateDirectory, get_state_root


class LocalRobots:
    """The robots' directories next to `memory_path`. Each call reads the disk again."""

    def __init__(self, memory_path: Path) -> None:
        self._memory_path = memory_path

    def find_cached_rooms(self) -> set[str]:
        """Return the rooms whose places or areas any robot has cached."""
        return {room for directory in self._find_directories() for room in directory.read_places()}

    def find_unsynced_rooms(self) -> set[str]:
        """Return the rooms for which any robot holds data that the memory file lacks."""
        return {
            room
            for directory in self._find_directories()
            for room in directory.find_unsynced_rooms()
        }

    def find_unsent_places(self, room: str, since: float) -> list[Place]:
        """Return the unsent places of `room` that were saved at the Unix time `since` or later."""
        caches = (directory.read_places().get(room) for directory in self._find_directories())
        return [
            place for cache in caches if cache for place in cache.unsent if place.saved_at >= since
        ]

    def iter_pending_sessions(self) -> Iterator[tuple[SessionRecord, tuple[Area, ...]]]:
        """Yield each session in an outbox, with the areas that its job began with."""
        for directory in self._find_directories():
            for record in directory.outbox.load_pending():
                yield record, directory.outbox.load_areas(record)

    def forget_room(self, room: str) -> None:
        """Delete every robot's pending sessions, checkpoint and caches of `room`."""
        for directory in self._find_directories():
            directory.forget_room(room)

    def _find_directories(self) -> list[RobotStateDirectory]:
        root = get_state_root(self._memory_path)
        namespaced = [path for path in sorted(root.glob("*")) if path.is_dir()]
        return [
            RobotStateDirectory(root),
            *(RobotStateDirectory(path, path.name) for path in namespaced),
        ]
