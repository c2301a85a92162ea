"""Runs each tool as its own manual says to gate a change, and reads its answer."""

import json
import os
import re
import shutil
import sys
from collections.abc import Mapping

from peer_benchmark import commands
from peer_benchmark.project import Project
from peer_benchmark.trials import ASV, ASV_BEST, ASV_SAME_TIME, OURS, PLAIN, Result, Trial, Verdict


class Tools:
    def __init__(self, project: Project, env: Mapping[str, str] | None = None, time: str | None = None) -> None:
        self._project, self._env, self._time = project, env or {}, time
        self._asv_is_set_up = False

    def run(self, trial: Trial, our_seconds: float) -> Result:
        project = self._project
        shutil.rmtree(project.output, ignore_errors=True)
        project.output.mkdir()
        head = project.head(trial.percent, trial.form)
        if trial.tool == OURS:
            return self._harness() if trial.experiment == "harness" else self._torchtare(trial, head)
        if trial.tool == PLAIN:
            done = commands.run(
                "python", "-c", commands.THREE_STEPS, trial.kind, cwd=project.checkout(head), weigh=True
            )
            return failure(done) if done.code else Result("not slower", done.seconds, memory=done.memory)
        if trial.tool.startswith("asv"):
            return self._asv(trial, head, our_seconds)
        return self._pyperf(trial, head) if trial.tool == "pyperf" else self._pytest_benchmark(trial, head)

    def _torchtare(self, trial: Trial, head: str) -> Result:
        project, report = self._project, self._project.output / "report.json"
        flags = ["--base", project.base, "--head", head, "--threshold", f"{trial.threshold}%"]
        flags += ["--all"] * (not trial.percent)  # Identical sides differ by a comment, which reaches no row.
        if self._time:
            flags += ["--time", self._time]
        if trial.experiment == "interpreters":
            flags += ["--base-python", str(project.other_python)]
        if trial.experiment == "instructions":
            flags += ["--metric", "instructions"]
        with commands.every_core_busy({"busy": 1, "crowded": 2}.get(trial.experiment, 0)):
            done = commands.run(
                *("torchtare", "gate", f"{trial.kind}-{trial.rows}.yaml", *flags, "--strict"),
                *("--results", project.output, "--json", report),
                cwd=project.root,
                weigh=trial.experiment in ("scale", "large"),
            )
        if done.code not in (0, 1, 4):
            return failure(done)
        change = json.loads(report.read_bytes())["rows"][0]["change"]
        percent = (change["ratio"] - 1) * 100 if change else None
        verdicts: dict[int, Verdict] = {0: "not slower", 1: "slower", 4: "undecided"}
        holds_zero = bool(change and change["low"] <= 1 <= change["high"])
        return Result(verdicts[done.code], done.seconds, percent, done.memory, holds_zero=holds_zero)

    def _harness(self) -> Result:
        """Measures the harness's own cost. The step is `bool`, so the figure is the loop plus one call into C."""
        output = self._project.output
        words = ["torchtare", "run", "nothing-1.yaml", "--results", output, "--json", output / "report.json"]
        done = commands.run(*words, cwd=self._project.root)
        if done.code:
            return failure(done)
        [row] = json.loads((output / "report.json").read_bytes())["rows"]
        return Result("not slower", done.seconds, row["seconds"] * 1e9)

    def _asv(self, trial: Trial, head: str, our_seconds: float) -> Result:
        project = self._project
        # asv gets its own home folder, because it keeps the machine's description there.
        env = {**self._env, "KIND": trial.kind, "HOME": str(project.scratch)}
        if not self._asv_is_set_up:  # Set-up is not timed, because a CI job could cache the environment.
            commands.run("asv", "setup", cwd=project.root)
            commands.run("asv", "machine", "--yes", cwd=project.root, env=env)
            self._asv_is_set_up = True
        pinned = ["--cpu-affinity", str(max(os.sched_getaffinity(0)))]
        settings: Mapping[str, list[str]] = {
            ASV: [],
            # Two rounds of two sides, which sample for as long as our whole command takes.
            ASV_SAME_TIME: [*pinned, "-a", f"repeat=(5, 100000, {our_seconds / 4:.2f})"],
            # Each round is a new process, and the sides alternate, so many short rounds come nearest to pairing.
            ASV_BEST: [*pinned, "-a", "rounds=8", "-a", "repeat=5"],
        }
        flags = ["--factor", 1 + trial.threshold / 100, "--interleave-rounds", "--no-only-changed"]
        done = commands.run(
            "asv", "continuous", *flags, *settings[trial.tool], project.base, head, cwd=project.root, env=env
        )
        ratio = re.search(r"\| *(~?)([\d.]+) *\| *step\.Step\.time_step", done.output)
        if ratio is None:
            return failure(done)
        if done.code:
            return Result("slower", done.seconds)
        # A tilde marks a ratio past the factor that its test could not confirm.
        return Result("undecided" if ratio[1] and float(ratio[2]) > 1 else "not slower", done.seconds)

    def _pytest_benchmark(self, trial: Trial, head: str) -> Result:
        project = self._project
        words = ["pytest", "test_step.py", f"--benchmark-storage={project.output}"]
        env = {"KIND": trial.kind, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "pytest_benchmark.plugin"}
        env |= self._env
        comparing = ["--benchmark-compare", f"--benchmark-compare-fail=median:{trial.threshold:g}%"]
        first = commands.run(*words, "--benchmark-autosave", cwd=project.checkout(project.base), env=env)
        second = commands.run(*words, *comparing, cwd=project.checkout(head), env=env)
        slower = "Performance has regressed" in second.output
        if first.code or "Comparing against" not in second.output or bool(second.code) != slower:
            return failure(first if first.code else second)
        return Result("slower" if slower else "not slower", first.seconds + second.seconds)

    def _pyperf(self, trial: Trial, head: str) -> Result:
        project, env = self._project, {"KIND": trial.kind}
        words = ["python", "with_pyperf.py", "--inherit-environ", "KIND,OMP_NUM_THREADS", "--output"]
        files = {commit: project.output / f"{commit}.json" for commit in (project.base, head)}
        done = [commands.run(*words, file, cwd=project.checkout(commit), env=env) for commit, file in files.items()]
        comparing = ["compare_to", *files.values(), "--group-by-speed", "--min-speed", trial.threshold]
        done.append(commands.run("pyperf", *comparing, cwd=project.output))
        if failed := [each for each in done if each.code]:
            return failure(failed[0])
        return Result("slower" if "Slower (" in done[-1].output else "not slower", sum(each.seconds for each in done))


def failure(done: commands.Done) -> Result:
    print(done.output, file=sys.stderr)
    return Result("error", done.seconds)
