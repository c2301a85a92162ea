"""Plans, samples and runs, made up for the layers that need no process."""

from dataclasses import replace
from pathlib import Path

from torchtare.model.jobs import STATES, Reference
from torchtare.model.plan import BASE, HEAD, Group, GroupName
from torchtare.model.results import Environment, Figures, Interval, Row, Run, SideRecord
from torchtare.model.samples import Process, Slice
from torchtare.stats.verdicts import verdict

ENVIRONMENT = Environment("box", "Linux", "x86_64", "Some CPU", 2, 8 << 30, 1, None, "0.1.0", 1)


def group(case="case", states=STATES, **changes):
    feature = None if states == ("plain",) else "spans"
    made = Group(
        name=GroupName("suite", case, {}, feature, "cpu"),
        suite_file=Path("/suite.yaml"),
        workload=Reference("w.py", "work"),
        feature=feature and Reference("f.py", "Spans"),
        states=states,
        selected=states,
        threshold=0.03,
        timeout=120,
        world=None,
        check_output=True,
        version="1",
    )
    return replace(made, **changes)


def piece(seconds, steps=1, usage=None):
    wall = round(seconds * 1e9)
    return Slice(steps, wall, wall, usage=usage)


def process(side, state, seconds, events=None):
    """It ran 100 steps of `seconds` each, with `events` in each."""
    return Process(side, state, [piece(seconds * 100, 100)], None if events is None else events * 100)


def around(value, width=0.01):
    return Interval(value, value / (1 + width), value * (1 + width))


def row(case="case", state="idle", change=None, threshold=0.03, overhead=1.1, **changes):
    def figures(seconds):
        baseline = state == "absent"
        return Figures(around(seconds), None if baseline else around(overhead), None if baseline else 12)

    made = Row(group(case).name, state, "1", threshold, "ok", sides={HEAD: figures(0.001)}, processes=5, steps=100)
    if change:
        sides = {BASE: figures(0.001), HEAD: figures(0.001 * change.estimate)}
        made = replace(made, sides=sides, change=change, verdict=verdict(change, threshold))
    return replace(made, **{"has_cost_per_event": True, **changes})


def side(label, commit, torch="2.13.0"):
    return SideRecord(label, commit, 1_700_000_000, {}, "3.11.7", torch, commit or "")


def run(rows, commit=None, base=None, name="run", **changes):
    sides = {HEAD: side("working tree", commit)}
    if any(each.change for each in rows):
        sides = {BASE: side("main", base), **sides}
    return replace(
        Run(name, 1_700_000_100.0, 41.0, 0.99, ENVIRONMENT, sides, rows, {}, [], False, ["torchtare", "gate"]),
        **changes,
    )
