"""The robot's components and the simulator in one process, stepped together without ROS."""

from collections.abc import Callable
from functools import partial

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.live_limits import LiveLimits
from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.drive import DriveStatus
from mtrl_ros.common.records.job import Job
from mtrl_ros.common.records.session import JobState
from mtrl_ros.control.supervisor import SafetySupervisor
from mtrl_ros.exploration.explorer import build_priors
from mtrl_ros.jobs.backend import DockingClient
from mtrl_ros.jobs.places import PlaceRegistry
from mtrl_ros.jobs.queue import JobQueue
from mtrl_ros.jobs.request import Result
from mtrl_ros.jobs.session import Session
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.mapping.perception import Perception
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.memory.layers import PackedMemory
from mtrl_ros.memory.places import pose_to_list
from mtrl_ros.planning.planner import Planner
from mtrl_ros.sensors.camera import CameraProcessor
from mtrl_ros.sensors.clouds import from_points
from mtrl_ros.sim.dock_placement import install_dock
from mtrl_ros.sim.dust import DustModel
from mtrl_ros.sim.hardware.backlog import OdometryBacklog
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.results import get_world_places
from mtrl_ros.sim.simulator import SensorReadings
from mtrl_ros.sim.world import World


class LocalBackend:
    """An in-process `JobBackend`. It has no access to the ground truth."""

    planner: Planner
    has_memory = True  # Whether a later day can use this day's results.

    def __init__(
        self, floor_map: OccupancyMap, options: Options, clock: Callable[[], float | None]
    ) -> None:
        self._map, self._keepout = floor_map, options.keepout
        self._options, self._clock = options, clock
        self.limits = LiveLimits(options.robot)
        self.perception = Perception(options.perception, floor_map)

    def set_keepout(self, keepout: OccupancyMap | None) -> None:
        self._keepout = keepout
        self.perception.replace_map(self._map, keepout)

    def get_missing_inputs(self) -> str:
        return ""

    def is_store_available(self) -> bool:
        return True

    def save_recording(self) -> None:
        """Do nothing, since the seed reproduces the run."""

    def get_unix_time(self) -> float | None:
        return self._clock()

    def get_floor_map(self) -> OccupancyMap:
        return self._map

    def build_priors(self, job: Job, memory: PackedMemory) -> Priors:
        options = self._options
        return build_priors(
            options.robot,
            options.explorer,
            self._map,
            job,
            memory.unpack_all(),
            self.get_unix_time(),
        )

    def begin_stage(self, stage: str, job: Job, priors: Priors) -> None:
        options, robot = self._options, self._options.robot
        self.perception.begin_stage(self._map, self._keepout, priors, job)
        self.planner = Planner(
            robot, options.planner, job, priors, options.cleaning, limits=self.limits
        )
        self.planner.set_speed_mask(options.speed_limits)

    def collect_stage(
        self, stage: str, goes_on: bool = False
    ) -> tuple[Observations, Raster | None]:
        if goes_on:
            return self.perception.get_observations(), None
        planned = self.planner.get_observations(optimise_tour=self.has_memory)
        return self.perception.finish_stage().merge_with(planned), self.planner.get_floor_states()


class Lockstep:
    """One robot on one day: the objects that the nodes run, with calls in place of messages.

    Submit goals to `queue`, trigger stops on `supervisor`, disturb `sim`, and call `tick`.
    """

    def __init__(
        self,
        world: World,
        day: int,
        store_client: StoreClient,
        options: Options,
        docking_client: DockingClient | None = None,
        places: dict[str, Pose] | None = None,
        dust: Raster | None = None,
    ) -> None:
        """Wire up the robot for `day` of `world`, and step until it has a pose.

        Args:
            world: The simulated world.
            day: The day's number, from 1.
            store_client: The session's access to the memory.
            options: The robot and its settings.
            docking_client: None unless the base docks autonomously.
            places: The robot's configured places; by default the world's.
            dust: The initial dust in g/m²; by default one day's worth.
        """
        world = install_dock(world, options.robot) if options.has_irobot_dock else world
        self.world = world
        self.sim = sim = options.build_simulator(
            world, day, dust=dust or DustModel(world).compute_initial_dust(day)
        )
        docking_client = docking_client or (sim.docking_client if options.has_irobot_dock else None)
        self._step_s = options.base.step_s
        starts_at = world.get_start_time(day)
        self.backend = backend = LocalBackend(
            world.floor_map, options, lambda: starts_at and starts_at + sim.time_s
        )
        registry = PlaceRegistry(
            get_world_places(world) if places is None else places, store_client
        )
        self.session = Session(
            self.backend,
            store_client,
            registry,
            "sim",
            options.charging,
            docking_client,
            room=world.name,
        )
        if places is None:  # the world may have changed since another run saved its places
            store_client.refresh_room(world.name)
            for name, pose in get_world_places(world).items():
                if pose_to_list(registry.find_pose(world.name, name)) != pose_to_list(pose):
                    registry.save_place(world.name, name, pose)
        self.queue = JobQueue(
            self.session, self.backend, store_client, options.queue, lambda: sim.time_s
        )
        self.supervisor = SafetySupervisor(
            options.robot, options.control, limits=self.backend.limits
        )
        self.supervisor.on_session(self.queue.get_state())
        cameras, self._camera_mount = options.cameras, options.camera.mount
        self.camera = (
            CameraProcessor(cameras.cloud_topic_names[0], options.robot, cameras)
            if cameras.cloud_topic_names
            else None
        )
        self.odometry_backlog = OdometryBacklog(
            lambda odometry: backend.perception.on_odometry(odometry),
            options.odometry_backlog_s,
            options.odometry_backlog_end_s,
        )
        self._status, self._has_new_scan = DriveStatus(), False
        self.dispatch_readings(sim.read_sensors())
        while self.backend.perception.corrected_pose is None:
            sim.step(0.0, 0.0, self._step_s)
            self.dispatch_readings(sim.read_sensors())
        self._step_controller()

    @property
    def pose(self) -> Pose:
        """The robot's estimated pose."""
        return self.supervisor.get_status(self.sim.time_s).pose

    def tick(self) -> Result | None:
        """Advance by one odometry period. Returns the job's result when it ends."""
        result = self.queue.update()
        self.supervisor.on_session(self.queue.get_state())
        if self._has_new_scan and self.session.stage:
            self._step_planner()
        self._step_controller()
        self.sim.tool_on = self.supervisor.tool_on
        self.sim.step(*self.supervisor.velocity, self._step_s)
        self.dispatch_readings(self.sim.read_sensors())
        return result or self.queue.finish_job()

    def dispatch_readings(self, readings: SensorReadings) -> None:
        """Pass the simulator's `readings` to the components that consume them."""
        perception, supervisor = self.backend.perception, self.supervisor
        self.session.on_battery(readings.battery, readings.charging)
        self.session.on_dirt(readings.dirt_g)
        perception.on_dirt(readings.dirt_g)
        self.odometry_backlog.on_odometry(readings.odometry)
        supervisor.on_odometry(readings.odometry, readings.time_s)
        if readings.scan:
            perception.on_scan(readings.scan)
            supervisor.on_scan(readings.scan, readings.time_s)
        if self.camera:
            self._process_image(self.camera, readings)
        for bump in readings.bumps:
            perception.on_bump(bump)
            supervisor.on_bump(bump)
            self.session.on_bump(bump)
        odom_in_map = readings.localised.compose(readings.odometry.pose.inverse())
        corrected, update = perception.process_scan(lambda _, odom: odom_in_map.compose(odom))
        self._has_new_scan = update is not None
        if corrected:
            supervisor.on_pose(corrected, readings.time_s)
            self.queue.on_pose(corrected)
        if update and not self.backend.planner.apply_update(update):
            perception.request_full_update()

    def _process_image(self, camera: CameraProcessor, readings: SensorReadings) -> None:
        camera.on_odometry(readings.odometry)
        if image := readings.image:
            read = partial(
                from_points, image.time_s, image.points.reshape(-1, 3), self._camera_mount
            )
            if observation := camera.process_cloud(image.time_s, read):
                self.backend.perception.on_camera_observation(observation)
                self.supervisor.on_observation(observation)
        camera.update_fault()

    def _get_base_time_s(self) -> float:
        return self.supervisor.to_base_time(self.sim.time_s)

    def _step_planner(self) -> None:
        planner, stage = self.backend.planner, self.session.stage
        if self.session.home_reason and self.session.state is JobState.WORKING:
            planner.return_to_dock(self.session.home_reason)
        if self._status.following and (
            plan := planner.update_plan(self.supervisor.get_status(self._get_base_time_s()))
        ):
            self.supervisor.on_plan(stage, plan)
        self.queue.on_progress(stage, planner.progress)

    def _step_controller(self) -> None:
        self.supervisor.check_inputs(self.sim.time_s, {})
        self._status = self.supervisor.update_command(self._get_base_time_s())
        self.backend.perception.on_status(self._status)
        self.queue.on_status(self._status)
