"""A program under the guard, on each kind of system, with no torch and no controller."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import textwrap
import uuid
from pathlib import Path

import pytest

import hosts
import systems
from projects import REPOSITORY
from torchtare.model.jobs import Sandbox
from torchtare.sandbox import layout
from torchtare.sides import sandboxes

pytestmark = pytest.mark.thorough

START = """
import errno, os, shutil, socket, subprocess, sys, tempfile
from pathlib import Path
from torchtare.sandbox import private_files
private_files.start()
private_files.enter(())
sys.path.insert(0, sys.argv[1] + "/project")
top = Path(sys.argv[1])
"""
LARGE = "mine" * (5 << 20)
FILES = {
    **dict.fromkeys(["runs/last.pt", "runs/old/1.pt", "home/notes", "volume/rows.txt", "project/sub/small.pt"], "mine"),
    "project/sub/large.pt": LARGE,
    "project/.hidden/state": "mine",
    "cache/kept": "mine",
    "tmp/users": "mine",
    "project/paths.py": "import pathlib\nBESIDE = pathlib.Path(__file__).resolve().parent / 'beside.txt'",
}
EVERY_WAY = ["root", "user", "docker"]


class Machine:
    def __init__(self, top):
        self.top, self.scratch = top, top / "tmp" / "scratch"
        for name, text in FILES.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(text)
        self.scratch.mkdir()
        (top / "project/data").mkdir()
        (top / "project/linked").symlink_to(top / "runs")

    def files(self):
        paths = (each for each in self.top.rglob("*") if not each.is_relative_to(self.scratch))
        return {str(each): each.is_file() and (each.read_bytes(), each.stat().st_mode) for each in paths}

    def run(self, kind, code, *, writable=("cache",), network=False, before=(), check=True):
        rules = Sandbox([str(self.top / each) for each in writable], network, str(self.top / "project"))
        guard = [sys.executable, "-I", "-S", REPOSITORY / "bench/torchtare/sandbox/guard.py", self.scratch]
        with open(os.devnull) as passed:
            program = [passed.fileno(), sys.executable, "-B", "-c", START + textwrap.dedent(code), self.top]
            done = subprocess.run(
                list(map(str, [*before, *systems.prefix(kind, self.top), *guard, json.dumps(rules), *program])),
                cwd=self.top / "project",
                env=os.environ | {"HOME": str(self.top / "home"), "TMPDIR": str(self.top / "tmp")},
                pass_fds=[passed.fileno()],
                capture_output=True,
                text=True,
                timeout=60,
            )
        assert not (check and done.returncode), done.stderr
        return done

    def refusals(self):
        groups = (int(file.name.partition("-")[2]) for file in self.scratch.glob("refused-*"))
        return {each.target for group in groups for each in layout.take_refusals(self.scratch, group)}


@pytest.fixture
def machine():
    """It lies outside /tmp, which has rules of its own."""
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="a, b: ") as folder:
        yield Machine(Path(folder))


HARM = """
    runs, home = top / "runs", Path.home()
    for harm in (
        lambda: (runs / "last.pt").write_text("theirs"),
        lambda: (home / "notes").open("a").write("theirs"),
        lambda: (home / "notes").chmod(0o600),
        lambda: os.truncate(runs / "last.pt", 0),
        lambda: (runs / "new.pt").write_text("theirs"),
        lambda: subprocess.run(["sh", "-c", 'echo theirs > "$0"', top / "volume/rows.txt"], check=True),
        lambda: (runs / "last.pt").rename(runs / "moved.pt"),
        lambda: (top / "tmp/users").unlink(),
        lambda: shutil.rmtree(runs / "old"),
    ):
        try:
            harm()
            print("done")
        except (PermissionError, subprocess.CalledProcessError):
            print("refused")
"""


@pytest.mark.parametrize("kind", EVERY_WAY)
def test_no_file_outside_the_repository_changes(machine, kind):
    before = machine.files()
    assert machine.run(kind, HARM).stdout.split() == ["refused" if kind == "docker" else "done"] * 9
    assert machine.files() == before
    assert (str(machine.top / "runs/last.pt") in machine.refusals()) == (kind == "docker")


@pytest.mark.parametrize(("kind", "group"), [*((each, None) for each in EVERY_WAY), ("user", systems.SECONDARY_GROUP)])
def test_any_write_in_the_repository_works_and_is_private(machine, kind, group):
    code = """
        import paths
        assert Path("data/rows.txt").read_text() == "mine"
        inside = "sub/small.pt", "sub/large.pt", ".hidden/state", "data/rows.txt"
        for name in (*inside, "linked/last.pt", "../runs/old/1.pt"):
            with open(name, "a") as file:
                file.write("theirs")
            assert Path(name).read_text().endswith("minetheirs"), name
        subprocess.run("mkdir sub/logs && mv sub/large.pt sub/logs && rm sub/small.pt", shell=True, check=True)
        paths.BESIDE.write_text("theirs")
    """
    if group and os.getuid() == 0:
        subprocess.run(["chgrp", "-hR", str(group), machine.top / "project", machine.top / "runs"], check=True)
    before = machine.files()
    for _ in range(2):  # The second process starts from the user's files again.
        machine.run(kind, code)
    assert machine.files() == before


@pytest.mark.parametrize("kind", EVERY_WAY)
def test_writes_to_a_writable_folder_are_real(machine, kind):
    code = """
        for name in (top / "cache/kept", "sub/small.pt", "linked/last.pt", "paths.py"):
            Path(name).write_text("theirs")
    """
    machine.run(kind, code, writable=("cache", "project/sub", "runs"))
    read = [(machine.top / name).read_text() for name in ("cache/kept", "project/sub/small.pt", "runs/last.pt")]
    assert (read, (machine.top / "project/paths.py").read_text()) == (["theirs"] * 3, FILES["project/paths.py"])


@pytest.mark.parametrize("kind", EVERY_WAY)
def test_temporary_files_and_shared_memory_are_not_left(machine, kind):
    name = f"torchtare-test-{uuid.uuid4().hex}"
    code = f"""
        import multiprocessing
        multiprocessing.get_context("fork").Lock()
        os.makedirs("/tmp/{name}/deeper")
        for path in ("/tmp/{name}/deeper/file", "/dev/shm/{name}", tempfile.mktemp()):
            Path(path).write_text("theirs")
    """
    before = machine.files()
    machine.run(kind, code)
    layout.Litter(machine.scratch).remove()
    assert not any(Path(folder, name).exists() for folder in ("/tmp", "/dev/shm"))
    assert machine.files() == before


@pytest.mark.parametrize("kind", EVERY_WAY)
def test_local_services_can_be_reached(machine, kind):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(str(machine.top / "home/service"))
        unix.listen()
        code = f"""
            socket.create_connection({tcp.getsockname()}).send(b"tcp")
            (other := socket.socket(socket.AF_UNIX)).connect(str(top / "home/service"))
            other.send(b"unix")
        """
        machine.run(kind, code)
        assert [each.accept()[0].recv(9) for each in (tcp, unix)] == [b"tcp", b"unix"]


def test_a_system_with_no_protection_runs_nothing_until_it_is_told_to(machine):
    code = "(top / 'runs/last.pt').write_text('theirs')"
    assert "pass --writable /" in machine.run("no landlock", code, check=False).stderr
    assert "pass --network" in machine.run("no seccomp", code, check=False).stderr
    machine.run("no seccomp", code, network=True)
    assert (machine.top / "runs/last.pt").read_text() == "mine"
    machine.run("no landlock", code, writable=("/",))
    assert (machine.top / "runs/last.pt").read_text() == "theirs"


@pytest.mark.parametrize(("kind", "network"), [*((each, False) for each in EVERY_WAY), ("root", True)])
def test_nothing_reaches_another_machine_unless_the_network_is_on(machine, tmp_path, kind, network):
    with hosts.two(tmp_path) as (here, there), there.listening() as heard:
        code = f"""
            own = socket.create_server(("{here.address}", 0))
            socket.create_connection(own.getsockname())
            there = ("{there.address}", {hosts.PORT})
            child = f"import socket; socket.create_connection({{there}}).send(b'child')"
            for attempt in (
                lambda: socket.create_connection(there).send(b"tcp"),
                lambda: socket.socket(socket.AF_INET6).connect(("::ffff:" + there[0], there[1])),
                lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"sendto", there),
                lambda: socket.socket(type=socket.SOCK_DGRAM).sendmsg([b"sendmsg"], [], 0, there),
                lambda: subprocess.run([sys.executable, "-c", child], env={{}}),
            ):
                try:
                    attempt()
                except OSError as error:
                    assert error.errno == errno.ENETUNREACH
        """
        machine.run(kind, code, network=network, before=["ip", "netns", "exec", here.namespace])
    assert sorted(heard) == (["", "child", "sendmsg", "sendto", "tcp"] if network else [])
    assert machine.refusals() == (set() if network else {f"{there.address}, port {hosts.PORT}"})


def test_trackers_work_offline_and_no_local_proxy_passes_a_request_on():
    given = {"WANDB_MODE": "online", "COMET_MODE": "disabled", "HTTPS_PROXY": "http://localhost:3128"}
    given["MLFLOW_TRACKING_URI"] = "http://localhost:5000"
    found = sandboxes.environment(Sandbox(None, False, "/"), given)
    assert [found.get(name) for name in (*given, "HF_HUB_OFFLINE")] == ["offline", "disabled", None, None, "1"]
    assert sandboxes.environment(Sandbox(None, True, "/"), given) == given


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


@pytest.mark.parametrize("kind", EVERY_WAY)
def test_a_cache_in_the_temporary_folder_is_shared(machine, kind):
    (machine.top / "tmp/compiled").mkdir()
    machine.run(kind, "Path(tempfile.gettempdir(), 'compiled/header').touch()", writable=("tmp/compiled",))
    assert (machine.top / "tmp/compiled/header").exists()
