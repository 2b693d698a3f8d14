"""The doctor's checks of the base, and of other software that commands it or changes its map."""

from collections.abc import Iterator

from mtrl_ros.parameters.profile import Profile
from mtrl_ros.ros.adapters.nav2 import find_navigators
from mtrl_ros.ros.doctor.graph_probe import GraphProbe
from mtrl_ros.ros.nodes.cmd_vel_timeout import NODE_NAME as TIMEOUT_NODE
from mtrl_ros.sensors.diagnostics import Diagnostic, create_problem

_OWN_NODES = {"driver", TIMEOUT_NODE}  # both publish and subscribe to cmd_vel


def check_base(probe: GraphProbe, profile: Profile) -> Iterator[Diagnostic]:
    """Yield diagnostics on the base that `probe` observed, given the robot's `profile`."""
    for check in (_check_cmd_vel, _check_cmd_vel_timeout, _check_base_sensors):
        yield from check(probe, profile)
    yield from _check_nav2(probe)
    yield from _check_slam(probe)


def _create_hardware_problem(probe: GraphProbe, text: str, fix: str) -> Diagnostic:
    """Return a problem on real hardware, but only a note if /clock indicates a simulation."""
    return create_problem(text, fix) if probe.clock_s is None else Diagnostic("note", text, fix)


def _check_cmd_vel(probe: GraphProbe, profile: Profile) -> Iterator[Diagnostic]:
    name = probe.resolve_topic("cmd_vel")
    subscribers = (
        endpoint
        for endpoint in probe.find_subscribers("cmd_vel")
        if endpoint.node_name not in _OWN_NODES
    )
    subscribed_types = sorted({endpoint.topic_type.split("/")[-1] for endpoint in subscribers})
    if not subscribed_types:
        fix = "start the base's driver, or launch with cmd_vel:=TOPIC (here: --cmd-vel TOPIC)"
        yield create_problem(f"nobody listens to {name}", fix)
    elif profile.cmd_vel_type not in subscribed_types:
        yield create_problem(
            f"type mismatch: the base takes {name} as {subscribed_types[0]}, not "
            f"{profile.cmd_vel_type}",
            f"set the parameter cmd_vel_type to {subscribed_types[0]}, or choose the "
            "robot's profile",
        )
    else:
        yield Diagnostic("ok", f"{name} is taken as {profile.cmd_vel_type}")
    if (
        other_publishers := {endpoint.node_name for endpoint in probe.find_publishers("cmd_vel")}
        - _OWN_NODES
    ):
        fix = "a job pauses when they drive; for twist_mux, see docs/guides/nav2.md"
        if "collision_monitor" in other_publishers:
            fix = "our commands bypass Nav2's collision monitor; see docs/guides/nav2.md"
        yield Diagnostic("note", f"{', '.join(sorted(other_publishers))} can also send {name}", fix)


def _check_cmd_vel_timeout(probe: GraphProbe, profile: Profile) -> Iterator[Diagnostic]:
    # This is the base's topic even if the driver's is remapped to a twist_mux.
    name = probe.resolve_topic_name("cmd_vel")
    if any(endpoint.node_name == TIMEOUT_NODE for endpoint in probe.find_publishers("cmd_vel")):
        name = probe.resolve_topic("cmd_vel")
    publishers = (
        endpoint for endpoint in probe.find_publishers(name) if endpoint.node_name == TIMEOUT_NODE
    )
    published_types = {endpoint.topic_type.split("/")[-1] for endpoint in publishers}
    fix = f"on the robot's own computer: ros2 run mtrl_ros {TIMEOUT_NODE}"
    options = [f"-r __ns:={probe.get_namespace()}"] if probe.get_namespace() != "/" else []
    if profile.cmd_vel_type != Profile.cmd_vel_type:
        options.append(f"-p cmd_vel_type:={profile.cmd_vel_type}")
    if options:
        fix = " ".join((fix, "--ros-args", *options))
    if profile.cmd_vel_type in published_types:
        yield Diagnostic("ok", f"{TIMEOUT_NODE} stops the base when {name} falls silent")
    elif published_types:
        yield create_problem(
            f"type mismatch: {TIMEOUT_NODE} does not send {profile.cmd_vel_type}", fix
        )
    elif profile.keeps_last_velocity:
        text = f"this base has no timeout on {name}: it drives on if the link or the driver dies"
        yield _create_hardware_problem(probe, text, fix)


def _check_base_sensors(probe: GraphProbe, profile: Profile) -> Iterator[Diagnostic]:
    if profile.bumper == "irobot" and not probe.find_publishers("hazard_detection"):
        fix = "enable it in the base's republisher; without it, bumps and cliffs go unnoticed"
        yield create_problem("nobody publishes hazard_detection", fix)
    elif profile.bumper == "point" and not probe.find_publishers("bumper"):
        yield Diagnostic("note", "there is no bumper, so low things are found only by a stall")
    if profile.docking == "irobot" and not probe.find_publishers("dock_status"):
        yield create_problem(
            "nobody publishes dock_status", "start the base, or set docking to none"
        )
    if profile.is_irobot and not probe.find_publishers("wheel_status"):
        fix = "enable it in the base's republisher; without it, its emergency stop goes unnoticed"
        yield _create_hardware_problem(probe, "nobody publishes wheel_status", fix)
    if not probe.find_publishers("battery_state"):
        yield Diagnostic("note", "nobody publishes battery_state, so a low battery goes unnoticed")


def _check_nav2(probe: GraphProbe) -> Iterator[Diagnostic]:
    name = probe.resolve_topic("goal_pose")
    if navigators := find_navigators(probe, name):
        yield Diagnostic(
            "note",
            f"Nav2's {navigators[0]} also takes {name}, so a goal from RViz is left to it",
            "launch with goal_pose:=TOPIC for a goal tool of this robot's own",
        )
    if controller := probe.get_status_value("driver", "other_controller"):
        yield Diagnostic(
            "note", f"another controller drives, by {controller}; no job runs meanwhile"
        )


def _check_slam(probe: GraphProbe) -> Iterator[Diagnostic]:
    """Warn if slam_toolbox is mapping. Only its localisation mode subscribes to `initialpose`."""
    mappers = {
        endpoint.node_name
        for endpoint in probe.find_publishers("map")
        if "slam_toolbox" in endpoint.node_name
    }
    if mappers - {endpoint.node_name for endpoint in probe.find_subscribers("initialpose")}:
        yield Diagnostic(
            "note",
            "slam_toolbox is mapping, so the map frame will differ at its next start, "
            "and the room's memory, places and keepouts will no longer fit",
            "save the map, and use AMCL or slam_toolbox's localization mode from then on",
        )
