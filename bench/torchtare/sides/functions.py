"""Finds the functions that differ between two overlays, ignoring comments and docstrings."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchtare.model.jobs import Watched

_OUTSIDE_FUNCTIONS = ""


@dataclass
class Changed:
    on_base: list[Watched] = field(default_factory=list)
    """The functions to watch on the base, which are those that the head has removed."""
    on_head: list[Watched] = field(default_factory=list)
    outside_functions: list[str] = field(default_factory=list)
    """The files that changed outside any function, where counting calls cannot show that the change ran."""
    in_bodies: list[str] = field(default_factory=list)
    """The files that changed, if nothing changed in any of them but the bodies of functions that both sides have."""


def changed(base: Path, head: Path, files: Iterable[str]) -> Changed:
    found, only_bodies = Changed(), True
    for file in sorted(set(files)):
        old, new = _Scopes.of(base / file), _Scopes.of(head / file)
        only_bodies &= _outline(base / file) == _outline(head / file)
        found.in_bodies += [file] * (old.code != new.code)
        for name in sorted(old.code.keys() | new.code.keys()):
            if old.code.get(name) == new.code.get(name):
                continue
            if name == _OUTSIDE_FUNCTIONS:
                found.outside_functions.append(file)
            elif name in new.code:
                found.on_head += (Watched(f"{file}:{name}", str(head / file), line) for line in new.lines[name])
            else:
                found.on_base += (Watched(f"{file}:{name}", str(base / file), line) for line in old.lines[name])
    return found if only_bodies else replace(found, in_bodies=[])


def _outline(path: Path) -> str | bytes | None:
    """All that importing the file runs, with the signatures, defaults and decorators of its functions."""
    if not path.is_file():
        return None
    if path.suffix != ".py":
        return path.read_bytes()
    module = ast.parse(path.read_bytes())
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = []
    return ast.dump(module)


class _Scopes(ast.NodeTransformer):
    """Collects each function's code under its dotted name, leaving out the functions nested in it."""

    def __init__(self) -> None:
        self.code: dict[str, list[str]] = {}
        self.lines: dict[str, list[int]] = {}
        self._names: list[str] = []

    @staticmethod
    def of(path: Path) -> "_Scopes":
        scopes = _Scopes()
        if path.is_file():
            content = path.read_bytes()
            rest = ast.dump(scopes.visit(ast.parse(content))) if path.suffix == ".py" else repr(content)
            scopes.code[_OUTSIDE_FUNCTIONS] = [rest]
        return scopes

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self._names.append(node.name)
        self.generic_visit(node)
        self._names.pop()
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self._names.append(node.name)
        name = ".".join(self._names)
        self.code.setdefault(name, []).append(ast.dump(self.generic_visit(node)))
        self.lines.setdefault(name, []).append(min(each.lineno for each in (node, *node.decorator_list)))
        self._names.pop()

    visit_AsyncFunctionDef = visit_FunctionDef
