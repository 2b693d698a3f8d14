"""The systemd timer starts a clean only at its OnCalendar time, and not after a clock jump."""

import shutil
from configparser import ConfigParser
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.resources import find_config_directory
from mtrl_ros.common.wall_clock import is_clock_settled
from mtrl_ros.ros.bringup import timer_condition
from mtrl_ros.ros.bringup.timer_condition import check_trigger

PROPERTIES = (
    "TimersCalendar={ OnCalendar=Mon..Fri *-*-* 10:00:00 ; next_elapse=(null) }\n"
    "TimersCalendar={ OnCalendar=*-*-* 23:59:30 ; next_elapse=(null) }\n"
    "TimersCalendar={ OnCalendar=2020-01-01 00:00:00 ; next_elapse=(null) }\n"
)


def read_unit(name):
    unit = ConfigParser(interpolation=None)
    unit.read_string((find_config_directory() / "systemd" / name).read_text())
    return unit


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin"])
@pytest.mark.parametrize(
    ("local_time", "is_on_time"),
    [
        ("2027-01-08 10:00:00", True),
        ("2027-07-08 10:01:05", True),
        ("2027-01-09 00:00:10", True),
        ("2027-01-08 10:02:00", False),
        ("2027-01-08 09:59:00", False),
        ("2027-01-08 03:17:00", False),
        ("2027-01-09 10:00:05", False),  # a Saturday
    ],
)
def test_only_a_punctual_trigger_passes(monkeypatch, zone, local_time, is_on_time):
    monkeypatch.setenv("TZ", zone)
    now_s = datetime.fromisoformat(local_time).replace(tzinfo=ZoneInfo(zone)).timestamp()
    if is_on_time:
        assert check_trigger(PROPERTIES, now_s, is_clock_settled=True) is None
    else:
        with pytest.raises(MtrlError, match="the clock has jumped"):
            check_trigger(PROPERTIES, now_s, is_clock_settled=True)


def test_clock_restored_at_boot_is_not_used_until_ntp_has_had_time():
    assert not is_clock_settled(40.0, is_synchronised=False)
    assert is_clock_settled(40.0, is_synchronised=True)
    assert is_clock_settled(3600.0, is_synchronised=False)  # a robot with no network time
    with pytest.raises(MtrlError, match="not synchronised"):
        check_trigger(PROPERTIES, 0.0, is_clock_settled=False)


def test_timer_starts_the_clean_only_through_the_condition():
    service = read_unit(read_unit("mtrl-clean.timer")["Timer"]["Unit"])["Service"]
    assert f"-m {timer_condition.__name__} mtrl-clean.timer" in service["ExecCondition"]
    assert service["ExecStart"].endswith("start --no-block mtrl-clean.service")
