"""Replays a recording through the robot's localisation and mapping."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.sensing import CorrectedPose, ScanTiming, TrackingState
from mtrl_ros.localisation.mount import MountError
from mtrl_ros.localisation.timing import TimingEstimator
from mtrl_ros.mapping.perception import Perception, PerceptionSettings
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.recording.bag import BagReader
from mtrl_ros.recording.summary import BagSummary
from mtrl_ros.sensors.adapter import SensorAdapter
from mtrl_ros.sensors.diagnostics import (
    Diagnostic,
    create_problem,
    create_tracking_problem,
    describe_timing,
    diagnose_rate,
    diagnose_scans,
)
from mtrl_ros.sensors.transforms import PlanarTransform, TransformBuffer

_MAX_REPORTED_FAULTS = 5
_MIN_MATCHED_FRACTION = 0.9


@dataclass(frozen=True)
class ReplayResult:
    """The poses, occupancy, calibration and diagnostics from replaying a recording."""

    poses: list[CorrectedPose]
    room: Raster | None  # Occupancy: 1 where the lidar hit something, 0 where beams passed.
    floor_map: OccupancyMap | None  # None if the poses are not localised on a map.
    timing: ScanTiming | None  # None if the robot never turned
    mount_error: MountError
    diagnostics: list[Diagnostic]

    @property
    def path(self) -> Floats:
        """The poses with GOOD tracking, as rows of t, x, y and yaw."""
        good = [
            (corrected.time_s, *corrected.pose)
            for corrected in self.poses
            if corrected.tracking is TrackingState.GOOD
        ]
        return np.reshape(good, (-1, 4))


def replay_bag(
    bag: BagReader, settings: PerceptionSettings, floor_map: OccupancyMap | None = None
) -> ReplayResult:
    """Run perception with `settings` on `bag`. `floor_map` overrides the recorded map."""
    summary = BagSummary(bag)
    if floor_map and not summary.is_localised:
        raise MtrlError(
            f"{bag.path} does not say where the robot is on a map: it has no `map` frame"
        )
    if floor_map := (floor_map or summary.floor_map) if summary.is_localised else None:
        floor_map.check_floor()
    timing = TimingEstimator(settings.hints, recheck_s=0.0)
    base_map, poses = floor_map or summary.create_blank_map(), []
    perception = Perception(settings, base_map, timing)
    for corrected in _replay_messages(bag, summary, perception, on_map=floor_map is not None):
        poses.append(corrected)
        if corrected.tracking is TrackingState.GOOD and perception.belief is None:
            perception.begin_stage(base_map, None, Priors())
    room = perception.finish_stage().tall if perception.belief else None
    diagnostics = [
        *(
            diagnose_rate(name, bag.topics[name], stamps_s)
            for name, stamps_s in summary.stamps_s.items()
        ),
        *diagnose_scans(summary.return_counts, summary.leads_s),
        *_diagnose_mount(summary),
        _diagnose_timing(timing),
        *_diagnose_poses(poses, perception.matched_fraction, floor_map),
    ]
    return ReplayResult(
        poses, room, floor_map, timing.best_timing, summary.mount_error, diagnostics
    )


def _replay_messages(
    bag: BagReader, summary: BagSummary, perception: Perception, on_map: bool
) -> Iterator[CorrectedPose]:
    adapter = SensorAdapter(TransformBuffer())

    def lookup_prior(time_s: float, odom: Pose) -> Pose | None:
        if on_map:
            return adapter.lookup_map_pose(time_s)
        return (
            perception.corrected_pose.odom_in_map.compose(odom)
            if perception.corrected_pose
            else odom
        )

    for _, message in bag.read_messages("tf_static"):
        adapter.transforms.on_message(message, static=True)
    for stream, message in bag.read_messages("scan", "odom", "tf"):
        if stream == "tf":
            adapter.transforms.on_message(message, static=False)
        elif stream == "odom" and (odometry := adapter.convert_odometry(message)):
            perception.on_odometry(odometry)
        elif stream == "scan" and (
            scan := adapter.convert_scan(message, summary.mount or PlanarTransform())
        ):
            perception.on_scan(summary.mount_error.correct_scan(scan))
        if corrected := perception.process_scan(lookup_prior)[0]:
            yield corrected


def _diagnose_mount(summary: BagSummary) -> Iterator[Diagnostic]:
    mirrored, turn_rad = summary.mount_error
    descriptions = ["mirrored"] * mirrored + [f"turned by {math.degrees(turn_rad):.0f}°"] * bool(
        turn_rad
    )
    if summary.mount is None:
        orientation = " and ".join(descriptions) or "facing ahead"
        yield Diagnostic(
            "note", f"no transform places the lidar; it is taken as {orientation}, at the centre"
        )
    elif descriptions:
        yield create_problem(
            f"the scans move with the wheels only if they are {' and '.join(descriptions)}",
            "correct the transform to the lidar's frame, or its driver's direction",
        )


def _diagnose_timing(timing: TimingEstimator) -> Diagnostic:
    if timing.best_timing is None:
        return Diagnostic("note", "the lidar's timing is unknown, since the robot never turned")
    if timing.is_measured:
        return Diagnostic("ok", describe_timing(timing.best_timing))
    return Diagnostic(
        "note", f"by the few turns that there are, {describe_timing(timing.best_timing)}"
    )


def _diagnose_poses(
    poses: list[CorrectedPose], matched_fraction: float, floor_map: OccupancyMap | None
) -> Iterator[Diagnostic]:
    if floor_map is None:
        yield Diagnostic(
            "note", "there is no map with a pose on it, so the room is drawn from scratch"
        )
    faults = [
        current
        for previous, current in zip([None, *poses], poses, strict=False)
        if current.tracking
        not in (TrackingState.GOOD, TrackingState.SEARCHING, previous and previous.tracking)
    ]
    for fault in faults[:_MAX_REPORTED_FAULTS]:
        text = f"after {fault.time_s - poses[0].time_s:.1f} s, {fault.reason}"
        yield create_tracking_problem(fault.tracking, text)
    if not poses:
        yield create_problem("no scan has odometry at its time", "check the stamps of both")
    elif not faults:
        text = (
            f"{matched_fraction:.0%} of the scans in {poses[-1].time_s - poses[0].time_s:.0f} "
            "s were matched"
        )
        yield Diagnostic("ok" if matched_fraction > _MIN_MATCHED_FRACTION else "note", text)
