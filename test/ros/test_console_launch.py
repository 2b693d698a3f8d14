"""Tests when a launch starts the console, and that it survives the console's failure."""

from pathlib import Path

import pytest

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.console.settings import SCHEDULE_FILE
from mtrl_ros.parameters.options import BAD_INPUT_EXIT_CODE, MemoryOptions
from mtrl_ros.ros.bringup.graph import build_graph
from mtrl_ros.ros.bringup.launcher import ProcessSupervisor

pytest.importorskip("rclpy", reason="ROS is not installed, and has no wheels for this platform")


@pytest.fixture(autouse=True)
def isolated_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))


def find_console_process(graph, **arguments):
    return next(
        (
            process
            for process in build_graph(graph, arguments).processes
            if process.name == "console"
        ),
        None,
    )


def test_console_without_port_runs_only_for_broker_or_schedule():
    assert find_console_process("robot")
    assert not find_console_process("robot", console_port="0")
    assert find_console_process("robot", console_port="0", mqtt_broker="127.0.0.1")
    (directory := MemoryOptions().get_robot_directory("/anna")).mkdir(parents=True)
    (directory / SCHEDULE_FILE).touch()
    assert find_console_process("robot", console_port="0", namespace="anna")


def test_console_receives_session_room_and_places():
    Path("p.yaml").write_text("session: {ros__parameters: {room: 7, places: {bin: [1, 2]}}}")
    parameters = find_console_process("robot", params_file="p.yaml").parameters
    assert (parameters["room"], parameters["places.bin"]) == ("7", [1, 2])
    assert find_console_process("hotel_clean").parameters["room"] == "hotel_room"


def test_missing_password_file_is_reported_before_start():
    with pytest.raises(MtrlError, match="gone: No such file"):
        build_graph("robot", {"mqtt_broker": "anna@127.0.0.1", "mqtt_password_file": "gone"})


def test_console_failure_does_not_end_launch():
    supervisor, console = ProcessSupervisor(build_graph("robot", {})), find_console_process("robot")
    assert [supervisor.on_exit(console, 1) for _ in range(5)] == [console] * 4 + [None]
    assert supervisor.on_exit(console, BAD_INPUT_EXIT_CODE) is None
