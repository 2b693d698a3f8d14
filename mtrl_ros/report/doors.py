"""The report's view of a room's doors: day types, weekly patterns and the latest route choices."""

import math
from dataclasses import dataclass
from itertools import groupby
from string import ascii_uppercase

import numpy as np

from mtrl_ros.common import palette
from mtrl_ros.common.arrays import Floats
from mtrl_ros.exploration.door_mixture import DoorMixtureModel
from mtrl_ros.mapping.doors import RouteChoice, compute_door_centres
from mtrl_ros.mapping.statistics.door_log import DoorLog
from mtrl_ros.memory.room_memory import RoomMemory
from mtrl_ros.report.overlays import Canvas, encode_heatmap_uri

_WEEKDAYS = "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"
_MIN_SESSIONS = 3  # Needed to describe when a day type occurs.
_DOOR_MATCH_M = 1.0  # Maximum distance from a door's centre to where a route crossed it.


@dataclass(frozen=True)
class DoorSummary:
    """A door at `position` on the canvas, and how often it was observed and found closed."""

    number: int
    position: list[float]
    observation_count: int
    closed_count: int
    closed_probability: float  # The current forecast, averaged over the week.
    heatmap_uri: str  # That probability by weekday and hour; empty if no session had a clock.


@dataclass(frozen=True)
class DayType:
    """One component of the door mixture model."""

    name: str
    session_count: int
    hours_description: str
    closed_probabilities: list[float]  # One for each door.


@dataclass(frozen=True)
class DecisionSummary:
    """A choice between named routes at `position` on the canvas. The chosen route is first."""

    position: list[float]
    explanation: str
    routes: list[tuple[str, RouteChoice]]


@dataclass(frozen=True)
class DoorReport:
    """All door data of a room.

    `decisions` are from the latest errand that had a choice of routes, `decision_age`
    sessions ago.
    """

    doors: list[DoorSummary]
    day_types: list[DayType]
    decisions: list[DecisionSummary]
    decision_age: int


def build_door_report(canvas: Canvas, memory: RoomMemory) -> DoorReport | None:
    """Return the door report of `memory` on `canvas`, or None if the room has no doors."""
    log = DoorLog.from_layers(memory.layers.get)
    if not len(log.cells):
        return None
    model, centres = DoorMixtureModel(log.observations, log.unix_s), compute_door_centres(log.cells)
    p_closed, heatmaps = model.forecast_doors(math.nan).compute_marginals(), [""] * len(centres)
    if not np.isnan(model.hours).all():
        by_hour = np.array(
            [model.forecast_doors(hour + 0.5).compute_marginals() for hour in range(7 * 24)]
        )
        heatmaps = [
            encode_heatmap_uri(hourly.reshape(7, 24), palette.FREQUENCY_RAMP)
            for hourly in by_hour.T
        ]
    doors = [
        DoorSummary(
            door + 1,
            position,
            int((states >= 0).sum()),
            int((states == 1).sum()),
            p_closed[door],
            heatmaps[door],
        )
        for door, (position, states) in enumerate(
            zip(canvas.to_canvas(centres).tolist(), log.observations.T, strict=True)
        )
    ]
    sizes = np.bincount(model.clusters)
    by_frequency = [index for index in np.argsort(-sizes, kind="stable") if sizes[index]]
    day_types = [
        DayType(
            name,
            sizes[index],
            _describe_hours(model.hours[model.clusters == index]),
            [*model.closed_probabilities[index]],
        )
        for name, index in zip(ascii_uppercase, by_frequency, strict=False)
    ]
    choices, age = memory.choices
    decisions = [
        _build_decision(canvas, sorted(routes, key=lambda route: -route.taken), centres)
        for _, routes in groupby(choices, lambda route: route.number)
    ]
    return DoorReport(doors, day_types, decisions, age)


def _describe_hours(hours: Floats) -> str:
    """Describe the shortest daily interval that contains `hours` of the week, and the weekdays."""
    hours = hours[~np.isnan(hours)]
    if len(hours) < _MIN_SESSIONS:
        return ""
    hours_of_day = np.unique(hours % 24 // 1).astype(int)
    first = (np.diff(hours_of_day, append=hours_of_day[0] + 24).argmax() + 1) % len(hours_of_day)
    days = [_WEEKDAYS[day] for day in np.unique(hours // 24).astype(int)]
    weekdays = "every day of the week" if len(days) == len(_WEEKDAYS) else ", ".join(days)
    return (
        f"met between {hours_of_day[first]}:00 and {hours_of_day[first - 1] + 1}:00, on {weekdays}"
    )


def _build_decision(canvas: Canvas, routes: list[RouteChoice], centres: Floats) -> DecisionSummary:
    def describe_route(route: RouteChoice) -> str:
        if not route.has_door:
            return "the way with no unseen door"
        distances_m = np.hypot(*(centres - (route.door_x, route.door_y)).T)
        is_known = distances_m.min() < _DOOR_MATCH_M
        return f"door {distances_m.argmin() + 1}" if is_known else "a door since forgotten"

    chosen, alternative = routes[0], min(routes[1:] or routes, key=lambda route: route.expected_s)
    saved_s = alternative.expected_s - chosen.expected_s
    if saved_s >= 0.5:
        reason = (
            f"it expected that to be {saved_s:.0f} s quicker than {describe_route(alternative)}"
        )
    elif saved_s > -0.5:
        reason = f"it expected that to be as quick as {describe_route(alternative)}"
    else:
        reason = f"it expected to lose {-saved_s:.0f} s against {describe_route(alternative)}, "
        is_worthwhile = chosen.worth_s - alternative.worth_s >= -saved_s
        reason += (
            f"and the look to save {chosen.worth_s:.0f} s later"
            if is_worthwhile
            else "and was exploring"
        )
    position = canvas.to_canvas(np.array((chosen.x, chosen.y))).tolist()
    return DecisionSummary(
        position,
        f"It chose {describe_route(chosen)}: {reason}.",
        [(describe_route(route), route) for route in routes],
    )
