"""The `mtrl simulate` command."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from external_data import compute_reference_score
from factories import write_map
from small_worlds import SHOE, write_world
from typer.testing import CliRunner

from mtrl_ros.cli.app import app
from mtrl_ros.common.errors import MtrlError


def run_simulate(directory, world, *options):
    files = "--memory", directory / "memory.sqlite", "--out", directory / "out"
    return CliRunner().invoke(app, ["simulate", *map(str, (world, *files, *options))])


def read_days(directory):
    return json.loads((directory / "out/days.json").read_text())


def test_second_run_continues_and_cycles_world_days(tmp_path):
    world = write_world(tmp_path, days=[{"objects": [SHOE]}, {"errand": "door"}])
    assert "day 2: done" in run_simulate(tmp_path, world, "--days", 2).output
    assert run_simulate(tmp_path, world).exit_code == 0
    assert [(day["day"], day["world_day"]) for day in read_days(tmp_path)] == [
        (1, 1),
        (2, 2),
        (3, 1),
    ]
    assert (tmp_path / "out/day_003.png").exists()
    csv_path = tmp_path / "out/day_003.csv"
    assert csv_path.read_text().startswith("t,x,y,yaw\n0.000000,0.500000,")
    score = compute_reference_score(
        world, 1, np.loadtxt(csv_path, delimiter=",", skiprows=1), tmp_path
    )
    assert score["violations"] == []
    assert score["coverage"] == pytest.approx(read_days(tmp_path)[2]["coverage"], abs=0.01)


def test_bare_map_runs_with_time_budget_and_no_memory(tmp_path):
    options = "--start", 1, 1, -2, "--time-budget", 30, "--no-memory"
    assert run_simulate(tmp_path, write_map(tmp_path), *options).exit_code == 0
    (day,) = read_days(tmp_path)
    assert day["outcome"] == "partial"
    assert day["time_s"] <= 30
    assert day["end_error_m"] < 0.1
    assert not (tmp_path / "memory.sqlite").exists()


def test_failed_day_is_written_and_sets_exit_code(tmp_path):
    wall = {"kind": "tall", "box": [1.8, 1.0, 0.1, 2.0, 0]}
    result = run_simulate(tmp_path, write_world(tmp_path, days=[{"errand": "door"}], fixed=[wall]))
    assert result.exit_code == 1
    assert "unreachable" in read_days(tmp_path)[0]["reason"]


def test_option_overrides_params_file_and_profile(tmp_path):
    params_path = tmp_path / "p.yaml"
    params_path.write_text(
        "/**: {ros__parameters: {days: 2, time_budget_s: 500, max_speed_m_s: 0.1}}"
    )
    options = "--profile", "turtlebot3_burger", "--params-file", params_path, "--time-budget", 15
    run_simulate(tmp_path, write_world(tmp_path), *options)
    assert len(read_days(tmp_path)) == 2
    day = read_days(tmp_path)[0]
    assert day["time_s"] < 30
    assert day["bound_s"] == pytest.approx(day["floor_m2"] / (0.178 * 0.1), rel=0.01)


@pytest.mark.parametrize(
    "options",
    [
        ("--days", 0),
        ("--pose-noise", "nan"),
        ("--time-budget", -1),
        ("--start", 0.05, 1, 0),
        ("--profile", "roomba"),
        ("--params-file", "gone.yaml"),
        ("--profile", "turtlebot3_waffle_pi", "--start", 0.2, 1, 0),
    ],
)
def test_invalid_options_are_rejected_before_writing(tmp_path, options):
    assert isinstance(run_simulate(tmp_path, write_world(tmp_path), *options).exception, MtrlError)
    assert not (tmp_path / "memory.sqlite").exists()
    assert not (tmp_path / "out").exists()


def test_version_matches_package_manifest():
    manifest = ElementTree.parse(Path(__file__).parents[2] / "package.xml")
    assert (
        CliRunner().invoke(app, ["--version"]).output
        == f"mtrl_ros {manifest.findtext('version')}\n"
    )
