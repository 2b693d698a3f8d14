"""Diagnoses a live ROS graph, and suggests a fix for each problem."""

import math
import statistics
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.occupancy import FREE, OCCUPIED, OccupancyMap
from mtrl_ros.common.robot import Robot
from mtrl_ros.mapping.map_files import load_map
from mtrl_ros.parameters.files import parse_setting
from mtrl_ros.parameters.options import Topics
from mtrl_ros.parameters.profile import Profile
from mtrl_ros.ros.adapters.sensors import MAX_LATENCY_S
from mtrl_ros.ros.bringup.graph import load_driver_settings
from mtrl_ros.ros.doctor.base import check_base
from mtrl_ros.ros.doctor.cameras import check_cameras
from mtrl_ros.ros.doctor.graph_probe import GraphProbe
from mtrl_ros.ros.doctor.lidar import check_lidar, check_scan_fit
from mtrl_ros.ros.doctor.masks import check_masks
from mtrl_ros.ros.middleware import init_ros
from mtrl_ros.sensors.conversions import from_grid_message
from mtrl_ros.sensors.diagnostics import Diagnostic, create_problem, diagnose_rate

_SENSOR_TYPES = {"scan": "sensor_msgs/msg/LaserScan", "odom": "nav_msgs/msg/Odometry"}
_LINK_TIMEOUT_S = 2.5


def diagnose_graph(
    profile_name: str, namespace: str, topics: Topics, map_file: Path | None, duration_s: float
) -> list[Diagnostic]:
    """Observe the graph in `namespace` for `duration_s`, and return the diagnostics.

    This initialises ROS. The caller shuts it down after printing the result.

    Args:
        profile_name: The robot's profile, used if the driver is not running.
        topics: The topic remappings, used if the driver is not running.
        map_file: A map to check in place of the published one.
    """
    namespace = f"/{namespace.strip('/')}"
    robot, profile = load_driver_settings(profile_name, namespace)
    floor_map = load_map(map_file) if map_file else None
    init_ros([])
    try:
        probe = GraphProbe(namespace, topics)
        executor = rclpy.get_global_executor()
        executor.add_node(probe)
        while time.monotonic() < probe.subscribed_s + duration_s:
            executor.spin_once(timeout_sec=0.1)
        if "driver" in probe.statuses:  # the running driver's values override the profile
            values = {key: probe.get_status_value("driver", key) for key in vars(profile)}
            profile = Profile(
                **{key: parse_setting(Profile, key, text) for key, text in values.items()}
            )
        if not profile.base_frame:
            child_frame = (
                probe.latest_messages["odom"].child_frame_id
                if "odom" in probe.latest_messages
                else ""
            )
            profile = replace(profile, base_frame=child_frame or "base_link")
        robot = replace(
            robot, radius_m=float(probe.get_status_value("driver", "radius_m") or robot.radius_m)
        )
        return [
            *(diagnostic for topic in _SENSOR_TYPES for diagnostic in _check_sensor(probe, topic)),
            *_check_clocks(probe),
            *check_lidar(probe),
            *check_cameras(probe),
            *_check_transforms(probe, profile),
            *_check_map(probe, robot, profile, floor_map),
            *check_base(probe, profile),
            *check_masks(probe, profile),
            *_check_speed_cap(probe, robot),
            *_check_qos(probe),
            *_check_nodes(probe),
        ]
    except rclpy.exceptions.InvalidNamespaceException as error:
        raise MtrlError(f"{namespace} is not a valid namespace") from error


def _check_sensor(probe: GraphProbe, topic: str) -> Iterator[Diagnostic]:
    name = probe.resolve_topic(topic)
    expected_type = _SENSOR_TYPES[topic]
    stamps_s = probe.stamps_s[topic]
    published_types = {endpoint.topic_type for endpoint in probe.find_publishers(topic)}
    if not published_types:
        candidates = [
            candidate
            for candidate, types in probe.get_topic_names_and_types()
            if expected_type in types and probe.count_publishers(candidate)
        ]
        fix = f"start the robot's {topic} driver, with the same ROS_DOMAIN_ID and RMW as here"
        if candidates:
            fix = f"{', '.join(candidates)} has that type: give the namespace, or "
            fix += f"launch with {topic}:={candidates[0]} (here: --{topic} {candidates[0]})"
        yield create_problem(f"no {topic}: nobody publishes {name}", fix)
    elif expected_type not in published_types:
        yield create_problem(
            f"type mismatch: {name} is {', '.join(published_types)}",
            f"publish it as {expected_type}",
        )
    elif len(stamps_s) < 2:
        fix = "check that the sensor runs; a TurtleBot 4 stops its lidar on the dock"
        yield create_problem(f"no {topic}: {name} has a publisher, but no messages arrive", fix)
    else:
        yield diagnose_rate(topic, name, stamps_s)


def _check_clocks(probe: GraphProbe) -> Iterator[Diagnostic]:
    has_sim_clock = probe.clock_s is not None
    use_sim_time = probe.get_status_value("driver", "use_sim_time")
    if use_sim_time == "True" and not has_sim_clock:
        fix = "launch with use_sim_time:=false, or start the simulator"
        yield create_problem("use_sim_time is true, but no /clock is published", fix)
    elif use_sim_time == "False" and has_sim_clock:
        fix = "launch with use_sim_time:=true"
        yield create_problem("/clock is published, but use_sim_time is false", fix)
    elif has_sim_clock and not use_sim_time:
        yield Diagnostic("note", "/clock is published: launch with use_sim_time:=true")
    for topic, skews_s in probe.clock_skews_s.items():
        if abs(skew_s := statistics.median(skews_s)) > MAX_LATENCY_S:
            yield create_problem(
                f"clock skew: the stamps of {topic} are {abs(skew_s):.1f} s "
                f"{'ahead of' if skew_s > 0 else 'behind'} "
                f"{'/clock' if has_sim_clock else 'the clock of this computer'}",
                "synchronise the clocks, with chrony for one; "
                "these nodes cope with a steady skew, but a localiser may not",
            )


def _check_transforms(probe: GraphProbe, profile: Profile) -> Iterator[Diagnostic]:
    base_frame, latest = profile.base_frame, probe.latest_messages
    odom_frame = latest["odom"].header.frame_id if "odom" in latest else "odom"
    localiser_fix = "start AMCL and give it an initial pose, or start slam_toolbox"
    if any(endpoint.node_name == "amcl" for endpoint in probe.find_subscribers("initialpose")):
        localiser_fix = (
            "AMCL runs, but sends nothing until it has scans and an initial pose: "
            "use RViz's 2D Pose Estimate, or `ros2 run mtrl_ros initial_pose` on the dock"
        )
    required = [
        (odom_frame, base_frame, "let the base publish its odometry on /tf, or set base_frame"),
        (profile.map_frame, odom_frame, localiser_fix),
    ]
    if "scan" in latest:
        fix = "start robot_state_publisher, or a static_transform_publisher for the lidar"
        required.append((base_frame, latest["scan"].header.frame_id, fix))
    for parent, child, fix in required:
        links, name = probe.transforms.find_dynamic_links(parent, child), f"{parent} → {child}"
        oldest_s = min(
            (probe.link_received_s[link.child] for link in links or ()), default=math.inf
        )
        if links is None:
            yield create_problem(f"the transform {name} is missing", fix)
        elif time.monotonic() - oldest_s > _LINK_TIMEOUT_S:
            yield create_problem(f"the transform {name} is no longer published", fix)
        else:
            yield Diagnostic("ok", f"the transform {name} is there")


def _check_map(
    probe: GraphProbe, robot: Robot, profile: Profile, floor_map: OccupancyMap | None
) -> Iterator[Diagnostic]:
    try:
        if floor_map is None and (
            grid := probe.latest_messages.get("grid/map") or probe.latest_messages.get("map")
        ):
            floor_map = from_grid_message(grid)
            floor_map.check_floor()
    except MtrlError as error:
        yield create_problem(f"the map is unusable: {error}", "map the room again")
        return
    if floor_map is None:
        if probe.find_publishers("map") and all(
            _is_volatile(endpoint) for endpoint in probe.find_publishers("map")
        ):
            fix = "publish it with transient local durability, or launch with map:=FILE"
            yield create_problem("QoS mismatch: `map` is not latched", fix)
        else:
            fix = "start map_server or slam_toolbox, or launch with map:=FILE (here: --map FILE)"
            yield create_problem("no map", fix)
        return
    yield Diagnostic("ok", f"the map has {floor_map.free_m2:.1f} m² of floor")
    yield from check_scan_fit(probe, robot, profile, floor_map)
    if base_transform := probe.transforms.lookup_transform(profile.map_frame, profile.base_frame):
        angles = np.linspace(0, math.tau, 24)
        # Check a reduced radius, since a docked robot almost touches a wall and the map is coarse.
        outline = base_transform.pose.transform_points(
            0.6 * robot.body.inscribed_radius_m * np.column_stack((np.cos(angles), np.sin(angles)))
        )
        label = f"the start pose ({base_transform.pose.x:.2f}, {base_transform.pose.y:.2f})"
        fix = "correct the localiser with RViz's 2D Pose Estimate, or move the robot to open floor"
        if floor_map.sample_points(np.array([base_transform.pose[:2]]))[0] != FREE:
            yield create_problem(f"{label} is inside a wall or off the map", fix)
        elif (floor_map.sample_points(outline) == OCCUPIED).any():
            yield create_problem(f"{label} puts part of the robot inside a wall", fix)
        else:
            yield Diagnostic("ok", f"{label} is on free floor")


def _check_speed_cap(probe: GraphProbe, robot: Robot) -> Iterator[Diagnostic]:
    warning = robot.get_speed_cap_warning()
    if "driver" in probe.statuses:
        warning = probe.get_status_value("driver", "speed_cap_warning")
    if warning:
        yield Diagnostic("note", warning)


def _check_qos(probe: GraphProbe) -> Iterator[Diagnostic]:
    """Yield a problem for each publisher and subscriber on our topics with incompatible QoS."""
    masks = sorted(probe.get_mask_topics().intersection(probe.masks.filters.graph.grid_topics))
    for topic in ("cmd_vel", "tool", "scan", "odom", *masks, "/tf", "/tf_static"):
        for publisher in probe.find_publishers(topic):
            for subscriber in probe.find_subscribers(topic):
                if _is_best_effort(publisher) and not _is_best_effort(subscriber):
                    fix = "make the publisher reliable, or the subscriber best effort"
                elif _is_volatile(publisher) and not _is_volatile(subscriber):
                    fix = "make the publisher transient local, or the subscriber volatile"
                else:
                    continue
                pair = f"{subscriber.node_name} cannot hear {publisher.node_name}"
                yield create_problem(f"QoS mismatch on {topic}: {pair}", fix)


def _is_best_effort(endpoint: Any) -> bool:
    return bool(endpoint.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT)


def _is_volatile(endpoint: Any) -> bool:
    return bool(endpoint.qos_profile.durability == DurabilityPolicy.VOLATILE)


def _check_nodes(probe: GraphProbe) -> Iterator[Diagnostic]:
    required = {"grid", "planner", "explorer", "session", "driver"}
    if not required & probe.statuses.keys():
        yield Diagnostic("note", "the robot's nodes are not running")
        return
    for name in sorted(required - probe.statuses.keys()):
        yield create_problem(
            f"the {name} node is not running", "read the launch's output for its error"
        )
    for name, status in sorted(probe.statuses.items()):
        if status.level != status.OK:
            yield Diagnostic("note", f"{name} is {status.message}")
        if any((entry.key, entry.value) == ("store", "not found") for entry in status.values):
            yield Diagnostic("note", "the store is out of reach; sessions will wait in the outbox")
