"""Has asv publish its own pages beside ours, less those that would call noise a regression."""

import html
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from asv.graph import Graph

from torchtare.errors import SetupError
from torchtare.history.reading import File, History
from torchtare.report import units
from torchtare.sides.git import Repository
from torchtare.store import asv_format, files
from torchtare.store.site_config import SiteConfig

PAGE = "asv.html"
_MOST_POINTS = 100_000
"""asv holds every point in memory and is slow with each, so it gets only the latest commits of a larger history."""
_LEFT_OUT = ("summarylist", "regressions")
_NOTICE = """\
<p id="notice" class="bg-warning" style="position: fixed; inset: auto 0 0; z-index: 2000; margin: 0; padding: 4px 1em">
These graphs show no intervals, so a rise here may be noise.{part} <a href="index.html">The history</a> has them.</p>
"""
_OFFLINE = """\
<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark"><link rel="icon" href="data:,"><title>asv's pages</title>
<p style="font: 16px system-ui; margin: 2rem">asv's own pages load their scripts from the network, which is out of
reach. <a href="index.html">The history</a> has the same results, and needs no network.</p>
"""


def publish(site: Path, history: History, config: SiteConfig, repository: Repository) -> dict[str, Any]:
    """Fills an empty folder, and returns asv's index."""
    given, left_out = _latest(history, config, repository)
    with tempfile.TemporaryDirectory(dir=site.parent) as scratch:
        folder = Path(scratch)
        _gather(folder / "asv", given, history)
        places = {"repo": str(repository.root), "results_dir": str(folder / "asv"), "html_dir": str(folder / "html")}
        own = config.model_dump(
            include={"project_url", "show_commit_url", "hash_length", "branches"}, exclude_none=True
        )
        files.write(folder / "asv.conf.json", asv_format.config(config.project) | own | places)
        _run_asv(folder / "asv.conf.json")
        for path in (folder / "html").iterdir():
            path.rename(site / path.name)
    for path in (
        *(path for name in _LEFT_OUT for path in site.glob(f"{name}.*")),
        *site.glob("graphs/**/summary.json"),
    ):
        path.unlink()
    _edit_page(site, len({file.commit for file in given}) if left_out else None)
    return _edit_index(site / "index.json", history)


def _latest(history: History, config: SiteConfig, repository: Repository) -> tuple[list[File], bool]:
    """Returns the files that asv is given, and whether some were left out for their number."""
    tips = filter(None, map(repository.commit, config.branches))
    commits = (repository.ask("rev-list", "--first-parent", "--date-order", *tips, "--") or "").split()
    age = {commit: index for index, commit in enumerate(commits)}
    graphed = sorted((file for file in history.files if file.commit in age), key=lambda file: age[file.commit])
    given: list[File] = []
    points = 0
    for file in graphed:
        if points >= _MOST_POINTS and file.commit != given[-1].commit:
            break
        given.append(file)
        points += file.points
    return given, len(given) < len(graphed)


def _gather(folder: Path, given: list[File], history: History) -> None:
    """The index is made anew, because a plain `asv run` drops our benchmarks from the stored one."""
    for machine in {file.path.parent for file in given}:
        files.write(folder / machine.name / "machine.json", files.read(machine / "machine.json", 1))
    for file in given:
        shutil.copyfile(file.path, folder / file.path.parent.name / file.path.name)
    index = {
        name: asv_format.benchmark(name, f"{each.row} {each.quantity}", each.unit, each.version)
        for name, each in history.benchmarks.items()
    }
    files.write(folder / "benchmarks.json", {"version": 2, **index})


def _run_asv(config: Path) -> None:
    """It gets a process of its own, because asv logs to the terminal, forks a pool and may prompt."""
    command = [sys.executable, "-m", f"{__package__}.asv_publish", str(config)]
    done = subprocess.run(command, cwd=config.parent, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        raise SetupError(f"asv could not publish the history\n{(done.stdout + done.stderr).decode(errors='replace')}")


def _edit_page(site: Path, only_commits: int | None) -> None:
    page = (site / "index.html").read_text("utf-8")
    names = "|".join(_LEFT_OUT)
    page = re.sub(rf'<script[^>]*src="({names})\.js">\s*</script>|<link href="({names})\.css"[^>]*>', "", page)
    page = page.replace('"#/summarylist">Benchmark list', '"index.html">History')
    page = page.replace('"#/regressions">Regressions', '"index.html#view=changes">Changes')
    part = f" They cover only the latest {units.plural(only_commits, 'commit')}." if only_commits else ""
    # With `replace`, Back leads past a page that would only send the reader on again.
    page = page.replace('window.location = "error.html"', 'window.location.replace("error.html")')
    (site / PAGE).write_text(page.replace("</body>", f"{_NOTICE.format(part=part)}</body>"), "utf-8")
    (site / "error.html").write_text(_OFFLINE, "utf-8")


def _edit_index(path: Path, history: History) -> dict[str, Any]:
    """Puts the latest series first, drops benchmarks with no point, and escapes the tags, which asv takes for HTML."""
    index: dict[str, Any] = json.loads(path.read_bytes())
    if latest := max(history.lines, key=lambda line: line.measured, default=None):
        index["graph_param_list"].sort(key=lambda each: not history.series[latest.series].items() <= each.items())
    index["tags"] = {html.escape(tag): revision for tag, revision in index["tags"].items()}
    thumbnails = {name: f"{Graph.get_file_path({'summary': ''}, name)}.json" for name in index["benchmarks"]}
    index["benchmarks"] = {
        name: each for name, each in index["benchmarks"].items() if (path.parent / thumbnails[name]).exists()
    }
    index["pages"] = [page for page in index["pages"] if page[0] not in _LEFT_OUT]
    path.write_text(json.dumps(index), "utf-8")
    return index
