"""Writes down what this process, and every Python that it starts, runs and opens. It must never be timed.

Each function outside the installed libraries gets a mark as its first statement when its module is imported. Unlike a
tracer, a mark works in every thread and fork, under a profiler and under `torch.compile`, and costs about 50 ns.
Nothing here imports torch.
"""

import ast
import atexit
import builtins
import contextlib
import functools
import gc
import hashlib
import inspect
import json
import os
import pathlib
import re
import sys
from collections.abc import Callable, Iterable
from importlib.machinery import SourceFileLoader
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from torchtare.model.footprints import LOG
from torchtare.worker import bytecode
from torchtare.worker.installed import HARNESS, is_installed

_MARK = "__torchtare_ran__"
_HOOK = os.path.join(HARNESS, "worker", "programs", "hook")
_COPY = "TORCHTARE_FOOTPRINT_COPY"
_PYTHON = re.compile(r"(.*/)?python[\d.]*")
_FLAGS_THAT_SKIP_THE_HOOK = re.compile(r"-[A-Za-z]*[IES][A-Za-z]*")
_ONLY_PASSES_ON = re.compile(r"[ /](os|pathlib|glob|tokenize|genericpath|posixpath|_collections_abc)(\.py$|>$|/)")
_LOOKS_FOR_CODE = re.compile(r"<frozen importlib|/linecache\.py$|/importlib[/_]metadata|/_pytest/")

_seen: set[object] = set()
_unwritten: list[tuple[object, ...]] = []
_modules: list[str] = []


def begin(copy: str = "") -> None:
    """`copy` is the folder that holds a private copy of the repository, if the process works in one."""
    if not hasattr(builtins, _MARK):
        _install()
    sys.meta_path.insert(0, _Searches())
    if LOG in os.environ:
        path = filter(None, [_HOOK, os.environ.get("PYTHONPATH")])
        os.environ.update(PYTHONPATH=os.pathsep.join(path), TORCHTARE_HOOK=os.path.join(_HOOK, "sitecustomize.py"))
        _Log.file, _Log.copy = os.environ[LOG], os.environ.setdefault(_COPY, copy)
        atexit.register(_finalize)
        for name in {name.partition(".")[0] for name in sys.modules}:
            _note("package", name)
        _note("began")


class _Log:
    file = copy = ""


def _note(*record: object) -> None:
    if record not in _seen:
        _seen.add(record)
        _unwritten.append(record)
        while _Log.file and _unwritten:
            with contextlib.suppress(IndexError), open(_Log.file, "ab", buffering=0) as log:  # Threads race for it.
                log.write(json.dumps(_unwritten.pop()).encode() + b"\n")


def _ran(key: str) -> None:
    if key not in _seen:
        _note("ran", key)
        _seen.add(key)


def _note_a_path(kind: str, path: Any, *more: object) -> None:
    with contextlib.suppress(TypeError, ValueError, OSError):  # It is a descriptor, or no valid path.
        whole = os.path.abspath(os.fsdecode(path)).removeprefix(_Log.copy)
        if _is_the_projects(whole):
            _note(kind, whole, *more)


def _is_the_projects(path: str) -> bool:
    return not (_is_foreign(os.path.dirname(path)) or (path.endswith(".py") and _is_foreign(path)))


@functools.cache
def _is_foreign(path: str) -> bool:
    real = os.path.realpath(path) + os.sep
    return is_installed(real) or real.startswith((HARNESS, "/proc/", "/sys/", "/dev/"))


def _install() -> None:
    _ran._dynamo_marked_constant = True  # type: ignore[attr-defined]  # Dynamo calls it while it traces.
    setattr(builtins, _MARK, _ran)
    loader: Any = SourceFileLoader
    get_code, source_to_code, source_lines = loader.get_code, loader.source_to_code, inspect.getsourcelines

    def from_source(self: SourceFileLoader, name: str) -> Any:
        if _is_the_projects(self.path):
            return self.source_to_code(self.get_data(self.path), self.path)
        return get_code(self, name)

    def with_marks(self: SourceFileLoader, data: Any, path: Any, *args: Any, **options: Any) -> Any:
        if args or options or not isinstance(data, bytes) or not _is_the_projects(os.fsdecode(path)):
            return source_to_code(self, data, path, *args, **options)
        digest = hashlib.sha256(data).hexdigest()[:16]
        _note_a_path("module", path, digest)
        _modules.append(self.name)
        return bytecode.kept(_MARK.encode() + data, path, lambda: _marked(data, path, digest))

    def noting_the_lines(thing: Any) -> tuple[list[str], int]:
        lines, first = source_lines(thing)
        _note_a_path("source", inspect.getsourcefile(inspect.unwrap(thing)), first, first + len(lines))
        return lines, first

    loader.get_code, loader.source_to_code = from_source, with_marks
    vars(inspect).update(getsourcelines=noting_the_lines)
    _watch_the_system()
    sys.addaudithook(_hear)


def _marked(source: bytes, path: Any, digest: str) -> CodeType:
    tree = ast.parse(source, path)
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            mark = ast.Expr(ast.Call(ast.Name(_MARK, ast.Load()), [ast.Constant(f"{digest} {node.lineno}")], []))
            node.body.insert(ast.get_docstring(node, clean=False) is not None, ast.copy_location(mark, node.body[0]))
    tree.body.append(ast.Expr(ast.Name(_MARK, ast.Load())))  # It tells this module's code from any without marks.
    return compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)


def _watch_the_system() -> None:
    """These raise no audit event."""

    def asking(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def noting(path: Any, *args: Any, **options: Any) -> Any:
            if not _caller().f_code.co_filename.startswith(HARNESS):
                _note_a_path("exists", path)
            return function(path, *args, **options)

        for each in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            each.update([noting] * (function in each))
        return noting

    def reading(self: Any, name: str) -> Any:
        if sys._getframe(1).f_code.co_name not in ("copy", "__iter__") and isinstance(name, str):
            _note(*["began"] if _caller().f_code.co_filename.startswith(HARNESS) else ["variable", name])
        return read(self, name)

    environment: Any = type(os.environ)
    read, environment.__getitem__ = environment.__getitem__, reading
    os.stat, os.access = asking(os.stat), asking(os.access)
    if accessor := getattr(pathlib, "_NormalAccessor", None):  # Python 3.10 keeps the function there.
        accessor.stat = staticmethod(os.stat)


def _caller() -> FrameType:
    """Whoever made the call that the function above this one has caught."""
    frame = sys._getframe(1)
    frame = frame.f_back or frame
    while frame.f_back and _ONLY_PASSES_ON.search(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def _hear(event: str, args: tuple[Any, ...]) -> None:
    if event in ("open", "os.listdir", "os.scandir"):
        if args[0] == _Log.file or (event == "open" and isinstance(args[2], int) and args[2] & os.O_WRONLY):
            return
        file, is_code = _caller().f_code.co_filename, event != "open" or str(args[0]).endswith((".py", ".pyc"))
        if not (file.startswith(HARNESS) or (is_code and _LOOKS_FOR_CODE.search(file))):
            _note_a_path("whole" if event == "open" else "listed", "." if args[0] is None else args[0])
    elif event == "exec":
        if isinstance(code := args[0], CodeType) and _MARK not in code.co_names and code.co_filename[:1] != "<":
            _note_a_path("whole", code.co_filename)
    elif event in ("import", "ctypes.dlopen"):
        _note_a_path("native", args[event == "import"])
    elif event == "os.system":
        _note_a_command(os.fsdecode(args[0]).split(), None)
    elif event in ("subprocess.Popen", "os.posix_spawn", "os.exec"):
        _note_a_command([args[1]] if isinstance(args[1], str | bytes | os.PathLike) else args[1], args[-1])


def _note_a_command(given: Iterable[Any], env: Any) -> None:
    words = [word for each in given for word in os.fsdecode(each).split()]
    for word in words:
        _note_a_path("whole", word.rpartition("=")[2])
    if not (words and _PYTHON.fullmatch(words[0])):
        _note("opaque")
    for at, word in enumerate(words):
        is_cleared = env is not None and not {LOG, "PYTHONPATH"} <= set(map(os.fsdecode, env))
        if _PYTHON.fullmatch(word) and (is_cleared or any(map(_FLAGS_THAT_SKIP_THE_HOOK.fullmatch, words[: at + 3]))):
            _note("blind")


class _Searches:
    """Notes where each module is looked for, since a file that one side adds there would be imported instead."""

    def find_spec(self, name: str, path: Iterable[str] | None = None, target: object = None) -> None:
        _note("package", name.partition(".")[0])
        for folder in list(sys.path if path is None else path):
            for suffix in ("", ".py") * isinstance(folder, str):
                _note_a_path("exists", os.path.join(folder, name.rpartition(".")[2] + suffix))


def _finalize() -> None:
    """Python takes the mark out of the builtins before it finalizes a module's objects, so that is done here."""
    for name in ["__main__", *reversed(_modules)]:
        names = getattr(sys.modules.get(name), "__dict__", {})
        for key in reversed(list(names)):
            if not (key.startswith("__") or issubclass(type(names.get(key)), ModuleType | FunctionType | type)):
                names.pop(key, None)
    gc.collect()
