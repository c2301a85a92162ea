"""The benchmark's command line."""

import json
import math
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import click
from tabulate import tabulate

from reach_benchmark import gates, planted
from reach_benchmark.gates import Figures

_Score = tuple[str, bool]


def _readme(found: list[Figures]) -> _Score:
    seconds, plain = (statistics.median(each[key] for each in found) for key in ("seconds", "plain"))
    is_right = all((each["exit"], each["rows"]) == (0, {"unreached": 1}) for each in found)
    return f"{seconds:.1f} s = {seconds / plain:.2f} F", is_right and seconds <= 2 * plain


def _few(found: list[Figures]) -> _Score:
    own, whole = found
    share = own["seconds"] / whole["seconds"]
    reached = f"{own['rows']}, naming {own['named']}, in {own['seconds']:.0f} s = {share:.2f} of --all, {whole['rows']}"
    return reached, (own["exit"], own["named"]) == (1, ["step_7"]) and share <= 0.2


def _every(found: list[Figures]) -> _Score:
    [own] = found
    return f"{own['rows']} in {own['seconds']:.0f} s", own["rows"] == {"same": 100}


def _tensordict(found: list[Figures]) -> _Score:
    times = [each["seconds"] if each.get("exit") in (0, 1) else math.inf for each in found]
    seconds, plain = statistics.median(times), found[0]["plain"]
    reached = (
        f"median {seconds:.0f} s against {plain:.0f} s; {sum(each < plain for each in times)} of {len(times)} quicker"
    )
    return reached, seconds < plain


def _planted(found: list[Figures]) -> _Score:
    wrong = sum(len(each["wrong"]) for each in found)
    executing, skipped = (sum(each[key] for each in found) for key in ("executing", "skipped"))
    return f"{len(found)} changes; {wrong} of {executing} executing rows skipped; {skipped} others skipped", not wrong


_EXPERIMENTS: dict[str, tuple[Callable[[Path, int], Iterator[Figures]], int, Callable[[list[Figures]], _Score]]] = {
    "readme": (gates.readme, 3, _readme),
    "few": (gates.few, 2, _few),
    "every": (gates.every, 1, _every),
    "tensordict": (gates.tensordict, gates.COMMITS, _tensordict),
    "planted": (planted.planted, sum(planted.COUNTS.values()), _planted),
}
"""Each goes on after so many results, and has so many in all."""


@click.command()
@click.argument("experiments", nargs=-1, type=click.Choice(list(_EXPERIMENTS)))
@click.option("--log", type=click.Path(dir_okay=False, path_type=Path), required=True, help="It goes on with this.")
def main(experiments: tuple[str, ...], log: Path) -> None:
    """Run the experiments, or all of them, on two cores. Exits 1 when a target is missed."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-2:])
    log, scores = log.resolve(), []
    for name in experiments or _EXPERIMENTS:
        run, count, score = _EXPERIMENTS[name]
        lines = map(json.loads, log.read_text("utf-8").splitlines() if log.exists() else [])
        found = [figures for own, figures in lines if own == name]
        with tempfile.TemporaryDirectory(prefix="reach-") as scratch:
            for figures in run(Path(scratch).resolve(), len(found)) if len(found) < count else ():
                line = json.dumps([name, figures])
                found.append(json.loads(line)[1])
                click.echo(line, err=True)
                with log.open("a", encoding="utf-8") as file:
                    print(line, file=file)
            os.chdir(log.parent)
        scores.append((name, *score(found)))
    click.echo(tabulate(scores, ["Experiment", "Reached", "Met"], tablefmt="github"))
    sys.exit(not all(met for *_, met in scores))


main()
