"""Soak test: checks the safety and outcome invariants on random floors under random events.

python test/support/soak.py 0 300     # seeds 0 to 299
"""

import sys
import tempfile
import traceback
from dataclasses import replace
from pathlib import Path

import numpy as np
from lockstep_helpers import intercept_readings, make_lockstep
from soak_events import EventScheduler
from soak_faults import FaultInjector
from soak_floor import SoakFloor
from soak_invariants import CoverageChecker, MotionChecker
from soak_localisation import check_carry_is_detected, check_shifted_map_is_refused

from mtrl_ros.common.records.session import JobState
from mtrl_ros.common.robot import Robot
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.memory.store import Store
from mtrl_ros.parameters.lockstep import load_options
from mtrl_ros.sim.simulator import BatterySettings

JOB_TIMEOUT_S = 600.0
OPERATOR_DELAY_S = 5.0  # after the last event, before a paused job or a held queue is resumed
PROFILES = {name: load_options(name) for name in ("generic", "realistic")}


class SoakScenario:
    """One robot on a random floor, with random events and faults.

    With every third seed the floor has areas with rules, and more jobs are sent while one runs.
    """

    def __init__(self, seed, store):
        self._rng = rng = np.random.default_rng(seed)
        self.store, self.summaries = store, []
        self.injector = injector = FaultInjector(seed)
        self.floor = floor = SoakFloor(rng, has_areas=seed % 3 == 2)
        profile = "realistic" if rng.random() < 0.25 else "generic"
        robot = Robot(max_speed_m_s=0.7) if rng.random() < 0.15 else Robot()
        battery = BatterySettings(battery_charge_s=20.0)
        options = replace(PROFILES[profile], seed=seed, robot=robot, battery=battery)
        self.options = injector.configure_options(options)
        self.log = [profile, injector.format_description(), floor.format_description()]
        store.set_areas("room", floor.make_areas())
        self.run = run = make_lockstep(floor.world, 1, StoreClient(store), self.options)
        self.events = events = EventScheduler(rng, floor, run, self.log)
        self._motion = MotionChecker(floor, run, events, injector)
        self._coverage = CoverageChecker(floor, run, events, injector)

    def run_to_completion(self):
        """Run until all events and jobs have ended, and check the invariants throughout."""
        with intercept_readings(self.run, self._corrupt_readings):
            self._run_jobs()
        stored = self.store.load_summaries("room") if self.summaries else []
        expected_ids = [summary.id for summary in self.summaries]
        assert [summary.id for summary in stored] == expected_ids, "a session was lost"
        goal_indices = list(range(len(self.events.goals)))
        assert sorted(self.events.answered) == goal_indices, "expected one answer per goal"
        check_shifted_map_is_refused(self.floor, self.store, self.options, self._rng)
        check_carry_is_detected(self.floor, self.options)

    def _corrupt_readings(self, readings):
        return self.injector.corrupt_readings(self.run, self.events.corrupt_scan(readings))

    def _run_jobs(self):
        run, events, resumes_left = self.run, self.events, 2
        hold_actions = iter([events.resume, events.resume])
        while events.pending or self._is_busy() or run.sim.time_s < events.last_event_s + 2:
            timeout_s = JOB_TIMEOUT_S * max(len(events.goals), 1)
            assert run.sim.time_s < timeout_s, f"the job has not ended: it is {run.session.state}"
            if not events.pending and run.sim.time_s > events.last_event_s + OPERATOR_DELAY_S:
                if self._is_queue_held():
                    events.schedule_event(0, 0, next(hold_actions, events.abandon_jobs))
                elif run.session.state is JobState.PAUSED:
                    events.schedule_event(0, 0, events.resume)
            events.run_due_events()
            if (summary := self._tick_and_check()) and summary.outcome != "done" and resumes_left:
                resumes_left -= 1
                events.schedule_event(2, 4, events.resume)

    def _is_busy(self):
        return self.run.session.state is not JobState.IDLE or self.run.queue.get_state().queued

    def _is_queue_held(self):
        state = self.run.queue.get_state()
        return state.state is JobState.IDLE and state.queued and state.cause

    def _tick_and_check(self):
        """Advance by one tick. Return the summary of a job that has ended, or None."""
        run, events, previous_pose = self.run, self.events, self.run.sim.pose
        result = run.tick()
        self._motion.check_tick(previous_pose)
        self._coverage.check_tick(has_result=bool(result))
        step_s = self.options.base.step_s
        self.injector.check_tick(run, previous_pose, step_s, was_drained=events.was_drained)
        if not result:
            return None
        self.summaries.append(summary := result.record.summary)
        self.log.append(f"{run.sim.time_s:.1f} {summary.outcome.value}: {summary.reason}")
        had_lidar_fault = events.lidar_fault_start_s is not None
        self.injector.check_result(run, self.store, summary, had_lidar_fault=had_lidar_fault)
        events.is_stopped |= summary.outcome == "failed" and bool(run.queue.get_state().queued)
        self._coverage.check_result(summary)
        return summary


def run_soak(seed, directory):
    """Run the scenario for `seed` with a store in `directory`, and return the finished scenario."""
    with Store(Path(directory) / f"{seed}.sqlite") as store:
        scenario = SoakScenario(seed, store)
        try:
            scenario.run_to_completion()
        except Exception as error:
            raise AssertionError(
                f"seed {seed} at {scenario.run.sim.time_s:.1f} s: {scenario.log}"
            ) from error
    return scenario


if __name__ == "__main__":
    failures = 0
    with tempfile.TemporaryDirectory() as temporary_directory:
        for seed in range(int(sys.argv[1]), int(sys.argv[2])):
            try:
                print(seed, "ok", run_soak(seed, temporary_directory).log, flush=True)
            except AssertionError as failure:
                failures += 1
                print(
                    "FAILED",
                    failure,
                    *traceback.format_exception(failure.__cause__)[-2:],
                    flush=True,
                )
    sys.exit(bool(failures))
