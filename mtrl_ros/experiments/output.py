"""Shared experiment utilities: parallel runs, confidence intervals, tables and figures."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich.console import Console
from rich.progress import track
from scipy import stats

from mtrl_ros.common.arrays import Floats


@dataclass
class ExperimentOutput:
    """An experiment's numeric results, tables and figures."""

    results: dict[str, Any] = field(default_factory=dict)  # Deterministic for a given seed.
    tables: list[str] = field(default_factory=list)  # Markdown
    figures: dict[str, Figure] = field(default_factory=dict)

    def add_table(self, title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        """Append a Markdown table with `title`, `header` and `rows`."""
        lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
        self.tables.append("\n".join([f"## {title}", "", *lines, ""]))

    def add_figure(self, name: str, title: str, panel_count: int = 1) -> list[Axes]:
        """Add the figure `name` with `title`, and return the axes of its `panel_count` panels."""
        figure = self.figures[name] = Figure((1.5 + 4 * panel_count, 3.8), layout="constrained")
        figure.suptitle(title)
        return [figure.add_subplot(1, panel_count, panel + 1) for panel in range(panel_count)]


def run_parallel[Result](
    title: str, function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]]
) -> list[Result]:
    """Return `function(*job)` for each of `jobs`, showing a progress bar labelled `title`.

    The jobs run on the backend that `joblib.parallel_config` has set.
    """
    results = Parallel(return_as="generator")(delayed(function)(*job) for job in jobs)
    return list(track(results, title, total=len(jobs), console=Console(stderr=True)))


def compute_confidence_interval(samples: Floats) -> tuple[Floats, Floats]:
    """Return the mean of `samples` over axis 0, and the half-width of its 95% Student's t CI."""
    return samples.mean(axis=0), stats.sem(samples) * stats.t.ppf(0.975, len(samples) - 1)


def format_interval(samples: Floats, decimals: int) -> str:
    """Format the mean of `samples` and its 95% interval as "a ± b", with `decimals` places."""
    mean, half_width = compute_confidence_interval(samples)
    return f"{mean:,.{decimals}f} ± {half_width:,.{decimals}f}"


def plot_band(axes: Axes, x: Any, samples: Floats, label: str, **style: Any) -> None:
    """Plot the mean of `samples`, shape (runs, len(`x`)), with its 95% interval on `axes`."""
    mean, half_width = compute_confidence_interval(np.asarray(samples))
    (line,) = axes.plot(x, mean, label=label, **style)
    axes.fill_between(
        x, mean - half_width, mean + half_width, color=line.get_color(), alpha=0.15, lw=0
    )
    axes.legend(fontsize="small")
