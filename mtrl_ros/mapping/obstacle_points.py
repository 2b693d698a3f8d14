"""Obstacle points from the cameras, which persist while they are out of view."""

from collections import deque

import numpy as np

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.obstacle_observation import ObstacleObservation
from mtrl_ros.localisation.pose_buffer import PoseBuffer
from mtrl_ros.mapping.update import CELL_M

# Log-odds: the increment for a hit, the obstacle threshold and the upper limit. A miss subtracts 1.
_HIT_ODDS, _SOLID_ODDS, _MAX_ODDS = 2, 3, 8
_CONFIRM_TIMEOUT_S = 2.0  # A point that is not observed again within this time is noise.
_MAX_CLEARING_RANGE_M = 2.0  # At a longer range, a small heading error would clear thin obstacles.
# `cell` is column + 1j * row, which is sortable.
_POINT_DTYPE = np.dtype([("cell", complex), ("point", float, 3), ("odds", int), ("seen_s", float)])


def pop_ready_observations(
    pending: deque[ObstacleObservation], odometry: PoseBuffer
) -> list[ObstacleObservation]:
    """Remove from `pending`, and return, the observations whose time `odometry` has reached."""
    observations = list(pending)
    pending.clear()
    pending.extend(
        observation for observation in observations if observation.time_s > odometry.latest_s
    )
    return [observation for observation in observations if observation.time_s <= odometry.latest_s]


class ObstaclePointMap:
    """At most one obstacle point per floor cell, in the frame of the poses that are passed in."""

    def __init__(self) -> None:
        self._points = np.empty(0, _POINT_DTYPE)

    def __len__(self) -> int:
        return len(self._points)

    @property
    def positions(self) -> Floats:
        """The x and y of each point, (n, 2)."""
        return np.asarray(self._points["point"][:, :2])

    @property
    def heights_m(self) -> Floats:
        return np.asarray(self._points["point"][:, 2])

    @property
    def seen_s(self) -> Floats:
        return np.asarray(self._points["seen_s"])

    @property
    def is_solid(self) -> Mask:
        """Whether each point counts as an obstacle."""
        return np.asarray(self._points["odds"] >= _SOLID_ODDS)

    def add_observation(self, observation: ObstacleObservation, pose: Pose, selected: Mask) -> None:
        """Add the `selected` obstacles of `observation`, taken at `pose`.

        Stored points that the observation sees through lose evidence.
        """
        points = observation.obstacles[selected]
        points[:, :2] = pose.transform_points(points[:, :2])
        cells, first = np.unique(np.floor(points[:, :2] / CELL_M) @ (1, 1j), return_index=True)
        new_points = np.zeros(len(cells), _POINT_DTYPE)
        new_points["cell"], new_points["point"] = cells, points[first]
        if len(new_points := new_points[~np.isin(cells, self._points["cell"], assume_unique=True)]):
            indices = np.searchsorted(self._points["cell"], new_points["cell"])
            self._points = np.insert(self._points, indices, new_points)
        stored, hit = self._points, np.searchsorted(self._points["cell"], cells)
        near = np.hypot(*(self.positions - pose[:2]).T) < _MAX_CLEARING_RANGE_M
        near[hit] = False
        if near.any():
            local = stored["point"][near]
            local[:, :2] = pose.inverse().transform_points(local[:, :2])
            stored["odds"][near] -= observation.is_observed_free(local)
        stored["point"][hit] = (stored["point"][hit] + points[first]) / 2
        stored["odds"][hit] = np.minimum(stored["odds"][hit] + _HIT_ODDS, _MAX_ODDS)
        stored["seen_s"][hit] = observation.time_s
        self.remove_points(
            ~self.is_solid & (np.abs(observation.time_s - self.seen_s) > _CONFIRM_TIMEOUT_S)
        )
        self.remove_points(self._points["odds"] <= 0)

    def remove_points(self, mask: Mask) -> None:
        """Remove the points where `mask` is set."""
        if mask.any():
            self._points = self._points[~mask]

    def weaken_evidence(self) -> None:
        """Cap the log-odds, so that the next observation through a point overrides it."""
        self._points["odds"] = np.minimum(self._points["odds"], _SOLID_ODDS)
