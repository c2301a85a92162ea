"""What pull requests do to features and suites, through the Action's own steps on a shallow merge commit."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from projects import FEATURES, LIBRARY, REPOSITORY, Project, Result

BASE = {
    "shop.py": "def step():\n    return sum(range(5000))",
    "old.py": "ready = False\nfires = True\nwork = 1000",
    "w.py": """
        import contextlib
        import torchtare
        import old, shop

        count = [0]

        class Old(torchtare.Feature):
            def active(self):
                return contextlib.nullcontext()

            def events(self):
                return count[0]

        def score(device):
            return shop.step

        def mended(device):
            assert old.ready, "broken on the base"
            return int

        def losing(device):
            def step():
                count[0] += 12 * old.fires
                sum(range(5000))
            return step

        def dearer(device):
            return lambda: sum(range(old.work))
    """,
    "s.yaml": """
        features: {old: 'w.py:Old'}
        cases:
          - {name: score, workload: 'w.py:score'}
          - {name: mended, workload: 'w.py:mended', params: {}}
          - {name: mended_too, workload: 'w.py:mended'}
          - {name: losing, workload: 'w.py:losing', features: old}
          - {name: dearer, workload: 'w.py:dearer'}
    """,
}
HEAD = {
    "shop.py": LIBRARY.format(idle_work=20000),
    "old.py": "ready = True\nfires = False\nwork = 5000",
    "features.py": FEATURES,
    "s.yaml": BASE["s.yaml"]
    .replace("{old: 'w.py:Old'}", "{old: 'w.py:Old', spans: 'features.py:Spans'}")
    .replace("'w.py:score'", "'w.py:score', features: spans, budget: {idle: 10%, active: 1s}"),
}


def action_step(name, clone, **inputs):
    action = yaml.safe_load((REPOSITORY / "action.yml").read_text())
    [step] = (step for step in action["runs"]["steps"] if step["name"].startswith(name))
    given = {"command": "gate", "base": "", "python": sys.executable, "token": "secret", **inputs}
    env = {key: given[value.split(".")[1].split()[0]] for key, value in step["env"].items()}
    runner = clone.parent
    env |= {"GITHUB_BASE_REF": "trunk", "GITHUB_SERVER_URL": runner.as_uri(), "RUNNER_TEMP": str(runner)}
    env |= {"GITHUB_OUTPUT": str(runner / "output"), "GITHUB_STEP_SUMMARY": str(runner / "summary")}
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(command, cwd=clone, env={**os.environ, **env}, capture_output=True, text=True, timeout=500)


@pytest.fixture(scope="module")
def clone(shared_project):
    """As actions/checkout leaves it: one commit, detached, and no branch of the origin."""
    origin = shared_project
    origin.write(BASE).commit()
    origin.git("branch", "-m", "trunk")
    origin.git("checkout", "-q", "-b", "topic")
    origin.write(HEAD).commit("Add spans\n\nPerf-Accept: mended_too\nPerf-Accept: dearer")
    origin.commit("Tidy")
    origin.git("checkout", "-q", "--detach", "trunk")
    origin.git("merge", "-q", "--no-ff", "-m", "Merge", "topic")
    origin.git("update-ref", "refs/pull/1/merge", "HEAD")
    clone = Project(origin.root.parent / "clone")
    clone.git("init", "-q")
    clone.git("remote", "add", "origin", origin.root.as_uri())
    clone.git("fetch", "-q", "--depth=1", "origin", "refs/pull/1/merge")
    clone.git("checkout", "-q", "--detach", "FETCH_HEAD")
    fetched = action_step("Fetch", clone.root)
    assert fetched.returncode == 0, fetched.stderr
    return clone.root


@pytest.fixture(scope="module")
def result(clone):
    args = "s.yaml --horizon 0 --threshold '50 %' --accept '$(touch run)' --accept old/cpu/active"
    done = action_step("Run", clone, args=args)
    path = (clone.parent / "output").read_text().splitlines()[0].removeprefix("json=")
    with open(path) as file:
        return Result(done.returncode, done.stdout, done.stderr, json.load(file))


def test_a_new_feature_is_compared_with_the_bases_plain_step(result):
    absent, idle, active = (result.rows[f"s/score/spans/cpu/{state}"] for state in ("absent", "idle", "active"))
    assert [row["verdict"] for row in (absent, idle, active)] == ["same", "slower", "new"], result
    assert "compared with the base's plain step" in absent["warnings"][0]
    assert (active["change"], active["events"]) == (None, 1)


def test_budgets_are_checked_in_a_gate(result):
    assert [result.rows[f"s/score/spans/cpu/{state}"]["budget"] for state in ("idle", "active")] == ["over", "within"]


def test_changes_to_the_suite_are_listed(result):
    assert result.rows["s/score/cpu/plain"]["verdict"] == "removed"
    assert "The suite changed: removed: s/score/cpu/plain" in result.out


@pytest.mark.parametrize(
    ("row", "says"), [("s/mended/cpu/plain", "broken on the base"), ("s/losing/old/cpu/idle", "base records 12 events")]
)
def test_failing_on_the_base_and_losing_events_are_errors_that_name_the_way_out(result, row, says):
    assert (result.rows[row]["status"], result.rows[row]["verdict"]) == ("failed", None)
    assert says in result.rows[row]["reason"]
    assert "--accept" in result.rows[row]["reason"]


def test_accepted_rows_are_still_reported(result):
    accepted = {name: (row["status"], row["verdict"]) for name, row in result.rows.items() if row["accepted"]}
    assert accepted == {
        "s/mended_too/cpu/plain": ("ok", None),
        "s/losing/old/cpu/active": ("ok", "same"),
        "s/dearer/cpu/plain": ("ok", "slower"),
    }


def test_the_action_keeps_the_exit_code_writes_the_summary_and_expands_nothing(result, clone, shared_project):
    assert result.code == 3
    summary = (clone.parent / "summary").read_text()
    assert summary.startswith("## torchtare: ERROR")
    assert f"--base {shared_project.git('rev-parse', 'trunk')}" in summary
    assert not (clone / "run").exists()
    assert "AUTHORIZATION" not in (clone / ".git" / "config").read_text()


def test_an_accepted_slowdown_passes(result, clone):
    done = action_step("Run", clone, args="s.yaml --threshold 50% -k dearer --strict")
    assert done.returncode == 0, done
    assert "PASS  1 accepted" in done.stdout
