"""The results of simulated days and their output files, with or without ROS."""

import json
import math
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.files import write_atomically
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import Area, AreaOutcome
from mtrl_ros.common.records.job import DOCK
from mtrl_ros.common.robot import Robot
from mtrl_ros.memory.records import Outcome, Summary
from mtrl_ros.sim.day_picture import draw_day
from mtrl_ros.sim.history import EventHistory
from mtrl_ros.sim.scoring import Score, TrueDay
from mtrl_ros.sim.world import World


def get_world_places(world: World) -> dict[str, Pose]:
    """Return the dock and the named places of `world` as poses, by name."""
    return {name: Pose(*position, math.nan) for name, position in world.places.items()} | {
        DOCK: world.dock
    }


@dataclass(frozen=True)
class PlayedDay:
    """One simulated day's job: its true trajectory, the robot's summary and its score."""

    world: World
    robot: Robot
    day: int  # the session's number in its room, which may be past the world's last day
    trajectory: Floats  # the true pose: rows of t, x, y and yaw
    summary: Summary  # As the robot measured it.
    history: EventHistory = field(default_factory=EventHistory)
    areas: tuple[Area, ...] = ()  # The robot's areas on that day.

    @cached_property
    def truth(self) -> TrueDay:
        named = {result.name for result in self.summary.areas}
        requested = named if self.summary.scope in ("areas", "due") else None
        return TrueDay(
            self.world, self.day, self.trajectory, self.robot, self.history, self.areas, requested
        )

    @cached_property
    def score(self) -> Score:
        """The day's score against the ground truth."""
        return self.truth.compute_score()

    def line(self) -> str:
        """Return a one-line summary of the day."""
        score, errand = self.score, self.world.get_day(self.day).errand
        if errand:
            work = f"{score.length_m:.1f} m to {errand}"
        else:
            work = f"{score.coverage:.1%} of {score.floor_m2:.1f} m² in truth"
            work += f" ({self.summary.coverage:.1%} by its own account)"
        line = f"day {self.day}: {self.summary.outcome.value} in {score.time_s:.0f} s, {work}"
        line += f", {score.bumps} bump{'' if score.bumps == 1 else 's'}"
        if results := self.summary.areas:
            done = sum(result.outcome is AreaOutcome.DONE for result in results)
            line += f", {done} of {len(results)} area{'' if len(results) == 1 else 's'} done"
        return f"{line} ({self.summary.reason})" if self.summary.reason else line

    def to_json(self) -> dict[str, Any]:
        """Return the day's object in days.json."""
        return {
            "day": self.day,
            "room": self.summary.room,
            "world_day": (self.day - 1) % len(self.world.days) + 1,
            "errand": self.world.get_day(self.day).errand,
            "outcome": self.summary.outcome.value,
            "reason": self.summary.reason,
            **_round_values(asdict(self.score)),
            "own_coverage": round(self.summary.coverage, 4),
            "own_cleaned_m2": round(self.summary.cleaned_m2, 2),
            "own_left_m2": round(self.summary.left_m2, 2),
            "own_unreachable_m2": round(self.summary.unreachable_m2, 2),
            "parts": [
                vars(part) | {"state": part.state.name.lower()} for part in self.summary.parts
            ],
            "dirt_g": round(self.summary.dirt_g, 3),
            "dirt_left_g": round(self.truth.compute_dirt_left_g(), 3),
            "backups": int(self.summary.backups),
            "areas": self._areas_to_json(),
        }

    def _areas_to_json(self) -> list[dict[str, Any]]:
        """Return the areas' objects, in the order in which the robot started them."""
        scores = self.truth.compute_area_scores()
        results = sorted(self.summary.areas, key=lambda result: result.started_at or math.inf)
        return [
            {"name": result.name, "outcome": result.outcome.value}
            | _round_values(asdict(scores[result.name]))
            | {"cause": result.cause.value, "reason": result.reason, "passes": result.passes}
            | _round_values({"own_coverage": result.coverage, "time_s": result.time_s})
            for result in results
            if result.name in scores
        ]


def _round_values(metrics: dict[str, Any]) -> dict[str, Any]:
    return {name: value and round(value, 4) for name, value in metrics.items()}


class ResultWriter:
    """Writes each day's CSV, PNG and entry in days.json, extending an earlier run's entries."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._index_path = directory, directory / "days.json"
        self.any_failed = False
        # Fail early if the directory is not writable.
        with write_atomically(directory / ".probe") as temporary_path:
            temporary_path.touch()
        (directory / ".probe").unlink(missing_ok=True)

    def write_day(self, played: PlayedDay) -> None:
        """Write the trajectory, the days.json entry and the image of `played`."""
        self.any_failed |= played.summary.outcome is Outcome.FAILED
        stem = self._directory / f"day_{played.day:03d}"
        rows = played.trajectory - (played.trajectory[0, 0], 0, 0, 0)
        with write_atomically(stem.with_suffix(".csv")) as temporary_path:
            np.savetxt(temporary_path, rows, "%.6f", ",", header="t,x,y,yaw", comments="")
        entries = [*self._load_earlier_entries(played), played.to_json()]
        with write_atomically(self._index_path) as temporary_path:
            temporary_path.write_text(json.dumps(entries, indent=1) + "\n", encoding="utf-8")
        outcomes = {result.name: result.outcome.value for result in played.summary.areas}
        draw_day(played.truth, stem.with_suffix(".png"), outcomes)

    def _load_earlier_entries(self, played: PlayedDay) -> list[dict[str, Any]]:
        try:
            entries = json.loads(self._index_path.read_bytes())
            room = played.summary.room
            return [
                entry for entry in entries if entry["room"] == room and entry["day"] < played.day
            ]
        except (OSError, ValueError, KeyError, TypeError):
            return []
