"""What a robot keeps on its own disk: its checkpoint, its outbox, its places, areas and cliffs."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import (
    add_error_context,
    read_yaml,
    validate_mapping,
    validate_name,
    write_atomically,
)
from mtrl_ros.common.records.area import Area
from mtrl_ros.memory.checkpoint import clear_checkpoint, load_checkpoint
from mtrl_ros.memory.cliff_cache import CliffCache
from mtrl_ros.memory.outbox import Outbox
from mtrl_ros.memory.places import Place, PlaceSource, RoomPlaces, parse_place_pose, pose_to_list

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PlacesCache:
    """The cached places and areas of one room."""

    stored: RoomPlaces = RoomPlaces()  # As last received from the store.
    unsent: tuple[Place, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {
            "forgotten_at": self.stored.forgotten_at,
            "stored": [_place_to_json(place) for place in self.stored.places],
            "unsent": [_place_to_json(place) for place in self.unsent],
            "areas": [area.to_json() for area in self.stored.areas],
        }


def get_robot_key(namespace: str) -> str:
    """Return the key of the robot in `namespace`, for its stored places and its directory."""
    return namespace.strip("/").replace("/", ".")


def get_state_root(memory_path: Path) -> Path:
    """Return the state directory, next to `memory_path`, of a robot without a namespace.

    The directories of other robots are inside it.
    """
    return memory_path.with_name(f"{memory_path.name}.robot")


class RobotStateDirectory:
    """One robot's state directory. A corrupt file is logged and skipped."""

    def __init__(self, path: Path, robot: str = "") -> None:
        self.outbox, self.checkpoint_path = Outbox(path / "outbox"), path / "checkpoint"
        self.cliffs = path / "cliffs.json"
        self._robot = robot
        self._places_path, self._format_1_path = path / "places.json", path / "places.yaml"
        self._corrupt_paths: set[Path] = set()

    def find_unsynced_rooms(self) -> set[str]:
        """Return the rooms for which this directory holds data that the store lacks."""
        rooms = {room for room, cache in self.read_places().items() if cache.unsent}
        rooms |= {record.summary.room for record in self.outbox.load_pending()}
        return rooms | self._get_checkpoint_rooms()

    def read_places(self) -> dict[str, PlacesCache]:
        """Return the caches by room. Format 1 stored places only here, so those count as unsent."""
        rooms: dict[str, PlacesCache] = {}
        with self._suppress_read_errors(self._places_path):
            for room, entry in json.loads(self._places_path.read_bytes()).items():
                with self._suppress_read_errors(self._places_path):
                    stored, unsent = (
                        tuple(map(_place_from_json, entry[key])) for key in ("stored", "unsent")
                    )
                    areas = tuple(map(Area.from_json, entry.get("areas", ())))
                    room_places = RoomPlaces(stored, float(entry["forgotten_at"]), areas)
                    rooms[validate_name(room, "a room's name")] = PlacesCache(room_places, unsent)
        with self._suppress_read_errors(self._format_1_path):
            for room, entries in read_yaml(self._format_1_path).items():
                with self._suppress_read_errors(self._format_1_path):
                    for name, coordinates in validate_mapping(entries, (), None).items():
                        with self._suppress_read_errors(self._format_1_path):
                            cache = rooms.get(validate_name(room, "a room's name"), PlacesCache())
                            place = Place(name, self._robot, parse_place_pose(name, coordinates))
                            rooms[room] = replace(cache, unsent=(*cache.unsent, place))
        return rooms

    def write_places(self, rooms: dict[str, PlacesCache]) -> None:
        """Replace all cached places with `rooms`. A corrupt file is kept under another name."""
        document = {room: cache.to_json() for room, cache in rooms.items()}
        with write_atomically(self._places_path) as temporary_path:
            temporary_path.write_text(json.dumps(document), "utf-8")
            while self._corrupt_paths:
                path = self._corrupt_paths.pop()
                path.replace(path.with_name(f"{path.name}.damaged"))
        with add_error_context(self._format_1_path):
            self._format_1_path.unlink(missing_ok=True)

    def forget_room(self, room: str) -> None:
        """Delete the pending sessions, the checkpoint and the cached places of `room`."""
        for record in self.outbox.load_pending():
            if record.summary.room == room:
                self.outbox.remove(record.summary.id)
        if room in self._get_checkpoint_rooms():
            clear_checkpoint(self.checkpoint_path)
        CliffCache(self.cliffs).clear_room(room)
        if (places := self.read_places()).pop(room, None):
            self.write_places(places)

    def _get_checkpoint_rooms(self) -> set[str]:
        # The robot reports a corrupt checkpoint itself, and cannot resume it.
        with suppress(MtrlError):
            if unfinished := load_checkpoint(self.checkpoint_path):
                return {unfinished[1].summary.room}
        return set()

    @contextmanager
    def _suppress_read_errors(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (MtrlError, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            self._corrupt_paths.add(path)
            _log.warning("%s is damaged, and what cannot be read is left out: %s", path, error)


def _place_to_json(place: Place) -> list[Any]:
    return [place.name, place.robot, pose_to_list(place.pose), place.source.value, place.saved_at]


def _place_from_json(entry: list[Any]) -> Place:
    name, robot, coordinates, source, saved_at = entry
    return Place(
        name, str(robot), parse_place_pose(name, coordinates), PlaceSource(source), float(saved_at)
    )
