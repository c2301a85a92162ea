"""What the pages of the history show, in Chromium."""

import contextlib
import functools
import http.server
import re
import shutil
import threading
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

import browsing
import histories
from browsing import words
from projects import Project
from torchtare.commands import report
from torchtare.model.profiles import Cause
from torchtare.spec.loading import Request

pytestmark = pytest.mark.thorough

IDLE, ACTIVE, CHINESE = "suite/log/spans/cpu/idle", "suite/log/spans/cpu/active", "suite/模型<i>/spans/cpu/idle"
FLAKY = "suite/flaky.v2/spans/cpu/idle"


@pytest.fixture(scope="module")
def browser():
    with browsing.chromium() as launched:
        yield launched


def published(project):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.root)
        return report.publish(Request(), lambda _: None).folder


@pytest.fixture(scope="module")
def twelve(tmp_path_factory):
    """The site is served below the server's root, as on GitHub Pages."""
    project = Project(tmp_path_factory.mktemp("twelve") / "shop")
    commits = histories.twelve_commits(project)
    project.git("remote", "add", "origin", "https://user:secret@git.example.org/team/shop.git")
    published(project)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=project.root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/results/html/", commits
        server.shutdown()


@pytest.fixture(scope="module")
def creeping(tmp_path_factory):
    """Ten gated merges add 1% each to one row. Then comes a commit that no gate measured, and one more gate."""
    project = Project(tmp_path_factory.mktemp("creeping") / "shop")
    commits = [project.commit(f"Merge {index}") for index in range(13)]
    project.git("tag", "v1", commits[0])
    for index in (*range(1, 11), 12):
        rows = [histories.gated("steady", 1.002 ** (-1) ** index)] + [histories.gated("train", 1.01)] * (index < 12)
        histories.store(project, commits[index], rows, base=commits[index - 1], cpu=f"CPU {index % 2}")
    return published(project).as_uri() + "/", commits


@pytest.fixture
def visit(browser):
    with contextlib.ExitStack() as stack:

        def go(site, **parameters):
            url = f"{site[0]}index.html#{urlencode({key.strip('_'): each for key, each in parameters.items()})}"
            return settled(stack.enter_context(browsing.tab(browser, url, allowed=site[0])))

        yield go


def settled(page):
    page.wait_for_selector("main[aria-busy=false]")
    return page


def line(page, *texts):
    lines = page.locator("tbody tr:visible")
    for text in texts:
        lines = lines.filter(has_text=text)
    return words(lines)


def test_the_first_page_gives_the_overheads_and_names_the_slowdown(visit, twelve):
    page = visit(twelve)
    assert "+84% (+82% to +86%)" in line(page, IDLE, "box")
    assert "+242% (+197% to +293%)" in line(page, ACTIVE, "box")
    assert "+100%" in line(page, ACTIVE, "机器 2")
    assert re.fullmatch(
        rf"The last slowdown: {IDLE} by \+74% \(.*\), at {twelve[1][8][:8]} “Format the message <b>eagerly</b>”\.",
        words(page.locator("h1")),
    )


def test_only_the_real_step_is_listed_as_a_change(visit, twelve):
    page = visit(twelve, view="changes")
    changes = page.locator("table").first.locator("tbody tr")
    assert (changes.count(), IDLE in words(changes)) == (1, True)


def test_the_bad_commit_differs_from_its_parent_in_idle_alone(visit, twelve):
    page = visit(twelve, view="compare", from_=twelve[1][7], to=twelve[1][8])
    assert set(words(page.locator("#slower tbody a")).split()) == {IDLE}
    assert words(page.locator(".slower")) == "+74%"
    assert ACTIVE in words(page.locator("#unsure"))


def test_no_other_pair_of_neighbours_has_a_verdict(visit, twelve):
    page, commits = visit(twelve), twelve[1]
    for index in {*range(1, 12)} - {8}:
        page.evaluate(f"location.hash = 'view=compare&from={commits[index - 1]}&to={commits[index]}'")
        expect(page).to_have_title(re.compile(f"to {commits[index][:8]}"))
        assert page.locator(".slower, .faster").count() == 0, index


def test_a_row_that_a_commit_lacks_is_not_measured(visit, twelve):
    page = visit(twelve, view="compare", from_=twelve[1][4], to=twelve[1][6])
    lacking = page.locator("#not-measured tr")
    assert re.search(r"overhead not measured \+10%", words(lacking.filter(has_text=CHINESE)))
    assert "failed" in words(lacking.filter(has_text="suite/flaky.v2/"))
    assert "Change" not in words(page.locator("#not-measured thead"))


def test_a_copied_link_shows_the_same_comparison(visit, twelve, browser):
    page = visit(twelve, view="compare")
    assert twelve[1][11][:12] in page.url
    page.select_option("[name=from]", twelve[1][2][:12])
    page.select_option("[name=to]", twelve[1][9][:12])
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("h1")).to_contain_text("1 row is slower")
    with browsing.tab(browser, page.url, allowed=twelve[0]) as copy:
        assert settled(copy).inner_text("main") == page.inner_text("main")


def test_an_unknown_commit_is_never_replaced_by_another(visit, twelve):
    page = visit(twelve, view="compare", from_="abcdef1234", to=twelve[1][8])
    assert words(page.locator("h1")) == "This history has no measured commit “abcdef1234”."


def test_a_graph_has_an_interval_for_each_point_and_whole_labels(visit, twelve):
    page = visit(twelve, view="row", row=ACTIVE)
    graph = page.locator("#overhead .graph")
    assert graph.locator(".scatterlayer .point").count() == graph.locator(".yerror").count() == 16
    assert {"0%", "+100%", "+200%"} <= set(graph.locator(".ytick").all_text_contents())
    assert set(graph.locator(".legendtext").all_text_contents()) == {"box", "机器 2"}
    frame = graph.bounding_box()
    for label in graph.locator(".ytick text, .xtick text").all():
        box = label.bounding_box()
        assert frame["x"] <= box["x"] <= frame["x"] + frame["width"] - box["width"]


def test_a_graph_leaves_a_gap_empty_and_marks_a_failure(visit, twelve):
    graph = visit(twelve, view="row", row=CHINESE).locator("#overhead .graph")
    assert (graph.locator(".scatterlayer .point").count(), graph.locator(".js-line").count()) == (9, 0)
    assert "failed" in visit(twelve, view="row", row=FLAKY).text_content("#overhead .legend")


def test_the_first_page_lists_a_failed_run_with_its_commit_and_reason(visit, twelve):
    listed = words(visit(twelve).locator("#failures tbody tr"))
    assert listed.startswith(twelve[1][6][:8])
    assert f"and 1 more {histories.REASON}" in listed


def test_a_slowdown_leads_to_its_culprit_or_else_to_the_command_that_finds_it(visit, twelve, tmp_path):
    base, head = (each[:12] for each in twelve[1][7:9])
    assert f"torchtare bisect --base {base} --head {head} -k {IDLE}" in words(visit(twelve).locator("table").first)
    project = Project(tmp_path / "shop")
    base, head = project.commit(), project.commit()
    slower = replace(histories.gated("train", 2), causes=[Cause("function", "span", "shop.py", 19, 1, 2, 1e-5)])
    histories.store(project, head, [slower], base=base)
    assert "span at shop.py:19" in words(visit((published(project).as_uri() + "/",)).locator("table").first)


def test_the_headline_of_a_comparison_counts_what_its_sections_hold(visit, twelve):
    page = visit(twelve, view="compare", from_=twelve[1][6], to=twelve[1][9])
    titles = [title.lower().split(": ") for title in page.locator("section > h2, summary").all_inner_texts()]
    counted = re.findall(r"(\d+) (?:rows? (?:is|are) )?([a-z ]+)", page.inner_text("h1"))
    assert [[word, count.split()[0]] for word, count in titles] == [[word, count] for count, word in counted]
    assert len(counted) > 2


def ticks(page):
    return page.locator("#overhead .xtick, #overhead .ytick").all_text_contents()


def test_a_copied_link_shows_the_same_zoom(visit, twelve, browser):
    page = visit(twelve, view="row", row=ACTIVE)
    whole, box = ticks(page), page.locator("#overhead .nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.3, box["y"] + box["height"] * 0.1)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.7, box["y"] + box["height"] * 0.6, steps=5)
    page.mouse.up()
    page.wait_for_url(re.compile("zoom="))
    with browsing.tab(browser, page.url, allowed=twelve[0]) as copy:
        assert ticks(settled(copy)) == ticks(page) != whole
    page.mouse.dblclick(box["x"] + 50, box["y"] + box["height"] - 5, delay=30)
    page.wait_for_url(lambda url: "zoom=" not in url)
    assert ticks(page) == whole


def test_a_choice_of_a_point_or_a_machine_keeps_the_page_in_its_place(visit, twelve):
    page = visit(twelve, view="row", row=IDLE)
    page.evaluate("scrollTo(0, 60)")
    point = page.locator("#overhead .scatterlayer .point").nth(8).bounding_box()
    page.mouse.click(point["x"] + point["width"] / 2, point["y"] + point["height"] / 2, delay=100)
    expect(page.locator("#overhead .chosen")).to_contain_text("Format the message <b>eagerly</b>”: +84%")
    page.select_option("[name=machine]", "box")
    page.get_by_role("button", name="Show").click()
    page.wait_for_url(re.compile("machine=box"))
    expect(page.locator("option[selected]")).to_have_text("box")
    assert settled(page).evaluate("scrollY") == 60


def test_labels_stay_apart_when_the_window_is_narrowed(visit, twelve):
    page = visit(twelve, view="row", row=ACTIVE)
    page.set_viewport_size(browsing.PHONE)
    expect(page.locator("#overhead .xtick text")).to_have_count(2)
    left, right = (each.bounding_box() for each in page.locator("#overhead .xtick text").all())
    assert 0 < left["x"] < left["x"] + left["width"] < right["x"] < browsing.PHONE["width"] - right["width"]
    assert browsing.fits_the_screen(page)


def test_a_commit_has_its_subject_and_a_link_without_the_credential(visit, twelve):
    page, commit = visit(twelve), twelve[1][8]
    page.locator("h1").get_by_role("link", name=commit[:8]).click()
    expect(page.locator("h1")).to_have_text("Format the message <b>eagerly</b>")
    link = page.get_by_role("link", name=commit).get_attribute("href")
    assert link == f"https://git.example.org/team/shop/commit/{commit}"


def test_links_lead_to_the_latest_run_and_back_and_so_does_the_back_button(visit, twelve):
    page = visit(twelve)
    page.get_by_role("link", name="Changes").click()
    expect(page).to_have_title("Changes · shop")
    page.get_by_role("link", name="Latest run").click()
    expect(page).to_have_title("torchtare: PASS")
    page.get_by_role("link", name="The history").click()
    for title in ("Overview · shop", "torchtare: PASS", "Changes · shop"):
        expect(page).to_have_title(title)
        page.go_back()
    expect(page).to_have_title("Overview · shop")


@pytest.mark.parametrize(("typed", "found"), [(IDLE, IDLE), ("模型 idle", CHINESE), ("v2/SPANS/cpu/*le", "flaky.v2")])
def test_a_row_is_found_by_its_id(visit, twelve, typed, found):
    page = visit(twelve)
    page.fill("[name=q]", typed)
    page.reload()
    lines = settled(page).locator("table").last.locator("tbody tr:visible")
    assert (lines.count(), found in words(lines)) == (1, True)


def test_one_machine_can_be_chosen(visit, twelve):
    page = visit(twelve, machine="机器 2")
    assert words(page.locator("h1")) == "No slowdown stands out from the noise."
    assert page.locator("tbody tr").count() == 2


def test_a_keyboard_reaches_the_points_of_a_graph(visit, twelve):
    page = visit(twelve)
    for wanted in (IDLE, "The 12 points as a table"):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == wanted:
                break
        page.keyboard.press("Enter")
        expect(page).to_have_title(f"{IDLE} · shop")
        settled(page)
    expect(page.locator("#overhead tbody tr")).to_have_count(12)


@pytest.mark.parametrize("view", ["overview", "compare", "row", "commit"])
def test_a_dark_phone_shows_everything(visit, twelve, view):
    page = visit(twelve, view=view, row=IDLE, from_=twelve[1][7], to=twelve[1][8], commit=twelve[1][8])
    page.set_viewport_size(browsing.PHONE)
    page.emulate_media(color_scheme="dark")
    page.reload()
    assert browsing.fits_the_screen(settled(page))
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(13, 17, 23)"
    assert "+74%" in page.inner_text("main")


def test_asvs_own_pages_work_with_no_network_and_draw_no_line_through_a_failure(visit, twelve):
    page = visit(twelve)
    # asv asks for the graph of every machine, and expects that some are missing.
    page.route("**/machine-~*/*/*/*/*/suite.flaky*", lambda asked: asked.fulfill(json=[]))
    page.get_by_role("link", name="asv's pages").click()
    expect(page.locator(".benchmark-plot canvas").first).to_be_visible()
    expect(page.get_by_role("link", name="Regressions")).to_be_hidden()
    assert page.evaluate("[...document.querySelectorAll('.benchmark-text')].every(e => e.scrollWidth <= e.clientWidth)")
    page.locator(".benchmark-container", has_text=f"{FLAKY} overhead").click()
    expect(page.locator("#main-graph canvas").first).to_be_visible()
    heights = page.wait_for_function("""() => (
        $('#main-graph').data('plot').getData().find((each) => each.data.length)?.data.map((point) => point[1])
    )""").json_value()
    assert heights == [*[1.2] * 6, None, *[1.2] * 5]


def test_from_a_disk_asvs_pages_say_how_to_serve_them(browser, creeping):
    with contextlib.closing(browser.new_page()) as page:
        page.goto(creeping[0] + "index.html")
        page.get_by_role("link", name="asv's pages").click()
        expect(page.locator("body")).to_contain_text("torchtare report --serve")


def test_ten_merges_that_each_passed_add_up(visit, creeping):
    page = visit(creeping)
    assert (
        words(page.locator("h1"))
        == "suite/train/cpu/plain has crept up by +10% (+9.1% to +12%) over 10 gates since v1."
    )
    assert page.locator("tbody .slower").count() == 1
    page.locator("h1 a").first.click()
    page.select_option("[name=since]", creeping[1][8][:12])
    page.locator("#creep button").click()
    expect(page.locator("#creep p").first).to_contain_text("+2.0% (+1.4% to +2.6%), by a chain of 2 gates")


def test_a_chain_does_not_cross_a_commit_that_no_gate_measured(visit, creeping):
    page = visit(creeping, view="compare", from_="v1", to=creeping[1][12])
    assert words(page.locator("h1")) == "1 row is not compared, 1 not measured."
    page = visit(creeping, view="row", row="suite/steady/cpu/plain", since="v1")
    assert "so the total stops there" in page.inner_text("#creep")


def test_the_narrowest_chain_is_taken_and_may_run_backwards_through_a_release(visit, creeping):
    found = visit(creeping).evaluate("""() => {
        const link = (base, head, estimate, width) => (
            {base, head, estimate, low: estimate / width, high: estimate * width, threshold: 0.03, verdict: "same"});
        const links = [link(0, 1, 1.0, 1.05), link(1, 2, 1.0, 1.05), link(0, 2, 1.1, 1.01), link(0, 3, 1.21, 1.01)];
        const totals = [chainsFrom(0, links).get(2), chainsFrom(2, links).get(3)];
        return totals.map((each) => [each.gates, each.change.estimate]);
    }""")
    assert found == [[1, pytest.approx(1.1)], [2, pytest.approx(1.1)]]


def test_chained_intervals_of_gates_that_stop_early_hold_the_truth(visit, creeping):
    page, wrong = visit(creeping), 0
    for links in histories.simulated_chains(chains=40, gates=50, change=1.005):
        total = page.evaluate("(links) => creep(links)", links)
        assert total["verdict"] == "slower"
        wrong += not total["change"]["low"] < 1.005**50 < total["change"]["high"]
    assert wrong == 0


def test_a_history_of_the_first_release_opens_whole_beside_later_points(visit, tmp_path):
    project = Project(tmp_path / "shop")
    commits = [project.commit(f"Commit {index}") for index in range(3)]
    stored = project.root / "results/asv"
    shutil.copytree(Path(__file__).parents[1] / "data/format-1/asv", stored)
    points = 0
    for file, commit in zip(sorted(stored.glob("*/*-torchtare-*.json")), commits, strict=False):
        text = re.sub(r'"commit_hash": "\w+"', f'"commit_hash": "{commit}"', file.read_text())
        file.rename(file.with_name(commit[:8] + file.name[8:])).write_text(text)
        points += len(re.findall(r'\.(?:time|overhead)": \[', text))
    histories.store(project, commits[2], histories.rows_of("log", {"idle": 1.1}))
    site = published(project).as_uri() + "/", commits
    shown = [visit(site, view="commit", commit=commit).locator("[data-title=Value]").count() for commit in commits]
    assert (sum(shown[:2]), shown[2]) == (points, 3)
    assert points > 0
