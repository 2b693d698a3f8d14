"""The doctor's checks of the lidar: its returns, its timing, and its fit to the map."""

from collections.abc import Iterator

from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.common.records.sensing import ScanTiming, TrackingState
from mtrl_ros.common.robot import Robot
from mtrl_ros.localisation.deskew import deskew_scan
from mtrl_ros.localisation.localiser import Localiser, LocaliserSettings
from mtrl_ros.localisation.pose_buffer import PoseBuffer
from mtrl_ros.localisation.reference_map import ReferenceMapMatcher, ScanFeatures
from mtrl_ros.localisation.surfaces import find_surfaces
from mtrl_ros.mapping.blindness import BlindnessMonitor
from mtrl_ros.parameters.profile import Profile
from mtrl_ros.ros.doctor.graph_probe import GraphProbe
from mtrl_ros.sensors.adapter import SensorAdapter
from mtrl_ros.sensors.diagnostics import Diagnostic, create_tracking_problem, diagnose_scans

_SCAN_FITS = Diagnostic("ok", "the scan fits the map")
_MAX_TURN_RAD_S = 0.05  # a faster turn distorts a scan whose timing is unknown


def check_lidar(probe: GraphProbe) -> Iterator[Diagnostic]:
    """Yield diagnostics on the returns and timing of the scans that `probe` received."""
    yield from diagnose_scans(probe.return_counts, probe.scan_offsets_s)
    if probe.get_status_value("grid", "scan_timing_is_measured") == "True":
        yield Diagnostic("ok", probe.get_status_value("grid", "scan_timing"))


def check_scan_fit(
    probe: GraphProbe, robot: Robot, profile: Profile, floor_map: OccupancyMap
) -> Iterator[Diagnostic]:
    """Yield whether the scan fits `floor_map`, as reported by the grid node if that is running."""
    if not any(probe.return_counts):
        return
    if tracking := probe.get_status_value("grid", "tracking"):
        reason = probe.get_status_value("grid", "tracking_reason")
        yield create_tracking_problem(TrackingState(tracking), reason) if reason else _SCAN_FITS
    elif "odom" in probe.latest_messages:
        yield from _match_latest_scan(probe, robot, profile, floor_map)


def _match_latest_scan(
    probe: GraphProbe, robot: Robot, profile: Profile, floor_map: OccupancyMap
) -> Iterator[Diagnostic]:
    """Match the latest scan to `floor_map` as the grid node would, if the robot is not turning."""
    adapter = SensorAdapter(probe.transforms, profile.map_frame, profile.base_frame)
    odometry = adapter.convert_odometry(probe.latest_messages["odom"])
    message = probe.latest_messages["scan"]
    raw_scan = adapter.convert_scan(message, adapter.lookup_mount(message))
    prior = adapter.lookup_map_pose()
    if not (raw_scan and prior and odometry and abs(odometry.turn_rad_s) < _MAX_TURN_RAD_S):
        return
    scan = deskew_scan(raw_scan, ScanTiming(), PoseBuffer(), robot.self_filter_radius_m)
    localiser = Localiser(LocaliserSettings(), ReferenceMapMatcher(floor_map, None))
    blindness = BlindnessMonitor(robot.body.inscribed_radius_m)
    blindness.add_scan(raw_scan, prior, localiser.reference.scorer)
    if blindness.fault:
        yield create_tracking_problem(TrackingState.BLIND, f"the lidar is blind: {blindness.fault}")
        return
    localiser.predict_pose(scan.time_s, odometry.pose, prior)
    localiser.correct_pose(ScanFeatures(scan, find_surfaces(scan, raw_scan.step_rad)))
    reason = f"the robot is lost: {localiser.reason}"
    yield create_tracking_problem(localiser.tracking, reason) if localiser.reason else _SCAN_FITS
