"""The `overhead` fixture, in a user's own pytest session."""

import json
import os
import re
import subprocess
import sys

import pytest

TESTS = """
    import os
    import pytest
    import shop
    from features import Spans

    def score(device, repeats):
        def step():
            if file := os.environ.get("STEPS"):
                with open(file, "a") as steps:
                    print(shop.listening, repeats, file=steps)
            shop.step()

        return step

    def broken(device):
        return lambda: 1 / 0

    @pytest.mark.benchmark(group="spans")
    def test_within(benchmark, overhead):
        row = overhead(score, Spans, budget="5000%", params={"repeats": [1, "2"]})
        assert row.events == 1

    def test_over(overhead):
        declared = {"active": {"set": {"shop.listening": True}}, "events": {"calls": "shop.span"}}
        overhead(score, declared, budget="10%", params={"repeats": 1})

    def test_broken(overhead):
        overhead(broken, "profiler")

    def test_local(overhead):
        overhead(lambda device: int, "profiler")

    def test_misspelt(overhead):
        overhead("workloads.py:score", "profilr")

    def test_of_another_kind(benchmark):
        benchmark.pedantic(sum, [range(1000)])
"""


def session(project, *args):
    command = [sys.executable, "-m", "pytest", "-rA", "-vv", "--benchmark-json=out.json", *args]
    # The outer session's variables would tell pytest-benchmark that it runs under xdist.
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(command, cwd=project.root, env=env, capture_output=True, encoding="utf-8", check=False)
    return dict(re.findall(r"(?m)^test_shop.py::test_(\w+) ([A-Z]+)", done.stdout)), done.stdout


@pytest.fixture
def shop(project):
    return project.write_shop().write({"test_shop.py": TESTS})


@pytest.mark.slow
def test_budgets_decide_and_the_figures_reach_pytest_benchmark(shop, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := shop.root.parent / "summary"))
    outcomes, out = session(shop)
    passed = dict.fromkeys(("within", "of_another_kind"), "PASSED")
    assert outcomes == passed | dict.fromkeys(("over", "broken", "local", "misspelt"), "FAILED"), out
    for words in ("over its budget of 10%", "ZeroDivisionError", "top of a module", "did you mean 'profiler'"):
        assert words in out
    assert "benchmark 'spans': 1 tests" in out
    marks = {each["name"]: each for each in json.loads((shop.root / "out.json").read_text())["benchmarks"]}
    assert set(marks) == {"test_within", "test_over", "test_of_another_kind"}
    extra, stats = marks["test_within"]["extra_info"], marks["test_within"]["stats"]
    assert 1.5 < extra["interval"][0] < extra["overhead"] < extra["interval"][1]
    assert (extra["budget"], marks["test_over"]["extra_info"]["budget"]) == ("within", "over")
    assert len(set(stats["data"])) == stats["rounds"] >= 4
    assert stats["min"] > 2e-5
    assert marks["test_of_another_kind"]["options"]["timer"] == "perf_counter"
    text = summary.read_text()
    assert text.count("## torchtare") == 1
    assert dict(re.findall(r"(?m)^(?=\w+ +test_shop.py::test_(\w+))(\w+)", text)) == {
        name: outcome.lower() for name, outcome in outcomes.items() if name != "of_another_kind"
    }
    assert re.search(rf"test_within +\+{(extra['overhead'] - 1) * 100:.1f}% .* within", text)
    assert re.search("test_broken +not measured", text)


def test_disabled_it_runs_each_step_once_and_passes_no_budget(shop, monkeypatch):
    monkeypatch.setenv("STEPS", str(shop.root / "steps"))
    outcomes, out = session(shop, "--benchmark-disable", "-k", "within or broken")
    assert outcomes == {"within": "SKIPPED", "broken": "FAILED"}, out
    assert (shop.root / "steps").read_text().splitlines() == ["False [1, '2']", "True [1, '2']"]
