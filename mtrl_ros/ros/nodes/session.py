"""The session node: forwards goals and service calls to the `JobQueue`."""

import math
import socket
import tempfile
import time
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from mtrl_interfaces import msg
from mtrl_interfaces.srv import SavePlace
from std_msgs.msg import Float32, String
from std_srvs.srv import Trigger

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import MAX_NUMBER, validate_name
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import AreaResult
from mtrl_ros.common.records.drive import DriveStatus
from mtrl_ros.common.records.job import Progress
from mtrl_ros.common.records.reasons import Cause, Reason
from mtrl_ros.common.records.sensing import CorrectedPose
from mtrl_ros.common.records.session import JobState
from mtrl_ros.common.robot import Robot
from mtrl_ros.jobs.battery import BatteryGauge, ChargingSettings
from mtrl_ros.jobs.goal_queue import PendingGoal
from mtrl_ros.jobs.places import PlaceRegistry
from mtrl_ros.jobs.queue import JobQueue, QueueSettings
from mtrl_ros.jobs.request import Request, Result
from mtrl_ros.jobs.session import Session
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.memory.places import parse_place_pose
from mtrl_ros.memory.records import Outcome
from mtrl_ros.memory.robot_state import get_robot_key
from mtrl_ros.parameters.options import PLACES_PREFIX, MemoryOptions, SessionOptions
from mtrl_ros.parameters.profile import Profile
from mtrl_ros.ros.adapters.actions import ActionServers
from mtrl_ros.ros.adapters.backend import RosBackend
from mtrl_ros.ros.adapters.battery import subscribe_to_battery
from mtrl_ros.ros.adapters.irobot import IrobotDockingClient
from mtrl_ros.ros.adapters.messages import from_message, to_message
from mtrl_ros.ros.adapters.sensors import subscribe_to_bumps
from mtrl_ros.ros.base_node import LATCHED_QOS, BaseNode, create_best_effort_qos, spin_node

_PUBLISH_PERIOD_S = 0.5
_get_trigger_fields = attrgetter(
    *("state", "stage", "cause", "reason", "going_home", "was_stopped"),
    *("waiting_for", "can_resume", "area", "queued"),
)


class SessionNode(BaseNode):
    """Serves the actions and services, and publishes the robot's state."""

    def __init__(self) -> None:
        super().__init__("session")
        options, profile = self.declare_settings(SessionOptions), self.declare_settings(Profile)
        self._room = validate_name(options.room, "room")
        place_parameters = self.declare_group(
            PLACES_PREFIX, "A named place: [x, y] or [x, y, yaw] in the map frame"
        )
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="mtrl_ros_")
        memory = self.declare_settings(MemoryOptions)
        directory = memory.get_robot_directory(self.get_namespace())
        if memory.simulated:  # a simulation starts without a checkpoint or outbox
            directory = Path(self._temporary_directory.name)
        places = {
            name: parse_place_pose(name, _to_list(value))
            for name, value in place_parameters.items()
        }
        docking_client = IrobotDockingClient(self) if profile.docking == "irobot" else None
        self._backend = backend = RosBackend(self, options.store, docking_client)
        name = self.get_namespace().strip("/") or socket.gethostname()
        store_client = StoreClient(backend, directory, get_robot_key(self.get_namespace()))
        self._store_client = store_client
        self._session = Session(
            backend,
            store_client,
            PlaceRegistry(places, store_client),
            name,
            self.declare_settings(ChargingSettings),
            docking_client,
            BatteryGauge(profile.battery_scale, directory / "battery_in_per_cent"),
            self._room,
        )
        self._queue = JobQueue(
            self._session,
            backend,
            store_client,
            self.declare_settings(QueueSettings),
            time.monotonic,
        )
        self._published_s = -math.inf
        self._areas: tuple[str, tuple[AreaResult, ...]] = "", ()  # the latest, with their stage
        self._published_fields: tuple[object, ...] = ()

        self._state_publisher = self.create_publisher(msg.SessionState, "~/state", LATCHED_QOS)
        self.create_subscription(msg.DriveStatus, "driver/status", self._on_status, 1)
        self.create_subscription(msg.Progress, "planner/progress", self._on_progress, 1)
        self.create_subscription(msg.Fix, "grid/fix", self._on_pose, 1)
        self.create_subscription(Float32, "dirt", self._on_dirt, create_best_effort_qos(50))
        subscribe_to_battery(self, self._session.on_battery)
        # The default radius is within 1 cm of an iRobot base's, and no other bumper needs it.
        subscribe_to_bumps(self, Robot().radius_m, self._session.on_bump)
        areas_topic = f"{options.store}/areas_changed"
        self.create_subscription(String, areas_topic, self._on_areas_changed, 10)
        self._actions = ActionServers(self, self._room, profile.map_frame, self._submit_goal)
        self.add_service(Trigger, "pause", lambda *_: self._queue.pause())
        self.add_service(Trigger, "resume", lambda *_: self._queue.resume())
        self.add_service(Trigger, "resume_if_clear", lambda *_: self._queue.resume_if_clear())
        self.add_service(Trigger, "cancel", lambda *_: self._queue.cancel())
        self.add_service(
            Trigger, "return_to_dock", lambda *_: self._queue.return_to_dock(self._room)
        )
        self.add_service(Trigger, "clear_stop", lambda *_: self._queue.clear_stop())
        self.add_service(SavePlace, "save_place", self._on_save_place)
        self.create_wall_timer(0.1, self._update_queue)
        self.start_heartbeat()
        self.is_one_shot = options.autostart
        if options.autostart:
            self._submit_autostart()
        elif self._session.can_resume:
            self.get_logger().info("a clean is unfinished; the `resume` service goes on with it")

    def get_missing_inputs(self) -> str:
        return self._queue.get_missing_inputs()

    def get_diagnostics(self) -> dict[str, object]:
        state = self._queue.get_state()
        return {
            "state": state.state.value,
            "reason": self._session.reason.text,
            "emergency_stop_to_clear": state.was_stopped,
            "store": "found" if self._backend.is_store_available() else "not found",
            "sessions wait for the store": self._store_client.has_backlog,
        }

    def close(self) -> None:
        if self._session.state not in (JobState.IDLE, JobState.STOPPING):
            self._session.pause(Reason(Cause.SHUTDOWN, "the node is shutting down"))
        self._publish_state()
        self._backend.close()
        self._temporary_directory.cleanup()

    def _submit_goal(self, goal: PendingGoal) -> None:
        self._queue.submit_goal(goal)
        self._update_queue()

    def _submit_autostart(self) -> None:
        try:
            self._queue.submit_goal(
                PendingGoal(Request(self._room), self._exit_with_result, waits_for_boot=True)
            )
        except MtrlError as error:
            self.get_logger().error(f"autostart is refused; launch without it, as {error}")
            self.request_exit(1)

    def _exit_with_result(self, result: Result | Reason) -> None:
        successes = Outcome.DONE, Outcome.PARTIAL
        self.request_exit(
            int(isinstance(result, Reason) or result.record.summary.outcome not in successes)
        )

    def _on_save_place(self, request: Any, response: Any) -> None:
        if not request.pose:
            self._queue.require_pose()
        pose = (
            from_message(request.pose[0], Pose) if request.pose else self._session.get_state().pose
        )
        self._session.save_place(request.room or self._room, request.name, pose)
        response.message = f"{request.name} is at ({pose.x:.2f}, {pose.y:.2f})"

    def _on_status(self, message: Any) -> None:
        self._queue.on_status(from_message(message, DriveStatus))
        self._publish_state_and_results()

    def _on_pose(self, message: Any) -> None:
        self._queue.on_pose(from_message(message, CorrectedPose))

    def _on_progress(self, message: Any) -> None:
        progress = from_message(message, Progress)
        if progress.areas or message.stage != self._areas[0]:  # otherwise the areas are unchanged
            self._areas = message.stage, progress.areas
        self._queue.on_progress(message.stage, replace(progress, areas=self._areas[1]))
        self._publish_state_and_results()

    def _on_areas_changed(self, message: Any) -> None:
        self._session.on_areas_changed(message.data)

    def _on_dirt(self, message: Any) -> None:
        if 0 < message.data < MAX_NUMBER:
            self._session.on_dirt(message.data)

    def _update_queue(self) -> None:
        if self.exit_code is None:
            self._queue.update()
            self._publish_state()

    def _publish_state_and_results(self) -> None:
        # Publish first, so that a client that receives its result finds the robot idle.
        self._publish_state()
        self._queue.finish_job()

    def _publish_state(self) -> None:
        """Publish the state when one of its trigger fields changes, and at least twice a second."""
        state, now_s = self._queue.get_state(), time.monotonic()
        trigger_fields = _get_trigger_fields(state)
        if (
            trigger_fields != self._published_fields
            or now_s >= self._published_s + _PUBLISH_PERIOD_S
        ):
            self._published_fields, self._published_s = trigger_fields, now_s
            message = to_message(state, msg.SessionState, instance=self.instance)
            self._state_publisher.publish(message)
            self._actions.publish_feedback(message)


def _to_list(value: Any) -> Any:
    """Convert an array parameter's `value` to a list; return any other value unchanged."""
    return value.tolist() if hasattr(value, "tolist") else value


def main() -> None:
    spin_node(SessionNode)


if __name__ == "__main__":
    main()
