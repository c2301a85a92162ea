"""One audit with its plain timings, and how it is scored."""

import json
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from audit_benchmark import plain
from audit_benchmark.scripts import SCRIPTS
from peer_benchmark import commands
from peer_benchmark.launched import Launched

RUNS = dict.fromkeys([*SCRIPTS, "nanogpt", "hydra"], 1)
ALL = "all together"
_ROUNDS = 3
"""Each starts the plain scripts afresh, since one process can be a per cent or two quicker than the next."""
_MUST_BE_LISTED, _CLOSE_SHARE, _CLOSE_POINTS, _MOST_SECONDS = 3, 0.2, 2, 180


@dataclass(frozen=True)
class Trial:
    experiment: str
    seed: int


@dataclass(frozen=True)
class Result:
    """Costs are in per cent."""

    code: int
    seconds: float
    output: str
    listed: dict[str, float]
    plain: dict[str, list[float]]


class Score(NamedTuple):
    experiment: str
    what: str
    audit: str
    plain: str
    met: bool | None


def run(folder: Path, trial: Trial) -> Result:
    report, root, script = folder / "audit.json", folder / "project", SCRIPTS.get(trial.experiment)
    if script:
        root.mkdir()
        (root / "train.py").write_text(script.text, "utf-8")
    command = ["python", "train.py", plain.STEPS] if script else Launched(root, trial.experiment).command
    done = commands.run("torchtare", "audit", "--json", report, "--", *command, cwd=root, threads=None)
    found = json.loads(report.read_bytes())
    ratios = {each["name"]: each["overhead"] for each in found["costs"]} | {ALL: found["all"]}
    listed = {name: 100 * (each["ratio"] - 1) for name, each in ratios.items() if each and found["costs"]}
    truth: dict[str, list[float]] = {}
    for number in range(_ROUNDS) if script and script.pieces else ():
        assert script
        texts = {each: script.without(each) for each in script.pieces} | {ALL: script.without(*script.pieces)}
        for name, ratio in zip(texts, plain.ratios(folder / str(number), script.text, [*texts.values()]), strict=True):
            truth.setdefault(name, []).append(100 * (ratio - 1))
    return Result(done.code, done.seconds, done.output, listed, truth)


def scores(results: dict[Trial, Result]) -> list[Score]:
    lines = []
    for trial, result in results.items():
        name, script = trial.experiment, SCRIPTS.get(trial.experiment)
        is_in_time = result.code == 0 and result.seconds <= _MOST_SECONDS
        lines.append(Score(name, "the command", f"exit {result.code}, {result.seconds:.0f} s", "", is_in_time))
        if script:
            unknown = [each for each in result.listed if each not in result.plain]
            is_right = not any(work in each for each in unknown for work in script.changes_training)
            is_right &= bool(script.pieces) or "nothing found above 1%" in result.output
            lines.append(Score(name, "also listed", ", ".join(unknown) or "nothing", "", is_right))
        for piece, rounds in result.plain.items():
            truth, cost = statistics.fmean(rounds), result.listed.get(piece)
            allowed = max(_CLOSE_POINTS, _CLOSE_SHARE * truth)
            is_right = truth < _MUST_BE_LISTED if cost is None else abs(cost - truth) <= allowed
            timed = f"{truth:+.1f}% ({min(rounds):+.1f} to {max(rounds):+.1f})"
            lines.append(Score(name, piece, "not listed" if cost is None else f"{cost:+.1f}%", timed, is_right))
    return lines
