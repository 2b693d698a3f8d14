"""Converts a launch graph to a description for `ros2 launch`."""

import multiprocessing
import os
import signal
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from launch import LaunchDescription
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.processes import set_parent_death_signal
from mtrl_ros.ros.bringup.description import ProcessSpec
from mtrl_ros.ros.bringup.launcher import (
    LaunchFinished,
    ProcessSupervisor,
    call_graph_function,
    prepare_graph,
)
from mtrl_ros.ros.distro import check_distro

# Under `ros2 launch`, Ctrl-C reaches the nodes directly, and a Python interpreter that is still
# starting would print a traceback.
_EXEC_IGNORING_SIGINT = 'trap "" INT; exec "$@"'


def launch_description(name: str) -> Any:
    """Return the LaunchDescription of the graph `name`.

    `ros2 launch` reports an MtrlError in one line, stops all processes, and exits with 1.
    """
    try:
        check_distro()
    # Defer it: raised while the launch file loads, it would be hidden in a longer report.
    except MtrlError:
        return LaunchDescription([OpaqueFunction(function=lambda _: check_distro())])
    # launch detects Ctrl-C by its own mechanism, and hangs if a KeyboardInterrupt is raised while
    # it starts a process.
    interrupts = []
    signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    arguments = _call_in_subprocess("get_arguments", name)

    def create_actions(context: Any) -> list[Any]:
        keys = {argument.name for argument in arguments}
        # Unless another launch file includes this one, every argument is meant for it.
        if any(Path(token).name == f"{name}.launch.py" for token in sys.argv):
            keys |= {token.partition(":=")[0] for token in context.argv}
        configurations = context.launch_configurations
        values = {key: configurations[key] for key in configurations if key in keys}
        graph = prepare_graph(name, values, _call_in_subprocess)
        if interrupts:
            return []
        supervisor = ProcessSupervisor(graph)
        notices = [LogInfo(msg=graph.notice)] if graph.notice else []
        return [
            *notices,
            *(
                _create_node_action(process, supervisor, graph.environment)
                for process in graph.processes
            ),
        ]

    declarations = [
        DeclareLaunchArgument(
            argument.name, default_value=argument.default, description=argument.description
        )
        for argument in arguments
    ]
    # Declared last, or a default would count as a given value and override the parameter file.
    return LaunchDescription([OpaqueFunction(function=create_actions), *declarations])


def _call_in_subprocess(function_name: str, *arguments: Any) -> Any:
    """Run `call_graph_function` in a temporary process, so that its libraries are unloaded."""
    fork_context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(1, fork_context, _init_subprocess, (os.getpid(),)) as pool:
        return pool.submit(call_graph_function, function_name, *arguments).result()


def _init_subprocess(launcher_pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the launcher handles Ctrl-C
    set_parent_death_signal(launcher_pid)


def _create_node_action(
    process: ProcessSpec, supervisor: ProcessSupervisor, environment: dict[str, str]
) -> Any:
    def on_exit(event: Any, context: Any) -> Any:
        if context.is_shutdown:
            return None
        try:
            successor = supervisor.on_exit(process, event.returncode)
        except LaunchFinished:
            return Shutdown(reason="the job is done")
        return successor and _create_node_action(successor, supervisor, environment)

    return Node(
        executable="sh",
        arguments=["-c", _EXEC_IGNORING_SIGINT, process.name, *process.command],
        exec_name=process.name,
        additional_env=environment,
        output="screen",
        on_exit=on_exit,
    )
