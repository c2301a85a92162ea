"""The flags of the commands."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from torchtare.model.plan import Metric
from torchtare.spec import builtin, values

F = TypeVar("F", bound=Callable[..., Any])
_FILE = click.Path(dir_okay=False, path_type=Path)
_JSON = click.option("--json", "json_file", type=_FILE, help="Also write the outcome as JSON.")
_MARKDOWN = click.option("--markdown", "markdown_file", type=_FILE, help="Also write a summary for a pull request.")
_HTML = click.option("--html", "html_file", type=_FILE, help="Also write one page with plots, to attach to a job.")
_CONFIG = click.option("--config", metavar="FILE", help="A config file, or a built-in config's name.")


class _Typed(click.ParamType[Any]):
    """Reads a flag exactly as a YAML key of the same meaning is read."""

    def __init__(self, name: str, read: Callable[[object], object]) -> None:
        self.name = name
        self._read = read

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self._read(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


class Selecting(click.Command):
    """What follows `--` is a command, unless that begins with a suite or something else is named before it.

    With `--script` or `--pytest`, it is their arguments.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        own, rest = args[:end], args[end + 1 :]
        given = self.make_parser(ctx).parse_args(list(own))[0] if rest else {}
        named = {name for name, value in given.items() if value and isinstance(value, str | list | tuple)}
        if rest and not named & {"suites", "command", "script", "pytest", "asv"} and not _is_a_suite(rest[0]):
            own, rest = [*own, f"--command={rest[0]}"], rest[1:]
        if not any(each.partition("=")[0] in ("--command", "--script", "--pytest") for each in own):
            return super().parse_args(ctx, args)
        return super().parse_args(ctx, [*own, *(f"--arg={each}" for each in rest)])

    def make_context(self, info_name: str | None, args: list[str], *rest: Any, **extra: Any) -> click.Context:
        is_about_a_program = any(each.endswith(".py") or each in ("python", "--pytest") for each in args)
        try:
            return super().make_context(info_name, args, *rest, **extra)
        except click.NoSuchOption as error:
            if not is_about_a_program:
                raise
            advice = "If it is the program's, put -- before it, or before the whole command."
            raise click.UsageError(f"{error.format_message()} {advice}", error.ctx) from None


def _is_a_suite(word: str) -> bool:
    return word.endswith((".yaml", ".yml")) or word in builtin.files("suite")


_HORIZON = click.option(
    "--horizon",
    type=_Typed("steps|time", values.horizon),
    help="How long each state runs in one go, as a program would; 0 is not at all. [default: 3s and 128 steps]",
)


def _together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _side(role: str, default: str) -> Callable[[F], F]:
    return _together(
        click.option(f"--{role}", metavar="SIDE", help=f"A git ref or a directory. [default: {default}]"),
        click.option(f"--{role}-python", metavar="EXE", help=f"The {role}'s interpreter, and so its torch."),
        click.option(f"--{role}-patch", type=_FILE, help="A diff against torch's Python files."),
        click.option(f"--{role}-env", type=_Typed("k=v", values.variable), multiple=True, help="Extra environment."),
    )


selecting = _together(
    click.argument("suites", nargs=-1, metavar="[SUITE]... [-- COMMAND...]"),
    _CONFIG,
    click.option(
        "-k",
        "keywords",
        metavar="TEXT",
        multiple=True,
        help="Only rows whose id contains it, and their baselines.",
    ),
    click.option(
        "--device",
        "devices",
        type=_Typed("name", values.device),
        multiple=True,
        help="Use cpu or cuda, and require it.",
    ),
    click.option("--feature", "features", metavar="NAME", multiple=True, help="Add a feature to every case."),
    click.option("--command", metavar="PROGRAM", help="The first word of a command, as if it came after --."),
    click.option("--script", metavar="FILE", help="Measure 'python FILE'. Its arguments go after --."),
    click.option(
        "--step",
        type=_Typed("name", values.function),
        help="The function whose calls are the program's steps. [default: an iteration of its loop]",
    ),
    click.option("--arg", "argv", metavar="TEXT", multiple=True, help="One more argument, as if it came after --."),
    click.option("--pytest", metavar="PATH", multiple=True, help="Measure the pytest-benchmark tests found there."),
    click.option("--asv", metavar="FILE", help="Measure the benchmarks of an asv.conf.json."),
    click.option(
        "--writable",
        type=_Typed("dir", values.text),
        multiple=True,
        help="A folder that the program may really change. [default: only your caches]",
    ),
    click.option("--network", is_flag=True, help="Let the program connect beyond this machine."),
    click.option(
        "--cores", type=_Typed("n", values.count), help="The cores of each case. [default: all for a program]"
    ),
    click.option("--threads", type=_Typed("n", values.count), help="torch's threads. [default: a program's own, or 1]"),
    click.option(
        "--timeout", type=_Typed("time", values.duration), help="The limit for set-up or any one step. [default: 2min]"
    ),
)

measuring = _together(
    click.option(
        "--threshold", type=_Typed("percent", values.threshold), help="The change that matters. [default: 3%]"
    ),
    click.option("--time", type=_Typed("time", values.duration), help="The most to spend measuring. [default: 10min]"),
    _HORIZON,
    click.option("--all", "all_rows", is_flag=True, help="Also measure the rows that the change does not reach."),
    click.option("--shard", type=_Typed("i/n", values.shard), help="Measure one of n parts, for merge to join."),
    click.option(
        "--metric",
        type=_Typed("name", partial(values.choice, valid=get_args(Metric))),
        default="time",
        help="time, or instructions: finer, slow to start, and blind to waiting. [default: time]",
    ),
)

backfilling = _together(
    click.option("--commits", metavar="A..B", help="Measure the commits after A, up to B, into the history."),
    click.option("--every", type=click.IntRange(min=1), metavar="N", help="Measure only every Nth of those commits."),
)

calibrating = _together(
    click.option("--threshold", type=_Typed("percent", values.threshold), help="Try only this one."),
    click.option(
        "--time",
        type=_Typed("time", values.duration),
        default="10min",
        help="The most to spend in all. [default: 10min]",
    ),
    click.option(
        "--gate-time",
        type=_Typed("time", values.duration),
        help="What a gate of all the rows gets. [default: 10s a row]",
    ),
    click.option(
        "--runs",
        type=click.IntRange(min=1),
        default=10,
        metavar="N",
        help="Gates of each kind at each threshold. [default: 10]",
    ),
    _HORIZON,
    _JSON,
)

auditing = _together(
    click.option("--threshold", type=_Typed("percent", values.threshold), help="The least cost to list. [default: 1%]"),
    click.option(
        "--time", type=_Typed("time", values.duration), help="The most to spend. [default: 165s, and longer if it must]"
    ),
    click.option(
        "--horizon",
        type=_Typed("steps|time", values.horizon),
        help="How long to watch the program for its pieces. [default: 15s]",
    ),
    click.option("--write", "suite_file", type=_FILE, help="Also write a suite with a budget for each piece."),
    _JSON,
    _MARKDOWN,
    _HTML,
)

tracing = _together(click.option("--perfetto", type=_FILE, help="Also write it as a trace for ui.perfetto.dev."))

_STORED = click.option("--results", type=click.Path(path_type=Path), metavar="DIR", help="Where the runs are stored.")

pruning = _together(
    _CONFIG,
    _STORED,
    click.option(
        "--keep",
        type=click.IntRange(min=0),
        default=10,
        metavar="N",
        help="Leave the latest N runs whole. [default: 10]",
    ),
    click.option("--dry-run", is_flag=True, help="Say what would be removed, and remove nothing."),
)

publishing = _together(
    _CONFIG,
    _STORED,
    click.option("--serve", is_flag=True, help="Then show it to this machine, until Ctrl-C."),
    click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: any that is free]"),
)


def reporting(results: str | None) -> Callable[[F], F]:
    return _together(
        click.option(
            "--strict", is_flag=True, help="Exit 4 when a row is unsure, patched code did not run, or none is compared."
        ),
        click.option(
            "--results",
            type=click.Path(path_type=Path),
            default=results,
            metavar="DIR",
            help="Where to store the run. [default: results]",
        ),
        click.option("--verbose", is_flag=True, help="Print every table and remark, in place of one screen."),
        _JSON,
        _MARKDOWN,
        _HTML,
    )


comparing = _together(
    _side("base", "the merge base with the default branch"),
    _side("head", "the working tree"),
    click.option(
        "--accept", type=_Typed("text", values.text), multiple=True, help="Let rows whose id contains it pass."
    ),
)
