"""The robot's own copy of each room's cliffs, which outlasts a crash and a store that is down."""

import json
import logging
import math
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import MAX_NUMBER, parse_number, write_atomically
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import GridWindow, Raster, combine_rasters
from mtrl_ros.common.records.sensing import Bump
from mtrl_ros.mapping.update import CELL_M, CLIFF_RADIUS_M

type Cells = set[tuple[int, int]]  # rows and columns on the map frame's grid

_log = logging.getLogger(__name__)

_CLIFF_CELL_M = 2 * CELL_M  # as in `Observations.cliff`
_MAX_OFF_MAP_M = 20.0  # above a lidar's range, which bounds the floor that can be accepted


class CliffCache:
    """By room: the cells that the store has, and those that are detected and not yet stored.

    Each change is written to the JSON file `path`, if there is one. A write error is only logged.
    """

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._stored: defaultdict[str, Cells] = defaultdict(set)
        self._unsent: defaultdict[str, Cells] = defaultdict(set)
        if path:
            self._load_file(path)

    def add_detection(self, room: str, pose: Pose, bump: Bump, floor_bounds: Floats) -> None:
        """Add to `room` the disc beyond the cliff sensor of `bump`, with the robot at `pose`.

        A disc far outside `floor_bounds`, the map's minimum and maximum x and y, is invalid.
        """
        sensor = Pose(bump.x, bump.y, math.atan2(bump.y, bump.x))
        centre = np.array(pose.compose(sensor).compose(Pose(CLIFF_RADIUS_M))[:2])
        if not math.dist(centre, np.clip(centre, *floor_bounds)) <= _MAX_OFF_MAP_M:
            return
        window = GridWindow.from_points(centre[None], _CLIFF_CELL_M, CLIFF_RADIUS_M)
        disc = Raster(window, window.compute_disc_mask(centre, CLIFF_RADIUS_M).astype(np.float32))
        self._set_cells(room, self._stored[room], self._unsent[room] | _find_cells(disc))

    def add_observation(self, room: str, observed: Raster | None) -> None:
        """Add a stage's `Observations.cliff`. Unsent cells that the body has covered are floor."""
        unsent = _remove_floor(self._unsent[room], observed) | _find_cells(observed)
        self._set_cells(room, self._stored[room], unsent - self._stored[room])

    def update_stored(self, room: str, layer: Raster | None, session_count: int) -> None:
        """Take the store's cliff `layer` of `room`, which has had `session_count` sessions.

        Only a 0, which an operator sets, removes a cell: a damaged store may just lack it.
        """
        kept = _remove_floor(self._stored[room], layer) if session_count else set()
        self._set_cells(room, kept | _find_cells(layer), self._unsent[room])

    def mark_sent(self, room: str, sent: Raster | None, *, is_stored: bool) -> None:
        """Record that a session with the cliffs `sent` is stored, or else is void."""
        cells = _find_cells(sent)
        stored = self._stored[room] | cells if is_stored else self._stored[room]
        self._set_cells(room, stored, self._unsent[room] - cells)

    def clear_room(self, room: str) -> None:
        """Remove all cells of `room`, which an operator has forgotten."""
        self._set_cells(room, set(), set())

    def merge_known(self, room: str, cliffs: Raster | None) -> Raster | None:
        """Return `cliffs` with 1 in all cells of `room`."""
        return _merge_cells(cliffs, self._stored[room] | self._unsent[room])

    def merge_unsent(self, room: str, cliffs: Raster | None) -> Raster | None:
        """Return `cliffs` with 1 in the cells of `room` that the store lacks."""
        return _merge_cells(cliffs, self._unsent[room])

    def _set_cells(self, room: str, stored: Cells, unsent: Cells) -> None:
        if (stored, unsent) == (self._stored[room], self._unsent[room]):
            return
        self._stored[room], self._unsent[room] = stored, unsent
        document = {
            name: {"stored": sorted(cells), "unsent": sorted(self._unsent[name])}
            for name, cells in self._stored.items()
            if cells or self._unsent[name]
        }
        try:
            if self._path:
                with write_atomically(self._path) as temporary_path:
                    temporary_path.write_text(json.dumps(document), "utf-8")
        except MtrlError as error:
            _log.warning("a restart would lose the cliffs that are not stored yet: %s", error)

    def _load_file(self, path: Path) -> None:
        try:
            for room, entry in json.loads(path.read_bytes()).items():
                for key, cells in (("stored", self._stored), ("unsent", self._unsent)):
                    cells[room] = {
                        (_read_index(row), _read_index(column)) for row, column in entry[key]
                    }
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (MtrlError, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            _log.warning("%s is damaged, so only the store's cliffs are known: %s", path, error)
            with suppress(OSError):
                path.replace(path.with_name(f"{path.name}.damaged"))


def _read_index(value: object) -> int:
    max_index = MAX_NUMBER / _CLIFF_CELL_M
    return int(parse_number(value, "a cell index", -max_index, max_index))


def _find_cells(raster: Raster | None) -> Cells:
    """Return the cells in which `raster` is 1."""
    if raster is None:
        return set()
    window = raster.window.resample(_CLIFF_CELL_M)
    indices = np.argwhere(raster.sample_window(window) == 1).tolist()
    return {(window.row + row, window.column + column) for row, column in indices}


def _remove_floor(cells: Cells, raster: Raster | None) -> Cells:
    """Return the `cells` in which `raster` is not 0."""
    if raster is None:
        return cells
    return {
        cell
        for cell in cells
        if raster.sample_point((np.array(cell[::-1]) + 0.5) * _CLIFF_CELL_M) != 0
    }


def _merge_cells(raster: Raster | None, cells: Cells) -> Raster | None:
    if not cells:
        return raster
    indices = np.array(list(cells))
    first = indices.min(axis=0)
    window = GridWindow(_CLIFF_CELL_M, *first.tolist(), *(np.ptp(indices, axis=0) + 1).tolist())
    values = np.full(window.shape, np.nan, np.float32)
    values[*(indices - first).T] = 1
    return (
        combine_rasters(raster, Raster(window, values), np.fmax)
        if raster
        else Raster(window, values)
    )
