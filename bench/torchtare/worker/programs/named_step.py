"""Finds the function that the user has named as a program's step, in its main module or in one that it imports."""

import ast
import functools
import inspect
import os
import runpy
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from torchtare.errors import Explained, suggest
from torchtare.taps import names

Wrapper = Callable[[Any], Any]
_DECORATOR = "__torchtare_ends_a_step__"


class InMain:
    """What is known of the named function in this process's main modules."""

    wrapper: Wrapper | None = None
    """It is set when the process has joined in, which may be after the function was defined."""
    is_found = False
    advice = ""
    """What to tell the user if the function is found nowhere."""


def watch_main_modules(dotted: str, source: str = "") -> None:
    """Has each module that `runpy` runs as the main one decorate its own function of that name.

    If the command's own file, `source`, ought to have it and does not, the program ends at once.
    """
    runner: Any = runpy
    run_code = runner._run_code

    def run_decorated(code: CodeType, names: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        file = code.co_filename
        if file.endswith(".py") and _decorate(tree := ast.parse(Path(file).read_bytes(), file), file, dotted):
            InMain.is_found, names[_DECORATOR] = True, _once_it_has_joined
            code = SourceFileLoader("__main__", file).source_to_code(tree, file)
        elif InMain.advice and source and os.path.realpath(file).endswith(source):
            sys.exit(InMain.advice)
        return run_code(code, names, *args, **kwargs)

    runner._run_code = run_decorated


def _once_it_has_joined(function: Callable[..., Any]) -> Callable[..., Any]:
    wrapped = functools.cache(lambda wrapper: wrapper(function))

    @functools.wraps(function)
    def late(*args: Any, **kwargs: Any) -> Any:
        return (wrapped(InMain.wrapper) if InMain.wrapper else function)(*args, **kwargs)

    return wrapped(InMain.wrapper) if InMain.wrapper else late


def _decorate(script: ast.Module, file: str, dotted: str) -> bool:
    """Returns False if the name is not the script's."""
    stem, defined = Path(file).stem, list(_functions(script))
    shorter = (dotted.partition(f"{each}.")[2] for each in ("__main__", stem) if f".{each}." in f".{dotted}")
    for name in (spellings := [dotted, *shorter]):
        if found := [node for own, node in defined if own == name]:
            for node in found:
                # It goes under `staticmethod` and its like, and over any other decorator, such as `torch.compile`.
                kinds = ("staticmethod", "classmethod", "property")
                place = sum(ast.unparse(each) in kinds for each in node.decorator_list)
                beside = node.decorator_list[0] if node.decorator_list else node
                node.decorator_list.insert(place, ast.copy_location(ast.Name(_DECORATOR, ast.Load()), beside))
            return True
    if "." not in dotted or len(spellings) > 1:
        hint = suggest(spellings[-1], (name for name, _ in defined))
        InMain.advice = f"{Path(file).name} defines no '{spellings[-1]}'; {hint}, or write package.module.name"
    return False


def _functions(node: ast.AST, above: str = "") -> Iterator[tuple[str, ast.FunctionDef | ast.AsyncFunctionDef]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield above + child.name, child
        has_a_name = isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        yield from _functions(child, f"{above}{child.name}." if has_a_name else above)  # type: ignore[attr-defined]


class WrapWhenImported:
    """Wraps a function as soon as the program has imported its module.

    Importing the module first would come before whatever the program does to its variables and its import path.
    """

    def __init__(self, dotted: str, wrapper: Wrapper) -> None:
        self.is_found = False
        self._dotted, self._wrapper = dotted, wrapper
        self._kept: list[object] = []
        """A context manager that is dropped would undo its replacement."""
        parts = dotted.split(".")
        self._modules = [".".join(parts[:length]) for length in range(len(parts) - 1, 0, -1)]
        for name in self._modules:
            if name in sys.modules:
                self._try(sys.modules[name], name)
        if not self.is_found:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if self.is_found or name not in self._modules:
            return None
        others = (each.find_spec(name, path, target) for each in sys.meta_path if each is not self)
        spec = next(filter(None, others), None)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader.exec_module = functools.partial(self._load, spec.loader.exec_module, name)  # type: ignore[method-assign]
        return spec

    def _load(self, run: Callable[[ModuleType], None], name: str, module: ModuleType) -> None:
        run(module)
        self._try(sys.modules[name], name)  # A lazy package replaces its own module.

    def _try(self, module: ModuleType, module_name: str) -> None:
        *path, name = self._dotted.removeprefix(f"{module_name}.").split(".")
        owner = functools.reduce(lambda outer, inner: getattr(outer, inner, None), path, module)  # type: ignore[arg-type, return-value]
        if self.is_found or owner is None or not hasattr(owner, name):
            return
        if inspect.isclass(found := getattr(owner, name)) or not callable(found):
            raise Explained(f"the step '{self._dotted}' is not a function; name one, or a method such as its forward")
        self.is_found = True
        self._kept.append(replacement := names.wrapped(owner, name, self._wrapper))
        replacement.__enter__()
