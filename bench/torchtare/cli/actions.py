"""Runs a command from its flags, and shows what came of it."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torchtare.calibrate import report as calibration
from torchtare.cli import endings, outputs
from torchtare.commands import planning
from torchtare.commands import trace as trace_command
from torchtare.commands.range_planning import RangePlan
from torchtare.errors import EXIT_CODES, UsageError
from torchtare.model.results import Run
from torchtare.process.pool import WorkerPool
from torchtare.report import annotations, guidance, progress, terminal, traces
from torchtare.report import backfill as backfill_report
from torchtare.report.text import say, say_verbatim
from torchtare.sides.assembly import Comparison, SideSpec
from torchtare.sides.commits import Span
from torchtare.spec import existing
from torchtare.spec.loading import Request, Spec
from torchtare.spec.suites import Overrides

Flags = dict[str, Any]


def list_rows(flags: Flags) -> int:
    say(terminal.render_selection(planning.select(request_of(flags))), sys.stdout)
    return EXIT_CODES["pass"]


def measure(flags: Flags, pool: WorkerPool, agree: Callable[[planning.Plan], planning.Plan] = lambda own: own) -> int:
    """`agree` settles the plan with the other processes of a job."""

    def work() -> Run:
        with progress.display() as tell:
            plan = agree(planning.plan(request_of(flags), comparison_of(flags), pool))
            from torchtare.commands import measure as command  # Late, so that bad input does not wait for asv.

            return command.measure(plan, flags["shard"], tell, endings.finish_undisturbed)

    return _reported(work, flags)


def backfill(flags: Flags, pool: WorkerPool) -> int:
    if flags["commits"] is None:
        raise UsageError("--every goes with --commits A..B")
    if flags["markdown_file"] or flags["html_file"]:
        raise UsageError(
            "--markdown and --html show one run, and --commits makes many; use 'torchtare report' after it"
        )
    if flags["shard"]:
        raise UsageError("--commits cannot be sharded; split the rows with -k")
    if json_file := flags["json_file"]:
        outputs.check_writable(json_file)
    with progress.display() as tell:
        plan = RangePlan(request_of(flags), Comparison(), pool, Span(flags["commits"], flags["every"] or 1))
        from torchtare.commands import backfill as command

        done = command.backfill(plan, tell)
    endings.finish_undisturbed()
    say(backfill_report.render(done), sys.stdout)
    if json_file:
        outputs.write_json(json_file, backfill_report.document(done))
    return EXIT_CODES[done.outcome]


def calibrate(flags: Flags, pool: WorkerPool) -> int:
    json_file = flags["json_file"]
    if json_file:
        outputs.check_writable(json_file)
    with progress.display() as tell:
        plan = planning.plan(request_of(flags | {"time": None}), None, pool)
        from torchtare.calibrate import command

        found = command.calibrate(
            plan,
            tell,
            seconds=flags["time"],
            gate_seconds=flags["gate_time"],
            runs=flags["runs"],
            threshold=flags["threshold"],
        )
    say(calibration.render(found), sys.stdout)
    if json_file:
        outputs.write_json(json_file, calibration.document(found))
    return EXIT_CODES[found.outcome]


def trace(flags: Flags, pool: WorkerPool) -> int:
    if file := flags["perfetto"]:
        outputs.check_writable(file)
    with progress.display("building, importing torch and tracing"):
        found = trace_command.trace(planning.plan(request_of(flags), None, pool))
    say(traces.as_tree(found), sys.stdout)
    if file:
        outputs.write_json(file, traces.as_perfetto(found))
    return EXIT_CODES["pass"]


def merge(flags: Flags) -> int:
    from torchtare.commands import merge as command

    return _reported(lambda: command.merge(flags["files"], flags["results"].resolve(), strict=flags["strict"]), flags)


def report(flags: Flags) -> int:
    from torchtare.cli import serving
    from torchtare.commands import report as command

    with progress.display("reading the results") as tell:
        folder, commits, has_run = command.publish(Request(config=flags["config"], results=flags["results"]), tell)

    def announce(place: str) -> None:
        say(guidance.after_report(place, commits, has_run=has_run, served=flags["serve"]), sys.stdout)

    if flags["serve"]:
        serving.serve(folder, flags["port"], announce)
    else:
        announce(f"{folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder}/")
    return EXIT_CODES["pass"]


def prune(flags: Flags) -> int:
    from torchtare.store import pruning

    results = Spec(Request(config=flags["config"], results=flags["results"])).checked_settings().results
    with progress.display("pruning"):
        done = pruning.prune(results, flags["keep"], dry_run=flags["dry_run"])
    say(guidance.after_prune(done, dry_run=flags["dry_run"]), sys.stdout)
    return EXIT_CODES["error" if done.problems else "pass"]


def _reported(work: Callable[[], Run], flags: Flags) -> int:
    files = outputs.Outputs(flags["json_file"], flags["markdown_file"], flags["html_file"], flags.get("metric", "time"))
    try:
        run = work()
    except BaseException as error:
        files.write_failure(error)
        raise
    if os.environ.get("GITHUB_ACTIONS") == "true" and (commands := annotations.render(run)):
        say_verbatim(commands, sys.stdout)  # They come first, so that the outcome stays the last line.
    say(terminal.render(run, verbose=flags["verbose"]), sys.stdout)
    files.write(run)
    return EXIT_CODES[run.outcome]


def request_of(flags: Flags) -> Request:
    is_a_program = flags["script"] or flags["command"]
    if flags["command"] and (flags["script"] or flags["pytest"]):
        raise UsageError("--command goes with neither --script nor --pytest; make a suite with a case for each")
    if flags["step"] and not is_a_program:
        raise UsageError("--step goes with a command or --script; in a suite, write 'step:' in the case")
    if flags["argv"] and not (is_a_program or flags["pytest"]):
        raise UsageError("--arg goes with --command, --script or --pytest; in a suite, write 'argv:' in the case")
    return Request(
        suites=flags["suites"],
        config=flags["config"],
        keywords=flags["keywords"],
        overrides=Overrides(
            flags["devices"],
            flags.get("threshold"),
            flags.get("horizon"),
            flags["features"],
            flags.get("job_size", 1),
            flags["writable"],
            flags["network"],
            flags["cores"],
            flags["threads"],
            flags["timeout"],
        ),
        time=flags.get("time"),
        strict=flags.get("strict", False),
        results=flags.get("results"),
        metric=flags.get("metric", "time"),
        cases=existing.Flags(*(flags[name] for name in ("script", "pytest", "asv", "argv", "step", "command"))),
        all_rows=flags.get("all_rows", False),
    )


def comparison_of(flags: Flags) -> Comparison | None:
    if "base" not in flags:
        return None
    return Comparison(_side_spec(flags, "base"), _side_spec(flags, "head"), flags["accept"])


def _side_spec(flags: Flags, role: str) -> SideSpec:
    return SideSpec(flags[role], flags[f"{role}_python"], flags[f"{role}_patch"], flags[f"{role}_env"])
