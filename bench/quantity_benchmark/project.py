"""Writes a trial's two sides, and gates them with every check on."""

import json
from pathlib import Path

import peer_benchmark
from peer_benchmark import commands
from quantity_benchmark.trials import Result, Trial

_UNITS_IN_A_PORTION = {"dispatch": 8, "training": 1, "memory": 8}
_PORTIONS = {"usual": (12, 24), "p99": (11, 48)}
"""The work in 24 steps of every 25, and in the other. Both come to 312 portions."""
_SERVICE = """\
import time

BEGAN = time.process_time()

import itertools

import torch

import steps

TABLE = {{str(key): key for key in range(1_000_000)}}

def make():
    work, _ = steps.{kind}()
    count = itertools.count()

    def step():
        number = next(count)
        work({rare} if number % 25 == 24 else {usual})
        if number == 0 and {is_late}:
            import late
        if number == 100:
            b"x" * {spike}

    return step
"""
_LATE = """\
import time

import service

end = time.process_time() + 0.2 * (time.process_time() - service.BEGAN)
while time.process_time() < end:
    pass
"""
_COMPILED = """\
import torch

def make():
    model, x = torch.compile(torch.nn.Linear(32, 32), backend="eager"), torch.randn(16, 32)
    return lambda: model(x)
"""
_PLAIN_PROGRAM = """\
import resource, service
step = service.make()
for _ in range(200):
    step()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""
_SUITE = """\
cases:
  - name: serve
    workload: workloads.py:step
    features: [{feature}]
    horizon: 1s
    fail_on: [memory, p99, peak_memory, start_up{checks_of_the_feature}]
"""


def run(folder: Path, trial: Trial) -> Result:
    """Every fifth pair of identical sides is a compiled model under a feature, which has a residue and a path."""
    kind = list(_UNITS_IN_A_PORTION)[trial.seed % len(_UNITS_IN_A_PORTION)]
    is_compiled = trial.experiment == "identical" and trial.seed % 5 == 4
    base = _COMPILED if is_compiled else service(kind)
    _write_side(folder / "base", base)
    spike = _plain_peak(folder / "base") // 4 if trial.experiment == "peak_memory" else 0
    _write_side(folder / "head", base if is_compiled else service(kind, trial.experiment, spike))
    suite = _SUITE.format(feature="profiler" * is_compiled, checks_of_the_feature=", residue, path" * is_compiled)
    (folder / "suite.yaml").write_text(suite, "utf-8")
    (folder / "workloads.py").write_text("import service\n\ndef step():\n    return service.make()\n", "utf-8")
    flags = ("--all", "--base", "base", "--head", "head", "--json", report := folder / "report.json")
    cache = {"XDG_CACHE_HOME": str(folder / "cache")}
    done = commands.run("python", "-m", "torchtare", "gate", "suite.yaml", *flags, cwd=folder, env=cache)
    if not report.exists():
        raise RuntimeError(done.output)
    rows = json.loads(report.read_text("utf-8"))["rows"]
    checks = [check for row in rows for check in ({"name": "step", **row}, *row["checks"])]
    planted = next((check["change"]["ratio"] for check in checks if check["name"] == trial.experiment), None)
    return Result(done.code, done.seconds, [each["name"] for each in checks if each["verdict"] == "slower"], planted)


def service(kind: str, worse: str = "", spike: int = 0) -> str:
    """`spike` is the bytes that one step takes and frees again."""
    usual, rare = (_UNITS_IN_A_PORTION[kind] * each for each in _PORTIONS.get(worse, _PORTIONS["usual"]))
    return _SERVICE.format(kind=kind, usual=usual, rare=rare, is_late=worse == "start_up", spike=spike)


def _write_side(folder: Path, source: str) -> None:
    folder.mkdir()
    steps = Path(peer_benchmark.__file__).with_name("steps.py").read_text("utf-8")
    for name, text in {"service.py": source, "steps.py": steps, "late.py": _LATE}.items():
        (folder / name).write_text(text, "utf-8")


def _plain_peak(folder: Path) -> int:
    return int(commands.run("python", "-c", _PLAIN_PROGRAM, cwd=folder).output.split()[-1])
