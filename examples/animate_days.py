"""Two days of a simulated run side by side, as a GIF.

mtrl simulate hotel_room --days 20 --memory room.sqlite --out room
python examples/animate_days.py hotel_room room 1 20 days.gif
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from mtrl_ros.sim.day_picture import draw_day
from mtrl_ros.sim.scoring import TrueDay
from mtrl_ros.sim.world import load_world

STEP_S = 6.0
HEIGHT = 600


def animate(world_name: str, run_directory: Path, days: list[int], gif_path: Path) -> None:
    world = load_world(world_name)
    trajectories = [
        np.loadtxt(run_directory / f"day_{day:03d}.csv", delimiter=",", skiprows=1) for day in days
    ]
    frames = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        image_path = Path(temporary_directory, "day.png")
        for time_s in np.arange(
            STEP_S, max(trajectory[-1, 0] for trajectory in trajectories) + STEP_S, STEP_S
        ):
            panels = []
            for day, trajectory in zip(days, trajectories, strict=True):
                draw_day(TrueDay(world, day, trajectory[trajectory[:, 0] <= time_s]), image_path)
                with Image.open(image_path) as panel:
                    panel.thumbnail((10 * HEIGHT, HEIGHT))
                    panels.append(np.asarray(panel))
            frames.append(Image.fromarray(np.hstack(panels)))
    palette = frames[len(frames) // 2].quantize(96, Image.Quantize.MAXCOVERAGE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(
        gif_path, save_all=True, append_images=rest, duration=[140] * len(rest) + [3000], loop=0
    )


if __name__ == "__main__":
    if len(sys.argv) != 6:
        sys.exit(__doc__)
    animate(sys.argv[1], Path(sys.argv[2]), [int(day) for day in sys.argv[3:5]], Path(sys.argv[5]))
