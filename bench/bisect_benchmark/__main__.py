"""The benchmark's command line."""

import os
import sys
import tempfile
import time
from pathlib import Path

import click
from tabulate import tabulate

from bisect_benchmark import project, scoring, trials
from peer_benchmark import log

_HEADER = [
    "Experiment",
    "Right",
    "Wrong commits",
    "Function named",
    "Bisect",
    "Gate",
    "Gates, median",
    "Most",
    "Target",
]
_MET = {True: "met", False: "MISSED", None: "too few runs"}


@click.command()
@click.argument("experiments", nargs=-1, type=click.Choice(list(trials.RUNS)))
@click.option("--log", "log_file", type=click.Path(dir_okay=False, path_type=Path), help="Go on with this log.")
@click.option("--runs", type=click.IntRange(0), help="Trials of each experiment. 0 only prints a log.")
def main(experiments: tuple[str, ...], log_file: Path | None, runs: int | None) -> None:
    """Run the experiments, or all of them, on two cores. Exits 1 when a target is missed."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-2:])
    log_file = log_file or Path("results", "bisections", time.strftime("%Y%m%dT%H%M%SZ.jsonl", time.gmtime()))
    results = log.read_as(log_file, trials.Trial, trials.Result)
    counts = {name: trials.RUNS[name] if runs is None else runs for name in experiments or trials.RUNS}
    chosen = (trials.Trial(name, seed) for name, count in counts.items() for seed in range(count))
    waiting = [trial for trial in chosen if trial not in results]
    click.echo(f"{len(waiting)} trials to run; the log is {log_file}", err=True)
    for done, trial in enumerate(waiting, 1):
        history = trials.history(trial)
        with tempfile.TemporaryDirectory(prefix="bisection-") as folder:
            result = results[trial] = project.run(Path(folder), history)
        log.add(log_file, trial, result)
        click.echo(f"{done}/{len(waiting)} {trial.experiment}: {history}: {result}", err=True)
    scores = scoring.scores(results)
    click.echo(tabulate(list(map(_cells, scores)), _HEADER, tablefmt="github", disable_numparse=True))
    sys.exit(any(score.met is False for score in scores))


def _cells(score: scoring.Score) -> list[str]:
    return [
        score.experiment,
        f"{score.right} of {score.runs}",
        str(score.wrong),
        f"{score.explained} of {score.named}",
        f"{score.seconds:.0f} s",
        f"{score.gate_seconds:.0f} s",
        f"{score.usual_gates:.1f}",
        f"{score.most_gates:.1f}",
        _MET[score.met],
    ]


main()
