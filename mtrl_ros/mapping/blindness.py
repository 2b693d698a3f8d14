"""Detects a lidar that has stopped returning ranges, all round or in a sector ahead.

A gap is a run of bearings with no return. One that is fixed in the world is a surface, such as
glass or black furniture. One that has never returned is a mast on the body. Neither is a fault.
A gap is a dropout of the lidar if it opens faster than motion explains, or turns with the body.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.geometry import Pose, wrap_angle
from mtrl_ros.common.records.sensing import Scan
from mtrl_ros.localisation.map_fit import ScanScorer
from mtrl_ros.mapping.dark_walls import DarkWallMap
from mtrl_ros.mapping.scan_bins import (
    BIN_BEARINGS_RAD,
    BIN_COUNT,
    BIN_RAD,
    BinnedScan,
    find_gaps,
    find_lost_bins,
    get_bin_indices,
)

_AHEAD = np.abs(BIN_BEARINGS_RAD) < math.radians(45)  # a dropout matters if it reaches these bins
# A sector of 20° hides a leg until the bumper meets it, and spans this many whole bins.
_MIN_DROPOUT_BINS = round(math.radians(15) / BIN_RAD)
_MAX_MAST_FRACTION = 0.5  # of the bins ahead; a wider obstruction leaves too little to drive by
_LIVE_SCAN_COUNT = 3  # consecutive returns that make a bin live; a mast's edge gives stray ones
_RECOVERED_FRACTION = 0.3  # of a dropout's bins must return to clear the fault
_BLIND_FRACTION = 0.05  # of the expected returns, below which the whole lidar is blind
_MIN_WALL_FRACTION = 0.1  # of the bins; with fewer on mapped walls, no return is expected
# A gap turns with the body if its edges stay within the tolerance during such a turn.
# On a wider arc the robot could be circling a dark pillar, whose bearing is constant too.
_EDGE_TOLERANCE_BINS, _MIN_TURN_RAD, _MAX_TURN_RADIUS_M = 1, math.radians(45), 0.4
_WALL_UPDATE_PERIOD_S = 0.5


class _EdgeTrack(NamedTuple):
    """A gap's first and last bin, or None for an edge that is ignored, and when they were set."""

    edges: tuple[int | None, int | None]
    yaw_rad: float  # unwrapped
    path_m: float

    def matches_edges(self, edges: tuple[int | None, int | None]) -> bool:
        """Whether `edges` are those of this track, within the tolerance."""
        return all(
            old == new if old is None or new is None else abs(old - new) <= _EDGE_TOLERANCE_BINS
            for old, new in zip(self.edges, edges, strict=True)
        )


class BlindnessMonitor:
    """Call `add_scan` for every scan. `fault` describes a dropout until its beams return."""

    def __init__(self, radius_m: float) -> None:
        """`radius_m` is the body's radius, within which no surface can be."""
        self.fault = ""
        self._radius_m = radius_m
        self._fault_bins: Ints = np.empty(0, np.int64)
        self._history: deque[BinnedScan] = deque(maxlen=2)  # a dropout may begin in mid-sweep
        self._return_streaks = np.full(BIN_COUNT, _LIVE_SCAN_COUNT - 1)
        self._live = np.zeros(BIN_COUNT, bool)  # bins that have worked, and so are no mast
        self._edge_tracks: list[_EdgeTrack] = []
        self._yaw_rad = self._path_m = 0.0
        self._dark_walls, self._walls_updated_s = DarkWallMap(), -math.inf

    def get_live_mask(self, bearings_rad: Floats) -> Mask:
        """Whether the lidar has ever worked at each of `bearings_rad`, in the body's frame."""
        return self._live[get_bin_indices(bearings_rad)]

    def add_scan(self, scan: Scan, pose: Pose, fits: ScanScorer) -> None:
        """Update `fault` from `scan`, taken at `pose` on the map of `fits`."""
        current = BinnedScan.from_scan(scan, pose)
        returned = current.returned
        if self._history:
            self._path_m += self._history[-1].pose.distance_to(pose)
        self._yaw_rad += wrap_angle(pose.yaw - self._yaw_rad)
        self._return_streaks = (self._return_streaks + 1) * returned
        self._live |= self._return_streaks >= _LIVE_SCAN_COUNT
        if self.fault and returned[self._fault_bins].mean() > _RECOVERED_FRACTION:
            self.fault, self._edge_tracks = "", []
        if not self.fault:
            self._detect_fault(current, fits)
        self._history.append(current)

    def _detect_fault(self, current: BinnedScan, fits: ScanScorer) -> None:
        silent = current.in_view & ~current.returned
        is_empty = np.count_nonzero(silent) > (1 - _BLIND_FRACTION) * current.in_view.sum()
        if is_empty:
            walls_m = fits.measure_visible_walls_m(current.scan, current.pose, BIN_BEARINGS_RAD)
            walls = np.isfinite(walls_m) & current.in_view
            has_walls = walls.mean() > _MIN_WALL_FRACTION
            if has_walls and current.returned[walls].mean() < _BLIND_FRACTION:
                self.fault, self._fault_bins = "its scans have no returns", np.flatnonzero(walls)
                return
        gaps = []
        if silent[_AHEAD].any():
            gaps = [bins for bins in find_gaps(silent, _MIN_DROPOUT_BINS) if _AHEAD[bins].any()]
        for bins in gaps:
            self._detect_onset(current, bins, fits)
        self._update_edge_tracks([] if is_empty else gaps)
        if not (self.fault or is_empty):  # only a working lidar shows that a wall is dark
            self._update_dark_walls(current, silent, fits)

    def _detect_onset(self, current: BinnedScan, bins: Ints, fits: ScanScorer) -> None:
        """Set the fault if the gap of `bins` hides surfaces that have only just returned."""
        if np.count_nonzero(self._live[bins]) < _MIN_DROPOUT_BINS:
            return
        for earlier in self._history:
            if np.count_nonzero(earlier.returned[bins]) < _MIN_DROPOUT_BINS:
                continue
            lost = find_lost_bins(earlier, current, bins, self._radius_m)
            if len(lost) < _MIN_DROPOUT_BINS or not _AHEAD[lost].any():
                continue
            # An object that leaves uncovers what is behind it, which may be open space or dark.
            expected = self._dark_walls.predict_returns(current, lost, fits)
            if np.count_nonzero(expected) >= _MIN_DROPOUT_BINS:
                self._set_sector_fault(lost)

    def _update_edge_tracks(self, gaps: list[Ints]) -> None:
        """Track the edges of `gaps` until they move, or the body has turned or driven too far."""
        candidates: dict[tuple[int | None, int | None], Ints] = {}
        for bins in gaps:
            first, last = int(bins[0]), int(bins[-1])
            candidates[first, last] = bins
            # An edge ahead is tracked alone too, as the other may be that of a dark surface.
            # An edge at the side is not: the robot may be driving round a dark corner.
            if _AHEAD[first]:
                candidates[first, None] = bins[: _MIN_DROPOUT_BINS + 1]
            if _AHEAD[last]:
                candidates[None, last] = bins[-_MIN_DROPOUT_BINS - 1 :]
        tracks, self._edge_tracks = self._edge_tracks, []
        for edges, bins in candidates.items():
            track = next((track for track in tracks if track.matches_edges(edges)), None)
            if track is None or self._path_m - track.path_m > _MIN_TURN_RAD * _MAX_TURN_RADIUS_M:
                self._edge_tracks.append(_EdgeTrack(edges, self._yaw_rad, self._path_m))
            elif abs(self._yaw_rad - track.yaw_rad) < _MIN_TURN_RAD:
                self._edge_tracks.append(track)
            else:
                self._classify_body_gap(bins)

    def _classify_body_gap(self, bins: Ints) -> None:
        """Set the fault unless the gap of `bins`, which turns with the body, is a mast."""
        live_bins = bins[self._live[bins]]
        if len(live_bins) >= _MIN_DROPOUT_BINS and _AHEAD[live_bins].any():
            self._set_sector_fault(live_bins)
        elif _AHEAD[bins].sum() > _MAX_MAST_FRACTION * _AHEAD.sum():
            self._set_sector_fault(bins)

    def _set_sector_fault(self, bins: Ints) -> None:
        first_deg, last_deg = np.degrees(BIN_BEARINGS_RAD[bins[[0, -1]]])
        self.fault = f"it has no returns ahead, from {first_deg:.0f}° to {last_deg:.0f}°"
        self._fault_bins = bins

    def _update_dark_walls(self, current: BinnedScan, silent: Mask, fits: ScanScorer) -> None:
        if 0 <= current.scan.time_s - self._walls_updated_s < _WALL_UPDATE_PERIOD_S:
            return
        self._walls_updated_s = current.scan.time_s
        silent = silent & self._live
        for earlier in self._history:
            silent &= ~earlier.returned
        self._dark_walls.add_scan(current, silent, fits)
