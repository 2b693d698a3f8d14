"""A load test in which many clients request memories from one store node, on localhost only."""

import os
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rclpy
from mtrl_interfaces.srv import Recall

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.processes import spawn_process
from mtrl_ros.common.records.job import DOCK
from mtrl_ros.ros.adapters.backend import create_recall_client
from mtrl_ros.ros.adapters.messages import memory_from_message
from mtrl_ros.ros.base_node import create_executor
from mtrl_ros.ros.middleware import init_ros

_REQUESTS_PER_S = 20.0


class LoadTestSize(NamedTuple):
    """The size of the load test. The memory's rooms must be named 0, 1 and so on."""

    client_count: int = 100
    room_count: int = 500
    request_count: int = 1000


def _measure_schedule(
    executor: Any, clients: list[Any], room_count: int, offsets_s: list[float]
) -> list[float]:
    """Request a random room at each of `offsets_s`, round-robin, and return the latencies in s.

    A latency runs from the scheduled time and includes unpacking. Unpacking is timed afterwards,
    since each real robot has its own computer.
    """
    responses: list[tuple[float, Any]] = []
    rooms, start_s = (
        np.random.default_rng(0).integers(room_count, size=len(offsets_s)),
        time.monotonic(),
    )

    def on_response(scheduled_s: float, future: Any) -> None:
        responses.append((time.monotonic() - scheduled_s, future.result()))

    for index, offset_s in enumerate(offsets_s):
        while (remaining_s := start_s + offset_s - time.monotonic()) > 0:
            executor.spin_once(timeout_sec=remaining_s)
        request = Recall.Request(room=str(rooms[index]), goals=[DOCK])
        future = clients[index % len(clients)].call_async(request)
        future.add_done_callback(partial(on_response, start_s + offset_s))
    while len(responses) < len(offsets_s):
        if time.monotonic() > start_s + offsets_s[-1] + 30:
            raise MtrlError(f"{len(offsets_s) - len(responses)} requests got no answer")
        executor.spin_once(timeout_sec=0.1)
    return [latency_s + _measure_unpacking_s(response) for latency_s, response in responses]


def _measure_unpacking_s(response: Any) -> float:
    start_s = time.monotonic()
    if not memory_from_message(response.memory).unpack_all().layers:
        raise MtrlError(f"a Recall response has no layers: {response.error}")
    return time.monotonic() - start_s


def measure_latencies_s(memory_path: Path, size: LoadTestSize) -> dict[str, list[float]]:
    """Serve `memory_path` from a store node, and run a load test of `size` against it.

    Returns the latency of each request by scenario: a steady load, and bursts.
    """
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    namespace = f"/mtrl_bench_{os.getpid()}"
    arguments = ["--ros-args", "-r", f"__ns:={namespace}", "-p", f"memory:={memory_path}"]
    with spawn_process(
        [sys.executable, "-m", "mtrl_ros.ros.nodes.store", *arguments], os.environ
    ) as store:
        init_ros([])
        try:
            node, executor = rclpy.create_node("robots", namespace=namespace), create_executor()
            clients = [
                create_recall_client(node, "store", f"robot{index}")
                for index in range(size.client_count)
            ]
            executor.add_node(node)
            if not all(client.wait_for_service(60.0) for client in clients):
                raise MtrlError("the store node did not start within 60 s")
            measure = partial(_measure_schedule, executor, clients, size.room_count)
            # warm-up, for discovery.
            measure((1 + np.arange(size.client_count) / _REQUESTS_PER_S).tolist())
            gaps_s = np.random.default_rng(0).exponential(1 / _REQUESTS_PER_S, size.request_count)
            bursts_s = [float(index // size.client_count) for index in range(size.request_count)]
            return {
                f"{_REQUESTS_PER_S:g} requests a second": measure(gaps_s.cumsum().tolist()),
                f"All {size.client_count} at once": measure(bursts_s),
            }
        finally:
            # Before the store ends, since DDS may hang if both leave at the same moment.
            rclpy.shutdown()
            store.terminate()
