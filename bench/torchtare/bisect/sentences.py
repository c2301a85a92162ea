"""A bisection in sentences and tables, for the terminal, Markdown and HTML alike."""

from collections import Counter
from typing import NamedTuple

from torchtare import redaction
from torchtare.bisect.model import Answer, Bisection, Finding, Question, Reading, Signal
from torchtare.model.plan import Commit
from torchtare.model.profiles import Cause
from torchtare.report import changes, findings, units

_WHY_A_RANGE = {
    "broken": "the commits between could not be measured, so any of these may be to blame",
    "spread": "the slowdown is spread over them, and no single one is past the threshold",
    "unsure": "the measuring stayed too noisy, or too near the threshold, to tell",
    "unfinished": "the search stopped before it was through with them",
}
_MOST_COMMITS_LISTED = 12
_MOST_GROUPS_TO_REPRODUCE = 8
_MOST_CHARACTERS_OF_A_REASON = 200


class Section(NamedTuple):
    """A culprit or a range. Its title and lines may hold the users' text."""

    word: str
    title: str
    lines: list[str]
    changes: list[list[str]]
    causes: list[tuple[str, list[list[str]]]]
    """The table of what grew, for each row that was profiled."""


def headline(found: Bisection) -> tuple[str, str]:
    """The outcome, and the tally behind it."""
    total, parts = units.plural(len(found.commits) - 1, "commit"), []
    if culprits := found.culprits:
        names = ", ".join(found.commits[each.head].id[:7] for each in culprits[:_MOST_COMMITS_LISTED])
        parts.append(f"{len(culprits)} of {total} made a row slower ({names})")
    if found.ranges:
        parts.append(units.plural(len(found.ranges), "range") + (" left" if culprits else f" among {total}"))
    if not (culprits or found.ranges):
        verdict = {"pass": "is not slower than", "undecided": "may or may not be slower than"}.get(found.outcome)
        parts.append(f"{found.commits[-1].id[:7]} {verdict or 'could not be compared with'} {found.commits[0].id[:7]}")
    if found.ends.failures:
        parts.append(f"{units.plural(len(found.ends.failures), 'row')} not measured")
    if found.cut_short:
        parts.append(f"{found.cut_short} (run the same command to go on)")
    parts.append(f"{units.plural(found.comparisons, 'comparison')} in {found.seconds:.0f} s")
    return findings.WORDS[found.outcome], ", ".join(parts)


def setting(found: Bisection) -> list[str]:
    lines = [f"base: {_named(found.commits[0])}", f"head: {_named(found.commits[-1])}"]
    return lines + ["Figures are instructions, which cannot see waiting."] * (found.metric == "instructions")


def header(found: Bisection) -> list[str]:
    return ["verdict", "row", "change", f"{units.share(found.confidence)} interval"]


def over_the_whole_range(found: Bisection) -> list[list[str]]:
    """Every row's steps, and each check that is not the same. The slower ones come first."""
    shown = [
        (signal, each) for signal, each in found.ends.readings.items() if not signal.check or each.verdict != "same"
    ]
    order = ("slower", "unsure", "faster", "same")
    return [_cells(*each) for each in sorted(shown, key=lambda each: order.index(each[1].verdict))]


def sections(found: Bisection) -> list[Section]:
    return [_section(found, each) for each in (*found.culprits, *found.ranges)]


def stepped_over(found: Bisection) -> list[str]:
    return [f"{_named(found.commits[each])}: {_gist(why)}" for each, why in sorted(found.skipped.items())]


def notes(found: Bisection) -> list[str]:
    faster = [
        f"{_named(found.commits[each.head])} made {_label(signal)} faster, by {units.ratio(reading.change)}"
        for each in found.speed_ups
        for signal, reading in each.measured[:1]
    ]
    return faster + found.notes


def question(asked: Question, commits: list[Commit]) -> str:
    base, head, span = commits[asked.base].id[:7], commits[asked.head].id[:7], asked.head - asked.base
    if asked.either:
        return f"probing {head}, commit {asked.head} of {len(commits) - 1}, against {base}"
    return f"comparing {head} with its parent" if span == 1 else f"comparing the {span} commits {base}..{head}"


def result(answer: Answer) -> str:
    if not answer.readings:
        return f"not measured: {_gist(next(iter(answer.failures.values()), 'no row could be compared'))}"
    if len(answer.readings) == 1:
        return units.ratio(next(iter(answer.readings.values())).change)
    tally = Counter(
        each.verdict for signal, each in answer.readings.items() if not signal.check or each.verdict != "same"
    )
    return ", ".join(f"{count} {verdict}" for verdict, count in tally.items()) or "no change"


def causes(finding: Finding) -> dict[str, list[Cause]]:
    """What grew in each row that was profiled."""
    return {signal.row: each.causes for signal, each in finding.measured if each.causes is not None}


def _section(found: Bisection, finding: Finding) -> Section:
    base, head = found.commits[finding.base], found.commits[finding.head]
    table = [_cells(*each) for each in finding.measured]
    grown = [(row, list(map(changes.cause_cells, own))) for row, own in causes(finding).items()]
    if finding.kind == "culprit":
        lines = [f"{signal.row}: {said}." for signal, each in finding.measured for said in each.details]
        lines.append(f"Reproduce: {_command(found, 'gate', base.id, head.id, finding)}")
        if len(head.parents) > 1 and head.parents[0] == base.id:
            lines.append(f"It is a merge. To look inside it: {_inside(found, head, finding)}")
        return Section("SLOWER", _named(head), lines, table, grown)
    inside = found.commits[finding.base + 1 : finding.head + 1]
    lines = [f"{_WHY_A_RANGE[finding.kind].capitalize()}."]
    if unmeasured := [_label(signal) for signal, each in finding.readings.items() if each is None]:
        lines.append(f"Not compared: {', '.join(unmeasured)}")
    lines += map(_named, inside) if len(inside) <= _MOST_COMMITS_LISTED else ()
    return Section("RANGE", f"{base.id[:7]}..{head.id[:7]}, {units.plural(len(inside), 'commit')}", lines, table, grown)


def _inside(found: Bisection, merge: Commit, finding: Finding) -> str:
    first, second = (each[:12] for each in merge.parents[:2])
    command = _command(found, "bisect", None, second, finding)
    return f'{command} --base "$(git merge-base {first} {second})"'


def _command(found: Bisection, name: str, base: str | None, head: str, finding: Finding) -> str:
    groups = list(dict.fromkeys(f"{row.rpartition('/')[0]}/" for row in finding.rows))[:_MOST_GROUPS_TO_REPRODUCE]
    refs = [*(("--base", base[:12]) if base else ()), "--head", head[:12]]
    return redaction.for_a_shell(
        ["torchtare", name, *found.command, *(word for each in groups for word in ("-k", each)), *refs]
    )


def _cells(signal: Signal, reading: Reading) -> list[str]:
    word = reading.verdict.upper() if reading.verdict == "slower" else reading.verdict
    return [word, _label(signal), units.percent(reading.change.estimate), units.span(reading.change)]


def _label(signal: Signal) -> str:
    return f"{signal.row} ({signal.check})" if signal.check else signal.row


def _named(commit: Commit) -> str:
    return f"{commit.id[:7]} {commit.subject}".rstrip()


def _gist(reason: str) -> str:
    """A traceback has its cause in its first line that is not indented, after the one that opens it."""
    lines = [line for line in reason.splitlines() if line[:1].strip() and not line.endswith("(most recent call last):")]
    return (lines or [reason])[0][:_MOST_CHARACTERS_OF_A_REASON]
