"""Brings the processes of a torchrun job together. Each plans the run for itself, and the plans have to agree."""

import hashlib
import importlib.metadata
import os
import socket
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import torchtare
from torchtare.commands.job_orders import Orders
from torchtare.commands.planning import Plan
from torchtare.engine import queries
from torchtare.errors import UsageError
from torchtare.model import messages
from torchtare.model.plan import Side
from torchtare.model.wire import Wire
from torchtare.process import cores
from torchtare.process.agent import Agent
from torchtare.process.link import Link
from torchtare.process.parents import POLL_SECONDS
from torchtare.process.remote import Agents
from torchtare.report import units
from torchtare.sides import caches
from torchtare.sides.git import Repository

_MOST_RANKS_NAMED = 4


def lead(plan: Plan, link: Link) -> Plan:
    """Returns rank 0's plan, whose workers can now span the job. Raises UsageError if the machines differ."""
    hellos = {0: _hello(plan, link)}
    for rank in link.peers:
        while (hello := link.receive(rank, POLL_SECONDS)) is None:
            pass
        hellos[rank], link.names[rank] = hello, _name(rank, hello)
    if problems := disagreements(hellos):
        raise UsageError(*problems)
    plan.pool.agents = Agents(link, hellos, plan.pool.parents.stopping)
    machines = tuple(hellos[rank].machine for rank in sorted(hellos))
    groups = [replace(each, machines=machines) if each.spans_the_job else each for each in plan.groups]
    notes = [f"the job had {len(machines):,} ranks on {units.plural(len(set(machines)), 'machine')}"]
    if not all(each.spans_the_job for each in groups):
        notes.append("the cases without 'ranks: all' ran on rank 0's machine alone")
    return replace(plan, groups=groups, notes=plan.notes + notes)


def follow(plan: Plan, link: Link) -> NoReturn:
    wanted = (each.cores_wanted(plan.settings.threads) for each in plan.groups if each.spans_the_job)
    with cores.claim(max(wanted, default=0)) as claimed:
        link.send(0, _hello(plan, link))
        Agent(link, plan.pool, claimed, Orders(plan, link.seat)).serve()


def decline(link: Link, problems: tuple[str, ...]) -> NoReturn:
    """Tells rank 0 why this process has no plan, and waits to be told to finish."""
    link.send(0, messages.Hello(socket.gethostname(), 0, 0, {}, problems))
    while True:
        link.receive(0, POLL_SECONDS)


def disagreements(hellos: dict[int, messages.Hello]) -> list[str]:
    """Says each thing once, with the ranks that it is true of."""
    own, found = hellos[0], defaultdict(list)
    for rank, hello in hellos.items():
        for problem in hello.problems:
            found[problem].append(_name(rank, hello))
        for what, value in hello.fingerprint.items():
            if value != (usual := own.fingerprint.get(what)):
                problem = f"{what} is {value}, and {usual} on {_name(0, own)}; give every machine the same"
                found[problem].append(_name(rank, hello))
    return [
        f"on {', '.join(names[:_MOST_RANKS_NAMED])}{' and more' * (len(names) > _MOST_RANKS_NAMED)}: {problem}"
        for problem, names in found.items()
    ]


def _name(rank: int, hello: messages.Hello) -> str:
    return f"rank {rank} ({hello.machine})"


def _hello(plan: Plan, link: Link) -> messages.Hello:
    link.wire = wire = Wire(dict(_places(plan)))
    fingerprint = {"torchtare": importlib.metadata.version("torchtare")}
    for side, found in zip(
        plan.sides, queries.interpreters(plan.pool, plan.sides, with_gpu=False).values(), strict=True
    ):
        fingerprint[f"the {side.role}'s torch"] = found.torch
        fingerprint[f"the {side.role}'s Python"] = found.python.rpartition(".")[0]
        fingerprint[f"the digest of the {side.role}'s code"] = _digest(
            side.revision.encode(), *_unversioned(side, plan)
        )
    rows = [(each.name.id, each.selected, each.version, each.workload, each.feature) for each in plan.groups]
    files = sorted({file for each in plan.groups for file in (each.suite_file, *each.named_files) if file.is_file()})
    contents = sorted(file.read_bytes() for file in files)
    fingerprint["the digest of the suites"] = _digest(wire.encode([rows, plan.settings.threads]), *contents)
    seat = link.seat
    return messages.Hello(socket.gethostname(), seat.number("LOCAL_RANK"), seat.number("LOCAL_WORLD_SIZE"), fingerprint)


def _unversioned(side: Side, plan: Plan) -> Iterator[bytes]:
    """Yields the name and the content of each Python file that the side's revision does not cover."""
    if side.ref:
        return
    repository = Repository.around(side.root, plan.pool.scratch)
    if repository and repository.root == side.root and side.directory is None and repository.commit("HEAD"):
        names = repository.untracked()
    else:
        names = list(_files_in(side.root))
    for name in sorted(names):
        if name.endswith(".py") and "/site-packages/" not in name and (side.root / name).is_file():
            yield os.fsencode(name)
            yield (side.root / name).read_bytes()


def _files_in(root: Path) -> Iterator[str]:
    for folder, below, files in os.walk(root):
        below[:] = [name for name in below if not name.startswith(".") and name != "site-packages"]
        yield from (os.path.relpath(os.path.join(folder, name), root) for name in files)


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:12]


def _places(plan: Plan) -> Iterator[tuple[str, str]]:
    """Names each place that a request or an answer may hold a path into."""
    places: dict[str, Path | str | None] = {
        "here": Path.cwd().resolve(),
        "repository": plan.repository,
        "scratch": plan.pool.scratch,
        "harness": Path(torchtare.__file__).resolve().parents[1],
        "packages": sysconfig.get_path("purelib"),
        "python": sys.prefix,
        "cache": caches.location(),
    }
    for side in plan.sides:
        own = {"root": side.root, "directory": side.directory, "python": side.launch.python, **dict(side.caches)}
        places |= {f"{side.role} {name}": path for name, path in own.items()}
    places |= {f"suite {each.name.suite}": each.suite_file.parent for each in plan.groups}
    return ((name, str(path)) for name, path in places.items() if path)
