"""The sim node: the built-in simulator, on the same topics as a real robot.

With `speed` 0 it runs in lockstep during a job: it steps as soon as the driver has responded to the
last step and the planner to the last scan. Otherwise its clock runs freely.
"""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np
from geometry_msgs.msg import Twist, TwistStamped
from mtrl_interfaces import msg
from mtrl_interfaces.srv import Disturb
from std_msgs.msg import Bool

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import parse_number, quote_value
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import UNKNOWN
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.drive import MIN_COMMAND_PERIOD_S
from mtrl_ros.common.robot import Robot
from mtrl_ros.parameters.options import RunSettings, SimRealismOptions
from mtrl_ros.parameters.profile import Profile
from mtrl_ros.ros.base_node import LATCHED_QOS, BaseNode, spin_node
from mtrl_ros.ros.sim.dock import SimDock
from mtrl_ros.ros.sim.pacing import LockstepPacer
from mtrl_ros.ros.sim.scenario_runner import RosScenarioRunner
from mtrl_ros.ros.sim.sensors import SimSensors
from mtrl_ros.sensors.camera import CameraSettings
from mtrl_ros.sim.dock_placement import install_dock
from mtrl_ros.sim.hardware.base import BaseSettings
from mtrl_ros.sim.hardware.camera import DepthCameraSettings
from mtrl_ros.sim.hardware.lidar import Lidar
from mtrl_ros.sim.hardware.localiser import AmclSettings
from mtrl_ros.sim.history import EventHistory
from mtrl_ros.sim.objects import Disc, WorldObject
from mtrl_ros.sim.simulator import BatterySettings, Simulator

_START_TIME_S = 200.0  # keeps stamps positive under clock skew
_LOCKSTEP_TIMEOUT_S = 2.0  # afterwards it runs in real time until the nodes respond again
_SLAM_RANGE_M, _SLAM_PERIOD_S = 1.5, 5.0


class SimNode(BaseNode):
    """Steps a `Simulator`, and publishes its readings."""

    def __init__(self) -> None:
        super().__init__("sim")
        self._run_settings, self._realism = (
            self.declare_settings(RunSettings),
            self.declare_settings(SimRealismOptions),
        )
        self._robot, self._lidar = self.declare_settings(Robot), self.declare_settings(Lidar)
        self._base, self._amcl = (
            self.declare_settings(BaseSettings),
            self.declare_settings(AmclSettings),
        )
        self._battery, profile = (
            self.declare_settings(BatterySettings),
            self.declare_settings(Profile),
        )
        cameras, camera = (
            self.declare_settings(CameraSettings),
            self.declare_settings(DepthCameraSettings),
        )
        self._camera = camera if cameras.cloud_topic_names else None
        world, has_dock = self._run_settings.load_world(), profile.docking == "irobot"
        self._world = install_dock(world, self._robot) if has_dock else world
        self._sim = self._create_simulator(1, _START_TIME_S)
        self._sensors = SimSensors(self)
        self._velocity, self._commanded_s = (0.0, 0.0), -math.inf
        self._pacer = LockstepPacer()
        self._in_lockstep = self._is_jammed = self._tool_on = False
        self._stepped_s = 0.0
        self._person: WorldObject | None = None

        self._dock = SimDock(self, lambda: self._sim.docking_client) if has_dock else None
        is_stamped = profile.cmd_vel_type == "TwistStamped"
        self.create_subscription(
            TwistStamped if is_stamped else Twist, "cmd_vel", self._on_command, 10
        )
        self.create_subscription(Bool, "tool", self._on_tool, LATCHED_QOS)
        if not self._run_settings.speed:
            self.create_subscription(msg.Progress, "planner/progress", self._on_progress, 1)
        self.add_service(Disturb, "~/disturb", self._on_disturb)
        self._runner = RosScenarioRunner(self, self._world, self._run_settings, self)
        self._mapped_mask = np.zeros(self._world.floor_map.cells.shape, bool)
        self._mapped_s = -math.inf
        self._update_slam_map()
        self.create_wall_timer(self._base.step_s / (self._run_settings.speed or 1), self._on_timer)

    def get_diagnostics(self) -> dict[str, object]:
        x, y, yaw = self._sim.pose
        return {"x": x, "y": y, "yaw": yaw, "fallen": self._sim.has_fallen}

    @property
    def time_s(self) -> float:
        return self._sim.time_s

    @property
    def history(self) -> EventHistory:
        return self._sim.history

    def reset_day(self, day: int, dust: Raster | None) -> None:
        """Replace the simulator with one for `day` and `dust`, keeping its clock."""
        self._sim = self._create_simulator(day, self._sim.time_s, dust)
        self._velocity, self._person = (0.0, 0.0), None

    def begin_job(self) -> None:
        self._sim.begin_job()

    def get_trajectory(self) -> Floats:
        return self._sim.get_trajectory()

    def _create_simulator(
        self, day: int, start_time_s: float, dust: Raster | None = None
    ) -> Simulator:
        simulator = Simulator(
            self._world,
            day,
            self._robot,
            seed=self._run_settings.seed,
            pose_noise_m=self._realism.pose_noise_m,
            lidar=self._lidar,
            base=self._base,
            amcl=self._amcl,
            battery=self._battery,
            camera=self._camera,
            start_time_s=start_time_s,
            dust=dust,
        )
        simulator.read_sensors()  # discard a scan due now, which has already been published
        return simulator

    def _is_working(self) -> bool:
        state = self._runner.state
        return state is not None and state.state == state.WORKING

    def _on_command(self, message: Any) -> None:
        if self._in_lockstep and self._pacer.has_driver_responded:
            return  # ignore the zero that the driver sends while the clock is paused
        twist = getattr(message, "twist", message)
        self._velocity, self._commanded_s = (twist.linear.x, twist.angular.z), self.time_s
        self._pacer.has_driver_responded = True
        self._step_if_ready()

    def _on_progress(self, message: Any) -> None:
        self._pacer.on_planner_response(message.time_s)
        self._step_if_ready()

    def _step_if_ready(self) -> None:
        if self._pacer.is_ready and self._is_working():
            self._in_lockstep = True
            self._run_steps(math.ceil(MIN_COMMAND_PERIOD_S * self._base.odom_hz))

    def _on_tool(self, message: Any) -> None:
        self._tool_on = message.data

    def _on_timer(self) -> None:
        is_overdue = time.monotonic() > self._stepped_s + _LOCKSTEP_TIMEOUT_S
        if is_overdue or not (self._in_lockstep and self._is_working()):
            self._in_lockstep = False
            self._pacer.leave_lockstep()
            self._run_steps(1)
        else:
            self._pacer.accept_late_response()
            self._step_if_ready()

    def _run_steps(self, step_count: int) -> None:
        scan_count = sum(self._step_simulator() for _ in range(step_count))
        # The planner stamps its response with its own estimate of the middle of the sweep.
        self._pacer.on_step(
            self._sim.mid_sweep_s - 0.5 / self._lidar.scan_hz if scan_count else None
        )
        self._stepped_s = time.monotonic()

    def _step_simulator(self) -> bool:
        """Take one step, publish its readings, and return whether they include a scan."""
        timeout_s = self._realism.command_timeout_s or math.inf
        is_stopped = self._is_jammed or self.time_s - self._commanded_s > timeout_s
        self._sim.tool_on = self._tool_on
        speed_m_s, turn_rad_s = (0.0, 0.0) if is_stopped else self._velocity
        self._sim.step(speed_m_s, turn_rad_s, self._base.step_s)
        if self._dock:
            self._dock.publish_status()
        self._sensors.publish_readings(readings := self._sim.read_sensors())
        self._update_slam_map()
        return readings.scan is not None

    def _update_slam_map(self) -> None:
        """Emulate SLAM: publish the cells that have been near the robot, cropped to fit."""
        if self._realism.localiser != "slam" or self.time_s < self._mapped_s + _SLAM_PERIOD_S:
            return
        full_map, self._mapped_s = self._world.floor_map, self.time_s
        centres = full_map.compute_centres(*np.indices(full_map.cells.shape))
        self._mapped_mask |= np.linalg.norm(centres - self._sim.pose[:2], axis=-1) < _SLAM_RANGE_M
        cells = np.where(self._mapped_mask, full_map.cells, UNKNOWN).astype(np.int8)
        self._runner.publish_map(replace(full_map, cells=cells).crop())

    def _on_disturb(self, request: Any, _: Any) -> None:
        x, y, value = (parse_number(getattr(request, name), name) for name in ("x", "y", "value"))
        if request.event == request.PERSON:
            if self._person:
                self._sim.remove_object(self._person)
            self._person = WorldObject("tall", Disc(x, y, value)) if value > 0 else None
            if self._person:
                self._sim.add_object(self._person)
        elif request.event == request.CLIFF:
            self._sim.add_object(
                WorldObject("cliff", Disc(x, y, parse_number(value, "the radius", low=0)))
            )
        elif request.event == request.JUMP:
            self._sim.jump(Pose(x, y, value))
        elif request.event == request.CARRY:
            self._sim.carry(Pose(x, y, value))
        elif request.event == request.BATTERY:
            self._sim.battery = parse_number(value, "the charge", 0, 1)
        elif request.event == request.JAM:
            self._is_jammed = bool(value)
        elif request.event == request.MUTE:
            self._sensors.muted_topic = request.topic
        else:
            raise MtrlError(f"there is no event {quote_value(request.event)}")


def main() -> None:
    spin_node(SimNode)


if __name__ == "__main__":
    main()
