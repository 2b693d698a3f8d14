"""The simulated base's bump and cliff reflex, as in create3_sim's `reflex_behavior.cpp`."""

import math
from collections.abc import Sequence

from mtrl_ros.common.records.sensing import Bump

_REVERSE_M_S = 0.14
_ARC_M_S, _ARC_RAD_S = 0.1, math.pi / 16  # away from a cliff on one side only
_MAX_DISTANCE_M = 0.15  # of one reflex whose hazard does not clear
_MAX_SERIES_DISTANCE_M = 0.45  # of consecutive reflexes, with no hazard-free step between them
_TIMEOUT_S = 10.0
_RECENT_MOTION_S = 1.0  # a base that has been at rest for longer has no reflex

type _Hazard = tuple[float, float, bool]  # a sensor's x and y, and whether it is a cliff sensor


class Reflex:
    """Reverses after a hazard until it has cleared and `min_distance_m` is covered."""

    def __init__(self, min_distance_m: float) -> None:
        self._min_distance_m = min_distance_m
        self._velocity: tuple[float, float] | None = None
        self._trigger_hazards: set[_Hazard] = set()
        self._distance_m = self._series_distance_m = self._elapsed_s = 0.0
        self._rest_s = math.inf

    def compute_velocity(
        self, bumps: Sequence[Bump], speed_m_s: float, turn_rad_s: float, step_s: float
    ) -> tuple[float, float] | None:
        """Return the speed (m/s) and turn rate (rad/s) that override commands, or None.

        `bumps` are the present hazards. `speed_m_s` and `turn_rad_s` are the wheels' velocity,
        and `step_s` is the time since the last call.
        """
        self._rest_s = 0.0 if speed_m_s or turn_rad_s else self._rest_s + step_s
        hazards = {(bump.x, bump.y, bump.cliff) for bump in bumps}
        if self._velocity is not None:
            reversed_m = max(-speed_m_s, 0.0) * step_s
            self._distance_m += reversed_m
            self._series_distance_m += reversed_m
            self._elapsed_s += step_s
            if self._is_finished(has_hazard=bool(hazards)):
                self._velocity = None
            elif hazards:
                self._velocity = _select_velocity(bumps)
        elif not hazards:
            self._trigger_hazards, self._series_distance_m = set(), 0.0
        elif self._rest_s < _RECENT_MOTION_S and hazards.isdisjoint(self._trigger_hazards):
            self._trigger_hazards, self._distance_m, self._elapsed_s = hazards, 0.0, 0.0
            self._velocity = _select_velocity(bumps)
        return self._velocity

    def _is_finished(self, *, has_hazard: bool) -> bool:
        limit_m = max(self._min_distance_m, _MAX_DISTANCE_M if has_hazard else 0.0)
        return (
            self._distance_m > limit_m
            or self._series_distance_m > _MAX_SERIES_DISTANCE_M
            or self._elapsed_s > _TIMEOUT_S
        )


def _select_velocity(bumps: Sequence[Bump]) -> tuple[float, float]:
    sides = {(bump.y > 0) - (bump.y < 0) if bump.cliff else 0 for bump in bumps}
    if sides in ({1}, {-1}):
        return -_ARC_M_S, -_ARC_RAD_S * sides.pop()
    return -_REVERSE_M_S, 0.0
