"""Estimates the pose and the occupancy grid from the sensors, on ROS, in lockstep and in replay."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.kernels import kernel
from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.drive import DriveStatus, MotionState
from mtrl_ros.common.records.job import Job
from mtrl_ros.common.records.obstacle_observation import ObstacleObservation
from mtrl_ros.common.records.sensing import (
    Bump,
    CorrectedPose,
    DeskewedScan,
    Odometry,
    Scan,
    TrackingState,
)
from mtrl_ros.common.robot import Robot
from mtrl_ros.common.zone import Zone
from mtrl_ros.localisation.deskew import deskew_scan
from mtrl_ros.localisation.localiser import Localiser, LocaliserSettings
from mtrl_ros.localisation.pose_buffer import PoseBuffer
from mtrl_ros.localisation.reference_map import ReferenceMapMatcher, ScanFeatures
from mtrl_ros.localisation.surfaces import find_surfaces
from mtrl_ros.localisation.timing import ScanHints, TimingEstimator
from mtrl_ros.mapping.belief import RoomBelief
from mtrl_ros.mapping.blindness import BlindnessMonitor
from mtrl_ros.mapping.bounds.reflex_margin import ReflexEstimator
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.mapping.obstacle_points import pop_ready_observations
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.mapping.slowdown import ProximitySlowdown
from mtrl_ros.mapping.update import RoomUpdate

# Maps a time and the odometry pose at that time to the external localiser's pose of the body.
ExternalPoseSource = Callable[[float, Pose], Pose | None]

_MAX_PENDING_SCANS = 8  # Scans wait for the odometry at their time.
_MAX_PENDING_OBSERVATIONS = 32  # Camera observations wait for the odometry and the next scan.
# A sweep may end this long after the latest odometry, as the timing is inexact.
_MAX_EXTRAPOLATION_S = 0.02
# While the scan timing is unknown, a larger turn around a scan distorts it.
_MAX_STEADY_TURN_RAD = 0.05
# That turn is measured this long before and after the scan, to allow for a late stamp.
_TURN_WINDOW_S = 0.3
_MAX_INNOVATION_RAD = 0.06  # More than the wheel slip between two scans.
_MIN_NO_RETURN_RUN = 5  # This many consecutive beams without a return are not dropouts.
# Fraction of its maximum range within which a lidar detects even dark surfaces.
_CLEARING_RANGE_FRACTION = 0.5


@dataclass(frozen=True)
class PerceptionSettings:
    """The settings of the components of `Perception`."""

    robot: Robot = field(default_factory=Robot)
    hints: ScanHints = field(default_factory=ScanHints)
    localiser: LocaliserSettings = field(default_factory=LocaliserSettings)
    slows_near_obstacles: bool = False  # The base has a reflex that does so.


class Perception:
    """Tracks the pose continuously, and maintains a `RoomBelief` during a stage of a job."""

    def __init__(
        self,
        settings: PerceptionSettings,
        floor_map: OccupancyMap,
        timing: TimingEstimator | None = None,
    ) -> None:
        self.timing = timing or TimingEstimator(settings.hints)
        self.corrected_pose: CorrectedPose | None = None
        self.belief: RoomBelief | None = None
        # Non-empty while a keepout mask cannot be applied, which stops the robot.
        self.missing_input = ""
        self._robot, self._map = settings.robot, floor_map
        self._remembered_edges: Raster | None = None
        self._localiser = Localiser(settings.localiser, ReferenceMapMatcher(floor_map, None))
        self._odometry = PoseBuffer()
        self._blindness = BlindnessMonitor(settings.robot.body.inscribed_radius_m)
        self._scans: deque[Scan] = deque(maxlen=_MAX_PENDING_SCANS)
        self._camera_observations: deque[ObstacleObservation] = deque(
            maxlen=_MAX_PENDING_OBSERVATIONS
        )
        self._commanded_m_s = self._stalled_s = math.nan
        self._reflex = ReflexEstimator()
        self.slowdown = ProximitySlowdown(settings.robot, has_reflex=settings.slows_near_obstacles)

    @property
    def matched_fraction(self) -> float:
        """The fraction of the scans so far that matched the known edges."""
        return self._localiser.matched_count / max(self._localiser.tracked_count, 1)

    def replace_map(self, floor_map: OccupancyMap, keepout: OccupancyMap | None) -> None:
        """Switch to a newer `floor_map` or `keepout` mask, and keep the sensed evidence.

        A map that does not contain the start raises `MtrlError`; the mask is applied regardless.
        """
        try:
            if self.belief:
                self.belief.replace_map(floor_map, keepout)
        except MtrlError:
            self.replace_map(self._map, keepout)
            raise
        self._set_reference(floor_map, self._remembered_edges if self.belief else None)

    def begin_stage(
        self,
        floor_map: OccupancyMap,
        keepout: OccupancyMap | None,
        priors: Priors,
        job: Job | None = None,
    ) -> None:
        """Start a stage of `job` on `floor_map`, with the `keepout` mask and `priors`.

        Raises `MtrlError` if the robot is not localised, or cannot clean in the job's zone.
        """
        self._clear_stage()
        if self.corrected_pose is None:
            raise MtrlError("the robot has no pose yet")
        if self.corrected_pose.tracking is not TrackingState.GOOD:
            raise MtrlError(self.corrected_pose.reason)
        priors = replace(priors, areas=job.areas) if job else priors
        start = self.corrected_pose.pose
        belief = RoomBelief(self._robot, floor_map, keepout, start, priors, self._reflex)
        if job:
            belief.check_zone(Zone.from_job(job))
        self.belief = belief
        self._localiser.in_job = True
        self._set_reference(floor_map, priors.edges)

    def get_observations(self) -> Observations:
        """Return the stage's observations so far. Raises `MtrlError` if no stage is active."""
        if self.belief is None:
            raise MtrlError("the grid has no observations: no stage is active")
        return self.belief.get_observations()

    def finish_stage(self) -> Observations:
        """End the stage, and return its observations."""
        observations = self.get_observations()
        self._clear_stage()
        return observations

    def _clear_stage(self) -> None:
        if self.belief:
            self._localiser.clear_live_edges()
        self.belief, self._localiser.in_job = None, False
        self._camera_observations.clear()

    def on_odometry(self, odometry: Odometry) -> None:
        """Add `odometry` to the pose buffer."""
        self._odometry.add_pose(odometry.time_s, odometry.pose)

    def on_scan(self, scan: Scan) -> None:
        """Queue `scan` for `process_scan`. Scans before the first odometry are dropped."""
        if self._odometry:
            self.timing.add_scan(scan, self._odometry, in_job=self.belief is not None)
            if self.timing.is_settling:
                self._scans.clear()
            else:
                self._scans.append(scan)

    def on_camera_observation(self, observation: ObstacleObservation) -> None:
        """Queue a camera `observation`, if a stage is active and tracking is good."""
        if self.belief and self._localiser.tracking is TrackingState.GOOD:
            self._camera_observations.append(observation)

    def on_bump(self, bump: Bump) -> None:
        """Pass `bump` to the belief, if a stage is active and tracking is good."""
        if self.belief and self._localiser.tracking is TrackingState.GOOD:
            self.belief.add_bump(bump)

    def on_dirt(self, grams: float) -> None:
        """Pass `grams` of collected dirt to the belief, if a stage is active."""
        if self.belief:
            self.belief.add_dirt(grams)

    def request_full_update(self) -> None:
        """Make the next update contain every tile."""
        if self.belief:
            self.belief.request_full_update()

    def on_status(self, status: DriveStatus) -> None:
        """Record the commanded speed in `status`, and turn each stall into one bump.

        The driver reports the same stall more than once.
        """
        self._commanded_m_s = status.commanded_m_s
        if status.motion is MotionState.STALLED and status.since_s != self._stalled_s:
            self._stalled_s = status.since_s
            front = self._robot.body.compute_boundary_point(0.0)
            self.on_bump(Bump(status.since_s, *front, stall=True))

    def process_scan(
        self, get_external_pose: ExternalPoseSource
    ) -> tuple[CorrectedPose | None, RoomUpdate | None]:
        """Process the newest queued scan that the odometry covers.

        `get_external_pose` supplies the external localiser's estimate. Returns the corrected pose
        and the grid update. Both are None without a scan or an external pose. The update is also
        None outside a stage, and while tracking is not good.
        """
        timing, raw_scan = self.timing.timing, None
        latest_stamp_s = self._odometry.latest_s - timing.offset_s - abs(timing.sweep_s) / 2
        while self._scans and self._scans[0].time_s <= latest_stamp_s + _MAX_EXTRAPOLATION_S:
            raw_scan = self._scans.popleft()
        if raw_scan is None:
            return None, None
        localiser = self._localiser
        scan = deskew_scan(raw_scan, timing, self._odometry, self._robot.self_filter_radius_m)
        odom = self._odometry.get_pose(scan.time_s)
        if (external_pose := get_external_pose(scan.time_s, odom)) is None:
            return None, None
        localiser.predict_pose(scan.time_s, odom, external_pose)
        blindness = self._blindness
        blindness.add_scan(raw_scan, localiser.pose, localiser.reference.scorer)
        if unusable := blindness.fault or self._is_distorted(scan):
            scan = replace(
                scan, endpoints=scan.endpoints * math.nan, ranges_m=scan.ranges_m * math.nan
            )
        else:
            localiser.correct_pose(ScanFeatures(scan, find_surfaces(scan, raw_scan.step_rad)))
            if localiser.yaw_innovation_rad > _MAX_INNOVATION_RAD:
                self.timing.mark_uncertain()
        pose, tracking, reason = localiser.pose, localiser.tracking, localiser.reason
        if blindness.fault:
            tracking, reason = TrackingState.BLIND, f"the lidar is blind: {blindness.fault}"
        elif reason:
            reason = f"the robot is lost: {reason}"
        self.corrected_pose = CorrectedPose(
            scan.time_s,
            pose,
            pose.compose(odom.inverse()),
            timing,
            tracking,
            reason,
            self.missing_input,
        )
        if not (self.belief and tracking is TrackingState.GOOD):
            return self.corrected_pose, None
        if localiser.pose_was_reset:
            self.belief.reset_evidence()
        for observation in pop_ready_observations(self._camera_observations, self._odometry):
            observation_pose = self.corrected_pose.odom_in_map.compose(
                self._odometry.get_pose(observation.time_s)
            )
            self.belief.add_observation(observation, observation_pose)
        commanded_m_s = self.slowdown.filter_commanded_speed(raw_scan, self._commanded_m_s)
        no_return_ends = (
            scan.endpoints if unusable else self._compute_no_return_ends(raw_scan, pose)
        )
        return self.corrected_pose, self.belief.integrate_scan(
            scan, pose, commanded_m_s, no_return_ends
        )

    def _set_reference(self, floor_map: OccupancyMap, remembered_edges: Raster | None) -> None:
        if floor_map is not self._map or remembered_edges is not self._remembered_edges:
            self._map, self._remembered_edges = floor_map, remembered_edges
            self._localiser.set_reference(ReferenceMapMatcher(floor_map, remembered_edges))

    def _is_distorted(self, scan: DeskewedScan) -> bool:
        if self.timing.is_measured or self._localiser.tracking is not TrackingState.GOOD:
            return False
        yaws = self._odometry.interpolate_poses(scan.time_s + _TURN_WINDOW_S * np.arange(-1, 2))[2]
        return bool(np.ptp(yaws) > _MAX_STEADY_TURN_RAD)

    def _compute_no_return_ends(self, scan: Scan, pose: Pose) -> Floats:
        """Return the points (n, 2) up to which beams without a return clear cells; else NaN.

        In a wide hall no beam returns once a person has left, and their cells must still clear.
        """
        ends = np.full((len(scan.ranges_m), 2), math.nan)
        beams = _find_no_return_beams(scan.ranges_m)
        if len(beams):  # a mast hides what is behind it
            beams = beams[self._blindness.get_live_mask(scan.bearings_rad[beams])]
        if len(beams) and math.isfinite(scan.range_max_m):
            bearings, map_fit = scan.bearings_rad[beams], self._localiser.reference.scorer
            beams = beams[
                np.isinf(map_fit.compute_wall_ranges(scan, pose, bearings, scan.range_max_m))
            ]
            offsets = (
                _CLEARING_RANGE_FRACTION * scan.range_max_m * np.exp(1j * scan.bearings_rad[beams])
            )
            ends[beams] = np.column_stack((offsets.real, offsets.imag)) + scan.origin
        return ends


@kernel
def _find_no_return_beams(ranges_m: Floats) -> Ints:
    """Return the beams in the middle of `_MIN_NO_RETURN_RUN` consecutive NaN in `ranges_m`."""
    beams, count, margin = np.empty(len(ranges_m), np.int64), 0, _MIN_NO_RETURN_RUN // 2
    for beam in range(len(ranges_m)):
        is_silent = True
        for neighbour in range(max(beam - margin, 0), min(beam + margin + 1, len(ranges_m))):
            is_silent = is_silent and math.isnan(ranges_m[neighbour])
        beams[count] = beam
        count += is_silent
    return beams[:count]
