"""Writes a trial's history as a git repository, and runs a gate and a bisection on it."""

import json
import subprocess
from pathlib import Path

import peer_benchmark
from bisect_benchmark.trials import COMMITS, PERCENT, History, Result, Trial
from bisect_benchmark.trials import history as history_of
from peer_benchmark import commands, planting

_PACKAGE = """\
from work import steps

RELEASE = {number}

class Service:
    def __init__(self):
        self.work = steps.make("{kind}", 0, "work")

    def compute(self):
        self.work()

    def serve(self):
        self.compute()
"""
_SLOWED = ("Service.compute", "Service.serve")
_BREAKAGES = (
    "def unfinished(:\n",
    "import a_module_that_was_never_added\n",
    "Service.compute = lambda self: __import__('os').abort()\n",
)
_FILES = {
    "workloads.py": "import work\n\ndef step():\n    return work.Service().serve\n",
    "suite.yaml": "cases:\n  - {name: step, workload: workloads.py:step}\n",
    "work/steps.py": Path(peer_benchmark.__file__).with_name("steps.py").read_text("utf-8"),
}


def write(root: Path, history: History) -> list[str]:
    """Returns the commits, starting with the good one."""

    def git(*words: str) -> str:
        settings = ("-c", "user.name=bisect", "-c", "user.email=", "-c", "commit.gpgSign=false")
        return subprocess.run(["git", *settings, *words], cwd=root, check=True, capture_output=True, text=True).stdout

    (root / "work").mkdir(parents=True)
    git("init", "--initial-branch", "main")
    for name, text in _FILES.items():
        (root / name).write_text(text, "utf-8")
    for number in range(COMMITS + 1):
        (root / "work" / "__init__.py").write_text(package(history, number), "utf-8")
        git("add", "--force", ".")
        git("commit", "--message", f"Release {number}")
    return git("rev-list", "--reverse", "HEAD").split()


def package(history: History, number: int) -> str:
    source = _PACKAGE.format(number=number, kind=history.kind)
    for function, commit in zip(_SLOWED, history.slow, strict=False):
        if number >= commit:
            source = planting.with_cost(source, function, PERCENT)
    return source + (_BREAKAGES[history.broken.index(number)] if number in history.broken else "")


def run(folder: Path, trial: Trial) -> Result:
    """Both commands get the same flags, and a cache and a results folder of their own."""
    root, report = folder / "project", folder / "report.json"
    commits = write(root, history_of(trial))

    def command(name: str) -> commands.Done:
        flags = ("--base", commits[0], "--head", commits[-1], "--results", folder / name, "--json", report)
        cache = {"XDG_CACHE_HOME": str(folder / f"cache-of-{name}")}
        return commands.run("python", "-m", "torchtare", name, "suite.yaml", *flags, cwd=root, env=cache)

    gate, bisect = command("gate"), command("bisect")
    if not report.exists():
        return Result(bisect.code, bisect.seconds, gate.code, gate.seconds)
    found = json.loads(report.read_text("utf-8"))
    return Result(
        bisect.code,
        bisect.seconds,
        gate.code,
        gate.seconds,
        named=[commits.index(each["commit"]) for each in found["culprits"]],
        ranges=[[commits.index(commit) for commit in each["commits"]] for each in found["ranges"]],
        explained=sum(any(planting.CULPRIT in cause["name"] for cause in each["causes"]) for each in found["culprits"]),
        comparisons=found["comparisons"],
    )
