"""Dirt that accumulates from day to day until it is cleaned."""

import hashlib
import logging
import zlib
from dataclasses import astuple
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.files import write_atomically
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.common.zone import rasterise_shape
from mtrl_ros.sim.dirt import CELL_M
from mtrl_ros.sim.world import World

_log = logging.getLogger(__name__)


class DustModel:
    """The dust on a world's floor between days, in g/m².

    It is ground truth, so it is saved next to `memory_path` and never in the memory.
    """

    def __init__(self, world: World, memory_path: Path | None = None) -> None:
        self._world = world
        self._accumulates = bool(world.soiling) or any(day.soiling for day in world.days)
        key = hashlib.sha256(world.name.encode()).hexdigest()[:16]
        self._path = (
            memory_path and memory_path.with_name(f"{memory_path.name}.dirt") / f"{key}.npz"
        )
        self._remaining: tuple[int, Raster] | None = None  # The day, and the dust after it.

    def compute_initial_dust(self, day: int) -> Raster | None:
        """Return the dust at the start of the job on `day`; None in a world without `soiling`."""
        if not self._accumulates:
            return None
        world, window = self._world, self._world.build_window(CELL_M)
        last_day, remaining = self._remaining or self._load_remaining() or (day, None)
        if remaining is None or last_day >= day:  # The memory is new, or was forgotten.
            last_day, values = day - 1, np.zeros(window.shape, np.float32)
        else:
            values = remaining.sample_window(window, 0.0)
        rates = [
            world.soiling | world.get_day(previous + 1).soiling for previous in range(last_day, day)
        ]
        for area in world.areas:
            area_window = window.crop_to_points(area.polygon, CELL_M)
            deposited = sum(day_rates.get(area.name, 0.0) for day_rates in rates)
            values[window.get_slices(area_window)] += deposited * rasterise_shape(
                area.shape, area_window
            )
        return Raster(window, values)

    def save_remaining(self, day: int, remaining: Raster | None) -> None:
        """Save `remaining`, the dust after `day`, unless it is None."""
        if remaining is None:
            return
        self._remaining = day, remaining
        if self._path:
            with write_atomically(self._path) as temporary_path, temporary_path.open("wb") as file:
                np.savez_compressed(
                    file, day=day, corner=astuple(remaining.window)[1:3], left=remaining.values
                )

    def _load_remaining(self) -> tuple[int, Raster] | None:
        if not (self._path and self._path.exists()):
            return None
        try:
            with self._path.open("rb") as file, np.load(file) as archive:
                values: Floats = archive["left"].astype(np.float32)
                window = GridWindow(CELL_M, *archive["corner"].tolist(), *values.shape)
                return int(archive["day"]), Raster(window, values)
        except (OSError, EOFError, KeyError, TypeError, ValueError, BadZipFile, zlib.error):
            _log.warning("%s is damaged, so the floor starts with one day's dirt", self._path)
            return None
