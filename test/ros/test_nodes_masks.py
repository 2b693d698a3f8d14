"""Nav2's masks and navigator as the nodes find them, also under a discovery server."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("ros_rig")

import rclpy
from factories import write_map
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import OccupancyGrid
from ros_rig import LATCHED_QOS, PlanCoverage, Rig, wait_until
from small_worlds import DOCK
from std_msgs.msg import Header

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OCCUPIED, OccupancyMap
from mtrl_ros.ros.adapters.messages import to_grid, to_pose
from mtrl_ros.sensors.conversions import from_grid_message

START = PoseStamped(header=Header(frame_id="map"), pose=to_pose(Pose(*DOCK)))
SEARCH_PATH = f"{sys.prefix}/bin:{os.environ['PATH']}"
FASTDDS = shutil.which("fastdds", path=SEARCH_PATH)
CLIENT_PROFILE = """<?xml version="1.0" encoding="UTF-8"?>
<dds xmlns="http://www.eprosima.com"><profiles>
  <participant profile_name="client" is_default_profile="true"><rtps><builtin><discovery_config>
    <discoveryProtocol>CLIENT</discoveryProtocol>
    <discoveryServersList>{server}</discoveryServersList>
  </discovery_config></builtin></rtps></participant>
</profiles></dds>"""
LOCATOR = "<locator><udpv4><address>127.0.0.1</address><port>{port}</port></udpv4></locator>"
VERSION_2_SERVER = """<RemoteServer prefix="44.53.00.5f.45.50.52.4f.53.49.4d.41">
  <metatrafficUnicastLocatorList>{locator}</metatrafficUnicastLocatorList></RemoteServer>"""


def publish_mask(rig, topic, centre):
    """Publish a keepout of 0.4 m by 0.4 m around `centre`."""
    mask = OccupancyMap(np.full((8, 8), OCCUPIED, np.int8), 0.05, Pose(*np.subtract(centre, 0.2)))
    rig.node.create_publisher(OccupancyGrid, topic, LATCHED_QOS).publish(to_grid(mask, "map"))


def plan_path(rig):
    return rig.wait_for_result(rig.send_goal(PlanCoverage, start=START))


def compute_clearance_m(result, centre):
    """Return the distance of the path in `result` from the keepout around `centre`."""
    points = np.array([(pose.pose.position.x, pose.pose.position.y) for pose in result.path.poses])
    return np.linalg.norm((abs(points - centre) - 0.2).clip(0), axis=1).min()


def get_diagnostic_value(rig, node, key):
    values = rig.diagnostics[node].values if node in rig.diagnostics else ()
    return next((entry.value for entry in values if entry.key == key), None)


def run_doctor(rig, *options):
    rig.spawn_process("doctor", "-m", "mtrl_ros", "doctor", "--seconds", 4, *options).wait(120)
    return rig.read_log()


@pytest.fixture
def server_port(monkeypatch):
    """Run a discovery server on loopback, and set a TurtleBot 4's environment for a service."""
    if not (FASTDDS and find_spec("psutil")):
        pytest.skip("the fastdds command, or the psutil that it imports, is not installed")
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    libraries = f"{Path(FASTDDS).parents[1] / 'lib'}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    command = [FASTDDS, "discovery", "-i", "0", "-l", "127.0.0.1", "-p", str(port)]
    environment = os.environ | {
        "LD_LIBRARY_PATH": libraries,
        "PATH": SEARCH_PATH,  # the command runs the first python3 on it
    }
    with subprocess.Popen(command, env=environment, start_new_session=True) as server:
        monkeypatch.setenv("ROS_DISCOVERY_SERVER", f"127.0.0.1:{port}")
        monkeypatch.setenv("ROS_SUPER_CLIENT", "False")
        try:
            wait_until(
                lambda: f":{port:04X} " in Path("/proc/net/udp").read_text(), "the server", 20
            )
            yield port
        finally:
            os.killpg(server.pid, signal.SIGTERM)


def test_path_server_sees_masks_under_a_discovery_server(tmp_path, server_port):
    with Rig(tmp_path, ["path_server"], map=str(write_map(tmp_path))) as rig:
        centres = {"keepout_filter_mask": (2.2, 1.4), "filter_mask": (1.4, 0.6)}
        publish_mask(rig, "keepout_filter_mask", centres["keepout_filter_mask"])
        goal = rig.send_goal(PlanCoverage, start=START)
        publish_mask(rig, "filter_mask", centres["filter_mask"])  # discovered after the goal
        result = rig.wait_for_result(goal)
    assert result.length_m > 5
    assert min(compute_clearance_m(result, centre) for centre in centres.values()) >= 0.17


@pytest.mark.parametrize("profile_source", ["none", "variable", "working_directory"])
def test_goal_is_left_to_nav2_under_a_discovery_server(
    tmp_path, monkeypatch, server_port, profile_source
):
    with Rig(tmp_path, ()) as rig:
        if profile_source != "none":
            server, product = LOCATOR.format(port=server_port), "FASTDDS"
            if list(Path(FASTDDS).parents[1].glob("lib*/libfastrtps.so.2*")):
                server, product = VERSION_2_SERVER.format(locator=server), "FASTRTPS"
            profile = tmp_path / f"DEFAULT_{product}_PROFILES.xml"
            profile.write_text(CLIENT_PROFILE.format(server=server))
            del rig.environment["ROS_DISCOVERY_SERVER"]
            if profile_source == "variable":
                rig.environment[f"{product}_DEFAULT_PROFILES_FILE"] = str(profile)
        with monkeypatch.context() as patch:
            if profile_source == "working_directory":
                patch.chdir(tmp_path)
            rig.start_node("session")
        # Nav2 is a participant of its own, none of whose endpoints match the session node's.
        context = rclpy.Context()
        context.init(args=[], domain_id=rig.node.context.get_domain_id())
        navigator = rclpy.create_node("bt_navigator", context=context)
        navigator.create_subscription(PoseStamped, "goal_pose", lambda _: None, 1)
        goals = rig.node.create_publisher(PoseStamped, "goal_pose", 1)
        try:
            wait_until(
                lambda: rig.state and goals.get_subscription_count() == 2, "both subscribers"
            )
            wait_until(
                lambda: goals.publish(START) or "left a goal to" in rig.read_log(), "the log", 15
            )
        finally:
            navigator.destroy_node()
            context.shutdown()


def test_doctor_names_unused_masks_and_the_speed_cap(tmp_path):
    (tmp_path / "fast.yaml").write_text("/**: {ros__parameters: {max_speed_m_s: 0.7}}")
    with Rig(tmp_path, ()) as rig:
        for topic in ("keepout_filter_mask", "filter_mask", "stairs_mask", "pond", "a/costmap"):
            publish_mask(rig, topic, (1.0, 1.0))
        rig.node.create_publisher(OccupancyGrid, "speed_filter_mask", LATCHED_QOS)
        report = run_doctor(rig, "--profile", tmp_path / "fast.yaml")
    for expected in (
        "ok      the mask /keepout_filter_mask is used",
        "no filter info names the mask /filter_mask",
        "PROBLEM the mask /stairs_mask is published and unused",
        "note    the mask /pond is published and unused",
        "PROBLEM the mask /speed_filter_mask has a publisher, but no message arrives",
        "max_contact_speed_m_s caps the forward speed",
    ):
        assert expected in report
    assert "costmap is" not in report


@pytest.mark.skipif(not find_spec("nav2_msgs"), reason="nav2_msgs is not installed")
@pytest.mark.parametrize("has_server", [False, True])
def test_nodes_wait_for_and_apply_the_mask_that_an_info_names(tmp_path, request, has_server):
    from nav2_msgs.msg import CostmapFilterInfo

    if has_server:
        request.getfixturevalue("server_port")
    parameters = {"namespace": "/anna", "map": str(write_map(tmp_path))}
    with Rig(tmp_path, ["grid", "path_server"], **parameters) as rig:
        keepouts = []
        rig.node.create_subscription(
            OccupancyGrid, "grid/excluded_cells", keepouts.append, LATCHED_QOS
        )
        other_robot = rig.node.create_publisher(CostmapFilterInfo, "/bob/info", LATCHED_QOS)
        other_robot.publish(CostmapFilterInfo(filter_mask_topic="/bob/never_published"))
        infos = rig.node.create_publisher(CostmapFilterInfo, "stairs_info", LATCHED_QOS)

        def wait_for_fault(text):
            wait_until(
                lambda: text in (get_diagnostic_value(rig, "grid", "mask_fault") or ""), text, 120
            )

        wait_for_fault("/anna/stairs_info has a publisher")
        for topic, text in (("no topic", "invalid topic"), ("scan", "scan"), ("stairs", "stairs,")):
            infos.publish(CostmapFilterInfo(filter_mask_topic=topic))
            wait_for_fault(text)
        refusal = plan_path(rig)
        assert "names /anna/stairs, but no mask has arrived" in refusal.reason
        assert not refusal.path.poses
        publish_mask(rig, "stairs", (2.0, 1.0))
        wait_until(
            lambda: keepouts and get_diagnostic_value(rig, "grid", "mask_fault") == "", "the mask"
        )
        assert from_grid_message(keepouts[-1]).sample_points(np.array([[2.0, 1.0]])) == OCCUPIED
        assert compute_clearance_m(plan_path(rig), (2.0, 1.0)) >= 0.17
        assert "the mask /anna/stairs is used" in run_doctor(rig, "--namespace", "anna")


@pytest.mark.skipif(not find_spec("nav2_msgs"), reason="nav2_msgs is not installed")
def test_grid_without_nav2_msgs_waits_for_a_mask_of_known_type(tmp_path):
    from nav2_msgs.msg import CostmapFilterInfo

    script = (
        "import sys; sys.modules['nav2_msgs'] = None; import mtrl_ros.ros.nodes.grid as g; g.main()"
    )
    with Rig(tmp_path, ()) as rig:
        rig.spawn_process(
            "grid", "-c", script, "--ros-args", "-p", f"memory:={tmp_path}/memory.sqlite"
        )
        infos = rig.node.create_publisher(CostmapFilterInfo, "costmap_filter_info", LATCHED_QOS)
        infos.publish(CostmapFilterInfo(filter_mask_topic="keepout_filter_mask"))
        wait_until(
            lambda: "without nav2_msgs" in (get_diagnostic_value(rig, "grid", "mask_fault") or ""),
            "a fault",
        )
        publish_mask(rig, "keepout_filter_mask", (2.0, 1.0))
        wait_until(
            lambda: get_diagnostic_value(rig, "grid", "mask_fault") == "", "the fault to clear"
        )
