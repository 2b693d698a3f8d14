"""The random events of the soak test: people, doors, keepouts, lidar faults and commands."""

from contextlib import suppress
from dataclasses import replace
from itertools import cycle

import numpy as np
from rooms import make_box, make_disc, make_keepout_mask

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import Rules
from mtrl_ros.common.robot import Robot
from mtrl_ros.control.supervisor import EMERGENCY_STOP
from mtrl_ros.jobs.queue import PendingGoal
from mtrl_ros.jobs.request import Request
from mtrl_ros.mapping.bounds.mask_merging import merge_keepouts

EVENT_WINDOW_S = 60.0
# Within this distance of a new obstacle or keepout, the robot's centre cannot stop in time.
STOPPING_CLEARANCE_M = Robot().radius_m + 0.25


class EventScheduler:
    """Applies random events to the Lockstep `run` on `floor`, and records them for the checks."""

    def __init__(self, rng, floor, run, log):
        """`log` is a list, to which each event is appended."""
        self.random, self.floor, self.run, self.log = rng, floor, run, log
        self.last_event_s = 0.0
        self.transient_objects, self.masks = [], []
        self.mask_scene = floor.make_scene([])
        self.lidar_fault = self.lidar_fault_start_s = None
        self.goals, self.answered, self.withdrawn = [], [], []
        self.is_stopped = self.is_keepout_exempt = self.was_drained = False
        first_event = self.clean_areas if floor.areas and rng.random() < 0.7 else self.clean_floor
        self.pending = [(0.0, first_event)] + [
            (rng.uniform(1, EVENT_WINDOW_S), event)
            for event in rng.choice(self._list_events(), rng.integers(1, 6))
        ]

    def _list_events(self):
        """Return the possible events, repeated to weight the choice."""
        events = [self.add_person] * 2 + [self.add_pet] * 2 + [self.close_door]
        events += [self.add_mask] * 2 + [self.blind_lidar, self.blind_front_sector, self.drop_scans]
        events += [self.drain_battery, self.press_stop, self.pause, self.cancel]
        events += [self.return_to_dock, self.clean_zone, self.request_errand]
        if self.floor.areas:
            events += [self.clean_areas] * 8 + [self.clean_floor] + [self.withdraw_goal] * 2
        return events

    def schedule_event(self, min_delay_s, max_delay_s, action):
        self.pending.append(
            (self.run.sim.time_s + self.random.uniform(min_delay_s, max_delay_s), action)
        )

    def run_due_events(self):
        now_s = self.run.sim.time_s
        for due_s, action in [event for event in self.pending if event[0] <= now_s]:
            self.pending.remove((due_s, action))
            self.last_event_s = now_s
            self.log.append(f"{now_s:.1f} {action.__name__}")
            with suppress(MtrlError):  # A request may legitimately be rejected.
                action()

    def corrupt_scan(self, readings):
        """Return `readings` with the active lidar fault."""
        if not (readings.scan and self.lidar_fault):
            return readings
        min_cosine = 0.9 if self.lidar_fault == "blind_ahead" else -2
        dead = np.cos(readings.scan.bearings_rad) > min_cosine
        scan = replace(readings.scan, ranges_m=np.where(dead, np.nan, readings.scan.ranges_m))
        return replace(readings, scan=None if self.lidar_fault == "no_scans" else scan)

    def compute_mask_distance_m(self):
        """Return the distance from the robot's centre to the nearest keepout mask."""
        return self.mask_scene.compute_clearance_m(np.array([self.run.sim.pose[:2]]))[0]

    def _add_transient_object(self, obj):
        sim, scene = self.run.sim, self.floor.make_scene([obj])

        def remove_object():
            sim.remove_object(self.floor.transform_to_map(obj))

        if scene.compute_clearance_m(np.array([sim.pose[:2]]))[0] > STOPPING_CLEARANCE_M:
            sim.add_object(self.floor.transform_to_map(obj))
            self.transient_objects.append(obj)
            self.schedule_event(3, 40, remove_object)

    def _sample_obstacle_position(self):
        return self.floor.door if self.random.random() < 0.5 else self.floor.sample_position()

    def add_person(self):
        self._add_transient_object(make_disc("tall", *self._sample_obstacle_position(), 0.2))

    def add_pet(self):
        self._add_transient_object(make_disc("low", *self._sample_obstacle_position(), 0.15))

    def close_door(self):
        self._add_transient_object(self.floor.door_panel)

    def add_mask(self):
        thin_m = 0.05 if len(self.masks) % 2 else 0.02  # one cell of its mask
        size = self.random.uniform(0.3, 0.8, 2) if self.random.random() < 0.7 else (thin_m, 1.0)
        self.masks.append(make_box("tall", *self.floor.sample_position(1.2), *size))
        self.mask_scene = self.floor.make_scene(self.masks)
        sources = zip(self.masks, cycle((0.02, 0.05)))  # as from several Nav2 filters
        masks = [make_keepout_mask([shape], self.floor.frame, cell_m) for shape, cell_m in sources]
        self.run.backend.set_keepout(merge_keepouts(masks))
        self.is_keepout_exempt |= self.compute_mask_distance_m() < STOPPING_CLEARANCE_M

    def _start_lidar_fault(self, name):
        if not self.lidar_fault:
            self.lidar_fault, self.lidar_fault_start_s = name, self.run.sim.time_s
            self.schedule_event(2, 40, self.repair_lidar)

    def repair_lidar(self):
        self.lidar_fault = None

    def blind_lidar(self):
        self._start_lidar_fault("blind")

    def blind_front_sector(self):
        self._start_lidar_fault("blind_ahead")

    def drop_scans(self):
        self._start_lidar_fault("no_scans")

    def drain_battery(self):
        self.run.sim.battery, self.was_drained = 0.1, True

    def press_stop(self):
        self.is_stopped = True
        self.run.supervisor.on_stop(EMERGENCY_STOP, True)
        self.schedule_event(0.2, 5, self.release_stop)
        self.schedule_event(5.2, 5.9, self.clean_floor)  # the latch must refuse it
        self.schedule_event(6, 12, self.resume)

    def release_stop(self):
        self.run.supervisor.on_stop(EMERGENCY_STOP, False)

    def pause(self):
        self.run.queue.pause()
        self.is_stopped = True
        self.schedule_event(1, 15, self.resume)

    def resume(self):
        self.run.queue.resume()
        self.is_stopped = False

    def cancel(self):
        self.run.queue.cancel()
        self.is_stopped = True
        self.schedule_event(2, 6, self.resume)

    def abandon_jobs(self):
        self.run.queue.cancel()

    def return_to_dock(self):
        self.run.queue.return_to_dock("room")
        self.is_stopped = False

    def _submit_request(self, request):
        goal_index, queue = len(self.goals), self.run.queue
        queued_before = queue.get_state().queued
        record_answer, is_withdrawn = self.answered.append, self.withdrawn.__contains__
        queue.submit_goal(
            PendingGoal(
                request, lambda _: record_answer(goal_index), lambda: is_withdrawn(goal_index)
            )
        )
        assert not queue.get_state().was_stopped, "accepted a goal after an emergency stop"
        self.goals.append(request)
        # A goal that is only queued does not release a stop.
        self.is_stopped &= queue.get_state().queued != queued_before

    def withdraw_goal(self):
        if open_goals := sorted(set(range(len(self.goals))) - set(self.answered)):
            self.withdrawn.append(self.random.choice(open_goals))

    def clean_areas(self):
        names = self.random.permutation(["near", "far"]).tolist()[: self.random.integers(1, 3)]
        options = {"in_order": True}, {"due": True, "time_budget_s": 50.0}, {"rules": Rules(2)}, {}
        chosen_options = self.random.choice(options)
        self.log.append(" ".join((*names, *chosen_options)))
        self._submit_request(Request("room", areas=tuple(names), **chosen_options))

    def clean_floor(self):
        self._submit_request(Request("room"))

    def clean_zone(self):
        (x, y), (half_x, half_y) = self.floor.sample_position(), self.random.uniform(0.3, 0.8, 2)
        corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (half_x, half_y) + (x, y)
        self._cancel_then_submit(Request("room", zone=self.floor.frame.transform_points(corners)))

    def request_errand(self):
        self._cancel_then_submit(
            Request("room", goal=self.floor.frame.compose(Pose(*self.floor.sample_position())))
        )

    def _cancel_then_submit(self, request):
        def submit_request():
            self._submit_request(request)

        self.schedule_event(2, 3, submit_request)
        self.run.queue.cancel()
        self.is_stopped = True
