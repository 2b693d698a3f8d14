"""Starts in local time, across clock changes and restarts, and the starts that are missed."""

import asyncio
import json
import time
from datetime import datetime

import pytest
from console_helpers import ROOM, make_idle_console, make_square_area, wait_until_async

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.session import JobState, SessionState
from mtrl_ros.console.schedule import MAX_ENTRIES, WEEKDAYS, Schedule, ScheduleEntry

BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"  # in 2027 the clocks change on 28 March and 31 October


@pytest.fixture(autouse=True)
def berlin_time_zone():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", BERLIN)
        time.tzset()
        yield
    time.tzset()


@pytest.fixture(autouse=True)
def settled_clock(monkeypatch):
    """The test machine may have just booted without network time."""
    monkeypatch.setattr("mtrl_ros.console.console.is_system_clock_settled", lambda: True)


@pytest.fixture
def schedule_path(tmp_path):
    return tmp_path / "schedule.json"


def to_unix_time(text):
    return datetime.fromisoformat(text).timestamp()


def create_schedule(schedule_path, now, start_time="10:00", days=WEEKDAYS, **fields):
    schedule = Schedule(schedule_path)
    schedule.put_entry(
        ScheduleEntry.from_json({"days": list(days), "time": start_time, **fields}),
        to_unix_time(now),
    )
    assert not schedule.poll_due(to_unix_time(now))
    return schedule


def collect_starts(schedule, first, last):
    """Poll `schedule` from `first` to `last`, and return its starts in local time."""
    ticks = range(int(to_unix_time(first)), int(to_unix_time(last)), 45)
    starts = [start for now in ticks for _, start in schedule.poll_due(now)]
    return [f"{datetime.fromtimestamp(start).astimezone():%d %H:%M %Z}" for start in starts]


@pytest.mark.parametrize(
    ("start_time", "first", "last", "expected"),
    [
        ("10:00", "2027-03-27", "2027-03-29", ["27 10:00 CET", "28 10:00 CEST"]),
        ("10:00", "2027-10-30", "2027-11-01", ["30 10:00 CEST", "31 10:00 CET"]),
        ("2:30", "2027-03-28", "2027-03-30", ["28 03:30 CEST", "29 02:30 CEST"]),
        ("02:30", "2027-10-31", "2027-11-02", ["31 02:30 CEST", "01 02:30 CET"]),
    ],
)
def test_entry_starts_once_per_day_across_dst(schedule_path, start_time, first, last, expected):
    schedule = create_schedule(schedule_path, first, start_time)
    assert collect_starts(schedule, first, last) == expected
    assert not schedule.missed


def test_only_enabled_entries_start_on_listed_weekdays(schedule_path):
    schedule = create_schedule(schedule_path, "2027-01-08", days=WEEKDAYS[:5])  # a Friday
    disabled = ScheduleEntry.from_json({"days": list(WEEKDAYS), "time": "12:00", "enabled": False})
    schedule.put_entry(disabled, to_unix_time("2027-01-08"))
    assert collect_starts(schedule, "2027-01-08", "2027-01-12") == ["08 10:00 CET", "11 10:00 CET"]


def test_start_during_downtime_is_recorded_as_missed(schedule_path):
    create_schedule(schedule_path, "2027-01-08 09:00")
    assert not collect_starts(Schedule(schedule_path), "2027-01-08 10:00:05", "2027-01-08 12:00")
    restarted = Schedule(schedule_path)
    assert collect_starts(restarted, "2027-01-08 13:00", "2027-01-09 11:00") == ["09 10:00 CET"]
    assert [(miss.at, miss.reason) for miss in restarted.missed] == [
        (to_unix_time("2027-01-08 10:00"), "the robot was off")
    ]


def test_clock_jump_causes_no_late_or_repeated_start(schedule_path):
    schedule = create_schedule(schedule_path, "1970-01-02")
    assert not schedule.poll_due(to_unix_time("2027-01-08 10:05"))
    assert schedule.missed[-1].at == to_unix_time("2027-01-08 10:00")
    assert collect_starts(schedule, "2027-01-09 09:58", "2027-01-09 10:02") == ["09 10:00 CET"]
    for instance in (schedule, Schedule(schedule_path)):
        assert not collect_starts(instance, "2027-01-09 09:58", "2027-01-09 10:02")
    assert not schedule.poll_due(to_unix_time("2040-01-01"))
    assert not collect_starts(schedule, "2027-01-10 09:58", "2027-01-10 10:02")
    assert "clock has gone back" in schedule.missed[-1].reason
    schedule.put_entry(*schedule.entries.values(), to_unix_time("2027-01-11"))
    assert collect_starts(schedule, "2027-01-11 09:58", "2027-01-11 10:02") == ["11 10:00 CET"]


def test_restart_with_clock_behind_repeats_no_start(schedule_path):
    schedule = create_schedule(schedule_path, "2027-01-08 09:58")
    assert collect_starts(schedule, "2027-01-08 09:59", "2027-01-08 10:02")
    restarted = Schedule(schedule_path)
    assert not restarted.poll_due(to_unix_time("1970-01-02"))
    assert not restarted.poll_due(to_unix_time("2027-01-08 10:05"))
    assert not restarted.missed


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff\xfe{", b'{"entries": [{"time": 1}]}'])
def test_corrupt_file_is_reported_and_backed_up(schedule_path, content):
    schedule_path.write_bytes(content)
    assert str(schedule_path) in Schedule(schedule_path).load_error
    create_schedule(schedule_path, "2027-01-08")
    assert schedule_path.with_name("schedule.json.damaged").read_bytes() == content
    assert len(Schedule(schedule_path).entries) == 1


def test_hand_edited_file_with_bom_and_crlf_is_loaded(schedule_path):
    entry = {"days": ["fri"], "time": "9:00", "clean": {"areas": [203]}}
    schedule_path.write_text(
        json.dumps({"entries": [entry]}, indent=1), "utf-8-sig", newline="\r\n"
    )
    schedule = Schedule(schedule_path)
    assert collect_starts(schedule, "2027-01-08", "2027-01-09") == ["08 09:00 CET"]
    assert [loaded.clean for loaded in schedule.entries.values()] == [{"areas": ["203"]}]
    assert not schedule.missed


def test_entry_is_rejected_if_file_is_unwritable(schedule_path):
    schedule_path.touch()
    schedule = Schedule(schedule_path / "in_a_file.json")
    with pytest.raises(MtrlError, match="cannot write"):
        schedule.put_entry(ScheduleEntry.from_json({"days": ["mon"], "time": "10:00"}), 0)
    assert not schedule.entries


def test_entry_count_is_limited(schedule_path):
    schedule_path.write_text(
        json.dumps({"entries": [{"days": ["mon"], "time": "9:00"}] * MAX_ENTRIES})
    )
    with pytest.raises(MtrlError, match="limit of 100"):
        create_schedule(schedule_path, "2027-01-08")


async def run_past_start_time(console, client, monkeypatch, day):
    """Run `console` across 10:00 on `day`, until the start is sent or recorded as missed."""
    now, initial_count = (
        [to_unix_time(f"2027-01-{day} 09:59:59")],
        len(client.requests + console.schedule.missed),
    )
    monkeypatch.setattr(time, "time", lambda: now[0])
    monkeypatch.setattr("mtrl_ros.console.console._POLL_PERIOD_S", 0.01)
    task = asyncio.create_task(console.run())
    await asyncio.sleep(0.05)
    now[0] += 2
    await wait_until_async(lambda: len(client.requests + console.schedule.missed) > initial_count)
    task.cancel()


def test_start_refused_by_emergency_stop_is_missed_and_next_start_runs(
    store, schedule_path, monkeypatch
):
    create_schedule(schedule_path, "2027-01-11 09:00", clean={"areas": ["201"]})
    console, client = make_idle_console(store)
    client.refusal = "the robot had an emergency stop"
    asyncio.run(run_past_start_time(console, client, monkeypatch, 11))
    assert "emergency stop" in console.schedule.missed[0].reason

    console, client = make_idle_console(store)
    asyncio.run(run_past_start_time(console, client, monkeypatch, 12))
    assert [request.areas for request in client.requests] == [("201",)]


@pytest.mark.parametrize("reason", ["waiting to be resumed", "the battery is low"])
def test_start_is_missed_if_robot_is_held_or_rejects_it(store, schedule_path, monkeypatch, reason):
    create_schedule(schedule_path, "2027-01-11 09:00")
    console, client = make_idle_console(store)
    client.refusal = reason
    console.on_session(SessionState(JobState.PAUSED if "resumed" in reason else JobState.IDLE))
    asyncio.run(run_past_start_time(console, client, monkeypatch, 11))
    assert reason in Schedule(schedule_path).missed[0].reason
    assert len(client.requests) == ("battery" in reason)


def test_start_is_missed_while_boot_clock_is_unsynchronised(store, schedule_path, monkeypatch):
    monkeypatch.setattr("mtrl_ros.console.console.is_system_clock_settled", lambda: False)
    create_schedule(schedule_path, "2027-01-11 09:00")
    console, client = make_idle_console(store)
    asyncio.run(run_past_start_time(console, client, monkeypatch, 11))
    assert "not synchronised" in console.schedule.missed[0].reason and not client.requests


def test_renaming_area_updates_entries(store, schedule_path):
    create_schedule(schedule_path, "2027-01-11", clean={"areas": ["201", "202"]})
    console, _ = make_idle_console(store)
    for name in ("201", "Küche"):
        store.set_areas(ROOM, [make_square_area(name, 0), make_square_area("202", 2)])
        asyncio.run(console.room.refresh())
    assert [entry.clean["areas"] for entry in Schedule(schedule_path).entries.values()] == [
        ["Küche", "202"]
    ]
