"""`mtrl bench areas`."""

import json

import pytest
from typer.testing import CliRunner
from wing_files import make_door_entry, write_wing

from mtrl_ros.cli.app import app


@pytest.mark.long
def test_compared_jobs_use_same_doors_and_budget(tmp_path):
    world = write_wing(
        tmp_path, [{"objects": [make_door_entry(202, (0, "end"))]}], soiling={"201": 1}
    )
    arguments = "bench", "areas", "--world", world, "--quick", "--jobs", 1, "--out", tmp_path / "b"
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, result.exception
    assert {path.name for path in (tmp_path / "b").iterdir()} == {"results.json", "tables.md"}
    runs = json.loads((tmp_path / "b/results.json").read_text())["areas"]["wing"]
    (job,), (plain,), (_, full) = runs["all areas"], runs["plain"], runs["doors open"]
    assert (
        job["floor_m2"] == pytest.approx(plain["floor_m2"]) and job["floor_m2"] < full["floor_m2"]
    )
    assert max(day["time_s"] for day in runs["due"] + runs["in turn"]) < 0.6 * full["time_s"]
    assert "| 2 of 2 |" in (tmp_path / "b/tables.md").read_text()
