"""The summary, as a Markdown parser sees it."""

import re

from markdown_it import MarkdownIt

from builders import around, row, run
from torchtare.model.profiles import Cause
from torchtare.report import markdown

HOSTILE = "a|b <script>x</script> `` ``` $(id) @all [l](http://e.invalid) *é*"
CAUSE = Cause("function", HOSTILE, HOSTILE, 1, 0, 12, 1e-5)


def html(made):
    return MarkdownIt("commonmark").enable("table").render(markdown.render(made))


def test_the_outcome_comes_first_then_the_failing_rows_and_the_rest_is_folded():
    rows = [row("fine", change=around(1)), row("slow", "absent", around(1)), row("slow", change=around(2))]
    text = markdown.render(run(rows, suite_changes=["removed: suite/old/cpu/plain"]))
    landmarks = [
        "## torchtare: FAIL",
        "| SLOWER | `suite/slow/spans/cpu/idle` |",
        "the feature got slower, not the workload",
        "removed: suite/old/cpu/plain",
        "torchtare gate -k suite/slow/spans/cpu/",
        "<details>",
        "suite/fine/spans/cpu/idle",
    ]
    places = [text.index(landmark) for landmark in landmarks]
    assert places == sorted(places)
    assert places[0] == 0


def test_users_text_stays_text():
    rows = [
        row(HOSTILE, change=around(2), warnings=[f"{HOSTILE}\n# heading"], causes=[CAUSE]),
        row("broken", status="failed", reason=f"```\n{HOSTILE}\n```", sides={}),
        row("skipped", status="skipped", reason=f"</details>\n\n{HOSTILE}", sides={}),
    ]
    page = html(run(rows, notes=[HOSTILE], errors=[HOSTILE], suite_changes=[HOSTILE], patched=[HOSTILE]))
    outside_code = re.sub(r"(?s)<code.*?</code>", "", page)
    assert [piece for piece in ("script", "@all", "href", "<em>", "<h1>", "$(") if piece in outside_code] == []
    assert page.count("<td") == 14
    assert "suite/a|b &lt;script&gt;x&lt;/script&gt; `` ``` $(id)" in page
    assert page.count("<details>") == page.count("</details>")


def test_a_thousand_rows_of_each_kind_fit_in_a_comment():
    def many(**fields):
        return [row(f"{'é' * 40}{index}", warnings=[f"{index} " * 99], **fields) for index in range(1000)]

    rows = many(change=around(2), causes=[CAUSE] * 12) + many(change=around(1))
    rows += many(status="failed", reason="x\n" * 9000, sides={}) + many(status="skipped", reason="y" * 99, sides={})
    texts = [f"{index} " * 50 for index in range(1000)]
    text = markdown.render(run(rows, notes=texts, errors=texts, suite_changes=texts, patched=texts))
    assert len(text.encode()) < 65_536
    assert "1,000 failed, 1,000 slower, 1,000 same, 1,000 skipped" in text
    assert text.count("| SLOWER |") > 50
    assert f"{1000 - text.count('| SLOWER |')} more in the job's log" in text
