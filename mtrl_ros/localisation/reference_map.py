"""Scan matching and pose search against the static references: the map and remembered edges."""

import math
from typing import NamedTuple

from scipy import ndimage

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import FREE, OCCUPIED, OccupancyMap
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.common.records.sensing import DeskewedScan
from mtrl_ros.localisation.edges import CELL_M, EMPTY_EDGE_MAP, EdgeMap
from mtrl_ros.localisation.map_fit import BeamClass, ScanFit, ScanScorer
from mtrl_ros.localisation.scan_matcher import match_scan, update_inflation

SEARCH_WINDOW_M, SEARCH_WINDOW_RAD = 0.6, 0.3  # AMCL's maximum error in normal operation.
SCORE_MARGIN = 0.15  # A significant score difference: three times the variation between scans.
_CONCLUSIVE_FRACTION = 0.9  # No search could improve on this fraction.
_MIN_EDGE_FRACTION = 0.5
_SIGNIFICANT_SCORE = 0.7  # A score that rarely occurs by chance.
_SMALL_OFFSET_M = 0.35  # a pose that is off by less puts no beam through a wall
# Limited because the next room may look the same; a pose from there usually fits too badly anyway.
_WIDE_SEARCH_M = 2.0
_BEAM_FRACTION_NOISE = 0.03  # Two poses differ by chance in this weighted fraction of the beams.
_MARGIN_M = 2.0  # Margin around the mapped floor, for surfaces revealed by removed furniture.
_INFLATION_RATE, _INFLATION_ITERATIONS = 0.02, 4


class ScanFeatures(NamedTuple):
    """A de-skewed scan and the line segments fitted to it."""

    scan: DeskewedScan
    surfaces: Floats


class PoseCandidate(NamedTuple):
    """A pose, and how well a scan fits there."""

    pose: Pose
    fit: ScanFit


class ReferenceMapMatcher:
    """Matches and scores scans against the map and the memory only."""

    def __init__(self, floor_map: OccupancyMap, hit_frequency: Raster | None) -> None:
        """Build edge maps from `floor_map` and `hit_frequency`.

        `hit_frequency` is the fraction of past days on which the lidar hit something in each cell.
        """
        self.floor_bounds = floor_map.compute_floor_bounds()
        self.window = GridWindow.from_points(self.floor_bounds, CELL_M, _MARGIN_M)
        self.scorer = ScanScorer(floor_map, self.window, hit_frequency)
        free = floor_map.cells == FREE
        # Some mappers leave a band of unknown cells between the floor and a wall.
        occupied = ndimage.maximum_filter(floor_map.cells == OCCUPIED, 3) & ~free
        self.map_edges = EdgeMap.from_masks(
            free, occupied, floor_map.resolution_m, floor_map.origin
        )
        self.memory_edges = EMPTY_EDGE_MAP
        if hit_frequency is not None:
            cell_m, corner = hit_frequency.window.cell_m, Pose(*hit_frequency.window.corner)
            self.memory_edges = EdgeMap.from_masks(
                hit_frequency.values < 0.5, hit_frequency.values >= 0.5, cell_m, corner
            )
        self._sample_count = 0

    def calibrate_inflation(self, features: ScanFeatures, pose: Pose) -> None:
        """Update the estimated inflation of the walls from `features` at the reliable `pose`."""
        self._sample_count += 1
        for edges in (self.map_edges, self.memory_edges):
            update_inflation(
                features.surfaces, edges, pose, max(1 / self._sample_count, _INFLATION_RATE)
            )

    def refine_initial_pose(self, features: ScanFeatures, pose: Pose) -> Pose:
        """Return `pose` refined jointly with the wall inflation, from a first scan's `features`."""
        for _ in range(_INFLATION_ITERATIONS):
            self._sample_count = 0
            self.calibrate_inflation(features, pose)
            pose = match_scan(
                features.surfaces, (EMPTY_EDGE_MAP, self.map_edges, self.memory_edges), pose
            ).pose
        return pose

    def score_pose(self, features: ScanFeatures, pose: Pose) -> PoseCandidate:
        """Return `pose` with the fit of `features` there."""
        return PoseCandidate(pose, self.scorer.score_scan(features.scan, pose))

    def refine_pose(
        self, features: ScanFeatures, initial_pose: Pose, *, coarse: bool = True
    ) -> PoseCandidate:
        """Match `features` from `initial_pose`, and score the result. See `match_scan`."""
        edges = EMPTY_EDGE_MAP, self.map_edges, self.memory_edges
        return self.score_pose(
            features, match_scan(features.surfaces, edges, initial_pose, coarse=coarse).pose
        )

    def find_pose(self, features: ScanFeatures, initial_pose: Pose) -> PoseCandidate:
        """Return the best pose in the search window of `initial_pose`; the nearest wins ties."""
        local = self.refine_pose(features, initial_pose)
        nearest = self.refine_pose(features, initial_pose, coarse=False)
        if not self._is_corroborated(features, local, nearest):
            local = nearest
        if local.fit.on_edges > _CONCLUSIVE_FRACTION:
            return local
        searched = self.refine_pose(
            features,
            self.scorer.search_pose(
                features.scan, initial_pose, SEARCH_WINDOW_M, SEARCH_WINDOW_RAD
            ),
        )
        is_better = searched.fit.score > local.fit.score + SCORE_MARGIN / 2
        best = searched if is_better and self._is_corroborated(features, searched, local) else local
        if (
            best.fit.score > _SIGNIFICANT_SCORE
            or best.pose.distance_to(initial_pose) < _SMALL_OFFSET_M
        ):
            return best
        # Unmapped furniture may fit a wall by chance, which is no evidence against `initial_pose`.
        current = self.score_pose(features, initial_pose)
        return best if current.fit.through_walls > SCORE_MARGIN / 3 else current

    def find_better_pose(
        self, features: ScanFeatures, current: PoseCandidate
    ) -> PoseCandidate | None:
        """Search widely, at any yaw, for a pose that fits `features` much better than `current`.

        Returns None if `current` fits well or there is no such pose.
        """
        is_plausible = (
            current.fit.agreement > _CONCLUSIVE_FRACTION
            and current.fit.on_edges > _MIN_EDGE_FRACTION
        )
        if is_plausible or current.fit.score > 1 - 2 * SCORE_MARGIN:
            return None
        alternative = self.refine_pose(
            features, self.scorer.search_pose(features.scan, current.pose, _WIDE_SEARCH_M, math.pi)
        )
        min_score = max(current.fit.score + 2 * SCORE_MARGIN, _SIGNIFICANT_SCORE)
        if alternative.fit.score <= min_score:
            return None
        return alternative if self._is_corroborated(features, alternative, current) else None

    def _is_corroborated(
        self, features: ScanFeatures, alternative: PoseCandidate, current: PoseCandidate
    ) -> bool:
        """Return whether `alternative` holds up without the beams that cross the map at `current`.

        A mapped wall may be glass or only drawn, so `alternative` must fit the other beams as well
        as `current` does. It must fit them better if the obstacle is a filled block, which no lidar
        has mapped.
        """
        classes, weights = self.scorer.classify_beams(features.scan, current.pose)
        into_blocks = self.scorer.find_beams_into_blocks(features.scan, current.pose)
        is_crossing = into_blocks | (classes == BeamClass.THROUGH)
        alternative_classes, _ = self.scorer.classify_beams(features.scan, alternative.pose)
        gain = (
            weights[~is_crossing & (alternative_classes == BeamClass.ON_EDGE)].sum()
            - weights[~is_crossing & (classes == BeamClass.ON_EDGE)].sum()
        )
        is_block = weights[into_blocks].sum() > weights[is_crossing].sum() / 2
        return bool(gain > (_BEAM_FRACTION_NOISE if is_block else -_BEAM_FRACTION_NOISE))
