"""The first sentence of a report, and the side costs that it names."""

from dataclasses import replace

import pytest

from builders import around, row, run
from torchtare.model.plan import HEAD, Budget
from torchtare.model.profiles import Cause
from torchtare.model.results import Check, Doubt, Interval, Memory, Reading, Switching, Tail
from torchtare.process import load
from torchtare.process.launcher import hung
from torchtare.report import answer, markdown, terminal

IDLE = "suite/case/spans/cpu/idle"
FRAME = '  File "w.py", line 3, in step'
RAISED = f"Traceback (most recent call last):\n{FRAME}\nKeyError: 1"
SAME = around(1)
CAUSES = [Cause("operator", "aten::std", None, None, 0, 8, 1e-5), Cause("function", "span", "shop.py", 19, 1, 2, 1e-5)]
P99 = Reading("p99", 0.1, {"base": around(0.001), HEAD: around(0.002)}, around(2), "slower")


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (
            [row("small", change=around(1.1)), row(change=around(1.74), causes=CAUSES)],
            f"{IDLE} is slower by +74.0% (+72.3 .. +75.7%), against a threshold of 3%, from span at shop.py:19, "
            "and 1 other row fails too.",
        ),
        (
            [row(limit=Budget(0.01, False), budget="over")],
            f"{IDLE} adds +10.0% (+8.9 .. +11.1%), over its budget of 1%",
        ),
        ([row(change=SAME, checks=[Check("total", around(2), "slower")])], "puts off until the end, by +100%"),
        ([row(change=SAME, checks=[Check("p99", around(2), "slower")], readings=[P99])], "its p99 grew by +100%"),
        ([row(readings=[replace(P99, limit=0.001, standing="over")])], "is over its limit of 1.00 ms"),
        (
            [row(status="failed", reason="Traceback\nKeyError: 1", sides={})],
            f"{IDLE} could not be measured: KeyError: 1",
        ),
        (
            [row(status="failed", reason=f"on the base: {RAISED}\n  in detail\nit runs on the head", sides={})],
            "could not be measured: on the base: KeyError: 1",
        ),
        (
            [row(status="failed", reason=f"{RAISED}\n\nDuring handling:\n\n{RAISED}0\n(a hint)", sides={})],
            "could not be measured: KeyError: 10",
        ),
        (
            [row(status="failed", reason=f"in its 'idle' state: {hung(2, FRAME)}", sides={})],
            "could not be measured: in its 'idle' state: hung: no answer within the timeout of 2 s",
        ),
        (
            [row(status="failed", reason=f"rank 1: the worker died of SIGSEGV\n{RAISED}", sides={})],
            "could not be measured: rank 1: the worker died of SIGSEGV",
        ),
        ([row(change=around(1.1, 0.5), doubt=Doubt(True, 1))], f"{IDLE} is undecided at +10.0%"),
        ([row(change=SAME)], "No row is slower by the threshold of 3%."),
        ([row(change=around(1.02, 0.03))], "No row was shown to be slower by the threshold of 3%, and 1 row stayed"),
        ([row(change=around(2), accepted=True)], "which was accepted."),
        (
            [row(), row(state="active", overhead=2)],
            "2 rows were measured, and suite/case/spans/cpu/active adds the most",
        ),
    ],
)
def test_the_sentence_says_what_failed_by_how_much_and_where(rows, expected):
    assert expected in answer.sentence(run(rows))


def test_the_sentence_leads_the_summary_and_closes_the_terminals_report():
    gate = run([row(change=around(2), causes=CAUSES)])
    assert markdown.render(gate).split("\n\n")[2].startswith(f"`{IDLE}` is slower by +100%")
    assert " ".join(terminal.render(gate).split("\n\n")[-1].split()).startswith(answer.sentence(gate))


USUAL = {"tail": Tail(0.002, 0.003, 1000), "memory": Memory(0, None), "switching": Switching(1e-4, 1e-4, None, None)}


@pytest.mark.parametrize(
    ("costly", "said"),
    [
        ({"tail": Tail(0.03, 0.04, 1000)}, "its p99 step takes 30.0 ms"),
        ({"memory": Memory(5000, 400)}, "it keeps 400 B/event"),
        ({"switching": Switching(1e-4, 1e-4, 5e-4, None)}, "stopping it takes 100 µs + 500 µs/step"),
        ({"residue": around(1.2)}, "once it is off, steps stay slower by +20.0%"),
    ],
)
def test_only_a_side_cost_that_stands_out_is_printed(costly, said):
    usual = USUAL | {"residue": Interval(1.05, 0.9, 1.2)}
    quiet = run([row(state="absent", **USUAL), row(state="active", **usual)])
    assert ("active:" in terminal.render(quiet), "p99 step" in terminal.render(quiet, verbose=True)) == (False, True)
    text = terminal.render(run([row(state="absent", **USUAL), row(state="active", **usual | costly)]))
    assert f"suite/case/spans/cpu/active: {said}" in text


def test_one_tick_in_a_run_of_no_rows_does_not_make_the_machine_busy():
    assert load.busy_share(load.Reading(100, 50, 1), load.Reading(100.004, 50.01, 1)) is None


@pytest.mark.parametrize(("busy", "share"), [(20, 0.5), (11, 0.05), (0, None)])
def test_a_busy_machine_is_named(busy, share):
    assert load.busy_share(load.Reading(100, 50, 1), load.Reading(120, 50 + busy, 11)) == share
    for render in (terminal.render, markdown.render):
        text = render(run([row()], busy_share=share))
        assert ("busy" in text, "(50% of its cores)" in text) == (share == 0.5,) * 2
