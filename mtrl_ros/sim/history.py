"""The events of a simulated day that its trajectory does not record."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.raster import Raster
from mtrl_ros.sim.objects import WorldObject


class EventHistory:
    """Tool switches and changes of timed objects. Initially the tool is on and none is present."""

    def __init__(self, dust: Raster | None = None) -> None:
        self.dust = dust  # The accumulated dust at the day's start, in g/m².
        self._switched_s: list[float] = []
        self._changed_s: list[float] = []
        self._object_sets = [frozenset[WorldObject]()]

    def record_tool(self, time_s: float, is_on: bool) -> None:
        """Record the tool's state `is_on` at `time_s`, if it has changed."""
        if is_on == bool(len(self._switched_s) % 2):
            self._switched_s.append(time_s)

    def record_objects(self, time_s: float, timed: frozenset[WorldObject]) -> None:
        """Record that `timed` is the set of timed objects present at `time_s`."""
        if timed != self._object_sets[-1]:
            self._changed_s.append(time_s)
            self._object_sets.append(timed)

    def is_tool_on(self, times_s: Floats) -> Mask:
        """Return whether the tool was on just after each of `times_s`."""
        return np.searchsorted(self._switched_s, times_s, "right") % 2 == 0

    def split_intervals(self, times_s: Floats) -> Iterator[tuple[slice, frozenset[WorldObject]]]:
        """Yield each slice of `times_s` with a constant set of timed objects, and that set."""
        bounds = 0, *times_s.searchsorted(self._changed_s).tolist(), len(times_s)
        for (start, end), objects in zip(pairwise(bounds), self._object_sets, strict=True):
            if start < end:
                yield slice(start, end), objects
