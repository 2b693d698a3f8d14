"""Tests the warm-up: compiling a Numba kernel during a job would stall the robot for seconds."""

import subprocess
import sys
from pathlib import Path

JOBS_SCRIPT = """
import sys
from dataclasses import replace
from pathlib import Path

from rooms import make_box, make_room

from mtrl_ros.common.records.drive import DriveStatus
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.memory.store import Store
from mtrl_ros.planning import warmup as planning
from mtrl_ros.mapping import warmup as belief
from mtrl_ros.mapping.perception import Perception, PerceptionSettings
from mtrl_ros.sim.hardware.lidar import Lidar
from mtrl_ros.sim.run import play
from mtrl_ros.sim.simulator import Simulator
from mtrl_ros.sim.objects import Day


def list_compiled_kernels():
    return {
        (f"{module}.{name}", len(kernel.signatures))
        for module in list(sys.modules)
        if module.startswith("mtrl_ros") and not module.startswith("mtrl_ros.sim")
        for name, kernel in vars(sys.modules[module]).items()
        if not isinstance(kernel, type) and getattr(kernel, "signatures", None)
    }


def run_perception():
    # Perception without a planner, as in the grid node. The robot bumps a low obstacle in a
    # narrow passage, turns, is kidnapped, and then its lidar fails.
    world = make_room(3.0, 0.7, days=[(make_box("low", 1.5, 0.1, 0.2, 0.2),)])
    sim = Simulator(world, 1, lidar=Lidar(lidar_sweep="forward", lidar_blind_from_s=14.0))
    sim.pose = sim.pose._replace(y=0.3)
    perception = Perception(PerceptionSettings(), world.floor_map)
    for tick in range(150):
        sim.step(*((0.3, 0.0) if tick < 50 else (0.0, 1.0 * (tick < 70))))
        if tick == 80:
            sim.carry(sim.pose._replace(x=0.3, yaw=1.0))
        readings = sim.read_sensors()
        perception.on_odometry(readings.odometry)
        perception.on_scan(readings.scan)
        for bump in readings.bumps:
            perception.on_bump(bump)
        perception.on_status(DriveStatus(commanded_m_s=0.3))
        perception.process_scan(lambda *_: readings.localised)
        if tick == 3:
            perception.begin_stage(world.floor_map, None, Priors())


belief.warm_up()
before = list_compiled_kernels()
run_perception()
print(*list_compiled_kernels() - before)
planning.warm_up()
before = list_compiled_kernels()
objects = make_box("low", 1.5, 1.0, 0.3, 0.3), make_box("tall", 2.2, 0.5, 0.1, 1.0)
world = make_room(3.0, 2.0, days=[objects] * 2)
errand = Day(world.days[0].objects, errand="far")
world = replace(world, places={"far": (2.7, 0.4)}, days=(*world.days, errand, errand))
with Store(Path(sys.argv[1])) as store:
    outcomes = [day.summary.outcome.value for day in play(world, 4, store)]
    print(*outcomes, *list_compiled_kernels() - before)
# A door that is not visible from the start, with a detour around it.
ring = make_room(6.0, 4.0, mapped=[make_box("tall", 3.0, 2.0, 4.2, 2.2)])
door = Day((make_box("tall", 5.55, 2.6, 0.9, 0.06),), errand="far")
ring = replace(ring, name="ring", places={"far": (5.5, 3.2)}, days=(door,))
with Store(Path(sys.argv[1])) as store:
    outcomes = [day.summary.outcome.value for day in play(ring, 2, store)]
    print(*outcomes, *list_compiled_kernels() - before)
    assert store.recall("ring").choices[0]
"""


def test_no_kernel_compiles_after_warm_up(tmp_path):
    command = [sys.executable, "-c", JOBS_SCRIPT, tmp_path / "memory.sqlite"]
    result = subprocess.run(
        command, cwd=Path(__file__).parents[1] / "support", capture_output=True, text=True
    )
    assert result.stdout.split() == ["done"] * 6 and not result.returncode, result.stderr
