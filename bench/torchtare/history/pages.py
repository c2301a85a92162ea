"""Writes our own pages and their data.

The data are scripts and not JSON, because a browser loads those from a folder on disk too. A page loads the index and
the gates' changes, and only the points of the row or the commits that it shows.
"""

import importlib.resources
import json
import shlex
import shutil
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from plotly.offline import get_plotlyjs

from torchtare.history import findings
from torchtare.history.commits import Branch
from torchtare.history.findings import Finding
from torchtare.history.reading import VERDICTS, History, Line, Table
from torchtare.model.jobs import STATES
from torchtare.stats import steps, verdicts
from torchtare.store.asv_names import decoded
from torchtare.store.site_config import SiteConfig

FOLDER = "history"
_COMMITS_IN_A_FILE = 16
_DIGITS = 6


class _Data(NamedTuple):
    folder: Path
    built: str

    def save(self, name: str, content: object) -> None:
        self.save_encoded(name, _encoded(content))

    def save_encoded(self, name: str, text: str) -> None:
        (self.folder / f"{name}.js").write_text(
            f'received("{name}",{{built:"{self.built}",content:{text}}});\n', "utf-8"
        )


def write(
    site: Path, history: History, found: list[Finding], config: SiteConfig, branch: Branch, *, has_run: bool
) -> None:
    static = Path(str(importlib.resources.files(__package__) / "static"))
    shutil.copytree(static, site / FOLDER, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns("*.html"))
    (site / FOLDER).chmod(0o755)  # The package's own folder may be read-only.
    (site / FOLDER / "plotly.js").write_text(get_plotlyjs(), "utf-8")
    built = str(time.time_ns())  # It is part of each address, so that a cache never mixes the files of two builds.
    (site / "index.html").write_text((static / "index.html").read_text("utf-8").replace("BUILT", built), "utf-8")
    data = _Data(site / FOLDER / "data", built)
    data.folder.mkdir()
    shown = [name for name in history.benchmarks if name in history.links] + [each.benchmark for each in history.lines]
    benchmarks = {name: index for index, name in enumerate(dict.fromkeys(shown))}
    rows = {
        row: index
        for index, row in enumerate(sorted({history.benchmarks[name].row for name in benchmarks}, key=_order))
    }
    index = {
        "project": config.project,
        "projectUrl": config.project_url,
        "commitUrl": config.show_commit_url,
        "hashLength": config.hash_length,
        "hasRun": has_run,
        "commitsInAFile": _COMMITS_IN_A_FILE,
        "verdicts": VERDICTS,
        "commits": [
            [each.hash, each.number, each.date, each.subject, branch.tags.get(each.hash, []), each.aside]
            for each in history.commits
        ],
        "series": [each | {"machine": decoded(each.get("machine", ""))} for each in history.series],
        "rows": list(rows),
        "benchmarks": [
            [rows[each.row], each.quantity, each.unit, findings.threshold(each, config)]
            for each in map(history.benchmarks.__getitem__, benchmarks)
        ],
        "lines": [[benchmarks[line.benchmark], *_summary(line)] for line in history.lines],
        "gates": history.gates,
        "findings": [
            each._asdict() | _cause(each, history) | {"benchmark": benchmarks[each.benchmark]} for each in found
        ],
        "failures": [
            [index, commit, history.reasons.get((line.benchmark, line.series, commit))]
            for index, line in enumerate(history.lines)
            for commit in line.table[np.isnan(line.table[:, 1]), 0].astype(int).tolist()
        ],
        "verdictsByZone": verdicts.by_zone(),
    }
    data.save("index", index)
    tables = [_marked(line, history, config) for line in history.lines]
    _save_rows(data, history, rows, tables)
    _save_links(data, history, benchmarks)
    _save_commits(data, tables, len(history.commits))


def _cause(found: Finding, history: History) -> dict[str, str]:
    """What was blamed for a slowdown, or else the command that would find it."""
    if culprit := history.culprits.get((found.benchmark, found.old, found.new)):
        return {"culprit": culprit}
    base, head = (history.commits[each].hash[:12] for each in (found.old, found.new))
    words = ["torchtare", "bisect", "--base", base, "--head", head, "-k", history.benchmarks[found.benchmark].row]
    return {"command": shlex.join(words)} if found.verdict == "slower" else {}


def _order(row: str) -> tuple[str, int, str]:
    group, _, state = row.rpartition("/")
    return group, STATES.index(state) if state in STATES else len(STATES), state


def _summary(line: Line) -> list[Any]:
    noise = steps.noise(findings.measured(line)[:, 1:])
    return [line.series, line.measured, noise, _flat((line.table if len(line.table) else line.carried)[-1:])]


def _save_rows(data: _Data, history: History, rows: dict[str, int], tables: list[Table]) -> None:
    lines = defaultdict(list)
    for index, line in enumerate(history.lines):
        lines[history.benchmarks[line.benchmark].row].append(index)
    for row, number in rows.items():
        data.save(f"row-{number}", {index: _flat(tables[index]) for index in lines[row]})


def _save_links(data: _Data, history: History, benchmarks: dict[str, int]) -> None:
    """The tables are encoded one by one, since all of their numbers at once would take much memory."""
    tables = (f'"{benchmarks[name]}":{_encoded(_flat(table))}' for name, table in history.links.items())
    data.save_encoded("links", f"{{{','.join(tables)}}}")


def _marked(line: Line, history: History, config: SiteConfig) -> Table:
    """Adds a column, which is 1 for a run that stands apart from its neighbours and 2 for a point that is carried."""
    marks, least = np.zeros(len(line.table)), findings.threshold(history.benchmarks[line.benchmark], config)
    if least is not None:
        marks[~np.isnan(line.table[:, 1])] = steps.odd(findings.measured(line)[:, 1:], least)
    carried = np.column_stack([line.carried, np.full(len(line.carried), 2)])
    table = np.concatenate([np.column_stack([line.table, marks]), carried])
    return table[np.argsort(table[:, 0], kind="stable")]


def _save_commits(data: _Data, tables: list[Table], commits: int) -> None:
    """Each file holds the points of a few neighbouring commits, each after the index of its line."""
    starts = np.arange(0, commits + _COMMITS_IN_A_FILE, _COMMITS_IN_A_FILE)
    bounds = [np.searchsorted(table[:, 0], starts) for table in tables]
    for number in range(len(starts) - 1):
        parts = [table[each[number] : each[number + 1]] for table, each in zip(tables, bounds, strict=True)]
        lines = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        data.save(f"commits-{number}", _flat(np.column_stack([lines, np.concatenate(parts)])))


def _flat(table: Table) -> list[float]:
    """Rounds to a few digits, and drops the fraction of whole numbers, which halves the size of the files."""
    numbers = table.ravel()
    magnitudes = np.floor(np.log10(np.clip(np.nan_to_num(abs(numbers), nan=1), 1e-16, None)))
    scales = 10 ** np.maximum(_DIGITS - 1 - magnitudes, 0)
    return [int(each) if each.is_integer() else each for each in (np.round(numbers * scales) / scales).tolist()]


def _encoded(content: object) -> str:
    return json.dumps(content, separators=(",", ":"))
