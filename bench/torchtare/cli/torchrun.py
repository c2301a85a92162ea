"""Runs `run` or `gate` as one process of a torchrun job. All of them end with the same exit code."""

import contextlib
import signal
import sys
import threading

from torchtare.cli import actions, endings
from torchtare.commands import job, planning
from torchtare.errors import EXIT_CODES, SetupError, UsageError
from torchtare.process.link import Link, Seat
from torchtare.process.pool import WorkerPool
from torchtare.report.text import say


def take_part(seat: Seat, flags: actions.Flags, pool: WorkerPool) -> int:
    def interrupt() -> None:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    with contextlib.closing(Link(seat, pool.scratch, interrupt)) as link:
        return (_follow if seat.rank else _lead)(link, flags | {"job_size": seat.size}, pool)


def _lead(link: Link, flags: actions.Flags, pool: WorkerPool) -> int:
    code = EXIT_CODES["error"]
    try:
        code = actions.measure(flags, pool, lambda plan: job.lead(plan, link))
    except UsageError:
        code = EXIT_CODES["usage"]
        raise
    except KeyboardInterrupt:
        if link.failure:
            raise SetupError(link.failure) from None
        raise
    finally:
        endings.finish_undisturbed()  # torchrun sends SIGTERM to the other ranks of a machine once one has failed.
        if silent := link.finish(code):
            others = f", and so have {len(silent) - 1:,} other ranks" * (len(silent) > 1)
            say(f"note: {silent[0]} has stopped answering{others}", sys.stderr)
    return code


def _follow(link: Link, flags: actions.Flags, pool: WorkerPool) -> int:
    reason = "it crashed"
    try:
        try:
            plan = planning.plan(actions.request_of(flags), actions.comparison_of(flags), pool)
            job.follow(plan, link)
        except UsageError as error:
            job.decline(link, tuple(error.problems))
    except SetupError as error:
        reason = str(error)
        raise
    except KeyboardInterrupt:
        reason = "it was interrupted"
        if link.code is None:
            raise SetupError(link.failure or "interrupted") from None
        return link.code
    finally:
        endings.finish_undisturbed()
        link.leave(reason if link.code is None else None)
