"""Machines made of namespaces. Each has its own network, host name and monotonic clock, and sees only its own files."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from projects import MARK, Project, Result

PORT = 29500
MOCK = """
import select, socket, sys
tcp, udp = socket.create_server((sys.argv[1], int(sys.argv[2]))), socket.socket(type=socket.SOCK_DGRAM)
udp.bind(tcp.getsockname())
print("ready", flush=True)
while (ready := select.select([tcp, udp, sys.stdin], [], [])[0]) != [sys.stdin]:
    print((tcp.accept()[0] if tcp in ready else udp).recv(99).decode(), flush=True)
"""


def ip(*words):
    return subprocess.run(["ip", *words], capture_output=True, text=True, check=True)


class Host(Project):
    def __init__(self, folder, index, namespace):
        self.folder, self.index, self.namespace = folder, index, namespace
        self.name, self.address = f"host{index}", f"10.231.0.{index + 1}"
        (folder / "tmp").mkdir(parents=True)
        super().__init__(folder / f"project-of-{self.name}")

    def launch(self, hosts, *args, ranks=1, times=1):
        """The process is torchrun. It passes on only zero or not, so a shell notes each rank's own exit code."""
        runs = '"$@";' * times
        noting = f'trap "" TERM; {runs} code=$?; echo $code > {shlex.quote(str(self.folder))}/code-$RANK; exit $code'
        job = ["--nnodes", len(hosts), "--nproc-per-node", ranks, "--node-rank", self.index]
        job += ["--master-addr", hosts[0].address, "--master-port", PORT, "--no-python", "sh", "-c", noting, "sh"]
        command = [sys.executable, "-m", "torch.distributed.run", *job, sys.executable, "-m", "torchtare", *args]
        hiding = "".join(f"mount -t tmpfs none {shlex.quote(str(each.folder))} && " for each in hosts if each != self)
        cores = sorted(os.sched_getaffinity(0))
        apart = ["taskset", "-c", cores[self.index % len(cores)], "unshare", "--uts", "--mount", "--fork", "--time"]
        apart += ["--monotonic", 100_000 * self.index, "sh", "-c", f'{hiding}hostname {self.name} && exec "$@"', "sh"]
        own = {"TMPDIR": self.folder / "tmp", "GLOO_SOCKET_IFNAME": "cable", MARK: self.root}
        return subprocess.Popen(
            list(map(str, ["ip", "netns", "exec", self.namespace, *apart, *command, "--json", self.json])),
            cwd=self.root,
            env=os.environ | {name: str(value) for name, value in own.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def result(self, process):
        """`code` is a list, of each rank's exit code."""
        out, err = process.communicate(timeout=400)
        codes = [int(file.read_text()) for file in sorted(self.folder.glob("code-*"))]
        return Result(codes, out, err, json.loads(self.json.read_text()) if self.json.exists() else None)

    @contextlib.contextmanager
    def listening(self):
        """Yields a list, which has each message that came to this host's port once the context has ended."""
        command = ["ip", "netns", "exec", self.namespace, sys.executable, "-c", MOCK, self.address, str(PORT)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as mock:
            assert mock.stdout.readline() == "ready\n"
            heard = []
            yield heard
            heard += mock.communicate("", timeout=30)[0].splitlines()

    def cut_off(self):
        ip("-n", self.namespace, "link", "set", "cable", "down")


@contextlib.contextmanager
def two(folder: Path):
    """They are joined by a virtual cable, and reach nothing else."""
    names = [f"torchtare-{uuid.uuid4().hex[:8]}" for _ in range(2)]
    with contextlib.ExitStack() as stack:
        try:
            subprocess.run(["unshare", "--uts", "--mount", "--fork", "--time", "true"], check=True, capture_output=True)
            for name in names:
                ip("netns", "add", name)
                stack.callback(ip, "netns", "delete", name)
            ip("-n", names[0], "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", names[1])
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("needs iproute2 and the right to make network namespaces")
        hosts = [Host(folder / f"host{index}", index, name) for index, name in enumerate(names)]
        for host in hosts:
            ip("-n", host.namespace, "address", "add", f"{host.address}/24", "dev", "cable")
            for device in ("lo", "cable"):
                ip("-n", host.namespace, "link", "set", device, "up")
            stack.callback(_end_processes, host)
        yield hosts


def copy(hosts):
    """Gives the others the first host's project, history included."""
    for host in hosts[1:]:
        shutil.copytree(hosts[0].root, host.root, dirs_exist_ok=True)


def run(hosts, *args, **options):
    started = [host.launch(hosts, *args, **options) for host in hosts]
    return [host.result(process) for host, process in zip(hosts, started, strict=True)]


def _end_processes(host):
    for process in host.processes():
        with contextlib.suppress(Exception):
            process.kill()
