"""A session's client of the store, with a local cache, an outbox and a checkpoint."""

import logging
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.area import Access, Area
from mtrl_ros.common.records.job import Job
from mtrl_ros.jobs.backend import NoResponseError, StoreBackend
from mtrl_ros.jobs.metrics import create_empty_record
from mtrl_ros.mapping.layers import CLIFF
from mtrl_ros.memory.areas import are_areas_lost, find_renames, rename_results, require_intact_areas
from mtrl_ros.memory.checkpoint import clear_checkpoint, load_checkpoint, save_checkpoint
from mtrl_ros.memory.cliff_cache import CliffCache
from mtrl_ros.memory.layers import PackedMemory
from mtrl_ros.memory.outbox import Outbox
from mtrl_ros.memory.places import Place, merge_places
from mtrl_ros.memory.records import SessionRecord, Summary
from mtrl_ros.memory.robot_state import PlacesCache, RobotStateDirectory

_log = logging.getLogger(__name__)


class StoreClient:
    """Accesses the store, and buffers on the robot's disk while the store is unavailable.

    Without a `store` nothing is remembered. Without a `directory` there is no outbox and no
    checkpoint. `robot` distinguishes this robot's dock from those of others that share the store.
    """

    def __init__(
        self, store: StoreBackend | None, directory: Path | None = None, robot: str = ""
    ) -> None:
        self._store, self.directory, self.robot = store, directory, robot
        self._state_directory = RobotStateDirectory(directory, robot) if directory else None
        self._outbox = self._state_directory.outbox if self._state_directory else None
        self._checkpoint_path = (
            self._state_directory.checkpoint_path if self._state_directory else None
        )
        self._places = self._state_directory.read_places() if self._state_directory else {}
        self.cliffs = CliffCache(self._state_directory.cliffs if self._state_directory else None)
        self._memory_cache: dict[str, PackedMemory] = {}
        # By room, the Unix time at which it was forgotten.
        self._invalid_before: dict[str, float] = {}
        self._last_error = ""
        self.unfinished: tuple[Job, SessionRecord] | None = None
        # An earlier run may have left unsent data.
        self.has_backlog = self._state_directory is not None
        try:
            self.unfinished = (
                load_checkpoint(self._checkpoint_path) if self._checkpoint_path else None
            )
        except MtrlError as error:
            _log.warning("the interrupted clean cannot be resumed: %s", error)

    def load_memory(self, room: str, goals: list[str]) -> PackedMemory:
        """Return the memory of `room` with the value layers of `goals`, and sync its places.

        If the store fails, this returns the cached memory, or else an empty one.
        """
        try:
            if self._store:
                self.flush()
                self._sync_room(room)
                memory = self._store.load_packed_memory(room, goals)
                self._memory_cache = {room: memory}
                cliffs_only = {name: data for name, data in memory.layers.items() if name == CLIFF}
                layer = replace(memory, layers=cliffs_only).unpack_all().cliff
                self.cliffs.update_stored(room, layer, memory.sessions)
        # A store that cannot read its file may have lost a keep-out.
        except NoResponseError as error:
            fallback = "the memory as last recalled" if room in self._memory_cache else "no memory"
            _log.warning("%s: going on with %s", error, fallback)
        return self._memory_cache.get(room, PackedMemory())

    def get_places(self, room: str) -> tuple[Place, ...]:
        """Return the cached places of `room`, including unsent ones. Never blocks."""
        cache = self._places.get(room, PlacesCache())
        return merge_places((*cache.stored.places, *cache.unsent))

    def get_areas(self, room: str) -> tuple[Area, ...]:
        """Return the cached areas of `room`. Never blocks. Raises MtrlError if they are corrupt."""
        return require_intact_areas(room, self._get_cached_areas(room))

    def get_forgotten_at(self, room: str) -> float:
        """Return the cached Unix time at which `room` was last forgotten, or 0. Never blocks."""
        return self._places.get(room, PlacesCache()).stored.forgotten_at

    def put_place(self, room: str, place: Place) -> None:
        """Cache `place` of `room` on disk until `flush`. It is used even if the write fails."""
        cache, self.has_backlog = self._places.get(room, PlacesCache()), True
        self._update_cache(room, replace(cache, unsent=merge_places((*cache.unsent, place))))

    def refresh_room(self, room: str) -> bool:
        """Sync the places and areas of `room` with the store. Returns False if that failed."""
        try:
            self._sync_room(room)
        except MtrlError:
            return False
        return True

    def commit(self, record: SessionRecord) -> int:
        """Store `record`, or else put it in the outbox. Returns its number, or 0 if not stored."""
        try:
            self.flush()
            return self._send_record(record, self._get_job_areas(record))
        except MtrlError as error:
            if self._outbox is None:
                raise
            _log.warning("%s: the session will be stored later", error)
            self._add_to_outbox(record)
            return 0

    def flush(self) -> None:
        """Send the unsent places and sessions to the store."""
        if not (self.has_backlog and self._store):
            return
        rooms = [room for room, cache in self._places.items() if cache.unsent]
        steps = [partial(self._sync_room, room) for room in rooms]
        if self._outbox:
            steps += [
                partial(self._send_from_outbox, self._outbox, record)
                for record in self._outbox.load_pending()
            ]
        self.has_backlog = False
        for step in steps:
            try:
                step()
            except NoResponseError:
                self.has_backlog = True
                return
            except MtrlError as error:
                self._on_store_error(error)

    def save_checkpoint(self, job: Job, record: SessionRecord) -> None:
        """Save `job` and `record` as the unfinished clean, unless the room was forgotten since."""
        if self._is_invalidated(record.summary):
            return
        self.unfinished = job, record
        try:
            if self._checkpoint_path:
                save_checkpoint(self._checkpoint_path, job, record)
        except MtrlError as error:  # A full disk must not stop the clean.
            _log.warning("%s", error)

    def save_remaining_job(self, job: Job, committed: SessionRecord) -> None:
        """Checkpoint `job`, the remainder of the session `committed`, for a later session."""
        if not self._is_invalidated(summary := committed.summary):
            record = create_empty_record(summary.room, summary.robot, scope=summary.scope)
            self.save_checkpoint(replace(job, time_budget_s=0.0), record)

    def abandon_job(self, unfinished: SessionRecord) -> None:
        """Abandon the clean `unfinished`. If a crash interrupted it, it is still recorded."""
        if unfinished.summary.time_s:
            self._add_to_outbox(unfinished)

    def clear_checkpoint(self) -> None:
        try:
            if self.unfinished and self._checkpoint_path:
                clear_checkpoint(self._checkpoint_path)
        except MtrlError as error:
            _log.warning("%s", error)
        self.unfinished = None

    def _get_cached_areas(self, room: str) -> tuple[Area, ...]:
        return self._places.get(room, PlacesCache()).stored.areas

    def _get_job_areas(self, record: SessionRecord) -> tuple[Area, ...]:
        """Return the areas in the checkpoint of the session `record`, if it has one."""
        if self.unfinished and self.unfinished[1].summary.id == record.summary.id:
            return self.unfinished[0].areas
        return ()

    def _send_record(self, record: SessionRecord, areas: tuple[Area, ...]) -> int:
        """Commit `record`, with the new name of each of the job's `areas` that was renamed."""
        self._sync_room(record.summary.room)
        record = rename_results(
            record, find_renames(areas, self._get_cached_areas(record.summary.room))
        )
        if self._is_invalidated(record.summary):
            _log.warning("a session is dropped, as its room was forgotten after it began")
            number = 0
        elif self._store:
            number = self._store.commit(record)
        else:
            return 0
        self.cliffs.mark_sent(record.summary.room, record.observations.cliff, is_stored=number > 0)
        return number

    def _send_from_outbox(self, outbox: Outbox, record: SessionRecord) -> None:
        if number := self._send_record(record, outbox.load_areas(record)):
            _log.info("stored session %d of %s", number, record.summary.room)
        outbox.remove(record.summary.id)

    def _sync_room(self, room: str) -> None:
        """Read before writing, so that no place is sent to a room that was forgotten meanwhile."""
        if not self._store:
            return
        cache, stored = self._places.get(room, PlacesCache()), self._store.sync_places(room, ())
        if stored.forgotten_at > cache.stored.forgotten_at:
            # The local clock may be behind the store's.
            self._invalidate_room(room, min(stored.forgotten_at, time.time()))
        since = self._invalid_before.get(room, 0.0)
        unsent = tuple(place for place in cache.unsent if place.saved_at >= since)
        try:
            if unsent:
                stored, unsent = self._store.sync_places(room, unsent), ()
        except NoResponseError:
            raise
        except MtrlError as error:  # A store that cannot write may still serve reads.
            self._on_store_error(error)
        if are_areas_lost(stored.areas) and cache.stored.areas:
            stored = replace(stored, areas=cache.stored.areas)
        if removed := _get_keepout_names(cache.stored.areas) - _get_keepout_names(stored.areas):
            _log.warning("no longer a keep-out area of %s: %s", room, ", ".join(sorted(removed)))
        try:
            self._update_cache(room, PlacesCache(stored, unsent))
        except MtrlError as error:
            self._on_store_error(error)

    def _invalidate_room(self, room: str, since: float) -> None:
        self._invalid_before[room] = since
        self._memory_cache.pop(room, None)
        self.cliffs.clear_room(room)
        if self.unfinished and self._is_invalidated(self.unfinished[1].summary):
            self.clear_checkpoint()
        if self._outbox:
            for record in self._outbox.load_pending():
                if self._is_invalidated(record.summary):
                    self._outbox.remove(record.summary.id)

    def _is_invalidated(self, summary: Summary) -> bool:
        return summary.started_at < self._invalid_before.get(summary.room, 0.0)

    def _update_cache(self, room: str, cache: PlacesCache) -> None:
        if cache.to_json() != self._places.get(room, PlacesCache()).to_json():
            self._places[room] = cache
            if self._state_directory:
                self._state_directory.write_places(self._places)

    def _on_store_error(self, error: MtrlError) -> None:
        self.has_backlog = True
        if str(error) != self._last_error:
            _log.warning("not everything can be stored yet: %s", error)
        self._last_error = str(error)

    def _add_to_outbox(self, record: SessionRecord) -> None:
        try:
            if self._outbox:
                self._outbox.put(record, self._get_job_areas(record))
                self.has_backlog = True
        except MtrlError as error:
            _log.error("the session cannot be kept: %s", error)


def _get_keepout_names(areas: tuple[Area, ...]) -> set[str]:
    return {area.name for area in areas if area.rules.access is Access.KEEP_OUT}
