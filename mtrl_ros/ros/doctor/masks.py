"""The doctor's checks of Nav2's keepout and speed masks."""

from collections.abc import Iterator

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.robot import Robot
from mtrl_ros.parameters.profile import Profile
from mtrl_ros.parameters.schema import SCHEMA
from mtrl_ros.ros.adapters.masks import GRID_TYPE
from mtrl_ros.ros.doctor.graph_probe import GraphProbe
from mtrl_ros.sensors.adapter import SensorAdapter
from mtrl_ros.sensors.costmap_filters import KEEPOUT_TYPES, SPEED_TYPES, is_mask_name
from mtrl_ros.sensors.diagnostics import Diagnostic, create_problem

_PARAMETERS = {KEEPOUT_TYPES: "keepout", SPEED_TYPES: "speed_mask"}
_UNUSED_FIX = (
    "name it in a CostmapFilterInfo in the robot's namespace, or launch with keepout:=FILE or "
    "speed_mask:=FILE"
)


def check_masks(probe: GraphProbe, profile: Profile) -> Iterator[Diagnostic]:
    """Report the masks in `probe` that are used, missing or unused. `profile` has the frames."""
    probe.masks.poll_graph()
    yield from _check_expected_masks(probe, profile)
    used_topics = probe.get_mask_topics()
    for topic in _find_mask_topics(probe):
        yield (_describe_used if topic in used_topics else _describe_unused)(probe, topic)


def _check_expected_masks(probe: GraphProbe, profile: Profile) -> Iterator[Diagnostic]:
    filters, fix = probe.masks.filters, "the robot does not move until it has a usable mask"
    if "grid" in probe.statuses:  # Only the grid node knows the mask files and the speed scale.
        if fault := probe.get_status_value("grid", "mask_fault"):
            yield create_problem(f"the grid node needs {fault}", fix)
        return
    sensors = SensorAdapter(probe.transforms, profile.map_frame, profile.base_frame)
    try:
        filters.build_keepout(sensors)
        filters.build_speed_limits(sensors, Robot())
    except MtrlError as error:
        yield create_problem(f"a mask cannot be applied: {error}", fix)


def _find_mask_topics(probe: GraphProbe) -> list[str]:
    """Return the published OccupancyGrid topics, except maps, costmaps and this package's own."""
    named_topics = probe.masks.filters.named_topics
    return sorted(
        topic
        for topic, types in probe.get_topic_names_and_types()
        if GRID_TYPE in types
        and (topic in named_topics or is_mask_name(topic) or "map" not in topic.rpartition("/")[2])
        and any(publisher.node_name not in SCHEMA for publisher in probe.find_publishers(topic))
    )


def _describe_used(probe: GraphProbe, topic: str) -> Diagnostic:
    filters = probe.masks.filters
    if topic in filters.get_silent_topics(KEEPOUT_TYPES | SPEED_TYPES):
        fix = "activate its map server; the publisher must be reliable and transient local"
        return create_problem(f"the mask {topic} has a publisher, but no message arrives", fix)
    if topic == filters.nav2_default.mask_topic and topic not in filters.named_topics:
        text = f"no filter info names the mask {topic}, so it is taken as a keepout mask"
        return Diagnostic(
            "note", text, "if it is a speed mask, start its costmap_filter_info_server"
        )
    return Diagnostic("ok", f"the mask {topic} is used")


def _describe_unused(probe: GraphProbe, topic: str) -> Diagnostic:
    text, filters = f"the mask {topic} is published and unused", probe.masks.filters
    for types, parameter in _PARAMETERS.items():
        is_replaced = any(info.mask_topic == topic for info in filters.get_filters(types))
        if is_replaced and (path := probe.get_status_value("grid", parameter)):
            return Diagnostic("note", f"{text}: the parameter {parameter} replaces it with {path}")
    for info in filters.get_infos():
        if info.mask_topic == topic and info.filter_type not in KEEPOUT_TYPES | SPEED_TYPES:
            return Diagnostic(
                "note", f"{text}: the filter type {info.filter_type} is not supported"
            )
    if is_mask_name(topic) and probe.masks.is_own_topic(topic):
        return create_problem(text, _UNUSED_FIX)
    return Diagnostic("note", text, f"if it is a mask for this robot, {_UNUSED_FIX}")
