"""The results, as Markdown."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence

from tabulate import tabulate

from peer_benchmark.log import Results
from peer_benchmark.scoring import Score, Tally, plain_seconds
from peer_benchmark.trials import KINDS, OURS, PLAIN, REAL_KINDS

_STAGES = {
    "start_up": "Starting",
    "verifying": "Inspections",
    "replicates": "Short trials",
    "long_runs": "Long trials",
    "profiling": "Profiling",
}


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
        (_real_lines(results), ["Experiment", "Tool", "Answers", "Change read as", "Median time", "In F"]),
        (_stage_lines(results), ["Median seconds of", *_STAGES.values()]),
        (targets, ["Work", "Target", "Reached", "Met"]),
    ]
    return "\n\n".join(tabulate(lines, header, "github", disable_numparse=True) for lines, header in tables if lines)


def _real_lines(results: Results) -> list[list[str]]:
    lines = []
    series = {(trial.kind, trial.experiment, trial.tool) for trial in results if trial.kind in REAL_KINDS}
    for kind, experiment, tool in sorted(
        series, key=lambda each: (REAL_KINDS.index(each[0]), each[1], each[2] != OURS, each[2])
    ):
        tally = Tally(results, experiment=experiment, tool=tool)
        verdicts = Counter(each.verdict for each in tally.results if tool != PLAIN or each.verdict == "error")
        change = math.nan if kind == "bench" else tally.median("figure")
        units = tally.median() / plain_seconds(results, kind)
        lines.append(
            [
                experiment,
                tool,
                ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()),
                "" if math.isnan(change) else f"{change:+.2f}%",
                f"{tally.median():.1f} s",
                "" if math.isnan(units) else f"{units:.1f}",
            ]
        )
    return lines


def _stage_lines(results: Results) -> list[list[str]]:
    accounts = defaultdict(list)
    for trial, result in results.items():
        if result.time_spent:
            accounts[trial.experiment].append(result.time_spent)
    return [
        [experiment, *(f"{statistics.median(each.get(stage, 0) for each in own):.1f}" for stage in _STAGES)]
        for experiment, own in accounts.items()
    ]


def _cells(results: Results, **values: object) -> list[str]:
    everything = Tally(results, **values)
    return [
        *(Tally(results, percent=percent, **values).of("slower") for percent in (0, 5)),
        *(str(everything.count(verdict)) for verdict in ("undecided", "error")),
        f"{everything.median():.1f} s",
    ]


def _mean_change(tally: Tally) -> str:
    return f"{statistics.fmean(tally.values('figure')):+.2f}%"
