"""Three robots and a store, each in a network namespace of its own, joined by a switch."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from ros_rig import ROBOT_NODES, wait_until
from small_worlds import write_world

from mtrl_ros.memory.store import Store

ROBOTS = ("anna", "bert", "cleo")


def get_netns_name(name):
    return f"mtrl_{os.getpid()}_{name}"


def run_ip_command(name, command):
    subprocess.run(["ip", "-n", get_netns_name(name), *command.split()], check=True)


@pytest.fixture
def network():
    with ExitStack() as stack:
        for name in ("switch", "store", *ROBOTS):
            if not shutil.which("ip") or subprocess.call(
                ["ip", "netns", "add", get_netns_name(name)]
            ):
                pytest.skip("network namespaces need iproute2 and root")
            stack.callback(subprocess.call, ["ip", "netns", "delete", get_netns_name(name)])
            run_ip_command(name, "link set lo up")
        # The switch has no address, so a port that is taken out of it leads nowhere.
        run_ip_command("switch", "link add ports up type bridge mcast_snooping 0")
        for number, name in enumerate(("store", *ROBOTS), 1):
            run_ip_command(
                "switch", f"link add {name} type veth peer name eth0 netns {get_netns_name(name)}"
            )
            run_ip_command("switch", f"link set {name} master ports up")
            run_ip_command(name, f"address add 10.77.0.{number}/24 dev eth0")
            run_ip_command(name, "link set eth0 up")
        yield


@pytest.fixture
def start_node(network, tmp_path):
    world = write_world(tmp_path)
    environment = os.environ | {
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET",
        "ROS_LOG_DIR": str(tmp_path / "ros_log"),
        "OPENBLAS_NUM_THREADS": "1",
    }
    with ExitStack() as stack:

        def start_node(name, node, autostart="true"):
            parameters = f"world:={world} days:=0 use_sim_time:=true store:=/store room:=twin"
            parameters += f" autostart:={autostart} memory:={tmp_path / name}.sqlite"
            command = ["ip", "netns", "exec", get_netns_name(name), sys.executable]
            command += ["-m", f"mtrl_ros.ros.nodes.{node}", "--ros-args"]
            command += [word for parameter in parameters.split() for word in ("-p", parameter)]
            command += ["-r", f"__ns:=/{name}", "-r", "/clock:=clock"] * (name in ROBOTS)
            log = stack.enter_context((tmp_path / f"{name}.log").open("ab"))
            process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        yield start_node


@pytest.mark.long
def test_every_session_is_stored_once_despite_network_outage(start_node, tmp_path):
    def read_stored_outcomes():
        with Store(tmp_path / "store.sqlite") as store:
            return sorted(
                (summary.robot, summary.outcome) for summary in store.load_summaries("twin")
            )

    start_node("store", "store")
    nodes = [node for node in (*ROBOT_NODES, "sim") if node != "store"]
    robots = {name: {node: start_node(name, node) for node in nodes} for name in ROBOTS}

    def has_started():
        assert not any(process.poll() for robot in robots.values() for process in robot.values())
        return "working" in (tmp_path / "cleo.log").read_text()

    wait_until(has_started, "the clean to begin", 300)
    assert "does not answer" not in (tmp_path / "cleo.log").read_text()
    assert "/dev/shm/fast" not in Path(f"/proc/{robots['cleo']['driver'].pid}/maps").read_text()
    run_ip_command("switch", "link set cleo nomaster")
    assert [robot["session"].wait(300) for robot in robots.values()] == [0, 0, 0]
    assert read_stored_outcomes() == [("anna", "done"), ("bert", "done")]
    start_node("cleo", "session", autostart="false")
    run_ip_command("switch", "link set cleo master ports")
    wait_until(lambda: len(read_stored_outcomes()) > 2, "the outbox to be sent")
    wait_until(
        lambda: not list(tmp_path.glob("cleo.sqlite.robot/cleo/outbox/*")), "an empty outbox"
    )
    assert read_stored_outcomes() == [(name, "done") for name in ROBOTS]
