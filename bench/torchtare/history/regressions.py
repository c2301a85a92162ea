"""Writes the history's slowdowns as asv's regressions.json and its Atom feed, for the programs that read those."""

import datetime
import html
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from asv import feed
from asv.graph import Graph

from torchtare.history import findings
from torchtare.history.findings import Finding
from torchtare.history.reading import History
from torchtare.report import units
from torchtare.report.text import harmless
from torchtare.store import files
from torchtare.store.site_config import SiteConfig

LIST = "regressions.json"
_MOST_FEED_ENTRIES = 200


def write(site: Path, history: History, found: list[Finding], config: SiteConfig, asv_index: dict[str, Any]) -> None:
    slower = [each for each in found if each.verdict == "slower" and each.confirmed]
    latest: dict[str, Finding] = {}
    for each in found:
        if each.confirmed:
            latest.setdefault(history.benchmarks[each.benchmark].row, each)
    standing = [each for each in latest.values() if each.verdict == "slower"]
    files.write(site / LIST, {"regressions": _in_asvs_form(standing, history, config, asv_index)})
    entries = [_entry(each, history) for each in slower[:_MOST_FEED_ENTRIES]]
    project = harmless(config.project)
    feed.write_atom(
        str(site / "regressions.xml"), entries, "torchtare", f"{project} performance regressions", f"{project}.asv"
    )


def _in_asvs_form(standing: list[Finding], history: History, config: SiteConfig, index: dict[str, Any]) -> list[Any]:
    """asv names a commit by a revision of its index, so a slowdown that is older than asv's graphs is left out."""
    revisions = {commit: int(revision) for revision, commit in index["revision_to_hash"].items()}
    wanted = {(each.benchmark, each.series): each.new for each in standing}
    values = {
        (line.benchmark, line.series): table[table[:, 0] == wanted[line.benchmark, line.series], 1][0]
        for line in history.lines
        if (line.benchmark, line.series) in wanted
        for table in [findings.measured(line)]
        if wanted[line.benchmark, line.series] in table[:, 0]
    }
    listed = []
    for each in standing:
        old, new = history.commits[each.old], history.commits[each.new]
        if old.hash in revisions and new.hash in revisions and (each.benchmark, each.series) in values:
            after = float(values[each.benchmark, each.series])
            before = after / each.change.estimate if each.change and after else 0
            params = history.series[each.series] | {"branch": config.branches[0]}
            jump = [None if new.number == old.number + 1 else revisions[old.hash], revisions[new.hash], before, after]
            path = f"{Graph.get_file_path(params, each.benchmark)}.json"
            listed.append([each.benchmark, path, params, None, after, before, [jump]])
    return listed


def _entry(found: Finding, history: History) -> Any:
    benchmark, old, new = history.benchmarks[found.benchmark], history.commits[found.old], history.commits[found.new]
    title = harmless(f"{units.ratio(found.change) or 'Up from zero:'} {benchmark.row} {benchmark.quantity}")
    apart = new.number - old.number
    place = "at" if apart == 1 else f"in the {apart:,} commits up to"
    source = "A gate measured it" if found.paired else "Separate runs show it"
    return feed.FeedEntry(
        title,
        datetime.datetime.fromtimestamp(new.date, datetime.timezone.utc),
        "index.html#" + urlencode({"view": "compare", "from": old.hash[:12], "to": new.hash[:12]}),
        html.escape(harmless(f"{source} {place} {new.hash[:8]}: {new.subject}")),
        id_context=[found.benchmark, old.hash, new.hash],
    )
