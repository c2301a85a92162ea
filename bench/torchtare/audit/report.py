"""An audit as text, Markdown, HTML and JSON."""

from collections.abc import Iterator
from typing import Any

from torchtare.audit.model import Audit, Cost, Piece
from torchtare.model.results import Interval
from torchtare.report import bars, markdown_parts, page, screen, units

VERSION = 1


def headline(audit: Audit) -> str:
    step, least = units.seconds(audit.seconds_per_step), units.share(audit.threshold)
    if not (audit.costs or audit.unpriced):
        return f"In {units.plural(audit.watched_steps, 'step')} of {step}, nothing found above {least}."
    if audit.together is None:
        return f"A step takes {step}. Its instrumentation could not be priced as a whole."
    added = units.percent(audit.together.estimate).lstrip("+")
    return f"Instrumentation adds {added} ({units.span(audit.together)}). With it, a step takes {step}."


def _header(audit: Audit) -> list[str]:
    return ["what", "where", "adds", f"{units.share(audit.confidence)} interval", "calls a step"]


def _cells(cost: Cost) -> list[str]:
    calls = units.count(cost.calls_per_step) if cost.calls_per_step else ""
    return [cost.name, cost.pieces[0].where, units.percent(cost.overhead.estimate), units.span(cost.overhead), calls]


def _advice(cost: Cost) -> str:
    return " ".join(dict.fromkeys(each.advice for each in cost.pieces))


def _clocked(piece: Piece) -> str:
    rhythm = f", every {piece.period:,} steps" if piece.calls_per_step and piece.period > 1 else ""
    return f"{piece.name} ({piece.where}) took {piece.share:.1%} of the time{rhythm * (not piece.is_once)}"


def _sections(audit: Audit) -> dict[str, list[str]]:
    sections = {
        "What to do": [f"{each.name}: {_advice(each)}" for each in audit.costs],
        "Periodic work, clocked once": list(map(_clocked, audit.periodic)),
        "Not priced": [f"{_clocked(piece)}; {why}" for piece, why in audit.unpriced],
        "Notes": list(_notes(audit)),
    }
    return {title: lines for title, lines in sections.items() if lines}


def _notes(audit: Audit) -> Iterator[str]:
    if names := [each.name for each in audit.costs if any(piece.lacks_its_arguments for piece in each.pieces)]:
        yield f"The cost of working out the arguments is not included for {', '.join(names)}."
    if audit.is_narrowed:
        yield "It was priced on one core, which is sharper, since it gains next to nothing from more."
    if audit.limit:
        yield f"{audit.limit[0].upper()}{audit.limit[1:]}."


def _rest(audit: Audit) -> str:
    def bounded(cost: Cost) -> str:
        most = max(audit.threshold, cost.overhead.high - 1)
        is_clocked = cost.clocked < audit.threshold < most
        return f"{cost.name} ({f'clocked at {cost.clocked:.1%}' if is_clocked else f'under {most:.1%}'})"

    return f"Too small to tell from noise: {'; '.join(map(bounded, audit.small))}." if audit.small else ""


def text(audit: Audit) -> str:
    costs = screen.table(_header(audit), list(map(_cells, audit.costs)), words=2, names=1)
    blocks = [screen.wrapped(headline(audit)), costs + screen.wrapped(_rest(audit))]
    for title, lines in _sections(audit).items():
        blocks.append([title, *(each for line in lines for each in screen.wrapped(line, "  "))])
    return "\n\n".join("\n".join(each) for each in blocks if each)


def markdown(audit: Audit) -> str:
    rows = ([*map(markdown_parts.cell, cells[:2]), *cells[2:]] for cells in map(_cells, audit.costs))
    parts = [
        f"## torchtare audit\n\n{headline(audit)}",
        "\n".join(markdown_parts.table_lines(_header(audit), rows, words=2)) if audit.costs else "",
        markdown_parts.code(_rest(audit)) if audit.small else "",
        *(markdown_parts.titled(title, markdown_parts.bullets(own, 10_000)) for title, own in _sections(audit).items()),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def html(audit: Audit) -> str:
    ratios = [(each.name, each.overhead, each.pieces[0].where) for each in audit.costs]
    ratios += [("all together", audit.together, "")] if audit.together and len(audit.costs) > 1 else []
    marks = [bars.Mark(name, ratio, units.ratio(ratio), where) for name, ratio, where in ratios]
    caption = f"What each adds to the program without it, with its {units.share(audit.confidence)} interval"
    return page.filled(
        outcome="audit",
        tally=audit.group.name.variant,
        answer=headline(audit),
        costs=bars.laid_out(marks, caption),
        lists={"The rest": [_rest(audit)] * bool(audit.small)} | _sections(audit),
    )


def document(audit: Audit | None) -> dict[str, Any]:
    """`audit` is None if the program failed."""
    if audit is None:
        return {"version": VERSION, "outcome": "error", "all": None, "costs": []}
    return {
        "version": VERSION,
        "outcome": "pass",
        "seconds_per_step": audit.seconds_per_step,
        "all": _ratio(audit.together or (None if audit.unpriced else Interval(1, 1, 1))),
        "costs": list(map(_cost, audit.costs)),
        "small": list(map(_cost, audit.small)),
        "periodic": [_piece(each) for each in audit.periodic],
        "unpriced": [_piece(each) | {"reason": why} for each, why in audit.unpriced],
        "known_kinds_only": audit.limit,
    }


def _cost(cost: Cost) -> dict[str, Any]:
    return {
        "name": cost.name,
        "where": cost.pieces[0].where,
        "calls_per_step": cost.calls_per_step or 0,
        "overhead": _ratio(cost.overhead),
        "advice": _advice(cost),
        "includes_arguments": not any(each.lacks_its_arguments for each in cost.pieces),
    }


def _piece(piece: Piece) -> dict[str, Any]:
    return {"name": piece.name, "where": piece.where, "calls_per_step": piece.calls_per_step, "share": piece.share}


def _ratio(interval: Interval | None) -> dict[str, float] | None:
    return interval and dict(zip(("ratio", "low", "high"), interval, strict=True))
