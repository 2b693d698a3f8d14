"""Caches a room's areas and named places from the store, and applies edits to them."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import shapely
from shapely.ops import polylabel

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import quote_value
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import Area
from mtrl_ros.common.records.job import DOCK
from mtrl_ros.console.client import RobotClient
from mtrl_ros.mapping.areas.editing import Areas
from mtrl_ros.mapping.areas.files import DECIMALS, get_options
from mtrl_ros.memory.areas import find_renames, require_intact_areas
from mtrl_ros.memory.places import (
    Place,
    PlaceSource,
    RoomPlaces,
    pose_to_list,
    resolve_places,
    stamp_as_newest,
)

_LABEL_TOLERANCE_M = 0.1


class RoomEditor:
    """A room's areas and named places. `view` holds them as JSON for the web UI."""

    def __init__(
        self,
        client: RobotClient,
        name: str,
        robot_key: str,
        configured_places: dict[str, Pose],
        on_renames: Callable[[dict[str, str]], None],
    ) -> None:
        """Create an editor for the room `name`.

        Args:
            configured_places: The named places set in the robot's parameters.
            on_renames: Called with a mapping from old to new area names when the areas change.
        """
        self.name, self._on_renames = name, on_renames
        self.areas: Areas = ()
        self.places = configured_places
        self._client, self._robot_key, self._configured_places = (
            client,
            robot_key,
            configured_places,
        )
        # These cannot be renamed or removed.
        self._fixed_names = sorted({DOCK, *configured_places})
        self._stored_places: tuple[Place, ...] = ()
        # Saved places that reach the store only when the job ends.
        self._pending_places: list[Place] = []
        # The areas before and after the last edit.
        self._last_edit: tuple[Areas, Areas] | None = None
        self._lock = asyncio.Lock()
        self._areas_json: list[dict[str, Any]] = []
        self._update_view("the store has not answered yet")

    async def refresh(self) -> None:
        """Reload the areas and places from the store. A failure is reported in `view`."""
        async with self._lock:
            try:
                self._apply_stored(await self._client.sync_places(self.name))
            except MtrlError as error:
                self._update_view(str(error))

    async def edit_areas(self, transform: Callable[[Areas], Awaitable[Areas]]) -> None:
        """Apply `transform` to freshly loaded areas, since other clients edit them too."""
        async with self._lock:
            self._apply_stored(await self._client.sync_places(self.name))
            before = self.areas
            after = await transform(before)
            await self._client.set_areas(self.name, after)
            stored = await self._client.sync_places(self.name)
            self._last_edit = before, stored.areas
            self._apply_stored(stored)

    async def undo_edit(self) -> None:
        """Revert the last edit, unless the areas have changed since."""

        async def get_previous_areas(areas: Areas) -> Areas:
            if not (self._last_edit and _are_equal(areas, self._last_edit[1])):
                raise MtrlError("there is no edit to undo")
            return self._last_edit[0]

        await self.edit_areas(get_previous_areas)

    async def save_place(self, name: str, pose: Pose | None, robot_pose: Pose | None) -> None:
        """Save the place `name` at `pose`, or at the robot's position if that is None.

        In that case `robot_pose` is displayed until the store has the place.
        """
        await self._client.save_place(self.name, name, pose)
        if saved_pose := pose or robot_pose:
            self._pending_places.append(
                self._stamp_as_newest(Place(name, self._robot_key, saved_pose))
            )
        await self.refresh()

    async def remove_place(self, name: str, new_name: str = "") -> None:
        """Remove the place `name`, or rename it if `new_name` is given."""
        async with self._lock:
            self._apply_stored(await self._client.sync_places(self.name))
            if name not in self.places:
                raise MtrlError(f"there is no place named {quote_value(name)}")
            if name in self._fixed_names:
                reason = "is where jobs end" if name == DOCK else "is set in the robot's parameters"
                raise MtrlError(f"{quote_value(name)} {reason}, so it can only be moved")
            if new_name in (*self.places, DOCK):
                raise MtrlError(f"the name {quote_value(new_name)} is taken")
            removed = Place(name, self._robot_key, self.places[name], PlaceSource.REMOVED)
            renamed = [Place(new_name, self._robot_key, removed.pose)] if new_name else []
            changes = [self._stamp_as_newest(place) for place in (removed, *renamed)]
            self._apply_stored(await self._client.sync_places(self.name, changes))

    def _stamp_as_newest(self, place: Place) -> Place:
        return stamp_as_newest(place, (*self._stored_places, *self._pending_places))

    def _apply_stored(self, stored: RoomPlaces) -> None:
        require_intact_areas(self.name, stored.areas)
        self._stored_places = stored.places
        self._pending_places = [
            place for place in self._pending_places if place.saved_at > stored.forgotten_at
        ]
        self.places = self._configured_places | {
            name: place.pose
            for name, place in resolve_places(
                self._robot_key, (*stored.places, *self._pending_places)
            ).items()
            if place.source is not PlaceSource.ASSUMED or name not in self._configured_places
        }
        if not _are_equal(stored.areas, self.areas):
            self._on_renames(find_renames(self.areas, stored.areas))
            self.areas, self._areas_json = (
                stored.areas,
                [_area_to_json(area) for area in stored.areas],
            )
        self._update_view("")

    def _update_view(self, error: str) -> None:
        self.view = {
            "name": self.name,
            "areas": self._areas_json,
            "places": {name: pose_to_list(pose) for name, pose in self.places.items()},
            "fixed_places": self._fixed_names,
            "can_undo": bool(self._last_edit and _are_equal(self.areas, self._last_edit[1])),
            "fault": error,
        }


def _are_equal(first: Areas, second: Areas) -> bool:
    return [area.to_json() for area in first] == [area.to_json() for area in second]


def _area_to_json(area: Area) -> dict[str, Any]:
    """Return `area` as in an areas file, plus the position of its label."""
    largest = max(shapely.get_parts(area.shape.buffer(0)), key=lambda part: part.area)
    label, deepest = largest.centroid, polylabel(largest, _LABEL_TOLERANCE_M)
    if not largest.contains(label.buffer(largest.boundary.distance(deepest) / 2)):
        label = deepest
    return get_options(area) | {
        "name": area.name,
        "polygon": area.polygon.round(DECIMALS).tolist(),
        "label": [round(label.x, 2), round(label.y, 2)],
    }
