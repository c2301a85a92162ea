"""Costs that recur by the count of steps or by the clock, and cases that need more cores."""

import os

import pytest

pytestmark = pytest.mark.all_cores

WORKLOADS = """
    import contextlib, itertools, os, time
    import torchtare

    count, listening = [0], []

    class Counted(torchtare.Feature):
        @contextlib.contextmanager
        def active(self):
            listening.append(True)
            yield

        def events(self):
            return count[0]

    class Periodic(Counted):
        period = 1500

    def flushing(device):
        steps = itertools.count(1)

        def step():
            sum(range(200))
            if listening and next(steps) % 1500 == 0:
                count[0] += 1
                sum(range(400_000))
        return step

    def ticking(device):
        last = [time.monotonic()]

        def step():
            sum(range(1000))
            if listening and time.monotonic() - last[0] > 0.05:
                count[0] += 1
                last[0] = time.monotonic()
        return step

    def sharing(device):
        def step():
            os.mkdir("in use")
            sum(range(20000))
            os.rmdir("in use")
            count[0] += 1
        return step

    def pinned(device, expected):
        assert len(os.sched_getaffinity(0)) == expected
        return int
"""
SUITE = """
    features: {counted: 'w.py:Counted', periodic: 'w.py:Periodic'}
    cases:
      - {name: by_case, workload: 'w.py:flushing', features: counted, period: 1500, budget: {active: 10%}}
      - {name: by_feature, workload: 'w.py:flushing', features: periodic}
      - {name: ticking, workload: 'w.py:ticking', features: counted}
      - {name: sliced, workload: 'w.py:ticking', features: counted, slice: 120ms}
      - {name: sharing, workload: 'w.py:sharing', features: counted}
      - {name: one, workload: 'w.py:pinned', params: {expected: 1}}
      - {name: two, workload: 'w.py:pinned', params: {expected: 2}, cores: 2}
      - {name: many, workload: 'w.py:pinned', params: {expected: 9999}, cores: 9999}
"""


@pytest.fixture(scope="module")
def result(shared_project):
    shared_project.write({"s.yaml": SUITE, "w.py": WORKLOADS})
    return shared_project.run("run", "s.yaml", "--threshold", "1000%", "--markdown", "summary.md")


@pytest.mark.parametrize("group", ["by_case/counted", "by_feature/periodic"])
def test_whole_periods_are_timed(result, group):
    active = result.rows[f"s/{group}/cpu/active"]
    assert active["events"] == pytest.approx(1 / 1500, rel=1e-9), result
    assert active["overhead"]["ratio"] > 2
    assert active["warnings"] == []


def test_a_run_over_budget_fails(result, shared_project):
    assert (result.code, result.rows["s/by_case/counted/cpu/active"]["budget"]) == (1, "over"), result
    assert "| OVER BUDGET | `s/by_case/counted/cpu/active` |" in (shared_project.root / "summary.md").read_text()


def test_a_feature_that_watches_the_clock_is_told_to_set_a_slice(result):
    assert "set 'slice'" in result.rows["s/ticking/counted/cpu/active"]["warnings"][0]
    assert result.rows["s/sliced/counted/cpu/active"]["warnings"] == []


def test_steps_that_name_one_file_never_run_at_once(result):
    assert result.rows["s/sharing/counted/cpu/active"]["status"] == "ok", result


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_a_case_gets_the_cores_it_asks_for_or_is_skipped(result):
    assert [
        result.rows[f"s/{name}[expected={n}]/cpu/plain"]["status"]
        for name, n in (("one", 1), ("two", 2), ("many", 9999))
    ] == ["ok", "ok", "skipped"]
