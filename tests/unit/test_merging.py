import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

import builders
from builders import around, row, run
from torchtare.commands.merge import merge
from torchtare.errors import SetupError
from torchtare.model.plan import Shard
from torchtare.report import findings, json_report
from torchtare.spec.shards import deal

SETTINGS = SimpleNamespace(confidence=0.99, threads=1, metric="time")
ROWS = {
    "fine": row("fine", change=around(1)),
    "slow": row("slow", change=around(2)),
    "skipped": row("skipped", status="skipped", reason="no GPU", sides={}),
}
UNCOMPARED = {
    "apart": row("apart", change=around(1), uncompared="same code"),
    "new": row("new", verdict="new", uncompared="new"),
    "stored as new": row("stored as new", verdict="new"),
}


def shards(project, cases, count):
    groups = [builders.group(case, selected=("idle",)) for case in cases]
    whole = run(list(ROWS.values()), commit="b" * 40, base="a" * 40)
    rows = [(ROWS | UNCOMPARED)[case] for case in cases]
    paths = []
    for number in range(1, count + 1):
        mine, part = deal(groups, Shard(number, count), SETTINGS)
        shard = replace(whole, rows=[each for each in rows if each.group.id in mine], part=part)
        paths.append(project.root / f"{number}.json")
        paths[-1].write_text(json.dumps(json_report.document(shard)))
    return paths


def merged(project, paths):
    return merge(paths, project.root / "results", strict=False)


@pytest.mark.parametrize("count", [1, 2, 4])
def test_shards_in_any_order_give_the_rows_of_the_whole(project, count):
    whole = merged(project, shards(project, ROWS, count)[::-1])
    assert (whole.rows, whole.outcome) == (list(ROWS.values()), "regression")


@pytest.mark.parametrize(
    ("cases", "outcome", "if_strict", "says_so"),
    [
        (["apart", "skipped"], "error", "error", True),
        (["apart", "fine"], "pass", "pass", False),
        (["new"], "pass", "undecided", True),
        (["new", "apart"], "pass", "undecided", True),
        (["stored as new"], "pass", "pass", False),
    ],
)
def test_only_the_whole_is_judged_for_comparing_nothing(project, cases, outcome, if_strict, says_so):
    paths = shards(project, cases, 2)
    assert [json.loads(path.read_text())["outcome"] for path in paths] == ["pass", "pass"]
    whole = merged(project, paths)
    assert (whole.outcome, replace(whole, strict=True).outcome) == (outcome, if_strict)
    assert ("nothing was compared" in findings.headline(whole)[1]) == says_so


def test_an_empty_or_skipped_shard_passes_and_merge_judges_the_whole(project):
    paths = shards(project, ["skipped"], 2)
    assert [json.loads(path.read_text())["outcome"] for path in paths] == ["pass", "pass"]
    assert merged(project, [project.root]).outcome == "error"


@pytest.mark.parametrize(
    ("spoil", "says"),
    [
        (lambda text: text[: len(text) // 2], "cannot be read"),
        (lambda text: text.replace('"ratio": 2', '"ratio": NaN'), "holds NaN"),
        (lambda text: text.replace('"ratio": 2', '"ratio": null'), "was altered"),
        (lambda text: text.replace('"change": [2.0', '"change": [null'), "cannot be read"),
        (lambda text: text.replace('"verdict": "slower"', '"verdict": "same"', 1), "was altered"),
        (lambda text: text.replace("b" * 40, "c" * 40), "comes from other code"),
        (lambda text: text.replace('"plan": "', '"plan": "x'), "differ in their suites"),
        (lambda text: text.replace('"shard": [2, 3]', '"shard": [1, 3]'), "are both shard 1"),
        (lambda text: json.dumps({**json.loads(text), "shard": None}), "is not a shard"),
        (lambda text: "null", "cannot be read"),
        (lambda text: "[" * 100_000, "cannot be read"),
        (lambda text: text.replace('"ratio": 2', '"ratio": 2e999, "x": 2'), "holds 2e999"),
    ],
)
def test_a_bad_shard_is_named(project, spoil, says):
    paths = shards(project, ROWS, 3)
    paths[1].write_text(spoil(paths[1].read_text()))
    with pytest.raises(SetupError, match=says) as caught:
        merged(project, paths)
    assert str(paths[1]) in str(caught.value)


def test_a_missing_shard_is_named(project):
    first, second, third = shards(project, ROWS, 3)
    with pytest.raises(SetupError, match="shard 2/3 is missing"):
        merged(project, [first, third])
    second.unlink()
    with pytest.raises(SetupError, match=r"missing: .*2\.json"):
        merged(project, [first, second, third])


def test_a_huge_shard_is_refused_with_the_limit(project, monkeypatch):
    monkeypatch.setattr("torchtare.commands.merge._MOST_MEGABYTES_IN_A_SHARD", 1)
    [path] = shards(project, ROWS, 1)
    path.write_text(path.read_text().ljust(1_000_000))
    assert merged(project, [path]).outcome == "regression"
    path.write_text(path.read_text() + " ")
    with pytest.raises(SetupError, match=r"1\.json cannot be read \(it is over the limit of 1 MB"):
        merged(project, [path])
