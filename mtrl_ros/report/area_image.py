"""Renders one area in one job as a standalone PNG, with its floor, path and result."""

import io
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image, ImageDraw

from mtrl_ros.common import palette
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import quote_value
from mtrl_ros.common.fonts import draw_text, measure_text
from mtrl_ros.common.raster import Raster
from mtrl_ros.mapping.statistics.layer_statistics import get_latest_raster
from mtrl_ros.memory.result_entry import ResultEntry, find_most_recent
from mtrl_ros.memory.retention import RETENTION_DAYS
from mtrl_ros.memory.store import Store
from mtrl_ros.report.floor import (
    FLOOR_COLOURS,
    PLAN_COLOURS,
    AreaView,
    build_area_view,
    build_floor_legend,
)
from mtrl_ros.report.formatting import format_area_name, format_result, to_local_time
from mtrl_ros.report.overlays import get_window_corners

_CAPTION_SIZE_PX, _CAPTION_MARGIN_PX = 17, 12


def render_area_png(store: Store, room: str, area: str, session: int | None = None) -> bytes:
    """Return a PNG of `area` of `room` in the session numbered `session`.

    The default is the job in which it was last done, or else its latest job. Raises MtrlError if
    `store` has no such result or no trace of it.
    """
    entries = store.find_results(room, area)
    if session is None:
        entry = store.find_last_done(room, area) or find_most_recent(entries)
    else:
        entry = next((entry for entry in entries if entry.session == session), None)
    if entry is None:
        job = "any job yet" if session is None else f"session {session}"
        raise MtrlError(f"the area {quote_value(area)} was not part of {job}")
    trace = store.load_traces(room, [entry.session]).get(entry.session)
    if not (view := trace and build_area_view(trace, entry.position)):
        raise MtrlError(
            f"session {entry.session} has no picture; one is kept for {RETENTION_DAYS} days"
        )
    floor_plan = store.recall(room, goals=()).map
    return _render_png(view, get_latest_raster(floor_plan), _format_caption(room, entry))


def _format_caption(room: str, entry: ResultEntry) -> str:
    robot = f", robot {entry.robot}" if entry.robot else ""
    lines = (
        f"{format_area_name(entry.result.name)}: {format_result(entry.result)}",
        f"{to_local_time(entry.timestamp):%Y-%m-%d %H:%M %z}, {room}, session "
        f"{entry.session}{robot}",
    )
    return "\n".join(textwrap.fill(line, 70, max_lines=4) for line in lines)


def _render_png(view: AreaView, floor_plan: Raster | None, caption: str) -> bytes:
    figure = Figure(figsize=(8, 7))
    axes = figure.subplots()
    for layer, colours in ((floor_plan, PLAN_COLOURS), (view.floor, FLOOR_COLOURS)):
        if layer:
            _draw_raster(axes, layer, colours)
    for path in view.paths:
        axes.plot(*path.T, color=palette.PATH, linewidth=1)
    axes.fill(*view.outline.T, fill=False, edgecolor=palette.DOCK, linewidth=2)
    xlim, ylim = view.box.T
    axes.set(aspect="equal", xlim=xlim, ylim=ylim, xlabel="x (m)", ylabel="y (m)")
    if view.floor and (legend := build_floor_legend(view.floor)):
        handles = [Patch(color=colour, label=f"{label}, {size}") for colour, label, size in legend]
        axes.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110, bbox_inches="tight")
    return _add_caption(Image.open(png), caption)


def _add_caption(plot: Image.Image, caption: str) -> bytes:
    """Return a PNG of `plot` below `caption`. Matplotlib would draw missing glyphs as boxes."""
    width, height = (
        round(side) + 2 * _CAPTION_MARGIN_PX for side in measure_text(caption, _CAPTION_SIZE_PX)
    )
    page = Image.new("RGB", (max(plot.width, width), plot.height + height), "white")
    page.paste(plot, (0, height))
    position = _CAPTION_MARGIN_PX, _CAPTION_MARGIN_PX
    draw_text(ImageDraw.Draw(page), position, caption, "black", _CAPTION_SIZE_PX)
    png = io.BytesIO()
    page.save(png, "PNG")
    return png.getvalue()


def _draw_raster(axes: Axes, layer: Raster, colours: Sequence[str]) -> None:
    (left, bottom), (right, top) = get_window_corners(layer.window)
    axes.imshow(
        layer.values,
        ListedColormap(colours),
        vmin=-0.5,
        vmax=len(colours) - 0.5,
        origin="lower",
        extent=(left, right, bottom, top),
        interpolation="nearest",
    )
