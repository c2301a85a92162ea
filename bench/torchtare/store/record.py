"""The run record: everything that a run measured and concluded, raw samples included."""

from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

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


def encode(run: Run) -> dict[str, Any]:
    return {"version": VERSION, **_FORMAT.dump_python(run, mode="json")}


def decode(data: object, source: Path) -> Run:
    try:
        return _FORMAT.validate_python(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise files.DamagedFile(source, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
