"""Has asv publish the history, and gives its data a front end that needs no network."""

import importlib.resources
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from asv import util

from torchtare.errors import SetupError, UsageError
from torchtare.store import asv_format, history

_REGRESSION_THRESHOLDS = {r".*\.time@": 0.5}
"""asv's `regressions_thresholds`. Times from different jobs differ by tens of per cent; ratios keep asv's 5%."""
_HONOURED_ASV_KEYS = (
    *("project", "project_url", "show_commit_url", "hash_length"),
    *("branches", "regressions_first_commits", "regressions_thresholds"),
)
_CONFIG_NAMES = ("asv.conf.json", "asv.conf.jsonc")
_DATA_FILES = ("index.json", "info.json", "regressions.json", "regressions.xml")
_OPTIONAL_FILES = ("commits.json", "profiles.json", "regressions-ignore.json")
"""The front end asks for these, and can do without what they hold."""
_RATIOS_FIRST = '<script>location.hash ||= "view=overview&types=track"</script>'
_ROOT = '<div id="root">'
_UNSERVED_NOTICE = (
    "<p>Browsers show the history only when it is served: run <code>torchtare report --serve</code>. "
    '<a href="run.html">The latest run</a> opens as it is.</p>'
)


def publish(results: Path, repository: Path, site: Path) -> int:
    """Builds the site in an existing folder, and returns how many commits it graphs. With none, it writes nothing."""
    with tempfile.TemporaryDirectory() as scratch:
        config, ours, published = (Path(scratch, name) for name in ("asv.conf.json", "asv", "html"))
        places = {"repo": str(repository), "results_dir": str(ours), "html_dir": str(published)}
        usual = asv_format.config(repository.name) | {"regressions_thresholds": _REGRESSION_THRESHOLDS}
        config.write_text(json.dumps(usual | _projects_own(repository, results) | places), "utf-8")
        with history.locked(results):
            latest = asv_format.copy_ours(results / "asv", ours)
        measured = {path.name[:8] for path in ours.glob("*/*.json")}
        _run_asv(config)
        index = json.loads((published / "index.json").read_bytes())
        if not index["graph_param_list"]:
            return 0
        # The front end opens on the first series.
        index["graph_param_list"].sort(key=lambda series: not latest.items() <= series.items())
        (published / "index.json").write_text(json.dumps(index), "utf-8")
        shutil.copytree(published / "graphs", site / "graphs")
        for name in _DATA_FILES:
            shutil.copy(published / name, site)
    _add_front_end(site, has_ratios=any(each["unit"] == "ratio" for each in index["benchmarks"].values()))
    return len(measured.intersection(commit[:8] for commit in index["revision_to_hash"].values()))


def _projects_own(repository: Path, results: Path) -> dict[str, Any]:
    """Returns the site's settings from the nearest asv config above the results that points at them."""
    folders = [*(folder for folder in results.parents if repository in folder.parents), repository]
    for path in filter(Path.is_file, (folder / name for folder in folders for name in _CONFIG_NAMES)):
        try:
            own = util.load_json(str(path), js_comments=True)
        except (util.UserError, ValueError) as error:
            raise UsageError(f"{path} cannot be read; correct it: {error}") from None
        if isinstance(own, dict) and (path.parent / str(own.get("results_dir"))).resolve() == results / "asv":
            return {key: own[key] for key in _HONOURED_ASV_KEYS if key in own}
    return {}


def _run_asv(config: Path) -> None:
    """Runs `asv publish` in a separate process, because asv logs to the terminal, forks a pool and may prompt."""
    command = [sys.executable, "-m", "asv", "publish", "--no-pull", "--config", str(config)]
    done = subprocess.run(command, cwd=config.parent, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        raise SetupError(f"asv could not publish the history\n{(done.stdout + done.stderr).decode(errors='replace')}")


def _add_front_end(site: Path, *, has_ratios: bool) -> None:
    static = str(importlib.resources.files("asv_tachyon") / "static")
    shutil.copytree(static, site, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for name in _OPTIONAL_FILES:
        (site / name).write_text("{}", "utf-8")
    page = site / "index.html"
    page.write_text(
        page.read_text("utf-8").replace(_ROOT, _RATIOS_FIRST * has_ratios + _ROOT + _UNSERVED_NOTICE), "utf-8"
    )
