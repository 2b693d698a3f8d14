"""The door log: each door's cells, and its observed state and the time in each session.

The store appends a session within that session's transaction, so robots may share the log.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.raster import Layers, Raster, combine_rasters
from mtrl_ros.learning.persistence import should_retain
from mtrl_ros.mapping.components import label_components
from mtrl_ros.mapping.doors import (
    MIN_SEEN_FRACTION,
    count_doors,
    decode_clock,
    join_times,
    rasterise_doors,
    split_times,
)
from mtrl_ros.mapping.layers import (
    CLOCK,
    DOORS,
    SEEN_OPEN,
    SHUT,
    SIGHTINGS,
    decode_list,
    encode_list,
)
from mtrl_ros.mapping.statistics.layer_statistics import LayerStatistics, get_latest_raster

# These bound the latency before a job's first move. The most recently closed doors are kept.
MAX_SESSIONS, MAX_DOORS = 240, 64
# Each cell has a bit per recent session, set if it was seen open. A float32 holds 24 bits.
_HISTORY_BITS = 24
# A cell that was closed in a smaller fraction of sessions is not part of a door.
_MIN_CLOSED_FRACTION = 0.03

LayerLookup = Callable[[str], LayerStatistics | None]  # Returns a room's layer by name.


@dataclass(frozen=True)
class DoorLog:
    """Door observations from the latest sessions that updated the memory, oldest first."""

    cells: Floats = field(default_factory=lambda: np.empty((0, 3)))  # rows of door, x, y
    # Shape (sessions, doors): 1 for closed, 0 for open, and NaN for not observed.
    observations: Floats = field(default_factory=lambda: np.empty((0, 0)))
    unix_s: Floats = field(default_factory=lambda: np.empty(0))  # NaN where it is not known

    @classmethod
    def from_layers(cls, get_layer: LayerLookup) -> "DoorLog":
        """Decode the log from the room's layers, which `get_layer` returns by name."""
        if (rows := get_latest_raster(get_layer(SIGHTINGS))) is None:
            return _build_log_from_statistics(closed) if (closed := get_layer(SHUT)) else cls()
        # An empty list cannot be stored, so the DOORS layer is stale once there are no doors.
        cells = decode_list(
            get_latest_raster(get_layer(DOORS)) if rows.values.shape[-1] > 2 else None, 3
        )
        table = decode_list(rows, 2 + count_doors(cells))
        if not np.array_equal(np.unique(cells[:, 0]), np.arange(count_doors(cells))):
            raise MtrlError("it is damaged: the door log lists a door that has no cells")
        return cls(cells, np.where(table[:, 2:] < 0, np.nan, table[:, 2:]), join_times(table))

    def to_layers(self) -> Layers:
        """Encode the log as the DOORS and SIGHTINGS layers."""
        table = np.hstack((split_times(self.unix_s), np.nan_to_num(self.observations, nan=-1)))
        return encode_list(DOORS, self.cells) | encode_list(SIGHTINGS, table)


def append_to_door_log(observed: Layers, get_layer: LayerLookup) -> Layers:
    """Return a session's `observed` layers with the updated log in place of the CLOCK layer.

    `get_layer` returns the room's stored layers by name.
    """
    observed, unix_s = dict(observed), decode_clock(observed.get(CLOCK))
    observed.pop(CLOCK, None)
    if (closed := observed.get(SHUT)) is None:
        return observed
    log, open_history = DoorLog.from_layers(get_layer), get_latest_raster(get_layer(SEEN_OPEN))
    cells = _add_new_doors(log.cells, closed)
    observations = np.full((len(log.unix_s) + 1, count_doors(cells)), np.nan)
    observations[:-1, : log.observations.shape[1]] = log.observations
    for door in range(log.observations.shape[1], count_doors(cells)):
        if open_history:  # A new door counts as open in earlier sessions that observed its cells.
            cell_histories = np.nan_to_num(
                [open_history.sample_point(cell) for cell in cells[cells[:, 0] == door, 1:]]
            )
            ages = np.arange(min(_HISTORY_BITS, len(log.unix_s)))
            was_open = (cell_histories.astype(np.int64)[:, None] >> ages & 1).mean(
                axis=0
            ) > MIN_SEEN_FRACTION
            observations[-2 - ages[was_open], door] = 0
    doors, labels = cells[:, 0].astype(int), rasterise_doors(cells, closed.window)
    sizes, closed_counts, open_counts = (
        np.bincount(indices, minlength=count_doors(cells))
        for indices in (
            doors,
            *(labels[(labels >= 0) & (closed.values == state)] for state in (1, 0)),
        )
    )
    observations[-1] = np.select(
        [closed_counts > 0, open_counts > MIN_SEEN_FRACTION * sizes], [1, 0], np.nan
    )
    log = _trim_log(cells, observations, np.r_[log.unix_s, np.nan if unix_s is None else unix_s])
    is_open = Raster(closed.window, np.where(closed.values == 0, np.float32(1), np.float32(0)))
    return (
        observed
        | log.to_layers()
        | {
            SEEN_OPEN: combine_rasters(
                open_history or is_open, is_open, _shift_in_bit if open_history else np.fmax
            )
        }
    )


def _shift_in_bit(history: Floats, bit: Floats) -> Floats:
    return np.asarray(np.nan_to_num(history) % 2 ** (_HISTORY_BITS - 1) * 2 + np.nan_to_num(bit))


def _add_new_doors(cells: Floats, closed: Raster) -> Floats:
    components = label_components(closed.values == 1)[0]
    components[np.isin(components, components[rasterise_doors(cells, closed.window) >= 0])] = 0
    return np.vstack((cells, _list_door_cells(components, closed, count_doors(cells))))


def _list_door_cells(components: Ints, layer: Raster | LayerStatistics, first_door: int) -> Floats:
    """Return rows of (door, x, y) for the labelled `components`, numbered from `first_door`."""
    rows, columns = np.nonzero(components)
    doors = first_door + np.unique(components[rows, columns], return_inverse=True)[1]
    return np.column_stack((doors, layer.window.compute_centres(rows, columns)))


def _trim_log(cells: Floats, observations: Floats, unix_s: Floats) -> DoorLog:
    observations, unix_s = observations[-MAX_SESSIONS:], unix_s[-MAX_SESSIONS:]
    was_closed = observations[::-1] == 1
    ages = np.where(was_closed.any(axis=0), was_closed.argmax(axis=0), np.inf)
    kept = sorted(
        door for door in np.argsort(ages, kind="stable")[:MAX_DOORS] if should_retain(ages[door])
    )
    cells = cells[np.isin(cells[:, 0], kept)]
    return DoorLog(
        np.c_[np.searchsorted(kept, cells[:, 0]), cells[:, 1:]], observations[:, kept], unix_s
    )


def _build_log_from_statistics(closed: LayerStatistics) -> DoorLog:
    """Synthesise undated observations that match `closed`, for a memory that has no log."""
    components, count = label_components(closed.mean > _MIN_CLOSED_FRACTION)
    if not count:
        return DoorLog()
    observations = np.full((MAX_SESSIONS, count), np.nan)
    for door in range(count):
        # Use the door's most often closed cell, since its edge cells vary with the pose.
        cell = np.where(components == door + 1, closed.weight * closed.mean, 0).argmax()
        weight, mean, last, age = (
            plane.flat[cell] for plane in (closed.weight, closed.mean, closed.last, closed.age)
        )
        earlier_count = round(float(weight)) - 1
        closed_count = max(round(float(weight * mean - last)), int(last == 0))
        # Shuffle, so that the doors appear uncorrelated.
        earlier = (
            np.random.default_rng(door).permutation(max(earlier_count, closed_count)) < closed_count
        )
        end = max(MAX_SESSIONS - int(age), len(earlier) + 1)
        observations[end - len(earlier) - 1 : end, door] = [*earlier, last]
    observations = observations[(~np.isnan(observations)).any(axis=1).argmax() :]
    return _trim_log(
        _list_door_cells(components, closed, 0), observations, np.full(len(observations), np.nan)
    )
