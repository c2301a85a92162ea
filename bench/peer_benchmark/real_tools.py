"""Runs the trials on real workloads: torchtare, its peers, and the plain process that their times are held against."""

import contextlib
import importlib.util
import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from peer_benchmark import commands, reports
from peer_benchmark.real_projects import CHECKOUT, RealProject
from peer_benchmark.tools import Tools, failure
from peer_benchmark.trials import OURS, PLAIN, Result, Trial

_TIMES = {"transformers": "3min", "transformers-same": "3min", "releases": "10min"}
_USUAL_TIME = "150s"
"""These limits keep an experiment under 40 minutes even if no gate decides."""
# asv runs with a home folder of its own, so the model's cache has to be named. No timed process asks the network.
_HUB = {
    "HF_HOME": os.environ.get("HF_HOME")
    or str(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "huggingface")),
    "HF_HUB_OFFLINE": "1",
}


class RealTools:
    def __init__(self, scratch: Path, other_python: Path | None, time: str | None) -> None:
        self._scratch, self._other_python, self._time = scratch, other_python, time
        self._prepared: dict[str, tuple[RealProject, Tools]] = {}

    def lacks(self, kind: str) -> str | None:
        """Returns what a kind of trial needs and does not have."""
        if kind in ("transformers", "lightning") and not importlib.util.find_spec(kind):
            return f"{kind}, which the dependency group 'real' installs"
        if kind == "releases" and not self._other_python:
            return "--other-python, an interpreter with another release of torch"
        return None

    def run(self, trial: Trial) -> Result:
        if trial.kind not in self._prepared:
            self._prepared[trial.kind] = self._prepare(trial.kind)
        project, peers = self._prepared[trial.kind]
        if trial.tool == OURS:
            return self._torchtare(trial, project)
        if trial.tool != PLAIN:
            return peers.run(trial, our_seconds=0)
        done = commands.run("python", "-c", commands.THREE_STEPS, trial.kind, cwd=_home(project), env=_HUB)
        return failure(done) if done.code else Result("not slower", done.seconds)

    def _prepare(self, kind: str) -> tuple[RealProject, Tools]:
        """Does, untimed, what a CI job would cache: the model's download, bytecode and the dispatch trace's build."""
        project = RealProject(self._scratch / kind, kind)
        commands.run("python", "-c", commands.THREE_STEPS, kind, cwd=_home(project))
        if kind in ("fsdp", "releases", "bench"):
            words = ["run", "dispatch", "-k", "clone", "--threshold", "1000%", "--horizon", "0"]
            commands.run("torchtare", *words, cwd=project.scratch)
        return project, Tools(project, env=_HUB)

    def _torchtare(self, trial: Trial, project: RealProject) -> Result:
        shutil.rmtree(project.output, ignore_errors=True)
        project.output.mkdir()
        report = project.output / "report.json"
        words, folder = self._command(trial, project)
        if self._time:
            words += ["--time", self._time]
        with commands.every_core_busy() if trial.experiment == "bench-busy" else contextlib.nullcontext():
            done = commands.run(
                "torchtare", *words, "--results", project.output, "--json", report, cwd=folder, env=_HUB
            )
        found = json.loads(report.read_bytes()) if report.exists() else {}
        result = reports.read(trial.kind, done.code, found.get("rows", []), done.seconds)
        if result.verdict in ("error", "wrong", "undecided"):
            print(done.output, file=sys.stderr)
        return replace(result, time_spent=found.get("time_spent"))

    def _command(self, trial: Trial, project: RealProject) -> tuple[list[object], Path]:
        """Returns torchtare's arguments, and the folder that it runs in."""
        if trial.kind == "bench":
            return ["run", "--config", "configs/quick.yaml"], CHECKOUT
        if trial.kind == "fsdp":
            return ["gate", "--head-patch", project.patch(project.head(trial.percent, trial.form))], project.elsewhere
        flags = ["--threshold", f"{trial.threshold}%", "--strict", "--time", _TIMES.get(trial.experiment, _USUAL_TIME)]
        if trial.kind == "releases":
            cases = [word for case in reports.DENSE_CASES for word in ("-k", case)]
            return ["gate", *cases, "--base-python", self._other_python, *flags], project.elsewhere
        head = project.head(trial.percent, trial.form)
        if project.patches_torch:
            return ["gate", f"{trial.kind}-1.yaml", "--head-patch", project.patch(head), *flags], project.elsewhere
        return ["gate", f"{trial.kind}-1.yaml", "--base", project.base, "--head", head, *flags], project.root


def _home(project: RealProject) -> Path:
    """Returns the folder in which a plain process finds the base's code."""
    return project.elsewhere if project.patches_torch else project.checkout(project.base)
