"""The report's view of a room's areas: their outlines, and the proof of each clean."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import shapely

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.records.area import Area
from mtrl_ros.mapping.areas.shapes import close_slits, find_label_point, split_parts
from mtrl_ros.memory.result_entry import ResultEntry
from mtrl_ros.memory.store import Store
from mtrl_ros.report.floor import FLOOR_COLOURS, AreaView, build_area_view, build_floor_legend
from mtrl_ros.report.overlays import Canvas, Overlay
from mtrl_ros.report.proof import AreaStatus

# These bound the page's size and rendering time.
MAX_DETAILED_AREAS, _MAX_TRACED_SESSIONS = 200, 60
_GLYPH_WIDTH_RATIO = 0.62  # Glyph width divided by font size.


@dataclass(frozen=True)
class AreaOutline:
    """An area's outline on the canvas, with its label centred on `label_position`.

    `css_class` is the outcome of its latest job, or its access rule.
    """

    name: str
    css_class: str
    path: str  # SVG
    label_position: list[float]
    font_size: float


@dataclass(frozen=True)
class AreaFigure:
    """The figure of one area in one job, in canvas units."""

    entry: ResultEntry
    view_box: list[float]  # x, y, width, height
    floor: Overlay | None
    outline: str
    path: str
    legend: list[tuple[str, str, str]]


def build_outlines(canvas: Canvas, statuses: list[AreaStatus]) -> list[AreaOutline]:
    """Return the outline on `canvas` of each area in `statuses` that still exists."""
    return [
        _build_outline(canvas, status.area, status.latest) for status in statuses if status.area
    ]


def build_area_figures(
    canvas: Canvas, store: Store, room: str, statuses: list[AreaStatus]
) -> dict[str, AreaFigure]:
    """Return by area name a figure of its last clean, or else of its latest job.

    `statuses` selects the areas of `room`, whose traces are read from `store`.
    """
    by_session, figures = defaultdict[int, list[ResultEntry]](list), {}
    for entry in filter(None, (status.last_done or status.latest for status in statuses)):
        by_session[entry.session].append(entry)
    for session in sorted(by_session)[-_MAX_TRACED_SESSIONS:]:
        for trace in store.load_traces(room, [session]).values():
            for entry in by_session[session]:
                if view := build_area_view(trace, entry.position):
                    figures[entry.result.name] = _build_figure(canvas, entry, view)
    return figures


def _build_outline(canvas: Canvas, area: Area, latest: ResultEntry | None) -> AreaOutline:
    outcome = latest.result.outcome.value if latest else "none"
    parts = split_parts(close_slits(area))
    shape = parts[0] if parts else shapely.Polygon(area.polygon)
    centre, (left, _, right, _) = find_label_point(shape), shape.bounds
    chord = shape.intersection(shapely.LineString([(left, centre.y), (right, centre.y)]))
    max_glyph_m = 0.9 * chord.length / (_GLYPH_WIDTH_RATIO * len(area.name))
    font_size_m = min(1.2 * shape.boundary.distance(centre), max_glyph_m)
    return AreaOutline(
        area.name,
        outcome if area.rules.is_cleaned else area.rules.access.value,
        _to_svg_path(canvas, [*map(shapely.get_coordinates, shapely.get_rings(parts))]),
        canvas.to_canvas(np.array((centre.x, centre.y))).tolist(),
        round(min(100 * font_size_m, max(canvas.width, canvas.height) / 32), 1),
    )


def _build_figure(canvas: Canvas, entry: ResultEntry, view: AreaView) -> AreaFigure:
    (left, bottom), (right, top) = canvas.to_canvas(view.box).tolist()
    return AreaFigure(
        entry,
        [left, top, right - left, bottom - top],
        canvas.render_categories(view.floor, FLOOR_COLOURS) if view.floor else None,
        _to_svg_path(canvas, [np.vstack((view.outline, view.outline[:1]))]),
        _to_svg_path(canvas, view.paths),
        build_floor_legend(view.floor) if view.floor else [],
    )


def _to_svg_path(canvas: Canvas, lines: list[Floats]) -> str:
    return "".join(
        "M" + " ".join(map(str, canvas.to_canvas(line).astype(int).ravel().tolist()))
        for line in lines
        if len(line)
    )
