"""Stores a gate for each of many commits, and builds the report whenever the history has reached one of the lengths."""

import math
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
from tabulate import tabulate

from peer_benchmark import commands
from torchtare.model.jobs import STATES
from torchtare.model.plan import BASE, HEAD, GroupName
from torchtare.model.results import Environment, Figures, Interval, Row, Run, SideRecord
from torchtare.stats.verdicts import verdict
from torchtare.store import history

_ROWS = 150
_MOST_SECONDS, _MOST_BYTES = 60, 10**9
_MACHINE = Environment("runner", "Linux", "x86_64", "Some CPU", 2, 8 << 30, 1, None, "0.1.0", 2)


@click.command()
@click.argument("lengths", nargs=-1, type=click.IntRange(1))
@click.option("--keep", type=click.Path(path_type=Path), help="Build the history in this new folder, to look at it.")
def main(lengths: tuple[int, ...], keep: Path | None) -> None:
    """Time the report on so many commits, or on 200, 1,000 and 2,000. Exits 1 when a target is missed."""
    lengths, lines, draw, missed = lengths or (200, 1000, 2000), [], random.Random(0), False
    with tempfile.TemporaryDirectory() as scratch:
        root = (keep or Path(scratch, "project")).resolve()
        commits = _repository(root, max(lengths) + 1)
        (root / "results").mkdir()
        for length in range(1, len(commits)):
            history.add(_gate(commits[length - 1], commits[length], length, draw), root / "results", root)
            if length in lengths:
                subprocess.run(["git", "update-ref", "HEAD", commits[length]], cwd=root, check=True)
                done = commands.run("python", "-m", "torchtare", "report", cwd=root, weigh=True)
                if done.code:
                    raise click.ClickException(done.output)
                missed |= done.seconds > _MOST_SECONDS or (done.memory or 0) > _MOST_BYTES
                lines.append([f"{length:,}", f"{done.seconds:.0f} s", f"{(done.memory or 0) / 1e6:.0f} MB"])
                click.echo(", ".join(lines[-1]), err=True)
    click.echo(tabulate(lines, ["Commits", "Time", "Memory"], tablefmt="github", disable_numparse=True))
    sys.exit(missed)


def _repository(root: Path, length: int) -> list[str]:
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", root], check=True)
    stream = "".join(
        f"commit refs/heads/main\ncommitter A <a@example.org> {1_700_000_000 + 3600 * index} +0000\n"
        f"data <<END\nChange {index}\nEND\n"
        for index in range(length)
    )
    subprocess.run(["git", "fast-import", "--quiet"], input=stream.encode(), cwd=root, check=True)
    return subprocess.check_output(["git", "rev-list", "--reverse", "main"], cwd=root, text=True).split()


def _gate(base: str, head: str, number: int, draw: random.Random) -> Run:
    sides = {
        role: SideRecord(commit[:7], commit, 1_700_000_000, {}, "3.11.7", "2.13.0", commit)
        for role, commit in ((BASE, base), (HEAD, head))
    }
    return Run(head, 1_700_000_000 + 3600 * number, 60, 0.99, _MACHINE, sides, list(_rows(draw)), {}, [], False, [])


def _rows(draw: random.Random) -> Iterator[Row]:
    def around(value: float) -> Interval:
        estimate = value * math.exp(draw.gauss(0, 0.003))
        return Interval(estimate, estimate / 1.015, estimate * 1.015)

    speed = draw.uniform(1, 1.5)
    for case in range(_ROWS // len(STATES)):
        name = GroupName("suite", f"case{case}", {"width": 256}, "profiler", "cpu")
        for state, ratio in zip(STATES, (1, 1.02, 1.4), strict=True):
            sides = {
                role: Figures(around(0.001 * speed * ratio), around(ratio) if ratio > 1 else None, 12)
                for role in (BASE, HEAD)
            }
            change = around(1)
            yield Row(name, state, "1", 0.03, "ok", sides=sides, change=change, verdict=verdict(change, 0.03))


main()
