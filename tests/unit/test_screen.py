"""What a terminal shows by default. `UPDATE_GOLDEN=1 pytest tests/unit/test_screen.py` rewrites the usual outputs."""

import json
import os
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builders import around, group, row, run
from torchtare.audit import report as audit_report
from torchtare.audit.model import Audit, Cost, Piece
from torchtare.model.pieces import Removal
from torchtare.model.plan import Budget
from torchtare.model.profiles import Cause
from torchtare.model.results import Coverage, Doubt, Interval, Memory, Watching
from torchtare.report import markdown, screen, terminal

GOLDEN = Path(__file__).parents[1] / "data/golden"
CAUSES = [
    Cause("function", "log_activation", "shop/tracing.py", 19, 12, 12, 7.1e-4),
    Cause("operator", "aten::std", None, None, 0, 12, 3e-4),
]
TRACEBACK = "on the head: Traceback (most recent call last):\n  File \"train.py\", line 31, in step\nKeyError: 'labels'"
SAME = row("train", change=around(1.002), horizon=Coverage(3000, 3.1))


def piece(name, line, advice, share, period=1):
    return Piece(name, f"train.py:{line}", advice, frozenset(), Removal(), 1 / period, share, period, 0, False, False)


AUDIT = Audit(
    group(),
    threshold=0.01,
    confidence=0.99,
    seconds_per_step=0.0182,
    watched_steps=800,
    together=around(1.41),
    costs=[
        Cost(
            (piece("log_gradient_norms", 88, "It only observes, so call it every 50 steps or so.", 0.2),),
            around(1.22),
            40,
        ),
        Cost((piece("TensorBoard", 131, "Write scalars every 50 steps or so.", 0.1),), around(1.11), 40),
    ],
    small=[Cost((piece("logging", 140, "", 0.002),), around(1.001, 0.02), 40)],
    periodic=[piece("evaluate", 150, "", 0.03, period=200)],
    unpriced=[],
    limit=None,
    is_narrowed=False,
)
RUNS = {
    "run": run(
        [
            row("forward", "absent"),
            row("forward", overhead=1.02, limit=Budget(0.05, False), budget="within"),
            row("forward", "active", overhead=1.3, total_overhead=around(2.9), memory=Memory(4800, 400)),
            row("backward", "absent"),
            row("backward", "active", overhead=1.8),
        ]
    ),
    "pass": run([SAME]),
    "failure": run([row("train", "absent", around(1)), row("train", change=around(1.74), causes=CAUSES)]),
    "undecided": run(
        [
            row("eval", change=Interval(1.01, 0.95, 1.08), doubt=Doubt(True, 10)),
            row("train", change=Interval(1.663, 0.38, 7.35), doubt=Doubt(True, 90)),
        ],
        time_allowed=60,
    ),
    "error": run([SAME, row("eval", status="failed", reason=TRACEBACK, sides={})]),
}
OUTPUTS = {
    **{f"{name}.txt": terminal.render(each) for name, each in RUNS.items()},
    "failure.md": markdown.render(RUNS["failure"]).rstrip(),
    "audit.txt": audit_report.text(AUDIT),
    "audit-1.json": json.dumps(audit_report.document(AUDIT), indent=2),
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_usual_output_is_as_its_golden_file(name):
    if os.environ.get("UPDATE_GOLDEN"):
        (GOLDEN / name).write_text(OUTPUTS[name] + "\n", "utf-8")
    assert OUTPUTS[name] + "\n" == (GOLDEN / name).read_text("utf-8")


TEXTS = st.text("ab /\n\t\x1b", max_size=30) | st.text("ab /\n", min_size=200, max_size=400)
KINDS = [
    {"change": around(1)},
    {"change": around(2), "causes": CAUSES * 5},
    {"change": Interval(1.1, 0.2, 900), "doubt": Doubt(True, 9, "default")},
    {"limit": Budget(0.01, False), "budget": "over", "total_overhead": around(30)},
    {"status": "failed", "sides": {}},
    {"status": "skipped", "sides": {}},
]


@given(st.lists(st.tuples(st.sampled_from(KINDS), st.integers(1, 30), TEXTS), min_size=1, max_size=4), TEXTS)
def test_any_run_fits_one_screen_and_ends_in_its_outcome(sets, note):
    rows = [
        row(f"{'case' * count}{index}", reason=text, warnings=[text], **kind)
        for kind, count, text in sets
        for index in range(count)
    ]
    lines = terminal.render(run(rows, notes=[note] * 9, busy_share=0.5, time_allowed=60)).split("\n")
    assert len(lines) <= 40
    assert max(len(line) for line in lines if "-k " not in line and not line.startswith("  s")) <= 100
    assert lines[-1].split("  ")[0] in ("PASS", "FAIL", "ERROR", "UNDECIDED")


def test_a_pass_of_one_row_takes_six_lines_whatever_there_is_to_say():
    watching = Watching(3000, 3.1, True, {f"train.py:save{index}": index for index in range(20)}, None)
    made = run([replace(SAME, warnings=["mind " * 50])], busy_share=0.5, notes=["a note"], watching=watching)
    lines = terminal.render(made).split("\n")
    assert (len(lines), "--verbose" in lines[3], "is ruled out, over 3,000 steps" in lines[-1]) == (6, True, True)


def test_ten_rows_with_one_warning_show_it_once():
    made = run([row(f"case{index}", change=around(1), warnings=["mind this"]) for index in range(10)])
    assert terminal.render(made).count("mind this") == markdown.render(made).count("mind this") == 1


def test_the_last_line_of_a_long_error_names_the_side_and_the_cause():
    made = run([row("case" * 20, status="failed", reason=TRACEBACK, sides={})])
    assert terminal.render(made).split("\n")[-1] == "ERROR  on the head: KeyError: 'labels'"


def test_long_ids_stay_apart():
    made = run([row(f"decode[model={'gpt2-' * 9}]/{each}/{'x' * 40}", change=around(2)) for each in ("one", "two")])
    assert [line.split()[1] for line in terminal.render(made).split("\n")[1:3]] == ["one", "two"]


@pytest.mark.parametrize(
    ("params", "shown"),
    [
        (["model=transformer", "model=linear"], ["transformer", "linear"]),
        (["width=256", "depth=256"], ["width=256", "depth=256"]),
    ],
)
def test_long_ids_lose_the_names_of_parameters_unless_only_those_differ(params, shown):
    rows = [row(f"{'x' * 25}[{'y' * 25}=1,{each}]", change=around(2)) for each in params]
    lines = terminal.render(run(rows)).split("\n")[1:3]
    assert [line.split()[1].rpartition(",")[2].removesuffix("]") for line in lines] == shown


def test_two_ids_that_need_their_suite_do_not_keep_the_others_long():
    ids = [f"{'a' * 40}/train/spans", f"{'b' * 40}/train/spans", f"{'c' * 40}/decode[model=linear]/spans"]
    lines = screen.table(["row", "adds"], [[each, "1" * 50] for each in ids], words=1, names=0, are_ids=True)
    assert [line.split()[0][:6] for line in lines[1:]] == ["aaaaaa", "bbbbbb", "decode"]


@pytest.mark.parametrize("count", [20, 21])
def test_no_remark_is_cut_in_the_middle(count):
    notes = [f"{'short' if count % 2 else 'long ' * 30} end", *(f"{n} {'long ' * 30} end" for n in range(count))]
    said = terminal.render(run([row("a", change=around(2))], notes=notes))
    assert "more lines" in said
    assert said.count("note:") == said.count(" end") > 5


def test_rows_with_one_kind_of_side_cost_get_a_sentence_for_the_dearest():
    rows = [row(f"c{n}", "active", overhead=1 + n, memory=Memory(1200 * n, 100 * n)) for n in (1, 3, 2)]
    said = " ".join(terminal.render(run(rows)).split())
    assert said.count("it keeps") == 1
    assert "c3/spans/cpu/active: it keeps 300 B/event. --verbose has this for 2 more rows." in said


def test_a_long_command_is_one_command_to_a_shell():
    words = [f"--arg=some word {index}" for index in range(20)]
    lines = screen.command(list(map(shlex.quote, words)))
    assert (shlex.split("\n".join(lines).replace("\\\n", "")), max(map(len, lines)) <= 100) == (words, True)
