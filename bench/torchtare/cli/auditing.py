"""Runs `audit` from its flags, and shows what came of it."""

import sys

from torchtare.audit import report
from torchtare.cli import endings, outputs
from torchtare.cli.actions import Flags, request_of
from torchtare.commands import planning
from torchtare.errors import EXIT_CODES, UsageError
from torchtare.process.pool import WorkerPool
from torchtare.report import progress
from torchtare.report.text import say


def audit(flags: Flags, pool: WorkerPool) -> int:
    files = outputs.Outputs(flags["json_file"], flags["markdown_file"], flags["html_file"], "time")
    request, suite_file = request_of(flags | {"horizon": None}), flags["suite_file"]
    try:
        if not request.names_what_to_measure and not request.config:
            raise UsageError("name the program to audit, as in torchtare audit -- python train.py")
        if flags["features"] or (flags["horizon"] and not flags["horizon"].steps):
            raise UsageError("an audit watches the program as it is; remove --feature, and --horizon 0")
        with progress.display() as tell:
            plan = planning.plan(request, None, pool)
            from torchtare.audit import command, suite

            group = command.program_of(plan)
            if suite_file:
                suite.check(group, suite_file)
                outputs.check_writable(suite_file)
            found = command.audit(plan, group, tell, flags["threshold"], flags["horizon"])
    except BaseException as error:
        files.write_failure(error, report.document(None))
        raise
    endings.finish_undisturbed()
    say(report.text(found), sys.stdout)
    files.write_others(report.document(found), report.markdown(found), report.html(found))
    if suite_file:
        outputs.write_text(suite_file, suite.text(found, suite_file))
    return EXIT_CODES["pass"]
