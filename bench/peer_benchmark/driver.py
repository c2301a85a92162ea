"""The command line of a benchmark whose trials are an experiment's name and a seed."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

import click
from tabulate import tabulate

from peer_benchmark import log

_MET = {True: "met", False: "MISSED", None: "too few runs"}


class _Scored(Protocol):
    @property
    def met(self) -> bool | None: ...


_Trial = TypeVar("_Trial")
_Result = TypeVar("_Result")
_Score = TypeVar("_Score", bound=_Scored)


def command(
    name: str,
    full_runs: Mapping[str, int],
    trial_type: type[_Trial],
    result_type: type[_Result],
    run: Callable[[Path, _Trial], _Result],
    score: Callable[[dict[_Trial, _Result]], Sequence[_Score]],
    header: list[str],
    cells: Callable[[_Score], list[str]],
) -> click.Command:
    """`name` is the folder of the logs. `run` carries out one trial in an empty folder."""
    make: Callable[..., _Trial] = trial_type

    @click.command()
    @click.argument("experiments", nargs=-1, type=click.Choice(list(full_runs)))
    @click.option("--log", "log_file", type=click.Path(dir_okay=False, path_type=Path), help="Go on with this log.")
    @click.option("--runs", type=click.IntRange(0), help="Trials of each experiment. 0 only prints a log.")
    def main(experiments: tuple[str, ...], log_file: Path | None, runs: int | None) -> None:
        """Run the experiments, or all of them, on two cores. Exits 1 when a target is missed."""
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-2:])
        log_file = log_file or Path("results", name, time.strftime("%Y%m%dT%H%M%SZ.jsonl", time.gmtime()))
        results = log.read_as(log_file, trial_type, result_type)
        counts = {each: full_runs[each] if runs is None else runs for each in experiments or full_runs}
        chosen = (make(each, seed) for each, count in counts.items() for seed in range(count))
        waiting = [trial for trial in chosen if trial not in results]
        click.echo(f"{len(waiting)} trials to run; the log is {log_file}", err=True)
        for done, trial in enumerate(waiting, 1):
            with tempfile.TemporaryDirectory(prefix=f"{name}-") as folder:
                results[trial] = run(Path(folder), trial)
            log.add(log_file, trial, results[trial])
            click.echo(f"{done}/{len(waiting)} {trial}: {results[trial]}", err=True)
        scores = score(results)
        lines = [[*cells(each), _MET[each.met]] for each in scores]
        click.echo(tabulate(lines, [*header, "Target"], tablefmt="github", disable_numparse=True))
        sys.exit(any(each.met is False for each in scores))

    return main
