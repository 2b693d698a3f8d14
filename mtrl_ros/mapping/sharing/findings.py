"""What the robot has found for itself, today and before. Nothing borrowed is ever part of it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.common.records.area import Area
from mtrl_ros.mapping.contact.outline import BEARING, FOUND
from mtrl_ros.mapping.sharing.congruence import Congruence, FloorPlan


@dataclass(frozen=True, eq=False)
class Findings:
    """Over the whole map. Points are (n, 2)."""

    touches: Floats  # rows as an outline's
    trail: Floats
    posts: Floats
    feet: Raster  # as `Observations.base`
    passed: tuple[Raster, ...]  # each is 0 where the body has been

    def driven(self, window: GridWindow) -> Mask:
        return np.asarray(np.any([each.sample_window(window) == 0 for each in self.passed], axis=0))

    def visited(self) -> Floats:
        """A point about every half metre of the floor that was driven."""
        points = []
        for each in self.passed:
            stride = round(0.5 / each.window.cell_m)
            rows, columns = np.nonzero(each.values[::stride, ::stride] == 0)
            points.append(each.window.compute_centres(rows * stride, columns * stride))
        return np.vstack(points)


class Lender(NamedTuple):
    """An area with the layout of the one that borrows."""

    area: Area
    plan: FloorPlan
    onto: Congruence  # the borrower

    def holds(self, points: Floats) -> Mask:
        """The polygon may be rough, and the plan leaves out what lies under furniture."""
        return np.asarray(self.plan.holds(points) | shapely.contains_xy(self.area.shape, points))

    def lent(self, points: Floats) -> Floats:
        """Those on its floor, where they would be on the borrower's."""
        return self.onto.transform(points[self.holds(points)])

    def lent_touches(self, touches: Floats) -> Floats:
        """Likewise, as rows (n, 4) that an outline learns from."""
        lent = touches[self.holds(touches[:, :2]), :FOUND]
        lent[:, :2] = self.onto.transform(lent[:, :2])
        lent[:, BEARING] = self.onto.turned(lent[:, BEARING])
        return lent

    def under(self, values: Floats | Mask, points: Floats) -> Floats:
        """Of values on the plan's window, those that go with the borrower's points (…, 2)."""
        cells = self.plan.window.compute_indices(self.onto.inverse().transform(points))
        return np.asarray(values.take(np.ravel_multi_index(cells, values.shape, mode="clip")))
