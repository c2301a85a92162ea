import signal

import pytest

from projects import eventually
from torchtare.store import record

WORKLOADS = """
    import os, subprocess, time

    def quick(device):
        return int

    def stuck(device):
        subprocess.Popen(["sleep", "600"])
        with open("starts", "a") as file:
            file.write("x")
            starts = file.tell()
        if starts == 4:  # Both sides are verified, and the other side of this pair is frozen.
            open("stuck", "w").close()
            time.sleep(600)
        return int
"""
SUITE = "cases: [{name: quick, workload: 'w.py:quick'}, {name: stuck, workload: 'w.py:stuck'}]"


def stuck_gate(project, tmp_path):
    project.write({"s.yaml": SUITE, "w.py": WORKLOADS}).commit()
    (tmp_path / "tmp").mkdir()
    process = project.start("gate", "s.yaml", "--base", "main", env={"TMPDIR": str(tmp_path / "tmp")})
    assert eventually((project.root / "stuck").exists)
    assert "stopped" in {each.status() for each in project.processes()}
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_finished_rows_and_leaves_nothing_behind(project, tmp_path, number):
    process = stuck_gate(project, tmp_path)
    process.send_signal(number)
    result = project.finish(process)
    assert (result.code, result.column("status")) == (
        3,
        {"s/quick/cpu/plain": "ok", "s/stuck/cpu/plain": "failed"},
    )
    [path] = (project.root / "results" / "runs").iterdir()
    assert record.load(path).errors == ["the run was interrupted"]
    assert eventually(lambda: not project.processes())
    assert [path for path in (tmp_path / "tmp").iterdir() if path.is_dir()] == []


def test_workers_die_with_a_killed_controller(project, tmp_path):
    process = stuck_gate(project, tmp_path)
    process.kill()
    assert project.finish(process).report is None
    assert eventually(lambda: not project.processes())
