"""Carries out `report`."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from torchtare.errors import SetupError, UsageError
from torchtare.history import building, regressions
from torchtare.model.samples import Progress
from torchtare.report import page
from torchtare.sides.git import Repository, refusal
from torchtare.spec.loading import Request, Spec
from torchtare.store import asv_format, record
from torchtare.store.files import DamagedFile

RUN_PAGE = "run.html"


class Published(NamedTuple):
    folder: Path
    commits: int
    has_run: bool


def publish(request: Request, tell: Callable[[Progress], None]) -> Published:
    """The earlier site stays until the new one is whole."""
    results = Spec(request).checked_settings().results
    folder, has_history = results / "html", bool(asv_format.result_files(results / "asv"))
    latest = next(iter(record.latest_first(results)), None)
    if not (latest or has_history):
        raise UsageError(f"no results are stored in {results}; use 'torchtare run' first, or name them with --results")
    if folder.exists() and not any((folder / name).exists() for name in (RUN_PAGE, regressions.LIST)):
        raise UsageError(f"{folder} is no report, and the report would replace it; move it away")
    repository = Repository.around(Path.cwd()) or Repository.around(results)
    if has_history and not repository and (reason := refusal(Path.cwd())):
        raise UsageError(f"the history cannot be drawn, since {reason}")
    try:
        with tempfile.TemporaryDirectory(dir=results) as scratch:
            new = Path(scratch, "html")
            new.mkdir()
            graphable = has_history and repository and repository.commit("HEAD")
            commits = (
                building.build(new, results, repository, tell, has_run=bool(latest)) if repository and graphable else 0
            )
            if not (latest or commits):
                raise UsageError(f"no result in {results} is of a commit here; run this inside their repository")
            if not commits and (folder / regressions.LIST).exists():
                raise UsageError(
                    f"{folder} shows a history, and no result in {results / 'asv'} is of a commit here; "
                    "run this inside their repository, or move the site away to start afresh"
                )
            if latest:
                text = page.render(record.load(latest), history="index.html" if commits else None)
                for name in [RUN_PAGE] if commits else [RUN_PAGE, "index.html"]:
                    (new / name).write_text(text, "utf-8")
            if folder.exists():
                folder.rename(Path(scratch, "earlier"))
            new.rename(folder)
    except (OSError, DamagedFile) as error:
        raise SetupError(f"the report was not built: {error}") from None
    return Published(folder, commits, latest is not None)
