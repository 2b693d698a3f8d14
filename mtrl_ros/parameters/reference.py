"""Generates the parameter reference from the nodes' `Settings` classes, as Markdown on stdout."""

import inspect
import sys
from dataclasses import Field, fields
from typing import Any

from mtrl_ros.common.settings import Settings
from mtrl_ros.parameters.live import LIVE_PARAMETERS
from mtrl_ros.parameters.schema import SCHEMA

GENERATE_COMMAND = "python -m mtrl_ros.parameters.reference > docs/reference/parameters.md"
_INTRODUCTION = f"""\
# Parameters

This page is generated from the `Settings` classes, one table for each. To update it, run
`{GENERATE_COMMAND}`.

Set parameters in a [parameter file](launch.md#parameter-files). Those marked *live* can also be
[changed at run time](../guides/jobs.md#change-limits-at-run-time); the others are read at start-up.
A value of the wrong type or out of range makes the node exit with code 2.
The [utility nodes](interfaces.md#utility-nodes) have a few parameters of their own.
"""


def format_reference() -> str:
    """Return the page, with one table for each `Settings` class in `SCHEMA`."""
    nodes_by_type: dict[type[Settings], list[str]] = {}
    for node, settings_types in SCHEMA.items():
        for settings_type in settings_types:
            nodes_by_type.setdefault(settings_type, []).append(node)
    robot_tables: list[str] = []
    simulator_tables: list[str] = []
    for settings_type, nodes in nodes_by_type.items():
        tables = simulator_tables if nodes == ["sim"] else robot_tables
        tables.append(_format_table(settings_type, nodes))
    return "\n".join(
        (_INTRODUCTION, "## Robot nodes\n", *robot_tables, "## Simulator\n", *simulator_tables)
    )


def _format_table(settings_type: type[Settings], nodes: list[str]) -> str:
    """Return the heading and table of `settings_type`, which `nodes` declare."""
    summary = inspect.cleandoc(settings_type.__doc__ or "").split("\n\n")[0]
    lines = (
        f"### {settings_type.__name__}\n",
        summary,
        f"Declared by {', '.join(f'`{node}`' for node in nodes)}.\n",
        "| Parameter | Default | Range | Description |",
        "|---|---|---|---|",
        *(_format_row(spec) for spec in fields(settings_type)),
    )
    return "\n".join(lines) + "\n"


def _format_row(spec: Field[Any]) -> str:
    name = f"`{spec.name}`" + (" (live)" if spec.name in LIVE_PARAMETERS else "")
    if bounds := spec.metadata["within"]:
        allowed = " to ".join(f"{bound:,.10g}" for bound in bounds)
    else:
        allowed = ", ".join(f"`{choice}`" for choice in spec.metadata["choices"])
    # Defaults are YAML literals. A float keeps its decimal point, since ROS checks the type.
    default = str(spec.default).lower() if isinstance(spec.default, bool) else str(spec.default)
    description = spec.metadata["description"].replace("|", r"\|")
    return f"""| {name} | `{default or '""'}` | {allowed} | {description} |"""


if __name__ == "__main__":
    sys.stdout.buffer.write(format_reference().encode())
