"""The inputs of a simulation: the robot, its settings, its hardware errors and its job."""

from collections.abc import Callable
from dataclasses import dataclass, field

from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.area import Area, Rules
from mtrl_ros.common.robot import Robot
from mtrl_ros.control.settings import ControlSettings
from mtrl_ros.exploration.explorer import ExplorerSettings
from mtrl_ros.jobs.battery import ChargingSettings
from mtrl_ros.jobs.queue import QueueSettings
from mtrl_ros.jobs.request import Request
from mtrl_ros.localisation.localiser import LocaliserSettings
from mtrl_ros.localisation.timing import ScanHints
from mtrl_ros.mapping.perception import PerceptionSettings
from mtrl_ros.planning.coverage.coverage_planner import CoveragePlanner
from mtrl_ros.planning.settings import PlannerSettings
from mtrl_ros.sensors.camera import CameraSettings
from mtrl_ros.sim.hardware.base import BaseSettings
from mtrl_ros.sim.hardware.camera import DepthCameraSettings
from mtrl_ros.sim.hardware.lidar import Lidar
from mtrl_ros.sim.hardware.localiser import AmclSettings
from mtrl_ros.sim.simulator import BatterySettings, Simulator
from mtrl_ros.sim.world import World


@dataclass(frozen=True)
class Options:
    """The robot, its settings, its sensor errors and its job. `load_options` reads these."""

    robot: Robot = field(default_factory=Robot)
    planner: PlannerSettings = field(default_factory=PlannerSettings)
    explorer: ExplorerSettings = field(default_factory=ExplorerSettings)
    charging: ChargingSettings = field(default_factory=ChargingSettings)
    queue: QueueSettings = field(default_factory=QueueSettings)
    control: ControlSettings = field(default_factory=ControlSettings)
    hints: ScanHints = field(default_factory=ScanHints)
    localiser: LocaliserSettings = field(default_factory=LocaliserSettings)
    cameras: CameraSettings = field(default_factory=CameraSettings)
    # Used if `cameras` names a cloud.
    camera: DepthCameraSettings = field(default_factory=DepthCameraSettings)
    lidar: Lidar = field(default_factory=Lidar)
    base: BaseSettings = field(default_factory=BaseSettings)
    amcl: AmclSettings = field(default_factory=AmclSettings)
    battery: BatterySettings = field(default_factory=BatterySettings)
    odometry_backlog_s: float = 0.0  # perception receives the odometry this late...
    odometry_backlog_end_s: float = 0.0  # ...until this time of each day
    has_bumper: bool = True
    has_irobot_dock: bool = False
    slows_near_obstacles: bool = False
    keepout: OccupancyMap | None = None
    speed_limits: Raster | None = None
    areas: tuple[Area, ...] | None = None  # Overrides the stored areas and the world's.
    seed: int = 0
    pose_noise_m: float = 0.0
    dirt_first: bool = False
    time_budget_s: float = 0.0
    clean: tuple[str, ...] = ()  # Area names; empty for the whole floor.
    in_order: bool = False
    due: bool = False
    rules: Rules = field(default_factory=Rules)
    # The benchmarks pass their baselines.
    cleaning: Callable[..., CoveragePlanner] = CoveragePlanner

    @property
    def perception(self) -> PerceptionSettings:
        return PerceptionSettings(self.robot, self.hints, self.localiser, self.slows_near_obstacles)

    def build_request(self, room: str) -> Request:
        """Return the request in `room` for days that have no errand."""
        return Request(
            room,
            dirt_first=self.dirt_first,
            time_budget_s=self.time_budget_s,
            areas=self.clean,
            in_order=self.in_order,
            due=self.due,
            rules=self.rules,
        )

    def build_simulator(
        self, world: World, day: int, start_time_s: float = 0.0, dust: Raster | None = None
    ) -> Simulator:
        """Return a simulator for `day` of `world`, starting at `start_time_s` with `dust`."""
        return Simulator(
            world,
            day,
            self.robot,
            seed=self.seed,
            pose_noise_m=self.pose_noise_m,
            lidar=self.lidar,
            base=self.base,
            amcl=self.amcl,
            battery=self.battery,
            has_bumper=self.has_bumper,
            camera=self.camera if self.cameras.cloud_topic_names else None,
            start_time_s=start_time_s,
            dust=dust,
        )
