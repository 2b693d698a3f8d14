"""The loop over a world's days, shared by lockstep and ROS simulations."""

import logging
import time
from collections.abc import Generator, Iterator
from typing import Protocol

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.area import Area
from mtrl_ros.jobs.request import Request
from mtrl_ros.sim.results import PlayedDay
from mtrl_ros.sim.world import World

_log = logging.getLogger(__name__)

_COMMIT_TIMEOUT_S = 90.0  # Much longer than the restart of a killed store node.

type Polling[Value] = Generator[None, None, Value]  # Yields while it waits for a node.


class ScenarioRunner(Protocol):
    """Resets the robot to its dock for each day, and submits that day's job."""

    def count_sessions(self) -> Polling[int]:
        """Return the number of stored sessions of this world."""

    def run_day(self, day: int, request: Request) -> Polling[PlayedDay | None]:
        """Run `request` on `day`. Returns None if a crash lost the job, so it must be repeated."""


def build_day_request(world: World, day: int, clean_request: Request) -> Request:
    """Return the errand that `world` defines for `day`, or else `clean_request`."""
    errand = world.get_day(day).errand
    return Request(world.name, errand) if errand else clean_request


def select_areas(
    world: World, stored: tuple[Area, ...], override: tuple[Area, ...] | None
) -> tuple[Area, ...]:
    """Return `override` unless it is None, else the `stored` areas, else those of `world`.

    Stored areas take precedence over the world's, since a user may have edited them.
    """
    return stored or world.areas if override is None else override


def run_days(
    world: World, day_count: int, runner: ScenarioRunner, clean_request: Request
) -> Iterator[PlayedDay | None]:
    """Run `day_count` days of `world` on `runner`, continuing from the stored sessions.

    Yields each finished day, and None while waiting. Days without an errand run `clean_request`.
    """
    if day_count < 1:
        raise MtrlError(f"the number of days must be 1 or more, not {day_count}")
    while day_count:
        day = (yield from runner.count_sessions()) + 1
        request = build_day_request(world, day, clean_request)
        if (played := (yield from runner.run_day(day, request))) is None:
            _log.warning("the session node lost day %d", day)
            continue
        deadline_s = time.monotonic() + _COMMIT_TIMEOUT_S
        while (yield from runner.count_sessions()) < day:
            if time.monotonic() > deadline_s:
                raise MtrlError(f"day {day} could not be stored; the reason is above")
            yield None
        day_count -= 1
        yield played
