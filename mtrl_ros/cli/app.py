"""The Typer application, with its commands in the order that `--help` lists them."""

from typing import Annotated

import typer

from mtrl_ros.cli import (
    area,
    areas,
    bench,
    doctor,
    launch,
    map,
    memory,
    plan,
    replay,
    report,
    reproduce,
    simulate,
)

app = typer.Typer(
    help="A robot that learns a room over repeated sessions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    simulate,
    plan,
    launch,
    doctor,
    replay,
    map,
    areas,
    area,
    report,
    memory,
    bench,
    reproduce,
):
    command.register_commands(app)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"mtrl_ros {version('mtrl_ros')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Declare the options that precede a command's name."""
