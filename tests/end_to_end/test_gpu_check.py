"""A rehearsal of the GPU check on the simulated device, which has no NCCL."""

import json
import os
import subprocess
import sys

import pytest

from projects import REPOSITORY


@pytest.mark.slow
def test_a_check_that_fails_does_not_stop_the_next(tmp_path):
    simulated = {"PYTHONPATH": str(REPOSITORY / "tests/simulated_gpu"), "SIMULATED_GPU": str(tmp_path)}
    command = [sys.executable, "-m", "gpu_check", "nccl", "kernel_time", "--out", tmp_path]
    done = subprocess.run(command, env=os.environ | simulated, capture_output=True, text=True)
    results = [json.loads(line) for line in (tmp_path / "checks.jsonl").read_text().splitlines()]
    assert (done.returncode, [each["outcome"] for each in results]) == (1, ["FAILED", "held"]), done.stdout
