"""The trials done so far, one to a line, so that a benchmark of hours can be stopped and taken up again."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from peer_benchmark.trials import Result, Trial

Results = dict[Trial, Result]
_Trial = TypeVar("_Trial")
_Result = TypeVar("_Result")


def read(path: Path) -> Results:
    return read_as(path, Trial, Result)


def read_as(path: Path, trial: type[_Trial], result: type[_Result]) -> dict[_Trial, _Result]:
    """Reads a log of any benchmark's dataclasses. A trial that was run again has its last result."""
    lines = map(json.loads, path.read_text("utf-8").splitlines() if path.exists() else [])
    return {trial(**line["trial"]): result(**line["result"]) for line in lines}


def add(path: Path, trial: Any, result: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        print(json.dumps({"trial": asdict(trial), "result": asdict(result)}), file=file)
