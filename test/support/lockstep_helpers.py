"""Helpers that create and step a robot in the lockstep simulation.

They all set `optimise_tour` to false, since it takes a fifth of a clean's CPU time.
"""

from contextlib import contextmanager
from dataclasses import replace

from mtrl_ros.jobs.queue import PendingGoal
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.sim.lockstep import Lockstep
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.run import play, play_day


def disable_tour_optimisation(options):
    options = options or Options()
    return replace(options, planner=replace(options.planner, optimise_tour=False))


def make_lockstep(world, day, store_client, options, *args, **kwargs):
    return Lockstep(world, day, store_client, disable_tour_optimisation(options), *args, **kwargs)


def simulate_day(world, day, store=None, options=None, *args, **kwargs):
    return play_day(world, day, store, disable_tour_optimisation(options), *args, **kwargs)


def simulate_days(world, day_count, store=None, options=None, *args, **kwargs):
    return play(world, day_count, store, disable_tour_optimisation(options), *args, **kwargs)


def make_idle_robot(world, options=None, store=None):
    return make_lockstep(world, 1, StoreClient(store), options)


def start_cleaning(world, options=None, store=None):
    """Return a lockstep robot one tick after a request to clean all of `world`."""
    run = make_idle_robot(world, options, store)
    run.queue.submit_goal(PendingGoal(Request(world.name)))
    run.tick()
    return run


def run_for(run, time_s):
    """Tick `run` for `time_s` or until a job ends. Return that job's summary, or None."""
    end_s = run.sim.time_s + time_s
    while run.sim.time_s < end_s - 1e-6:
        if result := run.tick():
            return result.record.summary
    return None


@contextmanager
def intercept_readings(run, transform):
    """Within the context, pass each set of sensor readings through `transform`."""
    dispatch = run.dispatch_readings
    run.dispatch_readings = lambda readings: dispatch(transform(readings))
    yield
    run.dispatch_readings = dispatch
