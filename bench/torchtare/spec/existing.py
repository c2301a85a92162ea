"""Reads a case's `command`, `script`, `pytest` or `asv`, and finds the workloads that it stands for."""

import os
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from torchtare import redaction
from torchtare.errors import suggest
from torchtare.model.jobs import Workload
from torchtare.model.paths import real_folder
from torchtare.model.workloads import AsvBenchmark, Command, Existing, Found, PytestTest
from torchtare.spec import asv_config, commands, document, values
from torchtare.spec.problems import Place
from torchtare.spec.schema import Case

PROGRAMS = ("command", "script")
KINDS = ("workload", *PROGRAMS, "pytest", "asv")
_ONLY_FOR = {"argv": (*PROGRAMS, "pytest"), "step": PROGRAMS, "params": ("workload",)}
_NOT_FOR_A_PROGRAM = ("ranks", "backend")
_NOTHING_FOUND = {
    **dict.fromkeys(PROGRAMS, "the head has no such file"),
    "pytest": "pytest finds no test there that uses the 'benchmark' fixture or marker",
    "asv": "asv finds no benchmark in its 'benchmark_dir'",
}
_ONLY_THE_FIRST_VALUE = (
    "only the first value of each variable in asv's matrix is measured; to gate another, give it to --base-env and "
    "--head-env, and name the base with --base"
)

Collector = Callable[[Existing, Path], list[Found]]
"""Lists the workloads on one side, given the suite's file. Raises ValueError if that fails."""


@dataclass(frozen=True)
class Flags:
    """The flags that stand for a case, so that no suite is needed."""

    script: str | None = None
    pytest: tuple[str, ...] = ()
    asv: str | None = None
    argv: tuple[str, ...] = ()
    step: str | None = None
    command: str | None = None
    """The first word of a command, whose others are in `argv`."""

    def cases(self) -> Iterator[tuple[str, Case]]:
        """Yields each case with its kind, which is also the name of its suite."""
        if self.command:
            words = self.command, *self.argv
            yield "command", Case.model_construct(name=commands.name_of(words), command=words, step=self.step)
        if self.script:
            name = Path(self.script).stem
            yield "script", Case.model_construct(name=name, script=self.script, argv=self.argv, step=self.step)
        for path in self.pytest:
            yield "pytest", Case.model_construct(name="", pytest=path, argv=() if self.script else self.argv)
        if self.asv:
            yield "asv", Case.model_construct(name="", asv=self.asv)


class Entry(NamedTuple):
    """One workload of a case."""

    name: str
    workload: Workload
    params: dict[str, list[Any]]
    definition: tuple[str, str]
    """What has to stay the same for two of its results to be compared."""
    timeout: float = 0
    """The seconds that its own tool would allow it."""


def kind_of(place: Place, case: Case) -> str | None:
    """Returns the key that names the case's workload, or records why there is not exactly one."""
    written = [key for key in KINDS if place.has(key)]
    if len(written) != 1:
        place.complain(
            f"a case has only one of {' and '.join(map(repr, written))}; make a case of each"
            if written
            else "this case has no 'workload'; add it, or else 'command', 'script', 'pytest' or 'asv'",
            *written[-1:],
        )
        return None
    [kind] = written
    for key, kinds in _ONLY_FOR.items():
        if place.has(key) and kind not in kinds:
            place.complain(f"'{key}' goes with {' or '.join(map(repr, kinds))}, and this case has '{kind}'", key)
    for key in filter(place.has, _NOT_FOR_A_PROGRAM) if kind in PROGRAMS else ():
        place.complain(f"a program starts its own ranks, as with 'command: torchrun ...'; remove '{key}'", key)
    if kind == "command" and case.command == ():
        place.complain("the command is empty; write it as you type it, as in python train.py --epochs 2", kind)
    return kind if getattr(case, kind) else None


def entries(case: Case, kind: str, suite_file: Path, collect: Collector, *, may_be_empty: bool) -> list[Entry]:
    """Raises ValueError."""
    folder, typed = suite_file.parent, getattr(case, kind)
    try:
        if case.asv:
            found = _asv_entries(case, suite_file, collect)
        else:
            whole = _whole(case, folder)
            found = [_entry(case, whole, each, folder) for each in collect(whole, suite_file)]
    except ValueError as error:
        # pytest calls a node id that it cannot find a usage error. On the base, that only means that the test is new.
        if may_be_empty and "ERROR: not found" in str(error):
            return []
        raise
    if not (found or may_be_empty):
        raise ValueError(f"'{shlex.join(typed) if case.command else typed}' gives no row: {_NOTHING_FOUND[kind]}")
    return found


def _whole(case: Case, folder: Path) -> Command | PytestTest:
    from_start = case.measure == "first_step"
    if case.script:
        path = _existing(folder, case.script, "file")
        return Command(("python", str(path), *case.argv), str(path), case.step, from_start, name=path.name)
    if case.command:
        words = commands.runnable((*case.command, *case.argv))
        return Command(words, commands.source_of(words), case.step, from_start, name=f"'{commands.title(words)}'")
    file, _, node = str(case.pytest).partition("::")
    return PytestTest(str(_existing(folder, file, "file or folder")), node, tuple(case.argv))


def _existing(folder: Path, typed: str, what: str) -> Path:
    path = folder / os.path.expanduser(typed)
    if not (("file" in what and path.is_file()) or ("folder" in what and path.is_dir())):
        beside = (each.name for each in path.parent.glob(f"[!.]*{path.suffix}"))
        raise ValueError(f"there is no {what} {path}; {suggest(path.name, beside)}")
    return path.resolve()


def _asv_entries(case: Case, suite_file: Path, collect: Collector) -> list[Entry]:
    """The first value of each variable in the matrix is measured, and each further one is a row that is skipped."""
    path = _existing(suite_file.parent, str(case.asv), "file")
    config = asv_config.read(path)
    matrix = tuple((name, first) for name, (first, *_) in config.matrix.items() if first is not None)
    folder = _existing(path.parent, config.benchmark_dir, "folder")
    whole = AsvBenchmark(str(folder), "", (), str(config.project), tuple(config.variables.items()), matrix)
    shown = repr(redaction.hidden(dict(matrix))) if matrix else ""
    entries = [
        Entry(
            "::".join(filter(None, [case.name, each.name])),
            replace(whole, name=each.name, values=tuple(value for _, value in each.params)),
            {key: [re.sub(r"^'(.*[^\d.].*)'$", r"\1", value)] for key, value in each.params},
            (each.name, each.code + shown),
            each.timeout or config.timeout,
        )
        for each in collect(whole, suite_file)
    ]
    left_out = replace(whole, left_out=_ONLY_THE_FIRST_VALUE)
    further = ((name, rest) for name, (_, *rest) in config.matrix.items() if rest and entries)
    name_of_the_rest = "::".join(filter(None, [case.name, "matrix"]))
    return entries + [Entry(name_of_the_rest, left_out, {name: rest}, ("", "")) for name, rest in further]


def _entry(case: Case, whole: Command | PytestTest, found: Found, folder: Path) -> Entry:
    arguments = repr(redaction.hidden_arguments((*(case.command or ()), *case.argv)))
    if isinstance(whole, Command):
        return Entry(case.name, whole, {}, (arguments, whole.step or ""))
    file = Path(whole.source, found.file)
    # Without a case, a test has the same id however the path to it was typed.
    shown = (found.file or file.name) if case.name else os.path.relpath(file, folder.resolve())
    name = "::".join(filter(None, [case.name, shown, found.name]))
    return Entry(name, replace(whole, source=str(file), node=found.name), {}, (arguments, found.code))


def allowed_to_programs(suite_file: Path) -> tuple[list[str], bool] | None:
    """Returns all the folders that the suite's programs may write, and whether any may connect. None means none.

    This is needed before the suite can be checked, so whatever is wrong with it is left for later.
    """
    suite: dict[Any, Any] = document.read(suite_file) if suite_file.is_file() else {}
    cases = (each for each in values.listed(suite.get("cases") or []) if isinstance(each, dict))
    programs = [each for each in cases if each.keys() & PROGRAMS]
    typed = (str(folder) for each in programs for folder in values.listed(each.get("writable") or []))
    folders = [real_folder(each, suite_file.parent) for each in typed]
    return (folders, any(str(each.get("network")).lower() == "true" for each in programs)) if programs else None
