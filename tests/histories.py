"""Made-up histories, stored as real runs store them."""

import math
import random
from dataclasses import replace

from builders import ENVIRONMENT, around, row, run
from torchtare.model.results import Figures
from torchtare.stats.estimates import Estimate
from torchtare.stats.intervals import Risk, interval
from torchtare.stats.verdicts import verdict
from torchtare.store import directory, history

REASON = "KeyError: '<b>tokens</b>'"


def rows_of(case, overheads, speed=1.0, width=0.01):
    """`overheads` maps each state to its ratio over the baseline."""
    return [
        replace(
            row(case, state),
            sides={"head": Figures(around(0.001 * speed * ratio), around(ratio, width) if ratio != 1 else None, 12)},
        )
        for state, ratio in {"absent": 1, **overheads}.items()
    ]


def store(project, commit, rows, machine="box", base=None, cpu="Some CPU"):
    made = run(rows, commit, base, name=f"run-{commit}", environment=replace(ENVIRONMENT, machine=machine, cpu=cpu))
    directory.prepare(project.root / "results")
    history.add(made, project.root / "results", project.root)
    return made


def gated(case, ratio, width=0.004):
    """A row with no feature, as a gate measured it."""
    made = row(case, "absent", change=around(ratio, width))
    return replace(made, group=replace(made.group, feature=None), state="plain", verdict=verdict(made.change, 0.03))


def twelve_commits(project):
    """The ninth commit makes `idle` 74% slower, and nothing else changes. Returns the commits.

    The runner's speed wanders by tens of per cent, `active` is noisy, the row in Chinese has a gap, one row fails once,
    one run is odd, and a second machine measures every third commit.
    """
    draw, commits = random.Random(1), []
    for index in range(12):
        commit = project.commit("Format the message <b>eagerly</b>" if index == 8 else f"Change number {index}")
        commits.append(commit)
        speed = draw.uniform(1, 1.6)
        idle = 1.84 if index >= 8 else 1.0575 * draw.uniform(0.997, 1.003)
        active = {7: 3.1, 8: 3.6, 11: 3.42}.get(index, 3.4 * draw.uniform(0.9, 1.1))
        rows = rows_of("log", {"idle": idle}, speed) + rows_of("log", {"active": active}, speed, width=0.15)[1:]
        if index not in (3, 4, 5):
            rows += rows_of("模型<i>", {"idle": 1.5 if index == 9 else 1.1}, speed)
        flaky = rows_of("flaky.v2", {"idle": 1.2}, speed)
        rows += [replace(each, status="failed", reason=REASON, sides={}) for each in flaky] if index == 6 else flaky
        made = store(project, commit, rows)
        if index % 3 == 0:
            store(project, commit, rows_of("log", {"active": 2.0}, 3), machine="机器 2")
    directory.store(made, project.root / "results", project.root)
    return commits


def simulated_chains(chains, gates, change, scatter=0.004):
    """Each gate stops at the first look that decides it, as a real one does."""
    draw, risk = random.Random(2), Risk.of(0.99, 1)

    def gate(base):
        ratios = []
        while not ratios or Estimate(ratios, [], risk, 0.03, 1.03).more_short:
            ratios.append(change * math.exp(draw.gauss(0, scatter)))
        found = interval(ratios, risk)
        return {"base": base, "head": base + 1, **found._asdict(), "threshold": 0.03, "verdict": verdict(found, 0.03)}

    return [list(map(gate, range(gates))) for _ in range(chains)]
