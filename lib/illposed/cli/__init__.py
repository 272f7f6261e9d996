"""The `illposed` command. Each subcommand imports what it needs, so that help is instant."""

import signal
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import metadata
from typing import Annotated

import typer

from illposed._core import atomic, progress
from illposed._core.errors import InputError
from illposed.cli import cache, comparison, data, fusion, recovery, reports
from illposed.cli.options import join_pairs

app = typer.Typer(
    help="Two papers on ill-posed imaging, made executable: PRISMABench and TRUST.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("list")(reports.list_chapters)
for _command in (
    reports.run,
    reports.sweep,
    reports.edition,
    reports.restyle,
    reports.init,
    fusion.fuse,
    fusion.score,
    fusion.train_fusion,
    comparison.compare,
    comparison.reduce,
    recovery.train,
    recovery.recover,
    recovery.solve,
):
    app.command()(_command)
app.add_typer(data.app, name="data")
app.add_typer(cache.app, name="cache")


def _show_version(asked: bool) -> None:
    if asked:
        print(metadata.version("illposed"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Options that come before a command."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 1 if a chapter failed, 2 on bad input and 130 if interrupted."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that clean-up runs
    try:
        with atomic.one_command(), progress.reporting() if arguments is None else nullcontext():
            app(join_pairs(sys.argv[1:] if arguments is None else arguments), prog_name="illposed")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
