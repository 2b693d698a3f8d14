"""Tests timed objects, dirt accumulation and per-area ground truth in the simulator."""

import math
from dataclasses import replace

import numpy as np
import pytest
from wing import make_wing_areas
from wing_files import make_door_entry, write_wing

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import Access, Rules
from mtrl_ros.experiments.areas import order_round_robin
from mtrl_ros.sim.dust import DustModel
from mtrl_ros.sim.scoring import TrueDay
from mtrl_ros.sim.simulator import Simulator
from mtrl_ros.sim.world import load_world

BEFORE_201, IN_201, IN_202 = (0.75, 0.45), (0.75, 1.8), (2.25, 1.8)


def load_wing(directory, *doors, **keys):
    return load_world(write_wing(directory, days=[{"objects": list(doors)}], **keys))


def make_ground_truth(world, sim, **fields):
    return TrueDay(world, 1, sim.get_trajectory(), history=sim.history, areas=world.areas, **fields)


def test_door_is_present_only_in_its_spans_which_restart_with_each_job(tmp_path):
    sim, is_closed = Simulator(load_wing(tmp_path, make_door_entry(201, (0, 2), (4, "end"))), 1), []
    for _ in range(6):
        is_closed.append(bool(sim.scene.timed_objects))
        sim.step(0, 0, 1.0)
    assert is_closed == [True, True, False, False, True, True]
    sim.begin_job()
    sim.step(0, 0, 3.0)
    assert not sim.scene.timed_objects


@pytest.mark.parametrize("position", [IN_201, (0.18, 1.18), (0.75, 0.95), (0.75, 0.8)])
def test_door_does_not_close_until_robot_has_left(tmp_path, position):
    sim = Simulator(load_wing(tmp_path, make_door_entry(201, (1, "end"))), 1)
    sim.carry(Pose(*position))
    sim.step(0, 0, 2.0)
    assert not sim.scene.timed_objects
    sim.carry(Pose(*IN_202))
    sim.step(0, 0)
    assert sim.scene.timed_objects


def test_ground_truth_accounts_for_door_timing(tmp_path):
    world = load_wing(tmp_path, make_door_entry(201, (0, 3)), make_door_entry(202, (0, "end")))
    sim = Simulator(world, 1)
    sim.carry(Pose(*BEFORE_201, math.pi / 2))
    sim.step(0.3, 0, 2.5)
    before = make_ground_truth(world, sim)
    sim.step(0.3, 0, 3.0)
    after = make_ground_truth(world, sim)
    scores = after.compute_area_scores()
    assert sim.pose.y > 1.2 and after.compute_score().bumps == scores["hall"].bumps == 1
    gained_m2 = after.compute_score().floor_m2 - before.compute_score().floor_m2
    assert gained_m2 == pytest.approx(scores["201"].floor_m2, abs=0.1)
    assert [scores[name].open_from_s for name in ("hall", "201", "202")] == [0, 3, None]
    assert scores["202"].coverage == 0 and scores["202"].floor_m2 > 1


def test_coverage_counts_only_requested_floor_swept_with_tool_on(tmp_path):
    world = load_wing(tmp_path)
    sim = Simulator(world, 1)
    for sim.tool_on in (True, False, True):
        sim.step(0.25, 0, 2.0)
    hall = make_ground_truth(world, sim, requested_areas={"hall"}).compute_score()
    assert hall.coverage * hall.floor_m2 == pytest.approx(2 * (0.15 + math.pi * 0.15**2), rel=0.06)
    assert make_ground_truth(world, sim, requested_areas={"201"}).compute_score().coverage == 0
    crossed = replace(world, areas=make_wing_areas(hall=Rules(access=Access.CROSS)))
    whole_m2, rest_m2 = (
        make_ground_truth(variant, sim).compute_score().floor_m2 for variant in (world, crossed)
    )
    assert whole_m2 - rest_m2 == pytest.approx(hall.floor_m2)


def test_dirt_accumulates_until_collected_and_persists_between_runs(tmp_path, caplog):
    days = [{"dirt": [[*IN_202, 0.05, 3]]}, {"soiling": {"201": 0}}]
    world = load_world(write_wing(tmp_path, days, soiling={"hall": 2, "201": 1}))
    memory = tmp_path / "memory.sqlite"
    sim = Simulator(world, 1, dust=DustModel(world, memory).compute_initial_dust(1))
    sim.step(0.25, 0, 4.0)
    truth = make_ground_truth(world, sim)
    floor_m2 = {
        name: area_score.floor_m2 for name, area_score in truth.compute_area_scores().items()
    }
    collected_g = sim.read_sensors().dirt_g
    assert collected_g == pytest.approx(2 * (0.3 + math.pi * 0.15**2), rel=0.06)
    deposited_g = 2 * floor_m2["hall"] + floor_m2["201"] + 3
    assert truth.compute_dirt_left_g() == pytest.approx(deposited_g - collected_g, rel=0.01)
    DustModel(world, memory).save_remaining(1, truth.compute_dust_left())

    def sample_dirt(day):
        dust = DustModel(world, memory).compute_initial_dust(day)
        return [
            dust.sample_point(np.array(position))
            for position in ((0.8, 0.4), (2.5, 0.4), IN_201, IN_202)
        ]

    assert sample_dirt(2)[:3] == [2, 4, 1] and sample_dirt(2)[3] > 100
    assert sample_dirt(1) == [2, 2, 1, 0]  # the memory was forgotten
    next(tmp_path.glob("memory.sqlite.dirt/*")).write_bytes(b"PK\x03\x04")
    assert sample_dirt(2) == [2, 2, 0, 0] and "damaged" in caplog.text


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"fixed": [make_door_entry(201)]}, "during must list from 1 to 100 spans"),
        (
            {"fixed": [make_door_entry(201) | {"during": [0, 9]}]},
            r"during must be like \[\[0, 300\]",
        ),
        ({"fixed": [make_door_entry(201, (9, 3))]}, "a span's end must be a number from 9"),
        ({"soiling": {"209": 1}}, "'209' is not among the world's areas"),
        ({"soiling": {"201": -1}}, "soiling: 201 must be a number from 0"),
        ({"areas": "nowhere.yaml"}, "nowhere.yaml: No such file"),
    ],
)
def test_invalid_world_is_rejected(tmp_path, keys, message):
    with pytest.raises(MtrlError, match=message):
        load_world(write_wing(tmp_path, **keys))


def test_every_hotel_wing_room_is_cleanable_once_door_opens():
    world = load_world("hotel_wing")
    for day in (1, 8, 14):
        stationary_trajectory = Simulator(world, day).get_trajectory()
        scores = TrueDay(world, day, stationary_trajectory, areas=world.areas).compute_area_scores()
        assert len(scores) == 7 and min(area_score.floor_m2 for area_score in scores.values()) > 3.5
    assert not any(obj.is_present(600) for obj in world.get_objects(1) if obj.during)


def test_round_robin_resumes_with_unfinished_areas():
    results = {
        "a": ("", 1),
        "b": ("blocked", 0),
        "c": ("floor_left", 0.8),
        "d": ("time_budget", 0.4),
    }
    day = [
        {"name": name, "cause": cause, "own_coverage": coverage}
        for name, (cause, coverage) in results.items()
    ]
    assert order_round_robin("abcde", [{"areas": day}]) == tuple("bdeac")
