"""The robot variants that the benchmarks compare, and multi-day runs of them."""

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mtrl_ros.experiments.baselines import Boustrophedon, BumpAndTurn
from mtrl_ros.experiments.time_use import compute_time_use
from mtrl_ros.memory.store import Store
from mtrl_ros.planning.coverage.coverage_planner import CoveragePlanner
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.run import play_day
from mtrl_ros.sim.world import World

DEFAULT, NO_MEMORY, DIRT_FIRST = "default", "no memory", "dirt first"
DayMetrics = dict[str, Any]  # One day as in days.json, plus `time_use_s` for a clean.


@dataclass(frozen=True)
class Variant:
    """Overrides of the robot's options."""

    planner: dict[str, Any] = field(default_factory=dict)
    explorer: dict[str, Any] = field(default_factory=dict)
    dirt_first: bool = False
    uses_memory: bool = True
    # Replaces the robot's own coverage planner.
    baseline: Callable[..., CoveragePlanner] | None = None

    def apply_to(self, options: Options) -> Options:
        """Return a copy of `options` with this variant's overrides."""
        return replace(
            options,
            planner=replace(options.planner, **self.planner),
            explorer=replace(options.explorer, **self.explorer),
            dirt_first=self.dirt_first,
        )


# Each variant removes one component from the default, or uses one of the paper's policies.
ABLATIONS = {
    "without Q-bar": Variant(explorer={"use_value_mean": False}),
    "without lookahead": Variant(planner={"lookahead_levels": 1}),
    "without s_Q": Variant(explorer={"use_value_deviation": False}),
}
LEARNING_VARIANTS = {
    NO_MEMORY: Variant(uses_memory=False),
    **ABLATIONS,
    **{f"DEVS {name}": Variant(explorer={"exploration": name}) for name in ("e1", "e2", "softmax")},
    DEFAULT: Variant(),
}
BASELINES = {
    "boustrophedon": Variant(uses_memory=False, baseline=Boustrophedon),
    "bump and turn": Variant(uses_memory=False, baseline=BumpAndTurn),
}
VARIANTS = LEARNING_VARIANTS | BASELINES | {DIRT_FIRST: Variant(dirt_first=True)}


class VariantRun(NamedTuple):
    """The metrics of one robot's consecutive days, and its memory afterwards."""

    days: list[DayMetrics]
    memory: bytes  # The final memory file, for follow-up runs, possibly on another computer.


def run_days(
    world: World,
    variant_name: str,
    days: Iterable[int],
    seed: int,
    memory: bytes = b"",
    options: Options | None = None,
) -> VariantRun:
    """Simulate `days` of `world` with the variant `variant_name`.

    `memory` is the content of the initial memory file, or empty to start with none.
    """
    variant, metrics = VARIANTS[variant_name], []
    options = replace(variant.apply_to(options or Options()), seed=seed)

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "memory.sqlite")
        if memory:
            path.write_bytes(memory)
        with Store(path) as store:
            for day in days:
                day_store = store if variant.uses_memory else None
                if variant.baseline:
                    options = replace(options, cleaning=partial(variant.baseline, seed=seed + day))
                result = play_day(world, day, day_store, options)
                metrics.append(result.to_json())
                if result.score.bound_s:
                    metrics[-1]["time_use_s"] = compute_time_use(result)._asdict()
        return VariantRun(metrics, path.read_bytes())


def split_days(world: World, quick: bool) -> tuple[range, range]:
    """Return the training and the evaluation days of `world`; one of each if `quick`."""
    # Errands take far less time than cleans.
    is_errands_only = all(day.errand for day in world.days)
    day_count = 2 if quick else min(max(len(world.days), 2), 60 if is_errands_only else 30)
    first_evaluated = (
        day_count - (day_count // 2 if day_count > 30 else min(day_count // 2, 10)) + 1
    )
    return range(1, first_evaluated), range(first_evaluated, day_count + 1)


def compute_mean(days: list[DayMetrics], metric: str) -> float:
    """Return the mean of `metric` over `days`."""
    return float(np.mean([day[metric] for day in days]))


def format_day_range(days: list[DayMetrics]) -> str:
    """Return the range of `days` as text, such as "days 11 to 20"."""
    first, last = days[0]["day"], days[-1]["day"]
    return f"day {first}" if first == last else f"days {first} to {last}"


def format_unfinished(days: list[DayMetrics]) -> str:
    """Return a row suffix that counts the unfinished `days`, which would otherwise look fast."""
    count = sum(day["outcome"] != "done" for day in days)
    return f" ({count} unfinished)" if count else ""
