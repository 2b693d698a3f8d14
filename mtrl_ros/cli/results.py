"""Runs an experiment and writes its results, for `mtrl bench` and `mtrl reproduce`."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from mtrl_ros.common.errors import MtrlError

if TYPE_CHECKING:
    from mtrl_ros.experiments.output import ExperimentOutput


def run_and_write_results(
    experiment: Callable[[int], "ExperimentOutput"],
    output_directory: Path,
    seed: int,
    process_count: int,
    preface: str,
) -> None:
    """Run `experiment(seed)`, write its results to `output_directory`, and print its tables.

    A `process_count` of 0 uses every core. `preface` is the text above the tables.
    """
    if seed < 0 or process_count < 0:
        raise MtrlError("--seed and --jobs must be 0 or more")
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output_directory).close()  # fail early if it is not writable

        from joblib import cpu_count, parallel_config

        with parallel_config(n_jobs=min(process_count or cpu_count(), cpu_count())):
            findings = experiment(seed)
        tables = "\n".join([preface + "\n", *findings.tables])
        (output_directory / "results.json").write_text(
            json.dumps(findings.results, indent=2) + "\n"
        )
        (output_directory / "tables.md").write_text(tables, encoding="utf-8")
        for name, figure in findings.figures.items():
            figure.savefig(output_directory / f"{name}.png", dpi=100)
    except OSError as error:
        raise MtrlError(f"cannot write to {output_directory}: {error.strerror}") from error

    from rich.console import Console
    from rich.markdown import Markdown

    Console().print(Markdown(tables))
    typer.echo(
        f"{'Figures, ' * bool(findings.figures)}tables.md and results.json are in "
        f"{output_directory}"
    )
