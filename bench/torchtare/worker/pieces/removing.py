"""Takes pieces of instrumentation out of a program, or counts how often they run."""

import ast
import contextlib
import functools
import gc
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from torchtare.feature import Step
from torchtare.model.kinds import CALLBACK_HOLDERS
from torchtare.model.pieces import Removal
from torchtare.worker.pieces import classes, editing
from torchtare.worker.pieces.editing import call_of

_events = Counter[str]()


class _Nothing(float):
    """It stands for the result of what was taken out: a zero that can be called, entered, indexed and iterated."""

    def __getattr__(self, name: str) -> "_Nothing":
        if name.startswith("_"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: object, **kwargs: object) -> object:
        is_a_decorator = len(args) == 1 and isinstance(args[0], FunctionType | type)
        return args[0] if is_a_decorator else self

    def __getitem__(self, key: object) -> "_Nothing":
        return self

    def __iter__(self) -> Iterator[object]:
        return iter(())

    def __enter__(self) -> "_Nothing":
        return self

    def __exit__(self, *error: object) -> None:
        pass


_NOTHING = _Nothing()


def nothing(*args: object, **kwargs: object) -> _Nothing:
    return _NOTHING


def with_keywords(function: Callable[..., Any], keywords: dict[str, Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: function(*args, **kwargs | keywords)


def fired(piece: str) -> None:
    _events[piece] += 1


fired._dynamo_marked_constant = True  # type: ignore[attr-defined]  # Dynamo calls it while it traces.


def events(removal: Removal) -> int:
    return _events[repr(removal)]


class _Editor(editing.Editor):
    def __init__(self, file: str, out: Removal, counted: list[Removal]) -> None:
        super().__init__(file)
        self._out, self._counted = out, counted

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        if isinstance(node.value, ast.Call) and self._among(self._out.calls, *self.names_of(node.value)):
            return ast.copy_location(ast.Pass(), node)
        return self.generic_visit(node)

    def visit_withitem(self, node: ast.withitem) -> ast.AST:
        """`torch.compile` can trace through `nullcontext`."""
        if isinstance(call := node.context_expr, ast.Call) and self._among(self._out.calls, *self.names_of(call)):
            node.context_expr = call_of(contextlib.nullcontext, *[call_of(nothing)] * bool(node.optional_vars))
            return node
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        out, names = self._out, self.names_of(node)
        if self._among(out.calls, *names):
            return ast.copy_location(call_of(nothing), node)
        self.generic_visit(node)
        if self._among(out.calls_after_arguments, *names):
            node.func = call_of(nothing).func
        elif target := self._among(tuple(out.keywords), *names):
            node.func = call_of(with_keywords, node.func, out.keywords[target])
        for each in self._counted:
            if self._among((*each.calls, *each.calls_after_arguments, *each.keywords), *names):
                node.func = ast.BoolOp(ast.Or(), [call_of(fired, repr(each)), node.func])
        return node

    def edit(self, function: editing.Function) -> None:
        if target := self._among(self._out.functions, self.scope):
            function.body = [_giving(self._out.results.get(target), function)]
        for each in (each for each in self._counted if self._among(each.functions, self.scope)):
            function.body.insert(ast.get_docstring(function) is not None, ast.Expr(call_of(fired, repr(each))))

    def _among(self, targets: tuple[str, ...], *names: str) -> str | None:
        return next((each for each in targets if each.partition(":")[2] in names and _is_in(each, self.file)), None)


def _giving(result: bool | int | None, function: editing.Function) -> ast.stmt:
    if editing.is_a_generator(function):
        return ast.Expr(ast.Yield(call_of(nothing)))
    if isinstance(result, bool):
        return ast.Return(ast.Constant(result))
    if result:
        return ast.Return(ast.Tuple([call_of(nothing)] * result, ast.Load()))
    has_a_value = any(isinstance(each, ast.Return) and each.value for each in editing.own_nodes(function))
    return ast.Return(call_of(nothing) if has_a_value else None)


def _is_in(target: str, path: str) -> bool:
    """A file goes by the end of its path, since each side of a gate lies in another folder."""
    return path.endswith("/" + target.partition(":")[0].rpartition("../")[2])


def install(out: Removal, counted: list[Removal]) -> None:
    """Call this before any module of the project is imported."""
    both = functools.reduce(Removal.__or__, counted, out)
    targets = (*both.calls, *both.calls_after_arguments, *both.keywords, *both.functions)
    editing.install(lambda path: _Editor(path, out, counted) if any(_is_in(each, path) for each in targets) else None)


def after_the_set_up(step: Step, out: Removal, counted: list[Removal]) -> Step:
    """The classes exist by now, and the program has used them to set itself up."""
    _wrap_the_methods(out, lambda method, *args, **kwargs: None)
    if out.methods:
        _drop_the_callbacks(out)
    for each in counted:
        _wrap_the_methods(each, functools.partial(_counting, repr(each)))
    lasting = [repr(each) for each in counted if each.lasting]

    def counting() -> object:
        _events.update(each for each in lasting if _events[each])
        return step()

    return counting if lasting else step


def _drop_the_callbacks(removal: Removal) -> None:
    """Lightning spends about 20 µs a step on a callback that does nothing, which is 3% of a small step."""
    kinds = [each for each in classes.loaded() if set(CALLBACK_HOLDERS) & set(map(classes.name_of, each.__mro__))]
    for holder in gc.get_referrers(*kinds):
        if type(holder) in kinds:
            named = ((each, f"{classes.name_of(type(each))}.on_*") for each in holder.callbacks)
            holder.callbacks = [each for each, name in named if name not in removal.methods]


def _counting(piece: str, method: classes.Method, /, *args: Any, **kwargs: Any) -> Any:
    fired(piece)
    return method(*args, **kwargs)


def _wrap_the_methods(removal: Removal, instead: classes.Method) -> None:
    spared = set(removal.except_in)

    def unless_spared(method: classes.Method, /, *args: Any, **kwargs: Any) -> Any:
        frame = sys._getframe(2) if spared else None
        while frame and frame.f_code.co_name not in spared:
            frame = frame.f_back
        return method(*args, **kwargs) if frame else instead(method, *args, **kwargs)

    for kind in classes.loaded() if removal.methods else ():
        for owner, _, glob in (each.rpartition(".") for each in removal.methods):
            for name, method in classes.methods(kind, glob).items() if owner == classes.name_of(kind) else ():
                classes.wrap(kind, name, method, unless_spared)
