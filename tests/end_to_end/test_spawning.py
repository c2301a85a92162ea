"""Workers that are interpreters of their own, on a system with no pinning and no scheduler's account."""

import pytest

LIKE_A_MAC = """
    import os, resource
    for name in ("sched_getaffinity", "sched_setaffinity", "waitid"):
        vars(os).pop(name, None)
    vars(resource).pop("RUSAGE_THREAD", None)
    STARTED_IN = os.getpid()
"""
WORKLOADS = """
    import os, signal, time
    import sitecustomize, shop

    def work(device):
        assert sitecustomize.STARTED_IN == os.getpid(), "this breaks in a fork"
        return lambda: time.sleep(shop.seconds)

    def crash(device):
        return lambda: signal.raise_signal(signal.SIGSEGV)
"""


def write(project, case, seconds=0.002):
    files = {"site/sitecustomize.py": LIKE_A_MAC, "w.py": WORKLOADS, "shop.py": f"{seconds=}"}
    config = "{suites: s.yaml, start_method: spawn, threshold: 100%}"
    return project.write({**files, "s.yaml": f"cases: [{{name: a, {case}}}]", "torchtare.conf.yaml": config})


def run(project, *args):
    return project.run(*args, env={"PYTHONPATH": str(project.root / "site")})


@pytest.mark.slow
def test_a_workload_that_breaks_in_a_fork_is_measured_through_its_exit(project):
    result = run(write(project, "workload: 'w.py:work'"), "run", "--horizon", "20")
    [row] = result.rows.values()
    assert (result.code, row["horizon"]["steps"], row["seconds"] > 0.002) == (0, 20, True), result


def test_a_crash_is_named(project):
    result = run(write(project, "workload: 'w.py:crash'"), "run")
    assert (result.code, "the worker was killed by SIGSEGV" in result.out) == (3, True), result


@pytest.mark.slow
def test_a_slowdown_fails_the_gate_and_is_explained(project):
    write(project, "workload: 'w.py:work'").commit()
    result = run(write(project, "workload: 'w.py:work'", 0.02), "gate", "--base", "HEAD")
    [row] = result.rows.values()
    assert (result.code, row["verdict"], row["causes"][0]["file"]) == (1, "slower", "w.py"), result
