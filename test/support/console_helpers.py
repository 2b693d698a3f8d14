"""Helpers for testing the console without ROS."""

import asyncio
import functools
import os
import shutil
import socket
import time

import numpy as np
import pytest

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.area import Area
from mtrl_ros.common.records.session import SessionState
from mtrl_ros.console.client import GoalResult
from mtrl_ros.console.console import Console, RobotIdentity
from mtrl_ros.memory.records import Outcome

ROOM = "wing"


def require_program(*names):
    """Return the path of the first installed program in `names`, or skip the test."""
    for name in names:
        if path := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin"):
            return path
    return pytest.skip(f"{names[0]} is not on the PATH: sudo apt-get install {names[0]}")


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def make_square_area(name, x):
    """Return an area of 2 m by 2 m with its lower left corner at (`x`, 0)."""
    return Area(name, np.array([(x, 0), (x + 2, 0), (x + 2, 2), (x, 2)], float))


def run_async(test):
    """Decorate the coroutine function `test` to run in a new event loop."""
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


async def wait_until_async(condition, timeout_s=20):
    """Return the first truthy result of `condition()`; fail after `timeout_s`."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "timed out"
        await asyncio.sleep(0.01)
    return value


class RecordingClient:
    """A fake `RobotClient` that records its calls and uses a real store."""

    def __init__(self, store):
        self.store, self.requests, self.refusal = store, [], ""

    async def send_goal(self, request):
        self.requests.append(request)
        future = asyncio.get_running_loop().create_future()
        outcome = Outcome.FAILED if self.refusal else Outcome.DONE
        future.set_result(GoalResult(not self.refusal, outcome, self.refusal))
        return future

    async def call_service(self, service):
        if self.refusal:
            raise MtrlError(self.refusal)
        self.requests.append(service)

    async def save_place(self, room, name, pose):
        self.requests.append((name, pose))

    async def sync_places(self, room, places=()):
        return self.store.sync_places(room, places)

    async def set_areas(self, room, areas):
        self.store.set_areas(room, areas)


def make_idle_console(store):
    """Return a console and its client. Calling again with the same `store` simulates a restart."""
    client = RecordingClient(store)
    console = Console(client, RobotIdentity("anna", "anna", ROOM, store.path.parent, store.path))
    console.on_session(SessionState())
    return console, client
