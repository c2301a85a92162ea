"""Runs `bisect` from its flags, and shows what came of it."""

import sys

from torchtare.bisect import formats
from torchtare.bisect.model import Bisection
from torchtare.cli import actions, endings, outputs
from torchtare.commands.range_planning import RangePlan
from torchtare.errors import EXIT_CODES, UsageError
from torchtare.model.results import Run
from torchtare.process.pool import WorkerPool
from torchtare.report import progress
from torchtare.report.text import say
from torchtare.sides.assembly import Comparison


def bisect(flags: actions.Flags, pool: WorkerPool) -> int:
    files = _Outputs(flags["json_file"], flags["markdown_file"], flags["html_file"], flags["metric"])
    try:
        found = _searched(flags, pool)
    except BaseException as error:
        files.write_failure(error)
        raise
    say(formats.as_text(found), sys.stdout)
    files.write_bisection(found)
    return EXIT_CODES[found.outcome]


def _searched(flags: actions.Flags, pool: WorkerPool) -> Bisection:
    if flags["shard"]:
        raise UsageError("bisect cannot be sharded, since each comparison depends on the last; split the rows with -k")
    comparison = actions.comparison_of(flags) or Comparison()
    with progress.display() as tell:
        plan = RangePlan(actions.request_of(flags), comparison, pool)
        from torchtare.bisect import command  # Late, so that bad input does not wait for asv.

        return command.bisect(plan, flags["time"], tell, endings.finish_undisturbed)


class _Outputs(outputs.Outputs):
    def write_bisection(self, found: Bisection) -> None:
        if self._json:
            outputs.write_json(self._json, formats.as_document(found))
        self._write_markdown(formats.as_markdown(found))
        if self._html:
            outputs.write_text(self._html, formats.as_page(found))

    def _write_json(self, run: Run | None) -> None:
        """Only a failure comes here."""
        if self._json:
            outputs.write_json(self._json, formats.as_document(None, self._metric))
