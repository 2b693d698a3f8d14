"""Chooses the number of lookahead levels N for a planning time.

Al-Dayaa and Megherbi leave this choice open. More levels need fewer learning paths but make each
step more expensive. Pilot runs on a similar maze measure both effects on this computer.
"""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.learning.paths import Maze, PathSettings, learn_maze

_MAX_LENGTH_RATIO = 1.05  # paths this close to the shortest do not justify more levels


class Pilot(NamedTuple):
    """The learning curve and the cost of a step, as measured for one number of levels."""

    steps: Floats  # the mean length of each learning path
    step_s: float  # CPU time of one step

    def predict_path_length(self, planning_s: float) -> float:
        """Return the path length, in steps, after `planning_s` of learning."""
        # Sorting removes the noise and preserves the total time.
        descending = np.sort(self.steps)[::-1]
        return float(np.interp(planning_s, np.cumsum(descending) * self.step_s, descending))


def run_pilots(
    maze: Maze, settings: PathSettings, levels: Iterable[int] = (1, 2, 3, 4, 6, 8), runs: int = 30
) -> dict[int, Pilot]:
    """Learn `maze` `runs` times for each N in `levels`, and return the measurements by N."""
    learn_maze(maze, settings, 0)  # loads the kernels
    pilots = {}
    for level_count in levels:
        start_s = time.thread_time()
        lengths = np.array(
            [
                learn_maze(maze, replace(settings, levels=level_count), seed)[0]
                for seed in range(runs)
            ]
        )
        pilots[level_count] = Pilot(
            lengths.mean(axis=0), (time.thread_time() - start_s) / lengths.sum()
        )
    return pilots


def choose_levels(pilots: Mapping[int, Pilot], planning_s: float) -> int:
    """Return the smallest N in `pilots` with paths within 5% of the best after `planning_s`."""
    steps = {
        level_count: pilot.predict_path_length(planning_s) for level_count, pilot in pilots.items()
    }
    return min(
        level_count
        for level_count in steps
        if steps[level_count] <= _MAX_LENGTH_RATIO * min(steps.values())
    )
