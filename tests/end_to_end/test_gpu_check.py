"""A rehearsal of the GPU check on the simulated device, which has no NCCL."""

import json
import os
import subprocess
import sys

import pytest

from gpu_check import checks
from projects import REPOSITORY


def test_each_feature_has_a_check_that_selects_one_row(project):
    rows = project.run("list", "cuda").out.split()
    selected = [row for part in checks.FEATURES.values() for row in rows if f"/{part}/cuda/active" in row]
    assert len(selected) == len(checks.FEATURES)
    assert {row.split("/")[-3] for row in selected} == {row.split("/")[-3] for row in rows if row.endswith("/active")}


@pytest.mark.slow
def test_a_check_that_fails_does_not_stop_the_next(tmp_path):
    simulated = {"PYTHONPATH": str(REPOSITORY / "tests/simulated_gpu"), "SIMULATED_GPU": str(tmp_path)}
    command = [sys.executable, "-m", "gpu_check", "nccl", "kernel_time", "--out", tmp_path]
    done = subprocess.run(command, env=os.environ | simulated, capture_output=True, text=True)
    results = [json.loads(line) for line in (tmp_path / "checks.jsonl").read_text().splitlines()]
    assert (done.returncode, [each["outcome"] for each in results]) == (1, ["FAILED", "held"]), done.stdout
