"""The proof of cleaning: when each area was last cleaned, and with what coverage."""

import csv
import io
import json
import time
from dataclasses import replace

import numpy as np
import pytest
from area_factories import (
    make_blocked_result,
    make_cleaned_result,
    make_job_record,
    make_square_area,
)
from factories import make_record
from PIL import Image, ImageColor
from typer.testing import CliRunner

from mtrl_ros.cli.app import app
from mtrl_ros.common import palette
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.area import Access
from mtrl_ros.memory.store import Store
from mtrl_ros.report.charts import build_charts
from mtrl_ros.report.floor import build_area_view
from mtrl_ros.report.page import render_report
from mtrl_ros.report.proof_csv import escape_cell

SPECIAL_NAME = '=Zoë, "<b>$x^$'


@pytest.fixture
def store(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, Store(tmp_path / "memory") as store:
        patch.setenv("TZ", "IST-5:30")
        time.tzset()
        spa = make_square_area("Spa", 2, access=Access.KEEP_OUT)
        store.set_areas("212", [make_square_area("203", 0), make_square_area(SPECIAL_NAME, 1), spa])
        store.commit(make_job_record(1, make_cleaned_result("203", 0)))
        store.commit(
            make_job_record(2, make_cleaned_result("203", 1, coverage=0.991), robot="anna")
        )
        store.commit(
            make_job_record(3, make_cleaned_result(SPECIAL_NAME, 2), make_blocked_result("203"))
        )
        yield store
    time.tzset()


def run_proof(store, *arguments):
    arguments = ["proof", "--memory", store.path, *arguments]
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).stdout


def test_command_shows_last_clean_and_later_attempts(store):
    lines = [" ".join(line.split()) for line in run_proof(store).splitlines()]
    assert "203 2027-03-02 17:30 99.1% anna 2027-03-03 17:25 missed: its door was shut" in lines
    assert "Spa keep out" in lines
    (area_proof,) = json.loads(run_proof(store, "--area", "203", "--since", "2027-03-02", "--json"))
    assert (
        area_proof["last_done"]["session"],
        [entry["session"] for entry in area_proof["jobs"]],
    ) == (2, [2, 3])


def test_csv_has_one_row_per_area_and_job(store, tmp_path):
    run_proof(store, "--csv", path := tmp_path / "proof.csv")
    assert path.read_bytes().startswith(b"\xef\xbb\xbfroom,area,")
    rows = list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"))))
    keys = "area", "date", "outcome", "coverage", "robot", "cause"
    assert [[row[key] for key in keys] for row in rows[1:]] == [
        ["203", "2027-03-02T17:30:00+05:30", "done", "0.9910", "anna", ""],
        [f"'{SPECIAL_NAME}", "2027-03-03T17:30:00+05:30", "done", "0.9800", "r1", ""],
        ["203", "2027-03-03T17:25:00+05:30", "missed", "0.0000", "r1", "blocked"],
    ]
    assert (
        len(run_proof(store, "--csv", "-", "--area", "203", "--since", "2027-03-03").split("\n"))
        == 3
    )


def test_names_altered_by_spreadsheets_are_escaped():
    unsafe_names = [
        "=1+1",
        "+a",
        "-a",
        "@a",
        "\ta",
        " =a",
        "\uff1da",
        "'a",
        "#N/A",
        "true",
        "007",
        "1-2",
    ]
    unsafe_names += [
        "1e3",
        "2.10",
        "1/2",
        "5%",
        "(5)",
        "$5",
        "2 PM",
        "1 a",
        "Mar 1",
        "1-sep",
        "1" * 12,
    ]
    assert [escape_cell(name) for name in unsafe_names] == [f"'{name}" for name in unsafe_names]
    safe_names = [
        "203",
        "203a",
        "203 bath",
        "2nd floor",
        "room 1",
        "May",
        "E1",
        "Küche",
        "厨房",
        "",
    ]
    assert [escape_cell(name) for name in safe_names] == safe_names


def test_image_uses_area_polygon_at_time_of_job(store, tmp_path):
    store.set_areas("212", [make_square_area("203", 5)])
    run_proof(store, "--area", "203", "--session", "1", "--picture", path := tmp_path / "203.png")
    pixels = np.array(Image.open(path).convert("RGB"))
    assert (pixels == ImageColor.getrgb(palette.CLEANED)).all(axis=2).sum() > 1000
    trace = store.load_traces("212")[3]
    assert (build_area_view(trace, 0).floor, build_area_view(trace, 0).paths) == (None, [])
    assert build_area_view(trace, 1).paths[0].tolist() == [[0, 0], [0.25, 0.5]]


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["--area", "230"], "no area '230'; the nearest names are 203"),
        (["--since", "01/02/2027"], "such as 2027-03-01"),
        (["--csv", "memory.sqlite"], "must end in .csv"),
        (["--picture", "a.png"], "needs --area"),
        (["--area", "spa", "--picture", "a.png"], "'Spa' was not part of any job"),
        (["--area", SPECIAL_NAME, "--session", "1", "--picture", "a.png"], "not part of session 1"),
    ],
)
def test_invalid_arguments_are_rejected_with_reason(store, arguments, expected_error):
    with pytest.raises(MtrlError, match=expected_error):
        run_proof(store, *arguments)


def test_report_includes_proof_and_escapes_names(store):
    page = render_report(store, ["212"])
    for expected_text in ("2027-03-02 17:30", "done, 99.1%, by anna", "missed: its door was shut"):
        assert expected_text in page
    assert page.count('<text class="name"') == 3
    assert 'class="area missed"' in page
    assert "<b>$x" not in page


@pytest.mark.parametrize("scopes", [("floor", "zone"), ("", "")])
def test_zone_jobs_are_charted_apart_from_whole_floor(scopes):
    whole_floor = make_record(1, scope=scopes[0]).summary
    zone = replace(whole_floor, scope=scopes[1], cleaned_m2=1.6, time_s=40)
    sessions = [
        whole_floor,
        zone,
        whole_floor,
        replace(zone, cleaned_m2=8),
        replace(zone, cleaned_m2=1.5),
    ]
    assert {
        title: group[0].trend for title, group in build_charts(dict(enumerate(sessions, 1))).items()
    } == {
        "Cleaning the whole floor": "first: 400 s · latest: 400 s",
        "Cleaning a zone of about 2.0 m²": "first: 40 s · latest: 40 s",
    }


def test_jobs_over_different_areas_are_compared_per_area():
    hall, bed = make_cleaned_result("hall", 0, time_s=900), make_cleaned_result("203", 0)
    jobs = (hall, bed), (replace(bed, time_s=240), make_blocked_result("204")), (bed, hall)
    charts_by_title = build_charts(
        {number: make_job_record(number, *areas).summary for number, areas in enumerate(jobs, 1)}
    )
    assert list(charts_by_title) == ["Cleaning 203, hall", "Cleaning, area by area"]
    assert charts_by_title["Cleaning, area by area"][0].trend == "first: 100% · last 2: 90%"
