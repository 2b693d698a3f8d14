"""The occupancy grid of a stage: the map and priors, updated by scans, cameras, bumps and slip."""

import math
from collections import deque

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.obstacle_observation import ObstacleObservation
from mtrl_ros.common.records.sensing import Bump, DeskewedScan
from mtrl_ros.common.robot import Robot
from mtrl_ros.common.zone import Zone
from mtrl_ros.mapping.bounds.dock import mark_dock
from mtrl_ros.mapping.bounds.keepouts import KeepoutZones
from mtrl_ros.mapping.bounds.reachability import check_zone
from mtrl_ros.mapping.bounds.reflex_margin import ReflexEstimator, ReflexMargin
from mtrl_ros.mapping.bounds.static_layer import build_static_layer
from mtrl_ros.mapping.bounds.walls import enforce_map_walls
from mtrl_ros.mapping.camera_layer import CameraObstacleLayer
from mtrl_ros.mapping.cells import (
    BLOCKING,
    CAMERA_HIT,
    COARSE,
    CONFIRMED_FREE,
    EXPIRED_ONCE,
    FORBIDDEN,
    HIT_WEIGHT,
    KEEPOUT,
    LOW_OBSTACLE,
    MAP_BLOCKED,
    NEEDS_CLEARANCE,
    NEEDS_SEND,
    OFF_MAP,
    RECENT_CAMERA_HIT,
    SEEN,
    copy_evidence,
    downsample_any,
    reset_evidence,
)
from mtrl_ros.mapping.clearance import find_tiles_near_change, update_clearance
from mtrl_ros.mapping.contact.layer import ContactLayer
from mtrl_ros.mapping.contact.touch import Touch
from mtrl_ros.mapping.contact.trust import AreaSizes
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.mapping.ray_tracing import add_hits, add_misses
from mtrl_ros.mapping.slip import SlipEstimator
from mtrl_ros.mapping.update import CELL_M, FADED_COST, FRESH_COST, TILE, RoomUpdate, TileSelection

_CLEARANCE_PERIOD_S = 0.29  # Every third scan at 10 Hz; trades CPU time against planning latency.
_SLOW_CHECK_PERIOD_S = 0.99  # For pole detection, contact estimation and transient obstacles.
# Tiles beyond this distance are updated only with the slow checks, since range noise keeps changing
# them. It exceeds the path that the planner watches for obstacles between two revisions.
_LOCAL_RADIUS_M = 1.3
# An obstacle that appeared during the job, and is out of view, is assumed to have left after this
# time.
_TRANSIENT_TIMEOUT_S = 45.0
_CLEARANCE_RANGE_MARGIN_M = 0.1  # Clearance is computed at least this far beyond the edge gap.
_MAX_FINE_CELLS = 500_000  # A larger grid is stored at half the resolution.


class RoomBelief:
    """The occupancy grid of one stage. It integrates scans and bumps, and emits `RoomUpdate`s."""

    def __init__(
        self,
        robot: Robot,
        floor_map: OccupancyMap,
        keepout: OccupancyMap | None,
        start: Pose,
        priors: Priors,
        reflex: ReflexEstimator | None = None,
    ) -> None:
        """`reflex` carries the measured distance of the base's bump reflex between stages."""
        self._reflex = reflex or ReflexEstimator()
        self._robot, self._start, self._priors = robot, start, priors
        reach_m = robot.body.circumscribed_radius_m + robot.edge_gap_m + _CLEARANCE_RANGE_MARGIN_M
        self._reach_tiles = math.ceil(reach_m / (TILE * CELL_M))
        self._keepouts = KeepoutZones(keepout, self._priors.areas)
        if (zone := self._keepouts.describe_zone_at(start)) and not len(priors.way_in):
            raise MtrlError(f"the robot is in {zone}, and knows no way out; move it out by hand")
        self._window, self._cells = build_static_layer(
            floor_map, keepout, start, robot.body.inscribed_radius_m, priors
        )
        self._contacts = ContactLayer(self._window, self._cells)
        self._contact_classifier = Touch(
            robot, self._contacts, priors, AreaSizes(priors.areas, floor_map)
        )
        self._camera_layer = CameraObstacleLayer(
            robot.body.inscribed_radius_m, self._window, self._cells
        )
        self._initialise_layers(None)
        self._scan_count = 0
        self._clearance_time_s = self._slow_check_time_s = -math.inf
        self._poses: deque[tuple[float, Pose]] = deque(maxlen=20)
        self._bumps: list[Bump] = []
        self._transients: deque[tuple[float, int, Floats]] = deque()

    def _initialise_layers(self, previous_slip: SlipEstimator | None) -> None:
        mark_dock(self._window, self._cells, self._priors.dock_outline)
        self._margin = ReflexMargin(self._cells, self._robot.edge_gap_m, self._reach_tiles)
        self._slip = SlipEstimator(
            self._robot, self._window, self._cells, self._priors, previous_slip
        )
        self._clearance_m = np.zeros(self._window.shape, np.float32)
        self._active_tiles = downsample_any(self._cells.flags & FORBIDDEN == 0, TILE)
        self._needs_full_update = True

    def replace_map(self, floor_map: OccupancyMap, keepout: OccupancyMap | None) -> None:
        """Rebuild the grid from a newer `floor_map` or `keepout`, and keep the sensed evidence."""
        old = self._window, self._cells
        self._window, self._cells = build_static_layer(
            floor_map, keepout, self._start, self._robot.body.inscribed_radius_m, self._priors
        )
        self._keepouts = KeepoutZones(keepout, self._priors.areas)
        copy_evidence(*old, self._window, self._cells)
        self._contacts.move_to(self._window, self._cells)
        self._camera_layer.set_grid(self._window, self._cells)
        self._initialise_layers(self._slip)

    def check_zone(self, zone: Zone) -> None:
        """Raise `MtrlError` if the map shows no floor in `zone` that the robot can reach."""
        if not zone.is_whole_floor:
            radius_m = self._robot.body.inscribed_radius_m
            check_zone(zone, self._window, self._cells.flags, self._start, radius_m)

    def request_full_update(self) -> None:
        """Make the next update contain every tile."""
        self._needs_full_update = True

    def add_bump(self, bump: Bump) -> None:
        """Queue `bump`, to be integrated with the next scan."""
        self._bumps.append(bump)

    def add_observation(self, observation: ObstacleObservation, pose: Pose) -> None:
        """Integrate a camera `observation`, given the robot's `pose` at its time."""
        self._camera_layer.add_observation(observation, pose)

    def add_dirt(self, grams: float) -> None:
        """Record `grams` of collected dirt. Values that are not positive and finite are ignored."""
        if 0 < grams < math.inf:
            self._slip.pending_grams += grams

    def reset_evidence(self) -> None:
        """Weaken the evidence so far after a pose correction, so that new scans override it."""
        reset_evidence(self._cells)
        self._camera_layer.points.weaken_evidence()

    def integrate_scan(
        self, scan: DeskewedScan, pose: Pose, commanded_m_s: float, no_return_ends: Floats
    ) -> RoomUpdate:
        """Integrate a scan, and return the tiles that changed.

        Args:
            scan: The de-skewed scan.
            pose: The robot's pose in the map frame at `scan.time_s`.
            commanded_m_s: The commanded speed, or NaN if the base may not be following it.
            no_return_ends: Shaped like `scan.endpoints`. For each beam without a return, the point
                up to which it is known to be clear; else NaN.
        """
        self._scan_count += 1
        self._poses.append((scan.time_s, pose))
        self._trace_beams(scan, pose, no_return_ends)
        self._slip.add_pose(scan.time_s, pose, commanded_m_s)
        self._contact_classifier.moved_to(pose)
        self._camera_layer.clear_footprint(pose)
        has_new_cliff = any(bump.cliff for bump in self._bumps)
        bumped = self._integrate_bumps()
        if self._reflex.add_pose(scan.time_s, pose):
            self._slip.discard_measurements(self._reflex.contact_s)
        self._update_margin(has_new_cliff=has_new_cliff)
        if slow_check_due := not 0 <= scan.time_s - self._slow_check_time_s < _SLOW_CHECK_PERIOD_S:
            self._slow_check_time_s = scan.time_s
            self._contact_classifier.look(pose, scan.time_s)
            self._expire_transients(scan.time_s)
        tiles: Ints = np.empty(0, np.int64)
        clearance_due = not 0 <= scan.time_s - self._clearance_time_s < _CLEARANCE_PERIOD_S
        if bumped or slow_check_due or clearance_due or self._needs_full_update:
            self._clearance_time_s = scan.time_s
            self._camera_layer.update_flags(scan.time_s)
            is_local = not (slow_check_due or self._needs_full_update)
            deferred_flags = self._pop_distant_flags(pose) if is_local else np.uint8(0)
            self._update_clearance()
            tiles = self._pop_changed_tiles()
            self._cells.tile_flags[:] = deferred_flags
        return self._build_update(scan.time_s, pose, tiles)

    def build_prior_update(self) -> RoomUpdate:
        """Return an update from the map and the priors alone, in place of a first scan."""
        self._update_clearance()
        return self._build_update(0.0, self._start, self._pop_changed_tiles())

    def get_observations(self) -> Observations:
        """Return what this stage has observed, for the store."""
        odds, hits, _, flags, _ = self._cells
        weights = hits[..., HIT_WEIGHT]
        # Exclude the weak fringe caused by range noise, and obstacles that appeared during the job.
        is_hit = (odds > 0) & (weights > 0.3 * ndimage.maximum_filter(weights, size=3))
        solid = is_hit & (flags & CONFIRMED_FREE == 0)
        factor = 1 if odds.size <= _MAX_FINE_CELLS else 2
        unobserved = (flags & SEEN == 0) | (
            (odds > 0) & (flags & CONFIRMED_FREE == 0) & (weights == 0)
        )
        tall = np.where(downsample_any(unobserved, factor), np.float32(np.nan), np.float32(0))
        tall[downsample_any(solid, factor)] = 1
        blocked = downsample_any((flags & (MAP_BLOCKED | SEEN | KEEPOUT)) == MAP_BLOCKED | SEEN, 2)
        unmapped = np.where(downsample_any(flags & SEEN > 0, 2), blocked, np.float32(np.nan))
        lidar_part = Observations(
            tall=Raster(self._window.coarsen(factor), tall),
            unmapped=Raster(self._window.coarsen(2), unmapped),
        )
        contact_part = self._contact_classifier.observations()
        if contact_part.low:
            contact_part.low.values[downsample_any(flags & CAMERA_HIT > 0, 2)] = 1
        return lidar_part.merge_with(contact_part).merge_with(self._slip.get_observations())

    def get_occupancy(self) -> Raster:
        """Return 1 for lidar obstacles, 0.6 for other blocked cells and 0 for floor."""
        avoided = np.float32(0.6) * downsample_any(self._cells.flags & BLOCKING > 0, 2)
        solid = downsample_any(self._cells.odds > 0, 2)
        return Raster(self._window.coarsen(2), np.maximum(avoided, solid))

    def _trace_beams(self, scan: DeskewedScan, pose: Pose, no_return_ends: Floats) -> None:
        left, bottom = self._window.corner
        body = Pose((pose.x - left) / CELL_M, (pose.y - bottom) / CELL_M, pose.yaw)
        origins = body.transform_points(scan.origins / CELL_M)
        ends = body.transform_points(scan.endpoints / CELL_M)
        beams = origins, ends, scan.ranges_m / CELL_M
        new_cells = np.empty((len(ends), 2), np.int64)
        if count := add_hits(self._cells, self._scan_count, *beams, new_cells):
            positions = self._window.compute_centres(*new_cells[:count].T)
            self._transients.append((scan.time_s, self._scan_count, positions))
        if len(no_return := np.isfinite(no_return_ends[:, 0]).nonzero()[0]):
            ends[no_return] = body.transform_points(no_return_ends[no_return] / CELL_M)
            beams[2][no_return] = np.hypot(*(ends[no_return] - origins[no_return]).T)
        add_misses(self._cells, self._scan_count, *beams)

    def _integrate_bumps(self) -> bool:
        bumps, self._bumps = self._bumps, []
        for bump in bumps:
            _, pose = min(self._poses, key=lambda stamped: abs(stamped[0] - bump.time_s))
            self._contact_classifier.bump(pose, bump)
            if not bump.cliff:
                self._reflex.on_contact(bump.time_s, pose)
        return bool(bumps)

    def _update_margin(self, *, has_new_cliff: bool) -> None:
        width_cells = self._margin.compute_width(self._reflex.distance_m)
        if width_cells and (has_new_cliff or width_cells != self._margin.width_cells):
            flags = self._cells.flags
            cliffs = (flags & LOW_OBSTACLE > 0) & np.isinf(self._contacts.cost)
            self._margin.rasterise_margin((flags & KEEPOUT > 0) | cliffs, width_cells)

    def _expire_transients(self, time_s: float) -> None:
        """Clear out-of-view transient obstacles, once per cell, so that the robot returns there."""
        odds, _, last_scan, flags, tile_flags = self._cells
        while self._transients and self._transients[0][0] < time_s - _TRANSIENT_TIMEOUT_S:
            _, scan_number, positions = self._transients.popleft()
            rows, columns = self._window.compute_indices(positions)
            rows, columns = rows.clip(0, len(odds) - 1), columns.clip(0, odds.shape[1] - 1)
            is_present = (odds[rows, columns] > 0) & (
                flags[rows, columns] & (CONFIRMED_FREE | EXPIRED_ONCE) == CONFIRMED_FREE
            )
            in_view = last_scan[rows, columns] > (scan_number + self._scan_count) // 2
            if (is_present & in_view).any():
                self._transients.append((time_s, self._scan_count, positions[is_present & in_view]))
            rows, columns = rows[is_present & ~in_view], columns[is_present & ~in_view]
            odds[rows, columns] = 0
            flags[rows, columns] |= EXPIRED_ONCE
            tile_flags[rows // TILE, columns // TILE] |= NEEDS_CLEARANCE

    def _pop_distant_flags(self, pose: Pose) -> Ints:
        """Clear the flags of the tiles far from `pose`, and return them for a later update."""
        tile_window, tile_flags = self._window.coarsen(TILE), self._cells.tile_flags
        near = tile_window.get_slices(
            tile_window.crop_to_points(np.array([pose[:2]]), _LOCAL_RADIUS_M)
        )
        distant_flags = tile_flags.copy()
        distant_flags[near] = 0
        tile_flags ^= distant_flags
        return distant_flags

    def _update_clearance(self) -> None:
        enforce_map_walls(self._window, self._cells)
        tile_flags = self._cells.tile_flags
        affected = find_tiles_near_change(tile_flags, self._reach_tiles)
        tiles = affected[self._active_tiles[affected[:, 0], affected[:, 1]]]
        update_clearance(self._cells, self._clearance_m, tiles, self._reach_tiles)
        tile_flags &= NEEDS_SEND

    def _pop_changed_tiles(self) -> Ints:
        tile_flags = self._cells.tile_flags
        changed = np.flatnonzero(
            self._active_tiles & (self._needs_full_update | (tile_flags & NEEDS_SEND > 0))
        )
        tile_flags[:] = 0
        return changed

    def _build_update(self, time_s: float, pose: Pose, tiles: Ints) -> RoomUpdate:
        clearance_m = cost = traction = np.empty((0, TILE, TILE), np.float32)
        seen = mapped = np.empty((0, TILE, TILE), bool)
        if len(tiles):
            selection = TileSelection(self._window, tiles)
            read = selection.read
            clearance_m, flags = read(self._clearance_m), read(self._cells.flags)
            contact_cost = np.where(
                flags & LOW_OBSTACLE > 0, read(self._contacts.cost), np.float32(0)
            )
            cost = np.maximum(contact_cost, _compute_sensed_cost(read(self._cells.odds) > 0, flags))
            self._margin.apply_to_tiles(selection, clearance_m, cost)
            traction = read(self._slip.traction).repeat(COARSE, axis=1).repeat(COARSE, axis=2)
            seen = flags & SEEN > 0
            mapped = (flags & (OFF_MAP | FORBIDDEN) == 0) & np.isfinite(contact_cost)
        complete, self._needs_full_update = self._needs_full_update, False
        arrays = tiles, clearance_m, cost, traction, seen, mapped
        zone = self._keepouts.describe_zone_at(pose)
        return RoomUpdate(self._scan_count, time_s, pose, self._window, complete, *arrays, zone)


def _compute_sensed_cost(solid: Mask, flags: Ints) -> Floats:
    """Return each cell's cost from the lidar, the cameras and the map."""
    cost = np.where(
        solid | (flags & (MAP_BLOCKED | FORBIDDEN) > 0), np.float32(np.inf), np.float32(0)
    )
    on_floor = solid & (flags & (OFF_MAP | FORBIDDEN) == 0)
    cost[on_floor & (flags & CONFIRMED_FREE > 0)] = FRESH_COST
    cost[on_floor & (flags & SEEN == 0)] = FADED_COST
    camera_cost = np.where(
        flags & RECENT_CAMERA_HIT > 0, np.float32(FRESH_COST), np.float32(FADED_COST)
    )
    return np.maximum(cost, camera_cost, out=cost, where=flags & CAMERA_HIT > 0)
