"""Tests area jobs through the nodes, in a world with timed doors and persistent dirt."""

import json

import pytest
from ros_rig import Clean, Rig, wait_until
from wing_files import make_door_entry, write_wing

from mtrl_ros.memory.store import Store
from mtrl_ros.sim.dust import DustModel
from mtrl_ros.sim.world import load_world


def test_room_is_cleaned_after_its_door_opens(tmp_path):
    day = {"starts": "2027-03-01 09:30", "objects": [make_door_entry(201, (0, 15))]}
    path = write_wing(tmp_path, [day], soiling={"hall": 1, "201": 1})
    with Rig(tmp_path, world=path, days=1, simulated=True, clean="201,202") as rig:
        assert rig.processes["sim"].wait(300) == 0
    (played,) = json.loads((tmp_path / "out/days.json").read_text())
    _, area = played["areas"]
    assert (area["name"], area["outcome"]) == ("201", "done") and area["coverage"] > 0.96
    assert area["open_from_s"] == pytest.approx(15, abs=1)
    assert played["dirt_g"] > area["floor_m2"] * 0.96

    world, memory = load_world(path), tmp_path / "memory.sqlite"
    with Store(memory) as store:
        assert (
            15 < store.load_summaries("wing")[0].areas[0].ended_at - world.get_start_time(1) < 200
        )
    dust = DustModel(world, memory).compute_initial_dust(2)
    # The hall was only crossed.
    assert (dust.sample_point((0.75, 1.6)), dust.sample_point((2.85, 0.2))) == (1, 2)


@pytest.mark.long
def test_interactive_simulation_loads_areas_and_restarts_door_timing_per_job(tmp_path):
    path = write_wing(tmp_path, [{"objects": [make_door_entry(201, (0, 10))]}])
    with Rig(tmp_path, world=path, speed=1.0) as rig:
        wait_until(lambda: rig.state and not rig.state.waiting_for, "the robot", 300)
        with Store(tmp_path / "memory.sqlite") as store:
            assert [area.name for area in store.load_areas("cell")] == ["hall", "201", "202"]
        rig.wait_until_ready()
        for _ in range(2):
            idle_s = rig.wait_for_state("idle").time_s
            wait_until(lambda idle_s=idle_s: rig.state.time_s > idle_s + 11, "the span to pass")
            rig.trajectory.clear()
            handle = rig.send_goal(Clean, areas=["201", "202"], in_order=True)
            wait_until(
                lambda: rig.trajectory and rig.trajectory[-1].y > 0.9, "the robot to enter", 200
            )
            assert rig.trajectory[-1].x > 1.5  # 202, as 201 was closed
            rig.call_service("return_to_dock")
            rig.wait_for_result(handle)
