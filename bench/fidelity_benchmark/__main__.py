"""The benchmark's command line."""

import os
import sys
import time
from pathlib import Path

import click

from fidelity_benchmark import runner, scoring, tables, trials
from fidelity_benchmark.costs import COSTS
from peer_benchmark import log


@click.command()
@click.argument("experiments", nargs=-1, type=click.Choice(list(trials.schedule())))
@click.option("--share", type=click.FloatRange(0, 1), default=1.0, help="Of the usual runs. 0 only prints a log.")
@click.option("--log", "log_file", type=click.Path(dir_okay=False, path_type=Path), help="Go on with this log.")
@click.option("--pairs", type=click.IntRange(2), default=3, help="The fewest pairs of plain programs for a truth.")
@click.option(
    "--only",
    multiple=True,
    type=click.Choice([*COSTS, *trials.FEATURES, *trials.LOADS]),
    metavar="NAME",
    help="Run only this cost, feature or load, even if the log has it. Repeatable.",
)
def main(experiments: tuple[str, ...], share: float, log_file: Path | None, pairs: int, only: tuple[str, ...]) -> None:
    """Run the experiments, or all of them, on two cores. Exits 1 when a target is missed."""
    cores = sorted(os.sched_getaffinity(0))[-2:]
    if len(cores) < 2:
        raise click.UsageError("The benchmark needs two cores, because it runs two plain programs at once.")
    os.sched_setaffinity(0, cores)
    log_file = log_file or Path("results", "fidelity", time.strftime("%Y%m%dT%H%M%SZ.jsonl", time.gmtime()))
    results, schedule = log.read_as(log_file, trials.Trial, trials.Result), trials.schedule(share)
    chosen = (trial for name in experiments or schedule for trial in schedule[name])
    waiting = [trial for trial in chosen if (trial.name in only if only else trial not in results)]
    click.echo(f"{len(waiting)} trials to run; the log is {log_file}", err=True)
    for done, (trial, result) in enumerate(runner.run_all(waiting, pairs), 1):
        results[trial] = result
        log.add(log_file, trial, result)
        what = " ".join(filter(None, [f"{trial.experiment}:", trial.name, trial.step and f"({trial.step} step)"]))
        click.echo(f"{done}/{len(waiting)} {what}: exit {result.code} in {result.seconds:.1f} s", err=True)
    scores = scoring.scores(results)
    click.echo(tables.render(results, scores))
    sys.exit(any(score.met is False for score in scores))


main()
