"""Runs a trial: one torchtare command on a project written for it, and then the plain programs."""

import dataclasses
import json
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from fidelity_benchmark import truth
from fidelity_benchmark.trials import Result, Trial
from peer_benchmark import commands

_GATED = "import project\n\ndef step():\n    yield from project.workload()\n"
_TRAINING = "from fidelity_benchmark import workloads\n\ndef step():\n    yield from workloads.training()\n"
_PROJECT = """\
from fidelity_benchmark import workloads

def workload():  # On the {side}.
    yield from workloads.products({step!r}, {cost!r}, {count})
"""
_PRODUCTS, _MORE_PRODUCTS = 10, 13
"""The head of `short` does 30% more work, which is ten times the default threshold."""
_HORIZON_STEPS, _HORIZON_SECONDS = 128, 3
_BUSY_GATES_AT_ONCE = 2


def run_all(trials: Sequence[Trial], pairs: int) -> Iterator[tuple[Trial, Result]]:
    """The busy trials come last. They run two at a time beside the other work, which adds to each one's load."""
    busy = [trial for trial in trials if trial.name == "busy"]
    yield from ((trial, run(trial, pairs)) for trial in trials if trial not in busy)
    if busy:
        with commands.every_core_busy(), ThreadPoolExecutor(_BUSY_GATES_AT_ONCE) as pool:
            yield from zip(busy, pool.map(lambda trial: run(trial, pairs), busy), strict=True)


def run(trial: Trial, pairs: int) -> Result:
    with tempfile.TemporaryDirectory(prefix="fidelity-") as scratch:
        folder, report = Path(scratch), Path(scratch, "report.json")
        words = [*_write_project(trial, folder), "--time", f"{trial.time:g}s", "--json", report]
        # Gates that share a temporary folder leave cores to each other, which other work on a machine does not do.
        done = commands.run("torchtare", *words, cwd=folder, env={"TMPDIR": scratch})
        rows = json.loads(report.read_bytes())["rows"] if report.exists() else []
    if done.code not in (0, 1, 4):
        print(done.output, file=sys.stderr)
    row: dict[str, Any] = next((row for row in rows if row["state"] in ("plain", "active")), {})
    result = read_row(row, done.code, done.seconds)
    if trial.experiment not in ("planted", "features") or not (steps := steps_to_run(row)):
        return result
    measured = truth.measure_until_exact(trial.name, steps, pairs)
    return dataclasses.replace(
        result, true_totals=[pair.total for pair in measured], true_steps=[pair.steps for pair in measured]
    )


def read_row(row: dict[str, Any], code: int, seconds: float) -> Result:
    checks = {check["name"]: check["change"] for check in row.get("checks") or []}
    steps, total = row.get("change") or row.get("overhead"), checks.get("total") or row.get("total_overhead")
    return Result(code, seconds, row.get("verdict"), steps, total, row.get("horizon"), reason=row.get("reason"))


def steps_to_run(row: dict[str, Any]) -> int | None:
    """Returns the steps of the row's horizon, or of the default horizon if the row was decided without one."""
    if steps := (row.get("horizon") or {}).get("steps"):
        return int(steps)
    return max(_HORIZON_STEPS, int(_HORIZON_SECONDS / row["seconds"])) if row.get("seconds") else None


def _write_project(trial: Trial, folder: Path) -> list[str]:
    """Writes the suite, the config and the sides, and returns the start of the command that measures them."""
    words = ["suite.yaml", "--config", "config.yaml"]
    # A cost must not be caught by its memory. Identical sides keep the default, since any check can raise an alarm.
    config: dict[str, object] = {} if trial.experiment == "identical" else {"fail_on": []}
    files = {"config.yaml": json.dumps(config)}
    case: dict[str, object] = {"name": "step", "workload": "workloads.py:step"}
    if trial.experiment == "features":
        words = ["run", *words]
        files["workloads.py"], case["features"] = _TRAINING, [trial.name]
    else:
        words = ["gate", *words, "--base", str(folder / "base"), "--head", str(folder / "head")]
        words += ["--all"] * (trial.experiment == "identical")
        files["workloads.py"] = _GATED
        cost = trial.name if trial.experiment == "planted" else ""
        count = _MORE_PRODUCTS if trial.experiment == "short" else _PRODUCTS
        files["base/project.py"] = _PROJECT.format(side="base", step=trial.step, cost="", count=_PRODUCTS)
        files["head/project.py"] = _PROJECT.format(side="head", step=trial.step, cost=cost, count=count)
    files["suite.yaml"] = json.dumps({"cases": [case]})
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    return words
