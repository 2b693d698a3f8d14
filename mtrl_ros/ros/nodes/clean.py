"""Waits until the robot is ready, requests one clean, and exits with 0 if it is done or partial.

It is meant for timers and scripts. `ros2 action send_goal` waits indefinitely for a robot that is
down, and not long enough for one that is still starting.
"""

import time
from dataclasses import dataclass

from mtrl_ros.common.settings import Settings, setting
from mtrl_ros.jobs.request import Request
from mtrl_ros.memory.records import Outcome
from mtrl_ros.ros.base_node import BaseNode, spin_node
from mtrl_ros.ros.client.calls import CallScheduler
from mtrl_ros.ros.client.session import DEFAULT_ROOM, SessionClient, Task


@dataclass(frozen=True)
class CleanOptions(Settings):
    """The options of the goal, apart from `areas`, and the readiness timeout."""

    in_order: bool = setting(False, "Clean the areas as they are listed, not in the quickest order")
    due: bool = setting(False, "Clean only the areas that need it most, among `areas` or all")
    time_budget_s: float = setting(
        0.0, "Be back at the dock within this time; 0 for no limit", within=(0.0, 1e6)
    )
    ready_within_s: float = setting(
        900.0, "Timeout for the robot to be ready; a first start is slow", within=(1.0, 86_400.0)
    )


class CleanClient(BaseNode):
    """Sends one goal to `clean`, and exits when it ends."""

    def __init__(self) -> None:
        super().__init__("clean_client")
        self.is_one_shot = True
        options = self.declare_settings(CleanOptions)
        self._request = Request(
            DEFAULT_ROOM,
            areas=self.declare_name_list("areas", "The areas to clean; none for the whole floor"),
            in_order=options.in_order,
            due=options.due,
            time_budget_s=options.time_budget_s,
        )
        self._deadline_s = time.monotonic() + options.ready_within_s
        self._scheduler = CallScheduler(self)
        self._session = SessionClient(self, self._scheduler)
        self._task: Task | None = None
        self.create_wall_timer(0.5, self._poll_task)

    def get_missing_inputs(self) -> str:
        return self._session.get_missing_inputs()

    def close(self) -> None:
        if self._task:
            self._task.cancel()
            self._scheduler.poll_operations()

    def _poll_task(self) -> None:
        missing = self.get_missing_inputs()
        if self.exit_code is not None:
            return
        if self._task:
            if outcome := self._task.outcome:
                self._exit_with_outcome(outcome, self._task.reason)
        elif not missing:
            self._task = self._session.send_request(self._request)
        elif time.monotonic() > self._deadline_s:
            self._exit_with_error(f"the robot is still waiting for {missing}")

    def _exit_with_outcome(self, outcome: Outcome, reason: str) -> None:
        message = ": ".join(filter(None, (outcome, reason)))
        if outcome in (Outcome.DONE, Outcome.PARTIAL):
            self.get_logger().info(message)
            self.request_exit()
        else:
            self._exit_with_error(message)

    def _exit_with_error(self, reason: str) -> None:
        self.get_logger().error(reason)
        self.request_exit(1)


def main() -> None:
    spin_node(CleanClient)


if __name__ == "__main__":
    main()
