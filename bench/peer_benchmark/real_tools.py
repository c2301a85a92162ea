"""Runs the trials on real workloads: torchtare, its peers, and the plain process that their times are held against."""

import contextlib
import importlib.util
import json
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from peer_benchmark import commands, launched, reports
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
        self._launched: dict[str, launched.Launched] = {}

    def lacks(self, kind: str) -> str | None:
        """Returns what a kind of trial needs and does not have."""
        packages = (
            launched.KINDS[kind].packages
            if kind in launched.KINDS
            else [kind] * (kind in ("transformers", "lightning"))
        )
        if lacking := next((name for name in packages if not importlib.util.find_spec(name)), None):
            return f"{lacking}, which the dependency group 'real' installs"
        if kind == "releases" and not self._other_python:
            return "--other-python, an interpreter with another release of torch"
        return None

    def run(self, trial: Trial) -> Result:
        if trial.kind in launched.KINDS:
            return self._of_a_command(trial)
        if trial.kind not in self._prepared:
            self._prepared[trial.kind] = self._prepare(trial.kind)
        project, peers = self._prepared[trial.kind]
        if trial.tool == OURS:
            return self._measured(trial, *self._command(trial, project), project.output)
        if trial.tool != PLAIN:
            return peers.run(trial, our_seconds=0)
        done = commands.run("python", "-c", commands.THREE_STEPS, trial.kind, cwd=_home(project), env=_HUB)
        return failure(done) if done.code else Result("not slower", done.seconds)

    def _of_a_command(self, trial: Trial) -> Result:
        if trial.kind not in self._launched:
            self._launched[trial.kind] = launched.Launched(self._scratch / trial.kind / "clone", trial.kind)
            self._launched[trial.kind].run_plainly(3)
        project = self._launched[trial.kind]
        if trial.tool == PLAIN:
            done = project.run_plainly(3)
            return failure(done) if done.code else Result("not slower", done.seconds)
        project.make_the_head(trial.percent)
        words = ["gate", "--threshold", f"{trial.threshold}%", "--strict", *["--all"] * (not trial.percent)]
        result = self._measured(trial, words, project.root, project.root.with_name("output"), project.command)
        return replace(result, plain_figure=project.plain_change(trial.percent)) if trial.percent else result

    def _prepare(self, kind: str) -> tuple[RealProject, Tools]:
        """Does, untimed, what a CI job would cache: the model's download, bytecode and the dispatch trace's build."""
        project = RealProject(self._scratch / kind, kind)
        commands.run("python", "-c", commands.THREE_STEPS, kind, cwd=_home(project))
        if kind in ("fsdp", "releases", "bench"):
            words = ["run", "dispatch", "-k", "clone", "--threshold", "1000%", "--horizon", "0"]
            commands.run("torchtare", *words, cwd=project.scratch)
        return project, Tools(project, env=_HUB)

    def _measured(
        self, trial: Trial, given: Sequence[object], folder: Path, output: Path, command: Sequence[str] = ()
    ) -> Result:
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir()
        report = output / "report.json"
        words = [*given, *["--time", self._time] * bool(self._time), "--results", output, "--json", report]
        words += ["--", *command] * bool(command)
        with commands.every_core_busy() if trial.experiment == "bench-busy" else contextlib.nullcontext():
            done = commands.run("torchtare", *words, cwd=folder, env=_HUB, threads=None if command else 1)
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
        flags += ["--all"] * (not trial.percent)  # Identical sides differ by a comment, which reaches no row.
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
