"""What differs between Pythons, kernels and containers."""

import math
import multiprocessing
import os
import platform
import sys

import pytest

from torchtare.model import descriptors
from torchtare.process import cores
from torchtare.store import machine
from torchtare.worker.probes import resident


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "max 100000"}, math.inf),
        ({"cpu.max": "150000 100000"}, 1.5),
        ({"pod/cpu.max": "200000 100000", "pod/job/cpu.max": "400000 100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, math.inf),
    ],
)
def test_the_tightest_quota_of_a_container_counts(tmp_path, files, expected):
    paths = {"proc/self/cgroup": "0::/pod/job\n"} | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in paths.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cores.quota(tmp_path) == expected


def test_no_more_cores_are_used_than_the_quota_keeps_busy(monkeypatch):
    monkeypatch.setattr(cores, "quota", lambda: 1.5)
    with cores.claim(2) as claimed, cores.borrow(claimed, [], 2) as lanes:
        assert (cores.available(), len(claimed) <= 1, len(lanes) <= 1) == (1, True, True)


def test_arm_processors_are_told_apart(tmp_path):
    (tmp_path / "cpuinfo").write_text("processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd0c\n\n" * 2)
    assert machine.arm_model(tmp_path / "cpuinfo") == f"{platform.machine()} 0x41 0xd0c"


def test_a_descriptor_passes_with_no_acknowledgement_while_answers_wait_unread():
    ours, theirs = multiprocessing.Pipe()
    read, write = os.pipe()
    theirs.send("an unread answer")
    descriptors.send(ours, write)
    os.write(descriptors.receive(theirs), b"!")
    assert (os.read(read, 1), ours.recv(), ours.poll()) == (b"!", "an unread answer", False)


def test_macos_counts_peak_memory_in_bytes(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    in_kilobytes = resident.peak()
    monkeypatch.setattr(sys, "platform", "darwin")
    assert in_kilobytes / resident.peak() == pytest.approx(1024, rel=0.01)
