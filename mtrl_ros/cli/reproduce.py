"""mtrl reproduce: regenerate the papers' figures and tables."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Optional

import typer

from mtrl_ros.cli.options import JobsOption, SeedOption
from mtrl_ros.cli.results import run_and_write_results

if TYPE_CHECKING:
    from mtrl_ros.experiments.output import ExperimentOutput


class Paper(StrEnum):
    """Which paper to reproduce."""

    VALUE_STATISTICS = "value-statistics"
    LOOKAHEAD = "lookahead"


def register_commands(app: typer.Typer) -> None:
    """Add the command `reproduce` to `app`."""
    app.command("reproduce")(reproduce_paper)


def reproduce_paper(
    paper: Annotated[Paper, typer.Argument(help="The paper whose experiments to run.")],
    seed: SeedOption = 0,
    out: Annotated[
        Optional[Path],
        typer.Option(help="The output directory.", show_default="out/PAPER"),
    ] = None,
    jobs: JobsOption = 0,
    quick: Annotated[
        bool, typer.Option("--quick", help="Use few seeds, for rough results.")
    ] = False,
) -> None:
    """Run a paper's experiments, and write its figures, tables.md and results.json."""

    def run_experiment(seed: int) -> "ExperimentOutput":
        from mtrl_ros.experiments import lookahead, value_statistics

        run = lookahead.reproduce if paper is Paper.LOOKAHEAD else value_statistics.reproduce
        return run(seed, quick)

    run_and_write_results(
        run_experiment, out or Path("out", paper.value), seed, jobs, "Intervals are 95%."
    )
