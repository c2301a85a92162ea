"""Which cores a run takes, and which workloads may run beside themselves."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

import builders
from torchtare.model.jobs import Loaded
from torchtare.model.samples import Measurement
from torchtare.process import cores
from torchtare.process.pool import WorkerPool
from torchtare.sampling import lanes
from torchtare.sampling.pacing import Pace
from torchtare.stats.intervals import Risk
from torchtare.stats.series import Series
from torchtare.verify.dry_run import DryRun, can_overlap


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Two cores of two hyperthreads each."""
    monkeypatch.setattr(cores.tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(cores.psutil, "cpu_percent", lambda **_: [])
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: {0, 1, 2, 3})
    monkeypatch.setattr(cores, "_physical", lambda core: core // 2)


def test_two_runs_take_different_cores(machine):
    with cores.claim(1) as first, cores.claim(1) as second:
        assert len({*first, *second}) == 2


def test_a_lane_is_never_a_hyperthread_of_another(machine):
    with cores.claim(1) as own, cores.borrow(own, 3) as borrowed:
        assert borrowed == [3, 0]


def test_a_loan_gives_way_to_another_run(machine):
    with cores.claim(2) as own:
        with cores.borrow(own, 1) as borrowed, cores.borrow(own, 1) as again:
            assert (borrowed, again) == ([3, 0], [3, 1])
            other_run = cores.claim(2)
            assert other_run.__enter__() == [1, 0]
        with cores.borrow(own, 1) as borrowed:
            assert borrowed == [3]
        other_run.__exit__(None, None, None)


QUIET = DryRun(
    None, Pace(3, 0.001, alone=True, start_up=1), 0, 0, Loaded({}, {}, {}, False, 1, 1 << 20), {}, [], True, False
)


@pytest.mark.parametrize(
    "change",
    [
        {"only_computes": False},
        {"used_io": True},
        {"loaded": replace(QUIET.loaded, memory=1 << 30)},
        {"pace": replace(QUIET.pace, start_up=30)},
    ],
)
def test_one_unfit_process_keeps_its_replicate_to_itself(change):
    assert can_overlap([QUIET, QUIET], timeout=120)
    assert not can_overlap([QUIET, replace(QUIET, **change)], timeout=120)
    assert not can_overlap([QUIET], timeout=120)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import fractions, inspect; inspect.getsource(fractions.Fraction)", False),
        ("import tempfile; tempfile.TemporaryDirectory().cleanup(); print()", False),
        ("from torchtare.worker.probes import outputs; outputs.save(1.5, 'kept', 0)", False),
        ("open('checkpoint', 'w').close()", True),
        ("import os; os.mkdir('runs')", True),
    ],
)
def test_a_file_by_name_is_noticed_and_an_import_is_not(tmp_path, code, expected):
    script = f"from torchtare.worker.probes.io_audit import Watch; watch = Watch(); {code}; print(watch.used_io)"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.split() == [str(expected)]


def test_each_lane_is_pinned_and_the_controller_is_not(tmp_path):
    everywhere = os.sched_getaffinity(0)
    wanted = [[core] for core in sorted(everywhere)[:2]]
    outcomes = lanes.side_by_side(lambda _: sorted(os.sched_getaffinity(0)), wanted, WorkerPool(tmp_path))
    assert [outcome.result() for outcome in outcomes] == wanted
    assert os.sched_getaffinity(0) == everywhere


def test_the_forks_of_one_pair_of_parents_count_once():
    forks = [
        builders.process(side, "plain", seconds)
        for side, seconds in [("base", 1), ("head", 2), ("base", 1), ("head", 4)]
    ]
    assert Series(builders.group(states=("plain",)), Measurement([forks]), Risk.of(0.99, 1)).changes("plain") == [3]
