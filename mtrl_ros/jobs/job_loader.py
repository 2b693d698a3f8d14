"""Turns a request or a checkpoint into a job, with the memory of its room."""

import time
from dataclasses import replace
from typing import NamedTuple

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.job import DOCK, Job
from mtrl_ros.jobs.areas.due import prioritise_tasks
from mtrl_ros.jobs.areas.scope import (
    build_job,
    check_room_is_not_area,
    get_scope,
    resolve_area_names,
)
from mtrl_ros.jobs.backend import JobBackend, compute_floor_bounds, get_room_time
from mtrl_ros.jobs.docking.controller import DockingController
from mtrl_ros.jobs.metrics import create_empty_record
from mtrl_ros.jobs.places import SAVE_DOCK_HINT, PlaceRegistry, check_goal_near_floor
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.memory.layers import PackedMemory
from mtrl_ros.memory.matching import check_map_matches
from mtrl_ros.memory.records import SessionRecord


class LoadedJob(NamedTuple):
    """A job that is ready to open, its session's record so far, and its room's memory."""

    job: Job
    record: SessionRecord
    memory: PackedMemory


class JobLoader:
    """Resolves the names in a request, and checks the room's memory against the current map."""

    def __init__(
        self,
        backend: JobBackend,
        store_client: StoreClient,
        places: PlaceRegistry,
        docking: DockingController,
        robot_name: str,
        home_room: str,
    ) -> None:
        """Create a loader.

        Args:
            backend: Gives the map and the time.
            store_client: Access to the memory and the checkpoint.
            places: The named places.
            docking: Gives the dock's pose.
            robot_name: The name that is stored in each session's summary.
            home_room: The robot's configured room; empty if it has none.
        """
        self._backend, self._store_client = backend, store_client
        self._places, self._docking = places, docking
        self._robot_name, self._home_room = robot_name, home_room

    def validate_request(self, request: Request, *, is_idle: bool) -> None:
        """Raise MtrlError if `request` has an invalid room or area name, by the cached areas.

        Unless the robot `is_idle`, the area names of a room that is not cached are accepted.
        """
        self._check_room(request.room)
        if is_idle or self._is_known_room(request.room):
            resolve_area_names(request, self._store_client.get_areas(request.room))

    def load_request(self, request: Request, pose: Pose) -> LoadedJob:
        """Return the job for `request`, from the robot's `pose`. Raises MtrlError if invalid."""
        room = request.room
        if self._home_room not in ("", room):
            self._store_client.refresh_room(self._home_room)
        memory = self._load_memory(room, request.place or DOCK)
        self._check_room(room)
        dock = self._find_dock(room, pose)
        goal = self._resolve_goal(request, dock)
        areas = self._store_client.get_areas(room)
        job = build_job(request, dock or pose, goal, areas, compute_floor_bounds(self._backend))
        if request.due:
            tasks = prioritise_tasks(job, memory.upkeep, get_room_time(self._backend))
            job = replace(job, tasks=tasks)
        record = create_empty_record(room, self._robot_name, request.place, get_scope(request))
        return LoadedJob(job, record, memory)

    def load_unfinished(self, job: Job, record: SessionRecord, pose: Pose) -> LoadedJob:
        """Return the checkpoint's `job` and `record`, to continue from the robot's `pose`.

        Raises MtrlError if the room has been forgotten, or its map has changed.
        """
        room = record.summary.room
        memory = self._load_memory(room, DOCK)
        if not self._store_client.unfinished:
            raise MtrlError("the unfinished clean is void, as its room has been forgotten")
        if not record.summary.time_s:  # The remainder of an earlier session starts now.
            record = replace(record, summary=replace(record.summary, started_at=time.time()))
        return LoadedJob(replace(job, dock=self._find_dock(room, pose) or job.dock), record, memory)

    def is_map_of_room(self, room: str) -> bool:
        """Return whether `room` has stored sessions and its memory matches the current map."""
        if not room or self._backend.get_missing_inputs() or not self._backend.is_store_available():
            return False
        try:
            return bool(self._load_memory(room, DOCK).sessions)
        except MtrlError:
            return False

    def _load_memory(self, room: str, goal_name: str) -> PackedMemory:
        memory = self._store_client.load_memory(room, [goal_name])
        check_map_matches(memory.unpack_map(), self._backend.get_floor_map())
        return memory

    def _is_known_room(self, room: str) -> bool:
        return bool(self._store_client.get_areas(room) or self._store_client.get_places(room))

    def _check_room(self, room: str) -> None:
        if not self._is_known_room(room) and room != self._home_room:
            home_areas = self._store_client.get_areas(self._home_room)
            check_room_is_not_area(room, self._home_room, home_areas)

    def _find_dock(self, room: str, pose: Pose) -> Pose | None:
        if dock := self._docking.find_dock(room, pose):
            return dock
        unfinished = self._store_client.unfinished  # Format 1 stored the dock only there.
        return unfinished[0].dock if unfinished and unfinished[1].summary.room == room else None

    def _resolve_goal(self, request: Request, dock: Pose | None) -> Pose | None:
        if request.place == DOCK:
            if self._docking.needs_undocking:
                raise MtrlError("the robot is on its dock already")
            if dock is None:
                raise MtrlError(f"the dock is not known yet; {SAVE_DOCK_HINT}")
            return dock
        if request.place:
            return self._places.find_pose(request.room, request.place)
        if request.goal:
            check_goal_near_floor(request.goal, compute_floor_bounds(self._backend))
        return request.goal
