"""Runs a test under pytest as far as its call of the `benchmark` fixture, and takes what it passes for the step.

A test that has only the marker is itself the step, as under pytest-codspeed.
"""

import contextlib
import functools
import inspect
import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest

from torchtare.errors import Explained
from torchtare.feature import Skip, Step, StepWithSetUp
from torchtare.model.workloads import Found, PytestTest
from torchtare.taps import profiles
from torchtare.worker.existing.paused import Paused, last_output

_FIXTURE = "benchmark"
_MARKERS = ("benchmark", "codspeed_benchmark")
_ASKS_FOR_THE_FIXTURE = re.compile(r"""getfixturevalue\(\s*["'](codspeed_)?benchmark["']""")
_OPTIONS = ("--assert=plain", "--capture=no", "--tb=short", "--color=no", "--no-header", "-p", "no:torchtare")
_MODULES_LEFT_OUT = (
    *("pytest_benchmark", "pytest_codspeed", "pytest_cov", "pytest_timeout", "pytest_rerunfailures", "pytest_forked"),
    *("xdist", "_pytest.faulthandler", "_pytest.debugging"),
)
"""These plugins time a test, trace it, limit it or run it elsewhere. Their options are accepted, and do nothing."""


def collect(tests: PytestTest, folder: str) -> list[Found]:
    """A file that is skipped as a whole is found without a name, so that it shows as a skipped row."""
    session = _Session(tests, folder, to_run=None)
    session.paused.resume()
    if session.errors:
        raise Explained("\n".join(session.errors))

    def file(path: object) -> str:
        return os.path.relpath(str(path), tests.source) if os.path.isdir(tests.source) else ""

    found = [Found(_node(item), file(item.path), code=_code(item)) for item in session.items]
    return found + [Found(file=file(path)) for path in session.skipped_files]


def workload(test: PytestTest, folder: str) -> Iterator[Step | StepWithSetUp]:
    """The rest of the test then gets a result of the step, so that its assertions and its fixtures' clean-up run."""
    if not os.path.exists(test.source):
        raise Explained(f"this side has no {os.path.basename(test.source)}")
    session = _Session(test, folder, to_run=test.node)
    session.paused.resume()
    if session.step is None:
        if session.skip:
            raise Skip(session.skip)
        if session.errors or not session.items:
            raise Explained("\n".join(session.errors) or f"pytest finds no {test.node} here")
        raise Skip("the test never calls its benchmark fixture")
    yield session.step
    session.paused.resume()
    if session.errors:
        raise Explained("\n".join(session.errors))


class _Session:
    """A plugin of pytest, and the session that it is in. That never finishes, so it writes no report and no cache."""

    def __init__(self, tests: PytestTest, folder: str, to_run: str | None) -> None:
        self.items: list[pytest.Item] = []
        self.skipped_files: list[str] = []
        self.errors: list[str] = []
        self.skip: str | None = None
        self.step: Step | StepWithSetUp | None = None
        self._to_run = to_run
        # pytest cannot be given every id of a parameter, since an id may hold any character.
        node = tests.node if to_run is None else tests.node.partition("[")[0]
        target = f"{tests.source}::{node}" if node else tests.source
        scratch = f"--basetemp={folder}/pytest", "-o", f"cache_dir={folder}/cache"
        self.paused = Paused(functools.partial(self._main, [target, *tests.argv, *_OPTIONS, *scratch]))

    def _main(self, args: list[str]) -> None:
        try:
            code = pytest.main(args, plugins=[self])
        except pytest.skip.Exception as skipped:  # The conftest.py of the folder that was named has skipped it.
            self.skip = str(skipped)
            return
        if not self.errors and not self.skip:
            self.errors += [*last_output(), f"pytest stopped before it ran a test, with exit code {int(code)}"]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, None, None]:
        early_config.known_args_namespace.cov_source = []  # pytest-cov starts in this very hook.
        for plugin in early_config.pluginmanager.get_plugins():
            if inspect.ismodule(plugin) and f"{plugin.__name__}.".startswith(tuple(f"{n}." for n in _MODULES_LEFT_OUT)):
                early_config.pluginmanager.unregister(plugin)
        # The fixtures of those plugins are still found. A later plugin overrides them, and a conftest.py overrides it.
        early_config.pluginmanager.register(_Fixtures(self._hand_over))
        return (yield)

    def pytest_configure(self, config: pytest.Config) -> None:
        for marker in (*_MARKERS, "timeout", "flaky", "no_cover", "xdist_group", "forked"):
            config.addinivalue_line("markers", marker)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        if report.failed:
            self.errors.append(re.sub(r"(?s)\nHint: .*?\nTraceback:", "", report.longreprtext))
        elif report.skipped:
            self.skip = _reason(report)
            files = [collector.path] if collector.path.is_file() else collector.path.rglob("*.py")
            if any(_FIXTURE.encode() in file.read_bytes() for file in files):
                self.skipped_files.append(str(collector.path))
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, name: str) -> list[pytest.Item] | None:
        """Every process collects its test anew, so the file's other tests are passed over."""
        return [] if self._to_run and name not in self._to_run.partition("[")[0].split("::") else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        timed = (
            item for item in session.items if _uses_the_fixture(item) or any(map(item.get_closest_marker, _MARKERS))
        )
        self.items = [item for item in timed if self._to_run in (None, _node(item))]
        if self._to_run is not None and self.items and not self.errors:
            item = self.items[0]
            if not _uses_the_fixture(item):
                item.runtest = functools.partial(self._hand_over, item.runtest)  # type: ignore[method-assign]
            session.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
        self.paused.pause()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            self.errors += [report.longreprtext, *([crash.message.splitlines()[0]] if crash else [])]
        elif report.skipped:
            self.skip = _reason(report)

    def _hand_over(self, step: Step | StepWithSetUp) -> None:
        if self.step is not None:
            raise RuntimeError("the benchmark fixture can be used only once in a test")
        self.step = step
        profiles.end_open_labels()  # The test may call the fixture inside a label, and the profiler is restarted later.
        with _keeping_nothing():
            self.paused.pause()


@contextlib.contextmanager
def _keeping_nothing() -> Iterator[None]:
    """pytest and its fixtures keep log records, warnings and output for the report. A program would print them."""

    def is_pytests(thing: object) -> bool:
        return type(thing).__module__.startswith("_pytest.")

    with contextlib.ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        loggers = [logging.root, *logging.root.manager.loggerDict.values()]
        for logger in (each for each in loggers if isinstance(each, logging.Logger)):
            for handler in filter(is_pytests, logger.handlers.copy()):
                logger.removeHandler(handler)
                stack.callback(logger.addHandler, handler)
        for name in ("stdout", "stderr"):
            if is_pytests(getattr(sys, name)):
                patch.setattr(sys, name, getattr(sys, f"__{name}__"))
        # This is where `catch_warnings` puts the list that it records in.
        patch.setattr(warnings, "_showwarnmsg_impl", _print_a_warning)
        yield


def _print_a_warning(warning: warnings.WarningMessage) -> None:
    sys.stderr.write(warnings.formatwarning(warning.message, warning.category, warning.filename, warning.lineno))


def _uses_the_fixture(item: pytest.Item) -> bool:
    return _FIXTURE in getattr(item, "fixturenames", ()) or bool(_ASKS_FOR_THE_FIXTURE.search(_code(item)))


class _Fixtures:
    def __init__(self, hand_over: Callable[[Step | StepWithSetUp], None]) -> None:
        self._hand_over = hand_over

    @pytest.fixture
    def benchmark(self, request: pytest.FixtureRequest) -> "_Benchmark":
        return _Benchmark(request.node, self._hand_over)

    @pytest.fixture
    def codspeed_benchmark(self, benchmark: object) -> object:
        return benchmark


class _Benchmark:
    """Has the shape of the fixtures of pytest-benchmark and pytest-codspeed. It ignores their counts of rounds."""

    enabled, disabled = True, False

    def __init__(self, node: pytest.Item, hand_over: Callable[[Step | StepWithSetUp], None]) -> None:
        self._hand_over = hand_over
        self.name, self.fullname, self.group = node.name, node.nodeid, None
        call = getattr(node, "callspec", None)
        self.param: str | None = call.id if call else None
        self.params: dict[str, object] | None = call.params if call else None
        self.extra_info: dict[str, object] = {}

    def __call__(self, target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._hand_over(functools.partial(target, *args, **kwargs))
        return target(*args, **kwargs)

    def pedantic(
        self,
        target: Callable[..., Any],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        if not (setup or teardown):
            return self(target, *args, **(kwargs or {}))
        in_use: list[tuple[Any, Any]] = []

        def tear_down() -> None:
            while in_use:
                positional, named = in_use.pop()
                if teardown:
                    teardown(*positional, **named)

        def set_up() -> tuple[Any, Any]:
            tear_down()
            in_use.append((setup and setup()) or (args, kwargs or {}))
            return in_use[0]

        self._hand_over(step := StepWithSetUp(lambda given: target(*given[0], **given[1]), set_up))
        result = step.step(set_up())
        tear_down()
        return result

    @property
    def stats(self) -> None:
        pytest.skip("the rest of the test reads pytest-benchmark's own figures")

    def weave(self, *args: Any, **kwargs: Any) -> None:
        pytest.skip("benchmark.weave is not supported; pass the function to benchmark(...)")

    patch = weave


def _node(item: pytest.Item) -> str:
    return item.nodeid.partition("::")[2]


def _code(item: pytest.Item) -> str:
    try:
        return inspect.getsource(item.function)  # type: ignore[attr-defined]
    except (OSError, TypeError, AttributeError):
        return ""


def _reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2].removeprefix("Skipped: ")
    return f"it is expected to fail: {getattr(report, 'wasxfail', '')}".rstrip(": ")
