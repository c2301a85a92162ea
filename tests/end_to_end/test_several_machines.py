"""Jobs under torchrun, on two hosts that share no network, clock or project folder."""

import time

import pytest

import hosts
from projects import REPOSITORY, eventually

pytestmark = pytest.mark.all_cores

LIBRARY = """
    import os, pathlib, socket, time
    import torch
    from torch import distributed

    def step():
        time.sleep(0.02 * ({more} if socket.gethostname() == "host1" else 1))
        total = torch.ones(())
        distributed.all_reduce(total)
        assert total == int(os.environ["WORLD_SIZE"]) > 1
        pathlib.Path(os.environ["TMPDIR"], "stepped").touch()
"""
SUITE = "cases: [{name: a, workload: 'w.py:work', ranks: all, threshold: 15%}]"
GATE = "gate", "s.yaml", "--base", "HEAD", "--horizon", "0"


@pytest.fixture
def both(tmp_path):
    with hosts.two(tmp_path) as made:
        workloads = "import shop\ndef work(device):\n    return shop.step\n"
        made[0].write({"s.yaml": SUITE, "w.py": workloads, "shop.py": LIBRARY.format(more=1)}).commit()
        hosts.copy(made)
        yield made
        assert eventually(lambda: not any(host.processes() for host in made), 10)


@pytest.mark.slow
def test_more_work_on_one_host_fails_the_gate_everywhere_and_that_host_is_named(both):
    for host in both:
        host.write({"shop.py": LIBRARY.format(more=1.3)})
    first, second = hosts.run(both, *GATE)
    assert (first.code, second.code) == ([1], [1]), (first, second)
    [row] = first.rows.values()
    assert (row["verdict"], row["straggler"]["rank"], row["straggler"]["machine"]) == ("slower", 1, "host1")
    assert "rank 1 on host1 is a straggler" in first.out
    assert (row["causes"][0]["name"], row["causes"][0]["file"]) == ("step", "shop.py")
    assert (second.out, second.report, (both[1].root / "results").exists()) == ("", None, False)


@pytest.mark.slow
def test_hosts_whose_code_or_suite_differ_are_refused_before_any_step(both):
    both[1].write({"helper.py": "", "s.yaml": SUITE.replace("15%", "16%")})
    first, second = hosts.run(both, *GATE)
    assert (first.code, second.code) == ([2], [2]), (first, second)
    assert all(f"on rank 1 (host1): the digest of the {what}" in first.err for what in ("head's code", "suites"))
    assert not any((host.folder / "tmp/stepped").exists() for host in both)


@pytest.mark.slow
def test_a_host_that_cannot_read_the_suite_is_named(both):
    (both[1].root / "s.yaml").unlink()
    first, second = hosts.run(both, *GATE)
    assert (first.code, second.code, "on rank 1 (host1): " in first.err) == ([2], [2], True), (first, second)


@pytest.mark.slow
def test_identical_sides_pass_with_two_ranks_on_each_host_and_through_the_horizon(both):
    first, second = hosts.run(both, *GATE[:-1], "30", "--threshold", "60%", ranks=2)
    assert (first.code, second.code) == ([0, 0], [0, 0]), (first, second)
    assert (first.column("verdict"), "4 ranks on 2 machines" in first.out) == ({"s/a/cpu/plain": "same"}, True)


@pytest.mark.slow
@pytest.mark.parametrize("mishap", ["cut", "death"])
def test_a_lost_host_ends_the_run_with_exit_3(both, mishap):
    started = [host.launch(both, *GATE) for host in both]
    assert eventually((both[1].folder / "tmp/stepped").exists)
    if mishap == "cut":
        both[1].cut_off()
    else:
        [agent] = (each for each in both[1].processes() if each.info["cmdline"][1:3] == ["-m", "torchtare"])
        agent.kill()
    began = time.monotonic()
    first, second = (host.result(process) for host, process in zip(both, started, strict=True))
    assert (first.code, second.code) == ([3], [3 if mishap == "cut" else 137]), (first, second)
    assert first.report["outcome"] == "error"
    assert "rank 1 (host1) has stopped answering" in first.out + first.err, first
    assert time.monotonic() - began < 120  # The limit is 30 s of silence.


@pytest.mark.slow
def test_the_built_in_features_fire_across_hosts(both):
    first, second = hosts.run(both, "run", REPOSITORY / "suites/job.yaml", "--horizon", "0", "--threshold", "300%")
    assert (first.code, second.code) == ([0], [0]), (first, second)
    fired = {row["feature"] for row in first.rows.values() if row["state"] == "active" and row["events"] > 0}
    assert fired == {"fsdp_prefetch", "pipeline_log"}


@pytest.mark.slow
def test_a_second_command_under_one_torchrun_runs(both):
    first, second = hosts.run(both, "run", "s.yaml", "--horizon", "0", times=2)
    assert (first.code, second.code, first.out.count("PASS")) == ([0], [0], 2), (first, second)
