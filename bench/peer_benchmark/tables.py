"""The results, as Markdown."""

import statistics
from collections.abc import Sequence

from tabulate import tabulate

from peer_benchmark.log import Results
from peer_benchmark.scoring import Score, Tally
from peer_benchmark.trials import KINDS, OURS


def render(results: Results, scores: Sequence[Score]) -> str:
    compared = {trial: result for trial, result in results.items() if trial.experiment == "peers"}
    tools = sorted({trial.tool for trial in compared}, key=lambda tool: (tool != OURS, tool))
    columns = ["False alarms", "+5% found", "Undecided", "Errors", "Median time"]
    by_tool = [[tool, *_cells(compared, tool=tool)] for tool in tools]
    by_kind = [
        [kind, *_cells(compared, tool=OURS, kind=kind), _mean_change(Tally(compared, tool=OURS, kind=kind, percent=5))]
        for kind in KINDS
        if Tally(compared, tool=OURS, kind=kind)
    ]
    words = {True: "yes", False: "**no**", None: "too few runs"}
    targets = [
        ["" if index and scores[index - 1].work == score.work else score.work, *score[1:3], words[score.met]]
        for index, score in enumerate(scores)
    ]
    tables = [
        (by_tool, ["Tool", *columns]),
        (by_kind, ["torchtare on", *columns, "+5% read as"]),
        (targets, ["Work", "Target", "Reached", "Met"]),
    ]
    return "\n\n".join(tabulate(lines, header, "github", disable_numparse=True) for lines, header in tables if lines)


def _cells(results: Results, **values: object) -> list[str]:
    everything = Tally(results, **values)
    return [
        *(Tally(results, percent=percent, **values).of("slower") for percent in (0, 5)),
        *(str(everything.count(verdict)) for verdict in ("undecided", "error")),
        f"{everything.median():.1f} s",
    ]


def _mean_change(tally: Tally) -> str:
    return f"{statistics.fmean(tally.values('figure')):+.2f}%"
