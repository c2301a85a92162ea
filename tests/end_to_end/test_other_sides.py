"""Sides that differ in more than their source."""

import difflib
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import torch

from projects import torch_patch

FILE = "torch/nn/modules/linear.py"
WORKLOADS = """
    import importlib.metadata, os
    import torch

    def identity(device):
        layer, x = torch.nn.Identity(), torch.ones(1)
        return lambda: layer(layer(x))

    def configured(device):
        from generated import UNIT
        work = UNIT * int(os.environ.get("WORK", 1))
        installed = any(each.name == "torchtare" for each in importlib.metadata.distributions())
        assert installed == ("WORK" not in os.environ), "the wrong interpreter"
        return lambda: sum(range(work))
"""
SUITE = "cases: [{name: identity, workload: 'w.py:identity'}, {name: configured, workload: 'w.py:configured'}]"


def test_a_patch_to_the_installed_torch_is_gated_and_its_calls_counted(project):
    installed = Path(torch.__file__).parents[1] / FILE
    old = installed.read_text()
    new = old.replace("        return input\n", "        sum(range(2000))\n        return input\n", 1)
    new = new.replace('f"in1_features=', 'f"first_features=')
    diff = difflib.unified_diff(old.splitlines(True), new.splitlines(True), f"a/{FILE}", f"b/{FILE}")
    project.write({"s.yaml": SUITE, "w.py": WORKLOADS, "change.diff": "".join(diff)})
    result = project.run("gate", "s.yaml", "-k", "identity", "--head-patch", "change.diff", "--threshold", "30%")
    assert (result.code, result.column("verdict")) == (1, {"s/identity/cpu/plain": "slower"}), result
    assert f"{FILE}:Identity.forward ran 2 times a step in s/identity/cpu/plain" in result.out
    assert result.report["not_exercised"] == [f"{FILE}:Bilinear.extra_repr"]
    assert installed.read_text() == old
    [causes] = result.column("causes").values()
    assert (causes[0]["name"], causes[0]["file"]) == ("Identity.forward", FILE)
    assert "w.py" not in [each["file"] for each in causes]
    assert "it got slower with the patch to torch" in result.out


REACHING = """
    import os
    import torch

    def step(calls):
        layer = torch.nn.Identity()
        with open(os.environ["PARENTS"], "a") as file:
            print(os.getppid(), file=file)
        return (lambda: layer(1)) if calls else (lambda: sum(range(100)))
"""


@pytest.mark.slow
def test_only_rows_that_call_a_patch_are_timed_and_their_processes_share_a_parent(project, tmp_path):
    suite = """
        cases:
          - {name: a, workload: 'w.py:step', params: {calls: 1}}
          - {name: b, workload: 'w.py:step', params: {calls: 0}, features: [dispatch_mode]}
    """
    project.write({"s.yaml": suite, "w.py": REACHING, "torchtare.conf.yaml": "require: [dispatch_mode]"})
    (project.root / "a.diff").write_text(
        torch_patch(FILE, "    return input\n", "    return sum(range(2000)) and input\n")
    )
    flags = ["--head-patch", "a.diff", "--threshold", "50%"]
    project.runs_for_long = True
    result = project.run("gate", "s.yaml", *flags, env={"PARENTS": str(log := tmp_path / "parents")})
    assert (result.code, list(result.column("status").values())) == (1, ["ok", "skipped", "skipped"]), result
    assert "Skipped 2 rows that the change does not reach" in result.out
    assert len(set(log.read_text().split())) == 3  # Each side has a parent, and so has the watch.


@pytest.mark.slow
def test_a_side_has_its_own_interpreter_environment_source_and_build(project, tmp_path):
    """The other interpreter has torch and its dependencies, through links, and nothing of ours."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "other"], check=True)
    [packages] = (tmp_path / "other").glob("lib/*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(word in entry.name for word in ("torchtare", "yaml", "pydantic", "asv", "psutil", "click")):
            (packages / entry.name).symlink_to(entry)
    config = "source: made\nbuild: mkdir made && echo 'UNIT = 2000' > made/generated.py"
    project.write({"s.yaml": SUITE, "w.py": WORKLOADS, "c.yaml": config}).commit()
    head = ["--head-python", tmp_path / "other" / "bin" / "python", "--head-env", "WORK=5"]
    result = project.run("gate", "s.yaml", "--config", "c.yaml", "-k", "configured", "--base", "main", *head)
    assert (result.code, result.column("verdict")) == (1, {"s/configured/cpu/plain": "slower"}), result
    assert result.out.count("from which it loaded made/generated.py") == 2


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (["--base-python", "no-such-python"], "is not a program"),
        (["--base-python", "true"], "does not answer as a Python with torch"),
        (["--head-env", "NAME"], "write NAME=value"),
        (["--head-patch", "missing.diff"], "missing.diff: cannot read it"),
        (["--base", ".", "--config", "c.yaml"], "build failed on the head, with code 7\nno luck"),
        (["--base", ".", "--accept", ""], "has no value"),
        (["--base", ".", "--shard", "0/2"], "counting from 1"),
    ],
)
def test_a_bad_side_is_exit_2(project, args, says):
    project.write({"s.yaml": SUITE, "w.py": WORKLOADS, "c.yaml": "build: echo no luck; exit 7"})
    result = project.run("gate", "s.yaml", *args)
    assert (result.code, result.report) == (2, None)
    assert says in result.err
