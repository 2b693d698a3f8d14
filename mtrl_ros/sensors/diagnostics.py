"""Sensor diagnostics, shared by `mtrl doctor` and the replay of recordings."""

import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.records.sensing import ScanTiming, TrackingState

MIN_RATE_HZ = {"scan": 4.0, "odom": 8.0}
# On one clock, a scan's stamp lags the latest odometry's by up to a sweep and its latency.
_NORMAL_LEAD_RANGE_S = -0.27, 0.11


class Diagnostic(NamedTuple):
    """One line of the doctor's report."""

    level: str  # ok, note or PROBLEM
    text: str
    fix: str = ""


def create_problem(text: str, fix: str) -> Diagnostic:
    """Return a PROBLEM diagnostic with the description `text` and the suggested `fix`."""
    return Diagnostic("PROBLEM", text, fix)


def format_diagnostics(diagnostics: Sequence[Diagnostic]) -> str:
    """Format `diagnostics` as a report that ends with the number of problems."""
    lines = []
    for diagnostic in diagnostics:
        lines += [f"{diagnostic.level:8}{diagnostic.text}"] + [
            f"{'':8}fix: {diagnostic.fix}"
        ] * bool(diagnostic.fix)
    problem_count = sum(diagnostic.level == "PROBLEM" for diagnostic in diagnostics)
    return "\n".join(
        (*lines, "", f"{problem_count or 'No'} problem{'' if problem_count == 1 else 's'} found.")
    )


def create_tracking_problem(tracking: TrackingState, text: str) -> Diagnostic:
    """Return a PROBLEM diagnostic with `text` and the fix for the state `tracking`."""
    if tracking is TrackingState.BLIND:
        return create_problem(
            text, "check that it spins and is not covered, and restart its driver"
        )
    fix = (
        "correct the localiser with RViz's 2D Pose Estimate, or the transform to the lidar's frame"
    )
    return create_problem(text, fix)


def diagnose_rate(sensor: str, topic: str, stamps_s: Sequence[float]) -> Diagnostic:
    """Diagnose the rate of `topic` from two or more `stamps_s`. `sensor` is "scan" or "odom"."""
    if (period_s := float(np.median(np.diff(stamps_s)))) <= 0:
        return create_problem(
            f"the stamps of {topic} stand still", "stamp each message with its own time"
        )
    if 1 / period_s < MIN_RATE_HZ[sensor]:
        fix = f"raise it to {MIN_RATE_HZ[sensor]:g} Hz or more, or the robot will keep stopping"
        return create_problem(f"{topic} comes at only {1 / period_s:.1f} Hz", fix)
    return Diagnostic("ok", f"{topic} comes at {1 / period_s:.0f} Hz")


def diagnose_scans(return_counts: Sequence[int], leads_s: Sequence[float]) -> Iterator[Diagnostic]:
    """Yield problems for a blind lidar and for clock skew.

    `return_counts` has each scan's number of returns, and `leads_s` its stamp minus the latest
    odometry stamp.
    """
    if blind_count := sum(count == 0 for count in return_counts):
        text = f"the lidar is blind: {blind_count} of {len(return_counts)} scans have no return"
        yield create_tracking_problem(TrackingState.BLIND, text)
    if (
        leads_s
        and not _NORMAL_LEAD_RANGE_S[0]
        < (lead_s := statistics.median(leads_s))
        < _NORMAL_LEAD_RANGE_S[1]
    ):
        yield create_problem(
            f"clock skew: the stamps of scan are about {abs(lead_s):.1f} s "
            f"{'ahead of' if lead_s > 0 else 'behind'} those of odom",
            "synchronise the lidar's computer and the base, with chrony for one; "
            "these nodes measure the skew and allow for it, but AMCL does not",
        )


def describe_timing(timing: ScanTiming) -> str:
    """Describe `timing` in a sentence for the operator."""
    sweep = "takes all beams at once"
    if timing.sweep_s:
        order = "in their order" if timing.sweep_s > 0 else "in reverse order"
        sweep = f"takes its beams {order} over {abs(timing.sweep_s):.2f} s"
    side = "after" if timing.offset_s >= 0 else "before"
    return f"the lidar {sweep}, and the middle is {abs(timing.offset_s):.3f} s {side} the stamp"
