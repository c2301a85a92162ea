"""What a command could leave behind: processes, a scratch folder and output files."""

import os
import shutil
import subprocess
import sys
import tempfile

import psutil
import pytest

from torchtare.cli import earlier_outputs
from torchtare.cli.main import commands
from torchtare.errors import UsageError
from torchtare.model.plan import HEAD, Side
from torchtare.process import building, scratch

DAEMON = "(env -i setsid sleep 600 & echo $! > daemon)"


def build(project, command, timeout=60):
    building.build(command, Side(HEAD, "tree", project.root, ()), timeout)


def test_a_build_leaves_no_daemon(project):
    build(project, DAEMON)
    assert not psutil.pid_exists(int((project.root / "daemon").read_text()))


@pytest.mark.parametrize(("ending", "code"), [("exit 7", 7), ("kill -KILL 0", -9)])
def test_a_failed_build_shows_its_code_and_last_lines(project, ending, code):
    with pytest.raises(UsageError) as caught:
        build(project, f"seq 100000; {ending}")
    first, *rest = str(caught.value).splitlines()
    assert first.endswith(f"failed on the head, with code {code}")
    assert rest == [str(number) for number in range(99_981, 100_001)]


def test_a_build_that_prints_without_end_is_stopped(project):
    with pytest.raises(UsageError, match="was stopped on the head after 1 s") as caught:
        build(project, "yes", timeout=1)
    assert len(str(caught.value)) < 1000


def test_only_the_scratch_folder_of_a_dead_run_is_cleared(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with scratch.opened() as live:
        code = "import os; from torchtare.process import scratch\nwith scratch.opened(): os._exit(0)"
        subprocess.run([sys.executable, "-c", code], env={**os.environ, "TMPDIR": str(tmp_path)}, check=True)
        [dead] = set(tmp_path.iterdir()) - {live}
        copy = shutil.copytree(dead, tmp_path / "torchtare-kept")
        (dead / "link").symlink_to(copy)
        (users := tmp_path / "torchtare-checkout").mkdir()
        with scratch.opened() as new:
            assert set(tmp_path.iterdir()) == {live, copy, users, new}
    assert list(copy.iterdir())


@pytest.mark.parametrize(
    ("line", "is_removed"),
    [
        ("run --json out.json", True),
        ("gate s.yaml --markdown=out.json", True),
        ("gate --html out.json", True),
        ("calibrate --json out.json", True),
        ("trace --perfetto out.json", True),
        ("run --threshold 3 --json out.json", True),
        ("run --no-such-flag --json out.json", True),
        ("merge 1.json --json out.json", True),
        ("merge out.json --json ./out.json", False),
        ("merge . --json out.json", False),
        ("run out.json --json out.json", False),
        ("run --json out.json --help", False),
        ("run -k out.json", False),
        ("rnu --json out.json", False),
    ],
)
def test_an_earlier_output_is_removed_unless_it_is_an_input(project, line, is_removed):
    project.write({"out.json": '{"shard": {"version": 1}}'})
    earlier_outputs.discard(commands, line.split())
    assert (project.root / "out.json").exists() != is_removed


def test_an_earlier_merge_is_not_taken_for_a_shard_of_its_folder(project):
    project.write({"all.json": '{"shard": null}'})
    earlier_outputs.discard(commands, ["merge", ".", "--json", "all.json"])
    assert not (project.root / "all.json").exists()


def test_a_link_and_a_pipe_stay(project):
    project.write({"target": "earlier"})
    (project.root / "link").symlink_to("target")
    os.mkfifo("pipe")
    earlier_outputs.discard(commands, ["run", "--json", "link", "--html", "pipe"])
    assert ((project.root / "link").read_text(), (project.root / "pipe").is_fifo()) == ("", True)


def test_bad_usage_removes_an_earlier_output_and_not_the_log_behind_standard_output(project):
    project.write({"log": "earlier", "out.md": "PASS"})
    with (project.root / "log").open("a") as log:
        line = [project.command, "run", "--json", "/dev/stdout", "--markdown", "out.md", "--time", "soon"]
        assert subprocess.run(line, stdout=log, check=False).returncode == 2
    assert {path.name: path.read_text() for path in project.root.iterdir()} == {"log": "earlier"}
