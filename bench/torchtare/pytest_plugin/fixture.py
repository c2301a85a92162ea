"""Measures one state of a feature for a test, and turns what came of it into the test's outcome."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import pytest

import torchtare
from torchtare.commands import smoke_test
from torchtare.errors import SetupError, UsageError
from torchtare.model.samples import Unmeasured
from torchtare.pytest_plugin import suite
from torchtare.report import findings
from torchtare.spec.loading import Request
from torchtare.store import job_summary, record


class Overhead:
    def __init__(self, benchmark: Any, replay: Callable[[Any, Sequence[float]], None], folder: Path) -> None:
        self._benchmark = benchmark
        self._replay = replay
        self._folder = folder
        self.row: torchtare.Row | None = None
        """The row that was measured, whether or not the test then passed."""

    def __call__(
        self,
        workload: object,
        feature: object,
        *,
        state: str = "active",
        budget: str | None = None,
        params: dict[str, Any] | None = None,
        device: str = "cpu",
        time: str = "2min",
        strict: bool = False,
        **case: Any,
    ) -> torchtare.Row:
        """Measures one state of the feature. Further keywords are keys of a case, such as `period` or `ranks`."""
        __tracebackhide__ = True
        if self._folder.exists():
            _end("failed", "a test has one line in the table, so it measures once; parametrize it")
        case |= {"devices": device} | ({} if budget is None else {"budget": {state: budget}})
        row_end = f"/{device.lower()}/{state}"
        try:
            config = suite.write(self._folder, workload, feature, params or {}, case)
            if self._benchmark.disabled:
                self._rehearse(Request(config=str(config), keywords=(row_end,)))
            with pytest.MonkeyPatch.context() as patch:
                patch.delenv(job_summary.VARIABLE, raising=False)  # The session writes one summary for all its tests.
                result = torchtare.run(config=config, k=row_end, time=time, quiet=True)
        except (UsageError, SetupError) as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        return self._judged(result, strict)

    def _rehearse(self, request: Request) -> NoReturn:
        """Runs each step once and then skips the test, because a budget that was not measured has not passed."""
        __tracebackhide__ = True
        self._benchmark(int)  # Without this call, pytest-benchmark warns that its fixture was not used.
        why = smoke_test.run(request) or Unmeasured("skipped", "benchmarks are disabled, so each step ran once")
        _end(why.status, why.reason)

    def _judged(self, result: torchtare.Result, strict: bool) -> torchtare.Row:
        __tracebackhide__ = True
        if unmeasured := [row for row in result.rows if row.status != "ok"]:
            worst = min(unmeasured, key=lambda row: row.status != "failed")
            _end(worst.status, f"{worst.id}: {worst.reason}")
        if result.outcome == "error":
            _end("failed", result.text)
        row = self.row = result.rows[-1]
        if row.overhead is None:
            _end("failed", f"'{row.state}' is the feature's baseline, which has no overhead; name a later state")
        [stored] = self._folder.glob("results/runs/*.json")
        run = record.load(stored)
        [trials] = run.samples.values()
        processes = (each for trial in trials for each in trial if each.state == row.state)
        self._replay(self._benchmark, [seconds for each in processes if (seconds := each.per_step("time"))])
        total = row.total_overhead
        self._benchmark.extra_info.update(
            row=row.id,
            overhead=row.overhead.ratio,
            interval=[row.overhead.low, row.overhead.high],
            total_overhead=total.ratio if total else None,
            total_interval=[total.low, total.high] if total else None,
            confidence=run.confidence,
            events=row.events,
            budget=row.budget,
            warnings=row.warnings,
        )
        said = "; ".join(f"{each.id}: {sentence}" for each, sentence in findings.explanations(run))
        if row.budget == "over" or (row.budget == "unsure" and strict) or result.outcome == "undecided":
            _end("failed", f"{said}\n\n{result.text}")
        for warning in [*row.warnings, *[said] * (row.budget == "unsure")]:
            warnings.warn(warning, stacklevel=3)
        return row


def _end(status: str, reason: str) -> NoReturn:
    __tracebackhide__ = True
    if status == "skipped":
        pytest.skip(reason)
    pytest.fail(reason, pytrace=False)
