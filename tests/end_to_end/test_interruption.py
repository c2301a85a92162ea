import signal

import psutil
import pytest

from projects import eventually
from torchtare.commands import report
from torchtare.spec.loading import Request
from torchtare.store import record

WORKLOADS = """
    import os, pathlib, subprocess, time
    import psutil

    def quick(device):
        return int

    def is_frozen(process):
        try:
            return process.status() == "stopped" and bool(process.children())
        except psutil.NoSuchProcess:
            return False

    def stuck(device):
        subprocess.Popen(["sleep", "600"])
        subprocess.run("sleep 600 &", shell=True, start_new_session=True)  # This one is a daemon.
        parent = psutil.Process().parent()
        if any(map(is_frozen, parent.children())):  # It is the other side of this pair.
            root = pathlib.Path(os.environ["TORCHTARE_TEST_PROJECT"])
            (root / "parent").write_text(str(parent.pid))
            (root / "stuck").touch()
            time.sleep(600)
        return int
"""
SUITE = "cases: [{name: quick, workload: 'w.py:quick'}, {name: stuck, workload: 'w.py:stuck'}]"
STATUSES = {"s/quick/cpu/plain": "ok", "s/stuck/cpu/plain": "failed"}


def stuck_gate(project, tmp_path):
    project.write({"s.yaml": SUITE, "w.py": WORKLOADS}).commit()
    (tmp_path / "tmp").mkdir()
    process = project.start("gate", "s.yaml", "--base", "main", "--all", env={"TMPDIR": str(tmp_path / "tmp")})
    assert eventually((project.root / "stuck").exists)
    assert "stopped" in {each.status() for each in project.processes()}
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_finished_rows_and_leaves_nothing_behind(project, tmp_path, number):
    process = stuck_gate(project, tmp_path)
    process.send_signal(number)
    result = project.finish(process)
    assert (result.code, result.column("status")) == (3, STATUSES)
    [path] = (project.root / "results" / "runs").iterdir()
    assert record.load(path).errors == ["the run was interrupted"]
    assert eventually(lambda: not project.processes())
    assert [path for path in (tmp_path / "tmp").iterdir() if path.is_dir()] == []


def test_a_killed_controller_leaves_its_finished_rows_and_no_process(project, tmp_path):
    process = stuck_gate(project, tmp_path)
    process.kill()
    assert project.finish(process).report is None
    assert eventually(lambda: not project.processes())
    [path] = (project.root / "results" / "runs").iterdir()
    assert {row.id: row.status for row in record.load(path).rows} == STATUSES
    report.publish(Request(), print)
    page = (project.root / "results" / "html" / "run.html").read_text("utf-8")
    assert [words for words in ("ERROR", "had not finished", "s/quick/cpu/plain") if words not in page] == []
    assert len(list((tmp_path / "tmp").glob("torchtare-*/*.lock"))) == 1
    assert project.run("list", "s.yaml", env={"TMPDIR": str(tmp_path / "tmp")}).code == 0
    assert [path for path in (tmp_path / "tmp").iterdir() if path.is_dir()] == []


@pytest.mark.parametrize("victim", ["parent", pytest.param("keeper", marks=pytest.mark.slow)])
def test_a_killed_parent_is_the_reason_and_leaves_no_process(project, tmp_path, victim):
    process = stuck_gate(project, tmp_path)
    parent = psutil.Process(int((project.root / "parent").read_text()))
    (parent if victim == "parent" else parent.parent()).kill()
    result = project.finish(process)
    assert (result.code, result.column("status")) == (3, STATUSES), result
    assert "forks the workers was killed by SIGKILL" in result.rows["s/stuck/cpu/plain"]["reason"]
    assert "--accept" not in result.out
    assert eventually(lambda: not project.processes())


def test_a_build_dies_with_the_controller_and_no_earlier_output_is_left(project, tmp_path):
    config = "build: setsid sleep 600 & touch building; sleep 600"
    project.write({"s.yaml": SUITE, "w.py": WORKLOADS, "c.yaml": config, "earlier.json": '{"outcome": "pass"}'})
    process = project.start(
        "run", "s.yaml", "--config", "c.yaml", "--json", "earlier.json", env={"TMPDIR": str(tmp_path)}
    )
    assert eventually((project.root / "building").exists)
    process.kill()
    project.finish(process)
    assert not (project.root / "earlier.json").exists()
    assert eventually(lambda: not project.processes())
