"""Carries out `report`."""

import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from torchtare.errors import SetupError, UsageError
from torchtare.report import page
from torchtare.sides.git import Repository
from torchtare.spec.loading import Request, Spec
from torchtare.store import record, site
from torchtare.store.files import DamagedFile

RUN_PAGE = "run.html"


class Published(NamedTuple):
    folder: Path
    commits: int
    has_run: bool


def publish(request: Request) -> Published:
    """The earlier site stays until the new one is whole."""
    results = Spec(request).checked_settings().results
    folder, has_history = results / "html", (results / "asv" / "benchmarks.json").exists()
    latest = max(results.glob("runs/*.json"), key=lambda path: (path.name[:16], path.stat().st_mtime), default=None)
    if not (latest or has_history):
        raise UsageError(f"no results are stored in {results}; use 'torchtare run' first, or name them with --results")
    if folder.exists() and not any((folder / name).exists() for name in (RUN_PAGE, "regressions.json")):
        raise UsageError(f"{folder} is no report, and the report would replace it; move it away")
    repository = Repository.around(Path.cwd()) or Repository.around(results)
    try:
        with tempfile.TemporaryDirectory(dir=results) as scratch:
            new = Path(scratch, "html")
            new.mkdir()
            graphable = has_history and repository and repository.commit("HEAD")
            commits = site.publish(results, repository.root, new) if repository and graphable else 0
            if not (latest or commits):
                raise UsageError(f"no result in {results} is of a commit here; run this inside their repository")
            if latest:
                text = page.render(record.load(latest))
                for name in [RUN_PAGE] if commits else [RUN_PAGE, "index.html"]:
                    (new / name).write_text(text, "utf-8")
            if folder.exists():
                shutil.rmtree(folder)
            new.rename(folder)
    except (OSError, DamagedFile) as error:
        raise SetupError(f"the report was not built: {error}") from None
    return Published(folder, commits, latest is not None)
