"""Saves and loads the run record, which holds everything that a run measured and concluded, raw samples included."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from torchtare import redaction
from torchtare.model.results import Run
from torchtare.store import files

VERSION = 1
_FORMAT = TypeAdapter(Run)


def save(run: Run, results: Path) -> Path:
    path = results / "runs" / f"{run.id}.json"
    files.write(path, encode(run))
    return path


def load(path: Path) -> Run:
    return decode(files.read(path, VERSION), path)


def latest_first(results: Path) -> list[Path]:
    """An id begins with the second in which its run started."""
    return sorted(results.glob("runs/*.json"), key=lambda path: (path.name[:16], path.stat().st_mtime), reverse=True)


def encode(run: Run) -> dict[str, Any]:
    return {"version": VERSION, **_FORMAT.dump_python(run, mode="json")}


def decode(data: object, source: Path) -> Run:
    try:
        run = _FORMAT.validate_python(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise files.DamagedFile(source, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    # A record need not repeat its metric in each row.
    return _without_secrets(replace(run, rows=[replace(row, metric=run.metric) for row in run.rows]))


def _without_secrets(run: Run) -> Run:
    """A stored record may hold secrets, which a site or a merge must not publish. The file stays as it is."""
    command = redaction.hidden_arguments(run.command, with_names=True)
    return replace(
        run,
        command=command,
        sides={role: replace(side, label=redaction.hide(side.label)) for role, side in run.sides.items()},
        rows=[replace(row, reason=row.reason and redaction.hide(row.reason)) for row in run.rows],
    )
