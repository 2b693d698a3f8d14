"""Converts the topic `battery_state` to readings for a `BatteryGauge`."""

import math
from collections.abc import Callable
from typing import Any

from sensor_msgs.msg import BatteryState

from mtrl_ros.ros.base_node import BaseNode, create_best_effort_qos

# FULL is passed separately, as some bases keep reporting it off the dock.
_IS_CHARGING_BY_STATUS = {
    BatteryState.POWER_SUPPLY_STATUS_CHARGING: True,
    BatteryState.POWER_SUPPLY_STATUS_DISCHARGING: False,
    BatteryState.POWER_SUPPLY_STATUS_NOT_CHARGING: False,
}


def subscribe_to_battery(
    node: BaseNode, on_reading: Callable[[float, bool | None, float, bool], None]
) -> None:
    """Call `on_reading` for each valid `battery_state` message that `node` receives.

    Its arguments are the message's percentage, whether the battery is charging (None if unknown),
    and charge / capacity (0 if the capacity is unknown).
    """

    def on_message(message: Any) -> None:
        # An unknown percentage is NaN, or 0 in a default-initialised message.
        if 0 < message.percentage < math.inf or (message.percentage == 0 and message.present):
            charge_fraction = message.charge / message.capacity if message.capacity > 0 else 0.0
            status = message.power_supply_status
            is_full = status == BatteryState.POWER_SUPPLY_STATUS_FULL
            on_reading(
                message.percentage, _IS_CHARGING_BY_STATUS.get(status), charge_fraction, is_full
            )

    node.create_subscription(BatteryState, "battery_state", on_message, create_best_effort_qos(1))
