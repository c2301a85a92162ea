"""Plants changes at random in Jinja, and holds the rows that a gate skips against what plain runs call.

It takes a gate only as far as its decision, since to measure the reached rows of each change would take hours.
"""

import ast
import importlib.util
import json
import os
import random
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from peer_benchmark import commands
from reach_benchmark import gates, rows
from torchtare.commands import planning
from torchtare.commands.machine import open_machine
from torchtare.engine.context import Deadline
from torchtare.engine.reach import Reach
from torchtare.model.plan import Group, Horizon
from torchtare.process.pool import open_pool
from torchtare.sides.assembly import Comparison
from torchtare.sides.difference import Difference
from torchtare.spec.loading import Request

COUNTS = {"body": 90, "default": 20, "decorator": 20, "constant": 20, "class attribute": 20, "added method": 15}
COUNTS |= {"removed method": 15, "import": 10, "extension": 5, "YAML": 5}
_WORK = "sum(range(1000))"
_HORIZON = Horizon(rows.LATE_STEP + 100, 0)


class Call(NamedTuple):
    file: str
    line: int
    name: str
    module: str
    owner: str
    """The module and the name of the class of its `self`."""


class Plant(NamedTuple):
    files: dict[str, bytes]
    place: str
    is_executed_by: Callable[[Call], bool]


def planted(scratch: Path, done: int) -> Iterator[gates.Figures]:
    root = _project(scratch / "jinja")
    calls = {kind: _plain_calls(root, kind) for kind in rows.KINDS}
    every_call = sorted(set().union(*calls.values()))
    os.chdir(root)
    os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
    with open_pool() as pool:
        plan = planning.plan(Request(suites=("suite.yaml",)), Comparison(), pool)
        with open_machine(plan, plan.groups) as here, ThreadPoolExecutor(2) as threads:

            def skipped(changed: frozenset[str]) -> set[str]:
                base, head = (replace(side, changed=changed) for side in plan.sides)
                reach = Reach(Difference(base, head, root), plan.groups)

                def is_skipped(group: Group, core: int) -> bool:
                    context = replace(here.context, sides=[base, head], deadline=Deadline(600), cores=[core])
                    return bool(reach.skipped(context, group, _HORIZON))

                answers = threads.map(is_skipped, plan.groups, sorted(os.sched_getaffinity(0)) * len(plan.groups))
                return {group.name.params["kind"] for group, answer in zip(plan.groups, answers, strict=True) if answer}

            kinds = [kind for kind, count in COUNTS.items() for _ in range(count)]
            for number, kind in list(enumerate(kinds))[done:]:
                plant = _plant(root, kind, every_call, random.Random(number))
                for name, content in plant.files.items():
                    (root / name).unlink(missing_ok=True)
                    (root / name).write_bytes(content)
                left_out = skipped(frozenset(plant.files))
                executing = {row for row, own in calls.items() if any(map(plant.is_executed_by, own))}
                executing = {"configured"} if kind == "YAML" else executing
                figures = {"executing": len(executing), "skipped": len(left_out), "wrong": sorted(executing & left_out)}
                yield {"kind": kind, "place": plant.place, **figures}
                gates.git(root, "checkout", "-q", ".")
                gates.git(root, "clean", "-qf")


def _project(root: Path) -> Path:
    for package in ("jinja2", "markupsafe"):
        spec = importlib.util.find_spec(package)
        assert spec
        shutil.copytree(Path(str(spec.origin)).parent, root / package, ignore=shutil.ignore_patterns("__pycache__"))
    suite = {"cases": [{"name": "render", "workload": "rows.py:step", "params": {"kind": rows.KINDS}}]}
    files = {"rows.py": Path(rows.__file__).read_text("utf-8"), "templates.yaml": "size: '{{ size|abs }}'"}
    gates.commit(root, files | {"suite.yaml": json.dumps(suite)})
    return root


def _plain_calls(root: Path, kind: str) -> set[Call]:
    """Compiled code calls no function, so the compiler is off."""
    done = commands.run("python", "-B", "rows.py", kind, cwd=root, env={"TORCHDYNAMO_DISABLE": "1"})
    if done.code:
        raise RuntimeError(done.output)
    return {Call(*json.loads(line)) for line in done.output.splitlines() if line.startswith('["')}


def _plant(root: Path, kind: str, calls: list[Call], chance: random.Random) -> Plant:
    if kind in ("extension", "YAML"):
        file = str(next(root.glob("markupsafe/*.so")).relative_to(root)) if kind == "extension" else "templates.yaml"
        more = b" " * chance.randrange(1, 100)
        return Plant({file: (root / file).read_bytes() + more}, file, lambda call: call.file.startswith("markupsafe"))
    files = sorted(str(each.relative_to(root)) for each in root.glob("jinja2/*.py"))
    must_run = chance.random() < 0.75  # Most functions are run by no row, and a plant there could not go wrong.
    while True:
        tree = ast.parse((root / (file := chance.choice(files))).read_bytes())
        node = chance.choice([each for each in ast.walk(tree) if isinstance(each, ast.stmt)])
        if (is_executed_by := _edit(kind, file, tree, node, calls, chance)) and (
            not must_run or any(map(is_executed_by, calls))
        ):
            patch = {"jinja2/patching.py": b"import re\nre.escape = lambda text, usual=re.escape: usual(text)"}
            text = {file: ast.unparse(ast.fix_missing_locations(tree)).encode()}
            return Plant(text | (patch if kind == "import" else {}), f"{file}:{node.lineno}", is_executed_by)


def _edit(
    kind: str, file: str, tree: ast.Module, node: ast.AST, calls: list[Call], chance: random.Random
) -> Callable[[Call], bool] | None:
    """Edits the tree at the node, if that suits the kind. What it returns tells the calls that the edit affects."""
    scopes = (each for each in ast.walk(tree) if isinstance(each, ast.Module | ast.ClassDef))
    owner = next((each for each in scopes if node in each.body), None)
    if isinstance(node, ast.FunctionDef) and _edit_a_function(kind, node, owner):
        line = min([node.lineno, *(each.lineno for each in node.decorator_list if each.col_offset >= 0)])
        return lambda call: call[:3] == (file, line, node.name)
    if kind == "added method" and isinstance(node, ast.ClassDef):
        module, own = file[:-3].replace("/", "."), {getattr(each, "name", "") for each in node.body}
        inherited = [each.name for each in calls if each[3:] == (module, node.name) and each.name not in own]
        if name := chance.choice([each for each in inherited if each.isidentifier()] or [""]):
            node.body += ast.parse(f"def {name}(self, *a, **k):\n {_WORK}\n return super().{name}(*a, **k)").body
            return lambda call: call[2:] == (name, module, node.name)
    wanted = {"constant": ast.Module, "class attribute": ast.ClassDef}.get(kind)
    if wanted and isinstance(owner, wanted) and isinstance(node, ast.Assign):
        node.value = ast.IfExp(ast.Constant(True), node.value, ast.Constant(None))
    elif kind == "import" and owner is tree and isinstance(node, ast.Import):
        node.names.append(ast.alias("jinja2.patching", "_patching"))
    else:
        return None
    return lambda call: call.file == file


def _edit_a_function(kind: str, node: ast.FunctionDef, owner: Any) -> bool:
    if kind == "body":
        node.body[:0] = ast.parse(_WORK).body
    elif kind == "default" and node.args.defaults:
        node.args.defaults[-1] = ast.IfExp(ast.Constant(True), node.args.defaults[-1], ast.Constant(None))
    elif kind == "decorator":
        node.decorator_list.append(ast.parse("lambda function: function", mode="eval").body)
        node.decorator_list[-1].col_offset = -1
    elif kind == "removed method" and isinstance(owner, ast.ClassDef) and owner.bases:
        owner.body[owner.body.index(node)] = ast.Expr(ast.Constant("It inherits this method now."))
    else:
        return False
    return True
