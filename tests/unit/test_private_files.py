"""Both ways of keeping a script's files from the user's, each in a process of its own."""

import subprocess
import sys

import pytest

WRITES = """
import os, subprocess, sys
from torchtare.model.jobs import Folders
from torchtare.worker import private_files

own, project, outside, way = sys.argv[1:]
folders = Folders(own, private=(project,), named=(outside,))
private_files._LARGEST_FILE_TO_COPY = 100
if way == "overlay":
    if not private_files._can_overlay(folders):
        sys.exit(77)
    private_files.overlay(folders, "layers")
elif private_files._libc().syscall(private_files._CREATE_RULESET, None, 0, 1) < 1:
    sys.exit(77)
else:
    private_files.work_in_a_copy(folders)
assert open("../data.txt").read() == open("runs/last.pt").read() == "mine"
assert open("large.pt").read() == "mine" * 100
subprocess.run("echo theirs > runs/last.pt && mkdir logs", shell=True, check=True)
assert open("runs/last.pt").read() == "theirs\\n"
open(os.path.join(os.path.dirname(own), "answer"), "w").close()
for path in ("large.pt", "../data.txt", os.path.join(project, "new.txt"), *[outside + "/out.txt"] * (way == "overlay")):
    try:
        open(path, "w").close()
    except PermissionError:
        print("refused")
"""


@pytest.mark.parametrize(("way", "refusals"), [("overlay", 0), ("copy", 3)])
def test_a_process_reads_the_users_files_and_changes_none(tmp_path, way, refusals):
    project, own = tmp_path / "a, project: 1", tmp_path / "scratch" / "own"
    files = {"data.txt": "mine", "sub/runs/last.pt": "mine", "sub/large.pt": "mine" * 100}
    own.mkdir(parents=True)
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    command = [sys.executable, "-c", WRITES, own, project, tmp_path, way]
    done = subprocess.run(command, cwd=project / "sub", capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip(f"this system does not offer what the {way} needs")
    assert (done.returncode, done.stdout.split()) == (0, ["refused"] * refusals), done.stderr
    found = {str(path.relative_to(project)): path.read_text() for path in project.rglob("*") if path.is_file()}
    assert found == files
    assert sorted(path.name for path in tmp_path.iterdir()) == [project.name, "scratch"]
    assert (own.parent / "answer").exists()


def test_only_a_write_outside_the_private_folders_could_disturb_another_process(tmp_path):
    (tmp_path / "own").mkdir()
    code = """
import os
from torchtare.worker.probes.io_audit import Watch
watch = Watch([os.path.abspath("own")])
for path in ("own/log", os.devnull, "owned"):
    open(path, "w").close()
    print(watch.used_io)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["False", "False", "True"]
