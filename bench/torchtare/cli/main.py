"""The commands. Each imports the engine only when it runs, so that `--help` is quick."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from torchtare.cli import earlier_outputs, options
from torchtare.model.jobs import Launch

if TYPE_CHECKING:
    from torchtare.process.pool import WorkerPool


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="torchtare")
def commands() -> None:
    """Measure what PyTorch instrumentation costs, and fail a change that makes it cost more.

    SUITE is a YAML file or a built-in suite's name. With none, the config's suites are used: those of
    --config, of the project's torchtare.conf.yaml, or else the built-in quick set. -- COMMAND,
    --pytest and --asv measure what you already have, with no suite.

    Exit codes: 0 pass, 1 regression, 2 bad input, 3 something was not measured, 4 undecided.
    """


@commands.command("list", cls=options.Selecting)
@options.selecting
def list_rows(**flags: Any) -> None:
    """Validate, and list the rows and features, without measuring."""
    from torchtare.cli import actions

    sys.exit(actions.list_rows(flags))


@commands.command(cls=options.Selecting)
@options.selecting
@options.auditing
def audit(**flags: Any) -> None:
    """Find a program's instrumentation, and price each piece by taking it out."""
    with _head_start() as pool:
        from torchtare.cli import auditing

        sys.exit(auditing.audit(flags, pool))


@commands.command(cls=options.Selecting)
@options.selecting
@options.measuring
@options.backfilling
@options.reporting(results=None)
def run(**flags: Any) -> None:
    """Measure each feature's overhead, print it and store it."""
    if flags["commits"] is None and not flags["every"]:
        _measure(flags)
    with _head_start() as pool:
        from torchtare.cli import actions

        sys.exit(actions.backfill(flags, pool))


@commands.command(cls=options.Selecting)
@options.selecting
@options.comparing
@options.measuring
@options.reporting(results=None)
def gate(**flags: Any) -> None:
    """Measure two versions of the code side by side, and fail if the head is slower."""
    _measure(flags)


@commands.command(cls=options.Selecting)
@options.selecting
@options.comparing
@options.measuring
@options.reporting(results=None)
def bisect(**flags: Any) -> None:
    """Name every commit after --base, up to --head, that made a row slower."""
    with _head_start() as pool:
        from torchtare.cli import bisecting

        sys.exit(bisecting.bisect(flags, pool))


@commands.command(cls=options.Selecting)
@options.selecting
@options.calibrating
def calibrate(**flags: Any) -> None:
    """Gate the working tree against itself, as it is and slowed down, to find the threshold and time to use."""
    with _head_start() as pool:
        from torchtare.cli import actions

        sys.exit(actions.calibrate(flags, pool))


@commands.command(cls=options.Selecting)
@options.selecting
@options.tracing
def trace(**flags: Any) -> None:
    """Print what one step of a row records while its feature is active."""
    with _head_start() as pool:
        from torchtare.cli import actions

        sys.exit(actions.trace(flags, pool))


@commands.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(path_type=Path))
@options.reporting(results="results")
def merge(**flags: Any) -> None:
    """Join the JSON files of shards, or a folder of them, into one outcome."""
    from torchtare.cli import actions

    sys.exit(actions.merge(flags))


@commands.command()
@options.publishing
def report(**flags: Any) -> None:
    """Build the HTML of the stored results: their history over commits, and the latest run."""
    from torchtare.cli import actions

    sys.exit(actions.report(flags))


@commands.command()
@options.pruning
def prune(**flags: Any) -> None:
    """Remove old raw samples and gate folders. Every point of the history stays."""
    from torchtare.cli import actions

    sys.exit(actions.prune(flags))


@commands.command()
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
def init(command: tuple[str, ...]) -> None:
    """Write a working suite, a config and a workflow for pull requests. Overwrites nothing.

    With a command, the suite measures that.
    """
    from torchtare.cli import starting

    sys.exit(starting.init(command))


@commands.command()
@click.argument("kind", type=click.Choice(["suite", "config"]))
def schema(kind: str) -> None:
    """Print the JSON Schema by which editors complete suites or configs."""
    from torchtare.spec import json_schema

    click.echo(json_schema.text(kind), nl=False)


def _measure(flags: dict[str, Any]) -> NoReturn:
    from torchtare.process.link import Seat

    seat = Seat.taken_from(os.environ)
    with _head_start() as pool:
        from torchtare.cli import actions

        if seat:
            from torchtare.cli import torchrun

            sys.exit(torchrun.take_part(seat, flags, pool))
        sys.exit(actions.measure(flags, pool))


@contextlib.contextmanager
def _head_start() -> Iterator["WorkerPool"]:
    """Opens the pool and starts a parent at once, because importing torch takes longer than planning does."""
    from torchtare.process.link import Seat
    from torchtare.process.pool import open_pool

    if Seat.taken_from(os.environ):
        raise click.UsageError("only 'gate', and 'run' without --commits, can span a job; start this without torchrun")
    with open_pool() as pool:
        pool.warm_up(Launch())
        yield pool


def main() -> None:
    """Runs the command line. A crash must not exit with Python's default of 1, which here means a regression."""
    earlier_outputs.discard(commands, sys.argv[1:])  # This comes first, because the command can be killed at any time.
    from torchtare.cli import endings

    with endings.guarded():
        commands.main(prog_name="torchtare", standalone_mode=False)
