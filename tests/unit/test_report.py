import io
import os
import sys
import unicodedata
from dataclasses import replace

import pytest

from builders import around, row, run
from torchtare.model.plan import Budget
from torchtare.model.results import Interval
from torchtare.report import json_report, terminal, units
from torchtare.report.text import harmless, say

SLOWER = row("slow", change=around(2))
UNSURE = row("vague", change=Interval(1.014, 0.981, 1.048))
SAME = row("fine", change=around(1))
FAILED = row("broken", status="failed", reason="it raised", sides={})
OVER = row("dear", limit=Budget(0.01, in_seconds=False), budget="over")
SKIPPED = row("elsewhere", status="skipped", reason="no GPU", sides={})


@pytest.mark.parametrize(
    ("rows", "strict", "outcome"),
    [
        ([SAME, SKIPPED, UNSURE], False, "pass"),
        ([SAME, UNSURE], True, "undecided"),
        ([SLOWER, UNSURE], True, "regression"),
        ([SLOWER, UNSURE, FAILED], True, "error"),
        ([SAME, *[FAILED] * 256], False, "error"),
        ([SKIPPED], False, "error"),
        ([OVER], False, "regression"),
        ([replace(OVER, budget="unsure")], True, "undecided"),
        ([replace(each, accepted=True) for each in (SLOWER, OVER, UNSURE)], True, "pass"),
        ([SAME, replace(FAILED, accepted=True)], False, "error"),
    ],
)
def test_the_outcome(rows, strict, outcome):
    assert run(rows, strict=strict).outcome == outcome


def squeezed(made):
    return [" ".join(line.split()) for line in terminal.render(made, verbose=True).splitlines()]


def test_the_overhead_table():
    lines = squeezed(
        run(
            [
                row(state="absent"),
                row(overhead=1.25, warnings=["mind this"]),
                row(state="active", overhead=1.001),
            ]
        )
    )
    assert lines[3:8] == [
        "feature state per step added overhead 99% interval events per event",
        "spans absent 1.00 ms",
        "idle 1.00 ms +200 µs +25.0% +23.8 .. +26.2% 12 16.7 µs ¹",
        "active 1.00 ms +999 ns +0.1% -0.9 .. +1.1% 12 < 917 ns",
        "",
    ]
    assert "¹ mind this" in lines


def test_the_gate_shows_everything_and_ends_in_the_outcome():
    rows = [SAME, row("slow", "absent", around(1)), SLOWER, UNSURE, FAILED, SKIPPED]
    lines = squeezed(run(rows, asv_compare=["asv", "compare", "a b"]))
    assert [line.split()[0] for line in lines if "/cpu/" in line and " ms " in line] == [
        "SLOWER",
        "unsure",
        "same",
        "same",
    ]
    text = "\n".join(lines)
    assert "the feature got slower, not the workload: +83.3 µs for each of 12 events" in text
    assert "+4.8% still possible" in text
    assert "FAILED suite/broken/spans/cpu/idle\nit raised" in text
    assert "asv compare 'a b'" in text
    assert lines[-1] == (
        "ERROR 1 failed, 1 slower, 1 unsure, 2 same, 1 skipped, in 41 s: "
        "suite/broken/spans/cpu/idle could not be measured: it raised"
    )


def test_a_budget_is_shown_beside_its_overhead():
    lines = squeezed(run([row("dear", "absent"), OVER]))
    assert lines[5].endswith("OVER 1%")
    assert "suite/dear/spans/cpu/idle: it adds +8.9 .. +11.1% (about +90.9 µs), over its budget of 1%." in lines
    assert lines[-1] == "FAIL 1 over budget, 1 measured, in 41 s"


def test_patched_code_that_no_step_ran_is_undecided_under_strict():
    made = run([replace(SAME, calls={"a.py:ran": 2, "a.py:idle": 0})], patched=["a.py:idle", "a.py:ran"])
    assert (made.outcome, replace(made, strict=True).outcome) == ("pass", "undecided")
    assert "Not exercised by any timed step: a.py:idle" in squeezed(made)
    assert f"a.py:ran ran 2 times a step in {SAME.id}" in squeezed(made)


@pytest.mark.parametrize("calls", [{}, {"a.py:late": 3}])
def test_patched_code_is_not_measured_when_time_ran_out_before_a_row_that_may_call_it(calls):
    late = replace(FAILED, reason="not measured: time ran out first", calls=calls)
    made = run([replace(SAME, calls={"a.py:ran": 2, "a.py:late": 0}), late], patched=["a.py:late", "a.py:ran"])
    assert "Not measured, since only rows with no result may call them: a.py:late" in squeezed(made)
    assert "not exercised" not in " ".join(squeezed(made)).lower()
    assert (made.outcome, json_report.document(made)["not_exercised"]) == ("error", [])


def test_the_json_has_every_promised_field():
    document = json_report.document(run([row(change=Interval(2.0, 1.9, 2.1), overhead=1.01)]))
    [found] = document.pop("rows")
    assert document.items() >= {"version": 1, "outcome": "regression", "metric": "time", "asv_compare": None}.items()
    promised = {
        "id": "suite/case/spans/cpu/idle",
        "suite": "suite",
        "case": "case",
        "params": {},
        "feature": "spans",
        "device": "cpu",
        "state": "idle",
        "status": "ok",
        "reason": None,
        "warnings": [],
        "seconds": 0.002,
        "events": 12,
        "overhead": {"ratio": 1.01, "low": 1.0, "high": 1.0201},
        "budget": None,
        "residue": None,
        "change": {"ratio": 2.0, "low": 1.9, "high": 2.1},
        "verdict": "slower",
        "checks": [],
    }
    assert found.items() >= promised.items()


@pytest.mark.parametrize(
    ("value", "shown"),
    [(2e-7, "200 ns"), (0.0009996, "1.00 ms"), (0.0123, "12.3 ms"), (-4e-6, "-4.00 µs"), (5, "5.00 s")],
)
def test_times_have_three_digits(value, shown):
    assert units.seconds(value) == shown


def test_text_cannot_drive_a_terminal_or_a_runner():
    assert harmless("::error::x\n  ::stop\n\x1b[2J\r##[group]") == "\\::error::x\n  \\::stop\n\\x1b[2J\\r##\\[group]"


def test_exactly_the_characters_that_cannot_be_printed_are_escaped():
    everything = list(map(chr, range(sys.maxunicode + 1)))
    unprintable = {char for char in everything if unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp")}
    assert set(everything) - set(harmless("".join(everything))) == unprintable - {"\n", "\t"}


@pytest.mark.parametrize(
    ("env", "tty", "coloured"),
    [({}, True, True), ({"NO_COLOR": ""}, True, True), ({"NO_COLOR": "1"}, True, False), ({}, False, False)],
)
def test_outcomes_are_coloured_on_a_terminal_unless_no_color_is_set(monkeypatch, env, tty, coloured):
    monkeypatch.setattr(os, "environ", env)
    stream = io.StringIO()
    stream.isatty = lambda: tty
    say(terminal.render(run([SLOWER])), stream)
    assert stream.getvalue().count("\x1b[31m") == (2 if coloured else 0)
    assert ("\x1b" in stream.getvalue()) == coloured
