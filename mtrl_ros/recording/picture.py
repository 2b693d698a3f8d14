"""Draws a replayed recording: the occupancy grid and the robot's path."""

from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from mtrl_ros.common import palette
from mtrl_ros.common.files import write_atomically
from mtrl_ros.common.records.sensing import TrackingState
from mtrl_ros.mapping.statistics.layer_statistics import crop_to_finite
from mtrl_ros.recording.replay import ReplayResult


def draw_replay(result: ReplayResult, path: Path) -> None:
    """Draw the replay `result`, and save it as a PNG image at `path`."""
    figure = Figure(figsize=(9, 9), layout="constrained")
    axes = figure.subplots()
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)", facecolor="0.85")
    if room := result.room and crop_to_finite(result.room):
        (left, bottom), window = room.window.corner, room.window
        extent = (
            left,
            left + window.columns * window.cell_m,
            bottom,
            bottom + window.rows * window.cell_m,
        )
        colours = ListedColormap(["white", "black"])
        axes.imshow(room.values, colours, vmin=0, vmax=1, origin="lower", extent=extent)
    axes.plot(*result.path[:, 1:3].T, color=palette.PATH, linewidth=1, label="path")
    axes.plot(*result.path[:1, 1:3].T, "o", color=palette.PATH, label="start")
    if faults := [
        corrected.pose[:2]
        for corrected in result.poses
        if corrected.tracking is not TrackingState.GOOD
    ]:
        axes.plot(*np.transpose(faults), "x", color=palette.MISSED, label="lost or blind")
    axes.legend()
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format="png", dpi=110, bbox_inches="tight")
