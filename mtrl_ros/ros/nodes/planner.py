"""The planner node: computes values, routes and the coverage tour, and repairs them on updates."""

import math
from dataclasses import replace
from typing import Any

from mtrl_interfaces import msg
from mtrl_interfaces.srv import Begin, Collect
from nav_msgs.msg import OccupancyGrid, Path
from std_msgs.msg import Empty, Header

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.live_limits import LiveLimits
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.area import AreaResult
from mtrl_ros.common.records.drive import DriveStatus, Plan
from mtrl_ros.common.records.job import Job, Progress
from mtrl_ros.common.records.reasons import Cause, Reason
from mtrl_ros.common.robot import Robot
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.mapping.update import RoomUpdate
from mtrl_ros.parameters.profile import Profile
from mtrl_ros.planning.planner import Planner
from mtrl_ros.planning.poses import sample_poses
from mtrl_ros.planning.settings import PlannerSettings
from mtrl_ros.planning.warmup import warm_up
from mtrl_ros.ros.adapters.messages import (
    from_message,
    layers_from_messages,
    layers_to_messages,
    to_display_grid,
    to_message,
    to_path,
    to_stamp,
)
from mtrl_ros.ros.base_node import LATCHED_QOS, BaseNode, spin_node

_DISPLAY_POSES_PER_S = 500  # each costs about 30 µs, so a long path is published less often
_RESEND_PERIOD_S = 2.0
_TIME_TOLERANCE_S = 1e-4


class PlannerNode(BaseNode):
    """Runs a `Planner` for each stage, and publishes its path and rasters for RViz."""

    def __init__(self) -> None:
        super().__init__("planner")
        self._robot = self.declare_settings(Robot)
        self._settings = self.declare_settings(PlannerSettings)
        self._limits = LiveLimits(self._robot)
        self.add_settings_callback(Robot, self._limits.set_robot)
        self.add_settings_callback(PlannerSettings, self._on_settings)
        self._map_frame = self.declare_settings(Profile).map_frame
        self._planner: Planner | None = None
        self._stage = ""
        self._is_synchronised = False
        self._status: Any = None  # the latest unprocessed DriveStatus message
        self._scan_s: float | None = None  # time of the latest unprocessed scan
        self._resend_requested_s = -math.inf
        self._published_areas: tuple[tuple[AreaResult, ...], float] = (), -math.inf
        # The latest plan not yet displayed, and its time.
        self._pending_display: tuple[Plan, float] | None = None
        self._pose_budget = 0  # token bucket of poses to display
        self._speed_mask: Raster | None = None
        # The grid node publishes an empty raster if there are no limits.
        self._has_received_mask = False

        self._plan_publisher = self.create_publisher(msg.Plan, "~/plan", 10)
        self._progress_publisher = self.create_publisher(msg.Progress, "~/progress", 1)
        self._resend_publisher = self.create_publisher(Empty, "grid/resend", 1)
        self._path_publisher = self.create_publisher(Path, "~/path", LATCHED_QOS)
        self._display_publishers = {
            name: self.create_publisher(OccupancyGrid, f"~/{name}", LATCHED_QOS)
            for name in ("values", "doubt", "cleaned")
        }
        self.create_subscription(msg.RoomUpdate, "grid/updates", self._on_update, 100)
        self.create_subscription(msg.Raster, "grid/speed_limits", self._on_speed_mask, LATCHED_QOS)
        self.create_subscription(msg.DriveStatus, "driver/status", self._on_status, 1)
        self.create_subscription(msg.SessionState, "session/state", self._on_state, LATCHED_QOS)
        self.add_service(Begin, "~/begin", self._on_begin)
        self.add_service(Collect, "~/collect", self._on_collect)
        self.create_wall_timer(1.0, self._publish_displays)
        self.start_heartbeat(warm_up)

    def get_missing_inputs(self) -> str:
        return "" if self.ready_event.is_set() else "its kernels to compile"

    def get_diagnostics(self) -> dict[str, object]:
        return {"backups": self._planner.progress.backups} if self._planner else {}

    def _on_update(self, message: Any) -> None:
        if not self._planner or message.stage != self._stage:
            return
        self._is_synchronised = self._planner.apply_update(from_message(message, RoomUpdate))
        if (
            not self._is_synchronised
            and abs(message.time_s - self._resend_requested_s) > _RESEND_PERIOD_S
        ):
            self._resend_requested_s = message.time_s
            self._resend_publisher.publish(Empty())
        self._scan_s = message.time_s
        self._step_planner()

    def _on_speed_mask(self, message: Any) -> None:
        mask = from_message(message, Raster) if message.values.shape else None
        if mask and (mask.values.ndim != 2 or not mask.values.size):
            raise MtrlError(f"expected non-empty 2D speed limits, got shape {mask.values.shape}")
        self._speed_mask = mask
        self._has_received_mask = True
        if self._planner:
            self._planner.set_speed_mask(self._speed_mask)

    def _on_settings(self, settings: PlannerSettings) -> None:
        self._settings = settings
        if self._planner:
            self._planner.set_thoroughness(settings.thoroughness)

    def _on_status(self, message: Any) -> None:
        if message.stage == self._stage:
            self._status = message
            self._step_planner()

    def _on_state(self, message: Any) -> None:
        if self._planner and message.going_home and message.stage == self._stage:
            self._planner.return_to_dock(Reason(Cause(message.cause), message.reason))

    def _step_planner(self) -> None:
        """Step once for each scan, as soon as a driver status from that time or later arrives."""
        planner, status, scan_s = self._planner, self._status, self._scan_s
        if not (planner and status) or scan_s is None or status.time_s < scan_s - _TIME_TOLERANCE_S:
            return
        self._status = self._scan_s = None
        if (
            self._is_synchronised
            and self._has_received_mask
            and status.following
            and (plan := planner.update_plan(from_message(status, DriveStatus)))
        ):
            self._plan_publisher.publish(to_message(plan, msg.Plan, stage=self._stage))
            self._pending_display = plan, scan_s
        self._publish_progress(planner.progress, scan_s)

    def _publish_progress(self, progress: Progress, time_s: float) -> None:
        """Publish `progress`. Its areas are costly, so they are sent on change and periodically."""
        last_areas, last_sent_s = self._published_areas
        if (
            progress.phase.is_terminal
            or progress.areas != last_areas
            or abs(time_s - last_sent_s) >= _RESEND_PERIOD_S
        ):
            self._published_areas = progress.areas, time_s
        else:
            progress = replace(progress, areas=())
        self._progress_publisher.publish(
            to_message(progress, msg.Progress, stage=self._stage, time_s=time_s)
        )

    def _on_begin(self, request: Any, _: Any) -> None:
        if not self.ready_event.is_set():
            raise MtrlError(f"the planner node is waiting for {self.get_missing_inputs()}")
        if request.stage == self._stage and self._planner:
            return  # a retried request
        job = from_message(request.job, Job)
        priors = Priors.from_layers(layers_from_messages(request.priors))
        self._planner = self._status = self._scan_s = None
        self._planner = Planner(self._robot, self._settings, job, priors, limits=self._limits)
        self._planner.set_speed_mask(self._speed_mask)
        self._stage, self._is_synchronised = request.stage, False
        self._published_areas = (), -math.inf

    def _on_collect(self, request: Any, response: Any) -> None:
        if not self._planner or request.stage != self._stage:
            raise MtrlError("the planner node has no observations for this stage")
        response.observations = layers_to_messages(self._planner.get_observations().to_layers())
        if floor := self._planner.get_floor_states():
            response.floor = layers_to_messages({"": floor})
        self._pose_budget = 0  # always display the final path
        self._publish_displays()
        self._planner = None

    def _publish_displays(self) -> None:
        if not (self._planner and self._is_synchronised):
            return
        if any(
            publisher.get_subscription_count() for publisher in self._display_publishers.values()
        ):
            for name, raster in self._planner.get_debug_rasters().items():
                self._display_publishers[name].publish(to_display_grid(raster, self._map_frame))
        self._pose_budget = min(self._pose_budget + _DISPLAY_POSES_PER_S, _DISPLAY_POSES_PER_S)
        if (
            self._pending_display
            and self._pose_budget > 0
            and self._path_publisher.get_subscription_count()
        ):
            (plan, time_s), self._pending_display = self._pending_display, None
            poses = sample_poses(plan.points, plan.tool_m - plan.start_m, plan.final_yaw)[0]
            self._path_publisher.publish(
                to_path(poses, Header(stamp=to_stamp(time_s), frame_id=self._map_frame))
            )
            self._pose_budget -= len(poses)


def main() -> None:
    spin_node(PlannerNode)


if __name__ == "__main__":
    main()
