"""Begins a Python process of a command, either as a new interpreter or in a fork that has torch already.

Nothing here imports torch, so a program sets its variables first, as it does when it is started by hand.
"""

import builtins
import contextlib
import ctypes
import importlib._bootstrap
import os
import random
import re
import runpy
import shutil
import sys
import sysconfig
import threading
from collections.abc import Callable, Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from torchtare.model.jobs import Variables
from torchtare.worker.pieces import states as pieces
from torchtare.worker.programs import named_step, order

_PYTHON = re.compile(r"python(3(\.\d+)?)?")
_RUN_MAIN = "import sys; from torchtare.worker.programs import start; start.main_of(sys.argv[1:]).run()"
_STARTS_A_PROCESS = ("os.exec", "os.fork", "os.posix_spawn", "os.system", "subprocess.Popen")


class Main(NamedTuple):
    """What a command such as `python -u train.py --fast` has the interpreter run."""

    name: str
    """A file, or a module."""
    is_module: bool
    arguments: tuple[str, ...]
    is_unbuffered: bool

    def run(self, seen_as: Callable[[str], str] = str) -> None:
        """`seen_as` gives a path as the program is to see it."""
        runner: Any = runpy
        sys.modules["__torchtare_main__"] = sys.modules["__main__"]
        sys.modules["__main__"] = sys.modules["__mp_main__"] = main = ModuleType("__main__")
        vars(main).update(__builtins__=builtins)
        sys.argv[:] = map(seen_as, (self.name, *self.arguments))
        for stream in (sys.stdout, sys.stderr) * self.is_unbuffered:
            stream.reconfigure(write_through=True)  # type: ignore[union-attr]
        if self.is_module:
            sys.path.insert(0, os.getcwd())
            runner._run_module_as_main(self.name)
            return
        file = os.path.abspath(self.name)
        sys.path.insert(0, os.path.dirname(os.path.realpath(file)))
        code = SourceFileLoader("__main__", file).source_to_code(Path(file).read_bytes(), file)
        runner._run_code(code, vars(main), mod_name="__main__", script_name=seen_as(file))


def main_of(words: Sequence[str]) -> Main | None:
    """Reads what follows `python`. It gives None for anything that only a new interpreter can do."""
    is_unbuffered = words[:1] in (["-u"], ("-u",))
    first, *rest = words[is_unbuffered:] or ["-"]
    if first == "-m" and rest:
        return Main(rest[0], True, tuple(rest[1:]), is_unbuffered)
    return Main(first, False, tuple(rest), is_unbuffered) if os.path.isfile(first) else None


def with_this_python(words: Sequence[str]) -> list[str]:
    """A bare `python` is the side's interpreter, and the tools beside that come first, as in an active environment."""
    folder, path = os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)
    if os.path.dirname(shutil.which("python3") or "") != folder:
        os.environ["PATH"] = os.pathsep.join([folder, path])
    return [sys.executable if words[0] in ("python", "python3") else words[0], *words[1:]]


def in_this_interpreter(words: Sequence[str]) -> Main | None:
    """What a fork of this process would have to run in order to be the command, if it can be."""
    program = shutil.which(words[0]) or ""
    with contextlib.suppress(OSError), open(program, "rb") as file:
        if (line := file.readline(1000).strip()).startswith(b"#!"):
            interpreter = os.fsdecode(line[2:]).strip().removeprefix("/usr/bin/env ")
            words, program = [interpreter, program, *words[1:]], shutil.which(interpreter) or ""
        folder, name = os.path.split(os.path.abspath(program))
        if folder == os.path.dirname(sys.executable) and _PYTHON.fullmatch(name):
            return main_of(words[1:]) if os.path.samefile(program, sys.executable) else None
    return None


class _Found(BaseException):
    """It stops a program, and no handler of errors catches it."""


def variables_before_torch(main: Main, step: str | None, seen_as: Callable[[str], str]) -> Variables | None:
    """Runs the program until it imports torch or takes its named step, and returns what it has set by then.

    This spoils the process. None means that it starts another process first, and so has to have a new interpreter.
    """
    usual, found = dict(os.environ), list[Variables | None]()

    def note(variables: Variables | None) -> None:
        found.append(variables)
        raise _Found

    def stop(*args: object, **kwargs: object) -> None:
        names = sorted(usual.keys() | os.environ.keys())
        note(tuple((name, os.environ.get(name)) for name in names if usual.get(name) != os.environ.get(name)))

    class Torch(ModuleType):
        """An import of a module that is already there looks at its `__spec__`, and an import of a part at its path."""

        def __getattribute__(self, name: str) -> None:
            stop()

    if step:
        named_step.watch_main_modules(step, main.name)
        named_step.InMain.wrapper = lambda _: stop
        named_step.WrapWhenImported(step, lambda _: stop)
    real = {name: module for name, module in sys.modules.items() if name.partition(".")[0] == "torch"}
    sys.addaudithook(lambda event, _: note(None) if event in _STARTS_A_PROCESS and _is_the_programs() else None)
    sys.modules.update(dict.fromkeys(real, Torch("torch")))
    try:
        with contextlib.suppress(BaseException):  # An error of the program's is reported when it is inspected.
            main.run(seen_as)
    finally:
        sys.modules.update(real)
    return found[0] if found else ()


def _is_the_programs() -> bool:
    """Libraries ask other programs about the machine while they are imported."""
    frame: Any = sys._getframe()
    while frame and not (frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__"):
        frame = frame.f_back
    return frame is None


def in_a_new_interpreter() -> None:
    """Called by the hook. The process joins in once it has imported torch, and the library that asked for that."""
    given, inherited, machinery = order.received(), set(sys.modules), vars(importlib._bootstrap)
    if given.command.step or pieces.edits_the_program(given.set_up.job):
        own = len(sys.orig_argv) - len(sys.argv)
        if (main := main_of(sys.orig_argv[own:])) and not main.is_module and sys.argv[0] != "-c":
            # Python compiles a main file where nothing can add to it, so `runpy` has to be the one that runs it.
            os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:own], "-c", _RUN_MAIN, *sys.argv])
    if given.command.step:
        named_step.watch_main_modules(given.command.step, given.command.source)
    pieces.before_the_program(given.set_up.job, given.set_up.states)
    for library in given.libraries:
        ctypes.CDLL(library, mode=ctypes.RTLD_GLOBAL)
    random.seed(given.set_up.job.seed)
    find_and_load, importing, is_waiting = machinery["_find_and_load"], list[str](), [True]
    installed = (sysconfig.get_path("stdlib"), f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")

    def then_join(name: str, *args: Any) -> Any:
        if not is_waiting or threading.current_thread() is not threading.main_thread():
            return find_and_load(name, *args)
        importing.append(name)
        try:
            module = find_and_load(name, *args)
        finally:
            importing.pop()
        files = (str(getattr(sys.modules.get(each), "__file__", installed[0])) for each in importing)
        is_whole = "torch" in sys.modules and not any(each.partition(".")[0] == "torch" for each in importing)
        if is_whole and not any(folder in file for file in files for folder in installed):
            is_waiting.clear()
            machinery["_find_and_load"] = find_and_load
            importlib.import_module("torchtare.worker.programs.joining").in_a_new_interpreter(given, inherited)
        return module

    machinery["_find_and_load"] = then_join
