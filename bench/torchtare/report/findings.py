"""A run in sentences, for the terminal and for Markdown alike."""

from collections import Counter

from torchtare import redaction
from torchtare.model.plan import BASE, HEAD
from torchtare.model.results import GpuRecord, Row, Run
from torchtare.report import doubts, readings, units
from torchtare.report.text import without_markup

WORDS = {"pass": "PASS", "regression": "FAIL", "error": "ERROR", "undecided": "UNDECIDED"}
_URGENCY_ORDER = (
    "failed",
    "slower",
    "slower at exit",
    "first step slower",
    "over budget",
    "over limit",
    "more memory",
    "host slower",
    *readings.FAULTS.values(),
    "accepted",
    "unsure",
    "new",
    "removed",
    "faster",
    "same",
    "measured",
    "skipped",
    "unreached",
)
_CHECKS = {
    "memory": "more memory",
    "host": "host slower",
    "first_step": "first step slower",
    "total": "slower at exit",
    **readings.FAULTS,
}
_MOST_GROUPS_IN_A_COMMAND = 4
THE_WORKLOAD = "the workload itself got slower"
_SHARE_OF_A_BUSY_MACHINE = 0.2


def word(row: Row) -> str:
    """Returns the word that sums a row up. A failure or a regression takes precedence over its verdict."""
    if row.status != "ok":
        return row.verdict or ("unreached" if row.unreached else row.status)
    if row.regressed:
        check = next((_CHECKS[check.name] for check in row.checks if check.verdict == "slower"), "over limit")
        fault = "slower" if row.verdict == "slower" else "over budget" if row.budget == "over" else check
        return "accepted" if row.accepted else fault
    return "unsure" if row.undecided else row.verdict or "measured"


def by_urgency(rows: list[Row]) -> list[Row]:
    """Among rows with one word, the largest change comes first, in times its threshold."""

    def size(row: Row) -> float:
        changes = [row.change, *(check.change for check in row.checks if check.verdict in ("slower", "unsure"))]
        return max((abs(each.estimate - 1) for each in changes if each), default=0) / row.threshold

    return sorted(rows, key=lambda row: (_URGENCY_ORDER.index(word(row)), -size(row)))


def worst(run: Run) -> Row | None:
    """The row that does most to keep the run from passing."""
    rows = (row for row in by_urgency(run.rows) if not row.accepted or row.status == "failed")
    return next((row for row in rows if row.status == "failed" or row.regressed or doubts.blocks(row, run)), None)


def warnings(run: Run) -> dict[str, list[str]]:
    """Maps each warning to the rows that have it."""
    warned: dict[str, list[str]] = {}
    for row in by_urgency(run.rows):
        for warning in row.warnings:
            warned.setdefault(warning, []).append(row.id)
    return warned


def unmeasured(run: Run, status: str) -> dict[str, list[str]]:
    """Maps each reason to the rows that it applies to. A whole group has one name."""
    sizes = Counter(row.group.id for row in run.rows)
    reasons: dict[str, dict[str, list[str]]] = {}
    for row in run.rows:
        if row.status == status and row.verdict != "removed" and not row.unreached:
            reasons.setdefault(str(row.reason), {}).setdefault(row.group.id, []).append(row.id)
    return {
        why: [name for group, ids in own.items() for name in ([f"{group}/*"] if 1 < len(ids) == sizes[group] else ids)]
        for why, own in reasons.items()
    }


def headline(run: Run) -> tuple[str, str]:
    """The outcome, and the tally behind it."""
    tally = Counter(map(word, run.rows))
    asides = {"unsure": f" ({advice})"} if (advice := doubts.advice(run)) else {}
    parts = [f"{tally[name]:,} {name}{asides.get(name, '')}" for name in _URGENCY_ORDER if tally[name]] or ["no rows"]
    if run.part:
        parts.append(f"shard {run.part.shard.number} of {run.part.shard.of}")
    elif set(tally) <= {"skipped", "removed"}:
        parts.append("so nothing was measured")
    elif run.ran_no_source:
        parts.append("but no row ran the sides' source, so nothing was compared (check the config's 'source')")
    elif run.why_uncompared:
        parts.append("so nothing was compared")
    elif run.not_exercised:
        parts.append(f"{units.plural(len(run.not_exercised), 'changed function')} not exercised")
    return WORDS[run.outcome], ", ".join([*parts, f"in {run.seconds:.0f} s"])


def setting(run: Run) -> list[str]:
    about = run.environment
    versions = {role: f"torch {side.torch}, Python {side.python}" for role, side in run.sides.items()}
    shared = len(set(versions.values())) == 1
    are_set = not (run.rows and all(row.has_own_threads or row.threads for row in run.rows))
    parts = [
        versions[HEAD] if shared else None,
        units.plural(about.threads, "thread") if are_set else None,
        about.cpu,
        about.gpu,
    ]
    lines = [", ".join(filter(None, parts))]
    if about.card:
        lines.append(_card(about.card))
    if run.metric == "instructions":
        lines.append(
            "Figures are instructions, counted by callgrind. A count cannot see waiting, system calls or caches."
        )
    for role, side in run.sides.items() if run.is_gate else ():
        loaded = f", from which it loaded {', '.join(sorted(side.packages.values()))}" if side.packages else ""
        lines.append(f"{role}: {side.label}{'' if shared else f' ({versions[role]})'}{loaded}")
    return lines


def busy(run: Run) -> str:
    """Says that the machine was busy, or nothing."""
    if run.busy_share is None or run.busy_share < _SHARE_OF_A_BUSY_MACHINE:
        return ""
    return f"The machine was busy ({run.busy_share:.0%} of its cores), so times may read high. The per cents hold."


def explanations(run: Run) -> list[tuple[Row, str]]:
    absent = {row.group.id: row for row in run.rows if row.state == "absent"}
    found: list[tuple[Row, str]] = []
    for row in by_urgency(run.rows):
        sentences = [_blame(row, absent.get(row.group.id), run), _slower_at_exit(row), _against_budget(row)]
        sentences += [
            _more_memory(row),
            _first_step(row),
            _host_slower(row),
            *readings.sentences(row),
            _straggler(row),
            doubts.sentence(row, run),
        ]
        found += ((row, sentence) for sentence in sentences if sentence)
    return found


def patched_functions(run: Run) -> list[str]:
    lines = []
    for name in run.patched:
        if calls := {row.id: row.calls[name] for row in run.rows if row.status != "failed" and row.calls.get(name)}:
            most = max(calls, key=calls.__getitem__)
            others = f", and also in {units.plural(len(calls) - 1, 'other row')}" if len(calls) > 1 else ""
            often = "once" if calls[most] == 1 else f"{units.count(calls[most])} times"
            lines.append(f"{name} ran {often} a step in {most}{others}")
    if run.untimed_in_the_patch:
        where = " in this shard" if run.part else ""
        lines.append(f"Not exercised by any timed step{where}: {', '.join(run.untimed_in_the_patch)}")
    if run.not_measured:
        lines.append(f"Not measured, since only rows with no result may call them: {', '.join(run.not_measured)}")
    return lines


def next_command(run: Run) -> list[str]:
    """The command that measures the worst row again, or the undecided ones with the time to decide them."""
    if (row := worst(run)) is None:
        return []
    command, groups = run.command, [f"{row.group.id}/"]
    if run.outcome == "undecided":
        if not run.time_to_decide:
            return []
        at = command.index("--time") if "--time" in command else len(command)
        command = [*command[:at], "--time", units.duration(run.time_to_decide), *command[at + 2 :]]
        groups = list(dict.fromkeys(f"{each.group.id}/" for each in run.rows if doubts.blocks(each, run)))
        if len(groups) > _MOST_GROUPS_IN_A_COMMAND:
            return command
    for name in ("host", "device", "p99", "residue"):  # A gate refuses to fail on what no row has.
        having = [f"{row.group.id}/" for row in run.rows if any(check.name == name for check in row.checks)]
        groups += having[:1] * set(having).isdisjoint(groups)
    return [*command, *(part for group in groups for part in ("-k", group))]


def next_title(run: Run) -> str:
    return "To decide it" if run.outcome == "undecided" else "Reproduce"


def reproduction(run: Run) -> str:
    return redaction.for_a_shell(next_command(run))


def _card(card: GpuRecord) -> str:
    parts = [
        card.driver and f"driver {card.driver}",
        card.cuda and f"CUDA {card.cuda}",
        card.clocks and f"clock {card.clocks[0]} to {card.clocks[1]} MHz",
        card.top_clock and f"top clock {card.top_clock} MHz",
        f"{units.size(card.memory)}{f' at {card.memory_clock} MHz' if card.memory_clock else ''}",
    ]
    return "GPU: " + ", ".join(str(part) for part in parts if part)


def _slower_at_exit(row: Row) -> str | None:
    """A total that is slower only because the steps are has nothing to add to what is said of them."""
    total = next((check.change for check in row.checks if (check.name, check.verdict) == ("total", "slower")), None)
    if not (total and row.change) or (row.verdict == "slower" and total.low <= row.change.high):
        return None
    return (
        f"its total changed by {units.ratio(total)} and its steps by {units.percent(row.change.estimate)}: "
        "the rest is work that is put off until the feature stops or the process exits"
    )


def _first_step(row: Row) -> str | None:
    found = next((check for check in row.checks if check.name == "first_step"), None)
    if found is None or found.verdict not in ("slower", "unsure"):
        return None
    if found.verdict == "unsure":
        return "measuring stopped before it was clear whether its first step got slower"
    return f"its first step, which does the work that later ones skip, changed by {units.ratio(found.change)}"


def _host_slower(row: Row) -> str | None:
    if not (row.host and row.host.verdict == "slower"):
        return None
    left = (
        f", which the device hides; {units.seconds(row.host.headroom)} of headroom is left" if row.host.headroom else ""
    )
    return (
        f"the host's time to enqueue a step changed by {units.ratio(row.host.change)}{left * (row.verdict != 'slower')}"
    )


def _straggler(row: Row) -> str | None:
    if (found := row.straggler) is None:
        return None
    longer = f"{units.seconds(found.seconds)} longer than the others', or {units.ratio(found.ratio)}"
    place = f" on {without_markup(found.machine)}" if found.machine else ""
    return f"rank {found.rank}{place} is a straggler: its own part of a step takes {longer}"


def _blame_torch(row: Row, run: Run) -> str | None:
    """Torch is blamed where it differs between the sides, unless a profile names a function of the user's."""
    if any(each.kind == "function" and not (each.file or "").startswith("torch/") for each in row.causes or ()):
        return None
    if run.patched:
        return "it got slower with the patch to torch"
    old, new = (run.sides[role].torch for role in (BASE, HEAD))
    return f"it got slower from torch {old} to torch {new}" if old != new else None


def _blame(row: Row, absent: Row | None, run: Run) -> str | None:
    if row.verdict != "slower":
        return None
    if row is absent or row.group.feature is None:
        return _blame_torch(row, run) or THE_WORKLOAD
    if absent is not None and absent.verdict == "slower":
        source = "torch" if _blame_torch(absent, run) else "the workload"
        return f"the step is slower without the feature too, so {source} accounts for some or all of this"
    if absent is None or absent.verdict not in ("same", "faster"):
        return "with no verdict on the step without the feature, the workload and the feature cannot be told apart"
    head = row.sides[HEAD]
    added = head.per_step.estimate - row.sides[BASE].per_step.estimate
    each = ""
    if head.events and row.has_cost_per_event:
        events = f"each of {units.count(head.events)} events" if head.events > 1 else "each event"
        each = f": {units.cost(added / head.events, row, signed=True)} for {events}"
    return f"the step is no slower without it, so the feature got slower, not the workload{each}"


def _more_memory(row: Row) -> str | None:
    verdict = next((check.verdict for check in row.checks if check.name == "memory"), None)
    if verdict not in ("slower", "unsure") or row.memory is None:
        return None
    each = f" ({units.size(row.memory.per_event)} for each event)" if row.memory.per_event else ""
    return (
        f"it {'keeps' if verdict == 'slower' else 'may keep'} {units.size(row.memory.per_step)} of memory with each "
        f"step{each}, against {units.size(row.memory.base_per_step or 0)} on the base"
    )


def _against_budget(row: Row) -> str | None:
    if row.limit is None or row.budget not in ("over", "unsure"):
        return None
    head = row.sides[HEAD]
    if head.overhead is None:
        return "it has no baseline to hold its budget against"
    added = units.cost(head.per_step.estimate * (1 - 1 / head.overhead.estimate), row, signed=True)
    standing = "over" if row.budget == "over" else "which may or may not be within"
    return f"it adds {units.span(head.overhead)} (about {added}), {standing} its budget of {units.budget(row.limit)}"
