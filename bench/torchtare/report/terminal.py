"""A run as plain text. The outcome comes last, where a terminal or a log leaves the reader."""

import os
import shlex
import sys
import textwrap
from collections import Counter
from pathlib import Path

from torchtare.model.results import Run
from torchtare.report import changes, overheads, units
from torchtare.report.text import Footnotes, table
from torchtare.spec.loading import Selection

_WORDS = {"pass": "PASS", "regression": "FAIL", "error": "ERROR", "undecided": "UNDECIDED"}
_MOST_NAMED = 6


def render(run: Run) -> str:
    footnotes = Footnotes()
    blocks = [
        _setting(run),
        *overheads.tables(run, footnotes),
        changes.verdict_table(run, footnotes),
        str(footnotes),
        "\n".join(changes.explanations(run)),
        *_unmeasured(run, "skipped"),
        *_unmeasured(run, "failed"),
        "\n".join(f"error: {error}" for error in run.errors),
        f"In asv: {shlex.join([_asv(), *run.asv_compare[1:]])}" if run.asv_compare else "",
        _headline(run),
    ]
    return "\n".join(line.rstrip() for line in "\n\n".join(filter(None, blocks)).split("\n"))


def render_selection(selection: Selection) -> str:
    ids = [group.name.row_id(state) for group in selection.groups for state in group.selected]
    features = table(["feature", ""], list(selection.features.items()), words=2)
    return "\n".join([*ids, "", units.plural(len(ids), "row"), "", *map(str.rstrip, features.split("\n"))])


def _setting(run: Run) -> str:
    about = run.environment
    parts = [
        f"torch {about.torch}",
        f"Python {about.python}",
        units.plural(about.threads, "thread"),
        about.cpu,
    ]
    lines = [", ".join([*parts, *filter(None, [about.gpu])])]
    for role, side in run.sides.items() if run.is_gate else ():
        loaded = ", ".join(sorted(side.packages.values())) or "nothing"
        lines.append(f"{role}: {side.label}, from which it loaded {loaded}")
    return "\n".join(lines)


def _unmeasured(run: Run, status: str) -> list[str]:
    """Each reason once, under the rows that it applies to. A whole group is named as one."""
    sizes = Counter(row.group.id for row in run.rows)
    reasons: dict[str, dict[str, list[str]]] = {}
    for row in run.rows:
        if row.status == status:
            reasons.setdefault(str(row.reason), {}).setdefault(row.group.id, []).append(row.id)
    blocks = []
    for reason, groups in reasons.items():
        names = [
            name for group, ids in groups.items() for name in ([f"{group}/*"] if 1 < len(ids) == sizes[group] else ids)
        ]
        lines = [f"{status.upper() if status == 'failed' else status}  {name}" for name in names[:_MOST_NAMED]]
        if len(names) > _MOST_NAMED:
            lines.append(f"and {len(names) - _MOST_NAMED:,} more")
        blocks.append("\n".join([*lines, textwrap.indent(reason, "    ")]))
    return blocks


def _headline(run: Run) -> str:
    tally = Counter[str](row.verdict or ("measured" if row.status == "ok" else row.status) for row in run.rows)
    counts = ", ".join(
        f"{tally[word]:,} {word}" for word in ("failed", *changes.ORDER, "measured", "skipped") if tally[word]
    )
    nothing = ", so nothing was measured" if set(tally) == {"skipped"} else ""
    return f"{_WORDS[run.outcome]}  {counts}{nothing}, in {run.seconds:.0f} s"


def _asv() -> str:
    """The asv that was installed with us, which under nox is not on the reader's PATH."""
    beside = Path(sys.executable).with_name("asv")
    if not beside.exists():
        return "asv"
    return os.path.join(".", beside.relative_to(Path.cwd())) if beside.is_relative_to(Path.cwd()) else str(beside)
