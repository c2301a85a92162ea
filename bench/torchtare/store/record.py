"""The run record: everything that a run measured and concluded, raw samples included."""

from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from torchtare.model.results import Run
from torchtare.store import files

VERSION = 1
_FORMAT = TypeAdapter(Run)


def save(run: Run, results: Path) -> Path:
    path = results / "runs" / f"{run.id}.json"
    files.write(path, {"version": VERSION, **_FORMAT.dump_python(run, mode="json")})
    return path


def load(path: Path) -> Run:
    try:
        return _FORMAT.validate_python(files.read(path, VERSION))
    except ValidationError as error:
        first = error.errors()[0]
        raise files.DamagedFile(path, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
