"""Fakes of a job's backend and of a base with dock actions, for tests with no simulator."""

import numpy as np

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import FREE, OCCUPIED, OccupancyMap
from mtrl_ros.common.records.job import Job
from mtrl_ros.jobs.metrics import JobMetrics, create_empty_record
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.mapping.priors import Priors

ROOM = "room"
DOCK_POSE, FAR_POSE = Pose(0.5, 0.5, 0.0), Pose(2.5, 1.5, 0.0)


def make_floor_map():
    """Return a walled room with floor from (0, 0) to (3, 2)."""
    cells = np.full((22, 32), OCCUPIED, np.int8)
    cells[1:-1, 1:-1] = FREE
    return OccupancyMap(cells, 0.1, Pose(-0.1, -0.1))


def make_metrics(**job_fields):
    """Return the metrics of a job that has not started; by default a clean of the whole floor."""
    return JobMetrics(Job(DOCK_POSE, **job_fields), create_empty_record(ROOM, "robot"))


class FakeBackend:
    """A `JobBackend` that records its stages. A test sets the attributes that it returns."""

    def __init__(self):
        self.floor_map, self.observations = make_floor_map(), Observations()
        self.missing_inputs, self.has_store = "", True
        self.begin_error = ""  # If set, `begin_stage` raises it.
        self.begun = []  # (stage, job, priors)
        self.collected = []  # (stage, goes_on)
        self.recording_count = 0

    def get_missing_inputs(self):
        return self.missing_inputs

    def is_store_available(self):
        return self.has_store

    def save_recording(self):
        self.recording_count += 1

    def get_floor_map(self):
        return self.floor_map

    def get_unix_time(self):
        return 1.7e9

    def build_priors(self, job, memory):
        return Priors()

    def begin_stage(self, stage, job, priors):
        if self.begin_error:
            raise MtrlError(self.begin_error)
        self.begun.append((stage, job, priors))

    def collect_stage(self, stage, goes_on=False):
        self.collected.append((stage, goes_on))
        return self.observations, None


class FakeBase:
    """A `DockingClient` whose action runs until a test calls `succeed_action` or `fail_action`."""

    def __init__(self, is_docked=True):
        self.is_docked = is_docked
        self.actions = []  # "dock", "undock" or "cancel"
        self._result = None

    def start(self, *, dock):
        self.actions.append("dock" if dock else "undock")
        self._result = None

    def is_finished(self):
        if self._result is False:
            raise MtrlError("the action was aborted")
        return bool(self._result)

    def cancel(self):
        self.actions.append("cancel")

    def succeed_action(self):
        self._result, self.is_docked = True, self.actions[-1] == "dock"

    def fail_action(self):
        self._result = False
