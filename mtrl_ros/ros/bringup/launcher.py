"""Prepares a graph, and starts and supervises its processes.

`mtrl launch` imports the nodes' modules once, and forks a process for each node. That takes a
fraction of the CPU time of one interpreter for each node, and the nodes share the modules' memory.
The launcher must never initialise ROS or start a thread. Importing rclpy starts only LTTng's idle
listeners, so use `ros2 launch` to trace the nodes.
"""

import importlib
import json
import os
import signal
import socket
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from mtrl_ros.common import processes
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.forking import ForkedProcess
from mtrl_ros.common.imports import defer_library_imports, suspend_garbage_collection
from mtrl_ros.parameters.options import BAD_INPUT_EXIT_CODE, SIM_NAMESPACE
from mtrl_ros.ros.bringup.description import LaunchGraph, ProcessSpec
from mtrl_ros.ros.node_loader import load_node_module

_POLL_PERIOD_S = 0.1
_MAX_CRASHES, _CRASH_WINDOW_S = 5, 120.0
_STOP_TIMEOUT_S = 5.0
_OPTIONAL_NODES = "cameras", "console", "navigator", "path_server"  # a job needs none of them


def call_graph_function(function_name: str, *arguments: Any) -> Any:
    """Import graph.py, which is slow, and call its function `function_name` with `arguments`."""
    with suspend_garbage_collection():
        defer_library_imports()
        module = importlib.import_module("mtrl_ros.ros.bringup.graph")
    return getattr(module, function_name)(*arguments)


def prepare_graph(
    name: str, arguments: Mapping[str, str], call: Callable[..., Any] = call_graph_function
) -> LaunchGraph:
    """Validate the launch `arguments`, and return the graph `name` with runnable commands.

    `call` has the signature of `call_graph_function`, and may run it in another process.
    """
    namespace = _claim_sim_namespace() if name == "hotel_clean" else ""
    graph = call("build_graph", name, arguments, namespace)
    return replace(
        graph, processes=[_attach_parameter_file(process) for process in graph.processes]
    )


def _claim_sim_namespace() -> str:
    """Reserve the first simulation namespace that is free on this host, until this process ends."""
    for number in count(1):
        namespace = SIM_NAMESPACE + (f"_{number}" if number > 1 else "")
        with socket.socket(socket.AF_UNIX) as lock_socket:
            try:
                lock_socket.bind(f"\0{namespace}")
            except OSError:
                continue
            lock_socket.detach()
            break
    return namespace


def _attach_parameter_file(process: ProcessSpec) -> ProcessSpec:
    """Write the parameters of `process` to a file, and add that file to its command.

    The file is unlinked, so it lives as long as the launcher. JSON keeps a room "214" a string.
    """
    document = {"/**": {"ros__parameters": process.parameters}}
    descriptor, name = tempfile.mkstemp()
    Path(name).unlink()
    os.write(descriptor, json.dumps(document, ensure_ascii=False).encode())
    path = f"/proc/{os.getpid()}/fd/{descriptor}"
    return replace(process, command=(*process.command, "--params-file", path))


class LaunchFinished(Exception):
    """The graph's main process has finished its job."""


class ProcessSupervisor:
    """The restart policy, shared by `ros2 launch` and `mtrl launch`."""

    def __init__(self, graph: LaunchGraph) -> None:
        self._graph = graph
        self._crash_times_s: dict[str, list[float]] = defaultdict(list)

    def on_exit(self, process: ProcessSpec, exit_code: int) -> ProcessSpec | None:
        """Return the process to start after `process` ended with `exit_code`, or None.

        Raises `LaunchFinished` or MtrlError to end the launch.
        """
        if process.name == "rviz":
            return None
        try:
            return self._prepare_restart(process, exit_code)
        except MtrlError as error:
            if process.name not in _OPTIONAL_NODES:
                raise
            print(f"{error}; going on without it", file=sys.stderr)
            return None

    def _prepare_restart(self, process: ProcessSpec, exit_code: int) -> ProcessSpec:
        name = process.name
        if exit_code == BAD_INPUT_EXIT_CODE:
            raise MtrlError(f"the {name} node cannot go on; its reason is above")
        if name == self._graph.main_process:
            if exit_code == 0:
                raise LaunchFinished
            if exit_code > 0:
                raise MtrlError("the job failed")
            if name == "sim":
                raise MtrlError(f"the simulator was killed by {signal.Signals(-exit_code).name}")
            # A restart must not move the robot; the `resume` service continues the job.
            process = replace(process, command=(*process.command, "-p", "autostart:=false"))
        if exit_code not in (0, -signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT):
            now_s = time.monotonic()
            recent = [
                time_s for time_s in self._crash_times_s[name] if time_s > now_s - _CRASH_WINDOW_S
            ]
            self._crash_times_s[name] = [*recent, now_s]
            if len(recent) + 1 >= _MAX_CRASHES:
                raise MtrlError(f"the {name} node crashed {_MAX_CRASHES} times in a row")
        return process


def run_graph(graph: LaunchGraph) -> int:
    """Run `graph` without `ros2 launch`, and return the exit code."""
    os.environ.update(graph.environment)
    for process in graph.processes:
        # An optional node imports its own module, so that an error there ends only that node.
        if process.node_arguments and process.name not in _OPTIONAL_NODES:
            load_node_module(process.node_arguments[0])
    signals: list[int] = []
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda number, _: signals.append(number))
    supervisor = ProcessSupervisor(graph)
    running: dict[ProcessSpec, processes.SupervisedProcess] = {}
    if graph.notice:
        print(graph.notice, flush=True)
    try:
        for process in graph.processes:
            running[process] = _start_process(process)
        while not signals:
            for process, child in list(running.items()):
                if (exit_code := child.poll()) is None:
                    continue
                del running[process]
                if successor := supervisor.on_exit(process, exit_code):
                    message = f"{process.name} ended with code {exit_code}; restarting it"
                    print(message, file=sys.stderr)
                    running[successor] = _start_process(successor)
            time.sleep(_POLL_PERIOD_S)
    except LaunchFinished:
        return 0
    finally:
        processes.stop_processes(running.values(), _STOP_TIMEOUT_S)
    return 128 + signals[0]


def _start_process(process: ProcessSpec) -> processes.SupervisedProcess:
    if not (arguments := process.node_arguments):
        return processes.spawn_process(process.command, os.environ)

    def run_node() -> None:
        sys.argv = list(arguments)
        load_node_module(arguments[0]).main()

    return ForkedProcess(run_node, title=arguments)
