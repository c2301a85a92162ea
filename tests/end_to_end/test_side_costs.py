"""The costs that time per step misses, each planted and far too large to miss."""

import pytest

pytestmark = pytest.mark.slow

FEATURES = """
    import collections, contextlib, time
    import torch, torchtare
    import shop

    state = {"on": False, "count": 0, "dirty": False, "keep": None, "stall": False}

    def step():
        if state["on"]:
            state["count"] += 1
            if state["keep"] is not None:
                state["keep"].append(bytes(1000))
            if state["stall"] and state["count"] % 200 == 0:
                time.sleep(0.05)
        sum(range(20000 if state["dirty"] else 4000))

    class Clean(torchtare.Feature):
        settings = {}

        @contextlib.contextmanager
        def active(self):
            state.update(on=True, **self.settings)
            yield
            state["on"] = False

        def events(self):
            return state["count"]

    class Leaking(Clean):
        settings = {"keep": []}

    class Bounded(Clean):
        settings = {"keep": collections.deque(maxlen=50)}

    class Roomy(Clean):
        settings = {"keep": collections.deque(maxlen=500_000)}

    class Shops(Clean):
        settings = {"keep": shop.spans}

    class Lingering(Clean):
        settings = {"dirty": True}

    class Exporting(Clean):
        settings = {"stall": True}
        period = 200

    class Flushing(Clean):
        @contextlib.contextmanager
        def active(self):
            time.sleep(0.02)
            before = state["count"]
            with super().active():
                yield
            time.sleep(0.0001 * (state["count"] - before))

    class Fatal(Clean):
        @contextlib.contextmanager
        def active(self):
            with super().active():
                yield
            state.clear()

    def work(device):
        return step

    def model(device):
        linear, x = torch.compile(torch.nn.Linear(2, 2), backend="eager"), torch.ones(2)
        return lambda: linear(x)
"""
NAMES = ("Clean", "Leaking", "Bounded", "Roomy", "Lingering", "Exporting", "Flushing", "Fatal")


def suite(*names):
    return f"""
        features: {{{", ".join(f"{name}: 'f.py:{name}'" for name in names)}}}
        cases: [{{name: a, workload: 'f.py:work', features: [{", ".join(names)}], threshold: 100%}}]
    """


@pytest.fixture(scope="module")
def result(shared_project):
    result = shared_project.write({"s.yaml": suite(*NAMES), "f.py": FEATURES, "shop.py": "spans = None"})
    result = result.run("run", "s.yaml")
    assert result.code == 0, result
    return result


def active(result, name):
    return result.rows[f"s/a/{name}/cpu/active"]


def test_a_clean_feature_has_nothing_to_report(result):
    row = active(result, "Clean")
    assert (row["warnings"], row["memory"]["per_step"], row["checks"]) == ([], 0, [])
    assert 0.5 < row["residue"]["ratio"] < 2
    assert result.rows["s/a/Clean/cpu/idle"]["residue"] is None


def test_a_leak_is_reported_for_each_event_and_a_bounded_buffer_is_not(result):
    leaking, bounded = active(result, "Leaking"), active(result, "Bounded")
    assert 1000 < leaking["memory"]["per_event"] < 1200
    assert "keeps memory" in leaking["warnings"][0]
    assert "kB/event" in result.out
    assert (bounded["memory"]["per_step"], bounded["warnings"]) == (0, [])


def test_a_bounded_queue_that_is_far_from_full_is_no_leak(result):
    row = active(result, "Roomy")
    assert (row["memory"]["per_step"], row["warnings"]) == (0, [])


def test_a_residue_is_reported(result):
    row = active(result, "Lingering")
    assert row["residue"]["ratio"] > 3
    assert row["warnings"][0].startswith("residue:")


def test_a_rare_stall_is_in_the_longest_step_and_not_in_the_99th_percentile(result):
    tail = active(result, "Exporting")["tail"]
    assert tail["longest"] >= 0.05 > tail["p99"]


def test_entering_and_leaving_are_timed_apart_from_the_steps(result):
    row = active(result, "Flushing")
    assert row["switching"]["enter"] >= 0.02 > row["switching"]["leave"]
    assert row["switching"]["leave_per_event"] > 0.00005


def test_a_step_that_cannot_outlive_the_feature_loses_only_its_residue(result):
    row = active(result, "Fatal")
    assert (row["status"], row["residue"]) == ("ok", None)
    assert "KeyError" in row["warnings"][0]


@pytest.mark.parametrize(
    ("config", "code", "checks"),
    [("threads: 1", 1, ["slower"]), ("fail_on: []", 0, [])],
)
def test_a_gate_fails_on_a_buffer_that_lost_its_bound(project, config, code, checks):
    project.write({"s.yaml": suite("Shops"), "c.yaml": config, "f.py": FEATURES})
    project.write({"shop.py": "import collections\nspans = collections.deque(maxlen=50)"}).commit()
    project.write({"shop.py": "spans = []"})
    result = project.run("gate", "s.yaml", "--base", "HEAD", "--config", "c.yaml")
    row = active(result, "Shops")
    assert (result.code, row["verdict"]) == (code, "same"), result
    assert [check["verdict"] for check in row["checks"]] == checks
    assert ("against 0 B on the base" if code else "'fail_on' lets pass") in result.out


def test_a_changed_path_through_the_compiler_is_a_warning(project):
    cases = "cases: [{name: a, workload: 'f.py:model', features: [dispatch_mode, module_hooks], threshold: 9999%}]"
    result = project.write({"s.yaml": cases, "f.py": FEATURES, "shop.py": "spans = None"}).run("run", "s.yaml")
    assert result.code == 0, result
    paths = {
        name: " ".join(each for each in said if "changed path" in each)
        for name, said in result.column("warnings").items()
    }
    assert "runs eagerly" in paths["s/a/dispatch_mode/cpu/active"]
    assert "graph breaks" in paths["s/a/module_hooks/cpu/active"]
    assert paths["s/a/module_hooks/cpu/absent"] == ""


def test_a_label_is_clocked_apart_from_the_step_and_from_the_profilers_other_work(project):
    workload = """
        import time, torch

        def work(device):
            x = torch.ones(2)

            def step():
                with torch.profiler.record_function("sleep"):
                    time.sleep(0.005)
                    return x + 1

            return step
    """
    suite = "cases: [{name: a, workload: 'w.py:work', features: record_function}]"
    result = project.write({"s.yaml": suite, "w.py": workload}).run("run", "s.yaml", "--threshold", "1000%")
    absent, _, active = result.rows.values()
    assert absent["per_event"] is None
    assert active["per_event"]["clocked"]
    assert 0 < active["per_event"]["cost"] < active["seconds"] / 2
