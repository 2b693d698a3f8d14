"""The explorer node: builds the priors, which decide what is assumed and what is rechecked."""

from typing import Any

from mtrl_interfaces.srv import Explore

from mtrl_ros.common.records.job import Job
from mtrl_ros.common.robot import Robot
from mtrl_ros.exploration.explorer import ExplorerSettings, build_priors
from mtrl_ros.ros.adapters.messages import from_message, layers_to_messages, memory_from_message
from mtrl_ros.ros.adapters.room_clock import RoomClock
from mtrl_ros.ros.base_node import BaseNode, spin_node
from mtrl_ros.sensors.conversions import from_grid_message


class ExplorerNode(BaseNode):
    """Serves `explore`, which returns the priors for a stage."""

    def __init__(self) -> None:
        super().__init__("explorer")
        self._robot, self._settings = (
            self.declare_settings(Robot),
            self.declare_settings(ExplorerSettings),
        )
        self._room_clock = RoomClock(self)
        self.add_service(Explore, "~/explore", self._on_explore)
        self.start_heartbeat()

    def _on_explore(self, request: Any, response: Any) -> None:
        job, memory = (
            from_message(request.job, Job),
            memory_from_message(request.memory).unpack_all(),
        )
        priors = build_priors(
            self._robot,
            self._settings,
            from_grid_message(request.map),
            job,
            memory,
            self._room_clock(),
        )
        response.priors = layers_to_messages(priors.to_layers())


def main() -> None:
    spin_node(ExplorerNode)


if __name__ == "__main__":
    main()
