"""The doctor's check of the cameras, from the cameras node's diagnostics."""

from collections.abc import Iterator

from mtrl_ros.ros.doctor.graph_probe import GraphProbe
from mtrl_ros.sensors.diagnostics import Diagnostic, create_problem

_FIX = "check its driver, its topic's name and its transform; the robot drives without it"


def check_cameras(probe: GraphProbe) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each camera in the statuses that `probe` received."""
    for entry in probe.statuses["cameras"].values if "cameras" in probe.statuses else ():
        if entry.value == "ok":
            yield Diagnostic("ok", f"the camera {entry.key} works")
        else:
            yield create_problem(f"the camera {entry.key} has failed: {entry.value}", _FIX)
