"""`bisect` on real repositories, with slowdowns far too large to miss."""

import signal
from pathlib import Path

import pytest
import torch

from projects import eventually

SUITE = "cases: [{name: a, workload: 'w.py:work', threshold: 50%}]"
WORKLOAD = "import lib\n\ndef work():\n    return lib.step\n"
LIBRARY = """
    def parse():
        sum(range({parse}))

    def score():
        sum(range({score}))

    def step():
        parse()
        score()
"""


def release(project, subject, parse=2000, score=2000, end=""):
    return project.write({"lib.py": LIBRARY.format(parse=parse, score=score) + f"    # {subject}\n    {end}"}).commit(
        subject
    )


def begin(project, suite=SUITE):
    project.write({"s.yaml": suite, "w.py": WORKLOAD, ".gitignore": "results\n__pycache__"})
    return release(project, "good")


def test_it_names_both_slow_commits_steps_over_a_broken_one_and_leaves_the_checkout_alone(project):
    good = begin(project)
    first = release(project, "parse more", parse=20_000)
    release(project, "tidy", parse=20_000)
    broken = release(project, "break", end="def (")
    release(project, "mend", parse=20_000)
    second = release(project, "score <b>more</b>", parse=20_000, score=100_000)
    last = release(project, "tidy again", parse=20_000, score=100_000)
    project.write({"notes.txt": "not committed"})
    before = [project.git(*each) for each in (["status", "--short"], ["reflog"], ["worktree", "list"])]
    result = project.run(
        "bisect", "s.yaml", "--base", good, "--head", last, "--html", "../r.html", "--markdown", "../r.md"
    )
    culprits = [(each["commit"], each["rows"], each["causes"][0]["name"]) for each in result.report["culprits"]]
    assert (result.code, culprits) == (1, [(first, ["s/a/cpu/plain"], "parse"), (second, ["s/a/cpu/plain"], "score")])
    assert (result.report["ranges"], [each["commit"] for each in result.report["skipped"]]) == ([], [broken])
    assert [project.git(*each) for each in (["status", "--short"], ["reflog"], ["worktree", "list"])] == before
    assert "score &lt;b&gt;more" in (project.root.parent / "r.html").read_text("utf-8")
    assert "score <b>more</b>`" in (project.root.parent / "r.md").read_text("utf-8")


def test_a_head_that_is_not_slower_passes(project):
    good = begin(project)
    release(project, "tidy")
    result = project.run("bisect", "s.yaml", "--base", good)
    assert (result.code, result.report["culprits"], result.report["comparisons"]) == (0, [], 1), result


@pytest.mark.slow
def test_a_slowdown_behind_a_broken_commit_is_a_range(project):
    good = begin(project)
    commits = [release(project, "break", end="import missing"), release(project, "slow", parse=20_000)]
    result = project.run("bisect", "s.yaml", "--base", good)
    assert (result.code, result.report["culprits"]) == (4, []), result
    assert [each["commits"] for each in result.report["ranges"]] == [commits]


@pytest.mark.slow
def test_it_blames_the_merge_that_brought_a_slowdown_in(project):
    good = begin(project)
    project.git("checkout", "-qb", "topic")
    release(project, "slow", parse=20_000)
    project.git("checkout", "-q", "main")
    project.commit("elsewhere")
    project.git("merge", "-q", "--no-ff", "-m", "Merge topic", "topic")
    result = project.run("bisect", "s.yaml", "--base", good)
    assert (result.code, [each["subject"] for each in result.report["culprits"]]) == (1, ["Merge topic"]), result
    assert "To look inside it" in result.out


@pytest.mark.slow
def test_it_follows_a_quantity_in_fail_on(project):
    good = begin(project, SUITE.replace("50%", "50%, fail_on: [peak_memory]"))
    release(project, "tidy")
    culprit = release(project, "load a table", end="table = b'x' * 600_000_000")
    result = project.run("bisect", "s.yaml", "--base", good)
    [found] = result.report["culprits"]
    assert (result.code, found["commit"], found["changes"][0]["check"]) == (1, culprit, "peak_memory"), result
    assert "its peak memory went from" in result.out


@pytest.mark.slow
def test_it_goes_on_after_an_interruption(project):
    good = begin(project)
    commits = [release(project, f"number {n}", parse=2000 if n < 5 else 20_000) for n in range(8)]
    process = project.start("bisect", "s.yaml", "--base", good)
    assert eventually(lambda: list(project.root.glob("results/bisect/*.json")), 200)
    process.send_signal(signal.SIGINT)
    stopped = project.finish(process)
    assert (stopped.report["finished"], stopped.report["culprits"]) == (False, []), stopped
    result = project.run("bisect", "s.yaml", "--base", good)
    assert (result.code, [each["commit"] for each in result.report["culprits"]]) == (1, [commits[5]]), result
    assert "it went on from an earlier run" in result.out
    assert not list(project.root.glob("results/bisect/*.json"))


@pytest.mark.slow
def test_in_a_pytorch_checkout_each_commit_is_a_patch_to_the_installed_torch(project):
    name, line = "torch/nn/modules/linear.py", "        return input\n"
    source = (Path(torch.__file__).parents[1] / name).read_text("utf-8")
    slow = source.replace(line, "        sum(range(2000))\n" + line, 1)
    workload = "import torch\n\ndef work():\n    layer = torch.nn.Identity()\n    return lambda: layer(1)\n"
    good = project.write({"s.yaml": SUITE, "w.py": workload, name: source, "aten/Add.cpp": ""}).commit()
    commits = [project.write({name: text}).commit() for text in (source + "A = 1\n", slow + "A = 1\n", slow)]
    result = project.run("bisect", "s.yaml", "--base", good)
    culprits = [(each["commit"], each["causes"][0]["name"]) for each in result.report["culprits"]]
    assert (result.code, culprits) == (1, [(commits[1], "Identity.forward")]), result


@pytest.mark.slow
def test_a_commit_that_does_not_build_is_stepped_over(project):
    project.write({"torchtare.conf.yaml": "build: test ! -e unbuildable"})
    good = begin(project)
    culprit = release(project, "slow", parse=20_000)
    unbuildable = project.write({"unbuildable": ""}).commit()
    (project.root / "unbuildable").unlink()
    project.commit()
    release(project, "tidy", parse=20_000)
    result = project.run("bisect", "s.yaml", "--base", good)
    assert [[each["commit"] for each in result.report[key]] for key in ("culprits", "skipped")] == [
        [culprit],
        [unbuildable],
    ]
