"""Each kind of command once, for trying another Python or system. Other tests cover these on the usual one."""

import os
import sys

import pytest

pytestmark = pytest.mark.slow

SCRIPT = """
    import torch

    model = torch.nn.Linear(8, 8)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    for _ in range(100_000):
        model(torch.ones(8)).sum().backward()
        sum(range({work}))
        optimizer.step()
"""


def test_a_slower_commit_fails_the_gate_and_enters_the_history(project):
    project.write_shop().commit()
    project.write_shop(idle_work=20_000).commit()
    result = project.run("gate", "suite.yaml", "--base", "HEAD~", "-k", "idle", "--horizon", "200")
    assert (result.code, result.rows["shop/score/spans/cpu/idle"]["causes"][0]["name"]) == (1, "span"), result
    assert "The history of 2 commits" in project.run("report").out


def test_a_slower_script_fails_the_gate(project):
    project.write({"train.py": SCRIPT.format(work=0)}).commit()
    project.write({"train.py": SCRIPT.format(work=100_000)})
    unguarded = ("--writable", "/", "--network") * (sys.platform != "linux")
    assert project.run("gate", "--script", "train.py", "--base", "HEAD", "--horizon", "200", *unguarded).code == 1


def test_a_built_in_feature_fires(project):
    suite = "cases: [{name: a, workload: 'w.py:work', features: profiler, threshold: 500%}]"
    project.write({"s.yaml": suite, "w.py": "import torch\ndef work(device):\n    return torch.ones(8).sum"})
    result = project.run("run", "s.yaml")
    assert (result.code, result.rows["s/a/profiler/cpu/active"]["events"] > 0) == (0, True), result


@pytest.mark.skipif("OTHER_PYTHON" not in os.environ, reason="needs OTHER_PYTHON, an interpreter with torch")
@pytest.mark.parametrize("side", ["base", "head"])
def test_the_sides_can_be_different_pythons(project, side):
    project.write_shop().commit()
    flags = "--base", "HEAD", f"--{side}-python", os.environ["OTHER_PYTHON"], "-k", "idle", "--horizon", "200"
    result = project.write_shop(idle_work=100_000).run("gate", "suite.yaml", *flags)
    assert (result.code, result.rows["shop/score/spans/cpu/idle"]["verdict"]) == (1, "slower"), result
