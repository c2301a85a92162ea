"""The flags of the commands."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from torchtare.spec import values

F = TypeVar("F", bound=Callable[..., Any])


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


def _together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _refuse(ctx: click.Context, param: click.Parameter, value: object) -> None:
    if value is not None and (param.name, value) != ("metric", "time"):
        raise click.UsageError(f"{param.opts[0]} {value} is not built yet; leave it out", ctx)


def _not_built(*flags: str) -> Callable[[F], F]:
    return _together(*(click.option(flag, hidden=True, expose_value=False, callback=_refuse) for flag in flags))


selecting = _together(
    click.argument("suites", nargs=-1, metavar="[SUITE]..."),
    click.option("--config", metavar="FILE", help="A config file, or a built-in config's name."),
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
)

measuring = _together(
    click.option(
        "--threshold", type=_Typed("percent", values.threshold), help="The change that matters. [default: 3%]"
    ),
    click.option("--time", type=_Typed("time", values.duration), help="The most to spend measuring. [default: 10min]"),
    click.option("--strict", is_flag=True, help="Exit 4 when a verdict is unsure."),
    click.option(
        "--results",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="Where to store the run. [default: results]",
    ),
    click.option(
        "--json",
        "json_file",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Also write the outcome as JSON.",
    ),
    _not_built("--metric", "--shard", "--markdown"),
)

comparing = _together(
    click.option(
        "--base",
        metavar="SIDE",
        help="A git ref or a directory. [default: the merge base with the default branch]",
    ),
    click.option("--head", metavar="SIDE", help="A git ref or a directory. [default: the working tree]"),
    _not_built("--accept", *(f"--{role}-{part}" for role in ("base", "head") for part in ("python", "patch", "env"))),
)
