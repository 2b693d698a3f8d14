"""Renders the HTML report: one self-contained page, from a memory file alone."""

from dataclasses import asdict, dataclass
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import jinja2
import numpy as np

from mtrl_ros.common import palette
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import write_atomically
from mtrl_ros.common.raster import Raster
from mtrl_ros.mapping.statistics.layer_statistics import LayerStatistics
from mtrl_ros.memory.retention import RETAINED_TRACES, RETENTION_DAYS
from mtrl_ros.memory.room_memory import RoomMemory
from mtrl_ros.memory.store import Store
from mtrl_ros.memory.trace import Trace
from mtrl_ros.report.areas import MAX_DETAILED_AREAS, build_area_figures, build_outlines
from mtrl_ros.report.charts import build_charts
from mtrl_ros.report.doors import build_door_report
from mtrl_ros.report.floor import FLOOR_COLOURS, PLAN_COLOURS, build_floor_legend
from mtrl_ros.report.formatting import format_area_names, format_date, format_job, format_result
from mtrl_ros.report.layer_analysis import find_recent_changes
from mtrl_ros.report.overlays import Canvas, Overlay, get_window_corners
from mtrl_ros.report.proof import load_area_statuses

MAX_DETAILED_ROOMS = 8
_MAX_LISTED_SESSIONS = 200
_MAX_RESULTS = 20_000  # Limits the charts' history, to 100 jobs of 200 areas for example.


@dataclass(frozen=True)
class Heatmap:
    """A titled overlay and its colour ramp."""

    title: str
    overlay: Overlay
    ramp: tuple[str, ...]
    max_label: str  # The label of the ramp's maximum.


def write_report(store: Store, rooms: list[str], path: Path) -> None:
    """Write the report on `rooms` of `store` to `path`, atomically."""
    page = render_report(store, rooms)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(page, "utf-8", "replace")


def render_report(store: Store, rooms: list[str]) -> str:
    """Return the HTML report on those `rooms` of `store` that have sessions.

    All are listed, and the most recently used ones are shown in full. Raises MtrlError if there
    are no sessions.
    """
    latest = [max(history.items()) for room in rooms if (history := store.load_history(room, 0))]
    if not latest:
        raise MtrlError(f"{store.path} holds no sessions of that room yet")
    latest.sort(key=lambda item: -item[1].started_at)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        format_date=format_date, format_job=format_job, format_result=format_result
    )
    return templates.get_template("page.html").render(
        memory_name=store.path.name,
        frequency_ramp=palette.FREQUENCY_RAMP,
        letters=ascii_lowercase,
        max_detailed_areas=MAX_DETAILED_AREAS,
        retention_days=RETENTION_DAYS,
        latest_sessions=latest,
        rooms=[_build_room_context(store, last.room) for _, last in latest[:MAX_DETAILED_ROOMS]],
    )


def _build_room_context(store: Store, name: str) -> dict[str, Any]:
    memory, history = store.recall(name), store.load_history(name, _MAX_RESULTS)
    traces = store.load_traces(name, {1, *list(history)[-RETAINED_TRACES:]})
    canvas = _build_canvas(memory, list(traces.values()))
    floor_plan, areas = memory.map, load_area_statuses(store, name)
    return {
        "name": name,
        "sessions": list(history.items())[-_MAX_LISTED_SESSIONS:][::-1],
        "area_statuses": areas,
        "outlines": build_outlines(canvas, areas),
        "area_figures": build_area_figures(canvas, store, name, areas[:MAX_DETAILED_AREAS]),
        "charts": build_charts(history),
        "canvas": canvas,
        "floor_plan": floor_plan and canvas.render_categories(floor_plan.latest, PLAN_COLOURS),
        "days": [_build_day_context(canvas, number, trace) for number, trace in traces.items()],
        "layer_heatmaps": _build_layer_heatmaps(canvas, memory),
        "door_report": build_door_report(canvas, memory),
        "value_heatmaps": {
            goal: _build_value_heatmaps(canvas, layer) for goal, layer in memory.values.items()
        },
        "changes": [
            (change, canvas.to_canvas(np.array((change.x, change.y))).tolist())
            for change in find_recent_changes(memory)
        ],
    }


def _build_canvas(memory: RoomMemory, traces: list[Trace]) -> Canvas:
    """Fit a canvas to the stored map, or to the traces if only aborted sessions are stored."""
    if memory.map:
        return Canvas(get_window_corners(memory.map.window))
    windows = [layer.window for layer in memory.layers.values()]
    windows += [trace.floor.window for trace in traces if trace.floor]
    points = np.vstack(
        [*map(get_window_corners, windows), *(trace.path[:, 1:] for trace in traces)]
    )
    points = points[np.isfinite(points).all(axis=1)]
    return Canvas(points if len(points) else np.zeros((1, 2)))


def _build_day_context(canvas: Canvas, number: int, trace: Trace) -> dict[str, Any]:
    summary, floor = trace.summary, trace.floor
    job = f"Errand to {summary.place}" if summary.place else f"Cleaned {summary.coverage:.1%}"
    if summary.scope in ("areas", "due") and summary.areas:
        job += f" of {format_area_names([area.name for area in summary.areas])}"
    day: dict[str, Any] = {
        "label": f"Day {number}: {summary.outcome.value}, {summary.time_s:.0f} s",
        "text": f"{job}. Drove {summary.distance_m:.0f} m. Bumps: {summary.bumps}.",
        "reason": summary.reason,
        "trajectory": canvas.build_replay_trajectory(trace.path),
        "floor": None,
        "legend": [],
    }
    if floor:
        day["floor"] = asdict(canvas.render_categories(floor, FLOOR_COLOURS))
        day["legend"] = build_floor_legend(floor)
    return day


def _build_layer_heatmaps(canvas: Canvas, memory: RoomMemory) -> list[Heatmap]:
    heatmaps = []
    for layer, title in ((memory.tall, "Usual obstacles"), (memory.low, "Low obstacles")):
        if layer and (layer.mean > 0.02).any():
            overlay = canvas.render_heatmap(
                Raster(layer.window, layer.mean), 1, palette.FREQUENCY_RAMP
            )
            heatmaps.append(Heatmap(title, overlay, palette.FREQUENCY_RAMP, "every day"))
    if (dirt := _mask_to_floor(memory.dirt, memory.map)) and (dirt.values > 0).any():
        heatmaps.append(_build_heatmap(canvas, "Dirt", dirt, palette.DIRT_RAMP, "g/m²"))
    if (traction := _mask_to_floor(memory.grip, memory.map)) and (traction.values < 0.9).any():
        speed_loss = Raster(traction.window, 100 * (1 - traction.values))
        heatmaps.append(
            _build_heatmap(
                canvas, "Slow floor", speed_loss, palette.DEVIATION_RAMP, "% of speed lost"
            )
        )
    return heatmaps


def _mask_to_floor(
    layer: LayerStatistics | None, floor_plan: LayerStatistics | None
) -> Raster | None:
    """Return the mean of `layer`, with NaN off the floor so that the walls stay visible."""
    if layer is None:
        return None
    floor = floor_plan is None or floor_plan.latest.sample_window(layer.window) == 0
    return Raster(layer.window, np.where(floor, layer.mean, np.nan))


def _build_value_heatmaps(canvas: Canvas, layer: LayerStatistics) -> list[Heatmap]:
    """Return heatmaps of the mean and the deviation of each cell's best move."""
    mean, deviation = (
        values.reshape(*layer.window.shape, -1) for values in (layer.mean, layer.deviation)
    )
    best = np.nan_to_num(mean, nan=np.inf).argmin(axis=2)[..., None]
    mean_s, deviation_s = (
        Raster(layer.window, np.take_along_axis(values, best, 2)[..., 0])
        for values in (mean, deviation)
    )
    return [
        _build_heatmap(canvas, "Mean time to go (Q̄)", mean_s, palette.TIME_RAMP, "s"),
        _build_heatmap(canvas, "Its deviation (s_Q)", deviation_s, palette.DEVIATION_RAMP, "s"),
    ]


def _build_heatmap(
    canvas: Canvas, title: str, layer: Raster, ramp: tuple[str, ...], unit: str
) -> Heatmap:
    # Use a percentile, so that outliers do not compress the colour scale.
    max_value = float(f"{max(0.1, np.nanpercentile(layer.values, 99.5)):.2g}")
    return Heatmap(
        title, canvas.render_heatmap(layer, max_value, ramp), ramp, f"{max_value:g} {unit}"
    )
