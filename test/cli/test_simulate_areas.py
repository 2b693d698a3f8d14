"""`mtrl simulate` with areas."""

import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner
from wing import make_wing_areas
from wing_files import make_door_entry, write_wing

from mtrl_ros.cli.app import app
from mtrl_ros.mapping.areas.files import write_areas
from mtrl_ros.memory.store import Store


def run_simulate(world, *arguments):
    directory = world.parent
    files = "--memory", directory / "memory.sqlite", "--out", directory / "out"
    return CliRunner().invoke(app, list(map(str, ("simulate", world, *files, *arguments))))


def read_days(directory):
    return json.loads((directory / "out/days.json").read_text())


def test_area_results_have_reported_outcome_and_true_coverage(tmp_path):
    world = write_wing(
        tmp_path, [{"objects": [make_door_entry(202, (0, "end"))]}], soiling={"202": 2}
    )
    result = run_simulate(world, "--no-memory", "--clean", "201-202")
    assert result.exit_code == 0, result.exception
    (day,) = read_days(tmp_path)
    cleaned, missed = day["areas"]
    assert (cleaned["name"], cleaned["outcome"]) == ("201", "done") and cleaned["coverage"] > 0.97
    assert (missed["outcome"], missed["cause"], missed["coverage"]) == ("missed", "blocked", 0)
    assert day["floor_m2"] == pytest.approx(cleaned["floor_m2"])
    assert day["dirt_left_g"] == pytest.approx(2 * missed["floor_m2"], rel=0.01)


def test_areas_option_is_stored_and_overrides_world_areas(tmp_path):
    world, areas_path = write_wing(tmp_path, soiling={"202": 2}), tmp_path / "mine.yaml"
    write_areas(areas_path, [replace(make_wing_areas()[1], name="suite")])
    failed = run_simulate(world, "--areas", areas_path, "--clean", "201")
    assert "there is no area '201'; there are suite" in str(failed.exception)
    with Store(tmp_path / "memory.sqlite") as store:
        assert not store.load_areas("wing")
    run_simulate(world, "--areas", areas_path, "--clean", "suite", "--time-budget", 5)
    run_simulate(world, "--clean", "suite", "--time-budget", 5)
    first, second = read_days(tmp_path)
    assert [area["name"] for area in second["areas"]] == ["suite"]
    assert second["dirt_left_g"] == pytest.approx(2 * first["dirt_left_g"], rel=0.01)
