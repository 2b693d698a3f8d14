"""Settings that change while the robot runs."""

import math

import pytest

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.robot import Robot
from mtrl_ros.parameters.live import LiveSettings

SPEED_PARAMETER = "max_speed_m_s"


def create_live_settings(robot=None):
    live = LiveSettings()
    live.initial_settings[SPEED_PARAMETER] = robot or Robot()
    return live


@pytest.mark.parametrize(
    ("value", "expected_error"),
    [(0.0, "from 0.05"), (math.nan, "from 0.05"), ("slow", "type float"), (0.5, "than the 0.3 ")],
)
def test_invalid_value_is_rejected_with_reason(value, expected_error):
    with pytest.raises(MtrlError, match=expected_error):
        create_live_settings().check_value(SPEED_PARAMETER, value)


def test_latest_change_wins_even_if_clock_went_back():
    first, second = create_live_settings(), create_live_settings()
    first.set_value(SPEED_PARAMETER, 0.1, now_ns=100)
    assert second.merge_change(SPEED_PARAMETER, 0.1, 100)
    second.set_value(SPEED_PARAMETER, 0.2, now_ns=50)
    assert not second.merge_change(SPEED_PARAMETER, 0.1, 100)
    version, value = second.changes[SPEED_PARAMETER]
    assert first.merge_change(SPEED_PARAMETER, value, version)
    assert first.apply_changes(Robot()) == second.apply_changes(Robot()) == Robot(max_speed_m_s=0.2)


def test_remote_change_cannot_exceed_local_limit():
    slow = create_live_settings(Robot(max_speed_m_s=0.1))
    slow.merge_change(SPEED_PARAMETER, 0.25, 1)
    assert slow.get_value(SPEED_PARAMETER) == 0.1
