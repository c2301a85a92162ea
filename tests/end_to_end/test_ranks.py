"""Real ranks on gloo."""

import pytest

pytestmark = pytest.mark.all_cores

LIBRARY = """
    import time
    import torch
    from torch import distributed

    def step():
        time.sleep({seconds}[distributed.get_rank()])
        total = torch.ones(())
        distributed.all_reduce(total)
        return total
"""
WORKLOADS = """
    import itertools, os, signal, time
    import psutil, torch
    from torch import distributed
    import shop

    def work(device):
        return shop.step

    def broken(device, how):
        steps = itertools.count()

        def step():
            if distributed.get_rank() == 1 and next(steps) == 5:
                {"kill": lambda: signal.raise_signal(9), "raise": lambda: 1 / 0, "hang": lambda: time.sleep(99)}[how]()
            shop.step()

        return step

    def inspected(device):
        assert (os.environ["RANK"], os.environ["WORLD_SIZE"]) == (str(distributed.get_rank()), "3")
        assert shop.step() == 3
        assert {each.laddr.ip for each in psutil.Process().net_connections()} <= {"127.0.0.1", "::1"}
        return shop.step

    def changed_on_one_rank(device, state):
        return lambda: torch.tensor(distributed.get_rank() * (state == "active")) + 1
"""


def write(project, case, seconds=(0.002, 0.002, 0.002)):
    suite = f"cases: [{{name: a, threshold: 50%, {case}}}]"
    return project.write({"s.yaml": suite, "w.py": WORKLOADS, "shop.py": LIBRARY.format(seconds=seconds)})


def test_one_slow_rank_fails_the_gate_and_is_named(project):
    write(project, "workload: 'w.py:work', ranks: 2").commit()
    write(project, "workload: 'w.py:work', ranks: 2", seconds=(0.002, 0.02))
    result = project.run("gate", "s.yaml", "--base", "HEAD")
    [row] = result.rows.values()
    assert (result.code, row["verdict"], row["straggler"]["rank"]) == (1, "slower", 1), result
    assert "rank 1 is a straggler" in result.out
    assert (row["causes"][0]["name"], row["causes"][0]["file"]) == ("step", "shop.py")


@pytest.mark.slow
def test_identical_sides_pass_on_loopback_with_turns_of_a_set_length(project):
    write(project, "workload: 'w.py:inspected', ranks: 3, slice: 50ms").commit()
    result = project.run("gate", "s.yaml", "--base", "HEAD", "--threshold", "200%", "--all")
    [row] = result.rows.values()
    assert (result.code, row["verdict"]) == (0, "same"), result


def test_a_rank_that_breaks_ends_its_group(project):
    case = "workload: 'w.py:broken', params: {how: [kill, raise, hang]}, ranks: 2, timeout: 6s"
    result = write(project, case).run("run", "s.yaml")
    killed, raised, hung = result.column("reason").values()
    assert result.code == 3
    assert "rank 1: the worker was killed by SIGKILL" in killed
    assert raised.startswith("rank 1: Traceback")
    assert raised.endswith("division by zero")
    assert all(words in hung for words in ("timeout of 6 s", "rank 0:", "in all_reduce", "rank 1:", "in step"))


@pytest.mark.slow
def test_every_ranks_output_is_compared(project):
    result = write(project, "workload: 'w.py:changed_on_one_rank', ranks: 2, features: profiler").run("run", "s.yaml")
    assert result.code == 3
    assert "rank 1's output" in result.out


@pytest.mark.slow
def test_calibrating_adds_the_same_steps_on_every_rank(project):
    write(project, "workload: 'w.py:work', ranks: 2, timeout: 20s")
    result = project.run("calibrate", "s.yaml", "--threshold", "90%", "--runs", "1", "--gate-time", "1min")
    assert result.code == 0, result


@pytest.mark.slow
def test_the_record_that_torch_keeps_of_collectives_is_not_taken_for_a_leak(project):
    result = write(project, "workload: 'w.py:work', ranks: 2").run("run", "s.yaml")
    [row] = result.rows.values()
    assert (row["memory"]["per_step"], row["warnings"]) == (0, []), result
