"""Tests loading, validating and furnishing world files."""

from datetime import datetime

import numpy as np
import pytest
from factories import corrupt_bytes, write_map
from hypothesis import given, settings
from hypothesis import strategies as st

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.robot import Robot
from mtrl_ros.sim.objects import Box, DirtPile, Disc, WorldObject
from mtrl_ros.sim.scoring import score_trajectory
from mtrl_ros.sim.simulator import Simulator
from mtrl_ros.sim.world import find_bundled_worlds, load_world

WORLD = """\
name: 010
robot_map: room.yaml
dock: [0.5, 0.5, 0]
places: {no: [2.5, 1.5], 212: [1, 1]}
fixed:
- &desk {kind: tall, box: [2, 0.3, 1, 5e-1, 0]}
- {kind: Slow, disc: [1, 1, 0.4], speed: 0.5}
days:
- objects: [{<<: *desk, kind: low}]
  dirt: [[1, 1, 0.3, 2]]
- errand: no
- starts: 2027-03-01 22:30
"""


def write_world(directory, text=WORLD):
    write_map(directory)
    (directory / "world.yaml").write_text(text)
    return directory / "world.yaml"


def test_world_file_is_parsed(tmp_path):
    world = load_world(write_world(tmp_path))
    desk = Box(2, 0.3, 1, 0.5, 0)
    assert (world.name, world.dock) == ("010", Pose(0.5, 0.5, 0))
    assert world.places == {"no": (2.5, 1.5), "212": (1, 1)}
    assert world.fixed == (WorldObject("tall", desk), WorldObject("slow", Disc(1, 1, 0.4), 0.5))
    assert world.get_day(1).objects == (WorldObject("low", desk),)
    assert world.get_day(4).dirt == (DirtPile(1, 1, 0.3, 2),)
    assert [world.get_day(day).errand for day in (1, 2, 3, 5)] == [None, "no", None, "no"]
    assert [world.get_day(day).starts for day in (2, 3)] == [None, datetime(2027, 3, 1, 22, 30)]


def test_bundled_worlds_load_by_name():
    days = {name: len(load_world(name).days) for name in find_bundled_worlds()}
    assert days.items() >= {"hotel_room": 20, "hotel_suite": 20, "hotel_ring": 30}.items()
    with pytest.raises(MtrlError, match=r"no such file; the bundled worlds are .*hotel_room"):
        load_world("hotel_rom")


def test_bare_map_starts_in_open_space_unless_start_is_given(tmp_path):
    path = write_map(tmp_path)
    world = load_world(path)
    assert world.build_scene(1).compute_clearance_m(np.array([world.dock[:2]]))[0] > 0.9
    assert load_world(path, start=Pose(1, 1, 2)).dock == (1, 1, 2)
    with pytest.raises(MtrlError, match="not on the map's free floor"):
        load_world(path, start=Pose(9, 9, 0))
    with pytest.raises(MtrlError, match=r"0\.10 m from an obstacle"):
        Simulator(load_world(path, start=Pose(0.1, 1, 0)), 1)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("fixed:", "fixd:", "unknown key 'fixd'"),
        ("kind: Slow", "kind: wet", "fixed, entry 2: kind must be one of"),
        (", speed: 0.5", "", "slow floor needs a speed"),
        ("0.4]", "-1]", "disc radius must be a number"),
        ("0.3, 2]", "0.3]", "day 1: dirt must be"),
        ("errand: no", "errand: spa", "day 2: the errand's goal 'spa' is not among"),
        ("22:30", "22:30+01:00", "day 3: starts must be a local time"),
        ("2027-03-01", "01/03/2027", "day 3: starts must be a local time"),
        ("room.yaml", "gone.yaml", "gone.yaml: No such file"),
        ("010", "x" * 201, "limit of 200 characters"),
        ("errand: no\n", "{}\n" + "-\n" * 10_000, "from 1 to 10,000 days"),
        ("errand: no\n", "&a {dirt: [" + "[1,1,1,1]," * 900 + "]}\n" + "- *a\n" * 900, "100,000"),
    ],
    ids=lambda value: value[:12],
)
def test_invalid_world_error_names_field(tmp_path, old, new, cause):
    with pytest.raises(MtrlError, match=f"world.yaml: .*{cause}"):
        load_world(write_world(tmp_path, WORLD.replace(old, new)))


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.randoms())
def test_corrupt_world_runs_or_raises_one_line_error(tmp_path_factory, rng):
    path = write_world(tmp_path_factory.getbasetemp())
    path.write_bytes(corrupt_bytes(WORLD.encode(), rng))
    try:
        simulator = Simulator(load_world(path), 1)
    except MtrlError as error:
        assert "\n" not in str(error)
    else:
        simulator.step(0.3, 0.1)
        assert np.isfinite([*simulator.pose, simulator.read_sensors().dirt_g]).all()


@pytest.mark.parametrize("source", ["hotel_room", "bare", "cramped"])
def test_generated_furniture_varies_by_day_and_blocks_no_floor(tmp_path, source):
    resolution = {"bare": 0.1, "cramped": 0.038}.get(source)
    source = write_map(tmp_path, resolution=resolution) if resolution else source
    plain, world = load_world(source), load_world(source, furnish=True, seed=3)
    assert world.days == load_world(source, furnish=True, seed=3).days
    assert world.days != load_world(source, furnish=True, seed=4).days
    added = [world.get_day(day).objects[len(plain.get_day(day).objects) :] for day in range(1, 21)]
    assert len({objects for objects in added if objects}) > 10
    for day in range(1, 21, 4):
        stationary_trajectory = Simulator(world, day).get_trajectory()
        floors = [
            score_trajectory(variant, day, stationary_trajectory, Robot()).floor_m2
            for variant in (world, plain)
        ]
        assert floors[0] > floors[1] - 0.6 * len(added[day - 1]) - 1e-9
        assert world.get_day(day).dirt
