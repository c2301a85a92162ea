"""A user's project in a temporary directory, and the real command run in it."""

import difflib
import importlib.util
import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).resolve().parents[1]
MARK = "TORCHTARE_TEST_PROJECT"

# A library with one span to a step. `idle_work` is what a span costs with nobody listening.
LIBRARY = """
    listening = False
    removed = False
    finished = 0

    def span():
        global finished
        if not removed:
            sum(range(20000 if listening else {idle_work}))
            finished += listening

    def step():
        span()
        return sum(range(5000))
"""
FEATURES = """
    from unittest.mock import patch
    import torchtare
    import shop

    class Spans(torchtare.Feature):
        def absent(self):
            return patch.object(shop, "removed", True)

        def active(self):
            return patch.object(shop, "listening", True)

        def events(self):
            return shop.finished
"""
WORKLOADS = """
    import shop

    def score(device):
        return shop.step
"""
SUITE = """
    name: shop
    features:
      spans: features.py:Spans
    cases:
      - name: score
        workload: workloads.py:score
        features: [spans]
        threshold: 50%
"""


@dataclass
class Result:
    code: int
    out: str
    err: str
    report: dict | None

    @property
    def rows(self):
        return {row["id"]: row for row in self.report["rows"]}

    def column(self, key):
        return {name: row[key] for name, row in self.rows.items()}

    def __repr__(self):
        return f"exit {self.code}\n{self.out}\n{self.err}"


class Project:
    runs_for_long = False
    """Long trials take seconds for each row, so a test leaves them out unless it sets this or passes `--horizon`."""
    prints_everything = True
    """One screen wraps its sentences and leaves some out, so a test gets `--verbose` unless it clears this."""
    may_reach_no_row = False
    """A gate that measures nothing passes, which would let most tests pass for the wrong reason."""

    def __init__(self, root):
        self.root = root
        self.json = root.parent / "report.json"
        self.command = Path(sys.executable).with_name("torchtare")
        self.prefix = []
        """The words that go before the command, such as those of `systems.prefix`."""
        root.mkdir()

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return self

    def write_shop(self, idle_work=0):
        files = {"suite.yaml": SUITE, "features.py": FEATURES, "workloads.py": WORKLOADS}
        return self.write({**files, "shop/__init__.py": LIBRARY.format(idle_work=idle_work)})

    def git(self, *args):
        return subprocess.run(["git", *args], cwd=self.root, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, message="change"):
        if not (self.root / ".git").exists():
            self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def start(self, *args, env=None):
        self.json.unlink(missing_ok=True)
        extra = (
            ["--json", str(self.json)]
            if args[0] in ("run", "gate", "calibrate", "merge", "bisect", "audit") and "--json" not in args
            else []
        )
        extra += ["--verbose"] * (args[0] in ("run", "gate", "merge") and self.prints_everything)
        if args[0] in ("run", "gate", "calibrate", "bisect") and "--horizon" not in args and not self.runs_for_long:
            extra += ["--horizon", "0"]
        return subprocess.Popen(
            [*self.prefix, self.command, args[0], *extra, *map(str, args[1:])],
            cwd=self.root,
            env={**os.environ, MARK: str(self.root), **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def finish(self, process):
        try:
            out, err = process.communicate(timeout=500)
        finally:
            process.kill()
        result = Result(process.returncode, out, err, json.loads(self.json.read_text()) if self.json.exists() else None)
        assert "Traceback" not in err, result
        assert self.may_reach_no_row or "so none was measured" not in out, result
        return result

    def run(self, *args, env=None):
        result = self.finish(self.start(*args, env=env))
        assert eventually(lambda: not self.processes()), self.processes()
        return result

    def processes(self):
        """Everything still alive that a command in this project started."""
        everything = psutil.process_iter(["environ", "cmdline"])
        return [each for each in everything if (each.info["environ"] or {}).get(MARK) == str(self.root)]


def on_the_simulated_gpu(project, *args, **env):
    card = project.root.parent / "card"
    card.mkdir(exist_ok=True)
    simulated = {"PYTHONPATH": str(REPOSITORY / "tests/simulated_gpu"), "SIMULATED_GPU": str(card)}
    return project.run(*args, env=simulated | env)


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def asv(*args, cwd):
    command = [Path(sys.executable).with_name("asv"), *args]
    done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def marked(table, mark):
    """The benchmarks that carry a mark in the output of `asv compare`."""
    cells = [[cell.strip() for cell in line.split("|")] for line in table.splitlines() if line.startswith("|")]
    return {row[5] for row in cells if row[1] == mark}


def torch_patch(file, old_text, new_text):
    """A diff that replaces the first `old_text` in a file of the installed torch."""
    old = (Path(importlib.util.find_spec("torch").origin).parents[1] / file).read_text()
    assert old_text in old
    new = old.replace(old_text, new_text, 1)
    return "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), f"a/{file}", f"b/{file}"))
