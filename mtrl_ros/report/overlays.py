"""Renders a room's layers as small PNG overlays, positioned in centimetres."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageColor

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.raster import GridWindow, Raster

_RAMP_LEVELS = 64  # More levels are not visually distinguishable.


@dataclass(frozen=True)
class Overlay:
    """An image as a data URI, with its rectangle on the canvas."""

    uri: str
    x: float
    y: float
    width: float
    height: float


class Canvas:
    """One room's drawing coordinates, in centimetres from the top left, with y down."""

    def __init__(self, corners: Floats) -> None:
        """Create a canvas that contains `corners`, points (n, 2) in the map frame."""
        low, high = corners.min(axis=0) - 0.1, corners.max(axis=0) + 0.1
        self._top_left = low[0], high[1]
        self.width, self.height = np.ceil((high - low) * 100).astype(int).tolist()

    def to_canvas(self, points: Floats) -> Floats:
        """Convert `points` (..., 2) from the map frame to rounded canvas coordinates."""
        return np.round((points - self._top_left) * (100, -100))

    def render_categories(self, layer: Raster, colours: Sequence[str]) -> Overlay:
        """Render `layer`, whose values are indices into `colours`."""
        return self._build_overlay(
            layer, layer.values, np.array([*map(ImageColor.getrgb, colours)])
        )

    def render_heatmap(self, layer: Raster, max_value: float, ramp: Sequence[str]) -> Overlay:
        """Render `layer`, mapping values from 0 to `max_value` onto the colours of `ramp`."""
        return self._build_overlay(
            layer, layer.values / max_value * (_RAMP_LEVELS - 1), _interpolate_ramp(ramp)
        )

    def build_replay_trajectory(self, path: Floats) -> list[list[float]]:
        """Downsample `path`, rows of t, x, y, to canvas coordinates and times from its start."""
        path = path[np.isfinite(path).all(axis=1)]
        if not len(path):
            return []
        deltas = np.diff(path, axis=0, prepend=path[:1])
        turns_rad = np.abs(np.diff(np.unwrap(np.arctan2(deltas[:, 2], deltas[:, 1])), append=0))
        # Keep a point per 0.2 rad of turning, and one every two seconds.
        kept = np.diff(np.floor(np.cumsum(turns_rad / 0.2 + deltas[:, 0] / 2)), prepend=-1) > 0
        kept[-1] = True
        times_s = (path[kept, 0] - path[0, 0]).round(1).tolist()
        points = self.to_canvas(path[kept, 1:]).astype(int).tolist()
        return [[time_s, *point] for time_s, point in zip(times_s, points, strict=True)]

    def _build_overlay(self, layer: Raster, levels: Floats, colours: Ints) -> Overlay:
        (left, bottom), (right, top) = self.to_canvas(get_window_corners(layer.window)).tolist()
        return Overlay(
            _encode_png_uri(levels[::-1], colours), left, top, right - left, bottom - top
        )


def encode_heatmap_uri(fractions: Floats, ramp: Sequence[str]) -> str:
    """Return a PNG data URI of `fractions` (0 to 1) coloured by `ramp`, first row on top."""
    return _encode_png_uri(fractions * (_RAMP_LEVELS - 1), _interpolate_ramp(ramp))


def _interpolate_ramp(ramp: Sequence[str]) -> Ints:
    stops, levels = np.array([*map(ImageColor.getrgb, ramp)]), np.linspace(0, 1, _RAMP_LEVELS)
    table = [np.interp(levels, np.linspace(0, 1, len(ramp)), channel) for channel in stops.T]
    return np.column_stack(table).astype(int)


def _encode_png_uri(levels: Floats, colours: Ints) -> str:
    transparent = len(colours)
    index = np.where(np.isnan(levels), transparent, np.clip(np.round(levels), 0, transparent - 1))
    image = Image.fromarray(index.astype(np.uint8))
    image.putpalette([*colours.ravel().tolist(), 0, 0, 0])
    encoded = io.BytesIO()
    image.save(encoded, "PNG", transparency=transparent)
    return "data:image/png;base64," + base64.b64encode(encoded.getvalue()).decode()


def get_window_corners(window: GridWindow) -> Floats:
    """Return the lowest and highest corner (2, 2) of `window`, in metres."""
    return np.array([(0, 0), (window.columns, window.rows)]) * window.cell_m + window.corner
