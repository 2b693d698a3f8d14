"""Benchmarks the benefit of a fleet's shared store, and the store node's latency."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mtrl_ros.experiments.output import ExperimentOutput
from mtrl_ros.memory.store import Store
from mtrl_ros.ros.distro import require_ros
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.run import play, play_day
from mtrl_ros.sim.world import World


def bench_fleet(output: ExperimentOutput, worlds: Sequence[World], seed: int, quick: bool) -> None:
    """Run the fleet benchmark on the first of `worlds`, and add its tables to `output`.

    The training days represent other rooms of one layout, and each later day a first visit.
    """
    require_ros("the part fleet")
    from mtrl_ros.ros.store_load import LoadTestSize, measure_latencies_s

    world, options, day_count = worlds[0], Options(seed=seed), 1 if quick else 10
    load = (
        LoadTestSize(client_count=10, room_count=20, request_count=40) if quick else LoadTestSize()
    )
    with (
        tempfile.TemporaryDirectory() as directory,
        Store(Path(directory, "taught.sqlite")) as trained,
    ):
        list(play(world, day_count, trained, options))
        with Store(Path(directory, "fleet.sqlite")) as fleet:
            for room in range(load.room_count):
                fleet.import_rooms(trained, {world.name: str(room)})
        latencies_s = measure_latencies_s(fleet.path, load)
        shared_scores, solo_scores = [], []
        for day in range(day_count + 1, 2 * day_count + 1):
            with Store(Path(directory, f"day_{day}.sqlite")) as copy:
                copy.import_rooms(trained, {world.name: world.name})
                shared_scores.append(play_day(world, day, copy, options).score)
            solo_scores.append(play_day(world, day, None, options).score)
    means = {
        label: np.mean(
            [(score.time_s, score.coverage, score.bumps) for score in scores], axis=0
        ).tolist()
        for label, scores in (
            ("With the fleet's memory", shared_scores),
            ("With none", solo_scores),
        )
    }
    latencies_ms = {
        label: (1000 * np.percentile(samples, (50, 99))).tolist()
        for label, samples in latencies_s.items()
    }
    output.results["fleet"] = {"seconds_coverage_bumps": means, "median_p99_ms": latencies_ms}
    output.add_table(
        f"A first visit to {world.name}",
        ("", "Seconds", "Coverage", "Bumps"),
        (
            (label, f"{time_s:.0f}", f"{coverage:.1%}", f"{bumps:.1f}")
            for label, (time_s, coverage, bumps) in means.items()
        ),
    )
    output.add_table(
        f"The store, with {load.client_count} clients and {load.room_count} rooms",
        ("Load", "Median, ms", "p99, ms"),
        (
            (label, f"{median_ms:.0f}", f"{p99_ms:.0f}")
            for label, (median_ms, p99_ms) in latencies_ms.items()
        ),
    )
