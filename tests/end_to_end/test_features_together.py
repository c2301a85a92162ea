"""Several features at once, and the change of an overhead between two sides."""

import pytest

FEATURES = """
    from unittest.mock import patch
    import torchtare

    on, fired = {"a": False, "b": False}, {"a": 0, "b": 0}

    def step():
        for name in on:
            fired[name] += on[name]
        sum(range(5000 * (1 + on["a"] + on["b"] + 6 * (on["a"] and on["b"]))))

    class Switch(torchtare.Feature):
        def active(self):
            return patch.dict(on, {self.key: True})

        def events(self):
            return fired[self.key]

    class A(Switch):
        key = "a"

    class B(Switch):
        key = "b"

    class Dead(B):
        def active(self):
            return patch.dict(on)

    class Removable(B):
        def absent(self):
            return patch.dict(on, b=False)

    class Stuck(B):
        def absent(self):
            return patch.dict(on)

    def work():
        return step
"""


def run(project, features, *flags):
    suite = f"""
        features: {{a: 'f.py:A', b: 'f.py:B', dead: 'f.py:Dead', removable: 'f.py:Removable', stuck: 'f.py:Stuck'}}
        cases: [{{name: c, workload: 'f.py:work', features: {features}}}]
    """
    return project.write({"s.yaml": suite, "f.py": FEATURES}).run("run", "s.yaml", *flags)


@pytest.mark.slow
def test_features_that_cost_more_together_than_their_sum(project):
    result = run(project, "[a, b]", "--feature", "a+b")
    row = result.rows["s/c/a+b/cpu/active"]
    assert (result.code, row["events"]) == (0, 2), result
    assert row["overhead"]["ratio"] > 6
    assert 2 < row["together"]["sum_alone"]["ratio"] < 4.5
    assert row["together"]["beyond_sum"]["ratio"] > 4
    assert "beyond the sum" in result.out


def test_one_member_that_fires_is_no_proof_of_the_other(project):
    result = run(project, "[[a, dead]]")
    row = result.rows["s/c/a+dead/cpu/active"]
    assert (result.code, row["status"]) == (3, "failed"), result
    assert "'dead'" in row["reason"]


@pytest.mark.slow
def test_only_the_members_that_have_an_absent_state_must_fall_silent_in_it(project):
    result = run(project, "[[a, removable], [a, stuck]]")
    assert result.rows["s/c/a+removable/cpu/absent"]["status"] == "ok", result
    assert "was not removed" in result.rows["s/c/a+stuck/cpu/absent"]["reason"]


@pytest.mark.slow
def test_a_gate_tells_a_dearer_feature_from_a_slower_workload(project):
    project.write_shop().commit()
    library = (project.root / "shop/__init__.py").read_text()
    found = []
    for changed in (library.replace("20000", "95000"), library.replace("20000", "80000").replace("5000", "20000")):
        result = project.write({"shop/__init__.py": changed}).run("gate", "suite.yaml", "--base", "HEAD")
        row = result.rows["shop/score/spans/cpu/active"]
        assert row["verdict"] == "slower", result
        assert "The overhead on each side" in result.out
        found.append(row["overhead_change"]["ratio"])
    assert found == pytest.approx([4, 1], rel=0.4)
