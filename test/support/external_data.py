"""Access to the optional public maps and independent scoring script beside the checkout."""

import csv
import importlib.util
from pathlib import Path

import numpy as np
import pytest

SHARED_DIRECTORY = Path(__file__).resolve().parents[3] / "shared"


def load_public_map_index():
    """Return the index rows by map name, each with its YAML path under `yaml`, or skip the test."""
    index = SHARED_DIRECTORY / "maps/SOURCES.tsv"
    if not index.exists():
        pytest.skip("the public maps are not beside this checkout")
    rows = csv.DictReader(index.read_text().splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE)
    return {
        row["name"]: row | {"yaml": next((index.parent / row["name"]).glob("*.yaml"))}
        for row in rows
    }


def compute_reference_score(world_file, day, trajectory, directory):
    """Score `trajectory` with the independent script, writing a CSV file to `directory`."""
    script = SHARED_DIRECTORY / "tools/score.py"
    if not script.exists():
        pytest.skip("the referee is not beside this checkout")
    spec = importlib.util.spec_from_file_location("referee", script)
    scorer = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(scorer)
    csv_path = directory / "trajectory.csv"
    np.savetxt(csv_path, trajectory, "%.6f", ",", header="t,x,y,yaw", comments="")
    return scorer.score(world_file, day, csv_path)
