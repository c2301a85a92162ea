"""The benchmark's command line."""

import math
import os
import sys
import tempfile
import time
from pathlib import Path

import click

from peer_benchmark import log, scoring, tables, trials
from peer_benchmark.project import ToyProject
from peer_benchmark.real_tools import RealTools
from peer_benchmark.tools import Tools


@click.command()
@click.argument("experiments", nargs=-1, type=click.Choice(list(trials.schedule())))
@click.option("--share", type=click.FloatRange(0, 1), default=1.0, help="Of the usual runs. 0 only prints a log.")
@click.option("--log", "log_file", type=click.Path(dir_okay=False, path_type=Path), help="Go on with this log.")
@click.option("--skip", multiple=True, type=click.Choice(list(trials.PEERS)), help="Leave a peer out.")
@click.option("--runs", type=click.IntRange(1), help="The most trials of each tool on each change.")
@click.option("--other-python", type=click.Path(exists=True, dir_okay=False), help="Has another release of torch.")
@click.option("--time", "limit", metavar="TIME", help="torchtare's --time, to try the benchmark out.")
def main(
    experiments: tuple[str, ...],
    share: float,
    skip: tuple[str, ...],
    log_file: Path | None,
    runs: int | None,
    other_python: str | None,
    limit: str | None,
) -> None:
    """Run the experiments, or all of them, on two cores. Exits 1 when a target is missed."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-2:])
    log_file = log_file or Path("results", "peers", time.strftime("%Y%m%dT%H%M%SZ.jsonl", time.gmtime()))
    results, schedule = log.read(log_file), trials.schedule(share)
    chosen = (
        trial for name in experiments or schedule for trial in schedule[name] if trial.number < (runs or math.inf)
    )
    waiting = [trial for trial in chosen if trial not in results and trial.tool not in skip]
    with tempfile.TemporaryDirectory(prefix="peers-") as scratch:
        tools = Tools(ToyProject(Path(scratch, "toys")), time=limit)
        real = RealTools(Path(scratch), Path(other_python).absolute() if other_python else None, limit)
        skipped = {trial.experiment: lacking for trial in waiting if (lacking := real.lacks(trial.kind))}
        waiting = [trial for trial in waiting if trial.experiment not in skipped]
        click.echo(f"{len(waiting)} trials to run; the log is {log_file}", err=True)
        for done, trial in enumerate(waiting, 1):
            ours = scoring.Tally(results, tool=trials.OURS, experiment="peers")
            is_real = trial.kind in trials.REAL_KINDS
            result = results[trial] = real.run(trial) if is_real else tools.run(trial, ours.median())
            log.add(log_file, trial, result)
            what = f"{trial.experiment}: {trial.tool}, {trial.kind}" + (f" +{trial.percent}%" if trial.percent else "")
            click.echo(f"{done}/{len(waiting)} {what}: {result.verdict} in {result.seconds:.1f} s", err=True)
    scores = scoring.scores(results)
    click.echo(tables.render(results, scores))
    for experiment, lacking in skipped.items():
        click.echo(f"Skipped {experiment}: it needs {lacking}.")
    sys.exit(any(score.met is False for score in scores))


main()
