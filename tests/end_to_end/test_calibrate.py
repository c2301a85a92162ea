import pytest

SUITE = "cases: [{name: a, workload: 'w.py:a', devices: [cpu, cuda]}, {name: b, workload: 'w.py:b'}]"
WORKLOADS = """
    import torchtare

    def a(device):
        if device.type == "cuda":
            raise torchtare.Skip("no kernel")
        return lambda: sum(range(5000))

    def b(device):
        raise torchtare.Skip("not today")
"""


def test_a_slowdown_is_really_injected_and_found(project):
    project.write({"s.yaml": SUITE, "w.py": WORKLOADS})
    result = project.run("calibrate", "s.yaml", "--threshold", "60%", "--runs", "2", "--gate-time", "2min")
    [level] = result.report["levels"]
    assert (result.code, level["false_alarms"], level["reliable"]) == (0, 0, True), result
    assert level["found"] == level["slowed_gates"] == level["cleared"] >= 2
    assert level["ratio"] == pytest.approx(2, rel=0.2)
    assert "threshold: 60%" in result.out
    assert "skipped  s/b/cpu: not today" in result.out
    assert not (project.root / "results").exists()


def test_no_advice_without_evidence(project):
    project.write({"s.yaml": SUITE, "w.py": WORKLOADS})
    hurried = project.run("calibrate", "s.yaml", "--time", "1ms")
    assert (hurried.code, hurried.report["advice"]) == (3, None), hurried
    assert "raise --time" in hurried.out
    broken = project.write({"w.py": "def a(device): return None\nb = a"}).run("calibrate", "s.yaml")
    assert (broken.code, broken.out) == (3, ""), broken
    assert "s/a/cpu/plain failed" in broken.err
