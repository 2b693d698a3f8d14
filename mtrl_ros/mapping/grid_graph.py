"""An 8-connected graph over the cells of a grid."""

import numpy as np

from mtrl_ros.common.arrays import Mask
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.learning.routing import Graph

MOVES = np.array([(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)])  # row, col


class GridGraph:
    """A graph with one state for each active cell. `states` has each cell's state, or -1."""

    def __init__(self, window: GridWindow, active_mask: Mask) -> None:
        self.window = window
        self.rows, self.columns = np.nonzero(active_mask)
        count = len(self.rows)
        padded = np.full(np.add(window.shape, 2), -1, np.int32)
        padded[self.rows + 1, self.columns + 1] = np.arange(count)
        self.states = np.ascontiguousarray(padded[1:-1, 1:-1])
        self.graph = Graph(
            padded[self.rows[:, None] + 1 + MOVES[:, 0], self.columns[:, None] + 1 + MOVES[:, 1]]
        )
        self.centres = window.compute_centres(self.rows, self.columns)
