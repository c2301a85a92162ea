"""The page of one run, as Chromium shows it."""

from dataclasses import replace

import pytest

import browsing
from builders import around, process, row, run
from torchtare.model.plan import Budget
from torchtare.model.profiles import Cause
from torchtare.model.results import Doubt
from torchtare.report import page

pytestmark = pytest.mark.thorough

HOSTILE = "</svg><script>alert(1)</script><img src=x onerror=alert(1)> $\\frac{$ 速度 \x1b"


def shown(tmp_path, text):
    (file := tmp_path / "page.html").write_text(text, "utf-8")
    return browsing.opened(file.as_uri(), allowed=file.as_uri())


def test_a_gate_shows_its_intervals_causes_samples_warnings_and_machine(tmp_path):
    cause = Cause("function", "span", "shop/tracing.py", 19, 12, 24, 5e-5)
    slow = row(change=around(2), causes=[cause], warnings=["mind this"], limit=Budget(0.01, False), budget="over")
    rows = [row(state="absent", change=around(1)), slow, row("gpu", status="skipped", reason="no GPU", sides={})]
    replicate = [process(side, state, 0.001) for side in ("base", "head") for state in ("absent", "idle")]
    with shown(tmp_path, page.render(run(rows, samples={slow.group.id: [replicate] * 7}))) as browser:
        text = " ".join(browser.inner_text("body").split())
        assert text.startswith("torchtare: FAIL 1 slower, 1 same, 1 skipped")
        assert all(words in text for words in ("span shop/tracing.py:19 12 -> 24 +50.0 µs", "mind this", "no GPU"))
        assert "Some CPU" in text
        assert "SLOWER +100% (+98.0 .. +102%)" in browsing.words(browser.locator("#change"))
        assert "OVER 1% +10.0%" in browsing.words(browser.locator("#overhead"))
        assert browser.locator(".states .bar", has_text="idle, head").locator(".dot").count() == 7


def test_users_text_stays_text(tmp_path):
    cause = Cause("operator", HOSTILE, HOSTILE, 1, 0, 1, 1e-6)
    slow = row(HOSTILE, change=around(2), warnings=[HOSTILE], causes=[cause])
    rows = [replace(slow, group=replace(slow.group, feature=HOSTILE))]
    rows += [row(status, status=status, reason=HOSTILE, sides={}) for status in ("failed", "skipped")]
    text = page.render(run(rows, notes=[HOSTILE], errors=[HOSTILE], suite_changes=[HOSTILE], patched=[HOSTILE]))
    with shown(tmp_path, text) as browser:
        assert browser.locator("script, img").count() == 0
        assert browser.locator("figure").count() == 3
        assert browser.inner_text("body").count(HOSTILE[:-1] + "\\x1b") > 10


def test_the_tables_hold_every_row_and_the_plots_the_most_urgent(monkeypatch):
    monkeypatch.setattr(page, "_MAX_PLOTTED_INTERVALS", 2)
    monkeypatch.setattr(page, "_MAX_PLOTTED_GROUPS", 1)
    text = page.render(run([row(f"case{index}", change=around(2 if index == 8 else 1)) for index in range(9)]))
    assert (text.count("<figure"), text.count('class="bar ')) == (3, 6)
    assert all(f">suite/case{index}/spans/cpu/idle</td>" in text for index in range(9))
    assert "SLOWER</small>" in text
    assert "The plots show the most urgent rows" in text


def test_a_run_that_measured_nothing_says_so():
    assert "torchtare: ERROR" in page.render_error("no torch")
    assert "a &lt;b&gt;" in page.render(run([row(status="failed", reason="a <b>", sides={})]))


def test_a_phone_shows_the_change_the_file_and_the_line_without_scrolling(tmp_path):
    cause = Cause("function", "log_activation", "shop/observability/tracing/exporters.py", 19, 12, 24, 5e-5)
    rows = [row("decode[batch=16,model=distilgpt2,sequence=128]", change=around(1.74), causes=[cause])]
    with shown(tmp_path, page.render(run(rows, busy_share=0.5))) as browser:
        browser.set_viewport_size(browsing.PHONE)
        assert all(each in browser.inner_text("#answer") for each in ("+74.0%", "exporters.py:19", "threshold of 3%"))
        box = browser.locator("#answer").bounding_box()
        assert box["y"] + box["height"] < browsing.PHONE["height"]
        assert browsing.fits_the_screen(browser)
        assert browser.evaluate(
            "[...document.querySelectorAll('td, .bar *')].every(e => e.getBoundingClientRect().right <= 360)"
        )
        assert "The machine was busy" in browser.inner_text("#busy")


def test_the_threshold_is_drawn_with_its_number_and_only_for_changes(tmp_path):
    with shown(tmp_path, page.render(run([row(change=around(2))]))) as browser:
        assert "A dashed line is the threshold, 3%" in browser.text_content("#change")
        assert [browser.locator(f"#{each} .limit").count() for each in ("change", "overhead")] == [1, 0]
        limit, interval = (browser.locator(f"#change .{each}").bounding_box() for each in ("limit", "interval"))
        assert limit["x"] < 300 < 900 < interval["x"]


def test_an_undecided_gate_says_what_it_could_not_tell_and_the_command_that_would(tmp_path):
    made = run([row(change=around(1.1, 0.5), doubt=Doubt(True, 90))], time_allowed=60)
    with shown(tmp_path, page.render(replace(made, command=["torchtare", "gate", "--time", "60s"]))) as browser:
        assert "+65.0% still possible" in browser.inner_text("body")
        assert browser.inner_text("#command") == "torchtare gate --time 4min -k suite/case/spans/cpu/"
