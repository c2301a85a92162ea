"""Clocks the project's functions, and the calls of every known kind, as a tree. The process is never timed.

Only the project's own code is edited, so the program runs at nearly its own speed. Nothing here imports torch.
"""

import ast
import contextlib
import fnmatch
import functools
import inspect
import numbers
import os
import sys
import threading
import time
from collections.abc import Callable, Mapping
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from torchtare.errors import ProgramEnded
from torchtare.feature import Step
from torchtare.model.kinds import EVALUATION, KINDS, TRAINING_CALLS, TRAINING_FIELDS, Kind
from torchtare.model.pieces import Call, Spot
from torchtare.worker.pieces import classes, editing
from torchtare.worker.pieces.editing import call_of

ROOT = Call(Spot("function", ""))
_FRAME = "__torchtare_frame__"
_now = time.perf_counter_ns
_files: dict[str, str] = {}
"""The name of each module of the project, by its path."""
_made_at: dict[str, str] = {}
"""Where the project has made an instance of each class."""
_callers: dict[tuple[str, str], bool] = {}
"""For each line and the name of what it calls, whether the arguments make calls of their own."""


class _Progress(threading.local):
    step, entered = -1, 0

    def __init__(self) -> None:
        self.stack = [ROOT]


_here = _Progress()


class _Frame:
    """One call of a spot. One that recurses, or that a wrapper passes on, belongs to the outer call."""

    def __init__(self, call: Call, earlier: int = 0) -> None:
        self._call, self._earlier = call, earlier

    def __enter__(self) -> "_Frame":
        _here.entered += 1
        self._is_outermost = not any(each is self._call for each in _here.stack)
        _here.stack.append(self._call)
        self._start = _now() - self._earlier
        return self

    def __exit__(self, *error: object) -> None:
        if self._is_outermost:
            sums = self._call.steps.setdefault(_Progress.step, [0, 0])
            sums[:] = sums[0] + 1, sums[1] + _now() - self._start
        _here.stack.pop()

    def gives(self, value: Any) -> Any:
        self._call.results.add(_shape_of(value))
        return value


def _child(spot: Spot, where: Callable[[], str]) -> Call:
    if found := next((each for each in _here.stack if each.spot == spot), None) or _here.stack[-1].inside.get(spot):
        return found
    return _here.stack[-1].inside.setdefault(spot, Call(spot, where()))


def _nearest_line(skipped: int = 0) -> str:
    frame: Any = sys._getframe()
    lines = []
    while frame:
        lines += [f"{_files[path]}:{frame.f_lineno}"] if (path := frame.f_code.co_filename) in _files else []
        frame = frame.f_back
    return next(iter(lines[skipped:]), "")


def _shape_of(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return "data" if not _are_figures(value) else str(len(value)) if type(value) is tuple else "figures"


def _are_figures(value: Any, depth: int = 3) -> bool:
    """An observer gives numbers and text. A batch, an activation, a loss or any other object is data."""
    if isinstance(value, Mapping | list | tuple):
        items = list(value.values()) if isinstance(value, Mapping) else value
        return depth > 0 and all(_are_figures(each, depth - 1) for each in items[:8])
    if hasattr(type(value), "ndim"):
        return value.ndim <= 1 and not getattr(value, "requires_grad", False)
    return value is None or isinstance(value, numbers.Number | str)


def function(spot: tuple[Any, ...], defined_at: str, trains: bool) -> _Frame:
    """The function's place is the line that calls it, unless a library does."""
    own = Spot(*spot)
    call = _child(own, lambda: line if (line := _nearest_line(1), own.title) in _callers else defined_at)
    call.trains |= trains
    call.names.add(own.title)
    call.needs_its_arguments = _callers.get((call.where, own.title), False)
    return _Frame(call)


def site(callee: Any, target: str, with_hook: str, where: str, has_arguments: bool) -> Any:
    """Returns the callee, with a clock around it if it is of a known kind. Its arguments are worked out next."""
    owner, name = _owner_and_name(callee)
    if not name and isinstance(callee, type):
        _made_at.setdefault(classes.name_of(callee), where)
    if not (kind := _kind_of(owner, name) or (name == "__call__" and _evaluation_if_so(callee))):
        _callers[where, name.rpartition(".")[2]] = has_arguments
        return callee
    began, entered = _now(), _here.entered
    title = with_hook[len(target) + 1 : -1] if kind.role == "hooks" else callee.__name__ if kind.each else ""
    spot = Spot("call", with_hook if kind.role == "hooks" else target, kind, title)

    def clocked(*args: Any, **kwargs: Any) -> Any:
        if kind.is_off_by_default and kind.switch and not kwargs.get(kind.switch[0]):
            return callee(*args, **kwargs)
        call = _child(spot, lambda: where)
        call.needs_its_arguments |= _here.entered != entered
        if kind.role == "hooks":
            return callee(*(_as_a_hook(each, call) for each in args), **kwargs)
        with _Frame(call, 0 if call.needs_its_arguments else _now() - began):
            result = callee(*args, **kwargs)
        call.trains |= getattr(result, "requires_grad", None) is True
        return result

    return clocked


def _owner_and_name(callee: Any) -> tuple[Any, str]:
    """The owner is a class, or the name of a module."""
    if isinstance(callee, type):
        return callee, ""
    if not isinstance(callee, MethodType | FunctionType | BuiltinFunctionType):
        return type(callee), "__call__"
    if isinstance(bound := getattr(callee, "__self__", None), ModuleType | None):
        return callee.__module__, callee.__qualname__
    return bound if isinstance(bound, type) else type(bound), getattr(callee, "__name__", "")


@functools.lru_cache(maxsize=4096)
def _kind_of(owner: Any, name: str) -> Kind | None:
    owners = map(classes.name_of, owner.__mro__) if isinstance(owner, type) else [owner]
    names = [f"{each}.{name}".rstrip(".") for each in owners]
    return next((kind for kind in KINDS if any(fnmatch.filter(names, glob) for glob in kind.calls)), None)


def _evaluation_if_so(callee: Any) -> Kind | None:
    torch = sys.modules.get("torch")
    if not (torch and isinstance(callee, torch.nn.Module)) or (callee.training and torch.is_grad_enabled()):
        return None
    is_inside = any(each.spot.kind is EVALUATION for each in _here.stack)
    return None if is_inside or next(callee.parameters(), None) is None else EVALUATION


def _as_a_hook(hook: Any, call: Call) -> Any:
    def clocked(*args: Any, **kwargs: Any) -> Any:
        with _Frame(call):
            result = hook(*args, **kwargs)
        call.trains |= not any(result is each for each in (None, *args))
        return result

    return clocked if callable(hook) else hook


class _Editor(editing.Editor):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        names = [f"{self.file}:{name}" for name in self.names_of(node)]
        given = (each for argument in (*node.args, *node.keywords) for each in ast.walk(argument))
        has_arguments = any(isinstance(each, ast.Call) for each in given)
        self.generic_visit(node)
        node.func = call_of(site, node.func, *names, f"{self.file}:{node.lineno}", has_arguments)
        return node

    def visit_FunctionDef(self, node: editing.Function | ast.ClassDef) -> ast.AST:
        node.trains = any(map(_trains, editing.own_nodes(node)))  # type: ignore[union-attr]
        node.is_a_manager = any("contextmanager" in ast.unparse(each) for each in node.decorator_list)  # type: ignore[union-attr]
        return super().visit_FunctionDef(node)

    def edit(self, node: Any) -> None:
        is_special = node.name.startswith("__") and node.name not in ("__call__", "__exit__")
        if is_special or isinstance(node, ast.AsyncFunctionDef):
            return
        spot = "function", f"{self.file}:{self.scope}", None, node.name
        frame, first = call_of(function, spot, f"{self.file}:{node.lineno}", node.trains), bool(ast.get_docstring(node))
        if not editing.is_a_generator(node):
            gives = ast.Attribute(ast.Name(_FRAME, ast.Load()), "gives", ast.Load())
            for each in list(editing.own_nodes(node)):
                if isinstance(each, ast.Return) and each.value:
                    each.value = ast.Call(gives, [each.value], [])
            node.body[first:] = [
                ast.With([ast.withitem(frame, ast.Name(_FRAME, ast.Store()))], node.body[first:] or [ast.Pass()])
            ]
        elif node.is_a_manager:
            node.decorator_list.append(
                call_of(manager, ast.Lambda(ast.arguments([], [], None, [], [], None, []), frame))
            )


def manager(frame: Callable[[], _Frame]) -> Callable[[Any], Any]:
    """Decorates the generator of a context manager, so that what it does on the way in and out is clocked."""

    def decorate(generator: Any) -> Any:
        @functools.wraps(generator)
        def clocked(*args: Any, **kwargs: Any) -> Any:
            with contextlib.ExitStack() as stack:
                with (own := frame()):
                    value = own.gives(stack.enter_context(contextlib.contextmanager(generator)(*args, **kwargs)))
                yield value
                with own:
                    stack.close()

        return clocked

    return decorate


def _trains(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        return any(fnmatch.fnmatch(name, glob) for glob in TRAINING_CALLS)
    key = getattr(node, "attr", None) or getattr(getattr(node, "slice", None), "value", None)
    return isinstance(getattr(node, "ctx", None), ast.Store) and isinstance(key, str) and key in TRAINING_FIELDS


def install() -> None:
    """Call this before any module of the project is imported."""
    folder = os.getcwd()
    os.environ["TORCHDYNAMO_DISABLE"] = "1"  # Compiled code makes no calls to clock.
    editing.install(lambda path: _Editor(_files.setdefault(path, os.path.relpath(path, folder))))


def after_the_set_up() -> None:
    """Clocks the methods that libraries call. Where each class is a piece, each gets clocks of its own."""
    wrapped = []
    for each in classes.loaded():
        name, bases = classes.name_of(each), set(map(classes.name_of, each.__mro__))
        for kind in KINDS:
            named = (method.rpartition(".") for method in kind.methods)
            if not (globs := [(base, glob) for base, _, glob in named if base in bases]):
                continue
            for glob in (glob for base, glob in globs if kind.each or base == name):
                spot = Spot("method", f"{name}.{glob}", kind, each.__name__ * kind.each)
                around = functools.partial(_clock_a_method, spot, each if kind.each else None)
                own = (found for found in classes.methods(each, glob).items() if _does_something(found[1]))
                wrapped += [(each, *found, around) for found in own]
            if kind.each or kind.role == "trains":
                break
    for each_one in wrapped:
        classes.wrap(*each_one)


def _does_something(method: classes.Method) -> bool:
    """The base class of a callback has an empty method for every event."""
    return bool(inspect.unwrap(method).__code__.co_names)


def _clock_a_method(spot: Spot, only: type | None, method: classes.Method, /, *args: Any, **kwargs: Any) -> Any:
    if only and type(args[0]) is not only:
        return method(*args, **kwargs)
    call = _child(spot, lambda: _made_at.get(spot.target.rpartition(".")[0]) or _nearest_line())
    call.names.add(method.__name__)
    with _Frame(call):
        return method(*args, **kwargs)


def record(step: Step, steps: int) -> list[int]:
    """Returns the nanoseconds of each step. There are fewer than were asked for if the program has ended."""
    times = []
    with contextlib.suppress(ProgramEnded, StopIteration, IndexError):
        for _ in range(steps):
            _Progress.step += 1
            start = _now()
            step()
            times.append(_now() - start)
            for each in _here.stack:
                each.trains = True
    return times
