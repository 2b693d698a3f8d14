"""The HTML report."""

import base64
import io
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from factories import make_raster, make_record
from PIL import Image, ImageColor
from typer.testing import CliRunner

from mtrl_ros.cli.app import app
from mtrl_ros.common import palette
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.memory.records import Outcome, SessionRecord
from mtrl_ros.memory.store import Store
from mtrl_ros.report.charts import build_charts
from mtrl_ros.report.layer_analysis import find_recent_changes
from mtrl_ros.report.overlays import Canvas

MARKUP = "</script><b id='x'>&"


def make_obstacle_layer(chair_column):
    tall = np.zeros((40, 40))
    tall[0] = tall[10:14, chair_column : chair_column + 4] = 1
    return make_raster(tall)


@pytest.fixture
def memory_path(tmp_path):
    with Store(tmp_path / "memory") as store:
        for day in range(1, 7):
            layers = {
                "tall": make_obstacle_layer(30 if day == 6 else 5),
                "dirt": make_raster([[0, 3]]),
                f"values:{MARKUP}": make_raster([[[9, 2 * day], [np.nan, np.nan]]]),
            }
            reason = MARKUP * (day == 6)
            store.commit(
                make_record(day, MARKUP, layers=layers, time_s=500 - 10 * day, reason=reason)
            )
    return store.path


def run_report(memory_path, output_path, *options):
    arguments = ["report", "--memory", str(memory_path), "--out", str(output_path), *options]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    return (output_path if output_path.suffix else output_path / "report.html").read_text("utf-8")


def test_report_is_self_contained_and_escapes_text(memory_path, tmp_path):
    page = run_report(memory_path, tmp_path / "new")
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:href|src)="(.*?)"', page))
    assert "<b id" not in page
    days = json.loads(re.search('application/json">(.*?)</script>', page)[1])
    assert [day["reason"] for day in days] == [""] * 5 + [MARKUP]
    assert len(days[0]["legend"]) == 5
    for expected_text in (
        "first: 490 s · last 5: 460 s",
        "Usual obstacles",
        "3 g/m²",
        "s_Q",
        "Gone:",
    ):
        assert expected_text in page


def test_report_handles_empty_rooms_and_limits_room_count(tmp_path):
    with Store(tmp_path / "memory") as store:
        for room in range(10):
            failed = make_record(
                room, f"room {room}", Outcome.FAILED, started_at=room, time_s=0
            ).summary
            store.commit(SessionRecord(failed))
    page = run_report(store.path, tmp_path / "all.html")
    assert page.count("<section") == 8
    assert page.index("room 9") < page.index("room 0")
    assert "room 9" not in run_report(store.path, tmp_path / "one.html", "--room", "room 0")


def test_report_never_overwrites_memory_file(memory_path):
    sqlite_path = memory_path.rename(memory_path.with_suffix(".sqlite"))
    with pytest.raises(MtrlError, match="--out must be"):
        run_report(sqlite_path, sqlite_path)


def test_moved_chair_is_reported_until_position_is_usual(memory_path):
    with Store(memory_path) as store:
        changes = find_recent_changes(store.recall(MARKUP))
        actual = sorted(
            (change.appeared, round(change.x, 2), round(change.y, 2)) for change in changes
        )
        assert actual == [(False, 0.7, 1.2), (True, 3.2, 1.2)]
        for day in range(7, 12):
            store.commit(make_record(day, MARKUP, layers={"tall": make_obstacle_layer(30)}))
        assert find_recent_changes(store.recall(MARKUP)) == []


def test_slightly_shifted_chair_is_not_reported(tmp_path):
    with Store(tmp_path / "memory") as store:
        for day, column in enumerate((10, 14, 9, 12, 7, 18), 1):
            store.commit(make_record(day, "room", layers={"tall": make_obstacle_layer(column)}))
        assert find_recent_changes(store.recall("room")) == []
        tall = make_obstacle_layer(10)
        tall.values[17:22, 10:15] = 1
        store.commit(make_record(7, "room", layers={"tall": tall}))
        assert [change.appeared for change in find_recent_changes(store.recall("room"))] == [True]


def test_unfinished_days_are_marked_and_excluded_from_trend():
    done = make_record(1).summary
    cancelled = replace(done, outcome=Outcome.CANCELLED, time_s=5)
    charts_by_title = build_charts(
        {1: done, 2: cancelled, 3: done, 4: replace(done, place="spa", time_s=30)}
    )
    time_chart, errand_chart = (
        charts_by_title["Cleaning the whole floor"][0],
        charts_by_title["Errands to spa"][0],
    )
    assert [point.is_done for point in time_chart.points] == [True, False, True]
    assert (time_chart.trend, errand_chart.trend) == ("first: 400 s · latest: 400 s", "first: 30 s")


def test_images_and_paths_are_aligned_with_y_up():
    canvas = Canvas(np.array([[0.0, 0.0], [1.0, 2.0]]))
    overlay = canvas.render_heatmap(
        make_raster([[np.nan], [5]], row=18, column=0), 5, palette.DIRT_RAMP
    )
    assert (overlay.x, overlay.y, overlay.width, overlay.height) == (10, 10, 10, 20)
    image = Image.open(io.BytesIO(base64.b64decode(overlay.uri.split(",")[1]))).convert("RGBA")
    assert image.getpixel((0, 0)) == (*ImageColor.getrgb(palette.DIRT_RAMP[-1]), 255)
    assert image.getpixel((0, 1))[3] == 0
    steps = np.arange(21) / 10
    corner = np.column_stack((steps + 50, np.minimum(steps, 1), np.maximum(steps - 1, 0)))
    assert canvas.build_replay_trajectory(corner) == [[0, 10, 210], [1, 110, 210], [2, 110, 110]]


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_browser_renders_latest_day(memory_path, tmp_path):
    run_report(memory_path, tmp_path / "page.html")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'browser'}", (tmp_path / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert 'class="line driven" points="10,410 35,360"' in dom
    assert "Something stood on it<span>0.01 m²" in dom
    assert "<b id" not in dom
