"""No message, request or goal ends a node, and an unreadable memory refuses jobs until repaired."""

import array
import math
import os
import random
from contextlib import suppress
from importlib import import_module

import numpy as np
import pytest

pytest.importorskip("ros_rig")

from factories import make_record
from geometry_msgs.msg import PoseStamped
from mtrl_interfaces.action import Clean, GoTo
from rclpy.action import get_action_server_names_and_types_by_node
from ros_rig import ROBOT_NODES, Rig, wait_until
from rosidl_parser import definition as idl

from mtrl_ros.memory.repair import repair_file
from mtrl_ros.memory.store import Store
from mtrl_ros.ros.base_node import LATCHED_QOS

# Raise these for a longer search.
ROUNDS = int(os.environ.get("MTRL_FUZZ_ROUNDS", "3"))
SEED = int(os.environ.get("MTRL_FUZZ_SEED", "0"))
EDGE_FLOATS = 0.0, 0.05, 1.0, -1.0, 1e-300, 1e-9, 9e6, 3e38, -3e38, math.nan, math.inf, -math.inf
EDGE_STRINGS = (
    *("", " ", "x" * 300, "a\nb", "'; --", "../..", "%s{0}", "Zoë 😀", "/", "~", "1", "cell"),
)
VALID_STRINGS = {
    "frame_id": ("map", "odom", "base_link", "laser", "/map"),  # which makes loops in TF
    "child_frame_id": ("map", "odom", "base_link", "laser"),
    "state": ("working", "paused", "idle", "shut_off"),
    "outcome": ("done",),
    "cause": ("", "paused"),
    "motion": ("driving", "stalled", "bumped"),
    "phase": ("working", "done"),
    "tracking": ("good", "misplaced"),
    "source": ("saved",),
    "name": ("tall", "map", "values:dock", "list:objects", "list:tour", "dock"),
    "room": ("", "other"),
}


def import_interface_type(name):
    package, subpackage, type_name = name.split("/")
    return getattr(import_module(f"{package}.{subpackage}"), type_name)


class MessageFuzzer:
    """Generates messages of any type, mostly valid so that bad fields pass the first checks."""

    def __init__(self, seed):
        self.random, self.valid_strings = random.Random(seed), dict(VALID_STRINGS)
        self.edge_case_rate = 0.0

    def generate_message(self, message_type):
        self.edge_case_rate = self.random.choice((0.03, 0.15, 0.8))
        return self.build_message(message_type)

    def should_use_edge_case(self):
        return self.random.random() < self.edge_case_rate

    def build_message(self, message_type):
        names = message_type.get_fields_and_field_types()
        values = dict(
            zip(names, map(self.generate_value, names, message_type.SLOT_TYPES), strict=True)
        )
        message = message_type(**values)
        if not self.should_use_edge_case():
            self.make_consistent(message)
        return message

    def make_consistent(self, message):
        type_name = type(message).__name__
        if type_name == "Array":
            shape = self.random.choice([(0, 2), (3, 2), (3, 3), (3,), (), (3, 2, 8), (2, 5)])
            values = [
                self.generate_value("", idl.BasicType("double")) for _ in range(math.prod(shape))
            ]
            message.kind, message.shape, message.deflated = 1, shape, False
            message.data = array.array("B", np.array(values).tobytes())
        elif type_name == "Raster":
            shape = [min(size, 2**31 - 1) for size in message.values.shape]  # uint32 to int32
            message.window.rows, message.window.columns = [*shape, 0, 0][:2]
        elif type_name == "OccupancyGrid":
            message.info.height, message.info.width = len(message.data) // 2, 2

    def generate_value(self, name, field_type):
        choice, is_edge_case = self.random.choice, self.should_use_edge_case()
        if isinstance(field_type, idl.AbstractNestedType):
            is_basic = isinstance(field_type.value_type, idl.BasicType)
            count = choice((0, 1, 2, 360, 6000) if is_basic else (0, 1, 1, 3))
            count = getattr(
                field_type, "size", min(count, getattr(field_type, "maximum_size", count))
            )
            values = [
                self.generate_value(name, field_type.value_type) for _ in range(min(count, 20))
            ]
            return (values * count)[:count]
        if isinstance(field_type, idl.NamespacedType):
            return self.build_message(import_interface_type("/".join(field_type.namespaced_name())))
        if isinstance(field_type, idl.AbstractGenericString):
            return choice(EDGE_STRINGS if is_edge_case else self.valid_strings.get(name, ("", "a")))
        if field_type.typename == "boolean":
            return choice((False, True))
        if field_type.typename in ("float", "double"):
            extremes = (
                (*EDGE_FLOATS, 1e200, -1.7e308) if field_type.typename == "double" else EDGE_FLOATS
            )
            return choice(extremes) if is_edge_case else self.random.uniform(0.01, 1)
        if field_type.typename == "octet":
            return b"\xff"
        limits = np.iinfo(field_type.typename)
        return choice((limits.min, limits.max, 100) if is_edge_case else (0, 0, 1, 2, 3))


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    """A rig started on a memory file whose first page is zeroed."""
    path = (directory := tmp_path_factory.mktemp("bad_input")) / "memory.sqlite"
    with Store(path) as store:
        store.commit(make_record(1))
    path.write_bytes(bytes(4096) + path.read_bytes()[4096:])
    with Rig(directory, give_up_after_s=2) as rig:
        yield rig.wait_until_ready()


def test_unreadable_memory_refuses_jobs_until_it_is_repaired(rig):
    wait_until(lambda: "store" in rig.diagnostics, "the store")
    assert "mtrl memory repair" in rig.diagnostics["store"].message
    assert rig.call_service("save_place", name="here").success
    goal = PoseStamped()
    goal.pose.position.x, goal.pose.position.y, goal.pose.orientation.w = 1.0, 0.5, 1e200
    assert "mtrl memory repair" in rig.run_action(GoTo, pose=goal).reason
    repair_file(rig.directory / "memory.sqlite", rig.directory / "original")
    assert rig.run_action(GoTo, pose=goal).outcome == "done"
    with Store(rig.directory / "memory.sqlite") as store:
        wait_until(lambda: store.list_rooms() == {"212": 1, "cell": 1}, "the session")
        assert "here" in [place.name for place in store.load_places("cell")]


def get_fuzz_phase(name):
    """Return the phase for interface `name`. "lasting" is last, as it leaves the robot unusable."""
    if name in ("/tf", "/tf_static", "/map", "/keepout_filter_mask", "/emergency_stop"):
        return "lasting"
    if "set_parameters" in name or name in ("/speed_filter_mask", "/cmd_vel") or "/_action" in name:
        return "lasting"
    return "inside" if name.split("/")[1] in (*ROBOT_NODES, "heartbeat") else "outside"


def test_every_node_survives_fuzzed_input_on_all_interfaces(rig):
    node, fuzzer, services, actions = rig.node, MessageFuzzer(SEED), {}, set()
    wait_until(lambda: set(ROBOT_NODES) <= rig.diagnostics.keys(), "all to be discovered")
    topics = {"/emergency_stop": ["std_msgs/msg/Bool"]}  # the driver's, on a hidden node
    for name in ROBOT_NODES:
        topics |= dict(node.get_subscriber_names_and_types_by_node(name, "/"))
        services |= dict(node.get_service_names_and_types_by_node(name, "/"))
        actions |= {
            action_name
            for action_name, _ in get_action_server_names_and_types_by_node(node, name, "/")
        }
    assert actions == {"/clean", "/go_to"}
    assert {"/scan", "/tf", "/goal_pose", "/grid/updates"} <= topics.keys()
    assert {"/store/commit", "/save_place", "/driver/set_parameters"} <= services.keys()
    publishers = [
        node.create_publisher(import_interface_type(type_name), name, LATCHED_QOS)
        for name, (type_name,) in topics.items()
    ]
    clients = [
        node.create_client(import_interface_type(type_name), name)
        for name, (type_name,) in sorted(services.items())
        # rclpy's services for parameters are the same in every node.
        if "/_action/" not in name and (name.startswith("/driver/") or "rcl_" not in type_name)
    ]
    wait_until(
        lambda: all(publisher.get_subscription_count() for publisher in publishers), "the listeners"
    )
    wait_until(lambda: all(client.service_is_ready() for client in clients), "the services")

    def assert_all_running():
        assert [name for name, process in rig.processes.items() if process.poll() is not None] == []
        return True

    def send_fuzzed_goal(action):
        rig.call_service("cancel")
        goal = fuzzer.generate_message(action.Goal)
        rig.send_goal(
            action, **{field: getattr(goal, field) for field in goal.get_fields_and_field_types()}
        )

    for phase in ("outside", "inside", "lasting"):
        (rig.directory / "nodes.log").write_text("")
        for round_index in range(ROUNDS):
            if round_index % 3 == 0:  # Start a job, so that messages reach the most code.
                for action in (Clean, GoTo):
                    send_fuzzed_goal(action)
                with suppress(AssertionError):
                    rig.call_service("cancel")
                    wait_until(lambda: rig.state.state == "idle", "the job's end", 1)
                    rig.send_goal(Clean)
                    wait_until(
                        lambda: rig.state.cleaned_m2 and rig.state.state == "working", "work", 1
                    )
            fuzzer.valid_strings["stage"] = (rig.state.stage,)
            for publisher in sorted(publishers, key=lambda publisher: publisher.topic_name):
                if get_fuzz_phase(publisher.topic_name) in ("outside", phase):
                    publisher.publish(fuzzer.generate_message(publisher.msg_type))
            for client in clients:
                if get_fuzz_phase(client.srv_name) == phase:
                    response = client.call_async(fuzzer.generate_message(client.srv_type.Request))
                    wait_until(
                        lambda response=response: assert_all_running() and response.done(),
                        client.srv_name,
                        60,
                    )
        rig.diagnostics.clear()
        wait_until(
            lambda: assert_all_running() and set(ROBOT_NODES) <= rig.diagnostics.keys(),
            "all to report",
            20,
        )
        (rig.directory / f"{phase}.log").write_text(rig.read_log())
        # External input must be rejected with a reason. Internal messages are validated less
        # strictly.
        assert phase == "inside" or "Traceback" not in rig.read_log()
