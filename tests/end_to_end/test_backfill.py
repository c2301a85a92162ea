"""`torchtare run --commits`, and then `prune` and `report` on what it stored."""

import json

import pytest

from projects import LIBRARY


@pytest.mark.slow
def test_past_commits_enter_the_history_with_their_changes_and_a_broken_one_is_stepped_over(project):
    first = project.write_shop().commit("before the range")
    project.commit("fine")
    broken = project.write({"shop/__init__.py": "raise ImportError('half done')"}).commit("broken")
    slow = project.write({"shop/__init__.py": LIBRARY.format(idle_work=15000)}).commit("slow")
    result = project.run("run", "suite.yaml", "-k", "idle", "--commits", f"{first}..HEAD")
    assert [each["status"] for each in result.report["commits"]] == ["measured", "failed", "measured"], result
    assert (result.code, "half done" in result.out, "slower: shop/score/spans/cpu/idle" in result.out) == (
        3,
        True,
        True,
    )
    assert project.git("status", "--porcelain") == ""
    [failure] = project.root.glob(f"results/asv/*/{broken[:8]}-*")
    assert all(each[0] is None for each in json.loads(failure.read_text())["results"].values())

    again = project.run("run", "suite.yaml", "-k", "idle", "--commits", f"{first}..", "--every", "2")
    assert [(each["subject"], each["status"]) for each in again.report["commits"]] == [
        ("fine", "already stored"),
        ("slow", "already stored"),
    ]
    assert again.code == 0

    assert "and 1 gate folder:" in project.run("prune", "--keep", "0").out
    assert "The history of 3 commits" in project.run("report").out
    assert (
        f"A gate measured it in the 2 commits up to {slow[:8]}"
        in (project.root / "results/html/regressions.xml").read_text()
    )


@pytest.mark.parametrize("commits", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_commits_whose_code_no_row_ran_do_not_pass_and_are_not_stored(project, commits):
    suite = "cases: [{name: a, workload: 'w.py:work', threshold: 100%}]"
    first = project.write({"s.yaml": suite, "w.py": "def work(device):\n    return bool"}).commit()
    for number in range(commits):
        project.write({"unused.py": f"{number=}"}).commit()
    result = project.run("run", "s.yaml", "--commits", f"{first}..HEAD")
    assert (result.code, "no row ran the commits' source" in result.out) == (3, True), result
    assert list(project.root.glob("results/asv/*/*-*.json")) == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--commits", "HEAD"], "write it as A..B"),
        (["--commits", "HEAD..HEAD"], "holds no commit"),
        (["--commits", "v9..HEAD"], "--commits 'v9' is not a git ref"),
        (["--every", "2"], "--every goes with --commits"),
    ],
)
def test_a_bad_range_is_refused_with_the_fix(project, flags, message):
    project.write_shop().commit()
    result = project.run("run", "suite.yaml", *flags)
    assert (result.code, message in result.err) == (2, True), result
