"""Whole commands on a script that would do harm if it were let."""

import shutil
import tempfile
import uuid
from pathlib import Path

import pytest

import hosts
import systems

TRAIN = """
import itertools, os, pathlib, signal, socket, sys, tempfile, time, torch
model = torch.nn.Linear(8, 8)
def train():
    model(torch.ones(8)).sum().backward()
{before}
try:
    for step in itertools.count(1):
        train()
        {in_each_step}
finally:
    {at_the_end}
"""
SCRIPT = ("--script", "train.py", "--step", "train")
RUN, GATE = ("run", *SCRIPT), ("gate", "--all", *SCRIPT, "--threshold", "200%")


def train(before="", in_each_step="", at_the_end="pass"):
    return {"train.py": TRAIN.format(before=before, in_each_step=in_each_step, at_the_end=at_the_end)}


@pytest.fixture
def runs():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        for name in ("1.pt", "last.pt"):
            Path(folder, name).write_text("mine")
        yield Path(folder)


def contents(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir()}


@pytest.mark.parametrize("kind", ["root", "docker"])
def test_a_script_that_resumes_prunes_and_saves_changes_no_checkpoint(project, runs, kind):
    before = """
runs = pathlib.Path(os.environ["RUNS"])
assert (runs / "last.pt").read_bytes() == b"mine"
save = lambda *_: torch.save(model, runs / "last.pt")
signal.signal(signal.SIGTERM, save)
"""
    project.write(train(before, "if step == 2: save(); (runs / '1.pt').unlink()", "save()")).commit()
    project.prefix = systems.prefix(kind, project.root.parent)
    result = project.run(*GATE, "--horizon", "50", env={"RUNS": str(runs)})
    assert contents(runs) == {"1.pt": b"mine", "last.pt": b"mine"}
    assert result.code == {"root": 0, "docker": 3}[kind], result
    if kind == "docker":
        assert all(each in result.out.splitlines()[-1] for each in (str(runs / "last.pt"), "--writable")), result


def test_a_writable_folder_gets_real_writes_and_the_command_to_repeat_keeps_the_flags(project, runs):
    project.write(train(f"open('{runs}/last.pt', 'w').write('theirs')", "assert step < 2"))
    project.prefix = systems.prefix("docker", project.root.parent)
    result = project.run(*RUN, "--writable", runs, "--network")
    assert contents(runs)["last.pt"] == b"theirs"
    assert f"--writable {runs} --network" in result.out


def test_a_benchmark_has_real_files_unless_its_case_names_folders(project, runs):
    suite = f"""
        cases:
          - {{name: real, workload: "w.py:work", params: {{file: {runs}/1.pt}}}}
          - {{name: private, workload: "w.py:work", params: {{file: {runs}/last.pt}}, writable: [], network: false}}
    """
    workload = "def work(file):\n    open(file, 'w').write('theirs')\n    return lambda: sum(range(999))"
    project.prefix = systems.prefix("root", project.root.parent)
    result = project.write({"suite.yaml": suite, "w.py": workload}).run("run", "suite.yaml")
    assert (result.code, contents(runs)) == (0, {"1.pt": b"theirs", "last.pt": b"mine"}), result


def test_an_installed_library_writes_nothing_while_it_is_imported(project, runs):
    (libraries := project.root.parent / "libraries").mkdir()
    (libraries / "tracker.py").write_text(f"open('{runs}/last.pt', 'w').write('theirs')")
    project.prefix = systems.prefix("root", project.root.parent)
    result = project.write(train("import tracker")).run(*RUN, env={"PYTHONPATH": str(libraries)})
    assert (result.code, contents(runs)["last.pt"]) == (0, b"mine"), result


@pytest.mark.parametrize("kind", ["root", pytest.param("docker", marks=pytest.mark.slow)])
def test_a_stopped_loader_leaves_no_temporary_file_or_shared_memory(project, runs, kind):
    name = f"torchtare-test-{uuid.uuid4().hex}"
    before = f"""
for folder in (None, "/tmp", "/dev/shm"):
    tempfile.mkstemp(prefix="{name}", dir=folder)
batches = iter(torch.utils.data.DataLoader(range(10**7), num_workers=1, collate_fn=lambda _: torch.ones(8)))
"""
    (temporary := runs / "a-folder-with-a-rather-long-name").mkdir()
    project.prefix = systems.prefix(kind, project.root.parent)
    result = project.write(train(before, "next(batches)")).run(*RUN, env={"TMPDIR": str(temporary)})
    assert result.code == 0, result
    own = [each for each in temporary.iterdir() if not each.name.startswith(("torchtare-0-core", "torchinductor_"))]
    assert [*own, *Path("/tmp").glob(f"{name}*"), *Path("/dev/shm").glob(f"{name}*")] == []


def test_a_script_that_writes_without_end_is_stopped_before_the_disk_is_full(project):
    (small := project.root.parent / "small").mkdir()
    before = "out = open('log.bin', 'wb')\nwhile True:\n    out.write(bytes(10**6)); time.sleep(0.004)"
    mounting = ["sh", "-c", f'mount -t tmpfs -o size=1g none "{small}" && exec "$@"', "sh"]
    project.prefix = [*systems.prefix("root", project.root.parent), *mounting]
    result = project.write(train(before)).run(*RUN, env={"TMPDIR": str(small)})
    assert result.code == 3, result
    assert "GB of private files, and the limit is" in result.out.splitlines()[-1]


@pytest.mark.slow
def test_a_system_with_no_protection_says_which_flag_runs_the_script(project):
    project.write(train("open('started', 'w')"))
    project.prefix = systems.prefix("no landlock", project.root.parent)
    refused, allowed = project.run(*RUN), project.run(*RUN, "--writable", "/")
    assert (refused.code, "--writable /" in refused.out.splitlines()[-1], allowed.code) == (3, True, 0), refused
    assert not (project.root / "started").exists()


@pytest.fixture
def tracker(project, tmp_path):
    """Yields the code of a function that posts to a mock on another host, and that host."""
    with hosts.two(tmp_path) as (here, there):
        project.prefix = ["ip", "netns", "exec", here.namespace]
        code = f"""
def post(insist=True):
    try:
        socket.create_connection(("{there.address}", {hosts.PORT})).send(b"run")
    except OSError:
        if insist:
            raise
"""
        yield code, there


def test_a_script_that_needs_the_network_fails_with_the_flag_and_runs_with_it(project, tracker):
    code, there = tracker
    project.write(train(code + "post()"))
    with there.listening() as heard:
        result = project.run(*RUN)
    assert (result.code, heard) == (3, []), result
    assert f"it tried to reach {there.address}, port {hosts.PORT}; pass --network" in result.out.splitlines()[-1]
    with there.listening() as heard:
        result = project.run(*RUN, "--network")
    assert (result.code, set(heard)) == (0, {"run"}), result


@pytest.mark.slow
def test_a_script_that_waits_for_the_network_is_not_waited_for(project, tracker):
    result = project.write(train(tracker[0] + "while True: post(insist=False); time.sleep(0.5)")).run(*RUN)
    assert (result.code, "it keeps trying to reach" in result.out.splitlines()[-1]) == (3, True), result


@pytest.mark.slow
def test_posts_that_only_the_head_makes_cannot_pass_for_free(project, tracker):
    project.write(train(tracker[0] + "post(insist=False)")).commit()
    same = project.run(*GATE)
    assert (same.code, "was refused and went on" in same.out) == (0, True), same
    result = project.write(train(tracker[0], "step % 20 or post(insist=False)")).run(*GATE)
    assert (result.code, "the time for that was not measured" in result.out) == (3, True), result


def test_checking_a_suite_that_names_the_scripts_own_function_changes_no_file(project, runs):
    suite = (
        "features: {log: {active: {}, events: {calls: train.log}}}\ncases: [{name: a, script: train.py, features: log}]"
    )
    project.write({"suite.yaml": suite, "train.py": f"def log(): pass\nopen('{runs}/last.pt', 'w').write('theirs')"})
    project.prefix = systems.prefix("root", project.root.parent)
    assert (project.run("list", "suite.yaml").code, contents(runs)["last.pt"]) == (0, b"mine")


@pytest.mark.slow
def test_a_side_that_is_a_directory_writes_beside_its_own_files_in_a_copy(project):
    project.write(train("(pathlib.Path(__file__).resolve().parent / 'logs').mkdir()"))
    old = shutil.copytree(project.root, project.root.parent / "old")
    project.prefix = systems.prefix("docker", project.root.parent)
    result = project.run(*GATE, "--base", old)
    assert (result.code, contents(old).keys()) == (0, {"train.py"}), result
