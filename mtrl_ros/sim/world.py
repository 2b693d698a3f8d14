"""Loads world files: a room's ground truth over several days, and the robot's map of it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import (
    MAX_PATH_LENGTH,
    add_error_context,
    parse_line,
    parse_number,
    parse_numbers,
    quote_value,
    read_yaml,
    validate_mapping,
    validate_name,
)
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.names import normalise_name
from mtrl_ros.common.occupancy import FREE, OccupancyMap
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.records.area import Area
from mtrl_ros.common.resources import find_config_directory
from mtrl_ros.mapping.areas.files import read_areas
from mtrl_ros.mapping.map_files import load_map
from mtrl_ros.sim.furnish import furnish_days
from mtrl_ros.sim.objects import OBJECT_KINDS, Box, Day, DirtPile, Disc, WorldObject
from mtrl_ros.sim.scene import Scene, WallField

MAX_DAYS = 10_000
MAX_ENTRIES = 100_000  # Objects and dirt piles, over all days.
MAX_INTERVALS = 100  # Per object.
_YEARS = range(1971, 2038)  # those that a ROS time stamp can hold, in any time zone


@dataclass(frozen=True)
class World:
    """A simulated room: its ground truth on each day, and the robot's map, dock and places."""

    name: str
    floor_map: OccupancyMap
    dock: Pose
    places: dict[str, tuple[float, float]]
    # For a world from a bare map: all cells that are not free are solid.
    walls: OccupancyMap | None
    fixed: tuple[WorldObject, ...]
    days: tuple[Day, ...]
    areas: tuple[Area, ...] = ()
    soiling: dict[str, float] = field(default_factory=dict)  # By area name, in g/m² per day.

    def get_day(self, number: int) -> Day:
        """Return the day `number`, counting from 1 and wrapping round after the last."""
        return self.days[(number - 1) % len(self.days)]

    def get_start_time(self, day: int) -> float | None:
        """Return the Unix time at which the job of `day` starts; None without a clock."""
        starts = self.get_day(day).starts
        return starts.timestamp() if starts else None

    def get_objects(self, day: int) -> tuple[WorldObject, ...]:
        """Return the fixed objects and those of `day`, including timed ones."""
        return self.fixed + self.get_day(day).objects

    def build_scene(self, day: int) -> Scene:
        """Return the untimed objects of `day` as a scene. `ObjectScheduler` adds the timed ones."""
        return Scene((obj for obj in self.get_objects(day) if not obj.during), self._wall_field)

    def build_window(self, cell_m: float) -> GridWindow:
        """Return a grid of `cell_m` cells that contains the floor with a margin of 1 m."""
        return GridWindow.from_points(self.floor_map.compute_floor_bounds(), cell_m, 1.0)

    @cached_property
    def _wall_field(self) -> WallField:
        return WallField.from_map(self.walls)


def find_bundled_worlds() -> dict[str, Path]:
    paths = sorted((find_config_directory() / "worlds").glob("*.yaml"))
    return {path.stem: path for path in paths if not path.stem.endswith((".map", ".areas"))}


def load_world(
    source: str | Path, *, start: Pose | None = None, furnish: bool = False, seed: int = 0
) -> World:
    """Load a world. Raises MtrlError if it is missing or invalid.

    Args:
        source: A world file, a bundled world's name, or a Nav2 map's YAML file.
        start: Overrides the dock's pose.
        furnish: Whether to add random furniture and dirt.
        seed: The random seed for `furnish`.
    """
    path = Path(source)
    with add_error_context(source):
        if not path.is_file() and str(source) in find_bundled_worlds():
            path = find_bundled_worlds()[str(source)]
        if not path.exists():
            raise MtrlError(
                f"no such file; the bundled worlds are {', '.join(find_bundled_worlds())}"
            )
        document = read_yaml(path)
    is_map = "image" in document or "resolution" in document
    world = _load_map_world(path) if is_map else _parse_world(path, document)
    with add_error_context(source):
        if start is not None:
            world = replace(world, dock=Pose(*parse_numbers(list(start), "start", "x, y, yaw")))
        elif world.walls is not None:
            world = replace(world, dock=_choose_dock_pose(world))
        if world.floor_map.sample_points(np.array([world.dock[:2]]))[0] != FREE:
            raise MtrlError(
                f"the dock at ({world.dock.x:g}, {world.dock.y:g}) is not on the map's free floor"
            )
    if furnish:
        scenes = [world.build_scene(day + 1) for day in range(len(world.days))]
        keep_clear = np.array([world.dock[:2], *world.places.values()])
        days = furnish_days(world.days, scenes, world.build_window(0.1), keep_clear, seed)
        world = replace(world, days=days)
    return world


def _load_map_world(path: Path) -> World:
    floor_map = load_map(path)
    # Map savers default to the name "map", and two rooms must not share a name by accident.
    name = (path.resolve().parent.name if path.stem == "map" else "") or path.stem
    return World(normalise_name(name), floor_map, Pose(), {}, floor_map, (), (Day(),))


def _choose_dock_pose(world: World) -> Pose:
    """Return the map's origin, where mapping usually began, or else the point of most clearance."""
    scene = world.build_scene(1)
    if scene.compute_clearance_m(np.zeros((1, 2)))[0] > 0.3:
        return Pose()
    window = world.build_window(0.1)
    row, column = np.divmod([scene.compute_clearance_grid(window, 2.0).argmax()], window.columns)
    return Pose(*window.compute_centres(row, column)[0].round(3).tolist())


def _parse_world(path: Path, document: dict[str, Any]) -> World:
    with add_error_context(path):
        # Keys that start with x- hold YAML anchors and notes.
        known_keys = {
            key: value for key, value in document.items() if not str(key).startswith("x-")
        }
        validate_mapping(
            known_keys,
            ("robot_map", "dock", "days"),
            ("name", "places", "fixed", "areas", "soiling"),
        )
        name = validate_name(document.get("name") or path.stem, "name")
        dock = Pose(*parse_numbers(document["dock"], "dock", "x, y, yaw"))
        with add_error_context("places"):
            places = {
                validate_name(place, "a place's name"): _parse_point(point, place)
                for place, point in validate_mapping(document.get("places") or {}, (), None).items()
            }
        fixed = _parse_objects(document, "fixed")
        has_areas = document.get("areas") is not None
        areas = read_areas(_resolve_path(path, document, "areas")) if has_areas else ()
        soiling = _parse_soiling(document, areas)
        days = _parse_days(_get_list(document, "days"), places, areas, MAX_ENTRIES - len(fixed))
        floor_map = load_map(_resolve_path(path, document, "robot_map"))
    return World(name, floor_map, dock, places, None, fixed, days, areas, soiling)


def _resolve_path(path: Path, document: dict[str, Any], key: str) -> Path:
    name = parse_line(document[key], key, MAX_PATH_LENGTH)
    return path.parent / PureWindowsPath(name).as_posix()


def _parse_soiling(parent: dict[str, Any], areas: Sequence[Area]) -> dict[str, float]:
    with add_error_context("soiling"):
        entries = validate_mapping(parent.get("soiling") or {}, (), None)
        rates = {validate_name(name, "an area's name"): rate for name, rate in entries.items()}
        if unknown := rates.keys() - {area.name for area in areas}:
            raise MtrlError(f"{quote_value(min(unknown, key=str))} is not among the world's areas")
        return {name: parse_number(rate, name, 0, 1e4) for name, rate in rates.items()}


def _parse_point(value: object, label: str) -> tuple[float, float]:
    x, y = parse_numbers(value, label, "x, y")
    return x, y


def _get_list(parent: dict[str, Any], key: str) -> list[Any]:
    entries = [] if parent.get(key) is None else parent[key]
    if not isinstance(entries, list):
        raise MtrlError(f"{key} must be a list, not {quote_value(entries)}")
    return entries


def _parse_days(
    entries: list[Any], places: dict[str, Any], areas: Sequence[Area], entries_left: int
) -> tuple[Day, ...]:
    if not 1 <= len(entries) <= MAX_DAYS:
        raise MtrlError(f"days must list from 1 to {MAX_DAYS:,} days, not {len(entries):,}")
    days = []
    for day_number, entry in enumerate(entries, 1):
        with add_error_context(f"day {day_number}"):
            keys = "objects", "dirt", "errand", "starts", "soiling"
            fields = validate_mapping({} if entry is None else entry, (), keys)
            entries_left -= len(_get_list(fields, "objects")) + len(_get_list(fields, "dirt"))
            if entries_left < 0:
                raise MtrlError(f"the world has more than {MAX_ENTRIES:,} objects and dirt piles")
            errand = fields.get("errand")
            if errand is not None and (errand := validate_name(errand, "errand")) not in places:
                raise MtrlError(f"the errand's goal {quote_value(errand)} is not among the places")
            dirt = tuple(_parse_dirt_pile(pile) for pile in _get_list(fields, "dirt"))
            objects, starts = (
                _parse_objects(fields, "objects"),
                _parse_start_time(fields.get("starts")),
            )
            days.append(Day(objects, dirt, errand, starts, _parse_soiling(fields, areas)))
    return tuple(days)


def _parse_start_time(value: object) -> datetime | None:
    if value is None:
        return None
    text = " ".join(str(value).replace("T", " ").split())
    for date_format in ("%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S"):
        with suppress(ValueError):
            if (starts := datetime.strptime(text, date_format)).year in _YEARS:
                return starts
    raise MtrlError(
        f"starts must be a local time like 2027-03-01 22:30, from {_YEARS[0]} to {_YEARS[-1]} "
        f"and with no time zone, not {quote_value(str(value))}"
    )


def _parse_dirt_pile(entry: object) -> DirtPile:
    x, y, sigma_m, grams = parse_numbers(entry, "dirt", "x, y, sigma, grams")
    return DirtPile(x, y, _parse_size(sigma_m, "dirt sigma"), parse_number(grams, "dirt grams", 0))


def _parse_size(value: float, label: str) -> float:
    return parse_number(value, label, 1e-4, 1e4)


def _parse_objects(parent: dict[str, Any], key: str) -> tuple[WorldObject, ...]:
    objects = []
    for entry_number, entry in enumerate(_get_list(parent, key), 1):
        with add_error_context(f"{key}, entry {entry_number}"):
            keys = "box", "disc", "speed", "name", "during", "dark"
            objects.append(_parse_object(validate_mapping(entry, ("kind",), keys)))
    return tuple(objects)


def _parse_object(entry: dict[str, Any]) -> WorldObject:
    kind = validate_name(entry["kind"], "kind").lower()
    if kind not in OBJECT_KINDS:
        raise MtrlError(f"kind must be one of {', '.join(OBJECT_KINDS)}, not {quote_value(kind)}")
    if ("box" in entry) == ("disc" in entry):
        raise MtrlError("it needs either a box or a disc")
    shape: Box | Disc
    if "box" in entry:
        x, y, width, height, yaw = parse_numbers(entry["box"], "box", "x, y, width, height, yaw")
        shape = Box(x, y, _parse_size(width, "box width"), _parse_size(height, "box height"), yaw)
    else:
        x, y, radius = parse_numbers(entry["disc"], "disc", "x, y, radius")
        shape = Disc(x, y, _parse_size(radius, "disc radius"))
    if (kind == "slow") != ("speed" in entry):
        raise MtrlError("slow floor needs a speed, and no other kind takes one")
    during = _parse_intervals(_get_list(entry, "during")) if "during" in entry else ()
    dark = {"true": True, "false": False}.get(str(entry.get("dark", False)).lower())
    if dark is None:
        raise MtrlError(f"dark must be true or false, not {quote_value(entry['dark'])}")
    if dark and kind != "tall":
        raise MtrlError(f"dark applies only to the kind tall, not {kind}")
    return WorldObject(
        kind, shape, parse_number(entry.get("speed", 1), "speed", 0.01, 1), during, dark
    )


def _parse_intervals(entries: list[Any]) -> tuple[tuple[float, float], ...]:
    if not 1 <= len(entries) <= MAX_INTERVALS:
        raise MtrlError(f"during must list from 1 to {MAX_INTERVALS} spans, not {len(entries):,}")
    intervals = []
    for interval in entries:
        if not isinstance(interval, list) or len(interval) != 2:
            raise MtrlError(
                f"during must be like [[0, 300], [900, end]], not {quote_value(entries)}"
            )
        start_s = parse_number(interval[0], "a span's start", 0)
        end_s = (
            math.inf if interval[1] == "end" else parse_number(interval[1], "a span's end", start_s)
        )
        intervals.append((start_s, end_s))
    return tuple(intervals)
