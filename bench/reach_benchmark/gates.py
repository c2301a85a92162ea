"""Whole gates, each timed beside what it is held against. Each experiment yields its figures as they come."""

import json
import math
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from peer_benchmark import commands, launched

Figures = dict[str, Any]
_TENSORDICT = "https://github.com/pytorch/tensordict", "a1a061e3dd4b4c892925525a726a72c9eef9a0cc"
_ITS_TESTS, COMMITS = "benchmarks/common/common_ops_test.py", 20
_FUNCTION = "def step_{row}(x):\n    for _ in range({units}):\n        x = (x * SCALE + 1).tanh()\n    return x\n\n"
_WORKLOAD = "import torch, shop\n\ndef step(row):\n    x, own = torch.ones(4), getattr(shop, f'step_{row}')\n    return lambda: own(x)\n"  # noqa: E501


def git(root: Path, *words: str) -> str:
    who = "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"
    return subprocess.run(["git", *who, *words], cwd=root, check=True, capture_output=True, text=True).stdout.strip()


def commit(root: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, "utf-8")
    git(root, "init", "-q", "-b", "main")
    git(root, "add", "-A")
    git(root, "commit", "-q", "-m", "base")


def readme(scratch: Path, done: int) -> Iterator[Figures]:
    project = launched.Launched(scratch / "nanogpt", "nanogpt")
    project.run_plainly(3)
    for number in range(done, 3):
        plain = project.run_plainly(3).seconds
        (project.root / "README.md").write_text(f"Version {number}.", "utf-8")
        yield _gate(project.root, "--", *project.command, remembers=False) | {"plain": plain}


def few(scratch: Path, done: int) -> Iterator[Figures]:
    root, library = _hundred_rows(scratch)
    for row, (old, new) in {7: ("range(50)", "range(60)"), 41: ("+ 1", "+ 1.0"), 88: ("(x * S", "(x * +S")}.items():
        library[row] = library[row].replace(old, new)
    (root / "shop/__init__.py").write_text("".join(["SCALE = 2\n", *library]), "utf-8")
    for flags in ([], ["--all"])[done:]:
        yield _gate(root, "suite.yaml", "--threshold", "5%", *flags, remembers=False) | {"flags": flags}


def every(scratch: Path, done: int) -> Iterator[Figures]:
    root, library = _hundred_rows(scratch)
    (root / "shop/__init__.py").write_text("".join(["SCALE = 3\n", *library]), "utf-8")
    yield _gate(root, "suite.yaml", "--threshold", "5%", remembers=False)


def tensordict(scratch: Path, done: int) -> Iterator[Figures]:
    (root := scratch / "tensordict").mkdir()
    git(root, "init", "-q")
    git(root, "fetch", "-q", *_TENSORDICT)
    commits = git(root, "rev-list", "--first-parent", "--reverse", f"-{COMMITS + 1}", "FETCH_HEAD").split()
    git(root, "checkout", "-q", commits[0])
    headers = commands.run("python", "-m", "pybind11", "--includes", cwd=root).output.split()
    extension = root / f"tensordict/_C{sysconfig.get_config_var('EXT_SUFFIX')}"
    sources = root.glob("tensordict/csrc/*.cpp")
    subprocess.run(["c++", "-O1", "-std=c++17", "-shared", "-fPIC", *headers, *sources, "-o", extension], check=True)
    plain = commands.run("python", "-m", "pytest", _ITS_TESTS, "--benchmark-only", cwd=root)
    if plain.code:
        raise RuntimeError(plain.output)
    for base, head in zip(commits[done:], commits[done + 1 :], strict=False):
        git(root, "checkout", "-q", head)
        found = _gate(root, "--pytest", _ITS_TESTS, "--base", base, remembers=True, limit=plain.seconds)
        yield found | {"plain": plain.seconds, "commit": head[:7]}


def _hundred_rows(scratch: Path) -> tuple[Path, list[str]]:
    library = [_FUNCTION.format(row=row, units=43 + row) for row in range(100)]
    suite = {"cases": [{"name": "step", "workload": "workloads.py:step", "params": {"row": list(range(100))}}]}
    files = {"shop/__init__.py": "".join(["SCALE = 2\n", *library]), "workloads.py": _WORKLOAD}
    commit(scratch / "hundred", files | {"suite.yaml": json.dumps(suite)})
    return scratch / "hundred", library


def _gate(root: Path, *words: str, remembers: bool, limit: float = math.inf) -> Figures:
    """`remembers` says whether it may use the footprints of earlier gates.

    Past the limit it is stopped, once it has watched all rows. The next gate needs no more of it, nor does a median.
    """
    cache, report = root.with_name("cache"), root.with_name("report.json")
    report.unlink(missing_ok=True)
    if not remembers:
        shutil.rmtree(cache / "torchtare/files/footprints", ignore_errors=True)
    command = [sys.executable, "-m", "torchtare", "gate", "--json", report, "--results", root.with_name("results")]
    began, env = time.perf_counter(), os.environ | {"XDG_CACHE_HOME": str(cache)}
    with subprocess.Popen(
        list(map(str, [*command, *words])), cwd=root, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as gate:
        for progress in gate.stderr or ():
            if time.perf_counter() - began > limit and b"timing" in progress:
                gate.send_signal(signal.SIGINT)
                gate.communicate()
                return {"seconds": None}
    rows = json.loads(report.read_bytes())["rows"]
    return {
        "seconds": time.perf_counter() - began,
        "exit": gate.returncode,
        "rows": Counter("unreached" if row["unreached"] else row["verdict"] or row["status"] for row in rows),
        "named": [row["causes"][0]["name"] for row in rows if row["causes"]],
    }
