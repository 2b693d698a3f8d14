"""Formats dates, areas and jobs as text for the report, the exports and the CLI."""

from collections.abc import Sequence
from datetime import UTC, datetime

from mtrl_ros.common.records.area import UNASSIGNED_AREA, AreaOutcome, AreaResult
from mtrl_ros.memory.records import Summary

_MAX_UNIX_S = 2.5e11  # Just before the year 10,000. A wrong clock may give any value.
_MAX_LISTED_NAMES = 4


def to_local_time(unix_s: float) -> datetime:
    """Convert `unix_s`, clamped to the representable range, to the local time zone."""
    return datetime.fromtimestamp(min(max(unix_s, 0), _MAX_UNIX_S), UTC).astimezone()


def format_date(unix_s: float) -> str:
    """Format `unix_s` as a local date and time, to the minute."""
    return f"{to_local_time(unix_s):%Y-%m-%d %H:%M}"


def format_area_name(name: str) -> str:
    """Return `name`, or a label if it is `UNASSIGNED_AREA`."""
    return "(outside the areas)" if name == UNASSIGNED_AREA else name


def format_area_names(names: Sequence[str]) -> str:
    """Join the area `names` with commas, abbreviating a long list."""
    listed = names if len(names) <= _MAX_LISTED_NAMES else names[: _MAX_LISTED_NAMES - 1]
    omitted_count = len(names) - len(listed)
    return ", ".join(map(format_area_name, listed)) + (
        f" and {omitted_count} more" if omitted_count else ""
    )


def format_job(summary: Summary) -> str:
    """Describe the job of `summary`, such as "go to kitchen" or "clean a zone"."""
    if summary.place:
        return f"go to {summary.place}"
    names = format_area_names([area.name for area in summary.areas])
    by_scope = {"areas": f"clean {names}", "due": f"what is due: {names}", "zone": "clean a zone"}
    return by_scope.get(summary.scope, "clean").rstrip(": ")


def format_result(result: AreaResult) -> str:
    """Describe `result`, such as "partial, 61.0%: its door was shut"."""
    text = result.outcome.value
    if result.outcome is not AreaOutcome.MISSED:
        text += f", {result.coverage:.1%}"
    if result.passes > 1:
        text += f", {result.passes} passes"
    reason = " ".join((result.reason or result.cause.value.replace("_", " ")).split())
    return f"{text}: {reason}" if reason else text
