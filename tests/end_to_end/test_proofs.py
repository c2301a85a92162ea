"""A feature has to prove that it fired, that it was removed, and that it changed no output."""

import pytest

FEATURES = """
    import contextlib, os
    from unittest.mock import patch
    import torchtare

    state = {"listening": False, "removed": False, "count": 0}

    def fire():
        state["count"] += state["listening"] and not state["removed"]

    class Counter(torchtare.Feature):
        def absent(self):
            return patch.dict(state, removed=True)

        @contextlib.contextmanager
        def active(self):
            state["listening"] = True
            yield "callback"

        def events(self):
            return state["count"]

    class Sticky(Counter):
        def absent(self):
            return contextlib.nullcontext()

    class Wrapping(Counter):
        def wrap(self, step):
            return lambda: (fire(), fire(), step())[-1]

        def drain(self):
            open("drained", "w").close()

    class Exclusive(Counter):
        def absent(self):
            assert not state["listening"], "not while listening"
            return super().absent()
"""
WORKLOADS = """
    import os, random
    import torch
    from features import fire

    def silent(device):
        return int

    def steady(device, feature, state):
        assert feature == "callback" if state == "active" else feature != "callback"
        noise = torch.randn(3) + random.random()
        return lambda: (fire(), {"loss": noise, "nan": float("nan")})

    def only_at_first(device):
        fire()
        return int

    def compiled(device):
        def backend(graph, inputs):
            fire()
            return graph
        double, x = torch.compile(lambda x: x * 2, backend=backend), torch.ones(2)
        return lambda: double(x)

    def only_when_verified(device, state):
        mine = state == "active" and not os.path.exists("verified")
        if mine:
            open("verified", "w").close()
        return fire if mine else lambda: None

    def changing(device, state):
        return lambda: (fire(), [torch.tensor([1.0, state == "active"])])

    def unrepeatable(device):
        return lambda: (fire(), os.getpid())

    def crashing(device, state):
        return fire if state != "idle" else lambda: 1 / 0
"""
CASES = {
    "silent": "workload: 'w.py:silent', features: counter",
    "sticky": "workload: 'w.py:steady', features: sticky",
    "steady": "workload: 'w.py:steady', features: [wrapping, exclusive]",
    "only_at_first": "workload: 'w.py:only_at_first', features: counter",
    "only_when_verified": "workload: 'w.py:only_when_verified', features: counter",
    "changing": "workload: 'w.py:changing', features: counter",
    "unchecked": "workload: 'w.py:changing', features: counter, check_output: false",
    "unrepeatable": "workload: 'w.py:unrepeatable', features: counter",
    "crashing": "workload: 'w.py:crashing', features: counter",
}


@pytest.fixture(scope="module")
def result(shared_project):
    features = ", ".join(
        f"{name.lower()}: 'features.py:{name}'" for name in ("Counter", "Sticky", "Wrapping", "Exclusive")
    )
    cases = "".join(f"- {{name: {name}, {rest}}}\n" for name, rest in CASES.items())
    shared_project.write(
        {"s.yaml": f"features: {{{features}}}\ncases:\n{cases}", "features.py": FEATURES, "w.py": WORKLOADS}
    )
    return shared_project.run("run", "s.yaml", "--threshold", "1000%")


def rows(result, prefix):
    return [result.rows[f"s/{prefix}/cpu/{state}"] for state in ("absent", "idle", "active")]


@pytest.mark.parametrize(
    ("prefix", "says"),
    [
        ("silent/counter", "did not fire: it recorded no event at all"),
        ("only_at_first/counter", "did not fire: it recorded no event after warm-up"),
        ("only_when_verified/counter", "none while it was timed"),
        ("sticky/sticky", "was not removed"),
        ("changing/counter", "output differs between 'absent' and 'active' (output[1][0]:"),
    ],
)
def test_no_row_of_an_unproven_feature_has_an_overhead(result, prefix, says):
    assert result.code == 3
    for row in rows(result, prefix):
        assert (row["status"], row["overhead"]) == ("failed", None)
        assert says in row["reason"]


def test_a_proven_feature_is_seeded_wrapped_drained_and_counted(result, shared_project):
    found = rows(result, "steady/wrapping")
    assert [(row["status"], row["events"], row["warnings"]) for row in found] == [
        ("ok", None, []),
        *[("ok", 3, [])] * 2,
    ]
    assert (shared_project.root / "drained").exists()


@pytest.mark.parametrize(
    ("prefix", "state", "says"),
    [
        ("unrepeatable/counter", 1, "differs from one run to the next"),
        ("steady/exclusive", 0, "unverified: 'absent' cannot be entered within 'active'"),
    ],
)
def test_what_cannot_be_proved_is_said(result, prefix, state, says):
    row = rows(result, prefix)[state]
    assert row["status"] == "ok", row
    assert says in row["warnings"][0]


@pytest.mark.slow
def test_a_feature_that_fires_only_while_compiling_is_measured_with_a_warning(project):
    suite = (
        "features: {counter: 'features.py:Counter'}\ncases: [{name: a, workload: 'w.py:compiled', features: counter}]"
    )
    project.write({"s.yaml": suite, "features.py": FEATURES, "w.py": WORKLOADS})
    row = rows(project.run("run", "s.yaml", "--threshold", "1000%"), "a/counter")[2]
    assert (row["status"], "acts at compile time" in row["warnings"][0]) == ("ok", True), row


def test_the_output_check_can_be_turned_off(result):
    assert {row["status"] for row in rows(result, "unchecked/counter")} == {"ok"}


def test_a_state_that_crashes_costs_only_its_own_row(result):
    assert [row["status"] for row in rows(result, "crashing/counter")] == ["ok", "failed", "ok"]


def test_an_idle_row_selected_alone_is_still_proved(result, shared_project):
    alone = shared_project.run("run", "s.yaml", "-k", "silent/counter/cpu/idle")
    assert (alone.code, list(alone.column("status").values())) == (3, ["failed", "failed"])
