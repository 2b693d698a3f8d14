"""A seeded, deterministic simulator of a differential-drive robot and its sensors."""

import math
import weakref
from collections import deque
from dataclasses import dataclass
from itertools import compress

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import parse_number
from mtrl_ros.common.geometry import Pose, wrap_angle
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.sensing import Bump, Odometry, Scan
from mtrl_ros.common.robot import Robot
from mtrl_ros.common.settings import Settings, setting
from mtrl_ros.sim.dirt import CELL_M, SweepTracker
from mtrl_ros.sim.hardware.base import BaseSettings
from mtrl_ros.sim.hardware.camera import DepthCameraSettings, DepthImage, SimulatedCamera
from mtrl_ros.sim.hardware.docking import SimulatedDockingClient
from mtrl_ros.sim.hardware.lidar import Lidar
from mtrl_ros.sim.hardware.localiser import AmclSettings, SimulatedLocaliser
from mtrl_ros.sim.hardware.reflex import Reflex
from mtrl_ros.sim.hardware.scanner import SimulatedLidar
from mtrl_ros.sim.hardware.trajectory import TrajectoryBuffer
from mtrl_ros.sim.history import EventHistory
from mtrl_ros.sim.object_scheduler import ObjectScheduler
from mtrl_ros.sim.objects import WorldObject
from mtrl_ros.sim.scene import ZONE_BEARINGS_RAD
from mtrl_ros.sim.world import World

MAX_STEP_S = 0.1
_CHARGING_RADIUS_M = 0.15
_DRIFT_PER_NOISE = 0.2  # Odometry error after a metre or a radian, as a multiple of the pose noise.
_IDEAL_BASE, _NO_AMCL = BaseSettings(), AmclSettings()


@dataclass(frozen=True)
class BatterySettings(Settings):
    """The simulated battery's initial charge, and its discharge and charge times."""

    battery_start: float = setting(1.0, "Battery's initial charge, 0 to 1", within=(0.0, 1.0))
    battery_life_s: float = setting(86_400.0, "Battery's discharge time", within=(1.0, 1e9))
    battery_charge_s: float = setting(
        3_600.0, "Battery's charge time from empty to full at the dock", within=(1.0, 1e9)
    )


@dataclass(frozen=True)
class SensorReadings:
    """What the simulated robot's sensors report at one step."""

    time_s: float
    ranges_m: Floats | None  # Raw ranges, evenly spaced over the full circle from ANGLE_MIN_RAD.
    scan: Scan | None  # Like `ranges_m`, None if no sweep was delivered since the last reading.
    odometry: Odometry  # Its origin is the robot's start pose.
    localised: Pose
    bumps: list[Bump]
    dirt_g: float  # since the last reading
    battery: float
    charging: bool
    image: DepthImage | None = None


class Simulator:
    """Enforces the robot's limits on every command. On contact the body stops without sliding."""

    def __init__(
        self,
        world: World,
        day: int,
        robot: Robot = Robot(),
        *,
        seed: int = 0,
        pose_noise_m: float = 0.0,
        lidar: Lidar = Lidar(),
        base: BaseSettings = _IDEAL_BASE,
        amcl: AmclSettings = _NO_AMCL,
        battery: BatterySettings = BatterySettings(),
        has_bumper: bool = True,
        camera: DepthCameraSettings | None = None,
        start_time_s: float = 0.0,
        dust: Raster | None = None,
    ) -> None:
        self.pose = Pose(float(world.dock.x), float(world.dock.y), wrap_angle(world.dock.yaw))
        self.battery = battery.battery_start
        self.tool_on = True
        self.has_fallen = False  # its centre went over a cliff
        self.mid_sweep_s = start_time_s  # the true time of the middle of the last sweep read
        self.scene = world.build_scene(day)
        clearance_m = self.scene.compute_clearance_m(np.array([self.pose[:2]]))[0]
        self._body_radius_m = robot.body.circumscribed_radius_m  # `Scene` moves a disc.
        if clearance_m < self._body_radius_m - 0.005:
            raise MtrlError(
                f"the dock at ({self.pose.x:g}, {self.pose.y:g}) is "
                f"{max(clearance_m, 0):.2f} m from an "
                f"obstacle on day {day}, and the robot's radius is {self._body_radius_m:g} m"
            )
        self._robot = robot
        self._lidar = lidar
        self._battery_settings = battery
        self._dock = self.pose
        self._base, self._has_bumper = base, has_bumper
        self._reflex = Reflex(base.bump_reflex_m) if base.bump_reflex_m else None
        # The base's docking actions. They need a world from `install_dock`.
        simulator = weakref.proxy(self)  # a reference cycle would keep each day's arrays alive
        self.docking_client = SimulatedDockingClient(self.pose, lambda: simulator.pose)
        self._rng = np.random.default_rng((abs(seed), day))
        self._start_time_s, self._elapsed_s = start_time_s, 0.0
        self._drive_m_s = self._speed_m_s = self._turn_rad_s = self._dirt_g = 0.0
        self._sweeper = SweepTracker(
            world.build_window(CELL_M), robot.tool.width_m, world.get_day(day).dirt, dust
        )
        self.history = EventHistory(dust)
        self._trajectory = TrajectoryBuffer(start_time_s, self.pose)
        self._scanner = SimulatedLidar(lidar, start_time_s, self._rng)
        self._camera = camera and SimulatedCamera(camera, start_time_s, self._rng.spawn(1)[0])
        noise_m = parse_number(pose_noise_m, "the pose noise", 0, 1)
        self._localiser = SimulatedLocaliser(self.pose, amcl, noise_m, self._rng)
        self._odom, self._slip = Pose(), _DRIFT_PER_NOISE * noise_m + base.odom_slip
        self._command = 0.0, 0.0
        # Due time and command.
        self._pending_commands: deque[tuple[float, tuple[float, float]]] = deque()
        self._zone_poses = [
            Pose(*robot.body.compute_boundary_point(bearing), bearing)
            for bearing in ZONE_BEARINGS_RAD
        ]
        self._scheduler = ObjectScheduler(world, day, self._body_radius_m)
        self.begin_job()

    @property
    def time_s(self) -> float:
        return self._start_time_s + self._elapsed_s

    def get_trajectory(self) -> Floats:
        """Return the true pose after every step, as rows of t, x, y and yaw."""
        return self._trajectory.to_array()

    def begin_job(self) -> None:
        """Restart the schedule of the day's timed objects, such as doors."""
        self._job_began_s = self._elapsed_s
        self._update_timed_objects()

    def add_object(self, obj: WorldObject) -> None:
        """Add `obj` to the scene."""
        self.scene = self.scene.with_objects(obj)

    def remove_object(self, obj: WorldObject) -> None:
        """Remove `obj` from the scene."""
        self.scene = self.scene.without_object(obj)

    def jump(self, error: Pose) -> None:
        """Offset the localiser by `error` in x, y and yaw from now on. `Pose()` resets it."""
        self._localiser.set_offset(error)

    def carry(self, pose: Pose) -> None:
        """Kidnap the robot to `pose`. Neither the odometry nor the localiser registers the move."""
        new = Pose(float(pose.x), float(pose.y), wrap_angle(pose.yaw))
        self._localiser.on_kidnapped(self.pose, new)
        self.pose = new

    def step(self, speed_m_s: float, turn_rad_s: float, dt_s: float = MAX_STEP_S) -> None:
        """Command `speed_m_s` and `turn_rad_s`, and advance by `dt_s`. Non-finite input stops."""
        if not math.isfinite(speed_m_s + turn_rad_s):
            speed_m_s = turn_rad_s = 0.0
        due_s = self._elapsed_s + self._base.command_lag_s
        self._pending_commands.append((due_s, (float(speed_m_s), float(turn_rad_s))))
        is_disabled = self.has_fallen or self.battery <= 0
        steps = math.ceil(dt_s / MAX_STEP_S - 1e-6)
        for _ in range(steps):
            # Just short of the step's middle, so that rounding never decides a tie.
            while (
                self._pending_commands
                and self._pending_commands[0][0] < self._elapsed_s + 0.499 * dt_s / steps
            ):
                self._command = self._pending_commands.popleft()[1]
            velocity = (0.0, 0.0) if is_disabled else self._select_velocity(dt_s / steps)
            self._update_velocity(*velocity, dt_s / steps)
            self._integrate_motion(dt_s / steps)

    def read_sensors(self) -> SensorReadings:
        """Return the sensors' readings at the current time."""
        now_s, base, ranges_m, scan = self.time_s, self._base, None, None
        if sweep := self._scanner.capture_sweep(self.scene, self._trajectory, now_s, self.pose):
            ranges_m, scan = sweep.ranges_m, self._lidar.build_scan(sweep.end_s, sweep.ranges_m)
            self.mid_sweep_s = sweep.end_s - self._lidar.sweep_s / 2
            if not sweep.blind:
                self._localiser.on_scan(self.pose, self._odom)
        dirt_g, self._dirt_g = self._dirt_g, 0.0
        return SensorReadings(
            now_s,
            ranges_m,
            scan,
            Odometry(
                now_s, self._odom, *base.apply_odometry_bias(self._speed_m_s, self._turn_rad_s)
            ),
            self._localiser.estimate_pose(self.pose, self._odom),
            self._read_bumps() if self._has_bumper else [],
            dirt_g,
            self.battery,
            self._is_charging(),
            self._camera.capture_image(self.scene, now_s, self.pose) if self._camera else None,
        )

    def _select_velocity(self, dt_s: float) -> tuple[float, float]:
        """Return the velocity of the reflex, or else of a docking action, or else the command."""
        reflex_velocity = self._reflex and self._reflex.compute_velocity(
            self._read_bumps(), self._speed_m_s, self._turn_rad_s, dt_s
        )
        docking_velocity = self.docking_client.compute_velocity(dt_s)
        return reflex_velocity or docking_velocity or self._command

    def _update_velocity(self, speed_m_s: float, turn_rad_s: float, dt_s: float) -> None:
        robot = self._robot
        wheel_m_s = abs(speed_m_s) + robot.half_track_m * abs(turn_rad_s)
        # Both are scaled alike, which keeps the commanded curve.
        excess = max(1.0, wheel_m_s / robot.max_speed_m_s, abs(turn_rad_s) / robot.max_turn_rad_s)
        self._drive_m_s += _clip_magnitude(
            speed_m_s / excess - self._drive_m_s, robot.max_accel_m_s2 * dt_s
        )
        turn_rad_s = self._turn_rad_s + _clip_magnitude(
            turn_rad_s / excess - self._turn_rad_s, robot.max_turn_accel_rad_s2 * dt_s
        )
        spare_m_s = max(0.0, robot.max_speed_m_s - abs(self._drive_m_s))
        self._turn_rad_s = _clip_magnitude(turn_rad_s, spare_m_s / robot.half_track_m)

    def _integrate_motion(self, dt_s: float) -> None:
        x, y, yaw = self.pose
        self._speed_m_s = self._drive_m_s * self.scene.get_traction(x, y)
        distance_m, turn_rad = self._speed_m_s * dt_s, self._turn_rad_s * dt_s
        dx = distance_m * math.cos(yaw + turn_rad / 2)
        dy = distance_m * math.sin(yaw + turn_rad / 2)
        fraction = self.scene.compute_free_fraction(x, y, dx, dy, self._body_radius_m)
        if fraction < 1 and not self._base.wheels_spin:
            self._drive_m_s = self._speed_m_s = 0.0
            distance_m *= fraction
        self.pose = Pose(x + fraction * dx, y + fraction * dy, wrap_angle(yaw + turn_rad))
        self.has_fallen |= self.scene.is_over_cliff(self.pose.x, self.pose.y)
        self.history.record_tool(self.time_s, self.tool_on)
        if self.tool_on:
            self._dirt_g += self._sweeper.sweep_path(
                np.array((x, y, self.pose.x, self.pose.y)).reshape(2, 2)
            )
        self._localiser.advance_noise(dt_s)
        self._update_odometry(distance_m, turn_rad)
        span_s = (
            self._battery_settings.battery_charge_s
            if self._is_charging()
            else -self._battery_settings.battery_life_s
        )
        self.battery = min(1.0, max(0.0, self.battery + dt_s / span_s))
        self._elapsed_s = round(self._elapsed_s + dt_s, 9)
        self._trajectory.add_pose(self.time_s, self.pose)
        self._update_timed_objects()

    def _update_timed_objects(self) -> None:
        job_s = self._elapsed_s - self._job_began_s
        self.scene = self._scheduler.update_scene(self.scene, job_s, self.pose)
        self.history.record_objects(self.time_s, self.scene.timed_objects)

    def _update_odometry(self, distance_m: float, turn_rad: float) -> None:
        """Integrate the wheels' motion into the odometry, with its bias and noise."""
        distance_m, turn_rad = self._base.apply_odometry_bias(distance_m, turn_rad)
        if self._slip:
            turn_noise, distance_noise = self._rng.standard_normal(2).tolist()
            turn_rad += self._slip * math.sqrt(abs(distance_m) + abs(turn_rad)) * turn_noise
            distance_m += self._slip * math.sqrt(abs(distance_m)) * distance_noise
        chord = distance_m * math.cos(turn_rad / 2), distance_m * math.sin(turn_rad / 2)
        self._odom = self._odom.compose(Pose(*chord, turn_rad))

    def _read_bumps(self) -> list[Bump]:
        """Return bumper and cliff events. Each bumper zone has a cliff sensor under its centre."""
        pressed = self.scene.find_pressed_zones(self.pose, self._body_radius_m).tolist()
        bumps = [Bump(self.time_s, *zone[:2]) for zone in compress(self._zone_poses, pressed)]
        if self.scene.has_cliffs:
            over_cliff = (
                zone
                for zone in self._zone_poses
                if self.scene.is_over_cliff(*self.pose.compose(zone)[:2])
            )
            bumps += [Bump(self.time_s, zone.x, zone.y, cliff=True) for zone in over_cliff]
        return bumps

    def _is_charging(self) -> bool:
        return (
            abs(self._speed_m_s) < 1e-3 and self.pose.distance_to(self._dock) < _CHARGING_RADIUS_M
        )


def _clip_magnitude(value: float, limit: float) -> float:
    return max(-limit, min(limit, value))
