"""The trials done so far, one to a line, so that a benchmark of hours can be stopped and taken up again."""

import json
from dataclasses import asdict
from pathlib import Path

from peer_benchmark.trials import Result, Trial

Results = dict[Trial, Result]


def read(path: Path) -> Results:
    lines = map(json.loads, path.read_text("utf-8").splitlines() if path.exists() else [])
    return {Trial(**line["trial"]): Result(**line["result"]) for line in lines}


def add(path: Path, trial: Trial, result: Result) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        print(json.dumps({"trial": asdict(trial), "result": asdict(result)}), file=file)
