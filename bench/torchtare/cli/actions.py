"""Runs a command from its flags, and shows what came of it."""

import json
import sys
from pathlib import Path
from typing import Any

from torchtare import pipeline
from torchtare.cli import endings
from torchtare.errors import SetupError, UsageError
from torchtare.model.results import Run
from torchtare.report import json_report, progress, terminal
from torchtare.spec.loading import Request
from torchtare.spec.suites import Overrides


def list_rows(flags: dict[str, Any]) -> int:
    endings.say(terminal.render_selection(pipeline.select(_request(flags))), sys.stdout)
    return endings.EXIT_CODES["pass"]


def measure(flags: dict[str, Any]) -> int:
    comparison = pipeline.Comparison(flags["base"], flags["head"]) if "base" in flags else None
    json_file: Path | None = flags["json_file"]
    if json_file:
        _check_writable(json_file)
    try:
        with progress.display() as tell:
            run = pipeline.measure(_request(flags), comparison, tell, endings.finish_undisturbed)
    except UsageError:
        raise
    except BaseException:
        _write_json(json_file, None)
        raise
    endings.say(terminal.render(run), sys.stdout)
    _write_json(json_file, run)
    return endings.EXIT_CODES[run.outcome]


def _request(flags: dict[str, Any]) -> Request:
    return Request(
        suites=flags["suites"],
        config=flags["config"],
        keywords=flags["keywords"],
        overrides=Overrides(flags["devices"], flags.get("threshold")),
        time=flags.get("time"),
        strict=flags.get("strict", False),
        results=flags.get("results"),
    )


def _check_writable(path: Path) -> None:
    existed = path.exists()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not existed or path.is_file():  # Opening a pipe would end it.
            path.open("a").close()
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}; give --json another file") from None
    if not existed:
        path.unlink()


def _write_json(path: Path | None, run: Run | None) -> None:
    if path:
        try:
            path.write_text(json.dumps(json_report.document(run), indent=2, allow_nan=False) + "\n", "utf-8")
        except OSError as error:
            raise SetupError(f"cannot write {path}: {error.strerror}") from None
