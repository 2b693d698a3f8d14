"""Stops a base that keeps its last velocity indefinitely. Run it on the base's own computer.

It subscribes to `cmd_vel`, and publishes zeros on the same topic while no other node publishes. So
nothing is remapped, no command is delayed, and teleoperation is covered too.
"""

import time
from dataclasses import dataclass

from geometry_msgs.msg import Twist, TwistStamped

from mtrl_ros.common.settings import Settings, setting
from mtrl_ros.parameters.profile import Profile
from mtrl_ros.ros.base_node import BaseNode, create_best_effort_qos, spin_node

NODE_NAME = "cmd_vel_timeout"
_CHECK_PERIOD_S = 0.025


@dataclass(frozen=True)
class TimeoutOptions(Settings):
    """The timeout on `cmd_vel`."""

    timeout_s: float = setting(
        0.5, "The base is stopped this long after the last command", within=(0.15, 10.0)
    )


class CmdVelTimeout(BaseNode):
    """Publishes a zero velocity whenever `cmd_vel` has been silent for `timeout_s`."""

    def __init__(self) -> None:
        super().__init__(NODE_NAME)
        self._is_stamped = self.declare_settings(Profile).cmd_vel_type == "TwistStamped"
        self._message_type = TwistStamped if self._is_stamped else Twist
        self._cmd_vel_publisher = self.create_publisher(self._message_type, "cmd_vel", 10)
        self._timeout_s, self._last_command_s = (
            self.declare_settings(TimeoutOptions).timeout_s,
            time.monotonic(),
        )
        self.create_subscription(
            self._message_type, "cmd_vel", self._on_command, create_best_effort_qos(1)
        )
        self.create_wall_timer(_CHECK_PERIOD_S, self._check_timeout)

    def close(self) -> None:
        self._publish_zero()

    def _on_command(self, _: object) -> None:
        """Restart the timeout, even for a zero: the base may have missed it, so it is repeated."""
        self._last_command_s = time.monotonic()

    def _check_timeout(self) -> None:
        if time.monotonic() - self._last_command_s >= self._timeout_s - _CHECK_PERIOD_S:
            self._publish_zero()

    def _publish_zero(self) -> None:
        self._last_command_s = time.monotonic()
        zero = self._message_type()
        if self._is_stamped:
            zero.header.stamp = self.get_clock().now().to_msg()
        self._cmd_vel_publisher.publish(zero)


def main() -> None:
    spin_node(CmdVelTimeout)


if __name__ == "__main__":
    main()
