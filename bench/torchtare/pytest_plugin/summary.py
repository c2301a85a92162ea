"""Gives GitHub Actions one summary of all the tests of a session that used the fixture."""

import re
import warnings

import pytest

import torchtare
from torchtare.errors import SetupError
from torchtare.pytest_plugin.fixture import Overhead
from torchtare.report.text import harmless, table
from torchtare.store import job_summary

_PLUGIN_NAME = "torchtare-summary"


class Summary:
    """A plugin that joins the session when a test first uses the fixture."""

    def __init__(self) -> None:
        self._fixtures: dict[str, Overhead] = {}
        self._outcomes: dict[str, str] = {}

    def watch(self, test: str, fixture: Overhead) -> None:
        self._fixtures[test] = fixture

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.nodeid in self._fixtures and (report.when == "call" or not report.passed):
            self._outcomes[report.nodeid] = report.outcome

    def pytest_sessionfinish(self) -> None:
        if file := job_summary.path():
            tests = [(self._outcomes.get(test, "unfinished"), test, each.row) for test, each in self._fixtures.items()]
            try:
                job_summary.append(file, _markdown(tests))
            except SetupError as error:
                warnings.warn(str(error), stacklevel=1)


def of(config: pytest.Config) -> Summary:
    summary = config.pluginmanager.get_plugin(_PLUGIN_NAME)
    if not isinstance(summary, Summary):
        config.pluginmanager.register(summary := Summary(), _PLUGIN_NAME)
    return summary


def _markdown(tests: list[tuple[str, str, torchtare.Row | None]]) -> str:
    lines = [[outcome, harmless(test), *_figures(row)] for outcome, test, row in tests]
    lines.sort(key=lambda line: line[0] == "passed")
    text = table(["outcome", "test", "overhead", "interval", "budget"], lines, words=2)
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"## torchtare: overhead tests\n\n{fence}text\n{text}\n{fence}\n"


def _figures(row: torchtare.Row | None) -> list[str]:
    if not (row and (overhead := row.overhead)):
        return ["not measured", "", ""]
    return [f"{overhead.ratio - 1:+.1%}", f"{overhead.low - 1:+.1%} .. {overhead.high - 1:+.1%}", row.budget or ""]
