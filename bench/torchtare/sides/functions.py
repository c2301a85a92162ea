"""Cuts a module into its functions and its outline, ignoring comments, docstrings and formatting."""

import ast
import copy
import functools
import hashlib
import re
import sys
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from torchtare.model.jobs import Watched
from torchtare.sides import caches

_Definition = ast.FunctionDef | ast.AsyncFunctionDef
_DECORATORS_THAT_RUN_NOTHING = ("staticmethod", "classmethod", "property", "abstractmethod")
_QUOTED_WORD = re.compile(r"(?<=['.])\w+(?=['.])")


class Part(NamedTuple):
    digest: str
    words: frozenset[str]
    """The names and strings in it."""
    lines: tuple[tuple[int, int], ...] = ()
    """For each definition of a function, the line of its `def`, and its first line with its decorators."""


class Module(NamedTuple):
    outline: Part
    """All that importing it runs, apart from the definitions of functions that are nothing but a name."""
    functions: dict[str, Part]
    """By dotted name. Each has its signature, and none has the body of another."""
    names: frozenset[tuple[str, bool]]
    """Each function, and whether a call of it leaves its body to run later, as with a generator."""


_MODULE, _LOCK = TypeAdapter(Module), threading.Lock()


@dataclass
class Changed:
    on_base: list[Watched] = field(default_factory=list)
    """The functions to watch on the base, which are those that the head has removed."""
    on_head: list[Watched] = field(default_factory=list)
    outside_functions: list[str] = field(default_factory=list)
    """The files that changed outside any function, where counting calls cannot show that the change ran."""
    in_bodies: list[str] = field(default_factory=list)
    """The files that changed, if nothing changed in any of them but the bodies of functions that both sides have."""


def read(path: Path) -> Module:
    """A file that is missing, or is no Python that this interpreter can read, is all outline."""
    try:
        with _LOCK:  # Another thread may be parsing the same file.
            return _kept(path.read_bytes(), path.suffix == ".py")
    except OSError:
        return Module(Part("", frozenset()), {}, frozenset())


def differing(old: Module, new: Module) -> list[str]:
    names = sorted(old.functions.keys() | new.functions.keys())
    return [name for name in names if digest_of(old, name) != digest_of(new, name)]


def digest_of(module: Module, function: str) -> str:
    return module.functions[function].digest if function in module.functions else ""


def changed(base: Path, head: Path, files: Iterable[str]) -> Changed:
    """Compares two overlays of torch."""
    found, only_bodies = Changed(), True
    for file in sorted(set(files)):
        old, new = read(base / file), read(head / file)
        only_bodies &= _without_bodies(base / file) == _without_bodies(head / file)
        found.outside_functions += [file] * (old.outline.digest != new.outline.digest)
        found.in_bodies += [file] * bool(differing(old, new))
        for name in differing(old, new):
            own, root, module = (found.on_head, head, new) if name in new.functions else (found.on_base, base, old)
            own += (Watched(f"{file}:{name}", str(root / file), first) for _, first in module.functions[name].lines)
    return found if only_bodies else replace(found, in_bodies=[])


def _without_bodies(path: Path) -> str | bytes | None:
    if not path.is_file():
        return None
    if path.suffix != ".py":
        return path.read_bytes()
    module = ast.parse(path.read_bytes())
    for node in ast.walk(module):
        if isinstance(node, _Definition):
            node.body = []
    return ast.dump(module)


@functools.lru_cache(maxsize=4096)
def _kept(content: bytes, is_python: bool) -> Module:
    """A large package takes seconds to parse."""
    key = f"{sys.version} {is_python} {hashlib.sha256(content).hexdigest()}"
    if (module := caches.recall("modules", key, _MODULE)) is None:
        caches.keep("modules", key, _MODULE, module := _parsed(content, is_python))
    return module


def _parsed(content: bytes, is_python: bool) -> Module:
    try:
        cutter = _Cutter()
        rest = cutter.without_plain_functions(ast.parse(content)) if is_python else None
    except (SyntaxError, ValueError, RecursionError):
        rest = None
    if rest is None:
        return Module(Part(hashlib.sha256(content).hexdigest(), frozenset()), {}, frozenset())
    functions = {name: _part(nodes) for name, nodes in cutter.found.items()}
    return Module(_part([rest]), functions, frozenset(cutter.names))


def _part(nodes: list[ast.AST]) -> Part:
    text = "".join(map(ast.dump, nodes))
    definitions = (node for node in nodes if isinstance(node, _Definition))
    lines = ((node.lineno, min(each.lineno for each in (node, *node.decorator_list))) for node in definitions)
    return Part(hashlib.sha256(text.encode()).hexdigest(), frozenset(_QUOTED_WORD.findall(text)), tuple(lines))


class _Cutter(ast.NodeTransformer):
    """Takes the body out of each function, and keeps the whole function under its dotted name."""

    def __init__(self) -> None:
        self.found: dict[str, list[ast.AST]] = {}
        self.names: set[tuple[str, bool]] = set()
        self._above: list[str] = []
        self._has_yielded = False

    def without_plain_functions(self, node: ast.Module | ast.ClassDef) -> ast.AST:
        self.generic_visit(node)
        node.body = [each for each in node.body if not (isinstance(each, _Definition) and _is_plain(each))]
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Yield(self, node: ast.Yield | ast.YieldFrom) -> ast.AST:
        self._has_yielded = True
        return self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self._above.append(node.name)
        self.without_plain_functions(node)
        self._above.pop()
        return node

    def visit_FunctionDef(self, node: _Definition) -> ast.AST:
        self._above.append(node.name)
        name, outer, self._has_yielded = ".".join(self._above), self._has_yielded, False
        self.found.setdefault(name, []).append(self.generic_visit(node))
        self.names.add((name, self._has_yielded or isinstance(node, ast.AsyncFunctionDef)))
        self._above.pop()
        self._has_yielded, bare = outer, copy.copy(node)
        bare.body = []
        return bare

    visit_AsyncFunctionDef, visit_YieldFrom = visit_FunctionDef, visit_Yield


def _is_plain(function: _Definition) -> bool:
    """Whether to define it runs nothing, and changes nothing for code that does not look its name up."""
    decorators = (ast.unparse(each).rpartition(".")[2] for each in function.decorator_list)
    is_special = function.name.startswith("__") and function.name.endswith("__")
    calls = any(isinstance(node, ast.Call | ast.NamedExpr) for node in ast.walk(function))
    return not (is_special or calls) and all(each in _DECORATORS_THAT_RUN_NOTHING for each in decorators)
