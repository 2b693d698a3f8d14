"""Renders map layers as PNG images for the web UI."""

import io
import uuid
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from mtrl_ros.common import palette
from mtrl_ros.common.occupancy import FREE, OCCUPIED, OccupancyMap

# For each layer, the colours of its free and its occupied cells.
_COLOURS = {
    "map": ("#ffffff", palette.TALL),
    "obstacles": ("#00000000", palette.COVERED),
    "keepout": ("#00000000", f"{palette.BUMP}40"),
}


class MapLayer:
    """An occupancy grid and its PNG image. Row 0 of both is the row with the lowest y."""

    def __init__(self, name: str, grid: OccupancyMap) -> None:
        self.name, self.grid = name, grid
        self.version = uuid.uuid4().hex

    def to_json(self) -> dict[str, Any]:
        grid = self.grid
        return {"version": self.version, "origin": grid.origin, "cell_m": grid.resolution_m}

    @cached_property
    def png(self) -> bytes:
        cells = self.grid.cells
        image = Image.fromarray(
            (cells == FREE).astype(np.uint8) + np.uint8(2) * (cells == OCCUPIED)
        )
        colours = ("#00000000", *_COLOURS[self.name])
        image.putpalette(b"".join(map(_to_rgba, colours)), "RGBA")
        image.save(buffer := io.BytesIO(), "PNG", compress_level=3)
        return buffer.getvalue()


def _to_rgba(colour: str) -> bytes:
    return bytes(ImageColor.getcolor(colour, "RGBA"))  # type: ignore[arg-type]
