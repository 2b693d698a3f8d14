"""The environment variables of the launched nodes."""

import os
import sys

_NODE_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",  # the arrays are small, and the nodes share the cores
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONSAFEPATH": "1",  # do not import a directory named mtrl_ros from the working directory
    "PYTHONUNBUFFERED": "1",
}
_LOCALHOST_DISCOVERY = {
    "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
    "ROS_DISCOVERY_SERVER": "",
    "ROS_STATIC_PEERS": "",
}


def get_node_environment(graph_name: str) -> dict[str, str]:
    """Return the variables that the nodes of the graph `graph_name` add to the caller's."""
    return _NODE_ENVIRONMENT | (_LOCALHOST_DISCOVERY if graph_name == "hotel_clean" else {})


def restart_with_environment(variables: dict[str, str]) -> None:
    """Execute this Python process again with `variables`, unless it already has them all.

    Python and NumPy read some variables only at their start, and forked nodes inherit the effect.
    """
    if not variables.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | variables)
