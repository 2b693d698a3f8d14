"""Simulates whole days in lockstep, seeded and repeatable.

>>> with Store("memory.sqlite") as store:
...     for played in play(load_world("hotel_room"), 20, store, Options(seed=1)):
...         print(played.score.time_s)
"""

from collections.abc import Callable, Iterator

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.area import Area
from mtrl_ros.common.records.reasons import (
    Cause,
    Reason,
)
from mtrl_ros.jobs.areas.scope import resolve_area_names
from mtrl_ros.jobs.queue import PendingGoal
from mtrl_ros.jobs.request import Request, Result
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.memory.store import Store
from mtrl_ros.sim.days import Polling, build_day_request, run_days, select_areas
from mtrl_ros.sim.dust import DustModel
from mtrl_ros.sim.lockstep import Lockstep
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.results import PlayedDay
from mtrl_ros.sim.world import World

# A job times out after about 12 times the reference robot's duration.
_JOB_TIMEOUT_S, _JOB_TIMEOUT_S_PER_M2 = 1800.0, 240.0


TickCallback = Callable[[int, Lockstep], None]


class _AreasOnlyClient(StoreClient):
    """A client without a store that still provides fixed areas."""

    def __init__(self, areas: tuple[Area, ...]) -> None:
        super().__init__(None)
        self._areas = areas

    def get_areas(self, room: str) -> tuple[Area, ...]:
        return self._areas


class LockstepRunner:
    """A `ScenarioRunner` for a `Lockstep` robot. Its generators never yield."""

    def __init__(
        self, world: World, store: Store | None, options: Options, watch: TickCallback | None
    ) -> None:
        self._world, self._store, self._options, self._watch = world, store, options, watch
        self._last_day, self._dust = 0, DustModel(world, store.path if store else None)
        stored = store.load_areas(world.name) if store and options.areas is None else ()
        self._areas = select_areas(world, stored, options.areas)
        # Validate the names before modifying the store.
        resolve_area_names(options.build_request(world.name), self._areas)
        if store and (options.areas is not None or (self._areas and not stored)):
            store.set_areas(world.name, self._areas)

    def count_sessions(self) -> Polling[int]:
        yield from ()
        return self._store.count_sessions(self._world.name) if self._store else self._last_day

    def run_day(self, day: int, request: Request) -> Polling[PlayedDay]:
        yield from ()
        return self.simulate_day(day, request)

    def simulate_day(self, day: int, request: Request) -> PlayedDay:
        """Run `request` on `day` to its end. Raises MtrlError if the request is rejected."""
        world, results = self._world, list[Result | Reason]()
        client = StoreClient(self._store) if self._store else _AreasOnlyClient(self._areas)
        run = Lockstep(world, day, client, self._options, dust=self._dust.compute_initial_dust(day))
        run.backend.has_memory = self._store is not None
        run.queue.submit_goal(PendingGoal(request, results.append))
        run.queue.update()
        timeout_s = _JOB_TIMEOUT_S + _JOB_TIMEOUT_S_PER_M2 * world.floor_map.free_m2
        while not results:
            if self._watch:
                self._watch(day, run)
            if run.session.metrics.elapsed_s > timeout_s:
                text = f"it had not finished after {timeout_s:.0f} s"
                run.session.abort_job(Reason(Cause.TIME_LIMIT, text))
            run.tick()
        if isinstance(result := results[0], Reason):
            raise MtrlError(result.text)
        self._last_day = day
        outputs = run.sim.get_trajectory(), result.record.summary, run.sim.history
        played = PlayedDay(
            run.world, self._options.robot, day, *outputs, client.get_areas(world.name)
        )
        self._dust.save_remaining(day, played.truth.compute_dust_left())
        return played


def play_day(
    world: World,
    day: int,
    store: Store | None = None,
    options: Options | None = None,
    watch: TickCallback | None = None,
) -> PlayedDay:
    """Simulate the job of one day, and return its result.

    Args:
        world: The simulated world.
        day: The day's number, from 1.
        store: The memory to read and update; None for an empty memory.
        options: The robot, its settings and its job.
        watch: Called as `watch(day, run)` before every tick.
    """
    options = options or Options()
    request = build_day_request(world, day, options.build_request(world.name))
    return LockstepRunner(world, store, options, watch).simulate_day(day, request)


def play(
    world: World,
    days: int,
    store: Store | None = None,
    options: Options | None = None,
    watch: TickCallback | None = None,
) -> Iterator[PlayedDay]:
    """Simulate `days` days, continuing from the sessions of `world` in `store`.

    The other parameters are those of `play_day`.
    """
    options = options or Options()
    runner = LockstepRunner(world, store, options, watch)
    return filter(None, run_days(world, days, runner, options.build_request(world.name)))
