"""Renders a map with its areas' names, and with coordinate axes for editing the areas."""

import colorsys
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely
from PIL import Image, ImageColor, ImageDraw

from mtrl_ros.common import palette
from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.files import write_atomically
from mtrl_ros.common.fonts import can_render, draw_text, load_default_font
from mtrl_ros.common.occupancy import FREE, OccupancyMap
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.records.area import Area
from mtrl_ros.mapping.areas.files import get_options
from mtrl_ros.mapping.areas.shapes import close_slits, find_label_point, split_parts

_SIDE_RANGE_PX = (1000, 3000)
_PX_PER_M = 30  # Subject to _SIDE_RANGE_PX. At this scale a name fits in a small room.
_MARGIN_PX, _FONT_PX, _TICK_PX = 56, 14, 60
_MAX_OVERHANG_M = 3.0  # Areas are shown up to this far beyond the floor.
_TICK_STEPS_M = (0.5, 1, 2, 5, 10, 20, 50)
_HUE_STEP = 0.381966  # The golden angle in turns, so that consecutive areas differ most.


class MapCanvas:
    """An image of a map, with x to the right and y up. Draw the bottom layer first."""

    def __init__(
        self, floor_map: OccupancyMap, areas: Sequence[Area], px_per_m: float = _PX_PER_M
    ) -> None:
        self._map, self._areas = floor_map, areas
        low, high = floor_map.compute_floor_bounds()
        clipped = (
            area.polygon.clip(low - _MAX_OVERHANG_M, high + _MAX_OVERHANG_M) for area in areas
        )
        bounds = np.vstack([low, high, *clipped])
        side_m = float(np.ptp(bounds, axis=0).max()) + 1
        self.window = GridWindow.from_points(
            bounds, side_m / np.clip(side_m * px_per_m, *_SIDE_RANGE_PX), 0.5
        )
        size = self.window.columns + 2 * _MARGIN_PX, self.window.rows + 2 * _MARGIN_PX
        self._image = Image.new("RGB", size, "white")
        self.draw = ImageDraw.Draw(self._image)

    def to_pixels(self, points: Floats) -> list[float]:
        """Convert map `points` (n, 2) to Pillow's flat list of pixel coordinates."""
        x, y = ((points - self.window.corner) / self.window.cell_m).T
        return list((np.column_stack([x, self.window.rows - y]) + _MARGIN_PX).ravel().tolist())

    def fill_cells(self, cells: Mask, colour: str, opacity: int = 255) -> None:
        """Fill `cells`, a mask on `window`, with `colour` at an `opacity` from 0 to 255."""
        mask = Image.fromarray(cells[::-1].astype(np.uint8) * np.uint8(opacity))
        self._image.paste(ImageColor.getrgb(colour), (_MARGIN_PX, _MARGIN_PX), mask)

    def save_png(self, path: Path, title: str = "") -> None:
        """Draw the walls, the areas, the axes and `title`, and write a PNG image to `path`."""
        draw = self.draw
        self.fill_cells(self._map.sample_window(self.window) != FREE, palette.TALL, 90)
        self.fill_cells(self._map.compute_occupied_mask(self.window), palette.TALL)
        parts = [split_parts(close_slits(area)) for area in self._areas]
        for outline in shapely.get_rings([part for area_parts in parts for part in area_parts]):
            draw.line(self.to_pixels(shapely.get_coordinates(outline)), palette.PATH, 1)
        for number, (area, area_parts) in enumerate(zip(self._areas, parts, strict=True), 1):
            anchor = find_label_point(area_parts[0]) if area_parts else area.shape.centroid
            # The position in the list of areas is easier to look up than code points.
            name = area.name if can_render(area.name) else f"#{number}\n{area.name}"
            lines = [name, *(f"{key}: {value}" for key, value in get_options(area).items())]
            x, y = self.to_pixels(shapely.get_coordinates(anchor))
            draw_text(draw, (x, y), "\n".join(lines), "black", _FONT_PX, centred=True, halo_px=2)
        _draw_axes(draw, self.window)
        draw_text(draw, (_MARGIN_PX, 10), title, palette.TALL, _FONT_PX)
        with write_atomically(path) as temporary_path:
            self._image.save(temporary_path, "PNG", compress_level=3)


def draw_areas(path: Path, floor_map: OccupancyMap, areas: Sequence[Area]) -> None:
    """Write a PNG image of `floor_map` to `path`, with each of `areas` in its own colour."""
    canvas = MapCanvas(floor_map, areas)
    for index, area in enumerate(areas):
        canvas.draw.polygon(canvas.to_pixels(area.polygon), _pick_colour(index))
    canvas.save_png(path)


def _pick_colour(index: int) -> tuple[int, ...]:
    return tuple(
        round(255 * value) for value in colorsys.hsv_to_rgb(index * _HUE_STEP % 1, 0.28, 1)
    )


def _draw_axes(draw: ImageDraw.ImageDraw, window: GridWindow) -> None:
    step_m = next(step for step in _TICK_STEPS_M if step / window.cell_m >= _TICK_PX)
    font = load_default_font(_FONT_PX)
    left, bottom = _MARGIN_PX, _MARGIN_PX + window.rows

    def list_ticks(start_m: float, cells: int) -> list[tuple[str, float]]:
        counts = np.arange(math.ceil(start_m / step_m), (start_m + cells * window.cell_m) / step_m)
        return [(f"{m:.10g}", (m - start_m) / window.cell_m) for m in counts * step_m]

    for text, offset in list_ticks(window.corner[0], window.columns):
        draw.line((left + offset, bottom, left + offset, bottom + 6), palette.TALL)
        draw.text((left + offset, bottom + 10), text, palette.TALL, font, "mt")
    for text, offset in list_ticks(window.corner[1], window.rows):
        draw.line((left - 6, bottom - offset, left, bottom - offset), palette.TALL)
        draw.text((left - 10, bottom - offset), text, palette.TALL, font, "rm")
    draw.text((left + window.columns, bottom + 32), "x (m)", palette.TALL, font, "rt")
    draw.text((left - 10, _MARGIN_PX - 16), "y (m)", palette.TALL, font, "rb")
