"""Hardware flaws and faults for the soak test, and the invariants that belong to them."""

import math
from dataclasses import replace

import numpy as np
import pytest
from lockstep_helpers import make_lockstep

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.reasons import Cause
from mtrl_ros.common.records.sensing import Bump, TrackingState
from mtrl_ros.common.records.session import JobState
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.sim.simulator import BatterySettings

FLAWS = ("none", "masts", "reflex", "irobot", "odometry_backlog", "clock_step", "short_range")
FAULTS = ("none", "none", "missing_mask", "pressed_bumper", "flat_battery", "battery_glitch")
REFLEX_M, REFLEX_S = 0.1, 2.5
MAX_WRONG_POSE_S = 2.0


class FaultInjector:
    """Gives one soak run a permanent flaw of `FLAWS`, and one fault of `FAULTS` in mid-job."""

    def __init__(self, seed):
        self.rng = np.random.default_rng((seed, 1))
        self.flaw, self.fault = FLAWS[seed % len(FLAWS)], str(self.rng.choice(FAULTS))
        self.fault_start_s = self.rng.uniform(2, 30)
        durations_s = {"battery_glitch": 0.45, "missing_mask": self.rng.uniform(2, 20)}
        self.fault_end_s = self.fault_start_s + durations_s.get(self.fault, math.inf)
        self.bump_times_s, self.has_seen_cliff, self.cliff_cell_count = [], False, 0
        self.standstill_s = 0.0  # away from the dock

    def configure_options(self, options):
        """Return `options` with the flaw."""
        lidar, base, rng = options.lidar, options.base, self.rng
        clock_step = {
            "scan_clock_step_s": float(rng.choice([-2.0, 2.0])),
            "scan_clock_step_at_s": rng.uniform(3, 30),
        }
        reflex = {"base": replace(base, bump_reflex_m=REFLEX_M)}
        changes = {
            "masts": {"lidar": replace(lidar, lidar_masked_deg=22.0)},
            "reflex": reflex,
            "irobot": reflex | {"has_irobot_dock": True},
            "odometry_backlog": {"odometry_backlog_s": 0.65, "odometry_backlog_end_s": 4.0},
            "clock_step": {"lidar": replace(lidar, **clock_step)},
            "short_range": {"battery": BatterySettings(0.3, 400.0, 20.0)},
        }
        return replace(options, **changes.get(self.flaw, {}))

    def is_fault_active(self, name, time_s):
        return self.fault == name and self.fault_start_s <= time_s < self.fault_end_s

    def is_reflex_active(self, time_s):
        has_reflex = self.flaw in ("reflex", "irobot")
        return has_reflex and bool(self.bump_times_s) and time_s < self.bump_times_s[-1] + REFLEX_S

    def is_first_reflex(self, time_s):
        """Whether the robot is in the reflex from which it learns the reflex's distance."""
        return self.is_reflex_active(time_s) and time_s < self.bump_times_s[0] + 2 * REFLEX_S

    def corrupt_readings(self, run, readings):
        """Apply the fault to the Lockstep `run`, and return its `readings` with the fault."""
        time_s = readings.time_s
        if readings.bumps:
            self.bump_times_s.append(time_s)
            self.has_seen_cliff |= any(bump.cliff for bump in readings.bumps)
        is_mask_missing = self.is_fault_active("missing_mask", time_s)
        run.backend.perception.missing_input = "the keepout mask" if is_mask_missing else ""
        if self.is_fault_active("flat_battery", time_s) and not readings.charging:
            run.sim.battery = 0.0
        if self.is_fault_active("battery_glitch", time_s):
            return replace(readings, battery=255.0)
        if self.is_fault_active("pressed_bumper", time_s):
            return replace(readings, bumps=[Bump(time_s, 0.17, 0.0)])
        return readings

    def check_tick(self, run, previous_pose, step_s, *, was_drained):
        """`was_drained`: the soak test itself has lowered the battery's charge."""
        time_s, has_moved = run.sim.time_s, run.sim.pose != previous_pose
        if self.is_fault_active("missing_mask", time_s) and time_s > self.fault_start_s + 0.5:
            assert not any(run.supervisor.velocity), "drove without its keepout mask"
        if not has_moved and run.sim.pose.distance_to(run.world.dock) > 0.15:
            self.standstill_s += step_s
        if self.flaw == "short_range" and self.fault != "flat_battery" and not was_drained:
            assert run.sim.battery > 0 or self.standstill_s > 30, "ran flat on the way home"
        is_docking = run.session.state in (JobState.UNDOCKING, JobState.DOCKING)
        if self.flaw == "irobot" and has_moved and not is_docking:
            tower = run.world.fixed[-1].shape
            distance_m = math.dist(run.sim.pose[:2], tower[:2])
            is_leaving = distance_m >= math.dist(previous_pose[:2], tower[:2])
            assert distance_m > 0.2 or is_leaving, "drove into the dock"

    def check_result(self, run, store, summary, *, had_lidar_fault):
        """Check the cause of a failure, and that the store keeps every cliff."""
        cause, time_s = run.queue.get_state().cause, run.sim.time_s
        if summary.outcome == "failed":
            assert had_lidar_fault or cause is not Cause.MISSING_INPUT, "stopped for no reason"
            if cause in (Cause.STUCK, Cause.UNREACHABLE) and time_s > self.fault_start_s + 35:
                assert self.fault != "pressed_bumper", "the bumper was not named"
                assert self.fault != "flat_battery", "the battery was not named"
            assert cause is not Cause.BUMPER_PRESSED or self.fault == "pressed_bumper"
        cliffs = store.recall("room").cliff
        cell_count = int((cliffs.values == 1).sum()) if cliffs else 0
        assert cell_count >= max(self.cliff_cell_count, self.has_seen_cliff), "forgot a cliff"
        self.cliff_cell_count = cell_count

    def check_shifted_map_is_refused(self, world, store, options):
        """A job must not start on the map of `world` with its origin moved by 0.15 to 3 m."""
        if store.recall("room").map is None:
            return
        yaw = self.rng.uniform(0, math.tau)
        shift = Pose(*Pose(yaw=yaw).compose(Pose(self.rng.uniform(0.15, 3.0)))[:2])
        floor_map = replace(world.floor_map, origin=shift.compose(world.floor_map.origin))
        run = make_lockstep(world, 1, StoreClient(store), options)
        run.backend.get_floor_map = lambda: floor_map
        with pytest.raises(MtrlError, match="map"):
            run.session.start_job(Request("room"))

    def check_carry_is_detected(self, world, options, target):
        """After a carry to the pose `target`, a wrong pose must not be tracked as good."""
        run = make_lockstep(world, 1, StoreClient(None), options)
        if run.sim.scene.compute_clearance_m(np.array([target[:2]]))[0] < 0.2:
            return
        while run.sim.time_s < 5:
            run.tick()
        run.sim.carry(target)
        while run.sim.time_s < 10:
            run.tick()
            is_good = run.backend.perception.corrected_pose.tracking is TrackingState.GOOD
            if is_good and run.sim.time_s > 5 + MAX_WRONG_POSE_S:
                assert run.pose.is_near(run.sim.pose, 0.3, 0.3), "tracked a wrong pose as good"
