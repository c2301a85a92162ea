"""Which cores a run takes, and which workloads may run beside themselves."""

import subprocess
import sys

import pytest

from torchtare.process import cores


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
    with cores.claim(1) as own, cores.borrow(own, [], 4) as borrowed:
        assert borrowed == [3, 0]


def test_a_core_that_is_taken_is_not_lent_and_nor_is_its_hyperthread(machine):
    with cores.claim(1) as own, cores.borrow(own, own, 4) as borrowed:
        assert borrowed == [0]


def test_a_loan_gives_way_to_another_run(machine):
    with cores.claim(2) as own:
        with cores.borrow(own, [], 2) as borrowed, cores.borrow(own, [], 2) as again:
            assert (borrowed, again) == ([3, 0], [3, 1])
            other_run = cores.claim(2)
            assert other_run.__enter__() == [1, 0]
        with cores.borrow(own, [], 2) as borrowed:
            assert borrowed == [3]
        other_run.__exit__(None, None, None)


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
