"""Tests user requests through the real nodes in lockstep."""

import itertools
import math
import pathlib
import re

import numpy as np
import pytest
import yaml

pytest.importorskip("ros_rig")

from geometry_msgs.msg import Point32, Polygon, PoseStamped
from mtrl_interfaces.msg import PlanarPose
from nav_msgs.msg import OccupancyGrid, Path
from rcl_interfaces.srv import DescribeParameters, ListParameters
from ros_rig import LATCHED_QOS, ROBOT_NODES, Clean, GoTo, PlanCoverage, Rig, wait_until
from small_worlds import DOCK
from std_msgs.msg import Header

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.common.resources import find_config_directory
from mtrl_ros.memory.store import Store
from mtrl_ros.parameters.schema import NODE_SETTINGS
from mtrl_ros.ros.adapters.messages import to_grid, to_pose
from mtrl_ros.ros.client import MtrlError, Outcome, RobotClient
from mtrl_ros.sensors.conversions import from_pose_message


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    parameters = {"places.middle": [1.5, 1.0], "patience_s": 2, "give_up_after_s": 4}
    with Rig(tmp_path_factory.mktemp("jobs"), battery_charge_s=2, **parameters) as rig:
        yield rig.wait_until_ready()


@pytest.fixture
def rig(shared_rig):
    """The shared rig, with the robot idle on its dock."""
    if shared_rig.wait_until_ready().state.state != "idle":  # an earlier test failed
        shared_rig.call_service("cancel")
        shared_rig.wait_for_state("idle")
    if shared_rig.trajectory[-1].distance_to(Pose(*DOCK)) > 0.1:
        assert shared_rig.run_action(GoTo, place="dock").outcome == "done"
    shared_rig.trajectory.clear()
    return shared_rig


def make_pose_stamped(*pose, frame="map"):
    return PoseStamped(header=Header(frame_id=frame), pose=to_pose(Pose(*pose)))


def make_zone(left, bottom, right, top):
    corners = (left, bottom), (right, bottom), (right, top), (left, top)
    return Polygon(points=[Point32(x=x, y=y) for x, y in corners])


def assert_is_followable(path):
    poses = np.array([from_pose_message(stamped_pose.pose) for stamped_pose in path.poses])
    steps = np.diff(poses[:, :2], axis=0) @ (1, 1j)
    assert np.abs(steps).max() <= 0.1
    assert np.abs(np.angle(steps * np.exp(-1j * poses[:-1, 2])))[1:].max() < 1e-6
    assert path.header.frame_id == "map" and all(
        stamped_pose.header == path.header for stamped_pose in path.poses
    )
    return poses


def is_at(rig, x, y):
    return rig.trajectory and math.dist(rig.trajectory[-1][:2], (x, y)) < 0.08


def read_summaries(rig):
    with Store(rig.directory / "memory.sqlite") as store:
        return store.load_summaries("cell")


def test_errand_sends_feedback_keeps_tool_off_and_is_stored(rig):
    feedback, tool_states = [], set()
    handle = rig.send_goal(
        GoTo, lambda m: (feedback.append(m), tool_states.add(rig.tool)), place="middle"
    )
    result = rig.wait_for_result(handle)
    assert (result.summary.outcome, result.summary.place) == ("done", "middle")
    assert is_at(rig, 1.5, 1.0)
    assert "working" in {message.feedback.state.state for message in feedback}
    assert tool_states == {False}
    assert read_summaries(rig)[result.number - 1].id == result.summary.id


def test_rviz_goal_is_reached_and_can_be_saved_as_place(rig):
    goal_publisher = rig.node.create_publisher(PoseStamped, "goal_pose", 1)
    wait_until(goal_publisher.get_subscription_count, "the session to listen")
    goal_publisher.publish(make_pose_stamped(2.0, 1.4, 2.0))
    wait_until(lambda: is_at(rig, 2.0, 1.4) and rig.state.state == "idle", "the robot to arrive")
    assert rig.trajectory[-1].yaw == pytest.approx(2.0, abs=0.1)
    assert rig.call_service("save_place", name="Zoë's: desk").success
    assert rig.call_service("return_to_dock").success
    wait_until(lambda: is_at(rig, *DOCK[:2]) and rig.state.state == "idle", "the robot to be home")
    assert rig.run_action(GoTo, place="Zoë's: desk").outcome == "done"
    assert is_at(rig, 2.0, 1.4)


@pytest.mark.parametrize(
    ("action", "goal", "cause"),
    [
        (GoTo, {"place": "attic"}, "no place named 'attic'"),
        (GoTo, {}, "neither a place nor a pose"),
        (GoTo, {"pose": make_pose_stamped(1.0, 1.0, frame="odom")}, "in the frame map"),
        (GoTo, {"pose": make_pose_stamped(math.nan, 1.0)}, "must be a number"),
        (GoTo, {"pose": make_pose_stamped(9.0, 9.0)}, "unreachable"),
        (Clean, {"zone": Polygon(points=[Point32()])}, "corners"),
        (Clean, {"time_budget_s": -1.0}, "time budget"),
    ],
)
def test_invalid_or_unreachable_goal_fails_with_reason(rig, action, goal, cause):
    summary = rig.run_action(action, **goal)
    assert summary.outcome == "failed"
    assert cause in summary.reason
    assert all(math.dist(pose[:2], DOCK[:2]) < 0.1 for pose in rig.trajectory)


def test_place_requires_name_and_finite_pose(rig):
    assert not rig.call_service("save_place", name="").success
    assert not rig.call_service("save_place", name="x", pose=[PlanarPose(x=math.inf)]).success


def test_new_errand_preempts_running_errand(rig):
    first = rig.send_goal(GoTo, place="window")
    rig.wait_until_moving()
    rig.call_service("pause")
    second = rig.send_goal(GoTo, place="door")
    assert rig.wait_for_result(first).summary.outcome == "cancelled"
    assert rig.wait_for_result(second).summary.outcome == "done"
    assert is_at(rig, 2.5, 0.5)


def test_clean_publishes_rviz_topics_rejects_errand_and_can_be_cancelled(rig):
    config = yaml.safe_load((find_config_directory() / "mtrl.rviz").read_text())
    message_types = {"rviz_default_plugins/Map": OccupancyGrid, "rviz_default_plugins/Path": Path}
    displays = [
        display
        for display in config["Visualization Manager"]["Displays"]
        if display["Class"] in message_types
    ]
    latest_messages = {}
    for display in displays:
        topic, message_type = display["Topic"]["Value"], message_types[display["Class"]]
        rig.node.create_subscription(
            message_type, topic, lambda m, t=topic: latest_messages.update({t: m}), LATCHED_QOS
        )
    handle = rig.send_goal(Clean)
    wait_until(lambda: rig.state.state == "working" and rig.state.cleaned_m2 > 0.5, "some cleaning")
    rig.call_service("pause")
    wait_until(lambda: len(latest_messages) == len(displays), "the views")
    # Each topic may still hold its view from before the robot set off.
    wait_until(lambda: max(latest_messages["planner/cleaned"].data) > 0, "the cleaned floor")
    wait_until(lambda: max(latest_messages["planner/values"].data) > 0, "the values")
    wait_until(lambda: len(latest_messages["planner/path"].poses) > 20, "the path")
    assert_is_followable(latest_messages["planner/path"])
    assert "another job is running" in rig.run_action(GoTo, place="door").reason
    handle.cancel_goal_async()
    summary = rig.wait_for_result(handle).summary
    assert summary.outcome == "cancelled"
    assert "m² is left" in summary.reason


def test_path_server_plans_while_job_runs(rig):
    rig.start_node("path_server")
    rig.wait_for_server(PlanCoverage, room="attic")  # an unknown room, so nothing is planned
    errand = rig.send_goal(GoTo, place="middle").get_result_async()  # a result expires after 10 s
    goal_fields = {"zone": make_zone(2.0, 0.0, 3.0, 2.0), "radius_m": 0.25}
    response = rig.wait_for_result(
        rig.send_goal(PlanCoverage, start=make_pose_stamped(*DOCK), **goal_fields)
    )
    assert wait_until(errand.result, "the errand's result").result.summary.outcome == "done"
    poses = assert_is_followable(response.path)
    assert poses[[0, -1]] == pytest.approx(np.array([DOCK, DOCK])) and poses[:, :2].min() > 0.25
    assert response.coverage > 0.97 and not response.reason
    assert [
        tool_on
        for tool_on, _ in itertools.groupby(section.tool_on for section in response.sections)
    ] == [0, 1, 0]
    assert sum(len(section.path.poses) - 1 for section in response.sections) == len(poses) - 1

    path_from_robot = rig.wait_for_result(
        rig.send_goal(PlanCoverage, zone=make_zone(2.0, 1.0, 3.0, 2.0))
    ).path
    assert is_at(rig, *assert_is_followable(path_from_robot)[0, :2])
    for goal, cause in (
        ({"start": make_pose_stamped(1.0, 1.0, frame="odom")}, "in the frame map"),
        ({"room": "attic"}, "nothing is stored"),
        ({"tool_width_m": math.nan}, "tool_width_m must be"),
    ):
        assert cause in rig.wait_for_result(rig.send_goal(PlanCoverage, **goal)).reason
    withdrawn = rig.send_goal(PlanCoverage)
    withdrawn.cancel_goal_async()
    assert "cancelled" in rig.wait_for_result(withdrawn).reason


def test_zone_is_cleaned_around_keepout_mask(rig):
    mask_publisher = rig.node.create_publisher(OccupancyGrid, "keepout_filter_mask", LATCHED_QOS)
    mask_publisher.publish(
        to_grid(OccupancyMap(np.full((8, 8), 100, np.int8), 0.05, Pose(2, 0.8)), "map")
    )
    wait_until(mask_publisher.get_subscription_count, "the grid to listen")
    assert mask_publisher.wait_for_all_acked()
    summary = rig.run_action(Clean, zone=make_zone(1.5, 0.0, 3.0, 2.0))
    mask_publisher.publish(to_grid(OccupancyMap(np.zeros((1, 1), np.int8), 0.05, Pose()), "map"))
    assert summary.outcome == "done"
    positions = np.array(rig.trajectory)[:, :2]
    outside_m = np.linalg.norm((abs(positions - (2.2, 1.0)) - 0.2).clip(0), axis=1)
    assert outside_m.min() >= 0.17
    assert positions[:, 0].max() > 2.7
    assert not ((positions[:, 0] < 1.0) & (positions[:, 1] > 1.5)).any()


def test_invalid_keepout_mask_stops_robot_until_valid_mask_arrives(rig):
    mask_publisher = rig.node.create_publisher(OccupancyGrid, "keepout_filter_mask", LATCHED_QOS)
    empty = OccupancyMap(np.zeros((1, 1), np.int8), 0.05, Pose())
    handle = rig.send_goal(GoTo, place="window")
    wait_until(lambda: rig.state.elapsed_s > 1, "the robot to set off")
    mask_publisher.publish(to_grid(empty, "elsewhere"))
    wait_until(lambda: "keepout mask" in rig.state.waiting_for, "the missing input to be reported")
    wait_until(lambda: not any(rig.commands[-1][1:]), "the robot to stop")
    mask_publisher.publish(to_grid(empty, "map"))
    assert rig.wait_for_result(handle).summary.outcome == "done"


def test_speed_mask_slows_errand_and_invalid_mask_blocks_robot(rig):
    mask_publisher = rig.node.create_publisher(OccupancyGrid, "speed_filter_mask", LATCHED_QOS)
    half = OccupancyMap(np.full((4, 4), 50, np.int8), 1.0, Pose(-0.5, -0.5))
    mask_publisher.publish(to_grid(half, "elsewhere"))
    wait_until(lambda: "speed mask" in rig.state.waiting_for, "the missing input to be reported")
    mask_publisher.publish(to_grid(half, "map"))
    wait_until(lambda: not rig.state.waiting_for, "the good mask")
    start_index, summary = len(rig.commands), rig.run_action(GoTo, place="door")
    mask_publisher.publish(to_grid(OccupancyMap(np.zeros((1, 1), np.int8), 0.05, Pose()), "map"))
    assert mask_publisher.wait_for_all_acked()
    assert summary.outcome == "done"
    assert max(speed for _, speed, _ in rig.commands[start_index:]) == pytest.approx(0.15)


def test_second_clean_is_queued_and_can_be_cancelled(rig):
    first = rig.send_goal(Clean)
    rig.wait_for_state("working")
    assert "kitchen" in rig.run_action(Clean, areas=["kitchen"]).reason
    second, third = rig.send_goal(Clean, time_budget_s=30.0), rig.send_goal(Clean, dirt_first=True)
    wait_until(lambda: len(rig.state.queued) == 2, "both to wait")
    second.cancel_goal_async()
    assert rig.wait_for_result(second).summary.outcome == "cancelled"
    first.cancel_goal_async()
    wait_until(lambda: rig.state.state == "working" and not rig.state.queued, "the third to begin")
    assert rig.call_service("cancel").success
    assert rig.wait_for_result(third).summary.time_s < 30


def test_low_battery_triggers_charging(rig):
    handle = rig.send_goal(Clean)
    wait_until(lambda: rig.state.state == "working" and rig.state.cleaned_m2, "some cleaning")
    rig.inject_event("battery", value=0.1)
    assert rig.wait_for_state("charging").cause == "low_battery"
    assert is_at(rig, *DOCK[:2])
    rig.wait_for_state("working")
    assert rig.call_service("cancel").success
    assert rig.wait_for_result(handle).summary.outcome == "cancelled"


def test_clean_command_exit_code_reflects_outcome(rig):
    for service, code in (("return_to_dock", 0), ("cancel", 1)):
        client = rig.start_node("clean")
        rig.wait_for_state("working")
        assert rig.call_service(service).success
        assert client.wait(120) == code
        del rig.processes["clean"]
        rig.wait_for_state("idle")


def test_python_client_sends_pauses_and_cancels_jobs(rig):
    with RobotClient(domain_id=int(rig.environment["ROS_DOMAIN_ID"])) as robot:
        robot.wait_until_ready()
        with pytest.raises(MtrlError, match="no job is running"):
            robot.pause()
        with pytest.raises(MtrlError, match="no area is named"):
            robot.clean([])
        refused = robot.go_to("attic")
        assert (refused.wait(60), refused.summary) == (Outcome.FAILED, None)
        assert "'attic'" in refused.reason
        assert robot.go_to((1.0, 0.6)).wait(60) is Outcome.DONE
        assert is_at(rig, 1.0, 0.6)

        task = robot.clean()
        wait_until(lambda: task.feedback and task.feedback.cleaned_m2, "feedback")
        robot.pause()
        wait_until(lambda: task.feedback.state == "paused", "the pause")
        assert task.wait(0) is None
        robot.resume()
        task.cancel()
        assert task.wait(60) is Outcome.CANCELLED
        assert task.summary.cleaned_m2 > 0
    with pytest.raises(MtrlError, match="closed"):
        robot.cancel()


def test_python_client_times_out_without_robot(shared_rig):
    domain_id = int(shared_rig.environment["ROS_DOMAIN_ID"])
    with RobotClient("nobody", timeout_s=0, domain_id=domain_id) as robot:
        for method in (robot.clean, robot.pause, robot.plan):
            with pytest.raises(MtrlError, match="does not answer"):
                method()


def test_clean_command_forwards_areas(rig):
    client = rig.start_node("clean", areas=[201, 202], in_order=True)
    assert client.wait(120) == 1
    del rig.processes["clean"]
    assert "'201'" in rig.read_log().splitlines()[-1]


def test_session_stays_in_outbox_while_store_is_down(rig):
    handle = rig.send_goal(GoTo, place="window")
    rig.wait_until_moving()
    rig.call_service("pause")
    rig.processes["store"].terminate()
    rig.processes["store"].wait()
    wait_until(lambda: rig.call_service("resume").success, "the stop for the store's end to pass")
    result = rig.wait_for_result(handle)
    assert (result.summary.outcome, result.number) == ("done", 0)
    rig.start_node("store")
    wait_until(
        lambda: result.summary.id in [summary.id for summary in read_summaries(rig)], "the commit"
    )


@pytest.mark.parametrize("node", [*ROBOT_NODES, "sim"])
def test_every_parameter_has_description_and_every_number_has_range(shared_rig, node):
    names = set(shared_rig.call_with_retry(f"{node}/list_parameters", ListParameters).result.names)
    names -= {"use_sim_time", "start_type_description_service"}
    settings = {name for settings_class in NODE_SETTINGS[node] for name in vars(settings_class())}
    assert names - {"places.middle"} == settings
    response = shared_rig.call_with_retry(
        f"{node}/describe_parameters", DescribeParameters, names=list(names)
    )
    for descriptor in response.descriptors:
        assert descriptor.description
        assert (
            descriptor.type not in (2, 3)
            or descriptor.integer_range
            or descriptor.floating_point_range
        )


@pytest.mark.parametrize("thread", ["dds.tls", r"dds.shm.\d"], ids=["type lookup", "shared memory"])
def test_no_node_runs_unstable_fast_dds_threads(shared_rig, thread):
    for process in shared_rig.processes.values():
        threads = {
            path.read_text() for path in pathlib.Path(f"/proc/{process.pid}").glob("task/*/comm")
        }
        assert any(name.startswith("dds.udp.") for name in threads)
        assert not any(re.match(thread, name) for name in threads)


def test_robot_avoids_cliff_and_reverses_only_along_recent_path(rig):
    rig.inject_event("cliff", x=1.5, y=1.0, value=0.25)
    assert rig.run_action(GoTo, place="window").outcome == "done"
    assert min(math.dist(pose[:2], (1.5, 1.0)) for pose in rig.trajectory) > 0.25
    backwards = [
        index
        for index, (before, after) in enumerate(itertools.pairwise(rig.trajectory))
        if before.inverse().compose(after).x < -1e-3
    ]
    assert backwards
    for index in backwards:
        recent_poses = rig.trajectory[max(index - 30, 0) : index]
        assert min(pose.distance_to(rig.trajectory[index + 1]) for pose in recent_poses) < 0.025
