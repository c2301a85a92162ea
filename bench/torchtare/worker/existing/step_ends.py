"""Finds the place where a script's step ends: an optimizer's `step`, or a function that the user has named."""

import ast
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from torchtare.errors import Explained, suggest
from torchtare.taps import names

Wrapper = Callable[[Any], Any]
DECORATOR = "__torchtare_ends_a_step__"
"""The global name under which a script has to be given the wrapper for its own function."""


def wrap_optimizers(wrapper: Wrapper) -> None:
    """torch passes the `step` of each class of optimizer through one function, when it makes the first instance.

    Its public hooks would not do. They run inside a `record_function`, which a profiler must not be restarted in.
    """
    with_hooks = torch.optim.Optimizer.profile_hook_step
    torch.optim.Optimizer.profile_hook_step = staticmethod(lambda step: wrapper(with_hooks(step)))  # type: ignore[method-assign, assignment]


def decorate(script: ast.Module, file: str, dotted: str) -> bool:
    """Puts `DECORATOR` on the script's own function of that name. Returns False if the name is not the script's."""
    first, _, rest = dotted.partition(".")
    defined = list(_functions(script))
    for name in (dotted, *([rest] if first in ("__main__", Path(file).stem) else [])):
        if found := [node for own, node in defined if own == name]:
            for node in found:
                # It goes under `staticmethod` and its like, and over any other decorator, such as `torch.compile`.
                kinds = ("staticmethod", "classmethod", "property")
                place = sum(ast.unparse(each) in kinds for each in node.decorator_list)
                beside = node.decorator_list[0] if node.decorator_list else node
                node.decorator_list.insert(place, ast.copy_location(ast.Name(DECORATOR, ast.Load()), beside))
            return True
    if not rest or first in ("__main__", Path(file).stem):
        hint = suggest(rest or first, (name for name, _ in defined))
        raise Explained(f"{Path(file).name} defines no '{rest or first}'; {hint}, or write package.module.name")
    return False


def _functions(node: ast.AST, above: str = "") -> Iterator[tuple[str, ast.FunctionDef | ast.AsyncFunctionDef]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield above + child.name, child
        has_a_name = isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        yield from _functions(child, f"{above}{child.name}." if has_a_name else above)  # type: ignore[attr-defined]


class WrapWhenImported:
    """Wraps a function as soon as the script has imported its module.

    Importing the module first would come before whatever the script does to its variables and its import path.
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
