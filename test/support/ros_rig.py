"""Runs the nodes as real processes, with a test node that observes and commands them."""

import itertools
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pytest
import yaml
from small_worlds import DOCK, write_world

from mtrl_ros.common.geometry import Pose

pytest.importorskip("rclpy", reason="ROS is not installed, and has no wheels for this platform")
pytest.importorskip("mtrl_interfaces", reason="the interfaces are not built; run make install")

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Twist, TwistStamped
from mtrl_interfaces.action import Clean, GoTo, PlanCoverage
from mtrl_interfaces.msg import PlanarPose, SessionState
from mtrl_interfaces.srv import Disturb, SavePlace
from nav_msgs.msg import Odometry
from rclpy.action import ActionClient
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from mtrl_ros.ros.adapters.messages import to_message
from mtrl_ros.ros.base_node import LATCHED_QOS, create_best_effort_qos
from mtrl_ros.sensors.conversions import from_pose_message
from mtrl_ros.sim.results import get_world_places
from mtrl_ros.sim.world import load_world

ROBOT_NODES = ("driver", "grid", "planner", "explorer", "store", "session")
ACTIONS = {Clean: "clean", GoTo: "go_to", PlanCoverage: "plan_coverage"}
SERVICES = {
    **dict.fromkeys(("pause", "resume", "cancel", "return_to_dock"), Trigger),
    "save_place": SavePlace,
    "sim/disturb": Disturb,
}
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
# Empty rather than unset: Fast DDS keeps the last value that it read if the variable is missing, so
# one test with a discovery server would make every later rig a client of that server.
os.environ["ROS_DISCOVERY_SERVER"] = ""
_domain_counter = itertools.count(os.getpid() * 7)


def wait_until(condition, description, timeout_s=90):
    """Return the first truthy result of `condition()`; fail after `timeout_s`."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, f"timed out waiting for {description}"
        time.sleep(0.005)
    return value


def _claim_domain(lock_socket):
    """Return a ROS domain ID, reserved across test runs until `lock_socket` is closed."""
    for number in itertools.islice(_domain_counter, 80):
        with suppress(OSError):
            lock_socket.bind(f"\0mtrl_test_domain_{number % 80}")
            return 20 + number % 80
    raise AssertionError("every ROS domain is in use")


class Rig:
    """A ROS graph in its own domain. Each node gets all parameters and uses those it declares."""

    def __init__(self, directory, nodes=(*ROBOT_NODES, "sim"), namespace="/", **parameters):
        self.directory, self.namespace, self.processes = directory, namespace, {}
        self.parameters = {
            "days": 0,
            "use_sim_time": True,
            "memory": str(directory / "memory.sqlite"),
            "out": str(directory / "out"),
            "room": "cell",
        } | parameters
        self.parameters["world"] = str(parameters.get("world") or write_world(directory))
        self._domain_lock = socket.socket(socket.AF_UNIX)
        domain = _claim_domain(self._domain_lock)
        self.environment = os.environ | {
            "ROS_DOMAIN_ID": str(domain),
            "ROS_LOG_DIR": str(directory / "ros_log"),
            "OPENBLAS_NUM_THREADS": "1",
        }
        self.commands = []  # Tuples of wall time, speed and turn rate.
        self.trajectory = []  # Ground-truth poses, provided that pose noise is off.
        self.state = self.tool = None
        self.diagnostics, self._has_places = {}, False
        (directory / "nodes.log").touch()
        self._context = rclpy.Context()
        rclpy.init(
            args=[],
            context=self._context,
            domain_id=domain,
            signal_handler_options=SignalHandlerOptions.NO,
        )
        self.node = rclpy.create_node("rig", namespace=namespace, context=self._context)
        self._create_subscriptions(
            Twist if parameters.get("cmd_vel_type") == "Twist" else TwistStamped
        )
        # Create the clients early: a server drops responses to a client that it has not discovered.
        self._clients = {
            name: self.node.create_client(service_type, name)
            for name, service_type in SERVICES.items()
        } | {action: ActionClient(self.node, action, name) for action, name in ACTIONS.items()}
        self._executor, self._is_running = SingleThreadedExecutor(context=self._context), True
        self._executor.add_node(self.node)
        self._thread = threading.Thread(target=self._spin)
        self._thread.start()
        for node in nodes:
            self.start_node(node)

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        for process in self.processes.values():
            process.send_signal(signal.SIGCONT)
            process.terminate()
        try:
            for process in self.processes.values():
                process.wait(20)
        finally:
            for process in self.processes.values():
                process.kill()
            self._is_running = False
            self._thread.join()
            # DDS may hang if this node exits while discovery messages still arrive.
            time.sleep(0.2)
            self.node.destroy_node()
            self._context.shutdown()
            self._domain_lock.close()
        print(self.read_log())
        assert error_type or "Traceback" not in self.read_log()

    def start_node(self, node, **parameters):
        file = self.directory / f"{node}.parameters.yaml"
        file.write_text(yaml.safe_dump({"/**": {"ros__parameters": self.parameters | parameters}}))
        arguments = ["--ros-args", "--params-file", file, "-r", f"__ns:={self.namespace}"]
        return self.spawn_process(node, "-m", f"mtrl_ros.ros.nodes.{node}", *arguments)

    def spawn_process(self, name, *arguments):
        with (self.directory / "nodes.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [sys.executable, *map(str, arguments)], env=self.environment, stdout=log, stderr=log
            )
        return self.processes[name]

    def kill_node(self, node):
        self.processes[node].kill()
        self.processes[node].wait()

    def read_log(self):
        return (self.directory / "nodes.log").read_text()

    def wait_until_ready(self):
        """Wait until the robot can accept a job and its topics are discovered; return the rig."""
        self.state = None

        def is_ready():
            assert not any(process.poll() for process in self.processes.values()), self.read_log()
            has_messages = self.trajectory and self.commands and self.tool is not None
            return has_messages and self.state and not self.state.waiting_for

        wait_until(is_ready, "the robot", 300)  # The first run compiles the Numba kernels.
        if {"sim", "session"} <= self.processes.keys() and not self._has_places:
            # The simulator saves the places too, but only after it discovers the session node.
            self._has_places = True
            for name, pose in get_world_places(load_world(self.parameters["world"])).items():
                self.call_service("save_place", name=name, pose=[to_message(pose, PlanarPose)])
        return self

    def wait_for_state(self, state):
        return wait_until(lambda: self.state.state == state and self.state, f"the state {state}")

    def wait_until_moving(self):
        wait_until(lambda: self.commands and self.commands[-1][1] > 0.2, "the robot to get going")
        wait_until(lambda: self.state, "the session's state")

    def is_stopped(self):
        return not any(self.commands[-1][1:])

    def call_service(self, name, /, **fields):
        """Call the service `name` from `SERVICES` once and return the response."""
        client = self._clients[name]
        wait_until(client.service_is_ready, f"the service {name}")
        return _wait_for_future(client.call_async(client.srv_type.Request(**fields)), name)

    def call_with_retry(self, name, service_type, /, **fields):
        """Call any service, repeating the request every 5 s. The service must be idempotent."""
        client, futures = self.node.create_client(service_type, name), []
        wait_until(client.service_is_ready, f"the service {name}")
        start_s = time.monotonic()

        def poll_responses():
            if time.monotonic() >= start_s + 5 * len(futures):
                futures.append(client.call_async(service_type.Request(**fields)))
            return [future.result() for future in futures if future.done()]

        return wait_until(poll_responses, name)[0]

    def inject_event(self, event, **fields):
        assert self.call_service("sim/disturb", event=event, **fields).success

    def send_goal(self, action, on_feedback=None, **fields):
        return self.send_goal_to(self._clients[action], action.Goal(**fields), on_feedback)

    def send_goal_to(self, client, goal, on_feedback=None):
        """Send `goal` from the executor's thread; from others, Kilted can lose a fast response."""
        wait_until(client.server_is_ready, f"the server for {type(goal).__name__}")
        goal_future = _wait_for_future(
            self._executor.create_task(client.send_goal_async, goal, on_feedback), "the send"
        )
        return _wait_for_future(goal_future, "the goal to be accepted")

    def wait_for_server(self, action, **fields):
        """Send a goal with `fields`, which must have no effect, until the server responds.

        A new server drops its response if it has yet to discover the client.
        """
        client = self._clients[action]
        wait_until(client.server_is_ready, f"the server for {action.__name__}")

        def has_responded():
            send_task = self._executor.create_task(client.send_goal_async, action.Goal(**fields))
            goal_future = _wait_for_future(send_task, "the send")
            retry_s = time.monotonic() + 3
            wait_until(lambda: goal_future.done() or time.monotonic() > retry_s, "the retry")
            return goal_future.done()

        wait_until(has_responded, f"a response from the server for {action.__name__}")

    def wait_for_result(self, handle):
        return _wait_for_future(handle.get_result_async(), "the job to end").result

    def run_action(self, action, **fields):
        """Send a goal of type `action`, wait for its result and return the summary."""
        return self.wait_for_result(self.send_goal(action, **fields)).summary

    def _create_subscriptions(self, command_type):
        def on_command(message):
            twist = getattr(message, "twist", message)
            self.commands.append((time.monotonic(), twist.linear.x, twist.angular.z))

        def on_odometry(message):
            self.trajectory.append(Pose(*DOCK).compose(from_pose_message(message.pose.pose)))

        def on_diagnostics(message):
            self.diagnostics |= {status.name.split("/")[-1]: status for status in message.status}

        subscribe = self.node.create_subscription
        subscribe(command_type, "cmd_vel", on_command, 1000)
        subscribe(Odometry, "odom", on_odometry, create_best_effort_qos(1000))
        subscribe(DiagnosticArray, "/diagnostics", on_diagnostics, 10)
        subscribe(SessionState, "session/state", lambda m: setattr(self, "state", m), LATCHED_QOS)
        subscribe(Bool, "tool", lambda m: setattr(self, "tool", m.data), LATCHED_QOS)

    def _spin(self):
        while self._is_running:
            self._executor.spin_once(timeout_sec=0.05)


def _wait_for_future(future, description):
    wait_until(future.done, description, 180)
    return future.result()
