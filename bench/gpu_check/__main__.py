"""Runs the checks, and writes each result as it comes."""

import json
import sys
import tempfile
import time
from pathlib import Path

import click

from gpu_check import checks

_MOST_SECONDS_FOR_A_CHECK = 90
_LEAST_SECONDS_FOR_A_CHECK = 15


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(checks.ALL)))
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="results/gpu-check")
@click.option("--seconds", type=float, default=540, help="The time for all checks. With installing it is ten minutes.")
def main(names: tuple[str, ...], out: Path, seconds: float) -> None:
    """Run the named checks, or all. Exits 1 unless every one of them held."""
    out.mkdir(parents=True, exist_ok=True)
    results, log, end, outcomes = out / "checks.jsonl", out / "output.txt", time.monotonic() + seconds, []
    for file in (results, log):
        file.write_text("", "utf-8")
    for name in names or checks.ALL:
        began = time.monotonic()
        outcome, read = _outcome(name, log, min(_MOST_SECONDS_FOR_A_CHECK, end - began))
        took = round(time.monotonic() - began)
        with results.open("a", encoding="utf-8") as lines:
            lines.write(json.dumps({"check": name, "outcome": outcome, "read": read, "seconds": took}) + "\n")
        click.echo(f"{outcome:8}{name:20}{took:3} s  {read}")
        outcomes.append(outcome)
    click.echo(f"{outcomes.count('held')} of {len(outcomes)} held. {log} has each command's output.")
    sys.exit(set(outcomes) != {"held"})


def _outcome(name: str, log: Path, seconds: float) -> tuple[str, str]:
    if seconds < _LEAST_SECONDS_FOR_A_CHECK:
        return "not run", "there was no time left; name it to run it alone"
    with tempfile.TemporaryDirectory() as folder:
        try:
            holds, read = checks.ALL[name](checks.Commands(Path(folder), log, seconds))
        except Exception as error:  # One failure must not stop the rest.
            return "FAILED", str(error) if isinstance(error, checks.Broken) else repr(error)
    return "held" if holds else "FAILED", read


main()
