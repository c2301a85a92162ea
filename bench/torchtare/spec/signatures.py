"""Learns a workload's parameters and a feature's states, from the source alone where it is plain enough.

Reading source keeps `list` and most errors instant, and works where the code under test cannot be imported.
"""

import ast
from collections.abc import Callable
from pathlib import Path

from torchtare.errors import suggest
from torchtare.model.jobs import STATES, CallableSignature, FeatureSignature, Reference, Signature

Importer = Callable[[Reference, Path], Signature]
"""Gets a signature by importing the target in a worker, given the suite's file. Raises ValueError if that fails."""

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def reference(typed: str, suite_file: Path) -> Reference:
    source, _, name = (part.strip() for part in typed.rpartition(":"))
    is_module = all(part.isidentifier() for part in source.split("."))
    if not name.isidentifier() or not (source.endswith(".py") or is_module):
        raise ValueError(f"'{typed}' names nothing; write file.py:name or package.module:name")
    if not source.endswith(".py"):
        return Reference(source, name)
    path = suite_file.parent / source
    if not path.is_file():
        beside = (file.name for file in path.parent.glob("*.py"))
        raise ValueError(f"there is no file {path}; {suggest(path.name, beside)}")
    return Reference(str(path.resolve()), name)


class Signatures:
    def __init__(self, importer: Importer) -> None:
        self._importer = importer
        self._known: dict[Reference, Signature] = {}

    def of(self, target: Reference, suite_file: Path) -> Signature:
        if target not in self._known:
            read = _read(Path(target.source), target.name) if target.is_file else None
            self._known[target] = read or self._importer(target, suite_file)
        return self._known[target]


def _read(path: Path, name: str) -> Signature | None:
    try:
        module = ast.parse(path.read_bytes(), str(path))
    except SyntaxError as error:
        raise ValueError(f"{path}:{error.lineno} is not valid Python: {error.msg}") from None
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    bindings = [node for node in ast.walk(module) if _bound_name(node) in (name, "*")]
    if not bindings:
        defined = (node.name for node in module.body if isinstance(node, _DEFINITIONS))
        raise ValueError(f"{path.name} defines no '{name}'; {suggest(name, defined)}")
    node = bindings[0]
    if len(bindings) > 1 or node not in module.body:
        return None
    if isinstance(node, ast.FunctionDef) and not node.decorator_list:
        return _workload(node)
    if isinstance(node, ast.ClassDef) and not node.decorator_list:
        return _feature(node)
    return None


def _bound_name(node: ast.AST) -> str | None:
    if isinstance(node, _DEFINITIONS):
        return node.name
    if isinstance(node, ast.alias):
        return node.asname or node.name
    return node.id if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) else None


def _workload(function: ast.FunctionDef) -> CallableSignature:
    args = function.args
    required = args.args[: max(0, len(args.args) - len(args.defaults))]
    required += [arg for arg, default in zip(args.kwonlyargs, args.kw_defaults, strict=True) if not default]
    return CallableSignature(
        parameters=tuple(arg.arg for arg in args.args + args.kwonlyargs),
        required=tuple(arg.arg for arg in required),
        takes_any=args.kwarg is not None,
        code=ast.unparse(function),
    )


def _feature(definition: ast.ClassDef) -> FeatureSignature | None:
    if [ast.unparse(base) for base in definition.bases] not in (["torchtare.Feature"], ["Feature"]):
        return None
    methods, constructor = {"idle"}, CallableSignature((), (), takes_any=False)
    for node in definition.body:
        if isinstance(node, ast.FunctionDef):
            methods.add(node.name)
            if node.name == "__init__":
                whole = _workload(node)
                constructor = CallableSignature(whole.parameters[1:], whole.required[1:], whole.takes_any)
        elif (line := ast.unparse(node)) in (f"{state} = None" for state in STATES):
            methods.discard(line.split()[0])
        elif any(_bound_name(inner) in (*STATES, "events") for inner in ast.walk(node)):
            return None
    return FeatureSignature(tuple(state for state in STATES if state in methods), "events" in methods, constructor)
