"""Has asv publish its own pages beside ours, less those that would call noise a regression."""

import html
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import jinja2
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
_HERE = Path(__file__).parent
_LEFT_OUT = ("summarylist", "regressions")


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
        ours = {"plugins": [f".{__package__}.asv_plugin"], "regressions_first_commits": {".*": None}}
        files.write(folder / "asv.conf.json", asv_format.config(config.project) | own | places | ours)
        _run_asv(folder / "asv.conf.json")
        for path in (folder / "html").iterdir():
            path.rename(site / path.name)
    for path in (
        *(path for name in _LEFT_OUT for path in site.glob(f"{name}.*")),
        *site.glob("graphs/**/summary.json"),
    ):
        path.unlink()
    _write_page(site, len({file.commit for file in given}) if left_out else None)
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
    command = [sys.executable, "-m", "asv", "publish", "--no-pull", "--config", str(config)]
    done = subprocess.run(command, cwd=config.parent, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        raise SetupError(f"asv could not publish the history\n{(done.stdout + done.stderr).decode(errors='replace')}")


def _write_page(site: Path, only_commits: int | None) -> None:
    """Puts asv's body under a head of ours, which loads nothing from the network."""
    rest = (site / "index.html").read_text("utf-8").partition("<body>")[2]
    only = only_commits and units.plural(only_commits, "commit")
    page = jinja2.Template((_HERE / PAGE).read_text("utf-8")).render(rest=rest, only=only)
    (site / PAGE).write_text(page, "utf-8")
    shutil.copyfile(_HERE / "static" / "error.html", site / "error.html")
    shutil.copytree(_HERE / "vendor", site / "vendor", copy_function=shutil.copyfile)
    (site / "vendor").chmod(0o755)  # The package's own folder may be read-only.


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
    index["pages"] = [page for page in index["pages"] if page[0] == ""]
    path.write_text(json.dumps(index), "utf-8")
    return index
