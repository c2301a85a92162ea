"""Costs that only a program which runs for long, and then exits, would feel. Each is several times its step."""

import pytest

LIBRARY = """
    import atexit, gc, multiprocessing, threading, time

    SLOW = {slow}
    KEPT = []

    def work(steps):
        for _ in range(steps):
            sum(range(15_000))

    class Counted:
        steps = 0

        def __call__(self):
            self.steps += 1
            work(1)

    def collects(step):
        return lambda: (step(), SLOW and step.steps % 75 == 0 and gc.collect())

    def starts_late(step):
        return lambda: (step(), SLOW and step.steps > 600 and work(5))

    def writes_by_the_clock(step):
        def write():
            written = 0
            while True:
                time.sleep(0.05 if written else 0.5)
                waiting, written = step.steps - written, step.steps
                sum(range(15_000 * 2 * waiting))  # One call holds the GIL, so the steps wait for all of it.

        if SLOW:
            threading.Thread(target=write, daemon=True).start()
        return step

    def exports_at_exit(step):
        atexit.register(lambda: work(3 * SLOW * step.steps))
        return step

    def exports_in_a_child(step):
        def export():
            child = multiprocessing.Process(target=work, args=(3 * SLOW * step.steps,))
            child.start()
            child.join()

        atexit.register(export)
        return step

    def exports_in_a_finalizer(step):
        class Writer:
            def __del__(self, range=range, sum=sum, count=3 * SLOW):
                for _ in range(count * step.steps):
                    sum(range(15_000))

        KEPT.append(Writer())
        return step

    def leaks(step):
        return lambda: (step(), SLOW and KEPT.append(bytes(2000)))

    def unchanged(step):
        return step
"""
WORKLOAD = """
    import lib

    def work(kind):
        return getattr(lib, kind)(lib.Counted())
"""
IN_THE_STEPS = ["collects", "starts_late", "writes_by_the_clock"]
AT_THE_END = ["exports_at_exit", "exports_in_a_child", "exports_in_a_finalizer"]


@pytest.fixture(scope="module")
def gated(shared_project):
    """What goes by the clock gets a horizon in seconds, since a quick machine ends 1,500 steps before it wakes."""
    kinds = ", ".join(["collects", "starts_late", *AT_THE_END, "leaks", "unchanged"])
    suite = f"""
        cases:
          - {{name: a, workload: 'w.py:work', params: {{kind: [{kinds}]}}, threshold: 50%, horizon: 1500}}
          - {{name: b, workload: 'w.py:work', params: {{kind: writes_by_the_clock}}, threshold: 50%, horizon: 1.5s}}
    """
    shared_project.runs_for_long = True
    shared_project.write({"s.yaml": suite, "w.py": WORKLOAD, "lib.py": LIBRARY.format(slow=False)}).commit()
    result = shared_project.write({"lib.py": LIBRARY.format(slow=True)}).run("gate", "s.yaml")
    assert result.code == 1, result
    return {row["params"]["kind"]: row for row in result.rows.values()}


def checks(row):
    return {check["name"]: check["verdict"] for check in row["checks"]}


@pytest.mark.parametrize("kind", IN_THE_STEPS)
def test_a_cost_that_short_trials_miss_is_slower(gated, kind):
    assert gated[kind]["verdict"] == "slower"


@pytest.mark.parametrize("kind", AT_THE_END)
def test_work_that_is_put_off_until_exit_fails_the_total(gated, kind):
    assert (gated[kind]["verdict"], checks(gated[kind])["total"]) == ("same", "slower")


def test_a_profile_names_a_cost_that_comes_late_and_blames_nothing_for_one_that_it_cannot_see(gated):
    assert gated["starts_late"]["causes"][0]["name"] == "work"
    assert gated["writes_by_the_clock"]["causes"] is None
    assert any("a profile does not show" in warning for warning in gated["writes_by_the_clock"]["warnings"])
    assert any("collect" in cause["name"] for cause in gated["collects"]["causes"])


def test_a_row_with_no_feature_fails_when_it_leaks(gated):
    assert checks(gated["leaks"])["memory"] == "slower"


def test_an_unchanged_row_is_the_same_and_says_how_far_it_looked(gated):
    row = gated["unchanged"]
    assert (row["verdict"], checks(row), row["horizon"]["steps"]) == ("same", {"memory": "same", "total": "same"}, 1500)


def test_what_a_feature_does_when_it_stops_is_in_the_total_alone(project):
    feature = """
        import contextlib, torchtare, lib

        class Export(torchtare.Feature):
            @contextlib.contextmanager
            def active(self):
                yield
                lib.work(3 * self.events())

            def events(self):
                return self.step.steps if hasattr(self, "step") else 0

            def wrap(self, step):
                self.step = step
                return step
    """
    suite = """
        features: {export: 'f.py:Export'}
        cases: [{name: a, workload: 'w.py:work', params: {kind: unchanged}, features: export, threshold: 50%}]
    """
    project.write({"s.yaml": suite, "w.py": WORKLOAD, "f.py": feature, "lib.py": LIBRARY.format(slow=False)})
    result = project.run("run", "s.yaml", "--horizon", "0.3s")
    active = result.report["rows"][-1]
    assert result.code == 0, result
    assert active["overhead"]["ratio"] < 1.5 < 2.5 < active["total_overhead"]["ratio"]
    assert active["horizon"]["seconds"] >= 0.3


@pytest.mark.slow
def test_real_ranks_run_for_long_and_exit(project):
    workload = """
        import torch

        def work(device):
            value = torch.ones(8)
            return lambda: torch.distributed.all_reduce(value.clone())
    """
    project.write({"s.yaml": "cases: [{name: a, workload: 'w.py:work', ranks: 2, horizon: 200}]", "w.py": workload})
    project.runs_for_long = True
    result = project.run("run", "s.yaml")
    [row] = result.report["rows"]
    assert (result.code, row["horizon"]["steps"]) == (0, 200), result
    assert not [warning for warning in row["warnings"] if "does not end" in warning]


def test_a_horizon_that_time_cannot_reach_is_exit_4(project):
    project.write_shop()
    result = project.run("run", "suite.yaml", "-k", "absent", "--horizon", "1h", "--time", "8s")
    assert (result.code, result.report["outcome"]) == (4, "undecided"), result
    assert "--time" in result.out.splitlines()[-1]


@pytest.mark.slow
def test_a_long_trial_has_a_short_stack_and_only_the_parts_of_torch_that_it_imports(project, tmp_path):
    workloads = """
        import atexit, inspect, os, sys

        def step(state):
            if state == "active":
                import torch.utils.flop_counter
            depths = []

            @atexit.register
            def tell():
                with open(os.environ["SEEN"], "a") as file:
                    print(state, "torch.utils.flop_counter" in sys.modules, depths[-1] <= 7, file=file)

            def run():
                depths[:] = [len(inspect.stack(0))]

            return run
    """
    suite = """
        features: {mode: {active: {set: {os.pardir: ".."}}, events: false}}
        cases: [{name: a, workload: "w.py:step", features: [mode], threshold: 500%}]
    """
    project.write({"s.yaml": suite, "w.py": workloads})
    result = project.run("run", "s.yaml", "--horizon", "2000", env={"SEEN": str(seen := tmp_path / "seen")})
    assert result.code == 0, result
    assert set(seen.read_text().splitlines()) == {"idle False True", "active True True"}
