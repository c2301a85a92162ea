"""An unsure row never reads as a plain pass: in the last line, in its sentence, and under GitHub Actions."""

import json
from dataclasses import replace
from urllib.parse import unquote

import pytest

import torchtare
from builders import around, row, run
from torchtare.api import commands, ending
from torchtare.cli import actions
from torchtare.commands import merge
from torchtare.model.plan import Budget
from torchtare.model.results import Check, Coverage, Doubt, Interval
from torchtare.report import annotations, findings, json_report, markdown, page, terminal, units
from torchtare.spec import values

REACHED = Coverage(3000, 3.0)
SLIGHT = row("slight", change=Interval(1.01, 0.98, 1.05), horizon=REACHED, doubt=Doubt(False, 30))
GRAVE = row("grave", change=Interval(1.86, 0.9, 2.5), horizon=REACHED, doubt=Doubt(True, 60))
CUT_SHORT = row("short", change=around(1), verdict="unsure", horizon=Coverage(40, 0.04), doubt=Doubt(True, 9, "asked"))


def said(one, **changes):
    return "; ".join(sentence for _, sentence in findings.explanations(run([one], **changes)))


def test_every_report_names_the_time_that_should_decide():
    made = run([SLIGHT, row("fine", change=around(1))], time_allowed=100)
    tally = "1 unsure (--time 4min should decide it), 1 same, in 41 s"
    ruled_out = "a slowdown of more than 5% is ruled out, over at least 100 steps and 100 ms"
    assert terminal.render(made).splitlines()[-2:] == [tally, f"PASS  {ruled_out}"]
    assert tally in markdown.render(made)
    assert tally in page.render(made)
    assert json_report.document(made)["time_to_decide"] == 195


@pytest.mark.parametrize(("seconds", "typed"), [(0.2, "10s"), (41, "50s"), (91, "2min"), (240, "4min"), (7201, "3h")])
def test_a_time_is_rounded_up_to_one_that_the_flag_takes(seconds, typed):
    assert units.duration(seconds) == typed
    assert values.duration(typed) >= seconds


def test_a_row_that_passes_says_only_what_is_still_possible():
    assert said(SLIGHT) == "measuring stopped with +5.0% still possible"
    assert said(replace(GRAVE, accepted=True)) == "measuring stopped with +150% still possible"


def test_a_row_that_may_be_far_slower_says_why_it_blocks_and_the_way_out():
    assert said(GRAVE) == (
        "measuring stopped with +150% still possible; a row that may be slower by twice its "
        "threshold does not pass (exit 4): raise --time, or set 'unsure: warn' in the config"
    )


def test_a_budget_that_may_be_far_exceeded_says_so():
    dear = row(overhead=1.5, limit=Budget(0.1, False), budget="unsure", horizon=REACHED, doubt=Doubt(True, 9))
    assert "a row that may be over its budget by twice its threshold" in said(dear)


@pytest.mark.parametrize(
    "short",
    [CUT_SHORT, replace(SLIGHT, horizon=CUT_SHORT.horizon, doubt=CUT_SHORT.doubt), replace(CUT_SHORT, verdict=None)],
)
def test_a_horizon_that_was_asked_for_and_missed_has_no_way_out_but_time(short):
    assert "before it reached its horizon (it covered 40 steps, 40.0 ms)" in said(short)
    assert "exit 4" in said(short)
    assert "unsure: warn" not in said(short)


def test_under_strict_the_reason_is_the_flag():
    assert said(SLIGHT, strict=True).endswith("; no unsure row passes under --strict or 'unsure: fail' (exit 4)")


def test_an_unsure_total_is_named_only_where_it_reaches_further_than_the_steps():
    assert "total" not in said(replace(SLIGHT, checks=[Check("total", SLIGHT.change, "unsure")]))
    wide = row(change=around(1), checks=[Check("total", Interval(1.04, 0.99, 1.09), "unsure")])
    assert said(wide) == "measuring stopped with +9.0% still possible in total"


def test_an_annotation_is_an_error_where_its_row_blocks():
    rows = [SLIGHT, GRAVE, row("slow", change=around(2))]
    error, warning = annotations.render(run(rows, time_allowed=10)).split("\n")
    assert error.startswith(f"::error title=torchtare could not tell::{GRAVE.id} is unsure: ")
    assert warning == (
        f"::warning title=torchtare could not tell::{SLIGHT.id} is unsure: "
        "measuring stopped with +5.0%25 still possible. --time 3min should decide it."
    )
    assert annotations.render(run(rows, strict=True)).count("::error ") == 2


def test_users_text_stays_text_in_an_annotation():
    [line] = annotations.render(run([row("a%0A\n::error::b\r##[group]", change=SLIGHT.change)])).splitlines()
    assert "suite/a%0A\n\\::error::b\\r##\\[group]/" in unquote(line)


@pytest.mark.parametrize(("rows", "last"), [(10, "case9"), (25, "16 more rows are unsure")])
def test_annotations_stay_within_what_github_shows(rows, last):
    lines = annotations.render(run([row(f"case{at}", change=SLIGHT.change) for at in range(rows)])).split("\n")
    assert len(lines) == 10
    assert last in lines[-1]


@pytest.mark.parametrize("under_actions", [True, False])
def test_the_command_annotates_only_under_actions_and_ends_in_the_outcome(project, monkeypatch, capsys, under_actions):
    monkeypatch.setenv("GITHUB_ACTIONS", str(under_actions).lower())
    monkeypatch.setattr(merge, "merge", lambda *_, strict: run([GRAVE], time_allowed=10))
    flags = dict.fromkeys(("files", "strict", "json_file", "markdown_file", "html_file"))
    assert actions.merge(flags | {"results": project.root, "verbose": False}) == 4
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("::error ") == under_actions
    assert lines[-1].startswith("UNDECIDED  1 unsure (--time 2min")


@pytest.mark.parametrize("quiet", [True, False])
def test_the_api_keeps_annotations_out_of_its_text(project, monkeypatch, capsys, quiet):
    made = run([GRAVE])
    printed = f"{annotations.render(made)}\n{terminal.render(made)}\n"
    (report := project.root / "report.json").write_text(json.dumps(json_report.document(made)))
    monkeypatch.setattr(commands, "_execute", lambda *_: (ending.Ending("undecided", []), printed, ""))
    assert torchtare.gate(json=report, quiet=quiet).text == f"{terminal.render(made)}\n"
    assert capsys.readouterr().out == ("" if quiet else printed)
