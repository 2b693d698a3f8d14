"""Tests how the launchers parse arguments, profiles and parameter files."""

import re
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.resources import find_config_directory

pytest.importorskip("mtrl_interfaces", reason="ROS is not installed, or has no wheels here")

from mtrl_ros.parameters.files import assign_parameter
from mtrl_ros.parameters.schema import SCHEMA
from mtrl_ros.ros.bringup.graph import build_graph, load_driver_settings
from mtrl_ros.ros.bringup.launcher import LaunchFinished, ProcessSupervisor

PARAMETERS = """\
driver:
  ros__parameters:
    cmd_vel_type: Twist
/**:
  ros__parameters:
    cmd_vel_type: TwistStamped
    max_speed_m_s: 2e-1
    max_turn_rad_s: 1
    room: 007
    places:
      Küche 2: [1, 2]
r2:
  session:
    ros__parameters: {autostart: yes}
/r3/session:
  ros__parameters: {room: elsewhere}
planner_server:
  ros__parameters: {expected_planner_frequency: 20.0}
"""


@pytest.fixture(autouse=True)
def isolated_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))


def resolve_parameters(graph, **arguments):
    return {process.name: process.parameters for process in build_graph(graph, arguments).processes}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_parameter_file_applies_to_named_nodes(encoding):
    Path("p.yaml").write_text(PARAMETERS, encoding, newline="\r\n")
    parameters = resolve_parameters(
        "robot", profile="turtlebot3_burger", params_file="p.yaml", namespace="r2"
    )
    assert parameters["driver"]["cmd_vel_type"] == "Twist"
    assert parameters["grid"]["cmd_vel_type"] == "TwistStamped"
    assert parameters["planner"]["radius_m"] == 0.125
    assert parameters["planner"]["max_speed_m_s"] == 0.2
    assert type(parameters["planner"]["max_turn_rad_s"]) is float
    assert parameters["session"]["room"] == "007"
    assert parameters["session"]["autostart"] is True
    assert parameters["session"]["places.Küche 2"] == [1.0, 2.0]
    assert parameters["store"] == {}


def test_argument_overrides_parameter_file():
    Path("p.yaml").write_text(PARAMETERS)
    assert resolve_parameters("robot", params_file="p.yaml", room="1e3")["session"]["room"] == "1e3"


def test_simulation_cannot_use_real_store():
    Path("p.yaml").write_text("/**: {ros__parameters: {store: /store, simulated: false}}")
    session = resolve_parameters("hotel_clean", params_file="p.yaml")["session"]
    assert (session["store"], session["simulated"]) == ("store", True)


@pytest.mark.parametrize("profile", ["turtlebot4", "create3"])
def test_only_simulated_irobot_base_runs_without_irobot_messages(profile, monkeypatch):
    monkeypatch.setitem(sys.modules, "irobot_create_msgs", None)
    graph = build_graph("hotel_clean", {"profile": profile})
    assert graph.notice.splitlines()[1].startswith("irobot_create_msgs is not installed, so")
    assert not any("irobot" in process.parameters.values() for process in graph.processes)
    assert resolve_parameters("robot", profile=profile)["session"]["docking"] == "irobot"
    assert "irobot" not in build_graph("hotel_clean", {}).notice


@pytest.mark.parametrize(("graph", "rule"), [("robot", "scan:=/a/b"), ("hotel_clean", "scan:=a/b")])
def test_topic_remap_applies_to_all_nodes_and_stays_within_simulation_namespace(graph, rule):
    assert all(
        rule in process.command for process in build_graph(graph, {"scan": "/a/b"}).processes
    )


def test_nav2_action_is_opt_in_and_requires_nav2_msgs(monkeypatch):
    assert "navigator" not in resolve_parameters("robot")
    monkeypatch.setitem(sys.modules, "nav2_msgs", None)
    with pytest.raises(MtrlError, match="needs the package nav2_msgs"):
        build_graph("robot", {"nav2_action": "navigate_to_pose"})


def test_fleet_robot_starts_no_store_node():
    assert "store" not in resolve_parameters("robot", store="/store", namespace="r2")


@pytest.mark.parametrize(
    ("graph", "arguments", "cause"),
    [
        ("kitchen", {}, "no graph 'kitchen'"),
        ("hotel_clean", {"dayz": "2"}, "did you mean days?"),
        ("hotel_clean", {"namespace": "r2"}, "no argument 'namespace'"),
        ("hotel_clean", {"days": "1.5"}, "whole number"),
        ("hotel_clean", {"days": "-1"}, "days must be a number from 0"),
        ("hotel_clean", {"speed": "nan"}, "speed must be a number"),
        ("hotel_clean", {"sim": "webots"}, "builtin, gazebo"),
        ("hotel_clean", {"world": "gone"}, "gone: no such file"),
        ("hotel_clean", {"out": "junk"}, "out must be a folder"),
        ("hotel_clean", {"memory": "junk"}, "junk"),
        ("robot", {"autostart": "maybe"}, "true or false"),
        ("robot", {"profile": "roomba"}, "create3, generic"),
        ("robot", {"map": "junk"}, "junk"),
        ("robot", {"keepout": "gone.yaml"}, "gone.yaml"),
        ("robot", {"room": " "}, "room must be"),
        ("robot", {"scan": "lidar//scan"}, "scan must be a ROS name"),
        ("robot", {"cmd_vel": "/r2/odom", "namespace": "r2"}, "two are /r2/odom"),
        ("robot", {"nav2_action": "go to"}, "nav2_action must be a ROS name"),
        ("robot", {"namespace": "2nd floor"}, "namespace must be"),
        ("robot", {"namespace": "/mtrl_sim_2"}, "kept for simulations"),
    ],
)
def test_invalid_argument_error_names_cause(graph, arguments, cause):
    Path("junk").write_text("not what it should be")
    with pytest.raises(MtrlError, match=re.escape(cause)):
        build_graph(graph, arguments)
    assert Path("junk").read_text() == "not what it should be"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("/**: {ros__parameters: {radius_m: 0.2", "not valid YAML"),
        ("radius_m: 0.2", "must stand below a node's name"),
        ("/**: {ros_parameters: {radius_m: 0.2}}", "must stand below a node's name"),
        ("amcl: {ros__parameters: {alpha1: 0.2}}", "it has no `ros__parameters` for"),
        ("drivr: {ros__parameters: {radius_m: 0.2}}", "did you mean driver?"),
        ("drivr: {ros__parameters: {radius: 0.2}}", "did you mean driver?"),
        ("drivr: {ros__parameters: {use_sim_time: true}}", "did you mean driver?"),
        ("/anna/sesion: {ros__parameters: {places: {a: [1, 1]}}}", "did you mean session?"),
        ("pathserver: {ros__parameters: {keepout: a.yaml}}", "did you mean path_server?"),
        ("/**: {ros__parameters: {radius: 0.2}}", "did you mean radius_m?"),
        ("/**: {ros__parameters: {radius_m: 17}}", "radius_m must be a number from"),
        ("/**: {ros__parameters: {radius_m: [0.2]}}", "needs one printable value"),
        ("/**: {ros__parameters: {places: {door: [1]}}}", "the place 'door'"),
        ("a: &a {a: *a}", "must stand below a node's name"),
    ],
)
def test_invalid_parameter_file_error_names_file_and_cause(text, cause):
    Path("p.yaml").write_text(text)
    with pytest.raises(MtrlError, match=f"^p.yaml: .*{re.escape(cause)}"):
        build_graph("robot", {"params_file": "p.yaml"})


@pytest.mark.parametrize(
    "section",
    [
        "map_server: {ros__parameters: {yaml_filename: map.yaml}}",
        "map_server: {ros__parameters: {use_sim_time: true}}",
        "/**/map_server: {ros__parameters: {yaml_filename: '', topic_name: map, frame_id: map}}",
        "planner_server: {ros__parameters: {expected_planner_frequency: 20.0}}",
        "camera: {ros__parameters: {camera_name: front, enable_depth: true}}",
        "drivers: {ros__parameters: {port: /dev/ttyUSB0, baud_rate: 115200, base_frame: base}}",
    ],
)
def test_section_of_foreign_node_with_similar_name_is_skipped(section):
    Path("p.yaml").write_text(f"{section}\nplanner: {{ros__parameters: {{thoroughness: 5.0}}}}")
    graph = build_graph("robot", {"params_file": "p.yaml"})
    planner = next(process for process in graph.processes if process.name == "planner")
    assert planner.parameters["thoroughness"] == 5.0


def test_launch_notice_reports_speed_cap():
    Path("p.yaml").write_text("/**: {ros__parameters: {max_speed_m_s: 0.7}}")
    assert "max_contact_speed_m_s" in build_graph("robot", {"params_file": "p.yaml"}).notice
    assert build_graph("robot", {}).notice == ""


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.sampled_from(["room", "days", "autostart", "radius_m", "places.a"]), st.text())
def test_any_text_is_accepted_or_rejected_in_one_line(name, text):
    parameters = {node: {} for node in SCHEMA}
    try:
        assign_parameter(name, text, SCHEMA, parameters)
    except MtrlError as error:
        assert "\n" not in str(error)
    else:
        assert name != "room" or parameters["session"]["room"] == text


@pytest.mark.parametrize(
    "path", sorted((find_config_directory() / "profiles").iterdir()), ids=lambda p: p.stem
)
def test_every_profile_has_consistent_dimensions(path):
    robot, _ = load_driver_settings(path.stem, "")
    assert robot.half_track_m < robot.radius_m > robot.blind_radius_m
    assert robot.tool_width_m <= 2 * robot.radius_m


def test_repeatedly_crashing_node_ends_launch():
    graph = build_graph("hotel_clean", {})
    supervisor, grid, sim = ProcessSupervisor(graph), graph.processes[0], graph.processes[-1]
    for code in [-signal.SIGKILL] * 10 + [1] * 4:
        assert supervisor.on_exit(grid, code) == grid
    with pytest.raises(MtrlError, match="grid node crashed 5 times"):
        supervisor.on_exit(grid, 1)
    with pytest.raises(MtrlError, match="simulator was killed"):
        supervisor.on_exit(sim, -signal.SIGKILL)
    with pytest.raises(LaunchFinished):
        supervisor.on_exit(sim, 0)
