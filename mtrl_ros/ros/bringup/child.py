"""Runs a node for `ros2 launch`: `python -m mtrl_ros.ros.bringup.child MODULE ROS_ARGS…`."""

import signal

# Ctrl-C during the imports, before the node installs its handlers, must print no traceback.
signal.signal(signal.SIGINT, signal.SIG_DFL)

import os  # noqa: E402
import sys  # noqa: E402

from mtrl_ros.common.processes import set_parent_death_signal  # noqa: E402
from mtrl_ros.ros.node_loader import load_node_module  # noqa: E402

if __name__ == "__main__":
    # If the launcher has already exited, the node fails on its missing parameter file.
    set_parent_death_signal(os.getppid())
    load_node_module(sys.argv[1]).main()
