"""Removes the output files of an earlier command, so that they cannot pass for those of one that ends early."""

import contextlib
import itertools
import json
import os
from pathlib import Path
from typing import Any

import click

_OUTPUTS = ("json_file", "markdown_file", "html_file", "perfetto")
_INPUTS = ("config", "base_patch", "head_patch", "script", "asv")


def discard(commands: click.Group, args: list[str]) -> None:
    """The flags are read leniently, since a command with a bad flag must not leave an earlier file in place either."""
    command = commands.commands.get(args[0]) if args else None
    if command is None or {"-h", "--help"} & set(itertools.takewhile("--".__ne__, args)):
        return
    parent = click.Context(commands, **commands.context_settings)  # click remembers the first names it sees for help.
    flags = command.make_context(args[0], args[1:], parent, resilient_parsing=True, ignore_unknown_options=True).params
    for path in (flags.get(name) for name in _OUTPUTS):
        with contextlib.suppress(OSError):  # The command reports a file that it cannot write.
            if isinstance(path, Path) and _is_a_plain_file(path) and not _is_an_input(path, flags):
                _remove(path)


def _is_a_plain_file(path: Path) -> bool:
    """A pipe or a device is not one, and nor is the file behind /dev/stdout, which may be a log that is added to."""
    if not (path.is_file() and os.access(path, os.W_OK)):
        return False
    return not any(_same(path, stream) for stream in ("/dev/stdout", "/dev/stderr"))


def _is_an_input(path: Path, flags: dict[str, Any]) -> bool:
    shards = flags.get("files") or ()
    named = [*shards, *(flags.get("suites") or ()), *(flags.get(name) for name in _INPUTS)]
    if any(_same(path, each) for each in named):
        return True
    return any(_same(path.parent, folder) for folder in shards) and _is_a_shard(path)


def _is_a_shard(path: Path) -> bool:
    try:
        return bool(json.loads(path.read_bytes())["shard"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return False


def _same(path: Path, other: object) -> bool:
    return isinstance(other, str | Path) and os.path.exists(other) and path.samefile(other)


def _remove(path: Path) -> None:
    """A link is kept and its target is emptied. So is a file that cannot be removed, such as one that is mounted."""
    with contextlib.suppress(OSError):
        if not path.is_symlink():
            path.unlink()
            return
    os.truncate(path, 0)
