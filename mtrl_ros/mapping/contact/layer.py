"""Patches of floor that are avoided for something that the lidar cannot see."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.mapping.cells import (
    ALL_FLAGS,
    LOW_OBSTACLE,
    NEEDS_CLEARANCE,
    NEEDS_SEND,
    PASSED,
    EvidenceGrid,
)
from mtrl_ros.mapping.update import CELL_M, FADED_COST, FRESH_COST, TILE

_FRESH_S = 10.0  # a pet that is nudged has got up by then, or will not
_SAME_THING_M = 0.6  # a bump confirms the touches this near it


@dataclass
class _Patch:
    area: GridWindow
    where: Mask
    cost: float
    borrowed: bool  # from another area, and not confirmed here
    touched_s: float = -math.inf


class ContactLayer:
    """Keeps `cost` and the FELT flag of the cells in step with a set of patches.

    Each patch has an owner, which may replace or remove it. Floor that the body has been over is
    in none of them, unless it was touched after that.
    """

    def __init__(self, window: GridWindow, cells: EvidenceGrid) -> None:
        self._patches: dict[Hashable, _Patch] = {}
        self.move_to(window, cells)

    def move_to(self, window: GridWindow, cells: EvidenceGrid) -> None:
        self.window, self.cells = window, cells
        self.cost = np.zeros(window.shape, np.float32)  # of the cells that are FELT
        self._draw(window)

    def put(
        self, owner: Hashable, area: GridWindow, where: Mask, cost: float, *, borrowed: bool = False
    ) -> None:
        self.remove(owner)
        self._patches[owner] = _Patch(area, where, cost, borrowed)
        self._draw(area)

    def put_disc(
        self,
        owner: Hashable,
        centre: Floats,
        radius_m: float,
        cost: float,
        *,
        borrowed: bool = False,
    ) -> None:
        area = GridWindow.from_points(centre[None], CELL_M, radius_m)
        self.put(owner, area, area.compute_disc_mask(centre, radius_m), cost, borrowed=borrowed)

    def remove(self, owner: Hashable) -> None:
        if owner in self._patches:
            self._draw(self._patches.pop(owner).area)

    def unpass(self, area: GridWindow, where: Mask) -> None:
        """If the body has been over all of a place that is touched now, something has come."""
        shared = self.window.intersection(area)
        flags, where = (
            self.cells.flags[self.window.get_slices(shared)],
            where[area.get_slices(shared)],
        )
        if (flags[where] & PASSED).all():
            flags[where] &= ALL_FLAGS ^ PASSED

    def refresh(self, around: Floats, time_s: float) -> None:
        """After a bump: what was touched nearby is still there."""
        for patch in self._near(GridWindow.from_points(around[None], CELL_M, _SAME_THING_M)):
            if patch.cost in (FADED_COST, FRESH_COST):
                patch.cost, patch.touched_s = FRESH_COST, time_s
                self._draw(patch.area)

    def fade(self, time_s: float) -> None:
        for patch in self._patches.values():
            if patch.cost == FRESH_COST and not 0 <= time_s - patch.touched_s < _FRESH_S:
                patch.cost = FADED_COST
                self._draw(patch.area)

    def own(self) -> Mask:
        """The cells that are FELT for more than a borrowed guess."""
        own = np.zeros(self.window.shape, bool)
        for patch in (each for each in self._patches.values() if not each.borrowed):
            if min((shared := self.window.intersection(patch.area)).shape):
                own[self.window.get_slices(shared)] |= patch.where[patch.area.get_slices(shared)]
        return own & (self.cells.flags & LOW_OBSTACLE > 0)

    def flagged(self, centre: Floats, radius_m: float, flag: int) -> bool:
        """Whether any cell of a disc has a flag."""
        area = self.window.crop_to_points(centre[None], radius_m)
        flags = self.cells.flags[self.window.get_slices(area)]
        return bool((flags[area.compute_disc_mask(centre, radius_m)] & flag).any())

    def _near(self, area: GridWindow) -> list[_Patch]:
        return [each for each in self._patches.values() if min(area.intersection(each.area).shape)]

    def _draw(self, area: GridWindow) -> None:
        area = self.window.intersection(area)
        rows, columns = self.window.get_slices(area)
        cost, flags = self.cost[rows, columns], self.cells.flags[rows, columns]
        cost[:] = 0
        for patch in self._near(area):
            shared = area.intersection(patch.area)
            part = cost[area.get_slices(shared)]
            np.maximum(part, patch.cost, out=part, where=patch.where[patch.area.get_slices(shared)])
        flags &= ALL_FLAGS ^ LOW_OBSTACLE
        flags[(cost > 0) & (flags & PASSED == 0)] |= LOW_OBSTACLE
        self.cells.tile_flags[
            rows.start // TILE : rows.stop // TILE + 1,
            columns.start // TILE : columns.stop // TILE + 1,
        ] |= NEEDS_CLEARANCE | NEEDS_SEND
