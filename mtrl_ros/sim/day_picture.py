"""Draws a simulated day's ground truth: the room, the path, cleaned and missed floor, and bumps.

It uses Pillow, since Matplotlib would take longer than the simulation.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import shapely
from PIL import Image, ImageColor, ImageDraw, ImageFont

from mtrl_ros.common import palette
from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.files import write_atomically
from mtrl_ros.common.fonts import draw_text, measure_text
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.records.area import Area
from mtrl_ros.sim.objects import Box, WorldObject
from mtrl_ros.sim.scene import Scene
from mtrl_ros.sim.scoring import TrueDay

_SUPERSAMPLING = 2  # The image is drawn at this scale and then reduced, for antialiasing.
_COLOURS = {"slow": palette.SLOW, "cliff": palette.CLIFF, "low": palette.LOW, "tall": palette.TALL}
_LEGEND = {
    "path": palette.PATH,
    "cleaned": palette.CLEANED,
    "missed": palette.MISSED,
    "bump": palette.BUMP,
    "dock": palette.DOCK,
    **_COLOURS,
    "area": palette.ASSUMED,
}


def draw_day(truth: TrueDay, path: Path, outcomes: Mapping[str, str] | None = None) -> None:
    """Draw `truth` as a PNG at `path`. `outcomes` has the robot's reported outcome by area."""
    world, day, points, scene = truth.world, truth.day, truth.points, truth.scene
    window, floor, errand = truth.window, truth.floor, world.get_day(day).errand
    background = np.zeros(window.shape, np.uint8)
    background[floor] = 1 if errand else np.where(truth.sweeper.first_sweep[floor] > 0, 2, 3)
    if world.walls is not None:
        background[Scene((), scene.walls).compute_clearance_grid(window, window.cell_m) <= 0] = 4
    canvas = _Canvas(window, background)
    for area in truth.areas:
        canvas.draw_outline(area.polygon, palette.ASSUMED, 3)
    for kind in _COLOURS:
        for obj in scene.objects:
            if obj.kind == kind:
                canvas.draw_object(obj)
    canvas.draw.line(canvas.to_pixels(points), palette.PATH, 3)
    canvas.draw_dot(world.dock[:2], palette.DOCK)
    if errand:
        canvas.draw_dot(world.places[errand], palette.PATH)
    bumps = truth.find_bumps()
    for bump in bumps:
        canvas.draw_dot(tuple(bump), palette.BUMP)
    scores = truth.compute_area_scores() if outcomes else {}
    for area in truth.areas:
        outcome = outcomes and outcomes.get(area.name)
        canvas.draw_label(area, f"{outcome}, {scores[area.name].coverage:.1%}" if outcome else "")

    result = "errand" if errand else f"{(background == 2).sum() / max(1, floor.sum()):.1%} cleaned"
    time_s = truth.trajectory[-1, 0] - truth.trajectory[0, 0]
    title = f"Day {day}: {result}, {time_s:.0f} s, bumps: {len(bumps)}"
    unused_keys = set(_COLOURS) - {obj.kind for obj in scene.objects}
    unused_keys |= {"cleaned", "missed"} if errand else set()
    unused_keys |= set() if truth.areas else {"area"}
    legend = {name: colour for name, colour in _LEGEND.items() if name not in unused_keys}
    with write_atomically(path) as temporary_path:
        _add_caption(canvas.image.reduce(_SUPERSAMPLING), title, legend).save(
            temporary_path, "PNG", compress_level=2
        )


class _Canvas:
    """A Pillow image with drawing methods that take map coordinates."""

    def __init__(self, window: GridWindow, background: Ints) -> None:
        longer_side = max(window.shape)
        zoom = _SUPERSAMPLING * np.clip(longer_side * 1.5, 900, 2000) / longer_side
        self._pixels_per_m = zoom / window.cell_m
        self._top_left = window.corner[0], window.corner[1] + window.rows * window.cell_m
        image = Image.fromarray(background[::-1])
        colours = "white", palette.FLOOR, palette.CLEANED, palette.MISSED, palette.TALL
        image.putpalette([channel for colour in colours for channel in ImageColor.getrgb(colour)])
        size = round(window.columns * zoom), round(window.rows * zoom)
        self.image = image.convert("RGB").resize(size, Image.Resampling.NEAREST)
        self.draw = ImageDraw.Draw(self.image)

    def to_pixels(self, points: Floats) -> list[float]:
        return list(
            ((points - self._top_left) * (self._pixels_per_m, -self._pixels_per_m)).ravel().tolist()
        )

    def draw_dot(self, point: tuple[float, ...], colour: str) -> None:
        x, y = self.to_pixels(np.array(point))
        self.draw.ellipse((x - 12, y - 12, x + 12, y + 12), colour, "white", 2)

    def draw_object(self, obj: WorldObject) -> None:
        shape = obj.shape
        if isinstance(shape, Box):
            signs = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
            outline = Pose(shape.x, shape.y, shape.yaw).transform_points(signs * shape[2:4] / 2)
        else:
            angles = np.linspace(0, 2 * np.pi, 48)
            outline = np.column_stack((np.cos(angles), np.sin(angles))) * shape.radius + shape[:2]
        if obj.kind == "slow":  # Outline only, so that the coverage on it stays visible.
            self.draw_outline(outline, palette.SLOW, 5)
        else:
            self.draw.polygon(self.to_pixels(outline), _COLOURS[obj.kind])

    def draw_outline(self, corners: Floats, colour: str, width: int) -> None:
        self.draw.line(self.to_pixels(np.vstack((corners, corners[:1]))), colour, width)

    def draw_label(self, area: Area, note: str) -> None:
        x, y = self.to_pixels(shapely.get_coordinates(area.shape.point_on_surface()))
        text, size_px = f"{area.name}\n{note}".strip(), 15 * _SUPERSAMPLING
        half_width, half_height = (side / 2 + 10 for side in measure_text(text, size_px))
        box = x - half_width, y - half_height, x + half_width, y + half_height
        self.draw.rounded_rectangle(box, 8, "white")
        draw_text(self.draw, (x, y), text, palette.TALL, size_px, centred=True)


def _add_caption(image: Image.Image, title: str, legend: dict[str, str]) -> Image.Image:
    page = Image.new("RGB", (max(image.width, 640), image.height + 64), "white")
    page.paste(image, ((page.width - image.width) // 2, 64))
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(14)
    draw_text(draw, (12, 8), title, palette.TALL, 18)
    left = 12.0
    for name, colour in legend.items():
        draw.rectangle((left, 42, left + 12, 54), colour)
        draw.text((left + 17, 39), name, palette.TALL, font)
        left += 30 + draw.textlength(name, font)
    return page
