"""Reads a case's `script`, `pytest` or `asv`, and finds the workloads that it stands for."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from torchtare import redaction
from torchtare.errors import suggest
from torchtare.model.jobs import Workload
from torchtare.model.workloads import AsvBenchmark, Existing, Found, PytestTest, Script
from torchtare.spec.problems import Place
from torchtare.spec.schema import Case

KINDS = ("workload", "script", "pytest", "asv")
_ONLY_FOR = {"argv": ("script", "pytest"), "step": ("script",), "params": ("workload",)}
_NOT_FOR_A_SCRIPT = ("ranks", "backend")
_NOTHING_FOUND = {
    "script": "the head has no such file",
    "pytest": "pytest finds no test there that uses the 'benchmark' fixture",
    "asv": "asv finds no benchmark in its 'benchmark_dir'",
}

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

    def cases(self) -> Iterator[tuple[str, Case]]:
        """Yields each case with its kind, which is also the name of its suite."""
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


def kind_of(place: Place, case: Case) -> str | None:
    """Returns the key that names the case's workload, or records why there is not exactly one."""
    written = [key for key in KINDS if place.has(key)]
    if len(written) != 1:
        place.complain(
            f"a case has only one of {' and '.join(map(repr, written))}; make a case of each"
            if written
            else "this case has no 'workload'; add it, or else 'script', 'pytest' or 'asv'",
            *written[-1:],
        )
        return None
    [kind] = written
    for key, kinds in _ONLY_FOR.items():
        if place.has(key) and kind not in kinds:
            place.complain(f"'{key}' goes with {' or '.join(map(repr, kinds))}, and this case has '{kind}'", key)
    for key in filter(place.has, _NOT_FOR_A_SCRIPT) if kind == "script" else ():
        place.complain(f"a script runs as one process, and makes any process group itself; remove '{key}'", key)
    return kind if getattr(case, kind) else None


def entries(case: Case, kind: str, suite_file: Path, collect: Collector, *, may_be_empty: bool) -> list[Entry]:
    """Raises ValueError."""
    folder, typed = suite_file.parent, getattr(case, kind)
    whole = _whole(case, folder)
    try:
        found = collect(whole, suite_file)
    except ValueError as error:
        # pytest calls a node id that it cannot find a usage error. On the base, that only means that the test is new.
        if may_be_empty and "ERROR: not found" in str(error):
            return []
        raise
    if not (found or may_be_empty):
        raise ValueError(f"'{typed}' gives no row: {_NOTHING_FOUND[kind]}")
    return [_entry(case, whole, each, folder) for each in found]


def _whole(case: Case, folder: Path) -> Existing:
    if case.script:
        path = _existing(folder, case.script, "file")
        return Script(str(path), tuple(case.argv), case.step, from_start=case.measure == "first_step")
    if case.pytest:
        file, _, node = case.pytest.partition("::")
        return PytestTest(str(_existing(folder, file, "file or folder")), node, tuple(case.argv))
    assert case.asv
    config = _existing(folder, case.asv, "file")
    return AsvBenchmark(str(_existing(config.parent, _benchmark_dir(config), "folder")))


def _existing(folder: Path, typed: str, what: str) -> Path:
    path = folder / os.path.expanduser(typed)
    if not (("file" in what and path.is_file()) or ("folder" in what and path.is_dir())):
        beside = (each.name for each in path.parent.glob(f"[!.]*{path.suffix}"))
        raise ValueError(f"there is no {what} {path}; {suggest(path.name, beside)}")
    return path.resolve()


def _benchmark_dir(config: Path) -> str:
    from asv import util  # This is late, because importing asv takes a while.

    try:
        found = util.load_json(str(config), js_comments=True)
    except (util.UserError, OSError, ValueError) as error:
        raise ValueError(f"cannot read {config} as asv's config: {error}") from None
    if not isinstance(found, dict):
        raise ValueError(f"{config} is not asv's config; name the project's asv.conf.json")
    return str(found.get("benchmark_dir", "benchmarks"))


def _entry(case: Case, whole: Existing, found: Found, folder: Path) -> Entry:
    if isinstance(whole, Script):
        return Entry(case.name, whole, {}, (repr(redaction.hidden_arguments(whole.argv)), whole.step or ""))
    if isinstance(whole, PytestTest):
        file = Path(whole.source, found.file)
        # Without a case, a test has the same id however the path to it was typed.
        shown = (found.file or file.name) if case.name else os.path.relpath(file, folder.resolve())
        name = "::".join(filter(None, [case.name, shown, found.name]))
        return Entry(
            name,
            replace(whole, source=str(file), node=found.name),
            {},
            (repr(redaction.hidden_arguments(whole.argv)), found.code),
        )
    params = {key: [re.sub(r"^'(.*[^\d.].*)'$", r"\1", value)] for key, value in found.params}
    one = replace(whole, name=found.name, values=tuple(value for _, value in found.params))
    return Entry("::".join(filter(None, [case.name, found.name])), one, params, (found.name, found.code))
