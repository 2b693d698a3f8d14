"""The exploration policy: builds the priors, and decides what to assume and what to revalidate."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.occupancy import FREE, OccupancyMap
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.common.records.job import DOCK, Job
from mtrl_ros.common.robot import Robot
from mtrl_ros.common.settings import Settings, setting
from mtrl_ros.exploration.door_mixture import DoorMixtureModel
from mtrl_ros.exploration.revalidation import RevalidationPolicy
from mtrl_ros.exploration.time_similarity import to_week_hours
from mtrl_ros.exploration.traction import estimate_unvisited_slowdown, extrapolate_traction
from mtrl_ros.mapping.cells import COARSE
from mtrl_ros.mapping.doors import POLICIES, DoorPriors, RoutePolicy
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.mapping.statistics.door_log import DoorLog
from mtrl_ros.mapping.statistics.layer_statistics import LayerStatistics, get_latest_raster
from mtrl_ros.mapping.update import CELL_M
from mtrl_ros.memory.room_memory import RoomMemory

_ALWAYS_OCCUPIED = 0.999  # a mean above this is 1 but for rounding
_WALL_TOLERANCE_M = 0.1  # Keeps pose errors from eroding thin walls.
# Age of a door's last observation, in sessions, at which a new one is amortised over
# `payback_sessions`. Tuned to trade inspections of doors that stay closed against the delay in
# finding an opened one.
_PAYBACK_AGE = 3
_WEEK_H = 7 * 24
_NO_LIMIT = 10**6  # In sessions.
_DOOR_CELL_M = COARSE * CELL_M
_MAPPED_CELL_M = _DOOR_CELL_M / 2  # fine enough to tell where a passage is


@dataclass(frozen=True)
class ExplorerSettings(Settings):
    """Parameters of the exploration and revalidation policies."""

    recheck_sessions: int = setting(
        5,
        "Sessions for which an obstacle found by contact is avoided before it is rechecked",
        within=(0, 100),
    )
    exploration: str = setting(
        "priced",
        "When to try an uncertain route: if it pays off, never, or by a DEVS policy",
        choices=POLICIES,
    )
    payback_sessions: float = setting(
        2.0,
        "Later errands over which the `priced` policy amortises exploration",
        within=(0.0, 100.0),
    )
    devs_epsilon: float = setting(
        0.1, "Exploration rate ε of the DEVS policies e1 and e2", within=(0.0, 1.0)
    )
    devs_temperature_s: float = setting(
        10.0, "Temperature of the softmax over s_Q", within=(0.001, 1e4)
    )
    use_value_mean: bool = setting(
        True, "Use the values' mean over days (Q-bar), to choose routes and to start sweeps"
    )
    use_value_deviation: bool = setting(
        True, "Use the values' deviation over days (s_Q), to explore and to save backups"
    )


def build_priors(
    robot: Robot,
    settings: ExplorerSettings,
    floor_map: OccupancyMap,
    job: Job,
    memory: RoomMemory,
    unix_s: float | None = None,
) -> Priors:
    """Return the priors for `job` on `floor_map`, from the room's `memory`.

    `unix_s` is the current time, if known, and is used to forecast the doors.
    """
    doors = build_door_priors(
        settings, DoorLog.from_layers(memory.layers.get), memory.sessions, unix_s
    )
    window = GridWindow.from_points(floor_map.compute_floor_bounds(), _MAPPED_CELL_M)
    is_errand, dirt, tall = job.goal is not None, memory.dirt, memory.tall
    priors = Priors(
        edges=Raster(tall.window, tall.mean) if tall else None,
        tall=_compute_occupancy(tall, doors, is_errand=is_errand) if tall else None,
        accepted=memory.accepted,
        cliff=memory.cliff,
        grip=extrapolate_traction(memory.grip, floor_map) if memory.grip else None,
        touched=get_latest_raster(memory.touched),
        dirt=Raster(dirt.window, dirt.mean) if dirt else None,
        tour=memory.tour,
        mapped=Raster(window, (floor_map.sample_window(window) != FREE).astype(np.float32)),
        doors=doors,
    )
    if values := memory.values.get(job.place if is_errand else DOCK):
        if settings.use_value_mean:
            priors = replace(priors, value_mean=Raster(values.window, values.mean))
        if settings.use_value_deviation:
            priors = replace(priors, value_deviation=Raster(values.window, values.deviation))
    sessions = _choose_recheck_sessions(settings, priors, memory.sessions)
    policy = RevalidationPolicy(robot, floor_map, sessions, is_errand=is_errand, areas=job.areas)
    objects = memory.objects
    priors = replace(
        priors,
        objects=tuple(map(policy.evaluate_track, objects)),
        base=policy.select_pole_bases(memory.base) if memory.base else None,
        base_remembered=get_latest_raster(memory.base),
        outlines=tuple(policy.evaluate_outline(outline, objects) for outline in memory.outlines),
    )
    if not (is_errand and (traction := priors.grip)):
        return priors
    slowdown = estimate_unvisited_slowdown(traction, floor_map, _get_payback_sessions(settings))
    window = GridWindow.from_points(floor_map.compute_floor_bounds(), traction.window.cell_m, 1.0)
    untried_s_m = np.isnan(traction.sample_window(window)) * np.float32(slowdown / robot.cruise_m_s)
    return replace(priors, untried_s_m=Raster(window, untried_s_m) if slowdown else None)


def build_door_priors(
    settings: ExplorerSettings, log: DoorLog, seed: int, unix_s: float | None
) -> DoorPriors:
    """Return the forecast for the doors in `log`, and the payback of observing each one.

    `seed` seeds the exploration policy. `unix_s` is the current time, or None if unknown.
    """
    policy = RoutePolicy(
        POLICIES.index(settings.exploration),
        settings.devs_epsilon,
        settings.devs_temperature_s,
        settings.use_value_mean,
        settings.use_value_deviation,
        seed,
    )
    if not len(log.cells):
        return DoorPriors(policy=policy, clock=unix_s)
    hour = to_week_hours(np.array([math.nan if unix_s is None else unix_s]))[0]
    model = DoorMixtureModel(log.observations, log.unix_s)
    forecast = model.forecast_doors(hour)
    next_hour = model.forecast_doors((hour + 1) % _WEEK_H).compute_marginals()
    # An observation is useful until the next one, so its payback grows with the age of the last.
    ages = np.isnan(log.observations[::-1]).cumprod(axis=0).sum(axis=0)
    paybacks = _get_payback_sessions(settings) * ages / _PAYBACK_AGE
    return DoorPriors(log.cells, forecast, paybacks, policy, unix_s, next_hour)


def _get_payback_sessions(settings: ExplorerSettings) -> float:
    explores = settings.exploration == "priced" and settings.use_value_deviation
    return settings.payback_sessions * explores


def _compute_occupancy(tall: LayerStatistics, doors: DoorPriors, *, is_errand: bool) -> Raster:
    values = _compute_errand_occupancy(tall) if is_errand else _compute_clean_occupancy(tall, doors)
    return Raster(tall.window, values)


def _compute_clean_occupancy(tall: LayerStatistics, doors: DoorPriors) -> Floats:
    """Return the mean occupancy, with NaN at the doors that are forecast to be open."""
    likely_open = doors.cells[
        doors.forecast.compute_marginals()[doors.cells[:, 0].astype(int)] < 0.5, 1:
    ]
    if not len(likely_open):
        return tall.mean
    window = GridWindow.from_points(likely_open, _DOOR_CELL_M)
    in_door = np.zeros(window.shape, np.float32)
    in_door[window.compute_indices(likely_open)] = 1
    # Dilate, since a door leaf extends to the walls. The map takes precedence there.
    in_door = ndimage.maximum_filter(np.pad(in_door, 2), 5)
    return np.where(
        Raster(window.pad(2), in_door).sample_window(tall.window, 0) > 0, np.nan, tall.mean
    )


def _compute_errand_occupancy(tall: LayerStatistics) -> Floats:
    """Return 0 where the map may wrongly show an obstacle, and NaN elsewhere.

    On an errand, the memory may remove mapped obstacles but never adds any.
    """
    size = 2 * round(_WALL_TOLERANCE_M / tall.window.cell_m) + 1
    beside_wall = ndimage.maximum_filter(~(tall.mean < _ALWAYS_OCCUPIED), size)
    return np.where(beside_wall, np.float32(np.nan), np.float32(0))


def _choose_recheck_sessions(settings: ExplorerSettings, priors: Priors, seed: int) -> int:
    """Return the revalidation interval. Under DEVS it is one all-or-nothing choice per day."""
    if settings.exploration == "priced":
        return settings.recheck_sessions
    if settings.exploration == "none":
        return _NO_LIMIT
    # Deferred, since it loads Numba, which the default policy does not need.
    from mtrl_ros.learning import exploration

    deviation = priors.value_deviation
    max_deviation_s = np.fmax.reduce(deviation.values, axis=None, initial=0) if deviation else 0.0
    policy = exploration.DEVS_POLICIES[settings.exploration]
    # The greedy action assumes that the memory is right; revalidation has the room's highest s_Q.
    actions = np.array([1.0, 0.0]), np.array([0.0, max_deviation_s])
    rates = settings.devs_epsilon, settings.devs_temperature_s
    revalidates = exploration.select_action(
        policy, *actions, *rates, np.random.default_rng(seed).random(2)
    )
    return 0 if revalidates else _NO_LIMIT
