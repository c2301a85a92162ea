"""Edits the project's modules as they are compiled. No file is changed, and nothing here imports torch."""

import ast
import builtins
import os
import runpy
from collections.abc import Callable, Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

from torchtare.worker.installed import HARNESS, is_installed

_EDITED = "__torchtare_edited__"
Function = ast.FunctionDef | ast.AsyncFunctionDef


class Editor(ast.NodeTransformer):
    """It knows the file and the function that it is in."""

    def __init__(self, file: str) -> None:
        self.file, self._scope = file, list[str]()

    @property
    def scope(self) -> str:
        return ".".join(self._scope)

    def names_of(self, call: ast.Call) -> tuple[str, str]:
        """The call's name without its file, and a longer one that also has the head of its first argument."""
        name = ":".join(filter(None, [self.scope, ast.unparse(call.func)]))
        first = next(iter([*call.args, *(each.value for each in call.keywords)]), None)
        head = first.func if isinstance(first, ast.Call) else first
        return name, f"{name}({'lambda' if isinstance(head, ast.Lambda | None) else ast.unparse(head)})"

    def edit(self, function: Function) -> None:
        """It is called in the function's scope, after the function's body has been visited."""

    def visit_FunctionDef(self, node: Function | ast.ClassDef) -> ast.AST:
        if any("jit" in ast.unparse(each) for each in node.decorator_list):  # Such a compiler reads the code itself.
            return node
        node.decorator_list = [self.visit(each) for each in node.decorator_list]
        decorators, node.decorator_list = node.decorator_list, []
        self._scope.append(node.name)
        self.generic_visit(node)
        node.decorator_list = decorators
        if not isinstance(node, ast.ClassDef):
            self.edit(node)
        self._scope.pop()
        return node

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef


def call_of(helper: Callable[..., object], *arguments: object) -> ast.Call:
    """An expression that calls a function of ours. Arguments that are not expressions have to be constants."""
    setattr(builtins, name := f"__torchtare_{helper.__name__}__", helper)
    given = [each if isinstance(each, ast.expr) else ast.parse(repr(each), mode="eval").body for each in arguments]
    return ast.Call(ast.Name(name, ast.Load()), given, [])


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Walks a function, and leaves out the functions and classes that it defines."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, Function | ast.Lambda | ast.ClassDef):
            yield child
            yield from own_nodes(child)


def is_a_generator(function: Function) -> bool:
    return any(isinstance(each, ast.Yield | ast.YieldFrom) for each in own_nodes(function))


def is_the_projects(path: str) -> bool:
    real = os.path.realpath(path)
    return path.endswith(".py") and not (is_installed(real) or real.startswith(HARNESS))


def install(editor_for: Callable[[str], Editor | None]) -> None:
    """`editor_for` is given the path of each module of the project. What it edits is never cached."""
    loader: Any = SourceFileLoader
    runner: Any = runpy
    get_code, source_to_code, run_code = loader.get_code, loader.source_to_code, runner._run_code
    setattr(builtins, _EDITED, None)

    def editor(path: Any) -> Editor | None:
        return editor_for(file) if is_the_projects(file := os.fsdecode(path)) else None

    def from_source(self: SourceFileLoader, name: str) -> Any:
        return self.source_to_code(self.get_data(self.path), self.path) if editor(self.path) else get_code(self, name)

    def edited(self: SourceFileLoader | None, data: Any, path: Any, *args: Any, **options: Any) -> Any:
        if not (found := editor(path)):
            return source_to_code(self, data, path, *args, **options)
        tree = found.visit(data if isinstance(data, ast.AST) else ast.parse(data, path))
        tree.body.append(ast.Expr(ast.Name(_EDITED, ast.Load())))
        return compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)

    def run_edited(code: CodeType, *args: Any, **kwargs: Any) -> Any:
        if _EDITED not in code.co_names and editor(file := code.co_filename):
            code = edited(None, Path(file).read_bytes(), file)
        return run_code(code, *args, **kwargs)

    loader.get_code, loader.source_to_code, runner._run_code = from_source, edited, run_edited
