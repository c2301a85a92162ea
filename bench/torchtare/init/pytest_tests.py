"""Finds the tests with the `benchmark` fixture or marker. It reads their source, so none of the user's code runs."""

import ast
import configparser
import contextlib
import fnmatch
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from torchtare.init.project import Project, read_text, read_toml, table

_FIXTURE = "benchmark"
_MARKER = re.compile(r"(?m)^\s*(@|pytestmark\b.*?)(pytest\.)?mark\.(codspeed_)?benchmark\b")
_INI_SECTIONS = {"pytest.ini": "pytest", ".pytest.ini": "pytest", "tox.ini": "pytest", "setup.cfg": "tool:pytest"}
_BENCHMARK_FOLDER = re.compile(r"bench|(^|_)perf", re.IGNORECASE)


class Found(NamedTuple):
    paths: list[Path]
    """The files and folders that a suite should name."""
    plugin: str
    """The distribution that gives these tests their fixture."""


class _Naming(NamedTuple):
    """The names that pytest collects."""

    files: list[str]
    functions: list[str]

    def collects(self, file: Path) -> bool:
        return any(map(file.match, self.files))

    def is_test(self, name: str) -> bool:
        return any(name.startswith(each) or fnmatch.fnmatchcase(name, each) for each in self.functions)


def find(project: Project, files: list[Path]) -> Found:
    sources = [file for file in files if file.suffix == ".py" and file.name != "conftest.py"]
    naming = {folder: _naming(project.upwards(folder)) for folder in {file.parent for file in sources}}
    tests = {file for file in sources if naming[file.parent].collects(file)}
    benchmarks = {file for file in sources if _has_benchmarks(project, file, naming[file.parent])}
    paths = {_widest(project, file, benchmarks, tests) for file in benchmarks}
    uses_codspeed = any("pytest_codspeed" in read_text(file) for file in benchmarks)
    return Found(sorted(paths), "pytest-codspeed" if uses_codspeed else "pytest-benchmark")


def _widest(project: Project, file: Path, benchmarks: set[Path], tests: set[Path]) -> Path:
    """Returns a folder of benchmarks, so that later files in it are gated too, or else the file itself.

    A folder of other tests is not named, because pytest would import every one of them. Nor is a folder in which
    pytest would pass over a file of benchmarks for its name.
    """
    for folder in reversed([each for each in file.parents if project.root in each.parents]):
        ours, collected = ({each for each in group if folder in each.parents} for group in (benchmarks, tests))
        if ours == collected or (ours < collected and _BENCHMARK_FOLDER.search(folder.name)):
            return folder
    return file


def _has_benchmarks(project: Project, file: Path, naming: _Naming) -> bool:
    """A test with the `overhead` fixture is no benchmark, because it runs torchtare itself."""
    tests = [each for each in _functions(file) if naming.is_test(each.name) and "overhead" not in _arguments(each)]
    if tests and _MARKER.search(read_text(file)):
        return True
    if not any(map(_takes_the_fixture, tests)):
        return False
    # In machine learning, a project's own fixture of that name is often a data set.
    providers = [file, *(folder / "conftest.py" for folder in project.upwards(file.parent))]
    own = (each for provider in providers for each in _functions(provider) if each.name == _FIXTURE)
    return not any(_FIXTURE not in _arguments(each) and _is_fixture(each) for each in own)


def _takes_the_fixture(test: ast.FunctionDef) -> bool:
    calls = (each for each in test.decorator_list if isinstance(each, ast.Call) and each.args)
    given = (ast.unparse(each.args[0]) for each in calls if ast.unparse(each.func).endswith("parametrize"))
    fixtures = _arguments(test) - {name for text in given for name in re.findall(r"\w+", text)}
    return _FIXTURE in fixtures and not _is_fixture(test)


def _is_fixture(function: ast.FunctionDef) -> bool:
    return any(ast.unparse(each).partition("(")[0].endswith("fixture") for each in function.decorator_list)


def _arguments(function: ast.FunctionDef) -> set[str]:
    return {each.arg for each in (*function.args.args, *function.args.kwonlyargs)}


def _functions(file: Path) -> list[ast.FunctionDef]:
    """Returns the functions of a file that mentions the fixture. Parsing every file would be slow."""
    if _FIXTURE not in (text := read_text(file)):
        return []
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)]
    except (SyntaxError, ValueError, RecursionError):
        return []


def _naming(folders: list[Path]) -> _Naming:
    settings = next((each for folder in folders for each in _settings(folder) if each), {})

    def words(key: str, default: str) -> list[str]:
        value = settings.get(key, default)
        return [word for each in (value if isinstance(value, list) else [value]) for word in str(each).split()]

    return _Naming(words("python_files", "test_*.py *_test.py"), words("python_functions", "test"))


def _settings(folder: Path) -> Iterator[dict[str, Any]]:
    """Yields what each of a folder's files says to pytest."""
    yield from (table(read_toml(folder / name), "pytest") for name in ("pytest.toml", ".pytest.toml"))
    for name, section in _INI_SECTIONS.items():
        if text := read_text(folder / name):
            parser = configparser.ConfigParser(interpolation=None, strict=False)
            with contextlib.suppress(configparser.Error):
                parser.read_string(text)
                yield dict(parser.items(section))
    native = table(read_toml(folder / "pyproject.toml"), "tool", "pytest")
    yield table(native, "ini_options") or native
