"""Two short days in a real Gazebo, where one is installed."""

import json

import numpy as np
import pytest
from launch_process import LaunchProcess
from PIL import Image
from small_worlds import write_world

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.sim.gazebo.install import find_gazebo


@pytest.mark.long
def test_errands_encounter_moved_obstacle_and_slow_floor(tmp_path):
    try:
        find_gazebo()
    except MtrlError as error:
        pytest.skip(str(error))
    shoe = {"kind": "low", "disc": [1.5, 0.5, 0.08]}
    rug = {"kind": "slow", "box": [1.5, 1.0, 1.0, 2.0, 0], "speed": 0.5}
    days = [{"errand": "door", "objects": [shoe]}, {"errand": "door", "objects": [rug]}]
    arguments = {"world": write_world(tmp_path, days), "days": 2, "sim": "gazebo", "window": False}
    with LaunchProcess(tmp_path, "hotel_clean", **arguments) as launch:
        assert launch.wait_for_exit() == 0

    first, second = json.loads((tmp_path / "out/days.json").read_text())
    assert (first["outcome"], second["outcome"]) == ("done", "done")
    assert first["bumps"] > 0 == second["bumps"]
    t, x, y, _ = np.loadtxt(tmp_path / "out/day_002.csv", delimiter=",", skiprows=1).T
    assert np.hypot(x[[0, -1]] - (0.5, 2.5), y[[0, -1]] - 0.5).max() < 0.1
    speeds_m_s = np.hypot(np.diff(x), np.diff(y)) / np.diff(t)
    assert speeds_m_s[abs(x[1:] - 1.5) < 0.3].max() < 0.16 < speeds_m_s.max()
    images = [Image.open(tmp_path / f"out/day_00{day}_gazebo.png").tobytes() for day in (1, 2)]
    assert images[0] != images[1]
