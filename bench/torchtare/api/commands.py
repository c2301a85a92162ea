"""Runs a command in a process of its own, so that the caller's threads, signals and torch cannot affect it."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from torchtare.api import ending
from torchtare.api.results import Result, read
from torchtare.errors import EXIT_CODES, UsageError

_Path = str | os.PathLike[str]
_Texts = str | Iterable[str]


def run(
    *suites: _Path | Iterable[_Path],
    config: _Path | None = None,
    k: _Texts = (),
    device: _Texts = (),
    feature: _Texts = (),
    command: str | Iterable[object] = (),
    script: _Path | None = None,
    step: str | None = None,
    pytest: _Path | Iterable[_Path] = (),
    asv: _Path | None = None,
    argv: Iterable[object] = (),
    writable: _Path | Iterable[_Path] = (),
    network: bool = False,
    cores: int | None = None,
    threads: int | None = None,
    timeout: str | None = None,
    threshold: str | None = None,
    time: str | None = None,
    horizon: int | str | None = None,
    metric: Literal["time", "instructions"] = "time",
    shard: str | None = None,
    strict: bool = False,
    results: _Path | None = None,
    json: _Path | None = None,
    markdown: _Path | None = None,
    html: _Path | None = None,
    verbose: bool = False,
    quiet: bool = False,
) -> Result:
    """Do what `torchtare run` does. The keywords are its flags, and `quiet` prints nothing.

    Raises UsageError where the command exits with 2. Any other outcome is returned.
    """
    return _call("run", **locals())


def gate(
    *suites: _Path | Iterable[_Path],
    base: _Path | None = None,
    head: _Path | None = None,
    base_python: _Path | None = None,
    head_python: _Path | None = None,
    base_patch: _Path | None = None,
    head_patch: _Path | None = None,
    base_env: Mapping[str, str] | None = None,
    head_env: Mapping[str, str] | None = None,
    accept: _Texts = (),
    all: bool = False,
    config: _Path | None = None,
    k: _Texts = (),
    device: _Texts = (),
    feature: _Texts = (),
    command: str | Iterable[object] = (),
    script: _Path | None = None,
    step: str | None = None,
    pytest: _Path | Iterable[_Path] = (),
    asv: _Path | None = None,
    argv: Iterable[object] = (),
    writable: _Path | Iterable[_Path] = (),
    network: bool = False,
    cores: int | None = None,
    threads: int | None = None,
    timeout: str | None = None,
    threshold: str | None = None,
    time: str | None = None,
    horizon: int | str | None = None,
    metric: Literal["time", "instructions"] = "time",
    shard: str | None = None,
    strict: bool = False,
    results: _Path | None = None,
    json: _Path | None = None,
    markdown: _Path | None = None,
    html: _Path | None = None,
    verbose: bool = False,
    quiet: bool = False,
) -> Result:
    """Do what `torchtare gate` does, in the way of `run`. A regression is returned, and not raised."""
    return _call("gate", **locals())


def _call(verb: str, suites: tuple[Any, ...], argv: Iterable[object], quiet: bool, **flags: Any) -> Result:
    named = [word for suite in suites for word in _words(suite)]
    # What follows `--` may be a command, so a suite's name must not look like a flag.
    named = [os.path.join(".", word) if word.startswith("-") else word for word in named]
    typed = flags.pop("command")
    words = shlex.split(typed) if isinstance(typed, str) else _words(typed)
    given = [*(f"--command={word}" for word in words[:1]), *(f"--arg={word}" for word in (*words[1:], *_words(argv)))]
    with tempfile.TemporaryDirectory(prefix="torchtare-") as scratch:
        report = Path(flags["json"] or Path(scratch, "report.json"))
        arguments = [verb, *_flags(flags | {"json": report}), *given, *named]
        ended, printed, errors = _execute(arguments, Path(scratch), quiet)
        if ended and ended.kind == "usage":
            raise UsageError("\n".join(ended.messages).strip())
        if not quiet:
            print(printed + errors, end="")
        # A command that crashed or was killed may have left no report, or an earlier run's.
        nothing: dict[str, Any] = {"outcome": "error", "rows": []}
        written = json.loads(report.read_bytes()) if ended and not ended.messages else nothing
    table = re.sub(r"(?m)^::.*\n", "", printed)  # Only an annotation for GitHub Actions can start a line so.
    return read(written, EXIT_CODES[written["outcome"]], table + errors)


def _flags(flags: dict[str, Any]) -> Iterator[str]:
    for name, value in flags.items():
        flag = f"{'-' if name == 'k' else '--'}{name.replace('_', '-')}"
        if value is True:
            yield flag
        elif value is not None and value is not False:
            yield from (part for word in _words(value) for part in (flag, word))


def _words(value: object) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{key}={each}" for key, each in value.items()]
    many = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [os.fspath(each) if isinstance(each, os.PathLike) else str(each) for each in many]


def _execute(arguments: list[str], scratch: Path, quiet: bool) -> tuple[ending.Ending | None, str, str]:
    """Returns how the command ended, the table that it printed, and the text of its errors."""
    output, ending_file = scratch / "output", scratch / "ending.json"
    with (
        output.open("wb") as table,
        subprocess.Popen(
            [sys.executable, "-m", "torchtare", *arguments],
            env=_outside_any_job() | {"PYTHONIOENCODING": "utf-8", ending.VARIABLE: str(ending_file)},
            stdin=subprocess.DEVNULL,
            stdout=table,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        ) as process,
    ):
        stderr = _forward_progress(process, quiet)
    if ended := ending.read(ending_file):
        errors = "".join(f"error: {message}\n" for message in ended.messages)
    else:
        # A signal leaves no message. Any other exit means that Python could not start the command, and printed why.
        errors = stderr if process.returncode > 0 else ""
    return ended, output.read_text("utf-8"), errors


def _forward_progress(process: subprocess.Popen[str], quiet: bool) -> str:
    """Copies the command's standard error to `sys.stderr`, which is what a notebook shows, and returns all of it."""
    assert process.stderr
    lines = []
    try:
        for line in process.stderr:
            lines.append(line)
            if not quiet:
                print(line, end="", file=sys.stderr)
    except BaseException:
        process.send_signal(signal.SIGINT)  # The command then ends its workers and stores the rows that it has.
        process.communicate()
        raise
    return "".join(lines)


def _outside_any_job() -> dict[str, str]:
    """A program under torchrun may call us on one rank alone, so the command must not wait for the others."""
    return {name: value for name, value in os.environ.items() if name != "TORCHELASTIC_RUN_ID"}
