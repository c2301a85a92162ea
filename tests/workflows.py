"""Runs the shell steps of a workflow that `init` wrote, in the way that GitHub's runner documents."""

import os
import subprocess

import yaml


def load(path):
    return yaml.safe_load(path.read_text("utf-8"))


def step(workflow, name):
    [found] = (each for each in workflow["jobs"]["gate"]["steps"] if each.get("name", "").startswith(name))
    return found


def run_step(workflow, name, top, temp, **env):
    """`env` stands for what the runner adds, the values of the step's own expressions included."""
    chosen, defaults = step(workflow, name), workflow["jobs"]["gate"]["defaults"]["run"]
    folder = (defaults | chosen)["working-directory"].replace("${{ '$' }}", "$")
    (added := temp / "path").touch()
    runner = {"RUNNER_TEMP": str(temp), "GITHUB_PATH": str(added), "GITHUB_OUTPUT": str(temp / "output")}
    env = {**os.environ, **workflow["env"], **runner, **env}
    env["PATH"] = os.pathsep.join([*added.read_text().splitlines(), env["PATH"]])
    assert "${{" not in chosen["run"]
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", chosen["run"]]
    return subprocess.run(command, cwd=top / folder, env=env, capture_output=True, text=True, timeout=500)
