"""A bisection as terminal text, Markdown, HTML and JSON."""

import textwrap
from types import SimpleNamespace
from typing import Any

from torchtare.bisect import sentences as words
from torchtare.bisect.model import Bisection, Finding, Reading, Signal
from torchtare.model.plan import Metric
from torchtare.report import changes, json_report
from torchtare.report.markdown_parts import bullets, cell, code, fence, fitted, table_lines, titled
from torchtare.report.text import table

JSON_VERSION = 1
"""Users' scripts read the JSON, so a field may be added but never changed."""


def as_text(found: Bisection) -> str:
    """The outcome comes last, where a terminal or a log leaves the reader."""
    whole, sections = words.over_the_whole_range(found), words.sections(found)
    blocks = [
        "\n".join(words.setting(found)),
        table(words.header(found), whole, words=2) if whole else "",
        *(_indented(f"FAILED  {row}", [reason]) for row, reason in found.ends.failures.items()),
        _indented("STEPPED OVER", words.stepped_over(found)),
        *(_section_as_text(found, each) for each in sections),
        changes.CAUSES_CAVEAT * any(lines for each in sections for _, lines in each.causes),
        "\n".join(f"note: {note}" for note in words.notes(found)),
        "  ".join(words.headline(found)),
    ]
    return "\n".join(line.rstrip() for line in "\n\n".join(filter(None, blocks)).split("\n"))


def as_markdown(found: Bisection) -> str:
    """Users' text appears only inside code spans and fences."""
    outcome, tally = words.headline(found)
    failed = (f"**Failed:** {code(row)}\n{fence(why)}" for row, why in found.ends.failures.items())
    blocks = [
        f"## torchtare bisect: {outcome}\n\n**{tally}**",
        fitted(failed, 8000),
        fitted((_section_as_markdown(found, each) for each in words.sections(found)), 35_000),
        titled("Stepped over", bullets(words.stepped_over(found), 4000)),
        titled("Over the whole range", _changes_as_markdown(found, words.over_the_whole_range(found), 8000)),
        bullets([*words.setting(found), *words.notes(found)], 3000),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_page(found: Bisection) -> str:
    from torchtare.report import page  # This is imported late, since few commands need its templates.

    (outcome, tally), sections = words.headline(found), words.sections(found)
    parts = [*((each.title, each.changes) for each in sections), ("the whole range", words.over_the_whole_range(found))]
    lines = [[word, f"{title}: {row}", *figures] for title, own in parts for word, row, *figures in own]
    return page.filled(
        outcome=outcome,
        tally=tally,
        errors=[],
        unmeasured=[SimpleNamespace(id=row, status="failed", reason=why) for row, why in found.ends.failures.items()],
        change_table=(words.header(found), lines) if lines else None,
        causes=[(f"{each.title}: {row}", own) for each in sections for row, own in each.causes],
        lists={
            **{each.title: each.lines for each in sections},
            "Stepped over": words.stepped_over(found),
            "Notes": words.notes(found),
            "What it ran on": words.setting(found),
        },
    )


def as_document(found: Bisection | None, metric: Metric = "time") -> dict[str, Any]:
    """`found` is None when the command ended before it had compared the ends."""
    if found is None:
        empty: dict[str, Any] = {key: [] for key in ("culprits", "ranges", "speed_ups", "skipped", "ends", "failed")}
        nothing: dict[str, Any] = {
            "base": None,
            "head": None,
            "commits": 0,
            "comparisons": 0,
            "finished": False,
            "notes": [],
        }
        return {"version": JSON_VERSION, "outcome": "error", "metric": metric, **empty, **nothing}
    commits = found.commits
    return {
        "version": JSON_VERSION,
        "outcome": found.outcome,
        "metric": found.metric,
        "culprits": [_one_commit(found, each) for each in found.culprits],
        "ranges": [_range(found, each) for each in found.ranges],
        "speed_ups": [_one_commit(found, each) for each in found.speed_ups],
        "skipped": [
            {"commit": commits[each].id, "subject": commits[each].subject, "reason": why}
            for each, why in sorted(found.skipped.items())
        ],
        "ends": [_reading(*each) for each in found.ends.readings.items()],
        "failed": [{"row": row, "reason": why} for row, why in found.ends.failures.items()],
        "base": commits[0].id,
        "head": commits[-1].id,
        "commits": len(commits) - 1,
        "comparisons": found.comparisons,
        "finished": found.cut_short is None,
        "notes": found.notes,
    }


def _section_as_text(found: Bisection, section: words.Section) -> str:
    parts = [table(words.header(found), section.changes, words=2)] if section.changes else []
    for row, lines in section.causes:
        grown = table(changes.CAUSES_HEADER, lines, words=3) if lines else changes.NO_CAUSES
        parts.append(_indented(f"WHY {row} IS SLOWER", [grown]))
    return _indented(f"{section.word}  {section.title}", ["\n\n".join([*parts, "\n".join(section.lines)])])


def _indented(title: str, blocks: list[str]) -> str:
    return "\n".join([title, *(textwrap.indent(each, "    ") for each in blocks)]) if blocks else ""


def _section_as_markdown(found: Bisection, section: words.Section) -> str:
    blocks = [f"### {section.word.capitalize()}: {code(section.title)}"]
    blocks.append(_changes_as_markdown(found, section.changes, 3000))
    for row, lines in section.causes:
        cells = ([kind, cell(name), at and cell(at), *rest] for kind, name, at, *rest in lines)
        grown = fitted(table_lines(changes.CAUSES_HEADER, cells, words=3), 1500)
        blocks += [f"Why {code(row)} is slower:", grown if lines else changes.NO_CAUSES]
    return "\n\n".join(filter(None, [*blocks, fence("\n".join(section.lines), 4000)])) + "\n"


def _changes_as_markdown(found: Bisection, lines: list[list[str]], limit: int) -> str:
    cells = ([word, cell(row), *figures] for word, row, *figures in lines)
    return fitted(table_lines(words.header(found), cells, words=2), limit) if lines else ""


def _one_commit(found: Bisection, finding: Finding) -> dict[str, Any]:
    commit = found.commits[finding.head]
    about = {"commit": commit.id, "subject": commit.subject, "parent": found.commits[finding.base].id}
    return about | _figures(finding)


def _range(found: Bisection, finding: Finding) -> dict[str, Any]:
    ids = [each.id for each in found.commits[finding.base : finding.head + 1]]
    return {"base": ids[0], "head": ids[-1], "commits": ids[1:], "reason": finding.kind} | _figures(finding)


def _figures(finding: Finding) -> dict[str, Any]:
    measured = finding.measured
    return {
        "rows": finding.rows,
        "change": json_report.ratio_fields(measured[0][1].change) if measured else None,
        "changes": [_reading(*each) for each in measured],
        "causes": [
            {"row": row, **json_report.cause_fields(each)} for row, own in words.causes(finding).items() for each in own
        ],
    }


def _reading(signal: Signal, reading: Reading) -> dict[str, Any]:
    change = json_report.ratio_fields(reading.change)
    return {"row": signal.row, "check": signal.check, "change": change, "verdict": reading.verdict}
